"""The verbs that learn a model from data, and score it."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from prmkb.base.arrays import NO_INTS
from prmkb.engine.query import Query
from prmkb.engine.refusals import in_the_users_words
from prmkb.engine.session import Write
from prmkb.errors import PrmkbError
from prmkb.formats.tables.cells import named_blanks
from prmkb.formats.tables.frames import Frame
from prmkb.inference.budget import Budget
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.conventions import Dangling
from prmkb.store.tables.inputs import NamedTable
from prmkb.verbs.base import Base
from prmkb.verbs.declaration import Argument, Option, verb
from prmkb.verbs.options import (
    Append,
    ClassTables,
    DryRun,
    Key,
    Memory,
    Missing,
    Options,
    Overwrite,
    only,
    query_of,
    refuse_unknown,
)

if TYPE_CHECKING:
    from prmkb.results.learned import Drafted, Evaluated, EvaluatedNumber
    from prmkb.results.summaries import Fitted

Names = str | Sequence[str]
_SHARED = ("missing", "approximate", "engine", "memory", "seconds", "max_table", "strategy")


@verb(
    example="prmkb draft vans.duckdb fixtures/couriers/raw --out vans.o3prm",
    details="Each table becomes a class, and its further blanks are stored for later tables. "
    "See [drafting](drafting.md).",
    returns="`Drafted`, with the `model` as text and what it was `unsure` of",
    writes=True,
)
def draft(
    self: Base,
    *tables: Annotated[
        str | Path | Mapping[str, Frame],
        Argument(
            "CSV, Parquet or xlsx files, NAME=PATH, a DuckDB file, or folders.",
            "TABLE",
            required=True,
            reads_file=True,
        ),
    ],
    out: Annotated[
        str | Path | None,
        Option("Write the model to this .o3prm file.", "MODEL", kind=Path, writes_file=True),
    ] = None,
    key: Key = None,
    dangling: Annotated[Dangling, Option("What a reference to an unknown id does.")] = "unset",
    replace: Annotated[bool, Option("Discard what the knowledge base holds.")] = False,
    overwrite: Overwrite = False,
    memory: Memory = None,
    dry_run: DryRun = False,
    missing: Missing = None,
    append: Append = False,
    **frames: ClassTables,
) -> "Drafted":
    """Make a knowledge base and a model from raw tables."""
    from prmkb.results.whole_files import replacing
    from prmkb.tasks.draft import check_out, draft, raw_tables

    blanks = named_blanks(missing)
    budget = Budget.parse(memory)
    named = [table.with_blanks(blanks) for table in raw_tables(tables, frames)]
    if out is not None:
        check_out(Path(out), named, overwrite)
    with ExitStack() as stack:  # the file takes its place once the knowledge base is stored
        model_file = None
        if out is not None and not dry_run:
            model_file = stack.enter_context(replacing(Path(out)))
        with self._session.writing(dry_run, create=True, scrub=replace) as write:
            drafted = draft(write, named, key, dangling, replace, append, budget)
            if model_file:
                model_file.write_bytes(drafted.model.encode())
    return drafted


@verb(
    example="prmkb fit dc.duckdb --only Server.ping --dry-run",
    shared=only(*_SHARED),
    details="See [learning](learning.md).",
    returns="`Fitted`. With `structure`, it also has the `arcs`",
    writes=True,
)
def fit(  # type: ignore[misc]  # `seed` is one of the options, and has its own place here
    self: Base,
    *cases: Annotated[
        str | Path | Frame,
        Argument(
            "Tables with a column for each observed variable, or with `id` and `time`.",
            "CASES",
            kind=Path,
            reads_file=True,
        ),
    ],
    prior: Annotated[
        float | None,
        Option(
            "Add this count to each cell, in place of the default smoothing.",
            "N",
            least=0,
            details="See [rows with little data](learning.md#rows-with-little-data).",
        ),
    ] = None,
    only: Annotated[Names, Option("Learn just this.", "Class.attribute", repeatable=True)] = (),
    iterations: Annotated[
        int,
        Option("The most iterations of EM.", "N", least=0, details="A dry run of 0 gives the cost of one."),
    ] = 200,
    restarts: Annotated[int, Option("Run EM from K starts, and keep the best.", "K", least=1)] = 1,
    seed: Annotated[int, Option("Another seed gives other starts.", "N", least=0)] = 0,
    trust: Annotated[float, Option("Count each written row as N cases.", "N", least=0)] = 0.0,
    add: Annotated[bool, Option("Go on from the counts of the earlier fits.")] = False,
    dry_run: DryRun = False,
    weight: Annotated[str | None, Option("Says how often each case counts.", "COLUMN")] = None,
    structure: Annotated[
        bool, Option("Learn parents too.", details="See [structure](structure.md).")
    ] = False,
    target: Annotated[
        Names | None, Option("Search only for what predicts this.", "Class.attribute", repeatable=True)
    ] = None,
    forbid: Annotated[
        Names | None, Option("An arc that is not to be learned.", "'A->B'", repeatable=True)
    ] = None,
    max_parents: Annotated[int | None, Option("Add no parent to a table that has N.", "N", least=0)] = None,
    require: Annotated[
        Names | None, Option("An arc that is known, and its direction.", "'A->B'", repeatable=True)
    ] = None,
    **options: Unpack[Options],
) -> "Fitted":
    """Learn the tables, and perhaps the parents, from cases or the stored evidence."""
    from prmkb.learning.case_table import CaseTable
    from prmkb.learning.fitting import Learning, fit
    from prmkb.store.cases.long_tables import Sequences, class_of_readings
    from prmkb.store.catalog import provenance
    from prmkb.tasks.after_write import after_change

    learning = Learning(
        prior=prior,
        only=_listed(only),
        iterations=iterations,
        restarts=restarts,
        seed=seed,
        trust=trust,
        add=add,
    )
    if not iterations and not dry_run:
        raise PrmkbError("--iterations must be at least 1", hint="only a dry run takes 0 iterations.")
    if weight is not None and not (cases and isinstance(weight, str)):
        raise PrmkbError(
            "--weight names a column of a table of cases", hint="give the table, and the column's name."
        )
    if not structure and (target or forbid or require or max_parents is not None):
        raise PrmkbError(
            "--target, --forbid, --require and --max-parents guide a search", hint="add --structure."
        )
    if structure and add:
        raise PrmkbError("--add does not go with --structure", hint="the search needs all the data at once.")
    refuse_unknown(options, _SHARED)
    query = learning.query(query_of(options))
    _check_blanks(query, has_cases=bool(cases))
    named = [_cases(query, table) for table in cases]

    def learn(snapshot: Snapshot) -> "Fitted":
        tables, long = list[CaseTable](), list[Sequences]()
        for table in named:
            if cls := class_of_readings(snapshot, table):
                from prmkb.learning.sequence_worlds import read_sequences

                long.append(read_sequences(snapshot, table, cls, is_plain_fit=not (weight or structure)))
            else:
                tables.append(CaseTable.read(snapshot, table, query.settings.budget, weight))
        learning.remember(snapshot.database)
        provenance.record(snapshot.database, named, weight, add)
        if not structure:
            return fit(snapshot, query, tables, learning, long)
        from prmkb.learning.structure.search import Search
        from prmkb.tasks.fit_structure import fit_structure

        search = Search(
            targets=_listed(target),
            forbid=_listed(forbid),
            max_parents=max_parents,
            only=learning.only,
            seed=seed,
            require=_listed(require),
        )
        return fit_structure(snapshot, query, tables, learning, search)

    def store(write: Write) -> "Fitted":
        before = write.before()
        with in_the_users_words(before, query):
            fitted = learn(before)
        learned = write.after() if structure else before  # new arcs may join components
        after_change(
            write.database, lambda _: write.after(), query.settings.budget, learned.components[0], NO_INTS
        )
        return fitted

    return self._write(store, dry_run)


@verb(
    example="prmkb evaluate fixtures/datacenter Server.ping --no-fit",
    shared=only(*_SHARED),
    details="It hides each fold of the findings, learns again, and predicts them. Nothing is stored. "
    "See [evaluation](evaluation.md).",
    returns="`Evaluated` or `EvaluatedNumber`: the scores, those of a `baseline`, and `learned_from`",
)
def evaluate(  # type: ignore[misc]  # `seed` is one of the options, and has its own place here
    self: Base,
    target: Annotated[str, Argument("What to predict, such as Flight.late.", "TARGET")],
    cases: Annotated[
        str | Path | Frame | None,
        Argument("A table of cases, in place of the stored evidence.", "CASES", kind=Path, reads_file=True),
    ] = None,
    folds: Annotated[int, Option("Hide a Kth of the findings at a time.", "K", least=2)] = 5,
    seed: Annotated[int, Option("Another seed gives other folds.", "N", least=0)] = 0,
    no_fit: Annotated[bool, Option("Score the tables as they are.")] = False,
    out: Annotated[
        str | Path | None,
        Option("Draw calibration and ROC (.png, .svg).", "FILE", kind=Path, writes_file=True),
    ] = None,
    overwrite: Overwrite = False,
    test: Annotated[
        str | Path | Frame | None,
        Option("Only test on this table, and learn nothing from it.", "FILE", kind=Path, reads_file=True),
    ] = None,
    group: Annotated[str | None, Option("Keep all that share this slot or column in one fold.", "X")] = None,
    by: Annotated[str | None, Option("Predict later values of this column from earlier ones.", "X")] = None,
    **options: Unpack[Options],
) -> "Evaluated | EvaluatedNumber":
    """Score how well a target is predicted, by cross-validation."""
    from prmkb.results import overwriting
    from prmkb.results.picture import drawing, picture_format
    from prmkb.tasks.evaluate import evaluate
    from prmkb.tasks.folds import Trial

    trial = Trial(target=target, folds=folds, seed=seed, no_fit=no_fit, group=group, by=by)
    refuse_unknown(options, [*_SHARED, "method", "workers"])
    query = query_of({**options, "seed": seed})
    _check_blanks(query, has_cases=cases is not None or test is not None)
    case_table = None if cases is None else _cases(query, cases)
    test_table = None if test is None else _cases(query, test)
    if out is not None:
        with drawing():
            picture_format(Path(out))
        overwriting.check(Path(out), overwrite=overwrite)
    found = self._ask(query, lambda snapshot: evaluate(snapshot, query, trial, case_table, test_table))
    if out is not None:
        with drawing():
            from prmkb.plotting.calibration import draw

            draw(target, found).save(out, overwrite)
    return found.scores


def _check_blanks(query: Query, has_cases: bool) -> None:
    if query.missing and not has_cases:
        hint = "give the table; or, for the stored evidence, give the option to `draft` or `load`."
        raise PrmkbError("--missing names the blanks of a table of cases", hint=hint)


def _cases(query: Query, table: str | Path | Frame) -> NamedTable:
    return NamedTable.of("of cases", table).with_blanks(query.missing)


def _listed(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
