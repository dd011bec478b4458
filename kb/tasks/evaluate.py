"""`evaluate`: learn without some findings on a target, predict them, and score that.

It all happens in a copy of the knowledge base, from which whatever was learned is taken out first.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from prmkb.base.frozen import frozen
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError, listing, warn
from prmkb.formats.tables.header_row import any_name
from prmkb.inference.problem import WIDE_MARGIN
from prmkb.inference.subproblem import Refused
from prmkb.learning.densities.misses import Misses
from prmkb.learning.scoring import Predictions
from prmkb.learning.splits import come_in_clumps, is_a_code, together, told_by
from prmkb.results.learned import (
    Evaluated,
    EvaluatedNumber,
    NumberScores,
    Scores,
    UnseenGroups,
    UnseenNumberGroups,
)
from prmkb.results.soundness import checked
from prmkb.store.cases.grouping_columns import Grouping
from prmkb.store.cases.long_tables import is_long
from prmkb.store.catalog.names import find_variables
from prmkb.store.catalog.provenance import FRAME, STORED, Provenance, source_of
from prmkb.store.file.copies import copied
from prmkb.store.file.database import Database
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.inputs import NamedTable
from prmkb.tasks.case_folds import CaseFolds
from prmkb.tasks.evidence_folds import EvidenceFolds, load_instances
from prmkb.tasks.fit_structure import fresh
from prmkb.tasks.folds import Folds, Tested, TestedNumbers, TestedStates, Trial

IDENTITY_SHARE = 0.1
"""A model tells by identity if it owes this share of its lead over the baseline to the groups it has seen."""


@frozen
class Evaluation:
    scores: Evaluated | EvaluatedNumber
    predictions: Predictions | Misses
    labels: tuple[str, ...]


class _Scored(NamedTuple):
    predictions: Predictions | Misses
    model: Scores | NumberScores
    baseline: Scores | NumberScores

    @property
    def lead(self) -> float:
        return self.baseline.log_loss - self.model.log_loss


class _Suspect(NamedTuple):
    """A column by which the model may tell whose a finding is."""

    grouping: Grouping
    told: float
    """As `told_by` gives it, and infinite if the target has a table for each group."""


def evaluate(
    snapshot: Snapshot, query: Query, trial: Trial, cases: NamedTable | None, test: NamedTable | None
) -> Evaluation:
    database = snapshot.database
    snapshot.limit(query.settings.budget.duckdb_bytes, query.settings.budget.bytes / 4)
    with database.scratch() as folder, copied(database, folder / "copy"):
        copy = fresh(database, snapshot.catalog)
        copy.limit(query.settings.budget.duckdb_bytes, query.settings.budget.bytes / 4)
        if cases and not test and _class_of_rows(copy, trial.target, cases):
            cases, test = None, cases
        if test:
            return _tested(copy, query, trial, cases, test)
        return _cross_validated(copy, query, trial, cases)


def _cross_validated(snapshot: Snapshot, query: Query, trial: Trial, cases: NamedTable | None) -> Evaluation:
    source = source_of(cases) if cases else STORED
    folds = (
        CaseFolds(snapshot, query, trial, cases, deals=True)
        if cases
        else EvidenceFolds(snapshot, query, trial)
    )
    split = folds.split()
    is_plain = not (trial.group or trial.by or trial.no_fit or folds.over_time)
    suspect = _suspect(folds) if is_plain else None
    folds.share_time(2 * trial.folds if suspect else trial.folds)
    scored = _scored(folds.cross_validate(split), folds, trial)
    unseen = _on_unseen_groups(folds, trial, scored, suspect, source) if suspect else None
    learned_from = (
        _as_they_are(snapshot.database, source) if trial.no_fit else f"{source}: {split.learned_from}"
    )
    return _evaluation(folds, scored, learned_from, unseen)


def _tested(
    snapshot: Snapshot, query: Query, trial: Trial, cases: NamedTable | None, test: NamedTable
) -> Evaluation:
    """Learn from the `cases` or the stored evidence, and predict the findings of `test`."""
    if trial.group or trial.by:
        hint = "leave it out; or load the table, and give none."
        raise PrmkbError(
            f"{'--group' if trial.group else '--by'} makes folds, and this table is only tested on",
            test.place,
            hint,
        )
    database, cls = snapshot.database, _class_of_rows(snapshot, trial.target, test)
    if cases and _class_of_rows(snapshot, trial.target, cases) != cls:
        message = "one of the two tables has instances in its rows, and the other whole cases"
        raise PrmkbError(message, test.place, "give --test a table with the same columns.")
    has_stored = bool(cls and database.execute("FROM all_finding LIMIT 1"))
    if not cases and (not has_stored or Provenance.read(database).has_cases):
        trial = replace(trial, no_fit=True)  # the data that the tables came from is not at hand
    sources = [STORED] if has_stored else []
    if cases:
        sources.append(source_of(cases))
    learned_from = _as_they_are(database, source_of(test)) if trial.no_fit else " and ".join(sources)

    if cls:
        if cases:
            load_instances(snapshot, replace(cases, name=cls), query)
        folds: Folds = EvidenceFolds(fresh(database), query, trial)
        test = replace(test, name=cls)
    else:
        folds = CaseFolds(snapshot, query, trial, cases or test, deals=False)
    folds.share_time(1)
    return _evaluation(folds, _scored(folds.test_on(test), folds, trial), learned_from)


def _class_of_rows(snapshot: Snapshot, target: str, table: NamedTable) -> str | None:
    """Return the target's class if the table has instances of it: then a column names the attribute."""
    database, catalog = snapshot.database, snapshot.catalog
    found = find_variables(database, catalog, [target])
    if not found.whole[0] or not len(found.variables):
        return None
    if len(found.variables) == 1 and not is_long(snapshot, table):
        return None
    attribute = found.variables.attribute[0]
    name = catalog.attribute_name[attribute]
    owner = catalog.real_name(target).rpartition(".")[0]
    with table.open(database, any_name) as rows:
        has_column = any(catalog.column_name(header, [name]) == name for header in rows.names)
    return catalog.spellings.get(owner, catalog.declarers[name][0]) if has_column else None


