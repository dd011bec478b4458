"""The steps that a question means, and the evidence that each sees, on random temporal models."""

import re

import pytest

import prmkb
from prmkb.inference.settings import Strategy
from tests.bases import from_case
from tests.generator.cases import random_case
from tests.generator.skeletons import LAST
from tests.generator.writing import write_model
from tests.oracle.comparison import cells, close, close_in_logs
from tests.oracle.description import last_step, step_of, up_to
from tests.oracle.elimination import log_best, log_weight
from tests.oracle.truth import over_time

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

FEATURES = [{}, {"factors": True}, {"repeats": True}, {"repeats": True, "factors": True}, {"counting": True}]

# The options of a query, and the steps that they mean.
QUESTIONS = {
    "latest": ({}, [LAST]),
    "prediction": ({"at": "+2"}, [LAST + 2]),
    "hindsight": ({"at": 1}, [1]),
    "range": ({"at": "0..+1"}, range(LAST + 2)),
    "filtering": ({"at": "1..3", "filter": True}, range(1, 4)),
    "backtest": ({"at": "1..3", "until": 2}, range(1, 4)),
}
WAYS = [
    {},
    {"strategy": Strategy(time="plates", steps=1)},
    {"strategy": Strategy(time="chains", steps=3)},
    {"strategy": Strategy(time="windows", steps=2), "method": "sve", "engine": "numpy"},
]


@pytest.fixture(scope="module", params=range(10))
def case(request):
    return random_case(request.param, time=True, zeros=True, soft=True, **FEATURES[request.param % 5])


@pytest.fixture(scope="module")
def kb(case, tmp_path_factory):
    with from_case(tmp_path_factory.mktemp("temporal"), case) as kb:
        yield kb


def is_named(name, target):
    """Say whether a target such as `Leaf.a0`, `Leaf[3].a0` or `Leaf[3].a0@2` takes in a variable."""
    timeless = name.partition("@")[0]
    return target in (name, timeless, re.sub(r"\[.*\]", "", timeless))


def check_query(kb, case, steps, *targets, **options):
    result, filter = kb.query(*targets, **case.options, **options), options.get("filter", False)
    findings = up_to(case.truth.given, options.get("until"))
    expected, log_evidence = over_time(case.ground, findings, steps, filter)
    named = [name for name in expected if not targets or any(is_named(name, one) for one in targets)]
    assert cells(result) == close(cells({name: expected[name] for name in named}))
    assert result.exact
    assert result.log_evidence == (None if targets else close_in_logs(log_evidence))


@pytest.mark.parametrize("question", QUESTIONS)
def test_all_marginals_and_the_weight_of_the_evidence(case, kb, question):
    options, steps = QUESTIONS[question]
    for way in WAYS:
        check_query(kb, case, steps, **options, **way)


def test_one_member_alone(case, kb):
    member = next(one for one in reversed(case.model.instances) if 1 in one.life and 3 in one.life)
    targets = [case.model.name(member, attribute) for attribute in member.of.all("types")]

    check_query(kb, case, range(1, 4), *targets, at="1..3", filter=case.seed % 2 == 0)


def test_targets_may_carry_their_own_steps(case, kb):
    steps = [0, 2, LAST + 1]
    targets = [[name for name in case.labels if step_of(name) == step][-1] for step in steps]

    check_query(kb, case, steps, *targets)


@pytest.mark.parametrize("options", [{"at": LAST + 2}, {"at": 3, "until": 1}], ids=str)
def test_mpe_is_a_most_probable_trajectory(case, kb, options):
    mpe, findings = kb.mpe(**case.options, **options), up_to(case.truth.given, options.get("until"))

    truth = case.truth.but(given=findings, horizon=max(options["at"], last_step(findings)))
    world = {name: case.labels[name].index(label) for name, label in mpe.states.items()}
    assert set(world) == set(truth.labels)
    assert [mpe.log_probability, log_weight(truth.factors, world)] == close_in_logs(
        [log_best(truth.factors)] * 2
    )


def test_explain_shows_the_interface_and_the_cost_of_a_step(case, kb):
    plan = kb.explain(at="0..4")

    assert (plan.method, plan.time.first_step, plan.time.last_step) == ("ldjt", 0, 4)
    assert plan.time.interface and plan.time.groups and plan.time.step_operations


def test_without_findings_time_stands_at_step_zero(case, tmp_path):
    result = prmkb.open(write_model(case.model, tmp_path / "model")).query(at="0..+2")

    expected, log_evidence = over_time(case.ground, {}, range(3))
    assert cells(result) == close(cells(expected))
    assert result.log_evidence == close_in_logs(log_evidence)
