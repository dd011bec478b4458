"""`evaluate`: hide some findings on a target, learn without them, predict them, and score that.

It all happens in a copy of the knowledge base, from which whatever was learned is taken out first.
"""

from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints
from prmkb.engine.query import Query
from prmkb.formats.headers import any_name
from prmkb.learning.scoring import Predictions
from prmkb.results.learned import Evaluated
from prmkb.store.copies import copied
from prmkb.store.database import Database
from prmkb.store.load.inputs import NamedTable
from prmkb.store.load.loading import Load
from prmkb.store.names import find_variables
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.folds import CaseFolds, EvidenceFolds, Folds, Trial
from prmkb.tasks.structure import fresh
from prmkb.tasks.upkeep import after_change


@dataclass(frozen=True)
class Evaluation:
    scores: Evaluated
    predictions: Predictions
    labels: tuple[str, ...]


def evaluate(snapshot: Snapshot, query: Query, trial: Trial, table: NamedTable | None) -> Evaluation:
    database = snapshot.database
    snapshot.limit(query.settings.budget.duckdb_bytes, query.settings.budget.bytes / 4)
    with database.scratch() as folder, copied(database, folder / "copy"):
        copy, one_run = fresh(database, snapshot.catalog), _for_one_run(query, trial)
        folds: Folds
        if table is None:
            folds = EvidenceFolds(copy, one_run, trial)
            parts = folds.test(NO_INTS)
        elif cls := _class_of_rows(copy, trial.target, table):
            new = _load_instances(database, replace(table, name=cls), query)
            folds = EvidenceFolds(fresh(database), one_run, trial)
            parts = folds.test(new)
        else:
            folds = CaseFolds(copy, one_run, trial)
            parts = folds.test(table)
    predicted, shares = zip(*parts, strict=True)
    whole = Predictions.joined(list(predicted))
    guessed = np.repeat(shares, [len(part.truth) for part in predicted], axis=0)
    scores, baseline = whole.scores(), replace(whole, probs=guessed).scores()
    baseline.auc = None if scores.auc is None else 0.5  # within a fold, all its predictions are the same
    cases = round(whole.weights.sum())
    return Evaluation(
        Evaluated(cases, **vars(scores), baseline=baseline, exact=folds.exact), whole, folds.labels
    )


def _load_instances(database: Database, table: NamedTable, query: Query) -> Ints:
    """Return the keys of the findings that the table adds or changes."""
    load = Load(database)
    load.add([table], [], sync=False, lifted=False)
    after_change(database, lambda _: fresh(database), query.settings.budget, load.touched, load.reobserved)
    return load.reobserved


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
    runs = trial.folds if trial.no_fit else 2 * trial.folds
    budget = replace(budget, seconds=budget.seconds / runs)
    return replace(query, settings=replace(query.settings, budget=budget))
