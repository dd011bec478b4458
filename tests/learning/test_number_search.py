"""A numeric column as the target of `draft`, `fit --structure` and `evaluate`."""

import numpy as np
import pytest

import prmkb
from tests.bases import from_files, write_table

HOMES = 200
BONUS = {"east": 0, "north": 40, "west": -30}


@pytest.fixture
def kb(tmp_path):
    """The price follows the area, the side of town, and the cost of all repairs."""
    rng = np.random.default_rng(0)
    area, noise, side = rng.uniform(30, 200, HOMES), rng.normal(size=HOMES), rng.choice(list(BONUS), HOMES)
    home, cost = rng.integers(HOMES, size=3 * HOMES), rng.uniform(1, 30, 3 * HOMES)
    price = rng.normal(2 * area + [BONUS[each] for each in side] - np.bincount(home, cost, HOMES), 5)
    (raw := tmp_path / "raw").mkdir()
    write_table(
        raw / "homes.csv",
        ["home_id", "area", "noise", "side", "price"],
        zip(range(HOMES), area, noise, side, price, strict=True),
    )
    write_table(
        raw / "repairs.csv", ["repair_id", "home_id", "cost"], zip(range(3 * HOMES), home, cost, strict=True)
    )
    with prmkb.open() as kb:
        kb.draft(raw)
        yield kb


def terms(kb):
    return dict(kb.sql("SELECT term, value FROM density_entries WHERE term NOT LIKE 'blank%'"))


@pytest.mark.slow
def test_the_search_finds_numbers_states_and_aggregates(kb):
    fitted = kb.fit(structure=True, target="homes.price")
    assert [arc.parent for arc in fitted.arcs if "(" not in arc.parent] == ["area", "side"]
    assert [arc.parent[:4] for arc in fitted.arcs if "(" in arc.parent] == ["sum("]
    found = terms(kb)
    slopes = [found[f"slope {name}"] for name in ("area", "side=north", "side=west")]
    assert [*slopes, found["sd"]] == pytest.approx([2, 40, -30, 5], rel=0.12)


@pytest.mark.slow
def test_it_is_scored_exported_and_given_its_intervals_back(kb, tmp_path):
    kb.fit(structure=True, target="homes.price")
    scores = kb.evaluate("homes.price", folds=2)
    assert (scores.rmse < 7 < 90 < scores.baseline.rmse, 0.8 < scores.coverage < 0.97) == (True, True)
    kb.export(tmp_path / "out")
    asked = {"ignore": "homes[3].price", "given": "homes[3].side=north"}
    answers = [base.query("homes[3].price", **asked).numbers for base in (kb, prmkb.open(tmp_path / "out"))]
    assert answers[0] == answers[1]
    kb.fit(structure=True, target="homes.side")
    ((states, numbers),) = kb.sql(
        "SELECT count(state), count(measurement) FROM evidence WHERE attribute = 'price'"
    )
    assert (states, numbers, terms(kb)) == (HOMES, HOMES, {})


@pytest.mark.slow
def test_a_written_number_gains_inputs_and_a_given_state_moves_its_mean(tmp_path):
    model = (
        "class Car { param real age; boolean red { ? }; boolean big { ? }; real use = normal(age) { ? }; }"
    )
    rows = [
        f"{k},{k % 7},{k % 3 == 0},{k % 2 == 0},{k % 7 + 10 * (k % 2 == 0) + k % 5 / 50}" for k in range(60)
    ]
    kb = from_files(tmp_path, model, Car=" ".join(["id,age,red,big,use", *rows, "new,1,,false,"]))
    assert [arc.parent for arc in kb.fit(structure=True, target="Car.use").arcs] == ["big"]
    means = [
        kb.query("Car[new].use", given=given).numbers["Car[new].use"]["mean"]
        for given in ((), "Car[new].big=true")
    ]
    assert means == pytest.approx([1.04, 11.04], abs=0.05)
    fitted = kb.fit(structure=True, target="Car.use", forbid="big->use", require="red->use")
    assert [arc.parent for arc in fitted.arcs] == ["red"]
    assert "use" in kb.fit(structure=True).tables
