"""The view `posteriors`: it has margins, and nothing about instances that were removed."""

import pandas as pd
import pytest

import prmkb
from tests.bases import from_files, from_network, grid

MODEL = "class P { boolean ill { [0.9, 0.1] }; } class Q extends P { } class R { boolean on { [0.5, 0.5] }; }"


def saved(kb):
    return sorted(kb.sql("SELECT DISTINCT class, instance, given FROM posteriors"))


@pytest.mark.parametrize("by_sync", [False, True])
def test_a_removed_instance_leaves_neither_its_answers_nor_its_findings(by_sync, tmp_path):
    kb = from_files(tmp_path, MODEL, P="id a a.b c", R="id a")
    kb.query(given=["P[a].ill=true", "P[a.b].ill~1,2"], do="P[c].ill=false", save=True)
    if by_sync:
        kb.load(P=pd.DataFrame({"id": ["a.b"]}), sync=True)
    else:
        kb.remove("P[a]", "P[c]")
    assert saved(kb) == [("P", "a.b", ["P[a.b].ill~1,2"]), ("R", "a", ["P[a.b].ill~1,2"])]


def test_an_instance_that_moved_to_a_subclass_keeps_its_answer_until_it_is_removed(tmp_path):
    kb = from_files(tmp_path, MODEL, P="id a b c")
    kb.query("P.ill", given="P[a].ill=true", save=True)
    kb.load(P=pd.DataFrame({"id": ["a", "b"], "class": "Q"}))
    kb.remove("Q[b]")
    assert saved(kb) == [("P", "a", ["P[a].ill=true"]), ("P", "c", ["P[a].ill=true"])]


def test_an_instance_of_a_system_is_forgotten_too(tmp_path):
    (tmp_path / "m.o3prm").write_text(MODEL + " system m { P ann; P bob; }")
    kb = prmkb.open(tmp_path / "m.o3prm")
    kb.query(given=["ann.ill=true", "bob.ill=true"], save=True)
    kb.remove("ann")
    assert saved(kb) == [("P", "bob", ["bob.ill=true"])]


@pytest.mark.slow
def test_saved_answers_have_the_margins_of_the_query(tmp_path):
    kb = from_network(tmp_path, grid(6))
    kb.query("g20", save=True)
    assert list(kb.sql("SELECT DISTINCT exact, margin FROM posteriors")) == [(True, 0)]
    result = kb.query("g20", given="g35=on", approximate=True, max_table=16, seconds=1, save=True)
    ((exact, margin),) = kb.sql("SELECT bool_or(exact), max(margin) FROM posteriors")
    assert not exact and margin == result.margins["g20"] > 0
