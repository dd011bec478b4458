"""Joint tables against enumeration, and samples by seeded goodness of fit."""

import random

import numpy as np
import pytest
from scipy.stats import binom

import prmkb
from prmkb.results import output
from tests.bases import from_case, from_network, from_temporal_case, grid
from tests.conftest import ROOT
from tests.oracle.cases import random_case
from tests.oracle.comparison import close
from tests.oracle.temporal.cases import random_temporal_case
from tests.oracle.temporal.description import last_step
from tests.oracle.temporal.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

WORLDS = 3000


def assert_fits(hits, prob):
    """An exact binomial test, at a level that allows for the thousands that are made."""
    low, high = binom.interval(1 - 1e-7, len(hits), min(prob, 1))
    assert low <= hits.sum() <= high


def assert_joint_fits(worlds, names, labels, probs):
    for cell in np.ndindex(probs.shape):
        hits = [worlds[name] == labels[name][k] for name, k in zip(names, cell, strict=True)]
        assert_fits(np.all(hits, axis=0), probs[cell])


def enumerated(case, names):
    joint, weights = case.joint, case.joint.weights(case.findings)
    probs = np.zeros([len(joint.labels[name]) for name in names])
    np.add.at(probs, tuple(joint.states[name] for name in names), weights / weights.sum())
    return probs


@pytest.mark.parametrize("seed", range(5))
def test_joints_and_samples_follow_enumeration(seed, tmp_path):
    case = random_case(seed)
    labels = case.joint.labels
    names = random.Random(seed).sample(list(labels), 3)
    with from_case(tmp_path, case) as kb:
        whole, pruned = kb.joint(*names, log_evidence=True), kb.joint(*names, engine="sql")
        worlds = kb.sample(WORLDS, seed).rows().to_numpy()

    assert whole.targets == tuple(names)
    assert whole.probs == close(enumerated(case, names))
    assert pruned.probs == close(whole.probs)
    assert whole.log_evidence == close(case.joint.log_probability(case.findings))
    for some in [names, *([name] for name in labels)]:
        assert_joint_fits(worlds, some, labels, enumerated(case, some))


@pytest.mark.parametrize(("seed", "family"), list(enumerate(FAMILIES)))
def test_joints_and_samples_follow_the_unrolled_model(family, seed, tmp_path):
    case = random_temporal_case(family, seed)
    labels, last = case.unrolled.labels, last_step(case.stored)
    truth = case.unrolled.distribution(case.stored, last)
    names = random.Random(seed).sample(list(truth.marginals), 2)
    factors = case.unrolled.factors(case.stored, last)
    with from_temporal_case(tmp_path, case) as kb:
        joint, worlds = kb.joint(*names, log_evidence=True), kb.sample(WORLDS, seed).rows().to_numpy()

    assert joint.log_evidence == close(truth.log_total)
    assert joint.probs.sum(axis=1) == close(truth.marginals[names[0]])
    assert joint.probs.sum(axis=0) == close(truth.marginals[names[1]])
    assert set(worlds) == set(truth.marginals)
    assert_joint_fits(worlds, names, labels, joint.probs)
    for name, probs in truth.marginals.items():
        assert_joint_fits(worlds, [name], labels, probs)
    for scope, table in factors:
        states = [(worlds[name][:, None] == np.array(labels[name], object)).argmax(axis=1) for name in scope]
        assert table[tuple(states)].all()


def test_the_prior_of_a_model_too_wide_to_query_is_sampled(tmp_path):
    with from_network(tmp_path, grid(30)) as kb:
        worlds = kb.sample(WORLDS, 0).rows().to_numpy()
        with pytest.raises(prmkb.TooWideError):
            kb.sample(given="g899=on", memory="100MB", seconds=0.2)

    assert_fits(worlds["g899"][(worlds["g898"] == "on") & (worlds["g869"] == "off")] == "on", 0.5)
    assert_fits(worlds["g899"][(worlds["g898"] == "off") & (worlds["g869"] == "on")] == "on", 0.6)


@pytest.mark.parametrize("given", [None, "x1999=a"])
def test_a_long_chain(given, tmp_path):
    chain = {f"x{k}": (["a", "b"], [f"x{k - 1}"], [(0.9, 0.1), (0.1, 0.9)]) for k in range(1, 2000)}
    with from_network(tmp_path, {"x0": (["a", "b"], [], [(0.5, 0.5)])} | chain) as kb:
        states = kb.sample(20, 0, given=given).states

    assert_fits(np.diff(states).ravel() != 0, 0.1)
    assert states[:, -1].any() == (given is None)


def test_a_seed_gives_the_same_world_and_its_folder_loads_again(tmp_path):
    with prmkb.open(ROOT / "fixtures" / "datacenter") as kb:
        assert np.array_equal(kb.sample(50, 1).states, kb.sample(50, 1).states)
        assert not np.array_equal(kb.sample(50, 1).states, kb.sample(50, 2).states)
        sample = kb.sample(seed=1)
        output.write(sample, tmp_path / "world")
        kb.load(tmp_path / "world")

        world = {name: column[0] for name, column in sample.rows().to_numpy().items()}
        result = kb.query()
        assert {result[name][label] for name, label in world.items()} == {1.0}
