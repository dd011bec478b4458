"""Slots and parameters that hold from a step on. The oracle unrolls each step with its own links."""

import copy
import os
import random

import numpy as np
import pytest

import prmkb
from tests.bases import from_files, write_table
from tests.generator.cases import HORIZON, random_case
from tests.generator.histories import History
from tests.generator.writing import write_change, write_model
from tests.oracle.comparison import cells, close, close_in_logs
from tests.oracle.truth import over_time
from tests.temporal.test_temporal_updates import check_answers

SEEDS = int(os.environ.get("PRMKB_SEEDS", 1))
"""Each random history takes many writes, so more are tried only when they are asked for."""
ROOMS = """
class Room { param real size default 1; static boolean hot { [0.5, 0.5] }; }
class Sensor {
  Room room;
  param real rate default 0.01;
  boolean bad dependson prev.bad { false: "1 - rate", "rate"; true: 0, 1; } initially { [1, 0] };
  boolean high dependson room.hot { false: 0.9, 0.1; true: 0.1, 0.9; };
}
"""
FLEET = """
class Pump {
  boolean bad dependson prev.bad { false: 0.9, 0.1; true: 0, 1; } initially { [1, 0] };
}
class Sensor {
  Pump pump;
  boolean loud dependson pump.bad { false: 0.9, 0.1; true: 0.4, 0.6; } otherwise { [1, 0] };
}
"""


@pytest.fixture
def load(tmp_path):
    """Load tables that are given as their lines, with spaces between them."""

    def load(kb, rewrite_past=False, **tables):
        paths = {}
        for name, lines in tables.items():
            header, *rows = (line.split(",") for line in lines.split())
            paths[name.replace("_", ".")] = write_table(tmp_path / f"{name}.csv", header, rows)
        return kb.load(rewrite_past=rewrite_past, **paths)

    return load


@pytest.fixture
def rooms(tmp_path):
    with from_files(tmp_path / "rooms", ROOMS, Room="id A B", Sensor="id,room s,A") as kb:
        kb.observe("Sensor[s].high@0=true", "Sensor[s].high@1=true")
        yield kb


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    with from_files(tmp_path_factory.mktemp("rooms"), ROOMS, Room="id A B", Sensor="id,room s,A") as kb:
        yield kb


def true(kb, name):
    return kb.query(name)[name]["true"]


def history(kb, view="links", value="target_id"):
    return list(
        kb.sql(f"SELECT id, {value}, first_step, last_step FROM {view} ORDER BY id, first_step NULLS FIRST")
    )


def checkpoints(kb):
    return [step for (step,) in kb.sql("SELECT DISTINCT time FROM messages ORDER BY time")]


def test_a_moved_sensor_leaves_its_readings_in_the_old_room(rooms, load):
    assert load(rooms, Sensor="id,time,room s,2,B").links.changed == 1
    rooms.observe("Sensor[s].high@2=false")
    assert [true(rooms, "Room[A].hot"), true(rooms, "Room[B].hot")] == close([81 / 82, 0.1])
    assert history(rooms) == [("s", "A", None, 1), ("s", "B", 2, None)]
    assert not load(rooms, Sensor="id,room s,A"), "the first table again changes nothing"


def test_a_dated_parameter_leaves_the_default_to_the_past(rooms, load):
    load(rooms, Sensor="id,time,rate,room s,2,0.5, s,3,, s,4,-,")
    good = [1 - true(rooms, f"Sensor[s].bad@{step}") for step in range(5)]
    assert good == close(list(np.cumprod([1, 0.99, 0.5, 0.5, 0.99])))
    assert history(rooms, "properties", "value") == [("s", "0.5", 2, 3)]


@pytest.mark.slow
def test_the_earliest_value_of_a_new_instance_also_holds_before(rooms, load):
    load(rooms, Sensor="id,time,room,first_step t,5,B, t,7,A,")
    load(rooms, Sensor="id,time,room t,3,A")
    assert history(rooms)[1:] == [("t", "A", None, 4), ("t", "B", 5, 6), ("t", "A", 7, None)]


@pytest.mark.parametrize("table", ["id,room s,B", "id,rate s,0.5"])
@pytest.mark.slow
def test_a_change_without_a_time_is_refused_under_readings(rooms, load, table):
    with pytest.raises(prmkb.PrmkbError, match=r"Sensor\[s\]\.r\w+ at all steps") as error:
        load(rooms, Sensor=table)
    assert "rewrite_past=" in str(error.value)
    assert load(rooms, rewrite_past=True, Sensor=table)


