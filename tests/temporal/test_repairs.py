"""Stored actions on a fleet, against an enumeration of each pump's paths."""

import random
from itertools import product, takewhile

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb.inference.settings import Strategy
from prmkb.temporal.plates.chain_filter import ChainFilter
from tests.bases import from_files
from tests.oracle.comparison import assert_fits, close, close_in_logs
from tests.temporal.test_plates import differentiate, kinds_of

MODEL = """class Pump {
  labels(good, worn, broken) health dependson prev.health {
    good: 0.8, 0.15, 0.05; worn: 0, 0.7, 0.3; broken: 0, 0, 1;
  } initially { [0.9, 0.1, 0] };
  boolean loud dependson health { good: 0.95, 0.05; worn: 0.4, 0.6; broken: 0.05, 0.95; };
}"""
STATES = ["good", "worn", "broken"]
FIRST, MOVES = np.array([0.9, 0.1, 0]), np.array([[0.8, 0.15, 0.05], [0, 0.7, 0.3], [0, 0, 1]])
LOUD = np.array([0.05, 0.6, 0.95])
PUMPS, STEPS = 12, 7
WAYS = [Strategy(time=each, steps=steps) for each, steps in (("plates", 3), ("chains", 3), ("windows", 2))]
RNG = random.Random(0)
CELLS = [(pump, step) for pump in range(PUMPS) for step in range(STEPS)]
READINGS = {cell: RNG.random() < 0.6 for cell in CELLS if RNG.random() < 0.7 or cell[1] == STEPS - 1}
REPAIRS = {cell: RNG.choice([0, 0, 1]) for cell in CELLS if RNG.random() < 0.2}


def course(pump):
    """Return the weight of each path of a pump's health, and the paths."""
    paths = np.indices((3,) * STEPS).reshape(STEPS, -1)
    weights = np.ones(paths.shape[1])
    for step, state in enumerate(paths):
        if (pump, step) in REPAIRS:
            weights *= state == REPAIRS[pump, step]
        else:
            weights *= MOVES[paths[step - 1], state] if step else FIRST[state]
        if (pump, step) in READINGS:
            weights *= (LOUD if READINGS[pump, step] else 1 - LOUD)[state]
    return weights, paths


def table(values, column):
    return pd.DataFrame([(*cell, value) for cell, value in values.items()], columns=["id", "time", column])


def fleet(folder):
    kb = from_files(folder, MODEL, Pump=" ".join(["id", *map(str, range(PUMPS))]))
    repairs = table({cell: STATES[state] for cell, state in REPAIRS.items()}, "health")
    report = kb.observe(Pump=table(READINGS, "loud"), do={"Pump": repairs})
    assert (report.findings.added, report.actions.added) == (len(READINGS), len(REPAIRS))
    return kb


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    with fleet(tmp_path_factory.mktemp("fleet")) as kb:
        yield kb


def assert_smoothed(kb, **options):
    result = kb.query("Pump.health", at=f"0..{STEPS - 1}", log_evidence=True, **options)
    for pump in range(PUMPS):
        weights, paths = course(pump)
        for step in range(STEPS):
            expected = np.bincount(paths[step], weights) / weights.sum()
            assert list(result[f"Pump[{pump}].health@{step}"].values()) == close(expected)
    assert result.log_evidence == close_in_logs(sum(np.log(course(k)[0].sum()) for k in range(PUMPS)))


@pytest.mark.parametrize("strategy", WAYS, ids=lambda each: each.time)
def test_marginals_and_the_best_course(kb, strategy):
    assert_smoothed(kb, strategy=strategy)
    best = kb.mpe(strategy=strategy).states
    for pump in range(PUMPS):
        weights, paths = course(pump)
        for step in range(STEPS):  # an unread step has its likelier reading
            weights *= 1 if (pump, step) in READINGS else np.maximum(LOUD, 1 - LOUD)[paths[step]]
        found = [STATES.index(best[f"Pump[{pump}].health@{step}"]) for step in range(STEPS)]
        assert weights[np.ravel_multi_index(found, (3,) * STEPS)] == close(weights.max())


