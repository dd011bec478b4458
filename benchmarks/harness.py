"""Measuring: short runs are repeated, and a figure with a peak memory comes from a fresh process."""

import math
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:  # loading NumPy is part of what the peer's process measures
    import numpy as np

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[1]
MAX_REPEATS = 3
REPEAT_FOR_SECONDS = 10
THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
EXACT = 1e-9  # how far two of our own exact answers may differ


class BenchmarkError(Exception):
    """A command failed, or two answers disagree."""


class OutOfTime(BenchmarkError):
    """A process was ended by the alarm that it had set."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int | None = None
    is_bound: bool = False  # the run was stopped, so the true time is longer


@dataclass(frozen=True)
class Answers:
    log_evidence: float
    marginals: dict[str, dict[str, float]]


def run_python(
    *arguments: str | Path, expected_status: int = 0, one_thread: bool = False, python: Path | None = None
) -> Cost:
    """Return the cost of a whole Python process, its start-up included. `python` is another interpreter."""
    command = [str(python or sys.executable), *map(str, arguments)]
    timed = [sys.executable, "-S", "-m", "benchmarks.stopwatch", *command]
    environment = os.environ | dict.fromkeys(THREAD_COUNTS if one_thread else (), "1")
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program does not compile itself each time
    done = subprocess.run(timed, cwd=ROOT, env=environment, capture_output=True, text=True, check=True)
    status, seconds, peak_bytes = done.stdout.split()
    if int(status) == -signal.SIGALRM:
        raise OutOfTime(f"{' '.join(command)} ran out of time")
    # An uncaught exception has the same exit status as a refusal.
    if int(status) != expected_status or "Traceback" in done.stderr:
        raise BenchmarkError(f"{' '.join(command)} ended with status {status}\n{done.stderr}")
    return Cost(float(seconds), int(peak_bytes))


def run_prmkb(*arguments: str | Path, expected_status: int = 0) -> Cost:
    return run_python("-m", "prmkb.cli", *arguments, expected_status=expected_status)


def best_command(*arguments: str | Path, expected_status: int = 0) -> Cost:
    """Return the least cost of a command that can be repeated."""
    return best(run_prmkb(*arguments, expected_status=expected_status) for _ in repeats())


def timed(work: Callable[[], T]) -> tuple[Cost, T]:
    start = time.perf_counter()
    result = work()
    return Cost(time.perf_counter() - start), result


def in_fresh_process(work: Callable[[], tuple[Cost, T]], one_thread: bool = False) -> tuple[Cost, T]:
    """Run picklable `work`, which times itself. Return its least time, with its process's peak memory."""
    with TemporaryDirectory() as scratch:
        job, out = Path(scratch, "job.pickle"), Path(scratch, "out.pickle")
        job.write_bytes(pickle.dumps(work))
        costs = []
        for _ in repeats():
            whole = run_python("-m", "benchmarks.child", job, out, one_thread=one_thread)
            cost, result = pickle.loads(out.read_bytes())
            costs.append(Cost(cost.seconds, whole.peak_bytes))
        return best(costs), result


def repeats() -> Iterator[int]:
    """Count a few repeats, fewer if they take long, and at least one."""
    deadline = time.perf_counter() + REPEAT_FOR_SECONDS
    for repeat in range(MAX_REPEATS):
        yield repeat
        if time.perf_counter() > deadline:
            return


def best(costs: Iterable[Cost]) -> Cost:
    return min(costs, key=lambda cost: cost.seconds)


def check_agreement(ours: Answers, theirs: Answers, tolerance: float) -> None:
    """Compare probabilities within `tolerance`, and ln P(e) within tolerance * max(1, |value|)."""
    if not math.isclose(ours.log_evidence, theirs.log_evidence, rel_tol=tolerance, abs_tol=tolerance):
        raise BenchmarkError(f"ln P(e) differs: {ours.log_evidence} against {theirs.log_evidence}")
    if unmatched := ours.marginals.keys() ^ theirs.marginals.keys():
        raise BenchmarkError(f"only one side answers for {min(unmatched)}")
    for name, probs in ours.marginals.items():
        other = theirs.marginals[name]
        if not all(math.isclose(probs[label], other[label], abs_tol=tolerance) for label in probs):
            raise BenchmarkError(f"{name} differs: {probs} against {other}")


def check_same(first: "np.ndarray", second: "np.ndarray", tolerance: float = EXACT) -> None:
    """Compare two arrays of probabilities."""
    if first.shape != second.shape:
        raise BenchmarkError(f"one side gives {first.size:,} probabilities, and the other {second.size:,}")
    if not (gap := abs(first - second).max()) <= tolerance:
        raise BenchmarkError(f"the answers differ by {gap:.2g}")
