"""The entry point, and the one place where failures become messages and exit codes."""

import sys
from typing import Annotated

from typer import Exit, Option, Typer

from prmkb import BusyError, PrmkbError
from prmkb.cli import reading, showing, terminal, writing

EXIT_FAULT, EXIT_BUSY, EXIT_INTERRUPTED = 1, 75, 130

app = Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(writing.app)
app.add_typer(reading.app)
app.add_typer(showing.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"prmkb {version('prmkb')}")
        raise Exit


@app.callback()
def _prmkb(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A knowledge base for probabilistic relational models, with exact inference."""


def main(arguments: list[str] | None = None) -> None:
    try:
        with terminal.reporting():
            app(arguments, prog_name="prmkb")
    except PrmkbError as error:
        print(error, file=sys.stderr)
        sys.exit(EXIT_BUSY if isinstance(error, BusyError) else EXIT_FAULT)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
