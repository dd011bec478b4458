"""The one pass through time: forward with messages, and back for hindsight (Murphy's interface algorithm).

    alpha_t = P(interface_t, evidence up to t)        beta_t = P(evidence after t | interface_t)

Time is cut into windows. A window between a forward message alpha and a backward message beta is an ordinary
network, which the planner solves. A `Filter` knows how to do that for some components: `windows.py` unrolls
them, `plates/` runs one of them with a case for each of the others, and `counting/` follows their histograms.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Floats, Ints, distinct
from prmkb.base.frozen import frozen
from prmkb.inference.problem import Solution
from prmkb.inference.subproblem import Outline
from prmkb.store.catalog.steps import STATIC
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.messages import Message


@frozen
class Request:
    """What one pass through time is to compute."""

    variable: Ints
    step: Ints
    """Each row of the request asks about one variable at one step. A static variable is asked at step 0, or
    at any step if a temporal one reads it."""
    horizon: int
    """Steps up to this one see the evidence up to it. Each later step sees that up to itself."""
    total_at: int | None = None
    """The step up to which ln Z is wanted."""
    checkpoints: Collection[int] = ()
    """The steps after which the forward message is wanted."""
    maximise: bool = False
    gradients: bool = False
    """Whether the derivatives of ln Z up to the horizon are wanted, by every cell of the tables."""
    worlds: int = 0
    """How many worlds to draw, in place of marginals. `Solution.draws` then has a column for each row of the
    request, none of which may lie after the horizon."""
    seed: Sequence[int] = ()
    """What tells the random numbers of those worlds from those of other requests."""

    @property
    def earliest(self) -> int:
        """The first step that the way back has to reach."""
        if self.maximise or self.gradients:
            return 0
        return int(self.step.min(initial=self.horizon + 1))

    @property
    def end(self) -> int:
        """The last step that the forward pass has to reach."""
        ends = [int(self.step.max(initial=STATIC)), *self.checkpoints]
        if self.earliest <= self.horizon:
            ends.append(self.horizon)
        if self.total_at is not None:
            ends.append(self.total_at)
        return max(ends)

    def about(self, rows: Ints) -> "Request":
        """Return the same request for only some of its rows."""
        return replace(self, variable=self.variable[rows], step=self.step[rows])

    def stops(self, start: int) -> list[int]:
        """Return the steps after `start` at which a window has to end."""
        end = self.end
        filtered = distinct(self.step[self.step > self.horizon]).tolist()
        stops = {*filtered, *self.checkpoints, end, self.horizon, self.total_at}
        return sorted(stop for stop in stops if stop is not None and start < stop <= end)


class Filter(ABC):
    """One way to answer a request about some components. Making one plans it, and `outline` has its cost.

    Each kind of filter holds its messages in a form of its own. A backward message of None is constant.
    """

    outline: Outline
    passes_messages = True
    """If this is false, each answer unrolls all the steps before it."""
    complete = False
    tables_used = NO_INTS
    """As in `Compiled`. They are known at least where gradients are wanted."""

    def __init__(self, dynamic: DynamicNetwork, request: Request) -> None:
        self.dynamic, self.request = dynamic, request
        self.solution = Solution(0.0)
        """The solution that the current pass writes into."""
        self.stopped = False
        """This is set once going on is of no use."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory that the filter holds between runs."""

    @property
    @abstractmethod
    def groups(self) -> int:
        """The number of groups at the last step, which `explain` shows."""

    @abstractmethod
    def run(self, probs: Floats | None = None) -> Solution:
        """Answer the request. Where gradients are wanted, `probs` may take the place of the tables' cells."""

    def ends(self, stops: list[int]) -> list[int]:
        """Return the last step of each window, in order. The `stops` are among them."""
        return list(range(self.dynamic.start + 1, max(stops, default=STATIC) + 1))

    @abstractmethod
    def begin(self) -> Any:
        """Return the forward message from which the pass starts."""

    @abstractmethod
    def forward(self, first: int, last: int, earlier: Any) -> Any:
        """Return the forward message after step `last`, from the `earlier` one before step `first`."""

    def recall(self, earlier: Any) -> Any:
        """Return as much of a forward message as the way back needs."""
        return earlier

    @abstractmethod
    def answer(self, first: int, last: int, earlier: Any, later: Any, rows: Ints, go_back: bool) -> Any:
        """Write the answers to some `rows` of the request into `solution`, given the messages on both sides
        of a window. With `go_back`, return the backward message before step `first`."""

    @abstractmethod
    def totals(self, first: int, last: int, earlier: Any) -> Floats:
        """Return ln Z of each component up to step `last`."""

    @abstractmethod
    def message(self, last: int, forward: Any) -> Message:
        """Return the forward message after step `last` in the form in which it is stored."""


class _Window(NamedTuple):
    """Some steps, with the forward message before them."""

    first: int
    last: int
    earlier: Any


def traverse(chosen: Filter) -> Solution:
    """Take a filter forward through the steps of its request and back again, and return its solution."""
    request, solution, start = chosen.request, chosen.solution, chosen.dynamic.start
    horizon, earliest, end = request.horizon, request.earliest, request.end
    ends = chosen.ends(request.stops(start))
    is_one_window = len(ends) == 1 and start < earliest and end <= horizon
    by_step = np.arange(len(request.step)) if is_one_window else np.argsort(request.step, kind="stable")
    steps = request.step if is_one_window else request.step[by_step]

    def rows_in(first: int, last: int) -> Ints:
        if is_one_window:
            return by_step
        return by_step[steps.searchsorted(first) : steps.searchsorted(last + 1)]

    first, forward = start + 1, chosen.begin()
    in_hindsight: list[_Window] = []
    totalled: _Window | None = None
    for last in progress.track(ends, "Stepping forward"):
        if last > horizon and len(rows := rows_in(last, last)):
            chosen.answer(first, last, chosen.recall(forward), None, rows, go_back=False)
        elif earliest <= last <= horizon and (chosen.passes_messages or last == horizon):
            in_hindsight.append(_Window(first, last, chosen.recall(forward)))
        if last == request.total_at:
            totalled = _Window(first, last, forward)
        if chosen.passes_messages and (last < end or last in request.checkpoints):
            forward = chosen.forward(first, last, forward)
            first = last + 1
            if last in request.checkpoints:
                solution.messages[last] = chosen.message(last, forward)
        if chosen.stopped:
            return solution

    later = None
    for first, last, earlier in progress.track(in_hindsight[::-1], "Looking back"):
        later = chosen.answer(first, last, earlier, later, rows_in(first, last), go_back=first > earliest)
        if chosen.stopped:
            return solution
    if totalled:
        solution.log_scales = chosen.totals(*totalled)
        solution.log_z += float(solution.log_scales.sum())
    else:
        solution.scale_owner = NO_INTS
    return solution
