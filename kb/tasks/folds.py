"""What the folds of `evaluate` share. In each, the model learns without some findings, and predicts them.

The knowledge base is a copy, and what is written for one fold is rolled back before the next.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Bools, Floats, Ints, among, distinct
from prmkb.base.frozen import frozen
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError
from prmkb.learning import splits
from prmkb.learning.case_table import CaseTable
from prmkb.learning.densities.misses import Misses
from prmkb.learning.fitting import Learning, fit
from prmkb.learning.scoring import Predictions
from prmkb.learning.splits import Split
from prmkb.learning.structure.search import Search
from prmkb.loading.grounding import renew_own_tables
from prmkb.model.records import DensityFamily
from prmkb.results.soundness import checked
from prmkb.results.summaries import Fitted
from prmkb.store.cases.grouping_columns import Grouping
from prmkb.store.catalog import steps, stored_arcs
from prmkb.store.catalog.names import find_variables, steps_named
from prmkb.store.catalog.steps import STATIC, step_of, variable_of
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.tasks.fit_structure import fit_structure, fresh


@frozen
class Trial:
    """The options of `evaluate` that are not about inference."""

    target: str
    folds: int
    seed: int
    no_fit: bool
    group: str | None = None
    by: str | None = None

    def __post_init__(self) -> None:
        for name, least in (("folds", 2), ("seed", 0)):
            if not isinstance(value := getattr(self, name), Integral) or value < least:
                raise PrmkbError(f"--{name} must be a whole number from {least}, and is {value!r}")
        for name in ("group", "by"):
            if not isinstance(value := getattr(self, name), str | None) or value == "":
                raise PrmkbError(f"--{name} must name one slot or column, and is {value!r}")
        if self.group and self.by:
            raise PrmkbError("--group and --by are two ways to make the folds", hint="choose one.")

    @property
    def groups(self) -> list[str]:
        """The columns of `group`."""
        return [name.strip() for name in self.group.split(",")] if self.group else []


class TestedStates(NamedTuple):
    """The predictions of one fold."""

    predictions: Predictions
    baseline: Floats
    """What the baseline predicts in their place."""


class TestedNumbers(NamedTuple):
    misses: Misses
    baseline: Misses


Tested = TestedStates | TestedNumbers


class Folds(ABC):
    """The target, and how to learn again."""

    def __init__(self, snapshot: Snapshot, query: Query, trial: Trial) -> None:
        self._database, self._query, self._trial = snapshot.database, query, trial
        self.exact, self.margin, self.em_converged = True, 0.0, True
        """Of all fits and predictions so far. The margin is the widest."""
        self._find_target(snapshot)
        self._clear_work()
        self._learning: Learning | None = None
        self._search: Search | None = None
        if not trial.no_fit:
            self._learning, self._search = self._forget(snapshot)

    @property
    @abstractmethod
    def truth(self) -> Ints:
        """The state of each finding that is dealt into the folds, or the stratum of its number."""

    @abstractmethod
    def grouping(self, name: str, option: str) -> Grouping:
        """Return the value that each of those findings has in a column."""

    @abstractmethod
    def identities(self) -> list[str]:
        """Return the columns that may say whose a finding is."""

    @abstractmethod
    def cross_validate(self, split: Split) -> list[Tested]:
        """Learn and predict for each fold."""

    @abstractmethod
    def test_on(self, table: NamedTable) -> list[Tested]:
        """Learn from everything, and predict the findings of a further table."""

    def per_routes(self) -> list[str]:
        """Return the slots for whose instances the target has tables of their own."""
        return []

    def neighbours(self) -> list[str]:
        """Return the target's parents and children within its own instance."""
        catalog = self._catalog
        reader = catalog.definition_attribute[catalog.chain_definition]
        classes = catalog.attribute_class[self._attributes]
        is_local = (catalog.chain_route == "") & np.isin(catalog.attribute_class[reader], classes)
        is_local &= ~catalog.attribute_auxiliary[reader]
        parents = catalog.chain_name[is_local & among(reader, self._attributes)]
        reads_target = np.isin(catalog.chain_name, catalog.attribute_name[self._attributes])
        return sorted({*parents, *catalog.attribute_name[reader[is_local & reads_target]]})

    def split(self) -> Split:
        """Return the folds that the options ask for."""
        trial = self._trial
        if len(self.truth) < 2:
            hint = "give a table of cases with a column for it, or load findings on it."
            raise PrmkbError(f"{trial.target} has fewer than two findings to predict", hint=hint)
        if trial.group:
            return self.split_by(splits.together([self.grouping(name, "--group") for name in trial.groups]))
        if trial.by:
            return splits.by_order(self.grouping(trial.by, "--by"), trial.folds)
        return splits.at_random(self.truth, trial.folds, trial.seed)

    def split_by(self, grouping: Grouping) -> Split:
        return splits.by_group(self.truth, grouping, self._trial.folds, self._trial.seed)

    def share_time(self, folds: int) -> None:
        """Share --seconds among the fits and predictions of so many folds."""
        settings = self._query.settings
        if (seconds := settings.budget.seconds) is not None:
            runs = 2 * folds if self._learning else folds
            budget = replace(settings.budget, seconds=seconds / runs)
            self._query = replace(self._query, settings=replace(settings, budget=budget))

    def _find_target(self, snapshot: Snapshot) -> None:
        database, catalog, target = snapshot.database, snapshot.catalog, self._trial.target
        variables = find_variables(database, catalog, [target]).variables
        self._catalog, self._attributes = catalog, distinct(variables.attribute)
        kinds = {catalog.type_of(attribute).labels for attribute in self._attributes}
        if len(kinds) != 1:
            cause = "has different states in different subclasses" if kinds else "has no instances"
            raise PrmkbError(f"{target} {cause}", hint="name the attribute of one class that has some.")
        (self.labels,), self._variables = kinds, distinct(variables.variable)
        (self._step,) = steps_named(database, catalog, snapshot.clock, [target]).tolist()
        kind = catalog.type_of(self._attributes[0]).kind
        self.family: DensityFamily | None = kind if kind in ("normal", "poisson") else None
        """That of the target's density, if it is numeric."""
        self.over_time = not catalog.attribute_static[self._attributes].all()

    def _clear_work(self) -> None:
        """Drop what was computed from all the findings."""
        parts = steps.partitions(self._database)
        messages = [steps.table(kind, part) for part in parts for kind in ("message", "shape")]
        self._database.clear("pattern", "match", "cached_factor", *messages)

    def _forget(self, snapshot: Snapshot) -> tuple[Learning, Search | None]:
        """Take out the learned tables, and return how to learn them again."""
        database, catalog = self._database, self._catalog
        options = stored_arcs.option(database, "search")
        search = Search(**options) if options else None
        learned = [number for (number,) in database.execute("SELECT DISTINCT definition FROM fitted")]
        unknown = [each.definition for each in snapshot.unlearned if not each.undefined]
        unknown = unknown if learned else []  # naming none means all
        only = search.only if search else sorted({catalog.table_name(number) for number in learned + unknown})
        database.run("fit/forget", written=database.columns("fit/written_cells"))
        database.clear("learned")
        if catalog.learns_own_tables:
            renew_own_tables(database, catalog)
        return Learning(**stored_arcs.option(database, "fit") or {}, only=only), search

    def _is_target(self, keys: Ints) -> Bools:
        """Mark the keys of the target's variables, at any step."""
        return among(variable_of(keys), self._variables)

    def _is_at_its_step(self, keys: Ints) -> Bools:
        return (step_of(keys) == self._step) | (self._step == STATIC) | (not self.over_time)

    def _learned(self, tables: list[CaseTable]) -> Snapshot:
        """Learn from the cases, or else from what is stored now. Return the knowledge base after that."""
        snapshot = fresh(self._database, self._catalog)
        if self._learning:
            query = self._learning.query(self._query)
            fitted: Fitted
            if self._search:
                is_searched = self._trial.target in self._search.targets
                fitted = fit_structure(snapshot, query, tables, self._learning, self._search, is_searched)
            else:
                fitted = fit(snapshot, query, tables, self._learning)
            self.exact &= fitted.exact
            self.em_converged &= fitted.converged
        return fresh(self._database, self._catalog)

    def _each(self, split: Split, test_fold: Callable[[int], Tested]) -> list[Tested]:
        """Test each fold. What is written for one is undone before the next."""
        numbers, results = split.numbers, []
        for done, number in enumerate(numbers):
            stage = f"Fold {done + 1} of {len(numbers)}"
            with progress.holding(stage, done, len(numbers)), self._database.transaction(keep=False):
                results.append(test_fold(number))
        return results

    def _note(self, exact: bool, margins: Floats) -> None:
        """Take note of how sure some predictions are."""
        checked(margins=margins.ravel())
        self.exact &= exact
        self.margin = max(self.margin, float(np.max(margins, initial=0)))
