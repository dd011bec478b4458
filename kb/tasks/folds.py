"""The folds of `evaluate`. For each, some findings are hidden, the model is learned, and they are predicted.

The knowledge base is a copy, and what is written for one fold is rolled back before the next.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Floats, Ints, among, distinct, float_totals, places
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.errors import ImpossibleEvidenceError, PrmkbError
from prmkb.graph.findings import Findings
from prmkb.learning.case_table import CaseTable
from prmkb.learning.fitting import Learning, fit
from prmkb.learning.scoring import Predictions
from prmkb.learning.structure.search import Search
from prmkb.store import evidence, learned_arcs, steps
from prmkb.store.load.grounding import renew_own_tables
from prmkb.store.load.inputs import NamedTable
from prmkb.store.names import find_variables, steps_named
from prmkb.store.snapshot import Snapshot
from prmkb.store.steps import STATIC, step_of, variable_of
from prmkb.tasks.batch import posteriors
from prmkb.tasks.structure import Kept, fit_structure, fresh
from prmkb.tasks.upkeep import after_change
from prmkb.temporal.periods import Period

INTERLEAVED = 5
"""Over time, one in so many steps is hidden at once. The others are the past from which it is predicted."""
Tested = tuple[Predictions, Floats]
"""A fold's predictions, and the shares of the states among the findings that it could learn from."""


@dataclass(frozen=True)
class Trial:
    """The options of `evaluate` that are not about inference."""

    target: str
    folds: int
    seed: int
    no_fit: bool

    def __post_init__(self) -> None:
        for name, least in (("folds", 2), ("seed", 0)):
            if not isinstance(value := getattr(self, name), Integral) or value < least:
                raise PrmkbError(f"--{name} must be a whole number from {least}, and is {value!r}")


class Folds:
    """What all kinds of fold share: the target, and how to learn again."""

    def __init__(self, snapshot: Snapshot, query: Query, trial: Trial) -> None:
        self._database = database = snapshot.database
        self._catalog = catalog = snapshot.catalog
        self._query, self._trial = query, trial
        self.exact = True
        """Whether all fits and predictions so far were."""
        variables = find_variables(database, catalog, [trial.target]).variables
        kinds = {catalog.type_of(attribute).labels for attribute in distinct(variables.attribute)}
        if len(kinds) != 1:
            cause = "has different states in different subclasses" if kinds else "has no instances"
            raise PrmkbError(f"{trial.target} {cause}", hint="name the attribute of one class that has some.")
        (self.labels,), self._variables = kinds, distinct(variables.variable)
        (self._step,) = steps_named(database, catalog, snapshot.clock, [trial.target]).tolist()
        self._over_time = not catalog.attribute_static[variables.attribute].all()
        self._clear_work()
        self._learning: Learning | None = None
        self._search: Search | None = None
        if not trial.no_fit:
            self._learning, self._search = self._forget(snapshot)

    def _clear_work(self) -> None:
        """Drop what was computed from all the findings."""
        parts = steps.partitions(self._database)
        messages = [steps.table(kind, part) for part in parts for kind in ("message", "shape")]
        self._database.clear("pattern", "match", "cached_factor", *messages)

    def _forget(self, snapshot: Snapshot) -> tuple[Learning, Search | None]:
        """Take out the learned tables, and return how to learn them again."""
        database, catalog = self._database, self._catalog
        options = learned_arcs.option(database, "search")
        search = Search(**options) if options else None
        learned = [number for (number,) in database.execute("SELECT DISTINCT definition FROM fitted")]
        unknown = [each.definition for each in snapshot.unlearned if not each.undefined]
        unknown = unknown if learned else []  # naming none means all
        only = search.only if search else sorted({catalog.table_name(number) for number in learned + unknown})
        database.run("fit/forget", written=database.columns("fit/written_cells"))
        database.clear("learned")
        if catalog.has_per:
            renew_own_tables(database, catalog)
        return Learning(**learned_arcs.option(database, "fit") or {}, only=only), search

    def _is_target(self, keys: Ints) -> np.ndarray:
        at_its_step = (step_of(keys) == self._step) | (self._step == STATIC) | (not self._over_time)
        return among(variable_of(keys), self._variables) & at_its_step

    def _learned(self, tables: list[CaseTable]) -> Snapshot:
        """Learn from the cases, or else from what is stored now. Return the knowledge base after that."""
        snapshot = fresh(self._database, self._catalog)
        if self._learning:
            query = self._learning.query(self._query)
            if self._search:
                self.exact &= fit_structure(snapshot, query, tables, self._learning, self._search).exact
            else:
                self.exact &= fit(snapshot, query, tables, self._learning).exact
        return fresh(self._database, self._catalog)

    def _dealt(self, truth: Ints) -> Ints:
        """Give each case a fold, at random, but so that all folds have the states in the same shares."""
        if len(truth) < 2:
            hint = "give a table of cases with a column for it, or load findings on it."
            raise PrmkbError(f"{self._trial.target} has fewer than two findings to predict", hint=hint)
        order = np.random.default_rng(self._trial.seed).permutation(len(truth))
        fold = np.empty(len(truth), np.int64)
        fold[order[np.argsort(truth[order], kind="stable")]] = np.arange(len(truth)) % self._trial.folds
        return fold

    def _each(self, fold: Ints, test_fold: Callable[[int], Tested]) -> list[Tested]:
        """Test each fold. What is written for one is undone before the next."""
        numbers, results = distinct(fold[fold >= 0]).tolist(), []
        for done, number in enumerate(numbers):
            stage = f"Fold {done + 1} of {len(numbers)}"
            with progress.holding(stage, done, len(numbers)), self._database.transaction(keep=False):
                results.append(test_fold(number))
        return results

    def _shares(self, truth: Ints, weights: Floats | None = None) -> Floats:
        """Return the baseline's prediction, from the findings that were not hidden."""
        counts = np.bincount(truth, weights, len(self.labels)) + 1
        return counts / counts.sum()


