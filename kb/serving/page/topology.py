"""The view of a network: its own topology, coloured by probability. The script draws it on a canvas.

The *sites* are the instances, or the variables of a flat network. An instance that only joins two others, as
a pipe does, is drawn as the line between them.
"""

from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    Texts,
    among,
    distinct,
    factorize_rows,
    marks,
    places,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.plotting.markup import Html, tag
from prmkb.results.listings import Listing, Names
from prmkb.serving.page.arcs import named_arcs
from prmkb.serving.page.candidates import candidates
from prmkb.serving.page.scene import Part, Scene
from prmkb.serving.page.widgets import choice
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.steps import FOREVER
from prmkb.tasks.beliefs import Beliefs, ranks_of
from prmkb.tasks.suspects import Suspects, is_helper, may_be_suspect

MAX_SITES, MAX_INSTANCES, MAX_LINES = 10_000, 50_000, 60_000
MAX_PIECES = 500
"""A network that falls into more pieces is better seen as groups."""
MAX_COLOURINGS = 200
UNLIKELY = 0.05
"""A link that is less likely is not drawn. Unless its absence is, it is dashed."""
RARE_IN_CLASS = 0.25
NEAR, GOLDEN_ANGLE = 0.02, 2.39996
"""A site without coordinates lies so far from the middle of its neighbours, as a share of the map."""
_LEGEND = ("0.1%", "1%", "10%", "50%", "100%")


@frozen(eq=False)
class Lines:
    one: Ints
    other: Ints
    """The ends of each line, as positions among the sites."""
    carrier: Ints
    """The instance that each line stands for, or -1."""
    first: Ints
    last: Ints
    """The steps at which it is there."""
    is_sure: Bools

    @staticmethod
    def plain(one: Ints, other: Ints, is_sure: Bools) -> "Lines":
        """Return lines that stand for no instance, and that are there at all steps."""
        count = len(one)
        return Lines(
            one, other, np.full(count, -1), np.zeros(count, np.int64), np.full(count, FOREVER), is_sure
        )

    def __len__(self) -> int:
        return len(self.one)

    def __getitem__(self, kept: Bools) -> "Lines":
        return Lines(*(column[kept] for column in vars(self).values()))

    @property
    def is_fixed(self) -> Bools:
        return self.is_sure & (self.first <= 0) & (self.last >= FOREVER)

    def rows(self) -> list[list[int]]:
        """Return them as the script takes them."""
        return np.column_stack([self.one, self.other, self.carrier, self.is_sure]).tolist()


@dataclass(eq=False)
class Topology:
    is_flat: bool
    numbers: Ints
    """The instances, or if it is flat the ranks of the variables, in order. The other fields index them."""
    names: Texts
    sites: Ints
    lines: Lines
    """Those of all steps, so that the sites stay in their places."""
    coordinates: Floats | None = None
    lives: tuple[Ints, Ints] = (NO_INTS, NO_INTS)
    """The first and the last step of each instance."""
    guessed: int = 0
    """How many sites have no coordinates, though most do."""

    @cached_property
    def positions(self) -> Floats:
        """Those of the sites, within the unit square."""
        found = self.coordinates
        if found is None:
            from prmkb.serving.page.stress_layout import lay_out  # whose imports are slow

            found = lay_out(len(self.sites), self.lines.one, self.lines.other)
        found = found - found.min(axis=0)
        return found / (found.max() or 1)


