"""Seeded random relational models against the enumeration of their joint distributions."""

import math
import os
from contextlib import contextmanager

import pytest

import prmkb
from tests.oracle.cases import random_case
from tests.oracle.comparison import cells, close, each_exact_plan
from tests.oracle.writing import write_model

SEEDS = range(int(os.environ.get("PRMKB_SEEDS", 18)))
IMPOSSIBLE_SEEDS = range(60, 64)

# Stored evidence may be impossible, even where the findings given with a query put it right.
pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")


@contextmanager
def loaded(case, folder, shuffle=False):
    write_model(case.model, folder, case.stored, shuffle)
    with prmkb.open(None) as kb:
        kb.load(folder)
        if case.model.is_system and case.stored:
            kb.observe(*(f"{name}={label}" for name, label in case.stored.items()))
        yield kb


@pytest.fixture(scope="module", params=SEEDS)
def case(request):
    return random_case(request.param)


@pytest.fixture(scope="module")
def kb(case, tmp_path_factory):
    with loaded(case, tmp_path_factory.mktemp("model")) as kb:
        yield kb


@each_exact_plan
def test_all_marginals_and_the_probability_of_the_evidence(case, kb, solver):
    result = kb.query(given=case.given, **solver)

    assert cells(result) == close(cells(case.joint.marginals(case.findings)))
    assert result.log_evidence == close(case.joint.log_probability(case.findings))
    assert result.exact


@each_exact_plan
@pytest.mark.parametrize("log_evidence", [False, True], ids=["marginals", "with-log-evidence"])
def test_pruning_to_a_few_targets_changes_no_answer(case, kb, solver, log_evidence):
    result = kb.query(*case.targets, given=case.given, log_evidence=log_evidence, **solver)

    marginals = case.joint.marginals(case.findings)
    assert cells(result) == close(cells({name: marginals[name] for name in case.targets}))
    assert result.log_evidence == (close(case.joint.log_probability(case.findings)) if log_evidence else None)


@each_exact_plan
def test_mpe_is_a_most_probable_world(case, kb, solver):
    mpe = kb.mpe(given=case.given, **solver)

    best = math.log(case.joint.weights(case.findings).max())
    assert mpe.log_probability == close(best)
    assert set(mpe.states) == set(case.joint.labels)
    assert {name: mpe.states[name] for name in case.findings} == case.findings
    assert case.joint.log_probability(mpe.states) == close(best)


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_the_order_of_rows_changes_no_answer(seed, tmp_path):
    case = random_case(seed)
    with loaded(case, tmp_path, shuffle=True) as kb:
        result = kb.query(given=case.given)

    assert cells(result) == close(cells(case.joint.marginals(case.findings)))
    assert result.log_evidence == close(case.joint.log_probability(case.findings))


@pytest.fixture(scope="module", params=IMPOSSIBLE_SEEDS)
def impossible(request, tmp_path_factory):
    case = random_case(request.param, possible=False)
    with loaded(case, tmp_path_factory.mktemp("impossible")) as kb:
        yield case, kb


@each_exact_plan
def test_impossible_evidence_is_an_error_whatever_is_asked(impossible, solver):
    case, kb = impossible
    for targets in [[], *([target] for target in case.targets)]:
        with pytest.raises(prmkb.ImpossibleEvidenceError):
            kb.query(*targets, given=case.given, **solver)
    with pytest.raises(prmkb.ImpossibleEvidenceError):
        kb.mpe(given=case.given, **solver)
