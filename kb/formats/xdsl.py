"""GeNIe's XDSL: chance, deterministic and noisy-MAX nodes, static or with arcs from the step before."""

from pathlib import Path

import numpy as np

from prmkb.errors import PrmkbError, warn
from prmkb.formats.network import Family, Network, refuse_kinds
from prmkb.formats.xmltree import Document, Element, text_of
from prmkb.model.distributions import normalise
from prmkb.model.records import Model, Noisy, Table


def read_xdsl(path: Path) -> Model:
    return Reader(path).model()


class Reader:
    def __init__(self, path: Path) -> None:
        self._document, self._network = Document(path, "smile", "XDSL"), Network(path)
        self._place = self._document.place
        root = self._document.root
        self._nodes = list(self._document.only(root, "nodes"))
        self._transitions = root.findall("dynamic/*")

    def model(self) -> Model:
        self._check_kinds()
        for node in self._nodes:
            states = [state.get("id", "") for state in node.iterfind("state")]
            if "" in states:
                raise PrmkbError(f"a state of {_id(node)} has no id", self._place(node))
            notes = {_id(each): text_of(each) for each in node.iterfind("property")}
            static = bool(self._transitions) and node.get("dynamic") is None
            self._network.declare(_id(node), states, self._place(node), notes, static)
        for node in self._nodes:
            self._define(node)
        by_id = {_id(node): node for node in self._nodes}
        for node in self._transitions:
            self._define_transition(node, by_id.get(_id(node), node))
        if not self._transitions and (plate := [node for node in self._nodes if node.get("dynamic")]):
            message = "the temporal plate has no arc between steps, so it is read as a single step"
            warn(message, self._place(plate[0]))
        return self._network.model(_id(self._document.root))

    def _check_kinds(self) -> None:
        kinds = []
        for node in self._nodes:
            if node.tag not in ("cpt", "deterministic", "noisymax"):
                kinds.append((node, str(node.tag)))
            elif (role := node.get("dynamic", "plate")) != "plate":
                kinds.append((node, role))
        for node in self._transitions:
            if node.tag not in ("cpt", "deterministic") or node.get("order") != "1":
                kinds.append((node, f"temporal {node.tag!s} of order {node.get('order')}"))
        refuse_kinds((_id(node), kind, self._place(node)) for node, kind in kinds)

    def _define(self, node: Element) -> None:
        names, place = [_id(node), *_words(node, "parents")], self._place(node)
        if node.tag == "noisymax":
            child, *parents = self._network.find(names, place)
            family = Family(child, parents, place)
            self._network.define(family, self._noisy(node, family))
        else:
            family = self._network.family(names, place)
            self._network.define(family, self._table(node, family))
        if family.child.static and (changing := [each.name for each in family.parents if not each.static]):
            message = (
                f"{family.child.name} is outside the temporal plate, but its parent {changing[0]} is in it"
            )
            raise PrmkbError(message, place, "move it into the plate.")

    def _define_transition(self, node: Element, first: Element) -> None:
        """The node lists only its parents at the step before, which follow those that `first` has."""
        place, previous = self._place(node), _words(node, "parents")
        if not previous:
            raise PrmkbError(f"the table of {_id(node)} for later steps has no parents", place)
        for variable in self._network.find([_id(node)], place) + self._network.find(previous, place):
            if variable.static:
                message = f"{variable.name} has an arc between steps, but is outside the temporal plate"
                raise PrmkbError(message, place, 'mark it dynamic="plate".')
        family = self._network.family([_id(node), *_words(first, "parents")], place, previous)
        self._network.define_transition(family, self._table(node, family))

    def _table(self, node: Element, family: Family) -> Table:
        content = self._document.only(node, "probabilities" if node.tag == "cpt" else "resultingstates")
        words, place, child = text_of(content).split(), self._place(content), family.child
        if node.tag == "cpt":
            return family.table(family.values(words, family.rows, place), place)
        if len(words) != family.rows:
            message = f"{child.name} has {len(words):,} resulting states, not {family.rows:,}"
            raise PrmkbError(message, place, "give one for each combination of its parents' states.")
        probs = np.zeros((family.rows, child.size))
        probs[np.arange(family.rows), [child.position(word, child.name, place) for word in words]] = 1
        return Table(family.chains, probs)

    def _noisy(self, node: Element, family: Family) -> Table | Noisy:
        """The file lists each parent's rows in order of strength, and the record in order of state."""
        content = self._document.only(node, "parameters")
        name, place, strengths = family.child.name, self._place(content), _words(node, "strengths")
        rows: list[int] = []
        names: list[str] = []
        for parent in family.parents:
            start, states = len(rows), [str(state) for state in range(parent.size)]
            ranks = {state: rank for rank, state in enumerate(strengths[start : start + parent.size])}
            if ranks.keys() != set(states):
                message = f"the strengths of {name} do not put the states of {parent.name} in an order"
                raise PrmkbError(message, family.place, f"list each of 0 to {parent.size - 1} once.")
            rows += [start + ranks[state] for state in states]
            names += [f"{name} given {parent.name} = {label}" for label in parent.type.labels]
        if len(strengths) > len(rows):
            raise PrmkbError(f"{name} has {len(strengths):,} strengths, not {len(rows):,}", family.place)
        values = family.values(text_of(content).split(), len(rows) + 1, place)[[*rows, len(rows)]]
        probs = normalise(values, lambda row: ([*names, f"the leak of {name}"][row], place))
        return Noisy(family.chains, probs, strongest_first=True) if rows else Table((), probs)


def _id(element: Element) -> str:
    return element.get("id", "")


def _words(node: Element, tag: str) -> list[str]:
    return [word for child in node.iterchildren(tag) for word in text_of(child).split()]
