"""pyAgrum's side of a comparison: all marginals and ln P(e), by the faster of its two exact engines.

As a program, it loads a model once, which can take minutes, and forks for each run of an engine.
Time limits are alarms, whose default action ends a process even inside C++.
"""

import importlib
import json
import math
import multiprocessing
import os
import pickle
import re
import resource
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness import Answers, BenchmarkError, Cost, check_agreement, repeats, run_python
from benchmarks.report import Row, ratio, spent
from benchmarks.stopwatch import peak_bytes

ENGINES = ("LazyPropagation", "ShaferShenoyInference")
TOLERANCE = 1e-6  # pyAgrum reads numbers as 32-bit floats


@dataclass(frozen=True)
class Outcome:
    """What pyAgrum achieved. Whatever the time limit kept it from reaching is None."""

    files_to_answers: Cost
    inference: Cost | None = None
    answers: Answers | None = None


def solve(model: Path, evidence: Path, limit: float) -> Outcome:
    """Measure pyAgrum, allowing `limit` seconds to load and as many to infer."""
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "outcome.pickle")
        run_python("-m", "benchmarks.peer", model, evidence, str(limit), out)
        return Outcome(*pickle.loads(out.read_bytes()))


def comparison(cost: Cost, answers: Answers, their_cost: Cost | None, their_answers: Answers | None) -> Row:
    """Return both costs, having checked the answers if pyAgrum reached any."""
    if their_answers:
        check_agreement(answers, their_answers, TOLERANCE)
    return {"prmkb": spent(cost), "pyAgrum": spent(their_cost), "Speed-up": ratio(their_cost, cost)}


def with_plain_labels(bif: str, evidence: dict[str, str]) -> tuple[str, dict[str, str]]:
    """Rename the states of a network that pyAgrum cannot read, such as `>=7.5`."""
    token = re.compile(r"[^\s,;(){}]+")
    labels = token.findall(" ".join(re.findall(r"discrete[^{]*\{([^}]*)", bif)))
    plain = {label: f"state{number}" for number, label in enumerate(labels) if re.search(r"\W", label)}
    renamed = token.sub(lambda word: plain.get(word[0], word[0]), bif)
    return renamed, {name: plain.get(label, label) for name, label in evidence.items()}


def save(out: Path, whole: Cost, inference: Cost | None = None, answers: Answers | None = None) -> None:
    out.write_bytes(pickle.dumps((whole, inference, answers)))


def in_fork(work: Callable[..., None], *arguments: object) -> None:
    """Run `work` in a copy of this process, which its alarm may end."""
    child = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    child.start()
    child.join()
    if child.exitcode not in (0, -signal.SIGALRM):
        raise BenchmarkError(f"pyAgrum ended with status {child.exitcode}")


def own_peak_bytes() -> int:
    return peak_bytes(resource.getrusage(resource.RUSAGE_SELF))


def load_and_race(model: Path, evidence_path: Path, limit: float, out: Path) -> None:
    """Keep the best outcome so far in `out`. An engine is stopped once it cannot beat that."""
    save(out, Cost(limit, is_bound=True))
    signal.setitimer(signal.ITIMER_REAL, limit)
    start = time.perf_counter()
    network, evidence = load(model), json.loads(evidence_path.read_text())
    loading = Cost(time.perf_counter() - start, own_peak_bytes())
    signal.setitimer(signal.ITIMER_REAL, 0)

    save(out, Cost(loading.seconds + limit, is_bound=True), Cost(limit, is_bound=True))
    for _ in repeats():
        for engine in ENGINES:
            _, fastest, _ = pickle.loads(out.read_bytes())
            in_fork(infer, network, evidence, engine, loading, fastest.seconds, out)


def import_pyagrum(module: str = "pyagrum") -> Any:
    """Import on demand, because that is part of the way from files to answers for both tools."""
    imported = importlib.import_module(module)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else multiprocessing.cpu_count()
    sys.modules["pyagrum"].setNumberOfThreads(cores)
    return imported


def load(model: Path) -> Any:
    import_pyagrum("pyagrum.prm")
    options: dict[str, Any] = {"system": model.stem} if model.suffix == ".o3prm" else {}
    return import_pyagrum().loadBN(str(model), **options)


def infer(network: Any, evidence: dict[str, str], name: str, loading: Cost, limit: float, out: Path) -> None:
    signal.setitimer(signal.ITIMER_REAL, limit)
    start = time.perf_counter()
    engine = getattr(sys.modules["pyagrum"], name)(network)
    engine.setEvidence(evidence)
    engine.makeInference()
    posteriors = {node: engine.posterior(node) for node in network.nodes()}
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)

    peak = max(own_peak_bytes(), loading.peak_bytes or 0)
    marginals = dict(labelled(network.variable(node), probs) for node, probs in posteriors.items())
    answers = Answers(math.log(engine.evidenceProbability()), marginals)
    save(out, Cost(loading.seconds + seconds, peak), Cost(seconds, peak), answers)


def labelled(variable: Any, probs: Any) -> tuple[str, dict[str, float]]:
    """Return a marginal under prmkb's names: `Server[7].state` for `Server_7.state`."""
    name = re.sub(r"_(\d+)\.", r"[\1].", variable.name())
    return name, dict(zip(variable.labels(), probs.tolist(), strict=True))


if __name__ == "__main__":
    in_fork(load_and_race, Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4]))