@pytest.mark.slow
def test_drawn_worlds_follow_the_repairs(kb):
    worlds = kb.sample(1000, 1, strategy=WAYS[0]).rows().to_numpy()
    for pump, step in CELLS:
        weights, paths = course(pump)
        hits = np.asarray(worlds[f"Pump[{pump}].health@{step}"]) == "good"
        assert_fits(hits, weights[paths[step] == 0].sum() / weights.sum())


@pytest.mark.parametrize("strategy", WAYS[1:], ids=lambda each: each.time)
@pytest.mark.slow
def test_fit_counts_no_move_into_a_repair(tmp_path, strategy):
    counts = np.zeros((3, 3))
    for pump, step in CELLS:
        until_repaired = takewhile(lambda cell: cell not in REPAIRS, product([pump], range(step, STEPS)))
        if step and any(cell in READINGS for cell in until_repaired):
            weights, paths = course(pump)
            np.add.at(counts, (paths[step - 1], paths[step]), weights / weights.sum())
    with fleet(tmp_path) as kb:
        assert (kinds_of(differentiate(kb, strategy=strategy)[0]) == {ChainFilter}) == (
            strategy.time == "chains"
        )
        kb.fit(only="Pump.health", prior=0, iterations=1, strategy=strategy)
        learned = kb.query("Pump[0].health@21", given="Pump[0].health@20=good", until=20)
    assert list(learned["Pump[0].health@21"].values()) == close(counts[0] / counts[0].sum())


@pytest.mark.slow
def test_a_repair_drops_only_the_messages_from_its_step_on(tmp_path):
    def stored():
        return sorted(
            kb._session.read(
                lambda base: base.database.execute("SELECT DISTINCT component, step FROM all_message")
            )
        )

    with fleet(tmp_path) as kb:
        kb.advance(every=1)
        before, step = stored(), next(step for step in range(2, STEPS) if (0, step) not in REPAIRS)
        kb.observe(do=f"Pump[0].health@{step}=good")
        assert sorted(each for _, each in set(before) - set(stored())) == list(range(step, STEPS))
        assert kb.advance().steps == STEPS - step
        assert kb.observe(retract=f"Pump[0].health@{step}").actions.removed == 1
        kb.advance()
        assert_smoothed(kb)
        weights, paths = course(0)
        latest = kb.query("Pump.health")[f"Pump[0].health@{STEPS - 1}"]
        assert list(latest.values()) == close(np.bincount(paths[-1], weights) / weights.sum())


@pytest.mark.slow
def test_repairs_outlast_a_new_model_and_an_export(tmp_path):
    with fleet(tmp_path / "first") as kb:
        (model := tmp_path / "model.o3prm").write_text(
            MODEL.replace("{\n", "{\n  boolean wet { [0.5, 0.5] };\n", 1)
        )
        kb.load(model)
        assert_smoothed(kb)
        kb.export(tmp_path / "out")
        assert_smoothed(prmkb.open(tmp_path / "out"))
        model.write_text(MODEL.replace("good", "fine"))
        with pytest.raises(prmkb.PrmkbError, match=r"the stored action Pump.*=good no longer fits"):
            kb.load(model)
        assert kb.remove("Pump[0]", "Pump[1]").actions.removed == sum(pump < 2 for pump, _ in REPAIRS)
        assert len(kb.sql("FROM action_log")) == sum(pump >= 2 for pump, _ in REPAIRS)


def test_a_batch_goes_on_from_the_repairs_of_a_stored_id(kb):
    pump = next(pump for pump, _ in REPAIRS)
    (row,) = kb.batch(table({(pump, STEPS - 1): READINGS[pump, STEPS - 1]}, "loud"), "Pump.health")
    weights, paths = course(pump)
    assert row[2:5] == close(tuple(np.bincount(paths[-1], weights) / weights.sum()))


