"""`decide`, and the questions that follow its policies, on models that can be worked out by hand."""

from itertools import count

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import prmkb
from prmkb import PrmkbError, PrmkbWarning, TooWideError
from prmkb.causal import policies as solver
from tests.bases import from_case, from_files, records
from tests.crossed.test_explaining import policies_of
from tests.generator.cases import random_case


def test_too_many_joint_policies_are_refused_or_improved_one_at_a_time(tmp_path, monkeypatch):
    """The second decision must not know the first, and both must bear on one utility."""
    cases = (random_case(seed, decisions=True) for seed in count())
    case = next(each for each in cases if is_circle(each.model.classes[-1]))
    kb = from_case(tmp_path, case)
    monkeypatch.setattr(solver, "MAX_ENUMERATED", 2)
    with pytest.raises(TooWideError, match="cannot be found exactly"):
        kb.decide(**case.options)
    rough = kb.decide(approximate=True, **case.options)
    worth, best = (case.truth.expected_utility(each)[0] for each in (policies_of(case, rough), None))
    assert not rough.exact and rough.expected_utility == approx(worth) and worth <= best + 1e-9

    followed = kb.query(rough.policies[0]["decision"], approximate=True, **case.options)
    assert followed.widest_margin >= 0.5 and not followed.converged


def is_circle(plan):
    return not plan.definitions["second"].parents and "both" in plan.utilities


PUMPS = """class Pump {
  param real price default 200;
  boolean broken { [0.9, 0.1] };
  boolean alarm dependson broken { false: 0.95, 0.05; true: 0.2, 0.8; };
  decision boolean replace dependson alarm;
  boolean works dependson replace, broken { *, *: 0, 1; false, true: 1, 0; };
  utility cost dependson replace, works { false, false: -900; false, true: 0; true, *: "-price"; };
}"""


@pytest.fixture(scope="module")
def pumps(tmp_path_factory):
    return from_files(tmp_path_factory.mktemp("pumps"), PUMPS, Pump="id,price,alarm 1,,true 2,700, 3,,")


@pytest.mark.slow
def test_each_instance_has_its_own_policy_and_utilities_add_up(pumps, tmp_path):
    decisions = pumps.decide()
    assert decisions.expected_utility == approx(-200 - 90 - (0.125 * 200 + 0.02 * 900))
    assert [row[1:3] for row in decisions.rows() if row[0] != "Pump[3].replace"] == [
        ("Pump[1].alarm=true", "true"),
        ("Pump[2].alarm=false", "false"),
        ("Pump[2].alarm=true", "false"),
    ]
    pumps.export(tmp_path / "again")
    with pytest.warns(PrmkbWarning, match="in GeNIe|holds no evidence"):
        pumps.export(tmp_path / "ground.xdsl")
    assert prmkb.open(tmp_path / "again").decide().policies == decisions.policies
    assert (
        prmkb.open(tmp_path / "ground.xdsl").decide(given="Pump[1].alarm=true").policies == decisions.policies
    )
    with pytest.raises(PrmkbError, match="BIF cannot hold decisions"):
        pumps.export(tmp_path / "ground.bif")


def test_a_finding_or_an_action_replaces_a_policy(pumps):
    for option in ("given", "do"):
        assert pumps.decide(**{option: "Pump.replace=false"}).expected_utility == approx(-900 * (0.64 + 0.2))
        assert pumps.query("Pump[3].alarm", **{option: "Pump[3].replace=true"}).probs[1] == approx(0.125)
    with pytest.raises(
        PrmkbError, match=r"finding on Pump\[3\].works, after the open decision Pump\[3\].replace"
    ):
        pumps.decide(given="Pump[3].works=true")
    assert pumps.query("Pump[3].broken", given=["Pump[3].works=true", "Pump[3].replace=false"]).probs[1] == 0


