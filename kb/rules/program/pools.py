r"""Many small predicates as one, a *pool*, whose first argument is the number of the predicate.

Each predicate and each rule costs a statement, and a fact only a row. So rules of one shape become one rule:

    p(X) :- q(X), \+ r(a).      become      like(0, p, q, r, a).  like(1, s, p, q, b).
    s(X) :- p(X), \+ q(b).                  pool(P, X) :- like(_, P, Q, R, A), pool(Q, X), \+ pool(R, A).

The whole pool is then one recursion. Each round of that reads all rows so far, so it pays only for few rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from prmkb.errors import Location
from prmkb.rules.program.resolved import (
    NOTHING,
    Atom,
    Comparison,
    Condition,
    Constant,
    Negation,
    Relation,
    Rule,
    Term,
    Variable,
    predicate,
    variables_in,
)
from prmkb.rules.program.strata import Program

POOL = "pool "
"""It starts the name of a pool."""
LEAST_PREDICATES, LEAST_GAIN = 20, 4
"""A pool has so many predicates, and so many times fewer shapes than it has predicates and rules."""
MAX_ARGUMENTS, MAX_FACTS = 8, 100
"""The most arguments and facts of a pooled predicate."""
MAX_FACTORS = 3
"""The most atoms that multiply the rows of a pooled rule. No limit stops a recursion within a round."""
MAX_MEAN_ROWS = 20
"""A pool is given up once it has more rows than this for each of its predicates."""

Strata = list[list[Relation]]


class Shape(NamedTuple):
    """One rule for several. Its first condition has a row for each of them, in their order."""

    rule: Rule
    facts: Rule
    """Those of the first condition."""
    originals: list[Rule]


class Pool:
    def __init__(self, program: Program, strata: Strata, number: int) -> None:
        self.name, self.strata = predicate(f"{POOL}{number}"), strata
        self.tags = {name: tag for tag, name in enumerate(name for names in strata for name in names)}
        self.inputs = {read for name in self.tags for read in program.calls[name]} - self.tags.keys()
        rules = [rule for name in self.tags for rule in program.rules[name]]
        self.width = max(len(rule.head.terms) for rule in rules)
        self._shape_numbers = count()
        with_bodies = [rule for rule in rules if rule.body]
        self.finding = self._shapes(_without_uncertain_negations(rule, program) for rule in with_bodies)
        """These find the possible atoms."""
        with_gates = program.uncertain - program.sure_choices
        self.grounding = self._shapes(rule for rule in with_bodies if rule.derives in with_gates)
        """These find the ground rules."""
        saved, added = len(self.tags) + len(with_bodies), len(self.finding) + len(self.grounding)
        # Only a recursion stops by itself once it has too many rows.
        recurs = any(atom.relation == self.name for shape in self.finding for atom in shape.rule.atoms)
        self.pays = recurs and added * LEAST_GAIN <= saved
        self._facts = [row for rule in rules if not rule.body for row in self._rows(rule)]

    def rules(self) -> list[Rule]:
        """Return the rules of the pool's predicate, and the facts of all shapes."""
        rules = [shape.facts for shape in (*self.finding, *self.grounding)]
        rules += [shape.rule for shape in self.finding]
        if self._facts:
            rules.append(_facts(self.name, self._facts, Location("")))
        return rules

    def _rows(self, fact: Rule) -> list[tuple[str, ...]]:
        first = tuple(term.text for term in fact.head.terms if isinstance(term, Constant))
        tag, padding = str(self.tags[fact.derives]), [""] * (self.width - len(first))
        return [(tag, *row, *padding) for row in (first, *fact.further_facts)]

    def _shapes(self, rules: Iterable[Rule]) -> list[Shape]:
        alike = defaultdict[tuple[Atom, tuple[Condition, ...]], list[tuple[Rule, list[str]]]](list)
        for rule in rules:
            general = _Generaliser(self)
            head, body = general.atom(rule.head), tuple(map(general.condition, rule.body))
            alike[head, body].append((rule, general.constants))
        shapes = []
        for (head, body), members in alike.items():
            originals = [rule for rule, _ in members]
            # Rows are numbered in the order of their texts, so all numbers get as many digits.
            rows = [(f"{number:09}", *constants) for number, (_, constants) in enumerate(members)]
            like, place = (
                predicate(f"shape {next(self._shape_numbers)} of {self.name.name}"),
                originals[0].place,
            )
            row = Atom(like, (Variable("rule", None), *map(_parameter, range(len(rows[0]) - 1))))
            padded = replace(head, terms=head.terms + (NOTHING,) * (1 + self.width - len(head.terms)))
            shapes.append(Shape(Rule(padded, (row, *body), place), _facts(like, rows, place), originals))
        return shapes


