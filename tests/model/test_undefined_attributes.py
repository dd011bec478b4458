"""An attribute with no table, factor or rule is refused exactly where an answer needs it."""

import math

import pytest
from pytest import approx

import prmkb
from prmkb import PrmkbError
from tests.bases import from_files

LACKS = r"(?s)needs (Tap\.)?fed, which has no table, no factor and no rule.*load the \.dl file"
TAPS = """class Tap { boolean open { [0.25, 0.75] };  boolean fed;
  boolean runs dependson open, fed { *, *: 0.9, 0.1;  true, true: 0.2, 0.8; }; %s }"""
OVER_TIME = """class Tap { %s boolean fed;
  boolean open dependson prev.open { [0.5, 0.25, 0.5, 0.75] } initially { [0.25, 0.75] };
  boolean runs dependson open, fed { *, *: 0.9, 0.1;  true, true: 0.2, 0.8; }; }"""
RUNS_IF_FED = 0.75 * 0.8 + 0.25 * 0.1


@pytest.fixture(scope="module")
def taps(tmp_path_factory):
    return from_files(tmp_path_factory.mktemp("taps"), TAPS % "", Tap="id a b")


def cases(folder, text):
    (folder / "cases.csv").write_text(text)
    return folder / "cases.csv"


VERBS = {
    "all": lambda kb, _: kb.query(),
    "itself": lambda kb, _: kb.query("Tap[a].fed"),
    "child": lambda kb, _: kb.query("Tap[a].runs"),
    "through a finding": lambda kb, _: kb.query("Tap[a].open", given="Tap[a].runs=true"),
    "soft finding": lambda kb, _: kb.query("Tap[a].runs", given="Tap[a].fed~1,2"),
    "approximate": lambda kb, _: kb.query("Tap[a].runs", approximate=True),
    "sql": lambda kb, _: kb.query("Tap[a].runs", engine="sql"),
    "joint": lambda kb, _: kb.joint("Tap[a].open", "Tap[a].runs"),
    "mpe": lambda kb, _: kb.mpe(),
    "top": lambda kb, _: kb.mpe("Tap[a].runs", top=2),
    "sample": lambda kb, _: kb.sample(2),
    "ask": lambda kb, _: kb.ask("?- Tap.fed(T)."),
    "batch": lambda kb, folder: kb.batch(cases(folder, "Tap[a].open\ntrue\n"), "Tap[a].runs"),
    "why": lambda kb, _: kb.why("Tap[a].runs=true", given="Tap[a].fed=true"),
    "sensitivity": lambda kb, _: kb.sensitivity("Tap[a].runs=true"),
    "importance": lambda kb, _: kb.importance("Tap[a].runs=true"),
    "voi": lambda kb, _: kb.voi("Tap[a].runs"),
    "mine": lambda kb, _: kb.mine(),
    "fit": lambda kb, folder: kb.fit(cases(folder, "Tap[a].runs\ntrue\nfalse\n")),
    "bif": lambda kb, folder: kb.export(folder / "out.bif"),
    "uai": lambda kb, folder: kb.export(folder / "out.uai"),
}


@pytest.mark.parametrize("verb", VERBS)
def test_a_verb_that_needs_it_is_refused(taps, tmp_path, verb):
    for _ in range(3):  # a plan that is kept must not open a way round
        with pytest.raises(PrmkbError, match=LACKS):
            VERBS[verb](taps, tmp_path)


def test_importance_does_not_rest_on_a_root_that_is_still_to_be_learned(tmp_path):
    kb = from_files(tmp_path, (TAPS % "").replace("fed;", "fed { ? };"), Tap="id a")
    with pytest.raises(PrmkbError, match="still to be learned"):
        kb.importance("Tap[a].runs=true")


def test_a_decision_that_needs_it_is_refused(tmp_path):
    diagram = "decision boolean fill; utility gain dependson fill, fed { [0, 0, -1, 2] };"
    with pytest.raises(PrmkbError, match=LACKS):
        from_files(tmp_path, TAPS % diagram, Tap="id a").decide()


