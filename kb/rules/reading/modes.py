r"""The rules of ProbLog files as Datalog that means the same.

Prolog tries conditions from left to right, and a variable may stay *open*, without a value. The *mode* of a
call or of an answer says which arguments are open. A predicate's own rules are those for a call in which none
is, and most other calls can read them too. A call that cannot gets a predicate for each mode of its answers:

    p(X, Y) :- a(X).      q(X) :- p(X, _).      become      p'(X) :- a(X).      q(X) :- p'(X).

The modes are a least fixed point, as in Mellish, "Abstract interpretation of Prolog programs" (1986).
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count
from typing import NamedTuple

from prmkb.errors import PrmkbError, suggest
from prmkb.rules.reading.assignments import substituted
from prmkb.rules.reading.built_ins import BUILT_IN, after_arithmetic, after_built_in, after_comparison
from prmkb.rules.reading.datalog import (
    ANSWERS,
    CHOICE,
    MAX_ALTERNATIVES,
    REQUEST,
    Arithmetic,
    Atom,
    Body,
    Comparison,
    Constant,
    Count,
    Literal,
    Negation,
    Rule,
    Signature,
    Term,
    Variable,
    flattened,
    follows_prolog,
    negated,
    truth,
    unsafe,
    variables_of,
)
from prmkb.rules.reading.open_queries import answering, has_one_reader
from prmkb.rules.reading.proofs import Mode, Proof, Reading

_UNCALLED = (REQUEST, ANSWERS)
"""How the names start of the predicates whose arguments get no values from a caller."""


class Call(NamedTuple):
    name: str
    mode: Mode

    @staticmethod
    def ground(atom: Atom) -> "Call":
        return Call(atom.name, (None,) * len(atom.terms))

    @property
    def is_ground(self) -> bool:
        return all(first is None for first in self.mode)

    def reading_atom(self, atom: Atom, answer: Mode) -> Atom:
        """Return an atom of the predicate that holds this call's answers in one mode."""
        terms = tuple(term for term, first in zip(atom.terms, answer, strict=True) if first is None)
        return Atom(f"call {self.mode} of {self.name} with the answer {answer}", terms, atom.place)


@dataclass
class _Outcome:
    """What is known of one call so far."""

    answers: dict[Mode, list[Rule]] = field(default_factory=dict)
    """The rules that give the answers of each mode."""
    reading: Reading = Reading.PLAIN
    callees: dict[Call, None] = field(default_factory=dict)
    fault: PrmkbError | None = None
    """What goes wrong if the call is really made."""


class Translation(NamedTuple):
    rules: list[Rule]
    unreached_faults: list[PrmkbError]


def as_datalog(rules: Sequence[Rule], stored: Collection[str], has_queries: bool) -> Translation:
    """Translate the rules of ProbLog files, and keep the others. The classes and tables are `stored`.

    As in ProbLog, a fault is refused only if it can be reached. Without queries, anything can be.
    """
    calls = _Calls(rules, stored)
    if subjects := [each for each in calls.tested_while_open if has_one_reader(rules, each)]:
        calls = _Calls(reduce(answering, subjects, rules), stored)
    reached = calls.reached() if has_queries else calls.outcomes
    faults = {call: each.fault for call, each in calls.outcomes.items() if each.fault}
    for call in reached:
        if call in faults:
            raise faults[call]
    return Translation(calls.rules(), [fault for call, fault in faults.items() if call.is_ground])


