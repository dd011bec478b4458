"""pyAgrum's side over time: `ktbn` smooths the ground slice of a workload.

It keeps one joint table over the interface, so independent machines go through one small model in turn.
"""

import re
import signal
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import parquet
from benchmarks.harness import Answers, Cost, OutOfTime, in_fresh_process, timed
from benchmarks.peer import import_pyagrum


@dataclass(frozen=True)
class Node:
    """A variable of the slice. With `initial`, its only parent is its own past."""

    name: str
    table: list[Any]  # an axis for each parent, then its own
    parents: tuple[str, ...] = ()
    initial: list[float] | None = None
    labels: tuple[str, ...] = ("false", "true")


@dataclass(frozen=True)
class Slice:
    nodes: list[Node]
    copies: int = 1  # of several independent ones, copy k stands for the instance with id k


def machines(n: int) -> Slice:
    wear = [[0.95, 0.04, 0.01], [0.05, 0.85, 0.10], [0.30, 0.0, 0.70]]
    health = Node("Machine_0.health", wear, initial=[0.9, 0.1, 0.0], labels=("good", "worn", "broken"))
    vibration = Node("Machine_0.vibration", [[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]], (health.name,))
    scrap = Node("Machine_0.scrap", [[0.98, 0.02], [0.9, 0.1], [0.1, 0.9]], (health.name,))
    return Slice([health, vibration, scrap], copies=n)


def epidemic(n: int) -> Slice:
    town = "Town_0.epidemic"
    nodes = [Node(town, [[0.95, 0.05], [0.2, 0.8]], initial=[0.9, 0.1])]
    for person in range(n):
        travels, sick, fever = (f"Person_{person}.{name}" for name in ("travels", "sick", "fever"))
        nodes += [
            Node(travels, [[0.7, 0.3], [0.72, 0.28]], (town,)),
            Node(sick, [[[0.99, 0.01], [0.98, 0.02]], [[0.98, 0.02], [0.95, 0.05]]], (town, travels)),
            Node(fever, [[0.95, 0.05], [0.2, 0.8]], (sick,)),
        ]
    return Slice(nodes)


SLICES = {"machines": machines, "epidemic": epidemic}


def solve(
    slice_: Slice, readings: Path, targets: list[str], steps: int, limit: float
) -> tuple[Cost, Answers | None]:
    """Measure inference alone, for class-wide `targets` at every step."""
    try:
        return in_fresh_process(partial(smooth, slice_, readings, targets, steps, limit))
    except OutOfTime:
        return Cost(limit, is_bound=True), None


def smooth(
    slice_: Slice, readings: Path, targets: list[str], steps: int, limit: float
) -> tuple[Cost, Answers]:
    ktbn = import_pyagrum("pyagrum.ktbn")
    model, observations = build(ktbn, slice_.nodes), read_observations(readings, slice_.copies)
    attributes = tuple(target.partition(".")[2] for target in targets)
    wanted = [node for node in slice_.nodes if node.name.endswith(attributes)]

    def infer() -> tuple[float, list[dict[str, list[list[float]]]]]:
        engine, log_evidence, posteriors = ktbn.KTBNInference(model), 0.0, []
        for node in wanted:
            engine.addTarget(node.name)
        for findings in observations:
            engine.clearObservation()
            engine.addObservations(findings)
            engine.makeInference(steps)
            log_evidence += engine.logObservationProbability()  # natural, though documented as base 2
            posteriors.append(
                {node.name: [p.tolist() for p in engine.posteriors(node.name)] for node in wanted}
            )
        return log_evidence, posteriors

    signal.setitimer(signal.ITIMER_REAL, limit)
    cost, (log_evidence, posteriors) = timed(infer)
    signal.setitimer(signal.ITIMER_REAL, 0)
    marginals = {
        f"{our_name(node.name, copy)}@{step}": dict(zip(node.labels, probs, strict=True))
        for copy, by_name in enumerate(posteriors)
        for node in wanted
        for step, probs in enumerate(by_name[node.name])
    }
    return cost, Answers(log_evidence, marginals)


def our_name(name: str, copy: int) -> str:
    return re.sub(r"_(\d+)", lambda number: f"[{int(number[1]) + copy}]", name)


def build(ktbn: Any, nodes: list[Node]) -> Any:
    model = ktbn.KTBN(2)
    for node in nodes:
        model.addTemporal(ktbn.LabelizedVariable(node.name, "", list(node.labels)))
        for step in (0, 1):
            parents = [(node.name, 0)] if node.initial and step else [(name, step) for name in node.parents]
            table = np.array(node.initial if node.initial and not step else node.table)
            for parent in parents:
                model.addArc(*parent, node.name, step)
            for states in np.ndindex(table.shape[:-1]):
                model.fillCPT(
                    node.name, step, dict(zip(parents, states, strict=True)), table[states].tolist()
                )
    return model


def read_observations(readings: Path, copies: int) -> list[dict[str, str]]:
    table = parquet.read(readings)
    observations: list[dict[str, str]] = [{} for _ in range(copies)]
    for instance, time, *labels in table.fetchall():
        member, copy = divmod(instance, copies)
        for attribute, label in zip(table.columns[2:], labels, strict=True):
            if label:
                observations[copy][f"{readings.stem}_{member}.{attribute}[{time}]"] = label
    return observations
