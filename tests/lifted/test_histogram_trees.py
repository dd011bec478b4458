"""Populations that are counted through an unrolled network, under every verb. The model is that of
`fixtures/outbreak` with five people, and the truth is a table over all their courses of illness."""

import itertools
import math
import random

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb.inference.settings import Strategy
from prmkb.lifted.counting.histogram_trees import HistogramTrees
from tests.bases import from_case, records
from tests.conftest import ROOT
from tests.generator.cases import random_case
from tests.generator.skeletons import LAST
from tests.oracle.comparison import assert_fits, cells, close, close_in_logs
from tests.oracle.elimination import log_best, log_weight

COUNTED = {"strategy": Strategy(forced="histograms", time="windows", least_counted=1)}
PEOPLE, STEPS = 5, 3
ILL = np.indices([2] * PEOPLE * STEPS).reshape(STEPS, PEOPLE, -1)
"""Whether each person is ill at each step, in every course."""
CATCHES = np.array([0.001, 0.008, 0.008, 0.008, 0.02, 0.02])
"""The chance of falling ill, by how many were ill the step before."""
PHONES, POSITIVE = np.array([0.01, 0.3]), np.array([0.02, 0.9])


def chance(happened, prob):
    return np.where(happened, prob, 1 - prob)


def prior(stays_ill=0.8, forced=None):
    """Return the weight of each course. A `forced` pair of a step and a person is made ill."""
    chances = np.full(ILL.shape, 0.01, type(stays_ill))
    chances[1:] = np.where(ILL[:-1], stays_ill, CATCHES[ILL[:-1].sum(axis=1, keepdims=True)])
    if forced:
        chances[forced] = 1.0
    return chance(ILL, chances).prod(axis=(0, 1))


def calls(step, count):
    """Return for each course the chance that so many people phone at a step."""
    callers = (np.isin(range(PEOPLE), some) for some in itertools.combinations(range(PEOPLE), count))
    return sum(chance(some[:, None], PHONES[ILL[step]]).prod(axis=0) for some in callers)


def share(weights, holds):
    return weights[holds].sum() / weights.sum()


class Readings:
    """The calls at each step, and a test of person 0 at step 1."""

    def __init__(self, seed):
        rng = random.Random(seed)
        counts, is_positive = [rng.randint(0, 3) for _ in range(STEPS)], rng.random() < 0.5
        self.given = {f"Town[t].calls@{step}": str(count) for step, count in enumerate(counts)}
        self.given["Person[0].positive@1"] = str(is_positive).lower()
        self.by_step = np.array([calls(step, count) for step, count in enumerate(counts)])
        self.by_step[1] *= chance(is_positive, POSITIVE[ILL[1, 0]])
        self.likelihood = self.by_step.prod(axis=0)
        self.weights = prior() * self.likelihood
        self.options = {"given": self.given, **COUNTED}


@pytest.fixture(scope="module", params=range(3))
def readings(request):
    return Readings(request.param)


@pytest.fixture(scope="module")
def kb():
    people = pd.DataFrame({"id": range(PEOPLE), "town": "t"})
    with prmkb.open() as kb:
        kb.load(
            ROOT / "fixtures" / "outbreak" / "model.o3prm", Town=pd.DataFrame({"id": ["t"]}), Person=people
        )
        yield kb


@pytest.fixture(autouse=True)
def is_counted(monkeypatch):
    """Fail a test whose answer did not come from histograms."""
    solved, solve = [], HistogramTrees.solve

    def noting(*arguments):
        solved.append(True)
        return solve(*arguments)

    monkeypatch.setattr(HistogramTrees, "solve", noting)
    yield
    assert solved


def test_marginals(kb, readings):
    result = kb.query("Person.ill", "Town.sick", at="0..2", log_evidence=True, **readings.options)

    for step, person in np.ndindex(STEPS, PEOPLE):
        assert result[f"Person[{person}].ill@{step}"]["1"] == close(
            share(readings.weights, ILL[step, person] == 1)
        )
    assert result["Town[t].sick@1"]["2"] == close(share(readings.weights, ILL[1].sum(axis=0) == 2))
    assert result.log_evidence == close_in_logs(math.log(readings.weights.sum()))