class _Calls:
    def __init__(self, rules: Sequence[Rule], stored: Collection[str]) -> None:
        self._stored, self._fresh = stored, count()
        self._rules_of = defaultdict[Signature, list[Rule]](list)
        for rule in rules:
            self._rules_of[rule.head.signature].append(rule)
        self._helpers: dict[str, Rule] = {}
        self.tested_while_open: dict[Signature, None] = {}
        """The subjects of requests whose answers may differ from those of the ground calls."""
        self._callers = defaultdict[Call, dict[Call, None]](dict)
        self.outcomes = {_own_call(each[0].head): _Outcome() for each in self._rules_of.values()}
        self._waiting = dict.fromkeys(self.outcomes)
        while self._waiting:
            self._call = next(iter(self._waiting))
            del self._waiting[self._call]
            self._update()

    def reached(self) -> list[Call]:
        """Return the calls that requests, goals and the rules of members or of other files may make."""
        rules = [rule for each in self._rules_of.values() for rule in each if rule.body]
        roots = [
            _own_call(rule.head)
            for rule in rules
            if not _is_predicate(rule.head) or not follows_prolog(rule.head.place)
        ]
        found, seen = list(dict.fromkeys(roots)), set(roots)
        for call in found:  # the list grows meanwhile
            new = [each for each in self.outcomes[call].callees if each not in seen]
            found += new
            seen.update(new)
        return found

    def rules(self) -> list[Rule]:
        rules = list[Rule]()
        for call, outcome in self.outcomes.items():
            first = self._rules_of[call.name, len(call.mode)][0]
            if call == _own_call(first.head):
                rules += [rule for each in outcome.answers.values() for rule in each] or [_never(first)]
            elif outcome.reading != Reading.PLAIN:
                for answer, found in outcome.answers.items():
                    own = found or [_never(first)]
                    rules += [replace(rule, head=call.reading_atom(rule.head, answer)) for rule in own]
        return [*rules, *self._helpers.values()]

    def _update(self) -> None:
        """Go through the rules of the current call. If that tells more, its callers are due again."""
        call, outcome = self._call, self.outcomes[self._call]
        before = len(outcome.answers), outcome.reading
        outcome.answers = {answer: [] for answer in outcome.answers}
        with self._noting_faults():
            self._check_repeats()
        for rule in self._rules_of[call.name, len(call.mode)]:
            if _is_kept(rule):
                outcome.answers.setdefault(Call.ground(rule.head).mode, []).append(rule)
                self._note_callees(rule.body)
                continue
            for proof in self._proofs(Proof.of_call(rule.head, call.mode), rule.body, rule):
                with self._noting_faults():
                    self._add_answer(rule, proof)
        if (len(outcome.answers), outcome.reading) != before:
            self._waiting |= self._callers[call]

    def _check_repeats(self) -> None:
        """A predicate's own rules do not know that a call such as p(X, X) repeats an open variable."""
        call, outcome = self._call, self.outcomes[self._call]
        apart = Call(call.name, tuple(None if first is None else k for k, first in enumerate(call.mode)))
        if apart == call or (reading := self._look_up(apart).reading) == Reading.PLAIN:
            return
        outcome.reading = max(outcome.reading, reading)
        if reading == Reading.OWN_MEANING:
            message = (
                f"{call.name} tests an open variable that a call repeats, where ProbLog and Prolog differ"
            )
            place = self._rules_of[call.name, len(call.mode)][0].head.place
            raise PrmkbError(message, place, "give the variable a value before the call.")

    def _add_answer(self, rule: Rule, proof: Proof) -> None:
        outcome, head = self.outcomes[self._call], proof.head
        if open_variables := proof.open_among(head.terms):
            if head.name.startswith(_UNCALLED):
                hint = "give the variable a value in the query, or in each rule that answers it."
                raise PrmkbError("an answer to the query has a variable without a value", head.place, hint)
            if head.name.startswith(CHOICE):
                raise unsafe(open_variables[0].name, "no condition gives it a value", head.place)
            outcome.reading = max(outcome.reading, Reading.OWN_RULES)
        reads_choice = any(isinstance(each, Atom) and each.name.startswith(CHOICE) for each in proof.body)
        translated = Rule(
            head, proof.body or (truth(True, head.place),), rule.outcome if reads_choice else None
        )
        outcome.answers.setdefault(proof.mode_of(head.terms), []).append(translated)

    def _proofs(self, start: Proof, body: Body, rule: Rule) -> list[Proof]:
        proofs, outcome = [start], self.outcomes[self._call]
        for literal in body:
            earlier, proofs = proofs, []
            for proof in earlier:
                with self._noting_faults():
                    proofs += self._step(proof, substituted(literal, proof.unified), rule, literal)
            outcome.reading = max([outcome.reading, *(each.reading for each in proofs)])
            proofs = [each for each in proofs if not each.has_failed]
            if len(proofs) > MAX_ALTERNATIVES:
                message = f"the rule's open variables give it over {MAX_ALTERNATIVES} alternatives"
                raise PrmkbError(
                    message, rule.head.place, "give some of its conditions a predicate of their own."
                )
        return proofs

    def _step(self, proof: Proof, literal: Literal, rule: Rule, written: Literal) -> list[Proof]:
        """Return the proofs after one more condition of a rule."""
        match literal:
            case Comparison():
                return [after_comparison(proof, literal)]
            case Arithmetic():
                return [after_arithmetic(proof, literal)]
            case Negation(atom):
                return [self._after_negation(proof, (atom,), rule)]
            case Count(counted=()):
                return [self._after_negation(proof, literal.body, rule)]
            case Count():
                self._note_callees(literal.body)
                return [proof.adding(literal, valuing=[literal.bound])]
        if literal.signature not in self._rules_of and literal.signature in BUILT_IN:
            return [after_built_in(proof, literal)]
        if not _is_predicate(literal) or literal.name in self._stored:
            return [proof.adding(literal, valuing=literal.terms)]
        if literal.signature not in self._rules_of:
            raise self._undefined(literal)
        return self._after_call(proof, literal, rule, needs_atoms=_needs_atoms(rule, written))

    def _after_call(self, proof: Proof, atom: Atom, rule: Rule, needs_atoms: bool) -> list[Proof]:
        """A caller that `needs_atoms` goes on from each answer to the ground atom that it is."""
        call = Call(atom.name, proof.mode_of(atom.terms))
        self.outcomes[self._call].callees[call] = None
        found = self._look_up(call)
        proof = proof.needing(found.reading, atom.terms)
        if not found.answers:
            return [proof.failed()]
        if found.reading == Reading.PLAIN:
            return [proof.adding(atom, valuing=atom.terms)]
        confirming = []
        if needs_atoms:
            if found.reading == Reading.OWN_MEANING:
                if rule.outcome is None:
                    self.tested_while_open[atom.signature] = None
                name = atom.name if rule.outcome is None else "a rule with a probability"
                message = f"an argument of {name} is tested before it has a value"
                raise PrmkbError(
                    message,
                    atom.place,
                    "put the condition that gives it one first, or ask for a ground atom.",
                )
            self.outcomes[self._call].callees[Call.ground(atom)] = None
            confirming = [replace(atom, name=self._outcome_predicate(rule)) if rule.outcome else atom]
        return [
            proof.adding(call.reading_atom(atom, answer), *confirming).answered(
                atom.terms, answer, atom.place
            )
            for answer in found.answers
        ]

    def _outcome_predicate(self, rule: Rule) -> str:
        """Return the name of a predicate with the rows of a choice that have the outcome of this rule."""
        (row,) = rule.body
        assert isinstance(row, Atom)
        name = f"outcome {rule.outcome} of {row.name}"
        self._helpers[name] = replace(rule, head=replace(row, name=name))
        return name

    def _after_negation(self, proof: Proof, body: Body, rule: Rule) -> Proof:
        """The variables that are open at a negation are its own, and stay open after it."""
        place = rule.head.place
        after = proof.needing(Reading.OWN_MEANING, variables_of(body, within_counts=True))
        for inner in self._proofs(Proof(Atom("", (), place), valued=proof.valued), body, rule):
            if not inner.body:
                return after.failed()
            own = proof.open_among(variables_of(inner.body, within_counts=True))
            fresh: dict[Term, Term] = {each: Variable(f"_{each.name} {next(self._fresh)}") for each in own}
            after = after.adding(negated(tuple(substituted(each, fresh) for each in inner.body), place))
        return after

    def _look_up(self, call: Call) -> _Outcome:
        if call not in self.outcomes:
            self.outcomes[call] = _Outcome()
            self._waiting[call] = None
        self._callers[call][self._call] = None
        return self.outcomes[call]

    def _note_callees(self, body: Body) -> None:
        """Note the predicates that some conditions of Datalog read, which is by their ground atoms."""
        for each in flattened(body):
            if isinstance(each, Atom) and Call.ground(each) in self.outcomes:
                self.outcomes[self._call].callees[Call.ground(each)] = None

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except PrmkbError as fault:
            outcome = self.outcomes[self._call]
            outcome.fault = outcome.fault or fault

    def _undefined(self, atom: Atom) -> PrmkbError:
        names = sorted({name for name, _ in self._rules_of if name.isidentifier()})
        if atom.name in names:
            message = f"there is no predicate {atom.name!r} with {len(atom.terms)} arguments"
            return PrmkbError(message, atom.place, "give it the same number as in its rules.")
        hint = f"give it a rule, a fact or a table; {suggest(atom.name, names, 'names')}"
        return PrmkbError(f"there is no predicate {atom.name!r}", atom.place, hint)


