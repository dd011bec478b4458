"""The commands that ask questions."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

from prmkb.cli.display import deliver, say
from prmkb.cli.options import (
    Asking,
    Given,
    LogEvidence,
    Memory,
    Missing,
    Output,
    Source,
    Tables,
    Tame,
    Targets,
    command,
    named_tables,
)
from prmkb.cli.showing import run_requests
from prmkb.errors import Location, PrmkbError, printable, warn
from prmkb.tasks.sources import is_source

app = Typer()


@command(app)
def query(
    source: Source,
    asking: Asking,
    to: Output,
    targets: Targets = None,
    log_evidence: LogEvidence = False,
    joint: Annotated[bool, Option("--joint", help="Give one table over all the targets.")] = False,
    select: Annotated[
        str | None, Option(metavar="SQL", help="Print this SELECT over `result` and the views.")
    ] = None,
    save: Annotated[bool, Option("--save", help="Keep the answer as the view `posteriors`.")] = False,
    tame: Tame = None,
    table: Tables = None,
) -> None:
    """Print posterior marginals.

    With no target, print those of every variable. With an .o3prmr file as KB, run its requests.

    Example: prmkb query fixtures/datacenter Rack.dark --given 'Server[7].ping=false'
    """
    if source.kb.suffix.lower() == ".o3prmr":
        others = (targets, log_evidence, joint, select, save, tame, table, source.system, source.lift)
        if any(others) or asking != Asking():
            raise BadParameter("a request file goes only with --classpath, --format, --out and --overwrite")
        run_requests(source.kb, source.classpath, to)
        return
    if joint and (select is not None or save):
        raise BadParameter("--joint goes with neither --select nor --save")
    if joint and tame is not None:
        raise BadParameter("--joint does not go with --tame")
    if save and is_source(source.kb):
        raise PrmkbError(
            "--save needs a knowledge base", Location(str(source.kb)), "load this into one first."
        )
    to.check(source.kb, [*asking.inputs, *(table or ())], any_columns=select is not None)
    options = asking.options | {"log_evidence": log_evidence, "tame": tame}
    with source.open() as kb:
        if joint:
            deliver(kb.joint(*targets or (), **options), to)
            return
        result = kb.query(*targets or (), select=select, save=save, tables=named_tables(table), **options)
    deliver(result if result.selected is None else result.selected, to)
    if not result.exact and result.selected is not None:
        warn("these rows come from an approximate answer")


@command(app)
def explain(
    source: Source,
    asking: Asking,
    to: Output,
    targets: Targets = None,
    log_evidence: LogEvidence = False,
    tame: Tame = None,
    joint: Annotated[bool, Option("--joint", help="Explain one table over all the targets.")] = False,
    sql: Annotated[bool, Option("--sql", help="Print the statements too.")] = False,
) -> None:
    """Say what a query would do and cost, without doing it.

    Example: prmkb explain fixtures/datacenter Rack.dark --method sve --sql
    """
    to.check(source.kb, asking.inputs, any_columns=True)
    options = asking.options | {"log_evidence": log_evidence, "tame": tame}
    with source.open() as kb:
        deliver(kb.explain(*targets or (), joint=joint, sql=sql, **options), to)


@command(app)
def mpe(
    source: Source,
    asking: Asking,
    to: Output,
    targets: Targets = None,
    top: Annotated[int | None, Option(metavar="K", min=1, help="Give the K most probable.")] = None,
) -> None:
    """Print the most probable joint state of the targets, or of all variables.

    With --top, --out also takes a .png or .svg file.

    Example: prmkb mpe fixtures/datacenter Rack.dark --top 3
    """
    to.check(source.kb, asking.inputs, draws=top is not None)
    with source.open() as kb:
        deliver(kb.mpe(*targets or (), top=top, **asking.options), to)


@command(app, without=("method",))
def sample(
    source: Source,
    asking: Asking,
    to: Output,
    count: Annotated[int, Option(metavar="N", min=1, help="The number of worlds.")] = 1,
) -> None:
    """Draw random worlds, a row for each.

    With a folder as --out, write a table for each class.

    Example: prmkb sample fixtures/datacenter --count 3 --seed 1 --format csv
    """
    if to.out is None or to.out.suffix:
        to.check(source.kb, asking.inputs, any_columns=True)
    with source.open() as kb:
        deliver(kb.sample(count, **asking.options), to)


@command(app)
def batch(
    source: Source,
    cases: Annotated[
        Path, Argument(metavar="CASES", help="A table with a column for each observed variable.")
    ],
    targets: Annotated[list[str], Argument(metavar="TARGET...", help="What to answer for each row.")],
    asking: Asking,
    to: Output,
    impute: Annotated[
        bool, Option("--impute", help="Use the targets' own cells too, to fill in blanks.")
    ] = False,
    best: Annotated[bool, Option("--best", help="Add the likeliest joint state of the targets.")] = False,
) -> None:
    """Answer each row of a table, whose cells are further findings.

    Example: prmkb batch fixtures/datacenter fixtures/whatif.csv 'Rack[0].dark'
    """
    to.check(source.kb, [cases, *asking.inputs])
    with source.open() as kb:
        deliver(kb.batch(cases, *targets, impute=impute, best=best, **asking.options), to)


@command(app)
def check(
    source: Source, to: Output, given: Given = None, memory: Memory = None, missing: Missing = None
) -> None:
    """List minimal sets of conflicting findings.

    The result is a table that `observe --retract` reads.

    Example: prmkb check fixtures/datacenter --format csv
    """
    to.check(source.kb, given)
    with source.open() as kb:
        conflicts = kb.check(given or (), memory, missing)
    if to.out is None and to.format == "table" and not len(conflicts):
        say("No conflicts were found.")
    else:
        deliver(conflicts, to)
    if conflicts.unchecked:
        raise conflicts.unchecked


@command(app)
def ask(
    source: Source,
    rules: Annotated[
        str, Argument(metavar="TEXT", help="A goal, after any rules for this call. Or a .dl file.")
    ],
    asking: Asking,
    to: Output,
    table: Tables = None,
    sql: Annotated[
        bool, Option("--sql", help="Print the SQL that it compiles to, and answer nothing.")
    ] = False,
) -> None:
    """Answer a Datalog goal, with a probability for each binding.

    Example: prmkb ask fixtures/backbone '?- Site(S), not Site.served(S).'
    """
    to.check(source.kb, [*asking.inputs, *(table or ()), *[rules] * ("?-" not in rules)], any_columns=True)
    with source.open() as kb:
        if sql:
            print(*map(printable, kb.ask(rules, tables=named_tables(table), sql=True).splitlines()), sep="\n")
        else:
            deliver(kb.ask(rules, tables=named_tables(table), **asking.options), to)


@command(app)
def sql(
    source: Source,
    statement: Annotated[str, Argument(metavar="STATEMENT", help="One SELECT over the views.")],
    to: Output,
    table: Tables = None,
    missing: Missing = None,
) -> None:
    """Run read-only SQL.

    Example: prmkb sql fixtures/datacenter 'SELECT class, count(*) FROM instances GROUP BY class'
    """
    to.check(source.kb, table, any_columns=True)
    with source.open() as kb:
        deliver(kb.sql(statement, named_tables(table), missing), to)


@command(app)
def info(source: Source, to: Output) -> None:
    """Say what is stored.

    Example: prmkb info fixtures/datacenter
    """
    to.check(source.kb, any_columns=True)
    with source.open() as kb:
        deliver(kb.info(), to)
