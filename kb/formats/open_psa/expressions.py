"""The value of an expression: numbers, parameters, arithmetic, laws of failure, and the means of deviates."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from prmkb.base.frozen import frozen
from prmkb.errors import warn
from prmkb.formats.networks.xmltree import Element
from prmkb.formats.open_psa import laws
from prmkb.formats.open_psa.files import CONSTANTS, MAX_DEPTH, TIMES, Files
from prmkb.formats.open_psa.names import Defined, Names

YEAR = 8760.0
"""The hours of a year."""
_IN_HOURS = {"hours": 1.0, "hours-1": 1.0, "years": YEAR, "years-1": 1 / YEAR, "fit": 1e-9}
_UNITS = ("bool", "int", "float", "demands", *_IN_HOURS)


class _Function(NamedTuple):
    compute: Callable[..., float]
    counts: tuple[int, ...] = ()
    """The numbers of arguments that it takes. By default, that is any from one."""


def _folded(combine: Callable[[float, float], float]) -> _Function:
    return _Function(lambda *numbers: reduce(combine, numbers))


def _lognormal_mean(first: float, second: float, level: float | None = None) -> float:
    """A lognormal is given by its mean, an error factor and a level, or by its log's mean and deviation."""
    return first if level is not None else math.exp(first + second**2 / 2)


_OF_ONE = ("acos", "asin", "atan", "cos", "cosh", "exp", "log", "log10", "sin", "sinh", "tan", "tanh", "sqrt")
_COMPARISONS = {"eq": "eq", "df": "ne", "lt": "lt", "gt": "gt", "leq": "le", "geq": "ge"}
_LAWS = {
    "exponential": _Function(laws.exponential, (2,)),
    "glm": _Function(laws.repairable, (4,)),
    "weibull": _Function(laws.weibull, (4,)),
    "periodic-test": _Function(laws.periodic_test, (4, 5, 11)),
}
_FUNCTIONS = {
    **_LAWS,
    **{name: _Function(getattr(math, name), (1,)) for name in (*_OF_ONE, "ceil", "floor")},
    **{tag: _Function(getattr(operator, name), (2,)) for tag, name in _COMPARISONS.items()},
    "pi": _Function(lambda: math.pi, (0,)),
    "neg": _Function(operator.neg, (1,)),
    "abs": _Function(abs, (1,)),
    "add": _folded(operator.add),
    "sub": _folded(operator.sub),
    "mul": _folded(operator.mul),
    "div": _folded(operator.truediv),
    "min": _folded(min),
    "max": _folded(max),
    "mod": _Function(lambda one, other: math.fmod(int(one), int(other)), (2,)),
    "pow": _Function(math.pow, (2,)),
    "mean": _Function(lambda *numbers: math.fsum(numbers) / len(numbers)),
    "not": _Function(operator.not_, (1,)),
    "and": _Function(lambda *numbers: all(numbers)),
    "or": _Function(lambda *numbers: any(numbers)),
    "uniform-deviate": _Function(lambda low, high: (low + high) / 2, (2,)),
    "normal-deviate": _Function(lambda mean, deviation: mean, (2,)),
    "lognormal-deviate": _Function(_lognormal_mean, (2, 3)),
    "gamma-deviate": _Function(operator.mul, (2,)),
    "beta-deviate": _Function(lambda alpha, beta: alpha / (alpha + beta), (2,)),
}


@frozen
class Situation:
    """What has happened so far on a path of an event tree."""

    initiating_event: str | None = None
    functional_events: Mapping[str, str] = field(default_factory=dict)


@frozen
class _Context:
    scope: tuple[str, ...]
    situation: Situation
    known: dict[tuple[Defined, bool], float]
    """The parameters that have been met, by whether they `convert`."""
    converts: bool = False
    """Whether a parameter is brought to hours, as it is among the arguments of a law."""
    depth: int = 0


