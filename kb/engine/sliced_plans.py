"""Questions that are asked again and again about a component that is too wide for an open plan.

    P(targets | findings) ∝ Σ Π f,  over the tables f of the targets, the findings and their ancestors

That part of a network is narrow more often than the whole, above all once the observed variables are sliced
out. The component is factorised once. A call picks its factors, orders them and runs them, and the next call
uses the same plan if only the states of the findings differ.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, marks, size_of
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Factors, Scopes, Views
from prmkb.graph.findings import Findings
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.budget import Budget
from prmkb.inference.cost import TooWide
from prmkb.inference.elimination.memory_engine import Run
from prmkb.inference.elimination.ordering import best_order
from prmkb.inference.elimination.variable_elimination import Elimination, in_memory
from prmkb.inference.factorising.factor_graph import FactorGraph, factorise
from prmkb.inference.problem import Problem
from prmkb.inference.settings import Strategy
from prmkb.store.evidence.given import Plain

MAX_FACTORS = 2000
"""A call that needs more is left to the pipeline, whose reductions may pay."""
MAX_KEPT_BYTES = 4e6
"""The buffers of the latest plan are kept for the next call if they are no larger."""
UNOBSERVED = -1


class _Finding(NamedTuple):
    """All that a plan needs to know of a finding."""

    place: int
    is_hard: bool
    is_weighed: bool
    """Whether its likelihood is a factor. That of a plain observation is not."""


@frozen(eq=False)
class _Planned:
    """A plan for findings on certain variables, whatever their states."""

    factors: Factors
    """Those that it multiplies, before they are sliced."""
    program: Elimination
    run: Run | None


class SlicedComponent:
    """The factors of one component, with a likelihood on every variable and no finding sliced out yet."""

    def __init__(self, network: GroundNetwork, graph: FactorGraph) -> None:
        self.network, self.graph = network, graph
        sizes, every = graph.factors.sizes, np.arange(len(network))
        likelihoods = Views.dense(sizes, Scopes.singletons(every)).holding(np.ones(network.sizes.sum()))
        self.factors = graph.factors + likelihoods
        self.likelihood_starts = self.factors.starts[len(graph.factors) :]
        self.may_be_zero = np.append(network.tables.has_zero[network.table][graph.factor_owner], every >= 0)
        self.has_aggregates = not np.diff(network.tables.starts)[network.table].all()

    @staticmethod
    def of(network: GroundNetwork, budget: Budget) -> "SlicedComponent | None":
        """Return None if the component has rules, or needs counting. Their factors depend on the question."""
        if (network.tables.definition >= network.definitions.first_gate).any():
            return None
        graph = factorise(network, budget, least_counted=Strategy().least_counted)
        if isinstance(graph, TooWide) or graph.uncounted or (graph.factors.values < 0).any():
            return None
        return SlicedComponent(network, graph)

    @property
    def nbytes(self) -> int:
        return self.network.nbytes + size_of(self, self.graph, self.graph.factors, self.factors)


class SlicedTargets:
    """Some targets in one component, and the plan of the latest call."""

    def __init__(
        self,
        component: SlicedComponent,
        stored: Findings,
        targets: Ints,
        need_log_z: bool,
        budget: Budget,
        note_cost: Callable[[float], None],
        rival_seconds: float,
    ) -> None:
        """The `stored` findings are on places. `note_cost` is told the estimated seconds of each plan. A
        call whose plan would take longer than a rival gets none."""
        # Slicing before an aggregate is factorised may simplify it, so the pipeline gets all but quick plans.
        self._most_seconds = min(
            rival_seconds, cost.PLAN if component.has_aggregates else cost.WORTH_AVOIDING
        )
        self._note_cost = note_cost
        self._component, self._need_log_z, self._budget = component, need_log_z, budget
        self.network = network = component.network
        self._targets = network.places(targets)
        self._outputs = Views.dense(component.factors.sizes, Scopes.singletons(self._targets))
        self._cells = int(network.sizes[self._targets].sum())
        self._stored_likelihoods = stored.likelihoods(np.arange(len(network)), network.sizes)
        self._stored_states = component.graph.states.copy()
        self._stored_states[stored.variable[stored.hard]] = stored.state[stored.hard]
        self._stored_weighed = network.mark(stored.variable[~stored.hard | (stored.weight != 1)])
        self._seeds = network.mark(self._targets, stored.variable) | network.undirected
        self._findings: set[_Finding] | None = None
        self._planned: _Planned | None = None

    @property
    def nbytes(self) -> int:
        return self._component.nbytes + size_of(self) + int(MAX_KEPT_BYTES)

    def solve(self, given: dict[int, Plain]) -> tuple[float, Floats] | None:
        """Return ln Z and the targets' posteriors, or None if the call is large or wide.

        If ln Z is not needed, the result tells only whether it is finite.
        """
        component = self._component
        values, starts = component.factors.values, component.likelihood_starts
        values[starts[0] :] = self._stored_likelihoods
        states, is_weighed = self._stored_states.copy(), self._stored_weighed.copy()
        places = self.network.variables.variable.searchsorted(list(given))
        findings = set()
        for place, plain in zip(places.tolist(), given.values(), strict=True):
            weights, peak = plain.likelihoods, max(plain.likelihoods)
            is_hard = weights.count(0) == len(weights) - 1
            states[place] = weights.index(peak) if is_hard else UNOBSERVED
            is_weighed[place] = weighs = not is_hard or peak != 1
            if weighs:
                values[starts[place] : starts[place] + len(weights)] = weights
            findings.add(_Finding(place, is_hard, weighs))

        if findings != self._findings:
            self._planned, self._findings = self._plan(places, states, is_weighed), findings
        elif self._planned:
            starts = self._planned.factors.given(states).starts
            self._planned.program.plan.view_starts[: len(starts)] = starts
        if not self._planned:
            return None
        program = self._planned.program
        self._note_cost(program.cost.seconds)
        run = self._planned.run or program.start()
        run.load(values, are_plain=True)
        run.forward()
        run.backward()
        if len(program.problem.outputs) < len(self._targets):
            known = states[self._targets]
            run.beliefs[(self._outputs.starts + known)[known != UNOBSERVED]] = 1.0
        return run.kernel.log_z(), run.beliefs

    def _plan(self, given: Ints, states: Ints, is_weighed: Bools) -> _Planned | None:
        """Plan for findings on the places `given` and the stored ones, unless that is large or wide."""
        component = self._component
        seeds = self._seeds.copy()
        seeds[given] = True
        counted = self.network.ancestors(seeds)[component.graph.factor_owner]
        chosen = np.concatenate([counted, is_weighed]).nonzero()[0]
        if len(chosen) > MAX_FACTORS:
            return None
        factors = component.factors.take(chosen)
        sliced = factors.given(states)
        if not self._need_log_z:  # what is cut off from the targets counts only where it could make Z zero
            matters = _tied(sliced.scopes, self._targets, len(states)) | component.may_be_zero[chosen]
            if not matters.all():
                factors, sliced = factors.select(matters), sliced.select(matters)
        is_open = states[self._targets] == UNOBSERVED
        outputs = self._outputs if is_open.all() else self._outputs.select(is_open)
        order = best_order(
            sliced.sizes,
            sliced.scopes + outputs.scopes,
            np.zeros(len(states), bool),
            max_search=cost.SEARCH_SHARE * self._most_seconds,
        )
        seconds = cost.CELL * order.cells.sum() + 2 * cost.VARIABLE * len(order.variables)
        if not order.complete or seconds > self._most_seconds:
            return None
        program = in_memory(Problem(sliced, outputs, self._cells), order.variables)
        if self._budget.exceeded(program.cost):
            return None
        return _Planned(factors, program, program.start() if program.cost.bytes <= MAX_KEPT_BYTES else None)


def _tied(scopes: Scopes, targets: Ints, variables: int) -> Bools:
    """Mark the scopes that others connect to a target."""
    label = scopes.components(variables)
    return marks(len(scopes), scopes.owner[marks(variables, label[targets])[label[scopes.variable]]])
