"""The user's predicates, and which of their atoms are stored as variables."""

import re
from collections.abc import Mapping

import numpy as np

from prmkb.base.frozen import frozen
from prmkb.errors import Location
from prmkb.model.types import composed
from prmkb.rules.gates.circuits import Stored
from prmkb.rules.program.resolved import Relation, predicate
from prmkb.rules.program.strata import Program
from prmkb.rules.reading.datalog import NEGATED
from prmkb.rules.reading.expansion import Choice, Expansion
from prmkb.rules.sql.evaluation import Evaluation
from prmkb.store.catalog.atom_names import PREDICATE


@frozen
class Predicate:
    name: str
    arity: int
    place: Location

    @property
    def cls(self) -> str:
        """The class of the instances that its atoms are stored as."""
        return f"{self.name}/{self.arity}"


def predicates_of(expansion: Expansion, program: Program) -> dict[Relation, Predicate]:
    """Return the predicates that the user has named, in the order of the program."""
    found = {
        predicate(expansion.predicate_of(name, arity)): Predicate(composed(name), arity, head.place)
        for (name, arity), head in expansion.heads.items()
        if re.fullmatch(PREDICATE, composed(name.removeprefix(NEGATED)))
    }
    return {name: found[name] for name in program.rules if name in found}


def stored_rows(
    evaluation: Evaluation, named: Mapping[Relation, Predicate | Choice]
) -> dict[Relation, Stored]:
    """Find the rows of an evaluation that the knowledge base has as variables."""
    wanted = {
        name: (each.name, each.arity)
        for name, each in named.items()
        if name in evaluation.atoms and each.cls in evaluation.catalog.atom_classes
    }
    if not wanted:
        return {}
    rows = f"({evaluation.ids(wanted)}) JOIN instance USING (id) WHERE naming = 'atom'"
    position, row, found = evaluation.database.arrays(f"SELECT position, atom, instance FROM {rows}").values()
    counts = [evaluation.atoms[name] for name in wanted]
    starts = np.cumsum([0, *counts])
    instances = np.full(starts[-1], -1)
    instances[starts[position] + row] = found
    return {
        name: Stored(named[name].name, instance, is_settled=instance >= 0)
        for name, instance in zip(wanted, np.split(instances, starts[1:-1]), strict=True)
    }
