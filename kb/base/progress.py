"""Progress on long work. The library only reports it; whoever listens decides how to show it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)
"""Called with the name of a stage, the steps done, and the steps in all."""


def report(stage: str, done: int = 0, total: int = 1) -> None:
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
