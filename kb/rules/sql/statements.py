"""The statements of a program: its least model, one stratum at a time, and then its ground rules.

A predicate is a temporary table. That of an uncertain predicate holds the atoms that are possible, numbered
in the column `atom`. `joins.py` has the SQL of a single rule.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from prmkb.rules.program.resolved import Arithmetic, Comparison, Condition, Count, Relation, Rule, Variable
from prmkb.rules.program.strata import Program
from prmkb.rules.sql.joins import Join, StateTest, error_at, is_blank
from prmkb.rules.sql.relations import Context, Relations, column_names
from prmkb.store.file.database import literal

MAX_ATOMS = 100_000_000
"""The most rows of certain predicates that call each other."""
MAX_GROUND_RULES = 20_000_000
"""The most rows of uncertain ones, and the most ground rules of one uncertain rule."""
MAX_ROUNDS = 20_000
"""The most rounds of a recursion that makes new numbers, on no data."""


class _RecursionLayout:
    """The columns of one recursion. If several predicates share it, the column `tag` says whose row it is.

    Their arguments of one position and type share a column, since each SELECT takes memory for every column.
    """

    def __init__(self, types: Mapping[Relation, list[str]]) -> None:
        self._tags, self._is_shared = {name: tag for tag, name in enumerate(types)}, len(types) > 1
        self._own_columns: dict[Relation, list[str]] = {name: [] for name in types}
        self._nulls: dict[str, str] = {}
        for name, kinds in types.items():
            for k, kind in enumerate(kinds):
                column = f"{kind.lower()}{k}" if self._is_shared else f"c{k}"
                self._own_columns[name].append(column)
                self._nulls[column] = f"NULL::{kind}"
        self.columns = list(self._nulls)
        self.empty_row = list(self._nulls.values())
        if self._is_shared:
            self.columns.append("tag")
            self.empty_row.append("0")

    def row(self, name: Relation, values: list[str]) -> list[str]:
        """Return all the cells of a row in which a predicate has these values."""
        cells = self._nulls | dict(zip(self._own_columns[name], values, strict=True))
        return [*cells.values(), str(self._tags[name])] if self._is_shared else list(cells.values())

    def rows_of(self, name: Relation, source: str) -> str:
        """Return a relation of one predicate's rows among those of `source`, with the columns c0, c1, ..."""
        if not self._is_shared:
            return source
        columns = ", ".join(f"{column} AS c{k}" for k, column in enumerate(self._own_columns[name]))
        return f"(SELECT {columns} FROM {source} WHERE tag = {self._tags[name]})"


