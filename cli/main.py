"""The commands put together, and the one place where failures become messages and exit codes."""

import sys
from contextlib import suppress
from typing import Annotated, NoReturn

from typer import Exit, Option, Typer

from prmkb import BusyError, PrmkbError
from prmkb.cli import terminal
from prmkb.cli.commands import COMMANDS, add_command
from prmkb.errors import Location, cause_of, naming_flags

EXIT_FAULT = 1
EXIT_BUSY = 75
EXIT_INTERRUPTED = 130


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"prmkb {version('prmkb')}")
        raise Exit


def _prmkb(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A knowledge base for probabilistic relational models, with exact inference.

    Example: prmkb example datacenter dc && prmkb query dc Rack.dark
    """


def application(only: str | None = None) -> Typer:
    """Return the program. If `only` names a command, leave out the others, which take long to set up."""
    app = Typer(
        callback=_prmkb,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 110},
    )
    verbs = [COMMANDS[only]] if only in COMMANDS else list(COMMANDS.values())
    for verb in verbs:
        add_command(app, verb)
    return app


@naming_flags()
def main(arguments: list[str]) -> None:
    try:
        with terminal.reporting():
            app = application(only=arguments[0] if arguments else None)
            app(arguments, prog_name="prmkb")
    except PrmkbError as error:
        _fail(error)
    except MemoryError:
        _fail(PrmkbError("the memory ran out", hint="give a lower --memory, to work in smaller pieces."))
    except OSError as error:
        with suppress(OSError):  # what could not be written would fail once more at exit
            sys.stdout.close()
        _fail(PrmkbError(cause_of(error), Location(str(error.filename)) if error.filename else None))
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)


def _fail(error: PrmkbError) -> NoReturn:
    print(error, file=sys.stderr)
    sys.exit(EXIT_BUSY if isinstance(error, BusyError) else EXIT_FAULT)
