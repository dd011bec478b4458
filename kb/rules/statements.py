"""The SQL of a program. It all comes from here, and users' text enters it only as quoted text.

A predicate is a temporary table with the columns c0, c1, and so on. An instance is its number. Text is in the
spelling of `id_key`, so that it compares as ids do. An uncertain predicate holds the atoms that are possible,
numbered in the column `atom`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from prmkb.errors import Location
from prmkb.graph.gates import Gate
from prmkb.rules.datalog import is_number
from prmkb.rules.resolved import (
    Atom,
    Classes,
    Comparison,
    Condition,
    Constant,
    Count,
    Negation,
    Relation,
    Rule,
    Term,
    Variable,
)
from prmkb.rules.strata import Program
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import literal, quote

MAX_ATOMS, MAX_GROUND_RULES = 100_000_000, 20_000_000
"""Of the predicates that call each other, and of the uncertain instances of one rule."""
MISSING = -1
"""The number of an instance that a constant names in vain."""
SEPARATOR = "\x1f"
"""Between the parts of an error that a statement raises: the file, the line, the cause and the fix."""


@dataclass(frozen=True)
class Context:
    catalog: Catalog
    instances: Mapping[Constant, int]
    tables: Mapping[str, str] = field(default_factory=dict)
    """A relation for each of the user's, with the columns c0, c1, ... as text."""
    links: str = "link"
    scoped: bool = False
    """Whether only the instances in `rule_scope` take part."""


class Test(NamedTuple):
    """Whether an attribute is in a state."""

    name: str
    gate: Gate


