"""The commands that change a knowledge base."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

import prmkb
from prmkb.cli.display import show
from prmkb.cli.options import Base, Classpath, DryRun, Format, System, Wait
from prmkb.store.storage import File

app = Typer()


@app.command()
def load(
    kb: Base,
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Models, tables, Class=TABLE, or folders.")],
    system: System = None,
    classpath: Classpath = None,
    replace: Annotated[bool, Option("--replace", help="Start afresh.")] = False,
    dry_run: DryRun = False,
    format: Format = "table",
    wait: Wait = 30,
) -> None:
    """Load models and tables. Rows whose ids exist are updated.

    Example: prmkb load dc.duckdb fixtures/datacenter
    """
    report = _stored(kb, wait).load(
        *paths, system=system, classpath=classpath or (), replace=replace, dry_run=dry_run
    )
    show(report, format)


@app.command()
def observe(
    kb: Base,
    findings: Annotated[
        list[str] | None,
        Argument(metavar="[FINDING]...", help="TARGET=STATE, TARGET=a|b, TARGET~0.8,0.2 or a file."),
    ] = None,
    retract: Annotated[
        list[str] | None, Option(metavar="TARGET", help="First remove the evidence on this. Repeatable.")
    ] = None,
    dry_run: DryRun = False,
    format: Format = "table",
    wait: Wait = 30,
) -> None:
    """Store evidence. A finding replaces the stored one on its variable.

    Example: prmkb observe dc.duckdb 'Server[7].ping=false'
    """
    if not findings and not retract:
        raise BadParameter("give a finding, or --retract")
    show(_stored(kb, wait).observe(*findings or (), retract=retract or (), dry_run=dry_run), format)


def _stored(path: Path, wait: float) -> prmkb.KnowledgeBase:
    """Unlike `prmkb.open`, never take a model for the knowledge base: the write would be lost."""
    return prmkb.KnowledgeBase(File(path, wait))
