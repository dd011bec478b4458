"""Results on stdout, or in the file of `--out`."""

import sys
from pathlib import Path
from typing import Literal, NoReturn

from typer import Exit

from prmkb import Joint, Marginals, MostProbable
from prmkb.base import progress
from prmkb.cli.tables import print_rows, say
from prmkb.errors import printable, warn
from prmkb.inference.problem import WIDE_MARGIN
from prmkb.results import output
from prmkb.results.charts import Summarised
from prmkb.store.write_report import Record

Format = Literal["table", "csv", "json"]
EXIT_NOT_CONVERGED = 3


def deliver(result: output.Result, form: Format, out: Path | None, overwrite: bool) -> None:
    """Print a result or write it to `out`, and end with status 3 if it has not converged."""
    if out is None:
        show(result, form)
    else:
        output.write(result, out, overwrite)
    if not isinstance(result, Record):
        require_converged(result.converged)


def require_converged(converged: bool) -> None:
    if not converged:
        hint = "mind the margins, or raise --seconds or --max-table."
        end_unconverged("this answer is approximate, and in places the methods cannot tell", hint=hint)


def end_unconverged(message: str, hint: str) -> NoReturn:
    warn(message, hint=hint)
    raise Exit(EXIT_NOT_CONVERGED)


def show(result: output.Result, form: Format, dry_run: bool = False) -> None:
    progress.end()
    if form != "table":
        output.dump(result, sys.stdout.buffer, form)
    elif isinstance(result, Marginals | Joint):
        _print_posterior(result)
    elif isinstance(result, MostProbable):
        _print_most_probable(result)
    elif isinstance(result, Summarised):
        print_rows(result.summary())
        say("", *map(printable, result.remarks))
    elif isinstance(result, Record):
        from prmkb.cli.records import print_record

        print_record(result)
    else:
        print_rows(output.rows_of(result))
    sys.stdout.flush()
    if dry_run:
        print("This was a dry run: nothing is stored.", file=sys.stderr)


def _print_posterior(result: Marginals | Joint) -> None:
    has_numbers = isinstance(result, Marginals) and result.numeric is not None
    if not isinstance(result, Marginals) or len(result) or not has_numbers:
        print_rows(result.summary(), bars=True)
    if isinstance(result, Marginals) and has_numbers:
        if len(result):
            say("")
        print_rows(result.number_summary())
    if result.log_evidence:
        say("", f"ln P(evidence) {'=' if result.exact else '~'} {result.log_evidence:.6f}")
    if result.exact:
        return
    if isinstance(result, Marginals) and result.margins_are_proved:
        assurance, advice = (
            "always within the margin",
            "a smaller --tame" if result.is_tamed else "more --seconds",
        )
    else:
        assurance, advice = "within the margin about 95 times in 100", "more --seconds"
    say("", f"This answer is approximate, not exact. The truth is {assurance}.")
    if result.widest_margin > WIDE_MARGIN:
        say(f"The methods cannot tell where a margin is over {WIDE_MARGIN}. Try {advice}.")


def _print_most_probable(result: MostProbable) -> None:
    print_rows(result.summary())
    say("", f"ln P(states, evidence) = {result.log_probability:.6f}")
    if not result.exact:
        say("", "This answer is approximate, not exact: it is the most probable world that was found.")
