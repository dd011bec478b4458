"""`logistic` and `ordinal` attributes, and their written effects."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from prmkb.errors import Location, PrmkbError, listing, suggest, warn
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.labels import Quoted
from prmkb.formats.o3prm.numbers import real
from prmkb.formats.o3prm.problems import gather, refuse_repeated
from prmkb.formats.o3prm.scope import Scope
from prmkb.model import limits
from prmkb.model.effects import AND, Additive, Input, Line
from prmkb.model.records import Attribute, Chain, Type
from prmkb.model.types import state_of


def read_additive(written: syntax.Additive, type_: Type, scope: Scope) -> Additive:
    subject, place = f"{scope.owner.name}.{written.name}", written.place
    inputs = tuple(gather(lambda each: _input(each, scope), written.inputs))
    by_name = {each.name: each for each in inputs}
    refuse_repeated([each.name for each in inputs], subject, place)
    if any(part.name == written.name for each in inputs for part in each.parts):
        raise PrmkbError(f"{subject} is an input of itself", place, "leave that out.")
    additive = Additive(written.link, inputs, len(type_.labels)).narrowed()
    if taken := [new.name for new, old in zip(additive.inputs, inputs, strict=True) if new != old]:
        hint = (
            "a blank among those has an effect of its own. List hidden inputs first, and mark others `given`."
        )
        warn(f"{subject} has too many inputs to sum over, and takes {listing(taken)} as given", place, hint)
    rows = math.prod(len(each.labels) for each in additive.inputs if each.kind == "variable")
    limits.CELLS.check(rows * additive.states * len(additive.alternatives()), subject, place)
    if not written.lines:
        return additive

    seen: dict[object, Location] = {}

    def read(each: syntax.Line) -> Line:
        line = _line(each, by_name, scope)
        count = additive.states - 1 if line.term == "base" else additive.width
        if len(line.values) != count:
            meaning = "one for each state but the first" if count > 1 else "it is added to the log odds"
            message = f"this effect of {subject} has {len(line.values)} numbers, and needs {count}"
            raise PrmkbError(message, each.place, f"{meaning}.")
        if (
            first := seen.setdefault((line.input, line.term, line.level, line.at), each.place)
        ) is not each.place:
            raise PrmkbError(
                f"this effect of {subject} is given twice", each.place, f"it is also at {first}."
            )
        return line

    additive = additive.with_lines(gather(read, written.lines))
    assert additive.effects
    if additive.link == "ordinal" and (np.diff(additive.effects.base) >= 0).any():
        hint = "each is the log odds of a state after the first, the second, and so on: `*: 1.5, -0.5;`."
        raise PrmkbError(f"the bases of {subject} do not fall", place, hint)
    return additive


def _input(written: syntax.Input, scope: Scope) -> Input:
    if written.by:
        return replace(
            _input(written._replace(by=None), scope),
            by=_input(syntax.Input("given", written.by, None), scope),
        )
    (*slots, name), cast, place = written.chain
    if written.mark == "per":
        return Input("per", Chain(scope.per(str(written.chain), place), "", ""))
    if not (scope.looks_back(written.chain) or cast or written.mark):
        end = scope.at(slots, place, single=True)
        member = end.owner.members.get(name)
        # A measurement is one number for all time only if its attribute is static.
        may_change = isinstance(member, Attribute) and not member.static
        if end.is_number(name, place) and not (may_change and scope.signatures.reads_prev):
            return Input("number", Chain(tuple(slots), name, ""))
    chain = scope.chain(written.chain, multiple=False)
    return Input(
        "given" if written.mark else "variable", chain, scope.signatures.types.records[chain.type].labels
    )


def _line(written: syntax.Line, inputs: Mapping[str, Input], scope: Scope) -> Line:
    name, level, _, place = written
    values = [value for value in written.values if isinstance(value, float) and math.isfinite(value)]
    if len(values) < len(written.values):
        raise PrmkbError("an effect must be a finite number", place, "write it without quotes.")
    if name == "*" and level is None:
        return Line("", "base", None, None, values)
    if (each := inputs.get(name)) is None:
        raise PrmkbError(f"{name} is no input", place, suggest(name, inputs, "inputs"))
    if level == "?" and not isinstance(level, Quoted):
        return Line(name, "blank", None, None, values)
    if each.kind == "number":
        if level is None:
            return Line(name, "slope", None, None, values)
        return Line(name, "point", None, real(level, f"a point of {name}", place), values)
    if level is None:
        raise PrmkbError(f"{name} is no number, and has no slope", place, f"write: {name} = LABEL: 0.5;")
    if not each.by:
        return Line(name, "level", _level(each, level, scope, place), None, values)
    label = next((label for label in each.by.labels if level.endswith(AND + label)), level.rpartition(AND)[2])
    if label == level:
        raise PrmkbError(f"{name} needs two levels, and has {level!r}", place, f'write them as "a{AND}b".')
    pair = zip(each.parts, (level.removesuffix(AND + label), label), strict=True)
    return Line(
        name, "level", AND.join(_level(part, text, scope, place) for part, text in pair), None, values
    )


def _level(each: Input, text: str, scope: Scope, place: Location) -> str:
    if each.kind == "per":
        return str(text)
    if (state := state_of(scope.signatures.types.records[each.chain.type], text)) is None:
        raise PrmkbError(f"{each.name} has no label {text!r}", place, suggest(text, each.labels, "labels"))
    return each.labels[state]
