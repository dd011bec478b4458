"""What goes to stderr: warnings and, on a terminal, a progress bar once the work has taken a while."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from prmkb.base import progress
from prmkb.errors import InputProblem, warnings_to

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 0.5


class _Bar:
    """A progress bar, which appears only after `QUIET_SECONDS`."""

    def __init__(self) -> None:
        self._state = ("Starting", 0, 1)
        self._display: Progress | None = None
        self._timer = threading.Timer(QUIET_SECONDS, self._appear)
        self._timer.start()

    def __call__(self, stage: str, done: int, total: int) -> None:
        self._state = (stage, done, total)
        if display := self._display:
            display.update(display.task_ids[0], description=stage, completed=done, total=total)

    def _appear(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

        columns = SpinnerColumn(), "{task.description}", BarColumn(), TimeElapsedColumn()
        display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        stage, done, total = self._state
        display.add_task(stage, completed=done, total=total)
        display.start()
        self._display = display

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._display:
            self._display.stop()


@contextmanager
def reporting() -> Iterator[None]:
    """Meanwhile, print each warning once, and on a terminal show progress."""
    shown: set[str] = set()

    def print_once(problem: InputProblem) -> None:
        text = problem.describe("warning")
        if text not in shown:
            shown.add(text)
            print(text, file=sys.stderr)

    with warnings_to(print_once):
        if sys.stderr.isatty():
            progress.listener.set(_Bar())
        try:
            yield
        finally:
            progress.end()
