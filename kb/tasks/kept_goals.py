"""Goals that are kept between calls, parsed and grounded. Findings never change a grounding.

Where goals differ only in some constants, the goal with variables in their place is grounded once, as soon
as that pays. A call then takes the bindings that have its constants, and the gates that those read.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from prmkb.base.frozen import frozen
from prmkb.errors import InputProblem, PrmkbError, warn, warnings_to
from prmkb.inference.budget import Budget
from prmkb.rules.allowance import Allowance
from prmkb.rules.reading.clauses import read_clauses
from prmkb.rules.reading.datalog import (
    GOAL,
    Atom,
    Body,
    Clause,
    Constant,
    Count,
    Negation,
    Term,
    Variable,
    Written,
)
from prmkb.rules.rule_goals import Goal, GroundGoal
from prmkb.store.snapshot import Snapshot

SECONDS_PER_GOAL = 0.04
"""About what it takes to ground a small goal. A general one may take what its cases have taken so far."""
FIRST_TRY = 4
"""The general goal is tried after so many cases, and again whenever their number has doubled."""
MAX_GENERAL_NODES = 500_000


@frozen
class _Kept:
    goal: GroundGoal
    warnings: Sequence[InputProblem]


@dataclass
class _Family:
    """The goals that are alike but for the constants in the atoms of their bodies."""

    first: tuple[str, ...]
    """The constants of the first of them."""
    cases: int = 0
    general: _Kept | None = None
    terms: tuple[Term, ...] = ()
    """What the general goal has in the place of each constant."""
    bindings: dict[tuple[str, ...], list[int]] = field(default_factory=dict)
    """Its bindings, by the values of the variables that stand for constants."""

    def case(self, constants: Sequence[str]) -> _Kept | None:
        """Return the goal with some constants, if the general one has bindings with just those."""
        values: dict[Term, str] = {term: term.text for term in self.terms if isinstance(term, Constant)}
        if not self.general or any(
            values.setdefault(term, text) != text for term, text in zip(self.terms, constants, strict=True)
        ):
            return None
        key = tuple(text for term, text in values.items() if isinstance(term, Variable))
        if key not in self.bindings:
            return None
        return replace(self.general, goal=self.general.goal.only(np.array(self.bindings[key]), len(key)))


def ground_goal(snapshot: Snapshot, text: str, path: str, budget: Budget) -> GroundGoal:
    """Ground a goal, unless an earlier call has. Its warnings are given each time."""
    key = ("goal", text, path, budget.table_bytes)
    kept: _Kept | None = snapshot.cache.get(key)
    if kept is None:
        written = read_clauses(text, path)
        kept = _from_family(snapshot, written, path, budget) or _ground(
            snapshot, written, path, Allowance(budget.table_bytes)
        )
        if kept.goal.circuit is not None:
            snapshot.cache.put(key, kept, kept.goal.nbytes)
    for problem in kept.warnings:
        warn(problem.message, problem.place, problem.hint)
    return kept.goal


def _ground(snapshot: Snapshot, written: Sequence[Written], path: str, allowance: Allowance) -> _Kept:
    warnings = list[InputProblem]()
    with warnings_to(warnings.append):
        goal = Goal(snapshot.database, snapshot.catalog, written, path, None)
    return _Kept(goal.ground(allowance), warnings)


def _from_family(snapshot: Snapshot, written: Sequence[Written], path: str, budget: Budget) -> _Kept | None:
    goal = written[-1] if written else None
    if not isinstance(goal, Clause) or goal.head.name != GOAL or len(goal.bodies) > 1:
        return None
    found = list[str]()

    def note(constant: Constant) -> Term:
        found.append(constant.text)
        return Constant("")

    key = ("goals", *written[:-1], goal.head, _with_constants(goal.bodies[0], note), budget.table_bytes)
    family: _Family = snapshot.cached(key, lambda: _Family(tuple(found)))
    if kept := family.case(found):
        return kept
    family.cases += 1
    if family.general or family.cases < FIRST_TRY or family.cases.bit_count() > 1:
        return None
    family.terms = tuple(
        Constant(now) if now == first else Variable(f"from {first!r} to {now!r}".encode().hex())
        for first, now in zip(family.first, found, strict=True)
    )
    if not (clause := _general(goal, family.terms)):
        return None
    allowance = Allowance(budget.table_bytes / 8, family.cases * SECONDS_PER_GOAL)
    try:
        general = _ground(snapshot, [*written[:-1], clause], path, allowance)
    except PrmkbError:  # it is too large, or needs the constants
        return None
    if general.goal.circuit is None or len(general.goal.circuit) > MAX_GENERAL_NODES or general.warnings:
        return None
    bindings = defaultdict(list)
    for row, values in enumerate(
        zip(*general.goal.cells[: len(clause.head.terms) - len(goal.head.terms)], strict=True)
    ):
        bindings[values].append(row)
    family.general, family.bindings = general, dict(bindings)
    snapshot.cache.put(key, family, 2 * general.goal.nbytes)
    return family.case(found)


def _general(goal: Clause, terms: Sequence[Term]) -> Clause | None:
    """Return the goal with other `terms` for its constants. It shows the new variables first.

    There is none unless an atom that must hold gives each of those its value.
    """
    position = count()
    body = _with_constants(goal.bodies[0], lambda _: terms[next(position)])
    added = tuple(dict.fromkeys(term for term in terms if isinstance(term, Variable)))
    bound = {term for each in body if isinstance(each, Atom) for term in each.terms}
    if not added or not bound.issuperset(added):
        return None
    head = goal.heads[0]._replace(atom=replace(goal.head, terms=(*added, *goal.head.terms)))
    return Clause((head,), (body,))


def _with_constants(body: Body, new: Callable[[Constant], Term]) -> Body:
    """Replace each constant in the atoms of a body. One with decimals stays, since it has other spellings."""

    def in_atom(atom: Atom) -> Atom:
        terms = (
            new(each) if isinstance(each, Constant) and "." not in each.text else each for each in atom.terms
        )
        return Atom(atom.name, tuple(terms), atom.place)

    literals = list(body)
    for position, literal in enumerate(body):
        match literal:
            case Atom():
                literals[position] = in_atom(literal)
            case Negation(atom):
                literals[position] = Negation(in_atom(atom))
            case Count():
                literals[position] = replace(literal, body=_with_constants(literal.body, new))
    return tuple(literals)
