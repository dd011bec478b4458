"""The subproblems of a large static query whose instances are read as rows, and not grounded.

Each is an ordinary subproblem on the network of the boundaries. Its outputs are the targets that were
grounded after all, and then the boundary of each unit that has a target.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import (
    NO_BOOLS,
    NO_INTS,
    Bools,
    Ints,
    distinct,
    factorize_rows,
    marks,
    offsets,
    places,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.engine.subproblems import Subproblems
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import Cost
from prmkb.inference.subproblem import Subproblem
from prmkb.lifted.rows import reach
from prmkb.lifted.rows.boundary import grounded_part, scopes_of, with_units
from prmkb.lifted.rows.elimination import Computed, Eliminated, RowElimination
from prmkb.results.listings import ATTRIBUTE_BITS, NO_LISTING, Listing
from prmkb.results.mixtures import Mixtures
from prmkb.store.catalog import stored_patterns
from prmkb.store.damage import require
from prmkb.store.instance_rows import InstanceRows

CHUNKS_IN_ONE = 2
"""A chunk of rows has so many times the variables of a ground one. Larger ones outgrow the CPU's cache."""
PATIENCE = 1.5
"""The boundaries may take so many times the least that grounding takes. Where they are wide, it mostly is
too."""
GROUNDED_SHARE = 0.25
"""If no more of the variables are grounded, no further shared work is sought among the boundaries."""


@frozen(eq=False)
class RowListing:
    """What makes the answer for some components out of the solution of their boundaries."""

    components: Ints
    grounded: Listing
    mixtures: list[Mixtures]
    log_scale: float
    """What is to be added to ln Z."""
    is_weighed: bool
    """Whether there is a finding or an undirected factor."""
    computed: list[Computed]
    seconds: float
    """An estimate for reading the rows, eliminating their inner variables and forming the answer."""


@frozen(eq=False)
class _Asked:
    """Some local variables whose marginals are wanted, in some of the units of one shape and role."""

    locals: Ints
    units: Ints
    instance: Ints
    rank: Ints
    """Of each unit. If all variables are wanted, each adds its attribute to it."""