def topology_of(scene: Scene) -> Topology | None:
    """Return None if the knowledge base is no network that can be drawn."""

    def read() -> list[Topology]:
        found = _of_instances(scene) or _of_variables(scene)
        if not found or len(found.sites) > MAX_SITES or len(found.lines) > MAX_LINES:
            return []
        pieces = len(found.sites) - len(found.lines)  # at least
        is_connected = len(found.lines) > 0 and max(pieces, len(scene.components)) <= MAX_PIECES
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
    links = database.columns("page/lines", **joining, least=UNLIKELY)
    one, other, carrier = (places(numbers, links[name]) for name in ("one", "other", "carrier"))
    if not len(one) and not is_placed.any():
        return None
    is_site = ~marks(len(numbers), carrier[carrier >= 0]) & ~np.isin(
        rows["class"], list(scene.catalog.atom_classes)
    )
    # A class that no line reaches, such as the ducts of pipes, would only lie beside the network.
    is_site &= np.isin(rows["class"], np.unique(rows["class"][marks(len(numbers), one, other) | is_placed]))
    has_coordinates = 2 * is_placed[is_site].sum() > is_site.sum()
    sites = np.flatnonzero(is_site)
    one, other = places(sites, one), places(sites, other)
    lines = Lines(one, other, carrier, links["first_step"], links["last_step"], links["is_sure"])
    lines = lines[(one >= 0) & (other >= 0) & (one != other)]
    coordinates, guessed = None, 0
    if has_coordinates:
        guessed = int((~is_placed[sites]).sum())
        x, y = rows["x"][sites], rows["y"][sites]
        squeeze = np.cos(np.radians(y[is_placed[sites]].mean())) if rows["on_earth"].any() else 1
        coordinates = _all_placed(np.column_stack([x * squeeze, -y]), is_placed[sites], lines)
    lives = rows["first_step"], rows["last_step"]
    return Topology(False, numbers, rows["name"], sites, lines, coordinates, lives, guessed)


def _all_placed(coordinates: Floats, is_placed: Bools, lines: Lines) -> Floats:
    """Give coordinates to the sites that have none: near their neighbours, or else in a row below the map."""
    low, high = coordinates[is_placed].min(axis=0), coordinates[is_placed].max(axis=0)
    gap = NEAR * ((high - low).max() or 1)
    angle = GOLDEN_ANGLE * np.arange(len(coordinates))  # so that no two with the same neighbours coincide
    aside = gap * np.column_stack([np.cos(angle), np.sin(angle)])
    tail, head = np.append(lines.one, lines.other), np.append(lines.other, lines.one)
    while (leads_on := is_placed[tail] & ~is_placed[head]).any():
        reached, which, neighbours = np.unique(head[leads_on], return_inverse=True, return_counts=True)
        sums = np.zeros((len(reached), 2))
        np.add.at(sums, which, coordinates[tail[leads_on]])
        coordinates[reached] = sums / neighbours[:, None] + aside[reached]
        is_placed[reached] = True
    coordinates[~is_placed, 0] = np.linspace(low[0], max(high[0], low[0] + gap), (~is_placed).sum())
    coordinates[~is_placed, 1] = high[1] + 3 * gap
    return coordinates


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
    variables = network.variables[~is_helper(scene.catalog)[network.variables.attribute]]
    variables = variables[np.argsort(ranks_of(variables.instance, variables.attribute))]
    names = Names(scene.snapshot, Listing.of(variables))
    if np.isin(names.owners.naming, ["table", "system"]).any():
        return None
    arcs, rank = named_arcs(network, scene.catalog), names.listing.rank
    one, other = places(rank, arcs.parent), places(rank, arcs.child)
    return Topology(
        True, rank, names.texts, np.arange(len(rank)), Lines.plain(one, other, np.ones(len(one), bool))
    )


def geometry(scene: Scene) -> Part:
    """Return what does not change with the scenario. The script asks for it once."""
    if not (topology := topology_of(scene)):
        return Part("")
    x, y = topology.positions.round(5).T
    columns = {"names": topology.names, "sites": topology.sites, "x": x, "y": y}
    lines = topology.lines[topology.lines.is_fixed]
    return Part("", {name: column.tolist() for name, column in columns.items()} | {"lines": lines.rows()})


def coloured(scene: Scene, topology: Topology) -> tuple[Part, bool]:
    """Return the view with a probability for each instance or variable, and whether those are exact."""
    beliefs, catalog = scene.beliefs(scene.components), scene.catalog
    is_colourless = catalog.attribute_numeric | catalog.attribute_of_links | is_helper(catalog)
    colourings = {
        f"{attribute}.{state}": f"{catalog.subject(attribute)} = {label}"
        for attribute in ([] if topology.is_flat else distinct(beliefs.attribute).tolist())
        if not is_colourless[attribute]
        for state, label in enumerate(catalog.type_of(attribute).labels[:10])
    }
    colourings = {"": "any unusual state"} | dict(list(colourings.items())[:MAX_COLOURINGS])
    chosen = scene.asked.colour if scene.asked.colour in colourings else ""
    revision, (first, last) = scene.snapshot.cache.revision, topology.lives
    owner = places(topology.numbers, beliefs.rank if topology.is_flat else beliefs.instance)
    data = {
        "geometry": f"{revision and revision[0]} {len(topology.numbers)}",
        "colour": chosen,
        "exact": beliefs.now.exact,
        "values": _values(beliefs, catalog, chosen, owner, len(topology.numbers)).tolist(),
        "known": distinct(owner[beliefs.is_known]).tolist(),
        "absent": np.flatnonzero((scene.step < first) | (last < scene.step)).tolist(),
        "lines": _changing_lines(scene, topology, beliefs),
    }
    return Part(_controls(colourings, chosen, catalog, topology.guessed), data), beliefs.now.exact


