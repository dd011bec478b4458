"""The ground network as a flat network, with a table for each variable."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    Texts,
    among,
    factorize,
    factorize_records,
    factorize_rows,
    inverse,
    offsets,
    pack_pairs,
)
from prmkb.base.lazy import cached_property
from prmkb.errors import PrmkbError
from prmkb.export.aggregate_tables import Step, tabulate
from prmkb.formats.networks.flat_arrays import FlatNetwork, Form
from prmkb.graph.findings import NO_FINDINGS
from prmkb.graph.network import ADDED, GroundNetwork, StoredFunction
from prmkb.graph.unlearned import refuse_unlearned
from prmkb.inference.cost import TooWide
from prmkb.inference.factorising.ground_parfactors import Parfactors
from prmkb.inference.factorising.recursion import acyclic
from prmkb.inference.subproblem import Refused
from prmkb.model.aggregate_functions import Combiner, strongest_of
from prmkb.model.records import Type
from prmkb.store.catalog.names import variable_names
from prmkb.store.catalog.stored_model import stored_types
from prmkb.store.ground import entries_of
from prmkb.store.snapshot import Snapshot

MAX_COMBINATIONS = 1_000_000
_VARIABLES, _INNER, _FACTORS = range(3)


def flatten(snapshot: Snapshot, ground: GroundNetwork) -> FlatNetwork:
    """Return the ground network with a plain table for each variable.

    Its variables come first, in order, and then new ones for gates and for the inner nodes of aggregates.
    """
    refuse_unlearned(ground.observing(NO_FINDINGS), ground.table >= 0, snapshot.unlearned)
    if ground.is_recursive.any():
        shown = np.flatnonzero(~snapshot.catalog.attribute_auxiliary[ground.variables.attribute])
        if isinstance(solved := acyclic(ground, shown), TooWide):
            raise Refused(solved.renamed(ground.variables.variable))
        ground = solved[0]
        ground.variables.attribute[ground.variables.variable >= ADDED] = snapshot.catalog.gate_attribute
    return _Flattener(snapshot, ground).network()


class _Nodes(NamedTuple):
    """Some nodes of the flat network, as columns."""

    number: Ints
    form: Ints
    section: Ints
    """The part of the file in which each is written: `_VARIABLES`, `_INNER` or `_FACTORS`."""
    serves: Ints
    """The place in the ground network of the variable that each is there for."""


class _Flattener:
    """Until the end, a node is known by its place in the ground network, or by a number after those."""

    def __init__(self, snapshot: Snapshot, ground: GroundNetwork) -> None:
        self._catalog, self._ground, self._database = snapshot.catalog, ground, snapshot.database
        self._snapshot, keys = snapshot, ground.variables.variable
        names = variable_names(snapshot.database, keys[keys < ADDED])
        names += map("(recursion {})".format, range(len(keys) - len(names)))
        self._names: list[Texts] = [np.array(names, object)]
        self._types, self._count = stored_types(snapshot.catalog), len(ground)
        self._cells = np.split(ground.tables.probs, ground.tables.starts[1:-1])
        self._forms: list[Form] = []
        self._nodes: list[_Nodes] = []
        self._children: list[Ints] = []
        self._parents: list[Ints] = []
        """With `_children`, the two ends of the arcs between the nodes."""

    @cached_property
    def _stored(self) -> list[Floats]:
        """The cells as they are stored, in which a utility has its values."""
        tables = self._ground.tables
        cpts = tables.cpt[tables.cpt >= 0]  # those of stored actions follow them
        cells = entries_of(self._database, cpts, tables.starts[: len(cpts) + 1])
        return np.split(np.append(cells, tables.probs[len(cells) :]), tables.starts[1:-1])

    @cached_property
    def _part(self) -> str:
        """What stands between the name of an aggregate and the number of its inner node."""
        taken, part = "\0".join(self._names[0]), ".part"
        while part in taken and re.search(rf"{re.escape(part)}\d+(\0|$)", taken):
            part += "_"
        return part

    def network(self) -> FlatNetwork:
        catalog, ground, attribute = self._catalog, self._ground, self._ground.variables.attribute
        is_gate = attribute >= catalog.gate_attribute
        is_inner = is_gate | (catalog.attribute_auxiliary & catalog.attribute_of_links)[attribute]
        is_factor = (catalog.attribute_auxiliary & ~catalog.attribute_utility)[attribute] & ~is_inner
        section = np.select([is_inner, is_factor], [_INNER, _FACTORS], _VARIABLES)
        is_function = ground.defined_by(np.array(list(catalog.functions), np.int64))
        is_empty = is_factor & ((np.diff(ground.arc_bounds) == 0) | ground.is_parfactor)
        is_numeric = catalog.attribute_numeric[attribute]
        self._add_tables(np.flatnonzero(~is_function & ~is_gate & ~is_empty & ~is_numeric), section)
        self._add_densities(np.flatnonzero(is_numeric))
        self._add_functions(is_function, section)
        self._add_combinations()

        node, form, section, place = map(np.concatenate, zip(*self._nodes, strict=True))
        order = np.lexsort((node, node < len(ground), place, section))
        position = np.full(self._count, -1)
        position[node] = inverse(order)
        child, parent = position[np.concatenate(self._children)], position[np.concatenate(self._parents)]
        names = np.concatenate(self._names)[node[order[: (section < _FACTORS).sum()]]].tolist()
        return FlatNetwork(
            name=catalog.plain_class or "ground",
            types=self._types,
            names=names,
            forms=self._forms,
            form=form[order],
            bounds=offsets(np.bincount(child, minlength=len(node))),
            parent=parent[np.argsort(child, kind="stable")],
            display_names=self._display_names(),
        )

    def _add_tables(self, places: Ints, section: Ints) -> None:
        catalog, ground, arcs = self._catalog, self._ground, self._ground.arcs_into(places)
        form, first = factorize_rows(ground.variables.attribute[places], ground.table[places])
        self._nodes.append(
            _Nodes(places, form=len(self._forms) + form, section=section[places], serves=places)
        )
        self._children.append(places[arcs.child])
        self._parents.append(arcs.parent)
        bounds, types = ground.arc_bounds, catalog.chain_type[ground.arcs.chain]
        for place in places[first].tolist():
            attribute, table = ground.variables.attribute[place], ground.table[place]
            kind, reads = catalog.attribute_type[attribute], tuple(types[bounds[place] : bounds[place + 1]])
            if attribute in catalog.links:
                own = catalog.type_of(attribute)
                self._types[kind := own.name] = own
            if catalog.attribute_utility[attribute]:
                self._forms.append(Form(kind, reads, self._stored[table], "utility"))
            elif catalog.attribute_decision[attribute] and ground.tables.definition[table] >= 0:
                self._forms.append(Form(kind, reads, self._stored[table], "decision"))
            elif catalog.attribute_auxiliary[attribute] and not catalog.attribute_of_links[attribute]:
                self._forms.append(Form(None, reads, self._cells[table]))
            elif catalog.attribute_undirected[attribute]:
                self._forms.append(Form(kind, reads, None))
            else:
                self._forms.append(Form(kind, reads, self._cells[table]))

    def _add_densities(self, places: Ints) -> None:
        if not len(places):
            return
        from prmkb.export.density_tables import tabulated

        self._types = {name: kind for name, kind in self._types.items() if not kind.is_numeric}
        for rows, kind, probs in tabulated(self._snapshot, self._ground.variables[places]):
            self._types[kind.name] = kind
            arcs = self._ground.arcs_into(places[rows])
            form = Form(
                kind.name, tuple(self._catalog.chain_type[arcs.chain[arcs.child == 0]]), probs.ravel()
            )
            self._add(places[rows], form, _VARIABLES, places[rows], [*arcs.parent.reshape(len(rows), -1).T])

    def _add_functions(self, is_function: Bools, section: Ints) -> None:
        """Give aggregates and noisy variables their tables, after the inner nodes that those need."""
        catalog, ground, arcs = self._catalog, self._ground, self._ground.arcs
        # The inputs of an aggregate are a set: a variable that two chains reach counts once.
        noisy = np.array([number for number, each in catalog.functions.items() if each.noisy], np.int64)
        counts = among(ground.tables.definition[ground.table[arcs.child]], noisy)
        counts[factorize(pack_pairs(arcs.child, arcs.parent))[1]] = True
        ground, places = replace(ground, arcs=arcs[counts]), np.flatnonzero(is_function)
        arcs = ground.arcs_into(places)
        chains = factorize_records(offsets(np.bincount(arcs.child, minlength=len(places))), arcs.chain)[0]
        group = factorize_rows(ground.table[places], chains)[0]
        for alike in np.split(places[np.argsort(group, kind="stable")], np.bincount(group).cumsum())[:-1]:
            arcs, table = ground.arcs_into(alike), int(ground.table[alike[0]])
            own = arcs.chain[arcs.child == 0]
            function = catalog.functions[int(ground.tables.definition[table])]
            inputs, kinds = [*arcs.parent.reshape(len(alike), -1).T], [*catalog.chain_type[own]]
            *inner, last = self._tabulated(self._names[0][alike[0]], function, table, tuple(own.tolist()))
            for number, (parents, probs) in enumerate(inner, 1):
                kind = f"({probs.shape[1]} partial results)"
                self._types.setdefault(kind, Type(kind, tuple(f"r{k}" for k in range(probs.shape[1]))))
                nodes = self._new(self._names[0][alike] + f"{self._part}{number}")
                form = Form(kind, tuple(kinds[k] for k in parents), probs)
                self._add(nodes, form, _INNER, alike, [inputs[k] for k in parents])
                inputs, kinds = [*inputs, nodes], [*kinds, kind]
            form = Form(function.result_type, tuple(kinds[k] for k in last.parents), last.probs)
            self._add(alike, form, section[alike], alike, [inputs[k] for k in last.parents])

    def _add_combinations(self) -> None:
        """Add a factor for each combination of the members of a parfactor: a flat network has no
        populations."""
        ground, catalog, total = self._ground, self._catalog, 0.0
        for given in Parfactors.of(ground, np.arange(len(ground))):
            axes = len(given.shape)
            members = np.bincount(given.arcs.child * axes + given.arcs.chain, minlength=len(given) * axes)
            total += members.reshape(-1, axes).prod(axis=1, dtype=float).sum()
            if total > MAX_COMBINATIONS:
                name = self._names[0][given.variable[0]]
                message = f"{name} would make over {MAX_COMBINATIONS:,} factors in a flat network"
                raise PrmkbError(message, hint="export a folder, which keeps the factor as it is written.")
            for number, place in enumerate(given.variable.tolist()):
                table, rows = ground.table[place], given.combinations(number)
                kinds = catalog.chain_type[catalog.chain_definition == ground.tables.definition[table]]
                nodes = self._new(np.full(len(rows), "", object))
                form = Form(None, tuple(kinds), self._cells[table])
                self._add(nodes, form, _FACTORS, len(ground), [*rows.T])

    def _new(self, names: Texts) -> Ints:
        self._names.append(names)
        self._count += len(names)
        return np.arange(self._count - len(names), self._count)

    def _add(
        self, nodes: Ints, form: Form, section: Ints | int, places: Ints | int, parents: list[Ints]
    ) -> None:
        """Add nodes of one form. Each of `parents` has a node for each of them."""
        if len(nodes):
            zeros = np.zeros_like(nodes)
            self._nodes.append(
                _Nodes(nodes, form=zeros + len(self._forms), section=zeros + section, serves=zeros + places)
            )
            self._children.append(np.tile(nodes, len(parents)))
            self._parents.append(np.concatenate([NO_INTS, *parents]))
            self._forms.append(form)

    def _display_names(self) -> dict[str, str]:
        """Return the display names of a flat network's nodes, each with its step if it has one."""
        shown = self._catalog.display_names
        if not shown or not self._catalog.temporal:
            return dict(shown)
        steps = (name.rpartition("@") for name in self._names[0])
        return shown | {
            stem + at + time: shown[stem] + at + time for stem, at, time in steps if stem in shown
        }

    def _tabulated(
        self, name: str, function: StoredFunction, table: int, chains: tuple[int, ...]
    ) -> list[Step]:
        catalog, result = self._catalog, self._types[function.result_type]
        if not function.noisy:
            combiner = Combiner(function.function, function.state, self._types[function.input_type], result)
            return tabulate(combiner, [np.eye(len(combiner.leaves))] * len(chains), None, name)
        own = np.flatnonzero(catalog.chain_definition == self._ground.tables.definition[table])
        rows = self._cells[table].reshape(-1, len(result.labels))
        *draws, (leak,) = np.split(rows, np.cumsum(catalog.chain_states[own]))
        combiner = strongest_of(function.function, result)
        return tabulate(combiner, [draws[chain - own[0]] for chain in chains], leak, name)
