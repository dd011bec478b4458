"""What Datalog rules add to a write: links for their slots, and gates for their attributes.

If every rule joins its instances by links, a write bears only on the instances that are linked to those it
changed, and the rules run on those alone. Findings never change a grounding.
"""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints, factorize, factorize_rows, marks
from prmkb.errors import refuse
from prmkb.graph.gates import AND, BASIC_GATES, GATE_CPT, OR, Circuit, Gate
from prmkb.loading.stored_atoms import StoredAtoms, requests_for
from prmkb.loading.stored_order import next_variable
from prmkb.rules import fact_tables, rule_files, varying
from prmkb.rules.allowance import Allowance
from prmkb.rules.gates.circuits import circuit_of, ground_rules_of
from prmkb.rules.gates.placing import Wiring, terminals_of
from prmkb.rules.program.constants import (
    MISSING,
    constants_of,
    find_instances,
    has_instances,
    mistaken,
    warn_of_missing,
)
from prmkb.rules.program.resolved import Constant, Relation
from prmkb.rules.program.rewriting import on_demand
from prmkb.rules.program.strata import Program, reached
from prmkb.rules.sql.evaluation import Evaluation
from prmkb.rules.sql.relations import Context
from prmkb.store.catalog.atom_names import TypedAtom
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.steps import FOREVER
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
        named: Sequence[TypedAtom] = (),
    ) -> None:
        """Nothing derived is kept if `everything` is grounded afresh, or the rules have `changed`.

        The `named` atoms are to be stored, whether or not the rules ask for them.
        """
        self._database, self._catalog, self._anew = database, catalog, everything or changed
        self._everything, self._allowance = everything, allowance
        self._has_instances = bool(database.execute("FROM instance LIMIT 1"))
        written = rule_files.written_rules(database, new_files)
        given = list(map(str, new_files))
        written += requests_for(named, written)
        tables = fact_tables.stored(database)
        self._tables = fact_tables.relations(tables)
        self.program, expansion = rule_files.program_of(
            database, catalog, written, given, tables, writing=True, new_model=new_model
        )
        self.atoms = StoredAtoms(database, self.program, expansion, named)
        self.stores_atoms = bool(
            expansion.choices or expansion.asked or database.execute("FROM atom_class LIMIT 1")
        )
        """If so, everything is grounded afresh, and the caller sets all findings aside first."""
        if self.stores_atoms:
            self._everything = self._anew = True
        self.slots = self.program.of_kind("slot")
        self.places = {
            name.name: self.program.rules[name][0].place for name in self.program.of_kind("attribute")
        }
        """Where each attribute is first defined."""
        self._instances = self._find_instances(given)
        self._filling: Evaluation | None = None
        """The evaluation that all derived slots share."""
        self._circuit: Circuit | None = None
        self._owner = NO_INTS
        """The instance that each node of the circuit is stored with."""

    def anew(self) -> "Derivation":
        """Return a derivation that fills the slots of all instances afresh, and leaves this one as it is."""
        other = copy.copy(self)
        other._anew, other._filling = True, None
        return other

    def fill(self, slot: Relation, may_scope: bool) -> None:
        """Add the links of a slot to `derived_link`."""
        if not self._filling:
            program = self.program.deriving_slots(self.slots, stated=False)
            inverses = {name for (_, name), each in self._catalog.slots.items() if each.inverse}
            may_scope = may_scope and inverses.isdisjoint(each.name for each in self.slots)
            self._filling = self._evaluation(program, self.slots, "known_link", may_scope=may_scope)
        self._database.run(
            "rules/fill",
            slot=slot.name,
            classes=sorted(slot.classes),
            origin=Path(self.program.rules[slot][0].place.path).name,
            scoped=self._filling.scoped,
        )
        if not self._has_instances:
            return
        self._filling.compute([slot])
        insert = f"INSERT INTO derived_link SELECT c0, $slot, c1 FROM {self._filling.writer.table(slot)}"
        if any(other.name == slot.name and other != slot for other in self.slots):
            insert += " ANTI JOIN derived_link ON (instance, slot, target) = (c0, $slot, c1)"
        self._database.execute(insert, slot=slot.name)

    def ground(self) -> Catalog:
        """Make the new gates and take out the old, before instances are placed. Return the new catalog."""
        database, attributes = self._database, self.program.of_kind("attribute")
        if self._filling:
            self._filling.drop()
        self.program = varying.with_varying_members(database, self._catalog, self.program)
        if self.stores_atoms:
            return self._ground_with_atoms(attributes)
        if self.atoms.list_predicates(None):
            self._catalog = Catalog.read(database)
        if not attributes and not self._catalog.gates:
            return self._catalog
        evaluation = self._evaluation(self.program, attributes, "link", may_scope=True)
        if not evaluation.scoped and not self._everything:
            database.run("rules/scope_all")
        if self._everything:
            database.clear("tie")
        else:
            database.run("rules/clear_gates")
        kinds = [*self._catalog.gates, *BASIC_GATES] if attributes else []
        if self._has_instances:
            self._circuit = circuit_of(evaluation, ground_rules_of(evaluation, attributes), {}, {})
            evaluation.drop()
            self._tie_to_owners(self._circuit)
            if attributes:
                kinds += varying.at_step(self._circuit, FOREVER).kinds
        self._declare(attributes, list(dict.fromkeys(kinds)))
        return self._catalog

    def _ground_with_atoms(self, attributes: list[Relation]) -> Catalog:
        database = self._database
        program, wanted = self.atoms.program(self.program, attributes)
        evaluation = Evaluation(
            database, program, Context(self._catalog, self._instances, self._tables), self._allowance
        )
        ground_rules = ground_rules_of(evaluation, wanted)
        stored = self.atoms.store(evaluation, ground_rules)
        self.atoms.list_predicates(program)
        database.execute("UPDATE prmkb SET rules_revision = (random() * 1e18)::BIGINT; DELETE FROM tie")
        evaluation.catalog = self._catalog = Catalog.read(database)
        self._circuit = circuit_of(evaluation, ground_rules, stored, self.atoms.choices)
        evaluation.drop()
        self._tie_to_owners(self._circuit)
        kinds = list(varying.at_step(self._circuit, FOREVER).kinds)
        self._declare(attributes, kinds if attributes or self._catalog.atom_classes else [])
        return self._catalog

    def place(self, catalog: Catalog) -> None:
        """Store the new gates, once their instances have variables and components."""
        database, circuit = self._database, self._circuit
        if not catalog.gates or circuit is None:
            return
        database.run("rules/define", gate=GATE_CPT + catalog.gates.index(OR))
        if not self._anew:
            database.run("rules/move_gates")
        terminals = terminals_of(database, circuit)
        wiring = Wiring.of(catalog, varying.at_step(circuit, FOREVER), terminals.attribute)
        first = factorize(circuit.instance)[1]
        component = terminals.component[first][circuit.instance[first].searchsorted(self._owner)]

        gates = circuit.terminals + np.argsort(component[circuit.terminals :], kind="stable")
        variable = np.append(terminals.variable, np.zeros(len(gates), np.int64))
        variable[gates] = next_variable(database) + np.arange(len(gates))
        dated, first_step, last_step = varying.spans_in(circuit)
        changing = np.append(np.flatnonzero(~catalog.attribute_static[terminals.attribute]), dated)
        changes_over_time = circuit.below(marks(len(circuit), changing))
        if len(dated):
            during = {"instance": ~self._owner[dated], "variable": variable[dated]}
            no, yes = (GATE_CPT + catalog.gates.index(gate) for gate in (OR, AND))
            during |= {"first_step": first_step, "last_step": last_step}
            database.run("dated/gates", during=during, no=no, yes=yes)
        database.insert(
            "variable",
            variable=variable[gates],
            component=component[gates],
            instance=~self._owner[gates],
            attribute=np.where(changes_over_time[gates], catalog.gate_attribute + 1, catalog.gate_attribute),
            cpt=GATE_CPT + wiring.kind[gates],
            first_cpt=GATE_CPT + wiring.kind[gates],
        )
        arcs = wiring.arcs[np.argsort(component[wiring.arcs.child], kind="stable")]
        database.insert(
            "arc",
            component=component[arcs.child],
            child=variable[arcs.child],
            chain=arcs.chain,
            parent=variable[arcs.parent],
            conversion=arcs.conversion,
        )

    def _find_instances(self, new_files: list[str]) -> dict[Constant, int]:
        """Return the instance that each constant names.

        A new file is refused if a constant names none, unless its class has no instances yet.
        """
        database, catalog = self._database, self._catalog
        places = constants_of(self.program)
        instances = find_instances(database, catalog, places)
        missing = {each: place for each, place in places.items() if instances[each] == MISSING}
        misspelt = {
            each: place
            for each, place in missing.items()
            if place.path in new_files and has_instances(database, each.classes or ())
        }
        refuse(mistaken(database, catalog, misspelt))
        if self._has_instances:
            warn_of_missing(database, catalog, missing)
        return instances

    def _tie_to_owners(self, circuit: Circuit) -> None:
        """Find the owner of each node, and put each terminal's instance into its owner's component."""
        self._owner = _owners(circuit)
        owner = self._owner[: circuit.terminals]
        first = factorize_rows(owner, circuit.instance)[1]
        ties = {"instance": owner[first], "target": circuit.instance[first]}
        self._database.run("rules/add_ties", new_tie=ties)

    def _evaluation(
        self, program: Program, wanted: list[Relation], links: str, *, may_scope: bool
    ) -> Evaluation:
        """Return an evaluation of the rules that the `wanted` predicates need."""
        names = reached(program.calls, wanted)
        needed = Program(rule for rule in program if rule.derives in names)
        scoped = may_scope and not self._anew and not needed.awaiting_values and needed.is_local()
        if needed.awaiting_values:
            needed = on_demand(needed, wanted)
        instances = self._scope(needed) if scoped else self._instances
        context = Context(self._catalog, instances, self._tables, links=links, scoped=scoped)
        return Evaluation(self._database, needed, context, self._allowance)

    def _scope(self, program: Program) -> dict[Constant, int]:
        """Fill `rule_scope` with the instances that the rules link to a change.

        Return the instances of the constants, where any that is out of that scope counts as MISSING.
        """
        relations = {atom.relation for rule in program for atom in rule.atoms}
        slots = {relation.name for relation in relations if relation.kind == "slot"}
        self._database.run("rules/scope", slots=sorted(slots))
        named = {"instance": np.array(list(self._instances.values()), np.int64)}
        rows = self._database.execute("FROM named SEMI JOIN rule_scope USING (instance)", named=named)
        in_scope = {instance for (instance,) in rows}
        return {each: found if found in in_scope else MISSING for each, found in self._instances.items()}

    def _declare(self, attributes: list[Relation], gates: list[Gate]) -> None:
        """Store which attributes are derived, and the kinds of gate, if either has changed."""
        database, catalog = self._database, self._catalog
        of_atoms = [number for cls in catalog.atom_classes for number in catalog.attributes[cls].values()]
        derived = sorted(
            {catalog.attributes[cls][each.name] for each in attributes for cls in each.classes}
            | {number for number in of_atoms if catalog.attribute_derived[number]}
        )
        if gates != list(catalog.gates) or derived != np.flatnonzero(catalog.attribute_derived).tolist():
            if not self._everything:
                database.execute("INSERT INTO dirty SELECT instance, false FROM placement")
            database.run("rules/declare", derived={"attribute": np.array(derived, np.int64)})
            database.insert_rows("gate", [(k, *gate) for k, gate in enumerate(gates)])
            self._catalog = Catalog.read(database)


def _owners(circuit: Circuit) -> Ints:
    """Return for each node the instance of the first attribute that its connected component defines."""
    label = circuit.components(np.arange(circuit.terminals))
    defined = circuit.child[circuit.child < circuit.terminals]
    first = defined[factorize(label[defined])[1]]
    owner = np.zeros(len(circuit), np.int64)
    owner[label[first]] = circuit.instance[first]
    return owner[label]
