"""An answer that is gathered in DuckDB has the rows of one that stays in arrays."""

import io

import numpy as np
import pytest

import prmkb
from prmkb.inference.settings import Strategy
from prmkb.results import cells, gathering, mixtures
from prmkb.results.runs import WIDEST
from tests.commands import DATACENTER

QUESTIONS = {
    "all": ("datacenter", "query", (), {}),
    "targets in an order of their own": (
        "datacenter",
        "query",
        ("Server.ping", "Rack.dark", "Server.state"),
        {},
    ),
    "best states": ("datacenter", "mpe", (), {}),
    "margins": ("backbone", "query", (), {"approximate": True}),
    "steps": ("pumps", "query", (), {"until": 3}),
}


def written(result):
    files = io.BytesIO(), io.BytesIO()
    result.rows().write_csv(files[0])
    result.summary().write_csv(files[1])
    return [file.getvalue() for file in files]


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_large_answer_has_the_rows_of_a_small_one(name, monkeypatch):
    fixture, verb, targets, options = QUESTIONS[name]
    with prmkb.open(DATACENTER.parent / fixture) as kb:
        small = getattr(kb, verb)(*targets, **options)
    monkeypatch.setattr(gathering, "MAX_PENDING_CELLS", 40)
    monkeypatch.setattr(cells, "MAX_CELLS_AT_ONCE", 40)
    monkeypatch.setattr(gathering, "MAX_SMALL_OWNERS", 0)
    with prmkb.open(DATACENTER.parent / fixture) as kb:
        large = getattr(kb, verb)(*targets, **options)
    assert type(large.answer) is not type(small.answer)
    assert written(large) == written(small)
    if verb == "query":
        assert large.answer.names.index == small.answer.names.index
        assert large.margins == small.margins
        np.testing.assert_allclose(large.probs, small.probs, rtol=1e-14)


def test_variables_with_more_states_than_a_run_keep_their_order(tmp_path, monkeypatch):
    states, items = 2 * WIDEST + 5, 300
    levels = np.random.default_rng(0).dirichlet(np.ones(states), size=2)
    (tmp_path / "model.o3prm").write_text(f"""
        type level int(0, {states - 1});
        class Box {{ param real damp default 0.5; boolean wet {{ ["1 - damp", "damp"] }}; }}
        class Item {{
          Box box;
          level rust dependson box.wet {{ {levels.T.ravel().tolist()} }};
          boolean old {{ [0.25, 0.75] }};
        }}""")
    (tmp_path / "Box.csv").write_text("id,damp\n" + "".join(f"{k},{k / items}\n" for k in range(items)))
    (tmp_path / "Item.csv").write_text("id,box\n" + "".join(f"{k},{k * 7 % items}\n" for k in range(items)))
    monkeypatch.setattr(mixtures, "BELIEF_CELLS", 100)
    with prmkb.open(tmp_path) as kb:
        rows = kb.query(strategy=Strategy(forced="rows")).rows().to_numpy()
    ours = rows["class"] == "Item"
    damp = rows["instance"][ours][:: states + 2].astype(int) * 7 % items / items
    rust = np.outer(1 - damp, levels[0]) + np.outer(damp, levels[1])
    expected = np.column_stack([rust, np.tile([0.25, 0.75], (items, 1))])
    np.testing.assert_allclose(rows["probability"][ours], expected.ravel(), rtol=1e-12)
    assert rows["state"][ours].tolist() == [*map(str, range(states)), "false", "true"] * items
