"""`why`, `sensitivity`, `importance` and `voi` against enumeration and finite differences."""

import math
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from prmkb import PrmkbError
from prmkb.tasks import goals
from tests.acting.conftest import records
from tests.bases import from_files, from_network, grid
from tests.oracle import acting as oracle

GOAL = [("v4", 1)]


def log_odds(p):
    return math.log(p / (1 - p))


def test_why_leaves_out_each_finding(case):
    found = case.worlds()
    rows = records(reasons := case.kb.why(f"{case.name('v4')}=s1", **case.options))
    now, everything = oracle.value(found, GOAL), records(case.kb.why(**case.options))
    assert reasons.goal.value == approx(now, abs=1e-12)
    weights = [math.inf if row["weight"] is None else abs(row["weight"]) for row in rows]
    assert weights == approx(sorted(weights, reverse=True))
    for side, word in (("given", ""), ("then", "then ")):
        for name in (stated := getattr(case, side)):
            rest = case.worlds(**{side: {other: each for other, each in stated.items() if other != name}})
            without, expected = oracle.value(rest, GOAL), oracle.total(found) / oracle.total(rest)
            ours, (listed,) = (
                [r for r in each if r["finding"].startswith(word + case.name(name))]
                for each in (rows, everything)
            )
            assert listed["expected"] == approx(expected)
            assert ours or without == approx(now)
            for row in ours:
                assert (row["without"], row["expected"]) == approx((without, expected), abs=1e-12)
                if min(now, without) > 1e-12 and max(now, without) < 1 - 1e-12:
                    assert row["weight"] == approx(log_odds(now) - log_odds(without), abs=1e-9)
                else:
                    assert row["weight"] == (0 if without == approx(now) else None)


def test_importance_forces_each_candidate(case):
    among = [f"{case.name(name)}=s0" for name in case.model]
    rows = {
        row["variable"]: row
        for row in records(case.kb.importance(f"{case.name('v4')}=s1", among, **case.options))
    }
    now = oracle.value(found := case.worlds(), GOAL)
    for name, node in case.model.items():
        forced = [case.worlds(do=case.do | {name: state}) for state in (0, 1)]
        if_so, if_not = (oracle.value(each, GOAL) if each else None for each in forced)
        row = rows[case.name(name)]
        assert [row["if_so"], row["if_not"]] == approx(
            [if_so, if_not if node.states == 2 else None], abs=1e-12
        )
        if node.states == 2 and now and if_not and if_so is not None:
            share = oracle.value(found, [(name, 0)])
            expected = [
                if_so - now,
                if_so - if_not,
                if_so / now,
                now / if_not,
                (if_so - if_not) * share / now,
            ]
            assert [row[key] for key in ("change", "birnbaum", "raw", "rrw", "criticality")] == approx(
                expected, abs=1e-9
            )


def nudged(model, row, step):
    node = model[row["attribute"]]
    table = [rows.copy() for rows in node.table] if node.kind == "noisy" else node.table.copy()
    states = [label and int(label[1]) for label in row["parent_states"]]
    if node.kind == "noisy":
        cause = next((k for k, state in enumerate(states) if state is not None), -1)
        probs = table[cause][states[cause] or 0]
    else:
        probs = table[tuple(states)]
    own = np.arange(node.states) == int(row["state"][1])
    rest = probs * ~own if (probs * ~own).any() else 1.0 * ~own
    probs += step * (own - rest / rest.sum())
    return model | {row["attribute"]: replace(node, table=table)}


def test_sensitivity_is_the_slope(case):
    rows = [
        r
        for r in records(case.kb.sensitivity(f"{case.name('v4')}=s1", **case.options))
        if r["class"] == f"M{case.number}"
    ]
    now = oracle.value(case.worlds(), GOAL)
    assert len(rows) == sum(
        sum(map(np.size, node.table)) for node in case.model.values() if node.kind != "exists"
    )
    # At a zero, the coupling of two worlds has a kink.
    for row in rows[:3] + rows[3::7] if not (case.do and case.number % 2) else ():
        step = 1e-7 if row["probability"] < 0.5 else -1e-7
        slope = (oracle.value(case.worlds(model=nudged(case.model, row, step)), GOAL) - now) / step
        assert row["derivative"] == approx(slope, abs=2e-5, rel=1e-4)