def test_policies_change_with_the_evidence_in_why_importance_and_batch(pumps):
    (reason,) = records(pumps.why("Pump[1].works=true"))
    assert (reason["without"], reason["weight"]) == (approx(0.98), None)
    (action,) = records(pumps.importance("Pump[2].works=true", "Pump[2].broken=true"))
    assert (action["if_so"], action["if_not"]) == approx((1, 1))
    table = pd.DataFrame({"Pump[2].broken": ["true", None, "true"], "Pump[2].replace": [None, None, "false"]})
    rows = records(pumps.batch(table, "Pump[2].works", best=True))
    assert [row["Pump[2].works=true"] for row in rows] == approx([1, 0.9, 0])
    assert [row["best_Pump[2].works"] for row in rows] == ["true", "true", "false"]


def test_fit_leaves_decisions_and_utilities_alone(pumps):
    assert set(pumps.fit(dry_run=True, iterations=1).tables) == {"broken", "alarm"}


def test_decisions_over_time_are_those_of_backward_induction(tmp_path):
    text = """class M {
      boolean worn dependson prev.worn, prev.fix { *, *: 0.7, 0.3; true, false: 0, 1; }
        initially { [0.5, 0.5] };
      decision boolean fix dependson worn;
      utility cost dependson worn, fix { false, false: 0; true, false: -4; false, true: -5; true, true: -9; };
    }"""
    decisions, value, rules = from_files(tmp_path, text, M="id 1").decide(at=11), np.zeros(2), []
    for _ in range(12):
        fresh = value @ [0.7, 0.3]
        q = np.array([[fresh, fresh - 5], [value[1] - 4, fresh - 9]])
        value, rules = q.max(axis=1), [*(["false", "true"][k] for k in q.argmax(axis=1)), *rules]
    assert decisions.expected_utility == approx(value.mean())
    assert [rule["state"] for rule in decisions.policies] == rules and "true" in rules


@pytest.mark.parametrize(
    ("member", "words"),
    [
        ("utility u dependson a { ? };", "needs a table of numbers"),
        ("utility u dependson a { [1, 2, 3] };", "needs 2 values"),
        ('utility u dependson a { [1, "1/0"] };', "must be finite"),
        ("utility u { [1] }; boolean b dependson u { [0.5, 0.5] };", "nothing can depend"),
        ("decision boolean d { [0.5, 0.5] };", "expected ';' or 'dependson'"),
    ],
)
def test_a_wrong_declaration_is_refused(tmp_path, member, words):
    with pytest.raises(PrmkbError, match=words):
        from_files(tmp_path, f"class N {{ boolean a {{ [0.5, 0.5] }}; {member} }}")


def test_a_declared_type_wins_over_the_new_words(tmp_path):
    text = """type utility labels(low, high); type decision labels(no, yes);
      class N { utility u { [0.5, 0.5] }; decision d dependson u { [0.9, 0.1, 0.1, 0.9] };
      decision decision e; }"""
    assert list(from_files(tmp_path, text, N="id 1").query()["N[1].d"].values()) == [0.5, 0.5]


def test_why_finds_what_bears_on_a_goal_only_through_a_policy(tmp_path):
    model = """class Roof { boolean leaks { [0.9, 0.1] }; decision boolean mend;
      boolean drips dependson leaks { false: 0.99, 0.01; true: 0.1, 0.9; };
      utility cost dependson mend, leaks { false, false: 0; false, true: -10; true, *: -3; }; }"""
    (row,) = records(from_files(tmp_path, model).why("mend=true", given="drips=true"))
    assert row == {"finding": "drips=true", "without": 0, "weight": None, "expected": approx(0.099)}


def test_a_candidate_after_the_last_utility_is_refused(tmp_path):
    model = """class Day { boolean wet dependson prev.wet { [0.8, 0.3, 0.2, 0.7] } initially { [0.5, 0.5] };
      decision boolean coat; utility ease dependson coat, wet { [1, 0, 0, 1] }; }"""
    with pytest.raises(PrmkbError, match="step 3"):
        from_files(tmp_path, model, Day="id a").voi(among="Day.wet@3", at=1)