@pytest.mark.slow
def test_of_two_moves_in_one_step_the_later_stands(rooms, load, tmp_path):
    evening = write_table(tmp_path / "Sensor.csv", ["id", "time", "room"], [["s", "2026-03-04 20:00", "B"]])
    rooms.load(evening, step="1d", start="2026-03-01")
    assert not load(rooms, Sensor="id,time,room s,2026-03-04T02:00,A s,2026-03-04T01:00,B")
    assert history(rooms) == [("s", "A", None, 2), ("s", "B", 3, None)]
    rooms.export(tmp_path / "export")
    with prmkb.open() as copy:
        copy.load(tmp_path / "export", step="1d", start="2026-03-01")
        assert not load(copy, Sensor="id,time,room s,2026-03-04T02:00,A")
        assert load(copy, Sensor="id,time,room s,2026-03-04T21:00,A")


@pytest.mark.slow
def test_a_change_can_be_taken_back(rooms, load):
    names = ("Room[A].hot", "Room[B].hot", "Sensor[s].bad@4")
    rooms.observe("Sensor[s].high@3=true", "Sensor[s].high@4=false")
    before = cells(rooms.query(*names))
    load(rooms, Sensor="id,time,room,rate s,2,B,0.5 s,4,A,0.2")
    rooms.advance(every=1)
    assert rooms.remove("Sensor[s].room@4").links.changed == 1
    assert history(rooms) == [("s", "A", None, 1), ("s", "B", 2, None)]
    assert checkpoints(rooms)[-1] == 3
    assert true(rooms, "Room[B].hot") == close(0.5)
    for name, fault in (("Sensor[s].room@3", "no stored change"), ("Sensor[t].room@2", "no instance")):
        with pytest.raises(prmkb.PrmkbError, match=fault):
            rooms.remove(name)
    rooms.remove("Sensor[s].room@2", "Sensor[s].rate@1..")
    assert history(rooms) == [("s", "A", None, None)]
    assert cells(rooms.query(*names)) == close(before)


@pytest.mark.slow
def test_rewriting_the_past_ends_a_history(rooms, load):
    load(rooms, Sensor="id,time,room s,2,B")
    with pytest.raises(prmkb.PrmkbError, match="at all steps"):
        load(rooms, Sensor="id,room s,B")
    load(rooms, rewrite_past=True, Sensor="id,room s,B")
    assert history(rooms) == [("s", "B", None, None)]
    assert [true(rooms, "Room[A].hot"), true(rooms, "Room[B].hot")] == close([0.5, 81 / 82])


@pytest.mark.slow
def test_a_new_instance_with_a_memory_must_say_when_it_begins(rooms, load):
    with pytest.raises(prmkb.PrmkbError, match=r"Sensor\[t\] is new"):
        load(rooms, Sensor="id,room t,A")
    load(rooms, Room="id C", Sensor="id,room,first_step t,A,9 u,C,")
    assert [true(rooms, "Sensor[t].bad@9"), true(rooms, "Sensor[u].bad@1")] == close([0, 0.01])


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ("id,time,room s,2,A s,2,B", "room is given two values at step 2"),
        ("id,time,room s,2,Z", "there is no Room with that id"),
        ("id,time,room s,2,- s,4,B", r"Sensor\[s\].room is not set at step 2"),
        ("id,time,rate s,2,x", "needs a number"),
        ("id,time,rate s,2,7 s,3,0.1", "rate = 7"),
    ],
)
def test_faulty_dated_rows_are_refused(unchanged, load, table, fault):
    with pytest.raises(prmkb.PrmkbError, match=fault):
        load(unchanged, Sensor=table)
    assert history(unchanged) == [("s", "A", None, None)]


@pytest.mark.slow
def test_a_change_drops_only_the_messages_from_its_step_on(tmp_path, load):
    tables = {"Pump": "id a b", "Sensor": "id,pump s,a t,b"}
    with from_files(tmp_path / "fleet", FLEET, **tables) as kb:
        kb.observe(*(f"Sensor.loud@{step}={step % 2}" for step in range(6)))
        kb.advance(every=1)
        load(kb, Sensor="id,time,pump s,4,b t,4,a")
        assert checkpoints(kb) == [1, 2, 3]
        kb.advance()
        load(kb, Pump="id,first_step,last_step c,6, a,,5", Sensor="id,time,pump t,6,c")
        assert checkpoints(kb) == [1, 2, 3, 4, 5]
        kb.observe("Sensor.loud@6=true")
        kb.export(tmp_path / "again")
        with prmkb.open(tmp_path / "again") as again:
            assert history(again) == history(kb)
            assert cells(kb.query()) == close(cells(again.query()))
            assert kb.query().log_evidence == close_in_logs(again.query().log_evidence)


