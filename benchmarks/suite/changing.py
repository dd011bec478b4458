"""Systems that change, and links that are uncertain."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

import prmkb
from benchmarks.harness import BenchmarkError, Cost, best, check_same, repeats, timed
from benchmarks.report import Rows, at_most, spent
from benchmarks.setting import Setting
from benchmarks.workloads import Rng

Columns = dict[str, np.ndarray]

PUMPS, DAYS, EARLY_DAY, SWAPPED, REPAIRED = 10_000, 365, 30, 100, 100
METERS, METERS_PER_FEEDER, OUTAGE_DAYS = 100_000, 50, 30
HIDDEN_METERS = 10_000
PRIOR = (0.6, 0.2, 0.2)

FLEET = """\
type condition labels(good, worn, broken);
class Station { param real grit default 0.01; }
class Pump {
  Station station;
  condition health dependson prev.health {
    good: "1 - station.grit", "station.grit", 0;  worn: 0.05, 0.9, 0.05;  broken: 0.2, 0, 0.8;
  } initially { [0.9, 0.1, 0] };
  boolean loud dependson health { good: 0.95, 0.05;  worn: 0.4, 0.6;  broken: 0.1, 0.9; };
}
"""
GRID = """\
class Feeder {
  boolean down dependson prev.down { false: 0.9, 0.1;  true: 0.7, 0.3; } initially { [0.9, 0.1] };
}
class Meter {
  Feeder feeder;
  boolean dark dependson feeder.down { false: 0.99, 0.01;  true: 0.1, 0.9; };
}
"""


def swaps(setting: Setting) -> Rows:
    """10,000 pumps, of which 1% move to another station each day: a day's observe, advance and query"""
    still = _day(setting.scratch / "still", DAYS, swapped=0)
    early = _day(setting.scratch / "early", EARLY_DAY, SWAPPED)
    late = _day(setting.scratch / "late", DAYS, SWAPPED)
    yield {"No changes, day 365": spent(still), "Day 30": spent(early), "Day 365": spent(late)}
    yield at_most("With changes against without", late.seconds / still.seconds, 2)
    yield at_most("Day 365 against day 30", late.seconds / early.seconds, 1.2)


def repaired_fleet(setting: Setting) -> Rows:
    """10,000 pumps, of which 1% are repaired each day: a day's observe, advance and query"""
    still = _day(setting.scratch / "unrepaired", DAYS)
    early = _day(setting.scratch / "repaired early", EARLY_DAY, repaired=REPAIRED)
    late = _day(setting.scratch / "repaired late", DAYS, repaired=REPAIRED)
    yield {"No repairs, day 365": spent(still), "Day 30": spent(early), "Day 365": spent(late)}
    yield at_most("With repairs against without", late.seconds / still.seconds, 2)
    yield at_most("Day 365 against day 30", late.seconds / early.seconds, 1.2)


