"""A goal with rules of its own, on top of the stored ones. Nothing is written."""

import math
from collections.abc import Sequence
from dataclasses import replace

from prmkb.base.arrays import Ints, Texts
from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError, refuse, warn
from prmkb.graph.gates import Circuit
from prmkb.graph.network import NO_VARIABLES, Variables
from prmkb.rules import fact_tables, rule_files
from prmkb.rules.allowance import ANSWER_ROW, Allowance
from prmkb.rules.atoms import Predicate, predicates_of, stored_rows
from prmkb.rules.gates import circuits
from prmkb.rules.gates.choices import choices_of
from prmkb.rules.gates.placing import terminals_of
from prmkb.rules.program.constants import MISSING, constants_of, find_instances, mistaken, warn_of_missing
from prmkb.rules.program.resolved import THROUGH_A_TABLE, Constant, Relation, predicate
from prmkb.rules.program.rewriting import on_demand
from prmkb.rules.program.strata import Program, reached
from prmkb.rules.reading import datalog
from prmkb.rules.reading.expansion import Choice
from prmkb.rules.slips.slips import unread_heads
from prmkb.rules.sql.evaluation import Evaluation
from prmkb.rules.sql.relations import Context
from prmkb.rules.sql.safe_plans import SafePlan
from prmkb.rules.varying import with_varying_members
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database
from prmkb.store.tables.user_tables import OwnTables, read_tables

GOAL = predicate(datalog.GOAL)
RESERVED = ("probability", "exact")


@frozen(eq=False)
class GroundGoal:
    """The bindings of a goal that may hold. Those of an uncertain goal need the database no more."""

    goal: "Goal"
    columns: list[str]
    bindings: str
    """If the goal is certain or has a safe plan: a SELECT of them in order, as v0, v1, ... and
    `probability`."""
    circuit: Circuit | None = None
    """Otherwise, the circuit whose outputs they are."""
    terminals: Variables = NO_VARIABLES
    cells: Sequence[Texts] = ()
    """For each column, the cell of each output."""

    @property
    def nbytes(self) -> int:
        assert self.circuit is not None
        cells = len(self.cells) * len(self.circuit.outputs)
        return 80 * (len(self.circuit) + cells) + 16 * len(self.circuit.child) + 20_000

    def only(self, rows: Ints, dropped: int) -> "GroundGoal":
        """Return the uncertain goal with only some bindings, and without so many of its first columns."""
        assert self.circuit is not None
        is_read = self.circuit.above(self.circuit.outputs[rows])
        return replace(
            self,
            columns=self.columns[dropped:],
            circuit=replace(self.circuit, outputs=self.circuit.outputs[rows]).only(is_read),
            terminals=self.terminals[is_read[: len(self.terminals)]],
            cells=[column[rows] for column in self.cells[dropped:]],
        )


