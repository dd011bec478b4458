"""The documented views, as a stock DuckDB client sees them."""

import duckdb
import pytest

import prmkb
from tests.plant import plant, rows, write

VIEWS = [
    *("classes", "attributes", "slots", "instances", "links", "properties", "cpt_entries", "evidence"),
    *(
        "posteriors",
        "boundary_edges",
        "patterns",
        "pattern_matches",
        "cached_factors",
        "partitions",
        "messages",
    ),
]
LINES = """
type level int(0, 7);
class Tank { level fill { [0.3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1] }; }
class Valve { Tank tank; level flow dependson tank.fill { *: 0.3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1; }; }
class Gauge { Valve valve; boolean high dependson valve.flow { *: 0.9, 0.1; 7: 0.2, 0.8; }; }
"""
RAIN = """
class Day {
  boolean rain dependson prev.rain { false: 0.7, 0.3; true: 0.3, 0.7; } initially { [0.5, 0.5] };
  boolean umbrella dependson rain { false: 0.8, 0.2; true: 0.1, 0.9; };
}
"""


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    kb = plant(folder, folder / "kb.duckdb")
    kb.load(*write(folder, {"Unit.csv": "id,wear\n7,0.25"}))
    kb.observe("Unit[8].load~1,2,0")
    kb.query("Hall[1].dark", save=True)
    with duckdb.connect(folder / "kb.duckdb", read_only=True) as connection:
        yield connection


@pytest.mark.parametrize("view", VIEWS)
def test_every_column_can_be_read_and_has_a_comment(stock, view):
    comments = dict(
        stock.execute(
            "SELECT column_name, comment FROM duckdb_columns WHERE table_name = ?", [view]
        ).fetchall()
    )
    stock.execute(f"FROM {view}").fetchall()
    assert [column for column, *_ in stock.description] == [name for name in comments if comments[name]]


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ("FROM classes WHERE extends IS NOT NULL", [("Pump", "class", "Unit", [])]),
        (
            "FROM attributes WHERE class = 'Pump' AND attribute = 'idle'",
            [("Pump", "idle", "boolean", ["false", "true"], ["feed.idle"], None, False)],
        ),
        ("FROM slots WHERE class = 'Pump' AND slot = 'above'", [("Pump", "above", "Unit", True, None, None)]),
        ("FROM instances WHERE id > '7'", [("Pump", "9"), ("Unit", "8")]),
        (
            "SELECT class, id, slot, target_class, target_id FROM links WHERE id = '9'",
            [("Pump", "9", "feed", "Unit", "8"), ("Pump", "9", "hall", "Hall", "2")],
        ),
        ("SELECT class, id, name, value FROM properties", [("Unit", "7", "wear", "0.25")]),
        (
            "SELECT parent_states, probability FROM cpt_entries "
            "WHERE parameters.wear = 0.25 AND state = 'true'",
            [(["false"], 0.25), (["true"], 0.7)],
        ),
        (
            "SELECT instance, time, state, likelihood FROM evidence",
            [("8", None, "low", 1), ("8", None, "mid", 2)],
        ),
        (
            "SELECT instance, state, round(probability, 9) FROM posteriors",
            [("1", "false", 0.9), ("1", "true", 0.1)],
        ),
        (
            "SELECT target_id, label FROM boundary_edges WHERE id = '9'",
            [("2", ["hall.dark"]), ("8", ["feed.idle"])],
        ),
    ],
)
def test_a_view_shows_names_and_labels(stock, select, expected):
    assert stock.execute(f"{select} ORDER BY ALL").fetchall() == expected


def test_messages_and_partitions_follow_the_steps(tmp_path):
    kb = prmkb.open(tmp_path / "kb.duckdb")
    readings = "id,time,umbrella\n1,2026-03-01,true\n1,2026-03-02,true"
    kb.load(*write(tmp_path, {"model.o3prm": RAIN, "Day.csv": readings}), step="1d")
    kb.advance()
    with duckdb.connect(tmp_path / "kb.duckdb", read_only=True) as stock:
        assert stock.sql("SELECT first_step, findings FROM partitions").fetchall() == [(0, 2)]
        last = "SELECT day(date), variables, weights[2] / list_sum(weights) FROM messages WHERE time = 1"
        assert stock.sql(last).fetchall() == [(2, ["Day[1].rain"], pytest.approx(0.883357, abs=1e-6))]


def test_a_write_drops_just_the_matches_and_factors_that_it_makes_stale(tmp_path):
    kb, same = prmkb.open(), "".join(f"\n{k},{k}" for k in range(12))
    tanks = "id" + "".join(f"\n{k}" for k in range(12))
    files = {"Tank.csv": tanks, "Valve.csv": "id,tank" + same, "Gauge.csv": "id,valve" + same}
    kb.load(*write(tmp_path, {"model.o3prm": LINES, **files}))
    kb.mine()
    matches, factors = "FROM pattern_matches", "FROM cached_factors"
    matched, cached = rows(kb, matches), rows(kb, factors)
    assert {row[-1] for row in matched} == set(map(str, range(12)))
    assert cached

    kb.observe("Gauge[3].high=true")
    kb.load(*write(tmp_path, {"Tank.csv": "id\n50", "model.o3prm": "class Shed {}" + LINES}))
    assert (rows(kb, matches), rows(kb, factors)) == (matched, cached)
    kb.load(*write(tmp_path, {"Valve.csv": "id,tank\n4,5"}))
    assert rows(kb, matches) == [row for row in matched if row[-1] not in ("4", "5")]
    assert rows(kb, factors) == cached
    kb.load(*write(tmp_path, {"model.o3prm": LINES.replace("*: 0.3, 0.1", "*: 0.2, 0.2")}))
    assert rows(kb, matches) == rows(kb, "FROM patterns") == []
    assert rows(kb, factors) == [row for row in cached if row[0] in ("Tank", "Gauge")]
