"""The arguments and options that several commands share.

A parameter whose type is one of the classes here stands for all the fields of that class, each as an option.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option, Typer

import prmkb
from prmkb.inference.settings import Engine, Method
from prmkb.results import output, overwriting
from prmkb.store.file.storage import File
from prmkb.store.tables.inputs import split_name
from prmkb.tasks.sources import models_in, tables_in

Targets = Annotated[
    list[str] | None,
    Argument(
        metavar="[TARGET]...", help="Server[7].state, p1.state, Server.state or lung.", show_default=False
    ),
]
Given = Annotated[
    list[str] | None,
    Option(metavar="FINDING", help="Evidence for this call only: TARGET=STATE, or a file. Repeatable."),
]
LogEvidence = Annotated[bool, Option("--log-evidence", help="Also compute ln P(evidence).")]
EngineOption = Annotated[Engine, Option(help="What multiplies the factors.")]
Memory = Annotated[
    str | None,
    Option(metavar="SIZE", help="The limit on memory, such as 2GB. By default, half of what is free."),
]
Seconds = Annotated[
    float | None, Option(metavar="S", help="Refuse exact work that is estimated to take longer.")
]
MaxTable = Annotated[
    float | None, Option(metavar="CELLS", min=1, help="The largest table that inference may make.")
]
System = Annotated[str | None, Option(metavar="NAME", help="The O3PRM system, or class, to load.")]
Classpath = Annotated[list[Path] | None, Option(metavar="DIR", help="A root for O3PRM imports. Repeatable.")]
Lift = Annotated[bool, Option("--lift", help="Turn a flat network into one class per distinct table.")]
MissionTime = Annotated[
    float | None,
    Option(metavar="HOURS", min=0, help="For the exponential events of a fault tree. By default 8,760."),
]
Wait = Annotated[float, Option(metavar="SECONDS", min=0, help="How long to wait for another process.")]
Tame = Annotated[
    float | None, Option(metavar="EPS", help="Merge messages within this of their mean. Inexact.")
]
Approximate = Annotated[
    bool, Option("--approximate", help="Answer inexactly what is too wide to answer exactly.")
]
Form = Literal["table", "csv", "json"]
Format = Annotated[Form, Option(help="How to print the result.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a file that prmkb did not write.")]
Tables = Annotated[
    list[str] | None,
    Option(metavar="NAME=PATH", help="A table of your own to read by that name. Repeatable."),
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="A cell with this text is blank, as one with NA is. Repeatable."),
]


def named_tables(tables: Sequence[str] | None) -> dict[str, Path]:
    """A table without a name is named for its file."""
    named = {name or path.name.partition(".")[0]: path for name, path in map(split_name, tables or ())}
    if len(named) < len(tables or ()):
        raise BadParameter("two tables have the same name", param_hint="--table")
    return named


def input_files(kb: Path, others: Sequence[str | Path] | None = None) -> list[Path]:
    """Return what a command reads, and so may not replace."""
    loaded = [*models_in(kb), *tables_in(kb)] if kb.is_dir() else []
    return [kb, *loaded, *(split_name(text)[1] for text in others or ())]


@dataclass(frozen=True)
class Source:
    """What a command reads."""

    kb: Annotated[
        Path, Argument(metavar="KB", help="A knowledge base, or a model file or folder to load in memory.")
    ]
    system: System = None
    classpath: Classpath = None
    lift: Lift = False
    mission_time: MissionTime = None
    wait: Wait = 30

    def open(self) -> prmkb.KnowledgeBase:
        return prmkb.open(
            self.kb,
            system=self.system,
            classpath=self.classpath or (),
            lift=self.lift,
            wait=self.wait,
            mission_time=self.mission_time,
        )


@dataclass(frozen=True)
class Stored:
    """What a command writes."""

    kb: Annotated[Path, Argument(metavar="KB", help="The knowledge base, a DuckDB file.")]
    dry_run: Annotated[bool, Option("--dry-run", help="Report what would change, and change nothing.")] = (
        False
    )
    format: Format = "table"
    wait: Wait = 30

    def open(self) -> prmkb.KnowledgeBase:
        """Unlike `prmkb.open`, never take a model for the knowledge base: the write would be lost."""
        return prmkb.KnowledgeBase(File(self.kb, self.wait))


@dataclass(frozen=True)
class Output:
    format: Format = "table"
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write a .csv, .json or .parquet file instead.")
    ] = None
    overwrite: Overwrite = False

    def check(
        self,
        kb: Path,
        inputs: Sequence[str | Path] | None = None,
        any_columns: bool = False,
        draws: bool = False,
    ) -> None:
        """Refuse a bad `--out` before the work. With `any_columns`, the result tells what it may replace."""
        if self.out is None:
            if self.overwrite:
                raise BadParameter("--overwrite goes with --out")
            return
        if self.out.exists():
            overwriting.check(self.out, input_files(kb, inputs), self.overwrite or any_columns)
        output.format_of(self.out, output.PICTURES * draws)


@dataclass(frozen=True)
class Asking:
    """The keywords of `prmkb.engine.query.Options` that questions share."""

    given: Given = None
    do: Annotated[
        list[str] | None,
        Option(
            metavar="TARGET=STATE", help="Force a variable, and answer for the world after that. Repeatable."
        ),
    ] = None
    then: Annotated[
        list[str] | None, Option(metavar="FINDING", help="What is seen after --do. Repeatable.")
    ] = None
    ignore: Annotated[
        list[str] | None,
        Option(metavar="TARGET", help="Leave its stored findings out of this call. Repeatable."),
    ] = None
    missing: Missing = None
    method: Annotated[Method, Option(help="What work is shared: none, by class, or by pattern too.")] = "auto"
    engine: EngineOption = "auto"
    memory: Memory = None
    seconds: Seconds = None
    max_table: MaxTable = None
    workers: Annotated[int, Option(metavar="N", min=1, help="The number of threads that infer.")] = 1
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None
    at: Annotated[str | None, Option(metavar="TIME", help="A step, a date, +N, or a range A..B.")] = None
    until: Annotated[str | None, Option(metavar="TIME", help="Ignore the evidence after this.")] = None
    filter: Annotated[bool, Option("--filter", help="Let each step see only the evidence up to it.")] = False
    approximate: Approximate = False
    seed: Annotated[int | None, Option(metavar="N", min=0, help="Chooses the random numbers.")] = None

    @property
    def inputs(self) -> list[str]:
        """What may name a file."""
        return [text for texts in (self.given, self.do, self.then, self.ignore) for text in texts or ()]

    @property
    def options(self) -> Any:
        return asdict(self)


@dataclass(frozen=True)
class Reading:
    """How the tables of a write are read."""

    select: Annotated[
        str | None, Option(metavar="SQL", help="Reshape the one table given, seen as `input`.")
    ] = None
    step: Annotated[str | None, Option(metavar="LENGTH", help="Give steps dates: 15min, 1h, 1d, 1w.")] = None
    start: Annotated[str | None, Option(metavar="DATE", help="When step 0 begins.")] = None
    missing: Missing = None


def command(app: Typer, without: Sequence[str] = ()) -> Callable[[Callable[..., None]], None]:
    """Register a command, with each parameter that is a group of options spread out.

    The fields named in `without` would have no effect: they are not offered, and keep their defaults.
    """

    def register(function: Callable[..., None]) -> None:
        own = inspect.signature(function).parameters
        groups = {
            name: inspect.signature(p.annotation).parameters
            for name, p in own.items()
            if isinstance(p.annotation, type) and is_dataclass(p.annotation)
        }
        spread = [
            field.replace(kind=field.KEYWORD_ONLY)
            for name, p in own.items()
            for field in groups.get(name, {name: p}).values()
            if field.name not in without
        ]

        @wraps(function)
        def run(**values: Any) -> None:
            built = {
                name: own[name].annotation(**{f: values.pop(f) for f in fields if f in values})
                for name, fields in groups.items()
            }
            function(**built, **values)

        run.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
        run.__annotations__ = {field.name: field.annotation for field in spread}
        text = inspect.cleandoc(function.__doc__ or "")
        # A paragraph that starts with \b is not wrapped, so the example can be pasted.
        summary = text.partition("\n")[0]
        app.command(help=text.replace("Example:", "\b\nExample:"), short_help=summary)(run)

    return register
