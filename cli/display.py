"""Results on stdout, or in the file of `--out`."""

import re
import sys
from collections.abc import Sequence
from dataclasses import asdict
from itertools import starmap
from pathlib import Path
from typing import Any

from prmkb import Explanation, Fitted, Joint, Marginals, Mined, MostProbable, Report, Rows, output
from prmkb.cli import terminal
from prmkb.cli.options import Form
from prmkb.inference.budget import bytes_text

MOST_TERMINAL_ROWS = 60
BAR_WIDTH = 24


def show(result: output.Result, form: Form, out: Path | None = None, dry_run: bool = False) -> None:
    if out is not None:
        output.write(result, out)
        return
    terminal.end_progress()
    if form != "table":
        output.dump(result, sys.stdout.buffer, form)
    elif isinstance(result, Marginals | Joint):
        _print_rows(result.summary(), bars=True)
        if result.log_evidence:
            print(f"\nln P(evidence) {'=' if result.exact else '~'} {result.log_evidence:.6f}")
        if isinstance(result, Marginals) and not result.exact:
            how = f"belief propagation {'converged' if result.converged else 'stopped'} after {result.iterations} iterations"
            print(f"\nThis answer is approximate, not exact{f': {how}' if result.iterations else ''}.")
    elif isinstance(result, MostProbable):
        _print_rows(result.summary())
        print(f"\nln P(states, evidence) = {result.log_probability:.6f}")
    elif isinstance(result, Report):
        _print_report(result)
    elif isinstance(result, output.Record):
        _print_record(result)
    else:
        _print_rows(output.rows_of(result))
    if dry_run:
        print("This was a dry run: nothing is stored.", file=sys.stderr)


def _print_rows(rows: Rows, bars: bool = False) -> None:
    on_terminal = sys.stdout.isatty()
    header, cells = tuple(rows.columns), rows.texts(MOST_TERMINAL_ROWS + 1 if on_terminal else None)
    cut = on_terminal and len(cells) > MOST_TERMINAL_ROWS
    if on_terminal:
        cells = cells[:MOST_TERMINAL_ROWS]
        if bars:
            header, cells = (*header, ""), [(*row, "█" * round(float(row[-1]) * BAR_WIDTH)) for row in cells]
    _print_table([header, *cells])
    if cut:
        print(f"... the first {len(cells)} of {len(rows):,} rows; for all, use --out FILE or a pipe")


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    line = "  ".join(f"{{:{width}}}" if width else "{}" for width in widths)
    print("\n".join(map(str.rstrip, starmap(line.format, rows))))


def _print_report(report: Report) -> None:
    lines = [
        (kind, ", ".join(f"{count:,} {verb}" for verb, count in counts.items() if count))
        for kind, counts in asdict(report).items()
        if any(counts.values())
    ]
    _print_table(lines or [("nothing changed",)])


def _print_record(record: output.Record) -> None:
    fields = asdict(record)
    stages, patterns, statements = (fields.pop(name, ()) for name in ("stages", "described", "statements"))
    if isinstance(record, Explanation):
        fields["memory"] = bytes_text(fields.pop("memory_bytes"))
    elif isinstance(record, Mined):
        fields["coverage"] = f"{record.coverage:.1%} of the variables"
    elif isinstance(record, Fitted):
        del fields["log_likelihoods"]
    _print_table(_lines(fields))
    if stages:
        print()
        _print_table(
            [
                [name.replace("_", " ") for name in stages[0]],
                *([*map(_text, stage.values())] for stage in stages),
            ]
        )
    for pattern in patterns:
        pattern["classes"] = ", ".join(
            f"{cls}#{position}" for position, cls in enumerate(pattern["classes"], 1)
        )
        print()
        _print_table(_lines(pattern | {"boundary": pattern["boundary"] or "none"}))
    for name in statements:
        print(f"\n-- {name}\n{statements[name]}", end="")


def _lines(fields: dict[str, Any], indent: str = "") -> list[tuple[str, str]]:
    lines = []
    for key, value in fields.items():
        name = indent + key if indent and "." in key or key[0].isupper() else indent + key.replace("_", " ")
        if isinstance(value, dict):
            lines += [(name, ""), *_lines(value, indent + "  ")] if value else []
        elif isinstance(value, list):
            lines += [("" if k else name, _text(item)) for k, item in enumerate(value)]
        elif value is not None:
            lines.append((name, _text(value)))
    return lines


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (
        f"{value:,}"
        if isinstance(value, int)
        else f"{value:.8g}"
        if isinstance(value, float)
        else re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", value)
    )
