"""The steps that a query is about. A task asks its `Timeframe` for networks, and need not know whether the
model has time. The temporal one is in `horizon.py`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Ints, among, distinct
from prmkb.base.frozen import frozen
from prmkb.engine.query import Query
from prmkb.graph.findings import Findings
from prmkb.graph.network import NO_VARIABLES, GroundNetwork, Variables
from prmkb.inference.settings import Settings
from prmkb.results.listings import NO_LISTING, Listing
from prmkb.store.catalog.directory import variables_named
from prmkb.store.catalog.steps import FOREVER, step_of
from prmkb.store.damage import require, within
from prmkb.store.snapshot import Snapshot

if TYPE_CHECKING:
    from prmkb.temporal.choice import TemporalSubproblem

    Part = tuple[Listing, "Grounded | TemporalSubproblem"]


@frozen(eq=False)
class Grounded:
    """Some components as one network before any action, with the places whose posteriors are wanted."""

    network: GroundNetwork
    outputs: Ints
    has_all_evidence: bool = True
    """False for the network of a filtered step that later ones follow. Its Z is not P(evidence)."""


@frozen(eq=False)
class Unrolled:
    """Which of some components must come as networks, as for an action, and from which step on."""

    marked: Bools
    first: int


class Timeframe(ABC):
    is_temporal: ClassVar[bool]
    steps = range(1)
    """The steps that are asked about."""
    until = FOREVER
    """Evidence after this step is ignored."""
    last_evidence = 0
    components = NO_INTS
    """The components of the targets that are named."""

    def __init__(self, snapshot: Snapshot, query: Query) -> None:
        self._snapshot, self._query = snapshot, query

    @property
    def last_step(self) -> int:
        """The last step that is asked about or has evidence."""
        return max(self.steps[-1], self.last_evidence)

    @property
    @abstractmethod
    def listed(self) -> tuple[Variables, Ints]:
        """The variables that the targets name, each at each of its steps, and their keys."""

    @abstractmethod
    def keys_at(self, variables: Variables, step: int) -> Ints:
        """Return the keys of some variables at a step."""

    @abstractmethod
    def network(self, components: Ints, last: int | None = None, keep: bool = True) -> GroundNetwork:
        """Return every variable of some components, at every step or up to the `last`. Unless it is to `keep`
        them, what is read is not cached."""

    def since(
        self, components: Ints, first: int, last: int | None = None, keep: bool = True
    ) -> GroundNetwork:
        """Do as `network`, but a message may stand in for the steps before the `first`. Z is then not
        kept."""
        return self.network(components, last, keep)

    @abstractmethod
    def around(self, components: Ints, keys: Ints) -> tuple[GroundNetwork, float]:
        """Return a network of some components that gives the right posteriors for the variables with these
        `keys`, and what is to be added to its ln Z."""

    @abstractmethod
    def parts(
        self, components: Ints, unrolled: Unrolled, settings: Settings, with_outputs: bool, keep: bool
    ) -> "Iterator[Part]":
        """Yield what answers the targets in some components, each with a listing of its outputs."""

    def extend(self, last: int) -> None:  # noqa: B027 - a static model has no further steps
        """Let networks go on to at least this step."""

    def chunk_variables(self, static: int) -> int:
        """Return how many stored variables `parts` should take at a time, for so many `static` ones."""
        return static

    @property
    def _is_listed(self) -> Bools:
        """Marks the attributes that are answered if no target is named. A number has no likeliest state."""
        catalog = self._snapshot.catalog
        if self._query.maximise:
            return ~catalog.attribute_auxiliary & ~catalog.attribute_numeric
        return ~catalog.attribute_auxiliary

    def _every_output(self, network: GroundNetwork) -> tuple[Listing, Ints]:
        """Return all variables of a network but the auxiliary ones, as a listing and as places."""
        place = np.flatnonzero(self._is_listed[network.variables.attribute])
        variables = network.variables if len(place) == len(network) else network.variables[place]
        return Listing.of(
            variables, place if self._query.worlds else None, step_of(variables.variable)
        ), place


class Static(Timeframe):
    """The timeframe of a model without time."""

    is_temporal = False

    def __init__(self, snapshot: Snapshot, query: Query, given: Findings) -> None:
        super().__init__(snapshot, query)
        self._given = given
        self._targets = variables_named(snapshot, query.targets) if query.targets else NO_VARIABLES
        if query.only is not None:
            self._targets = self._targets[among(self._targets.variable, query.only)]
        self.components = distinct(self._targets.component)

    @property
    def listed(self) -> tuple[Variables, Ints]:
        return self._targets, self._targets.variable

    def keys_at(self, variables: Variables, step: int) -> Ints:
        return variables.variable

    def network(self, components: Ints, last: int | None = None, keep: bool = True) -> GroundNetwork:
        return self._snapshot.network(components, self._given, keep)

    def around(self, components: Ints, keys: Ints) -> tuple[GroundNetwork, float]:
        return self.network(components), 0.0

    def parts(
        self, components: Ints, unrolled: Unrolled, settings: Settings, with_outputs: bool, keep: bool
    ) -> "Iterator[Part]":
        network = self.network(components, keep=keep)
        if not with_outputs:
            listing, outputs = NO_LISTING, NO_INTS
        elif self._query.targets:
            listing, outputs = self._targets_in(network, components)
        else:
            listing, outputs = self._every_output(network)
        yield listing, Grounded(network, outputs)

    def _targets_in(self, network: GroundNetwork, components: Ints) -> tuple[Listing, Ints]:
        rank = np.flatnonzero(among(self._targets.component, components))
        targets = self._targets[rank]
        place = network.places(targets.variable)
        is_placed = (
            within(place, len(network)) and (network.variables.instance[place] == targets.instance).all()
        )
        require(is_placed, "placement", "a row that disagrees with the variables")
        return Listing.of(targets, rank), place
