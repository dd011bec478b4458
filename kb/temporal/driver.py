"""The one pass through time: forward with messages, and back for hindsight (Murphy's interface algorithm).

Time is cut into windows. A window between a forward message and a backward one is an ordinary network, which
the pipeline solves. A *strand* knows how to do that for some components: `windows.py` unrolls them, and
`plates.py` runs one of them with a case for each of the others.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Floats, Ints, distinct
from prmkb.inference.problem import Solution
from prmkb.temporal.messages import Message


@dataclass(frozen=True)
class Request:
    """What one pass through time is to compute."""

    variable: Ints
    step: Ints
    """The marginals wanted. A static variable is asked at a step where it is at hand."""
    horizon: int
    """Steps up to this one see the evidence up to it. Each later step sees that up to itself."""
    total_at: int | None = None
    """The step up to which ln Z is wanted."""
    checkpoints: Collection[int] = ()
    """The steps after which the forward message is wanted."""
    maximise: bool = False
    gradients: bool = False

    @property
    def earliest(self) -> int:
        """The first step that the way back has to reach."""
        return 0 if self.maximise or self.gradients else int(self.step.min(initial=self.horizon + 1))

    @property
    def end(self) -> int:
        """The last step that the forward pass has to reach."""
        hindsight = self.horizon if self.earliest <= self.horizon else -1
        total = -1 if self.total_at is None else self.total_at
        return max(int(self.step.max(initial=-1)), hindsight, total, *self.checkpoints)

    def about(self, rows: Ints) -> "Request":
        """Return the same request for only some of its marginals."""
        return replace(self, variable=self.variable[rows], step=self.step[rows])

    def stops(self, start: int) -> list[int]:
        """Return the steps after `start` at which a window has to end."""
        end = self.end
        stops = {
            *distinct(self.step[self.step > self.horizon]).tolist(),
            *self.checkpoints,
            end,
            self.horizon,
            self.total_at,
        }
        return sorted(stop for stop in stops if stop is not None and start < stop <= end)


class Filter(Protocol):
    """One way to take some components through time.

    The forward message after step t is alpha_t = P(interface_t, evidence up to t), and the backward message
    is beta_t = P(later evidence | interface_t). Each strand holds them in a form of its own. A backward
    message of None is constant.
    """

    cuts: bool
    """Whether messages are passed. If not, each answer unrolls everything before it."""
    stopped: bool
    """Set once going on is of no use."""
    solution: Solution

    def ends(self, stops: list[int]) -> list[int]:
        """Return the last step of each window, in order. The `stops` are among them."""

    def begin(self) -> Any:
        """Return the forward message from which the pass starts."""

    def forward(self, first: int, last: int, earlier: Any) -> Any:
        """Return the forward message after step `last`, from the `earlier` one before step `first`."""

    def recall(self, first: int, earlier: Any) -> Any:
        """Return as much of a forward message as the way back needs."""

    def answer(self, first: int, last: int, earlier: Any, later: Any, rows: Ints, go_back: bool) -> Any:
        """Write the marginals of some `rows` of the request into `solution`, given the messages on both sides
        of a window. With `go_back`, return the backward message before step `first`."""

    def totals(self, first: int, last: int, earlier: Any) -> Floats:
        """Return ln Z of each component up to `last`."""

    def message(self, last: int, forward: Any) -> Message:
        """Return the forward message after step `last` in the form in which it is stored."""


def traverse(chosen: Filter, request: Request, start: int) -> Solution:
    """Answer a request from the message that holds after step `start`."""
    by_step = np.argsort(request.step, kind="stable")
    horizon = request.horizon
    earliest = request.earliest
    end = request.end
    steps, solution = request.step[by_step], chosen.solution

    def rows(first: int, last: int) -> Ints:
        return by_step[steps.searchsorted(first) : steps.searchsorted(last + 1)]

    first, forward, trail, totalled = start + 1, chosen.begin(), [], None
    for last in progress.track(chosen.ends(request.stops(start)), "Stepping forward"):
        if last > horizon and len(asked := rows(last, last)):
            chosen.answer(first, last, chosen.recall(first, forward), None, asked, False)
        elif earliest <= last <= horizon and (chosen.cuts or last == horizon):
            trail.append((first, last, chosen.recall(first, forward)))
        if last == request.total_at:
            totalled = first, last, forward
        if chosen.cuts and (last < end or last in request.checkpoints):
            first, forward = last + 1, chosen.forward(first, last, forward)
            if last in request.checkpoints:
                solution.messages[last] = chosen.message(last, forward)
        if chosen.stopped:
            return solution
    later = None
    for first, last, earlier in progress.track(trail[::-1], "Looking back"):
        later = chosen.answer(first, last, earlier, later, rows(first, last), first > earliest)
        if chosen.stopped:
            return solution
    if totalled:
        solution.log_scales = chosen.totals(*totalled)
        solution.log_z += float(solution.log_scales.sum())
    else:
        solution.scale_owner = NO_INTS
    return solution
