"""Stating, storing and retracting findings, and keeping answers."""

import math

import pytest

import prmkb
from prmkb.errors import PrmkbError
from prmkb.store.evidence.given import read_given
from prmkb.store.write_report import Changes
from tests.conftest import ROOT
from tests.plant import plant, rows, write

EVIDENCE = "SELECT instance, attribute, state FROM evidence"


@pytest.fixture
def kb(tmp_path):
    return plant(tmp_path)


def test_likelihoods_are_not_a_marginal():
    asia = prmkb.open(ROOT / "benchmarks/asia.bif")
    assert asia.query("lung", given="lung~0.8,0.2")["lung"]["yes"] == pytest.approx(0.188841, abs=1e-6)
    asia.observe("lung~8,2")
    assert asia.query("lung")["lung"]["yes"] == pytest.approx(0.188841, abs=1e-6)
    for weights in ["0,0", "1", "-1,2", "nan,1", "a,b"]:
        with pytest.raises(prmkb.PrmkbError, match="likelihoods"):
            asia.observe(f"lung~{weights}")


def test_a_finding_can_allow_several_states(kb):
    kb.observe("Unit[7].load=mid|high")
    result = kb.query("Unit[7].load", log_evidence=True)
    assert result["Unit[7].load"] == pytest.approx({"low": 0, "mid": 0.6, "high": 0.4})
    assert result.log_evidence == pytest.approx(math.log(0.5))
    assert not kb.observe({"Unit[7].load": {"high", "mid"}})


def test_single_findings_override_the_class_and_nothing_else(kb, tmp_path):
    (feed,) = write(tmp_path, {"storm.csv": "id,load\n8,high"})
    assert kb.observe(f"Unit={feed}", "Unit.load=low", "Unit[7].load=mid").findings == Changes(added=3)
    assert rows(kb, EVIDENCE) == [("7", "load", "mid"), ("8", "load", "high"), ("9", "load", "low")]
    for findings in [(f"Unit={feed}", "Unit[8].load=low"), ("Unit.load=low", "Pump.load=mid")]:
        with pytest.raises(prmkb.PrmkbError, match="two different findings"):
            kb.observe(*findings)


def test_findings_are_retracted_by_name_and_by_table(kb, tmp_path):
    kb.observe("Unit.load=low", "Unit.broken=true", "Hall.dark=true")
    cells, ids = write(tmp_path, {"cells.csv": "id,load,broken\n7,low,", "ids.csv": "id\n8"})
    report = kb.observe("Hall[1].dark=false", retract=["Hall.dark", "Unit[9].load", f"Unit={cells}"])
    assert report.findings == Changes(changed=1, removed=3)
    kb.observe(retract=f"Unit={ids}")
    assert rows(kb, EVIDENCE) == [("1", "dark", "false"), ("7", "broken", "true"), ("9", "broken", "true")]


def test_a_select_ranks_and_joins_the_answers(kb):
    ranking = """
        SELECT instance, target_id FROM result JOIN links ON id = instance AND slot = 'hall'
        WHERE state = 'true' ORDER BY probability DESC LIMIT 2"""
    assert list(kb.query("Unit.idle", select=ranking).selected) == [("9", "2"), ("8", "1")]


def test_saved_answers_go_stale_with_any_real_change(kb, tmp_path):
    for change, stale in [
        (lambda: kb.load(*write(tmp_path, {"Hall.csv": "id\n1"})), False),
        (lambda: kb.observe("Hall[1].dark=true"), True),
        (lambda: kb.observe("Hall[1].dark=true"), False),
        (lambda: kb.load(*write(tmp_path, {"Hall.csv": "id\n3"})), True),
        (lambda: kb.remove("Hall[3]"), True),
    ]:
        kb.query("Unit[7].load", given="Unit[7].load=low", save=True)
        change()
        assert rows(kb, "SELECT state, probability, given, stale FROM posteriors WHERE probability > 0") == [
            ("low", 1, ["Unit[7].load=low"], stale)
        ]


@pytest.mark.parametrize("name", ["findings.json", "findings.csv"])
def test_the_store_takes_no_text_for_a_path(tmp_path, name):
    (tmp_path / "coin.o3prm").write_text("class Coin { boolean heads { [0.5, 0.5] }; }")
    (tmp_path / "findings.json").write_text('{"heads": "true"}')
    (tmp_path / "findings.csv").write_text("heads\ntrue\n")
    kb, path = prmkb.open(tmp_path / "coin.o3prm"), str(tmp_path / name)
    assert kb.query("heads", given=path)["heads"]["true"] == 1
    with pytest.raises(PrmkbError, match="is not a finding"):
        kb._session.read(lambda snapshot: read_given(snapshot, [path]))
