"""Calls that suppose something of a finding which the model reads as given, in a number or an effect.

Tables follow from such findings when they are stored. So the call starts again on a copy that has them.
"""

import numpy as np

from prmkb.base.arrays import Bools, Ints, among, distinct
from prmkb.causal.interventions import Interventions
from prmkb.errors import PrmkbError
from prmkb.graph.findings import Findings
from prmkb.loading.given_numbers import read_attributes
from prmkb.store.catalog.names import locate
from prmkb.store.catalog.undecided import predicted_attributes
from prmkb.store.evidence import stored_findings
from prmkb.store.snapshot import Snapshot


class SupposedNumbers(PrmkbError):
    """The findings to store, and those to retract, before the call can be answered."""

    def __init__(self, findings: Findings, retracted: Ints) -> None:
        super().__init__("this call cannot suppose a number that the model reads", hint="observe it instead.")
        self.findings, self.retracted = findings, retracted


def check_suppositions(snapshot: Snapshot, stated: Interventions, columns: Ints) -> None:
    """Refuse what is supposed of such findings, unless it is what is stored."""
    refuse_columns(snapshot, columns)
    acted = np.append(stated.forced.variable, stated.then.variable)
    if len(acted := acted[_are_read(snapshot, acted)]):
        hint = "a number is never inferred, and no action changes it. Suppose another value with --given."
        raise PrmkbError(f"the model reads {_name(snapshot, acted)} as given", hint=hint)
    _refuse_predicted(snapshot, stated.forced.variable)
    given = stated.given[_are_read(snapshot, stated.given.variable)]
    if not len(given):
        return
    ignored = distinct(given.variable[among(given.variable, stated.ignored)])
    given = given[~among(given.variable, ignored)]
    stored = stored_findings.stored_on(snapshot.database, distinct(given.variable))
    columns_of = [(each.variable, each.state, each.measurements) for each in (given, stored)]
    if len(ignored) or not all(
        np.array_equal(a, b, equal_nan=True) for a, b in zip(*columns_of, strict=True)
    ):
        raise SupposedNumbers(given, ignored)


def refuse_columns(snapshot: Snapshot, keys: Ints) -> None:
    """Refuse a table of cases that has a column for such a finding."""
    if len(keys := keys[_are_read(snapshot, keys)]):
        hint = "load the rows as instances of its class, each with an id, and use those."
        message = f"the model reads {_name(snapshot, keys)} as given, so it cannot differ from case to case"
        raise PrmkbError(message, hint=hint)


def _refuse_predicted(snapshot: Snapshot, forced: Ints) -> None:
    """Refuse an action on what a search predicts from findings: no arc would carry its effect on those."""
    if not len(forced) or not len(_read(snapshot)):
        return
    predicted = np.array(predicted_attributes(snapshot), np.int64)
    if len(forced := forced[among(locate(snapshot.database, forced).attribute, predicted)]):
        raise PrmkbError(
            f"the effect of an action here rests on the direction of the arcs into {_name(snapshot, forced)} "
            "from the numbers that the search for parents found",
            hint="say which is the cause: run `fit --structure` again with --require, and without that "
            "--target. To see a variable rather than force it, use --given.",
        )


def _read(snapshot: Snapshot) -> Ints:
    return snapshot.cached("read as given", lambda: read_attributes(snapshot.database, snapshot.catalog))


def _are_read(snapshot: Snapshot, keys: Ints) -> Bools:
    if not len(keys):
        return np.zeros(0, bool)
    read = _read(snapshot)
    return among(locate(snapshot.database, keys).attribute, read) if len(read) else np.zeros(len(keys), bool)


def _name(snapshot: Snapshot, keys: Ints) -> str:
    return snapshot.catalog.subject(int(locate(snapshot.database, keys[:1]).attribute[0]))
