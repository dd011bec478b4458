"""GeNIe's XDSL: chance, deterministic, noisy-MAX, decision and utility nodes, and arcs between steps."""

import math

from prmkb.base.arrays import Floats
from prmkb.errors import Location, PrmkbError, warn
from prmkb.formats.networks.flat_families import Family
from prmkb.formats.networks.flat_network import Network
from prmkb.formats.networks.node_kinds import leave_out, refuse_kinds
from prmkb.formats.networks.states import States, intervals, numbers
from prmkb.formats.networks.xmltree import Document, Element, text_of
from prmkb.model.distributions import normalise
from prmkb.model.influence_diagrams import Kind
from prmkb.model.records import Model, Noisy, Table

ROLES: dict[object, Kind] = {"decision": "decision", "utility": "utility"}
NUMBERS: dict[object, str] = {"cpt": "probabilities", "utility": "utilities"}
"""The element that holds the numbers of each kind of node."""


def read_xdsl(document: Document) -> Model:
    return Reader(document).model()


class Reader:
    def __init__(self, document: Document) -> None:
        self._document, self._network, self._place = document, Network(document.path), document.place
        nodes = list(document.only(document.root, "nodes"))
        self._transitions = document.root.findall("dynamic/*")
        if unneeded := {_id(node) for node in nodes if node.tag == "equation"}:
            families = [(_id(node), _words(node, "parents"), self._place(node)) for node in nodes]
            unneeded = leave_out(families, unneeded, "equation")
        self._nodes = [node for node in nodes if node.tag != "equation" or _id(node) not in unneeded]
        self._weights = self._weighed([node for node in nodes if node.tag == "mau"])
        self._nodes = [node for node in self._nodes if node.tag != "mau"]
        self._by_agrum = _is_by_agrum(document)

    def model(self) -> Model:
        self._check_kinds()
        drawn = self._document.root.iterfind("extensions/genie//node")
        display_names = {_id(node): next(map(text_of, node.iterchildren("name")), "") for node in drawn}
        for node in self._nodes:
            notes = {_id(each): text_of(each) for each in node.iterchildren("property")}
            shown = display_names.get(_id(node), "")
            static = bool(self._transitions) and node.get("dynamic") is None
            states, role = self._states(node), ROLES.get(node.tag, "chance")
            self._network.declare(
                _id(node), states, self._place(node), notes, shown, static=static, role=role
            )
        for node in self._nodes:
            self._define(node)
        by_id = {_id(node): node for node in self._nodes}
        for node in self._transitions:
            self._define_transition(node, by_id.get(_id(node), node))
        if not self._transitions and (plate := [node for node in self._nodes if node.get("dynamic")]):
            message = "the temporal plate has no arc between steps, so it is read as a single step"
            warn(message, self._place(plate[0]))
        return self._network.model(_id(self._document.root), remembering=True)

    def _weighed(self, sums: list[Element]) -> dict[str, float]:
        """Return the weight of each utility that a `mau` node adds up. Such a node follows what it reads."""
        weights: dict[str, float] = {}
        unread = {_id(node) for node in self._nodes if node.tag in ("utility", "mau")}
        for node in sums[::-1]:
            name, parents, place = _id(node), _words(node, "parents"), self._place(node)
            unread.discard(name)
            if node.find("expressions") is not None or node.find("expression") is not None:
                refuse_kinds([(name, "mau with an expression", place)])
            own = numbers(_words(node, "weights"), f"the weights of {name}", place)
            if len(own) != len(parents) or not unread.issuperset(parents):
                hint = "list utilities that stand before it, and a weight for each."
                raise PrmkbError(f"{name} is not a weighted sum of utilities", place, hint)
            for parent, weight in zip(parents, own, strict=True):
                weights[parent] = weights.get(parent, 0.0) + weight * weights.get(name, 1.0)
                if not math.isfinite(weights[parent]):
                    message = f"{name} gives {parent} the weight {weights[parent]}"
                    raise PrmkbError(message, place, "it must be finite.")
        return weights

    def _check_kinds(self) -> None:
        kinds = []
        for node in self._nodes:
            if node.tag not in ("cpt", "deterministic", "noisymax", *ROLES):
                kinds.append((node, str(node.tag)))
            elif node.tag in ROLES and self._transitions:
                kinds.append((node, f"{node.tag!s} in a temporal network"))
            elif (role := node.get("dynamic", "plate")) != "plate":
                kinds.append((node, role))
        for node in self._transitions:
            if node.tag not in ("cpt", "deterministic") or node.get("order") != "1":
                kinds.append((node, f"temporal {node.tag!s} of order {node.get('order')}"))
        refuse_kinds((_id(node), kind, self._place(node)) for node, kind in kinds)

    def _states(self, node: Element) -> States:
        labels = [_id(state) for state in node.iterchildren("state")]
        if bounds := _words(node, "intervals"):
            return intervals(labels, bounds, _id(node), self._place(node))
        if "" in labels:
            raise PrmkbError(f"a state of {_id(node)} has no id", self._place(node))
        return States(labels)

    def _define(self, node: Element) -> None:
        names, place = [_id(node), *_words(node, "parents")], self._place(node)
        if node.tag == "noisymax":
            child, *parents = self._network.find(names, place)
            family = Family(child, parents, place)
            self._network.define(family, self._noisy(node, family))
        elif node.tag in NUMBERS:
            family = self._network.family(names, place)
            self._network.define_rows(family, *self._values(node, family))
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
        if node.tag == "decision":
            return family.uniform()
        if node.tag in NUMBERS:
            return family.table(*self._values(node, family))
        content = self._document.only(node, "resultingstates")
        return family.function(text_of(content).split(), self._place(content))

    def _values(self, node: Element, family: Family) -> tuple[Floats, Location]:
        content = self._document.only(node, NUMBERS[node.tag])
        place = self._place(content)
        values = family.values(text_of(content).split(), family.rows, place)
        if _id(node) in self._weights:
            values *= self._weights[_id(node)]
        return family.reordered(values) if self._by_agrum else values, place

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


def _is_by_agrum(document: Document) -> bool:
    """Say whether aGrUM wrote the file. It lets the first parent vary fastest, and the format the last."""
    if apps := [each.get("app", "") for each in document.root.iterfind("extensions/genie[@app]")]:
        return "agrum" in apps[0].lower()
    return any("created by pyagrum" in comment.lower() for comment in document.comments)


def _id(element: Element) -> str:
    return element.get("id", "")


def _words(node: Element, tag: str) -> list[str]:
    return [word for child in node.iterchildren(tag) for word in text_of(child).split()]
