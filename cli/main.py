"""The entry point, and the one place where failures become messages and exit codes."""

import gc
import sys
from contextlib import suppress
from typing import Annotated, NoReturn

from typer import Exit, Option, Typer

from prmkb import BusyError, PrmkbError
from prmkb.cli import reading, showing, terminal, writing
from prmkb.errors import Place, cause_of

EXIT_FAULT, EXIT_BUSY, EXIT_INTERRUPTED = 1, 75, 130

app = Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 110},
)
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
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A knowledge base for probabilistic relational models, with exact inference.

    Example: prmkb example datacenter dc && prmkb query dc Rack.dark
    """


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        gc.freeze()  # searching the imported modules for garbage, at exit too, would slow a short command
    try:
        with terminal.reporting():
            app(arguments, prog_name="prmkb")
    except PrmkbError as error:
        _fail(error)
    except MemoryError:
        _fail(PrmkbError("the memory ran out", hint="give a lower --memory, to work in smaller pieces."))
    except OSError as error:
        with suppress(OSError):  # what could not be written would fail once more at exit
            sys.stdout.close()
        _fail(PrmkbError(cause_of(error), Place(str(error.filename)) if error.filename else None))
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)


def _fail(error: PrmkbError) -> NoReturn:
    print(error, file=sys.stderr)
    sys.exit(EXIT_BUSY if isinstance(error, BusyError) else EXIT_FAULT)