class Goal:
    """A goal and its program. It reads slots and attributes from the store, unless the new rules change
    them."""

    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        written: Sequence[datalog.Written],
        path: str,
        tables: OwnTables | None,
    ) -> None:
        self._database, self._catalog = database, catalog
        self.columns = _columns(written, path, catalog.temporal)
        copies = fact_tables.stored(database) | read_tables(database, tables)
        program, expansion = rule_files.program_of(
            database, catalog, [*rule_files.written_rules(database), *written], [path], copies
        )
        self._choices, predicates = choices_of(expansion), predicates_of(expansion, program)
        self._named: dict[Relation, Predicate | Choice] = {**predicates, **self._choices}
        program = program.storing(
            [name for name, each in predicates.items() if each.cls in catalog.atom_classes]
        )
        if unread := unread_heads(program, written, GOAL):
            warn(unread.message, unread.place, unread.hint)
        new = {rule.derives for rule in program if rule.place.path == path}
        new |= program.reading(lambda read: read.kind == "table" and read.name in (tables or {}))
        changed = reached(program.needs.reverse(copy=False), new)
        self._refuse_changed_atoms(program, changed, path)
        changed &= program.members.keys()
        self._check(program, changed)
        program = with_varying_members(database, catalog, program.deriving_slots(changed, stated=True))
        self.redefined = [name for name in program.of_kind("attribute") if name in changed]
        """The attributes that are to be defined anew."""
        stored = {name for name, each in self._named.items() if each.cls in catalog.atom_classes}
        self._copies = {name: copy for name, (copy, _) in copies.items()}
        may_be_safe = (
            copies and not catalog.temporal and not self.redefined and not catalog.has_uncertain_links
        )
        self._safe_plan = SafePlan.of(program, GOAL, self._choices, stored) if may_be_safe else None
        program = on_demand(program, [GOAL, *self.redefined])
        instances = self._instances(program, path)
        relations = fact_tables.relations(copies)
        self._program, self._context = program, Context(catalog, instances, relations)
        self.place = program.rules[GOAL][0].place

    def _instances(self, program: Program, path: str) -> dict[Constant, int]:
        """Return the instance that each constant names. Only the new rules are refused if one names none."""
        database, catalog = self._database, self._catalog
        places = constants_of(program)
        instances = find_instances(database, catalog, places)
        missing = {each: place for each, place in places.items() if instances[each] == MISSING}
        new = {each: place for each, place in missing.items() if place.path == path}
        refuse(mistaken(database, catalog, new))
        warn_of_missing(database, catalog, missing)
        return instances

    def _refuse_changed_atoms(self, program: Program, changed: set[Relation], path: str) -> None:
        """Refuse to change stored variables, on which findings may rest."""
        for name, each in self._named.items():
            if name in changed and each.cls in self._catalog.atom_classes:
                message = f"{each.name} cannot change for one call, since its atoms are stored as variables"
                hint = "load these rules or tables, or derive a predicate of another name."
                places = [rule.place for rule in program.rules[name] if rule.place.path == path]
                raise PrmkbError(message, places[0] if places else Location(path), hint)

    def _check(self, program: Program, changed: set[Relation]) -> None:
        """Refuse what would need the model to be grounded again."""
        catalog = self._catalog
        followed = {slot for chain in set(catalog.chain_route) for slot in chain.split(".")}
        followed |= {each.inverse for (_, name), each in catalog.slots.items() if name in followed}
        for name, member in program.members.items():
            if name not in changed:
                continue
            if member.kind == "slot" and name.name in followed:
                cause = "the model's tables follow it"
            elif member.kind == "attribute" and catalog.temporal:
                cause = "the model is temporal"
            else:
                continue
            message = f"the {member.kind} {name.name} cannot change for one call, since {cause}"
            hint = "load these rules, or derive a predicate of another name."
            raise PrmkbError(message, program.rules[name][0].place, hint)

    @property
    def attributes(self) -> list[int]:
        """The numbers of the attributes that are redefined."""
        return [self._catalog.attributes[cls][each.name] for each in self.redefined for cls in each.classes]

    def circular(self, attribute: int) -> PrmkbError:
        """Return the error for a redefined attribute that lies on a cycle with a table."""
        name = self._catalog.attribute_name[attribute]
        rule = next(self._program.rules[each][0] for each in self.redefined if each.name == name)
        return PrmkbError(f"{name} would depend on itself through a table", rule.place, THROUGH_A_TABLE)

    def statements(self) -> list[str]:
        """Return the SQL that finds the possible atoms, and then the ground rules."""
        evaluation = Evaluation(self._database, self._program, self._context, Allowance())
        writer, wanted, statements = evaluation.writer, [GOAL, *self.redefined], []
        for names in evaluation.strata(wanted):
            statements += writer.stratum(names, writer.limit(names[0]))
        for rules in circuits.rules_to_ground(self._program, wanted):
            statements.append(writer.ground_rules(rules, writer.limit(rules[0].derives)))
        return statements

    def ground(self, allowance: Allowance) -> GroundGoal:
        evaluation = Evaluation(self._database, self._program, self._context, allowance)
        if self._safe_plan and allowance.seconds == math.inf:
            with self._database.interruptible():
                if select := self._safe_plan.bindings(self._database, self._context, self._copies):
                    return GroundGoal(self, self.columns, select)
        evaluation.compute([GOAL])
        allowance.spend(evaluation.atoms[GOAL], ANSWER_ROW, self.place)
        cells, source = evaluation.writer.shown(GOAL, len(self.columns))
        shown = [f"{cell} AS v{k}" for k, cell in enumerate(cells)] + ["1::DOUBLE AS probability"]
        order = ", ".join(f"found.c{k}" for k in range(len(cells))) or "ALL"
        bindings = f"SELECT {', '.join(shown)} {source} ORDER BY {order}"
        if GOAL not in self._program.uncertain:
            return GroundGoal(self, self.columns, bindings)
        ground_rules = circuits.ground_rules_of(evaluation, [*self.redefined, GOAL])
        stored = stored_rows(evaluation, self._named)
        circuit = circuits.circuit_of(evaluation, ground_rules, stored, self._choices, GOAL)
        columns = list(self._database.arrays(bindings).values())[:-1] if cells else []
        evaluation.drop()
        return GroundGoal(self, self.columns, "", circuit, terminals_of(self._database, circuit), columns)


def _columns(written: Sequence[datalog.Written], path: str, temporal: bool) -> list[str]:
    """Return the names of the variables that the one goal among some rules shows."""
    if requests := [each for each in written if isinstance(each, datalog.Request)]:
        hint = "write a goal after ?-, and give findings with --given; or load the file, and run `query`."
        raise PrmkbError("`ask` takes no query(...) and no evidence(...)", requests[0].head.place, hint)
    goals = [rule.head for rule in written if rule.head.name == datalog.GOAL]
    if len(goals) != 1:
        place = goals[1].place if goals else Location(path)
        raise PrmkbError(
            f"there must be one goal, and there are {len(goals)}", place, "write it as in `?- hit(C).`"
        )
    names = [term.name for term in goals[0].terms if isinstance(term, datalog.Variable)]
    taken = [*RESERVED, *map(str.casefold, names)]
    if temporal:
        taken.append("time")
    for name in names:
        if taken.count(name.casefold()) > 1:
            message = f"the answer would have two columns named {name}, in some letter case"
            raise PrmkbError(message, goals[0].place, "rename that variable.")
    return names
