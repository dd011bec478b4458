"""`evaluate`: hide some findings on a target, learn without them, predict them, and score that.

It all happens in a copy of the knowledge base, from which whatever was learned is taken out first.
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
from prmkb.formats.headers import any_name
from prmkb.graph.findings import Findings
from prmkb.learning.data import CaseTable
from prmkb.learning.fitting import Learning, fit
from prmkb.learning.scoring import Predictions
from prmkb.learning.structure.search import Search
from prmkb.results.learned import Evaluated
from prmkb.store import evidence, learned_arcs, steps
from prmkb.store.copies import copied
from prmkb.store.load.grounding import renew_own_tables
from prmkb.store.load.inputs import NamedTable
from prmkb.store.load.loading import Load
from prmkb.store.names import find_variables, steps_named
from prmkb.store.snapshot import Snapshot
from prmkb.store.steps import STATIC, step_of, variable_of
from prmkb.tasks.batch import posteriors
from prmkb.tasks.structure import Kept, fit_structure, fresh
from prmkb.tasks.upkeep import after_change
from prmkb.temporal.periods import Period

INTERLEAVED = 5
"""Over time, one in so many steps is hidden at once. The others are the past from which it is predicted."""
_Tested = tuple[Predictions, Floats]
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


@dataclass(frozen=True)
class Evaluation:
    scores: Evaluated
    predictions: Predictions
    labels: tuple[str, ...]


def evaluate(snapshot: Snapshot, query: Query, trial: Trial, table: NamedTable | None) -> Evaluation:
    database = snapshot.database
    snapshot.limit(query.settings.budget.duckdb_bytes, query.settings.budget.bytes / 4)
    with database.scratch() as folder, copied(database, folder / "copy"):
        copy, stated = fresh(database, snapshot.catalog), NO_INTS
        if table and (cls := _class_of_rows(copy, trial.target, table)):
            load = Load(database)
            load.add([replace(table, name=cls)], [], sync=False, lifted=False)
            after_change(
                database, lambda _: fresh(database), query.settings.budget, load.touched, load.reobserved
            )
            copy, stated, table = fresh(database), load.reobserved, None
        folds = _Folds(copy, _for_one_run(query, trial), trial)
        parts = folds.of_evidence(stated) if table is None else folds.of_cases(table)
    predicted, shares = zip(*parts, strict=True)
    whole = Predictions.joined(list(predicted))
    guessed = np.repeat(shares, [len(part.truth) for part in predicted], axis=0)
    scores, baseline = whole.scores(), replace(whole, probs=guessed).scores()
    baseline.auc = None if scores.auc is None else 0.5  # within a fold, all its predictions are the same
    cases = round(whole.weights.sum())
    return Evaluation(
        Evaluated(cases, **vars(scores), baseline=baseline, exact=folds.exact), whole, folds.labels
    )


def _class_of_rows(snapshot: Snapshot, target: str, table: NamedTable) -> str | None:
    """Return the target's class if the table has instances of it: then a column names the attribute."""
    database, catalog = snapshot.database, snapshot.catalog
    found = find_variables(database, catalog, [target])
    if not found.whole[0] or len(found.variables) < 2:
        return None
    attribute = found.variables.attribute[0]
    name, owner = catalog.attribute_name[attribute], catalog.real_name(target).rpartition(".")[0]
    with table.open(database, any_name) as rows:
        has_column = any(catalog.column_name(header, [name]) == name for header in rows.names)
    return catalog.spellings.get(owner, catalog.declarers[name][0]) if has_column else None


def _for_one_run(query: Query, trial: Trial) -> Query:
    """Share --seconds among the folds' fits and predictions."""
    if (budget := query.settings.budget).seconds is None:
        return query
    budget = replace(budget, seconds=budget.seconds / trial.folds / (2 - trial.no_fit))
    return replace(query, settings=replace(query.settings, budget=budget))


