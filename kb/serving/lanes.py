"""Running the requests' work in threads: in turn on one set of plans, and side by side if one takes long.

A *lane* is a thread with a knowledge base of its own, all on the same file. A request takes the first lane
that is free, but waits for an earlier one whose work has only just begun. So quick requests all share the
plans of the first lane, and a slow one holds nobody up.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Event
from typing import Any, Generic, NamedTuple, TypeVar

from cachetools import FIFOCache

from prmkb.base import progress
from prmkb.base.frozen import frozen
from prmkb.errors import BusyError, InputProblem, TooWideError, warnings_to, wording
from prmkb.serving.wording import in_keywords
from prmkb.verbs.base import Base

Result = TypeVar("Result")

LANES = 4
MAX_WAITING = 256
"""Further requests are turned away."""
QUICK_SECONDS = 0.25
"""Work that has taken less than this is worth waiting for."""
UNWATCHED_SECONDS = 0.02
"""Watching a connection has a cost, which work that ends within this is spared."""
INSTANT_SECONDS = 0.002
"""Work that took less last time is tried without a thread, since handing it over would take longer."""
MAX_KINDS = 10_000


class ClientGone(Exception):
    """Nobody waits for the answer any more."""


class Stage(NamedTuple):
    stage: str
    done: int = 0
    total: int = 1


_WAITING = Stage("Waiting")


@frozen
class Shortcut(Generic[Result]):
    """A way to a job's result that waits for nothing, and may give None instead."""

    kind: int
    """Jobs of one kind take about as long."""
    attempt: Callable[[Base], Result | None]


@dataclass(eq=False)
class Job(Generic[Result]):
    """The work of one request."""

    work: Callable[[Base], Result]
    writes: bool = False
    shortcut: Shortcut[Result] | None = None
    warnings: list[InputProblem] = field(default_factory=list)
    stage: Stage = _WAITING
    """The latest report of progress."""
    stop: Event = field(default_factory=Event)
    seconds: float = math.inf
    """The processor time that it took, once it has succeeded."""

    def run(self, kb: Base) -> Result:
        self.stage = Stage("Working")
        progress.listener.set(self._note_stage)
        progress.stop.set(self.stop)
        wording.set(in_keywords)
        try:
            with warnings_to(self.warnings.append):
                start, result = time.thread_time(), self.work(kb)
                self.seconds = time.thread_time() - start
                return result
        except MemoryError:
            raise TooWideError("the memory ran out", hint="ask for less.") from None

    def _note_stage(self, stage: str, done: int, total: int) -> None:
        self.stage = Stage(stage, int(done), int(total))


@dataclass(eq=False)
class _Lane:
    kb: Base
    thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "prmkb-lane"))
    job: Job[Any] | None = None
    since: float = 0.0


class Lanes:
    """It is used only from the thread of the event loop."""

    def __init__(self, connect: Callable[[], Base], seconds: float) -> None:
        """Each request may take so many `seconds`, its wait included."""
        self._lanes = [_Lane(connect()) for _ in range(LANES)]
        self._seconds = seconds
        self._queue, self._waiting = asyncio.Lock(), 0
        self._freed = asyncio.Event()
        self._is_stopping = False
        self._last_seconds: FIFOCache[int, float] = FIFOCache(MAX_KINDS)

    @property
    def working(self) -> int:
        return sum(lane.job is not None for lane in self._lanes)

    async def run(self, job: Job[Result], until_gone: Callable[[], Awaitable[object]]) -> Result:
        """Return the job's result. It is stopped when its time is up, or once `until_gone` has returned."""
        if not (shortcut := job.shortcut):
            return await self._in_a_lane(job, until_gone)
        first, result = self._lanes[0], None
        was_instant = self._last_seconds.get(shortcut.kind, math.inf) < INSTANT_SECONDS
        if was_instant and first.job is None and not self._waiting:
            start, result = time.thread_time(), shortcut.attempt(first.kb)
            job.seconds = time.thread_time() - start
        if result is None:
            result = await self._in_a_lane(job, until_gone)
        self._last_seconds[shortcut.kind] = job.seconds
        return result

    async def _in_a_lane(self, job: Job[Result], until_gone: Callable[[], Awaitable[object]]) -> Result:
        loop, deadline = asyncio.get_running_loop(), time.monotonic() + self._seconds
        watcher: asyncio.Future[object] | None = None

        def watch() -> None:
            nonlocal watcher
            watcher = asyncio.ensure_future(until_gone())
            watcher.add_done_callback(lambda _: job.stop.set())

        timers = [loop.call_later(UNWATCHED_SECONDS, watch)]
        try:
            lane = await self._take(job, deadline)
            outcome: asyncio.Future[Result] = loop.create_future()
            # A write may be committed at the last moment, so only its own end tells what to say.
            late = job.stop.set if job.writes else lambda: _settle(outcome, None, progress.Stopped())
            timers.append(loop.call_later(deadline - time.monotonic(), late))
            lane.thread.submit(self._work, lane, job, loop, outcome)
            return await outcome
        except progress.Stopped:
            if watcher and watcher.done():
                raise ClientGone from None
            if self._is_stopping:
                raise BusyError("the server is stopping") from None
            hint = "ask for less, or give `prmkb serve --time-limit` more seconds."
            raise TooWideError(
                f"the request was stopped after {self._seconds:g} seconds", hint=hint
            ) from None
        finally:
            job.stop.set()
            for timer in timers:
                timer.cancel()
            if watcher:
                watcher.cancel()

    def stop_all(self) -> None:
        self._is_stopping = True
        for lane in self._lanes:
            if job := lane.job:
                job.stop.set()

    def close(self) -> None:
        self.stop_all()
        for lane in self._lanes:
            lane.thread.shutdown()
            lane.kb.close()

    async def _take(self, job: Job[Any], deadline: float) -> _Lane:
        """Wait for a lane, in the order of arrival."""
        if self._waiting >= MAX_WAITING:
            raise _busy()
        self._waiting += 1
        try:
            async with self._queue:
                while not (lane := self._free()):
                    if job.stop.is_set():
                        raise ClientGone
                    if time.monotonic() >= deadline:
                        raise _busy()
                    self._freed.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(QUICK_SECONDS / 4):
                            await self._freed.wait()
                lane.job, lane.since = job, time.monotonic()
                return lane
        finally:
            self._waiting -= 1

    def _free(self) -> _Lane | None:
        for lane in self._lanes:
            if lane.job is None:
                return lane
            if time.monotonic() - lane.since < QUICK_SECONDS:
                break
        return None

    def _work(
        self, lane: _Lane, job: Job[Result], loop: asyncio.AbstractEventLoop, outcome: asyncio.Future[Result]
    ) -> None:
        """Run a job. This alone is called in the lane's thread."""
        try:
            if job.stop.is_set():
                raise progress.Stopped
            loop.call_soon_threadsafe(self._finish, lane, outcome, job.run(lane.kb), None)
        except (Exception, progress.Stopped) as error:
            loop.call_soon_threadsafe(self._finish, lane, outcome, None, error)

    def _finish(
        self, lane: _Lane, outcome: asyncio.Future[Any], result: object, error: BaseException | None
    ) -> None:
        lane.job = None
        self._freed.set()
        _settle(outcome, result, error)


def _settle(outcome: asyncio.Future[Any], result: object, error: BaseException | None) -> None:
    if outcome.done():
        return
    if error is None:
        outcome.set_result(result)
    else:
        outcome.set_exception(error)


def _busy() -> BusyError:
    return BusyError("the server is busy with other requests", hint="try again later.")
