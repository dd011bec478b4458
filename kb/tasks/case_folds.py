"""The folds of a table of cases, in which each row is a world. A row is predicted from its other cells."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_FLOATS, Floats, Ints, float_totals, places
from prmkb.base.frozen import frozen
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.errors import ImpossibleEvidenceError, PrmkbError
from prmkb.formats.tables.header_row import any_name
from prmkb.learning.case_table import CaseTable
from prmkb.learning.densities.misses import Misses, NumberBaseline, strata
from prmkb.learning.scoring import Baseline, Predictions
from prmkb.learning.splits import Split
from prmkb.model.records import DensityFamily
from prmkb.store.cases.case_rows import Cases
from prmkb.store.cases.grouping_columns import Grouping, case_grouping, case_identities
from prmkb.store.catalog import steps
from prmkb.store.catalog.declared import closest_spelling
from prmkb.store.catalog.provenance import Provenance
from prmkb.store.catalog.steps import STATIC, step_of, variable_of
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.tasks.batch import posteriors
from prmkb.tasks.fit_structure import Kept, fresh
from prmkb.tasks.folds import Folds, Tested, TestedNumbers, TestedStates, Trial
from prmkb.temporal.periods import Period

BYTES_PER_CASE = 64


@frozen
class _Labelled:
    """A table of cases, with the target's findings in each of its distinct rows."""

    table: CaseTable
    columns: Ints
    """Those that are predicted."""
    truth: Ints
    """[column, row], and negative without a single state."""
    last: Ints
    """Likewise, the latest state of the same variable at an earlier step."""
    counts: Floats
    values: Floats
    last_values: Floats
    """For a numeric target, the measurements in place of those states. Its `truth` has their strata."""

    def baseline(
        self, states: int, family: DensityFamily | None, counts: Floats
    ) -> Baseline | NumberBaseline:
        """Return the baseline that is learned from the rows, each taken `counts` times."""
        known = (self.truth >= 0) & (counts > 0)
        weights = np.broadcast_to(counts, known.shape)[known]
        if family:
            return NumberBaseline(family, self.values[known], self.last_values[known], weights)
        return Baseline(states, self.truth[known], self.last[known], weights)