class _Folds:
    def __init__(self, snapshot: Snapshot, query: Query, trial: Trial) -> None:
        self._database, self._catalog, self._query, self._trial = (
            snapshot.database,
            snapshot.catalog,
            query,
            trial,
        )
        self.exact = True
        database, catalog = self._database, self._catalog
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
        search = (options := learned_arcs.option(database, "search")) and Search(**options)
        learned = [number for (number,) in database.execute("SELECT DISTINCT definition FROM fitted")]
        unknown = [number for number, _ in snapshot.unlearned] * bool(learned)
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

    def _each(self, fold: Ints, test: Callable[[int], _Tested]) -> list[_Tested]:
        """Test each fold. What is written for one is undone before the next."""
        numbers, results = distinct(fold[fold >= 0]).tolist(), []
        for done, number in enumerate(numbers):
            stage = f"Fold {done + 1} of {len(numbers)}"
            with progress.holding(stage, done, len(numbers)), self._database.transaction(keep=False):
                results.append(test(number))
        return results

    def _shares(self, truth: Ints, weights: Floats | None = None) -> Floats:
        counts = np.bincount(truth, weights, len(self.labels)) + 1
        return counts / counts.sum()

    def of_evidence(self, new: Ints) -> list[_Tested]:
        """If some findings on the target have `new` keys, only those are predicted."""
        database = self._database
        stored = evidence.from_rows(database.arrays("FROM all_finding"))
        ours = stored[stored.hard & self._is_target(stored.variable)]
        others = ours[~among(ours.variable, new) & among(new, ours.variable).any()]
        ours = ours[~among(ours.variable, others.variable)]
        if self._over_time:
            return self._forwards(stored, ours)
        fold = self._dealt(ours.state)

        def test(number: int) -> _Tested:
            hidden = ours[fold == number]
            kept = Kept(fresh(database, self._catalog), hidden.variable)
            self._hide(hidden.variable)
            snapshot = self._learned([])
            probs = self._predicted(snapshot, kept.found_in(snapshot)[0], Period())
            return (
                Predictions(probs, hidden.state, np.ones(len(hidden))),
                self._shares(np.append(others.state, ours.state[fold != number])),
            )

        return self._each(fold, test)

    def _hide(self, keys: Ints) -> None:
        database = self._database
        evidence.delete(database, keys)
        if database.execute("FROM conflict LIMIT 1"):
            after_change(
                database, lambda _: fresh(database, self._catalog), self._query.settings.budget, NO_INTS, keys
            )

    def _forwards(self, stored: Findings, ours: Findings) -> list[_Tested]:
        """Cut the steps into spans, and predict each with what was learned from all before it."""
        database, step, learns = self._database, step_of(ours.variable), bool(self._learning)
        times = distinct(step)
        has_past = len(times) == 1 and times[0] > 0
        if len(times) < 1 + (learns and not has_past):
            hint = "it is predicted forwards, so it needs findings at two steps or more."
            raise PrmkbError(f"{self._trial.target} has too few findings to predict", hint=hint)
        spans = min(self._trial.folds + 1, len(times))
        fold = times.searchsorted(step) * spans // len(times) - 1 if learns and not has_past else 0 * step

        def test(number: int) -> _Tested:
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
            turn, probs = step_of(keys) % INTERLEAVED, np.zeros((len(keys), len(self.labels)))
            for rows in (turn == k for k in distinct(turn).tolist()):
                hidden = moved.on(keys[rows]).sorted()
                evidence.delete(database, hidden.variable)
                period = Period(at=f"{first}..{last}", filter=True)
                probs[rows] = self._predicted(fresh(database, snapshot.catalog), keys[rows], period)
                evidence.insert(database, hidden)
            past = ours.state[step < first] if learns else ours.state
            return Predictions(probs, tested.state, np.ones(len(keys))), self._shares(past)

        return self._each(fold, test)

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

    def of_cases(self, table: NamedTable) -> list[_Tested]:
        """Each row is a world. Those of a fold are left out whole, and predicted from their other cells."""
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
        variety = np.arange(len(whole)).repeat(np.where((truth >= 0).any(axis=0), counts, 0).astype(np.int64))
        fold, kept = self._dealt(truth[0, variety]), Kept(snapshot, whole.keys)

        def test(number: int) -> _Tested:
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

        return self._each(fold, test)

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
