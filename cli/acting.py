"""The commands that lead from an answer to an action."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from prmkb.cli.display import deliver, require_converged
from prmkb.cli.options import Asking, Output, Overwrite, Source, command, input_files
from prmkb.results import overwriting

_GOAL = "TARGET=STATE. A whole class stands for the expected number of its instances in that state."
Goal = Annotated[str, Argument(metavar="GOAL", help=_GOAL)]
Actions = Annotated[
    list[str] | None,
    Option(
        metavar="TARGET=STATE", help="An action to weigh; a class gives one for each instance. Repeatable."
    ),
]
_CHECK = "A variable that could be observed, or a class of them. Repeatable."
IN_ONE_THREAD = ("workers", "scheduler")

app = Typer()


@command(app, without=IN_ONE_THREAD)
def why(
    source: Source,
    asking: Asking,
    to: Output,
    goal: Annotated[str | None, Argument(metavar="[GOAL]", help=_GOAL, show_default=False)] = None,
) -> None:
    """Weigh each finding for or against a goal.

    With no goal, list all findings, least expected first. --out also takes a .png or .svg file.

    Example: prmkb why fixtures/datacenter 'Rack[1].dark=true'
    """
    to.check(source.kb, asking.inputs, draws=True)
    with source.open() as kb:
        deliver(kb.why(goal, **asking.options), to)


@command(app, without=IN_ONE_THREAD)
def sensitivity(source: Source, goal: Goal, asking: Asking, to: Output) -> None:
    """Say how a goal changes with each number of the model.

    --out also takes a .png or .svg file, for a tornado chart.

    Example: prmkb sensitivity fixtures/datacenter 'Rack[1].dark=true'
    """
    to.check(source.kb, asking.inputs, draws=True)
    with source.open() as kb:
        deliver(kb.sensitivity(goal, **asking.options), to)


@command(app, without=IN_ONE_THREAD)
def importance(source: Source, goal: Goal, asking: Asking, to: Output, among: Actions = None) -> None:
    """Rank actions by what they would do to a goal.

    By default each cause is forced to the state that favours the goal. --out also takes a .png or .svg file.

    Example: prmkb importance fixtures/datacenter Server.state=up --among Rack.dark=false
    """
    to.check(source.kb, asking.inputs, draws=True)
    with source.open() as kb:
        deliver(kb.importance(goal, among, **asking.options), to)


@command(app, without=IN_ONE_THREAD)
def voi(
    source: Source,
    asking: Asking,
    to: Output,
    target: Annotated[
        str | None, Argument(metavar="[TARGET]", help="The variable to learn about.", show_default=False)
    ] = None,
    among: Annotated[list[str] | None, Option(metavar="TARGET", help=_CHECK)] = None,
) -> None:
    """Rank what to check next, by its value of information.

    That is in bits about the target or, with none, in expected utility. --out also takes a .png or .svg file.

    Example: prmkb voi fixtures/datacenter 'Rack[1].dark' --among Server.ping
    """
    to.check(source.kb, asking.inputs, draws=True)
    with source.open() as kb:
        deliver(kb.voi(target, among, **asking.options), to)


@command(app, without=IN_ONE_THREAD)
def decide(source: Source, asking: Asking, to: Output) -> None:
    """Find the policies with the greatest expected utility.

    Example: prmkb decide fixtures/waterworks
    """
    to.check(source.kb, asking.inputs, draws=True)
    with source.open() as kb:
        deliver(kb.decide(**asking.options), to)


@command(app, without=IN_ONE_THREAD)
def report(
    source: Source,
    goal: Goal,
    asking: Asking,
    out: Annotated[Path, Option(metavar="FILE", help="The .html file to write.", show_default=False)],
    among: Actions = None,
    check: Annotated[list[str] | None, Option(metavar="TARGET", help=_CHECK)] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one web page about a goal: the answer, its reasons, and what to do next.

    Example: prmkb report fixtures/datacenter 'Rack[1].dark=true' --out rack.html
    """
    overwriting.check(out, input_files(source.kb, asking.inputs), overwrite)
    with source.open() as kb:
        require_converged(kb.report(goal, out, among, check, overwrite, **asking.options).goal.converged)