@pytest.mark.slow
def test_a_joint_table(kb, readings):
    result = kb.joint("Person[1].ill@0", "Person[0].ill@1", "Person[1].ill@2", **readings.options)

    expected = np.zeros((2, 2, 2))
    np.add.at(expected, (ILL[0, 1], ILL[1, 0], ILL[2, 1]), readings.weights / readings.weights.sum())
    assert result.probs == close(expected)


def test_the_likeliest_counts(kb, readings):
    names = [f"Town[t].sick@{step}" for step in range(STEPS)]
    best = kb.mpe(*names, **readings.options)

    table = np.zeros([PEOPLE + 1] * STEPS)
    np.add.at(table, tuple(ILL.sum(axis=1)), readings.weights)
    assert table[tuple(int(best.states[name]) for name in names)] == close(table.max())
    assert best.log_probability == close_in_logs(math.log(table.max()))


def test_the_likeliest_people_at_one_step(kb, readings):
    names = [f"Person[{person}].ill@2" for person in range(PEOPLE)]
    best = kb.mpe(*names, **readings.options)

    table = np.zeros([2] * PEOPLE)
    np.add.at(table, tuple(ILL[2]), readings.weights)
    assert table[tuple(int(best.states[name]) for name in names)] == close(table.max())
    assert best.log_probability == close_in_logs(math.log(table.max()))


def test_samples(kb, readings):
    worlds = kb.sample(3000, 0, **readings.options).rows().to_numpy()

    ill = np.array(
        [[worlds[f"Person[{k}].ill@{step}"] == "1" for k in range(PEOPLE)] for step in range(STEPS)]
    )
    for step in range(STEPS):
        phoning = sum(worlds[f"Person[{k}].phones@{step}"] == "true" for k in range(PEOPLE))
        assert (phoning == int(readings.given[f"Town[t].calls@{step}"])).all()
        assert (worlds[f"Town[t].sick@{step}"].astype(int) == ill[step].sum(axis=0)).all()
    for one, other in itertools.combinations_with_replacement(np.ndindex(STEPS, PEOPLE), 2):
        assert_fits(ill[one] & ill[other], share(readings.weights, (ILL[one] & ILL[other]) == 1))


def test_sensitivity(kb, readings):
    rows = records(kb.sensitivity({"Person[2].ill@2": "1"}, **readings.options))

    # A complex step gives the slope without a subtraction.
    nudged = prior(stays_ill=0.8 + 1e-30j) * readings.likelihood
    slopes = [row["derivative"] for row in rows if (row["attribute"], row["probability"]) == ("ill", 0.8)]
    assert slopes
    assert sum(slopes) == close(share(nudged, ILL[2, 2] == 1).imag / 1e-30)


def test_an_action_on_one_person(kb, readings):
    before = {name: state for name, state in readings.given.items() if name.endswith("@0")}
    then = {name: state for name, state in readings.given.items() if name.endswith("@2")}
    result = kb.query("Person.ill", at=2, given=before, do="Person[3].ill@1=1", then=then, **COUNTED)

    weights = prior(forced=(1, 3)) * readings.by_step[0] * readings.by_step[2]
    for person in range(PEOPLE):
        assert result[f"Person[{person}].ill@2"]["1"] == close(share(weights, ILL[2, person] == 1))


@pytest.mark.parametrize("seed", [0, 2, 3, 5])
def test_the_best_world_of_a_random_town(seed, tmp_path):
    """Its people may have three states, static attributes and lives, so that a member has several cliques."""
    case = random_case(seed, time=True, counting=True, zeros=seed % 2 == 1, linked=False)
    with from_case(tmp_path, case) as kb:
        result = kb.query(at=f"0..{LAST}", **case.options, **COUNTED)
        best = kb.mpe(**case.options, **COUNTED)

    assert cells(result) == close(cells(case.truth.marginals()))
    world = {name: case.labels[name].index(state) for name, state in best.states.items()}
    found = log_weight(case.truth.factors, world)
    assert [best.log_probability, found] == close_in_logs([log_best(case.truth.factors)] * 2)
