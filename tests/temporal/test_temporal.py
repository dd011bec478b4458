"""Seeded random temporal models against their unrolling."""

import re

import pytest

import prmkb
from prmkb.inference.settings import Strategy
from tests.oracle.comparison import cells, close
from tests.oracle.elimination import log_best, log_weight
from tests.oracle.temporal.cases import random_temporal_case
from tests.oracle.temporal.description import last_step, step_of, up_to
from tests.oracle.temporal.writing import finding_texts, write_findings, write_temporal_model

# The fleets are chosen to differ in their links, lives, static attributes and parfactors.
SEEDS = {"coupled": range(4), "fleet": (0, 3, 4, 7, 10, 15), "hub": range(3)}
SQL_CASES = [("coupled", 1), ("fleet", 0), ("hub", 0)]

# The options of a query, and the steps that they mean. The last finding is at step 4.
QUESTIONS = {
    "latest": ({}, [4]),
    "prediction": ({"at": "+2"}, [6]),
    "hindsight": ({"at": 1}, [1]),
    "range": ({"at": "0..+1"}, range(6)),
    "filtering": ({"at": "1..3", "filter": True}, range(1, 4)),
    "backtest": ({"at": "1..3", "until": 2}, range(1, 4)),
}


def load(kb, case, folder):
    kb.load(write_temporal_model(case.model, folder / "model"))
    kb.observe(*write_findings(case.stored, case.unrolled.labels, folder / "later"))


@pytest.fixture(
    scope="module",
    params=[(family, seed) for family, seeds in SEEDS.items() for seed in seeds],
    ids=lambda param: f"{param[0]}-{param[1]}",
)
def case(request):
    return random_temporal_case(*request.param)


@pytest.fixture(scope="module")
def kb(case, tmp_path_factory):
    with prmkb.open(None) as kb:
        load(kb, case, tmp_path_factory.mktemp("temporal"))
        yield kb


def is_named(name, target):
    """Say whether a target such as `Leaf.a0`, `Leaf[3].a0` or `Leaf[3].a0@2` takes in a variable."""
    timeless = name.partition("@")[0]
    return target in (name, timeless, re.sub(r"\[.*\]", "", timeless))


def check_query(kb, case, steps, *targets, given=None, **options):
    unrolled, filter = case.unrolled, options.get("filter", False)
    result = kb.query(*targets, given=finding_texts(given or {}, unrolled.labels), **options)

    findings = up_to(case.stored | (given or {}), options.get("until"))
    expected = unrolled.marginals(findings, steps, filter)
    named = [name for name in expected if not targets or any(is_named(name, one) for one in targets)]
    assert cells(result) == close(cells({name: expected[name] for name in named}))
    assert result.exact
    if targets and not options.get("log_evidence"):
        assert result.log_evidence is None
    else:
        used = up_to(findings, steps[-1]) if filter else findings
        assert result.log_evidence == close(unrolled.log_evidence(used))


def check_mpe(kb, case, given=None, **options):
    labels = case.unrolled.labels
    mpe = kb.mpe(given=finding_texts(given or {}, labels), **options)

    findings = up_to(case.stored | (given or {}), options.get("until"))
    horizon = max(options.get("at", 0), last_step(findings))
    factors = case.unrolled.factors(findings, horizon)
    best = log_best(factors)
    assert set(mpe.states) == {name for name in labels if (step_of(name) or 0) <= horizon}
    assert mpe.log_probability == close(best)
    assert log_weight(factors, {name: labels[name].index(mpe.states[name]) for name in mpe.states}) == close(
        best
    )


@pytest.mark.parametrize("question", QUESTIONS)
def test_all_marginals_and_the_weight_of_the_evidence(case, kb, question):
    options, steps = QUESTIONS[question]

    check_query(kb, case, steps, **options)


def test_given_findings_override_and_extend_the_stored_ones(case, kb):
    check_query(kb, case, range(3, 6), given=case.given, at="3..5")


def test_the_first_class_alone(case, kb):
    """In the hub family this is the hub, without its leaves."""
    class_ = case.model.classes[0]
    targets = [f"{class_.name}.{attribute}" for attribute in class_.types]

    check_query(kb, case, range(6), *targets, at="0..5", log_evidence=True)


def test_one_member_alone(case, kb):
    member = next(one for one in reversed(case.model.instances) if 1 in one.life and 3 in one.life)
    targets = [case.model.name(member, attribute) for attribute in member.of.types]

    check_query(kb, case, range(1, 4), *targets, at="1..3", filter=len(case.stored) % 2 == 0)


def test_targets_may_carry_their_own_steps(case, kb):
    targets = [[name for name in case.unrolled.labels if step_of(name) == step][-1] for step in (0, 3, 5)]

    check_query(kb, case, [0, 3, 5], *targets)


def test_mpe_is_a_most_probable_trajectory(case, kb):
    variants = [{}, {"at": 6, "given": case.given}, {"at": 3, "until": 2}]

    check_mpe(kb, case, **variants[len(case.stored) % len(variants)])


def test_short_windows_and_blocks_give_the_same(case, kb):
    """Models as small as these would otherwise fit one window or one block."""
    strategy = Strategy(time="plates" if len(case.stored) % 3 else "windows", steps=1 + len(case.stored) % 2)

    check_query(kb, case, range(1, 6), at="1..+1", method="sve", engine="numpy", strategy=strategy)
    check_mpe(kb, case, strategy=strategy)


def test_explain_shows_the_interface_and_the_cost_of_a_step(case, kb):
    plan = kb.explain(at="0..4")

    assert (plan.method, plan.time.first_step, plan.time.last_step) == ("ldjt", 0, 4)
    assert plan.time.interface and plan.time.groups and plan.time.step_operations


@pytest.mark.parametrize(("family", "seed"), SQL_CASES)
def test_the_sql_engine(family, seed, tmp_path):
    case = random_temporal_case(family, seed)
    with prmkb.open(None) as kb:
        load(kb, case, tmp_path)

        check_query(kb, case, range(3, 6), at="3..+1", engine="sql")
        check_query(kb, case, [2], at=2, filter=True, engine="sql")
        check_mpe(kb, case, engine="sql")


@pytest.mark.parametrize("family", SEEDS)
def test_without_findings_time_stands_at_step_zero(family, tmp_path):
    case = random_temporal_case(family, seed=1)
    with prmkb.open(None) as kb:
        kb.load(write_temporal_model(case.model, tmp_path / "model"))
        result = kb.query(at="0..+2")

    assert cells(result) == close(cells(case.unrolled.marginals({}, range(3))))
    assert result.log_evidence == close(case.unrolled.log_evidence({}))
