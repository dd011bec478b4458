"""Mapping a function over independent tasks: in this thread, in several, or on a Dask cluster."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from prmkb.base import progress
from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError, missing_extra
from prmkb.inference.budget import Budget
from prmkb.inference.cost import Cost

Tag = TypeVar("Tag")
Given = TypeVar("Given")
Returned = TypeVar("Returned")
_Pool = tuple[Callable[..., Any], int]

CONNECT_SECONDS = 10


@frozen
class Executor:
    workers: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers < 1:
            raise PrmkbError("there must be at least one worker")

    @staticmethod
    def within(budget: Budget, each: Cost) -> "Executor":
        """Return two threads if the tables of several such tasks fit at once, and otherwise one."""
        return Executor(2 if 3 * each.bytes <= budget.table_bytes else 1)

    @property
    def is_parallel(self) -> bool:
        return self.workers > 1 or bool(self.scheduler)

    @property
    def local_workers(self) -> int:
        """How many hold a task's tables on this machine at once."""
        return 1 if self.scheduler else self.workers

    def map(
        self, function: Callable[[Given], Returned], tasks: Iterable[tuple[Tag, Given]]
    ) -> Iterator[tuple[Tag, Returned]]:
        """Yield each tag with its result, in order. Only a few tasks are held at a time."""
        tasks = iter(tasks)
        first = list(islice(tasks, 2 if self.workers > 1 else 0))
        if not self.scheduler and len(first) < 2:
            yield from ((tag, function(task)) for tag, task in chain(first, tasks))
            return
        with _cluster(self.scheduler) if self.scheduler else _threads(self.workers) as (submit, width):
            running: deque[tuple[Tag, Any]] = deque()
            for tag, task in chain(first, tasks):
                running.append((tag, submit(function, task)))
                if len(running) > width:
                    tag, future = running.popleft()
                    yield tag, future.result()
            yield from ((tag, future.result()) for tag, future in running)


class _Cancelled(Exception):
    pass


@contextmanager
def _threads(workers: int) -> Iterator[_Pool]:
    """The compiled loops release the GIL. An unwanted task ends at its next report of progress."""
    ended = False

    def listen(*_: object) -> None:
        if ended:
            raise _Cancelled

    def submit(function: Callable[[Any], Any], task: Any) -> Any:
        context = copy_context()
        context.run(progress.listener.set, listen)
        return pool.submit(context.run, function, task)

    with ThreadPoolExecutor(workers) as pool:
        try:
            yield submit, workers
        finally:
            ended = True
            pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[_Pool]:
    try:
        import distributed
    except ImportError:
        raise missing_extra("--scheduler", "dask") from None

    hint = "start one with `dask scheduler`, and workers with `dask worker ADDRESS`."
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PrmkbError(f"cannot reach the scheduler at {address}: {error}", hint=hint) from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise PrmkbError(f"the scheduler at {address} has no workers", hint=hint) from None
        try:
            yield partial(client.submit, pure=False), sum(client.nthreads().values())
        except (
            distributed.KilledWorker,
            distributed.CancelledError,
            distributed.comm.CommClosedError,
        ) as error:
            raise PrmkbError(f"the cluster did not finish the job: {error}") from None
