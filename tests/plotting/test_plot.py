"""Pictures say what a query says, stay small, and keep users' text as text."""

import sys

import pytest
from lxml import etree

import prmkb
from prmkb import PrmkbError
from prmkb.cli.main import main
from tests.conftest import ROOT

pytest.importorskip("matplotlib")


def texts(picture):
    return [node.text for node in etree.fromstring(picture._repr_svg_().encode()).iter("{*}text")]


@pytest.fixture(scope="module")
def datacenter():
    return prmkb.open(ROOT / "fixtures/datacenter")


def test_the_class_diagram_has_members_and_counts(datacenter):
    assert {"Server", "12 instances", "replicas", "status ← rack.dark"} <= set(texts(datacenter.plot()))


def test_the_class_diagram_has_decisions_and_utilities():
    shown = texts(prmkb.open(ROOT / "fixtures/waterworks").plot())
    assert shown[shown.index("replace") + 1] == "decision boolean"
    assert shown[shown.index("bill") + 1] == "utility ← replace"


def test_a_neighbourhood_shows_the_posterior_and_the_evidence(datacenter):
    given = "Server[7].ping~0.2,0.8"
    shown = texts(datacenter.plot("Rack[1].dark", given=given))
    dark = datacenter.query("Rack[1].dark", given=given)["Rack[1].dark"]["true"]
    assert shown[shown.index("Rack[1].dark") + 4] == f"{dark:.1%}"
    assert shown[shown.index("Server[4].ping") + 1] == "observed"
    assert shown[shown.index("Server[7].ping") + 1] == "soft evidence"


def test_a_hub_is_summarised_and_odd_ids_stay_text(tmp_path):
    ids = ["$x^$ <b>&", *map(str, range(2000))]
    (tmp_path / "Rack.csv").write_text(
        "id,site,dark\n" + "".join(f"{each},paris,\n" for each in ids) + "z,paris,true"
    )
    kb = prmkb.open()
    kb.load(
        ROOT / "fixtures/datacenter/model.o3prm", ROOT / "fixtures/datacenter/Site.csv", tmp_path / "Rack.csv"
    )
    shown = texts(kb.plot("Rack[$x^$ <b>&].dark"))
    assert {"Rack[$x^$ <b>&].dark", "Rack[z].dark", "and 1,996 more children"} <= set(shown)


def test_many_classes_are_cut_short(tmp_path):
    classes = (f"class C{k} {{ C{k // 2} up; boolean a {{ [.5, .5] }}; }}" for k in range(500))
    (tmp_path / "model.o3prm").write_text("\n".join(classes))
    assert texts(prmkb.open(tmp_path / "model.o3prm").plot())[0].startswith("20 of 500 classes")


def test_a_flat_network_is_drawn_whole_with_its_factors(tmp_path):
    (tmp_path / "Net.o3prm").write_text(
        "class Net { boolean a; boolean b; factor f on a, b { [1, 1, 2, 4] }; }"
    )
    assert {"a", "b", "f", "factor", "75.0%"} <= set(texts(prmkb.open(tmp_path / "Net.o3prm").plot()))


def test_courses_follow_the_query_and_mark_readings():
    kb = prmkb.open()
    kb.load(ROOT / "fixtures/pumps", step="1d", start="2026-03-01")
    picture = kb.plot("Pump[a].health", "Pump.health", at="0..+3", given="Pump[a].noise@0=loud")
    single, readings, whole, _ = picture.figure.axes
    probs = kb.query("Pump.health", at="0..+3", given="Pump[a].noise@0=loud").probs.reshape(3, -1, 3)
    assert single.lines[1].get_ydata() == pytest.approx(probs[0, :, 1], abs=1e-8)
    assert whole.lines[2].get_ydata() == pytest.approx(probs[:, :, 2].mean(axis=0), abs=1e-8)
    assert [len(marks.get_offsets()) for marks in readings.collections] == [8, 10]
    assert {"Mar", "noise = loud", "forecast"} <= set(texts(picture))
    assert "Pump[a].noise@2026-03-04" in texts(kb.plot("Pump[a].health@3"))


