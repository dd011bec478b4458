"""The scores of a numeric target, against their formulas."""

import numpy as np
import pytest
from scipy import stats

from tests.bases import from_files, write_table

MODEL = """class Flat { real(0, 50, 200) size { [0.5, 0.5] }; boolean old { [0.7, 0.3] };
  real rent = normal(old, size) { false: 100, 10, 30; true: 0, 9, 30; };
  int calls = poisson(old) { false: 1; true: 4; }; }"""
COUNT = 120


@pytest.fixture
def flats(tmp_path):
    rng = np.random.default_rng(0)
    size, old = rng.uniform(20, 120, COUNT), rng.random(COUNT) < 0.3
    rent, calls = rng.normal(100 + 10 * size - old * (100 + size), 30), rng.poisson(1 + 3 * old)
    rows = list(zip(range(COUNT), size, rent, calls, strict=True))
    table = write_table(tmp_path / "Flat.csv", ["id", "size", "rent", "calls"], rows)
    return from_files(tmp_path / "model", MODEL), table, size, rent, calls


@pytest.mark.slow
@pytest.mark.parametrize("is_stored", [True, False])
def test_written_densities_get_the_scores_of_their_mixtures(flats, is_stored, tmp_path):
    kb, table, size, rent, calls = flats
    rents, counts = stats.norm(np.column_stack([100 + 10 * size, 9 * size]), 30), stats.poisson([1, 4])
    if is_stored:
        kb.load(table)
    else:
        table = write_table(
            tmp_path / "cases.csv", ["size", "rent", "calls"], zip(size, rent, calls, strict=True)
        )
    by_rent, by_calls = rents.pdf(rent[:, None]), counts.pmf(calls[:, None])
    for name, rows, truth, own, other in [
        ("rent", rents, rent, by_rent, by_calls),
        ("calls", counts, calls, by_calls, by_rent),
    ]:
        shares = other * [0.7, 0.3] / (other @ [0.7, 0.3])[:, None]
        up_to, before = ((shares * rows.cdf(each[:, None])).sum(axis=1) for each in (truth, truth - 1e-9))
        scores = kb.evaluate(f"Flat.{name}", None if is_stored else table, folds=2, no_fit=True)
        assert scores.cases == COUNT
        assert scores.rmse == pytest.approx(
            np.sqrt(np.mean(((shares * rows.mean()).sum(axis=1) - truth) ** 2))
        )
        assert scores.log_loss == pytest.approx(-np.log((shares * own).sum(axis=1)).mean())
        assert scores.coverage == pytest.approx(np.mean((up_to >= 0.05) & (before < 0.95)))
        assert scores.baseline.rmse == pytest.approx(truth.std(), rel=0.05)


@pytest.mark.slow
def test_learned_densities_beat_the_baseline(flats, tmp_path):
    kb, table, *_ = flats
    kb.load(table)
    scores = kb.evaluate("Flat.rent", folds=2, out=tmp_path / "rent.png")
    assert (scores.rmse < 80 < 250 < scores.baseline.rmse, 0.8 < scores.coverage < 0.97) == (True, True)
    assert (tmp_path / "rent.png").stat().st_size


@pytest.mark.slow
def test_a_density_that_is_learned_again_still_reads_its_parent(tmp_path):
    rows = " ".join(f"{k},{k % 2 == 1},{10 * (k % 2) + k / 40}" for k in range(40))
    model = "class Lamp { boolean on { ? }; real light = normal(on) { ? }; }"
    scores = from_files(tmp_path, model, Lamp=f"id,on,light {rows}").evaluate("Lamp.light", folds=2)
    assert scores.rmse < 0.5 < 4 < scores.baseline.rmse
