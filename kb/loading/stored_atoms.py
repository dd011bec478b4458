"""Storing the atoms and the choices of rules as instances, which are then grounded like any others.

A program with `query(...)` stores what its queries and its evidence rest on. One without, but with
probabilities, stores all its uncertain atoms. Any other atom is stored once a finding names it.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, factorize_rows, marks
from prmkb.errors import ImpossibleEvidenceError, Location, PrmkbError, suggest, warn
from prmkb.loading import atom_classes
from prmkb.loading.atom_classes import AtomClass
from prmkb.rules.atoms import Predicate, predicates_of
from prmkb.rules.gates.choices import choices_of, probabilities_of
from prmkb.rules.gates.circuits import GroundRules, Stored
from prmkb.rules.program.resolved import Relation, predicate
from prmkb.rules.program.rewriting import is_whole, on_demand
from prmkb.rules.program.strata import Program
from prmkb.rules.reading import datalog
from prmkb.rules.reading.datalog import NEGATED, REQUEST
from prmkb.rules.reading.expansion import Asked, Choice, Expansion
from prmkb.rules.sql.evaluation import Evaluation
from prmkb.store.catalog.atom_names import TypedAtom, atom_id
from prmkb.store.file.database import Database, literal

NAMES = "<name>"
"""In place of a file, for the atoms that a finding or a call names."""


def requests_for(atoms: Sequence[TypedAtom], written: Sequence[datalog.Written]) -> list[datalog.Request]:
    """Return a query for each of some atoms whose predicate the rules have. A name alone asks for all."""
    if not atoms:
        return []
    clauses = [each for each in written if isinstance(each, datalog.Clause)]
    heads = {(head.atom.name, len(head.atom.terms)): head.atom for each in clauses for head in each.heads}
    requests = []
    for atom in atoms:
        name, is_negated = atom.predicate.removeprefix(NEGATED), atom.predicate.startswith(NEGATED)
        if head := heads.get((name, len(atom.arguments))):
            in_prolog = datalog.follows_prolog(head.place)
            terms = tuple(map(datalog.Constant, atom.constants(in_prolog)))
            asked = [datalog.Atom(name, terms, Location(f"{NAMES}.pl" if in_prolog else NAMES))]
        elif atom.arguments:
            continue
        else:
            any_terms = [datalog.Variable(f"_ {k}") for k in range(max(arity for _, arity in heads))]
            arities = [arity for other, arity in heads if other == name]
            asked = [datalog.Atom(name, tuple(any_terms[:arity]), Location(NAMES)) for arity in arities]
        requests += [datalog.Request(each, ((),), False, is_negated) for each in asked]
    return requests


class _Rows(NamedTuple):
    """The rows of a predicate or of a choice, each with its instance or -1, and the number of its class."""

    label: str
    arity: int
    instance: Ints
    cls: Ints


class StoredAtoms:
    """The atoms of one write: `program` says what to ground, and `store` makes instances of its rows."""

    def __init__(
        self, database: Database, program: Program, expansion: Expansion, named: Sequence[TypedAtom]
    ) -> None:
        self._database, self._expansion, self._named = database, expansion, named
        self.predicates, self.choices = predicates_of(expansion, program), choices_of(expansion)
        self.evidence: dict[str, bool] = {}
        """What the rules state and did not state before, once the atoms are stored."""
        self._classes: list[AtomClass] = []
        self._rows: dict[Relation, _Rows] = {}
        self._parameters = defaultdict[str, list[tuple[Ints, Floats]]](list)
        """For each parameter, the instances that set it, and their values."""
        self._next_instance = 0

    def program(self, program: Program, attributes: list[Relation]) -> tuple[Program, list[Relation]]:
        """Return the rules that the `attributes` and the stored atoms need, and the predicates to compute."""
        asked = self._expansion.asked
        negations = [name for name, each in self.predicates.items() if each.name.startswith(NEGATED)]
        program = program.storing([*(self._subject(each.request.head) for each in asked), *negations])
        wanted = [*attributes, *negations, *(name for name in program.rules if name.name.startswith(REQUEST))]
        if self.choices and not any(_is_query(each.request) for each in asked):
            for name in (name for name in self.predicates if name in program.uncertain):
                with suppress(PrmkbError):  # it needs values from its caller
                    if name in program.awaiting_values:
                        on_demand(program, [name])
                    wanted.append(name)
        return on_demand(program, wanted), wanted

    def list_predicates(self, grounded: Program | None) -> bool:
        """Store which predicates there are, and which have all their atoms stored. Say if that is new."""
        rows = [
            (
                each.name,
                each.arity,
                bool(grounded and name in grounded.uncertain and is_whole(grounded, name)),
            )
            for name, each in self.predicates.items()
        ]
        if sorted(self._database.execute("FROM predicate")) == sorted(rows):
            return False
        self._database.clear("predicate")
        self._database.insert_rows("predicate", rows)
        self._database.execute("UPDATE prmkb SET rules_revision = (random() * 1e18)::BIGINT")
        return True

    def store(self, evaluation: Evaluation, ground_rules: Sequence[GroundRules]) -> dict[Relation, Stored]:
        """Put the uncertain atoms of an evaluation, and the choices that they rest on, in place of the
        old."""
        database, program = self._database, evaluation.program
        stated = dict(database.execute("SELECT id, state FROM atom_request WHERE state IS NOT NULL"))
        database.execute(
            "CREATE OR REPLACE TEMP TABLE old_atom AS SELECT instance FROM instance WHERE naming = 'atom'"
        )
        database.run("ground/clear_own_tables")
        ((attributes, definitions, self._next_instance),) = database.run("rules/clear_atoms")
        changing = program.changing(evaluation.catalog)
        stored, needed = dict[Relation, Stored](), dict[Relation, list[Ints]]()
        own = defaultdict[Relation, list[GroundRules]](list)
        for found in ground_rules:
            own[found.rule.derives].append(found)
        for name in self.predicates:
            if name in evaluation.atoms and name in program.uncertain:
                stored[name] = self._store_predicate(
                    evaluation, name, own[name], is_static=name not in changing
                )
        for rule, columns in ground_rules:
            if rule.outcome:
                heads, rows = columns[:2]
                if rule.derives in stored:
                    rows = rows[~stored[rule.derives].is_settled[heads]]
                needed.setdefault(rule.atoms[-1].relation, []).append(rows)
        for name, parts in needed.items():
            if (is_needed := marks(evaluation.atoms[name], *parts)).any():
                stored[name] = self._store_choice(evaluation, name, is_needed)
        self._insert(evaluation)
        for asked in self._expansion.asked:
            self._store_request(evaluation, asked)
        atom_classes.declare(database, self._classes, attributes, definitions)
        self._follow_evidence(stated)
        return stored

    def _store_predicate(
        self, evaluation: Evaluation, name: Relation, ground_rules: list[GroundRules], is_static: bool
    ) -> Stored:
        each, count = self.predicates[name], evaluation.atoms[name]
        instance, cls = self._new_instances(count), np.full(count, len(self._classes))
        self._classes.append(AtomClass(each.cls, each.name, is_static))
        is_settled = np.zeros(count, bool)
        for choice, atoms, rows in self._sole_causes(evaluation, ground_rules, count) if is_static else ():
            is_settled[atoms], cls[atoms] = True, len(self._classes)
            declared = AtomClass(f"{each.cls} by {choice.name}", each.name, parent=each.cls)
            self._add_class_of_choice(evaluation, declared, choice, rows, instance[atoms])
        self._rows[name] = _Rows(each.name, each.arity, instance, cls)
        return Stored(each.name, instance, is_settled)

    def _sole_causes(
        self, evaluation: Evaluation, ground_rules: list[GroundRules], count: int
    ) -> list[tuple[Choice, Ints, Ints]]:
        """Return each choice of one head with the atoms that nothing else derives, and its row for each."""
        causes: dict[Relation, list[list[Ints]]] = {}
        derivations = np.zeros(count, np.int64)
        program = evaluation.program
        for rule, columns in ground_rules:
            source = rule.atoms[-1].relation if rule.outcome else None
            # A choice that another predicate reads too must be a variable of its own.
            if (
                source in program.sure_choices
                and self.choices[source].heads == 1
                and program.readers(source) == 1
            ):
                causes.setdefault(source, []).append(columns[:2])
            else:
                derivations += np.bincount(columns[0], minlength=count)
        found = []
        for source, parts in causes.items():
            atoms, rows = map(np.concatenate, zip(*parts, strict=True))
            first = factorize_rows(rows)[1]  # each way to call a rule repeats its ground rules
            found.append((self.choices[source], atoms[first], rows[first]))
            derivations += np.bincount(atoms[first], minlength=count)
        sole = []
        for choice, atoms, rows in found:
            is_sole = derivations[atoms] == 1
            # What is learned is one table, and so of one class.
            if is_sole.any() and (is_sole.all() or not choice.unknowns):
                sole.append((choice, atoms[is_sole], rows[is_sole]))
        return sole

    def _store_choice(self, evaluation: Evaluation, name: Relation, is_needed: Bools) -> Stored:
        choice, rows = self.choices[name], np.flatnonzero(is_needed)
        instance, cls = np.full(len(is_needed), -1), np.full(len(is_needed), len(self._classes))
        instance[rows] = self._new_instances(len(rows))
        self._add_class_of_choice(
            evaluation, AtomClass(choice.cls, choice.name), choice, rows, instance[rows]
        )
        self._rows[name] = _Rows(choice.name, choice.arity, instance, cls)
        return Stored(choice.name, instance, is_needed)

    def _add_class_of_choice(
        self, evaluation: Evaluation, declared: AtomClass, choice: Choice, rows: Ints, instances: Ints
    ) -> None:
        """Add a class, and the parameters of those of its instances whose probabilities are not the
        first's."""
        usual: Floats | None = None
        if not choice.unknowns:
            probs = probabilities_of(evaluation, choice)[:, rows]
            usual = probs[:, 0]
            for parameter, outcome in atom_classes.parameters_of(choice).items():
                if (differs := probs[outcome] != usual[outcome]).any():
                    self._parameters[parameter].append((instances[differs], probs[outcome, differs]))
        self._classes.append(declared._replace(choice=choice, probs=usual))

    def _new_instances(self, count: int) -> Ints:
        self._next_instance += count
        return np.arange(self._next_instance - count, self._next_instance)

    def _insert(self, evaluation: Evaluation) -> None:
        """Store the rows that have an instance, and the parameters of those."""
        if not self._rows:
            return
        ids = evaluation.ids({name: (each.label, each.arity) for name, each in self._rows.items()})
        counts = [len(each.instance) for each in self._rows.values()]
        new = {
            "position": np.repeat(np.arange(len(counts)), counts),
            "atom": np.concatenate([np.arange(count) for count in counts]),
            "instance": np.concatenate([each.instance for each in self._rows.values()]),
            "class": np.concatenate([each.cls for each in self._rows.values()]),
        }
        self._database.execute(
            f"""INSERT INTO instance SELECT instance, $classes[class + 1], id, 'atom'
            FROM ({ids}) JOIN new USING (position, atom) WHERE instance >= 0 ORDER BY instance""",
            new=new,
            classes=[each.name for each in self._classes],
        )
        for parameter, parts in self._parameters.items():
            instance, value = map(np.concatenate, zip(*parts, strict=True))
            insert = f"INSERT INTO property SELECT instance, {literal(parameter)}, value::VARCHAR FROM own"
            self._database.execute(insert, own={"instance": instance, "value": value})

    def _store_request(self, evaluation: Evaluation, asked: Asked) -> None:
        """Store the atoms of some queries or evidence. One that cannot hold is an atom without rules."""
        database, request = self._database, asked.request
        atom = request.head
        if request.is_negated and not request.is_evidence:
            atom = replace(atom, name=NEGATED + atom.name)
        subject = self.predicates[self._subject(atom)]
        rows = evaluation.writer.ids(predicate(asked.predicate), subject.name, subject.arity)
        rows = f"SELECT id, c{subject.arity}::INTEGER AS position FROM ({rows})"
        is_written = not atom.place.path.startswith(NAMES)
        if (
            _is_query(request)
            and not evaluation.atoms[predicate(asked.predicate)]
            and request.bodies == ((),)
        ):
            texts = [each.text if isinstance(each, datalog.Constant) else "_" for each in atom.terms]
            shown = atom_id(subject.name, texts)
            rows = f"SELECT {literal(shown)} AS id, {asked.predicate.removeprefix(REQUEST)} AS position"
        atoms = "FROM instance WHERE naming = 'atom'"
        select = f"SELECT DISTINCT id FROM ({rows}) ANTI JOIN ({atoms}) USING (id) ORDER BY id"
        impossible = database.arrays(select)["id"]
        if len(impossible) and not is_written:
            self._refuse_variables(set(impossible))
            self._warn_of_impossible(impossible[0], subject)
        database.insert(
            "instance",
            instance=self._new_instances(len(impossible)),
            id=impossible,
            naming=np.full(len(impossible), "atom", object),
            **{"class": np.full(len(impossible), subject.cls, object)},
        )
        if is_written:
            state = str(not request.is_negated) if request.is_evidence else "NULL"
            database.execute(f"INSERT INTO atom_request SELECT position, id, {state} FROM ({rows})")

    def _refuse_variables(self, impossible: set[str]) -> None:
        """Refuse a name such as `path(a,X)` that no rule derives. "False" would answer another question."""
        for atom in self._named:
            if atom.seems_to_have_variables and not impossible.isdisjoint(atom.ids):
                typed = f"{atom.predicate}({', '.join(atom.arguments)})"
                hint = (
                    f"ask the goal `?- {typed}.`, or write {atom.predicate} alone for all its atoms. "
                    "A constant with a capital goes in quotes."
                )
                raise PrmkbError(f"{typed} has a variable, but the name of an atom has constants", hint=hint)

    def _warn_of_impossible(self, name: str, subject: Predicate) -> None:
        select = "SELECT id FROM instance WHERE naming = 'atom' AND starts_with(class, $cls) LIMIT 1000"
        known = [each for (each,) in self._database.execute(select, cls=subject.cls)]
        warn(
            f"no rule can derive {name}, so it is false",
            hint=suggest(name, known, "atoms") if known else None,
        )

    def _follow_evidence(self, before: dict[str, bool]) -> None:
        """Note the evidence that the rules newly state, and drop the findings of what they state no more."""
        rows = self._database.execute(
            "SELECT DISTINCT id, state FROM atom_request WHERE state IS NOT NULL ORDER BY ALL"
        )
        stated = dict(rows)
        if contested := [name for name, state in rows if stated[name] != state]:
            place = next(
                each.request.head.place for each in self._expansion.asked if each.request.is_evidence
            )
            message = f"the evidence is impossible: {contested[0]} is said to be both true and false"
            raise ImpossibleEvidenceError(message, place, "take out one of the two.")
        self.evidence = {name: state for name, state in stated.items() if before.get(name) != state}
        withdrawn = [name for name, state in before.items() if stated.get(name) != state]
        self._database.run("rules/carry_to_atoms", withdrawn={"id": np.array(["", *withdrawn], object)})

    def _subject(self, atom: datalog.Atom) -> Relation:
        return predicate(self._expansion.predicate_of(atom.name, len(atom.terms)))


def _is_query(request: datalog.Request) -> bool:
    return not request.is_evidence and not request.head.place.path.startswith(NAMES)
