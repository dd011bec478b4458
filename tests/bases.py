"""Knowledge bases for tests: from a model's text, or from a random case."""

import csv

import prmkb
from tests.generator.cases import as_findings
from tests.generator.writing import write_findings, write_model
from tests.oracle.networks import bif_text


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


def from_case(folder, case, path=None, shuffle=False):
    """It has the case's stored findings and actions. Without a `path` it is in memory."""
    kb = prmkb.open(path)
    kb.load(write_model(case.model, folder / "model", shuffle))
    if taken := as_findings(case.model.taken, case.labels):
        kb.observe(do=write_findings(taken, case.labels, folder / "actions"))
    if case.stored:
        kb.observe(*write_findings(case.stored, case.labels, folder / "findings", case.ground.links))
    return kb


def records(rows):
    return [dict(zip(rows.columns, row, strict=True)) for row in rows]


def grid(side):
    """Return a network in which each cell depends on those above it and to its left."""
    network = {}
    for k in range(side * side):
        parents = [f"g{k - 1}"] * (k % side > 0) + [f"g{k - side}"] * (k >= side)
        rows = [(0.7, 0.3), (0.4, 0.6), (0.5, 0.5), (0.2, 0.8)][: 2 ** len(parents)]
        network[f"g{k}"] = (["off", "on"], parents, rows)
    return network