def test_voi_is_the_mutual_information(case):
    found = case.worlds()
    bits = dict(case.kb.voi(case.name("v4"), **case.options))
    for name in case.model.keys() - {"v4"}:
        both, own, other = (oracle.joint(found, names) for names in ([name, "v4"], [name], ["v4"]))
        z = oracle.total(found)
        expected = sum(w / z * math.log2(w * z / own[x,] / other[t,]) for (x, t), w in both.items())
        assert bits.get(case.name(name), 0) == approx(expected, abs=1e-12)
        assert case.name(name) in bits or len(own) == 1


def test_a_class_stands_for_an_expected_number(datacenter):
    def number(**options):
        return sum(each["up"] for each in datacenter.query("Server.state", **options).values())

    now = number()
    for row in records(datacenter.why("Server.state=up"))[::3]:
        without = number(ignore=row["finding"].partition("=")[0])
        assert (row["without"], row["weight"]) == approx((without, now - without), abs=1e-11)
    for row in records(datacenter.importance("Server.state=up", ["Rack.dark=false", "Server[4].state=up"])):
        assert row["change"] == approx(number(do=f"{row['variable']}={row['state']}") - now, abs=1e-11)


PUMPS = """class Well { param real sand default %r; boolean dry { ["1 - sand^2", "sand^2"] }; }
class Pump { Well well; param real wear default %r;
  boolean stops dependson well.dry {
    false: "exp(-wear * well.sand)", "1 - exp(-wear * well.sand)"; true: 0.2, 0.8; };
}"""


def test_a_parameter_rises_in_all_instances_at_once(tmp_path):
    def stopped(sand, wear):
        wells, pumps = [0.3 + sand, 0.5 + sand], [(0, 0.4 + wear), (0, 0.9 + wear), (1, 0.4 + wear)]
        return sum(
            wells[w] ** 2 * 0.8 + (1 - wells[w] ** 2) * -math.expm1(-own * wells[w]) for w, own in pumps
        )

    kb = from_files(
        tmp_path, PUMPS % (0.3, 0.4), Well="id,sand a, b,0.5 c,", Pump="id,well,wear 1,a, 2,a,0.9 3,b,"
    )
    rows = records(kb.sensitivity("Pump.stops=true"))
    slopes = {(row["class"], row["parameter"]): row["derivative"] for row in rows if row["parameter"]}
    assert slopes["Well", "sand"] == approx((stopped(1e-6, 0) - stopped(-1e-6, 0)) / 2e-6)
    assert slopes["Pump", "wear"] == approx((stopped(0, 1e-6) - stopped(0, -1e-6)) / 2e-6)
    assert {"sand": 0.5} in [row["parameters"] for row in rows]
    changes = {row["variable"]: row["change"] for row in records(kb.importance("Pump[3].stops=true"))}
    assert list(changes) == ["Well[b].dry"]


def test_tiny_probabilities_keep_their_digits(tmp_path):
    rare = (["no", "yes"], [], [(1 - 1e-60, 1e-60)])
    network = {"a": rare, "b": rare, "both": (["no", "yes"], ["a", "b"], [(1, 0), (1, 0), (1, 0), (0, 1)])}
    kb = from_network(tmp_path, network)
    first = records(kb.importance("both=yes"))[0]
    assert (first["if_so"], first["raw"], first["criticality"]) == approx((1e-60, 1e60, 1), rel=1e-10, abs=0)
    assert (first["if_not"], first["rrw"]) == (0, None)
    assert list(kb.why("both=yes", given="a=no")) == [
        ("a=no", approx(1e-120, rel=1e-10, abs=0), None, approx(1))
    ]
    slopes = {(r["attribute"], r["state"]): r["derivative"] for r in records(kb.sensitivity("both=yes"))}
    assert slopes["a", "yes"] == approx(1e-60, rel=1e-10, abs=0)