def test_what_does_not_need_it_is_answered(taps, tmp_path):
    result = taps.query("Tap[a].open", given="Tap[b].open=true", log_evidence=True)
    assert (result["Tap[a].open"]["true"], result.log_evidence) == approx((0.75, math.log(0.75)))
    for option in ("given", "do"):
        assert taps.query(**{option: "Tap.fed=true"})["Tap[a].runs"]["true"] == approx(RUNS_IF_FED)
    assert list(taps.ask("Tap.fed(T) :- Tap.open(T). ?- Tap.runs(a).")) == [(approx(RUNS_IF_FED), True)]
    assert len(taps.check(given="Tap[a].runs=true")) == 0
    taps.export(tmp_path / "folder")
    with pytest.raises(PrmkbError, match=LACKS):
        prmkb.open(tmp_path / "folder").query("Tap[a].runs")


def test_tables_are_learned_where_it_is_observed(tmp_path):
    kb = from_files(
        tmp_path, TAPS % "", Tap="id,open,fed,runs a,true,true,true b,true,true,false c,true,true,"
    )
    kb.fit(prior=0)
    assert kb.query("Tap[c].runs")["Tap[c].runs"]["true"] == approx(0.5)
    kb.observe(retract="Tap[a].fed")
    with pytest.raises(PrmkbError, match=LACKS):
        kb.fit()


def test_its_rules_come_and_go(tmp_path):
    kb = from_files(tmp_path, TAPS % "", Tap="id a")
    (tmp_path / "feed.dl").write_text("Tap.fed(T) :- Tap(T).")
    kb.load(tmp_path / "feed.dl")
    assert kb.query("Tap[a].runs")["Tap[a].runs"]["true"] == approx(RUNS_IF_FED)
    kb.remove("feed.dl")
    with pytest.raises(PrmkbError, match=LACKS):
        kb.query("Tap[a].runs")


def test_a_factor_defines_it_only_in_the_classes_that_it_reads(tmp_path):
    model = (
        TAPS % ""
        + "class Hose extends Tap { } class Pump { Hose[] hoses; factor push on hoses.fed { [1, 3] }; }"
    )
    kb = from_files(
        tmp_path, model, Tap="id,class a,Tap b,Hose c,Hose", Pump="id p", Pump_hoses="id,hoses p,b"
    )
    assert [row["true"] for row in kb.query("Hose.fed").values()] == approx([0.75, 0.5])
    with pytest.raises(PrmkbError, match=LACKS):
        kb.query("Tap[a].fed")


def test_a_variable_of_a_markov_network_needs_no_factor(tmp_path):
    (tmp_path / "field.uai").write_text("MARKOV 2  2 4  1  1 0  2 1 3")
    (kb := prmkb.open(tmp_path / "field.uai")).export(tmp_path / "folder")
    kb.export(tmp_path / "again.uai")
    for each in (kb, prmkb.open(tmp_path / "folder"), prmkb.open(tmp_path / "again.uai")):
        result = each.query()
        assert (result["1"]["2"], result.log_evidence) == approx((0.25, math.log(16)))


@pytest.mark.parametrize("static", ["", "static"])
@pytest.mark.parametrize("ids", ["a", "a b c d e f g h i j k l m n o p q r s t u v w x y z"])
def test_over_time(tmp_path, static, ids):
    kb = from_files(tmp_path, OVER_TIME % static, Tap=f"id {ids}")
    fed = "Tap[a].fed=true" if static else "Tap[a].fed@2=true"
    assert kb.query("Tap[a].open@1")["Tap[a].open@1"]["true"] == approx(0.6875)
    assert kb.query("Tap[a].runs@2", given=fed)["Tap[a].runs@2"]["true"] == approx(0.1 + 0.7 * 0.671875)
    for ask in (
        lambda: kb.query("Tap.runs", at=2),
        lambda: kb.query("Tap.runs", at="0..50", filter=True),
        lambda: kb.query("Tap.open", at=40, given="Tap.runs@1=true"),
        lambda: kb.mpe(at=2),
        lambda: kb.sample(1, at=2),
        lambda: kb.ask("?- Tap.runs(T).", at=2),
        lambda: kb.export(tmp_path / "out.uai", at=2),
    ):
        with pytest.raises(PrmkbError, match=LACKS):
            ask()
    kb.observe("Tap.runs@3=true")
    with pytest.raises(PrmkbError, match=LACKS):
        kb.advance()
