"""The verbs that learn a model from data."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

from prmkb.base.arrays import NO_INTS
from prmkb.engine.query import Options, Query
from prmkb.errors import PrmkbError
from prmkb.store.load.inputs import Frame, NamedTable
from prmkb.tasks.upkeep import after_change
from prmkb.verbs.base import Verbs, in_words

if TYPE_CHECKING:
    from prmkb.results.records import Fitted


class Modelling(Verbs):
    def fit(  # type: ignore[misc]  # `seed` is one of the options, and has its own place here
        self,
        *cases: str | Path | Frame,
        prior: float = 1.0,
        only: str | Sequence[str] = (),
        iterations: int = 200,
        restarts: int = 1,
        seed: int = 0,
        trust: float = 0.0,
        add: bool = False,
        dry_run: bool = False,
        weight: str | None = None,
        **options: Unpack[Options],
    ) -> "Fitted":
        """Learn tables from `cases`, or else from the stored evidence. `prior` is a count per cell.

        A `dry_run` of 0 `iterations` gives the cost of one.
        The column that `weight` names says how often each case counts.
        """
        from prmkb.learning.fitting import Learning, fit

        names = [only] if isinstance(only, str) else only
        learning = Learning(prior, names, iterations, restarts, seed, trust, add, weight)
        if not iterations and not dry_run:
            raise PrmkbError("--iterations must be at least 1", hint="only a dry run takes 0 iterations.")
        if weight is not None and not (cases and isinstance(weight, str)):
            raise PrmkbError(
                "--weight names a column of a table of cases", hint="give the table, and the column's name."
            )
        if unknown := set(options) - {"memory", "seconds", "max_table", "engine", "strategy", "approximate"}:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        tables = [NamedTable.of("of cases", table) for table in cases]
        query = Query.of(
            cast(Options, options),
            outputs="none",
            need_log_z=True,
            gradients=True,
            runs=min(iterations + 1, 10),
        )
        with self._session.writing(dry_run) as write:
            fitted = in_words(
                write.before(),
                query,
                lambda snapshot: fit(snapshot, query, tables, learning),
            )
            after_change(
                write.database,
                lambda _: write.after(),
                query.settings.budget,
                write.before().components[0],
                NO_INTS,
            )
        return fitted
