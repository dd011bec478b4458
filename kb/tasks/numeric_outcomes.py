"""What observing a variable can show. For a numeric one that is a narrow interval, and for any other a state.

P(outcome) = Σ P(state) · P(outcome | state), where the states of a numeric variable are its density's rows.
"""

import numpy as np
from scipy import sparse

from prmkb.base.arrays import Floats, Ints, offsets
from prmkb.engine.pipeline import Pipeline
from prmkb.graph.findings import Findings
from prmkb.graph.network import Variables
from prmkb.model.densities import Components

REACH = 6
"""Beyond so many standard deviations from every mean, all numbers are one outcome."""


class Outcomes:
    def __init__(self, pipeline: Pipeline, variables: Variables, step: float) -> None:
        """The intervals are at most `step` standard deviations wide."""
        measurements, sizes = (
            pipeline.measurements(),
            pipeline.snapshot.catalog.attribute_states[variables.attribute],
        )
        different, kind = np.unique(sizes, return_inverse=True)
        tables = [sparse.coo_array(sparse.eye_array(size)) for size in different.tolist()]
        for attribute, rows in measurements.by_attribute(variables):
            components = measurements.components(attribute, variables[rows])
            means, own = np.unique(components.means, axis=0, return_inverse=True)
            kind[rows] = len(tables) + own
            for line in means[:, None]:
                one = Components(
                    components.family, line, components.sds if components.family == "normal" else line**0.5
                )
                tables.append(sparse.coo_array(one.shares(one.cuts(step, REACH)).T))
        self._table = sparse.block_diag([tables[k] for k in kind.tolist()], format="csr")
        """P(outcome | state), with the outcomes and the states of all the variables end to end."""
        self.sizes: Ints = np.array([table.shape[0] for table in tables])[kind]
        """How many outcomes each variable has."""
        self._first_state = offsets(sizes)

    def of(self, probs: Floats) -> Floats:
        """Return the probabilities of the outcomes, given those of the states."""
        return np.asarray(self._table @ probs)

    def findings(self, places: Ints, variable: Ints, outcome: Ints) -> Findings:
        """Return the findings at some places, each of which sees an `outcome` of the `variable`-th one."""
        seen = self._table[offsets(self.sizes)[variable] + outcome].tocoo()
        row, state = (each.astype(np.int64) for each in seen.coords)
        return Findings(places[row], state - self._first_state[variable[row]], seen.data).sorted()
