"""From a query to its subproblems: components are read a chunk at a time, and the actions are applied."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_BOOLS, NO_INTS, Bools, Ints, among, distinct, places
from prmkb.base.lazy import cached_property
from prmkb.causal.interventions import Interventions, Scenario
from prmkb.engine.evidence_check import Checker
from prmkb.engine.query import Query
from prmkb.engine.timeframe import Grounded, Timeframe, Unrolled
from prmkb.graph.editing import maximised_with
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.graph.network import ADDED, GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import Cost
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Refused, Subproblem
from prmkb.inference.totals import Totals
from prmkb.results.listings import Listing
from prmkb.store.catalog import stored_patterns
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.names import locate
from prmkb.store.catalog.steps import step_of
from prmkb.store.catalog.undecided import undecided_chains
from prmkb.store.snapshot import Snapshot

if TYPE_CHECKING:
    from prmkb.temporal.choice import TemporalSubproblem

    AnySubproblem = Subproblem | TemporalSubproblem

LEAST_WORKER_VARIABLES = 2000
LEAST_ROWS, LEAST_ROW_VARIABLES = 1000, 50_000
"""With fewer targets or instances, or fewer variables, a job is grounded, and its plan is kept."""


@dataclass(eq=False)
class Subproblems:
    """The subproblems of one query. Iterating gives one for each chunk, with the listing of its outputs.

    The components that a joint table or a table of cases ties together are left to `tied`.
    """

    snapshot: Snapshot
    query: Query
    settings: Settings
    timeframe: Timeframe
    interventions: Interventions
    totals: Totals
    checker: Checker
    is_weighed: bool = False
    """Whether Z may differ from one: it does not without a finding or an undirected factor."""
    chunks: int = 1
    """How many chunks there are, once iterating has begun."""
    _answered: list[Ints] = field(default_factory=list)
    _own_networks: Iterator[int] = field(default_factory=count)

    def __iter__(self) -> "Iterator[tuple[Listing, AnySubproblem]]":
        tied = self.tied_components
        chunks = self._chunks()
        self.chunks = len(chunks)
        settings = self.settings
        if settings.approximate and chunks:
            settings = settings.for_share(1 / len(chunks))
        first = 0 if self.query.needs_all_evidence or not self.interventions else self.first_step()
        for number, components in enumerate(progress.track(chunks, "Answering")):
            components = components[places(tied, components) < 0]
            if not len(components):
                continue
            unrolled = Unrolled(self._must_unroll(components), first)
            parts = self.timeframe.parts(
                components, unrolled, settings, self.has_outputs, keep=len(chunks) == 1
            )
            for listing, part in parts:
                if isinstance(part, Grounded):
                    listing, subproblem = self._acted_on(listing, part)
                    yield listing, replace(subproblem, settings=settings, seed=(number,))
                else:
                    yield listing, part

    @cached_property
    def tied_components(self) -> Ints:
        """The components that a joint table, or a table of cases, needs in one network."""
        columns = self.query.columns
        if not len(columns) and self.query.outputs != "joint":
            return NO_INTS
        of_targets = self.timeframe.listed[0].component
        if len(columns):
            return distinct(np.append(of_targets, locate(self.snapshot.database, columns).component))
        return distinct(of_targets)

    @property
    def has_outputs(self) -> bool:
        """Whether the chunks have posteriors to give, and not only their ln Z."""
        return not len(self.tied_components) and self.query.outputs != "none"

    def fit_for_rows(self) -> Ints:
        """Return the components whose instances may be read as rows: none, unless the job is large."""
        query, settings, snapshot = self.query, self.settings, self.snapshot
        if self.timeframe.is_temporal or snapshot.catalog.gates or settings.unlearned:
            return NO_INTS
        if snapshot.catalog.has_numeric or query.unrolled or self.interventions.has_decisions:
            return NO_INTS
        if snapshot.catalog.has_uncertain_links:
            return NO_INTS
        if settings.method == "ve" or "rows" in settings.strategy.without:
            return NO_INTS
        if query.gradients or query.worlds or (query.maximise and query.targets):
            return NO_INTS
        is_forced = settings.strategy.forced == "rows"
        asked = snapshot.head.instances if query.needs_all_evidence else len(self.timeframe.listed[0])
        if (asked < LEAST_ROWS and not is_forced) or not (self.has_outputs or query.need_log_z):
            return NO_INTS
        if not (is_forced or snapshot.head.has_matches or _rows_may_pay(snapshot)):
            return NO_INTS
        components, variables = snapshot.components
        fit = ~among(components, self.tied_components)
        if query.acts and (query.maximise or undecided_chains(snapshot)):
            fit &= ~among(components, self.interventions.components)
        fit &= ~among(components, self.checker.left_out)
        if snapshot.head.has_actions:
            fit &= ~among(components, locate(snapshot.database, snapshot.actions().variable).component)
        if not query.needs_all_evidence:
            fit &= among(components, self.timeframe.components)
        elif query.within is not None:
            fit &= among(components, query.within)
        return components[fit] if is_forced or variables[fit].sum() >= LEAST_ROW_VARIABLES else NO_INTS

    def leave_out(self, components: Ints, is_weighed: bool) -> None:
        """Note that some components have been answered as rows, so that iterating passes them by."""
        self._answered.append(components)
        self.is_weighed |= is_weighed

    def matches_in(self, network: GroundNetwork) -> Scopes | None:
        """Return the stored matches among the instances of a network, if the method uses any."""
        head, method = self.snapshot.head, self.settings.method
        if not ((method == "pd" and head.is_mined) or (method == "auto" and head.has_matches)):
            return None
        return stored_patterns.matches(self.snapshot.database, network.variables.instance)

    def tied(self) -> tuple[Subproblem, float]:
        """Return one subproblem for all the tied components, and what is to be added to its ln Z."""
        keys, columns = self.timeframe.listed[1], self.query.columns
        network, log_scale = self.around(self.tied_components, np.append(keys, columns))
        watched = network.places(columns)
        network, after = self.staged(
            network, network.places(keys), watched[watched >= 0] if len(watched) else None
        )
        outputs = Scopes.repeated(after) if self.query.outputs == "joint" else Scopes.singletons(after)
        return self._subproblem(network, outputs), log_scale

    def of_network(self, network: GroundNetwork, outputs: Ints, share: float) -> Subproblem:
        """Return the subproblem for some marginals in a task's own network, after the actions. An
        approximation gets this `share` of the time."""
        network, outputs = self.staged(network, outputs)
        settings = self.settings.for_share(share) if self.settings.approximate else self.settings
        seed = (next(self._own_networks),)
        return Subproblem(network, settings, Scopes.singletons(outputs), need_log_z=False, seed=seed)

    def around(self, components: Ints, keys: Ints) -> tuple[GroundNetwork, float]:
        """Do as `Timeframe.around`, but with every step if an action needs them."""
        self.count_reading(components)
        if not len(keys) or self._must_unroll(components).any():
            return self.timeframe.network(components), 0.0
        return self.timeframe.around(components, keys)

    def first_step(self, keys: Ints = NO_INTS) -> int:
        """Return the earliest step that the targets, the actions or some further variables are at.

        An action changes nothing before it, so a message can stand in for the earlier steps. That is not so
        where policies, the directions of arcs, or the margins of taming rest on them.
        """
        query, interventions = self.query, self.interventions
        if not self.timeframe.is_temporal or query.unrolled or query.period.tame:
            return 0
        if interventions.has_decisions or undecided_chains(self.snapshot):
            return 0
        acted = interventions.forced.variable, interventions.then.variable, interventions.ignored
        steps = step_of(np.concatenate([self.timeframe.listed[1], keys, *acted]))
        return max(int(steps.min()), 0) if len(steps) else 0

    def count_reading(self, components: Ints | None) -> None:
        """Count what it takes to read some components, or all, before they are read. Refuse any that
        are left out for their conflicts."""
        self.checker.refuse_left_out(components)
        budget = self.settings.budget
        if self.totals.limit is None and budget.network_bytes == math.inf:
            return
        known, variables = self.snapshot.components
        if components is not None:
            variables = variables[among(known, components)]
        if refusal := budget.too_large(int(variables.max(initial=0)), cost.READ_BYTES):
            raise Refused(refusal)
        self.totals.spend_to_prepare(
            Cost(cost.READ * float(variables.sum()), variables=float(variables.sum()))
        )

    def staged(
        self, network: GroundNetwork, outputs: Ints, columns: Ints | None = None
    ) -> tuple[GroundNetwork, Ints]:
        """Return a network with the actions applied, and where the outputs are after them.

        The decisions follow their best policies, unless cases have findings on some `columns`: each case then
        has policies of its own.
        """
        if not self.interventions:
            return network, outputs
        query = self.query
        scenario = self.interventions.stage(
            network,
            self.settings,
            columns=NO_INTS if columns is None else columns,
            asked=None if query.worlds else outputs,
        )
        outputs = scenario.after[outputs]
        if len(scenario.evidence) or len(scenario.then):
            self.is_weighed = True
        if columns is None:
            scenario = self.followed(scenario, outputs, query.needs_all_evidence)
        return scenario.network, outputs

    def followed(self, scenario: Scenario, outputs: Ints, need_log_z: bool = False) -> Scenario:
        """Let the decisions that bear on some places follow their best policies."""
        scenario = self.interventions.followed(scenario, self.settings, outputs, need_log_z)
        self.totals.note_policies(scenario.exact)
        return scenario

    def _chunks(self) -> list[Ints]:
        """Divide up the components of the targets, or all of them if P(evidence) is wanted."""
        query, named = self.query, self.timeframe.components
        if not query.need_log_z and (len(self.tied_components) or (query.targets and not len(named))):
            return []
        variables = self.timeframe.chunk_variables(self.settings.budget.chunk_variables)
        if query.executor.is_parallel and not query.worlds:  # so that every worker has some
            for_each = int(self.snapshot.components[1].sum()) // (2 * query.executor.workers)
            variables = min(variables, max(for_each, LEAST_WORKER_VARIABLES))
        components = query.within if query.needs_all_evidence else named
        if len(passed_by := np.concatenate([self.checker.left_out, *self._answered])):
            components = self.snapshot.components[0] if components is None else components
            components = components[~among(components, passed_by)]
        self.count_reading(components)
        return self.snapshot.chunks(variables, components)

    def _must_unroll(self, components: Ints) -> Bools:
        """Mark the components that cannot pass messages through time, as where there is an action."""
        if self.query.unrolled or self.interventions.has_decisions:
            return np.ones(len(components), bool)
        return among(components, self.interventions.components)

    def _acted_on(self, listing: Listing, grounded: Grounded) -> tuple[Listing, Subproblem]:
        network, outputs = self.staged(grounded.network, grounded.outputs)
        if self.query.worlds:  # a world has the state of every place, and the listing says which to show
            return replace(listing, rank=outputs), self._subproblem(network, NO_SCOPES)
        subproblem = self._subproblem(network, Scopes.singletons(outputs))
        return listing, subproblem if grounded.has_all_evidence else replace(subproblem, need_log_z=False)

    def _subproblem(self, network: GroundNetwork, outputs: Scopes) -> Subproblem:
        query = self.query
        if len(network.findings) or network.undirected.any():
            self.is_weighed = True
        tables = range(len(network.tables.cpt) if query.gradients else 0)
        return Subproblem(
            network,
            self.settings,
            outputs,
            need_log_z=query.needs_all_evidence,
            maximised=self._maximised(network, outputs) if query.maximise else NO_BOOLS,
            varying=tables,
            wanted=tables,
            worlds=query.worlds,
            runs=query.runs,
            matches=self.matches_in(network),
        )

    def _maximised(self, network: GroundNetwork, outputs: Scopes) -> Bools:
        """Mark the variables to maximise over: the outputs of a marginal MAP, and all for the most probable
        explanation."""
        has_copies = self.interventions and network.variables.variable.max(initial=0) >= ADDED
        if self.query.targets or has_copies:
            return maximised_with(network, outputs.variable)
        return ~self.snapshot.catalog.attribute_summed[network.variables.attribute]


def _rows_may_pay(snapshot: Snapshot) -> bool:
    """Say whether classes have enough inner variables, and whether enough instances share their tables."""
    catalog = snapshot.catalog
    if _most_inner(catalog) * cost.GROUND <= cost.ROW:
        return False
    if not catalog.has_own_tables:
        return True
    from prmkb.store.instance_rows import Classes

    definition, tables = snapshot.database.columns("infer/table_counts").values()
    attributes = Classes.of(catalog).counts[catalog.definition_attribute[definition]]
    unshared = (tables * attributes).max(initial=0)
    return bool(unshared < (1 - cost.ROWS_SHARE) * snapshot.components[1].sum())


def _most_inner(catalog: Catalog) -> int:
    """Return the most attributes of one class whose names no chain reads through a slot."""
    read = set(catalog.chain_name[catalog.chain_route != ""])
    members = zip(catalog.attribute_class, catalog.attribute_name, strict=True)
    return max(Counter(cls for cls, name in members if name not in read).values(), default=0)
