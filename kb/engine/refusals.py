"""Saying, in the user's names, why the planner refused a query, and what would help."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from prmkb.base.arrays import distinct
from prmkb.engine.query import Query
from prmkb.errors import TooWideError, listing
from prmkb.graph.network import ADDED
from prmkb.inference import cost
from prmkb.inference.budget import bytes_text
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.subproblem import Refused
from prmkb.store.catalog.names import describe_variables
from prmkb.store.snapshot import Snapshot

MAX_MEMORY, MAX_SECONDS = 4e12, 30 * 86400
"""Past these, raising a limit is no advice."""
BEYOND_COUNTING = 1e20


@contextmanager
def in_the_users_words(snapshot: Snapshot, query: Query) -> Iterator[None]:
    try:
        yield
    except Refused as refused:
        raise too_wide(snapshot, query, refused.refusal) from None


class _Limit(NamedTuple):
    """A limit that was passed, as it is and as it would have to be."""

    present: str
    raised: str


def too_wide(snapshot: Snapshot, query: Query, refusal: TooWide) -> TooWideError:
    budget = query.settings.budget
    if budget.seconds and not budget.shared_by(query.executor.local_workers).exceeded(refusal.cost):
        # The search for a plan ran out of its share of the time.
        refusal = replace(refusal, cost=replace(refusal.cost, seconds=2 * budget.seconds), at_least=True)
    needed, limits = refusal.cost, _passed_limits(query, refusal)
    is_wide = (
        refusal.is_sparse
        or needed.largest > 1e4
        or list(limits) != ["seconds"]
        or (needed.largest > 256 and needed.seconds > 20 * cost.VARIABLE * needed.variables + 0.1)
    )
    more = " or more" if refusal.at_least and needed.largest <= BEYOND_COUNTING else ""
    message = f"the query is too {'wide' if is_wide else 'slow'} to answer exactly: "
    if refusal.is_sparse:
        message += "the worlds with many failures may matter, and to weigh enough of them "
        needed = needed if "table" in limits else replace(needed, largest=0)
    message += f"it needs {_needs(needed)}{more}, "
    message += f"and the limit is {' and '.join(limit.present for limit in limits.values())}"
    names, kinds = _names(snapshot, refusal)
    is_blamed = bool(names) and is_wide
    if is_blamed:
        message += ". The mesh is most tangled at " if refusal.is_sparse else ". That table is over "
        message += f"{listing(names)}{f' ({kinds})' if kinds else ''}"

    ways = _smaller_questions(snapshot, query, refusal.cost, is_blamed and not refusal.is_sparse)
    if needed.bytes < MAX_MEMORY and not (MAX_SECONDS < needed.seconds < math.inf):
        ways.append("raise " + " and ".join(limit.raised + more for limit in limits.values()))
    if query.may_approximate and not query.settings.approximate and is_wide:
        ways.append("accept an inexact answer with --approximate")
    if query.may_tame and snapshot.catalog.temporal and not query.is_inexact and is_wide:
        ways.append("try --tame and check its margins")
    return TooWideError(message, hint=_joined(ways or ["make the model less tangled"], ", or ") + ".")


def _passed_limits(query: Query, refusal: TooWide) -> dict[str, _Limit]:
    workers, needed = query.executor.local_workers, refusal.cost
    budget = query.settings.budget.shared_by(workers)
    memory = bytes_text(1.4 * needed.bytes * workers).replace(" ", "")
    seconds = f"{1.05 * needed.seconds + 0.005:.{2 if needed.seconds < 10 else 0}f}"
    cells = f"{needed.largest:.0f}" if refusal.at_least else f"{needed.largest:.0f} or more"
    limits = {
        "table": _Limit(_cells(budget.max_table), f"--max-table to {cells}"),
        "memory": _Limit(bytes_text(budget.bytes), f"--memory to {memory}"),
        "disk": _Limit("a quarter of the free disk", "the free space under TMPDIR"),
        "seconds": _Limit(seconds_text(budget.seconds_for(needed.variables)), f"--seconds to {seconds}"),
    }
    return {name: limits[name] for name in budget.exceeded(needed) or ["seconds"]}


def _needs(needed: Cost) -> str:
    if needed.largest > BEYOND_COUNTING:
        return f"a table of over {BEYOND_COUNTING:g} cells"
    needs = [f"a table of {_cells(needed.largest)}"] if needed.largest else []
    has_seconds = 0 < needed.seconds < math.inf
    if needed.bytes or not has_seconds:
        needs.append(f"{bytes_text(needed.bytes / 0.75)} of memory")
    if has_seconds:
        needs.append(f"about {seconds_text(needed.seconds)}")
    return _joined(needs, " and ")


def _smaller_questions(snapshot: Snapshot, query: Query, needed: Cost, is_blamed: bool) -> list[str]:
    """Return the ways in which the user could ask for less. Some variables may have been `blamed`."""
    ways = []
    if is_blamed:
        ways.append("observe some of these variables")
    if is_blamed and query.targets:
        ways.append("ask for targets with fewer ancestors")
    if needed.largest > BEYOND_COUNTING and snapshot.catalog.gates:
        ways.append("give each rule at most one recursive condition")
    wants_marginals = query.outputs != "none" and not (query.maximise or query.worlds or query.gradients)
    if wants_marginals and not query.targets:
        ways.append("name the targets that you need")
    if not needed.largest and snapshot.catalog.temporal:
        ways.append("use fewer steps with --until")
    return ways


def _cells(count: float) -> str:
    return "1 cell" if count == 1 else f"{count:{',.0f' if count < 1e9 else '.3g'}} cells"


def _joined(parts: list[str], last: str) -> str:
    return last.join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def seconds_text(seconds: float) -> str:
    for unit, length in (("years", 365 * 86400), ("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{float(f'{seconds / length:.3g}'):,g} {unit}"
    return f"{seconds:.3g} seconds"


def _names(snapshot: Snapshot, refusal: TooWide) -> tuple[list[str], str]:
    """Return the names of the variables to blame, and how many there are of each attribute."""
    catalog = snapshot.catalog
    variables, names = describe_variables(
        snapshot.database, distinct(refusal.variables[refusal.variables < ADDED])
    )
    kinds = Counter(
        catalog.attribute_class[variables.attribute] + "." + catalog.attribute_name[variables.attribute]
    )
    return names, listing([f"{count} of {kind}" for kind, count in kinds.most_common() if count > 1])