def _day(folder: Path, days: int, swapped: int = 0, repaired: int = 0) -> Cost:
    """Return the least cost of the last three days. Each day's swaps are loaded before its readings."""
    rng, pumps = np.random.default_rng(0), np.arange(PUMPS)
    stations = {"id": np.arange(100), "grit": 0.01 * (1 + np.arange(100) % 4)}

    def moves(steps: range) -> Columns:
        moved = np.concatenate([rng.choice(PUMPS, swapped, replace=False) for _ in steps])
        return {"id": moved, "time": np.repeat(steps, swapped), "station": rng.integers(100, size=len(moved))}

    def mended(steps: range) -> Columns:
        ids = np.concatenate([rng.choice(PUMPS, repaired, replace=False) for _ in steps])
        return {"id": ids, "time": np.repeat(steps, repaired), "health": np.full(len(ids), "good", object)}

    def readings(steps: range) -> Columns:
        read = np.concatenate([rng.choice(PUMPS, PUMPS // 10, replace=False) for _ in steps])
        return {"id": read, "time": np.repeat(steps, PUMPS // 10), "loud": rng.random(len(read)) < 0.2}

    with _base(folder, FLEET, Station=stations, Pump={"id": pumps, "station": pumps % 100}) as kb:

        def routine(today: Path, done: Path | None) -> None:
            kb.observe(Pump=today, do=done and {"Pump": done})
            kb.advance()
            if not kb.query("Pump.health").exact:
                raise BenchmarkError("the answer is not exact")

        costs = []
        for steps in (range(days - 3), *(range(day, day + 1) for day in range(days - 3, days))):
            if swapped:
                kb.load(Pump=_table(folder / "moves", moves(steps)))
            today = _table(folder / "today", readings(steps))
            done = _table(folder / "done", mended(steps)) if repaired else None
            costs.append(timed(partial(routine, today, done))[0])
    return best(costs[1:])


def feeders(setting: Setting) -> Rows:
    """Meters with three candidate feeders each, and 30 days of outages: the likeliest feeder of each"""
    certain, _ = _inventory(setting.scratch / "certain", METERS, is_uncertain=False)
    quarter, _ = _inventory(setting.scratch / "quarter", METERS // 4, is_uncertain=True)
    whole, right = _inventory(setting.scratch / "whole", METERS, is_uncertain=True)
    yield {
        "Certain links": spent(certain),
        "25,000 meters": spent(quarter),
        "100,000": spent(whole),
        "Right": f"{right:.1%}",
    }
    yield at_most("Uncertain links against certain ones", whole.seconds / certain.seconds, 5)
    yield at_most("Four times the meters", whole.seconds / quarter.seconds, 5)
    yield from _hidden_feeders(setting.scratch / "hidden")


class _Grid(NamedTuple):
    """The truth behind a knowledge base of meters."""

    candidates: np.ndarray
    """The feeders of each meter, of which the one at position `true` is its own."""
    true: np.ndarray
    down: np.ndarray
    dark: np.ndarray
    """By day and feeder, and by day and meter."""


def _grid(folder: Path, count: int, is_uncertain: bool = True, is_hidden: bool = False) -> _Grid:
    rng, meters, feeder_count = np.random.default_rng(0), np.arange(count), count // METERS_PER_FEEDER
    candidates = np.sort((meters[:, None] // METERS_PER_FEEDER + np.arange(3)) % feeder_count, axis=1)
    true = rng.choice(3, count, p=PRIOR)
    down = rng.random((OUTAGE_DAYS, feeder_count)) < 0.12
    dark = _reports(rng, down[:, candidates[meters, true]])
    links: Columns = {"id": meters, "feeder": candidates[meters, true]}
    if is_uncertain:
        links = {"id": meters.repeat(3), "feeder": candidates.ravel(), "probability": np.tile(PRIOR, count)}
    tables = {"Feeder": {"id": np.arange(feeder_count)}, "Meter": {"id": meters}, "Meter.feeder": links}
    with _base(folder, GRID, **tables) as kb:
        kb.observe(Meter=_outages(folder, "dark", dark))
        if not is_hidden:
            kb.observe(Feeder=_outages(folder, "down", down))
    return _Grid(candidates, true, down, dark)


def _hidden_feeders(folder: Path) -> Rows:
    grid = _grid(folder, HIDDEN_METERS, is_hidden=True)
    with prmkb.open(folder / "kb.duckdb") as kb:
        cost, result = timed(partial(kb.query, "Meter.feeder", approximate=True))
    rows = result.rows().to_numpy()
    right = (rows["probability"].reshape(-1, 3).argmax(axis=1) == grid.true).mean()
    yield {f"{HIDDEN_METERS:,} meters, hidden feeders": spent(cost), "Right": f"{right:.1%}"}
    yield at_most("Mean margin", rows["margin"].mean(), 0.1, "")


def _inventory(folder: Path, count: int, is_uncertain: bool) -> tuple[Cost, float]:
    """Return the cost of a query that weighs all outages, and the share of meters whose feeder it finds."""
    candidates, true, down, dark = _grid(folder, count, is_uncertain)

    def query() -> np.ndarray:
        with prmkb.open(folder / "kb.duckdb") as kb:
            result = kb.query("Meter.feeder" if is_uncertain else "Feeder.down", log_evidence=True)
            return result.rows().to_numpy()["probability"]

    runs = [timed(query) for _ in repeats()]
    if not is_uncertain:
        return best(cost for cost, _ in runs), 1.0
    chance = np.where(down[:, candidates], 0.9, 0.01)
    expected = PRIOR * np.where(dark[:, :, None], chance, 1 - chance).prod(axis=0)
    found = runs[0][1].reshape(count, 3)
    check_same(found, expected / expected.sum(axis=1, keepdims=True))
    return best(cost for cost, _ in runs), float((found.argmax(axis=1) == true).mean())


def _reports(rng: Rng, down: np.ndarray) -> np.ndarray:
    return rng.random(down.shape) < np.where(down, 0.9, 0.01)


def _outages(folder: Path, name: str, states: np.ndarray) -> Path:
    time, instance = np.indices(states.shape).reshape(2, -1)
    return _table(folder / name, {"id": instance, "time": time, name: states.ravel()})


def _base(folder: Path, model: str, **tables: Columns) -> prmkb.KnowledgeBase:
    folder.mkdir()
    (folder / "model.o3prm").write_text(model)
    kb = prmkb.open(folder / "kb.duckdb")
    kb.load(folder / "model.o3prm", *(_table(folder / name, columns) for name, columns in tables.items()))
    return kb


def _table(stem: Path, columns: Columns) -> Path:
    path = stem.with_name(f"{stem.name}.parquet")
    with duckdb.connect() as database:
        database.register("rows", columns)
        database.table("rows").write_parquet(str(path))
    return path
