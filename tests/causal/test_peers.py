"""Influence diagrams beside pyAgrum, importance measures beside SCRAM, and files that others saved."""

import shutil
import subprocess

import pytest
from lxml import etree
from pytest import approx

import prmkb
from benchmarks.suite.acting import random_diagram
from tests.bases import records
from tests.conftest import SHARED, needs_shared

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning", "ignore:builtin type [Ss]wig")
MEASURES = {"birnbaum": "MIF", "criticality": "CIF", "raw": "RAW", "rrw": "RRW"}


def worth_by_pyagrum(path):
    gum = pytest.importorskip("pyagrum")
    (diagram := gum.InfluenceDiagram()).loadBIFXML(str(path))
    engine = gum.ShaferShenoyLIMIDInference(diagram)
    engine.makeInference()
    return approx(engine.MEU()["mean"])


@pytest.mark.parametrize("size", [15, 31, 40])
def test_random_diagrams_are_worth_what_pyagrum_says(tmp_path, size):
    (path := tmp_path / "diagram.bifxml").write_text(random_diagram(size, decisions=3, reach=4))
    assert prmkb.open(path).decide().expected_utility == worth_by_pyagrum(path)


@needs_shared
@pytest.mark.parametrize("name", ["ClemenFigure04.12.xml", "mikailo.bifxml"])
def test_published_diagrams_are_worth_what_pyagrum_says(name):
    path = SHARED / "corpus" / "saved" / name
    assert prmkb.open(path).decide().expected_utility == worth_by_pyagrum(path)


@needs_shared
@pytest.mark.parametrize("name", ["bn/Pinball.xdsl", "saved/Decision.xdsl"])
def test_genie_diagrams_survive_an_export(tmp_path, name):
    decisions = (kb := prmkb.open(SHARED / "corpus" / name)).decide()
    kb.export(again := tmp_path / "again.xdsl")
    assert prmkb.open(again).decide().policies == decisions.policies
    kb.export(for_peer := tmp_path / "again.bifxml")
    assert decisions.expected_utility == worth_by_pyagrum(for_peer)


@needs_shared
def test_a_utility_changes_no_probability_and_a_decision_takes_a_finding():
    folder = SHARED / "faults" / "decision-utility-nodes"
    assert prmkb.open(folder / "u.xdsl").query() == {"Rain": approx({"yes": 0.3, "no": 0.7})}
    assert prmkb.open(folder / "d.xdsl").query("Pest", given="Spray=yes")["Pest"]["yes"] == approx(0.1)


@needs_shared
@pytest.mark.skipif(not shutil.which("scram"), reason="SCRAM is not installed")
@pytest.mark.parametrize("name", ["chinese", "das9202"])
def test_importance_measures_are_those_of_scram(tmp_path, name):
    path, out = SHARED / "corpus" / "faulttrees" / f"{name}.xml", tmp_path / "scram.xml"
    subprocess.run(["scram", "--bdd", "--importance", "true", "-o", out, path], check=True)
    importance = etree.parse(out).find("results/importance")
    rows = {row["variable"]: row for row in records(prmkb.open(path).importance("r1=true"))}
    assert len(importance) > 20
    for event in importance:
        ours = rows[event.get("name")]
        for measure, theirs in MEASURES.items():
            if ours[measure] is not None:  # where the event is in every cut set, RRW is infinite
                assert ours[measure] == approx(float(event.get(theirs)), rel=1e-5, abs=0)
