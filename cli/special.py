"""The commands that do more than call their method and print its result.

Each function takes the place of `Call.run` for the verb of its name. Its further parameters are options that
only the command has, and its docstring is added to the command's help.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import BadParameter

import prmkb
from prmkb.cli import display
from prmkb.cli.call import Call
from prmkb.cli.tables import say
from prmkb.errors import Location, PrmkbError, printable, warn
from prmkb.inference.problem import WIDE_MARGIN
from prmkb.knowledge_base import VERBS
from prmkb.results import overwriting
from prmkb.results.picture import PICTURE_FORMATS, picture_format
from prmkb.tasks.sources import is_source
from prmkb.verbs.declaration import Argument, Option
from prmkb.verbs.options import Overwrite

SPECIAL: dict[str, Callable[..., None]] = {}


def special(function: Callable[..., None]) -> Callable[..., None]:
    SPECIAL[function.__name__] = function
    return function


@special
def observe(call: Call) -> None:
    if not (call["findings"] or call["retract"] or call["do"]):
        raise BadParameter("give a finding, --do or --retract")
    call.run()


@special
def fit(call: Call) -> None:
    fitted = call.run()
    if not fitted.converged:
        message = f"EM had not converged after {fitted.iterations} iterations"
        display.end_unconverged(message, hint="run `fit` again to go on from here.")


@special
def evaluate(
    call: Call,
    out: Annotated[
        Path | None,
        Option(
            "Draw calibration and ROC (.png, .svg), or write the scores (.csv, .json).", "FILE", kind=Path
        ),
    ] = None,
) -> None:
    if out is not None and out.suffix.lower().removeprefix(".") in PICTURE_FORMATS:
        overwriting.check(out, call.inputs(), call["overwrite"])
        scores = call.result()
        call.changed(out=None).deliver(scores)
    else:
        call.check_out()
        scores = call.changed(out=None).result()
        call.deliver(scores)
    display.require_converged(scores.widest_margin <= WIDE_MARGIN)
    if not scores.converged:
        hint = "run `fit` with more --iterations, and score it again."
        display.end_unconverged("EM had not converged in some fold", hint=hint)


@special
def query(call: Call, joint: Annotated[bool, Option("Give one table over all the targets.")] = False) -> None:
    """With an .o3prmr file as KB, run its requests."""
    if call["kb"].suffix.lower() == ".o3prmr":
        _run_requests(call)
        return
    selects = call["select"] is not None
    if joint and (selects or call["save"]):
        raise BadParameter("--joint goes with neither --select nor --save")
    if joint and call["tame"] is not None:
        raise BadParameter("--joint does not go with --tame")
    if call["save"] and is_source(call["kb"]):
        raise PrmkbError(
            "--save needs a knowledge base", Location(str(call["kb"])), "load this into one first."
        )
    call.check_out(known_layout=not selects)
    if joint:
        call.deliver(Call(VERBS["joint"], call.values).result())
    elif selects:
        marginals = call.result()
        call.deliver(marginals.selected)
        if not marginals.exact:
            warn("these rows come from an approximate answer")
    else:
        call.deliver(call.result())


def _run_requests(call: Call) -> None:
    """Print the marginals of each query of an O3PRMR file, under the name of its request."""
    asks_more = any(call[each.name] not in (None, each.default) for each in call.verb.parameters)
    if asks_more or call["joint"] or call["system"] or call["lift"]:
        raise BadParameter("a request file goes only with --classpath, --format, --out and --overwrite")
    call.check_out()
    answers = prmkb.run_requests(call["kb"], call["classpath"] or ())
    if not call.prints_table:
        call.deliver(answers)
        return
    for number, answered in enumerate(answers.queries):
        if number > 0:
            say()
        say(f"request {answered.request}, line {answered.line}")
        display.show(answered.marginals, "table")


@special
def mpe(call: Call) -> None:
    """With --top, --out also takes a .png or .svg file."""
    call.check_out(draws=call["top"] is not None)
    call.deliver(call.result())


@special
def sample(call: Call) -> None:
    """With a folder as --out, write a table for each class."""
    to_folder = call["out"] is not None and not call["out"].suffix
    if not to_folder:
        call.check_out()
    call.deliver(call.result())


@special
def check(call: Call) -> None:
    call.check_out()
    conflicts = call.result()
    if call.prints_table and len(conflicts) == 0:
        say("No conflicts were found.")
    else:
        call.deliver(conflicts)
    if conflicts.unchecked:
        raise conflicts.unchecked


@special
def ask(call: Call) -> None:
    if not call["sql"]:
        call.run()
        return
    call.check_out()
    no_inference = dict.fromkeys(each.name for each in call.verb.shared)
    statements = call.changed(**no_inference).result()
    say(*map(printable, statements.splitlines()))


@special
def load(call: Call) -> None:
    if not call["paths"] and not call["tables"]:
        raise BadParameter("name something to load, or give --table", param_hint="PATH")
    call.run()


@special
def report(call: Call) -> None:
    overwriting.check(call["out"], call.inputs(), call["overwrite"])
    display.require_converged(call.result().goal.converged)


@special
def export(call: Call) -> None:
    path = call["path"]
    if path.is_dir():
        overwriting.check_folder(path, [call["kb"]])
    else:
        overwriting.check(path, call.inputs(), call["overwrite"])
    exported = call.result()
    if exported.command:
        say(f"wrote {len(exported.files):,} files to {path}; to load them:", f"  {exported.command}")
    else:
        say(f"wrote {' and '.join(map(str, exported.files))}")


@special
def plot(
    call: Call,
    out: Annotated[Path, Option("The picture to write, an .svg or .png file.", "FILE", kind=Path)],
    overwrite: Overwrite = False,
) -> None:
    picture_format(out)
    overwriting.check(out, call.inputs(), overwrite)
    with call.open() as kb:
        if call["patterns"] and is_source(call["kb"]):
            kb.mine(call["memory"])
        picture = call.result_from(kb)
    picture.save(out, overwrite)
    display.require_converged(picture.converged)


@special
def serve(call: Call) -> None:
    """The first line that it prints is its address. Ctrl-C stops it."""
    call.result()


@special
def generate(call: Call) -> None:
    call.result_from(prmkb)


@special
def example(
    call: Call, name: Annotated[str | None, Argument("With none, list the examples.", "NAME")] = None
) -> None:
    if name is None:
        say(*prmkb.example_names())
    else:
        say(*map(str, call.result_from(prmkb)))
