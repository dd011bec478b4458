"""A goal's value, with the derivatives from which `why`, `sensitivity` and `importance` are read.

Let Y = P(goal, evidence) and N = P(not goal, evidence), so that P(goal | evidence) = Y / (Y + N). Each is
linear in any table that one variable has to itself: Y = Σ c · dY/dc over its cells c, and the derivatives
do not depend on those cells. So one reverse pass for Y and one for N give the goal's value under a change to
any one table. The expected number of instances in a state is made such a probability by
`causal/expectation.py`.
"""

import math

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Floats,
    Ints,
    factorize,
    offsets,
    ranges,
)
from prmkb.base.frozen import frozen
from prmkb.causal import expectation
from prmkb.graph import editing
from prmkb.graph.network import GroundNetwork
from prmkb.inference.problem import Solution
from prmkb.inference.settings import Settings
from prmkb.tasks.goal_values import Values
from prmkb.tasks.goals import Question

FAINT = 1e-150
"""See `GoalPlan.slopes`."""


@frozen(eq=False)
class Opened:
    """Some findings as likelihoods. Their variables are not sliced out, so each state has a derivative."""

    places: Ints
    likelihoods: Floats


@frozen(eq=False)
class Slopes:
    """ln Y and ln N, scaled so that Y + N = 1.

    `by_yes` and `by_no` are ln dY/dc and ln dN/dc, on the same scale, for each cell c of the wanted tables.
    """

    log_yes: float
    log_no: float
    by_yes: Floats
    by_no: Floats
    scale: float
    """What turns the probability into the goal's value."""
    beliefs: Floats
    """The marginals of the further outputs."""

    @property
    def value(self) -> float:
        return math.exp(self.log_yes + math.log(self.scale))

    @property
    def rest(self) -> float:
        return math.exp(self.log_no)

    def value_of(self, log_yes: Floats, log_no: Floats) -> tuple[Floats, Floats]:
        """Return scale · Y / (Y + N), the goal's value, and N / (Y + N) for other ln Y and ln N.

        They are NaN where both Y and N are zero.
        """
        with np.errstate(invalid="ignore"):
            total = np.logaddexp(log_yes, log_no)
            return np.exp(log_yes - total + math.log(self.scale)), np.exp(log_no - total)

    @property
    def derivatives(self) -> Floats:
        """The derivative of the goal's value by each cell: scale · (N · dY/dc - Y · dN/dc). A difference that
        is only rounding becomes zero."""
        gain = np.exp(self.by_yes + self.log_no + math.log(self.scale))
        loss = np.exp(self.by_no + self.log_yes + math.log(self.scale))
        return np.where(np.abs(gain - loss) > 1e-14 * gain, gain - loss, 0.0)


