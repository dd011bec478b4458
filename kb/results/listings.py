"""Which variables an answer is about, in which order, and what they are called."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Ints,
    Texts,
    distinct,
    offsets,
    places,
)
from prmkb.base.lazy import cached_property
from prmkb.graph.network import Variables
from prmkb.store.catalog.directory import Owners, owners_of
from prmkb.store.catalog.steps import STATIC, step_of
from prmkb.store.snapshot import Snapshot

MAX_KEPT_NAMES = 2000
BYTES_PER_NAME = 500
ATTRIBUTE_BITS = 28


@dataclass(eq=False)
class Listing:
    """Variables at steps. An answer gives them in order of `rank`, and then of `step`."""

    rank: Ints
    step: Ints
    instance: Ints
    attribute: Ints
    key: Ints

    @staticmethod
    def of(variables: Variables, rank: Ints | None = None, step: Ints | None = None) -> "Listing":
        """List some variables. By default they go by instance, and then as their class lists them."""
        if rank is None:
            rank = variables.instance << ATTRIBUTE_BITS | variables.attribute
        if step is None:
            step = np.full(len(rank), STATIC)
        return Listing(
            rank=rank,
            step=step,
            instance=variables.instance,
            attribute=variables.attribute,
            key=variables.variable,
        )

    @staticmethod
    def joined(listings: Sequence["Listing"]) -> "Listing":
        columns = {field.name: [getattr(each, field.name) for each in listings] for field in fields(Listing)}
        return Listing(**{name: np.concatenate(parts) for name, parts in columns.items()})

    def is_in_order(self) -> bool:
        rank_rise, step_rise = np.diff(self.rank), np.diff(self.step)
        falls = (rank_rise < 0) | ((rank_rise == 0) & (step_rise < 0))
        return not falls.any()

    def __len__(self) -> int:
        return len(self.rank)

    def __getitem__(self, rows: Ints | slice) -> "Listing":
        return Listing(
            self.rank[rows], self.step[rows], self.instance[rows], self.attribute[rows], self.key[rows]
        )


NO_LISTING = Listing(NO_INTS, NO_INTS, NO_INTS, NO_INTS, NO_INTS)


class Names:
    """What the variables of an answer are called. Answers to the same targets share it."""

    def __init__(self, snapshot: Snapshot, listing: Listing, owners: Owners | None = None) -> None:
        self.catalog = snapshot.catalog
        self.clock = snapshot.clock
        self.runtime = snapshot.head.runtime
        self.listing = listing
        self.owners = owners_of(snapshot, distinct(listing.instance)) if owners is None else owners
        self.sizes = self.catalog.attribute_states[listing.attribute]

    @staticmethod
    def of(snapshot: Snapshot, listing: Listing) -> "Names":
        """Return the names of a listing: from the cache, if it is short and static."""
        if len(listing) > MAX_KEPT_NAMES or snapshot.catalog.temporal:
            return Names(snapshot, listing)
        key = ("names", listing.key.tobytes(), listing.rank.tobytes())
        return snapshot.cached(key, lambda: Names(snapshot, listing), lambda _: BYTES_PER_NAME * len(listing))

    def of_others(self, listing: Listing, owners: Owners) -> "Names":
        """Return the names of other variables of the same model. This needs no snapshot."""
        names = copy.copy(self)
        names.listing, names.owners = listing, owners
        names.sizes = self.catalog.attribute_states[listing.attribute]
        vars(names).pop("index", None)
        return names

    @property
    def texts(self) -> Texts:
        """The name of each variable, as users type it. `answer/view.sql` names alike."""
        catalog, listing = self.catalog, self.listing
        row = places(self.owners.instance, listing.instance)
        ids = self.owners.id[row]
        naming = self.owners.naming[row]
        attribute = catalog.attribute_name[listing.attribute]
        names = np.select(
            [naming == "table", naming == "system", (naming == "lifted") | (naming == "atom")],
            [
                catalog.attribute_class[listing.attribute] + "[" + ids + "]." + attribute,
                ids + "." + attribute,
                ids,
            ],
            attribute,
        )
        if catalog.temporal:
            steps = distinct(listing.step)
            times = ["" if step == STATIC else f"@{self.clock.text(step)}" for step in steps.tolist()]
            names = names + np.array(times, object)[steps.searchsorted(listing.step)]
        return names

    @cached_property
    def index(self) -> dict[str, tuple[int, tuple[str, ...]]]:
        """For each name, where its probabilities start, and its labels."""
        catalog, listing = self.catalog, self.listing
        labels = {number: catalog.type_of(number).labels for number in distinct(listing.attribute).tolist()}
        starts = offsets(self.sizes)[:-1].tolist()
        entries = zip(starts, map(labels.__getitem__, listing.attribute.tolist()), strict=True)
        return dict(zip(self.texts.tolist(), entries, strict=True))


def names_of(snapshot: Snapshot, variables: Variables) -> Texts:
    """Return the names of some variables, whose numbers are keys."""
    return Names(snapshot, Listing.of(variables, step=step_of(variables.variable))).texts


def labels_of(snapshot: Snapshot, attribute: Ints, state: Ints) -> Texts:
    """Return the label of each state of each attribute."""
    sizes = snapshot.catalog.attribute_states
    return snapshot.catalog.labels(np.arange(len(sizes)))[offsets(sizes)[attribute] + state]
