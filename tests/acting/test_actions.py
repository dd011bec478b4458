"""`--do`, `--then` and `--ignore` under each verb, and `mpe` of some variables, against enumeration."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from prmkb import ImpossibleEvidenceError, PrmkbError
from prmkb.tasks import mpe
from tests.acting.conftest import records
from tests.bases import from_files
from tests.oracle import acting as oracle
from tests.oracle.acting import Node


def test_marginals_and_a_joint_are_those_of_the_model_written_out_twice(case):
    found, names = case.worlds(), list(case.model)
    result = case.kb.query(*map(case.name, names), log_evidence=True, **case.options)
    assert result.log_evidence == approx(math.log(oracle.total(found)), abs=1e-9)
    for name, node in case.model.items():
        expected = [oracle.value(found, [(name, state)]) for state in range(node.states)]
        assert list(result[case.name(name)].values()) == approx(expected, abs=1e-12)
    table = case.kb.joint(case.name("v5"), case.name("v3"), **case.options)
    for states, weight in oracle.joint(found, ["v5", "v3"]).items():
        assert table.probs[states] == approx(weight / oracle.total(found))


def test_the_best_joint_states_of_some_variables(case):
    names = ["v1", "v3", "v4", "v5"][case.number % 3 :]
    weights = oracle.joint(case.worlds(), names)
    ranked = case.kb.mpe(*map(case.name, names), top=5, **case.options)
    best = case.kb.mpe(*map(case.name, names), **case.options)
    assert [math.exp(each.log_probability) for each in ranked] == approx(sorted(weights.values())[::-1][:5])
    assert best.log_probability == approx(ranked[0].log_probability)
    assert len({tuple(each.states.values()) for each in ranked}) == len(ranked)
    for each in (best, *ranked):
        states = tuple(int(each.states[case.name(name)][1]) for name in names)
        assert weights[states] == approx(math.exp(each.log_probability))


def test_the_best_worlds_combine_across_components_with_any_plan(cases, monkeypatch):
    each = [sorted(np.log(list(oracle.joint(oracle.worlds(c.model), c.model).values())))[::-1] for c in cases]
    expected = [0.0]
    for logs in each:
        expected = sorted((a + b for a in expected for b in logs[:4]), reverse=True)[:4]
    assert [one.log_probability for one in cases[0].kb.mpe(top=4)] == approx(expected)
    monkeypatch.setattr(mpe, "_from_messages", lambda *_: None)
    assert [one.log_probability for one in cases[0].kb.mpe(top=4)] == approx(expected)


def test_samples_and_the_best_world_are_of_the_world_after(datacenter):
    action = {"do": "Rack[1].dark=false"}
    exact = datacenter.query("Server[4].ping", **action)["Server[4].ping"]["true"]
    drawn = datacenter.sample(4000, 1, **action).rows().to_numpy()
    assert Counter(drawn["Rack[1].dark"]) == {"false": 4000}
    assert np.mean(drawn["Server[4].ping"] == "true") == approx(exact, abs=0.015)
    assert set(drawn["Server[10].ping"]) == {"false"}
    states = datacenter.mpe(**action).states
    assert (states["Server[4].ping"], states["Server[10].ping"]) == ("true", "false")


@pytest.mark.parametrize("number", [1, 4, 9])
def test_a_batch_acts_in_each_row_and_gives_its_best_states(cases, number):
    case = cases[number]
    table = pd.DataFrame({case.name("v3"): ["s0", None], case.name("v5"): ["s0", "s0"]})
    rows = records(case.kb.batch(table, case.name("v4"), case.name("v5"), best=True, do=case.options["do"]))
    for row, given in zip(rows, [{"v3": [1, 0, 0]}, {}], strict=True):
        found = case.worlds(given=given, then={})
        weights = oracle.joint(found, ["v4", "v5"])
        assert row[f"{case.name('v5')}=s0"] == approx(oracle.value(found, [("v5", 0)]))
        best = tuple(int(row[f"best_{case.name(name)}"][1]) for name in ("v4", "v5"))
        assert weights[best] == approx(max(weights.values()))


def test_repairing_what_is_healthy_changes_nothing_and_ignoring_forgets(datacenter):
    seen = {"given": "Server[0].state=up"}
    before = datacenter.query("Server[0].ping", "Rack.dark", **seen)
    assert datacenter.query("Server[0].ping", "Rack.dark", do="Server[0].state=up", **seen).probs == approx(
        before.probs
    )
    assert datacenter.query("Site.outage", ignore="Server.ping")["Site[paris].outage"]["true"] == approx(0.01)
    assert datacenter.query("Server[4].ping", ignore="Server.ping", given="Server[4].ping=true").probs[1] == 1
    assert datacenter.explain("Rack[1].dark", do="Rack[1].dark=false").variables == 0


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"do": "Rack[1].dark=true|false"}, PrmkbError, "a single state"),
        ({"do": "Rack[1].dark=true", "then": "Rack[1].dark=false"}, ImpossibleEvidenceError, "contradicts"),
        (
            {"do": "Server.state=down", "then": "Service.available=true"},
            ImpossibleEvidenceError,
            "cannot hold after",
        ),
        ({"ignore": "Rack[9].dark"}, PrmkbError, "no Rack with id"),
    ],
)
def test_what_cannot_be_done_is_refused(datacenter, options, error, words):
    with pytest.raises(error, match=words):
        datacenter.query("Site.outage", **options)


def test_an_action_whose_effects_meet_a_factor_is_refused(tmp_path):
    text = """class N { boolean a { [0.5, 0.5] }; boolean b dependson a { [0.9, 0.2, 0.1, 0.8] }; boolean c;
      boolean d dependson c { [0.7, 0.4, 0.3, 0.6] }; factor alike on b, c { [3, 1, 1, 3] }; }"""
    kb = from_files(tmp_path, text, N="id 1")
    with pytest.raises(PrmkbError, match=r"N\[1\].a cannot be forced.*undirected factor N\[1\].alike"):
        kb.query("N.d", do="N.a=true")
    assert kb.query("N.c", do="N.d=true").probs == approx(kb.query("N.c").probs)


MACHINE = """class M {
  boolean worn dependson prev.worn { false: 0.8, 0.2; true: 0.1, 0.9; } initially { [0.7, 0.3] };
  boolean loud dependson worn { false: 0.9, 0.1; true: 0.3, 0.7; };
}"""


def test_over_time_an_action_names_its_step(tmp_path):
    kb, model = from_files(tmp_path, MACHINE, M="id 1 2"), {}
    for t in range(4):
        later = Node(2, (f"worn@{t - 1}",), np.array([[0.8, 0.2], [0.1, 0.9]]))
        model[f"worn@{t}"] = later if t else Node(2, (), np.array([0.7, 0.3]))
        model[f"loud@{t}"] = Node(2, (f"worn@{t}",), np.array([[0.9, 0.1], [0.3, 0.7]]))
    kb.observe("M[1].loud@0=true", "M[1].loud@1=true", "M[1].loud@2=true")
    given, options = (
        {"loud@0": [0, 1], "loud@1": [0, 1]},
        {"do": "M[1].worn@1=false", "ignore": "M[1].loud@2"},
    )
    with pytest.raises(PrmkbError, match=r"stored later: M\[1\].loud@2"):
        kb.query("M.worn", do="M[1].worn@1=false")

    result = kb.query("M.worn", "M.loud", at="0..3", then="M[1].loud@3=false", **options)
    found = oracle.worlds(model, given, {"worn@1": 0}, {"loud@3": [1, 0]})
    for name in model:
        assert result[f"M[1].{name}"]["true"] == approx(oracle.value(found, [(name, 1)]))
        assert result[f"M[2].{name}"]["true"] == approx(oracle.value(oracle.worlds(model), [(name, 1)]))
    filtered = kb.query("M[1].worn", at="0..2", filter=True, **options)
    assert [each["true"] for each in filtered.values()] == approx([0.75, 0, 0.2])

    seen = oracle.worlds(model, given | {"loud@2": [0, 1]})
    path = kb.mpe("M[1].worn", at="1..3", top=2)
    weights = sorted(oracle.joint(seen, ["worn@1", "worn@2", "worn@3"]).values())
    assert [each.log_probability for each in path] == approx(np.log(weights[:-3:-1]))
    reasons = {row["finding"]: row["without"] for row in records(kb.why("M[1].worn=true", at=3))}
    assert reasons["M[1].loud@2=true"] == approx(oracle.value(oracle.worlds(model, given), [("worn@3", 1)]))
    (repair,) = records(kb.importance("M[1].worn@3=true", among="M[1].worn=false"))
    assert (repair["variable"], repair["if_so"]) == ("M[1].worn@2", approx(0.2))


def test_over_time_each_verb_agrees_with_the_unrolled_model(tmp_path):
    def unrolled(stays=0.9):
        model, wears = {}, np.array([[0.8, 0.2], [1 - stays, stays]])
        for t in range(3):
            model[f"worn@{t}"] = (
                Node(2, (f"worn@{t - 1}",), wears) if t else Node(2, (), np.array([0.7, 0.3]))
            )
            model[f"loud@{t}"] = Node(2, (f"worn@{t}",), np.array([[0.9, 0.1], [0.3, 0.7]]))
        return oracle.worlds(model, {"loud@0": [0, 1]}, {"worn@0": 1})

    kb, found, goal = from_files(tmp_path, MACHINE, M="id 1 2"), unrolled(), [("worn@2", 1)]
    options, now = {"given": "M[1].loud@0=true", "do": "M[1].worn@0=true", "at": 2}, oracle.value(found, goal)
    slopes = records(kb.sensitivity("M[1].worn=true", **options))
    (row,) = [
        r for r in slopes if (r["attribute"], r["parent_states"], r["state"]) == ("worn", ["true"], "true")
    ]
    assert row["derivative"] == approx((oracle.value(unrolled(0.9 + 1e-7), goal) - now) / 1e-7, abs=1e-5)

    both, own, other = (
        oracle.joint(found, names) for names in (["loud@1", "worn@2"], ["loud@1"], ["worn@2"])
    )
    z = oracle.total(found)
    bits = sum(w / z * math.log2(w * z / own[x,] / other[t,]) for (x, t), w in both.items())
    assert dict(kb.voi("M[1].worn", **options))["M[1].loud@1"] == approx(bits)
    assert kb.report("M[1].worn=true", **options).goal.value == approx(now)
    drawn = kb.sample(2000, 1, **options).rows().to_numpy()
    assert np.mean(drawn["M[1].worn@2"] == "true") == approx(now, abs=0.04)
    cases = pd.DataFrame({"M[1].loud@0": ["true"]})
    (answer,) = records(kb.batch(cases, "M[1].worn@2", do=options["do"]))
    assert answer["M[1].worn@2=true"] == approx(now)