class Writer:
    """Writes the statements of a program."""

    def __init__(self, program: Program, context: Context) -> None:
        self._program, self._relations = program, Relations(program, context)
        self.tests: dict[StateTest, int] = {}
        """The number of each test that the statements so far refer to."""

    def table(self, name: Relation) -> str:
        return self._relations.table(name)

    def read_from_pool(self, name: Relation, pool: Relation, atoms: range) -> None:
        """From now on, find the rows of a predicate among these atoms of a pool."""
        columns = ", ".join(f"c{k + 1} AS c{k}" for k in range(len(self._column_types(name))))
        if name in self._program.uncertain:
            columns += f", atom - {atoms.start} AS atom"
        rows = f"{self.table(pool)} AS pool WHERE pool.atom >= {atoms.start} AND pool.atom < {atoms.stop}"
        self._relations.views[name] = f"(SELECT {columns} FROM {rows})"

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
                join = self._join(replace(rule, body=others))
                join.faults.clear()  # they apply only to the rows that pass the comparisons
                selects.append(join.select(["1"]))
        if not selects or self._is_recursive(names):
            return None
        return _count(selects, limit)

    def makes_numbers(self, names: Sequence[Relation]) -> bool:
        """Say whether some predicates recur through arithmetic. No other recursion can go on without end."""
        rules = [rule for name in names for rule in self._program.rules[name] if _calls(rule, names)]
        return any(isinstance(each, Arithmetic) for rule in rules for each in rule.body)

    def stratum(self, names: Sequence[Relation], limit: int, rounds: int = MAX_ROUNDS) -> list[str]:
        """Return the statements that compute predicates which call each other.

        The first finds all their rows, and stops a recursion that passes the limit. One that `makes_numbers`
        fails after so many `rounds`. If there are several predicates, a further statement for each picks out
        its rows.
        """
        if not self._is_recursive(names):
            (name,) = names
            rules = self._program.rules[name]
            rows = f"FROM ({_union(self._selects(rules))}) AS found({column_names(self._column_types(name))})"
            return [self._create(name, f"SELECT DISTINCT * FROM ({rows})" if _may_repeat(rules) else rows)]
        layout = _RecursionLayout({name: self._column_types(name) for name in names})
        recursion = f"{self._recursion(names, layout, rounds)} LIMIT {limit + 1}"
        counter = "CREATE OR REPLACE TEMP SEQUENCE rule_round;\n" if self.makes_numbers(names) else ""
        if len(names) == 1:
            return [counter + self._create(names[0], recursion)]
        parts = [self._create(name, f"FROM {layout.rows_of(name, 'rule_stratum')}") for name in names]
        return [f"{counter}CREATE OR REPLACE TEMP TABLE rule_stratum AS {recursion}", *parts]

    def _is_recursive(self, names: Sequence[Relation]) -> bool:
        return len(names) > 1 or any(_calls(rule, names) for rule in self._program.rules[names[0]])

    def _recursion(self, names: Sequence[Relation], layout: _RecursionLayout, rounds: int) -> str:
        """Return a query for the least fixed point of some predicates, by semi-naive evaluation.

        A rule has a SELECT for each of its recursive atoms. In it, that atom reads the rows of the last
        round, and the other atoms read all rows so far. A rule that counts such rows reads all of them.
        """
        rules = [rule for name in names for rule in self._program.rules[name]]
        first = [f"SELECT {', '.join(layout.empty_row)} WHERE false"]  # this fixes the columns' types
        first += self._selects([rule for rule in rules if not _calls(rule, names)], layout)
        counted = {name: layout.rows_of(name, "recurring.r") for name in names}
        nothing = f"(FROM ({first[0]}) AS nothing({', '.join(layout.columns)}))"
        later = []
        for rule in rules:
            recursive = {k: atom.relation for k, atom in enumerate(rule.atoms) if atom.relation in names}
            so_far = {k: layout.rows_of(name, "recurring.r") for k, name in recursive.items()}
            if _counts(rule, names):
                later.append(self._select(rule, layout, so_far, counted))
                if not recursive:
                    first.append(
                        self._select(rule, layout, {}, {n: layout.rows_of(n, nothing) for n in names})
                    )
                continue
            for k, name in recursive.items():
                later.append(self._select(rule, layout, so_far | {k: layout.rows_of(name, "r")}))
        if self.makes_numbers(names):
            later.append(_round_limit(max(rules, key=lambda each: len(each.body)), layout, rounds))
        later = later or first[:1]  # the predicates only negate each other
        columns = ", ".join(layout.columns)
        return f"WITH RECURSIVE r({columns}) AS (\n({_union(first)})\nUNION\n({_union(later)})\n) FROM r"

    def _create(self, name: Relation, rows: str) -> str:
        if name in self._program.uncertain:
            order = column_names(self._column_types(name))
            rows = f"SELECT *, row_number() OVER (ORDER BY {order}) - 1 AS atom FROM ({rows})"
        return f"CREATE OR REPLACE TEMP TABLE {self.table(name)} AS {rows}"

    def ground_rules(self, rules: Sequence[Rule], limit: int) -> str:
        """Return a query with a row for each way in which one rule, or one of some facts, may apply.

        The first column is the head: the number of an atom, or the instance of an attribute. Then come two
        numbers for each of `Program.uncertain_conditions`.
        """
        rule = rules[0]
        join = self._join(rule)
        head = join.head()
        if not rule.body:
            join.sources.append(f"({_union(self._selects(rules))}) AS fact({column_names(head)})")
            join.filters.clear()
            head = [f"fact.c{k}" for k in range(len(head))]
        if rule.head.relation.kind != "attribute":
            join.sources.append(f"{self.table(rule.derives)} AS head")
            join.filters += [f"head.c{k} = {value}" for k, value in enumerate(head)]
            head = ["head.atom"]
        columns = list(head)
        for condition in self._program.uncertain_conditions(rule):
            columns += join.gate_columns[condition]
        return f"FROM ({join.select(columns)}) AS found({column_names(columns)}) LIMIT {limit + 1}"

    def groups(self, count: Count) -> str:
        """Return for each row of a counted predicate the first row that it is counted with, and its
        number."""
        counted = count.atom
        alike = f"PARTITION BY {column_names(counted.terms)}" if counted.terms else ""
        text, rows, weight = f"c{len(counted.terms)}", self.table(counted.relation), "1"
        if count.function != "count":
            rows, weight = f"{rows} WHERE NOT {is_blank(text)}", f"as_number({text})"
        return f"SELECT min(atom) OVER ({alike}) AS first, atom AS member, {weight} AS weight FROM {rows}"

    def shown(self, name: Relation, columns: int) -> tuple[list[str], str]:
        """Return the first columns of a predicate as the user sees them, and the FROM clause for those.

        An instance is shown by its id, and with its class where ids may clash.
        """
        cells, sources = [], [f"FROM {self.table(name)} AS found"]
        for k, term in enumerate(self._program.rules[name][0].head.terms[:columns]):
            if term.classes is None:
                cells.append(f"c{k}")
                continue
            may_clash = self._relations.ids_may_clash(term.classes)
            cells.append(f"i{k}.class || '[' || i{k}.id || ']'" if may_clash else f"i{k}.id")
            sources.append(f"JOIN instance AS i{k} ON i{k}.instance = c{k}")
        return cells, " ".join(sources)

    def ids(self, name: Relation, predicate: str, arity: int) -> str:
        """Return a query for the rows of a predicate, each with the `id` that its first columns give it."""
        cells, source = self.shown(name, arity)
        return f"SELECT found.*, {id_text(literal(predicate), cells)} AS id {source}"

    def _column_types(self, name: Relation) -> list[str]:
        terms = self._program.rules[name][0].head.terms
        return ["VARCHAR" if term.classes is None else "BIGINT" for term in terms]

    def _selects(self, rules: Sequence[Rule], layout: _RecursionLayout | None = None) -> list[str]:
        """Return a SELECT for each rule with a body, and one for all the facts, of which there may be many.

        With a `layout`, the rows are those of a recursion.
        """
        relations, facts = self._relations, []
        for rule in rules:
            if not rule.body and not relations.has_missing_instance(rule.head):
                values = list(map(relations.constant, rule.head.terms))
                facts.append(f"({', '.join(layout.row(rule.derives, values) if layout else values)})")
        selects = [f"FROM (VALUES {', '.join(facts)})"] if facts else []
        selects += [_further_facts(rule, layout) for rule in rules if rule.further_facts]
        selects += [self._select(rule, layout) for rule in rules if rule.body]
        if rules and not selects:  # no fact can hold, so one of them serves as a query without rows
            return [self._select(rules[0], layout)]
        return selects

    def _select(
        self,
        rule: Rule,
        layout: _RecursionLayout | None,
        replacements: Mapping[int, str] | None = None,
        counted: Mapping[Relation, str] | None = None,
    ) -> str:
        join = Join(rule, self._relations, self.tests, replacements, counted)
        return join.select(layout.row(rule.derives, join.head()) if layout else join.head())

    def _join(self, rule: Rule) -> Join:
        return Join(rule, self._relations, self.tests)


