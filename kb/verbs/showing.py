"""The verbs that show what is stored."""

from dataclasses import replace as changed
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from prmkb.engine.query import Options, Query
from prmkb.export.exported import Exported, export
from prmkb.formats.tables.cells import Missing
from prmkb.results.picture import Picture, drawing
from prmkb.results.rows import Rows
from prmkb.store.catalog.clock import Clock
from prmkb.store.tables.user_tables import OwnTables, own_tables, with_tables
from prmkb.temporal.periods import Period, Time
from prmkb.verbs.base import Verbs

if TYPE_CHECKING:
    from prmkb.results.summaries import Info

_SQL_HINT = "give one SELECT over the views, such as `FROM instances`, `FROM links` or `FROM evidence`."


class Showing(Verbs):
    def export(
        self,
        path: str | Path,
        at: Time | None = None,
        memory: str | int | None = None,
        overwrite: bool = False,
    ) -> Exported:
        """Write the ground network in the format that the extension names, unrolled up to step `at`.

        A path without an extension becomes a folder with everything, which `load` reads. One that ends in
        `.duckdb` becomes a copy that has no trace of what was removed.
        """
        query = Query.of({"memory": memory}, outputs="none")
        return self._ask(
            query,
            lambda snapshot: export(snapshot, query.settings, Period(at), Path(path), overwrite),
            views=True,
        )

    def plot(self, *targets: str, patterns: bool = False, **options: Unpack[Options]) -> Picture:
        """Draw the classes, the neighbourhood of `targets`, their course over a range `at`, or patterns."""
        with drawing():
            from prmkb.plotting.plot import plot

            query = Query.of(options, True, outputs="none")
            return self._run(lambda pipeline: plot(pipeline, targets, patterns), query, views=patterns)

    def sql(self, statement: str, tables: OwnTables | None = None, missing: Missing = None) -> Rows:
        """Run one SELECT on the views and on your own `tables`, by name. It can change nothing."""
        with self._storage.available() as storage, storage.reading(views=True) as database:
            select = with_tables(database, statement, own_tables(tables, missing))
            database.select_into("selected", select, None, _SQL_HINT)
        return Rows("FROM selected", database)

    def info(self) -> "Info":
        from prmkb.results.summaries import Info

        with self._storage.available() as storage, storage.reading() as database:
            info, clock = Info(*database.run("info")[0]), Clock.stored(database)
        return (
            changed(info, last_evidence=clock.shown(info.last_evidence))
            if isinstance(info.last_evidence, int)
            else info
        )
