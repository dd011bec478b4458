"""Lines and aligned tables on stdout."""

import sys
from collections.abc import Sequence

from prmkb.base import progress
from prmkb.errors import printable
from prmkb.results.rows import Rows

MAX_TERMINAL_ROWS = 60
FEW_ROWS = 1000
"""Up to so many rows are laid out sooner in Python than by DuckDB."""
BAR_WIDTH = 24


def say(*lines: str) -> None:
    progress.end()
    print(*lines, sep="\n", flush=True)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def print_rows(rows: Rows, bars: bool = False) -> None:
    """Print rows under their header. A terminal gets only the first, and with `bars` a bar for each."""
    header = list(map(printable, rows.columns))
    if not sys.stdout.isatty():
        cells = rows.texts(FEW_ROWS + 1)
        if len(cells) > FEW_ROWS:
            rows.write_text(sys.stdout.buffer)
        else:
            print_table([header, *cells])
        return
    cells = rows.texts(MAX_TERMINAL_ROWS + 1)
    shown = cells[:MAX_TERMINAL_ROWS]
    if bars:
        header.append("")
        shown = [(*row, _bar(row)) for row in shown]
    print_table([header, *shown])
    if len(cells) > len(shown):
        say(f"... the first {len(shown)} of {len(rows):,} rows; for all, use --out FILE or a pipe")


def _bar(row: Sequence[str]) -> str:
    """Draw the probability of a row, which is its last cell but for a margin."""
    probability = row[-2] if row[-1].startswith("±") else row[-1]
    return "█" * round(float(probability) * BAR_WIDTH)
