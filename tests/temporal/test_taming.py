"""Taming, against the tutorial's numbers, SciPy's ANOVA and exact filtering."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cosine as cosine_distance
from scipy.stats import f_oneway

import prmkb
from prmkb.temporal.taming import cosine, tame, weighted_mean

pytestmark = pytest.mark.filterwarnings("error")


def two_cells(*firsts):
    return np.stack([firsts, 1 - np.array(firsts)], axis=1)


def test_the_cosines_of_the_tutorial():
    a = np.array([[0, 7, 4, 1], [4, 3, 2, 1], [4, 3, 2, 1.0]])
    b = np.array([[2, 4, 2, 4], [3.9, 3.1, 2.1, 0.9], [8, 6, 4, 2]])
    assert cosine(a, b) == pytest.approx([0.7785, 0.9993, 1], abs=1e-4)


def test_the_weighted_mean_of_the_tutorial():
    rows = np.array([[4, 3, 2, 1], [7.9, 6, 3.9, 2.1], [15.7, 12.2, 8.1, 3.8]])
    assert weighted_mean(rows, np.array([4, 4, 2])).tolist() == pytest.approx([7.9, 6.04, 3.98, 2])


@pytest.mark.parametrize(("cells", "eps"), [(2, 1e-5), (3, 1e-3), (3, 1e-6), (12, 3e-2), (4, 1.0)])
def test_every_member_is_near_the_weighted_mean_of_its_cluster(cells, eps):
    rng = np.random.default_rng(cells)
    rows = np.vstack([rng.dirichlet(np.full(cells, density), 200) for density in (0.5, 30, 1e5)])
    messages, counts = rows[rng.integers(600, size=800)], rng.integers(1, 1000, 800)
    taming = tame(messages, counts, eps)

    assert set(taming.cluster) == set(range(len(taming.means)))
    assert len(taming.means) < len(np.unique(messages, axis=0))
    for number, mean in enumerate(taming.means):
        members = taming.cluster == number
        assert mean == pytest.approx(np.average(messages[members], axis=0, weights=counts[members]))
        assert max(cosine_distance(row, mean) for row in messages[members]) <= eps + 1e-15

    order = rng.permutation(800)
    assert np.array_equal(tame(messages[order], counts[order], eps).cluster, taming.cluster[order])


@pytest.mark.parametrize("eps", [0, 1e-30, 1e-6])
def test_equal_rows_merge_and_keep_their_exact_values(eps):
    messages = two_cells(0.1, 0.7, 0.1, 0.0, -0.0)
    taming = tame(messages, np.array([3, 7, 4, 1, 1]), eps)
    assert len(taming.means) == 3
    assert np.array_equal(taming.means[taming.cluster], messages)
    assert taming.fitness is None


def test_rows_that_differ_only_by_rounding_do_not_bisect_for_ever():
    messages = two_cells(*(0.3 + np.arange(200) * 2.0**-54))
    taming = tame(messages, np.arange(1, 201), 1e-17)
    assert taming.means[taming.cluster] == pytest.approx(messages, abs=1e-12)


def test_a_tiny_probability_is_not_lost():
    (mean,) = tame(two_cells(0.0, 1e-300), np.array([999, 1]), 1e-6).means
    assert mean[0] == pytest.approx(1e-303, rel=1e-9, abs=0)


def test_no_groups():
    taming = tame(np.zeros((0, 3)), np.zeros(0, int), 1e-6)
    assert (len(taming.cluster), taming.means.shape, taming.fitness) == (0, (0, 3), None)


def test_fitness_is_the_anova_of_the_instances():
    firsts, counts = np.array([0.30, 0.31, 0.32, 0.40, 0.42, 0.55]), np.array([2, 1, 1, 1, 2, 1])
    taming = tame(two_cells(*firsts), counts, 2e-3)
    assert len(taming.means) == 3
    expected = f_oneway(*(np.repeat(firsts, counts * (taming.cluster == k)) for k in range(3)))
    assert taming.fitness == pytest.approx((expected.statistic, expected.pvalue), rel=1e-9)
    assert tame(two_cells(*firsts), counts, 1.0).fitness is None


def test_the_error_of_a_tamed_filter_stays_small():
    rng, machines = np.random.default_rng(0), 5000
    wear = np.array([[0.95, 0.04, 0.01], [0.05, 0.85, 0.10], [0.30, 0.0, 0.70]])
    likelihoods = np.array([[1, 1, 1], [0.9, 0.4, 0.2], [0.1, 0.6, 0.8], [0.98, 0.9, 0.1], [0.02, 0.1, 0.9]])
    exact = tamed = np.tile([0.9, 0.1, 0.0], (machines, 1))
    for _ in range(80):
        reading = likelihoods[rng.choice(5, machines, p=[0.96, 0.014, 0.006, 0.017, 0.003])]
        exact, tamed = (rows * reading / (rows * reading).sum(axis=1)[:, None] for rows in (exact, tamed))
        taming = tame(tamed, np.ones(machines, int), 1e-6)
        tamed = taming.means[taming.cluster]
        assert abs(tamed - exact).max() < 0.01
        assert abs(tamed - exact).mean() < 0.0005
        exact, tamed = exact @ wear, tamed @ wear
    assert len(taming.means) < len(np.unique(exact, axis=0)) / 4


LATCH = """class Machine {{
  boolean bad dependson prev.bad {{ false: "1 - {0}", {0}; true: {0}, "1 - {0}"; }}
    initially {{ [0.5, 0.5] }};
  boolean alarm dependson bad {{ false: 0.9, 0.1; true: 0.1, 0.9; }}; }}"""


def latches(folder, flips, rows):
    (folder / "m.o3prm").write_text(LATCH.format(flips))
    kb = prmkb.open()
    kb.load(folder / "m.o3prm", Machine=pd.DataFrame(rows, columns=["id", "time", "alarm"]))
    return kb


def test_two_tiny_chances_are_not_merged_since_later_evidence_may_tell_them_apart(tmp_path):
    rows = [(name, step, False) for name, quiet in (("a", 4), ("b", 20)) for step in range(quiet)]
    kb = latches(tmp_path, 0, rows + [(name, step, True) for name in "ab" for step in range(20, 30)])
    assert kb.query("Machine.bad", tame=1e-6)["Machine[b].bad@29"]["true"] == pytest.approx(1 / (1 + 9**10))


@pytest.mark.parametrize("flips", [0.001, 0.1])
def test_margins_hold_now_ahead_in_hindsight_and_from_a_checkpoint(tmp_path, flips):
    rng = np.random.default_rng(0)
    rows = [(k, step, rng.random() < k / 200) for k in range(200) for step in range(12) if rng.random() < 0.5]
    kb = latches(tmp_path, flips, rows)

    def check(**when):
        exact, tamed = kb.query("Machine.bad", **when), kb.query("Machine.bad", tame=1e-3, **when)
        errors, margins = abs(tamed.probs - exact.probs), tamed.rows().to_numpy()["margin"]
        assert errors.max() > 1e-4 and (errors <= margins).all() and margins.mean() < 0.2

    check(at="0..+2", filter=True)
    check(at="0..11")
    kb.advance(to=7, tame=1e-3)
    check(at="9..+1")