def _as_they_are(database: Database, tested: str) -> str:
    """Say where the present tables come from, and warn if that is the data that they are `tested` on."""
    if not database.execute("FROM learned LIMIT 1"):
        return "nothing: the tables are as they were written"
    sources = Provenance.read(database).sources
    if tested in sources and tested != FRAME:
        hint = "to score what it has not seen, leave out --no-fit, or test on other data."
        warn(f"the tables were learned from {tested}, so the scores on it flatter them", hint=hint)
    return f"{listing(sources) or 'data that was not recorded'}, by an earlier fit"


def _suspect(folds: Folds) -> _Suspect | None:
    """Return the column whose groups say most about their own findings, if any does."""
    for route in folds.per_routes():
        if (grouping := folds.grouping(route, "--group")).rank.max() > 0:
            return _Suspect(grouping, np.inf)
    groupings = [folds.grouping(name, "--group") for name in folds.identities()]
    traits = [folds.grouping(name, "--group") for name in folds.neighbours()]
    groupings += [trait for trait in traits if trait.is_ordered and is_a_code(folds.truth, trait)]
    if len(traits) > 1 and come_in_clumps(traits):
        groupings.append(together(traits))
    suspects = (_Suspect(grouping, told_by(folds.truth, grouping)) for grouping in groupings)
    return max((each for each in suspects if each.told > 0), key=lambda each: each.told, default=None)


def _on_unseen_groups(
    folds: Folds, trial: Trial, seen: _Scored, suspect: _Suspect, source: str
) -> UnseenGroups | UnseenNumberGroups | None:
    """Score the model again on groups that it has not seen, and return that if it tells by identity."""
    name, has_own_tables = suspect.grouping.name, suspect.told == np.inf
    if not has_own_tables and not 0 < IDENTITY_SHARE * seen.lead < suspect.told:
        return None
    split = folds.split_by(suspect.grouping)
    try:
        unseen = _scored(folds.cross_validate(split), folds, trial)
    except (PrmkbError, Refused):
        hint = f"--group {name!r} says why."
        warn(
            f"the model may tell by {name}, but could not be scored on values that it has not seen", hint=hint
        )
        return None
    if not has_own_tables and unseen.lead > (1 - IDENTITY_SHARE) * seen.lead:
        return None
    learned_from = f"{source}: {split.learned_from}"
    fields: dict[str, Any] = vars(unseen.model) | {
        "baseline": unseen.baseline,
        "group": name,
        "learned_from": learned_from,
    }
    return UnseenNumberGroups(**fields) if folds.family else UnseenGroups(**fields)


def _scored(tested: list[Tested], folds: Folds, trial: Trial) -> _Scored:
    if numbers := [part for part in tested if isinstance(part, TestedNumbers)]:
        misses, simple = (Misses.joined(list(side)) for side in zip(*numbers, strict=True))
        return _Scored(misses, misses.scores(), simple.scores())
    parts = [part for part in tested if isinstance(part, TestedStates)]
    whole = Predictions.joined([part.predictions for part in parts])
    guessed = replace(whole, probs=np.concatenate([part.baseline for part in parts]))
    checked(whole.probs, np.full(len(whole.probs), len(folds.labels)))
    fold = np.arange(len(parts)).repeat([len(part.baseline) for part in parts])
    if folds.over_time:
        return _Scored(whole, whole.scores(), guessed.scores())
    if not trial.no_fit:
        return _Scored(whole, whole.scores(fold), guessed.scores(fold))
    model = whole.scores()  # all folds have the same tables, and the baseline knows no order
    return _Scored(whole, model, replace(guessed.scores(), auc=None if model.auc is None else 0.5))


def _evaluation(
    folds: Folds, scored: _Scored, learned_from: str, unseen: UnseenGroups | UnseenNumberGroups | None = None
) -> Evaluation:
    knows = "the mean and the spread" if folds.family else "the shares of the states"
    fields: dict[str, Any] = vars(scored.model) | {
        "cases": round(scored.predictions.weights.sum()),
        "baseline": scored.baseline,
        "exact": folds.exact,
        "converged": folds.em_converged and folds.margin <= WIDE_MARGIN,
        "widest_margin": folds.margin,
        "learned_from": learned_from,
        "baseline_knows": "the last finding" if folds.over_time else knows,
        "unseen_groups": unseen,
    }
    scores = EvaluatedNumber(**fields) if folds.family else Evaluated(**fields)
    return Evaluation(scores, scored.predictions, folds.labels)
