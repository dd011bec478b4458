"""The verbs that ask what is probably true."""

import os
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Unpack, overload

from prmkb.base.arrays import NO_INTS
from prmkb.causal.interventions import Interventions
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.refusals import in_the_users_words
from prmkb.engine.session import Write
from prmkb.errors import PrmkbError, warn
from prmkb.formats.tables.frames import Frame
from prmkb.results.answers import Answer
from prmkb.results.posteriors import Joint, Marginals, MostProbable
from prmkb.results.rows import Rows
from prmkb.results.samples import Samples
from prmkb.store.file.storage import UNWRITTEN
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.user_tables import own_tables, with_tables
from prmkb.tasks.marginals import marginals
from prmkb.verbs.base import Base
from prmkb.verbs.declaration import Argument, Option, verb
from prmkb.verbs.finding_files import Finding, Typed
from prmkb.verbs.options import (
    INFERENCE,
    Given,
    LogEvidence,
    Memory,
    Missing,
    Options,
    Seed,
    Tables,
    Targets,
    all_but,
    listed,
    only,
    query_of,
)

if TYPE_CHECKING:
    from prmkb.results.decisions import Explanations
    from prmkb.results.row_answers import Conflicts
    from prmkb.results.summaries import Explanation


@verb(
    example="prmkb query fixtures/datacenter Rack.dark --given 'Server[7].ping=false'",
    shared=INFERENCE + only("tame"),
    returns="`Marginals`",
    known_layout=True,
)
def query(
    self: Base,
    *targets: Targets,
    log_evidence: LogEvidence = False,
    select: Annotated[
        str | None,
        Option(
            "Give the rows of this SELECT over `result` and the views.",
            "SQL",
            details="See [the views](views.md).",
        ),
    ] = None,
    save: Annotated[bool, Option("Keep the answer as the view `posteriors`.", stores=True)] = False,
    tables: Tables = None,
    **options: Unpack[Options],
) -> Marginals:
    """Give posterior marginals.

    With no target, give those of every variable, or answer the `query(...)` of the rules.
    """
    if tables and select is None:
        raise PrmkbError("--table is read only by --select", hint="give a SELECT, or leave the table out.")
    given = listed(options.pop("given", None))
    key = open_plans_key(targets, log_evidence, options)
    if select is None and not save:
        remembered = from_open_plans(self, key, given)
        if remembered is not None:
            return remembered
    options["given"] = given
    query = query_of(options, may_tame=True, targets=targets, need_log_z=log_evidence or not targets)

    def answer(snapshot: Snapshot) -> Marginals:
        result = marginals(snapshot, query, key)
        if save and result.numeric:
            warn("--save keeps only the probabilities of states", hint="write the numbers with --out.")
        if save:
            result.answer.save(snapshot.database, Interventions.of(snapshot, query).described())
        if select is not None:
            statement = with_tables(snapshot.database, select, own_tables(tables, query.missing))
            result.run_select(snapshot.database, statement)
        return result

    if not save:
        return self._ask(query, answer, views=select is not None)

    def answer_and_save(write: Write) -> Marginals:
        snapshot = write.after(NO_INTS)
        with in_the_users_words(snapshot, query):
            return answer(snapshot)

    return self._write(answer_and_save, dry_run=False, findings_only=True, views=select is not None)


def open_plans_key(targets: tuple[str, ...], log_evidence: bool, options: object) -> tuple[object, ...]:
    """Return what the plans of a query are kept under. The `options` are all but `given`."""
    return ("open plans", targets, log_evidence, repr(options))


def from_open_plans(self: Base, key: tuple[object, ...], given: list[Finding]) -> Marginals | None:
    """Answer a repeated question from its cached plans, without opening the file, if that is possible now."""
    if not self._storage.lock.acquire(blocking=False):
        return None
    try:
        plans = self._session.cache.get(key)
        if plans and self._session.is_current() and (solved := plans.solve(given)):
            probs, log_evidence = solved
            return Marginals(Answer(plans.names, probs), log_evidence)
        return None
    finally:
        self._storage.lock.release()


