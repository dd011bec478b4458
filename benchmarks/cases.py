"""Tables of cases drawn from a Bayesian network, with some cells left blank."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import parquet, peer
from benchmarks.parquet import Codes
from benchmarks.workloads import Rng, draw, glimpse

ROWS_AT_ONCE = 100_000


def leaves(model: Path, count: int) -> list[str]:
    """Return variables without children, preferring those with many states, so that rows differ."""
    network = peer.load(model)
    variables = [network.variable(node) for node in sorted(network.nodes()) if not network.children(node)]
    return [variable.name() for variable in sorted(variables, key=lambda one: -one.domainSize())[:count]]


def write_cases(model: Path, rows: int, blank: float, path: Path, columns: list[str] | None = None) -> Path:
    """Write a Parquet table, by default with a column for every variable."""
    network, rng = peer.load(model), np.random.default_rng(0)
    labels = {name: list(network.variable(name).labels()) for name in columns or sorted(network.names())}

    def chunks() -> Iterator[Codes]:
        for start in range(0, rows, ROWS_AT_ONCE):
            worlds = draw_worlds(rng, network, min(ROWS_AT_ONCE, rows - start))
            yield {name: glimpse(rng, worlds[name], 1 - blank) for name in labels}

    return parquet.write_codes(path, chunks(), labels)


def draw_worlds(rng: Rng, network: Any, count: int) -> Codes:
    worlds: Codes = {}
    for node in network.topologicalOrder():
        cpt = network.cpt(node)
        *parents, name = reversed(cpt.names)  # the order of the array's axes
        rows = cpt.toarray()[tuple(worlds[parent] for parent in parents)]
        worlds[name] = draw(rng, np.broadcast_to(rows, (count, rows.shape[-1])))
    return worlds
