"""Histograms through time: against every person written out, and at large sizes against a chain on the
count."""

import os

import numpy as np
import pytest

from prmkb.engine.query import Query
from prmkb.inference.settings import Strategy
from tests.bases import from_files
from tests.oracle.comparison import close
from tests.oracle.elimination import log_best, log_weight
from tests.oracle.temporal.outbreaks import STEPS, random_outbreak, step_of

COUNTED = {"strategy": Strategy(time="histograms")}
LAST = STEPS - 1


def texts(findings):
    return [f"{name}={state}" for name, state in findings.items()]


@pytest.fixture(scope="module", params=range(int(os.environ.get("PRMKB_SEEDS", "8"))))
def town(request, tmp_path_factory):
    town = random_outbreak(request.param)
    with from_files(tmp_path_factory.mktemp("town"), town.text, **town.tables) as town.kb:
        town.kb.observe(*texts(town.findings))
        town.truth = town.solved(STEPS, town.findings)
        yield town


def agree(result, truth):
    for name in result:
        assert list(result[name].values()) == close(truth.marginals[name]), name


def test_hindsight_and_prediction(town):
    result = town.kb.query(at=f"0..{STEPS}", **COUNTED)

    assert set(result) == set(town.sizes)
    agree(result, town.truth)
    assert result.log_evidence == close(town.truth.log_total)
    assert town.kb.explain(**COUNTED).stages[0].stage == "histograms"


def test_filtering_and_those_who_return_unasked(town):
    agree(
        town.kb.query("Person.ill", "Town.level", at=2, filter=True, **COUNTED), town.solved(2, town.findings)
    )
    agree(town.kb.query("Town.cases", "Person[p0].test@1", at=f"0..{STEPS}", **COUNTED), town.truth)


def test_the_best_course(town):
    best, factors = town.kb.mpe(**COUNTED), town.upto(LAST, town.findings)
    found = log_weight(factors, {name: int(state) for name, state in best.states.items()})
    assert [best.log_probability, found] == close([log_best(factors)] * 2)


def test_derivatives_match_finite_differences(town):
    query = Query.of(COUNTED, gradients=True, need_log_z=True, outputs="none")

    def check(pipeline):
        ((_, compiled),) = pipeline.compiled()
        probs = compiled.subproblem.routes[0].template.network.tables.probs
        solution, direction = compiled.run(probs), np.random.default_rng(0).normal(size=len(probs))
        slope = (compiled.run(probs * np.exp(1e-7 * direction)).log_z - solution.log_z) / 1e-7
        assert solution.log_z == close(town.truth.log_total)
        assert np.exp(solution.gradients) * probs @ direction == pytest.approx(slope, abs=1e-4)

    town.kb._run(check, query)


@pytest.mark.parametrize(
    "options", [{"tame": 0.01}, {"tame": 1e-6, "max_table": 1500}], ids=["near", "forced"]
)
def test_tamed_answers_lie_within_their_margins(town, options):
    for when in ({"at": f"{LAST}..{STEPS}"}, {"at": f"0..{LAST}"}):
        result = town.kb.query(**when, **options, **COUNTED)
        truth = np.concatenate([town.truth.marginals[name] for name in result])
        assert (abs(result.probs - truth) <= result.rows().to_numpy()["margin"] + 1e-12).all()


def test_a_checkpoint_is_split_by_later_findings(town, tmp_path):
    with from_files(tmp_path, town.text, **town.tables) as kb:
        kb.observe(*texts({name: state for name, state in town.findings.items() if step_of(name) <= 1}))
        kb.advance(to=1, **COUNTED)
        kb.observe(*texts({name: state for name, state in town.findings.items() if step_of(name) > 1}))

        assert kb.explain().time.first_step == 2
        agree(result := kb.query("Person.ill", "Town.cases", at=f"2..{STEPS}", log_evidence=True), town.truth)
        assert result.log_evidence == close(town.truth.log_total)
        both = kb.joint("Town[t].level@3", "Person[p0].ill@3").probs
        assert both.sum(axis=0) == close(town.truth.marginals["Person[p0].ill@3"])
