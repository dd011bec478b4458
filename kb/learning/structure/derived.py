"""Attributes that Datalog rules define: what they read, and where the findings settle their values."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Bools, Ints, offsets, places
from prmkb.graph.gates import GATE_CPT
from prmkb.learning.structure.family_kernels import fire
from prmkb.store.snapshot import Snapshot

Member = tuple[str, str]
"""A class, and the name of one of its attributes."""


def read_by_rules(snapshot: Snapshot) -> Iterator[tuple[Member, Member]]:
    """Yield each derived attribute with each attribute that its rules read, also through predicates."""
    if not snapshot.catalog.attribute_derived.any():
        return
    from prmkb.rules import fact_tables, rule_files
    from prmkb.rules.program.strata import reached

    database = snapshot.database
    program, _ = rule_files.program_of(
        database,
        snapshot.catalog,
        rule_files.written_rules(database),
        [],
        tables=fact_tables.stored(database),
    )
    for head in program.of_kind("attribute"):
        rules = [rule for name in reached(program.calls, [head]) for rule in program.rules.get(name, ())]
        for read in {atom.relation for rule in rules for atom, _ in rule.reads()}:
            if read.kind == "attribute":
                yield from (((a, head.name), (b, read.name)) for a in head.classes for b in read.classes)


class Gates:
    """The stored ground rules. Each gate is true once so many of its inputs have the state that it seeks."""

    def __init__(self, snapshot: Snapshot) -> None:
        database, catalog = snapshot.database, snapshot.catalog
        gates, arcs = (database.columns(f"fit/{name}", first=GATE_CPT) for name in ("gates", "gate_inputs"))
        self.variables: Ints = gates["variable"]
        self.inputs: Ints = arcs["parent"]
        """The variable that each arc reads."""
        self.is_static: Bools = catalog.attribute_static[arcs["attribute"]]
        """Marks the inputs that are static."""
        self._gate, self._source = places(self.variables, arcs["child"]), places(self.variables, self.inputs)
        self._conversion, self._conversions = arcs["conversion"], catalog.conversions

        function = np.array([kind.function for kind in catalog.gates])[gates["kind"]]
        state = np.array([kind.state for kind in catalog.gates])[gates["kind"]]
        counts = np.bincount(self._gate, minlength=len(self.variables))
        self._needed = np.select([function == "exists", function == "forall"], [1, counts], state)
        self._sought = np.where(function == "atleast", 1, state)[self._gate]

    def settled(self, inputs: NDArray[np.signedinteger], own: NDArray[np.signedinteger]) -> Ints:
        """Return [gate, world]: its value in the least model, or -1 if that may depend on a blank.

        The findings are `inputs`[arc, world] and `own`[gate, world], with -1 for none. What is surely true
        is the least model if no blank has the state sought, and what is possibly true, if all have. A negated
        gate is sure where that gate is not possible, so the two are refined in turn (Van Gelder, 1989).
        """
        inputs = inputs.astype(np.int64)
        for number, (states, _) in enumerate(self._conversions):
            cast = self._conversion == number
            inputs[cast] = np.append(states, -1)[inputs[cast]]
        matching, sure = inputs == self._sought[:, None], np.zeros(own.shape, bool)
        while True:
            possible = self._least_model(matching | (inputs < 0), ~sure, own)
            before, sure = sure, self._least_model(matching, ~possible, own) | sure
            if (sure == before).all():
                return np.where(sure == possible, sure, -1)

    def _least_model(self, holds: Bools, negations: Bools, own: NDArray[np.signedinteger]) -> Bools:
        """Mark the gates that are true in the least model of each world.

        `holds` marks the inputs that have the state sought, and `negations` the gates whose negation holds. A
        gate's `own` finding overrules its inputs.
        """
        gate, source = self._gate, self._source
        is_positive, is_negative = ((source >= 0) & (self._sought == state) for state in (1, 0))
        holds = holds & (source < 0)[:, None]
        holds[is_negative] = negations[source[is_negative]]
        missing = self._needed[:, None].repeat(own.shape[1], axis=1)
        np.subtract.at(missing, gate, holds.astype(np.int64))
        missing = np.select([own == 1, own == 0], [0, len(gate) + 1], missing).T.copy()
        readers = gate[is_positive][np.argsort(source[is_positive], kind="stable")]
        bounds = offsets(np.bincount(source[is_positive], minlength=len(own)))
        fire(missing.reshape(-1), bounds, readers, np.empty(len(own), np.int64))
        return missing.T <= 0
