"""Progress on long work. The library only reports it; whoever listens decides how to show it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)
"""Called with the name of a stage, the steps done, and the steps in all."""
stop: ContextVar[Event | None] = ContextVar("stop", default=None)
"""Once another thread sets this event, the work ends at its next report."""


class Stopped(BaseException):
    """The work is no longer wanted. Like Ctrl-C, this is no error for a task to handle."""


def check() -> None:
    if (event := stop.get()) is not None and event.is_set():
        raise Stopped


def end() -> None:
    """Say that there will be no more reports, so that a bar can be taken away."""
    if close := getattr(listener.get(), "close", None):
        close()
    listener.set(None)


def report(stage: str, done: int = 0, total: int = 1) -> None:
    check()
    if (listen := listener.get()) is not None:
        listen(stage, done, total)


@contextmanager
def holding(stage: str, done: int, total: int) -> Iterator[None]:
    """Report a stage. Within the block, the reports of inner stages only repeat this one."""
    report(stage, done, total)
    outer = listener.get()
    token = listener.set(None if outer is None else lambda *_: outer(stage, done, total))
    try:
        yield
    finally:
        listener.reset(token)


def track(steps: Sequence[Item], stage: str) -> Iterator[Item]:
    """Yield the steps, and report progress before each."""
    for done, step in enumerate(steps):
        report(stage, done, len(steps))
        yield step
