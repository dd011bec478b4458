"""Weighing many changes to a network at once, each taken alone, as `why` and `importance` do.

Y and N (`goal_plans.py`) are linear in any one table. So if a change sets some cells C of a table to one and
the others to zero, then Y' = Σ dY/dc over c in C, and likewise N'. Leaving out a finding is such a change,
and so is forcing a variable. One reverse pass for Y and one for N therefore weigh all candidates.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from prmkb.base.arrays import Floats, Ints, float_totals, offsets, ranges
from prmkb.base.frozen import frozen
from prmkb.engine.executors import Executor
from prmkb.engine.pipeline import PLANNERS
from prmkb.engine.plan import Plan
from prmkb.graph.factors import Scopes, finite, log, rescaled
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Refused
from prmkb.tasks.goal_plans import GoalPlan, Slopes
from prmkb.tasks.goal_values import Values
from prmkb.tasks.goals import Question

WIDE_TABLE = 1 << 20
TRIAL_SHARE = 0.02
"""Once the sets of candidates have taken this share of the time, the rest is estimated from them."""


class HasPlan(Protocol):
    @property
    def plan(self) -> Plan: ...


Prepared = TypeVar("Prepared", bound=HasPlan)


@frozen(eq=False)
class Changes:
    """The changes of some candidates, and the plan that weighs them."""

    goal: GoalPlan
    cells: Scopes
    """For each change, the cells that it sets to one."""

    @property
    def plan(self) -> Plan:
        return self.goal.plan


@dataclass(eq=False)
class Weighed:
    """The goal within one network: now, and after each change."""

    now: Values
    log_odds: float
    changed: Values
    log_yes: Floats
    log_no: Floats
    """ln Y' and ln N', on the scale on which Y + N = 1."""
    probs: Floats
    """The first cells of the plans' outputs, one for each change, if the plans have outputs."""


def weigh(
    question: Question, counts: Ints, prepare: Callable[[Ints, Settings], Changes], groups: Sequence[Ints]
) -> Weighed:
    """Weigh the changes of some candidates, of which each has so many `counts`.

    `prepare` plans for some of the candidates. Those of different `groups` never share a plan, and are
    weighed in separate threads.
    """
    starts, executor = offsets(counts), Executor(min(len(groups), PLANNERS))
    settings = question.pipeline.settings
    settings = replace(settings, budget=settings.budget.shared_by(executor.workers))
    log_yes, log_no, probs = np.zeros((3, starts[-1]))
    changed = question.values(probs, 0.0)

    def weigh_group(group: Ints) -> Slopes:
        for rows, changes in in_sets(settings, group, prepare):
            slopes, ours = changes.goal.slopes(), ranges(starts[rows], counts[rows])
            log_yes[ours], log_no[ours] = (
                log_sums(slopes.by_yes, changes.cells),
                log_sums(slopes.by_no, changes.cells),
            )
            changed[ours] = question.values(*slopes.value_of(log_yes[ours], log_no[ours]))
            if len(slopes.beliefs):
                probs[ours] = slopes.beliefs[: len(ours)]
        return slopes

    last = dict(executor.map(weigh_group, enumerate(groups)))[0]
    now = question.values(last.value, last.rest)
    return Weighed(now, last.log_yes - last.log_no, changed, log_yes, log_no, probs)


def over_all_chunks(whole: Values, now: Sequence[Values], changed: Sequence[Values]) -> Values:
    """Return the goal's `whole` value after each change, from its values in each chunk, `now` and `changed`.

    A class's number is a sum over chunks, of which a change affects one.
    """
    return Values.joined([after.within(before, whole) for before, after in zip(now, changed, strict=True)])


def log_sums(logs: Floats, cells: Scopes) -> Floats:
    """Return ln Σ exp over each group of `cells`."""
    if len(cells.variable) == len(cells):
        return logs[cells.variable]
    shifted, peaks = rescaled(logs[cells.variable], cells.lengths)
    return log(float_totals(cells.owner, np.exp(shifted), len(cells))) + finite(peaks)


def in_sets(
    settings: Settings, every: Ints, prepare: Callable[[Ints, Settings], Prepared]
) -> Iterator[tuple[Ints, Prepared]]:
    """Divide the candidates into sets that each have an affordable exact plan, and yield each with its plan.

    Each candidate can widen the plan, so a set is halved while it is too wide, or its halves take under half
    as long. The work is refused if a single candidate is too wide, or once the sets so far show that all
    would take too long.
    """
    settings, spent, done = settings.exactly, Cost(), 0

    def attempt(rows: Ints) -> tuple[Ints, Prepared | None]:
        try:
            return rows, prepare(rows, settings)
        except Refused:
            if len(rows) < 2:
                raise
            return rows, None

    pending = [attempt(every)]
    if pending[0][1] is None and prepare(every[:1], settings).plan.only_eliminates:
        settings = settings.without("diagram")  # one that fails costs seconds, and would do so for each half
    while pending:
        rows, prepared = pending.pop()
        if _wide_seconds(prepared) > 1 and len(rows) > 1:
            halves = [attempt(half) for half in np.array_split(rows, 2)[::-1]]
            if not prepared or sum(_wide_seconds(each) for _, each in halves) < _wide_seconds(prepared) / 2:
                pending += halves
                continue
        assert prepared
        spent, done = spent + prepared.plan.cost, done + len(rows)
        limit = settings.budget.seconds_for(spent.variables)
        whole = spent.times(len(every) / max(done, 1))
        if done < len(every) and spent.seconds > TRIAL_SHARE * limit and whole.seconds > limit:
            raise Refused(TooWide(replace(whole, variables=spent.variables)))
        yield rows, prepared


def _wide_seconds(prepared: HasPlan | None) -> float:
    """Return the estimated time of a plan, or zero if it is so narrow that halving cannot help."""
    if prepared is None:
        return math.inf
    return prepared.plan.cost.seconds if prepared.plan.cost.largest > WIDE_TABLE else 0.0
