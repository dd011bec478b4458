"""The types of a model: their labels, and how subtypes map onto their ancestors."""

from collections import Counter
from collections.abc import Sequence

from prmkb.errors import Location, PrmkbError, listing, suggest
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.modules import Module
from prmkb.formats.o3prm.namespaces import Namespace
from prmkb.formats.o3prm.numbers import integer, real
from prmkb.formats.o3prm.problems import gather, parents_first
from prmkb.model import limits
from prmkb.model.bins import interval_labels
from prmkb.model.records import DensityFamily, Type
from prmkb.model.types import state_of

BOOLEAN = syntax.Type("boolean", syntax.Domain("labels", ["false", "true"]), Location("<built in>"))
OPEN_ENDS = ("-inf", "inf", "+inf")


class Types:
    def __init__(self, modules: Sequence[Module]) -> None:
        self.names = Namespace([Module(syntax.File([], [BOOLEAN])), *modules], syntax.Type, "types")
        self.records: dict[str, Type] = {}
        self._positions: dict[str, dict[str, int]] = {}
        self._int_values = 0
        declarations = self.names.declarations
        parents = dict(zip(declarations, gather(self._parents, declarations.values()), strict=True))
        for name in parents_first(parents, "types", lambda name: declarations[name].place):
            _, values, place = declarations[name]
            if isinstance(values, syntax.Domain):
                self._add(self._from_domain(name, values, place), place)
            else:
                self._add(self._subtype(name, parents[name][0], values.pairs, place), place)

    def add_inline(self, name: str, domain: syntax.Domain, place: Location) -> str:
        """Add a type that no other declaration can name, and return the name it got."""
        # A class may be named like a module, so `Class.attribute` can be taken already.
        while name in self.records:
            name += "'"
        self._add(self._from_domain(name, domain, place), place)
        return name

    def add_numeric(self, family: DensityFamily, rows: int) -> str:
        """Add the type of a numeric attribute whose density has so many rows, and return its name."""
        from prmkb.model.densities import numeric_type

        type_ = numeric_type(family, rows)
        return self.records.setdefault(type_.name, type_).name

    def lineage(self, name: str) -> list[str]:
        """Return a type and then its ancestors, nearest first."""
        names = [name]
        while parent := self.records[names[-1]].parent:
            names.append(parent)
        return names

    def position(self, name: str, label: str, subject: str, place: Location) -> int:
        """Return the position of `label` in type `name`. `subject` is what an error says lacks it."""
        if label in self._positions[name]:
            return self._positions[name][label]
        kind = self.records[name]
        hint = suggest(label, kind.labels, "labels")
        if kind.kind == "real":
            if (state := state_of(kind, label)) is not None:
                return state
            hint = f"name an interval by a number in it. They are {listing(kind.labels)}."
        elif owners := [ancestor for ancestor in self.lineage(name) if label in self._positions[ancestor]]:
            hint = f"that is a label of its ancestor {owners[0]}, so it needs a cast: ({owners[0]})name."
        raise PrmkbError(f"{subject} has no label {label!r}", place, hint)

    def _parents(self, declaration: syntax.Type) -> list[str]:
        _, values, place = declaration
        return [self.names.resolve(values.parent, place)] if isinstance(values, syntax.Extension) else []

    def _add(self, type_: Type, place: Location) -> None:
        positions = {label: position for position, label in enumerate(type_.labels)}
        if len(positions) < len(type_.labels):
            [(label, _)] = Counter(type_.labels).most_common(1)
            raise PrmkbError(f"type {type_.name} has the label {label} twice", place, "labels must differ.")
        if len(positions) < 2:
            hint = "write at least labels(a, b), int(0, 1) with the lower end first, or real(0, 1, 2)."
            raise PrmkbError(f"type {type_.name} has fewer than two values", place, hint)
        self.records[type_.name] = type_
        self._positions[type_.name] = positions

    def _subtype(self, name: str, parent: str, pairs: list[tuple[str, str]], place: Location) -> Type:
        if self.records[parent].kind != "labels":
            message = f"type {name} extends {parent}, which is numeric"
            raise PrmkbError(message, place, "only a type with labels can be extended.")
        limits.ANCESTORS.check(len(self.lineage(parent)), f"type {name}", place)
        states = tuple(self.position(parent, label, f"type {parent}", place) for _, label in pairs)
        return Type(name, tuple(label for label, _ in pairs), parent=parent, parent_states=states)

    def _from_domain(self, name: str, domain: syntax.Domain, place: Location) -> Type:
        if domain.kind == "labels":
            return Type(name, tuple(domain.items))
        if domain.kind == "real":
            return _intervals(name, domain.items, place)
        if len(domain.items) != 2:
            raise PrmkbError(f"type {name} needs exactly two ends", place, "int(0, 3) means 0, 1, 2 and 3.")
        low, high = (integer(item, f"an end of type {name}", place) for item in domain.items)
        self._int_values += max(high - low + 1, 0)
        limits.LABELS.check(self._int_values, f"with type {name}, the model", place)
        return Type(name, tuple(map(str, range(low, high + 1))), "int")


def _intervals(name: str, items: list[str], place: Location) -> Type:
    # Adding zero turns -0.0 into 0.0.
    bounds = sorted(
        float(item) if item in OPEN_ENDS else real(item, f"a bound of type {name}", place) + 0.0
        for item in items
    )
    if len(set(bounds)) < len(bounds):
        raise PrmkbError(f"type {name} has a bound twice", place, "an interval cannot be empty.")
    return Type(name, tuple(interval_labels(bounds)), "real", tuple(bounds))
