"""Plates as chains of matrices, on long sequences: against the recursions in logs, and against windows."""

import random

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb.inference.settings import Strategy
from prmkb.temporal.plates import chains
from prmkb.temporal.plates.chain_filter import ChainFilter
from prmkb.temporal.windows import WindowFilter
from tests.oracle.comparison import close, close_in_logs
from tests.temporal.test_plates import differentiate, kinds_of

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

MODEL = """class Coin {
  static boolean bent { [0.5, 0.5] };
  boolean warm dependson prev.warm { false: 0.9, 0.1; true: 0.3, 0.7; } initially { [0.6, 0.4] };
  boolean heads dependson bent, warm {
    false, false: 0.999, 0.001; false, true: 0.99, 0.01; true, false: 0.001, 0.999; true, true: 0.02, 0.98;
  };
}"""
MOVES = np.log([[0.9, 0.1], [0.3, 0.7]])
HEADS = np.array([[0.001, 0.01], [0.999, 0.98]])
TOSSES = {
    "turning": [True] * 200 + [None] * 3 + [False] * 230,  # a hypothesis falls below any float, and recovers
    "short": [None, True],
    "mixed": [True, False, None] * 20 + [True],
}


def smoothed(tosses):
    """Return ln P(tosses), and P(bent, warm | tosses) at each step."""
    seen = [np.zeros((2, 2)) if toss is None else np.log(HEADS if toss else 1 - HEADS) for toss in tosses]
    alphas, betas = [np.log(np.outer([0.5, 0.5], [0.6, 0.4])) + seen[0]], [np.zeros((2, 2))]
    for earlier, later in zip(seen[1:], seen[:0:-1], strict=True):
        alphas.append(np.logaddexp.reduce(alphas[-1][:, :, None] + MOVES, axis=1) + earlier)
        betas.append(np.logaddexp.reduce((betas[-1] + later)[:, None, :] + MOVES, axis=2))
    log_z = np.logaddexp.reduce(alphas[-1].ravel())
    return log_z, np.exp(np.array(alphas) + betas[::-1] - log_z)


def long_table(tosses):
    rows = [(name, time, toss) for name, own in tosses.items() for time, toss in enumerate(own)]
    return pd.DataFrame(rows, columns=["id", "time", "heads"])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (path := tmp_path_factory.mktemp("coins") / "coin.o3prm").write_text(MODEL)
    return path


@pytest.fixture(scope="module")
def kb(model):
    with prmkb.open() as kb:
        kb.load(model, Coin=long_table(TOSSES))
        yield kb


@pytest.mark.parametrize(("steps", "table_cells"), [(None, 1 << 21), (150, 40)])
def test_smoothing_where_floats_underflow(kb, steps, table_cells, monkeypatch):
    monkeypatch.setattr(chains, "MAX_TABLE_CELLS", table_cells)
    strategy = Strategy(time="chains", steps=steps)
    result = kb.query(
        "Coin.bent", "Coin.warm", "Coin.heads", at="0..last", log_evidence=True, strategy=strategy
    )

    assert result.log_evidence == close_in_logs(sum(smoothed(own)[0] for own in TOSSES.values()))
    for name, tosses in TOSSES.items():
        joint = smoothed(tosses)[1]
        assert list(result[f"Coin[{name}].bent"].values()) == close(joint[0].sum(axis=1))
        for step, toss in enumerate(tosses):
            heads = (joint[step] * HEADS).sum() if toss is None else float(toss)
            assert result[f"Coin[{name}].warm@{step}"]["true"] == close(joint[step, :, 1].sum())
            assert result[f"Coin[{name}].heads@{step}"]["true"] == close(heads)


def test_derivatives_where_floats_underflow(kb):
    timeline, found = differentiate(kb, strategy=Strategy(time="chains", steps=300))

    assert kinds_of(timeline) == {ChainFilter}
    assert found.gradients == close_in_logs(differentiate(kb, strategy=Strategy(time="windows"))[1].gradients)


def test_many_sequences_are_learned_from_as_chains_and_few_in_a_window(model):
    rng = random.Random(0)
    tosses = {k: rng.choices([True, False], k=rng.randint(1, 80)) for k in range(300)}
    with prmkb.open() as many, prmkb.open() as few:
        many.load(model, Coin=long_table(tosses))
        few.load(model, Coin=long_table({0: tosses[0]}))

        assert kinds_of(differentiate(many)[0]) == {ChainFilter}
        assert kinds_of(differentiate(few)[0]) == {WindowFilter}
        stored, tabled = many.fit(iterations=2), few.fit(long_table(tosses), iterations=2)
        assert tabled.log_likelihoods == close(stored.log_likelihoods)


def test_complete_sequences_are_counted(model):
    rows = [("a", 0, True, True), ("a", 1, False, True), ("a", 2, False, False), ("b", 0, True, False)]
    table = pd.DataFrame(rows, columns=["id", "time", "warm", "heads"]).assign(bent=True)
    with prmkb.open() as kb:
        kb.load(model, Coin=table)
        fitted = kb.fit(prior=0, strategy=Strategy(time="chains"))

    assert fitted.method == "counting"
    assert fitted.log_likelihood == close(4 * np.log(0.5))
