"""`why`, `sensitivity`, `importance` and `voi` on models whose answers can be worked out by hand."""

import math

import numpy as np
import pytest
from pytest import approx

from prmkb import PrmkbError
from prmkb.tasks import goals
from tests.bases import from_files, from_network, grid, records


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