@verb(
    example=None,
    shared=INFERENCE,
    returns="`Joint`: `joint[a, b]`, and `probs` with an axis for each target",
    known_layout=True,
)
def joint(
    self: Base, *targets: Targets, log_evidence: LogEvidence = False, **options: Unpack[Options]
) -> Joint:
    """Give the posterior over all the joint states of the targets."""
    from prmkb.tasks.joint import joint

    _require_joint_targets(targets)
    return self._run(joint, query_of(options, targets=targets, outputs="joint", need_log_z=log_evidence))


def _require_joint_targets(targets: tuple[str, ...]) -> None:
    if not targets:
        raise PrmkbError("a joint distribution needs targets", hint="name its variables.")


@verb(
    example="prmkb explain fixtures/datacenter Rack.dark --method sve --sql",
    shared=INFERENCE + only("tame"),
    returns="`Explanation`: the method, the sizes, the stages and the estimated `seconds`",
)
def explain(
    self: Base,
    *targets: Targets,
    log_evidence: LogEvidence = False,
    joint: Annotated[bool, Option("Explain one table over all the targets.")] = False,
    sql: Annotated[bool, Option("Give the statements too.")] = False,
    **options: Unpack[Options],
) -> "Explanation":
    """Say what a query would do and cost, without doing it."""
    from prmkb.tasks.explain import explain

    if joint:
        _require_joint_targets(targets)
    query = query_of(
        options,
        may_tame=not joint,
        targets=targets,
        outputs="joint" if joint else "marginals",
        need_log_z=log_evidence or not targets,
    )
    return self._run(lambda pipeline: explain(pipeline, sql), query)


@overload
def mpe(self: Base, *targets: str, top: None = None, **options: Unpack[Options]) -> MostProbable: ...
@overload
def mpe(self: Base, *targets: str, top: int, **options: Unpack[Options]) -> "Explanations": ...
@verb(
    example="prmkb mpe fixtures/datacenter Rack.dark --top 3",
    shared=INFERENCE,
    details="The other variables are summed out. Without targets, it covers all steps.",
    returns="`MostProbable`: `states` and `log_probability`. With `top`, `Explanations`: a sequence of those",
    known_layout=True,
)
def mpe(
    self: Base,
    *targets: Targets,
    top: Annotated[int | None, Option("Give the K most probable.", "K", least=1)] = None,
    **options: Unpack[Options],
) -> "MostProbable | Explanations":
    """Give the most probable joint state of the targets, or of all variables."""
    from prmkb.tasks.mpe import explanations, most_probable

    if top is not None and not (isinstance(top, Integral) and top >= 1):
        raise PrmkbError(f"--top must be a whole number from 1, and is {top!r}")
    query = query_of(options, targets=targets, maximise=True, need_log_z=True, unrolled=bool(targets or top))
    if top is None:
        return self._run(most_probable, query)
    return self._run(lambda pipeline: explanations(pipeline, top), query)


@verb(
    example="prmkb sample fixtures/datacenter --count 3 --seed 1 --format csv",
    shared=all_but("method", "tame"),
    details="They come from the posterior, or without evidence from the prior.",
    returns="`Samples`",
)
def sample(  # type: ignore[misc]  # `seed` is one of the options, and has its own place here
    self: Base,
    count: Annotated[int, Option("The number of worlds.", "N", least=1)] = 1,
    seed: Seed = None,
    **options: Unpack[Options],
) -> Samples:
    """Draw random worlds, a row for each."""
    from prmkb.tasks.sample import sample

    if count < 1:
        raise PrmkbError("--count must be at least 1")
    options["seed"] = int.from_bytes(os.urandom(16)) if seed is None else seed
    return self._run(sample, query_of(options, worlds=count, need_log_z=True))


