"""Every verb, reader and writer, on each kind of model at up to three sizes.

The *floor* of a job is what DuckDB takes, in the same run, to write as a CSV file and to read again as many
cells as the job has: its variables, or the cells of its result if those are more. A command also has the
start of a Python that imports DuckDB and NumPy. Commands run at the smallest size, since
at the others they only add that start to the call.
"""

import shutil
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

import prmkb
from benchmarks.harness import Cost, best, repeats, run_prmkb, run_python, timed
from benchmarks.plants import DECISIONS, LEARNING, STEPS, Kind, Plant
from benchmarks.report import Row, Rows, ratio, spent
from benchmarks.setting import Setting
from benchmarks.suite.serving import first_page

SIZES = {"tiny": 12, "medium": 1200, "large": 60_000}
"""Units."""
FEWER: dict[Kind, int] = {"static": 1, "numeric": 3, "uncertain": 3, "rules": 1}
FEWER |= {"temporal": STEPS, "dated": 3 * STEPS, "flat": 10, "ProbLog": 10}
"""Each kind has so many times fewer units, so that the whole takes a few minutes."""
AS_COMMANDS = ("static", "rules", "temporal", "flat", "ProbLog")
"""The kinds that also have the tiny size."""
CASES = 100
MAX_FLAT_SAMPLE = 1500
"""Units. A sample of a model without classes has a column for each variable."""
FORMATS = (".bif", ".xmlbif", ".net", ".xdsl", ".uai")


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


def writes(plant: Plant, source: Path) -> Iterator[Job]:
    fresh, broken = plant.folder / "fresh.duckdb", plant.name(3, "broken")
    yield Job("load", (source,), base=fresh, out=None)
    yield Job("observe", (f"{broken}=true",), out=None)
    if plant.has_classes:
        yield Job("remove", ("Unit[5]",), out=None)
    if plant.kind in ("static", "temporal", "numeric"):
        yield Job("draft", (source / "Unit.csv", source / "Hall.csv"), base=fresh, out=None)
    if plant.is_temporal:
        yield Job("observe", options={"do": f"{broken}=false"}, name="observe --do", out=None)
    if plant.kind == "dated":
        (moved := plant.folder / "Unit.csv").write_text(f"id,time,feed\n4,{STEPS // 2},3\n")
        yield Job("load", (moved,), name="load, one link that moves", out=None)
    yield Job("advance" if plant.is_temporal else "mine", out=None)
    learning = plant.base("learning", program=LEARNING)[0] if plant.kind == "ProbLog" else None
    yield Job("fit", options={"iterations": 2}, base=learning, out=None)


def questions(plant: Plant) -> Iterator[Job]:
    one, mended = plant.name(4, "live"), f"{plant.name(0, 'broken')}=false"
    goal, cases = f"{one}=false", plant.folder / "cases.csv"
    columns = {plant.name(k, "alarm"): np.random.default_rng(k).random(CASES) < 0.3 for k in range(5)}
    pd.DataFrame(columns).to_csv(cases, index=False)
    yield Job("query", (one,), name="query, one target")
    yield Job("query", name="query, all")
    yield Job("query", (one, plant.name(3, "live")), {"joint": True}, name="query --joint")
    yield Job("query", (one,), {"do": mended}, name="query --do")
    yield from (Job(verb, out="json") for verb in ("explain", "info"))
    yield from (Job(verb) for verb in ("mpe", "check"))
    if plant.has_classes or plant.units <= MAX_FLAT_SAMPLE:
        yield Job("sample", options={"count": 2, "seed": 0}, out="" if plant.has_classes else "parquet")
    yield Job("batch", (cases, one))
    yield from (Job(verb, (goal,)) for verb in ("why", "sensitivity"))
    yield Job("importance", (goal,), {"among": mended})
    yield Job("voi", (one,))
    if plant.kind in ("rules", "ProbLog"):  # only there is the goal logic over its causes
        yield Job("cuts", (goal,))
        yield Job("cuts", (goal,), {"count": True}, name="cuts --count")
    if plant.kind == "ProbLog":
        yield Job("ask", ("?- unit(U, 0), broken(U).",))
    if plant.has_classes:
        yield Job("ask", ("?- Hall(H), count(U : Unit.hall(U, H), Unit.broken(U)) >= 2.",))
        yield Job("evaluate", ("Unit.alarm",), {"folds": 2, "no_fit": True}, out="json")
    if plant.kind in ("static", "rules", "flat"):
        yield Job("decide", base=plant.base("deciding", DECISIONS)[0])
    yield Job("report", (goal,), out="html")
    yield Job("plot", (one,), out="png")
    if plant.kind == "numeric":
        yield Job("query", ("Unit.heat",), {"ignore": "Unit.heat"}, name="query, all numbers")
        yield Job("plot", options={"effects": True}, name="plot --effects", out="png")
    yield Job("sql", ("FROM evidence",))


def exports(plant: Plant) -> Iterator[Job]:
    """The writers of networks differ only in their last step, so just the flat model goes to each."""
    networks = {"flat": FORMATS, "numeric": ()}.get(plant.kind, FORMATS[:1])
    for extension in ("", *networks):
        written, fresh = plant.folder / f"exported{extension}", plant.folder / "fresh.duckdb"
        yield Job("export", (written,), name=f"export {extension}", out=None)
        if plant.kind == "flat" or not extension:
            yield Job("load", (written,), name=f"load {extension or 'an export'}", base=fresh, out=None)


def prepared(job: Job, base: Path) -> Path:
    """Return the file that a job may change, and clear what an earlier run of it wrote."""
    written = [path for pattern in ("out*", "fresh*", "*.evid") for path in base.parent.glob(pattern)]
    if job.verb == "export":
        written.append(Path(job.arguments[0]))
    for path in written:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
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
        flag = f"--{name.replace('_', '-')}"
        flags += [flag] if value is True else [flag, str(value)]
    if job.out is not None:
        flags += ["--out", base.with_name(f"out.{job.out}".rstrip("."))]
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


def _row(job: str, call: Cost, command: Cost | None, least: float, start: float) -> Row:
    return {
        "Job": job,
        "The call": spent(call),
        "Against its floor": ratio(call, Cost(least)),
        "The command": spent(command) if command else "",
        "Against the floor and the start": ratio(command, Cost(least + start)),
    }


def verbs_at(size: str, setting: Setting) -> Rows:
    start = best(run_python("-c", "import duckdb, numpy") for _ in repeats()).seconds
    for kind, fewer in FEWER.items():
        if size == "tiny" and kind not in AS_COMMANDS:
            continue
        plant = Plant(
            setting.scratch / f"plant-{kind}-{size}", kind, max(SIZES[size] // fewer, SIZES["tiny"])
        )
        base, source = plant.base("plant")
        with prmkb.open(base) as kb:
            variables = kb.info().variables * (STEPS if plant.is_temporal else 1)
        yield f"A {size} {kind} model, of {variables:,} variables"
        for job in chain(writes(plant, source), questions(plant), exports(plant)):
            call, cells = by_call(job, base)
            command = by_command(job, base) if size == "tiny" else None
            yield _row(
                job.name or job.verb, call, command, floor(max(4 * variables, cells), setting.scratch), start
            )
        started, opened = first_page(base)
        least = floor(4 * variables, setting.scratch)
        yield _row("serve, the first page", opened, Cost(started.seconds + opened.seconds), least, start)
        shutil.rmtree(plant.folder)


def verbs(setting: Setting) -> Rows:
    """Every verb, reader and writer, and the server's first page, on eight kinds of model"""
    for size in SIZES:
        yield from verbs_at(size, setting)
