"""The verbs that learn a model from data, and score it."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

from prmkb.base.arrays import NO_INTS
from prmkb.engine.query import Options, Query
from prmkb.errors import PrmkbError
from prmkb.formats.tables.cells import Missing, named_blanks
from prmkb.formats.tables.frames import Frame
from prmkb.inference.budget import Budget
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.conventions import Dangling, Keys
from prmkb.store.tables.inputs import NamedTable
from prmkb.tasks.after_write import after_change
from prmkb.verbs.base import Verbs, in_words

if TYPE_CHECKING:
    from prmkb.results.learned import Drafted, Evaluated
    from prmkb.results.summaries import Fitted

_INFERENCE = {"memory", "seconds", "max_table", "engine", "strategy", "approximate", "missing"}


class Modelling(Verbs):
    def draft(
        self,
        *tables: str | Path | Mapping[str, Frame],
        out: str | Path | None = None,
        key: Keys | None = None,
        dangling: Dangling = "unset",
        replace: bool = False,
        overwrite: bool = False,
        memory: str | int | None = None,
        dry_run: bool = False,
        missing: Missing = None,
        append: bool = False,
        **frames: str | Path | Frame,
    ) -> "Drafted":
        """Make a knowledge base from raw tables, with a class for each, and write its model to `out`.

        A keyword, as in `flights=frame`, gives a table and names it. `missing` names further texts that are
        blank, in these tables and in later ones of their classes.
        """
        from prmkb.results.output import drafting
        from prmkb.tasks.draft import check_out, draft, raw_tables

        blanks, budget = named_blanks(missing), Budget.parse(memory)
        named = [table.with_blanks(blanks) for table in raw_tables(tables, frames)]
        if out is not None:
            check_out(Path(out), named, overwrite)
        with ExitStack() as stack:  # the file takes its place once the knowledge base is stored
            path = None if out is None or dry_run else stack.enter_context(drafting(Path(out)))
            with self._session.writing(dry_run, create=True, scrub=replace) as write:
                drafted = draft(write, named, key, dangling, replace, append, budget)
                if path:
                    path.write_bytes(drafted.model.encode())
        return drafted

    def fit(  # type: ignore[misc]  # `seed` is one of the options, and has its own place here
        self,
        *cases: str | Path | Frame,
        prior: float | None = None,
        only: str | Sequence[str] = (),
        iterations: int = 200,
        restarts: int = 1,
        seed: int = 0,
        trust: float = 0.0,
        add: bool = False,
        dry_run: bool = False,
        weight: str | None = None,
        structure: bool = False,
        target: str | Sequence[str] | None = None,
        forbid: str | Sequence[str] | None = None,
        max_parents: int | None = None,
        require: str | Sequence[str] | None = None,
        **options: Unpack[Options],
    ) -> "Fitted":
        """Learn tables from `cases`, or else from the stored evidence.

        `prior` is a count per cell. Without it, a rare row of a `?` table leans on the data of fewer parents.
        A `dry_run` of 0 `iterations` gives the cost of one.
        The column that `weight` names says how often each case counts.
        With `structure`, learn parents too: all, or what predicts a `target`. `forbid` and `require` take
        arcs, as `A->B`.
        """
        from prmkb.learning.case_table import CaseTable
        from prmkb.learning.fitting import Learning, fit
        from prmkb.store.catalog import provenance

        learning = Learning(prior, _listed(only), iterations, restarts, seed, trust, add)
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
            raise PrmkbError(
                "--add does not go with --structure", hint="the search needs all the data at once."
            )
        query = learning.query(_query(cast(Options, options), _INFERENCE))
        _check_blanks(query, bool(cases))
        named = [_cases(query, table) for table in cases]

        def learn(snapshot: Snapshot) -> "Fitted":
            tables = [CaseTable.read(snapshot, table, query.settings.budget, weight) for table in named]
            learning.remember(snapshot.database)
            provenance.record(snapshot.database, named, weight, add)
            if not structure:
                return fit(snapshot, query, tables, learning)
            from prmkb.learning.structure.search import Search
            from prmkb.tasks.fit_structure import fit_structure

            search = Search(
                _listed(target), _listed(forbid), max_parents, learning.only, seed, _listed(require)
            )
            return fit_structure(snapshot, query, tables, learning, search)

        with self._session.writing(dry_run) as write:
            fitted = in_words(before := write.before(), query, learn)
            components = (write.after() if structure else before).components[0]
            after_change(write.database, lambda _: write.after(), query.settings.budget, components, NO_INTS)
        return fitted

    def evaluate(  # type: ignore[misc]
        self,
        target: str,
        cases: str | Path | Frame | None = None,
        folds: int = 5,
        seed: int = 0,
        no_fit: bool = False,
        out: str | Path | None = None,
        overwrite: bool = False,
        test: str | Path | Frame | None = None,
        group: str | None = None,
        by: str | None = None,
        **options: Unpack[Options],
    ) -> "Evaluated":
        """Hide each fold of the findings on `target`, learn again, and predict them. Nothing is stored.

        The findings are those of `cases`, or else the stored ones. `out` is a picture of calibration and ROC.
        `group` keeps the findings that share a slot or a column in one fold, and `by` predicts its later
        values from the earlier. With `test` there are no folds: only that table is predicted.
        """
        from prmkb.results import overwriting
        from prmkb.results.picture import drawing, picture_format
        from prmkb.tasks.evaluate import evaluate
        from prmkb.tasks.folds import Trial

        trial = Trial(target, folds, seed, no_fit, group, by)
        query = _query(cast(Options, options | {"seed": seed}), _INFERENCE | {"seed", "method", "workers"})
        _check_blanks(query, cases is not None or test is not None)
        table, tested = (None if each is None else _cases(query, each) for each in (cases, test))
        if out is not None:
            with drawing():
                picture_format(Path(out))
            overwriting.check(Path(out), overwrite=overwrite)
        found = self._ask(query, lambda snapshot: evaluate(snapshot, query, trial, table, tested))
        if out is not None:
            with drawing():
                from prmkb.plotting.calibration import draw

                draw(target, found.labels, found.predictions, found.scores).save(out, overwrite)
        return found.scores


def _check_blanks(query: Query, has_cases: bool) -> None:
    if query.missing and not has_cases:
        hint = "give the table; or, for the stored evidence, give the option to `draft` or `load`."
        raise PrmkbError("--missing names the blanks of a table of cases", hint=hint)


def _cases(query: Query, table: str | Path | Frame) -> NamedTable:
    return NamedTable.of("of cases", table).with_blanks(query.missing)


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _query(options: Options, allowed: set[str]) -> Query:
    if unknown := set(options) - allowed:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return Query.of(options)