class _Generaliser:
    """Puts variables in place of one rule's constants and pooled predicates, and numbers its variables."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._variables = pool, dict[Term, Variable]()
        self.constants: list[str] = []

    def condition(self, condition: Condition) -> Condition:
        if isinstance(condition, Comparison):
            return Comparison(
                condition.operator, self._renamed(condition.left), self._renamed(condition.right)
            )
        assert isinstance(condition, Atom | Negation)
        return self.atom(condition) if isinstance(condition, Atom) else Negation(self.atom(condition.atom))

    def atom(self, atom: Atom) -> Atom:
        terms = tuple(map(self._term, atom.terms))
        if atom.relation not in self._pool.tags:
            return Atom(atom.relation, terms)
        return Atom(self._pool.name, (self._constant(str(self._pool.tags[atom.relation])), *terms))

    def _term(self, term: Term) -> Term:
        return self._constant(term.text) if isinstance(term, Constant) and term.text else self._renamed(term)

    def _renamed(self, term: Term) -> Term:
        if isinstance(term, Constant):
            return term
        return self._variables.setdefault(term, Variable(f"variable {len(self._variables)}", None))

    def _constant(self, text: str) -> Variable:
        self.constants.append(text)
        return _parameter(len(self.constants) - 1)


def pools_of(program: Program) -> list[Pool]:
    """Return the pools that pay. Each needs only earlier ones, and predicates that are in none."""
    if len(program.rules) < LEAST_PREDICATES:
        return []
    stage, plain, stages = dict[Relation, int](), set[Relation](), defaultdict[int, Strata](list)
    for names in program.strata(program.rules):
        rules = [rule for name in names for rule in program.rules[name]]
        if is_plain := all(_is_plain(program.rules[name]) for name in names):
            plain.update(names)
        own = 0  # a stratum comes a stage after any that it reads and cannot share a recursion with
        for atom, is_negated in (read for rule in rules for read in rule.reads()):
            if atom.relation in stage:
                needs_all_rows = is_negated and atom.relation not in program.uncertain
                is_joined = is_plain and atom.relation in plain and not needs_all_rows
                own = max(own, stage[atom.relation] if is_joined else stage[atom.relation] + 1)
        stage |= dict.fromkeys(names, own)
        if is_plain:
            stages[own].append(names)
    large = [number for number in sorted(stages) if sum(map(len, stages[number])) >= LEAST_PREDICATES]
    pools = [Pool(program, stages[number], number) for number in large]
    return [pool for pool in pools if pool.pays]


def _is_plain(rules: Sequence[Rule]) -> bool:
    """Say whether a predicate has few facts, and rules that only join predicates on text and cannot fail."""
    facts = sum(1 + len(rule.further_facts) for rule in rules if not rule.body)
    if facts > MAX_FACTS or len(rules[0].head.terms) > MAX_ARGUMENTS:
        return False
    if any(_factors(rule) > MAX_FACTORS for rule in rules):
        return False
    terms = [term for rule in rules for term in rule.head.terms]
    conditions = [each for rule in rules for each in rule.body]
    return all(map(_is_plain_term, terms)) and all(map(_is_plain_condition, conditions))


def _factors(rule: Rule) -> int:
    """Return how many atoms of a rule have a variable that no earlier one has, and so multiply its rows."""
    seen, factors = set[Variable](), 0
    for variables in map(variables_in, rule.atoms):
        if not variables <= seen:
            factors += 1
        seen |= variables
    return factors


def _is_plain_condition(condition: Condition) -> bool:
    match condition:
        case Comparison("=" | "!=", left, right):
            terms: Sequence[Term] = (left, right)
        case (Atom() as atom) | Negation(atom) if atom.relation.kind == "predicate":
            terms = atom.terms
        case _:
            return False
    # A variable that holds 0.5 would not match 0.50.
    is_loose = any(isinstance(term, Constant) and term.matches_by_value for term in terms)
    return all(map(_is_plain_term, terms)) and not is_loose


def _is_plain_term(term: Term) -> bool:
    """Say whether a term is text that has only one spelling."""
    if term.classes is not None:
        return False
    return not isinstance(term, Constant) or (term.is_its_own_key and term.text.isprintable())


def _without_uncertain_negations(rule: Rule, program: Program) -> Rule:
    """Such a negation rules out no possible atom."""
    kept = [
        each
        for each in rule.body
        if not (isinstance(each, Negation) and each.atom.relation in program.uncertain)
    ]
    return replace(rule, body=tuple(kept))


def _facts(name: Relation, rows: Sequence[tuple[str, ...]], place: Location) -> Rule:
    """Return one fact that stands for some rows. They count as uncertain, so that they are numbered."""
    first = Atom(name, tuple(Constant(text, verbatim=True) for text in rows[0]))
    return Rule(first, (), place, role="stored", further_facts=tuple(rows[1:]))


def _parameter(number: int) -> Variable:
    return Variable(f"constant {number}", None)
