"""Checking a system statement by statement. An array stays one range of instance numbers throughout."""

from collections.abc import Mapping
from typing import NamedTuple

from prmkb.errors import Location, PrmkbError, suggest
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.numbers import parameter_value
from prmkb.formats.o3prm.parameter_values import Setting, check_settings
from prmkb.formats.o3prm.problems import gather
from prmkb.formats.o3prm.signatures import Signature, Signatures
from prmkb.model import limits
from prmkb.model.records import Class, Parameter, Slot


class Group(NamedTuple):
    """The instances that one statement declares, numbered through the whole system."""

    name: str
    owner: Signature
    numbers: range
    is_array: bool
    arguments: dict[str, float]
    place: Location


class Links(NamedTuple):
    """Each of `sources` has all of `targets` in its `slot`."""

    sources: range
    slot: str
    targets: range
    place: Location


class CheckedSystem:
    def __init__(self, written: syntax.System, signatures: Signatures, classes: Mapping[str, Class]) -> None:
        self._name, self.place = written.name, written.place
        self._signatures = signatures
        self._instances = self._links = 0
        self._assigned: dict[tuple[str, str], dict[int | None, Location]] = {}
        self.groups: dict[str, Group] = {}
        gather(self._declare, [each for each in written.statements if isinstance(each, syntax.Instance)])
        self.links = gather(
            self._assign, [each for each in written.statements if isinstance(each, syntax.Assignment)]
        )
        self._check_tables(classes)

    def _declare(self, written: syntax.Instance) -> None:
        name, class_name, size, _, place = written
        owner = self._signatures.by_name[self._signatures.names.resolve(class_name, place)]
        if owner.declaration.interface:
            message = f"{name} cannot be an instance of the interface {owner.name}"
            raise PrmkbError(message, place, "use a class that implements it.")
        if name in self.groups:
            raise PrmkbError(
                f"instance {name} is declared twice", place, f"the first is at {self.groups[name].place}."
            )
        if size is not None and size < 1:
            raise PrmkbError(f"array {name} has size {size}", place, "an array has at least one element.")
        numbers = range(self._instances, self._instances + (size or 1))
        limits.INSTANCES.check(numbers.stop, f"system {self._name}", place)
        self._instances = numbers.stop
        self.groups[name] = Group(name, owner, numbers, size is not None, _arguments(written, owner), place)

    def _assign(self, written: syntax.Assignment) -> Links:
        place = written.place
        source, sources = self._select(written.source, place)
        target, targets = self._select(written.target, place)
        slot = source.owner.get(Slot, written.slot, place)
        if slot.inverse:
            message = f"{written.source}.{slot.name} is an inverse slot, and cannot be assigned"
            raise PrmkbError(message, place, f"set {written.target}.{slot.inverse} instead.")
        if not target.owner.is_a(slot.target):
            message = (
                f"{written.source}.{slot.name} cannot hold {written.target}, of class {target.owner.name}"
            )
            raise PrmkbError(
                message, place, f"the slot takes {slot.target}, and what extends or implements it."
            )
        if not slot.multiple:
            self._check_single(written, target)
        links = self._links + len(sources) * len(targets)
        limits.LINKS.check(links, f"system {self._name}", place)
        self._links = links
        return Links(sources, slot.name, targets, place)

    def _select(self, selection: syntax.Selection, place: Location) -> tuple[Group, range]:
        name, element = selection
        if name not in self.groups:
            raise PrmkbError(f"there is no instance {name!r}", place, suggest(name, self.groups, "instances"))
        group = self.groups[name]
        if element is None:
            return group, group.numbers
        if not group.is_array:
            raise PrmkbError(
                f"there is no {selection}, as {name} is not an array", place, "leave out the index."
            )
        if not 0 <= element < len(group.numbers):
            hint = f"the array runs from {name}[0] to {name}[{len(group.numbers) - 1}]."
            raise PrmkbError(f"the index of {selection} is out of range", place, hint)
        return group, group.numbers[element : element + 1]

    def _check_single(self, written: syntax.Assignment, target: Group) -> None:
        (name, element), place = written.source, written.place
        slot = f"the single slot {written.source}.{written.slot}"
        if written.adds:
            raise PrmkbError(f"+= cannot add to {slot}", place, "set it with =, or declare the slot with [].")
        if target.is_array and written.target.element is None:
            message = f"the whole array {target.name} cannot go into {slot}"
            raise PrmkbError(message, place, f"choose an element, such as {target.name}[0].")
        # The key None stands for every element.
        earlier = self._assigned.setdefault((name, written.slot), {})
        if element is None:
            clash = next(iter(earlier.values()), None)
        else:
            clash = earlier.get(element) or earlier.get(None)
        if clash:
            raise PrmkbError(f"{slot} is set twice", place, f"it is first set at {clash}.")
        earlier[element] = place

    def _check_tables(self, classes: Mapping[str, Class]) -> None:
        settings: dict[str, list[Setting]] = {}
        for name, owner, _, _, arguments, place in self.groups.values():
            if arguments:
                defaults = {
                    p.name: p.default for p in classes[owner.name].parameters if p.default is not None
                }
                settings.setdefault(owner.name, []).append(Setting(name, defaults | arguments, place))
        for class_name, used in settings.items():
            for attribute in classes[class_name].attributes:
                for definition in attribute.all_definitions:
                    check_settings(definition, attribute.name, used)


def _arguments(written: syntax.Instance, owner: Signature) -> dict[str, float]:
    arguments: dict[str, float] = {}
    for name, text in written.arguments:
        if name in arguments:
            raise PrmkbError(f"{written.name} sets parameter {name} twice", written.place, "keep one value.")
        parameter = owner.get(Parameter, name, written.place)
        if parameter.aggregate:
            raise PrmkbError(f"{name} is an aggregate, and cannot be set", written.place, "leave it out.")
        arguments[name] = parameter_value(text, name, parameter.kind, written.place)
    return arguments