@pytest.mark.slow
def test_a_link_must_lie_within_the_life_of_its_target(tmp_path, load):
    tables = {"Pump": "id,first_step a, b,5", "Sensor": "id,pump s,a"}
    with from_files(tmp_path / "fleet", FLEET, **tables) as kb:
        with pytest.raises(prmkb.PrmkbError, match=r"reads Pump\[b\] at step 4"):
            load(kb, Sensor="id,time,pump s,4,b")
        load(kb, Sensor="id,time,pump s,5,b")
        kb.remove("Pump[a]")
        assert history(kb) == [("s", "b", 5, None)]
        assert [true(kb, "Sensor[s].loud@4"), true(kb, "Sensor[s].loud@5")] == close([0, 0.1])


@pytest.mark.slow
def test_links_form_a_cycle_only_if_they_hold_at_one_step(tmp_path, load):
    model = """class Node {
      Node up;
      boolean old dependson prev.old { [0.5, 0.5, 0.5, 0.5] } initially { [1, 0] };
      boolean on dependson up.on { false: 1, 0; true: 0.5, 0.5; } otherwise { [0, 1] };
    }"""
    with from_files(tmp_path / "nodes", model, Node="id,up a,b b,") as kb:
        with pytest.raises(prmkb.PrmkbError, match="cycle"):
            load(kb, Node="id,time,up a,4,- b,3,a b,6,-")
        load(kb, Node="id,time,up a,3,- b,3,a")
        assert [true(kb, f"Node[{name}].on@{step}") for step in (2, 3) for name in "ab"] == [0.5, 1, 1, 0.5]


@pytest.mark.slow
def test_a_formula_reads_the_parameter_of_each_steps_link(tmp_path, load):
    model = """class Site { param real load default 0.1; }
    class Pump {
      Site site;
      boolean bad dependson prev.bad { false: "1 - site.load", "site.load"; true: 0, 1; }
        initially { [1, 0] };
    }"""
    with from_files(tmp_path / "pumps", model, Site="id,load x, y,0.2", Pump="id,site a,x") as kb:
        kb.advance(to=5, every=1)
        load(kb, Pump="id,time,site a,3,y")
        load(kb, Site="id,time,load x,2,0.3 y,4,0.4")
        assert checkpoints(kb) == [1]
        good = [1 - true(kb, f"Pump[a].bad@{step}") for step in range(6)]
        assert good == close(list(np.cumprod([1, 0.9, 0.7, 0.8, 0.6, 0.6])))


RULES = {
    "Room.watchers.sql": "SELECT target_id AS id, id AS watchers FROM links WHERE slot = 'room'",
    "watch.dl": "Room.watchers(R, S) :- Sensor.room(S, R).",
}


@pytest.mark.parametrize("name", RULES)
@pytest.mark.slow
def test_rules_fill_a_slot_from_each_steps_links(tmp_path, load, name):
    model = ROOMS.replace("static", "Sensor[] watchers; boolean blind = forall(watchers.bad, true); static")
    with from_files(tmp_path / "rooms", model, Room="id A B", Sensor="id,room s,A") as kb:
        (tmp_path / name).write_text(RULES[name])
        kb.load(tmp_path / name)
        load(kb, Sensor="id,time,room s,4,A")
        load(kb, Sensor="id,time,room s,2,B")
        watched = history(kb, "(FROM links WHERE slot = 'watchers')")
        assert watched == [("A", "s", None, 1), ("A", "s", 4, None), ("B", "s", 2, 3)]
        blind = [true(kb, f"Room[A].blind@{step}") for step in range(5)]
        assert blind == close([0, 0.01, 1, 1, 1 - 0.99**4])


