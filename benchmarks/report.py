"""Measurements as Markdown."""

from collections.abc import Iterable, Iterator

from benchmarks.harness import Cost

Row = dict[str, str]  # column heading -> cell
Rows = Iterator[Row | str]


def print_tables(title: str, rows: Rows) -> None:
    """Print each row as soon as it has been measured. A string is the caption of a new table."""
    print(f"\n## {title}", flush=True)
    headings: list[str] = []
    for row in rows:
        if isinstance(row, str):
            print(f"\n{row}", flush=True)
            headings = []
            continue
        if list(row) != headings:
            headings = list(row)
            print("", line(row), line("---" for _ in row), sep="\n")
        print(line(row.values()), flush=True)


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def spent(cost: Cost | None) -> str:
    """Return such as '1.25 s, 340 MB', or 'over 300 s' for a run that was stopped."""
    if cost is None:
        return "not reached"
    memory = f", {cost.peak_bytes / 1e6:,.0f} MB" if cost.peak_bytes else ""
    return f"{'over ' if cost.is_bound else ''}{cost.seconds:.3g} s{memory}"


def ratio(cost: Cost | None, baseline: Cost) -> str:
    if cost is None:
        return ""
    return f"{'over ' if cost.is_bound else ''}{cost.seconds / baseline.seconds:,.1f}x"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def at_least(figure: str, value: float, target: float) -> Row:
    """Return the row for a ratio that should reach `target`."""
    return {
        "Figure": figure,
        "Measured": f"{value:,.2f}x",
        "Target": verdict(f"at least {target}x", value >= target),
    }


def at_most(figure: str, value: float, target: float, unit: str = "x") -> Row:
    """Return the row for a figure that should stay within `target`."""
    shown = f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
    met = verdict(f"at most {target:,}{unit}", value <= target)
    return {"Figure": figure, "Measured": f"{shown}{unit}", "Target": met}


def peak(cost: Cost) -> int:
    assert cost.peak_bytes
    return cost.peak_bytes
