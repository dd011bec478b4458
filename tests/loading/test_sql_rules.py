"""Slots filled by stored SQL."""

import pytest

import prmkb
from prmkb.loading import sql_rules
from prmkb.store.write_report import Changes
from tests.plant import PLANT, plant, rows, write

ABOVE = """
WITH RECURSIVE walk(id, above) AS (
    SELECT id, target_id FROM links WHERE slot = 'feed'
    UNION SELECT walk.id, target_id FROM walk JOIN links ON links.id = above AND slot = 'feed'
)
SELECT id, above FROM walk;  -- every unit that feeds it, however far
"""
BELOW = "SELECT target_id AS id, class || '[' || id || ']' AS below FROM links WHERE slot = 'above'"
ENDLESS = "WITH RECURSIVE w(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM w) "


def filled(kb, slot):
    return ["".join(pair) for pair in rows(kb, f"SELECT id, target_id FROM links WHERE slot = '{slot}'")]


@pytest.fixture(scope="module")
def refusing(tmp_path_factory):
    return plant(tmp_path_factory.mktemp("plant"))


def test_rules_run_after_every_write_until_removed(tmp_path):
    kb = plant(tmp_path)
    kb.load(*write(tmp_path, {"Unit.below.sql": BELOW, "Unit.above.sql": ABOVE}))
    assert (filled(kb, "above"), filled(kb, "below")) == (["87", "97", "98"], ["78", "79", "89"])
    kb.load(*write(tmp_path, {"Unit.csv": "id,feed\n8,"}))
    assert (filled(kb, "above"), filled(kb, "below")) == (["98"], ["89"])
    report = kb.remove("Unit.above")
    assert (report.rules, report.links) == (Changes(removed=1), Changes(removed=2))
    assert filled(kb, "above") == filled(kb, "below") == []


def test_a_rule_runs_after_those_that_it_reads(tmp_path):
    kb = plant(tmp_path)
    early = "SELECT id, target_id AS above FROM links WHERE slot = 'below'"
    kb.load(*write(tmp_path, {"Unit.above.sql": early, "Unit.below.sql": "SELECT 7 AS id, 8 AS below"}))
    kb.load(*write(tmp_path, {"Hall.csv": "id\n3"}))
    assert (filled(kb, "above"), filled(kb, "below")) == (["78"], ["78"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT id,\nFROM FROM", ":2: error: the rule does not parse"),
        ("DELETE FROM links", "does not parse"),
        ("SELECT 1; SELECT 2", "exactly one statement"),
        ("SELECT id FROM instances", "must return the columns id and above"),
        ("SELECT id, nothing AS above FROM instances", "the rule failed.*nothing"),
        ("SELECT 7 AS id, 6 AS above", "no Unit with id '6'"),
        ("SELECT 6 AS id, 7 AS above", "no Unit with id '6'"),
        ("SELECT 7 AS id, 'Hall[1]' AS above", r"no Unit with id 'Hall\[1\]'"),
        ("SELECT instance AS id, 7 AS above FROM evidence", "reads evidence"),
        ("SELECT 7 AS id, (SELECT max(id) FROM instance) AS above", "reads instance"),
        ("FROM read_csv('Unit.csv')", r"reads read_csv\(\)"),
        (ENDLESS + "SELECT 7 AS id, n AS above FROM w", "did not end"),
        (ENDLESS + "SELECT 7 AS id, max(n) AS above FROM w", "did not end"),
    ],
)
def test_a_bad_rule_is_refused_with_its_file(refusing, text, message, tmp_path, monkeypatch):
    monkeypatch.setattr(sql_rules, "MAX_SECONDS", 0.5 if text.startswith(ENDLESS) else 30)
    with pytest.raises(prmkb.PrmkbError, match=f"^Unit.above.sql.*{message}"):
        refusing.load(*write(tmp_path, {"Unit.above.sql": text}))
    assert refusing.info().rules == 0


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"Unit.above.csv": "id,above\n8,7", "Unit.above.sql": ABOVE}, "the rule .* and by a table"),
        (
            {"model.o3prm": PLANT.replace("below;", "below inverse feed;"), "Unit.below.sql": BELOW},
            "the inverse of feed and by the rule",
        ),
        (
            {"model.o3prm": PLANT.replace("below;", "below inverse feed;"), "Unit.csv": "id,below\n7,8"},
            "the inverse of feed, and by a table",
        ),
    ],
)
def test_a_slot_is_filled_one_way(refusing, files, message, tmp_path):
    with pytest.raises(prmkb.PrmkbError, match=message):
        refusing.load(*write(tmp_path, files))
