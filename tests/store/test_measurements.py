"""The number behind a finding on an interval attribute is kept."""

import pytest

import prmkb
from tests.store.test_stored_formats import unpacked

MODEL = """
type warmth real({bounds});
class Room {{
  boolean open {{ [0.8, 0.2] }};
  warmth heat dependson open {{ *: {row}; }};
  {more}
}}
"""
TEMPORAL = "boolean lit dependson prev.lit { *: 0.5, 0.5; } initially { [0.5, 0.5] };"


def room(folder, bounds="0, 10, 20", row="0.4, 0.6", more=""):
    (folder / "rooms.o3prm").write_text(MODEL.format(bounds=bounds, row=row, more=more))
    return folder / "rooms.o3prm"


def kept(kb):
    return list(kb.sql("SELECT instance, time, state, measurement FROM evidence ORDER BY ALL"))


@pytest.fixture
def kb(tmp_path):
    (tmp_path / "Room.csv").write_text('id,heat\na,3.25\nb,"12,5"\nc,[0;10[\nd,NA\n')
    kb = prmkb.open(tmp_path / "kb.duckdb")
    kb.load(room(tmp_path), tmp_path / "Room.csv")
    return kb


def test_a_number_is_kept_and_a_label_has_none(kb):
    assert kept(kb) == [
        ("a", None, "[0;10[", 3.25),
        ("b", None, "[10;20]", 12.5),
        ("c", None, "[0;10[", None),
    ]


@pytest.mark.slow
def test_another_number_in_the_same_interval_is_a_change(kb):
    assert not kb.observe("Room[a].heat=3.25").findings
    assert kb.observe({"Room[a].heat": 4}, "Room[b].heat=[10;20]").findings.changed == 2
    assert [row[3] for row in kept(kb)] == [4, None, None]


@pytest.mark.slow
def test_numbers_that_agree_only_on_their_interval_keep_just_that(kb):
    kb.observe("Room[a].heat=1", "Room[a].heat=2", "Room[b].heat=11", "Room.heat=19")
    assert [row[2:] for row in kept(kb)[:3]] == [("[0;10[", None), ("[10;20]", 11), ("[10;20]", 19)]


@pytest.mark.slow
def test_new_intervals_take_the_stored_numbers(kb, tmp_path):
    kb.observe(retract="Room[c].heat")
    kb.load(room(tmp_path, "0, 3, 13, 20", "0.2, 0.3, 0.5"))
    assert kept(kb) == [("a", None, "[3;13[", 3.25), ("b", None, "[3;13[", 12.5)]


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", TEMPORAL])
def test_an_export_has_the_numbers(more, tmp_path):
    (tmp_path / "Room.csv").write_text("id\na\nb\n")
    kb, at = prmkb.open(tmp_path / "kb.duckdb"), "@2000" if more else ""
    kb.load(room(tmp_path, more=more), tmp_path / "Room.csv")
    kb.observe({f"Room[a].heat{at}": 0.1 + 0.2, f"Room[b].heat{at}": "[10;20]"})
    kb.export(tmp_path / "out")
    assert kept(prmkb.open(tmp_path / "out")) == kept(kb)
    assert kept(kb)[0][3] == 0.1 + 0.2


@pytest.mark.slow
def test_the_partitions_of_an_earlier_format_gain_the_column(tmp_path):
    kb = unpacked(5, "temporal", tmp_path)
    ((findings, numbers),) = kb.sql("SELECT count(*), count(measurement) FROM evidence WHERE time >= 0")
    assert findings > 0 == numbers
