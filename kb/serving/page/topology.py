"""The view of a network: its own topology, coloured by probability. The script draws it on a canvas.

The *sites* are the instances, or the variables of a flat network. An instance that only joins two others, as
a pipe does, is drawn as the line between them.
"""

from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import Floats, Ints, Texts, distinct, marks, places
from prmkb.base.lazy import cached_property
from prmkb.plotting.markup import tag
from prmkb.results.answers import Listing, Names
from prmkb.serving.page import stress_layout
from prmkb.serving.page.arcs import named_arcs
from prmkb.serving.page.scene import Part, Scene
from prmkb.serving.page.widgets import choice
from prmkb.store.catalog.catalog import Catalog
from prmkb.tasks.beliefs import Beliefs, ranks_of
from prmkb.tasks.suspects import may_be_suspect

MAX_SITES, MAX_INSTANCES, MAX_LINES = 10_000, 50_000, 60_000
MAX_PIECES = 500
"""A network that falls into more pieces is better seen as groups."""
MAX_COLOURINGS = 200
_LEGEND = ("0.1%", "1%", "10%", "50%", "100%")


@dataclass(eq=False)
class Topology:
    is_flat: bool
    numbers: Ints
    """The instances, or if it is flat the ranks of the variables, in order. The other fields index them."""
    names: Texts
    sites: Ints
    one: Ints
    other: Ints
    """The ends of each line, as positions among the sites."""
    carrier: Ints
    """The instance that each line stands for, or -1."""
    coordinates: Floats | None

    @cached_property
    def positions(self) -> Floats:
        """Those of the sites, within the unit square."""
        found = self.coordinates
        if found is None:
            found = stress_layout.lay_out(len(self.sites), self.one, self.other)
        found = found - found.min(axis=0)
        return found / (found.max() or 1)


def topology_of(scene: Scene) -> Topology | None:
    """Return None if the knowledge base is no network that can be drawn."""

    def read() -> list[Topology]:
        found = _of_instances(scene) or _of_variables(scene)
        if not found or len(found.sites) > MAX_SITES or len(found.one) > MAX_LINES:
            return []
        pieces = len(found.sites) - len(found.one)  # at least
        is_connected = len(found.one) > 0 and max(pieces, len(scene.components)) <= MAX_PIECES
        return [found] if is_connected or found.coordinates is not None else []

    if scene.snapshot.head.instances > MAX_INSTANCES:
        return None
    found = scene.snapshot.cached(
        "topology", read, lambda found: sum(200 * len(each.names) for each in found)
    )
    return found[0] if found else None


def _of_instances(scene: Scene) -> Topology | None:
    database = scene.snapshot.database
    rows = database.columns("page/sites")
    numbers, is_placed = rows["instance"], np.isfinite(rows["x"]) & np.isfinite(rows["y"])
    cls, first, second = np.array(_joining_slots(scene.catalog), object).reshape(-1, 3).T
    joining = {"cls": cls.tolist(), "first": first.tolist(), "second": second.tolist()}
    one, other, carrier = (
        places(numbers, column) for column in database.columns("page/lines", **joining).values()
    )
    if not len(one) and not is_placed.any():
        return None
    is_site = ~marks(len(numbers), carrier[carrier >= 0]) & ~np.isin(
        rows["class"], list(scene.catalog.atom_classes)
    )
    # A class that no line reaches, such as the ducts of pipes, would only lie beside the network.
    is_site &= np.isin(rows["class"], np.unique(rows["class"][marks(len(numbers), one, other) | is_placed]))
    has_coordinates = 2 * is_placed[is_site].sum() > is_site.sum()
    sites = np.flatnonzero(is_site & is_placed if has_coordinates else is_site)
    one, other = places(sites, one), places(sites, other)
    drawn = (one >= 0) & (other >= 0) & (one != other)
    coordinates = None
    if has_coordinates:
        x, y = rows["x"][sites], rows["y"][sites]
        squeeze = np.cos(np.radians(y.mean())) if rows["on_earth"].any() else 1
        coordinates = np.column_stack([x * squeeze, -y])
    return Topology(
        False, numbers, rows["name"], sites, one[drawn], other[drawn], carrier[drawn], coordinates
    )


