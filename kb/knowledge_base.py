"""The verbs of the library. The commands of the same names call these."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self, get_args

import numpy as np

from prmkb import conflicts, progress
from prmkb.arrays import NO_INTS, Ints, distinct, offsets
from prmkb.errors import PrmkbError, suggest, warn
from prmkb.formats.models import is_model, read_model
from prmkb.inference import sql_engine
from prmkb.inference.budget import Budget
from prmkb.inference.elimination import Engine
from prmkb.question import Question, find_variables
from prmkb.results import Explanation, Info, Marginals, MostProbable, States
from prmkb.rows import Rows
from prmkb.sources import Sources
from prmkb.store import evidence
from prmkb.store.catalog import Catalog
from prmkb.store.database import Database, statement
from prmkb.store.findings import Finding, read_findings
from prmkb.store.loading import Load
from prmkb.store.names import locate, name_variables
from prmkb.store.report import Report
from prmkb.store.storage import File, Memory

Given = Finding | Iterable[Finding]


def open(
    path: str | Path | None = None,
    *,
    system: str | None = None,
    classpath: Sequence[str | Path] = (),
    wait: float = 30,
) -> "KnowledgeBase":
    """Open the knowledge base in a DuckDB file, which the first load creates, or with no path one in memory.

    A model file or a folder is loaded into memory, with `system` and `classpath`. A call that finds the
    file held by another process waits for up to `wait` seconds.
    """
    if path is not None and not is_source(Path(path)):
        if system or classpath:
            raise PrmkbError("a system and a class path apply to a model", hint="give them to `load`.")
        return KnowledgeBase(File(Path(path), wait))
    kb = KnowledgeBase(Memory())
    if path is not None:
        kb.load(path, system=system, classpath=classpath)
    return kb


def is_source(path: Path) -> bool:
    """Say whether `path` is something to load, as opposed to a knowledge base."""
    return path.is_dir() or is_model(path)


class KnowledgeBase:
    """Made by `prmkb.open`. It holds its file only during a call, and each write is one transaction."""

    def __init__(self, storage: File | Memory) -> None:
        self._storage = storage
        self._catalog: Catalog | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._storage.close()

    def load(
        self,
        *paths: str | Path,
        system: str | None = None,
        classpath: Sequence[str | Path] = (),
        replace: bool = False,
        dry_run: bool = False,
    ) -> Report:
        """Load models, tables and folders of them, in any order. Rows whose ids exist are updated.

        `system` picks one of a model's systems, `classpath` gives the roots of its imports, and `replace`
        starts afresh.
        """
        sources = Sources.of(paths)
        if system and not sources.models:
            raise PrmkbError("a system is named, but no model is given", hint="load the model file with it.")
        progress.report("Reading the model")
        model = read_model(sources.models, system, list(map(Path, classpath))) if sources.models else None
        with self._storage.writing(keep=not dry_run, create=True) as database:
            load = Load(database, model, replace)
            report = load.run(sources.tables)
            if load.regrounded or report.findings:
                self._recheck(database, load.catalog, None if load.regrounded else evidence.changed(database))
        self._catalog = load.catalog
        return report

    def observe(self, *findings: Finding, retract: str | Sequence[str] = (), dry_run: bool = False) -> Report:
        """Store findings, each in place of the one on its variable, after removing those on `retract`."""
        retract = [retract] if isinstance(retract, str) else retract
        with self._storage.writing(keep=not dry_run) as database:
            catalog = self._catalog_of(database)
            retracted = find_variables(database, catalog, retract).variable if retract else NO_INTS
            changes = evidence.store(database, read_findings(database, catalog, findings), retracted)
            if changes:
                self._recheck(database, catalog, evidence.changed(database))
        return Report(findings=changes)

    def query(
        self,
        *targets: str,
        given: Given = (),
        log_evidence: bool = False,
        engine: Engine = "auto",
        memory: str | int | None = None,
    ) -> Marginals:
        """Return the posterior marginals of `targets`, or of every variable.

        `given` adds findings for this call, overriding the stored ones on their variables.
        """
        with self._question(targets, given, log_evidence, engine, memory) as question:
            solution = question.solve(question.plan(), engine)
            variables = name_variables(question.database, question.catalog, question.targets)
        log_total = solution.log_total if len(question.findings) else 0.0
        return Marginals(variables, solution.beliefs, log_total if question.whole else None)

    def explain(
        self,
        *targets: str,
        given: Given = (),
        log_evidence: bool = False,
        engine: Engine = "auto",
        memory: str | int | None = None,
        sql: bool = False,
    ) -> Explanation:
        """Return what `query` would do and cost, without doing it. With `sql`, its statements too."""
        with self._question(targets, given, log_evidence, engine, memory) as question:
            works = [part.work for part in question.plan()]
        names = ["infer/relevant"] if targets or len(works) > 1 else ["infer/all_variables", "infer/all_arcs"]
        names += sql_engine.STATEMENTS if engine == "sql" else ()
        return Explanation(
            method="ve",
            engine="sql" if engine == "sql" else "numpy",
            variables=sum(len(work.plan.tree.eliminated.variable) for work in works),
            factors=sum(len(work.factors) for work in works),
            parts=len(works),
            rounds=sum(len(work.plan.rounds) for work in works),
            largest_table=max(work.largest for work in works),
            forward_operations=sum(work.plan.forward_operations for work in works),
            backward_operations=sum(work.plan.backward_operations for work in works),
            memory_bytes=max(work.bytes for work in works),
            statements={f"{name}.sql": statement(name) for name in names if sql},
        )

    def mpe(
        self, *, given: Given = (), engine: Engine = "auto", memory: str | int | None = None
    ) -> MostProbable:
        """Return the most probable explanation: the likeliest joint state of all variables."""
        with self._question((), given, True, engine, memory) as question:
            solution = question.solve(question.plan(together=True), engine, maximise=True)
            variables = name_variables(question.database, question.catalog, question.targets)
        states = np.flatnonzero(solution.beliefs) - offsets(variables.sizes)[:-1]
        return MostProbable(States(variables, states), solution.log_total)

    def sql(self, statement: str) -> Rows:
        """Run one SELECT on the views. It cannot change the knowledge base."""
        return Rows("FROM answer", self._storage.inspect(statement))

    def info(self) -> Info:
        with self._storage.reading() as database:
            return Info(*database.run("info")[0])

    @contextmanager
    def _question(
        self, targets: Sequence[str], given: Given, log_evidence: bool, engine: str, memory: str | int | None
    ) -> Iterator[Question]:
        if engine not in get_args(Engine):
            raise PrmkbError(
                f"there is no engine {engine!r}", hint=suggest(engine, get_args(Engine), "engines")
            )
        findings = [given] if isinstance(given, str | Path | Mapping) else given or ()
        with self._storage.reading() as database:
            yield Question(
                database, self._catalog_of(database), targets, findings, log_evidence, Budget.parse(memory)
            )

    def _catalog_of(self, database: Database) -> Catalog:
        ((digest,),) = database.execute("SELECT model_digest FROM prmkb")
        if digest is None:
            raise PrmkbError("the knowledge base has no model", hint="load one first.")
        if self._catalog is None or self._catalog.digest != digest:
            self._catalog = Catalog(database)
        return self._catalog

    def _recheck(self, database: Database, catalog: Catalog, variables: Ints | None) -> None:
        progress.report("Checking the evidence")
        components = None if variables is None else distinct(locate(database, variables).component)
        verdict = conflicts.recheck(database, catalog, components)
        if verdict.impossible:
            problem = verdict.problem(database, catalog, evidence.NO_FINDINGS)
            warn(problem.message, hint=f"it is stored, but no query is answered until you {problem.hint}")
