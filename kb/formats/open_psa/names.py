"""The names of an Open-PSA model: which definition a reference means, as SCRAM decides it."""

from collections import Counter
from collections.abc import Collection

from prmkb.base.frozen import frozen
from prmkb.errors import Location, PrmkbError, listing, suggest
from prmkb.formats.networks.xmltree import Element


@frozen(eq=False)
class Defined:
    """A gate, an event or a parameter."""

    kind: str
    """The tag of a reference to it, such as `basic-event`."""
    name: str
    scope: tuple[str, ...]
    """The fault tree and the components that it stands in."""
    private: bool
    element: Element
    place: Location

    @property
    def path(self) -> str:
        return ".".join((*self.scope, self.name))


class Names:
    """One name space: that of gates and events, or that of parameters."""

    def __init__(self) -> None:
        self._by_path: dict[str, Defined] = {}
        self._public: dict[str, Defined] = {}

    def add(self, new: Defined) -> None:
        other = self._by_path.setdefault(new.path, new)
        if other is new and not new.private:
            other = self._public.setdefault(new.name, new)
        if other is not new:
            hint = f"it is also defined at {other.place}; rename one, or make each private to a component."
            raise PrmkbError(f"{new.name} is defined twice", new.place, hint)

    def titles(self) -> dict[Defined, str]:
        """Return what to call each: its name, or its path if it is private and another has that name too."""
        uses = Counter(each.name for each in self._by_path.values())
        titles = {
            each: each.path if each.private and uses[each.name] > 1 else each.name
            for each in self._by_path.values()
        }
        taken: dict[str, Defined] = {}
        for each, title in titles.items():
            if taken.setdefault(title, each) is not each:
                raise PrmkbError(f"{title} is both a name and a path", each.place, "write no dot in a name.")
        return titles

    def find(self, name: str, kinds: Collection[str], scope: tuple[str, ...], place: Location) -> Defined:
        """Look for a path from `scope`, then for a public name, and last for a whole path."""
        local = self._by_path.get(".".join((*scope, name)))
        found = [each for each in (local, self._public.get(name), self._by_path.get(name)) if each]
        for each in found:
            if each.kind in kinds:
                return each
        if found:
            kind = found[0].kind
            hint = f'refer to it as <{kind} name="{name}"/>.'
            raise PrmkbError(f"{name} is a {kind}, and not a {' or '.join(kinds)}", place, hint)
        what = "parameter" if "parameter" in kinds else "event"
        if paths := [path for path, each in self._by_path.items() if each.name == name.rpartition(".")[2]]:
            hint = f"write the whole path of the one that you mean: {listing(paths)}."
        else:
            hint = f"define it, or load its file too; {suggest(name, self.titles().values(), f'{what}s')}"
        raise PrmkbError(f"there is no {what} {name!r}", place, hint)
