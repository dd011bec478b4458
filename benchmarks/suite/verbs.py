"""Every verb, reader and writer, by command and by call, on each kind of model at three sizes.

The *floor* of a job is what DuckDB takes, in the same run, to write as a CSV file and to read again as many
cells as the job has: its variables, or the cells of its result if those are more. A command also has the
start of a Python that imports DuckDB and NumPy.
"""

import shutil
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

import prmkb
from benchmarks.harness import Cost, best, repeats, run_prmkb, run_python, timed
from benchmarks.report import Rows, ratio, spent
from benchmarks.setting import Setting

KINDS = ("static", "temporal", "rules", "flat")
SIZES = {"tiny": 12, "medium": 1200, "large": 60_000}
"""Units. A temporal model has a tenth of them, over STEPS steps, and a flat network a tenth too."""
STEPS, UNITS_IN_A_HALL, ROWS = 10, 6, 100
MAX_FLAT_SAMPLE = 1500
"""Units. A sample of a flat network has a column for each variable."""
FORMATS = ("bif", "xmlbif", "net", "xdsl", "uai")

MODEL = """class Hall {{ boolean damp {{ [0.85, 0.15] }}; }}
class Unit {{
  Hall hall;  Unit feed;  Unit spare;
  boolean broken {broken};
  boolean live {live};
  boolean alarm dependson live, broken {{ *, *: 0.2, 0.8;  true, false: 0.93, 0.07; }};
  {decisions}
}}
"""
BROKEN = "dependson hall.damp { false: 0.97, 0.03;  true: 0.8, 0.2; }"
WEARING = "dependson prev.broken { false: 0.96, 0.04;  true: 0.3, 0.7; } initially { [0.9, 0.1] }"
FED = """dependson broken, feed.live { *, *: 0.95, 0.05;  false, true: 0.02, 0.98; }
    otherwise dependson broken { false: 0.02, 0.98;  true: 0.95, 0.05; }"""
DECISIONS = """decision boolean mend dependson alarm;
  utility cost dependson mend, broken { false, false: 0;  false, true: -9;  true, *: -2; };"""
RULES = """Unit.live(U) :- Unit(U), not Unit.feed(U, _), Unit.broken(U, false).
Unit.live(U) :- Unit.feed(U, V), Unit.live(V), Unit.broken(U, false).
Unit.live(U) :- Unit.spare(U, V), Unit.live(V), Unit.broken(U, false).
"""


