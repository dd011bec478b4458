"""The ground network as a model of one plain class, with a table for each variable."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from prmkb.base.arrays import Floats, offsets
from prmkb.base.lazy import cached_property
from prmkb.errors import PrmkbError
from prmkb.export.folds import Step, tabulate
from prmkb.graph.network import ADDED, GroundNetwork
from prmkb.graph.unlearned import refuse_unlearned
from prmkb.inference.cost import TooWide
from prmkb.inference.parfactors import Parfactors
from prmkb.inference.recursion import acyclic
from prmkb.inference.subproblem import Refused
from prmkb.model.aggregates import Fold
from prmkb.model.records import Attribute, Chain, Class, Model, Parfactor, Table, Type
from prmkb.store.catalog import StoredFunction
from prmkb.store.ground import entries_of
from prmkb.store.names import describe_variables
from prmkb.store.snapshot import Snapshot
from prmkb.store.stored_model import STORED, stored_types

MAX_COMBINATIONS = 1_000_000


def flatten(snapshot: Snapshot, ground: GroundNetwork) -> Model:
    """The attributes are the ground's variables in order, then gates and the inner nodes of aggregates."""
    refuse_unlearned(ground, ground.table >= 0, snapshot.unlearned)
    if ground.is_recursive.any():
        shown = np.flatnonzero(~snapshot.catalog.attribute_auxiliary[ground.variables.attribute])
        if isinstance(solved := acyclic(ground, shown), TooWide):
            raise Refused(solved.renamed(ground.variables.variable))
        ground = solved[0]
        ground.variables.attribute[ground.variables.variable >= ADDED] = snapshot.catalog.gate_attribute
    return _Flattener(snapshot, ground).model()


