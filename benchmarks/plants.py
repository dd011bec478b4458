"""One plant, written as each kind of model.

It has halls of units. Each unit but a hall's first is fed by an earlier one, and has any as a spare.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

import prmkb

Kind = Literal["static", "temporal", "rules", "flat", "numeric", "dated", "uncertain", "ProbLog"]
STEPS, UNITS_IN_A_HALL = 10, 6

MODEL = """class Hall {{ boolean damp {{ [0.85, 0.15] }}; }}
class Unit {{
  Hall hall;  Unit feed;  Unit spare;
  boolean broken {broken};
  boolean live {live};
  boolean alarm dependson live, broken {{ *, *: 0.2, 0.8;  true, false: 0.93, 0.07; }};
  {more}
}}
"""
BROKEN = "dependson hall.damp { false: 0.97, 0.03;  true: 0.8, 0.2; }"
WEARING = "dependson prev.broken { false: 0.96, 0.04;  true: 0.3, 0.7; } initially { [0.9, 0.1] }"
AGEING = "= logistic(age, hall.damp) { *: -4;  age: 0.05;  hall.damp = true: 2; }"
FED = """dependson broken, feed.live { *, *: 0.95, 0.05;  false, true: 0.02, 0.98; }
    otherwise dependson broken { false: 0.02, 0.98;  true: 0.95, 0.05; }"""
NUMBERS = "param real age;  real heat = normal(broken) { false: 20, 2;  true: 26, 3; };"
DECISIONS = """decision boolean mend dependson alarm;
  utility cost dependson mend, broken { false, false: 0;  false, true: -9;  true, *: -2; };"""
RULES = """Unit.live(U) :- Unit(U), not Unit.feed(U, _), Unit.broken(U, false).
Unit.live(U) :- Unit.feed(U, V), Unit.live(V), Unit.broken(U, false).
Unit.live(U) :- Unit.spare(U, V), Unit.live(V), Unit.broken(U, false).
"""
PROGRAM = r"""0.15::damp(H) :- hall(H).
0.03::broken(U) :- unit(U, _).
0.17::broken(U) :- unit(U, H), damp(H).
live(U) :- first(U), \+broken(U).
live(U) :- feed(U, V), live(V), \+broken(U).
0.8::alarm(U) :- unit(U, _), \+live(U).
0.07::alarm(U) :- live(U).
query(live(_)).
"""
LEARNING = PROGRAM.replace("0.8::", "t(_)::")


@dataclass(frozen=True)
class Plant:
    folder: Path
    kind: Kind
    units: int

    @property
    def is_temporal(self) -> bool:
        return self.kind in ("temporal", "dated")

    @property
    def has_classes(self) -> bool:
        return self.kind not in ("flat", "ProbLog")

    def name(self, unit: int, attribute: str) -> str:
        """Return the name of a variable, at the last step if there are steps."""
        if self.kind == "ProbLog":
            return f"{attribute}({unit})"
        return f"Unit[{unit}].{attribute}" + (f"@{STEPS - 1}" if self.is_temporal else "")

    def base(self, name: str, decisions: str = "", program: str = PROGRAM) -> tuple[Path, Path]:
        """Return a knowledge base, and the file or the folder that it was loaded from."""
        (folder := self.folder / name).mkdir(parents=True)
        units, path, seen = self._units(), self.folder / f"{name}.duckdb", {}
        if self.kind == "ProbLog":
            source = _write_program(program, units, folder / "plant.pl")
        else:
            source = self._write_tables(units, folder, decisions)
        if self.kind == "flat":
            with prmkb.open(source) as kb:
                seen = {
                    self.name(k, "alarm"): state
                    for k, state in kb.sql("SELECT instance, state FROM evidence")
                }
                kb.export(source := self.folder / f"{name}.xmlbif")
        with prmkb.open(path) as kb:
            kb.load(source)
            kb.observe(seen)
        return path, source

    def _units(self) -> pd.DataFrame:
        """Return a row for each unit, or for each unit and step."""
        rng, unit = np.random.default_rng(self.units), np.arange(self.units)
        place = unit % UNITS_IN_A_HALL
        feed = pd.Series(unit - place + rng.integers(0, place.clip(min=1)), dtype="Int64").where(place > 0)
        spare = (unit - place + rng.integers(0, UNITS_IN_A_HALL, self.units)).clip(max=self.units - 1)
        table = pd.DataFrame({"id": unit, "hall": unit // UNITS_IN_A_HALL, "feed": feed, "spare": spare})
        if self.is_temporal:
            table = table.merge(pd.DataFrame({"time": range(STEPS)}), how="cross")
        if self.kind == "dated":  # at a step of its own, each hall's last unit moves to the one before it
            has_moved = _is_last(table) & (table["time"] > table["hall"] % (STEPS - 1))
            table["feed"] = table["feed"].mask(has_moved, table["id"] - 1)
        table["alarm"] = rng.choice(["true", "false", ""], len(table), p=[0.15, 0.55, 0.3])
        if self.kind == "numeric":
            table["age"] = rng.uniform(0, 30, len(table)).round(2)
            table["heat"] = rng.normal(20.5, 2.5, len(table)).round(1)
        return table

    def _write_tables(self, units: pd.DataFrame, folder: Path, decisions: str) -> Path:
        if self.kind == "uncertain":  # either of the two units before it may feed a hall's last
            last = units.loc[_is_last(units), ["id"]]
            candidates = [last.assign(feed=last["id"] - k, probability=p) for k, p in ((1, 0.7), (2, 0.3))]
            pd.concat(candidates).to_csv(folder / "Unit.feed.csv", index=False)
            units = units.assign(feed=units["feed"].mask(_is_last(units)))
        units.to_csv(folder / "Unit.csv", index=False)
        pd.DataFrame({"id": units["hall"].unique()}).to_csv(folder / "Hall.csv", index=False)
        parts = {"broken": WEARING if self.is_temporal else BROKEN, "live": FED, "more": decisions}
        if self.kind == "numeric":
            parts |= {"broken": AGEING, "more": NUMBERS + decisions}
        if self.kind == "rules":
            parts["live"] = ""
            (folder / "supply.dl").write_text(RULES)
        (folder / "model.o3prm").write_text(MODEL.format(**parts))
        return folder


def _is_last(units: pd.DataFrame) -> "pd.Series[bool]":
    return units["id"] % UNITS_IN_A_HALL == UNITS_IN_A_HALL - 1


def _write_program(rules: str, units: pd.DataFrame, path: Path) -> Path:
    clauses = [f"hall({hall})." for hall in units["hall"].unique()]
    for unit, hall, feed, alarm in units[["id", "hall", "feed", "alarm"]].to_numpy():
        clauses += [
            f"unit({unit}, {hall}).",
            f"first({unit})." if pd.isna(feed) else f"feed({unit}, {feed}).",
        ]
        if alarm:
            clauses.append(f"evidence(alarm({unit}), {alarm}).")
    path.write_text(rules + "\n".join(clauses))
    return path
