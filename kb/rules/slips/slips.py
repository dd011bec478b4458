"""Slips of the pen that leave a program valid and change its answers: in variables, ids and letter case."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple, TypeGuard

from prmkb.errors import MAX_LISTED, InputProblem, Location, listing, refuse, suggest, warn
from prmkb.rules.program.constants import has_instances, no_instance
from prmkb.rules.program.resolved import Constant, Relation, predicate
from prmkb.rules.program.resolving import Resolver
from prmkb.rules.program.strata import Program, reached
from prmkb.rules.reading import datalog
from prmkb.rules.slips.flow import Cells, Flow, Junction, TextSet
from prmkb.rules.slips.texts import Data


class Slip(NamedTuple):
    problem: InputProblem
    places: Sequence[Location] = ()
    """The rules that make it a mistake. There are none if it may well be meant."""
    classes: frozenset[str] = frozenset()
    """If it is an unknown id, the classes that lack it."""


def report_slips(
    written: Sequence[datalog.Written], resolver: Resolver, data: Data, given: Collection[str], writing: bool
) -> None:
    """Refuse the slips that involve a file which is `given` in this call, and warn of the others."""
    flow, found = Flow(resolver), list[Slip]()
    for clause in filter(_is_users_rule, written):
        found += _in_variables(clause, resolver, data)
    # A write may bring the rules before the first instances that they name.
    found += [
        slip for slip in _in_ids(flow, data) if not writing or has_instances(data.database, slip.classes)
    ]
    found += _in_letter_case(flow, data)
    refuse(slip.problem for slip in found if any(place.path in given for place in slip.places))
    for problem, places, _ in found[:MAX_LISTED]:
        advice = " Then load the file again; the view rule_files has its text." if places else ""
        warn(problem.message, problem.place, f"{problem.hint}{advice}")


def _is_users_rule(written: datalog.Written) -> TypeGuard[datalog.Clause]:
    """Say whether a clause is a rule that the user wrote in Datalog. Users' names have no blank."""
    if not isinstance(written, datalog.Clause) or datalog.follows_prolog(written.head.place):
        return False
    return any(written.bodies) and " " not in written.head.name


def _in_variables(clause: datalog.Clause, resolver: Resolver, data: Data) -> Iterator[Slip]:
    """Yield the variables that occur once, and those that are spelt like a value which they could take."""
    rule = _as_one_rule(clause)
    place, uses = rule.head.place, Counter(datalog.occurrences([rule.head, *rule.body]))
    columns, has_other_use = _value_variables(rule, resolver)
    names = [variable.name for variable in uses if not variable.name.startswith("_")]
    for name in names:
        variable = datalog.Variable(name)
        is_only_a_value = variable not in has_other_use
        searched = [
            cells for cells in columns[variable] if is_only_a_value or cells.relation.kind == "attribute"
        ]
        values = sorted({value for cells in searched for value in data.spellings(cells, [name])})
        advice = f"for the value, write {_written(name if name in values else values[0])}." if values else ""
        if uses[variable] == 1:
            near = difflib.get_close_matches(name, [other for other in names if other != name], n=1)
            guess = f"did you mean {near[0]}?" if near else f"for the text, write {_written(name)}."
            hint = f"{advice or guess} For any value, write _{name}."
            problem = InputProblem(f"the variable {name} occurs only once in its rule", place, hint)
            yield Slip(problem, [place])
        elif values:
            message = f"{name} is a variable, since it starts with a capital, so it matches every value"
            problem = InputProblem(message, place, f"{advice} If you mean a variable, give it another name.")
            if len(name) > 1:
                yield Slip(problem, [place] if is_only_a_value else [])
            elif is_only_a_value and name in values:  # a single letter is the usual name of a variable
                yield Slip(problem)


def _as_one_rule(clause: datalog.Clause) -> datalog.Rule:
    """Return a rule in which each variable occurs as often as in a clause."""
    body: list[datalog.Literal] = [*(head.atom for head in clause.heads[1:]), *clause.bodies[0]]
    for alternative in clause.bodies[1:]:
        body += [each for each in alternative if each not in body]
    for head in clause.heads:
        if isinstance(head.probability, datalog.Variable | datalog.Operation):
            operation = datalog.Operation("+", (head.probability,))
            body.append(datalog.Arithmetic(datalog.Constant("1"), operation, head.atom.place))
    return datalog.Rule(clause.head, tuple(body))


def _value_variables(
    rule: datalog.Rule, resolver: Resolver
) -> tuple[dict[datalog.Term, list[Cells]], set[datalog.Term]]:
    """Return the columns of data in which each variable stands, even by a comparison, and the variables that
    also stand anywhere else."""
    columns, elsewhere, pairs = defaultdict[datalog.Term, list[Cells]](list), set(rule.head.terms), []
    for literal in datalog.flattened(rule.body):
        match literal:
            case datalog.Atom():
                relation, terms, classes = resolver.meaning(literal)
                for k, term in enumerate(terms):
                    if classes[k] is None and relation.kind != "predicate":
                        columns[term].append(Cells(relation, k))
                    else:
                        elsewhere.add(term)
            case datalog.Comparison(operator="=" | "==" | "!="):
                pairs.append((literal.left, literal.right))
            case datalog.Comparison():
                elsewhere |= {literal.left, literal.right}
            case datalog.Arithmetic():
                elsewhere.update(datalog.variables_of([literal]))
            case datalog.Count():
                elsewhere |= {*literal.counted, literal.bound}
    for left, right in pairs:
        columns[left], columns[right] = columns[left] or columns[right], columns[right] or columns[left]
    return columns, elsewhere