def test_findings_that_keep_a_network_narrow_are_opened_a_few_at_a_time(tmp_path, monkeypatch):
    kb = from_network(tmp_path, grid(5))
    given = {f"g{k}": "on" for k in range(25) if k not in (0, 6, 7, 12, 18)}
    expected, limit = records(kb.why("g12=on", given=given)), {"max_table": 8}
    assert records(kb.why("g12=on", given=given, **limit)) == [approx(row) for row in expected]

    exact = records(kb.importance("g24=on", "g12=off"))[0]
    rough = kb.importance("g24=on", "g12=off", approximate=True, seconds=0.1, **limit)
    assert (
        not rough.exact and abs(records(rough)[0]["if_so"] - exact["if_so"]) < 2 * records(rough)[0]["margin"]
    )
    best, guess = (
        kb.mpe("g3", "g24", **each) for each in ({}, {"approximate": True, "seconds": 0.1, **limit})
    )
    assert not guess.exact and guess.log_probability == approx(best.log_probability, abs=0.2)
    monkeypatch.setattr(goals, "MAX_QUERIES", 2)
    with pytest.raises(PrmkbError, match="a query of its own"):
        kb.importance("g24=on", "g12=off", approximate=True, **limit)


@pytest.mark.parametrize(
    ("verb", "arguments", "words"),
    [
        ("why", ["Rack[1].dark"], "not a variable with a state"),
        ("why", ["Rack[1].dark=dim"], "dim"),
        ("sensitivity", ["Rack[7].dark=true"], "no Rack with id"),
        ("importance", ["Rack[1].dark=true", "Server.state=up|down"], "a single state"),
        ("voi", ["Rack.dark"], "stands for 3 variables"),
        ("voi", [], "no decisions"),
        ("decide", [], "no decision and no utility"),
    ],
)
def test_a_wrong_question_is_refused(datacenter, verb, arguments, words):
    with pytest.raises(PrmkbError, match=words):
        getattr(datacenter, verb)(*arguments)


WEAR = """class M {
  boolean bad dependson prev.bad { false: 0.9, 0.1; true: 0.2, 0.8; } initially { [0.6, 0.4] };
  boolean loud dependson bad { false: 0.9, 0.1; true: 0.2, 0.8; };
}"""


def test_voi_weighs_a_reading_that_is_still_to_come(tmp_path):
    kb = from_files(tmp_path, WEAR, M="id a b")
    joint = kb.joint("M[a].bad@1", "M[a].loud@4").probs
    bits = (joint * np.log2(joint / joint.sum(axis=0) / joint.sum(axis=1, keepdims=True))).sum()
    assert dict(kb.voi("M[a].bad@1", "M.loud@4")) == approx({"M[a].loud@4": bits, "M[b].loud@4": 0})


def test_after_a_failure_the_cause_whose_repair_helps_most_leads(tmp_path):
    model = "class T { boolean a { [0.99, 0.01] }; boolean b { [0.9, 0.1] }; boolean top = or([a, b]); }"
    rows = records(from_files(tmp_path, model).importance("top=true", given="top=true"))
    assert [(row["variable"], row["change"]) for row in rows] == [("b", 0), ("a", 0)]


def test_an_approximate_action_is_not_refused_for_the_table_of_a_copy(datacenter):
    target, do = "Server[4].state", "Rack[1].dark=false"
    rough = datacenter.query(target, do=do, approximate=True, max_table=4, seconds=0.1)
    assert rough[target]["up"] == approx(datacenter.query(target, do=do)[target]["up"], abs=0.05)
