"""Measuring: every figure comes from a fresh child process, and short runs are repeated."""

import math
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_REPEATS = 3
REPEAT_FOR_SECONDS = 15


class BenchmarkError(Exception):
    """A command failed, or two answers disagree."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int | None = None
    is_bound: bool = False  # the run was stopped, so the true time is longer


@dataclass(frozen=True)
class Answers:
    log_evidence: float
    marginals: dict[str, dict[str, float]]


def run_python(*arguments: str | Path, expected_status: int = 0) -> Cost:
    """Return the cost of a whole Python process, its start-up included."""
    command = [sys.executable, *map(str, arguments)]
    timed = [sys.executable, "-S", "-m", "benchmarks.stopwatch", *command]
    done = subprocess.run(timed, cwd=ROOT, capture_output=True, text=True, check=True)
    status, seconds, peak_bytes = done.stdout.split()
    # An uncaught exception has the same exit status as a refusal.
    if int(status) != expected_status or "Traceback" in done.stderr:
        raise BenchmarkError(f"{' '.join(command)} ended with status {status}\n{done.stderr}")
    return Cost(float(seconds), int(peak_bytes))


def run_prmkb(*arguments: str | Path, expected_status: int = 0) -> Cost:
    return run_python("-m", "prmkb.cli", *arguments, expected_status=expected_status)


def repeats() -> Iterator[int]:
    """Count a few repeats, fewer if they take long, and at least one."""
    deadline = time.perf_counter() + REPEAT_FOR_SECONDS
    for repeat in range(MOST_REPEATS):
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
