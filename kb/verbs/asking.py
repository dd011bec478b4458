"""The verbs that ask what is probably true."""

import os
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack, cast, overload

from prmkb.base.arrays import NO_INTS
from prmkb.causal.interventions import Interventions
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Given, Options, Query, listed
from prmkb.errors import PrmkbError
from prmkb.formats.tables.cells import Missing
from prmkb.formats.tables.frames import Frame
from prmkb.results.answers import Answer
from prmkb.results.posteriors import Joint, Marginals, MostProbable
from prmkb.results.rows import Rows
from prmkb.results.samples import Samples
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.user_tables import OwnTables, own_tables, with_tables
from prmkb.tasks.marginals import marginals
from prmkb.verbs.base import Verbs, in_words

if TYPE_CHECKING:
    from prmkb.results.decisions import Explanations
    from prmkb.results.summaries import Explanation
    from prmkb.tasks.conflicts import Conflicts


class Asking(Verbs):
    def query(
        self,
        *targets: str,
        log_evidence: bool = False,
        select: str | None = None,
        save: bool = False,
        tables: OwnTables | None = None,
        **options: Unpack[Options],
    ) -> Marginals:
        """Return the posterior marginals of `targets`, or of every variable.

        `select` is SQL over the views, `result` and your own `tables`; its rows become `selected`. `save`
        replaces `posteriors`.
        """
        if tables and select is None:
            raise PrmkbError(
                "--table is read only by --select", hint="give a SELECT, or leave the table out."
            )
        session, given = self._session, listed(options.pop("given", None))
        key = ("standing", targets, log_evidence, repr(options))
        if select is None and not save and self._storage.lock.acquire(blocking=False):
            try:
                standing = session.cache.get(key)
                if standing and session.is_current() and (found := standing.solve(given)):
                    return Marginals(Answer(standing.names, found[0]), found[1])
            finally:
                self._storage.lock.release()
        options["given"] = given
        query = Query.of(options, True, targets=targets, need_log_z=log_evidence or not targets)

        def answer(snapshot: Snapshot) -> Marginals:
            result = marginals(snapshot, query, key)
            if save:
                result.answer.save(snapshot.database, Interventions.of(snapshot, query).described())
            if select is not None:
                statement = with_tables(snapshot.database, select, own_tables(tables, query.missing))
                result.selected = result.answer.select(snapshot.database, statement)
                result.selected.converged = result.converged
            return result

        if not save:
            return self._ask(query, answer, views=select is not None)
        with session.writing(False, findings_only=True, views=select is not None) as write:
            return in_words(write.after(NO_INTS), query, answer)

    @overload
    def ask(
        self,
        rules: str | Path,
        *,
        tables: OwnTables | None = None,
        sql: Literal[False] = False,
        **options: Unpack[Options],
    ) -> Rows: ...
    @overload
    def ask(
        self,
        rules: str | Path,
        *,
        tables: OwnTables | None = None,
        sql: Literal[True],
        **options: Unpack[Options],
    ) -> str: ...
    def ask(
        self,
        rules: str | Path,
        *,
        tables: OwnTables | None = None,
        sql: bool = False,
        **options: Unpack[Options],
    ) -> Rows | str:
        """Return the probability of each binding of a Datalog goal. With `sql`, return its statements.

        `rules` is the text or a `.dl` file: one goal, and any rules that hold for this call.
        """
        from prmkb.formats.text import read_text
        from prmkb.rules.rule_goals import Goal
        from prmkb.tasks.ask import ask

        is_file = isinstance(rules, Path) or (rules.lower().endswith(".dl") and "?-" not in rules)
        text, path = (read_text(Path(rules)), str(rules)) if is_file else (str(rules), "<goal>")
        query = Query.of(options, outputs="none")

        def answer(snapshot: Snapshot) -> Rows | str:
            goal = Goal(snapshot.database, snapshot.catalog, text, path, own_tables(tables, query.missing))
            return ";\n\n".join(goal.statements()) + ";" if sql else ask(Pipeline(snapshot, query), goal)

        return self._ask(query, answer)

    def joint(self, *targets: str, log_evidence: bool = False, **options: Unpack[Options]) -> Joint:
        """Return the posterior over all the joint states of `targets`."""
        from prmkb.tasks.joint import joint

        if not targets:
            raise PrmkbError("a joint distribution needs targets", hint="name its variables.")
        return self._run(joint, Query.of(options, targets=targets, outputs="joint", need_log_z=log_evidence))

    def explain(
        self,
        *targets: str,
        log_evidence: bool = False,
        joint: bool = False,
        sql: bool = False,
        **options: Unpack[Options],
    ) -> "Explanation":
        """Return what `query`, or `joint`, would do and cost, without doing it. `sql` adds its statements."""
        from prmkb.tasks.explain import explain

        if joint and not targets:
            raise PrmkbError("a joint distribution needs targets", hint="name its variables.")
        outputs = "joint" if joint else "marginals"
        query = Query.of(
            options, not joint, targets=targets, outputs=outputs, need_log_z=log_evidence or not targets
        )
        return self._run(lambda pipeline: explain(pipeline, sql), query)

    @overload
    def mpe(self, *targets: str, top: None = None, **options: Unpack[Options]) -> MostProbable: ...
    @overload
    def mpe(self, *targets: str, top: int, **options: Unpack[Options]) -> "Explanations": ...
    def mpe(
        self, *targets: str, top: int | None = None, **options: Unpack[Options]
    ) -> "MostProbable | Explanations":
        """Return the likeliest joint state of `targets` with the rest summed out, or the `top` likeliest.

        Without targets it is that of all variables, at all steps: the most probable explanation.
        """
        from prmkb.tasks.mpe import explanations, most_probable

        if top is not None and not (isinstance(top, Integral) and top >= 1):
            raise PrmkbError(f"--top must be a whole number from 1, and is {top!r}")
        query = Query.of(
            options, targets=targets, maximise=True, need_log_z=True, unrolled=bool(targets or top)
        )
        if top is None:
            return self._run(most_probable, query)
        return self._run(lambda pipeline: explanations(pipeline, top), query)

    def sample(  # type: ignore[misc]  # `seed` is one of the options, and has its own place here
        self, count: int = 1, seed: int | None = None, **options: Unpack[Options]
    ) -> Samples:
        """Draw worlds from the posterior, or without evidence from the prior."""
        from prmkb.tasks.sample import sample

        if count < 1:
            raise PrmkbError("--count must be at least 1")
        options["seed"] = int.from_bytes(os.urandom(16)) if seed is None else seed
        return self._run(sample, Query.of(cast(Options, options), worlds=count, need_log_z=True))

    def batch(
        self,
        cases: str | Path | Frame,
        *targets: str,
        impute: bool = False,
        best: bool = False,
        **options: Unpack[Options],
    ) -> Rows:
        """Answer `targets` for each row of a table, whose cells are findings on top of the stored ones.

        The cells of the targets themselves are left out of the posteriors, unless it is to `impute`.
        `best` adds the likeliest joint state of the targets. In a temporal model, a table with the columns
        `id` and `time` has a case for each id.
        """
        from prmkb.tasks.batch import batch

        if not targets:
            raise PrmkbError("a batch needs targets", hint="name the variables to answer for each row.")
        query = Query.of(options, targets=targets, need_log_z=True, best=best)
        table = NamedTable.of("of cases", cases).with_blanks(query.missing)
        return self._ask(query, lambda snapshot: batch(snapshot, query, table, impute))

    def check(
        self, given: Given = (), memory: str | int | None = None, missing: Missing = None
    ) -> "Conflicts":
        """Return (conflict, target, finding): minimal conflicting sets, until the rest is possible.

        If part of the evidence is too wide to check, the result says so as `unchecked`. If no conflict was
        found either, that is raised.
        """
        from prmkb.tasks.conflicts import conflicts

        options: Options = {"given": given, "memory": memory, "missing": missing}
        return self._run(conflicts, Query.of(options, outputs="none"))