def id_text(predicate: str, cells: Sequence[str]) -> str:
    """Return an expression for the id of an atom, given those for its predicate and its arguments."""
    arguments = " || ',' || ".join(f"atom_argument({cell})" for cell in cells)
    return f"{predicate} || '(' || {arguments} || ')'" if cells else predicate


def _further_facts(rule: Rule, layout: _RecursionLayout | None) -> str:
    """Return a SELECT of the facts that one stands for. A column is one text, which is quick to parse."""
    texts = [literal("\n".join(column)) for column in zip(*rule.further_facts, strict=True)]
    values = [f"unnest(string_split({text}, chr(10)))" for text in texts]
    return f"SELECT {', '.join(layout.row(rule.derives, values) if layout else values)}"


def _round_limit(rule: Rule, layout: _RecursionLayout, rounds: int) -> str:
    """Return a SELECT without rows, which runs once in each round, and fails after so many."""
    cause = literal(f"the recursion still makes new numbers after {rounds:,} rounds")
    hint = "end it with a comparison, such as N < 100. If it does end, ask with more --seconds."
    error = error_at(rule.place, cause, hint)
    return f"SELECT {', '.join(layout.empty_row)} WHERE if(nextval('rule_round') > {rounds}, {error}, false)"


def _calls(rule: Rule, names: Sequence[Relation]) -> bool:
    return any(atom.relation in names for atom in rule.atoms) or _counts(rule, names)


def _counts(rule: Rule, names: Sequence[Relation]) -> bool:
    return any(isinstance(each, Count) and each.atom.relation in names for each in rule.body)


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
    ranges = [
        each for each in rule.body if isinstance(each, Arithmetic) and each.operation.operator == "between"
    ]
    return len(relations) + len(counts) > 1 or len(states) > 1 or bool(ranges)


def _may_repeat(rules: Sequence[Rule]) -> bool:
    """Say whether rules may give a row twice. One rule that only renames a predicate's columns does not."""
    if len(rules) > 1:
        return True
    (rule,) = rules
    if len(rule.body) != 1 or len(rule.atoms) != 1 or rule.atoms[0].relation.kind != "predicate":
        return True
    # A constant text may match several spellings of a number, but a constant instance matches only itself.
    dropped = [term for term in rule.atoms[0].terms if term not in rule.head.terms]
    return any(isinstance(term, Variable) or term.classes is None for term in dropped)


def _count(selects: Iterable[str], limit: int) -> str:
    return f"SELECT count(*) FROM (FROM ({_union(selects)}) LIMIT {limit + 1})"


def _union(selects: Iterable[str]) -> str:
    return "\nUNION ALL\n".join(selects)