@pytest.mark.slow
def test_an_action_is_the_latest_evidence_and_a_backtest_goes_without_it(tmp_path):
    with from_files(tmp_path, MODEL, Pump="id a") as kb:
        kb.observe("Pump[a].loud@0=true", do="Pump[a].health@2=good")
        assert kb.query("Pump[a].health")["Pump[a].health@2"]["good"] == 1
        without = FIRST * LOUD @ MOVES @ MOVES
        assert list(kb.query("Pump[a].health@2", until=1)["Pump[a].health@2"].values()) == close(
            without / without.sum()
        )


@pytest.mark.slow
def test_a_finding_against_an_action_is_a_conflict(tmp_path):
    with from_files(tmp_path, MODEL, Pump="id a b") as kb:
        kb.observe(do="Pump[a].loud@2=false")
        clash = r"loud@2=true cannot hold after the action Pump\[a\].loud@2=false"
        with pytest.raises(prmkb.ImpossibleEvidenceError, match=clash):
            kb.query("Pump[b].health", given="Pump[a].loud@2=true")
        for finding in ("Pump[a].loud@2=true", "Pump[a].loud@5=true"):
            with pytest.warns(prmkb.PrmkbWarning, match=clash):
                kb.observe(finding)
        kb.observe(retract="Pump.loud@2")
        assert len(kb.query()) == 4


@pytest.mark.slow
def test_a_counted_member_that_is_acted_on_is_taken_apart(tmp_path):
    model = """class Sky { boolean wet dependson prev.wet { false: 0.8, 0.2; true: 0.3, 0.7; }
      initially { [0.5, 0.5] }; }
    class Gauge { Sky sky; boolean full dependson sky.wet { false: 0.9, 0.1; true: 0.2, 0.8; }; }"""
    gauges = " ".join(["id,sky", *(f"{k},s" for k in range(10))])
    with from_files(tmp_path, model, Sky="id s", Gauge=gauges) as kb:
        kb.observe(
            "Gauge[0].full@0=true",
            "Gauge[3].full@0=true",
            do=["Gauge[0].full@0=true", "Gauge[5].full@0=true"],
        )
        assert kb.query("Sky[s].wet")["Sky[s].wet@0"]["true"] == close(8 / 9)
        kb.fit(only="Sky.wet", prior=0, iterations=1)
        assert kb.query("Sky[s].wet", ignore="Gauge.full")["Sky[s].wet@0"]["true"] == close(8 / 9)


@pytest.mark.slow
def test_what_cannot_be_an_action_is_refused(tmp_path):
    with from_files(tmp_path, MODEL, Pump="id,last_step a,5") as kb:
        for action, message in {
            "Pump[a].health@1=good|worn": "to a single state",
            "Pump[a].health=good": "needs a time",
            "Pump[a].health@6=good": "outside the life",
        }.items():
            with pytest.raises(prmkb.PrmkbError, match=message):
                kb.observe(do=action)
        kb.observe(do="Pump[a].health@5=good")
        with pytest.raises(prmkb.PrmkbError, match=r"stored action on Pump.* outside the life"):
            kb.load(Pump=pd.DataFrame({"id": ["a"], "last_step": [4]}))


@pytest.mark.slow
def test_without_time_an_action_holds_for_all_questions_but_not_in_cases(tmp_path):
    model = """class Lawn { boolean rain { [0.8, 0.2] };
      boolean wet dependson rain { false: 0.9, 0.1; true: 0.1, 0.9; };
      boolean mud dependson wet { false: 1, 0; true: 0.5, 0.5; }; }"""
    with from_files(tmp_path, model) as kb:
        for _ in range(3):
            assert kb.query("mud")["mud"]["true"] == close(0.13)
        kb.observe("mud=true", do="wet=true")
        for _ in range(3):
            assert kb.query("rain")["rain"]["true"] == close(0.2)
        with pytest.warns(prmkb.PrmkbWarning, match="holds no evidence"):
            kb.export(tmp_path / "lawn.bif")
        assert prmkb.open(tmp_path / "lawn.bif").query("mud")["mud"]["true"] == close(0.5)
        kb.fit(pd.DataFrame({"rain": [True, True, False], "wet": [True, False, False]}), prior=0)
        kb.observe(retract=["wet", "mud"])
        assert kb.query("wet", given="rain=true")["wet"]["true"] == close(0.5)
