"""`fit` of numeric attributes, against hmmlearn and scikit-learn."""

import numpy as np
import pytest

import prmkb
from prmkb.inference.settings import Strategy
from tests.bases import from_files, write_table

CHAIN = """
type state labels(a, b);
class Unit {
  state mode dependson prev.mode { a: 0.8, 0.2; b: 0.3, 0.7; } initially { [0.6, 0.4] };
  %s
}
"""
NORMALS = "real x = normal(mode) { a: 0, 1; b: 2, 2; }; real y = normal(mode) { a: 9, 3; b: 11, 3; };"
COUNTS = "int x = poisson(mode) { a: 1; b: 5; }; int y = poisson(mode) { a: 3; b: 2; };"
LENGTHS = [40, 25, 3]


def learned(kb, term):
    select = f"SELECT value FROM density_entries WHERE term = '{term}' ORDER BY parent_states, attribute"
    return np.array([value for (value,) in kb.sql(select)])


def readings(rng, is_count):
    modes = np.repeat(rng.integers(2, size=sum(LENGTHS)), 4)[: sum(LENGTHS), None]
    return rng.poisson([1, 4] + modes * [6, -2]) if is_count else rng.normal([0, 9] + modes * [3, 4], [1, 2])


@pytest.mark.parametrize("is_count", [False, True])
@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize("time", ["chains", "windows"])
def test_em_over_time_takes_the_steps_of_hmmlearn(is_count, is_stored, time, tmp_path):
    hmm = pytest.importorskip("hmmlearn.hmm")
    values = readings(np.random.default_rng(0), is_count)
    if is_count:
        peer = hmm.PoissonHMM(2, n_iter=4, tol=0, init_params="", lambdas_prior=0, lambdas_weight=0)
        peer.lambdas_ = np.array([[1.0, 3], [5, 2]])
    else:
        peer = hmm.GaussianHMM(2, "diag", min_covar=0, covars_prior=0, n_iter=4, tol=0, init_params="")
        peer.means_, peer.covars_ = np.array([[0.0, 9], [2, 11]]), np.array([[1.0, 9], [4, 9]])
    peer.startprob_, peer.transmat_ = np.array([0.6, 0.4]), np.array([[0.8, 0.2], [0.3, 0.7]])
    peer.fit(values, LENGTHS)

    kb = from_files(tmp_path / "model", CHAIN % (COUNTS if is_count else NORMALS), Unit="id 0 1 2")
    keys = [(unit, step) for unit, length in enumerate(LENGTHS) for step in range(length)]
    rows = [[*key, *row] for key, row in zip(keys, values.tolist(), strict=True)]
    table = write_table(tmp_path / "Unit.csv", ["id", "time", "x", "y"], rows)
    if is_stored:
        kb.observe(table)
    fitted = kb.fit(*([] if is_stored else [table]), prior=0, iterations=4, strategy=Strategy(time=time))
    assert fitted.log_likelihood == pytest.approx(peer.score(values, LENGTHS), rel=1e-8)
    if is_count:
        assert learned(kb, "rate") == pytest.approx(peer.lambdas_.ravel(), rel=1e-7)
    else:
        assert learned(kb, "mean") == pytest.approx(peer.means_.ravel(), rel=1e-7)
        assert learned(kb, "sd") ** 2 == pytest.approx(peer.covars_.diagonal(0, 1, 2).ravel(), rel=1e-7)
    if is_stored:
        result = kb.query("Unit.mode", at="0..2", log_evidence=True)
        assert result.log_evidence == pytest.approx(fitted.log_likelihood)
        assert result["Unit[0].mode@1"]["b"] == pytest.approx(
            peer.predict_proba(values, LENGTHS)[1, 1], rel=1e-6
        )