def _joining_slots(catalog: Catalog) -> list[tuple[str, str, str]]:
    """Return each class that nothing links to and that has just two single slots to one class, with those."""
    targets = {
        cls
        for slot in catalog.slots.values()
        if not slot.inverse
        for cls, _ in catalog.subclasses[slot.target]
    }
    by_target: dict[tuple[str, str], list[str]] = {}
    for (cls, name), slot in catalog.slots.items():
        if cls not in targets and not slot.multiple:
            by_target.setdefault((cls, slot.target), []).append(name)
    pairs = {cls: names for (cls, _), names in by_target.items() if len(names) == 2}
    return [(cls, first, second) for cls, (first, second) in pairs.items()]


def _of_variables(scene: Scene) -> Topology | None:
    if scene.snapshot.components[1].sum() > MAX_INSTANCES:
        return None
    network = scene.structure(scene.components)
    variables = network.variables[~scene.catalog.attribute_auxiliary[network.variables.attribute]]
    variables = variables[np.argsort(ranks_of(variables.instance, variables.attribute))]
    names = Names(scene.snapshot, Listing.of(variables))
    if np.isin(names.owners.naming, ["table", "system"]).any():
        return None
    arcs, rank = named_arcs(network, scene.catalog), names.listing.rank
    one, other = places(rank, arcs.parent), places(rank, arcs.child)
    return Topology(True, rank, names.texts, np.arange(len(rank)), one, other, np.full(len(one), -1), None)


def geometry(scene: Scene) -> Part:
    """Return what does not change with the scenario. The script asks for it once."""
    if not (topology := topology_of(scene)):
        return Part("")
    x, y = topology.positions.round(5).T
    columns = {"names": topology.names, "sites": topology.sites, "x": x, "y": y}
    columns |= {"one": topology.one, "other": topology.other, "carrier": topology.carrier}
    return Part("", {name: column.tolist() for name, column in columns.items()})


def coloured(scene: Scene, topology: Topology) -> tuple[Part, bool]:
    """Return the view with a probability for each instance or variable, and whether those are exact."""
    beliefs, catalog = scene.beliefs(scene.components), scene.catalog
    colourings = {
        f"{attribute}.{state}": f"{catalog.subject(attribute)} = {label}"
        for attribute in ([] if topology.is_flat else distinct(beliefs.attribute).tolist())
        if not (catalog.attribute_numeric[attribute] or catalog.attribute_of_links[attribute])
        for state, label in enumerate(catalog.type_of(attribute).labels[:10])
    }
    colourings = {"": "any unusual state"} | dict(list(colourings.items())[:MAX_COLOURINGS])
    chosen = scene.asked.colour if scene.asked.colour in colourings else ""
    rows, probs = _probabilities(beliefs, catalog, chosen)
    owner = places(topology.numbers, beliefs.rank if topology.is_flat else beliefs.instance)
    values = np.full(len(topology.numbers), -1.0)
    # What is known counts only for those that have nothing else.
    is_known = beliefs.is_known[rows]
    np.maximum.at(values, owner[rows[~is_known]], probs[~is_known])
    is_spare = is_known & (values[owner[rows]] < 0)
    np.maximum.at(values, owner[rows[is_spare]], probs[is_spare])
    revision = scene.snapshot.cache.revision
    data = {
        "geometry": f"{revision and revision[0]} {len(values)}",
        "colour": chosen,
        "exact": beliefs.now.exact,
        "values": values.tolist(),
        "known": distinct(owner[beliefs.is_known]).tolist(),
    }
    buttons = [
        tag("button", sign, data_zoom=factor, data_key=word, aria_label=word, title=word)
        for sign, factor, word in (
            ("+", 1.6, "Zoom in"),
            ("\N{MINUS SIGN}", 0.625, "Zoom out"),
            ("Fit", 0, "Show all"),
        )
    ]
    scale = tag("span", [tag("span", text) for text in _LEGEND], class_="scale")
    menu = choice("colour", "Probability of", colourings, chosen)
    controls = tag(
        "div",
        menu,
        scale,
        tag("span", "◯ observed", class_="remark"),
        tag("span", buttons, class_="zoom"),
        class_="controls",
    )
    return Part(controls, data), beliefs.now.exact


def _probabilities(beliefs: Beliefs, catalog: Catalog, colouring: str) -> tuple[Ints, Floats]:
    """Return the rows that a colouring is about, with the probability of its state. The *unusual* states are
    all but the `usual_cells`."""
    if colouring:
        attribute, state = map(int, colouring.split("."))
        rows = np.flatnonzero(beliefs.attribute == attribute)
        return rows, beliefs.now.probs[beliefs.bounds[rows] + state]
    rows = np.flatnonzero(may_be_suspect(catalog)[beliefs.attribute])
    return rows, (1 - beliefs.now.probs[beliefs.usual_cells[rows]]).clip(min=0)