class RowChunks:
    """Reads some components as rows, a chunk at a time, for as long as that succeeds more often than not."""

    def __init__(self, subproblems: Subproblems) -> None:
        self._subproblems, self._settings = subproblems, subproblems.settings
        self._interventions = subproblems.interventions
        self._snapshot, self._query = subproblems.snapshot, subproblems.query
        self._lead = 0
        """The chunks that were taken, less twice those that were given back."""
        targets = subproblems.timeframe.listed[0]
        self._rank = np.argsort(targets.variable) if subproblems.has_outputs else NO_INTS
        self._targets = targets[self._rank]
        self._is_targeted = marks(len(self._snapshot.catalog.attribute_states), self._targets.attribute)
        """For each attribute."""
        self._lists_all = subproblems.has_outputs and not self._query.targets

    def of(self, components: Ints) -> Iterator[tuple[RowListing, Subproblem]]:
        variables = CHUNKS_IN_ONE * self._settings.budget.chunk_variables
        for chunk in progress.track(self._snapshot.chunks(variables, components), "Answering"):
            if self._lead < 0:
                return
            self._lead += 1
            if found := self._read(chunk):
                yield found
            else:
                self.give_back()

    def give_back(self) -> None:
        """Note that a chunk is left to be grounded."""
        self._lead -= 2

    def _read(self, components: Ints) -> tuple[RowListing, Subproblem] | None:
        snapshot, totals = self._snapshot, self._subproblems.totals
        known, sizes = snapshot.components
        reading = cost.ROW_READ * float(sizes[places(known, components)].sum())
        totals.spend_to_prepare(Cost(reading))
        rows = InstanceRows(snapshot, components, self._interventions.given)
        weighs, is_seen_after = reach.weighing(rows), reach.having(rows, self._interventions.then.variable)
        is_pinned = reach.acted_on(rows, self._interventions.forced.variable, weighs) | is_seen_after
        weighs |= is_seen_after
        inner = RowElimination(
            snapshot.database,
            rows,
            self._settings,
            is_open=self._relevant(rows, weighs),
            is_pinned=is_pinned,
            maximise=self._query.maximise,
        )
        pays = inner.run(self._matches(rows))
        totals.spend_to_prepare(Cost(inner.seconds))
        if not pays:
            return None

        grounded = np.flatnonzero(inner.is_open)
        network = grounded_part(rows, inner.eliminated, grounded)
        listing, outputs = self._grounded_outputs(rows, grounded, network)
        mixtures, outputs = self._mixtures(rows, inner.eliminated, network, outputs)
        after = np.arange(len(network))
        if is_pinned.any():
            network, after = self._subproblems.staged(network, after)
        network, log_scale = with_units(network, rows, inner.eliminated, after)
        outputs = outputs.renamed(after[outputs.variable])
        forming = sum(cost.ROW_ANSWER * each.variables for each in mixtures) + cost.READ * len(listing)
        totals.spend_to_prepare(Cost(forming))
        seconds = reading + inner.seconds + forming
        return (
            RowListing(components, listing, mixtures, log_scale, bool(weighs.any()), inner.computed, seconds),
            self._subproblem(network, outputs, inner),
        )

    def _relevant(self, rows: InstanceRows, weighs: Bools) -> Bools:
        """Mark the instances with a target, those that `weigh` the worlds, and all that those read."""
        if self._lists_all:
            return np.ones(len(rows), bool)
        return reach.ancestors(rows, weighs | reach.having(rows, self._targets_near(rows)))

    def _targets_near(self, rows: InstanceRows) -> Ints:
        """Return the targets whose numbers lie within the range of some rows."""
        numbers, first = self._targets.variable, rows.first.variable
        return numbers[slice(*numbers.searchsorted([first[0], first[-1] + rows.counts[-1]]))]

    def _matches(self, rows: InstanceRows) -> Scopes:
        """Return the stored matches among some rows, of the patterns that have enough of them to pay."""
        if not self._snapshot.head.has_matches or self._settings.method == "sve":
            return NO_SCOPES
        least = 1 if self._settings.strategy.forced == "rows" else round(cost.SHAPE / cost.ROW)
        order = np.argsort(rows.first.instance, kind="stable")
        instances = rows.first.instance[order]
        matches = stored_patterns.matches(self._snapshot.database, instances, least)
        require(len(distinct(matches.variable)) == len(matches.variable), "match", "an instance in two rows")
        return matches.renamed(order[places(instances, matches.variable)])

    def _grounded_outputs(
        self, rows: InstanceRows, grounded: Ints, network: GroundNetwork
    ) -> tuple[Listing, Scopes]:
        place = network.places(rows.variables_of(grounded))
        variables = network.variables[place]
        if self._lists_all:
            is_named = ~rows.catalog.attribute_auxiliary[variables.attribute]
            return Listing.of(variables[is_named]), Scopes.singletons(place[is_named])
        if not len(self._targets):
            return NO_LISTING, NO_SCOPES
        target = places(self._targets.variable, variables.variable)
        is_target = target >= 0
        listing = Listing.of(variables[is_target], self._rank[target[is_target]])
        return listing, Scopes.singletons(place[is_target])

    def _mixtures(
        self, rows: InstanceRows, eliminated: list[Eliminated], network: GroundNetwork, outputs: Scopes
    ) -> tuple[list[Mixtures], Scopes]:
        """Return the mixtures for the targets in eliminated units, and the `outputs` with their
        boundaries."""
        mixtures, boundaries = list[Mixtures](), list[Ints]()
        end = int(outputs.cells(network.sizes).sum())
        for units in eliminated:
            asked = list(self._asked(rows, units))
            start = np.full(len(units.members), -1)
            if asked and len(units.chains):
                wanted = np.flatnonzero(marks(len(start), *(each.units for each in asked)))
                scope, first = factorize_rows(*units.boundary[wanted].T)
                boundaries.append(units.boundary[wanted[first]])
                start[wanted] = end + scope * units.log_tables.shape[1]
                end += len(first) * units.log_tables.shape[1]
            mixtures += [self._mixed(units, each, start) for each in asked]
        return Mixtures.by_cells(mixtures), outputs + scopes_of(boundaries, network)

    def _asked(self, rows: InstanceRows, units: Eliminated) -> Iterator[_Asked]:
        """Yield what is wanted of some units: member by member if that is everything, and else by
        variable."""
        is_named, shift = ~rows.catalog.attribute_auxiliary[units.attributes], 0
        for member in units.members.T:
            first = rows.first[member]
            own = shift + np.arange(rows.counts[member[0]])
            if self._lists_all and is_named[own].any():
                rank = first.instance << ATTRIBUTE_BITS
                yield _Asked(own[is_named[own]], np.arange(len(member)), first.instance, rank)
            for local in own[self._is_targeted[units.attributes[own]]]:
                target = places(self._targets.variable, first.variable + local - shift)
                if len(ours := np.flatnonzero(target >= 0)):
                    yield _Asked(np.array([local]), ours, first.instance[ours], self._rank[target[ours]])
            shift += len(own)

    def _mixed(self, units: Eliminated, asked: _Asked, start: Ints) -> Mixtures:
        states = self._snapshot.catalog.attribute_states
        attributes, signatures = units.attributes[asked.locals], len(units.log_tables)
        columns = ranges(offsets(states[units.attributes])[asked.locals], states[attributes])
        conditionals = units.conditionals[:, :, columns].swapaxes(0, 1)
        ranks = attributes if self._lists_all else np.zeros_like(attributes)
        return Mixtures(
            instance=asked.instance,
            rank=asked.rank,
            signature=units.signature[asked.units],
            start=start[asked.units],
            local_attribute=np.tile(attributes, signatures),
            local_rank=np.tile(ranks, signatures),
            local_signature=np.arange(signatures).repeat(len(attributes)),
            conditionals=conditionals.reshape(-1, signatures * len(columns)),
            states=states,
            variables=len(attributes) * len(asked.units),
        )

    def _subproblem(self, network: GroundNetwork, outputs: Scopes, inner: RowElimination) -> Subproblem:
        """Return the subproblem of the boundaries. They can be wider than the ground network, and cannot
        be pruned, so its budget has the planner refuse it if it would take long beside grounding."""
        settings = self._settings.exactly.with_budget(spills=False)
        if settings.strategy.forced != "rows":
            settings = settings.with_budget(seconds=PATIENCE * inner.ground_seconds)
        mines = settings.method == "pd" and not self._snapshot.head.has_matches
        counts = inner.rows.counts
        if not mines and counts[inner.is_open].sum() <= GROUNDED_SHARE * counts.sum():
            settings = replace(settings, method="ve")
        matches = self._subproblems.matches_in(network) if settings.method != "ve" else None
        maximised = np.ones(len(network), bool) if self._query.maximise else NO_BOOLS
        return Subproblem(network, settings, outputs, maximised=maximised, divisible=False, matches=matches)