class GoalPlan:
    """One plan that gives Y and N, and their derivatives.

    The goal gets a likelihood of its own, which holds the marks of its states in the run for Y, and their
    complement in the run for N.
    """

    def __init__(
        self,
        question: Question,
        network: GroundNetwork,
        places: Ints,
        marks: Floats,
        by: range | Opened,
        outputs: Ints = NO_INTS,
        settings: Settings | None = None,
        share: float | None = None,
    ) -> None:
        """The goal's variables are at `places`, with `marks` on their states. The derivatives are `by` some
        tables, or by the likelihoods of some findings. The plan also gives the marginals of the `outputs`.

        It is exact, unless it is given a `share` of the time for an approximation.
        """
        self._pipeline, self._scale, exact = question.pipeline, 1.0, share is None
        if question.counts:
            network, places, self._scale = _counted(network, places, marks, exact)
            marks = np.array([0.0, 1.0])
        self._marks = marks
        self._findings = {"findings": by.likelihoods} if isinstance(by, Opened) else {}
        tables = by if isinstance(by, range) else range(0)
        self.plan = self._pipeline.prepare(
            network,
            outputs,
            likelihoods={"findings": by.places, "goal": places}
            if isinstance(by, Opened)
            else {"goal": places},
            derivatives="findings" if self._findings else None,
            anchor="goal",
            unit=expectation.unit(exact) if question.counts else 1.0,
            exact=exact,
            share=share or 1.0,
            settings=settings or self._pipeline.settings,
            varying=tables,
            wanted=tables,
            measured=True,
            runs=2,
            divisible=False,
        )

    def slopes(self) -> Slopes:
        """Run the plan for Y and for N.

        The engines give d ln Z, which does not exist where Z is zero. So if Y is zero, the run is repeated
        for Y + FAINT · N, and a derivative that is only of the order of FAINT · dN is taken to be zero. The
        same goes for N.
        """
        sides = [self._marks, 1 - self._marks]
        runs = [self._run(sides[0], again=True), self._run(sides[1])]
        log_z = np.array([run.log_z for run in runs])
        total = float(np.logaddexp(*log_z))
        if total == -math.inf:
            raise self._pipeline.checker.refuse_all()
        slopes = [run.gradients + (run.log_z - total) for run in runs]
        for k in np.flatnonzero(log_z == -np.inf).tolist():  # see FAINT
            faint = self._run(sides[k] + FAINT * sides[1 - k])
            slope = faint.gradients + (faint.log_z - total)
            slopes[k] = np.where(slope > slopes[1 - k] + math.log(1000 * FAINT), slope, -np.inf)
        shares = np.exp(log_z - total)
        beliefs = sum(share * run.beliefs for share, run in zip(shares, runs, strict=True) if share)
        log_yes, log_no = (-float(np.logaddexp(0, log_z[1 - k] - log_z[k])) for k in (0, 1))
        return Slopes(log_yes, log_no, slopes[0], slopes[1], self._scale, np.asarray(beliefs))

    def measured(self, now: Values) -> tuple[Floats, Floats]:
        """Return the derivative of the goal's value by each cell, and its margin, from an approximate plan.

        With y = P(goal) it is scale · y (1 - y) (d ln Y - d ln N). `now` gives y, and its margin.
        """
        yes, no = self._run(self._marks), self._run(1 - self._marks)
        if yes.impossible or no.impossible:
            return np.zeros(len(self.plan.tables.probs)), np.zeros(len(self.plan.tables.probs))
        prob, unsure = now.value.item() / self._scale, now.margin.item() / self._scale
        variance = prob * (now.rest.item() if np.isfinite(now.rest).all() else 1 - prob)
        gap = np.exp(yes.gradients) - np.exp(no.gradients)
        margins = np.zeros(len(self.plan.tables.probs))
        for run in (yes, no):
            self._pipeline.totals.add(run, counts=False)
            margins += np.exp(run.gradient_margins) if len(run.gradient_margins) else 0.0
        margins = min(variance + unsure, 1 / 4) * margins + unsure * np.abs(gap)
        return self._scale * variance * gap, self._scale * margins

    def _run(self, marks: Floats, again: bool = False) -> Solution:
        solution = self.plan.run(again=again, goal=marks, **self._findings)
        if solution.impossible:
            solution.gradients = np.full(len(self.plan.tables.probs), -np.inf)
        return solution


def _counted(
    network: GroundNetwork, places: Ints, marks: Floats, exact: bool
) -> tuple[GroundNetwork, Ints, float]:
    """Add a variable T for which the expected number in the marked states is scale · P(T = 1). Return the
    network, T's place and the scale."""
    sizes = network.sizes[places]
    kind, first = factorize(network.variables.attribute[places])
    up = expectation.unit(exact) * marks[ranges(offsets(sizes)[first], sizes[first])]
    network, indicators = editing.with_variables(network, np.full(len(places), 2), places)
    network, tables = editing.with_tables(network, 2 * sizes[first], np.column_stack([1 - up, up]).ravel())
    network = editing.with_families(
        network, indicators, tables[kind], editing.arcs_between(places, indicators)
    )
    network, total, scale = expectation.with_totals(
        network, indicators, 2, np.zeros_like(indicators), places[:1], exact
    )
    return network, total, float(scale[0])
