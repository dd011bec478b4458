"""What Datalog rules add to a write: links for their slots, and gates for their attributes.

If every rule joins its instances by links, a write bears only on the instances that are linked to those it
changed, and the rules run on those alone. Findings never change a grounding.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from prmkb.base.arrays import NO_INTS, factorize, factorize_rows
from prmkb.errors import refuse
from prmkb.graph.gates import BASIC_GATES, GATE_CPT, OR, Circuit, Gate
from prmkb.rules import rule_files
from prmkb.rules.allowance import Allowance
from prmkb.rules.circuits import circuit_of
from prmkb.rules.evaluation import Evaluation, constants_of, find_instances, mistaken
from prmkb.rules.placing import Wiring, terminals_of
from prmkb.rules.resolved import Relation
from prmkb.rules.statements import MISSING, Context
from prmkb.rules.strata import Program, reached
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database


class Derivation:
    """The work of the Datalog rules in one write: `fill` for each slot, then `ground`, and last `place`."""

    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        new_files: Sequence[Path],
        everything: bool,
        changed: bool,
        new_model: bool,
        allowance: Allowance,
    ) -> None:
        """Nothing derived is kept if `everything` is grounded afresh, or the rules have `changed`."""
        self._database, self._catalog, self._anew = database, catalog, everything or changed
        self._everything, self._allowance = everything, allowance
        self._has_instances = bool(database.execute("FROM instance LIMIT 1"))
        written = rule_files.written_rules(database, new_files)
        given = list(map(str, new_files))
        self.program = rule_files.program_of(
            database, catalog, written, given, writing=True, new_model=new_model
        )
        self.slots = self.program.of_kind("slot")
        self.places = {
            name.name: self.program.rules[name][0].place for name in self.program.of_kind("attribute")
        }
        """Where each attribute is first defined."""
        places = constants_of(self.program)
        self._instances = find_instances(database, catalog, places)
        missing = {each: place for each, place in places.items() if self._instances[each] == MISSING}
        misspelt = {
            each: place
            for each, place in missing.items()
            if place.path in given and rule_files.has_instances(database, each.classes or ())
        }
        refuse(mistaken(database, catalog, misspelt))
        if self._has_instances:
            rule_files.warn_of_missing(database, catalog, missing)
        self._filling: Evaluation | None = None
        self._circuit: Circuit | None = None
        self._owner = NO_INTS

    def fill(self, slot: Relation, may_scope: bool) -> None:
        """Add the links of a slot to `derived_link`."""
        if not self._filling:
            program = self.program.deriving_slots(self.slots, stated=False)
            names = {each.name for each in self.slots}
            may_scope &= not any(
                each.inverse and name in names for (_, name), each in self._catalog.slots.items()
            )
            self._filling = self._evaluation(program, self.slots, "known_link", may_scope)
        database, inputs = self._database, {"slot": slot.name, "classes": sorted(slot.classes)}
        origin = Path(self.program.rules[slot][0].place.path).name
        overlaps = sum(each.name == slot.name for each in self.slots) > 1
        database.run("rules/fill", origin=origin, scoped=self._filling.scoped, **inputs)
        if self._has_instances:
            self._filling.compute([slot])
            table = self._filling.writer.table(slot)
            known = "ANTI JOIN derived_link ON (instance, slot, target) = (c0, $slot, c1)" if overlaps else ""
            database.execute(
                f"INSERT INTO derived_link SELECT c0, $slot, c1 FROM {table} {known}", slot=slot.name
            )

    def ground(self) -> Catalog:
        """Make the new gates and take out the old, before instances are placed. Return the new catalog."""
        database, attributes = self._database, self.program.of_kind("attribute")
        if self._filling:
            self._filling.drop()
        if not attributes and not self._catalog.gates:
            return self._catalog
        evaluation = self._evaluation(self.program, attributes, "link", may_scope=True)
        if not evaluation.scoped and not self._everything:
            database.run("rules/scope_all")
        if self._everything:
            database.clear("tie")
        else:
            database.run("rules/clear_gates")
        if self._has_instances:
            self._circuit = circuit = circuit_of(evaluation, attributes)
            evaluation.drop()
            # A connected component belongs to the instance of the first attribute that it defines.
            label, defined = circuit.components(np.arange(circuit.terminals)), circuit.child[::-1]
            defined, owner = defined[defined < circuit.terminals], np.zeros(len(circuit), np.int64)
            owner[label[defined]] = circuit.instance[defined]
            self._owner = owner[label]
            once = factorize_rows(owners := self._owner[: circuit.terminals], circuit.instance)[1]
            database.run(
                "rules/add_ties", new_tie={"instance": owners[once], "target": circuit.instance[once]}
            )
        kinds = [*BASIC_GATES, *(() if self._circuit is None else self._circuit.kinds)]
        self._declare(attributes, list(dict.fromkeys([*self._catalog.gates, *kinds])) if attributes else [])
        return self._catalog

    def place(self) -> None:
        """Store the new gates, once their instances have variables and components."""
        database, catalog, circuit = self._database, self._catalog, self._circuit
        if not catalog.gates or circuit is None:
            return
        database.run("rules/define", gate=GATE_CPT + catalog.gates.index(OR))
        if not self._anew:
            database.run("rules/move_gates")
        terminals = terminals_of(database, circuit)
        wiring = Wiring.of(catalog, circuit, terminals.attribute)
        first = factorize(circuit.instance)[1]
        component = terminals.component[first][circuit.instance[first].searchsorted(self._owner)]
        gates = circuit.terminals + np.argsort(component[circuit.terminals :], kind="stable")
        ((free,),) = database.execute("SELECT coalesce(max(variable) + 1, 0) FROM variable")
        number = np.append(terminals.variable, np.zeros(len(gates), np.int64))
        number[gates] = free + np.arange(len(gates))
        timed = circuit.below(~catalog.attribute_static[terminals.attribute])
        database.insert(
            "variable",
            variable=number[gates],
            component=component[gates],
            instance=~self._owner[gates],
            attribute=np.where(timed[gates], catalog.gate_attribute + 1, catalog.gate_attribute),
            cpt=GATE_CPT + wiring.kind[gates],
            first_cpt=GATE_CPT + wiring.kind[gates],
        )
        arcs = wiring.arcs[np.argsort(component[wiring.arcs.child], kind="stable")]
        stored_arcs = replace(arcs, child=number[arcs.child], parent=number[arcs.parent])
        database.insert("arc", component=component[arcs.child], **vars(stored_arcs))

    def _evaluation(
        self, program: Program, wanted: list[Relation], links: str, may_scope: bool
    ) -> Evaluation:
        names = reached(program.calls, wanted)
        needed = Program(rule for rule in program if rule.derives in names)
        instances, scoped = self._instances, may_scope and not self._anew and needed.is_local()
        if scoped:
            slots = {
                atom.relation.name for rule in needed for atom in rule.atoms if atom.relation.kind == "slot"
            }
            self._database.run("rules/scope", slots=sorted(slots))
            named = {"instance": np.array(list(instances.values()), np.int64)}
            rows = self._database.execute("FROM named SEMI JOIN rule_scope USING (instance)", named=named)
            near = {instance for (instance,) in rows}
            instances = {
                constant: found if found in near else MISSING for constant, found in instances.items()
            }
        return Evaluation(
            self._database, needed, Context(self._catalog, instances, {}, links, scoped), self._allowance
        )

    def _declare(self, attributes: list[Relation], gates: list[Gate]) -> None:
        """Store which attributes are derived, and the kinds of gate, if either has changed."""
        database, catalog = self._database, self._catalog
        derived = sorted({catalog.attributes[cls][each.name] for each in attributes for cls in each.classes})
        if gates != list(catalog.gates) or derived != np.flatnonzero(catalog.attribute_derived).tolist():
            if not self._everything:
                database.execute("INSERT INTO dirty SELECT instance, false FROM placement")
            database.run("rules/declare", derived={"attribute": np.array(derived, np.int64)})
            database.insert_rows("gate", [(k, *gate) for k, gate in enumerate(gates)])
            self._catalog = Catalog.read(database)
