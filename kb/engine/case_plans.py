"""Many cases on one network, as `batch` and `fit` have them.

There are three ways, of which the cheapest is taken. The cases go through one plan side by side, as an extra
axis of its tables (`planning/case_axis.py`). Or they go through one plan in turn, which a decision diagram
needs (`planning/cases_in_turn.py`). Neither can slice the findings out, so as a last resort each case gets a
copy of the network with its own findings.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets
from prmkb.graph.factors import Scopes
from prmkb.graph.findings import Findings
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.subproblem import Outline, Refused, Subproblem
from prmkb.planning.case_axis import CaseAxis
from prmkb.planning.cases_in_turn import CasesInTurn
from prmkb.planning.planner import compile_query

MAX_COPIED_VARIABLES = 50_000
QUICK_SECONDS = 0.05
"""Below this, no other way is worth planning."""
Decide = Callable[[GroundNetwork], GroundNetwork]


class CasePlan:
    def __init__(
        self, subproblem: Subproblem, columns: Ints, cases: int, decide: Decide | None = None
    ) -> None:
        """Each of so many `cases` has a likelihood on each of `columns`, where the network has no finding.

        If there are open decisions, `decide` gives each case's copy its own policies.
        """
        self._decide, self.decides = decide, decide is not None
        self.subproblem, self.columns, self.count = subproblem, columns, cases
        self._shared = None if decide else self._shared_plan()
        """The one plan for all cases, unless each gets a copy."""

    def _shared_plan(self) -> CaseAxis | CasesInTurn | None:
        forced = self.subproblem.settings.strategy.cases
        arguments = self.subproblem, Scopes.singletons(self.columns), self.count, compile_query

        def seconds(plan: CaseAxis | CasesInTurn) -> float:
            return np.inf if plan.compiled.refusal else plan.outline(self.count).cost.seconds

        if forced == "copies":
            return None
        best: CaseAxis | CasesInTurn = (
            CasesInTurn(*arguments) if forced == "in turn" else CaseAxis(*arguments)
        )
        copying = (cost.PLAN / self._copies + 3 * cost.VARIABLE * len(self.subproblem.network)) * self.count
        if forced != "auto" or seconds(best) <= max(copying, QUICK_SECONDS):
            return None if best.compiled.refusal else best
        # One plan in turn can do better than the axis only with another solver, which needs logic.
        has_logic = self.subproblem.network.tables.has_zero.any()
        if has_logic and self.count > 1 and seconds(best) > 2 * cost.CASE_IN_TURN * self.count + cost.DIAGRAM:
            best = min(best, CasesInTurn(*arguments), key=seconds)
            if isinstance(best, CasesInTurn) and best.compiled.cost.searched:
                return best  # each copy would have to build a diagram of its own
        return best if seconds(best) < copying + self._typical().cost.seconds * self.count else None

    @property
    def size(self) -> int:
        """How many cases it takes at a time."""
        return self._shared.cases_per_run if self._shared else self._copies

    @property
    def _copies(self) -> int:
        return max(min(self.count, MAX_COPIED_VARIABLES // max(len(self.subproblem.network), 1)), 1)

    def outline(self) -> Outline:
        """Return the cost of one pass over all the cases."""
        if self._shared:
            return self._shared.outline(self.count)
        outline = Outline()
        outline.add(self._typical(), self.count)
        return outline

    def run(
        self, likelihoods: Floats, probs: Floats | None = None, weights: Floats | None = None
    ) -> Solution:
        """Solve some cases, under other `probs` for the tables if given. `weights` count each in the
        gradients.

        `likelihoods` have a row for each state of each column, and a column for each case. The beliefs
        likewise have a column for each case. The `log_remainder` is each case's ln Z, or NaN where it is too
        wide.
        """
        if self._shared:
            return self._shared.run([likelihoods], probs, weights)
        count = likelihoods.shape[1]
        compiled = compile_query(self._copied(likelihoods, self._decide)) if count <= self._copies else None
        if compiled and not compiled.refusal:
            copy = compiled.subproblem.network.variables.component
            solution = compiled.run(probs, None if weights is None else Weights(others=weights[copy]))
            whole = replace(
                solution,
                beliefs=solution.beliefs.reshape(count, -1).T,
                margins=solution.every_margin.reshape(count, -1).T,
                log_remainder=solution.log_z_by(copy, count)[None],
            )
            living = whole.log_remainder[0] > -np.inf
            if not compiled.outline().exact and living.any() and not living.all():
                # An approximation stops at the first impossible case, so the others run again without it.
                rest = self.run(likelihoods[:, living], probs, None if weights is None else weights[living])
                whole.beliefs[:, living], whole.margins[:, living] = rest.beliefs, rest.every_margin
                whole.log_remainder[:, living], whole.exact = rest.log_remainder, rest.exact
            return whole
        if count > 1:
            half = (count + 1) // 2
            one, other = (
                self.run(likelihoods[:, part], probs, None if weights is None else weights[part])
                for part in (slice(half), slice(half, None))
            )
            one.margins = np.hstack([one.every_margin, other.every_margin])
            one.absorb(other)
            one.beliefs = np.hstack([one.beliefs, other.beliefs])
            one.log_remainder = np.hstack([one.log_remainder, other.log_remainder])
            return replace(one, gradients=np.logaddexp(one.gradients, other.gradients))
        if self.subproblem.wanted and compiled and compiled.refusal:
            raise Refused(compiled.refusal)
        cells = self.subproblem.outputs.cells(self.subproblem.network.sizes).sum()
        return Solution(0.0, np.full((cells, 1), np.nan), log_remainder=np.full((1, 1), np.nan))

    def _typical(self) -> Outline:
        """Return the cost of one copy, for a case that has every column filled."""
        sizes = self.subproblem.network.sizes[self.columns]
        likelihoods = np.zeros((sizes.sum(), 1))
        likelihoods[offsets(sizes)[:-1]] = 1.0
        outline = compile_query(self._copied(likelihoods)).outline()
        outline.cost = replace(
            outline.cost,
            seconds=np.inf if outline.refusal else outline.cost.seconds - cost.PLAN * (1 - 1 / self._copies),
        )
        return outline

    def _copied(self, likelihoods: Floats, decide: Decide | None = None) -> Subproblem:
        """Return one subproblem with a copy of the network for each case. Copy k is component k."""
        subproblem, count = self.subproblem, likelihoods.shape[1]
        each, sizes = len(subproblem.network), subproblem.network.sizes[self.columns]
        network = subproblem.network.repeated(count)
        column = np.arange(len(sizes)).repeat(sizes)
        blank = np.logical_and.reduceat(likelihoods == 1, offsets(sizes)[:-1], axis=0)
        row, case = np.nonzero(likelihoods * ~blank[column])
        own = Findings(
            case * each + self.columns[column[row]],
            row - offsets(sizes)[column[row]],
            likelihoods[row, case],
        )
        outputs = np.add.outer(np.arange(count) * each, subproblem.outputs.variable).ravel()
        network = network.observing(Findings.joined([network.findings, own]).sorted())
        network.variables.component = np.arange(count).repeat(each)
        network = decide(network) if decide else network
        maximised = np.tile(subproblem.maximised, count)
        settings = subproblem.settings
        if settings.approximate:
            settings = replace(
                settings, budget=settings.budget.for_share(count / self.count / subproblem.runs)
            )
        return replace(
            subproblem,
            network=network,
            settings=settings,
            outputs=Scopes.singletons(outputs),
            maximised=np.pad(maximised, (0, len(network) - len(maximised))) if len(maximised) else maximised,
            runs=1,
            divisible=count == 1,
        )
