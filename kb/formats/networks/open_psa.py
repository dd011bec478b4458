"""Fault trees in the Open-PSA Model Exchange Format. Every gate and event becomes a boolean variable."""

import graphlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from prmkb.errors import Location, PrmkbError, listing
from prmkb.formats.networks.open_psa_names import Defined, Names
from prmkb.formats.networks.xmltree import Document, Element, text_of
from prmkb.model.records import (
    FAULT_TREE,
    Aggregate,
    Attribute,
    Chain,
    Class,
    Definition,
    Function,
    Model,
    Table,
)
from prmkb.model.types import BOOLEAN

MISSION_TIME = 8760.0
"""A year, in hours."""
MAX_DEPTH = 100
_CONTAINERS = ("define-fault-tree", "define-component", "model-data")
_EVENTS = ("gate", "basic-event", "house-event")
_DEFINITIONS = tuple(f"define-{kind}" for kind in (*_EVENTS, "parameter"))
_REMARKS = ("label", "attributes")
_REFERENCES = ("event", *_EVENTS)
_CONSTANTS = ("float", "int", "bool", "constant")
_TIMES = ("system-mission-time", "mission-time")
_TAKEN_BY = {
    "unit": ("define-parameter", "parameter", *_TIMES),
    "role": ("define-component", *_DEFINITIONS),
    "min": ("atleast", "cardinality"),
    "max": ("cardinality",),
    "value": _CONSTANTS,
}
"""The attributes that bear on an answer, each with the elements on which it is read."""
_PLAIN_GATES: dict[str, tuple[Function, int | None]] = {
    "and": ("forall", 1),
    "or": ("exists", 1),
    "not": ("forall", 0),
    "nor": ("forall", 0),
    "nand": ("exists", 0),
    "xor": ("xor", None),
}
_GATES = (*_PLAIN_GATES, "atleast", "cardinality", "iff", "imply", "constant")
_READ_TAGS = {
    *_CONTAINERS,
    *_DEFINITIONS,
    *_REFERENCES,
    *_GATES,
    *_CONSTANTS,
    *_TIMES,
    "parameter",
    "exponential",
}
_UNITS = ("bool", "int", "float", "hours", "hours-1", "demands")
_IN_HOURS = "give times in hours."
_READ = "prmkb reads gates, house events, and basic events with a constant or exponential probability."


def read_open_psa(documents: Sequence[Document], mission_time: float | None = None) -> Model:
    """Read the files of one model. An exponential event has the probability 1 - exp(-rate · time)."""
    time = MISSION_TIME if mission_time is None else mission_time
    if not 0 <= time < math.inf:
        raise PrmkbError(f"--mission-time is {time}", hint="give the hours, as a number from 0 up.")
    return _Reader(documents, time).model()


