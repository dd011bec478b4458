"""Seeded models whose evidence is very unlikely, and which are just small enough to solve exactly too.

Approximations miss most on these, so their margins are measured here. Each function writes a folder.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np

Rng = np.random.Generator

MESH = """class Site {
  boolean served;
  boolean alarm dependson served { false: 0.02, 0.98; true: 0.999, 0.001; };
}
class Link { Site a; Site b; param real q default 0.001; boolean up { ["q", "1 - q"] }; }
"""
SUPPLY = """joins(L, A, B) :- Link.a(L, A), Link.b(L, B).
joins(L, A, B) :- Link.a(L, B), Link.b(L, A).
Site.served(S) :- Site.source(S, yes).
Site.served(B) :- Site.served(A), joins(L, A, B), Link.up(L).
"""


def _table(path: Path, header: str, rows: Iterable[Iterable[object]]) -> None:
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def rare_causes(folder: Path, rng: Rng, as_tables: bool = False) -> None:
    """Symptoms that several rare faults would each explain, under noisy-ORs or the same `as_tables`."""
    faults, symptoms, each = int(rng.integers(16, 21)), int(rng.integers(25, 45)), int(rng.integers(4, 7))
    prior, strength = 10.0 ** -rng.integers(2, 6), rng.choice([0.5, 0.8, 0.95])
    leak = prior / 100
    causes = np.array([rng.choice(faults, each, replace=False) for _ in range(symptoms)])
    present = np.isin(causes, rng.choice(faults, rng.integers(3, 8), replace=False)).sum(axis=1)
    seen = (rng.random(symptoms) > (1 - strength) ** present) | (rng.random() < 0.5)
    slots = [f"c{k}" for k in range(each)]
    if as_tables:
        absent = [(1 - leak) * (1 - strength) ** sum(states) for states in product((0, 1), repeat=each)]
        numbers = ", ".join(map(str, [*absent, *(1 - np.array(absent))]))
        body = f"dependson {', '.join(f'{slot}.present' for slot in slots)} {{ [{numbers}] }}"
    else:
        body = f"= noisy_or([{', '.join(f'{slot}.present: {strength}' for slot in slots)}], {leak})"
    (folder / "model.o3prm").write_text(
        f"class Fault {{ boolean present {{ [{1 - prior}, {prior}] }}; }}\n"
        f"class Symptom {{ {' '.join(f'Fault {slot};' for slot in slots)} boolean seen {body}; }}\n"
    )
    _table(folder / "Fault.csv", "id", zip(range(faults)))
    rows = zip(range(symptoms), seen, *causes.T, strict=True)
    _table(folder / "Symptom.csv", ",".join(["id", "seen", *slots]), rows)


def outage(folder: Path, rng: Rng) -> None:
    """A mesh in which some sites are cut off, by one to three links at once, and most of them say so."""
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, int(rng.integers(6, 12))))
    core, district = len(graph), nx.cycle_graph(int(rng.integers(3, 9)))
    graph = nx.disjoint_union(graph, district)
    for _ in range(rng.integers(1, 4)):
        graph.add_edge(int(rng.integers(core - 6, core)), int(rng.integers(core, len(graph))))
    is_cut_off = np.arange(len(graph)) >= core
    rings = np.where(is_cut_off, rng.random(len(graph)) < 0.9, rng.random(len(graph)) < 0.02)
    alarms = np.where(rng.random(len(graph)) < np.where(is_cut_off, 0.8, 0.3), rings.astype(str), "")
    (folder / "model.o3prm").write_text(MESH)
    (folder / "supply.dl").write_text(SUPPLY)
    sources = np.where(np.arange(len(graph)) == 0, "yes", "no")
    _table(folder / "Site.csv", "id,source,alarm", zip(graph, sources, alarms, strict=True))
    chances = 10 ** rng.uniform(-5, -2, graph.number_of_edges())
    links = ((k, a, b, q) for k, ((a, b), q) in enumerate(zip(graph.edges, chances, strict=True)))
    _table(folder / "Link.csv", "id,a,b,q", links)


@dataclass(frozen=True)
class Family:
    write: Callable[[Path, Rng], None]
    causes: str
    """The hidden attribute that explains the findings."""
    state: str
    """Its unlikely state."""
    sign: str
    """The attribute that has the findings."""


FAMILIES = {
    "rare causes": Family(rare_causes, "Fault.present", "true", "Symptom.seen"),
    "rare causes, as tables": Family(
        partial(rare_causes, as_tables=True), "Fault.present", "true", "Symptom.seen"
    ),
    "outages": Family(outage, "Link.up", "false", "Site.alarm"),
}
