"""Results on stdout, or in the file of `--out`."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from typer import Exit

from prmkb import Joint, Marginals, MostProbable, Report, Rows
from prmkb.cli import terminal
from prmkb.cli.options import Form, Output
from prmkb.errors import printable, warn
from prmkb.inference.budget import bytes_text
from prmkb.inference.problem import WIDE_MARGIN
from prmkb.results import output
from prmkb.results.charts import Summarised
from prmkb.store.write_report import Record

EXIT_NOT_CONVERGED = 3
MAX_TERMINAL_ROWS = 60
FEW_ROWS = 1000
"""So few are laid out sooner here than by DuckDB."""
BAR_WIDTH = 24


def deliver(result: output.Result, to: Output) -> None:
    if to.out is None:
        show(result, to.format)
    else:
        output.write(result, to.out, to.overwrite)
    if not isinstance(result, Record):
        require_converged(result.converged)


def require_converged(converged: bool) -> None:
    if not converged:
        hint = "mind the margins, or raise --seconds or --max-table."
        warn("this answer is approximate, and in places the methods cannot tell", hint=hint)
        raise Exit(EXIT_NOT_CONVERGED)


def show(result: output.Result, form: Form, dry_run: bool = False) -> None:
    terminal.end_progress()
    if form != "table":
        output.dump(result, sys.stdout.buffer, form)
    elif isinstance(result, Marginals | Joint):
        _print_posterior(result)
    elif isinstance(result, MostProbable):
        _print_rows(result.summary())
        say("", f"ln P(states, evidence) = {result.log_probability:.6f}")
        if not result.exact:
            say("", "This answer is approximate, not exact: it is the most probable world that was found.")
    elif isinstance(result, Summarised):
        _print_rows(result.summary())
        say("", *map(printable, result.remarks))
    elif isinstance(result, Report):
        _print_report(result)
    elif isinstance(result, Record):
        _print_record(result)
    else:
        _print_rows(output.rows_of(result))
    sys.stdout.flush()
    if dry_run:
        print("This was a dry run: nothing is stored.", file=sys.stderr)


def say(*lines: str) -> None:
    terminal.end_progress()
    print(*lines, sep="\n", flush=True)


def _print_posterior(result: Marginals | Joint) -> None:
    _print_rows(result.summary(), bars=True)
    if result.log_evidence:
        say("", f"ln P(evidence) {'=' if result.exact else '~'} {result.log_evidence:.6f}")
    if result.exact:
        return
    if isinstance(result, Marginals) and result.margins_are_proved:
        assurance, advice = "always within the margin", "a smaller --tame, or --approximate in its place"
    else:
        assurance, advice = "within the margin about 95 times in 100", "more --seconds"
    say("", f"This answer is approximate, not exact. The truth is {assurance}.")
    if result.widest_margin > WIDE_MARGIN:
        say(f"The methods cannot tell where a margin is over {WIDE_MARGIN}. Try {advice}.")


def _print_rows(rows: Rows, bars: bool = False) -> None:
    on_terminal = sys.stdout.isatty()
    most = MAX_TERMINAL_ROWS if on_terminal else FEW_ROWS
    header, cells = tuple(map(printable, rows.columns)), rows.texts(most + 1)
    if len(cells) > most and not on_terminal:
        rows.write_text(sys.stdout.buffer)
        return
    shown = cells[:most]
    if bars and on_terminal:
        at = -2 if shown and shown[0][-1].startswith("±") else -1
        header, shown = (*header, ""), [(*row, "█" * round(float(row[at]) * BAR_WIDTH)) for row in shown]
    _print_table([header, *shown])
    if len(cells) > len(shown):
        say(f"... the first {len(shown)} of {len(rows):,} rows; for all, use --out FILE or a pipe")


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _print_report(report: Report) -> None:
    lines = [
        (kind, ", ".join(f"{count:,} {verb}" for verb, count in counts.items() if count))
        for kind, counts in asdict(report).items()
        if any(counts.values())
    ]
    _print_table(lines or [("nothing changed",)])


def _print_record(record: Record) -> None:
    from prmkb import Explanation, Fitted, Mined

    fields = asdict(record)
    stages, patterns, statements = (fields.pop(name, ()) for name in ("stages", "described", "statements"))
    if isinstance(record, Explanation):
        fields["memory"] = bytes_text(fields.pop("memory_bytes"))
    elif isinstance(record, Mined):
        fields["coverage"] = f"{record.coverage:.1%} of the variables"
    elif isinstance(record, Fitted):
        del fields["log_likelihoods"]
        fields["exact"] = None if record.exact else "no: the counts were approximated"
    _print_table(_lines(fields))
    if stages:
        say()
        _print_table([list(map(_title, stages[0])), *(list(map(_text, stage.values())) for stage in stages)])
    for pattern in patterns:
        classes = ", ".join(f"{cls}#{position}" for position, cls in enumerate(pattern["classes"], 1))
        say()
        _print_table(_lines(pattern | {"classes": classes, "boundary": pattern["boundary"] or "none"}))
    for name in statements:
        say("", f"-- {name}", statements[name].rstrip())


def _lines(fields: dict[str, Any], indent: str = "") -> list[tuple[str, str]]:
    lines = []
    for key, value in fields.items():
        name = indent + _title(key)
        if isinstance(value, dict):
            lines += [(name, ""), *_lines(value, indent + "  ")] if value else []
        elif isinstance(value, list):
            lines += [("" if k else name, _text(item)) for k, item in enumerate(value)]
        elif value is not None:
            lines.append((name, _text(value)))
    return lines


def _title(key: str) -> str:
    """Give a field's name in words, and that of a class or an attribute as it is."""
    return printable(key) if "." in key or key[0].isupper() else key.replace("_", " ")


def _text(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.8g}"
        case _:
            return printable(str(value))