@pytest.mark.slow
def test_goals_and_derived_attributes_see_each_steps_values(tmp_path, load):
    model = ROOMS.replace("static", "boolean risky; static")
    with from_files(tmp_path / "rooms", model, Room="id A B", Sensor="id,room s,A") as kb:
        (tmp_path / "risk.dl").write_text("Room.risky(R) :- Sensor.room(S, R), Sensor.rate(S, P), P > 0.1.")
        kb.load(tmp_path / "risk.dl")
        load(kb, Sensor="id,time,room,rate s,1,,0.5 s,2,B, s,3,,-")
        risky = kb.ask("?- Room.risky(R).", at="0..4")
        assert [row[:3] for row in risky] == [("A", 1, 1), ("B", 2, 1)]
        assert [row[:2] for row in kb.ask("?- Sensor.room(s, R).", at=1)] == [("A", 1)]


@pytest.mark.slow
def test_fit_counts_each_reading_for_the_link_of_its_step(tmp_path, load):
    model = ROOMS.replace("{ false: 0.9, 0.1; true: 0.1, 0.9; }", "{ ? }")
    with from_files(tmp_path / "rooms", model, Room="id,hot A,true B,false", Sensor="id,room s,A") as kb:
        load(kb, Sensor="id,time,room,high s,0,,true s,1,,true s,2,,false s,3,B,false")
        kb.fit(only="Sensor.high", prior=0)
        assert [
            true(kb, "Sensor[s].high@9"),
            kb.query("Sensor[s].high@1", ignore="Sensor.high@1")["Sensor[s].high@1"]["true"],
        ] == close([0, 2 / 3])


@pytest.mark.slow
def test_effects_and_densities_read_the_numbers_of_each_step(tmp_path, load):
    model = """class Site { param real load default 1; }
    class Pump {
      Site site;
      boolean old dependson prev.old { [0.5, 0.5, 0.5, 0.5] } initially { [0.5, 0.5] };
      boolean hot = logistic(site.load, per site) { *: 0; site.load: 1; site = y: 0.5; };
      real heat = normal(old, site.load) { false: 0, 10, 1; true: 0, 10, 1; };
    }"""
    with from_files(tmp_path / "pumps", model, Site="id,load x, y,2", Pump="id,site a,x") as kb:
        load(kb, Pump="id,time,site a,2,y", Site="id,time,load x,1,-1 y,3,0")
        scores = np.array([1, -1, 2.5, 0.5])
        assert [true(kb, f"Pump[a].hot@{step}") for step in range(4)] == close(
            list(1 / (1 + np.exp(-scores)))
        )
        heat = kb.query("Pump[a].heat", at="0..3").rows().to_numpy()["mean"]
        assert list(heat) == pytest.approx([10, -10, 20, 0])


def stored_history(kb):
    views = ("links", "properties", "boundary_edges")
    return [sorted(map(str, kb.sql(f"FROM {view}"))) for view in views]


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.slow
def test_any_order_of_the_same_dated_writes_gives_the_same_base(seed, tmp_path):
    rng, case = random.Random(seed), random_case(seed, time=True, dated=True, counting=seed % 3 == 2)
    undated = copy.deepcopy(case.model, {id(class_): class_ for class_ in case.model.classes})
    for instance in undated.instances:
        instance.changes = {}
    changes = [
        (instance, name, step)
        for instance in case.model.instances
        for name, steps in instance.changes.items()
        for step in steps
        if name not in instance.links or not instance.of.all("slots")[name].inverse
    ]
    folders = [write_change(*change, tmp_path / str(k)) for k, change in enumerate(changes)]
    expected, _ = over_time(case.ground, {}, range(HORIZON + 1))
    with prmkb.open(write_model(case.model, tmp_path / "at once")) as at_once, prmkb.open() as kb:
        kb.load(write_model(undated, tmp_path / "undated"))
        for folder in rng.sample(folders, len(folders)):
            kb.load(folder)
        assert stored_history(kb) == stored_history(at_once)
        assert cells(kb.query(at=f"0..{HORIZON}")) == close(cells(expected))


@pytest.mark.parametrize("seed", range(3, 3 + SEEDS))
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")
def test_stored_messages_are_never_stale_under_dated_writes(seed, tmp_path):
    features = {"counting": seed % 4 == 2, "rules": seed % 4 == 3, "factors": seed % 4 == 1}
    rng, case = random.Random(seed), random_case(seed, time=True, dated=seed % 2 == 0, **features)
    changes = [History.change_from_a_step] * 4 + [History.observe]
    if seed % 4 < 2:
        changes += [History.add_instance, History.change_life]
    with prmkb.open() as kb:
        writes = History(rng, case, kb, tmp_path)
        for change in rng.sample(changes, len(changes)):
            kb.advance(to=HORIZON - 1, every=1)
            change(writes)
            check_answers(writes)