@dataclass
class _Select:
    sources: list[str] = field(default_factory=list)
    filters: list[str] = field(default_factory=list)
    values: dict[Term, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    """WHEN clauses that raise an error for a row that has passed all filters."""
    inputs: list[str] = field(default_factory=list)
    """For each uncertain condition, the two columns that say which gate it is."""
    _ids: dict[str, str] = field(default_factory=dict)

    def id_of(self, instance: str) -> str:
        """Return the id of an instance. It comes by a join, so that a filter on it can apply early."""
        if instance not in self._ids:
            alias = f"i{len(self.sources)}"
            self.sources.append(f"instance AS {alias}")
            self.filters.append(f"{alias}.instance = {instance}")
            self._ids[instance] = f"{alias}.id"
        return self._ids[instance]

    def text(self, columns: Sequence[str]) -> str:
        first, *others = columns
        first = f"CASE {' '.join(self.faults)} ELSE {first} END" if self.faults else first
        lines = [f"SELECT {', '.join([first, *others])}"]
        lines += ["FROM " + ",\n    ".join(self.sources)] if self.sources else []
        lines += ["WHERE " + "\n    AND ".join(self.filters)] if self.filters else []
        return "\n".join(lines)


class _RecursionLayout:
    """The columns of one recursion. If several predicates share it, each has columns of its own, which are
    NULL in the rows of the others, and the column `tag` says whose row it is."""

    def __init__(self, types: Mapping[Relation, list[str]]) -> None:
        self._names, self._is_shared = list(types), len(types) > 1
        self._nulls = {name: [f"NULL::{kind}" for kind in types[name]] for name in types}
        self._own_columns = {}
        for tag, name in enumerate(types):
            prefix = f"p{tag}" if self._is_shared else ""
            self._own_columns[name] = [f"{prefix}c{k}" for k in range(len(types[name]))]
        self.columns = [column for name in types for column in self._own_columns[name]]
        if self._is_shared:
            self.columns.append("tag")
        self.empty_row = self.row(self._names[0], self._nulls[self._names[0]])

    def row(self, name: Relation, values: list[str]) -> list[str]:
        """Return all the cells of a row in which a predicate has these values."""
        cells = [cell for each in self._names for cell in (values if each == name else self._nulls[each])]
        return [*cells, str(self._names.index(name))] if self._is_shared else cells

    def rows_of(self, name: Relation, source: str) -> str:
        """Return a relation of one predicate's rows among those of `source`, with the columns c0, c1, ..."""
        if not self._is_shared:
            return source
        columns = ", ".join(f"{column} AS c{k}" for k, column in enumerate(self._own_columns[name]))
        return f"(SELECT {columns} FROM {source} WHERE tag = {self._names.index(name)})"


class Writer:
    """Writes the statements of a program: a rule's conditions become joins, and its shared variables
    equalities."""

    def __init__(self, program: Program, context: Context) -> None:
        self._program, self._context = program, context
        self._numbers = {name: number for number, name in enumerate(program.rules)}
        self.tests: dict[Test, int] = {}
        """Those that the statements so far refer to, by number."""

    def table(self, name: Relation) -> str:
        return quote(f"rule {self._numbers[name]}: {name.name}")

    def limit(self, name: Relation) -> int:
        """Return the most rows that a predicate may have, however much memory and time there is."""
        return MAX_GROUND_RULES if name in self._program.uncertain else MAX_ATOMS

    def count(self, names: Sequence[Relation], limit: int) -> str | None:
        """Return a statement that counts the rows of a predicate's rules, until they pass a limit.

        There is none for a recursion, which stops at the limit by itself, nor for rules that join nothing.
        """
        rules = self._program.rules[names[0]]
        if self._is_recursive(names) or not any(map(_may_multiply_rows, rules)):
            return None
        return _count(self._selects(rules), limit)

    def count_compared(self, names: Sequence[Relation], limit: int) -> str | None:
        """Return a statement that counts the rows in which rules compare two variables, up to a limit.

        Such a comparison is no join on equal values, so every row is tried, however few of them pass.
        """
        selects = []
        for rule in self._program.rules[names[0]]:
            others = tuple(each for each in rule.body if not _compares_variables(each))
            if len(others) < len(rule.body) and _may_multiply_rows(rule):
                select = self._body(replace(rule, body=others), {}, grounding=False)
                selects.append(replace(select, faults=[]).text(["1"]))
        if not selects or self._is_recursive(names):
            return None
        return _count(selects, limit)

    def stratum(self, names: Sequence[Relation], limit: int) -> list[str]:
        """Return the statements that compute predicates which call each other.

        The first finds all their rows, and stops a recursion that passes the limit. If there are several
        predicates, a further statement for each picks out its rows.
        """
        if not self._is_recursive(names):
            (name,) = names
            rules = self._program.rules[name]
            rows = f"FROM ({_union(self._selects(rules))}) AS found({_columns(self._kinds(name))})"
            return [self._create(name, f"SELECT DISTINCT * FROM ({rows})" if _may_repeat(rules) else rows)]
        layout = _RecursionLayout({name: self._kinds(name) for name in names})
        recursion = f"{self._recursion(names, layout)} LIMIT {limit + 1}"
        if len(names) == 1:
            return [self._create(names[0], recursion)]
        parts = [self._create(name, f"FROM {layout.rows_of(name, 'rule_stratum')}") for name in names]
        return [f"CREATE OR REPLACE TEMP TABLE rule_stratum AS {recursion}", *parts]

    def _is_recursive(self, names: Sequence[Relation]) -> bool:
        return any(_calls(rule, names) for name in names for rule in self._program.rules[name])

    def _recursion(self, names: Sequence[Relation], layout: "_RecursionLayout") -> str:
        """Return a query for the least fixed point of some predicates, by semi-naive evaluation.

        A rule has a SELECT for each of its recursive atoms. In it, that atom reads the rows of the last
        round, and the other atoms read all rows so far.
        """
        rules = [rule for name in names for rule in self._program.rules[name]]
        first = [f"SELECT {', '.join(layout.empty_row)} WHERE false"]  # this fixes the columns' types
        first += self._selects([rule for rule in rules if not _calls(rule, names)], layout.row)
        later = []
        for rule in rules:
            recursive = {k: atom.relation for k, atom in enumerate(rule.atoms) if atom.relation in names}
            so_far = {k: layout.rows_of(name, "recurring.r") for k, name in recursive.items()}
            for k, name in recursive.items():
                later.append(self._rule(rule, layout.row, so_far | {k: layout.rows_of(name, "r")}))
        columns = ", ".join(layout.columns)
        return f"WITH RECURSIVE r({columns}) AS (\n({_union(first)})\nUNION\n({_union(later)})\n) FROM r"

    def _create(self, name: Relation, rows: str) -> str:
        if name in self._program.uncertain:
            order = _columns(self._kinds(name))
            rows = f"SELECT *, row_number() OVER (ORDER BY {order}) - 1 AS atom FROM ({rows})"
        return f"CREATE OR REPLACE TEMP TABLE {self.table(name)} AS {rows}"

    def ground_rules(self, rules: Sequence[Rule], limit: int) -> str:
        """Return a row for each way in which a rule, or one of some facts, may fire: its head, and two
        numbers for each uncertain condition. An atom is its number, and an attribute its instance."""
        (rule, *_), name = rules, rules[0].derives
        select = self._body(rule, {}, grounding=True)
        head = [self._value(term, select, rule.place) for term in rule.head.terms]
        if not rule.body:
            select.sources.append(f"({_union(self._selects(rules))}) AS fact({_columns(head)})")
            select.filters, head = [], [f"fact.c{k}" for k in range(len(head))]
        if rule.head.relation.kind != "attribute":
            select.sources.append(f"{self.table(name)} AS head")
            select.filters += [f"head.c{k} = {value}" for k, value in enumerate(head)]
            head = ["head.atom"]
        columns = [*head, *select.inputs]
        return f"FROM ({select.text(columns)}) AS found({_columns(columns)}) LIMIT {limit + 1}"

    def groups(self, counted: Atom) -> str:
        """Return for each row of a counted predicate the first row that it is counted with."""
        alike = f"PARTITION BY {_columns(counted.terms)}" if counted.terms else ""
        return f"SELECT min(atom) OVER ({alike}) AS first, atom AS member FROM {self.table(counted.relation)}"

    def _kinds(self, name: Relation) -> list[str]:
        return [
            "VARCHAR" if term.classes is None else "BIGINT"
            for term in self._program.rules[name][0].head.terms
        ]

    def _selects(
        self, rules: Sequence[Rule], padded: Callable[[Relation, list[str]], list[str]] = lambda _, row: row
    ) -> list[str]:
        """Facts, of which there may be many, share one list of values."""
        facts = [
            f"({', '.join(padded(rule.derives, [self._constant(term) for term in rule.head.terms]))})"
            for rule in rules
            if not rule.body and not self._names_nothing(rule.head)
        ]
        others = [rule for rule in rules if rule.body] or rules[: not facts]
        return [f"FROM (VALUES {', '.join(facts)})"] * bool(facts) + [
            self._rule(rule, padded, {}) for rule in others
        ]

    def _rule(
        self, rule: Rule, padded: Callable[[Relation, list[str]], list[str]], sources: Mapping[int, str]
    ) -> str:
        select = self._body(rule, sources, grounding=False)
        return select.text(
            padded(rule.derives, [self._value(term, select, rule.place) for term in rule.head.terms])
        )

    def _body(self, rule: Rule, sources: Mapping[int, str], grounding: bool) -> _Select:
        """Return the FROM and WHERE of a rule. `sources` replace the tables of some atoms, by position.

        An uncertain condition filters only what cannot hold. For `grounding`, it also gives the columns that
        identify its gate.
        """
        select, uncertain, tests = _Select(), self._program.uncertain, dict[Atom, str]()
        if any(map(self._names_nothing, [rule.head, *rule.atoms])):
            select.filters.append("false")
        for k, atom in enumerate(rule.atoms):
            if atom.relation.kind == "attribute":
                tests[atom] = self._test(atom, f"t{k}", select)
                continue
            select.sources.append(f"{sources.get(k) or self._relation(atom.relation)} AS t{k}")
            for position, term in enumerate(atom.terms):
                self._unify(f"t{k}.c{position}", term, select)
            if atom.relation.kind == "names" and self._families(atom.relation.classes) > 1:
                select.faults.append(f"WHEN t{k}.shared THEN {_ambiguous(f't{k}.c1', rule.place)}")
            if atom.relation in uncertain:
                select.inputs += [f"t{k}.atom", "0"]
        for atom, test in tests.items():
            select.inputs += [self._value(atom.terms[0], select, rule.place), test]
        for count in (each for each in rule.body if isinstance(each, Count)):
            self._count(count, select, rule.place, grounding)
        for each in rule.body:
            if isinstance(each, Comparison):
                select.filters.append(self._comparison(each, select, rule.place))
            elif isinstance(each, Negation) and each.atom.relation in uncertain:
                select.inputs += [f"(SELECT coalesce(min(atom), -1) {self._rows(each.atom, select)})", "0"]
            elif isinstance(each, Negation):
                select.filters.append(f"NOT EXISTS (SELECT 1 {self._rows(each.atom, select)})")
        return select

    def _unify(self, column: str, term: Term, select: _Select) -> None:
        if isinstance(term, Constant):
            select.filters.append(self._equals(column, term))
        elif select.values.setdefault(term, column) != column:
            select.filters.append(f"{column} = {select.values[term]}")

    def _test(self, atom: Atom, alias: str, select: _Select) -> str:
        """Return the number of the test that an attribute's atom makes. A variable takes each state."""
        name, kind, value = atom.relation.name, atom.relation.type, atom.terms[1]
        labels = self._context.catalog.types[kind].labels

        def number(label: str) -> int:
            return self.tests.setdefault(
                Test(name, Gate("exists", labels.index(label), kind)), len(self.tests)
            )

        if isinstance(value, Constant):
            return str(number(value.text))
        states = ", ".join(f"(id_key({literal(label)}), {number(label)})" for label in labels)
        select.sources.append(f"(VALUES {states}) AS {alias}(label, test)")
        self._unify(f"{alias}.label", value, select)
        return f"{alias}.test"

    def _count(self, count: Count, select: _Select, place: Location, grounding: bool) -> None:
        rows, uncertain = self._rows(count.atom, select), count.atom.relation in self._program.uncertain
        most = f"(SELECT count(*) {rows})"
        if isinstance(count.bound, Variable) and count.bound not in select.values:
            if uncertain:
                select.sources.append(f"unnest(range({most} + 1)) AS n{len(select.sources)}(number)")
            number = f"n{len(select.sources) - 1}.number" if uncertain else most
            select.values[count.bound] = f"{number}::VARCHAR"
            bound = f"{number}::DOUBLE"
        else:
            bound = self._number(count.bound, select, place)
            if not uncertain or count.operator in (">", ">=", "="):
                operator = ">=" if uncertain and count.operator == "=" else count.operator
                select.filters.append(f"coalesce({most} {operator} {bound}, true)")
        if uncertain and grounding:
            select.inputs += [f"(SELECT coalesce(min(atom), -1) {rows})", bound]

    def _rows(self, atom: Atom, select: _Select) -> str:
        """Return the clauses that find the rows of a predicate which begin with an atom's terms."""
        equal = [
            self._equals(f"inner_.c{k}", term)
            if isinstance(term, Constant)
            else f"inner_.c{k} = {select.values[term]}"
            for k, term in enumerate(atom.terms)
        ]
        return f"FROM {self.table(atom.relation)} AS inner_ WHERE {' AND '.join(equal) or 'true'}"

    def _comparison(self, comparison: Comparison, select: _Select, place: Location) -> str:
        operator, left, right = comparison.operator, comparison.left, comparison.right
        if operator not in ("=", "!="):
            numbers = self._number(left, select, place), self._number(right, select, place)
            return f"coalesce({numbers[0]} {operator} {numbers[1]}, true)"
        if (left.classes is None) != (right.classes is None):
            instance, text = (left, right) if right.classes is None else (right, left)
            names = self._relation(Relation("names", "", instance.classes or frozenset()))
            values = self._value(instance, select, place), self._value(text, select, place)
            equal = f"EXISTS (FROM {names} AS named WHERE named.c0 = {values[0]} AND named.c1 = {values[1]})"
        elif isinstance(right, Constant):
            equal = self._equals(self._value(left, select, place), right)
        else:
            equal = f"{self._value(left, select, place)} = {self._value(right, select, place)}"
        return equal if operator == "=" else f"NOT ({equal})"

    def _equals(self, value: str, constant: Constant) -> str:
        """A constant with decimals, such as 0.5, also equals the other spellings of its number."""
        equal, text = f"{value} = {self._constant(constant)}", constant.text
        if constant.classes is None and is_number(text) and not text.lstrip("+-").isdecimal():
            return f"({equal} OR as_number({value}) IS NOT DISTINCT FROM {literal(text)}::DOUBLE)"
        return equal

    def _number(self, term: Term, select: _Select, place: Location) -> str:
        """Return a term as a number. A row in which it is blank is left out.

        Other text is NULL, and a fault if its row passes all other filters.
        """
        if isinstance(term, Constant) and term.classes is None:
            return f"{literal(term.text)}::DOUBLE"
        text = self._value(term, select, place)
        if term.classes is not None:
            text = select.id_of(text)
        else:
            select.filters.append(f"NOT list_contains(missing_words(), {text})")
        cause = f"format('''{{}}'' is not a number', {text})"
        fault = _error(place, cause, "only = and != compare text; leave this value out with one of them.")
        select.filters.append(f"{text} <> ''")  # an empty cell of a table
        select.faults.append(f"WHEN as_number({text}) IS NULL THEN {fault}")
        return f"as_number({text})"

    def _value(self, term: Term, select: _Select, place: Location) -> str:
        if isinstance(term, Constant):
            return self._constant(term)
        if isinstance(term, Variable):
            return select.values[term]
        text, names = select.values[term.variable], self._relation(Relation("names", "", term.classes))
        classes = sorted(term.classes) or ["Class"]
        cause = f"format('''{{}}'' is not the id of one {{}}', {text}, {literal(' or '.join(classes))})"
        hint = f"other rules put instances there; add a class, as in {classes[0]}({term.variable.name})."
        found = f"SELECT min(named.c0) FROM {names} AS named WHERE named.c1 = {text} AND NOT shared"
        return f"coalesce(({found}), {_error(place, cause, hint)})"

    def _constant(self, term: Term) -> str:
        assert isinstance(term, Constant)
        if term.classes is not None:
            return f"{self._context.instances[term]}::BIGINT"
        return (
            literal(term.text)
            if term.text.isascii() and term.text[-1:] != "0"
            else f"id_key({literal(term.text)})"
        )

    def _names_nothing(self, atom: Atom) -> bool:
        return any(isinstance(t, Constant) and self._context.instances.get(t) == MISSING for t in atom.terms)

    def _families(self, classes: Classes) -> int:
        """Count the topmost classes of some, within each of which ids are unique."""
        return len({self._context.catalog.family[cls] for cls in classes})

    def _relation(self, relation: Relation) -> str:
        context, name = self._context, literal(relation.name)
        scope = " AND instance IN (FROM rule_scope)" * context.scoped
        ours = f"class IN ({', '.join(map(literal, sorted(relation.classes))) or 'NULL'}){scope}"
        match relation.kind:
            case "predicate":
                return self.table(relation)
            case "table":
                return context.tables[relation.name]
            case "class":
                return f"(SELECT instance AS c0 FROM instance WHERE {ours})"
            case "slot":
                links = "link WHERE NOT derived AND" if relation.stated else f"{context.links} WHERE"
                return f"(SELECT instance AS c0, target AS c1 FROM {links} slot = {name}{scope})"
            case "property":
                return (
                    f"(SELECT instance AS c0, id_key(value) AS c1 FROM property WHERE name = {name}{scope})"
                )
            case "parameter":
                return (
                    "(SELECT instance AS c0, "
                    "number_text(coalesce(try_cast(value AS DOUBLE), default_value)) AS c1 "
                    "FROM instance JOIN parameter USING (class) LEFT JOIN property USING (instance, name) "
                    f"WHERE name = {name} AND {ours})"
                )
        several = self._families(relation.classes) > 1
        shared = (
            f"id_key(id) IN (SELECT id_key(id) FROM instance WHERE {ours} GROUP BY ALL HAVING count(*) > 1)"
        )
        return (
            f"(SELECT instance AS c0, id_key(id) AS c1, {shared if several else 'false'} AS shared "
            f"FROM instance WHERE {ours} UNION ALL "
            f"SELECT instance, ancestor || '[' || id_key(id) || ']', false FROM member WHERE {ours})"
        )


def _calls(rule: Rule, names: Sequence[Relation]) -> bool:
    return any(atom.relation in names for atom in rule.atoms)


def _compares_variables(condition: Condition) -> bool:
    if not isinstance(condition, Comparison) or condition.operator == "=":
        return False
    return isinstance(condition.left, Variable) and isinstance(condition.right, Variable)


def _may_multiply_rows(rule: Rule) -> bool:
    """Say whether a rule may give far more rows than any relation that it reads."""
    relations = [atom for atom in rule.atoms if atom.relation.kind != "attribute"]
    counts = [each for each in rule.body if isinstance(each, Count) and isinstance(each.bound, Variable)]
    states = [
        atom
        for atom in rule.atoms
        if atom.relation.kind == "attribute" and isinstance(atom.terms[1], Variable)
    ]
    return len(relations) + len(counts) > 1 or len(states) > 1


def _may_repeat(rules: Sequence[Rule]) -> bool:
    """Say whether rules may give a row twice. One that only renames a predicate's columns does not."""
    (rule, *others), atoms = rules, rules[0].atoms
    renames = len(rule.body) == len(atoms) == 1 and atoms[0].relation.kind == "predicate"
    return (
        bool(others)
        or not renames
        or any(
            term not in rule.head.terms and (isinstance(term, Variable) or term.classes is None)
            for term in atoms[0].terms
        )
    )


def _count(selects: Iterable[str], limit: int) -> str:
    return f"SELECT count(*) FROM (FROM ({_union(selects)}) LIMIT {limit + 1})"


def _union(selects: Iterable[str]) -> str:
    return "\nUNION ALL\n".join(selects)


def _columns(values: Sequence[object]) -> str:
    return ", ".join(f"c{k}" for k in range(len(values)))


def _error(place: Location, cause: str, hint: str) -> str:
    before = SEPARATOR.join(["", place.path, str(place.line), ""])
    return f"error({literal(before)} || {cause} || {literal(SEPARATOR + hint)})"


def _ambiguous(text: str, place: Location) -> str:
    cause = f"format('''{{}}'' is the id of several instances', {text})"
    return _error(place, cause, 'write it with its class, as in "Class[id]".')
