"""Quoted labels and open intervals, from the model's text to every export."""

import math

import pytest

import prmkb
from prmkb import PrmkbError

MODEL = """
type engine labels("9E", "Turbo-fan", "*", '5" // disk', "it's ""so"" é", other);
type loud extends engine ("a b": "9E", c: "*");
type minutes real(-inf, 0, 15, inf);
class Flight {
  engine kind { [0.1, 0.2, 0.3, 0.1, 0.1, 0.2] };
  loud noise { [0.5, 0.5] };
  minutes delay dependson kind { *: 0.2, 0.3, 0.5;  "*": 1, 0, 0;  'Turbo-fan': 0, 1, 0; };
  boolean missed dependson delay { -1e9: 1, 0;  0: 0.9, 0.1;  15: 0.4, 0.6; };
  boolean early = exists(delay, -3);
  boolean starred = exists(kind, "*");
  minutes worst = max(delay);
}
"""
DELAY = [0.5 * 0.2 + 0.3, 0.5 * 0.3 + 0.2, 0.5 * 0.5]


def opened(tmp_path, text=MODEL):
    (tmp_path / "Flight.o3prm").write_text(text, encoding="utf-8")
    return prmkb.open(tmp_path / "Flight.o3prm")


def check(kb):
    answer = kb.query()
    assert list(answer["kind"]) == ["9E", "Turbo-fan", "*", '5" // disk', 'it\'s "so" é', "other"]
    assert list(answer["delay"].values()) == list(answer["worst"].values()) == pytest.approx(DELAY)
    assert answer["missed"]["true"] == pytest.approx(0.1 * DELAY[1] + 0.6 * DELAY[2])
    assert (answer["early"]["true"], answer["starred"]["true"]) == pytest.approx((DELAY[0], 0.3))
    for number, missed in (("-1e300", 0), ("0", 0.1), ("14.99", 0.1), ("1272", 0.6)):
        assert kb.query("missed", given=f"delay={number}")["missed"]["true"] == pytest.approx(missed)


def test_rules_and_findings_name_quoted_labels_and_open_intervals(tmp_path):
    check(kb := opened(tmp_path))
    assert list(kb.sql("SELECT min(low), max(high) FROM label")) == [(-math.inf, math.inf)]


@pytest.mark.parametrize("extension", ["", ".bif", ".xmlbif", ".net", ".xdsl"])
def test_exports_restore_them(tmp_path, extension):
    opened(tmp_path).export(path := tmp_path / f"out{extension}")
    check(prmkb.open(path))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"9E", "Turbo', '"", "Turbo', "cannot be a label"),
        ('"9E", "Turbo', '" 9E", "Turbo', "cannot be a label"),
        ("0, 15, inf", "0, inf, inf", "bound twice"),
        ("-inf, 0", "-10, 0", "has no label '-1e9'"),
        ("max(delay)", "sum(delay)", "open end"),
    ],
)
def test_what_has_no_meaning_is_refused(tmp_path, old, new, cause):
    with pytest.raises(PrmkbError, match=cause):
        opened(tmp_path, MODEL.replace(old, new))
