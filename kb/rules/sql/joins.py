"""The body of one rule as a join: its atoms are the sources, and its shared variables are equalities."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from prmkb.errors import Location, PrmkbError
from prmkb.graph.gates import Gate
from prmkb.rules import arithmetic
from prmkb.rules.arithmetic import LARGEST_WHOLE, Number
from prmkb.rules.program.pools import POOL
from prmkb.rules.program.resolved import (
    Arithmetic,
    Atom,
    Comparison,
    Constant,
    Count,
    Named,
    Negation,
    Operation,
    Relation,
    Rule,
    Term,
    Variable,
    operands_of,
    variables_in,
)
from prmkb.rules.reading.datalog import (
    HAS_TYPE,
    LACKS_TYPE,
    TERM_ORDER,
    UNNAMED_RESULT,
    follows_prolog,
)
from prmkb.rules.sql.relations import Relations
from prmkb.store.file.database import literal

SEPARATOR = "\x1f"
"""It stands between the parts of an error that a statement raises: file, line, cause and hint."""
DECIMALS = 9
"""A sum is rounded to so many, so that it does not depend on the order of its terms."""
MAX_SUMS = 100_000
"""The most values that `N = sum(...)` may give to N."""


class StateTest(NamedTuple):
    """The gate that says whether the attribute of this name is in some state."""

    name: str
    gate: Gate


class Join:
    """The FROM and WHERE of a rule. An uncertain condition filters out only the rows that cannot hold."""

    def __init__(
        self,
        rule: Rule,
        relations: Relations,
        tests: dict[StateTest, int],
        replacements: Mapping[int, str] | None = None,
        counted: Mapping[Relation, str] | None = None,
    ) -> None:
        """`tests` numbers the tests of states, and new ones are added to it. `replacements` has other
        sources for some atoms, by their position, and `counted` has others for the predicates that are
        counted."""
        self._rule, self._relations, self._tests = rule, relations, tests
        self.sources: list[str] = []
        self.filters: list[str] = []
        self.faults: list[str] = []
        """WHEN clauses that raise an error for a row that has passed all filters."""
        self.gate_columns: dict[Atom | Count | Negation, tuple[str, str]] = {}
        """For each uncertain condition, the two numbers that say which gate it is."""
        self._values: dict[Term, str] = {}
        self._ids: dict[str, str] = {}
        self._counted, self._in_prolog = counted or {}, follows_prolog(rule.place)
        self._results: dict[Term, Number] = {}
        """The numbers that arithmetic and aggregates give to variables."""

        if any(map(relations.has_missing_instance, [rule.head, *rule.atoms])):
            self.filters.append("false")
        self._add_atoms(replacements or {})
        waiting = [each for each in rule.body if isinstance(each, Count | Arithmetic)]
        while waiting:  # these come first, since they may give variables their values
            ready = next(each for each in waiting if operands_of(each) <= self._values.keys())
            waiting.remove(ready)
            if isinstance(ready, Arithmetic):
                self._add_arithmetic(ready)
            elif ready.function == "count":
                self._add_count(ready)
            else:
                self._add_aggregate(ready)
        for condition in rule.body:
            if isinstance(condition, Comparison):
                self.filters.append(self._comparison(condition))
            elif isinstance(condition, Negation):
                self._add_negation(condition)

    def head(self) -> list[str]:
        """Return the value of each term of the rule's head."""
        return [self._value(term) for term in self._rule.head.terms]

    def select(self, columns: Sequence[str]) -> str:
        first, *others = columns
        if self.faults:
            first = f"CASE {' '.join(dict.fromkeys(self.faults))} ELSE {first} END"
        lines = [f"SELECT {', '.join([first, *others])}"]
        if self.sources:
            lines.append("FROM " + ",\n    ".join(self.sources))
        if self.filters:
            lines.append("WHERE " + "\n    AND ".join(self.filters))
        return "\n".join(lines)

    def _is_uncertain(self, atom: Atom) -> bool:
        return atom.relation in self._relations.program.uncertain

    def _add_atoms(self, replacements: Mapping[int, str]) -> None:
        relations, tests = self._relations, dict[Atom, str]()
        for k, atom in _connected(self._rule.atoms):
            relation, alias = atom.relation, f"t{k}"
            if relation.kind == "attribute":
                tests[atom] = self._state_test(atom, alias)
                continue
            self.sources.append(f"{replacements.get(k) or relations.sql(relation)} AS {alias}")
            terms = {f"{alias}.c{position}": term for position, term in enumerate(atom.terms)}
            if relation.name.startswith(POOL):
                terms = self._join_on_one_key(terms)
            for column, term in terms.items():
                self._unify(column, term)
            if relation.kind == "names" and relations.ids_may_clash(relation.classes):
                cause = f"format('''{{}}'' is the id of several instances', {alias}.c1)"
                error = self._error(cause, 'write it with its class, as in "Class[id]".')
                self.faults.append(f"WHEN {alias}.shared THEN {error}")
            if self._is_uncertain(atom):
                self.gate_columns[atom] = f"{alias}.atom", "0"
        for atom, test in tests.items():  # by now, other atoms have given the instance its value
            self.gate_columns[atom] = self._value(atom.terms[0]), test

    def _join_on_one_key(self, terms: dict[str, Term]) -> dict[str, Term]:
        """Compare the columns whose variables have values as one list, and return the others.

        DuckDB could otherwise join two atoms of a pool on an argument alone, whatever their predicates.
        """
        known = {column: self._values[term] for column, term in terms.items() if term in self._values}
        if len(known) < 2:
            return terms
        self.filters.append(f"[{', '.join(known)}] = [{', '.join(known.values())}]")
        return {column: term for column, term in terms.items() if column not in known}

    def _unify(self, column: str, term: Term) -> None:
        """Make a column equal to a term. The first column in which a variable stands gives it its value."""
        if isinstance(term, Constant):
            self.filters.append(self._equals(column, term))
        elif term in self._values:
            self.filters.append(f"{column} = {self._values[term]}")
        else:
            self._values[term] = column

    def _state_test(self, atom: Atom, alias: str) -> str:
        """Return the number of the test that an attribute's atom makes. A variable takes each state."""
        attribute, state = atom.relation, atom.terms[1]
        labels = self._relations.context.catalog.types[attribute.type].labels

        def number(label: str) -> int:
            test = StateTest(attribute.name, Gate("exists", labels.index(label), attribute.type))
            return self._tests.setdefault(test, len(self._tests))

        if isinstance(state, Constant):
            return str(number(state.text))
        states = ", ".join(f"(id_key({literal(label)}), {number(label)})" for label in labels)
        self.sources.append(f"(VALUES {states}) AS {alias}(label, test)")
        self._unify(f"{alias}.label", state)
        return f"{alias}.test"

    def _add_negation(self, negation: Negation) -> None:
        rows = self._rows_matching(negation.atom)
        if self._is_uncertain(negation.atom):
            self.gate_columns[negation] = _first_atom(rows), "0"
        else:
            self.filters.append(f"NOT EXISTS (SELECT 1 {rows})")

    def _add_count(self, count: Count) -> None:
        """Of an uncertain predicate, any number of the possible rows may hold."""
        rows, is_uncertain = self._rows_matching(count.atom), self._is_uncertain(count.atom)
        row_count = f"(SELECT count(*) {rows})"
        if isinstance(count.bound, Variable) and count.bound not in self._values:
            number = row_count
            if is_uncertain:
                number = self._each_of(f"range({row_count} + 1)")
            self._values[count.bound] = f"{number}::VARCHAR"
            bound = f"{number}::DOUBLE"
            self._results[count.bound] = Number(bound, "false")
        else:
            bound = self._number(count.bound)
            if not is_uncertain or count.operator in (">", ">="):
                self.filters.append(f"coalesce({row_count} {count.operator} {bound}, true)")
            elif count.operator == "=":
                self.filters.append(f"coalesce({row_count} >= {bound}, true)")
        if is_uncertain:
            self.gate_columns[count] = _first_atom(rows), bound

    def _add_aggregate(self, count: Count) -> None:
        """Add a sum, a min or a max. Of an uncertain predicate, any of the possible rows may hold."""
        rows, is_uncertain = self._rows_matching(count.atom), self._is_uncertain(count.atom)
        text = f"inner_.c{len(count.atom.terms)}"
        if self._relations.program.rules[count.atom.relation][0].head.terms[len(count.atom.terms)].classes:
            hint = f"put the variable with the numbers first, as in {count.function}(W, S : Site.load(S, W))."
            raise PrmkbError(f"a {count.function} of instances has no meaning", self._rule.place, hint)
        error = self._error(f"format('''{{}}'' is not a number', {text})", "leave this value out with !=.")
        rows += f" AND NOT {is_blank(text)}"
        rounding = self._rounding_fault(text, f"as_number({text})")
        value = f"CASE {rounding} ELSE coalesce(as_number({text}), {error}) END"
        if not is_uncertain:
            total = f"round(coalesce(fsum({value}), 0), {DECIMALS})"
            number = f"(SELECT {total if count.function == 'sum' else f'{count.function}({value})'} {rows})"
        elif isinstance(count.bound, Variable) and count.bound not in self._values:
            too_many = self._error("'the sum has too many possible values'", "compare it with a number.")
            sums = f"possible_sums(list([0, {value}]), {DECIMALS}, {MAX_SUMS})"
            values = f"coalesce({sums}, {too_many})" if count.function == "sum" else f"list(DISTINCT {value})"
            number = self._each_of(f"(SELECT {values} {rows})")
        else:
            self.gate_columns[count] = _first_atom(rows), self._number(count.bound)
            return
        if isinstance(count.bound, Variable) and count.bound not in self._values:
            number = number if is_uncertain else self._each_of(f"[{number}]")  # so it is computed once
            self.filters.append(f"{number} IS NOT NULL")
            self._results[count.bound] = Number(number, f"{number} <> trunc({number})")
            self._values[count.bound] = arithmetic.as_text(Number(number, "false"), in_prolog=False)
        else:
            bound = self._number(count.bound)
            self.filters.append(f"({number} {count.operator} {bound} OR {bound} IS NULL)")
        if is_uncertain:
            self.gate_columns[count] = _first_atom(rows), number

    def _each_of(self, values: str) -> str:
        """Return a column that takes each value of a list in turn."""
        alias = f"n{len(self.sources)}"
        self.sources.append(f"unnest({values}) AS {alias}(number)")
        return f"{alias}.number"

    def _add_arithmetic(self, condition: Arithmetic) -> None:
        result, operation = condition.result, condition.operation
        if operation.operator == "between":
            low, high = (self._computed(each).value for each in operation.operands)
            if isinstance(result, Variable) and result not in self._values:
                self._unify(self._each_of(f"range({low}::BIGINT, {high}::BIGINT + 1)") + "::VARCHAR", result)
            else:
                self.filters.append(f"coalesce({self._number(result)} BETWEEN {low} AND {high}, true)")
            return
        number = self._computed(operation)
        is_exact = f"abs({number.value}) <= {LARGEST_WHOLE} OR {number.is_float}"
        error = self._error(
            "'the arithmetic has no result, or a whole number over 2^53'",
            "rule out a division by zero and the like with a comparison.",
        )
        self.faults.append(
            f"WHEN NOT coalesce(isfinite({number.value}) AND ({is_exact}), false) THEN {error}"
        )
        if isinstance(result, Variable) and result not in self._values:
            is_compared = result.name.startswith(UNNAMED_RESULT)
            self._results[result] = number if is_compared else arithmetic.rounded(number, self._in_prolog)
        text = arithmetic.as_text(number, self._in_prolog)
        if self._in_prolog or (isinstance(result, Variable) and result not in self._values):
            self._unify(text, result)
        else:
            self.filters.append(f"as_number({self._value(result)}) = try_cast({text} AS DOUBLE)")

    def _computed(self, operand: Term | Operation) -> Number:
        if isinstance(operand, Operation):
            return arithmetic.computed(operand.operator, list(map(self._computed, operand.operands)))
        if operand in self._results:
            return self._results[operand]
        value = self._number(operand, exactly=True)
        if isinstance(operand, Constant):
            return Number(value, "false" if operand.text.lstrip("+-").isdecimal() else "true")
        text = f"{self._value(operand)}::VARCHAR"
        return Number(value, f"(contains({text}, '.') OR contains({text}, 'e'))")

    def _rows_matching(self, atom: Atom) -> str:
        """Return the clauses that find the rows of a predicate which begin with an atom's terms."""
        equalities = []
        for k, term in enumerate(atom.terms):
            if isinstance(term, Constant):
                equalities.append(self._equals(f"inner_.c{k}", term))
            else:
                equalities.append(f"inner_.c{k} = {self._values[term]}")
        table = self._counted.get(atom.relation) or self._relations.table(atom.relation)
        return f"FROM {table} AS inner_ WHERE {' AND '.join(equalities) or 'true'}"

    def _comparison(self, comparison: Comparison) -> str:
        operator, left, right = comparison.operator, comparison.left, comparison.right
        if operator in (HAS_TYPE, LACKS_TYPE):
            has_type = f"contains({self._value(right)}, prolog_type({self._text(left)}))"
            return has_type if operator == HAS_TYPE else f"NOT {has_type}"
        if operator in TERM_ORDER:
            return self._term_order(comparison)
        if operator not in ("=", "!="):
            return self._number_order(comparison)
        if (left.classes is None) != (right.classes is None):
            instance, text = (left, right) if right.classes is None else (right, left)
            names = self._relations.names(instance.classes or frozenset())
            is_named = f"named.c0 = {self._value(instance)} AND named.c1 = {self._value(text)}"
            equal = f"EXISTS (FROM {names} AS named WHERE {is_named})"
        elif isinstance(right, Constant):
            equal = self._equals(self._value(left), right)
        else:
            equal = f"{self._value(left)} = {self._value(right)}"
        return equal if operator == "=" else f"NOT ({equal})"

    def _number_order(self, comparison: Comparison) -> str:
        """Large whole numbers that round to the same double are compared by their digits."""
        sides = (comparison.left, comparison.right)
        sign = {"=:=": "=", "=\\=": "<>"}.get(comparison.operator, comparison.operator)
        first, second = map(self._number, sides)
        holds = f"{first} {sign} {second}"
        if not any(isinstance(each, Constant) and abs(float(each.text)) < LARGEST_WHOLE for each in sides):
            one, other = (f"as_whole({self._text(each)})" for each in sides)
            is_tie = f"{first} = {second} AND abs({first}) >= {LARGEST_WHOLE}"
            holds = f"CASE WHEN {is_tie} THEN coalesce({one} {sign} {other}, {holds}) ELSE {holds} END"
        return f"coalesce({holds}, true)"

    def _term_order(self, comparison: Comparison) -> str:
        """Prolog orders numbers by value, and ProbLog as text. Where the two differ, that is a fault."""
        left, right = self._text(comparison.left), self._text(comparison.right)
        first, second = f"prolog_number({left})", f"prolog_number({right})"
        is_disputed = f"coalesce({first} <> {second} AND ({first} < {second}) <> ({left} < {right}), false)"
        cause = f"format('ProbLog and Prolog put {{}} and {{}} in different orders', {left}, {right})"
        self.faults.append(f"WHEN {is_disputed} THEN {self._error(cause, 'compare numbers with < or =<.')}")
        sign = comparison.operator.removeprefix("@").replace("=<", "<=")
        return f"(prolog_order({left}) {sign} prolog_order({right}) OR {is_disputed})"

    def _equals(self, value: str, constant: Constant) -> str:
        equal, text = f"{value} = {self._relations.constant(constant)}", constant.text
        if constant.matches_by_value:
            return f"({equal} OR as_number({value}) IS NOT DISTINCT FROM {literal(text)}::DOUBLE)"
        return equal

    def _number(self, term: Term, exactly: bool = False) -> str:
        """Return a term as a number. A row in which it is blank is left out.

        Other text is NULL. A comparison lets that pass, and it is a fault if its row passes all filters.
        So is a whole number that would be rounded, if it is needed `exactly`.
        """
        if isinstance(term, Constant) and term.classes is None:
            number = f"{literal(term.text)}::DOUBLE"
            if exactly and len(term.text) >= len(str(LARGEST_WHOLE)):
                self.faults.append(self._rounding_fault(literal(term.text), number))
            return number
        if term in self._results:
            return self._results[term].value
        text = self._text(term)
        number = f"prolog_number({text})" if self._in_prolog else f"as_number({text})"
        if term.classes is None and not self._in_prolog:
            self.filters.append(f"NOT {is_blank(text)}")
        cause = f"format('''{{}}'' is not a number', {text})"
        error = self._error(cause, "only = and != compare text; leave this value out with one of them.")
        self.faults.append(f"WHEN {number} IS NULL THEN {error}")
        if exactly:
            self.faults.append(self._rounding_fault(text, number))
        return number

    def _rounding_fault(self, text: str, number: str) -> str:
        cause = f"format('{{}} is a whole number over 2^53', {text})"
        error = self._error(cause, "use a larger unit, or write it with a decimal point to have it rounded.")
        return f"WHEN {arithmetic.is_too_large(text, number)} THEN {error}"

    def _text(self, term: Term) -> str:
        return self._value(term) if term.classes is None else self._id_of(self._value(term))

    def _id_of(self, instance: str) -> str:
        """Return the id of an instance. It comes by a join, so that a filter on it can apply early."""
        if instance not in self._ids:
            alias = f"i{len(self.sources)}"
            self.sources.append(f"instance AS {alias}")
            self.filters.append(f"{alias}.instance = {instance}")
            self._ids[instance] = f"{alias}.id"
        return self._ids[instance]

    def _value(self, term: Term) -> str:
        if isinstance(term, Constant):
            return self._relations.constant(term)
        if isinstance(term, Variable):
            return self._values[term]
        return self._instance_named(term)

    def _instance_named(self, term: Named) -> str:
        text, names = self._values[term.variable], self._relations.names(term.classes)
        classes = sorted(term.classes) or ["Class"]
        cause = f"format('''{{}}'' is not the id of one {{}}', {text}, {literal(' or '.join(classes))})"
        hint = f"other rules put instances there; add a class, as in {classes[0]}({term.variable.name})."
        found = f"SELECT min(named.c0) FROM {names} AS named WHERE named.c1 = {text} AND NOT shared"
        return f"coalesce(({found}), {self._error(cause, hint)})"

    def _error(self, cause: str, hint: str) -> str:
        return error_at(self._rule.place, cause, hint)


def _connected(atoms: Sequence[Atom]) -> Iterator[tuple[int, Atom]]:
    """Yield atoms with their positions, each sharing a variable with an earlier one where that can be.

    In a recursion DuckDB may join them in the order written, and so multiply out two that share none.
    """
    waiting, seen = dict(enumerate(atoms)), set[Variable]()
    while waiting:
        joining = (k for k, atom in waiting.items() if seen & variables_in(atom))
        position = next(joining, min(waiting))
        atom = waiting.pop(position)
        if atom.relation.kind != "attribute":  # that is no source of rows
            seen |= variables_in(atom)
        yield position, atom


def error_at(place: Location, cause: str, hint: str) -> str:
    """Return an expression that raises an error at a line of the rules. The `cause` is SQL too."""
    before = SEPARATOR.join(["", place.path, str(place.line), ""])
    return f"error({literal(before)} || {cause} || {literal(SEPARATOR + hint)})"


def is_blank(text: str) -> str:
    return f"({text} = '' OR list_contains(missing_words(), {text}))"


def _first_atom(rows: str) -> str:
    """Return the number of the first of some rows of an uncertain predicate, or -1 if there is none."""
    return f"(SELECT coalesce(min(atom), -1) {rows})"