def _changing_lines(scene: Scene, topology: Topology, beliefs: Beliefs) -> list[list[int]]:
    """Return the dated lines that are there at this step, and the uncertain ones that may well be."""
    lines, links = topology.lines, candidates(scene, beliefs)
    dated = lines[lines.is_sure & ~lines.is_fixed & (lines.first <= scene.step) & (scene.step <= lines.last)]
    one, other = (places(topology.numbers[topology.sites], ends) for ends in (links.instance, links.target))
    uncertain = Lines.plain(one, other, is_sure=links.probability > 1 - UNLIKELY)
    return dated.rows() + uncertain[(one >= 0) & (other >= 0) & (links.probability >= UNLIKELY)].rows()


def _values(beliefs: Beliefs, catalog: Catalog, colouring: str, owner: Ints, count: int) -> Floats:
    """Return the greatest probability of each of so many owners, or -1. Each row has an `owner`."""
    rows, probs = _probabilities(beliefs, catalog, colouring)
    values = np.full(count, -1.0)
    # What is known counts only for those that have nothing else.
    is_known = beliefs.is_known[rows]
    np.maximum.at(values, owner[rows[~is_known]], probs[~is_known])
    is_spare = is_known & (values[owner[rows]] < 0)
    np.maximum.at(values, owner[rows[is_spare]], probs[is_spare])
    return values


def _controls(colourings: dict[str, str], chosen: str, catalog: Catalog, guessed: int) -> Html:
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
    return tag(
        "div",
        menu,
        scale,
        tag("span", "◯ observed", class_="remark"),
        tag("span", "┄ uncertain link", class_="remark") if catalog.has_uncertain_links else None,
        tag("span", f"Places guessed: {guessed:,}", class_="remark") if guessed else None,
        tag("span", buttons, class_="zoom"),
        class_="controls",
    )


def _probabilities(beliefs: Beliefs, catalog: Catalog, colouring: str) -> tuple[Ints, Floats]:
    """Return the rows that a colouring is about, with the probability of its state. The *unusual* states are
    all but the ordinary ones. That a link is in doubt is not unusual, so it counts only if it is suspect."""
    if colouring:
        attribute, state = map(int, colouring.split("."))
        rows = np.flatnonzero(beliefs.attribute == attribute)
        return rows, beliefs.now.probs[beliefs.bounds[rows] + state]
    counts = may_be_suspect(catalog)[beliefs.attribute]
    if catalog.has_uncertain_links:
        suspects = Suspects.among(beliefs, catalog)
        is_suspect = among(beliefs.rank, ranks_of(suspects.instance, suspects.attribute))
        counts &= is_suspect | ~catalog.attribute_of_links[beliefs.attribute]
    rows = np.flatnonzero(counts)
    return rows, (1 - beliefs.now.probs[_ordinary_cells(beliefs)[rows]]).clip(min=0)


def _ordinary_cells(beliefs: Beliefs) -> Ints:
    """Return the `usual_cells`. Where such a state is rare in its class, as for a site that nothing can ever
    serve, take the likeliest state of the class instead."""
    sizes, attribute = np.diff(beliefs.bounds), beliefs.attribute
    outcome, _ = factorize_rows(attribute.repeat(sizes), ranges(0, sizes))
    share = (np.bincount(outcome, beliefs.before) / np.bincount(outcome))[outcome]
    is_rare = (share[beliefs.usual_cells] < RARE_IN_CLASS) & (beliefs.first_state[attribute] < 0)
    return np.where(is_rare, beliefs.best_cells(share), beliefs.usual_cells)
