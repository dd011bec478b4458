"""Slots that Datalog fills, and their order with those that SQL fills."""

import random

import duckdb
import networkx as nx
import pytest

import prmkb
from tests.loading.test_sql_rules import ABOVE, BELOW, filled
from tests.plant import PLANT, plant, write
from tests.store.test_stored_formats import unpacked

CLOSURE = "Unit.above(A, B) :- Unit.feed(A, B).\nUnit.above(A, C) :- Unit.above(A, B), Unit.above(B, C)."


def test_a_closure_and_its_inverse_follow_each_write(tmp_path):
    kb, rng, feeds = plant(tmp_path), random.Random(0), {8: 7, 9: 8}
    model = PLANT.replace("below;", "below inverse above;")
    units = "id,hall\n" + "\n".join(f"{k},1" for k in range(7))
    kb.load(*write(tmp_path, {"model.o3prm": model, "above.dl": CLOSURE, "Unit.csv": units}))
    for _ in range(5):
        unit = rng.randint(1, 9)
        feeds[unit] = rng.randrange(unit)
        kb.load(*write(tmp_path, {"Unit.csv": f"id,feed\n{unit},{feeds[unit]}"}))
        pairs = nx.transitive_closure(nx.DiGraph(feeds.items())).edges
        assert filled(kb, "above") == sorted(f"{a}{b}" for a, b in pairs)
        assert filled(kb, "below") == sorted(f"{b}{a}" for a, b in pairs)
    kb.remove("above.dl")
    assert filled(kb, "above") == filled(kb, "below") == []


@pytest.mark.parametrize(
    "files",
    [
        {"above.dl": CLOSURE, "Unit.below.sql": BELOW},
        {"Unit.above.sql": ABOVE, "below.dl": "Unit.below(A, B) :- Unit.above(B, A)."},
    ],
)
def test_sql_and_datalog_read_each_other(files, tmp_path):
    kb = plant(tmp_path)
    kb.load(*write(tmp_path, files))
    assert (filled(kb, "above"), filled(kb, "below")) == (["87", "97", "98"], ["78", "79", "89"])


def test_a_base_of_format_2_keeps_the_links_of_a_rule_that_saw_no_later_one(tmp_path):
    unpacked(2, "static", tmp_path)
    with duckdb.connect(tmp_path / "kb.duckdb") as client:
        ((later,),) = client.execute("SELECT slot FROM rule").fetchall()
        rule = f"SELECT target_id AS id, id AS also FROM links WHERE slot = '{later}'; -- none"
        client.execute(
            "INSERT INTO slot(class, slot, target, multiple) VALUES ('Rack', 'also', 'Rack', true)"
        )
        client.execute("INSERT INTO rule VALUES ('Rack', 'also', ?, 'Rack.also.sql')", [rule])
    kb = prmkb.open(tmp_path / "kb.duckdb")
    assert kb.load(*write(tmp_path, {"Rack.csv": "id,site\n3,paris"})).links.added == 7
    assert filled(kb, "also") == []
