"""Numbers and effects: real databases beside LightGBM on aggregates made by hand, and how the search
grows."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import prmkb
from benchmarks.harness import run_prmkb, timed
from benchmarks.report import Rows, at_most, spent, verdict
from benchmarks.setting import Setting
from prmkb.results.learned import Evaluated

FOOTBALL = """
class Team { }
class Match {
  Team home;
  Team away;
  boolean neutral { ? };
  labels(loss, draw, win) result = ordinal(neutral, per home, per away) { ? };
}
"""
STATISTICS = ["min", "max", "mean", "sum", "count"]
ROWS, COLUMNS = 5_000, 10


def _score(figure: str, value: float | None, least: float) -> dict[str, str]:
    value = value or 0.0
    return {
        "Figure": figure,
        "Measured": f"{value:.3f}",
        "Target": verdict(f"at least {least}", value >= least),
    }


def databases(setting: Setting) -> Rows:
    """Three commands on `f1` and `lahman`, beside LightGBM with its joins"""
    data = setting.data
    assert data
    jobs: dict[str, tuple[str, float, Callable[[Path], Any]]] = {
        "f1": ("results.podium", 0.90, _joined_results),
        "lahman": ("people.allstar", 0.965, _joined_people),
    }
    for name, (target, least, join) in jobs.items():
        with prmkb.open() as kb, warnings.catch_warnings(action="ignore"):
            drafting, _ = timed(partial(kb.draft, data / name))
            fitting, _ = timed(partial(kb.fit, structure=True, target=target))
            scoring, scores = timed(partial(kb.evaluate, target))
        boosting, area = timed(partial(_boosted, join, data / name, target.partition(".")[2]))
        yield name
        yield {
            "draft": spent(drafting),
            "fit --structure": spent(fitting),
            "evaluate": spent(scoring),
            "Boosting, 5 folds": spent(boosting),
            "Its AUC": f"{area:.3f}",
        }
        assert isinstance(scores, Evaluated)
        yield _score("AUC", scores.auc, least)
        yield at_most("Time of the 5 folds", scoring.seconds / boosting.seconds, 1)


def later_seasons(setting: Setting) -> Rows:
    """Podiums from 2015 on, and the football of 2024, from the years before"""
    data = setting.data
    assert data
    import pandas as pd

    results, races = (pd.read_csv(data / f"f1/{name}.csv.gz") for name in ("results", "races"))
    is_late = results.raceId.isin(races.raceId[races.year >= 2015])
    others = [data / f"f1/{name}.csv.gz" for name in ("circuits", "constructors", "drivers", "races")]
    results[is_late].to_csv(test := setting.scratch / "results.csv", index=False)
    with prmkb.open() as kb, warnings.catch_warnings(action="ignore"):
        kb.draft(*others, results=results[~is_late])
        kb.fit(structure=True, target="results.podium")
        scores = kb.evaluate("results.podium", test=test)
        assert isinstance(scores, Evaluated)
        yield _score("f1: AUC", scores.auc, 0.92)

    games = pd.read_csv(data / "football/results.csv.gz").dropna(subset="home_score")
    result = np.array(["loss", "draw", "win"])[np.sign(games.home_score - games.away_score).astype(int) + 1]
    matches = games.assign(id=games.index, home=games.home_team, away=games.away_team, result=result)
    matches, is_late = matches[["id", "home", "away", "neutral", "result"]], games.date >= "2024"
    matches[is_late].to_csv(test := setting.scratch / "Match.csv", index=False)
    (model := setting.scratch / "football.o3prm").write_text(FOOTBALL)
    with prmkb.open() as kb:
        kb.load(
            model, Team=pd.DataFrame({"id": sorted({*matches.home, *matches.away})}), Match=matches[~is_late]
        )
        loss = kb.evaluate("Match.result", test=test).log_loss
    yield {
        "Figure": "football: log loss",
        "Measured": f"{loss:.3f}",
        "Target": verdict("at most 0.895", loss <= 0.895),
    }


def _joined_results(folder: Path) -> Any:
    import pandas as pd

    rows = pd.read_csv(folder / "results.csv.gz").drop(columns="resultId")
    for name, key in (("races", "raceId"), ("drivers", "driverId"), ("constructors", "constructorId")):
        table = pd.read_csv(folder / f"{name}.csv.gz")
        rows = rows.merge(table.filter([key, "year", "round", "nationality"]), on=key)
    return rows.drop(columns="raceId").astype(dict.fromkeys(["driverId", "constructorId"], "category"))


def _joined_people(folder: Path) -> Any:
    import pandas as pd

    rows = pd.read_csv(folder / "people.csv.gz", index_col="playerID")
    for name in ("batting", "pitching"):
        seasons = (
            pd.read_csv(folder / f"{name}.csv.gz").drop(columns="teamID").groupby("playerID").agg(STATISTICS)
        )
        rows = rows.join(seasons.set_axis([f"{name}_{a}_{b}" for a, b in seasons.columns], axis=1))
    return rows


def _boosted(join: Callable[[Path], Any], folder: Path, target: str) -> float:
    """Without LightGBM, it takes the same method from scikit-learn."""
    from importlib import import_module

    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    rows = join(folder)
    features = rows.drop(columns=target)
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    if find_spec("lightgbm"):
        model = import_module("lightgbm").LGBMClassifier(verbose=-1)
    else:
        model = HistGradientBoostingClassifier(random_state=0)
        features = features.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return float(cross_val_score(model, features, rows[target], scoring="roc_auc", cv=folds).mean())


def effect_growth(setting: Setting) -> Rows:
    """`fit --structure --target` with ten times the rows, and with ten times the candidate inputs"""
    sizes = {"base": (ROWS, COLUMNS), "rows": (10 * ROWS, COLUMNS), "inputs": (ROWS, 10 * COLUMNS)}
    costs = {}
    for name, (rows, columns) in sizes.items():
        (folder := setting.scratch / f"growth-{name}").mkdir()
        _write_orders(folder, rows, columns)
        with prmkb.open(base := folder / "kb.duckdb") as kb:
            kb.draft(folder / "customers.csv", folder / "orders.csv")
        costs[name] = run_prmkb("fit", base, "--structure", "--target", "customers.left")
    yield {name: spent(cost) for name, cost in costs.items()}
    for name in ("rows", "inputs"):
        yield at_most(f"Ten times the {name}: time", costs[name].seconds / costs["base"].seconds, 12)
        yield at_most(
            f"Ten times the {name}: memory",
            (costs[name].peak_bytes or 0) / (costs["base"].peak_bytes or 1),
            12,
        )


def _write_orders(folder: Path, rows: int, columns: int) -> None:
    import pandas as pd

    rng = np.random.default_rng(0)
    orders = pd.DataFrame(rng.normal(size=(2 * rows, columns)).round(2)).add_prefix("x")
    orders["customer_id"] = np.arange(2 * rows) // 2
    own = orders.groupby("customer_id")
    left = own.x0.sum() + 2 * np.cos(own.x1.max()) + rng.logistic(size=rows) > 1
    left.rename("left").to_csv(folder / "customers.csv")
    orders.to_csv(folder / "orders.csv", index=False)
