"""Rows of a `?` table that have little data or none."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError
from prmkb.learning.backoff import backed_off
from tests.conftest import SHARED, needs_shared
from tests.learning.test_structure import base, table

SALE = "class Sale {{ int(1, 3) year {{ ? }}; boolean online {{ ? }}; boolean fraud dependson {} {{ ? }}; }}"


def sales(rows=3000, seed=0):
    """Fraud is 2 to 4% in shops and 20 to 40% online. The last year's is not known."""
    rng = np.random.default_rng(seed)
    year, online = rng.integers(1, 4, rows), rng.random(rows) < 0.5
    fraud = rng.random(rows) < np.where(online, 0.2, 0.02) * year
    return table(year=year, online=online, fraud=pd.array(np.where(year == 3, None, fraud), "boolean"))


def fraud(kb, **cells):
    kb.load(Sale=pd.DataFrame({"id": ["new"]}))
    given = {f"Sale[new].{name}": value for name, value in cells.items()}
    return kb.query("Sale[new].fraud", given=given)["Sale[new].fraud"]["true"]


@pytest.mark.parametrize("seed", range(10))
def test_the_estimate_is_that_of_its_definition_row_by_row(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 5, rng.integers(1, 6))
    counts = rng.exponential(3, shape) * (rng.random(shape) < 0.4)
    counts.flat[0] += 1
    states, shares = shape[-1], counts.reshape(-1, shape[-1]).sum(axis=0) / counts.sum()

    def cases(*fixed):
        index = tuple(dict(fixed).get(axis, slice(None)) for axis in range(len(shape) - 1))
        return counts[index].reshape(-1, states).sum(axis=0)

    @cache
    def telling(parent):
        n = cases(parent)
        told = sum(k * np.log(k / n.sum() / share) for k, share in zip(n, shares, strict=True) if k)
        return round(told, 6), n.sum(), parent

    for row in np.ndindex(*shape[:-1]):
        parents = sorted(enumerate(row), key=telling, reverse=True)
        expected = (cases() + 1) / (counts.sum() + states)
        for kept in range(1, len(row) + 1):
            n = cases(*parents[:kept])
            n = n + n.sum() / counts.sum()
            leaning = 10 / (10 + n.sum())
            weights = n + leaning * states * expected + (1 - leaning) * cases() / (cases() + 10)
            expected = weights / weights.sum()
        assert backed_off(counts)[row] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("parents", ["year, online", "online, year"])
@pytest.mark.parametrize("as_cases", [False, True])
@pytest.mark.parametrize("blank", [None, "online", "year"])
def test_a_new_year_keeps_what_the_other_parent_says(tmp_path, parents, as_cases, blank):
    frame = sales()
    shares = frame.groupby("online").fraud.mean()
    if blank:
        frame[blank] = frame[blank].astype(object).mask(np.arange(len(frame)) % 500 == 0)
    kb = base(tmp_path, SALE.format(parents), **{} if as_cases else {"Sale": frame})
    fitted = kb.fit(*[frame] * as_cases)
    assert fitted.method == ("em" if blank else "counting")
    for online in (False, True):
        tolerance = 0.06 if blank == "year" else 0.003  # a sale without a year may be of the new one
        assert fraud(kb, year=3, online=online) == pytest.approx(shares[online], abs=tolerance)


def test_a_new_year_keeps_parents_that_tell_nothing_alone(tmp_path):
    a, b, year = np.indices((2, 2, 2, 50))[:3].reshape(3, -1)
    model = """class N { boolean a { ? }; int(0, 2) year { ? }; boolean b { ? };
        boolean y dependson a, year, b { ? }; }"""
    kb = base(tmp_path, model)
    kb.fit(table(a=a, b=b, year=year, y=a ^ b))
    assert kb.query("y", given={"a": 1, "b": 0, "year": 2})["y"]["true"] > 0.98


def test_a_rare_row_leans_that_way_and_a_given_prior_does_not(tmp_path):
    frame = table(year=[1] * 98 + [2] * 2, online=True, fraud=[True] * 5 + [False] * 95)
    kb = base(tmp_path, SALE.format("year"), Sale=frame)
    kb.fit()
    overall = 6 / 102
    assert fraud(kb, year=3) == pytest.approx(overall)
    assert overall / 2 < fraud(kb, year=2) < overall
    kb.fit(prior=1)
    assert (fraud(kb, year=3), fraud(kb, year=2)) == pytest.approx((1 / 2, 1 / 4))


