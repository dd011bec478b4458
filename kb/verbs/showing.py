"""The verbs that show what is stored."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from prmkb.inference.budget import Budget
from prmkb.results.rows import Rows
from prmkb.store.catalog.clock import Clock
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.user_tables import own_tables, with_tables
from prmkb.temporal.periods import Period, Time
from prmkb.verbs.base import Base
from prmkb.verbs.declaration import Argument, Option, verb
from prmkb.verbs.options import (
    INFERENCE,
    Memory,
    Missing,
    Options,
    Overwrite,
    Tables,
    Targets,
    only,
    query_of,
)

if TYPE_CHECKING:
    from prmkb.export.exported import Exported
    from prmkb.results.picture import Picture
    from prmkb.results.summaries import Info

_SQL_HINT = "give one SELECT over the views, such as `FROM instances`, `FROM links` or `FROM evidence`."


@verb(
    example="prmkb sql fixtures/datacenter 'SELECT class, count(*) FROM instances GROUP BY class'",
    details="See [the views](views.md).",
    returns="`Rows`",
)
def sql(
    self: Base,
    statement: Annotated[str, Argument("One SELECT over the views.", "STATEMENT")],
    tables: Tables = None,
    missing: Missing = None,
    memory: Memory = None,
) -> Rows:
    """Run read-only SQL."""
    with self._storage.available() as storage, storage.reading(views=True) as database:
        database.runtime.limit(Budget.parse(memory).duckdb_bytes)
        select = with_tables(database, statement, own_tables(tables, missing))
        database.select_into("selected", select, None, _SQL_HINT)
    return Rows("FROM selected", database)


@verb(example="prmkb info fixtures/datacenter", returns="`Info`")
def info(self: Base) -> "Info":
    """Say what is stored."""
    from prmkb.results.summaries import Info

    with self._storage.available() as storage, storage.reading() as database:
        stored = Info(*database.run("info")[0])
        clock = Clock.stored(database)
    if isinstance(stored.last_evidence, int):
        return replace(stored, last_evidence=clock.shown(stored.last_evidence))
    return stored


@verb(
    example="prmkb export fixtures/datacenter datacenter.bif",
    details="See [export](formats.md#export). "
    "A copy has [no trace of what was removed](limits.md#removed-data).",
    returns="`Exported`: the files written",
    prints=False,
)
def export(
    self: Base,
    path: Annotated[
        str | Path,
        Argument(
            "A .bif, .xmlbif, .net, .xdsl, .uai or .duckdb file, or with no extension a folder.",
            "PATH",
            kind=Path,
            writes_file=True,
        ),
    ],
    at: Annotated[
        Time | None, Option("The last step to unroll. By default, that of the last evidence.", "TIME")
    ] = None,
    memory: Memory = None,
    overwrite: Overwrite = False,
) -> "Exported":
    """Write the ground network, a folder that loads again, or a clean copy."""
    from prmkb.export.exported import Exported, export

    query = query_of({"memory": memory}, outputs="none")

    def write(snapshot: Snapshot) -> Exported:
        return export(snapshot, query.settings, Period(at), Path(path), overwrite)

    return self._ask(query, write, views=True)


@verb(
    example="prmkb plot fixtures/datacenter 'Rack[1].dark' --out rack.svg",
    shared=INFERENCE + only("tame"),
    details="See [plots](plots.md).",
    returns="`Picture`: `save(path)`, or show it in a notebook",
    prints=False,
)
def plot(
    self: Base,
    *targets: Targets,
    patterns: Annotated[bool, Option("Draw the mined patterns.")] = False,
    effects: Annotated[
        bool, Option("Draw the effects or densities of targets such as Loan.bad, or all.")
    ] = False,
    **options: Unpack[Options],
) -> "Picture":
    """Draw classes, posteriors, effects or patterns.

    With targets, draw their neighbourhood, or their course over --at A..B.
    """
    from prmkb.results.picture import drawing

    with drawing():
        from prmkb.plotting.plot import plot

        query = query_of(options, may_tame=True, outputs="none")
        return self._run(lambda pipeline: plot(pipeline, targets, patterns, effects), query, views=patterns)
