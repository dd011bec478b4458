"""The part of the ground network that a question needs, as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prmkb.arrays import Floats, Ints, distinct, offsets
from prmkb.store.database import Database
from prmkb.store.evidence import Findings
from prmkb.store.names import Variables


@dataclass(frozen=True)
class Ground:
    """Variables in order of their stored number. Arcs and findings name them by their place here."""

    variables: Variables
    cpt: Ints
    """Each variable's table or aggregate, or -1 where its factor is not needed."""
    child: Ints
    parent: Ints
    conversion: Ints
    """Arcs are sorted by child, then by the parent's position in its table."""
    starts: Ints
    """Where each variable's table starts in `probs`."""
    probs: Floats
    findings: Findings

    def places(self, numbers: Ints) -> Ints:
        return _places(self.variables.variable, numbers)


def everything(database: Database, findings: Findings) -> Ground:
    return _assemble(
        database, database.columns("infer/all_variables"), database.columns("infer/all_arcs"), findings
    )


def relevant(
    database: Database, components: Ints, seeds: Ints, findings: Findings, targets: Ints | None
) -> Ground:
    """Return `seeds` and their ancestors. With `targets`, drop what observed variables cut off from them."""
    scope = {"component": components}
    rows = database.columns(
        "infer/relevant",
        scope=scope,
        seed={"variable": seeds},
        target={"variable": seeds[:0] if targets is None else targets},
        observed={"variable": findings.variable[findings.hard]},
        cut=targets is not None,
    )
    arcs = database.columns("infer/arcs", scope=scope, child={"child": rows["variable"][rows["cpt"] >= 0]})
    return _assemble(database, rows, arcs, findings.on(rows["variable"]))


def _assemble(
    database: Database, rows: dict[str, NDArray[Any]], arcs: dict[str, NDArray[Any]], findings: Findings
) -> Ground:
    order = np.argsort(rows["variable"], kind="stable")
    cpt = rows.pop("cpt")[order]
    variables = Variables(**rows)[order]
    child, parent = _places(variables.variable, arcs["child"]), _places(variables.variable, arcs["parent"])
    order = np.argsort(child << 20 | arcs["position"], kind="stable")

    used = distinct(cpt)
    entries = database.columns("infer/entries", used={"cpt": used})
    table = _places(used, entries["cpt"])
    starts = offsets(np.bincount(table, minlength=len(used)))
    probs = np.empty(starts[-1])
    probs[starts[table] + entries["cell"]] = entries["probability"]

    findings = Findings(_places(variables.variable, findings.variable), findings.state, findings.weight)
    return Ground(
        variables,
        cpt,
        child[order],
        parent[order],
        arcs["conversion"][order],
        starts[_places(used, cpt)],
        probs,
        findings,
    )


def _places(ordered: Ints, numbers: Ints) -> Ints:
    if len(ordered) and ordered[-1] - ordered[0] == len(ordered) - 1:
        return numbers - ordered[0]
    return np.searchsorted(ordered, numbers)
