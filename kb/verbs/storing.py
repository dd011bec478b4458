"""The verbs that change what is stored."""

from collections.abc import Sequence
from dataclasses import replace as changed
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Given, Options, Query, listed
from prmkb.errors import PrmkbError
from prmkb.formats.models import read_model
from prmkb.formats.tables.cells import Missing, named_blanks
from prmkb.formats.tables.frames import Frame
from prmkb.inference.budget import Budget
from prmkb.loading.load import Load
from prmkb.results.rows import Rows
from prmkb.store.evidence import stored_findings
from prmkb.store.evidence.given import read_given
from prmkb.store.evidence.stated_findings import (
    Finding,
    read_findings,
    read_retractions,
    reshaped,
    with_blanks,
)
from prmkb.store.tables.conventions import UNDECIDED, Dangling, Keys, noted_in
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.write_report import Report
from prmkb.tasks.after_write import after_change, after_load, read_ahead
from prmkb.tasks.sources import Sources
from prmkb.temporal.periods import Period, Time
from prmkb.verbs.base import Verbs, in_words

if TYPE_CHECKING:
    from prmkb.results.summaries import Advanced, Mined


class Storing(Verbs):
    def load(
        self,
        *paths: str | Path,
        system: str | None = None,
        classpath: Sequence[str | Path] = (),
        sync: bool = False,
        replace: bool = False,
        lift: bool = False,
        mission_time: float | None = None,
        select: str | None = None,
        step: str | None = None,
        start: str | None = None,
        memory: str | int | None = None,
        dry_run: bool = False,
        key: Keys | None = None,
        dangling: Dangling | None = None,
        missing: Missing = None,
        append: bool = False,
        **tables: str | Path | Frame,
    ) -> Report:
        """Load models, tables, rules and folders of them, in any order. Rows whose ids exist are updated.

        A keyword that names a class, as in `Server=frame`, gives a table for it. `key` says which columns
        hold a class's ids, and `dangling` what an unknown reference does. Both are stored for later loads.
        `missing` names further texts that are blank in these tables. With `append`, all rows of a class
        without a key are new, even if they were loaded before.
        """
        sources, budget = Sources.of(paths), Budget.parse(memory)
        named = reshaped([*sources.tables, *(NamedTable.of(*pair) for pair in tables.items())], select)
        blanks = named_blanks(missing)
        named = [table.with_blanks(blanks) for table in named]
        if (system or lift or mission_time is not None) and not sources.models:
            raise PrmkbError(
                "--system, --lift and --mission-time apply to a model", hint="load the model file with them."
            )
        progress.report("Reading the model")
        model = (
            read_model(sources.models, system, list(map(Path, classpath)), mission_time)
            if sources.models
            else None
        )
        if model and lift:
            from prmkb.model.lifting import lift as lifted

            model = lifted(model)
        with self._session.writing(dry_run, create=True, scrub=replace) as write:
            database = write.database
            database.runtime.limit(budget.load_bytes)
            load = Load(database, model, replace)
            if model:
                load.conventions.forget(UNDECIDED)
            load.conventions.update(noted_in(sources.models))
            load.conventions.choose(load.catalog, key, dangling)
            with load.clock.set(database, load.catalog, step, start):
                load.add(named, sources.rules, sync, lift, sources.programs, append)
                load.restore(sources.own_tables)
                if sources.findings:
                    load.observe(read_findings(database, load.catalog, load.clock, sources.findings))
            after_load(write, load, budget, replace)
            if load.was_empty and model and not dry_run:
                read_ahead(write.after())
        return load.report

    def remove(self, *names: str | Path, dry_run: bool = False, **tables: str | Path | Frame) -> Report:
        """Remove instances, with their links and evidence, and rules. A table lists instances by `id`."""
        files = {str(name): NamedTable.parse(name) for name in names}
        named = [table for parsed in files.values() for table in parsed]
        named += [NamedTable.of(*pair) for pair in tables.items()]
        with self._session.writing(dry_run) as write:
            load = Load(write.database)
            load.remove([name for name, table in files.items() if not table], named)
            after_load(write, load, Budget.parse(None))
        return load.report

    def observe(
        self,
        *findings: Finding,
        retract: Given | Rows | Frame = (),
        select: str | None = None,
        step: str | None = None,
        start: str | None = None,
        dry_run: bool = False,
        missing: Missing = None,
        **tables: str | Path | Frame,
    ) -> Report:
        """Store findings, each in place of the one on its variable, after removing those on `retract`."""
        named = {name: NamedTable.of(name, table).source for name, table in tables.items()}
        blanks = named_blanks(missing)
        with self._session.writing(dry_run, findings_only=step is None and start is None) as write:
            snapshot = write.before()
            database, catalog, write.clock = snapshot.database, snapshot.catalog, changed(snapshot.clock)
            with write.clock.set(database, catalog, step, start):
                if named or blanks or select is not None or catalog.temporal:
                    stated = with_blanks([*findings, named], blanks)
                    new = read_findings(database, catalog, write.clock, stated, select)
                else:
                    new, _ = read_given(snapshot, findings)
            changes, keys = stored_findings.store(
                database, new, read_retractions(database, catalog, write.clock, listed(retract), blanks)
            )
            if changes:
                after_change(database, write.after, Budget.parse(None), NO_INTS, keys)
            else:
                write.after(NO_INTS)
        return Report(findings=changes)

    def mine(self, memory: str | int | None = None, dry_run: bool = False) -> "Mined":
        """Find and store patterns, their matches and cached factors, in place of the earlier ones."""
        from prmkb.tasks.mine import mine

        return self._write(
            mine, Query.of({"memory": memory, "method": "ve"}, outputs="none", need_log_z=True), dry_run
        )

    def advance(  # type: ignore[misc]  # `tame` is one of the options, and has its own place here
        self,
        to: Time | None = None,
        tame: float | None = None,
        every: int | None = None,
        dry_run: bool = False,
        **options: Unpack[Options],
    ) -> "Advanced":
        """Store forward messages up to the latest evidence or step `to`, a checkpoint `every` so many."""
        from prmkb.tasks.advance import advance

        query = Query.of(cast(Options, options), True, outputs="none", may_approximate=False)
        if query.given or query.period != Period():
            raise PrmkbError(
                "`advance` reads only the stored evidence", hint="leave out given, at, until and filter."
            )
        with self._session.writing(dry_run) as write:
            if not (snapshot := write.before()).catalog.temporal:
                raise PrmkbError(
                    "the model has no time steps to advance through",
                    hint="`advance` needs a model that uses prev.",
                )
            query = changed(query, period=Period(at=to, tame=tame))
            return in_words(snapshot, query, lambda _: advance(Pipeline(snapshot, query), every))