def test_patterns_are_drawn_once_mined(tmp_path):
    prmkb.generate(tmp_path / "random", instances=150)
    kb = prmkb.open(tmp_path / "random")
    with pytest.raises(PrmkbError, match="no patterns"):
        kb.plot(patterns=True)
    best = kb.mine().described[0]
    assert any(text.startswith(f"Pattern 1: {best.matches} match") for text in texts(kb.plot(patterns=True)))


def test_an_inexact_answer_is_marked(tmp_path):
    cells = [(row, column) for row in range(30) for column in range(30)]
    tables = [
        f"boolean x{r}_{c} dependson x{r - 1}_{c}, x{r}_{c - 1} {{ [.6, .5, .5, .4, .4, .5, .5, .6] }};"
        if r and c
        else f"boolean x{r}_{c} {{ [.5, .5] }};"
        for r, c in cells
    ]
    (tmp_path / "Grid.o3prm").write_text(f"class Grid {{ {' '.join(tables)} }}")
    picture = prmkb.open(tmp_path / "Grid.o3prm").plot("x29_29", approximate=True, seconds=0.3)
    assert not picture.exact
    assert "Approximate, not exact" in texts(picture)


@pytest.mark.parametrize("extension", ["svg", "png"])
def test_the_command_writes_the_same_file_as_the_library(tmp_path, datacenter, extension):
    ours, theirs = tmp_path / f"a.{extension}", tmp_path / f"b.{extension}"
    with pytest.raises(SystemExit):
        main(["plot", str(ROOT / "fixtures/datacenter"), "Site.outage", "--out", str(ours)])
    datacenter.plot("Site.outage").save(theirs)
    assert ours.read_bytes() == theirs.read_bytes()


def test_without_matplotlib_the_extra_is_named(datacenter, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(PrmkbError, match=r"prmkb\[plot\]"):
        datacenter.plot()


@pytest.mark.parametrize(("prob", "shown"), [(9.5e-7, "9.50e-7"), (4.2e-3, "0.420%"), (3e-120, "3.00e-120")])
def test_a_small_probability_stays_readable(prob, shown, tmp_path):
    (model := tmp_path / "Net.o3prm").write_text(f"class Net {{ boolean lost {{ [{1 - prob}, {prob}] }}; }}")
    assert shown in texts(prmkb.open(model).plot("lost"))


def test_a_course_of_small_probabilities_has_a_logarithmic_scale(tmp_path):
    (model := tmp_path / "Net.o3prm").write_text(
        "class Net { boolean lost dependson prev.lost { false: 0.999999, 0.000001; true: 0, 1; }"
        " initially { [1, 0] }; }"
    )
    picture = prmkb.open(model).plot("lost", at="0..5")
    assert "true (up to 5.00e-6)" in texts(picture) and picture.figure.axes[0].get_yscale() == "log"


def test_arcs_pass_through_the_gates_of_rules():
    shown = texts(prmkb.open(ROOT / "fixtures/backbone").plot("Site[lake].served"))
    assert {"Link[L11].up", "Site[ridge].served", "Duct[shore].dug"} <= set(shown)
    assert not any("rule" in text or text == "factor" for text in shown)


def test_a_choice_is_shown_with_its_rule(tmp_path):
    rules = "0.3::rain. 0.1::wet(a). lawn(a). 0.8::wet(X) :- lawn(X), \\+ rain, X \\== b. query(wet(a))."
    (program := tmp_path / "lawn.pl").write_text(rules)
    kb = prmkb.open(program)
    assert {"a fact in lawn.pl", "wet(X) :- lawn(X), not rain, …"} <= set(texts(kb.plot("wet(a)")))
    assert "<td>wet#2</td><td>the choice of wet(X) :- lawn(X)" in kb.report("wet(a)=true").html