def _is_predicate(atom: Atom) -> bool:
    """Say whether an atom is neither a member of a class nor a request, whose rules no call goes through."""
    return "." not in atom.name and not atom.name.startswith(_UNCALLED)


def _own_call(head: Atom) -> Call:
    """Return the call that a predicate's own rules answer. Nothing gives values to a request."""
    return (
        Call(head.name, tuple(range(len(head.terms))))
        if head.name.startswith(_UNCALLED)
        else Call.ground(head)
    )


def _is_kept(rule: Rule) -> bool:
    """Say whether a rule is Datalog already: a fact, another file's, or one that only types a request."""
    place = rule.head.place
    if not rule.body or not follows_prolog(place):
        return True
    return rule.head.name.startswith(REQUEST) and rule.body[-1] == truth(False, place)


def _needs_atoms(rule: Rule, literal: Literal) -> bool:
    """Say whether a condition is a rule's choice or a request's subject, which become variables."""
    if rule.outcome:
        return True
    return rule.head.name.startswith(REQUEST) and literal is rule.body[-1] and _has_subject(rule)


def _has_subject(request: Rule) -> bool:
    last = request.body[-1]
    return isinstance(last, Atom) and last.terms == request.head.terms[:-1]


def _never(rule: Rule) -> Rule:
    """Return a rule that never applies, for a predicate that is left without any."""
    if "." in rule.head.name:
        return rule

    def blank(atom: Atom) -> Atom:
        return replace(atom, terms=(Constant(""),) * len(atom.terms))

    subject = rule.body[-1] if rule.head.name.startswith(REQUEST) and _has_subject(rule) else None
    kept = [blank(subject)] if isinstance(subject, Atom) else []
    return Rule(blank(rule.head), (*kept, truth(False, rule.head.place)))
