"""Knowledge bases for tests: from a model's text, or from a case of an oracle."""

import csv

import prmkb
from tests.oracle.networks import bif_text
from tests.oracle.temporal.writing import finding_texts, write_temporal_model
from tests.oracle.writing import write_model


def write_table(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def from_files(folder, model, **tables):
    """A table is its lines, with spaces between them. `Town_people` stands for `Town.people`."""
    folder.mkdir(exist_ok=True)
    (folder / "model.o3prm").write_text(model)
    for name, lines in tables.items():
        (folder / f"{name.replace('_', '.')}.csv").write_text("\n".join(lines.split()) + "\n")
    return prmkb.open(folder)


def from_network(folder, network):
    (folder / "network.bif").write_text(bif_text(network))
    return prmkb.open(folder / "network.bif")


def from_case(folder, case):
    """All its findings are stored."""
    write_model(case.model, folder, {})
    kb = prmkb.open(folder)
    kb.observe(case.findings)
    return kb


def from_temporal_case(folder, case):
    kb = prmkb.open(write_temporal_model(case.model, folder / "model"))
    kb.observe(*finding_texts(case.stored, case.unrolled.labels))
    return kb


def grid(side):
    """Return a network in which each cell depends on those above it and to its left."""
    network = {}
    for k in range(side * side):
        parents = [f"g{k - 1}"] * (k % side > 0) + [f"g{k - side}"] * (k >= side)
        rows = [(0.7, 0.3), (0.4, 0.6), (0.5, 0.5), (0.2, 0.8)][: 2 ** len(parents)]
        network[f"g{k}"] = (["off", "on"], parents, rows)
    return network
