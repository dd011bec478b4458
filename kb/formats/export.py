"""A plain class as the nodes of a flat network, ready for any format to write."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import PrmkbError
from prmkb.formats.notes import name_notes, type_notes
from prmkb.formats.spelling import Spelling
from prmkb.model.bins import bounds_of
from prmkb.model.decisions import kind_of
from prmkb.model.records import Attribute, Chain, Model, Table
from prmkb.model.types import ancestors


class Function(NamedTuple):
    """Numbers over the variables with the positions in `scope`, the last varying fastest."""

    scope: list[int]
    values: list[str]


class Node(NamedTuple):
    """A variable as a format spells it."""

    name: str
    labels: Sequence[str]
    notes: Mapping[str, str]
    """What restores the original name and labels, the display names and the bins."""
    display_name: str
    """Without one, the original name."""
    bounds: Sequence[float]
    """Of its bins, if they follow one another upwards."""
    table: Function
    """Its scope ends with the variable itself."""


class Export:
    def __init__(self, model: Model) -> None:
        if model.plain_class is None:
            raise PrmkbError("only a plain network can be written in this format", hint="ground it first.")
        self._types, self._class = model.types, model.classes[model.plain_class]
        self.name, self._attributes = self._class.name, self._class.attributes
        self._positions = {each.name: position for position, each in enumerate(self._attributes)}
        self._display_names = model.display_names
        self._texts: dict[int, list[str]] = {}
        self.sizes = [len(model.types[each.type].labels) for each in self._attributes]
        self.kinds = [kind_of(each) for each in self._attributes]
        self.directed = not self._class.factors and all(each.definitions for each in self._attributes)

    def functions(self) -> list[Function]:
        """Return the tables, in the order of their variables, and then the factors."""
        tables = [self._table(each) for each in self._attributes if each.definitions]
        return tables + [self._function(each.name, each.scope, each.weights) for each in self._class.factors]

    def nodes(self, format_name: str, names: Spelling, labels: Spelling) -> list[Node]:
        if not self.directed:
            message = f"{format_name} cannot hold undirected factors, or attributes without a table"
            raise PrmkbError(message, hint="write the network as UAI (.uai).")
        spelt = {name: labels.aliases(type_.labels) for name, type_ in self._types.items()}
        notes = {name: type_notes(type_, spelt[name]) for name, type_ in self._types.items()}
        bounds = {name: bounds_of(type_.bins) for name, type_ in self._types.items()}
        aliases, nodes = names.aliases(list(self._positions)), []
        for each, alias, table in zip(self._attributes, aliases, self.functions(), strict=True):
            shown = self._display_names.get(each.name, "")
            noted = name_notes(each.name, alias, shown) | notes[each.type]
            nodes.append(Node(alias, spelt[each.type], noted, shown or each.name, bounds[each.type], table))
        return nodes

    def _table(self, attribute: Attribute) -> Function:
        table = attribute.definitions[0]
        if not isinstance(table, Table):
            message = f"{attribute.name} is an aggregate or a noisy attribute, and has no table to write"
            raise PrmkbError(message, hint="export the model as O3PRM.")
        own = Chain((), attribute.name, attribute.type)
        return self._function(attribute.name, (*table.parents, own), table.probs)

    def _function(self, name: str, chains: Sequence[Chain], values: NDArray[np.float64]) -> Function:
        if outside := [chain for chain in chains if chain.slots or chain.previous]:
            message = f"{name} reads {outside[0]}, which is no variable of a plain network"
            raise PrmkbError(message, hint="ground the model first, or export it as O3PRM.")
        scope = [self._positions[chain.attribute] for chain in chains]
        declared = [self._attributes[position].type for position in scope]
        if declared != [chain.type for chain in chains] or len(set(scope)) < len(scope):
            return self._without_casts(scope, chains, values)
        # The variables of a ground network share a few arrays, which the model keeps alive.
        if id(values) not in self._texts:
            self._texts[id(values)] = _texts(values)
        return Function(scope, self._texts[id(values)])

    def _without_casts(
        self, scope: list[int], chains: Sequence[Chain], values: NDArray[np.float64]
    ) -> Function:
        """Return the function over each variable once, at the variable's own type."""
        distinct = list(dict.fromkeys(scope))
        axes = dict(zip(distinct, np.ix_(*(np.arange(self.sizes[each]) for each in distinct)), strict=True))
        cells = np.zeros((), np.int64)
        for position, chain in zip(scope, chains, strict=True):
            cast = dict(ancestors(self._types, self._attributes[position].type)).get(chain.type)
            states = axes[position] if cast is None else cast[axes[position]]
            cells = cells * len(self._types[chain.type].labels) + states
        return Function(distinct, _texts(values.ravel()[cells]))


def _texts(values: NDArray[np.float64]) -> list[str]:
    return list(map(repr, values.ravel().tolist()))
