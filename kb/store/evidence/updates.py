"""One write of readings and actions, merged with the stored ones.

Each is kept under its own instant, and only one of the same instant replaces it. So the order of writes does
not matter. A time that is a step number is the exception: it stands for every instant of its step.
"""

from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Ints, among, distinct
from prmkb.base.frozen import frozen
from prmkb.store.catalog.clock import WHOLE_STEP
from prmkb.store.catalog.steps import step_of
from prmkb.store.evidence import stored_findings, timed_tables
from prmkb.store.evidence.retractions import NOTHING_RETRACTED, Retracted
from prmkb.store.evidence.timed_findings import NO_TIMED_FINDINGS, TimedFindings, number_instants
from prmkb.store.evidence.timed_tables import ACTIONS, READINGS
from prmkb.store.file.database import Database
from prmkb.store.write_report import Changes


@frozen
class Update:
    findings: Changes
    actions: Changes
    keys: Ints
    """The keys of the variables whose finding or action is now another."""


class _Merged(NamedTuple):
    kept: TimedFindings
    """All that is now on the keys that changed."""
    keys: Ints
    changes: Changes


def update(
    database: Database,
    readings: TimedFindings,
    actions: TimedFindings = NO_TIMED_FINDINGS,
    retracted: Retracted = NOTHING_RETRACTED,
) -> Update:
    """Remove what is `retracted`, and then store some readings and actions."""
    findings, keys = _update_readings(database, readings, retracted)
    if not (len(actions) or len(retracted.key)):
        return Update(findings, Changes(), keys)
    old = timed_tables.stored_on(database, ACTIONS, distinct(np.append(actions.key, retracted.key)))
    merged = _merged(old, actions, retracted)
    timed_tables.replace(database, ACTIONS, merged.keys, merged.kept)
    return Update(findings, merged.changes, distinct(np.append(keys, merged.keys)))


def put_back(database: Database, readings: TimedFindings, actions: TimedFindings) -> None:
    """Store readings and actions on variables that have none."""
    stored_findings.insert(database, readings.latest)
    timed_tables.insert(database, READINGS, readings[readings.last_seconds > 0])
    timed_tables.insert(database, ACTIONS, actions)


def _update_readings(database: Database, new: TimedFindings, retracted: Retracted) -> tuple[Changes, Ints]:
    """Return what became of the readings, and the keys whose findings changed."""
    is_timed = new.has_own_times or not retracted.is_whole.all()
    is_static = (step_of(np.append(new.key[-1:], retracted.key)) < 0).all()
    if not is_timed and (is_static or timed_tables.is_empty(database, READINGS)):
        return stored_findings.store(database, new.rows, retracted.key)
    keys = distinct(np.append(new.key, retracted.key))
    timed = timed_tables.stored_on(database, READINGS, keys)
    others = stored_findings.stored_on(database, keys[~among(keys, timed.key)])
    merged = _merged(
        TimedFindings.joined(timed, TimedFindings(others, np.zeros(len(others)))), new, retracted
    )
    kept = merged.kept
    timed_tables.replace(
        database, READINGS, merged.keys[among(merged.keys, timed.key)], kept[kept.last_seconds > 0]
    )
    return merged.changes, stored_findings.store(database, kept.latest, merged.keys)[1]


def _merged(old: TimedFindings, new: TimedFindings, retracted: Retracted) -> _Merged:
    """Apply a write to the `old` rows, which are all that is stored on the keys that it names."""
    gone = retracted.marks(old) | among(old.key, new.key[new.seconds == WHOLE_STEP])
    new = TimedFindings(new.rows, new.seconds.clip(min=0))
    key = np.append(old.key, new.key)
    instant, example = number_instants(key, np.append(old.seconds, new.seconds))
    before, stated = instant[: len(old)], instant[len(old) :]
    stays = ~gone & ~among(before, stated)
    after = old.numbered(before)[stays].overridden_by(new.numbered(stated))
    difference = stored_findings.Difference.of(len(example), old.numbered(before), after)
    keys = distinct(key[example[difference.changed]])
    kept = TimedFindings.joined(old[stays], new)
    return _Merged(kept[among(kept.key, keys)], keys, difference.changes)
