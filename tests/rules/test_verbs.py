"""Attributes that rules define, under every verb and over time, against the same model with tables."""

import numpy as np
import pandas as pd
import pytest

from tests.bases import from_files
from tests.oracle.comparison import cells, close

MODEL = """

class Node {{
  Node left;  Node right;
  boolean source {source};
  boolean wire {{ [0.3, 0.7] }};
  boolean lit {lit};
  boolean seen dependson lit {{ false: 0.8, 0.2; true: 0.1, 0.9; }};
}}
"""
STATIC = "{ [0.6, 0.4] }"
TEMPORAL = "dependson prev.lit { false: 0.7, 0.3; true: 0.4, 0.6; } initially { [0.6, 0.4] }"
RULES = "Node.lit(N) :- Node.source(N).\nNode.lit(N) :- Node.left(N, M), Node.lit(M), Node.wire(N).\n"
# In a ring of three, the node to the left of the left is that to the right.
TABLE = """dependson source, wire, left.source, left.wire, right.source {
  *, *, *, *, *: 1, 0;  true, *, *, *, *: 0, 1;  *, true, true, *, *: 0, 1;  *, true, *, true, true: 0, 1;
}"""
NODES = "id,left,right 0,1,2 1,2,0 2,0,1"


def both(folder, source):
    (folder / "rules").mkdir()
    (folder / "rules/ring.dl").write_text(RULES)
    return [
        from_files(folder / name, MODEL.format(source=source, lit=lit), Node=NODES)
        for name, lit in (("rules", ""), ("tables", TABLE))
    ]


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    return both(tmp_path_factory.mktemp("static"), STATIC)


GIVEN = {"Node[0].seen": True, "Node[1].lit": True, "Node[1].source": False}
CASES = pd.DataFrame({"Node[0].lit": [True, False, None], "Node[2].seen": [False, None, True]})
CALLS = {
    "query": lambda kb: cells(kb.query(given=GIVEN)),
    "in SQL": lambda kb: cells(kb.query(given=GIVEN, engine="sql")),
    "by patterns": lambda kb: cells(kb.query(given=GIVEN, method="pd")),
    "joint": lambda kb: kb.joint("Node.lit", given=GIVEN).probs.ravel().tolist(),
    "mpe": lambda kb: kb.mpe(given=GIVEN).log_probability,
    "mpe of some": lambda kb: kb.mpe("Node.lit", "Node[0].wire", given=GIVEN).log_probability,
    "batch": lambda kb: (
        kb.batch(CASES, "Node[1].lit").to_pandas().select_dtypes(float).to_numpy().ravel().tolist()
    ),
    "check": lambda kb: len(kb.check({"Node[0].lit": True, "Node.source": False})),
}


@pytest.mark.parametrize("verb", CALLS)
def test_a_verb(static, verb):
    assert CALLS[verb](static[0]) == close(CALLS[verb](static[1]))


def test_samples_follow_the_rules(static):
    worlds = static[0].sample(3000, seed=0, given={"Node[0].seen": True}).rows().to_pandas().astype(str)
    worlds = worlds.map(str.lower) == "true"
    source, wire, lit = (
        worlds[[f"Node[{k}].{name}" for k in range(3)]].to_numpy() for name in ("source", "wire", "lit")
    )
    near = source | wire & np.roll(source, -1, axis=1)
    assert (lit == source | wire & np.roll(near, -1, axis=1)).all()
    exact = static[1].query("Node[1].lit", given={"Node[0].seen": True})["Node[1].lit"]["true"]
    assert lit[:, 1].mean() == pytest.approx(exact, abs=0.03)


def test_learning(tmp_path):
    learned = []
    for kb in both(tmp_path, STATIC):
        kb.observe(GIVEN)
        kb.fit(iterations=3)
        learned.append(
            list(kb.sql("SELECT probability FROM cpt_entries WHERE attribute = 'wire' ORDER BY state"))
        )
    assert np.ravel(learned[0]) == close(np.ravel(learned[1]))


def test_over_time(tmp_path):
    rules, tables = both(tmp_path, TEMPORAL)
    for kb in (rules, tables):
        kb.observe("Node[0].seen@0=true", "Node[1].lit@1=false", "Node[2].seen@3=true")
    for options in ({}, {"at": "0..4"}, {"at": "0..3", "filter": True}):
        assert cells(rules.query(**options)) == close(cells(tables.query(**options)))
    assert rules.mpe().log_probability == close(tables.mpe().log_probability)
    rules.advance()
    lit = tables.query("Node[0].lit", at="2..4")
    rows = rules.ask("?- Node.lit(0).", at="2..4")
    assert list(rows) == [(step, close(lit[f"Node[0].lit@{step}"]["true"]), True) for step in (2, 3, 4)]
    joint = tables.joint("Node.lit").probs.ravel()
    assert list(rules.ask("?- count(N : Node.lit(N)) = 3.")) == [(close(joint[-1]), True)]
