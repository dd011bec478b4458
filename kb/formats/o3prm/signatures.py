"""What each class and interface has: its ancestors, and its members with their types.

Tables come later, because a chain may lead into any class, even one that is declared further down.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from prmkb.errors import Location, PrmkbError, suggest
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.modules import Module
from prmkb.formats.o3prm.namespaces import Namespace
from prmkb.formats.o3prm.numbers import parameter_value
from prmkb.formats.o3prm.problems import gather, parents_first
from prmkb.formats.o3prm.type_declarations import Types
from prmkb.model import limits
from prmkb.model.influence_diagrams import UTILITY
from prmkb.model.records import Attribute, Parameter, Slot

Member = Attribute | Slot | Parameter | syntax.Factor
Kind = TypeVar("Kind", Attribute, Slot, Parameter)


@dataclass
class Signature:
    name: str
    declaration: syntax.Class
    parent: str | None
    ancestors: tuple[str, ...]
    members: dict[str, Member] = field(default_factory=dict)
    """Inherited ones first. The attributes have no definitions yet, and the factors are as written."""

    def is_a(self, name: str) -> bool:
        return name == self.name or name in self.ancestors

    def all(self, kind: type[Kind]) -> tuple[Kind, ...]:
        return tuple(member for member in self.members.values() if isinstance(member, kind))

    def get(self, kind: type[Kind], name: str, place: Location) -> Kind:
        member = self.members.get(name)
        if isinstance(member, kind):
            return member
        word = kind.__name__.lower()
        hint = suggest(name, [other.name for other in self.all(kind)], f"{word}s")
        if member is not None:
            hint = f"{name} is {_describe(member)}."
        raise PrmkbError(f"{self.name} has no {word} {name!r}", place, hint)


class Signatures:
    """All classes and interfaces. In `by_name`, each comes after its ancestors."""

    def __init__(self, modules: Sequence[Module], types: Types) -> None:
        self.types = types
        self.names = Namespace(modules, syntax.Class, "classes")
        self.by_name: dict[str, Signature] = {}
        declarations = self.names.declarations
        bases = dict(zip(declarations, gather(self._bases, declarations.values()), strict=True))
        for name in parents_first(bases, "classes", lambda name: declarations[name].place):
            self._add(name, declarations[name], bases[name])
        gather(self._fill, self.by_name.values())
        gather(self._check_interfaces, self.by_name.values())

    @cached_property
    def reads_prev(self) -> bool:
        """Whether a class reads the step before. Unlike `Model.temporal`, it is known before the tables
        are."""
        return any(
            chain.names[0] == "prev" and len(chain.names) > 1
            for owner in self.by_name.values()
            if not isinstance(owner.members.get("prev"), Slot)
            for chain in syntax.chains_in(owner.declaration.members)
        )

    def _bases(self, declaration: syntax.Class) -> list[str]:
        """Return the parent, if any, and then the interfaces that `declaration` names."""
        name, interface, parent, implements, _, place = declaration
        if interface and implements:
            raise PrmkbError(
                f"interface {name} cannot implement anything", place, "it may extend one interface."
            )
        wanted = ([(parent, interface)] if parent else []) + [(base, True) for base in implements]
        bases = []
        for written, must_be_interface in wanted:
            bases.append(self.names.resolve(written, place))
            if self.names.declarations[bases[-1]].interface != must_be_interface:
                message = (
                    f"{name} needs {'an interface' if must_be_interface else 'a class'} in place of {written}"
                )
                hint = "a class extends a class and implements interfaces; an interface extends an interface."
                raise PrmkbError(message, place, hint)
        return bases

    def _add(self, name: str, declaration: syntax.Class, bases: list[str]) -> None:
        inherited = [ancestor for base in bases for ancestor in self.by_name[base].ancestors]
        ancestors = tuple(dict.fromkeys(bases + inherited))
        limits.ANCESTORS.check(len(ancestors), name, declaration.place)
        self.by_name[name] = Signature(name, declaration, bases[0] if declaration.parent else None, ancestors)

    def _fill(self, owner: Signature) -> None:
        inherited = self.by_name[owner.parent].members if owner.parent else {}
        owner.members.update(inherited)
        seen: dict[str, syntax.Member] = {}

        def declare(written: syntax.Member) -> None:
            if (first := seen.setdefault(written.name, written)) is not written:
                message = f"{owner.name}.{written.name} is declared twice"
                raise PrmkbError(message, written.place, f"the first is at {first.place}.")
            member = self._member(owner, written)
            if written.name in inherited:
                self._check_overload(owner, member, inherited[written.name], written.place)
            owner.members[written.name] = member

        gather(declare, owner.declaration.members)

    def _member(self, owner: Signature, written: syntax.Member) -> Member:
        name, place = written.name, written.place
        if isinstance(written, syntax.Reference):
            return self._reference(owner, written)
        if owner.declaration.interface and not _is_declaration(written):
            message = f"interface {owner.name} cannot define {name}"
            raise PrmkbError(
                message, place, "an interface lists only types and names: boolean on; Room room;"
            )
        if isinstance(written, syntax.Factor):
            return written
        if isinstance(written, syntax.Parameter):
            default = parameter_value(written.default, name, written.kind, place) if written.default else None
            return Parameter(name, written.kind, default, written.aggregate)
        if isinstance(written, syntax.Numeric):  # its rows are counted once its inputs are resolved
            type_ = self.types.add_numeric(written.family, 1)
        elif isinstance(written.type, syntax.Domain):
            type_ = self.types.add_inline(f"{owner.name}.{name}", written.type, place)
        elif written.type == "utility" and not self.types.names.matches(written.type):
            type_ = self.types.records.setdefault(UTILITY.name, UTILITY).name
        else:
            type_ = self.types.names.resolve(written.type, place)
        return Attribute(name, type_, (), place, static=written.static)

    def _reference(self, owner: Signature, written: syntax.Reference) -> Attribute | Slot:
        name, target, multiple, inverse, place = written
        types, classes = self.types.names.matches(target), self.names.matches(target)
        if not multiple and not inverse:
            # A name that both a type and a class have gives a slot. In an interface it gives an
            # attribute, unless only the class matches exactly.
            prefers_type = owner.declaration.interface and (types == [target] or classes != [target])
            if types and (prefers_type or not classes):
                return Attribute(name, self.types.names.resolve(target, place), (), place)
            if not classes:
                known = [*self.types.names.declarations, *self.names.declarations]
                hint = suggest(target, known, "types and classes")
                raise PrmkbError(f"there is no type or class {target!r}", place, hint)
        if types and not classes:
            fault = "is an array of a type" if multiple else "is an attribute, and cannot be an inverse"
            hint = "a slot refers to a class; an attribute is written like: boolean on { [0.1, 0.9] };"
            raise PrmkbError(f"{owner.name}.{name} {fault}", place, hint)
        return Slot(name, self.names.resolve(target, place), multiple, inverse)

    def _fits(self, member: Member, required: Member) -> bool:
        """Return whether `member` can be used wherever `required` can."""
        match member, required:
            case Attribute(type=own, static=static), Attribute(type=wanted, static=wanted_static):
                return static == wanted_static and wanted in self.types.lineage(own)
            case Slot() as slot, Slot(target=wanted, multiple=multiple, inverse=inverse):
                filled_alike = inverse in (None, slot.inverse)
                return slot.multiple == multiple and filled_alike and self.by_name[slot.target].is_a(wanted)
            case syntax.Factor(), syntax.Factor():
                return True
            case Parameter(kind=kind), Parameter(kind=wanted_kind):
                return kind == wanted_kind
        return False

    def _check_overload(self, owner: Signature, member: Member, inherited: Member, place: Location) -> None:
        name = f"{owner.name}.{member.name}"
        becomes_inverse = (
            isinstance(member, Slot) and isinstance(inherited, Slot) and member.inverse != inherited.inverse
        )
        if becomes_inverse or not self._fits(member, inherited):
            message = f"{name} is {_describe(member)}, and cannot overload {_describe(inherited)}"
            hint = "keep the kind of member, and any 'static' or 'inverse'. Its type may narrow to a subtype."
            raise PrmkbError(message, place, hint)
        if isinstance(member, Slot) and member == inherited:
            raise PrmkbError(
                f"{name} repeats an inherited slot", place, "remove it, or narrow it to a subtype."
            )

    def _check_interfaces(self, owner: Signature) -> None:
        places = {member.name: member.place for member in owner.declaration.members}
        interfaces = [
            self.by_name[name] for name in owner.ancestors if self.names.declarations[name].interface
        ]
        for interface in interfaces:
            for written in interface.declaration.members:
                name = written.name
                member, required = owner.members.get(name), interface.members[name]
                if member is None or not self._fits(member, required):
                    fault = f"lacks {name}" if member is None else f"has {name} as {_describe(member)}"
                    hint = f"{interface.name} requires {name} to be {_describe(required)}, or of a subtype."
                    message = f"{owner.name} implements {interface.name}, but {fault}"
                    raise PrmkbError(message, places.get(name, owner.declaration.place), hint)


def _is_declaration(written: syntax.Member) -> bool:
    """Return whether `written` gives only an attribute's name, a named type and perhaps `static`."""
    return isinstance(written, syntax.Attribute) and isinstance(written.type, str) and not written.tables


def _describe(member: Member) -> str:
    if isinstance(member, Attribute):
        return f"{'a static' if member.static else 'an'} attribute of type {member.type}"
    if isinstance(member, Slot):
        inverse = f", the inverse of {member.inverse}" if member.inverse else ""
        return f"a {'multiple' if member.multiple else 'single'} slot of {member.target}{inverse}"
    return "a factor" if isinstance(member, syntax.Factor) else f"a parameter of type {member.kind}"
