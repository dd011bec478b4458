"""Seeded random programs against a naive fixpoint in every world."""

import os
import random

import numpy as np
import pytest

import prmkb
from tests.bases import from_files
from tests.oracle.comparison import BRANCHES, DIAGRAMS, close
from tests.oracle.datalog import (
    EDGES,
    LEVELS,
    MODEL,
    NODES,
    Graph,
    Worlds,
    program_text,
    random_body,
    random_strata,
    text_of,
)

SEEDS = range(int(os.environ.get("PRMKB_SEEDS", 3)))
DERIVED = [(name, node) for name in ("Node.lit", "Node.odd") for node in NODES]

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")


def variable(name, node):
    return f"Node[{node}].{name.removeprefix('Node.')}"


def marginals(kb, **options):
    result = kb.query("Node.lit", "Node.odd", **options)
    return [result[variable(*each)]["true"] for each in DERIVED]


def expected(worlds, likelihood=1.0):
    return close([worlds.chance(worlds.holds(*each), likelihood) for each in DERIVED])


def evidence(rng, worlds):
    """Return findings on a derived attribute and below one, and their likelihood in each world."""
    seen = rng.choice(DERIVED)
    holds = worlds.holds(*seen)
    value = bool(rng.choice(holds))
    likelihood = (holds == value) * np.where(worlds.holds("Node.lit", "n0"), 0.1, 0.9)
    return {variable(*seen): value, "Node[n0].alarm": True}, likelihood


def random_goal(rng, worlds, likelihood):
    body, bound = random_body(rng, LEVELS[0] | LEVELS[1], LEVELS[0])
    body += [("=", bound[0], rng.choice(NODES))] * (rng.random() < 0.5)
    text = program_text([[(("shown", bound), body)]]) + f"?- shown({', '.join(bound)})."
    if rng.random() < 0.5:
        name = rng.choice(["p", "r"])
        body, bound = [(name, rng.sample(["X", rng.choice(NODES)], 2))], ["X"]
        text = f"?- {text_of(body[0])}."
    chances = {row: worlds.chance(holds, likelihood) for row, holds in worlds.answers(bound, body).items()}
    return text, {row: chance for row, chance in chances.items() if chance}


def answered(rows):
    return {tuple(row[:-2]): row[-2] for row in rows}


@pytest.fixture(scope="module", params=SEEDS)
def case(request, tmp_path_factory):
    rng, folder = random.Random(request.param), tmp_path_factory.mktemp("program")
    graph, strata = Graph.random(rng), random_strata(rng)
    (folder / "rules.dl").write_text(program_text(strata))
    return request.param, graph, strata, from_files(folder, MODEL, **graph.tables()), Worlds(graph, strata)


def test_derived_attributes(case):
    seed, _, _, kb, worlds = case
    given, likelihood = evidence(random.Random(seed), worlds)
    assert marginals(kb) == expected(worlds)
    assert marginals(kb, given=given) == expected(worlds, likelihood)
    assert marginals(kb, given=given, **DIAGRAMS) == expected(worlds, likelihood)
    assert marginals(kb, given=given, **BRANCHES) == expected(worlds, likelihood)
    one = DERIVED[seed % len(DERIVED)]
    result = kb.query(variable(*one), given=given, log_evidence=True)
    assert result[variable(*one)]["true"] == close(worlds.chance(worlds.holds(*one), likelihood))
    assert result.log_evidence == close(np.log((worlds.weights * likelihood).sum()))


def test_goals(case):
    seed, _, _, kb, worlds = case
    given, likelihood = evidence(rng := random.Random(seed), worlds)
    for _ in range(2):
        text, rows = random_goal(rng, worlds, likelihood)
        assert answered(kb.ask(text, given=given)) == close(rows), text


def test_forcing_an_atom_replaces_its_rules(case):
    seed, graph, strata, kb, _ = case
    atom, value = ("Node.lit", NODES[seed % 3]), seed % 2 == 0
    assert marginals(kb, do={variable(*atom): value}) == expected(Worlds(graph, strata, {atom: value}))


def test_rules_for_one_call_define_attributes(case, tmp_path):
    seed, graph, strata, _, worlds = case
    given, likelihood = evidence(rng := random.Random(seed), worlds)
    (tmp_path / "rules.dl").write_text(program_text(strata[: seed % 2]))
    kb = from_files(tmp_path, MODEL, **graph.tables())
    text, rows = random_goal(rng, worlds, likelihood)
    rules = program_text(strata[seed % 2 :])
    assert answered(kb.ask(rules + text, given=given)) == close(rows), text


def test_writes_and_exports(case, tmp_path):
    seed, graph, strata, stored, worlds = case
    rng, kb = random.Random(seed), prmkb.open(tmp_path / "kb.duckdb")
    stored.export(tmp_path / "folder")
    kb.load(tmp_path / "folder")
    kb.export(tmp_path / "flat.xmlbif")
    assert marginals_of_flat(tmp_path / "flat.xmlbif") == expected(worlds)

    ends = graph.ends | {"e1": (rng.choice(NODES), rng.choice(NODES))}
    (tmp_path / "Edge.csv").write_text(f"id,a,b\ne1,{','.join(ends['e1'])}\n")
    kb.load(tmp_path / "Edge.csv")
    kb.remove("Edge[e2]")
    del ends["e2"]
    (tmp_path / "Node.csv").write_text("id,size\nn1,2\n")
    kb.load(tmp_path / "Node.csv")
    assert marginals(kb) == expected(Worlds(Graph(ends, graph.size | {"n1": 2}), strata))


def marginals_of_flat(path):
    result = prmkb.open(path).query(*(variable(*each) for each in DERIVED))
    return [result[variable(*each)]["true"] for each in DERIVED]


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("distinct", [False, True])
def test_a_closure_that_joins_two_paths(symmetric, distinct, tmp_path):
    graph = Graph(
        dict(zip(EDGES, [("n0", "n1"), ("n1", "n2"), ("n2", "n0"), ("n1", "n1")], strict=True)),
        dict.fromkeys(NODES, 1),
    )
    rules = [
        (("p", ["X", "Y"]), [("Edge.a", ["E", "X"]), ("Edge.b", ["E", "Y"]), ("Edge.up", ["E"])]),
        (("p", ["X", "Z"]), [("p", ["X", "Y"]), ("p", ["Y", "Z"]), *[("!=", "X", "Z")] * distinct]),
        *[(("p", ["X", "Y"]), [("p", ["Y", "X"])])] * symmetric,
    ]
    kb, worlds = from_files(tmp_path, MODEL, **graph.tables()), Worlds(graph, [rules])
    rows = {row: worlds.chance(holds) for row, holds in worlds.relations["p"].items()}
    assert answered(kb.ask(program_text([rules]) + "?- p(X, Y).")) == close(rows)