@dataclass(frozen=True)
class Job:
    verb: str
    arguments: tuple[str | Path, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    base: Path | None = None
    """If it is not the usual one. A file that does not exist is made by the job."""
    out: str | None = "parquet"
    """The extension of the command's --out, if it has one."""


@dataclass(frozen=True)
class Plant:
    """Halls of units. Each unit but a hall's first is fed by an earlier one, and has any as a spare."""

    folder: Path
    kind: str
    units: int

    def write(self, name: str, decisions: str = "") -> Path:
        (folder := self.folder / name).mkdir(parents=True)
        rng, unit, temporal = (
            np.random.default_rng(self.units),
            np.arange(self.units),
            self.kind == "temporal",
        )
        place = unit % UNITS_IN_A_HALL
        feed = pd.Series(unit - place + rng.integers(0, place.clip(min=1)), dtype="Int64").where(place > 0)
        spare = (unit - place + rng.integers(0, UNITS_IN_A_HALL, self.units)).clip(max=self.units - 1)
        table = pd.DataFrame({"id": unit, "hall": unit // UNITS_IN_A_HALL, "feed": feed, "spare": spare})
        if temporal:
            table = table.merge(pd.DataFrame({"time": range(STEPS)}), how="cross")
        table["alarm"] = rng.choice(["true", "false", ""], len(table), p=[0.15, 0.55, 0.3])
        table.to_csv(folder / "Unit.csv", index=False)
        pd.DataFrame({"id": table["hall"].unique()}).to_csv(folder / "Hall.csv", index=False)
        parts = {"broken": WEARING if temporal else BROKEN, "live": "" if self.kind == "rules" else FED}
        (folder / "model.o3prm").write_text(MODEL.format(decisions=decisions, **parts))
        if self.kind == "rules":
            (folder / "supply.dl").write_text(RULES)
        return folder

    def base(self, name: str, decisions: str = "") -> tuple[Path, Path]:
        """Return a knowledge base, and the files that it was loaded from."""
        files, path = self.write(name, decisions), self.folder / f"{name}.duckdb"
        if self.kind == "flat":
            with prmkb.open(files) as kb:
                seen = {
                    f"Unit[{k}].alarm": state for k, state in kb.sql("SELECT instance, state FROM evidence")
                }
                kb.export(files := self.folder / f"{name}.xmlbif")
        with prmkb.open(path) as kb:
            kb.load(files)
            if self.kind == "flat":
                kb.observe(seen)
        return path, files

    def jobs(self, files: Path) -> Iterator[Job]:
        folder, flat, at = self.folder, self.kind == "flat", f"@{STEPS - 1}" * (self.kind == "temporal")
        one, fresh = "Unit[4].live", folder / "fresh.duckdb"
        goal, cases = f"{one}=false", folder / "cases.csv"
        columns = {f"Unit[{k}].alarm{at}": np.random.default_rng(k).random(ROWS) < 0.3 for k in range(5)}
        pd.DataFrame(columns).to_csv(cases, index=False)
        yield Job("load", (files,), base=fresh, out=None)
        yield Job("observe", (f"Unit[3].broken{at}=true",), out=None)
        if not flat:
            yield Job("remove", ("Unit[5]",), out=None)
            yield Job("draft", (files / "Unit.csv", files / "Hall.csv"), base=fresh, out=None)
            yield Job("ask", ("?- Hall(H), count(U : Unit.hall(U, H), Unit.broken(U)) >= 2.",))
            yield Job("evaluate", ("Unit.alarm",), {"folds": 2, "no_fit": True}, out="json")
        yield Job("advance" if self.kind == "temporal" else "mine", out=None)
        yield Job("fit", options={"iterations": 2}, out=None)
        yield Job("query", (one,), name="query, one target")
        yield Job("query", name="query, all")
        yield Job("query", (one, "Unit[3].live"), {"joint": True}, name="query --joint")
        yield Job("query", (one,), {"do": f"Unit[0].broken{at}=false"}, name="query --do")
        yield from (Job(verb, out="json") for verb in ("explain", "info"))
        yield from (Job(verb) for verb in ("mpe", "check"))
        if not flat or self.units <= MAX_FLAT_SAMPLE:
            yield Job("sample", options={"count": 2, "seed": 0}, out="parquet" if flat else "")
        yield Job("batch", (cases, one))
        yield from (Job(verb, (goal,)) for verb in ("why", "sensitivity"))
        yield Job("importance", (goal,), {"among": f"Unit[0].broken{at}=false"})
        yield Job("voi", (one,))
        if self.kind == "rules":  # only there is the goal logic over its causes
            yield Job("cuts", (goal,))
        if self.kind != "temporal":
            yield Job("decide", base=self.base("deciding", DECISIONS)[0])
        yield Job("report", (goal,), out="html")
        yield Job("plot", (one,), out="png")
        yield Job("sql", ("FROM evidence",))
        for extension in ("", *(f".{each}" for each in FORMATS)):
            yield Job(
                "export", (written := folder / f"exported{extension}",), name=f"export {extension}", out=None
            )
            if flat or not extension:
                yield Job("load", (written,), name=f"load {extension or 'an export'}", base=fresh, out=None)


def prepared(job: Job, base: Path) -> Path:
    """Return the file that a job may change, and clear what an earlier run of it wrote."""
    for old in [
        *base.parent.glob("out*"),
        *base.parent.glob("fresh*"),
        *base.parent.glob("*.evid"),
        *job.arguments[: job.verb == "export"],
    ]:
        shutil.rmtree(old) if Path(old).is_dir() else Path(old).unlink(missing_ok=True)
    return job.base or shutil.copyfile(base, base.with_name("fresh-copy.duckdb"))


def by_call(job: Job, base: Path) -> tuple[Cost, int]:
    """Return the time of a first call with the reading of its result, and the cells of that."""
    options = dict(job.options)
    verb = "joint" if options.pop("joint", False) else job.verb

    def call() -> int:
        result = getattr(kb, verb)(*job.arguments, **options)
        if hasattr(result, "save") and job.out in ("png", "html"):
            result.save(base.with_name(f"out.{job.out}"))
        elif job.out == "":
            prmkb.write(result, base.with_name("out"))
        elif job.out == "parquet":
            return int(np.prod(result.to_arrow().shape))
        return 0

    with prmkb.open(prepared(job, base)) as kb, warnings.catch_warnings(action="ignore"):
        return timed(call)


def by_command(job: Job, base: Path) -> Cost:
    flags: list[str | Path] = []
    for name, value in job.options.items():
        flags += [f"--{name.replace('_', '-')}", *[str(value)] * (value is not True)]
    flags += [] if job.out is None else ["--out", base.with_name(f"out.{job.out}".rstrip("."))]
    unsettled = 3 if job.verb == "fit" else 0
    return run_prmkb(job.verb, prepared(job, base), *job.arguments, *flags, expected_status=unsettled)


@cache
def floor(cells: int, scratch: Path) -> float:
    write = f"COPY (SELECT range, range % 7, random(), 'state' FROM range({cells // 4 + 1})) TO $path"
    path = {"path": str(scratch / "floor.csv")}
    with duckdb.connect() as connection:

        def round_trip() -> None:
            connection.execute(write, path).execute(
                "CREATE OR REPLACE TABLE cells AS FROM read_csv($path)", path
            )

        return best(timed(round_trip)[0] for _ in repeats()).seconds


def verbs_at(size: str, setting: Setting) -> Rows:
    start = best(run_python("-c", "import duckdb, numpy") for _ in repeats()).seconds
    for kind in KINDS:
        units = max(SIZES[size] // (10 if kind in ("temporal", "flat") else 1), SIZES["tiny"])
        plant = Plant(setting.scratch / f"plant-{kind}-{size}", kind, units)
        base, files = plant.base("plant")
        with prmkb.open(base) as kb:
            variables = kb.info().variables * (STEPS if kind == "temporal" else 1)
        yield f"A {size} {kind} model, of {variables:,} variables"
        for job in plant.jobs(files):
            (call, cells), command = by_call(job, base), by_command(job, base)
            least = floor(max(4 * variables, cells), setting.scratch)
            yield {
                "Job": job.name or job.verb,
                "The call": spent(call),
                "Against its floor": ratio(call, Cost(least)),
                "The command": spent(command),
                "Against the floor and the start": ratio(command, Cost(least + start)),
            }
        shutil.rmtree(plant.folder)


def verbs(setting: Setting) -> Rows:
    """Every verb, reader and writer, on static, temporal, rule-defined and flat models of three sizes"""
    for size in SIZES:
        yield from verbs_at(size, setting)
