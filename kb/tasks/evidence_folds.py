"""The folds of the stored evidence, which is one world. All other findings help to predict a fold."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Floats, Ints, among, distinct, inverse, places
from prmkb.base.lazy import cached_property
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.learning import splits
from prmkb.learning.densities.misses import Misses, NumberBaseline, strata
from prmkb.learning.scoring import Baseline, Predictions, last_before
from prmkb.learning.splits import Split
from prmkb.loading.given_numbers import after_findings, reads_any
from prmkb.loading.load import Load
from prmkb.store.cases.grouping_columns import Grouping, InstanceColumns
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.names import locate
from prmkb.store.catalog.steps import at_step, step_of, variable_of
from prmkb.store.catalog.stored_effects import stored_additives
from prmkb.store.evidence import stored_findings
from prmkb.store.evidence.measurements import Measurements
from prmkb.store.remembered import remembered, remembering
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.numbering import RepeatedRowsError
from prmkb.tasks.after_write import after_change
from prmkb.tasks.fit_structure import Kept, drop_inputs, fresh
from prmkb.tasks.folds import Folds, Tested, TestedNumbers, TestedStates
from prmkb.temporal.periods import Period

INTERLEAVED = 5
"""Over time, one in so many steps is hidden at once. The others are the past from which it is predicted."""
_ONLY_NEW_ROWS = "give a table of only the new rows. Or give none, to cross-validate on the stored ones."


class EvidenceFolds(Folds):
    @cached_property
    def _stored(self) -> Findings:
        return stored_findings.from_rows(self._database.arrays("FROM all_finding"))

    @cached_property
    def _labelled(self) -> Findings:
        """The findings that give the target one state, at any step."""
        return self._stored[self._stored.hard & self._is_target(self._stored.variable)]

    @cached_property
    def _ours(self) -> Findings:
        """Those of them that are to be predicted."""
        return self._labelled[self._is_at_its_step(self._labelled.variable)]

    @cached_property
    def _owners(self) -> Ints:
        """The instance of each stored finding."""
        return locate(self._database, self._stored.variable).instance

    @cached_property
    def _our_owners(self) -> Ints:
        return locate(self._database, self._ours.variable).instance

    @cached_property
    def _columns(self) -> InstanceColumns:
        classes = sorted(set(self._catalog.attribute_class[self._attributes]))
        return InstanceColumns(self._database, self._catalog, classes, self._our_owners)

    @property
    def truth(self) -> Ints:
        return strata(self._ours.measurements) if self.family else self._ours.state

    def grouping(self, name: str, option: str) -> Grouping:
        return self._columns.grouping(name, option)

    def identities(self) -> list[str]:
        own = set(self._catalog.attribute_name[self._attributes])
        return [name for name in self._columns.identities() if name not in own]

    def per_routes(self) -> list[str]:
        rows = self._database.run("evaluate/per_routes", wanted={"attribute": self._attributes})
        stored = stored_additives(self._database, self._catalog)
        ours = [each.written for each in stored if among(each.attributes, self._attributes).any()]
        inputs = [each for additive in ours for each in additive.inputs if each.kind == "per"]
        return [*(route for (route,) in rows), *(each.parts[0].name for each in inputs if each.chain.slots)]

    def split(self) -> Split:
        """By default, a target that changes over time is cut into spans of steps."""
        trial = self._trial
        if not self.over_time or trial.group:
            return super().split()
        if trial.by not in (None, "time"):
            hint = "leave out --by, or use --group to test on instances that it has not seen."
            raise PrmkbError(f"{trial.target} changes over time, so it is predicted by time", hint=hint)
        step = step_of(self._ours.variable)
        times = distinct(step)
        # The first span is only learned from. A single later step has the other attributes' past for that.
        needs_first_span = bool(self._learning) and not (len(times) == 1 and times[0] > 0)
        if len(times) < (2 if needs_first_span else 1):
            hint = "it is predicted forwards, so it needs findings at two steps or more."
            raise PrmkbError(f"{trial.target} has too few findings to predict", hint=hint)
        fold = splits.spans(step, trial.folds) if needs_first_span else np.zeros_like(step)
        return Split(fold, "earlier steps", is_forward=True, keeps_together="steps")

    def cross_validate(self, split: Split) -> list[Tested]:
        def test_fold(number: int) -> Tested:
            tested = self._ours[split.fold == number]
            withheld, seen = self._withheld(split, number)
            learned = self._labelled[~among(self._labelled.variable, withheld.variable)]
            if self.over_time and not self._learning:
                learned = self._labelled
            before = fresh(self._database, self._catalog)
            kept_seen = Kept(before, seen.variable)
            kept_tested = Kept(before, tested.variable)
            self._hide(distinct(withheld.variable))
            snapshot = self._learned([])
            stored_findings.insert(self._database, seen := seen.moved(kept_seen.found_in(snapshot)[0]))
            self._renew_numbers(snapshot.catalog, seen.variable)
            return self._tested(snapshot, tested, kept_tested.found_in(snapshot)[0], learned)

        changing = self._changing(split)
        if self._search:
            self._catalog = drop_inputs(fresh(self._database, self._catalog), self._query, changing)
        with remembering(self._database, changing, room=self._query.settings.budget.bytes / 4):
            return self._each(split, test_fold)

    def _changing(self, split: Split) -> set[str]:
        """Return the attributes whose findings some fold withholds, and those that findings may imply."""
        catalog = self._catalog
        if split.keeps_together == "steps" or catalog.gates:
            return set(catalog.attribute_name)
        withheld = self._attributes
        if split.keeps_together == "instances":
            withheld = np.flatnonzero(np.isin(catalog.attribute_class, catalog.attribute_class[withheld]))
        implied = catalog.definition_attribute[list(catalog.functions)]
        return set(catalog.attribute_name[np.append(withheld, implied)])

    def _withheld(self, split: Split, number: int) -> tuple[Findings, Findings]:
        """Return the findings that a fold does not learn from, and those of them that it predicts with."""
        stored, tested = self._stored, self._ours[split.fold == number]
        if split.keeps_together == "steps":
            first, last = step_of(tested.variable[[0, -1]]).tolist()
            later = stored[step_of(stored.variable) >= first]
            return later, later[step_of(later.variable) <= last]
        if split.keeps_together != "instances":
            return tested, NO_FINDINGS
        withheld = stored[among(self._owners, self._our_owners[split.withheld(number)])]
        seen = stored[among(self._owners, self._our_owners[split.fold == number])]
        return withheld, seen if self.over_time else seen[~among(seen.variable, tested.variable)]

    def test_on(self, table: NamedTable) -> list[Tested]:
        """Learn from the stored evidence. Then load a table of instances, and predict what it adds."""
        self._learned([])
        new = load_instances(fresh(self._database), table, self._query)
        self._find_target(snapshot := fresh(self._database))
        tested = self._ours.on(new)
        if not len(tested):
            message = f"the table has no finding on {self._trial.target} that is not stored already"
            raise PrmkbError(message, table.place, _ONLY_NEW_ROWS)
        learned = self._labelled[~among(self._labelled.variable, new)]
        if not self.over_time:
            self._hide(tested.variable)
        return [self._tested(snapshot, tested, tested.variable, learned if len(learned) else tested)]

    def _hide(self, keys: Ints) -> None:
        """Delete some findings. That may resolve a conflict, so any is checked again."""
        database = self._database
        stored_findings.delete(database, keys)
        self._renew_numbers(self._catalog, keys)
        if database.execute("FROM conflict LIMIT 1"):
            after_change(
                database, lambda _: fresh(database, self._catalog), self._query.settings.budget, NO_INTS, keys
            )

    def _renew_numbers(self, catalog: Catalog, keys: Ints) -> None:
        """Bring up to date what follows from the findings on some keys, which have changed."""
        if len(keys):
            remembered(self._database).forget_changing()
        if catalog.reads_numbers and reads_any(self._database, catalog, keys):
            after_findings(self._database, catalog)

    def _tested(self, snapshot: Snapshot, tested: Findings, keys: Ints, learned: Findings) -> Tested:
        """Predict some findings, which now have these `keys`. The baseline learns from those `learned`."""
        database, labelled, ones = self._database, self._labelled, np.ones(len(keys))
        before = last_before(learned.variable, learned.variable, np.arange(len(learned)))
        last = np.full(len(keys), -1)  # the place in `labelled` of the latest finding that a prediction sees
        if not self.over_time:
            probs = self._predicted(fresh(database, snapshot.catalog), keys, Period())
        else:
            step, parts = step_of(keys), []
            turn = distinct(step).searchsorted(step) % INTERLEAVED
            period = Period(at=f"{step.min()}..{step.max()}", filter=True)
            for rows in (turn == k for k in distinct(turn).tolist()):
                hidden = tested[rows].moved(keys[rows])
                stored_findings.delete(database, hidden.variable)
                parts.append(self._predicted(fresh(database, snapshot.catalog), keys[rows], period))
                stored_findings.insert(database, hidden)
                visible = np.flatnonzero(~among(labelled.variable, tested.variable[rows]))
                last[rows] = last_before(tested.variable[rows], labelled.variable[visible], visible)
            probs = np.concatenate(parts)[inverse(np.argsort(turn, kind="stable"))]
        if not self.family:
            baseline = Baseline(len(self.labels), learned.state, np.append(learned.state, -1)[before])
            guessed = baseline.predicted(np.append(labelled.state, -1)[last])
            return TestedStates(Predictions(probs, tested.state, ones), guessed)
        known, truth = learned.measurements, tested.measurements
        simple = NumberBaseline(self.family, known, np.append(known, np.nan)[before], np.ones(len(known)))
        measurements = Measurements(database, snapshot.catalog)
        variables = measurements.located(keys)
        misses = [
            Misses.of(
                measurements.components(attribute, variables[rows]), probs[rows], truth[rows], ones[rows]
            )
            for attribute, rows in measurements.by_attribute(variables)
        ]
        latest = np.append(labelled.measurements, np.nan)[last]
        return TestedNumbers(Misses.joined(misses), simple.misses(truth, latest, ones))

    def _predicted(self, snapshot: Snapshot, keys: Ints, period: Period) -> Floats:
        """Return the posterior of the target at each of some keys, or that of the rows of its density."""
        pipeline = Pipeline(
            snapshot, replace(self._query, targets=[self._trial.target], period=period, only=keys)
        )
        pipeline.check(takes_numbers=True)
        states = int(snapshot.catalog.attribute_states[pipeline.listed[0].attribute[0]])
        order, probs = np.argsort(keys), np.zeros((len(keys), states))
        for listing, solution in pipeline.solutions():
            row = places(keys[order], at_step(variable_of(listing.key), listing.step))
            probs[order[row[row >= 0]]] = solution.beliefs.reshape(-1, states)[row >= 0]
            self._note(solution.exact, solution.every_margin.reshape(-1, states)[row >= 0])
        self.exact &= pipeline.totals.exact
        return probs / probs.sum(axis=1, keepdims=True)


def load_instances(snapshot: Snapshot, table: NamedTable, query: Query) -> Ints:
    """Load a table, and return the keys of the findings that it adds or changes."""
    database = snapshot.database
    load = Load(database)
    try:
        load.add([table], [], sync=False, lifted=False)
    except RepeatedRowsError as error:
        (problem,) = error.problems
        raise PrmkbError(problem.message, problem.place, _ONLY_NEW_ROWS) from None
    after_change(database, lambda _: fresh(database), query.settings.budget, load.touched, load.reobserved)
    return load.reobserved