class _Flattener:
    def __init__(self, snapshot: Snapshot, ground: GroundNetwork) -> None:
        self._catalog, self._ground, self._database = snapshot.catalog, ground, snapshot.database
        keys = ground.variables.variable
        self._names = describe_variables(snapshot.database, keys[keys < ADDED])[1]
        self._names += [f"(recursion {k})" for k in range(len(keys) - len(self._names))]
        self._taken, self._types = set(self._names), stored_types(snapshot.catalog)
        self._inner: list[Attribute] = []
        self._steps: dict[tuple[int, tuple[int, ...]], list[Step]] = {}
        self._cells = np.split(ground.tables.probs, ground.tables.starts[1:-1])

    @cached_property
    def _stored(self) -> list[Floats]:
        """The cells as they are stored, in which a utility has its values."""
        tables = self._ground.tables
        return np.split(entries_of(self._database, tables.cpt, tables.starts), tables.starts[1:-1])

    def model(self) -> Model:
        catalog, attributes, factors = self._catalog, [], []
        is_parfactor = self._ground.is_parfactor
        for place, (name, attribute, table, chains, parents) in enumerate(self._families()):
            kind = catalog.attribute_type[attribute]
            if catalog.attribute_utility[attribute] or catalog.attribute_decision[attribute]:
                cells, chosen = self._stored[table], bool(catalog.attribute_decision[attribute])
                attributes.append(Attribute(name, kind, (Table(parents, cells),), STORED, decision=chosen))
            elif attribute >= catalog.gate_attribute:
                if table >= 0:
                    gate = catalog.functions[int(self._ground.tables.definition[table])]
                    definition = self._unfolded(name, gate, table, chains, parents)
                    self._inner.append(Attribute(name, kind, (definition,), STORED))
            elif catalog.attribute_auxiliary[attribute]:
                if parents and not is_parfactor[place]:
                    factors.append(Parfactor(name, parents, self._cells[table], STORED))
            elif catalog.attribute_undirected[attribute]:
                attributes.append(Attribute(name, kind, (), STORED))
            else:
                function = catalog.functions.get(int(self._ground.tables.definition[table]))
                if function is None:
                    definition = Table(parents, self._cells[table])
                else:
                    definition = self._unfolded(name, function, table, chains, parents)
                attributes.append(Attribute(name, kind, (definition,), STORED))
        factors += self._combinations()
        name = catalog.plain_class or "ground"
        network = Class(name, (*attributes, *self._inner), factors=tuple(factors))
        return Model(self._types, {name: network}, plain_class=name, display_names=self._display_names())

    def _combinations(self) -> Iterator[Parfactor]:
        """A flat network has no populations, so it gets a factor for each combination of their members."""
        ground, catalog, total = self._ground, self._catalog, 0.0
        for given in Parfactors.of(ground, np.arange(len(ground))):
            axes = len(given.shape)
            members = np.bincount(given.arcs.child * axes + given.arcs.chain, minlength=len(given) * axes)
            total += members.reshape(-1, axes).prod(axis=1, dtype=float).sum()
            if total > MAX_COMBINATIONS:
                name = self._names[given.variable[0]]
                message = f"{name} would make over {MAX_COMBINATIONS:,} factors in a flat network"
                raise PrmkbError(message, hint="export a folder, which keeps the factor as it is written.")
            for number, place in enumerate(given.variable.tolist()):
                table = ground.table[place]
                kinds = catalog.chain_type[catalog.chain_definition == ground.tables.definition[table]]
                for k, row in enumerate(given.combinations(number).tolist(), 1):
                    scope = tuple(
                        Chain((), self._names[each], kind) for each, kind in zip(row, kinds, strict=True)
                    )
                    yield Parfactor(f"{self._names[place]}.part{k}", scope, self._cells[table], STORED)

    def _display_names(self) -> dict[str, str]:
        """Those of a flat network's nodes, each with its step if it has one."""
        shown = self._catalog.display_names
        steps = (name.rpartition("@") for name in self._names if shown and self._catalog.temporal)
        return shown | {
            stem + at + time: shown[stem] + at + time for stem, at, time in steps if stem in shown
        }

    def _families(self) -> Iterator[tuple[str, int, int, tuple[int, ...], tuple[Chain, ...]]]:
        """Yield each variable's name, attribute and table, and the chains that it reads with their ends."""
        ground, arcs = self._ground, self._ground.arcs
        ends = zip(arcs.parent.tolist(), self._catalog.chain_type[arcs.chain], strict=True)
        parents = tuple(Chain((), self._names[parent], kind) for parent, kind in ends)
        chains = tuple(arcs.chain.tolist())
        starts = offsets(np.bincount(arcs.child, minlength=len(ground))).tolist()
        own = zip(self._names, ground.variables.attribute.tolist(), ground.table.tolist(), strict=True)
        for k, variable in enumerate(own):
            yield *variable, chains[starts[k] : starts[k + 1]], parents[starts[k] : starts[k + 1]]

    def _unfolded(
        self,
        name: str,
        function: StoredFunction,
        table: int,
        chains: tuple[int, ...],
        read: tuple[Chain, ...],
    ) -> Table:
        """Return the table of an aggregate or a noisy attribute, after adding the nodes that it needs."""
        # The inputs of an aggregate are a set: a variable that two chains reach counts once.
        nodes = list(read if function.noisy else dict.fromkeys(read))
        chains = chains[: len(nodes)]
        if (table, chains) not in self._steps:
            self._steps[table, chains] = self._tabulated(name, function, table, chains)
        *inner, last = self._steps[table, chains]
        names = (part for number in count(1) if (part := f"{name}.part{number}") not in self._taken)
        for (parents, probs), part in zip(inner, names, strict=False):
            kind = f"({probs.shape[1]} partial results)"
            self._types.setdefault(kind, Type(kind, tuple(f"r{k}" for k in range(probs.shape[1]))))
            self._inner.append(
                Attribute(part, kind, (Table(tuple(nodes[k] for k in parents), probs),), STORED)
            )
            nodes.append(Chain((), part, kind))
        return Table(tuple(nodes[k] for k in last.parents), last.probs)

    def _tabulated(
        self, name: str, function: StoredFunction, table: int, chains: tuple[int, ...]
    ) -> list[Step]:
        catalog, result = self._catalog, self._types[function.result_type]
        if not function.noisy:
            fold = Fold(function.function, function.state, self._types[function.input_type], result)
            return tabulate(fold, [np.eye(len(fold.leaves))] * len(chains), None, name)
        own = np.flatnonzero(catalog.chain_definition == self._ground.tables.definition[table])
        rows = self._cells[table].reshape(-1, len(result.labels))
        *draws, (leak,) = np.split(rows, np.cumsum(catalog.chain_states[own]))
        ranks = Type(result.name, result.labels)
        fold = Fold("min" if function.function == "noisy_min" else "max", None, ranks, ranks)
        return tabulate(fold, [draws[chain - own[0]] for chain in chains], leak, name)