def test_a_written_row_without_data_keeps_its_numbers(tmp_path):
    model = SALE.format("year").replace("year { ? }; }", "year { *: 0.7, 0.3; }; }")
    kb = base(tmp_path, model, Sale=table(year=[1, 1, 1], fraud=[False] * 3))
    kb.fit()
    assert (fraud(kb, year=3), fraud(kb, year=1)) == pytest.approx((0.3, 1 / 5))


def test_adding_cases_gives_the_tables_of_one_fit(tmp_path):
    frame = sales(300)
    whole, parts = (base(tmp_path, SALE.format("year, online")) for _ in range(2))
    whole.fit(frame)
    parts.fit(frame[frame.year == 1])
    parts.fit(frame[frame.year > 1], add=True)
    entries = "SELECT probability FROM cpt_entries ORDER BY attribute, parent_states, state"
    assert np.array(list(parts.sql(entries))) == pytest.approx(np.array(list(whole.sql(entries))))


def test_a_state_that_the_data_lacks_says_nothing_of_its_parent(tmp_path):
    kb = base(tmp_path, "class Sale { boolean fraud { ? }; int(1, 3) year dependson fraud { ? }; }")
    kb.fit(known := sales()[["year", "fraud"]].dropna())
    assert fraud(kb, year=3) == pytest.approx(known.fraud.mean(), abs=0.01)


@pytest.mark.parametrize("target", [None, "Sale.fraud"])
@pytest.mark.parametrize("columns", [["year", "fraud"], ["fraud", "year"]])
def test_a_search_gives_a_new_year_the_share_of_the_others_whichever_way_the_arc_points(target, columns):
    frame, kb = sales()[columns], prmkb.open()
    kb.draft(Sale=frame.reset_index())
    assert kb.fit(structure=True, target=target).arcs
    assert fraud(kb, year=3) == pytest.approx(frame.fraud.mean(), abs=0.01)


def test_the_tables_of_instances_lean_on_the_same_rows(tmp_path):
    frame = sales().assign(shop=np.arange(3000) % 5)
    model = "class Shop { } " + SALE.format("year per shop").replace("int(1", "Shop shop; int(1")
    kb = base(tmp_path, model, Shop=pd.DataFrame({"id": range(5)}), Sale=frame)
    kb.fit()
    kb.load(Sale=pd.DataFrame({"id": ["new"], "shop": [2]}))
    assert fraud(kb, year=3) == pytest.approx(frame.fraud.mean(), abs=0.001)


@pytest.mark.parametrize("blank_year", [False, True])
def test_a_column_without_any_finding_leaves_its_table_to_be_learned(tmp_path, blank_year):
    model = SALE.format("year").replace("online {", "online dependson year {")
    frame = table(year=[1, 2, None if blank_year else 3], online=[True, False, True], fraud=None)
    kb = base(tmp_path, model)
    fitted = kb.fit(frame)
    assert (fitted.tables, list(fitted.kept)) == (["year", "online"], ["fraud"])
    with pytest.raises(PrmkbError, match="still to be learned"):
        kb.query("fraud")
    assert kb.evaluate("online", frame, folds=3).cases == 3
    with pytest.raises(PrmkbError, match="no table to learn"):
        kb.fit(frame, only="fraud")


@needs_shared
@pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")
@pytest.mark.slow
def test_the_podiums_of_later_seasons_are_predicted():
    tables = {path.name.partition(".")[0]: path for path in (SHARED / "corpus/data/f1").iterdir()}
    results, races = pd.read_csv(tables["results"]), pd.read_csv(tables["races"], index_col="raceId")
    is_later, kb = results.raceId.map(races.year) >= 2015, prmkb.open()
    kb.draft(**tables | {"results": results[~is_later]})
    kb.fit(structure=True, target="results.podium")
    scores = kb.evaluate("results.podium", test=results[is_later])
    assert scores.auc > 0.88 and scores.log_loss < 0.8 * scores.baseline.log_loss