@pytest.mark.parametrize("steps", [None, 7])
def test_chains_weigh_measurements_that_contradict_each_other_beyond_floats(steps, tmp_path):
    """Wear only grows. One unit looks worn for a while and then new, by thousands of nats each."""
    hmm = pytest.importorskip("hmmlearn.hmm")
    looks = np.repeat([0, 1, 0, 0, 1, 0, 1, 0], [2, 8, 10, 9, 11, 3, 1, 16])
    values = np.random.default_rng(0).normal(30 * looks)[:, None]
    peer = hmm.GaussianHMM(2, "diag", min_covar=0, covars_prior=0, n_iter=1, init_params="")
    peer.means_, peer.covars_ = np.array([[0.0], [30]]), np.ones((2, 1))
    peer.startprob_, peer.transmat_ = np.array([0.6, 0.4]), np.array([[0.8, 0.2], [0, 1]])
    peer.fit(values, [20, 20, 20])
    model = CHAIN.replace("0.3, 0.7", "0, 1") % "real x = normal(mode) { a: 0, 1; b: 30, 1; };"
    kb = from_files(tmp_path / "model", model, Unit="id 0")
    table = write_table(
        tmp_path / "Unit.csv", ["id", "time", "x"], [(k // 20, k % 20, x) for k, (x,) in enumerate(values)]
    )
    fitted = kb.fit(table, prior=0, iterations=1, strategy=Strategy(time="chains", steps=steps))
    assert fitted.log_likelihoods[0] == pytest.approx(peer.monitor_.history[0], rel=1e-12)
    assert learned(kb, "mean") == pytest.approx(peer.means_.ravel(), rel=1e-9)


PLANT = """
type stage labels(new, used, worn);
type rough extends boolean (smooth: false, dull: true, harsh: true);
class Unit {
  boolean big { [0.6, 0.4] };
  stage wear dependson prev.wear { new: 0.8, 0.2, 0; used: 0, 0.7, 0.3; worn: 0.1, 0, 0.9; }
    initially { [0.7, 0.2, 0.1] };
  rough noise dependson wear { new: 0.6, 0.3, 0.1; *: 0.2, 0.4, 0.4; };
  real(0, 5, 10) load { [0.5, 0.5] };
  real heat = normal(big, wear, load) { ? };
  real shake = normal(big, wear) { ? };
  int knocks = poisson((boolean)noise) { false: 1; true: 4; };
}
class Site { boolean cold { [0.5, 0.5] }; real frost = normal() { [0, 1] }; }
"""


@pytest.mark.slow
@pytest.mark.parametrize("steps", [None, 4])
def test_chains_learn_what_the_unrolled_network_does(steps, tmp_path):
    """With static, cast and observed parents, numbers, blanks, ragged ends, an action and another class."""
    rng = np.random.default_rng(3)
    keys = [(unit, step) for unit, length in enumerate([12, 5, 9, 1]) for step in range(length)]
    cells = np.column_stack(
        [rng.uniform(0, 10, 27), rng.normal(size=(27, 2)), rng.poisson(2, 27), np.full(27, "used", object)]
    )
    cells[rng.random(cells.shape) < [0.2, 0.3, 0.3, 0.5, 0.9]] = ""
    header = ["id", "time", "load", "heat", "shake", "knocks", "wear"]
    table = write_table(
        tmp_path / "Unit.csv", header, [[*k, *row] for k, row in zip(keys, cells, strict=True)]
    )
    found = []
    for strategy in (Strategy(time="windows"), Strategy(time="chains", steps=steps)):
        kb = from_files(tmp_path / strategy.time, PLANT, Site="id,time,frost s,0,1 t,3,2.5")
        kb.load(table)
        kb.observe(do="Unit[0].noise@6=dull")
        fitted = kb.fit(iterations=3, strategy=strategy)
        numbers = kb.sql("SELECT value FROM density_entries UNION ALL SELECT probability FROM cpt_entries")
        found.append([*fitted.log_likelihoods, *(value for (value,) in numbers)])
    assert found[1] == pytest.approx(found[0], rel=1e-8)


@pytest.mark.slow
def test_slopes_and_blanks_are_those_of_plain_regressions(tmp_path):
    linear = pytest.importorskip("sklearn.linear_model")
    rng = np.random.default_rng(1)
    size, year = np.where(rng.random(200) < 0.2, np.nan, rng.normal(50, 10, 200)), rng.integers(0, 20, 200)
    is_blank, is_big = np.isnan(size), rng.random(200) < 0.5
    design = np.column_stack([np.nan_to_num(size), year, is_blank])
    cost, calls = (
        rng.normal(design @ [2, -1, 70] * (1 + is_big), 5),
        rng.poisson(np.exp(design @ [0.02, 0.05, 1])),
    )
    model = """class Shop { param real size; param real year; boolean big { ? };
      real cost = normal(big, size, year) { ? }; int calls = poisson(size, year) { ? }; }"""
    kb = from_files(tmp_path / "model", model)
    rows = zip(range(200), size, year, is_big, cost, calls, strict=True)
    kb.load(write_table(tmp_path / "Shop.csv", ["id", "size", "year", "big", "cost", "calls"], rows))
    assert kb.fit(prior=0).method == "counting"
    peers = [linear.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(design, calls)]
    peers += [
        linear.LinearRegression().fit(design[is_big == big], cost[is_big == big]) for big in (False, True)
    ]
    for k, term in enumerate(["slope size", "slope year", "blank size"]):
        assert learned(kb, term) == pytest.approx([peer.coef_[k] for peer in peers], rel=1e-6)
    assert learned(kb, "rate") == pytest.approx(np.exp(peers[0].intercept_), rel=1e-6)
    assert learned(kb, "mean") == pytest.approx([peer.intercept_ for peer in peers[1:]], rel=1e-6)
    kb.export(tmp_path / "out")
    again = prmkb.open(tmp_path / "out")
    assert learned(again, "blank year").tolist() == learned(kb, "blank year").tolist()


MIXTURE = """type sort labels(low, middle, high);
class Fish { sort kind { ? }; real length = normal(kind) { ? }; int spots = poisson(kind) { ? }; }"""


def fish(count):
    rng = np.random.default_rng(2)
    kind = rng.choice(3, count, p=[0.5, 0.3, 0.2])
    return kind, rng.normal(10 + 8 * kind, 1.5).round(), rng.poisson(1 + 4 * kind)


@pytest.mark.slow
def test_a_hidden_parent_gets_states_in_ascending_order_and_weights_count(tmp_path):
    _, length, spots = fish(600)
    kb = from_files(tmp_path / "model", MIXTURE)
    with pytest.raises(prmkb.PrmkbError, match="still to be learned"):
        kb.query("length")
    rows, times = np.unique(np.column_stack([length, spots]), axis=0, return_counts=True)
    table = write_table(tmp_path / "cases.csv", ["length", "spots", "n"], np.column_stack([rows, times]))
    fitted = kb.fit(table, weight="n", restarts=2)
    assert learned(kb, "mean") == pytest.approx([26, 10, 18], abs=0.4)  # by label: high, low, middle
    assert learned(kb, "rate") == pytest.approx([9, 1, 5], abs=0.6)
    table = write_table(tmp_path / "rows.csv", ["length", "spots"], rows)
    assert fitted.log_likelihood == pytest.approx(kb.batch(table, "kind").to_numpy()["log_evidence"] @ times)


@pytest.mark.slow
def test_a_few_labels_give_the_states_their_meaning(tmp_path):
    kind, length, spots = fish(600)
    labels = np.where(np.arange(600) < 6, np.array(["high", "middle", "low"])[kind], "")
    kb = from_files(tmp_path / "model", MIXTURE)
    kb.load(
        write_table(
            tmp_path / "Fish.csv",
            ["id", "kind", "length", "spots"],
            zip(range(600), labels, length, spots, strict=True),
        )
    )
    kb.fit()
    assert learned(kb, "mean") == pytest.approx([10, 26, 18], abs=0.4)


@pytest.mark.slow
def test_equal_measurements_and_a_row_without_any(tmp_path):
    model = """class Lamp { boolean on { [0.5, 0.5] };
      real light = normal(on) { ? }; int hum = poisson(on) { *: 7; }; }"""
    kb = from_files(tmp_path, model, Lamp="id,on,light,hum a,false,0,0 b,false,0,0")
    assert kb.fit(only=["Lamp.light", "Lamp.hum"]).tables == ["light", "hum"]
    assert (learned(kb, "mean").tolist(), learned(kb, "sd").min() > 0) == ([0, 0], True)
    assert 0 < learned(kb, "rate")[0] < 1 < learned(kb, "rate")[1] == 7


@pytest.mark.slow
def test_densities_alone_are_learned_under_a_hidden_parent(tmp_path):
    _, length, _ = fish(300)
    kb = from_files(tmp_path / "model", MIXTURE.replace("kind { ? }", "kind { [0.5, 0.3, 0.2] }"))
    fitted = kb.fit(write_table(tmp_path / "cases.csv", ["length"], length[:, None]), only="length", prior=0)
    assert (np.diff(fitted.log_likelihoods) > -1e-9).all()
    assert learned(kb, "mean") == pytest.approx([26, 10, 18], abs=0.5)


@pytest.mark.slow
def test_a_number_whose_square_would_overflow_is_refused(tmp_path):
    kb = from_files(tmp_path, "class Probe { real level = normal() { ? }; }", Probe="id,level a,1e308 b,3")
    with pytest.raises(prmkb.PrmkbError, match="beyond 1e"):
        kb.fit()
