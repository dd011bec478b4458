"""The boolean variables of a model so far, and the formulas that define them."""

import graphlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from prmkb.errors import PrmkbError, listing
from prmkb.formats.networks.xmltree import Element
from prmkb.formats.open_psa.expressions import Expressions
from prmkb.formats.open_psa.files import EVENTS, MAX_DEPTH, Files
from prmkb.formats.open_psa.names import Names
from prmkb.model.records import Aggregate, Attribute, Chain, Definition, Function, Table
from prmkb.model.types import BOOLEAN

MAX_VARIABLES = 1_000_000
_REFERENCES = ("event", *EVENTS)
_PLAIN_GATES: dict[str, tuple[Function, int | None]] = {
    "and": ("forall", 1),
    "or": ("exists", 1),
    "not": ("forall", 0),
    "nor": ("forall", 0),
    "nand": ("exists", 0),
    "xor": ("xor", None),
}
_GATES = (*_PLAIN_GATES, "atleast", "cardinality", "iff", "imply", "constant")


class Owner(NamedTuple):
    """What a formula stands in. Its parts are named after that."""

    name: str
    scope: tuple[str, ...] = ()


def chain(name: str) -> Chain:
    return Chain((), name, BOOLEAN.name)


def chance(prob: float) -> Table:
    return Table((), np.array([[1 - prob, prob]]))


def any_of(names: Iterable[str]) -> Definition:
    inputs = tuple(map(chain, dict.fromkeys(names)))
    return Aggregate(inputs, "exists", 1) if inputs else chance(0.0)


def all_of(names: Iterable[str]) -> Definition:
    inputs = tuple(map(chain, dict.fromkeys(names)))
    return Aggregate(inputs, "forall", 1) if inputs else chance(1.0)


def _truth_table(inputs: tuple[Chain, ...], values: list[bool]) -> Table:
    """Return the table that has one of `values` for each combination of the inputs, the last fastest."""
    return Table(inputs, np.array([[not value, value] for value in values], float))


class Gates:
    def __init__(self, files: Files, events: Names, expressions: Expressions) -> None:
        self._files, self._events, self._expressions = files, events, expressions
        self.titles = events.titles()
        """The name of the variable of each gate and event."""
        self.attributes: dict[str, Attribute] = {}
        self._taken = set(self.titles.values())
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))

    def define(self, name: str, definition: Definition, element: Element) -> str:
        if len(self.attributes) >= MAX_VARIABLES:
            message = f"this brings the model to over {MAX_VARIABLES:,} variables"
            raise self._files.error(element, message, "split the model.")
        self.attributes[name] = Attribute(name, BOOLEAN.name, (definition,), self._files.place(element))
        return name

    def definition(self, name: str) -> Definition:
        return self.attributes[name].definitions[0]

    def inputs(self, name: str) -> list[str]:
        return [each.attribute for each in self.definition(name).parents]

    def reserve(self, *choices: str) -> str:
        """Take the first of some names that is free, or else the last with a number."""
        for name in choices:
            if name not in self._taken:
                self._taken.add(name)
                return name
        return self.numbered(f"{choices[-1]}_")

    def numbered(self, stem: str) -> str:
        """Take the next free name that is a stem with a number."""
        names = (f"{stem}{number}" for number in self._numbers[stem])
        return self.reserve(next(name for name in names if name not in self._taken))

    def part(self, whole: str, definition: Definition, element: Element) -> str:
        """Give something within a gate or a sequence a variable of its own."""
        return self.define(self.numbered(f"{whole}_part"), definition, element)

    def variable(self, element: Element, owner: Owner, depth: int = 0) -> str:
        """Return the variable that a reference names, or a new one for a formula."""
        files = self._files
        if element.tag in _REFERENCES:
            files.arguments(element, 0)
            kind = element.get("type") if element.tag == "event" else str(element.tag)
            kinds = [kind] if kind else EVENTS
            event = self._events.find(files.name(element), kinds, owner.scope, files.place(element))
            return self.titles[event]
        if depth >= MAX_DEPTH:
            raise files.error(element, f"the formula of {owner.name} is nested too deeply", "name its parts.")
        return self.part(owner.name, self.formula(element, owner, depth + 1), element)

    def formula(self, element: Element, owner: Owner, depth: int = 0) -> Definition:
        tag = str(element.tag)
        if tag in _REFERENCES:
            return any_of([self.variable(element, owner, depth)])
        if tag not in _GATES:
            raise self._files.unread(element, "an event or a formula")
        if tag == "constant":
            return chance(self._expressions.value(element))
        arguments = self._files.arguments(element, *{"not": [1], "imply": [2]}.get(tag, []))
        inputs = tuple(chain(self.variable(each, owner, depth)) for each in arguments)
        if len(set(inputs)) < len(inputs) and tag not in ("and", "or", "nand", "nor"):
            raise self._files.error(element, f"<{tag}> in {owner.name} has an input twice", "name each once.")
        if tag in _PLAIN_GATES:
            return Aggregate(tuple(dict.fromkeys(inputs)), *_PLAIN_GATES[tag])
        if tag == "imply":
            return _truth_table(inputs, [True, True, False, True])
        if tag == "iff":  # true where an even number of inputs is false
            odd = Aggregate(inputs, "xor")
            if len(inputs) % 2:
                return odd
            return Aggregate((chain(self.part(owner.name, odd, element)),), "forall", 0)
        return self._threshold(element, owner, inputs)

    def _threshold(self, element: Element, owner: Owner, inputs: tuple[Chain, ...]) -> Definition:
        least = self._files.whole_number(element, "min")
        most = self._files.whole_number(element, "max") if element.tag == "cardinality" else len(inputs)
        if least > min(most, len(inputs)):
            limit = f"its {len(inputs)} inputs" if least > len(inputs) else f"max={most}"
            message = f"<{element.tag!s}> in {owner.name} can never hold: min={least} is above {limit}"
            raise self._files.error(element, message, "correct the numbers, or add the missing inputs.")
        enough = Aggregate(inputs, "atleast", least)
        if element.tag == "atleast":
            return enough
        too_many = Aggregate(inputs, "atleast", most + 1)
        parts = tuple(chain(self.part(owner.name, each, element)) for each in (enough, too_many))
        return _truth_table(parts, [False, False, True, False])

    def refuse_cycles(self) -> None:
        try:
            graphlib.TopologicalSorter({name: self.inputs(name) for name in self.attributes}).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][:-1]
            message = f"these gates form a cycle: {listing(cycle)}"
            raise PrmkbError(
                message, self.attributes[cycle[0]].place, "remove one of their inputs."
            ) from None