class EvidenceFolds(Folds):
    """The folds of the stored evidence, which is one world. All other findings help to predict a fold."""

    def test(self, new: Ints) -> list[Tested]:
        """If some findings on the target have `new` keys, only those are predicted."""
        database = self._database
        stored = evidence.from_rows(database.arrays("FROM all_finding"))
        ours = stored[stored.hard & self._is_target(stored.variable)]
        is_new = among(ours.variable, new)
        ours, others = (ours[is_new], ours[~is_new]) if is_new.any() else (ours, ours[is_new])
        if self._over_time:
            return self._forwards(stored, ours)
        fold = self._dealt(ours.state)

        def test_fold(number: int) -> Tested:
            hidden = ours[fold == number]
            kept = Kept(fresh(database, self._catalog), hidden.variable)
            self._hide(hidden.variable)
            snapshot = self._learned([])
            probs = self._predicted(snapshot, kept.found_in(snapshot)[0], Period())
            return (
                Predictions(probs, hidden.state, np.ones(len(hidden))),
                self._shares(np.append(others.state, ours.state[fold != number])),
            )

        return self._each(fold, test_fold)

    def _hide(self, keys: Ints) -> None:
        """Delete some findings. That may resolve a conflict, so any is checked again."""
        database = self._database
        evidence.delete(database, keys)
        if database.execute("FROM conflict LIMIT 1"):
            after_change(
                database, lambda _: fresh(database, self._catalog), self._query.settings.budget, NO_INTS, keys
            )

    def _forwards(self, stored: Findings, ours: Findings) -> list[Tested]:
        """Cut the steps into spans, and predict each with what was learned from all before it."""
        database, step, learns = self._database, step_of(ours.variable), bool(self._learning)
        times = distinct(step)
        # The first span is only learned from. A single later step has the other attributes' past for that.
        needs_first_span = learns and not (len(times) == 1 and times[0] > 0)
        if len(times) < (2 if needs_first_span else 1):
            hint = "it is predicted forwards, so it needs findings at two steps or more."
            raise PrmkbError(f"{self._trial.target} has too few findings to predict", hint=hint)
        spans = min(self._trial.folds + 1, len(times))
        fold = times.searchsorted(step) * spans // len(times) - 1 if needs_first_span else np.zeros_like(step)

        def test_fold(number: int) -> Tested:
            tested = ours[fold == number]
            first, last = step_of(tested.variable[[0, -1]]).tolist()
            later = stored[step_of(stored.variable) >= first]
            span = later[step_of(later.variable) <= last]
            kept = Kept(fresh(database, self._catalog), span.variable)
            self._hide(distinct(later.variable))
            snapshot = self._learned([])
            moved = Findings(kept.found_in(snapshot)[0], span.state, span.weight)
            keys = moved.variable[span.variable.searchsorted(tested.variable)]
            evidence.insert(database, moved.sorted())
            probs = self._filtered(snapshot, moved, keys, Period(at=f"{first}..{last}", filter=True))
            past = ours.state[step < first] if learns else ours.state
            return Predictions(probs, tested.state, np.ones(len(keys))), self._shares(past)

        return self._each(fold, test_fold)

    def _filtered(self, snapshot: Snapshot, findings: Findings, keys: Ints, period: Period) -> Floats:
        """Predict the stored `findings` at some keys from their past. Every few steps are hidden together."""
        turn, probs = step_of(keys) % INTERLEAVED, np.zeros((len(keys), len(self.labels)))
        for rows in (turn == k for k in distinct(turn).tolist()):
            hidden = findings.on(keys[rows]).sorted()
            evidence.delete(self._database, hidden.variable)
            probs[rows] = self._predicted(fresh(self._database, snapshot.catalog), keys[rows], period)
            evidence.insert(self._database, hidden)
        return probs

    def _predicted(self, snapshot: Snapshot, keys: Ints, period: Period) -> Floats:
        """Return the posterior of the target at each of some keys."""
        pipeline = Pipeline(snapshot, replace(self._query, targets=[self._trial.target], period=period))
        if pipeline.targets is not None:
            pipeline.targets = pipeline.targets[among(pipeline.targets.variable, keys)]
        pipeline.check()
        order, probs = np.argsort(keys), np.zeros((len(keys), len(self.labels)))
        for listing, solution in pipeline.solutions():
            row = places(keys[order], steps.at_step(variable_of(listing.key), listing.step))
            probs[order[row[row >= 0]]] = solution.beliefs.reshape(-1, len(self.labels))[row >= 0]
        self.exact &= pipeline.total.exact
        return probs / probs.sum(axis=1, keepdims=True)


