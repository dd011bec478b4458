"""Making a command of each verb in the table."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from prmkb.cli.call import Call
from prmkb.cli.display import Format
from prmkb.cli.special import SPECIAL
from prmkb.knowledge_base import FUNCTIONS, OPENING, VERBS
from prmkb.verbs.declaration import NO_DEFAULT, Argument, Option, Parameter, Verb, parameters_of
from prmkb.verbs.options import Overwrite

COMMANDS = {name: verb for name, verb in VERBS.items() if verb.example is not None}

KB_TO_READ = Parameter.of(
    "kb",
    Annotated[
        Path, Argument("A knowledge base, or a model file or folder to load in memory.", "KB", kind=Path)
    ],
)
KB_TO_WRITE = Parameter.of(
    "kb", Annotated[Path, Argument("The knowledge base, a DuckDB file.", "KB", kind=Path)]
)
FORMAT = Parameter.of("format", Annotated[Format, Option("How to print the result.")], default="table")
OUT = Parameter.of(
    "out",
    Annotated[Path | None, Option("Write a .csv, .json or .parquet file instead.", "FILE", kind=Path)],
    default=None,
)
OUTPUT = [FORMAT, OUT, Parameter.of("overwrite", Overwrite, default=False)]
(WAIT,) = (parameter for parameter in OPENING if parameter.name == "wait")


def parameters(verb: Verb) -> list[Parameter]:
    """Return the arguments and options of a verb's command, in the order of its help."""
    if verb.name in FUNCTIONS:
        found = verb.parameters
    elif verb.writes:
        found = [KB_TO_WRITE, *verb.parameters, FORMAT, WAIT]
    elif verb.prints:
        found = [KB_TO_READ, *verb.parameters, *OPENING, *OUTPUT]
    else:
        found = [KB_TO_READ, *verb.parameters, *OPENING]
    by_name = {each.name: each for each in [*found, *_special_parameters(verb)]}
    return [each for each in by_name.values() if not each.option.python_only]


def description(verb: Verb) -> str:
    """Return the help of a verb, with what holds only for its command."""
    paragraphs = [verb.help]
    if verb.name in SPECIAL and (remark := SPECIAL[verb.name].__doc__):
        paragraphs.append(remark)
    if verb.draws:
        paragraphs.append("--out also takes a .png or .svg file, for a chart.")
    return "\n\n".join(paragraphs)


def spelling(parameter: Parameter) -> str:
    """Return how a parameter is written: as `--max-table`, or for an argument as `[TARGET]...`."""
    if not parameter.is_argument:
        return "--" + (parameter.option.flag or parameter.name).replace("_", "-")
    word = parameter.option.metavar or parameter.name.upper()
    if not parameter.is_required:
        word = f"[{word}]"
    return f"{word}..." if parameter.is_repeatable else word


def help_of(parameter: Parameter) -> str:
    if parameter.option.repeatable:
        return f"{parameter.option.help} Repeatable."
    return parameter.option.help


def add_command(app: typer.Typer, verb: Verb) -> None:
    def run(**values: Any) -> None:
        call = Call(verb, {name: value for name, value in values.items() if value is not None})
        if verb.name in SPECIAL:
            SPECIAL[verb.name](call, **{each.name: values[each.name] for each in _special_parameters(verb)})
        else:
            call.run()

    # Typer reads a command's options from the signature of its function.
    for_typer = [_for_typer(parameter) for parameter in parameters(verb)]
    run.__signature__ = inspect.Signature(for_typer)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in for_typer}
    # A paragraph that starts with \b is not wrapped, so the example can be pasted.
    text = f"{description(verb)}\n\n\b\nExample: {verb.example}"
    app.command(verb.name, help=text, short_help=verb.summary)(run)


def _special_parameters(verb: Verb) -> list[Parameter]:
    return parameters_of(SPECIAL[verb.name]) if verb.name in SPECIAL else []


def _for_typer(parameter: Parameter) -> inspect.Parameter:
    option = parameter.option
    if parameter.is_argument:
        declaration = typer.Argument(metavar=spelling(parameter), help=help_of(parameter))
    else:
        declaration = typer.Option(
            spelling(parameter), metavar=option.metavar, help=help_of(parameter), min=option.least
        )
    kind: Any = list[parameter.kind] if parameter.is_repeatable else parameter.kind  # type: ignore[name-defined]
    if parameter.is_required:
        default = NO_DEFAULT
    elif parameter.is_repeatable:
        default = None
    else:
        default = parameter.default
    return inspect.Parameter(
        parameter.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, declaration],
    )
