"""Fault trees in the Open-PSA Model Exchange Format. Every gate and event becomes a boolean variable."""

import graphlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from prmkb.errors import Location, PrmkbError, listing, suggest
from prmkb.formats.xmltree import Document, Element, text_of
from prmkb.model.records import Aggregate, Attribute, Chain, Class, Definition, Function, Model, Table
from prmkb.model.types import BOOLEAN

MISSION_TIME = 8760.0
"""A year, in hours."""
MAX_DEPTH = 100
_CONTAINERS = ("define-fault-tree", "define-component", "model-data")
_EVENTS = ("define-gate", "define-basic-event", "define-house-event")
_REMARKS = ("label", "attributes")
_REFERENCES = ("event", "gate", "basic-event", "house-event")
_PLAIN_GATES: dict[str, tuple[Function, int | None]] = {
    "and": ("forall", 1),
    "or": ("exists", 1),
    "not": ("forall", 0),
    "nor": ("forall", 0),
    "nand": ("exists", 0),
    "xor": ("xor", None),
}
_GATES = (*_PLAIN_GATES, "atleast", "cardinality", "iff", "imply", "constant")
_UNITS = ("bool", "int", "float", "hours", "hours-1", "demands")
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
        self._events: dict[str, Element] = {}
        self._parameters: dict[str, Element] = {}
        self._attributes: dict[str, Attribute] = {}
        self._trees: list[str] = []
        self._part_numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
        for document in documents:
            self._collect(document.root)

    def model(self) -> Model:
        first = next(iter(self._documents.values())).path
        if not self._events:
            raise PrmkbError("the file defines no gate and no event", Location(str(first)), _READ)
        for name, element in self._events.items():
            self._define(name, self._definition(name, element), element)
        self._refuse_cycles()
        ordered = [self._attributes[name] for name in dict.fromkeys([*self._events, *self._attributes])]
        labels = {name: each.find("label") for name, each in self._events.items()}
        shown = {name: " ".join(text_of(each).split()) for name, each in labels.items() if each is not None}
        name = self._trees[0] if len(self._trees) == 1 else first.name.partition(".")[0]
        return Model(
            {BOOLEAN.name: BOOLEAN},
            {name: Class(name, tuple(ordered))},
            plain_class=name,
            display_names={
                event: text for event, text in shown.items() if text and text not in self._attributes
            },
        )

    def _place(self, element: Element) -> Location:
        return self._documents[element.getroottree().getroot()].place(element)

    def _collect(self, container: Element, depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            hint = f"nest at most {MAX_DEPTH} of them."
            raise PrmkbError("the components are nested too deeply", self._place(container), hint)
        for element in _content(container):
            if element.tag in _CONTAINERS:
                self._trees += [self._name(element)] if element.tag == _CONTAINERS[0] else []
                self._collect(element, depth + 1)
            elif element.tag in (*_EVENTS, "define-parameter"):
                known = self._events if element.tag in _EVENTS else self._parameters
                if known.setdefault(name := self._name(element), element) is not element:
                    hint = f"it is also defined at {self._place(known[name])}; rename one of them."
                    raise PrmkbError(f"{name} is defined twice", self._place(element), hint)
            else:
                raise self._unread(element)

    def _name(self, element: Element) -> str:
        if not (name := element.get("name", "").strip()):
            raise PrmkbError(f"<{element.tag!s}> has no name", self._place(element), 'add name="...".')
        return name

    def _unread(self, element: Element) -> PrmkbError:
        named = f" {element.get('name')}" if element.get("name") else ""
        return PrmkbError(f"cannot read <{element.tag!s}>{named}", self._place(element), _READ)

    def _define(self, name: str, definition: Definition, element: Element) -> None:
        self._attributes[name] = Attribute(name, BOOLEAN.name, (definition,), self._place(element))

    def _definition(self, name: str, element: Element) -> Definition:
        if element.tag == "define-house-event" and not _content(element):
            return _chance(0.0)
        (content,) = self._arguments(element, 1)
        if element.tag != "define-basic-event":
            return self._formula(content, name)
        if content.tag == "exponential":
            rate, time = (self._number(each) for each in self._arguments(content, 2))
            if rate >= 0 and time >= 0:
                return Table((), np.array([[math.exp(-rate * time), -math.expm1(-rate * time)]]))
            raise PrmkbError(f"{name} has a negative rate or time", self._place(content), "correct the sign.")
        if not 0 <= (prob := self._number(content)) <= 1:
            raise PrmkbError(
                f"{name} has the probability {prob}", self._place(content), "it must lie in [0, 1]."
            )
        return _chance(prob)

    def _arguments(self, element: Element, exactly: int | None = None) -> list[Element]:
        found = _content(element)
        if not found or exactly not in (None, len(found)):
            named = f" {element.get('name')}" if element.get("name") else ""
            message = f"<{element.tag!s}>{named} holds {len(found)} elements, but needs {exactly or 'some'}"
            raise PrmkbError(message, self._place(element), _READ)
        return found

    def _number(self, element: Element, depth: int = 0) -> float:
        if element.tag in ("system-mission-time", "mission-time"):
            self._check_unit(element)
            return self._time
        if element.tag == "parameter":
            parameter = self._parameters[self._known(element, self._parameters, "parameter")]
            if depth > MAX_DEPTH:
                message = f"{self._name(element)} is defined by itself, or through over {MAX_DEPTH} others"
                raise PrmkbError(message, self._place(parameter), "give one of the parameters a number.")
            self._check_unit(parameter)
            return self._number(self._arguments(parameter, 1)[0], depth + 1)
        if element.tag not in ("float", "int", "bool", "constant"):
            raise self._unread(element)
        text = element.get("value", "").strip()
        try:
            if math.isfinite(number := float({"true": "1", "false": "0"}.get(text, text))):
                return number
        except ValueError:
            pass
        raise PrmkbError(
            f"{text[:50]!r} is not a number", self._place(element), "write it like 0.25 or 1e-5."
        )

    def _check_unit(self, element: Element) -> None:
        if (unit := element.get("unit", "hours")) not in _UNITS:
            raise PrmkbError(f"cannot read the unit {unit!r}", self._place(element), "give times in hours.")

    def _known(self, reference: Element, known: dict[str, Element], kind: str) -> str:
        """A name may have the path of its tree and components before it."""
        name = self._name(reference)
        for spelling in (name, name.rpartition(".")[2]):
            if spelling in known:
                return spelling
        hint = f"define it, or load its file too; {suggest(name, known, f'{kind}s')}"
        raise PrmkbError(f"there is no {kind} {name!r}", self._place(reference), hint)

    def _formula(self, element: Element, gate: str, depth: int = 0) -> Definition:
        tag = str(element.tag)
        if tag in _REFERENCES:
            return Aggregate((self._input(element, gate, depth),), "exists", 1)
        if tag not in _GATES:
            raise self._unread(element)
        if tag == "constant":
            return _chance(float(self._number(element) != 0))
        arguments = self._arguments(element, {"not": 1, "imply": 2}.get(tag))
        inputs = tuple(self._input(each, gate, depth) for each in arguments)
        if len(set(inputs)) < len(inputs) and tag not in ("and", "or", "nand", "nor"):
            raise PrmkbError(f"<{tag}> in {gate} has an input twice", self._place(element), "name each once.")
        if tag in _PLAIN_GATES:
            return Aggregate(tuple(dict.fromkeys(inputs)), *_PLAIN_GATES[tag])
        if tag == "imply":
            return Table(inputs, np.eye(2)[[1, 1, 0, 1]])
        if tag == "iff":  # true where an even number of inputs is false
            odd = Aggregate(inputs, "xor")
            return odd if len(inputs) % 2 else Aggregate((self._part(gate, odd, element),), "forall", 0)
        enough = Aggregate(inputs, "atleast", self._whole_number(element, "min"))
        if tag == "atleast":
            return enough
        too_many = Aggregate(inputs, "atleast", self._whole_number(element, "max") + 1)
        return Table(
            tuple(self._part(gate, each, element) for each in (enough, too_many)), np.eye(2)[[0, 0, 1, 0]]
        )

    def _whole_number(self, element: Element, name: str) -> int:
        if not (text := element.get(name, "").strip()).isdecimal() or len(text) > 9:
            hint = f'give it a whole number, as in {name}="2".'
            raise PrmkbError(f"<{element.tag!s}> has {name}={text[:50]!r}", self._place(element), hint)
        return int(text)

    def _input(self, element: Element, gate: str, depth: int) -> Chain:
        if element.tag in _REFERENCES:
            return Chain((), self._known(element, self._events, "event"), BOOLEAN.name)
        if depth >= MAX_DEPTH:
            raise PrmkbError(
                f"the formula of {gate} is nested too deeply", self._place(element), "name its parts."
            )
        return self._part(gate, self._formula(element, gate, depth + 1), element)

    def _part(self, gate: str, definition: Definition, element: Element) -> Chain:
        """Give a formula within a gate a variable of its own."""
        names = (f"{gate}_part{number}" for number in self._part_numbers[gate])
        name = next(name for name in names if name not in self._attributes and name not in self._events)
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


def _content(element: Element) -> list[Element]:
    return [child for child in element if child.tag not in _REMARKS]


def _chance(prob: float) -> Table:
    return Table((), np.array([[1 - prob, prob]]))