@verb(
    example="prmkb batch fixtures/datacenter fixtures/whatif.csv 'Rack[0].dark'",
    shared=INFERENCE,
    details="See [batches](batch.md). In a temporal model, a table with the columns `id` and `time` has "
    "[a case for each id](time.md#sequences-of-different-lengths).",
    returns="`Rows`: one for each case",
    known_layout=True,
)
def batch(
    self: Base,
    cases: Annotated[
        str | Path | Frame,
        Argument("A table with a column for each observed variable.", "CASES", kind=Path, reads_file=True),
    ],
    *targets: Annotated[str, Argument("What to answer for each row.", "TARGET", required=True)],
    impute: Annotated[bool, Option("Use the targets' own cells too, to fill in blanks.")] = False,
    best: Annotated[bool, Option("Add the likeliest joint state of the targets.")] = False,
    **options: Unpack[Options],
) -> Rows:
    """Answer each row of a table, whose cells are further findings."""
    from prmkb.tasks.batch import batch

    if not targets:
        raise PrmkbError("a batch needs targets", hint="name the variables to answer for each row.")
    query = query_of(options, targets=targets, need_log_z=True, best=best)
    table = NamedTable.of("of cases", cases).with_blanks(query.missing)
    return self._ask(query, lambda snapshot: batch(snapshot, query, table, impute))


@verb(
    example="prmkb check fixtures/datacenter --format csv",
    details="The status is 1 if part of the evidence is too wide to check.",
    returns="`Rows` of conflicting findings. `unchecked` says what was too wide to check; if no conflict was "
    "found either, that is raised",
    known_layout=True,
)
def check(self: Base, given: Given = (), memory: Memory = None, missing: Missing = None) -> "Conflicts":
    """List minimal sets of conflicting findings.

    The result is a table that `observe --retract` reads.
    """
    from prmkb.tasks.conflicts import conflicts

    query = query_of({"given": given, "memory": memory, "missing": missing}, outputs="none")
    return self._run(conflicts, query)


@overload
def ask(
    self: Base,
    rules: str | Path,
    *,
    tables: Tables = None,
    sql: Literal[False] = False,
    **options: Unpack[Options],
) -> Rows: ...
@overload
def ask(
    self: Base, rules: str | Path, *, tables: Tables = None, sql: Literal[True], **options: Unpack[Options]
) -> str: ...
@verb(
    example="prmkb ask fixtures/backbone '?- Site(S), not Site.served(S).'",
    shared=INFERENCE,
    details="See [rules](rules.md).",
    returns="`Rows`: the answers. With `sql=True`, the statements as text",
)
def ask(
    self: Base,
    rules: Annotated[
        str | Path, Argument("A goal, after any rules for this call. Or a .dl file.", "TEXT", reads_file=True)
    ],
    *,
    tables: Tables = None,
    sql: Annotated[bool, Option("Give the SQL that it compiles to, and answer nothing.")] = False,
    **options: Unpack[Options],
) -> Rows | str:
    """Answer a Datalog goal, with a probability for each binding."""
    from prmkb.formats.text import read_text
    from prmkb.rules.reading.clauses import read_clauses
    from prmkb.rules.rule_goals import Goal
    from prmkb.tasks.ask import ask

    names_file = isinstance(rules, Path) or (rules.lower().endswith(".dl") and "?-" not in rules)
    if names_file and not isinstance(rules, Typed):
        text, path = read_text(Path(rules)), str(rules)
    else:
        text, path = str(rules), "<goal>"
    query = query_of(options, outputs="none")

    def answer(snapshot: Snapshot) -> Rows | str:
        own = own_tables(tables, query.missing)
        if sql:
            goal = Goal(snapshot.database, snapshot.catalog, read_clauses(text, path), path, own)
            return ";\n\n".join(goal.statements()) + ";"
        return ask(Pipeline(snapshot, query), text, path, own)

    if self._storage.current() is UNWRITTEN:  # rules need no model
        from prmkb.loading.load import Load

        with self._session.writing(dry_run=False) as write:
            Load(write.database, has_rules=True)
    return self._ask(query, answer)