class CaseFolds(Folds):
    def __init__(
        self, snapshot: Snapshot, query: Query, trial: Trial, table: NamedTable, deals: bool
    ) -> None:
        """The table is dealt into folds if `deals` is set, and else learned from as a whole."""
        super().__init__(snapshot, query, trial)
        database = self._database
        database.clear(
            "conflict", "action", *(steps.table("finding", k) for k in (STATIC, *steps.partitions(database)))
        )
        self._groupings: dict[str, Grouping] = {}
        self._identities: list[str] = []
        self._table, self._whole = table, self._read(table, deals)
        whole = self._whole
        if deals:
            # Rows that are alike are held once, but dealt one by one. This is the distinct row of each.
            distinct_case = np.arange(len(whole.counts)).repeat(whole.counts.astype(np.int64))
            self._is_labelled = whole.truth.max(axis=0)[distinct_case] >= 0
            self._distinct_case = distinct_case[self._is_labelled]

    @property
    def truth(self) -> Ints:
        return self._whole.truth.max(axis=0)[self._distinct_case]

    def grouping(self, name: str, option: str) -> Grouping:
        return self._groupings[name].only(self._is_labelled)

    def identities(self) -> list[str]:
        return self._identities

    def neighbours(self) -> list[str]:
        return [name for name in super().neighbours() if name in self._groupings]

    def cross_validate(self, split: Split) -> list[Tested]:
        whole = self._whole
        kept = Kept(fresh(self._database, self._catalog), whole.table.keys)

        def counted(rows: np.ndarray) -> Floats:
            return float_totals(self._distinct_case[rows], np.ones(rows.sum()), len(whole.counts))

        def test_fold(number: int) -> Tested:
            rest = whole.counts - counted(split.withheld(number))
            snapshot = self._learned([whole.table.weighted(rest)])
            moved = replace(whole, table=whole.table.on(*kept.found_in(snapshot)))
            baseline = whole.baseline(len(self.labels), self.family, rest)
            return self._tested(snapshot, moved, counted(split.fold == number), baseline)

        return self._each(split, test_fold)

    def test_on(self, table: NamedTable) -> list[Tested]:
        whole = self._whole
        snapshot = self._learned([whole.table])
        self._find_target(snapshot)
        other = whole if table is self._table else self._read(table, deals=False)
        counts = np.where((other.truth >= 0).any(axis=0), other.counts, 0)
        baseline = whole.baseline(len(self.labels), self.family, whole.counts)
        return [self._tested(snapshot, other, counts, baseline)]

    def _read(self, table: NamedTable, deals: bool) -> _Labelled:
        snapshot = fresh(self._database, self._catalog)
        budget = self._query.settings.budget
        cases = Cases(snapshot, table, weight=(weight := self._weight_of(table)))
        if deals:
            if weight:
                self._check_weights(cases, weight)
            self._read_groupings(cases, weight)
        whole = CaseTable.of(cases, budget)
        ours = self._is_target(keys := whole.keys) & self._is_at_its_step(keys)
        if self.over_time:  # only the last of its steps has all other cells in its past
            ours &= step_of(keys) == step_of(keys[ours]).max(initial=0)
        columns = np.flatnonzero(ours)
        earlier = np.flatnonzero(
            self._is_target(keys) & (step_of(keys) < step_of(keys[ours]).max(initial=-1))
        )
        earlier = earlier[np.argsort(keys[earlier])]
        read = np.append(columns, earlier)
        states = np.hstack(
            [np.zeros((len(read), 0), np.int64), *(cases.states(rows)[read] for rows in whole)]
        )
        values = np.full(states.shape, np.nan)
        if self.family and cases.measured:
            for row, subject in enumerate(read.tolist()):
                own = [cases.measured.values(rows.likelihoods, subject) for rows in whole]
                values[row] = np.concatenate([NO_FLOATS, *own])
            states = strata(values)
        truth, last = states[: len(columns)], np.full((len(columns), len(whole)), -1)
        last_values = np.full(last.shape, np.nan)
        if not (truth >= 0).any():
            hint = "each row needs the true state, to score the prediction against."
            raise PrmkbError(f"the table has no findings on {self._trial.target}", table.place, hint)
        for row, key in enumerate(keys[earlier], len(columns)):
            is_later = (variable_of(keys[columns]) == variable_of(key))[:, None] & (states[row] >= 0)
            last = np.where(is_later, states[row], last)
            last_values = np.where(is_later, values[row], last_values)
        counts = np.concatenate([rows.rows for rows in whole])
        return _Labelled(whole, columns, truth, last, counts, values[: len(columns)], last_values)

    def _weight_of(self, table: NamedTable) -> str | None:
        """Return the column by which the latest fit weighed its cases, if the table has it."""
        if (weight := Provenance.read(self._database).weight) is None:
            return None
        with table.open(self._database, any_name) as rows:
            return closest_spelling(weight, rows.names)

    def _check_weights(self, cases: Cases, weight: str) -> None:
        ((are_whole, total),) = self._database.run("evaluate/weights")
        hint = "learn from some of the rows, and give the others as --test."
        if not are_whole:
            message = (
                f"the weights in {weight} are not whole numbers, so its cases cannot be dealt into folds"
            )
            raise PrmkbError(message, cases.place(0), hint)
        if total * BYTES_PER_CASE > self._query.settings.budget.bytes:
            message = f"the weights in {weight} stand for {total:.3g} cases, too many to deal within --memory"
            raise PrmkbError(message, cases.place(0), hint)

    def _read_groupings(self, cases: Cases, weight: str | None) -> None:
        """Read the columns by which folds may be made, while the rows are there as they were written."""
        trial = self._trial
        option, names = ("--by", [trial.by]) if trial.by else ("--group", trial.groups)
        if self._learning and not names:
            others = case_identities(cases, self._catalog, ~self._is_target(cases.keys))
            self._identities = [name for name in others if name != weight]
            present = [name for name in super().neighbours() if closest_spelling(name, cases.names)]
            names = [*self._identities, *present]
        self._groupings = {name: case_grouping(self._database, cases, name, option) for name in names}

    def _tested(
        self, snapshot: Snapshot, labelled: _Labelled, counts: Floats, baseline: Baseline | NumberBaseline
    ) -> Tested:
        """Predict the rows of a table, each taken so often."""
        table = labelled.table.weighted(counts)
        probs = self._answered(snapshot, table, table.keys[labelled.columns])
        truth, last = labelled.truth[:, counts > 0], labelled.last[:, counts > 0]
        known = truth >= 0
        weights = np.broadcast_to(counts[counts > 0], truth.shape)[known]
        if isinstance(baseline, Baseline):
            return TestedStates(
                Predictions(probs[known], truth[known], weights), baseline.predicted(last[known])
            )
        values, measured, misses = labelled.values[:, counts > 0], table.cases.measured, []
        assert measured
        cells = np.concatenate([rows.likelihoods for rows in table])
        for k, (column, ours) in enumerate(zip(labelled.columns.tolist(), known, strict=True)):
            variable = measured.measurements.located(table.keys[[column]])
            inputs = measured.inputs(cells[ours], variable)
            components = measured.measurements.components(int(variable.attribute[0]), variable[:0], inputs)
            misses.append(Misses.of(components, probs[k, ours], values[k, ours], counts[counts > 0][ours]))
        latest = labelled.last_values[:, counts > 0][known]
        return TestedNumbers(Misses.joined(misses), baseline.misses(values[known], latest, weights))

    def _answered(self, snapshot: Snapshot, table: CaseTable, keys: Ints) -> Floats:
        """Return the posteriors at some keys in the rows of a table, as [key, row, state]."""
        period = Period(at=int(step_of(keys[0])), filter=True) if self.over_time else Period()
        query = replace(self._query, targets=[self._trial.target], period=period, need_log_z=True)
        # A column that was blank in all the cases learned from leaves a table unlearned, and says nothing.
        query = replace(query, columns=table.keys, learns=bool(self._learning))
        pipeline, parts = Pipeline(snapshot, query), []
        listed = pipeline.listed[1]
        order = np.argsort(listed)
        for rows, probs, exact, margins in posteriors(pipeline, table.cases, table):
            if len(faulty := np.flatnonzero(np.isnan(probs).any(axis=0))):
                place = table.cases.place(rows.first_row[faulty[0]])
                hint = "learn with a --prior above 0."
                raise ImpossibleEvidenceError("the tables rule out the other cells of this row", place, hint)
            parts.append(probs.reshape(len(listed), -1, probs.shape[1])[order[places(listed[order], keys)]])
            self._note(exact, margins)
        return np.concatenate(parts, axis=2).transpose(0, 2, 1)
