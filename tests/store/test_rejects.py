"""`--rejects` stores what the table would without its bad rows, and stored conflicts block only their own."""

import csv
import warnings

import pandas as pd
import pytest

import prmkb
from tests.bases import from_files
from tests.oracle.comparison import close

MODEL = """class Room { boolean hot dependson prev.hot { false: 0.9, 0.1; true: 0, 1; }
  initially { [0.5, 0.5] }; }
class Sensor { Room room; param real noise default 0.1;
  boolean on dependson room.hot { false: "1 - noise", "noise"; true: 0.2, 0.8; }; }"""


@pytest.fixture
def kb(tmp_path):
    with from_files(tmp_path / "site", MODEL, Room="id r q", Sensor="id,room s,r t,q") as kb:
        yield kb


def written(path, *lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def rejected(path):
    with path.open(newline="") as file:
        return {int(row["rejected_from"].rpartition(":")[2]): row for row in csv.DictReader(file)}


def test_each_kind_of_bad_reading_is_set_aside(kb, tmp_path):
    bad = {
        "x,1,true": "no Sensor with id 'x'",
        "x,2,true": "no Sensor with id 'x'",
        ",2,true": "no id",
        "s,1,ture": "no state 'ture'",
        "s,2,ture": "no state 'ture'",
        "s,soon,true": "is not a time",
        "s,,true": "needs a time",
        "s,2999-01-01,true": "in the future",
        "s,3": "has 2 cells",
        "s,3,true,7": "has 4 cells",
        "t,4,true": "two different findings",
        "t,4,false": "two different findings",
        **{f"y{k},1,true": "no Sensor" for k in range(30)},
    }
    table = written(tmp_path / "day.csv", "id,time,on", "s,0,true", *bad, "t,0,false")
    report = kb.observe(Sensor=table, rejects=tmp_path / "bad.csv", step="1d", start="2020-01-01")

    assert (report.findings.added, report.rejected) == (2, len(bad))
    assert list(kb.sql("SELECT instance, time, state FROM evidence ORDER BY ALL")) == [
        ("s", 0, "true"),
        ("t", 0, "false"),
    ]
    rows = rejected(tmp_path / "bad.csv")
    for line, (text, cause) in enumerate(bad.items(), 3):
        assert cause in rows[line]["cause"]
        assert [rows[line]["id"], rows[line]["time"]] == text.split(",")[:2]


@pytest.mark.slow
def test_a_load_goes_without_bad_rows_and_those_that_need_them(kb, tmp_path):
    rooms = written(tmp_path / "Room.csv", "id", "a", "b", "b")
    sensors = written(
        tmp_path / "Sensor.csv", "id,room,noise", "1,a,0.2", "2,b,0.2", "3,a,low", "4,,0.1", "5,a,"
    )
    report = kb.load(rooms, sensors, rejects=tmp_path / "bad.csv")

    assert (report.instances.added, report.rejected) == (3, 5)
    assert {each for (each,) in kb.sql("SELECT id FROM instances")} == {"r", "q", "s", "t", "a", "1", "5"}
    with (tmp_path / "bad.csv").open() as file:
        assert [row["id"] for row in csv.DictReader(file)] == ["b", "b", "2", "3", "4"]


@pytest.mark.slow
def test_a_change_of_the_past_is_rejected_and_not_the_readings_beside_it(kb, tmp_path):
    kb.observe("Sensor[s].on@0=true")
    table = written(tmp_path / "Sensor.csv", "id,time,room,on", "s,1,,true", "s,,q,", "t,2,r,false")
    report = kb.load(table, rejects=tmp_path / "bad.csv")
    assert (report.findings.added, report.links.changed, list(rejected(tmp_path / "bad.csv"))) == (2, 1, [3])


@pytest.mark.slow
def test_a_corrected_file_can_be_given_again(kb, tmp_path):
    frame = pd.DataFrame({"id": ["s", "t"], "time": 0, "on": ["true", "flase"]})
    assert kb.observe(do={"Sensor": frame}, rejects=tmp_path / "bad.csv").rejected == 1
    mended = written(tmp_path / "mended.csv", (tmp_path / "bad.csv").read_text().replace("flase", "false"))
    report = kb.observe(Sensor=mended, rejects=tmp_path / "bad.csv")
    assert (report.findings.added, report.rejected) == (1, 0)
    assert (tmp_path / "bad.csv").read_text() == "id,time,on,rejected_from,cause\n"
    with (
        pytest.raises(prmkb.PrmkbError, match="an input of the command"),
        warnings.catch_warnings(action="ignore"),
    ):
        kb.observe(Sensor=mended, rejects=mended)


@pytest.mark.slow
def test_what_no_row_is_to_blame_for_is_refused(kb, tmp_path):
    table, bad = written(tmp_path / "Sensor.csv", "id,time,on", "s,0,true", "x,0,true"), tmp_path / "bad.csv"
    for attempt, message in (
        (lambda: kb.observe(table, "Sensor[z].on@0=true", rejects=bad), "z"),
        (lambda: kb.observe(Sensor=written(tmp_path / "odd.csv", "time,on", "0,true"), rejects=bad), "id"),
        (lambda: kb.load(table, sync=True, rejects=bad), "do not go together"),
        (lambda: kb.observe(table, rejects=written(tmp_path / "mine.csv", "notes")), "this file exists"),
        (lambda: kb.observe(table, rejects=tmp_path / "none" / "bad.csv"), "cannot write"),
    ):
        with pytest.raises(prmkb.PrmkbError, match=message):
            attempt()
    assert not len(kb.sql("FROM evidence")) and not bad.exists()


STATIC = """class Room { boolean hot { [0.5, 0.5] };
  boolean alarm dependson hot { false: 1, 0; true: 0.2, 0.8; };
  boolean fan dependson hot { false: 0.9, 0.1; true: 0.3, 0.7; }; }"""


def test_a_conflict_blocks_only_its_component(tmp_path):
    kb = from_files(tmp_path, STATIC, Room="id,fan r, q,true")
    with pytest.warns(prmkb.PrmkbWarning, match="cannot hold"):
        kb.observe("Room[r].hot=false", "Room[r].alarm=true")
    cases = pd.DataFrame({"Room[q].fan": [True]})

    def questions(room):
        hot = f"Room[{room}].hot"
        yield lambda: kb.query(hot)[hot]["true"]
        yield lambda: kb.joint(hot).probs[1]
        yield lambda: kb.why(f"{hot}=true").goal.value
        yield lambda: next(iter(kb.ask(f"?- Room.hot({room}).")))[0]
        yield lambda: next(iter(kb.batch(cases, hot)))[-4]
        yield lambda: 0.875 * (kb.mpe(hot).states[hot] == "true")

    for question in questions("q"):
        with pytest.warns(prmkb.PrmkbWarning, match="conflict in a component"):
            assert question() == close(0.875)
    for question in (
        *questions("r"),
        kb.query,
        kb.sample,
        lambda: kb.query("Room[q].hot", log_evidence=True),
        lambda: kb.query("Room[q].fan", given=["Room[q].hot=false", "Room[q].alarm=true"]),
    ):
        with pytest.raises(prmkb.ImpossibleEvidenceError), warnings.catch_warnings(action="ignore"):
            question()
    assert kb.query("Room[r].hot", given="Room[r].alarm=false")["Room[r].hot"]["true"] == 0


@pytest.mark.slow
def test_a_fleet_advances_past_a_conflict(kb):
    with pytest.warns(prmkb.PrmkbWarning, match="cannot hold"):
        kb.observe("Room[r].hot@0=true", "Room[r].hot@2=false", "Sensor[t].on@0=true")
    with pytest.warns(prmkb.PrmkbWarning, match="conflict in a component"):
        assert kb.advance().steps == 3
        assert kb.query("Room[q].hot")["Room[q].hot@2"]["false"] == close(0.81 / 9)
    assert kb.query("Room.hot", until=1)["Room[r].hot@0"]["true"] == 1
    kb.observe(retract="Room.hot@2")
    assert kb.query("Room.hot", at=2)["Room[r].hot@2"]["true"] == close(1)


CREWS = """class Site { boolean down { [0.9, 0.1] }; }
class Crew { Site[] sites; Site home; boolean busy = exists(sites.down, true); }"""


@pytest.mark.parametrize(
    ("slot", "bad"), [("home", "x,0.3"), pytest.param("sites", "b,0.3,9", marks=pytest.mark.slow)]
)
def test_the_links_of_one_id_are_rejected_and_corrected_together(tmp_path, slot, bad):
    kb = from_files(tmp_path / "crews", CREWS, Site="id a b", Crew="id day night")
    rows = (f"id,{slot},probability", "day,a,0.7", f"day,{bad}", "night,a,0.5")
    table = written(tmp_path / f"Crew.{slot}.csv", *rows)
    links = "SELECT id, target_id, prior FROM links ORDER BY ALL"
    assert kb.load(table, rejects=tmp_path / "bad.csv").rejected == 2
    assert list(kb.sql(links)) == [("night", "a", 0.5)]

    kb.load(
        written(table, (tmp_path / "bad.csv").read_text().replace(",x,", ",b,").replace('"0.3,9"', "0.3"))
    )
    assert list(kb.sql(links)) == [("day", "a", 0.7), ("day", "b", 0.3), ("night", "a", 0.5)]


@pytest.mark.slow
def test_the_file_keeps_surplus_cells_and_its_causes_become_no_properties(kb, tmp_path):
    table = written(tmp_path / "Sensor.csv", "id,room,noise", "u,r,0,25")
    kb.load(table, rejects=tmp_path / "bad.csv")
    assert rejected(tmp_path / "bad.csv")[2]["noise"] == "0,25"
    kb.load(Sensor=tmp_path / "bad.csv")
    assert list(kb.sql("SELECT name, value FROM properties WHERE id = 'u'")) == [("noise", "0.25")]
