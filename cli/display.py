"""Results on stdout, or in the file of `--out`."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from itertools import starmap
from pathlib import Path

from prmkb import Explanation, Info, Marginals, MostProbable, Report, Rows, output
from prmkb.cli import terminal
from prmkb.cli.options import Form
from prmkb.inference.budget import bytes_text

MOST_TERMINAL_ROWS = 60
BAR_WIDTH = 24


def show(result: output.Result, form: Form, out: Path | None = None) -> None:
    if out is not None:
        output.write(result, out)
        return
    terminal.end_progress()
    if form != "table":
        output.dump(result, sys.stdout.buffer, form)
    elif isinstance(result, Marginals):
        _print_rows(result.summary(), bars=True)
        if result.log_evidence:
            print(f"\nln P(evidence) = {result.log_evidence:.6f}")
    elif isinstance(result, MostProbable):
        _print_rows(result.summary())
        print(f"\nln P(states, evidence) = {result.log_probability:.6f}")
    elif isinstance(result, Rows):
        _print_rows(result)
    elif isinstance(result, Report):
        _print_report(result)
    else:
        _print_record(result)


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


def _print_record(record: Explanation | Info) -> None:
    lines = []
    for name, value in asdict(record).items():
        if name == "memory_bytes":
            lines.append(("memory", bytes_text(value)))
        elif not isinstance(value, dict):
            lines.append((name.replace("_", " "), f"{value:,}" if isinstance(value, int) else value))
        elif name != "statements":
            lines += [
                (name.replace("_", " "), ""),
                *((f"  {key}", f"{count:,}") for key, count in value.items()),
            ]
    _print_table(lines)
    if isinstance(record, Explanation):
        for name, text in record.statements.items():
            print(f"\n-- {name}\n{text}", end="")
