"""The verbs that change what is stored."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.refusals import in_the_users_words
from prmkb.engine.session import Write
from prmkb.errors import PrmkbError
from prmkb.formats.models import read_model
from prmkb.formats.tables.cells import named_blanks
from prmkb.formats.tables.frames import Frame
from prmkb.inference.budget import Budget
from prmkb.results.rows import Rows
from prmkb.rules.allowance import Allowance
from prmkb.store.catalog.atom_names import TypedAtom, with_named_atoms
from prmkb.store.evidence.given import read_given
from prmkb.store.evidence.retractions import read_retractions
from prmkb.store.evidence.stated_findings import read_actions, read_timed, reshaped
from prmkb.store.evidence.timed_findings import TimedFindings
from prmkb.store.evidence.updates import update
from prmkb.store.tables.conventions import UNDECIDED, Dangling, noted_in
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.user_tables import own_tables
from prmkb.store.write_report import Report
from prmkb.tasks.sources import Sources
from prmkb.temporal.periods import Period, Time
from prmkb.verbs.base import Base
from prmkb.verbs.declaration import Argument, Option, verb
from prmkb.verbs.finding_files import Finding, retractions_of, statements_of
from prmkb.verbs.options import (
    Append,
    Classpath,
    ClassTables,
    DryRun,
    Findings,
    Key,
    Lift,
    Memory,
    Missing,
    MissionTime,
    Options,
    System,
    Tables,
    Tame,
    listed,
    only,
    query_of,
)

if TYPE_CHECKING:
    from prmkb.results.summaries import Advanced, Mined
    from prmkb.tasks.rejects import Rejects

Reshape = Annotated[str | None, Option("Reshape the one table given, seen as `input`.", "SQL")]
Step = Annotated[str | None, Option("Give steps dates: 15min, 1h, 1d, 1w.", "LENGTH")]
Start = Annotated[
    str | None,
    Option(
        "When step 0 begins.", "DATE", details="By default, midnight before the earliest date of that write."
    ),
]
Future = Annotated[bool, Option("Allow dates more than a day in the future.")]
RejectsFile = Annotated[
    str | Path | None,
    Option(
        "Store the good rows of the tables, and write the others to this CSV file.",
        "FILE",
        details="See [bad rows](tables.md#bad-rows).",
        kind=Path,
        writes_file=True,
    ),
]


@verb(
    example="prmkb load dc.duckdb fixtures/datacenter",
    details="They may come in any order, and a folder stands for the files directly in it. Rows whose ids "
    "exist are updated. See [tables](tables.md) and [rules](rules.md).",
    returns="`Report`",
    writes=True,
)
def load(
    self: Base,
    *paths: Annotated[
        str | Path,
        Argument("Models, tables, Class=TABLE, rules, or folders.", "PATH", reads_file=True),
    ],
    system: System = None,
    classpath: Classpath = (),
    sync: Annotated[bool, Option("Remove what each table lacks.")] = False,
    replace: Annotated[
        bool,
        Option("Start afresh.", details="What was stored goes [without a trace](limits.md#removed-data)."),
    ] = False,
    lift: Lift = False,
    mission_time: MissionTime = None,
    select: Reshape = None,
    step: Step = None,
    start: Start = None,
    memory: Memory = None,
    dry_run: DryRun = False,
    key: Key = None,
    dangling: Annotated[
        Dangling | None, Option("What a reference to an unknown id does. It is stored; at first, refuse.")
    ] = None,
    missing: Missing = None,
    append: Append = False,
    rewrite_past: Annotated[
        bool,
        Option("Let a row without a time change a slot or a parameter at all steps, under stored readings."),
    ] = False,
    future: Future = False,
    rejects: RejectsFile = None,
    tables: Tables = None,
    **by_class: ClassTables,
) -> Report:
    """Load or update models, tables and rules."""
    from prmkb.loading.load import Load
    from prmkb.tasks.after_write import after_load, read_ahead

    sources = Sources.of(paths)
    budget = Budget.parse(memory)
    allowance = Allowance.for_load(budget.table_bytes)
    if allowance.seconds < math.inf:
        budget = dataclasses.replace(budget, seconds=allowance.seconds)
    named = reshaped([*sources.tables, *_named(by_class)], select)
    blanks = named_blanks(missing)
    named = [table.with_blanks(blanks) for table in named]
    if sync and rejects is not None:
        hint = "use one of them, since --sync would remove what a rejected row names."
        raise PrmkbError("--sync and --rejects do not go together", hint=hint)
    rejected = _rejects(rejects)
    named = rejected.watching(named) if rejected else named
    facts = list(own_tables(tables, missing).values())
    if (system or lift or mission_time is not None) and not sources.models:
        raise PrmkbError(
            "--system, --lift and --mission-time apply to a model", hint="load the model file with them."
        )
    progress.report("Reading the model")
    model = None
    if sources.models:
        model = read_model(sources.models, system, list(map(Path, classpath)), mission_time)
    if model and lift:
        from prmkb.model.lifting import lift as lifted

        model = lifted(model)

    def write_with(atoms: Sequence[TypedAtom]) -> Report:
        with self._session.writing(dry_run, create=True, views=select is not None, scrub=replace) as write:
            database = write.database
            database.runtime.limit(budget.load_bytes)
            load = Load(
                database,
                model,
                replace,
                allowance,
                atoms,
                has_rules=bool(sources.programs),
                rewrite_past=rewrite_past,
            )
            if model:
                load.conventions.forget(UNDECIDED)
            load.conventions.update(noted_in(sources.models))
            load.conventions.choose(load.catalog, key, dangling)
            with load.clock.set(database, load.catalog, step, start, future):
                load.add(named, sources.rules, sync, lift, sources.programs, append, facts)
                load.restore(sources.own_tables)
                if sources.findings:
                    load.observe(
                        read_timed(database, load.catalog, load.clock, statements_of(sources.findings))
                    )
                for path in sources.histories:
                    load.restore_history(path)
            after_load(write, load, budget, replace)
            if rejected:
                load.report.rejected = rejected.write(database)
            if load.was_empty and not dry_run and (model or sources.programs):
                read_ahead(write.after())
        return load.report

    attempt = partial(with_named_atoms, write_with)
    return rejected.until_accepted(attempt) if rejected else attempt()


@verb(
    example="prmkb observe dc.duckdb 'Server[7].ping=false'",
    details="Each [finding](commands.md#findings) takes the place of the one on its variable. "
    "Of the [readings](time.md#readings) in one step, the latest counts.",
    returns="`Report`",
    writes=True,
)
def observe(
    self: Base,
    *findings: Annotated[
        Finding, Argument("TARGET=STATE, TARGET=a|b, TARGET~0.8,0.2 or a file.", "FINDING", reads_file=True)
    ],
    retract: Annotated[
        Findings | Rows | Frame,
        Option(
            "First remove the findings and actions on this, or on a table.",
            "TARGET",
            details="A name may have a range of times, as in `Pump.loud@0..90`.",
            repeatable=True,
            reads_file=True,
        ),
    ] = (),
    do: Annotated[
        Findings | None,
        Option(
            "Store an action that was really taken, or a table of them.",
            "TARGET=STATE",
            details="See [repairs](time.md#repairs).",
            repeatable=True,
            reads_file=True,
        ),
    ] = None,
    select: Reshape = None,
    step: Step = None,
    start: Start = None,
    dry_run: DryRun = False,
    missing: Missing = None,
    future: Future = False,
    rejects: RejectsFile = None,
    **tables: ClassTables,
) -> Report:
    """Store or retract evidence, and actions that were taken."""
    from prmkb.tasks.after_write import after_observing, refuse_undirected

    named = {name: NamedTable.of(name, table).source for name, table in tables.items()}
    blanks = named_blanks(missing)
    stated, targets = statements_of([*findings, named], blanks), retractions_of(listed(retract), blanks)
    acted, rejected = statements_of(listed(do), blanks), _rejects(rejects)
    if rejected:
        stated, acted = rejected.watching(stated), rejected.watching(acted)
    of_findings, of_actions = (None, select) if acted and not (findings or named) else (select, None)

    def store(write: Write) -> Report:
        snapshot = write.before()
        database, catalog = snapshot.database, snapshot.catalog
        write.clock = dataclasses.replace(snapshot.clock)  # a copy, since `set` changes it
        with write.clock.set(database, catalog, step, start, future):
            if named or of_findings is not None or catalog.temporal:
                new = read_timed(database, catalog, write.clock, stated, of_findings)
            else:
                new = TimedFindings.untimed(read_given(snapshot, stated)[0])
            actions = read_actions(database, catalog, write.clock, acted, of_actions)
        refuse_undirected(snapshot, actions.key)
        retracted = read_retractions(database, catalog, write.clock, targets)
        written = update(database, new, actions, retracted)
        if len(written.keys):
            after_observing(write, catalog, written)
        else:
            write.after(NO_INTS)
        count = rejected.write(database) if rejected else 0
        return Report(findings=written.findings, actions=written.actions, rejected=count)

    attempt = partial(self._write, store, dry_run, findings_only=step is None and start is None)
    return rejected.until_accepted(attempt) if rejected else attempt()


@verb(example="prmkb remove dc.duckdb 'Server[7]'", returns="`Report`", writes=True)
def remove(
    self: Base,
    *names: Annotated[
        str | Path,
        Argument(
            "Server[7], a table of ids, or a rule: Service.replicas.",
            "NAME",
            required=True,
            reads_file=True,
            details="A file of rules goes by its name, as in `supply.dl`, "
            "and a [dated change](time.md#links-and-parameters-that-change) as in `Sensor[s1].pump@5`.",
        ),
    ],
    dry_run: DryRun = False,
    **tables: ClassTables,
) -> Report:
    """Remove instances, with their links and evidence, or rules."""
    from prmkb.loading.load import Load
    from prmkb.tasks.after_write import after_load

    tables_by_name = {str(name): NamedTable.parse(name) for name in names}
    plain_names = [name for name, found in tables_by_name.items() if not found]
    id_tables = [table for found in tables_by_name.values() for table in found] + _named(tables)
    with self._session.writing(dry_run) as write:
        load = Load(write.database)
        load.remove(plain_names, id_tables)
        after_load(write, load, Budget.parse(None))
    return load.report


@verb(
    example="prmkb mine dc.duckdb",
    details="They take the place of the earlier ones, and serve to [share work](sharing.md).",
    returns="`Mined`",
    writes=True,
)
def mine(self: Base, memory: Memory = None, dry_run: DryRun = False) -> "Mined":
    """Find repeated patterns, and cache their factors."""
    from prmkb.tasks.mine import mine

    query = query_of({"memory": memory, "method": "ve"}, outputs="none", need_log_z=True)
    with self._session.writing(dry_run) as write:
        snapshot = write.before()
        with in_the_users_words(snapshot, query):
            return mine(Pipeline(snapshot, query))


@verb(
    example="prmkb advance fleet.duckdb --every 7",
    shared=only("engine", "memory"),
    details="[Those queries](time.md) then compute only new steps.",
    returns="`Advanced`",
    writes=True,
)
def advance(  # type: ignore[misc]  # `tame` is one of the options, and has its own place here
    self: Base,
    to: Annotated[
        Time | None, Option("The last step. By default, that of the latest evidence.", "TIME")
    ] = None,
    tame: Tame = None,
    every: Annotated[int | None, Option("The steps between checkpoints; 100 at first.", "K", least=1)] = None,
    dry_run: DryRun = False,
    **options: Unpack[Options],
) -> "Advanced":
    """Store forward messages, to speed up queries over time."""
    from prmkb.tasks.advance import advance

    query = query_of(options, may_tame=True, outputs="none", may_approximate=False)
    if query.given or query.period != Period():
        raise PrmkbError(
            "`advance` reads only the stored evidence", hint="leave out given, at, until and filter."
        )
    with self._session.writing(dry_run) as write:
        snapshot = write.before()
        if not snapshot.catalog.temporal:
            raise PrmkbError(
                "the model has no time steps to advance through",
                hint="`advance` needs a model that uses prev.",
            )
        query = dataclasses.replace(query, period=Period(at=to, tame=tame))
        with in_the_users_words(snapshot, query):
            return advance(Pipeline(snapshot, query), every)


def _rejects(path: str | Path | None) -> "Rejects | None":
    if path is None:
        return None
    from prmkb.tasks.rejects import Rejects

    return Rejects(Path(path))


def _named(tables: dict[str, str | Path | Frame]) -> list[NamedTable]:
    return [NamedTable.of(name, table) for name, table in tables.items()]
