"""Learned arcs whose direction the data cannot tell, the actions that rest on them, and `--require`."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError, PrmkbWarning
from tests.commands import run, succeed
from tests.conftest import ROOT
from tests.learning.test_structure import arcs, base, table, unknown
from tests.store.test_stored_formats import unpacked

RESTS = "rests on the direction of"


def drawn(parents, rows=4000, seed=0):
    """Return cases in which each attribute is mostly true if any of its parents is."""
    rng, frame = np.random.default_rng(seed), pd.DataFrame(index=range(rows))
    for name, causes in parents.items():
        chance = 1 - 0.9 * 0.3 ** frame[list(causes)].sum(axis=1) if causes else 0.4
        frame[name] = rng.random(rows) < chance
    return frame


def learned(tmp_path, frame, **options):
    kb = base(tmp_path, f"class N {{ {unknown(frame)} }}")
    return kb, kb.fit(frame, structure=True, **options)


def undecided(fitted):
    return {"".join(sorted(arc.parent + arc.child)) for arc in fitted.arcs if arc.undecided}


def equivalents(edges):
    """Yield all acyclic graphs that have the same skeleton and the same colliders."""

    def colliders(some):
        pairs = itertools.permutations(some, 2)
        return {(a, c, b) for (a, c), (b, d) in pairs if c == d and (a, b) not in some and (b, a) not in some}

    for turned in itertools.product([1, -1], repeat=len(edges)):
        other = [edge[::way] for edge, way in zip(edges, turned, strict=True)]
        if colliders(other) == colliders(edges) and nx.is_directed_acyclic_graph(nx.DiGraph(other)):
            yield other


def effect(frame, edges, cause, goal):
    """Return P(goal | do(cause)) in a graph whose tables are the shares of the data."""
    worlds = pd.DataFrame(itertools.product([False, True], repeat=frame.shape[1]), columns=frame.columns)
    weight = worlds[cause].astype(float)
    for name in frame.columns.drop(cause):
        parents = [tail for tail, head in edges if head == name]
        true = (
            worlds.join(frame.groupby(parents)[name].mean().rename("p"), on=parents).p
            if parents
            else frame[name].mean()
        )
        weight = weight * np.where(worlds[name], true, 1 - true)
    return weight[worlds[goal]].sum()


@pytest.mark.parametrize(
    "parents",
    [
        {"a": "", "b": "a", "c": "b", "d": ""},
        {"a": "", "b": "", "c": "ab", "d": "c"},
        {"a": "", "b": "a", "c": "", "d": "bc"},
        {"a": "", "b": "a", "c": "a", "d": "bc"},
        {"a": "", "b": "a", "c": "a", "d": "abc"},
        {"a": "", "e": "", "b": "ae", "c": "abe"},
    ],
)
def test_an_action_is_refused_just_where_equally_good_graphs_disagree_on_it(tmp_path, parents):
    kb, fitted = learned(tmp_path, frame := drawn(parents, 20_000)[list(parents)[::-1]])
    graphs = list(equivalents(edges := [(arc.parent, arc.child) for arc in fitted.arcs]))
    assert len(edges) == len("".join(parents.values()))
    assert undecided(fitted) == {
        "".join(sorted(edge)) for edge in edges if any(edge not in each for each in graphs)
    }
    for cause, goal in itertools.permutations(parents, 2):
        effects = [effect(frame, each, cause, goal) for each in graphs]
        if np.ptp(effects) > 1e-9:
            with pytest.raises(PrmkbError, match=RESTS):
                kb.query(goal, do={cause: True})
        else:
            assert kb.query(goal, do={cause: True})[goal]["true"] == pytest.approx(effects[0], abs=0.002)


WET = drawn({"rain": [], "wet": ["rain"], "late": []}, 600)


@pytest.fixture(params=[["rain", "wet", "late"], ["late", "wet", "rain"]], ids=["forwards", "backwards"])
def days(request, tmp_path):
    (kb := prmkb.open(tmp_path / "days.duckdb")).draft(Day=WET[request.param].rename_axis("id").reset_index())
    kb.fit(structure=True)
    kb.load(Day=pd.DataFrame({"id": ["new"]}))
    return kb


def test_every_verb_refuses_it_and_no_other_action(days, tmp_path):
    do, cases = {"do": "Day[new].wet=true"}, pd.DataFrame({"Day[new].late": [True]})

    def questions(name):
        goal = f"Day[new].{name}"
        return (
            lambda: days.query(goal, **do),
            lambda: days.joint(goal, "Day[new].wet", **do),
            lambda: days.mpe(goal, **do),
            lambda: days.explain(goal, **do),
            lambda: days.batch(cases, goal, **do),
            lambda: days.ask(f"?- Day.{name}(new).", **do),
            lambda: days.why(f"{goal}=true", **do),
            lambda: days.sensitivity(f"{goal}=true", **do),
            lambda: days.report(f"{goal}=true", **do),
            lambda: days.importance(f"{goal}=true", among="Day[new].wet"),
            lambda: days.importance(f"{goal}=true"),
        )

    others = (
        lambda: days.query(**do),
        lambda: days.mpe(**do),
        lambda: days.sample(**do),
        lambda: days.voi("Day[new].rain", **do),
        lambda: days.query("Day[new].late", then="Day[new].rain=true", **do),
    )
    for ask in (*questions("rain"), *others):
        with pytest.raises(PrmkbError, match=f"{RESTS} '(wet->rain|rain->wet)'"):
            ask()
    for ask in questions("late"):
        assert ask() is not None
    assert RESTS in days.report("Day[new].rain=true").html
    assert days.query("Day[1].rain", **do).probs.max() == 1
    assert days.query("Day[new].rain", do=[do["do"], "Day[new].rain=true"]).probs[1] == 1


@pytest.mark.parametrize(
    "option", [{"require": "rain->wet"}, {"forbid": "wet -> Day.rain"}, {"forbid": "*->rain"}]
)
@pytest.mark.slow
def test_the_user_can_settle_it(days, option):
    assert not undecided(fitted := days.fit(structure=True, **option)) and arcs(fitted) == {"rain > wet"}
    assert days.query("Day[new].rain", do="Day[new].wet=true").probs[1] == pytest.approx(
        WET.rain.mean(), abs=0.002
    )
    assert days.query("Day[new].wet", do="Day[new].rain=true").probs[1] == pytest.approx(
        WET.wet[WET.rain].mean(), abs=0.005
    )
    assert days.evaluate("Day.wet").auc > 0.7


@pytest.mark.slow
def test_the_refusal_outlasts_a_fit_a_new_load_and_an_export(days, tmp_path):
    question = "Day[new].rain", "--do", "Day[new].wet=true"
    days.fit()
    days.export(folder := tmp_path / "out")
    succeed("load", copy := tmp_path / "copy.duckdb", folder)
    succeed("fit", copy, "--structure")
    succeed("export", copy, again := tmp_path / "again")
    for kb in (tmp_path / "days.duckdb", folder, copy, again):
        assert RESTS in run("query", kb, *question).err
    with pytest.warns(PrmkbWarning) as caught:
        days.export(tmp_path / "days.bif")
    assert "left the direction of" in str(caught[0].message)

    (arc,) = days.fit(structure=True).arcs
    assert "cycle" in run("fit", copy, "--structure", "--require", f"{arc.child}->{arc.parent}").err
    succeed("fit", copy, "--structure", "--require", f"{arc.parent}->{arc.child}")
    succeed("query", copy, *question)

    (model,), kb = folder.glob("*.o3prm"), prmkb.open(folder)
    with pytest.raises(PrmkbError, match=RESTS):
        kb.query(question[0], do=question[2])
    model.write_text("".join(line for line in model.read_text().splitlines(True) if "undecided" not in line))
    kb.load(model)
    assert kb.query(question[0], do=question[2]).exact


@pytest.mark.slow
def test_the_arcs_of_an_earlier_format_are_all_open(tmp_path):
    kb = unpacked(3, "searched", tmp_path)
    with pytest.raises(PrmkbError, match=f"{RESTS} 'umbrella->rain'"):
        kb.query("days[new].rain", do="days[new].umbrella=yes")
    assert kb.evaluate("days.rain").auc > 0.8
    kb.fit(structure=True, require="rain->umbrella")
    found = kb.query("days[new].rain", do="days[new].umbrella=yes")
    assert found["days[new].rain"]["yes"] == pytest.approx(21 / 62)


@pytest.mark.slow
def test_a_search_for_a_target_takes_no_symptom_for_a_cause(tmp_path):
    kb, fitted = learned(tmp_path, drawn({"t": "", "a": "t", "b": "t"}), target="t")
    assert arcs(fitted) == {"a > t", "b > t"} and undecided(fitted) == {"at", "bt"}
    with pytest.raises(PrmkbError, match=RESTS):
        kb.importance("t=true")
    kb, fitted = learned(tmp_path, drawn({"a": "", "b": "", "t": "ab"}), target="t")
    assert arcs(fitted) == {"a > t", "b > t"} and not undecided(fitted)
    assert len(kb.importance("t=true")) == 2


@pytest.mark.slow
def test_a_required_arc_settles_those_that_follow_from_it(tmp_path):
    frame = drawn({"a": "", "b": "a", "c": "b", "d": ""})[[*"dcba"]]
    assert not undecided(fitted := learned(tmp_path, frame, require="a->b")[1]) and arcs(fitted) == {
        "a > b",
        "b > c",
    }
    assert undecided(learned(tmp_path, frame, require="b->c")[1]) == {"ab"}
    for options in ({}, {"target": "a"}, {"max_parents": 0}, {"forbid": "*->*"}):
        assert "d > c" in arcs(learned(tmp_path, frame, require="d->c", **options)[1])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"require": ["a->b", "b->a"]}, "close a cycle"),
        ({"require": "a->a"}, "names no arc"),
        ({"require": "a->b", "forbid": "N.a->b"}, "both required and forbidden"),
        ({"require": "*->b"}, r"takes no \*"),
        ({"require": "a->e"}, "names no attribute"),
        ({"require": "a"}, "takes an arc"),
        ({"require": "a->b", "only": "a"}, "holds it fixed"),
    ],
)
def test_an_arc_that_cannot_be_required_is_refused(tmp_path, options, cause):
    with pytest.raises(PrmkbError, match=cause):
        learned(tmp_path, drawn({"a": "", "b": "a"}, 50), **options)


@pytest.mark.parametrize("each", [1, 8])
@pytest.mark.slow
def test_across_instances_the_data_tells_only_where_many_share_one(tmp_path, each):
    rng = np.random.default_rng(0)
    wet, farm = rng.random(200) < 0.5, np.arange(200).repeat(each)
    model = f"class Farm {{ {unknown(['wet'])} }} class Tree {{ Farm farm; {unknown(['sick'])} }}"
    kb = base(
        tmp_path,
        model,
        Farm=table(wet=wet),
        Tree=table(farm=farm, sick=wet[farm] ^ (rng.random(len(farm)) < 0.2)),
    )
    (arc,) = kb.fit(structure=True).arcs
    assert arc.undecided == (each == 1)
    actions = [("Tree[0].sick", "Farm[0].wet=true"), ("Farm[0].wet", "Tree[0].sick=true")]
    for options in ({"target": "Farm.wet"}, {"target": "Tree.sick"}):
        assert kb.fit(structure=True, **options).arcs
        kb.export(tmp_path / "out")
        for loaded, (goal, do) in itertools.product((kb, prmkb.open(tmp_path / "out")), actions):
            with pytest.raises(PrmkbError, match=f"{RESTS}|reads Tree.sick as given"):
                loaded.query(goal, do=do)
    for required in ("farm.wet->sick", "Farm.wet->Tree.sick", "Tree_farm.sick->Farm.wet"):
        kb.fit(structure=True, require=required)
        assert all(kb.query(goal, do=do).exact for goal, do in actions)


@pytest.mark.slow
def test_time_decides_an_arc_from_the_step_before(tmp_path):
    rng = np.random.default_rng(0)
    rain = rng.random((30, 20)) < 0.4
    plot, time = np.indices(rain.shape).reshape(2, -1)
    wet = np.roll(rain, 1, axis=1) ^ (rng.random((30, 20)) < 0.1)
    model = f"class Plot {{ boolean rain dependson prev.rain {{ ? }} initially {{ ? }}; {unknown(['wet'])} }}"
    kb = base(
        tmp_path,
        model,
        Plot=pd.DataFrame({"id": plot, "time": time, "rain": rain.ravel(), "wet": wet.ravel()}),
    )
    assert not undecided(kb.fit(structure=True, target="wet"))
    assert kb.query("Plot[0].wet@21", do="Plot[0].rain@20=true").probs[1] > 0.8


@pytest.mark.slow
def test_a_target_of_which_the_data_says_nothing_is_refused_and_the_arcs_stay(days):
    days.observe(retract="Day.late")
    with pytest.raises(PrmkbError, match="says nothing of what predicts late"):
        days.fit(structure=True, target="late")
    assert list(days.sql("SELECT sum(len(parents)) FROM attributes")) == [(1,)]


@pytest.mark.slow
def test_a_weak_cause_that_the_score_turns_into_an_effect_is_not_decided():
    (kb := prmkb.open()).draft(ROOT / "fixtures/couriers/raw")
    found = {(arc.parent, arc.child): arc.undecided for arc in kb.fit(structure=True).arcs}
    assert found["late", "deliveries.rain"] and not found["shift", "deliveries.late"]
