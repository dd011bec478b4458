"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from prmkb.inference.elimination import Engine

Base = Annotated[Path, Argument(metavar="KB", help="The knowledge base, a DuckDB file.", show_default=False)]
Source = Annotated[
    Path,
    Argument(
        metavar="KB",
        help="A knowledge base, or a model file or folder to load in memory.",
        show_default=False,
    ),
]
Targets = Annotated[
    list[str] | None,
    Argument(
        metavar="[TARGET]...",
        help="Server[7].state, p1.state, Server.state or lung. With none, every variable.",
        show_default=False,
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
System = Annotated[str | None, Option(metavar="NAME", help="The O3PRM system, or class, to load.")]
Classpath = Annotated[list[Path] | None, Option(metavar="DIR", help="A root for O3PRM imports. Repeatable.")]
Wait = Annotated[float, Option(metavar="SECONDS", min=0, help="How long to wait for another process.")]
DryRun = Annotated[bool, Option("--dry-run", help="Report what would change, and change nothing.")]
Form = Literal["table", "csv", "json"]
Format = Annotated[Form, Option(help="How to print the result.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write a .csv, .json or .parquet file instead.")]
