"""What the names in a table or an aggregate mean, seen from the class that wrote it."""

from collections.abc import Sequence
from dataclasses import replace

from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.decision_tables import check_readable
from prmkb.formats.o3prm.signatures import Signature, Signatures
from prmkb.model.records import Attribute, Chain, Parameter, Slot

_ONE_VALUE = "a formula reads a parameter through single slots only."
_ONE_INSTANCE = "`per` is followed by single slots, or by the word `instance`."


@frozen
class Scope:
    signatures: Signatures
    owner: Signature

    def chain(self, written: syntax.Chain, multiple: bool) -> Chain:
        """Resolve a parent or an input. It may pass through multiple slots only if `multiple`."""
        (*slots, name), cast, place = written
        types = self.signatures.types
        if previous := self.looks_back(written):
            slots = slots[1:]
        attribute = self._follow(slots, multiple, str(written), place).get(Attribute, name, place)
        check_readable(attribute, written)
        if types.records[attribute.type].is_numeric:
            hint = "read its parents instead, or give it intervals, as in real(0, 10, 20), and a table."
            raise PrmkbError(f"{written} is a numeric attribute, on which nothing can depend", place, hint)
        if previous and attribute.static:
            hint = f"it has one value for all time; write {str(written).removeprefix('prev.')}."
            raise PrmkbError(f"{written} reads the static attribute {name} at the step before", place, hint)
        type_ = attribute.type
        if cast is not None:
            lineage = types.lineage(type_)
            type_ = types.names.resolve(cast, place)
            if type_ not in lineage:
                hint = f"a cast leads to the attribute's own type or an ancestor: {', '.join(lineage)}."
                raise PrmkbError(f"cannot cast {name} from {lineage[0]} to {type_}", place, hint)
        return Chain(tuple(slots), name, type_, previous)

    def looks_back(self, written: syntax.Chain) -> bool:
        """Say whether a chain starts with the keyword `prev`. A slot of that name hides the keyword."""
        starts_with_prev = written.names[0] == "prev" and len(written.names) > 1
        return starts_with_prev and not isinstance(self.owner.members.get("prev"), Slot)

    def reached(self, chain: Chain, place: Location) -> Attribute:
        """Return the declaration of the attribute at the end of `chain`."""
        return self._follow(chain.slots, True, str(chain), place).get(Attribute, chain.attribute, place)

    def is_multiple(self, chain: Chain) -> bool:
        """Say whether a chain may reach several instances."""
        reached = self.owner
        for name in chain.slots:
            slot = reached.members[name]
            assert isinstance(slot, Slot)
            if slot.multiple:
                return True
            reached = self.signatures.by_name[slot.target]
        return False

    def parameter(self, path: str, place: Location) -> Parameter:
        """Return a parameter of the class, or for `slot.p` that of the slot's class under this name."""
        *slots, name = path.split(".")
        found = self._follow(slots, False, path, place, _ONE_VALUE).get(Parameter, name, place)
        return replace(found, name=path, aggregate=None)

    def default(self, path: str, place: Location) -> float:
        """Return the default of a parameter that a formula reads."""
        if (default := self.parameter(path, place).default) is None:
            hint = f"give it a default, as in: param real {path.rpartition('.')[2]} default 0;"
            raise PrmkbError(f"a formula reads {path}, which may be blank", place, hint)
        return default

    def at(self, slots: Sequence[str], place: Location, single: bool = False) -> "Scope":
        """Return the scope of the class that some slots lead to."""
        hint = "follow single slots, or read an aggregate such as: param real low = min(rows.amount);"
        return Scope(self.signatures, self._follow(slots, not single, ".".join(slots), place, hint))

    def is_number(self, name: str, place: Location) -> bool:
        """Say whether a member is a parameter, or an attribute whose findings have measurements."""
        if isinstance(self.owner.members.get(name), Parameter):
            return True
        return bool(self.signatures.types.records[self.owner.get(Attribute, name, place).type].intervals)

    def per(self, path: str, place: Location) -> tuple[str, ...]:
        """Return the slots that lead to the instance of `per path`. There are none for `per instance`."""
        if path == "instance" and path not in self.owner.members:
            return ()
        self._follow(slots := path.split("."), False, f"per {path}", place, _ONE_INSTANCE)
        return tuple(slots)

    def _follow(
        self, slots: Sequence[str], multiple: bool, written: str, place: Location, hint: str = ""
    ) -> Signature:
        reached = self.owner
        for name in slots:
            if name == "prev" and not isinstance(reached.members.get(name), Slot):
                raise _misplaced_prev(written, place)
            slot = reached.get(Slot, name, place)
            if slot.multiple and not multiple:
                message = f"a table cannot read {written}, because {name} is a multiple slot"
                hint = hint or f"read an aggregate of it, such as: boolean any = exists({written}, LABEL);"
                raise PrmkbError(message, place, hint)
            reached = self.signatures.by_name[slot.target]
        return reached


def _misplaced_prev(written: str, place: Location) -> PrmkbError:
    if written.startswith("prev.prev."):
        hint = (
            "carry the value forward in an attribute of its own, and read prev.earlier: "
            "boolean earlier dependson prev.x { false: 1, 0; true: 0, 1; } initially { [1, 0] };"
        )
        return PrmkbError(f"{written} goes back more than one step", place, hint)
    hint = "it stands once, at the start of a chain that ends in an attribute: prev.town.epidemic."
    return PrmkbError(f"'prev' is misplaced in {written}", place, hint)
