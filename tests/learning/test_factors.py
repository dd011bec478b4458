"""Learning the weights of factors, and what is too wide, against likelihoods that are written out."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import minimize

import prmkb
from tests.bases import from_files
from tests.conftest import SHARED, needs_shared

TRIANGLE = """
class T {
  boolean a { ? }; boolean b { [0.5, 0.5] }; boolean c { [0.5, 0.5] };
  boolean seen dependson c { false: 0.8, 0.2; true: 0.3, 0.7; };
  factor f on a, b { ? }; factor g on b, c { ? }; factor h on a, c { [3, 1, 1, 2] };
}"""
WORLDS = np.array(list(itertools.product([0, 1], repeat=4)))


def joint_of(logs):
    a, b, c, seen = WORLDS.T
    weights = np.exp(logs[a] + logs[2 + 2 * a + b] + logs[6 + 2 * b + c]) * np.array([3, 1, 1, 2])[2 * a + c]
    weights *= np.array([0.8, 0.2, 0.3, 0.7])[2 * c + seen]
    return weights / weights.sum()


@pytest.mark.parametrize("stored", [False, True], ids=["cases", "stored"])
def test_weights_reach_the_greatest_likelihood(stored, tmp_path):
    rng = np.random.default_rng(int(stored))
    rows = WORLDS[rng.choice(16, 300, p=joint_of(rng.normal(size=10)))]
    blank = rng.random(rows.shape) < 0.25
    agrees = ((rows[:, None] == WORLDS) | blank[:, None]).all(axis=2)
    best = minimize(lambda logs: -np.log(agrees @ joint_of(logs)).sum(), np.zeros(10))
    table = {
        name: pa.array(rows[:, k] == 1, mask=blank[:, k]) for k, name in enumerate(["a", "b", "c", "seen"])
    }
    with from_files(tmp_path, TRIANGLE, **({"T": "id 0"} if stored else {})) as kb:
        if stored:
            kb.load(T=pa.table({"id": np.arange(1, 301), **table}))
        fitted = kb.fit(*[pa.table(table)] * (not stored), prior=0, only=["T.a", "T.f", "T.g"])
        learned = kb.joint(*(f"T[0].{name}" if stored else name for name in table)).probs.ravel()

    assert fitted.exact and fitted.converged and np.diff(fitted.log_likelihoods).min() > -1e-9
    assert fitted.log_likelihood == pytest.approx(-best.fun, abs=1e-4)
    assert learned == pytest.approx(joint_of(best.x), abs=2e-4)


RATINGS = """
class Judge { boolean kind { [0.6, 0.4] }; }
class Dish { boolean good { [0.4, 0.6] }; }
class Vote { Judge judge; Dish dish; boolean yes dependson judge.kind, dish.good {
  false, false: 0.7, 0.3; false, true: 0.5, 0.5; true, false: 0.5, 0.5; true, true: 0.3, 0.7; }; }"""


def test_hidden_kinds_on_both_sides_of_a_link(tmp_path):
    rng, truth = np.random.default_rng(0), np.array([[0.1, 0.4], [0.6, 0.9]])
    kind, good = rng.random(80) < 0.4, rng.random(80) < 0.6
    judge, dish = np.indices((80, 80)).reshape(2, -1)
    yes = rng.random(6400) < truth[kind[judge] * 1, good[dish] * 1]
    ids = " ".join(["id", *map(str, range(80))])
    with from_files(tmp_path, RATINGS, Judge=ids, Dish=ids) as kb:
        kb.load(Vote=pa.table({"id": np.arange(6400), "judge": judge, "dish": dish, "yes": yes}))
        with pytest.raises(prmkb.TooWideError, match="approximate=True"):
            kb.fit()
        fitted = kb.fit(approximate=True, prior=0, max_table=16)
        rows = kb.sql(
            "SELECT probability FROM cpt_entries WHERE attribute = 'yes' AND state = 'true' ORDER BY 1"
        )

    counted = [yes[(kind[judge] == a) & (good[dish] == b)].mean() for a in (0, 1) for b in (0, 1)]
    assert (fitted.exact, fitted.converged) == (False, True)
    assert [prob for (prob,) in rows] == pytest.approx(counted, abs=1e-4)


CORA = """
type topic int(0, 6); type vocabulary int(0, 1432);
class Paper { topic topic { ? }; }
class Token { Paper paper; vocabulary word dependson paper.topic { ? }; }
class Citation { Paper a; Paper b; factor alike on a.topic, b.topic { ? }; }"""


@needs_shared
@pytest.mark.slow
def test_the_topics_of_cora(tmp_path):
    pd = pytest.importorskip("pandas")
    papers, words, edges = (
        pd.read_csv(SHARED / f"corpus/data/cora/{name}.csv") for name in ("papers", "words", "edges")
    )
    test = papers[papers.split == "test"]
    with from_files(tmp_path, CORA) as kb:
        labelled = papers[["id"]].assign(topic=papers.topic.astype("Int64").where(papers.split == "train"))
        kb.load(Paper=labelled, Token=words.reset_index(names="id"), Citation=edges.reset_index(names="id"))
        kb.fit(approximate=True, seconds=2, prior=2)
        probs = kb.query(*(f"Paper[{k}].topic" for k in test.id), approximate=True, seconds=0.5).probs

    assert np.mean(probs.reshape(-1, 7).argmax(axis=1) == test.topic) > 0.78