class Expressions:
    def __init__(self, files: Files, parameters: Names, mission_time: float) -> None:
        self._files, self._parameters, self._mission_time = files, parameters, mission_time
        self._has_warned = False

    def value(
        self, element: Element, scope: tuple[str, ...] = (), situation: Situation | None = None
    ) -> float:
        """Return the value of an expression that stands in the fault tree and components of a `scope`."""
        return self._value(element, _Context(scope, situation or Situation(), {}))

    def probability(self, element: Element, scope: tuple[str, ...], subject: str) -> float:
        if not 0 <= (prob := self.value(element, scope)) <= 1:
            raise self._files.error(
                element, f"{subject} has the probability {prob}", "it must lie in [0, 1]."
            )
        return prob

    def distribution(self, element: Element, scope: tuple[str, ...], subject: str) -> tuple[float, float]:
        """Return the probabilities of false and of true. An exponential law keeps the digits of both."""
        prob = self.probability(element, scope, subject)
        if element.tag != "exponential" or prob < 0.5:
            return 1 - prob, prob
        context = _Context(scope, Situation(), {}, converts=True)
        return math.exp(-math.prod(self._value(each, context) for each in self._files.content(element))), prob

    def _value(self, element: Element, context: _Context) -> float:
        files, tag = self._files, str(element.tag)
        if context.depth > MAX_DEPTH:
            message = f"this expression is defined by itself, or through over {MAX_DEPTH} others"
            raise files.error(element, message, "give one of the parameters a number.")
        inner = replace(context, depth=context.depth + 1, converts=context.converts or tag in _LAWS)
        if tag in _FUNCTIONS:
            arguments = files.arguments(element, *_FUNCTIONS[tag].counts)
            return self._computed(element, [self._value(each, inner) for each in arguments])
        if tag == "ite":
            condition, if_so, if_not = files.arguments(element, 3)
            return self._value(if_so if self._value(condition, inner) else if_not, inner)
        if tag == "switch":
            *cases, otherwise = files.arguments(element)
            holding = (then for test, then in self._pairs(cases, "case") if self._value(test, inner))
            return self._value(next(holding, otherwise), inner)
        if tag == "histogram":
            return self._histogram_mean(element, inner)
        if tag not in (*CONSTANTS, *TIMES, "parameter", "test-initiating-event", "test-functional-event"):
            raise files.unread(element, "a number, a parameter or an expression")
        files.arguments(element, 0)
        if tag in CONSTANTS:
            return self._constant(element)
        if tag in TIMES:
            self._check_unit(element, "the mission time", "hours")
            return self._mission_time
        if tag == "parameter":
            return self._parameter(element, inner)
        name, situation = files.name(element), context.situation
        if tag == "test-initiating-event":
            return float(situation.initiating_event == name)
        return float(situation.functional_events.get(name) == files.name(element, "state"))

    def _computed(self, element: Element, numbers: list[float]) -> float:
        hint = "check its arguments."
        try:
            result = float(_FUNCTIONS[str(element.tag)].compute(*numbers))
        except (ValueError, ArithmeticError) as error:
            result = math.inf
            if element.tag in _LAWS and isinstance(error, ValueError):
                hint = f"it needs {error}."
        if not math.isfinite(result):
            shown = ", ".join(f"{number:g}" for number in numbers[:11])
            raise self._files.error(element, f"<{element.tag!s}> has no value for {shown}", hint)
        return result

    def _pairs(self, elements: list[Element], tag: str) -> list[list[Element]]:
        for each in elements:
            if each.tag != tag:
                raise self._files.unread(each, f"<{tag}>")
        return [self._files.arguments(each, 2) for each in elements]

    def _histogram_mean(self, element: Element, context: _Context) -> float:
        """A histogram starts with its lower bound, and each bin has its upper bound and its weight."""
        lowest, *rest = self._files.arguments(element)
        bins = self._pairs(rest, "bin")
        bounds = [self._value(each, context) for each in (lowest, *(upper for upper, _ in bins))]
        weights = [self._value(weight, context) for _, weight in bins]
        if not any(weights) or min(weights) < 0 or bounds != sorted(bounds):
            hint = "its bounds must rise, and its weights must not be negative or all zero."
            raise self._files.error(element, "<histogram> has no mean", hint)
        middles = [(low + high) / 2 for low, high in pairwise(bounds)]
        return sum(map(operator.mul, middles, weights)) / sum(weights)

    def _parameter(self, reference: Element, context: _Context) -> float:
        files = self._files
        name = files.name(reference)
        parameter = self._parameters.find(name, ["parameter"], context.scope, files.place(reference))
        if (unit := parameter.element.get("unit")) not in (None, *_UNITS):
            hint = f"the units are {', '.join(_UNITS)}."
            raise files.error(parameter.element, f"cannot read the unit {unit!r}", hint)
        self._check_unit(reference, name, unit)
        if (key := (parameter, context.converts)) not in context.known:
            # A unit of time is that of the result, so the numbers within are taken as they are written.
            inner = replace(
                context, scope=parameter.scope, converts=context.converts and unit not in _IN_HOURS
            )
            context.known[key] = self._value(files.arguments(parameter.element, 1)[0], inner)
        factor = _IN_HOURS.get(str(unit), 1.0) if context.converts else 1.0
        if factor != 1 and not self._has_warned:
            self._has_warned = True
            hint = "SCRAM converts no unit, so its result may differ. Give rates and times in hours to agree."
            warn(f"{name} is in {unit}, and a law of failure takes it in hours", parameter.place, hint)
        return factor * context.known[key]

    def _constant(self, element: Element) -> float:
        text = element.get("value", "").strip()
        try:
            number = float({"true": "1", "false": "0"}.get(text, text))
        except ValueError:
            number = math.inf
        if element.tag in ("bool", "constant") and number not in (0, 1):
            raise self._files.error(element, f"{text[:50]!r} is no truth value", "write true or false.")
        if not math.isfinite(number):
            raise self._files.error(element, f"{text[:50]!r} is not a number", "write it like 0.25 or 1e-5.")
        return number

    def _check_unit(self, reference: Element, name: str, defined: str | None) -> None:
        """A reference may repeat the unit of what it names. It converts nothing."""
        if (unit := reference.get("unit", defined)) != defined:
            own = f"is in {defined}" if defined else "is defined without a unit"
            message = f"{name} {own}, and this reference says {str(unit)[:50]!r}"
            raise self._files.error(reference, message, "make the two agree.")