def _written(text: str) -> str:
    """Return a constant as it is written in a rule."""
    return text if re.fullmatch(r"[a-z]\w*", text) else f'"{text}"'


def _in_ids(flow: Flow, data: Data) -> Iterator[Slip]:
    """Yield the constants of heads, and the cells of tables, that are taken for instances and name none."""
    takers: dict[str | Cells, list[Junction]] = defaultdict(list)
    places, excused = dict[str, Location](), set[str | Cells]()
    for junction in flow.junctions:
        if junction.classes or junction.may_be_no_id:
            for text_set in [junction.held, *map(flow.texts_in, junction.tests)]:
                places |= text_set.constants
                tables = [cells for cells in text_set.cells if cells.relation.kind == "table"]
                texts: list[str | Cells] = [*text_set.constants, *tables]
                for each in texts:
                    takers[each].append(junction)
                if junction.may_be_no_id:
                    excused.update(texts)

    constants: dict[frozenset[str], list[str]] = defaultdict(list)
    for each, junctions in takers.items():
        if each in excused:
            continue
        classes = frozenset[str]().union(*(junction.classes for junction in junctions))
        if isinstance(each, str):
            constants[classes].append(each)
        else:
            yield from _in_table(each, classes, junctions, data)
    for classes, ids in constants.items():
        for text in data.unknown_ids(ids, classes):
            problem = no_instance(data.database, Constant(text, classes), places[text])
            yield Slip(problem, [places[text], *(each.place for each in takers[text])], classes)


def _in_table(cells: Cells, classes: frozenset[str], takers: list[Junction], data: Data) -> Iterator[Slip]:
    """Yield the first cell of a table's column that names no instance.

    A join may be meant to leave such rows out. But a `not` would hold of what does not exist.
    """
    unguarded = [each.place for each in takers if not each.is_instance]
    for text in data.unknown_ids(data.column(cells), classes)[:1]:
        problem = no_instance(data.database, Constant(text, classes), (unguarded or [takers[0].place])[0])
        message = f"{problem.message}, which the table {cells.relation.name} has"
        advice = f" To leave such rows out, add a condition like {min(classes)}(Id)." if unguarded else ""
        yield Slip(replace(problem, message=message, hint=f"{problem.hint}{advice}"), unguarded, classes)


def _in_letter_case(flow: Flow, data: Data) -> Iterator[Slip]:
    """Yield the constants that meet only other spellings of themselves."""
    seen = set[frozenset[str]]()
    for junction in (each for each in flow.junctions if not each.classes):
        text_sets = [
            *map(flow.texts_in, junction.sources + junction.tests),
            *(each.held for each in junction.partners),
        ]
        if not any(each.cells.relation.kind == "attribute" for each in junction.sources):
            text_sets.append(TextSet(junction.constants))  # a state is found in any letter case
        for ours, theirs in permutations(text_sets, 2):
            for text, other in _respelt(ours, theirs, data):
                if (pair := frozenset([text, other])) not in seen:
                    seen.add(pair)
                    message = f"{text!r} does not match {other!r}, since letter case counts"
                    yield Slip(
                        InputProblem(message, ours.constants[text], f"did you mean {_written(other)}?")
                    )


def _respelt(ours: TextSet, theirs: TextSet, data: Data) -> list[tuple[str, str]]:
    """Return each of our constants that they hold only in another letter case, with that spelling."""
    texts = [text for text in ours.constants if text not in theirs.constants and text.lower() != text.upper()]
    if not texts:
        return []
    known = set(theirs.constants).union(*(data.spellings(cells, texts) for cells in theirs.cells))
    spelt = {other.lower(): other for other in sorted(known)}
    return [(text, spelt[text.lower()]) for text in texts if text not in known and text.lower() in spelt]


def unread_heads(program: Program, written: Sequence[datalog.Written], goal: Relation) -> InputProblem | None:
    """Describe the predicates of some rules on which neither the goal nor the model depends."""
    read = reached(program.needs, [goal, *program.members])
    places: dict[str, Location] = {}
    for head in (rule.head for rule in written):
        if (name := predicate(head.name)) in program.rules and name not in read:
            places.setdefault(head.name, head.place)
    if not places:
        return None
    # The predicates that only another unread predicate reads follow from the slip, and come last.
    readers = {name: set(program.needs.pred[predicate(name)]) - {predicate(name)} for name in places}
    names = sorted(places, key=lambda name: len(readers[name]))
    first = names[0]
    known = sorted(each.name for each in read if each.name.isidentifier() and not each.classes)
    message = f"the goal does not read {listing(names)}, so those rules have no effect"
    return InputProblem(message, places[first], suggest(first, known, "predicates that it reads"))
