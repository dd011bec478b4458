"""Measurements as Markdown."""

from collections.abc import Iterable

from benchmarks.harness import Cost

Row = dict[str, str]  # column heading -> cell


def print_table(title: str, rows: Iterable[Row]) -> None:
    """Print each row as soon as it has been measured."""
    print(f"\n## {title}\n", flush=True)
    for number, row in enumerate(rows):
        if number == 0:
            print(line(row), line("---" for _ in row), sep="\n")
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
