"""A plan as a task gets it from `Pipeline.prepare`: ready to run any number of times."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints
from prmkb.base.frozen import frozen
from prmkb.graph import editing
from prmkb.graph.factors import Scopes
from prmkb.graph.network import Tables
from prmkb.inference import cost
from prmkb.inference.cost import Cost
from prmkb.inference.problem import Ranked, Solution
from prmkb.inference.program import Flipped, GoalDiagram
from prmkb.inference.subproblem import Compiled, Outline, Refused, Subproblem
from prmkb.inference.totals import Totals
from prmkb.planning.compiled import CompiledQuery


@frozen(eq=False)
class Likelihoods:
    """The factors that `prepare` has added to a network, whose values each run may give by name."""

    cells: Mapping[str, slice]
    """Where the values of each name are among the cells of the network's tables."""
    asked_cells: int | None = None
    """The cells of the outputs that the task asked for, if further outputs were added."""


NO_LIKELIHOODS = Likelihoods({})


def with_likelihoods(
    subproblem: Subproblem, variables: Mapping[str, Ints], derivatives: str | None, anchor: str | None
) -> tuple[Subproblem, Likelihoods]:
    """Add a factor of ones on each of some variables. The arguments are those of `Pipeline.prepare`."""
    cells, asked_cells = dict[str, slice](), None
    for name, places in variables.items():
        before = subproblem.network
        subproblem = subproblem.with_blank_factors(Scopes.singletons(places))
        network = subproblem.network
        tables = range(len(before.tables.cpt), len(network.tables.cpt))
        cells[name] = slice(len(before.tables.probs), len(network.tables.probs))
        if name == derivatives:
            subproblem = replace(subproblem, wanted=tables)
        if name == anchor:
            # An output is never pruned. An observed variable is cut off from its factor, so it is one too.
            anchors = np.append(
                np.arange(len(before), len(network)), places[editing.observed(before)[places]]
            )
            asked_cells = int(subproblem.outputs.cells(network.sizes).sum())
            outputs = subproblem.outputs + Scopes.singletons(anchors)
            subproblem = replace(subproblem, outputs=outputs, anchors=tables)
    return subproblem, Likelihoods(cells, asked_cells)


class Plan:
    """A compiled subproblem within one call, to whose totals it reports its time and its exactness."""

    def __init__(self, compiled: Compiled, totals: Totals, likelihoods: Likelihoods = NO_LIKELIHOODS) -> None:
        """Refuse what the planner has found too wide, or what would take too long.

        The planning is counted at once. The runs are counted only when the first one starts, since a task may
        try several plans and run one.
        """
        self.compiled, self.cost = compiled, compiled.cost
        self._totals, self._likelihoods = totals, likelihoods
        self._static = compiled if isinstance(compiled, CompiledQuery) else None
        """The plan, if it is of one ground network. Any other can only be run."""
        planning = self._static.planning_seconds if self._static else 0.0
        if compiled.refusal:
            totals.seconds += planning
            raise Refused(compiled.refusal)
        # The cost includes the least that planning takes, but no search that was in vain.
        least = min(self.cost.searched + cost.PLAN + cost.VARIABLE * self.cost.variables, self.cost.seconds)
        totals.refuse_unless_affordable(self.cost + Cost(max(planning - least, 0)))
        totals.seconds += max(planning, least)
        self._unspent = replace(self.cost, seconds=self.cost.seconds - least)

    @property
    def tables(self) -> Tables:
        """The tables of the planned network, whose cells `run` can replace."""
        return self.compiled.tables

    def outline(self) -> Outline:
        return self.compiled.outline()

    @property
    def only_eliminates(self) -> bool:
        """Whether every part of it is solved by elimination."""
        return self._static is not None and all(part.elimination for part in self._static.parts)

    def run(self, probs: Floats | None = None, /, again: bool = False, **likelihoods: Floats) -> Solution:
        """Solve it, with other `probs` for all tables if given, and with likelihoods by their names.

        A likelihood that is not given is one. If another run follows at once, `again` keeps the buffers for
        it. The evidence may prove impossible: `Pipeline.note` refuses that.
        """
        self.counted()
        if likelihoods:
            probs = (self.tables.probs if probs is None else probs).copy()
            for name, values in likelihoods.items():
                probs[self._likelihoods.cells[name]] = values
        if self._static:
            self._static.keep_buffers(again)
        solution = self.compiled.run(probs)
        self._totals.require_exact(solution.exact)
        if (asked := self._likelihoods.asked_cells) is not None:
            solution.beliefs, solution.margins = solution.beliefs[:asked], solution.margins[:asked]
        return solution

    def cells_of(self, name: str) -> slice:
        """Return where the derivatives by some likelihoods are in `Solution.gradients`."""
        return self._likelihoods.cells[name]

    def best_states(self, count: int, places: Ints = NO_INTS) -> Ranked | None:
        """Return the best joint states of some maximised variables, if its solver can rank them."""
        if not self._static or not self._static.can_rank:
            return None
        self.counted()
        return self._static.best_states(count, places)

    def flipped(self, counted: Sequence[Bools]) -> list[Flipped] | None:
        """Answer `Subproblem.flipped` for each of some sets of `counted` cells, unless that is too costly."""
        assert self._static
        self.counted()
        found = []
        for cells in counted:
            if not (flipped := self._static.flipped(cells)):
                return None
            self._totals.spend(Cost(flipped.seconds))
            found.append(flipped)
        return found

    def goal_diagram(self) -> GoalDiagram:
        """Do as `Program.goal_diagram`."""
        assert self._static
        self.counted()
        (part,) = self._static.parts
        return part.program.goal_diagram()

    def counted(self) -> "Plan":
        """Count the time of all its runs, unless that is done, or refuse them."""
        self._totals.spend(self._unspent)
        self._unspent = Cost()
        return self
