"""The part of `fit` that learns effects. Its M-step is a regression on the tables' expected counts.

`Parameters` takes the class's tables of such an attribute for ordinary ones. That gives EM its starts; from
the first M-step on, the cells come from the effects instead.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, among, ranges
from prmkb.graph.network import Tables
from prmkb.learning.effects.design import Term
from prmkb.learning.effects.likelihoods import Ordinal, likelihood_of
from prmkb.learning.effects.regression import MAX_STEPS, Regression
from prmkb.learning.parameters import UNSEEN, Parameters
from prmkb.model.effects import SLOPE, Additive
from prmkb.store.catalog.stored_effects import StoredAdditive, effects_text, stored_additives
from prmkb.store.effect_rows import EffectRows
from prmkb.store.snapshot import Snapshot

STEPS_IN_EM = 2
FLOOR, TINY_FLOOR = 0.5, 1e-9
"""What each state of an ordinal attribute is taken to count beyond the data: with penalties, and without."""


class _Attribute:
    """One attribute's regression, and the effects and the probabilities of its rows that it last gave."""

    def __init__(self, snapshot: Snapshot, stored: StoredAdditive, is_penalised: bool) -> None:
        self.rows, self._is_penalised = EffectRows(snapshot.database, snapshot.catalog, stored), is_penalised
        self.restart()

    def restart(self) -> None:
        self.learned: Additive | None = None
        self.probs: Floats | None = None
        self.regression: Regression | None = None

    def maximise(self, counts: Floats, steps: int) -> None:
        written = self.rows.stored.written
        if self.regression is None:
            if counts.sum() < UNSEEN:
                return
            self._met = np.flatnonzero(counts.any(axis=1))
        likelihood = likelihood_of(
            written.link, counts[self._met], FLOOR if self._is_penalised else TINY_FLOOR
        )
        if self.regression is None:
            values = self.rows.values(self._met)
            terms = [Term.of(each, values[k], self._is_straight(k)) for k, each in enumerate(written.inputs)]
            self.regression = Regression(terms, likelihood, self._is_penalised)
        else:
            if isinstance(likelihood, Ordinal) and isinstance(self.regression.likelihood, Ordinal):
                likelihood.thresholds = self.regression.likelihood.thresholds
            self.regression.recount(likelihood)
        self.regression.converge(steps)
        self.learned = replace(written, effects=self.regression.effects())
        self.probs = self.rows.probs(self.learned)

    def _is_straight(self, k: int) -> bool:
        """Say whether input k gets no curve: it is written with just a slope, or there is no penalty."""
        effects = self.rows.stored.written.effects
        has_slope = (
            effects is not None and not len(effects.each[k].points) and effects.each[k].values[SLOPE].any()
        )
        return bool(has_slope) or not self._is_penalised


class EffectLearner:
    """The effects of the attributes whose tables are among the `parameters`."""

    def __init__(self, snapshot: Snapshot, parameters: Parameters, is_penalised: bool) -> None:
        self._database, self._parameters, selection = snapshot.database, parameters, parameters.selection
        self._attributes = [
            _Attribute(snapshot, stored, is_penalised)
            for stored in stored_additives(snapshot.database, snapshot.catalog)
            if among(selection.tie_of(stored.definitions.ravel()), selection.ties).any()
        ]

    def __bool__(self) -> bool:
        return bool(self._attributes)

    def restart(self) -> None:
        for each in self._attributes:
            each.restart()

    def within(self, tables: Tables, cells: Floats) -> Floats:
        """Put the attributes' tables among the `cells` that `Parameters.within` gives.

        Until there are effects, each stored table is tilted as the start has tilted its class's.
        """
        for each in self._attributes:
            ours, rows = each.rows.within(tables)
            if each.probs is not None:
                cells[ours] = each.probs[rows]
                continue
            stored = self._parameters.within(tables, self._parameters.probs)[ours]
            tilted = tables.probs[ours] * np.divide(
                cells[ours], stored, out=np.ones_like(stored), where=stored > 0
            )
            cells[ours] = tilted / tilted.sum(axis=1, keepdims=True)
        return cells

    def no_counts(self) -> list[Floats]:
        return [np.zeros((len(each.rows), each.rows.stored.written.states)) for each in self._attributes]

    def add(self, totals: list[Floats], tables: Tables, counts: Floats) -> None:
        """Add the counts of the cells of some tables to those of each attribute's rows."""
        for each, total in zip(self._attributes, totals, strict=True):
            ours, rows = each.rows.within(tables)
            np.add.at(total, rows, counts[ours])

    def maximise(self, totals: list[Floats], is_last: bool = False) -> None:
        for each, counts in zip(self._attributes, totals, strict=True):
            each.maximise(counts, MAX_STEPS if is_last else STEPS_IN_EM)

    @property
    def log_prior(self) -> float:
        return sum(each.regression.log_prior for each in self._attributes if each.regression)

    @property
    def learned(self) -> list[Additive | None]:
        return [each.learned for each in self._attributes]

    def resume(self, learned: Sequence[Additive | None]) -> None:
        """Go back to the effects of an earlier start."""
        for each, additive in zip(self._attributes, learned, strict=True):
            if additive is not each.learned:
                each.learned, each.probs = additive, each.rows.probs(additive) if additive else None

    def _ties(self) -> Ints:
        found = [each.rows.stored.definitions[0] for each in self._attributes if each.learned]
        return np.concatenate([np.zeros(0, np.int64), *found])

    def blocks(self) -> Bools:
        """Mark those of the selection's ties that follow from learned effects."""
        return among(self._parameters.selection.ties, self._ties())

    def names(self) -> list[str]:
        return [self._parameters.selection.name(tie) for tie in self._ties().tolist()]

    def store(self) -> None:
        """Store the effects, and the class's tables that follow from them."""
        for each in self._attributes:
            if each.learned:
                self._store(each.rows.stored, each.learned)
        self._database.run("fit/apply")

    def _store(self, stored: StoredAdditive, learned: Additive) -> None:
        definitions, tables = stored.definitions[0], [table.probs.ravel() for table in learned.tables()]
        cells = np.array([len(table) for table in tables])
        new = {
            "definition": definitions.repeat(cells),
            "instance": np.full(cells.sum(), -1),
            "cell": ranges(0, cells),
            "probability": np.concatenate(tables),
            "count": np.zeros(cells.sum()),
            "written": np.concatenate([table.probs.ravel() for table in stored.written.tables()]),
        }
        self._database.run("fit/store", new=new)
        effects = {"definition": definitions[:1], "effects": np.array([effects_text(learned)], object)}
        self._database.run("fit/store_effects", new=effects)
