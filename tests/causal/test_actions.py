"""`--do`, `--then` and `--ignore` under each verb, and what they refuse."""

from collections import Counter

import numpy as np
import pytest
from pytest import approx

from prmkb import ImpossibleEvidenceError, PrmkbError
from prmkb.inference.elimination.variable_elimination import Elimination
from tests.bases import from_case, from_files, records
from tests.generator.cases import random_case
from tests.oracle.elimination import log_best_few
from tests.oracle.truth import Truth, flat


@pytest.mark.parametrize("seed", range(3))
def test_the_best_worlds_combine_across_components_with_any_plan(seed, tmp_path, monkeypatch):
    case = random_case(seed, repeats=True, zeros=True)
    kb, truth = from_case(tmp_path, case), case.truth
    logs = [each.log_probability for each in kb.mpe(top=4, **case.options)]
    assert logs == approx(log_best_few(truth.factors, 4))
    monkeypatch.setattr(Elimination, "can_rank", False)
    assert [each.log_probability for each in kb.mpe(top=4, **case.options)] == approx(logs)


def test_samples_and_the_best_world_are_of_the_world_after(datacenter):
    action = {"do": "Rack[1].dark=false"}
    exact = datacenter.query("Server[4].ping", **action)["Server[4].ping"]["true"]
    drawn = datacenter.sample(4000, 1, **action).rows().to_numpy()
    assert Counter(drawn["Rack[1].dark"]) == {"false": 4000}
    assert np.mean(drawn["Server[4].ping"] == "true") == approx(exact, abs=0.015)
    assert set(drawn["Server[10].ping"]) == {"false"}
    states = datacenter.mpe(**action).states
    assert (states["Server[4].ping"], states["Server[10].ping"]) == ("true", "false")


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
    kb, nodes = from_files(tmp_path, MACHINE, M="id 1 2"), {}
    for t in range(4):
        nodes[f"worn@{t}"] = ([f"worn@{t - 1}"], [[0.8, 0.2], [0.1, 0.9]]) if t else ([], [0.7, 0.3])
        nodes[f"loud@{t}"] = [f"worn@{t}"], [[0.9, 0.1], [0.3, 0.7]]
    model = flat(nodes)
    kb.observe("M[1].loud@0=true", "M[1].loud@1=true", "M[1].loud@2=true")
    given, options = (
        {"loud@0": [0, 1], "loud@1": [0, 1]},
        {"do": "M[1].worn@1=false", "ignore": "M[1].loud@2"},
    )
    with pytest.raises(PrmkbError, match=r"stored later: M\[1\].loud@2"):
        kb.query("M.worn", do="M[1].worn@1=false")

    result = kb.query("M.worn", "M.loud", at="0..3", then="M[1].loud@3=false", **options)
    found = Truth(model, given, {"worn@1": 0}, {"loud@3": [1, 0]})
    for name in nodes:
        assert result[f"M[1].{name}"]["true"] == approx(found.marginal(name)[1])
        assert result[f"M[2].{name}"]["true"] == approx(Truth(model).marginal(name)[1])
    filtered = kb.query("M[1].worn", at="0..2", filter=True, **options)
    assert [each["true"] for each in filtered.values()] == approx([0.75, 0, 0.2])

    seen = Truth(model, given | {"loud@2": [0, 1]})
    path = kb.mpe("M[1].worn", at="1..3", top=2)
    weights = np.sort(seen.joint(["worn@1", "worn@2", "worn@3"]), axis=None)
    assert [each.log_probability for each in path] == approx(np.log(weights[:-3:-1]) + seen.log_evidence)
    reasons = {row["finding"]: row["without"] for row in records(kb.why("M[1].worn=true", at=3))}
    assert reasons["M[1].loud@2=true"] == approx(Truth(model, given).marginal("worn@3")[1])
    (repair,) = records(kb.importance("M[1].worn@3=true", among="M[1].worn=false"))
    assert (repair["variable"], repair["if_so"]) == ("M[1].worn@2", approx(0.2))
