"""The commands that only read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import prmkb
from prmkb import output
from prmkb.cli.display import show
from prmkb.cli.options import (
    Classpath,
    EngineOption,
    Format,
    Given,
    LogEvidence,
    Memory,
    Out,
    Source,
    System,
    Targets,
    Wait,
)
from prmkb.errors import Place
from prmkb.sources import Sources
from prmkb.store.staging import NamedTable

app = Typer()


@app.command()
def query(
    kb: Source,
    targets: Targets = None,
    given: Given = None,
    log_evidence: LogEvidence = False,
    engine: EngineOption = "auto",
    memory: Memory = None,
    format: Format = "table",
    out: Out = None,
    system: System = None,
    classpath: Classpath = None,
    wait: Wait = 30,
) -> None:
    """Print posterior marginals.

    Example: prmkb query fixtures/datacenter Rack.dark --given 'Server[7].ping=false'
    """
    _check_out(out, kb, given)
    with prmkb.open(kb, system=system, classpath=classpath or (), wait=wait) as base:
        result = base.query(
            *targets or (), given=given or (), log_evidence=log_evidence, engine=engine, memory=memory
        )
    show(result, format, out)


@app.command()
def explain(
    kb: Source,
    targets: Targets = None,
    given: Given = None,
    log_evidence: LogEvidence = False,
    engine: EngineOption = "auto",
    memory: Memory = None,
    sql: Annotated[bool, Option("--sql", help="Print the statements too.")] = False,
    format: Format = "table",
    out: Out = None,
    system: System = None,
    classpath: Classpath = None,
    wait: Wait = 30,
) -> None:
    """Say what a query would do and cost, without doing it.

    Example: prmkb explain fixtures/datacenter Rack.dark --engine sql --sql
    """
    _check_out(out, kb, given)
    with prmkb.open(kb, system=system, classpath=classpath or (), wait=wait) as base:
        result = base.explain(
            *targets or (),
            given=given or (),
            log_evidence=log_evidence,
            engine=engine,
            memory=memory,
            sql=sql,
        )
    show(result, format, out)


@app.command()
def mpe(
    kb: Source,
    given: Given = None,
    engine: EngineOption = "auto",
    memory: Memory = None,
    format: Format = "table",
    out: Out = None,
    system: System = None,
    classpath: Classpath = None,
    wait: Wait = 30,
) -> None:
    """Print the most probable joint state of all variables.

    Example: prmkb mpe fixtures/datacenter
    """
    _check_out(out, kb, given)
    with prmkb.open(kb, system=system, classpath=classpath or (), wait=wait) as base:
        result = base.mpe(given=given or (), engine=engine, memory=memory)
    show(result, format, out)


@app.command()
def sql(
    kb: Source,
    statement: Annotated[str, Argument(help="One SELECT over the views.", show_default=False)],
    format: Format = "table",
    out: Out = None,
    system: System = None,
    classpath: Classpath = None,
    wait: Wait = 30,
) -> None:
    """Run read-only SQL.

    Example: prmkb sql fixtures/datacenter 'SELECT class, count(*) FROM instances GROUP BY class'
    """
    _check_out(out, kb)
    with prmkb.open(kb, system=system, classpath=classpath or (), wait=wait) as base:
        result = base.sql(statement)
    show(result, format, out)


@app.command()
def info(
    kb: Source,
    format: Format = "table",
    out: Out = None,
    system: System = None,
    classpath: Classpath = None,
    wait: Wait = 30,
) -> None:
    """Say what is stored.

    Example: prmkb info fixtures/datacenter
    """
    _check_out(out, kb)
    with prmkb.open(kb, system=system, classpath=classpath or (), wait=wait) as base:
        result = base.info()
    show(result, format, out)


def _check_out(out: Path | None, kb: Path, given: Sequence[str] | None = None) -> None:
    """Refuse a bad `--out` before the work is done."""
    if out is None:
        return
    output.format_of(out)
    inputs = [kb, *(table.path if (table := NamedTable.parse(text)) else Path(text) for text in given or ())]
    inputs += [table.path for table in Sources.of([kb]).tables] if kb.is_dir() else []
    if out.resolve() in [path.resolve() for path in inputs]:
        raise prmkb.PrmkbError("this file is an input of the command", Place(str(out)), "write to another.")