class _Reader:
    def __init__(self, documents: Sequence[Document], time: float) -> None:
        self._documents, self._time = {each.root: each for each in documents}, time
        self._events, self._parameters = Names(), Names()
        self._attributes: dict[str, Attribute] = {}
        self._trees: list[str] = []
        self._part_numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
        for document in documents:
            self._collect(document.root, scope=(), private=False)
        self._variables = self._events.titles()
        """The name of the variable of each gate and event."""
        self._taken = set(self._variables.values())

    def model(self) -> Model:
        first = next(iter(self._documents.values())).path
        if not self._variables:
            raise PrmkbError("the file defines no gate and no event", Location(str(first)), _READ)
        for event, name in self._variables.items():
            self._define(name, self._definition(event), event.element)
        self._refuse_cycles()
        names = dict.fromkeys([*self._variables.values(), *self._attributes])
        labels = {name: event.element.find("label") for event, name in self._variables.items()}
        shown = {name: " ".join(text_of(each).split()) for name, each in labels.items() if each is not None}
        name = self._trees[0] if len(self._trees) == 1 else first.name.partition(".")[0]
        tree = Class(name, tuple(self._attributes[each] for each in names), ancestors=(FAULT_TREE,))
        return Model(
            {BOOLEAN.name: BOOLEAN},
            {FAULT_TREE: Class(FAULT_TREE, (), interface=True), name: tree},
            plain_class=name,
            display_names={
                event: text for event, text in shown.items() if text and text not in self._attributes
            },
        )

    def _place(self, element: Element) -> Location:
        return self._documents[element.getroottree().getroot()].place(element)

    def _content(self, element: Element) -> list[Element]:
        """Return the children that are no remarks. An attribute that would be passed over is refused."""
        children = [child for child in element if child.tag not in _REMARKS]
        for child in children:
            if child.tag not in _READ_TAGS:
                raise self._unread(child)
            for name in child.attrib:
                if child.tag not in (takers := _TAKEN_BY.get(str(name), _READ_TAGS)):
                    hint = f"it is read only on {', '.join(f'<{tag}>' for tag in takers)}."
                    raise PrmkbError(f"cannot read {name!s}= on <{child.tag!s}>", self._place(child), hint)
        return children

    def _collect(self, container: Element, scope: tuple[str, ...], private: bool, depth: int = 0) -> None:
        """Note all the definitions in a container. They are `private` unless they say otherwise."""
        if depth > MAX_DEPTH:
            hint = f"nest at most {MAX_DEPTH} of them."
            raise PrmkbError("the components are nested too deeply", self._place(container), hint)
        for element in self._content(container):
            if element.tag == "model-data":
                self._collect(element, scope, private, depth + 1)
            elif element.tag in _CONTAINERS:
                name = self._name(element)
                if element.tag == "define-fault-tree":
                    self._trees.append(name)
                self._collect(element, (*scope, name), self._is_private(element, private), depth + 1)
            elif element.tag in _DEFINITIONS:
                kind, name = str(element.tag).removeprefix("define-"), self._name(element)
                new = Defined(
                    kind, name, scope, self._is_private(element, private), element, self._place(element)
                )
                (self._parameters if kind == "parameter" else self._events).add(new)
            else:
                raise self._unread(element)

    def _is_private(self, element: Element, inherited: bool) -> bool:
        if (role := element.get("role")) is None:
            return inherited
        if role.strip() not in ("private", "public"):
            raise PrmkbError(
                f"there is no role {role[:50]!r}", self._place(element), "write private or public."
            )
        return role.strip() == "private"

    def _name(self, element: Element) -> str:
        if not (name := element.get("name", "").strip()):
            raise PrmkbError(f"<{element.tag!s}> has no name", self._place(element), 'add name="...".')
        return name

    def _unread(self, element: Element) -> PrmkbError:
        named = f" {element.get('name')}" if element.get("name") else ""
        return PrmkbError(f"cannot read <{element.tag!s}>{named}", self._place(element), _READ)

    def _define(self, name: str, definition: Definition, element: Element) -> None:
        self._attributes[name] = Attribute(name, BOOLEAN.name, (definition,), self._place(element))

    def _definition(self, event: Defined) -> Definition:
        if event.kind == "house-event" and not self._content(event.element):
            return _chance(0.0)
        (content,) = self._arguments(event.element, 1)
        if event.kind != "basic-event":
            return self._formula(content, event)
        if content.tag == "exponential":
            rate, time = (self._number(each, event) for each in self._arguments(content, 2))
            if rate >= 0 and time >= 0:
                return Table((), np.array([[math.exp(-rate * time), -math.expm1(-rate * time)]]))
            message = f"{event.name} has a negative rate or time"
            raise PrmkbError(message, self._place(content), "correct the sign.")
        if not 0 <= (prob := self._number(content, event)) <= 1:
            message = f"{event.name} has the probability {prob}"
            raise PrmkbError(message, self._place(content), "it must lie in [0, 1].")
        return _chance(prob)

    def _arguments(self, element: Element, exactly: int | None = None) -> list[Element]:
        """Return so many children, or by default one or more."""
        found = self._content(element)
        fits = bool(found) if exactly is None else len(found) == exactly
        if not fits:
            named = f" {element.get('name')}" if element.get("name") else ""
            needed = "some" if exactly is None else exactly
            message = f"<{element.tag!s}>{named} holds {len(found)} elements, but needs {needed}"
            raise PrmkbError(message, self._place(element), _READ)
        return found

    def _number(self, element: Element, owner: Defined, depth: int = 0) -> float:
        """Return the value of an expression that stands in the definition `owner`."""
        if element.tag not in (*_TIMES, "parameter", *_CONSTANTS):
            raise self._unread(element)
        self._arguments(element, 0)
        if element.tag in _TIMES:
            self._check_unit(element, "the mission time", "hours")
            return self._time
        if element.tag in _CONSTANTS:
            return self._constant(element)
        name = self._name(element)
        parameter = self._parameters.find(name, ["parameter"], owner.scope, self._place(element))
        if depth > MAX_DEPTH:
            message = f"{name} is defined by itself, or through over {MAX_DEPTH} others"
            raise PrmkbError(message, parameter.place, "give one of the parameters a number.")
        if (unit := parameter.element.get("unit")) not in (None, *_UNITS):
            raise PrmkbError(f"cannot read the unit {unit!r}", parameter.place, _IN_HOURS)
        self._check_unit(element, name, unit)
        return self._number(self._arguments(parameter.element, 1)[0], parameter, depth + 1)

    def _constant(self, element: Element) -> float:
        text = element.get("value", "").strip()
        try:
            number = float({"true": "1", "false": "0"}.get(text, text))
        except ValueError:
            number = math.inf
        if element.tag in ("bool", "constant") and number not in (0, 1):
            raise PrmkbError(f"{text[:50]!r} is no truth value", self._place(element), "write true or false.")
        if not math.isfinite(number):
            hint = "write it like 0.25 or 1e-5."
            raise PrmkbError(f"{text[:50]!r} is not a number", self._place(element), hint)
        return number

    def _check_unit(self, reference: Element, name: str, defined: str | None) -> None:
        """A reference may repeat the unit of what it names. It converts nothing."""
        if (unit := reference.get("unit", defined)) != defined:
            own = f"is in {defined}" if defined else "is defined without a unit"
            message = f"{name} {own}, and this reference says {str(unit)[:50]!r}"
            raise PrmkbError(message, self._place(reference), f"make the two agree, and {_IN_HOURS}")

    def _formula(self, element: Element, gate: Defined, depth: int = 0) -> Definition:
        tag = str(element.tag)
        if tag in _REFERENCES:
            return Aggregate((self._input(element, gate, depth),), "exists", 1)
        if tag not in _GATES:
            raise self._unread(element)
        if tag == "constant":
            return _chance(self._number(element, gate))
        arguments = self._arguments(element, {"not": 1, "imply": 2}.get(tag))
        inputs = tuple(self._input(each, gate, depth) for each in arguments)
        if len(set(inputs)) < len(inputs) and tag not in ("and", "or", "nand", "nor"):
            message = f"<{tag}> in {gate.name} has an input twice"
            raise PrmkbError(message, self._place(element), "name each once.")
        if tag in _PLAIN_GATES:
            return Aggregate(tuple(dict.fromkeys(inputs)), *_PLAIN_GATES[tag])
        if tag == "imply":
            return Table(inputs, np.eye(2)[[1, 1, 0, 1]])
        if tag == "iff":  # true where an even number of inputs is false
            odd = Aggregate(inputs, "xor")
            return odd if len(inputs) % 2 else Aggregate((self._part(gate, odd, element),), "forall", 0)
        return self._threshold(element, gate, inputs)

    def _threshold(self, element: Element, gate: Defined, inputs: tuple[Chain, ...]) -> Definition:
        least = self._whole_number(element, "min")
        most = self._whole_number(element, "max") if element.tag == "cardinality" else len(inputs)
        if least > min(most, len(inputs)):
            limit = f"its {len(inputs)} inputs" if least > len(inputs) else f"max={most}"
            message = f"<{element.tag!s}> in {gate.name} can never hold: min={least} is above {limit}"
            raise PrmkbError(message, self._place(element), "correct the numbers, or add the missing inputs.")
        enough = Aggregate(inputs, "atleast", least)
        if element.tag == "atleast":
            return enough
        too_many = Aggregate(inputs, "atleast", most + 1)
        return Table(
            tuple(self._part(gate, each, element) for each in (enough, too_many)), np.eye(2)[[0, 0, 1, 0]]
        )

    def _whole_number(self, element: Element, name: str) -> int:
        if not (text := element.get(name, "").strip()).isdecimal() or len(text) > 9:
            hint = f'give it a whole number, as in {name}="2".'
            raise PrmkbError(f"<{element.tag!s}> has {name}={text[:50]!r}", self._place(element), hint)
        return int(text)

    def _input(self, element: Element, gate: Defined, depth: int) -> Chain:
        place = self._place(element)
        if element.tag in _REFERENCES:
            self._arguments(element, 0)
            kind = element.get("type") if element.tag == "event" else str(element.tag)
            event = self._events.find(self._name(element), [kind] if kind else _EVENTS, gate.scope, place)
            return Chain((), self._variables[event], BOOLEAN.name)
        if depth >= MAX_DEPTH:
            raise PrmkbError(f"the formula of {gate.name} is nested too deeply", place, "name its parts.")
        return self._part(gate, self._formula(element, gate, depth + 1), element)

    def _part(self, gate: Defined, definition: Definition, element: Element) -> Chain:
        """Give a formula within a gate a variable of its own."""
        whole = self._variables[gate]
        names = (f"{whole}_part{number}" for number in self._part_numbers[whole])
        name = next(name for name in names if name not in self._attributes and name not in self._taken)
        self._define(name, definition, element)
        return Chain((), name, BOOLEAN.name)

    def _refuse_cycles(self) -> None:
        graph = {
            name: [c.attribute for c in each.definitions[0].parents]
            for name, each in self._attributes.items()
        }
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][:-1]
            message = f"these gates form a cycle: {listing(cycle)}"
            raise PrmkbError(
                message, self._attributes[cycle[0]].place, "remove one of their inputs."
            ) from None


def _chance(prob: float) -> Table:
    return Table((), np.array([[1 - prob, prob]]))
