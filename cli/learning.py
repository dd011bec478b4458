"""The commands that learn a model from tables, and score it."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from typer import Argument, Exit, Option, Typer

from prmkb.cli.display import EXIT_NOT_CONVERGED, deliver, require_converged, say, show
from prmkb.cli.options import (
    Approximate,
    EngineOption,
    Format,
    MaxTable,
    Memory,
    Missing,
    Output,
    Overwrite,
    Seconds,
    Source,
    Stored,
    command,
    input_files,
)
from prmkb.cli.writing import Append, Key
from prmkb.errors import listing, printable, warn
from prmkb.inference.problem import WIDE_MARGIN
from prmkb.results import overwriting
from prmkb.results.rows import Rows
from prmkb.store.tables.conventions import Dangling

if TYPE_CHECKING:
    from prmkb.results.learned import Drafted, Evaluated, FittedStructure, UnseenGroups

app = Typer()


@command(app)
def draft(
    stored: Stored,
    tables: Annotated[
        list[str],
        Argument(
            metavar="TABLE...", help="CSV, Parquet or xlsx files, NAME=PATH, a DuckDB file, or folders."
        ),
    ],
    out: Annotated[Path | None, Option(metavar="MODEL", help="Write the model to this .o3prm file.")] = None,
    key: Key = None,
    dangling: Annotated[Dangling, Option(help="What a reference to an unknown id does.")] = "unset",
    missing: Missing = None,
    append: Append = False,
    replace: Annotated[bool, Option("--replace", help="Discard what the knowledge base holds.")] = False,
    overwrite: Overwrite = False,
    memory: Memory = None,
) -> None:
    """Make a knowledge base and a model from raw tables.

    Example: prmkb draft vans.duckdb fixtures/couriers/raw --out vans.o3prm
    """
    result = stored.open().draft(
        *tables,
        out=out,
        key=key,
        dangling=dangling,
        missing=missing,
        append=append,
        replace=replace,
        overwrite=overwrite,
        memory=memory,
        dry_run=stored.dry_run,
    )
    if stored.format == "table":
        _show_draft(result)
    show(result.loaded if stored.format == "table" else result, stored.format, dry_run=stored.dry_run)


@command(app)
def fit(
    stored: Stored,
    cases: Annotated[
        list[Path] | None,
        Argument(
            metavar="[CASES]...", help="Tables with a column for each observed variable.", show_default=False
        ),
    ] = None,
    prior: Annotated[
        float | None,
        Option(metavar="N", min=0, help="Add this count to each cell, in place of the default smoothing."),
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="Class.attribute", help="Learn just this. Repeatable.")
    ] = None,
    iterations: Annotated[int, Option(metavar="N", min=0, help="The most iterations of EM.")] = 200,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="Says how often each case counts.")] = None,
    missing: Missing = None,
    restarts: Annotated[int, Option(metavar="K", min=1, help="Run EM from K starts, and keep the best.")] = 1,
    seed: Annotated[int, Option(metavar="N", min=0, help="Another seed gives other starts.")] = 0,
    trust: Annotated[float, Option(metavar="N", min=0, help="Count each written row as N cases.")] = 0.0,
    add: Annotated[bool, Option("--add", help="Go on from the counts of the earlier fits.")] = False,
    structure: Annotated[bool, Option("--structure", help="Learn parents too.")] = False,
    target: Annotated[
        list[str] | None,
        Option(metavar="Class.attribute", help="Search only for what predicts this. Repeatable."),
    ] = None,
    forbid: Annotated[
        list[str] | None, Option(metavar="'A->B'", help="An arc that is not to be learned. Repeatable.")
    ] = None,
    require: Annotated[
        list[str] | None,
        Option(metavar="'A->B'", help="An arc that is known, and its direction. Repeatable."),
    ] = None,
    max_parents: Annotated[
        int | None, Option(metavar="N", min=0, help="Add no parent to a table that has N.")
    ] = None,
    approximate: Approximate = False,
    engine: EngineOption = "auto",
    memory: Memory = None,
    seconds: Seconds = None,
    max_table: MaxTable = None,
) -> None:
    """Learn the tables, and perhaps the parents, from cases or the stored evidence.

    Example: prmkb fit dc.duckdb --only Server.ping --dry-run
    """
    from prmkb.results.learned import FittedStructure
    from prmkb.results.summaries import Fitted

    result = stored.open().fit(
        *cases or (),
        prior=prior,
        weight=weight,
        missing=missing,
        only=only or (),
        iterations=iterations,
        restarts=restarts,
        seed=seed,
        trust=trust,
        add=add,
        structure=structure,
        target=target,
        forbid=forbid,
        require=require,
        max_parents=max_parents,
        approximate=approximate,
        engine=engine,
        seconds=seconds,
        max_table=max_table,
        memory=memory,
        dry_run=stored.dry_run,
    )
    if stored.format == "table" and isinstance(result, FittedStructure):
        _show_arcs(result)
        result = Fitted(**{field.name: getattr(result, field.name) for field in fields(Fitted)})
    show(result, stored.format, dry_run=stored.dry_run)
    if not result.converged:
        warn(
            f"EM had not converged after {result.iterations} iterations",
            hint="run `fit` again to go on from here.",
        )
        raise Exit(EXIT_NOT_CONVERGED)


@command(app)
def evaluate(
    source: Source,
    target: Annotated[str, Argument(metavar="TARGET", help="What to predict, such as Flight.late.")],
    cases: Annotated[
        Path | None,
        Argument(
            metavar="[CASES]", help="A table of cases, in place of the stored evidence.", show_default=False
        ),
    ] = None,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="Only test on this table, and learn nothing from it.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="X", help="Keep all that share this slot or column in one fold.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="X", help="Predict later values of this column from earlier ones.")
    ] = None,
    folds: Annotated[int, Option(metavar="K", min=2, help="Hide a Kth of the findings at a time.")] = 5,
    seed: Annotated[int, Option(metavar="N", min=0, help="Another seed gives other folds.")] = 0,
    no_fit: Annotated[bool, Option("--no-fit", help="Score the tables as they are.")] = False,
    missing: Missing = None,
    format: Format = "table",
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Draw calibration and ROC (.png, .svg), or write the scores (.csv, .json)."
        ),
    ] = None,
    overwrite: Overwrite = False,
    approximate: Approximate = False,
    engine: EngineOption = "auto",
    memory: Memory = None,
    seconds: Seconds = None,
    max_table: MaxTable = None,
) -> None:
    """Score how well a target is predicted, by cross-validation.

    Example: prmkb evaluate fixtures/datacenter Server.ping --no-fit
    """
    picture = out if out and out.suffix.lower() in (".png", ".svg") else None
    inputs = [table for table in (cases, test) if table]
    to = Output(format) if picture else Output(format, out, overwrite)
    to.check(source.kb, inputs, any_columns=True)
    if picture:
        overwriting.check(picture, input_files(source.kb, inputs), overwrite)
    with source.open() as kb:
        result = kb.evaluate(
            target,
            cases,
            folds,
            seed,
            no_fit,
            picture,
            overwrite,
            test=test,
            group=group,
            by=by,
            missing=missing,
            approximate=approximate,
            engine=engine,
            memory=memory,
            seconds=seconds,
            max_table=max_table,
        )
    if to.out is None and format == "table":
        _show_scores(result)
    else:
        deliver(result, to)
    require_converged(result.widest_margin <= WIDE_MARGIN)
    if not result.converged:
        warn(
            "EM had not converged in some fold", hint="run `fit` with more --iterations, and score it again."
        )
        raise Exit(EXIT_NOT_CONVERGED)


def _show_rows(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    columns = np.array(rows, object).reshape(-1, len(header)).T
    show(Rows.of(list(zip(header, columns, strict=True))), "table")


def _show_draft(result: "Drafted") -> None:
    _show_rows(["class", "has"], list(result.classes.items()))
    say("")
    _show_rows(
        ["column", "role", "detail"], [(f"{c.table}.{c.column}", c.role, c.detail) for c in result.columns]
    )
    say("", *(f"unsure: {printable(doubt)}" for doubt in result.unsure), *[""] * bool(result.unsure))


def _show_arcs(result: "FittedStructure") -> None:
    if arcs := sorted([*result.arcs, *result.per], key=lambda arc: -arc.gain):
        _show_rows(["parent", "child", "gain"], [(arc.parent, arc.child, f"{arc.gain:,.1f}") for arc in arcs])
    else:
        say("No arc was added.")
    if open_arcs := [printable(f"{arc.parent} -> {arc.child}") for arc in result.arcs if arc.undecided]:
        say(
            "",
            f"The direction of {listing(open_arcs)} is open. That matters only for actions: see --require.",
        )
    say(*(f"left out, to keep the model narrow: {printable(arc)}" for arc in result.left_out), "")


def _show_scores(result: "Evaluated") -> None:
    _show_score_table(result)
    say(
        "",
        f"{result.cases:,} findings were hidden and predicted. The baseline knows {result.baseline_knows}.",
        f"Learned from {printable(result.learned_from)}.",
    )
    if unseen := result.unseen_groups:
        say("", f"The model tells by {printable(unseen.group)}. On values of it that it has not seen:", "")
        _show_score_table(unseen)
        say("", f"Learned from {printable(unseen.learned_from)}.")
    if not result.exact:
        margin = f" The widest margin of a probability is ±{result.widest_margin:.3g}."
        say("These scores are approximate, not exact." + (margin if result.widest_margin else ""))


def _show_score_table(scores: "Evaluated | UnseenGroups") -> None:
    rows = [
        (name.replace("_", " "), _score_text(getattr(scores, name)), _score_text(base))
        for name, base in vars(scores.baseline).items()
    ]
    _show_rows(["score", "model", "baseline"], rows)


def _score_text(score: float | None) -> str:
    """Give at least three significant digits."""
    if score is None:
        return "none"
    return f"{score:#.3g}" if 0 < score < 0.01 else f"{score:.4f}"
