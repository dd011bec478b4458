"""Where the steps of a template differ from its last: the spans of its arcs, and its earlier tables.

At step t a variable has the table whose span holds t, and the arcs whose spans do. So a link that changes
adds nothing to the width of a step.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Bools, Ints, distinct, factorize_rows, offsets, owners, places, ranges
from prmkb.base.frozen import frozen
from prmkb.graph.network import Arcs, GroundNetwork
from prmkb.store import ground
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.steps import FOREVER, STEP_BITS
from prmkb.store.damage import check_arcs, require, within
from prmkb.store.file.database import Database


@frozen(eq=False)
class PastTables:
    """Tables that apply for a span of steps, sorted by place, by `initial` and by step."""

    place: Ints
    initial: Bools
    """Whether it is for the first step of an instance, or for the later ones."""
    first: Ints
    last: Ints
    table: Ints

    def __getitem__(self, rows: Ints) -> "PastTables":
        return PastTables(*(column[rows] for column in vars(self).values()))


@frozen(eq=False)
class Past:
    arc_first: Ints
    arc_last: Ints
    """The span of each arc of the template."""
    tables: PastTables
    remembered: Bools
    """Marks the variables that a dated arc takes to a later step, even one that is not among the arcs."""

    @staticmethod
    def read(
        database: Database, catalog: Catalog, network: GroundNetwork, first: int
    ) -> tuple[GroundNetwork, "Past"]:
        """Return the network of the last step with the arcs and tables of all steps from `first` on, and
        their spans. Its own tables keep their order, but not their places."""
        wanted = {"variable": network.variables.variable}
        network, arc_first, arc_last = _with_arcs(
            catalog, network, database.columns("dated/arcs", wanted=wanted, first=first)
        )
        rows = database.columns("dated/tables", wanted=wanted, first=first)
        if (places(network.tables.cpt, rows["cpt"]) < 0).any():
            tables = ground.tables_of(database, catalog, distinct(np.append(network.tables.cpt, rows["cpt"])))
            table = np.append(places(tables.cpt, network.tables.cpt), -1)[network.table]
            network = replace(network, tables=tables, table=table)
        earlier = PastTables(
            place=network.places(rows["variable"]),
            initial=rows["initial"],
            first=rows["first_step"],
            last=rows["last_step"],
            table=places(network.tables.cpt, rows["cpt"]),
        )
        earlier = earlier[np.lexsort((earlier.last, earlier.initial, earlier.place))]
        remembered = network.places(database.columns("dated/remembered", wanted=wanted)["variable"])
        return network, Past(arc_first, arc_last, earlier, network.mark(remembered))

    def of(self, network: GroundNetwork, place: Ints) -> "Past":
        """Return the past of some places of its network, each of which may come several times."""
        arcs = _arc_rows(network, place)
        counts = np.bincount(self.tables.place, minlength=len(network))
        tables = self.tables[ranges(offsets(counts)[place], counts[place])]
        tables = replace(tables, place=owners(counts[place]))
        return Past(self.arc_first[arcs], self.arc_last[arcs], tables, self.remembered[place])

    def changing(self, network: GroundNetwork) -> Bools:
        """Mark the variables whose tables or arcs differ from step to step."""
        is_dated = (self.arc_first > 0) | (self.arc_last < FOREVER)
        return network.mark(self.tables.place, network.arcs.child[is_dated])

    def tables_at(self, place: Ints, initial: Bools, step: Ints, latest: Ints) -> Ints:
        """Return the table of each of some places at its step, given the `latest` one."""
        tables = self.tables
        if not len(tables.place):
            return latest
        stored, wanted = 2 * tables.place + tables.initial, 2 * place + initial
        row = (stored << STEP_BITS | tables.last).searchsorted(wanted << STEP_BITS | step)
        row = row.clip(max=len(stored) - 1)
        applies = (stored[row] == wanted) & (tables.first[row] <= step) & (step <= tables.last[row])
        return np.where(applies, tables.table[row], latest)

    def has_arcs(self, network: GroundNetwork, children: Ints, step: Ints) -> Bools:
        """Mark those of the arcs into some `children` that are there at their step."""
        rows = _arc_rows(network, children)
        return (self.arc_first[rows] <= step) & (step <= self.arc_last[rows])


def _arc_rows(network: GroundNetwork, children: Ints) -> Ints:
    """Return where the arcs of `network.arcs_into(children)` are among the network's."""
    first = network.arc_bounds[children]
    return ranges(first, network.arc_bounds[children + 1] - first)


def _with_arcs(
    catalog: Catalog, network: GroundNetwork, rows: ground.Columns
) -> tuple[GroundNetwork, Ints, Ints]:
    """Add the dated arcs that end. One that does not is the network's already, and only has a first step."""
    own = network.arcs
    dated = Arcs(
        network.places(rows["child"]), rows["chain"], network.places(rows["parent"]), rows["conversion"]
    )
    is_sound = within(dated.parent, len(network)) and within(dated.chain, len(catalog.chain_states))
    require(is_sound, "dated_arc", "an unknown chain, or a parent outside its component")
    first, last = np.zeros(len(own.child), np.int64), np.full(len(own.child), FOREVER)
    if not len(dated.child):
        return network, first, last
    arcs, ends = own + dated, rows["last_step"] < FOREVER
    number, examples = factorize_rows(arcs.child, arcs.chain, arcs.parent)
    begins = np.zeros(len(examples), np.int64)
    begins[number[len(first) :][~ends]] = rows["first_step"][~ends]
    first = np.append(begins[number[: len(first)]], rows["first_step"][ends])
    last, arcs = np.append(last, rows["last_step"][ends]), own + dated[ends]
    order = np.lexsort((arcs.parent, arcs.chain, arcs.child))
    network = replace(network, arcs=arcs[order])
    check_arcs(catalog, network)
    return network, first[order], last[order]
