"""The verbs that lead from an answer to an action: why, what to check, and what to do."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, overload

from prmkb.errors import PrmkbError
from prmkb.store.snapshot import Snapshot
from prmkb.verbs.base import Base
from prmkb.verbs.declaration import Argument, Option, verb
from prmkb.verbs.options import Options, Overwrite, all_but, query_of

if TYPE_CHECKING:
    from prmkb.plotting.page import Page
    from prmkb.results.cut_sets import Cuts
    from prmkb.results.decisions import Decisions
    from prmkb.results.derivatives import Derivatives
    from prmkb.results.rankings import Actions, Observations, Reasons, Surprises
    from prmkb.results.rows import Rows

Stated = str | Mapping[str, Any]
"""A goal or an action: `TARGET=STATE`, or a mapping from a target to its state."""
_GOAL = Argument(
    "TARGET=STATE. A whole class stands for the expected number of its instances in that state.", "GOAL"
)
Goal = Annotated[Stated, _GOAL]
ActionsToWeigh = Annotated[
    Stated | Iterable[Stated] | None,
    Option("An action to weigh; a class gives one for each instance.", "TARGET=STATE", repeatable=True),
]
Observable = Annotated[
    str | Iterable[str] | None,
    Option("A variable that could be observed, or a class of them.", "TARGET", repeatable=True),
]
IN_ONE_THREAD = all_but("workers", "scheduler", "tame")


@overload
def why(self: Base, goal: None = None, **options: Unpack[Options]) -> "Surprises": ...
@overload
def why(self: Base, goal: Stated, **options: Unpack[Options]) -> "Reasons": ...
@verb(
    example="prmkb why fixtures/datacenter 'Rack[1].dark=true'",
    shared=IN_ONE_THREAD,
    details="See [why](explaining.md#why).",
    returns="`Ranking` of findings",
    draws=True,
    known_layout=True,
)
def why(
    self: Base, goal: Annotated[Stated | None, _GOAL] = None, **options: Unpack[Options]
) -> "Reasons | Surprises":
    """Weigh each finding for or against a goal.

    With no goal, list all findings, least expected first.
    """
    from prmkb.tasks.goals import Question
    from prmkb.tasks.why import surprises, why

    query = query_of(options)
    if goal is None:
        return self._run(surprises, query)
    return self._ask(query, lambda snapshot: why(Question(snapshot, query, goal)))


@verb(
    example="prmkb sensitivity fixtures/datacenter 'Rack[1].dark=true'",
    shared=IN_ONE_THREAD,
    details="It gives the [derivative](explaining.md#sensitivity) by each entry and parameter.",
    returns="`Ranking` of entries and parameters",
    draws=True,
    known_layout=True,
)
def sensitivity(self: Base, goal: Goal, **options: Unpack[Options]) -> "Derivatives":
    """Say how a goal changes with each number of the model."""
    from prmkb.tasks.goals import Question
    from prmkb.tasks.sensitivity import sensitivity

    query = query_of(options)
    return self._ask(query, lambda snapshot: sensitivity(Question(snapshot, query, goal)), views=True)


@verb(
    example="prmkb importance fixtures/datacenter Server.state=up --among Rack.dark=false",
    shared=IN_ONE_THREAD,
    details="See [importance](explaining.md#importance).",
    returns="`Ranking` of actions",
    draws=True,
    known_layout=True,
)
def importance(self: Base, goal: Goal, among: ActionsToWeigh = None, **options: Unpack[Options]) -> "Actions":
    """Rank actions by what they would do to a goal.

    By default each cause is forced to the state that favours the goal.
    """
    from prmkb.tasks.goals import Question
    from prmkb.tasks.importance import importance

    query = query_of(options)
    return self._ask(query, lambda snapshot: importance(Question(snapshot, query, goal), _each(among)))


@overload
def cuts(
    self: Base,
    goal: Stated,
    top: int = 100,
    order: int | None = None,
    count: Literal[False] = False,
    **options: Unpack[Options],
) -> "Cuts": ...
@overload
def cuts(
    self: Base, goal: Stated, *, order: int | None = None, count: bool, **options: Unpack[Options]
) -> "Rows": ...
@verb(
    example="prmkb cuts fixtures/backbone 'Site[lake].served=false' --top 5",
    shared=all_but("workers", "scheduler", "tame", "approximate", "seed"),
    details="See [cut sets](cut-sets.md).",
    returns="`Ranking` of cut sets, whose `sets` has each as a dictionary. With `count`, `Rows`",
    known_layout=True,
)
def cuts(
    self: Base,
    goal: Annotated[Stated, Argument("TARGET=STATE, where the target is logic over its causes.", "GOAL")],
    top: Annotated[int, Option("Give the K likeliest.", "K", least=1)] = 100,
    order: Annotated[int | None, Option("Take only the sets of at most N causes.", "N", least=0)] = None,
    count: Annotated[bool, Option("Give the number of sets of each order instead.")] = False,
    **options: Unpack[Options],
) -> "Cuts | Rows":
    """List the least sets of causes that are enough for a goal, likeliest first."""
    from prmkb.tasks.cuts import counts, likeliest
    from prmkb.tasks.goals import Question

    for flag, number, least in (("--top", top, 1), ("--order", 0 if order is None else order, 0)):
        if not (isinstance(number, Integral) and number >= least):
            raise PrmkbError(f"{flag} must be a whole number from {least}, and is {number!r}")
    query = query_of(options, may_approximate=False)
    if count:
        return self._ask(query, lambda snapshot: counts(Question(snapshot, query, goal), order))
    return self._ask(query, lambda snapshot: likeliest(Question(snapshot, query, goal), top, order))


@verb(
    example="prmkb voi fixtures/datacenter 'Rack[1].dark' --among Server.ping",
    shared=IN_ONE_THREAD,
    details="By default it weighs each variable that is linked to the target. See [voi](explaining.md#voi).",
    returns="`Ranking` of variables",
    draws=True,
    known_layout=True,
)
def voi(
    self: Base,
    target: Annotated[str | None, Argument("The variable to learn about.", "TARGET")] = None,
    among: Observable = None,
    **options: Unpack[Options],
) -> "Observations":
    """Rank what to check next, by its value of information.

    That is in bits about the target or, with none, in expected utility.
    """
    from prmkb.tasks.voi import information, worth

    if target:
        query = query_of(options, targets=[target])
        return self._run(lambda pipeline: information(pipeline, _each(among)), query)
    return self._run(lambda pipeline: worth(pipeline, _each(among)), query_of(options))


@verb(
    example="prmkb decide fixtures/waterworks",
    shared=IN_ONE_THREAD,
    details="See [deciding](deciding.md).",
    returns="`Decisions`: the `policies`, their `expected_utility`, and its parts in `utilities`",
    draws=True,
    known_layout=True,
)
def decide(self: Base, **options: Unpack[Options]) -> "Decisions":
    """Find the policies with the greatest expected utility."""
    from prmkb.tasks.decide import decide

    return self._run(decide, query_of(options))


@verb(
    example="prmkb report fixtures/datacenter 'Rack[1].dark=true' --out rack.html",
    shared=IN_ONE_THREAD,
    details="See [a report](explaining.md#a-report).",
    returns="`Page`: its `html`, and `save(path)`",
    prints=False,
)
def report(
    self: Base,
    goal: Goal,
    out: Annotated[
        str | Path | None,
        Option("The .html file to write.", "FILE", kind=Path, required=True, writes_file=True),
    ] = None,
    among: ActionsToWeigh = None,
    check: Observable = None,
    overwrite: Overwrite = False,
    **options: Unpack[Options],
) -> "Page":
    """Write one web page about a goal: the answer, its reasons, and what to do next."""
    from prmkb.plotting.page import Page, report

    query = query_of(options)
    if out is not None:
        Page.check(Path(out), overwrite)

    def make_page(snapshot: Snapshot) -> Page:
        return report(snapshot, query, goal, _each(among), _each(check))

    page = self._ask(query, make_page, views=True)
    if out is not None:
        page.save(out, overwrite)
    return page


def _each(stated: Stated | Iterable[Stated] | None) -> list[Any]:
    """Return a list of texts, and of mappings that have one target each."""
    if stated is None:
        return []
    items = [stated] if isinstance(stated, str | Mapping) else stated
    singles: list[Stated] = []
    for item in items:
        if isinstance(item, Mapping):
            singles += [{target: state} for target, state in item.items()]
        else:
            singles.append(item)
    return singles