class CaseFolds(Folds):
    """The folds of a table of cases, in which each row is a world."""

    def test(self, table: NamedTable) -> list[Tested]:
        """The rows of a fold are left out whole, and predicted from their other cells."""
        database = self._database
        database.clear(
            "conflict", *(steps.table("finding", k) for k in (STATIC, *steps.partitions(database)))
        )
        snapshot = fresh(database, self._catalog)
        whole = CaseTable.read(snapshot, table, self._query.settings.budget)
        ours = self._is_target(whole.keys)
        if self._over_time:  # only the last of its steps has all other cells in its past
            ours &= step_of(whole.keys) == step_of(whole.keys[ours]).max(initial=0)
        if not len(columns := np.flatnonzero(ours)) or not len(whole):
            hint = "each row needs the true state, to score the prediction against."
            raise PrmkbError(f"the table has no findings on {self._trial.target}", table.place, hint)
        truth = np.concatenate([whole.cases.states(rows)[columns] for rows in whole], axis=1)
        counts = np.concatenate([rows.rows for rows in whole])
        # Rows that are alike are held once, but dealt one by one. This is the distinct row of each.
        variety = np.arange(len(whole)).repeat(np.where((truth >= 0).any(axis=0), counts, 0).astype(np.int64))
        fold, kept = self._dealt(truth[0, variety]), Kept(snapshot, whole.keys)

        def test_fold(number: int) -> Tested:
            tested = float_totals(variety[fold == number], np.ones((fold == number).sum()), len(whole))
            snapshot = self._learned([whole.weighted(counts - tested)])
            hidden = whole.on(*kept.found_in(snapshot)).weighted(tested)
            probs = self._answered(snapshot, hidden, hidden.keys[columns])
            states, known = truth[:, tested > 0], truth >= 0
            weights = np.broadcast_to(tested[tested > 0], states.shape)[states >= 0]
            rest = np.broadcast_to(counts - tested, truth.shape)[known]
            return (
                Predictions(probs[states >= 0], states[states >= 0], weights),
                self._shares(truth[known], rest),
            )

        return self._each(fold, test_fold)

    def _answered(self, snapshot: Snapshot, table: CaseTable, keys: Ints) -> Floats:
        """Return [target, row, state]."""
        period = Period(at=int(step_of(keys[0])), filter=True) if self._over_time else Period()
        query = replace(self._query, targets=[self._trial.target], period=period, need_log_z=True)
        pipeline, parts = Pipeline(snapshot, replace(query, columns=table.keys)), []
        listed = pipeline.listed[1]
        order = np.argsort(listed)
        for rows, probs, exact in posteriors(pipeline, table.cases, table):
            if len(faulty := np.flatnonzero(np.isnan(probs).any(axis=0))):
                place, hint = table.cases.place(rows.first_row[faulty[0]]), "learn with a --prior above 0."
                raise ImpossibleEvidenceError("the tables rule out the other cells of this row", place, hint)
            parts.append(probs.reshape(len(listed), len(self.labels), -1)[order[places(listed[order], keys)]])
            self.exact &= exact
        return np.concatenate(parts, axis=2).transpose(0, 2, 1)
