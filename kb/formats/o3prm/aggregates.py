"""Aggregates: their function, their inputs and the label that they look for."""

import math
import re
from collections.abc import Mapping

from prmkb.errors import Location, PrmkbError, listing, suggest, warn
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.numbers import integer
from prmkb.formats.o3prm.problems import gather
from prmkb.formats.o3prm.scope import Scope
from prmkb.model.records import Aggregate, Attribute, Function, Type
from prmkb.model.registered_kinds import KINDS
from prmkb.model.types import state_of

FUNCTIONS: Mapping[str, Function] = {
    "exists": "exists",
    "forall": "forall",
    "or": "exists",
    "and": "forall",
    "not": "forall",
    "xor": "xor",
    "atleast": "atleast",
    "count": "count",
    "sum": "sum",
    "min": "min",
    "max": "max",
    "median": "median",
    "amplitude": "amplitude",
}

_GATES = {"or": "true", "and": "true", "not": "false", "xor": None, "atleast": None}
"""The functions of boolean inputs, each with the label that it looks for."""


def read_aggregate(written: syntax.Aggregate, attribute: Attribute, scope: Scope) -> Aggregate:
    types, place = scope.signatures.types, written.place
    name = f"{scope.owner.name}.{attribute.name}"
    if written.function.lower() not in FUNCTIONS:
        hint = suggest(
            written.function, [*FUNCTIONS, "noisy_or", "noisy_max", "noisy_min", *KINDS], "functions"
        )
        raise PrmkbError(f"there is no aggregate function {written.function!r}", place, hint)
    function = FUNCTIONS[written.function.lower()]
    inputs = tuple(dict.fromkeys(gather(lambda chain: scope.chain(chain, multiple=True), written.inputs)))
    input_types = list(dict.fromkeys(chain.type for chain in inputs))
    if len(input_types) > 1:
        message = f"the inputs of {name} have different types: {listing(input_types)}"
        raise PrmkbError(message, place, "cast them to one type, as in parts.(boolean)state.")

    _refuse_open_ends(function, types.records[input_types[0]], types.records[attribute.type], name, place)
    label = _label(written, name, input_types[0])
    state = None if label is None else types.position(input_types[0], label, f"the input of {name}", place)
    if function == "atleast":
        state = integer(written.label or "", f"the threshold of {name}", place)
        if not 0 <= state < 1 << 31:
            raise PrmkbError(f"the threshold of {name} is {state}", place, "give a number of inputs.")
    check_positions(function, types.records[attribute.type], name, place)
    return Aggregate(inputs, function, state)


def _label(written: syntax.Aggregate, name: str, input_type: str) -> str | None:
    """Return the label that the function looks for, if it looks for one."""
    function = written.function.lower()
    takes_label = function in ("exists", "forall", "count", "atleast")
    if takes_label != (written.label is not None):
        message = f"in {name}, {function} {'needs a' if takes_label else 'takes no'} label"
        form = f"{function}(inputs, label)" if takes_label else f"{function}(inputs)"
        raise PrmkbError(message, written.place, f"write {form}. Several inputs go in brackets: [a, b].")
    if function not in _GATES:
        return written.label
    if input_type != "boolean":
        message = f"in {name}, {function} needs boolean inputs, not {input_type}"
        hint = "cast them, as in parts.(boolean)state, or use exists, forall or count with a label."
        raise PrmkbError(message, written.place, hint)
    return _GATES[function]


def check_positions(function: Function, result: Type, name: str, place: Location) -> None:
    """A truth value or a count is stored by position. Refuse a type whose labels there say something else."""
    if function == "count":
        _check_count(result, name, place)
    elif function in ("exists", "forall", "xor", "atleast") and result.name != "boolean":
        first, second = result.labels[:2]
        message = f"{name} is not boolean: false becomes {first!r} and true becomes {second!r}"
        is_cast_otherwise = result.parent == "boolean" and result.parent_states[:2] != (0, 1)
        if is_cast_otherwise or first.lower() in ("true", "yes") or second.lower() in ("false", "no"):
            raise PrmkbError(
                message, place, "declare it boolean, or put the label for false first, then true."
            )
        warn(message, place, "declare it boolean if that is not what you mean.")


def _check_count(result: Type, name: str, place: Location) -> None:
    """A label that starts with a number, as `3+` does, must stand at that position."""
    for count, label in enumerate(result.labels):
        if result.intervals:
            fits = state_of(result, str(count)) == count
        else:
            number = re.match(r"-?[0-9]{1,18}", label)
            fits = number is None or int(number[0]) == count
        if not fits:
            message = f"{name} counts by position: a count of {count} would become {label}"
            raise PrmkbError(message, place, "give it an int type that starts at 0.")


def _refuse_open_ends(function: Function, inputs: Type, result: Type, name: str, place: Location) -> None:
    """An open interval has no midpoint. Its place among the others is enough only to choose one of them."""
    adds = function in ("sum", "amplitude")
    chooses = function in ("min", "max", "median") and set(result.bounds[1:-1]) <= set(inputs.bounds)
    numeric = (adds or function in ("min", "max", "median")) and result.kind != "labels"
    if numeric and any(map(math.isinf, inputs.bounds)) and not (chooses and result.kind == "real"):
        message = f"in {name}, {function} needs a number for each interval, and {inputs.name} has an open end"
        hint = "give that type finite ends; or take min, max or median, with a result of the same type."
        raise PrmkbError(message, place, hint)
