"""Readings keep their own time: the order of writes, retraction by range, and dates in the future."""

import random
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import prmkb
from tests.oracle.comparison import cells, close

MODEL = """class Pump {
  labels(good, worn) health dependson prev.health { good: 0.9, 0.1; worn: 0.05, 0.95; }
    initially { [0.9, 0.1] };
  boolean loud dependson health { good: 0.95, 0.05; worn: 0.4, 0.6; };
  real(0, 50, 100) heat dependson health { good: 0.8, 0.2; worn: 0.3, 0.7; };
}"""
START = datetime(2020, 3, 1)
VALUES = {
    "loud": ["=true", "=false", "~0.2,0.7"],
    "heat": ["=12.5", "=30", "=70"],
    "health": ["=good", "=worn"],
}


@pytest.fixture
def new_base(tmp_path):
    (model := tmp_path / "model.o3prm").write_text(MODEL)

    def make():
        kb = prmkb.open()
        kb.load(model, Pump=pd.DataFrame({"id": ["a", "b"]}), step="1d", start="2020-03-01")
        return kb

    return make


def contents(kb):
    return [list(kb.sql(f"FROM {view} ORDER BY ALL")) for view in ("reading_log", "evidence", "action_log")]


def hours(kb):
    return [hour for (hour,) in kb.sql("SELECT 24 * time + hour(date) FROM reading_log ORDER BY date")]


def write(kb, rng, events):
    """Store readings, and actions on `health`. Plain ones may go in a table."""
    typed, rows = {False: [], True: []}, {False: [], True: []}
    for (pump, name, time), value in events:
        if value[0] == "=" and rng.random() < 0.5:
            rows[name == "health"].append({"id": pump, "time": str(time), name: value[1:]})
        else:
            typed[name == "health"].append(f"Pump[{pump}].{name}@{time.isoformat()}{value}")
    found, done = (typed[k] + [{"Pump": pd.DataFrame(rows[k])}] * bool(rows[k]) for k in (False, True))
    kb.observe(*found, do=done)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_any_order_of_the_same_writes_gives_the_same_base(seed, new_base, tmp_path):
    rng = random.Random(seed)
    times = [
        START + timedelta(days=day, seconds=each) for day in range(2) for each in (0, 7200, 7200.25, 72000)
    ]
    instants = [(pump, name, time) for pump in "ab" for name in VALUES for time in times]
    events = [(each, rng.choice(VALUES[each[1]])) for each in rng.sample(instants, 24)]
    by_time = sorted(events, key=lambda event: event[0][2])
    latest = {(pump, name, (time - START).days): value for (pump, name, time), value in by_time}
    texts = {key: "Pump[{}].{}@{}".format(*key) + value for key, value in latest.items()}
    plain, at_once, piecemeal = new_base(), new_base(), new_base()
    plain.observe(
        *(text for key, text in texts.items() if key[1] != "health"),
        do=[text for key, text in texts.items() if key[1] == "health"],
    )
    write(at_once, rng, events)
    rng.shuffle(events)
    for first in range(0, len(events), 6):
        write(piecemeal, rng, events[first : first + 8])
        piecemeal.advance(every=1)
    piecemeal.export(tmp_path / "out")
    exported = prmkb.open()
    exported.load(tmp_path / "out", step="1d", start="2020-03-01")

    assert contents(piecemeal) == contents(at_once) == contents(exported)
    assert contents(piecemeal)[1] == contents(plain)[1]
    assert (
        len(piecemeal.sql("SELECT DISTINCT instance, attribute, date FROM reading_log"))
        + len(contents(piecemeal)[2])
        == 24
    )
    assert cells(piecemeal.query(at=1)) == close(cells(plain.query(at=1)))


def test_a_late_reading_leaves_the_later_alarm_and_the_messages(new_base):
    kb = new_base()
    kb.observe("Pump[a].loud@2020-03-10T20:00=true")
    kb.advance()
    before = cells(kb.query("Pump[a].health"))
    late = pd.DataFrame({"id": ["a"], "time": ["2020-03-10 02:00"], "loud": [False]})
    assert kb.load(Pump=late).findings.added == 1
    assert not kb.observe(Pump=late)
    assert cells(kb.query("Pump[a].health")) == close(before)
    assert kb.advance().steps == 0
    assert kb.observe("Pump[a].loud@2020-03-10T21:00+01:00=false").findings.changed == 1
    with pytest.raises(prmkb.PrmkbError, match="two different findings"):
        kb.observe("Pump[a].loud@2020-03-10T05:00=true", "Pump[a].loud@2020-03-10T05:00:00=false")
    kb.observe("Pump[a].loud@9=true")
    assert hours(kb) == [9 * 24]


@pytest.mark.slow
def test_earlier_readings_follow_a_new_model(new_base, tmp_path):
    kb = new_base()
    kb.observe("Pump[a].heat@2020-03-01T02:00=30", "Pump[a].heat@2020-03-01T20:00=70")
    (tmp_path / "model.o3prm").write_text(MODEL.replace("(0, 50, 100)", "(0, 20, 100)"))
    kb.load(tmp_path / "model.o3prm")
    kb.observe(retract="Pump[a].heat@2020-03-01T20:00")
    assert kb.query("Pump[a].health")["Pump[a].health@0"]["worn"] == close(0.07 / (0.07 + 0.18))
    kb.remove("Pump[a]")
    assert hours(kb) == []


@pytest.mark.parametrize(
    ("times", "left"),
    [
        ("0..1", [50]),
        ("1..", [2, 20]),
        ("..2020-03-01", [26, 44, 50]),
        ("2020-03-01T12:00..2020-03-02T12:00", [2, 44, 50]),
        ("2020-03-02T20:00", [2, 20, 26, 50]),
        ("2020-03-02T21:00", [2, 20, 26, 44, 50]),
        ("2020-03-02", [2, 20, 50]),
    ],
)
def test_retraction_by_range(new_base, times, left):
    kb = new_base()
    kb.observe(
        *(f"Pump[a].loud@{(START + timedelta(hours=each)).isoformat()}=true" for each in (2, 20, 26, 44, 50))
    )
    assert kb.observe(retract=f"Pump.loud@{times}").findings.removed == 5 - len(left)
    assert hours(kb) == left
    assert [step for (step,) in kb.sql("SELECT time FROM evidence ORDER BY ALL")] == sorted(
        {k // 24 for k in left}
    )


@pytest.mark.slow
def test_a_range_must_not_be_reversed(new_base):
    with pytest.raises(prmkb.PrmkbError, match="ends before it starts"):
        new_base().observe(retract="Pump.loud@5..2")


@pytest.mark.slow
def test_a_date_in_the_future_must_be_meant(new_base):
    kb = new_base()
    soon, far = (f"{datetime.now(UTC) + timedelta(hours=each):%Y-%m-%dT%H:%M}" for each in (12, 48))
    kb.observe(f"Pump[a].loud@{soon}=true")
    kb.load(Pump=pd.DataFrame({"id": ["b"], "last_step": [far]}))
    rows = pd.DataFrame({"id": ["a"], "time": [far], "loud": [True]})
    for attempt in (
        lambda **options: kb.observe(Pump=rows, **options),
        lambda **options: kb.load(Pump=rows, **options),
        lambda **options: kb.observe(do=f"Pump[a].health@{far}=good", **options),
    ):
        with pytest.raises(prmkb.PrmkbError, match="more than a day in the future"):
            attempt()
        assert attempt(future=True, dry_run=True)
    assert not kb.observe(retract=f"Pump.loud@{far}")
