"""Saying, in the user's names, why the planner refused a query, and what would help."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from prmkb.base.arrays import distinct
from prmkb.engine.query import Query
from prmkb.errors import TooWideError, listing
from prmkb.graph.network import ADDED
from prmkb.inference import cost
from prmkb.inference.budget import bytes_text
from prmkb.inference.cost import TooWide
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


def too_wide(snapshot: Snapshot, query: Query, refusal: TooWide) -> TooWideError:
    budget, needed = query.settings.budget.shared_by(query.executor.local_workers), refusal.cost
    passed, more = budget.exceeded(needed) or ["seconds"], " or more" * refusal.at_least
    limits = {
        "table": (
            _cells(budget.max_table),
            f"--max-table to {needed.largest:.0f}{'' if more else ' or more'}",
        ),
        "memory": (
            bytes_text(budget.bytes),
            f"--memory to {bytes_text(1.4 * needed.bytes * query.executor.local_workers).replace(' ', '')}",
        ),
        "disk": ("a quarter of the free disk", "the free space under TMPDIR"),
        "seconds": (
            seconds_text(budget.seconds_for(needed.variables)),
            f"--seconds to {1.05 * needed.seconds + 0.005:.{2 if needed.seconds < 10 else 0}f}",
        ),
    }
    needs = [f"a table of {_cells(needed.largest)}"] if needed.largest else []
    needs.append(f"{bytes_text(needed.bytes / 0.75)} of memory")
    needs += [f"about {seconds_text(needed.seconds)}"] if 0 < needed.seconds < float("inf") else []
    if needed.largest > BEYOND_COUNTING:
        needs, more = [f"a table of over {BEYOND_COUNTING:g} cells"], ""
    is_wide = (
        needed.largest > 1e4
        or passed != ["seconds"]
        or (needed.largest > 256 and needed.seconds > 20 * cost.VARIABLE * needed.variables + 0.1)
    )
    names, kinds = _names(snapshot, refusal)
    blame = (
        f". That table is over {listing(names)}{f' ({kinds})' if kinds else ''}" if names and is_wide else ""
    )
    ways = ["observe some of these variables"] if blame else []
    if query.targets and blame:
        ways.append("ask for targets with fewer ancestors")
    if needed.largest > BEYOND_COUNTING and snapshot.catalog.gates:
        ways.append("give each rule at most one recursive condition")
    if (
        not query.targets
        and query.outputs != "none"
        and not (query.maximise or query.worlds or query.gradients)
    ):
        ways.append("name the targets that you need")
    if not needed.largest and snapshot.catalog.temporal:
        ways.append("use fewer steps with --until")
    if needed.bytes < MAX_MEMORY and not (MAX_SECONDS < needed.seconds < float("inf")):
        ways.append("raise " + " and ".join(limits[name][1] + more for name in passed))
    if query.may_approximate and not query.settings.approximate and is_wide:
        ways.append("accept an inexact answer with --approximate")
    if query.may_tame and snapshot.catalog.temporal and not query.is_inexact and is_wide:
        ways.append("try --tame and check its margins")
    return TooWideError(
        f"the query is too {'wide' if is_wide else 'slow'} to answer exactly: "
        f"it needs {_joined(needs, ' and ')}{more}, "
        f"and the limit is {' and '.join(limits[name][0] for name in passed)}{blame}",
        hint=_joined(ways or ["make the model less tangled"], ", or ") + ".",
    )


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
