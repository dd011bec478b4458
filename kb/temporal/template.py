"""One step of the ground network, and unrolling it."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Ints, among, distinct, places, run_starts, size_of
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.graph.findings import Findings
from prmkb.graph.network import Arcs, GroundNetwork, Tables
from prmkb.store import ground
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.steps import STATIC, at_step
from prmkb.store.damage import check_families
from prmkb.store.lookups import Scope, look_up
from prmkb.store.snapshot import Snapshot

if TYPE_CHECKING:
    from prmkb.temporal.past import Past


@frozen
class NamedMembers:
    """The members of populations that are wanted one by one, each for a range of steps."""

    instance: Ints
    first: Ints
    last: Ints

    @staticmethod
    def of(instance: Ints, first: Ints, last: Ints) -> "NamedMembers":
        """Return each instance once, with the smallest range that covers all of its own."""
        order = slice(None) if (instance[1:] >= instance[:-1]).all() else np.argsort(instance, kind="stable")
        opens = np.flatnonzero(run_starts(instance[order]))
        if not len(opens):
            return NamedMembers(NO_INTS, NO_INTS, NO_INTS)
        return NamedMembers(
            instance[order][opens],
            np.minimum.reduceat(first[order], opens),
            np.maximum.reduceat(last[order], opens),
        )


@frozen
class Template:
    """The ground network of some components without its time steps. A *place* is a position in it, and a
    *key* names a variable at a step."""

    catalog: Catalog
    network: GroundNetwork
    """Its tables are those of an instance's later steps. It has the arcs of the first step too."""
    first_table: Ints
    """Each variable's table at the first step of its instance."""
    first_step: Ints
    last_step: Ints
    """Each variable exists from its first step to its last."""
    stands_in: Bools
    """Marks the member of each population that stands for all that are counted."""
    lasting: Bools
    """Marks the static variables that temporal ones read, and any others that are wanted in the interface."""
    past: "Past | None" = None
    """Where links or parameters change, how the earlier steps differ from the last."""
    earliest: int = 0
    """The first step that it can unroll, since it lacks the past before that."""

    @staticmethod
    def read(snapshot: Snapshot, components: Ints, named: NamedMembers | None, first: int = 0) -> "Template":
        """Read some components, for the steps from `first` on. Of a population only one member is read, and
        the `named` ones; without `named`, all are."""
        return snapshot.kept_if_repeated(
            ("template", first),
            [components, *(vars(named).values() if named else [])],
            lambda: Template._read(snapshot, components, named, first),
            lambda template: template.network.nbytes + size_of(template),
        )

    @staticmethod
    def _read(snapshot: Snapshot, components: Ints, named: NamedMembers | None, first: int) -> "Template":
        listed = vars(named or NamedMembers(NO_INTS, NO_INTS, NO_INTS))

        def read_variables(some: Scope) -> ground.Columns:
            tables = {"scope": {"component": some.component}, "named": listed}
            return snapshot.database.columns("time/template", **tables, counting=named is not None)

        def read_arcs(some: Scope) -> ground.Columns:
            tables = {"scope": {"component": some.component}, "child": {"child": some.variable}}
            return snapshot.database.columns("infer/arcs", **tables)

        def read_tables(cpts: Ints) -> Tables:
            return snapshot.kept_if_repeated(
                "tables", [cpts], lambda: ground.tables_of(snapshot.database, snapshot.catalog, cpts), size_of
            )

        if _has_populations(snapshot):  # whose rows depend on who is named
            rows = read_variables(Scope(component=components))
        else:
            rows = look_up(snapshot, "template", read_variables, Scope(component=components), by="component")
        into = look_up(snapshot, "arcs", read_arcs, Scope(np.sort(rows["variable"]), components), by="child")
        network = ground.assemble(read_tables, snapshot.catalog, rows, into)
        past = None
        if snapshot.head.has_past:
            from prmkb.temporal.past import Past

            network, past = Past.read(snapshot.database, snapshot.catalog, network, first)
        first_table = places(network.tables.cpt, rows["first_cpt"])
        static, arcs = snapshot.catalog.attribute_static[network.variables.attribute], network.arcs
        lasting = network.mark(arcs.parent[static[arcs.parent] & ~static[arcs.child]])
        return Template(
            catalog=snapshot.catalog,
            network=network,
            first_table=first_table,
            first_step=rows["first_step"],
            last_step=rows["last_step"],
            stands_in=rows["stands_in"],
            lasting=lasting | (static & past.remembered) if past else lasting,
            past=past,
            earliest=first if past else 0,
        )

    def __len__(self) -> int:
        return len(self.network)

    def subset(self, kept: Bools) -> "Template":
        if kept.all():
            return self
        return replace(
            self,
            network=self.network.restricted(kept)[0],
            first_table=self.first_table[kept],
            first_step=self.first_step[kept],
            last_step=self.last_step[kept],
            stands_in=self.stands_in[kept],
            lasting=self.lasting[kept],
            past=self.past and self.past.of(self.network, np.flatnonzero(kept)),
        )

    @cached_property
    def static(self) -> Bools:
        return self.catalog.attribute_static[self.network.variables.attribute]

    @cached_property
    def components(self) -> Ints:
        return distinct(self.network.variables.component)

    @property
    def sizes(self) -> Ints:
        return self.network.sizes

    @cached_property
    def interface(self) -> Bools:
        """Mark the variables that a later step reads, static ones included."""
        return self._read_later | self.past.remembered if self.past else self._read_later

    @cached_property
    def _read_later(self) -> Bools:
        """Mark the variables that the template's own arcs take to a later step."""
        arcs, static = self.network.arcs, self.static
        is_later = self.catalog.chain_previous[arcs.chain] | (static[arcs.parent] & ~static[arcs.child])
        read = self.network.mark(arcs.parent[is_later])
        return read if self.past else read | self.lasting

    @cached_property
    def irregular(self) -> Bools:
        """Mark the variables whose components can only be unrolled: those that are not the same at every
        step, that only an earlier link has put in the interface, or that a maximum has to sum out."""
        summed = self.catalog.attribute_summed[self.network.variables.attribute]
        if not self.past:
            return summed
        return summed | self.past.changing(self.network) | (self.interface & ~self._read_later)

    def families(self, place: Ints, step: Ints) -> tuple[Ints, Arcs]:
        """Return the table of each of some places at its step, and the arcs as `arcs_into` does.

        A static variable has those of step 0.
        """
        network, is_first = self.network, step == self.first_step[place]
        table = np.where(is_first, self.first_table[place], network.table[place])
        arcs = network.arcs_into(place)
        if self.past:
            step = step.clip(min=0)
            table = self.past.tables_at(place, is_first, step, table)
            arcs = arcs[self.past.has_arcs(network, place, step[arcs.child])]
        return table, arcs

    def keys(self, place: Ints, step: Ints | int) -> Ints:
        """Return the keys of some places at a step. That of a static variable has no step."""
        return at_step(self.network.variables.variable[place], np.where(self.static[place], STATIC, step))

    def alive(self, place: Ints, step: Ints | int) -> Bools:
        return (self.first_step[place] <= step) & (step <= self.last_step[place])

    def interface_at(self, step: int) -> Ints:
        """Return the keys of the interface at a step, in order."""
        place = np.flatnonzero(self.interface)
        return np.sort(self.keys(place[self.static[place] | self.alive(place, step)], step))

    def unroll(self, first: int, last: int, findings: Findings) -> GroundNetwork:
        """Return the network of the steps from `first` to `last`, whose variables are numbered by their keys.

        It also has the interface of the step before, without tables. The tables of static variables belong to
        step 0.
        """
        template, catalog = self.network, self.catalog
        temporal, steps = np.flatnonzero(~self.static), np.arange(first - 1, last + 1)
        alive = self.alive(temporal, steps[:, None])
        alive[0] &= self.interface[temporal]
        row, column = np.nonzero(alive)
        static = np.flatnonzero(self.static if first == 0 else self.static & self.interface)
        place, step = np.append(static, temporal[column]), np.append(np.full(len(static), STATIC), steps[row])
        keys = at_step(template.variables.variable[place], step)
        # The new place of each variable at each step. The static ones are in the first row.
        place_at = np.full((len(steps), len(self)), -1)
        place_at[np.append(np.zeros_like(static), row), place] = np.arange(len(place))
        table, arcs = self.families(place, step)
        if first > 0:
            table[step < first] = -1

        # Of the arcs for the first step and for the later ones, each variable keeps those of its own table.
        definition = np.append(template.tables.definition, -1)[table[arcs.child]]
        arcs = arcs[catalog.chain_definition[arcs.chain] == definition]
        read = np.where(catalog.chain_previous[arcs.chain], step[arcs.child] - 1, step[arcs.child])
        if catalog.functions or len(catalog.parfactors):
            # An aggregate or a parfactor goes without the inputs that do not exist at its step.
            aggregates = among(
                catalog.chain_definition[arcs.chain], np.array(list(catalog.functions), np.int64)
            )
            aggregates |= catalog.chain_multiple[arcs.chain]
            present = ~aggregates | (step[arcs.child] == STATIC) | self.alive(arcs.parent, read)
            arcs, read = arcs[present], read[present]
        arcs.parent = place_at[np.where(self.static[arcs.parent], 0, read - first + 1), arcs.parent]
        variables = replace(template.variables[place], variable=keys)
        network = GroundNetwork.of(
            catalog, variables, table, arcs, template.tables, findings.moved(places(keys, findings.variable))
        )
        if self.past:
            check_families(catalog, network, table)
        return network


def _has_populations(snapshot: Snapshot) -> bool:
    select = "SELECT 1 FROM variable WHERE population IS NOT NULL LIMIT 1"
    return snapshot.cached("has populations", lambda: len(snapshot.database.execute(select)) > 0)


def fingerprint(*columns: np.ndarray) -> bytes:
    """Return bytes that are equal only for equal arrays, by which to recognise steps that are alike."""
    return repr([len(each) for each in columns]).encode() + b"".join(each.tobytes() for each in columns)
