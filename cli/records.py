"""The results that are records and no tables, laid out for people to read."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from prmkb.cli.tables import print_rows, print_table, say
from prmkb.errors import listing, printable
from prmkb.inference.budget import bytes_text
from prmkb.results.rows import Rows
from prmkb.store.write_report import Record, Report

if TYPE_CHECKING:
    from prmkb.results.learned import (
        Drafted,
        Evaluated,
        EvaluatedNumber,
        FittedStructure,
        UnseenGroups,
        UnseenNumberGroups,
    )
    from prmkb.results.summaries import Explanation, Fitted, Mined


def print_record(record: Record) -> None:
    if isinstance(record, Report):  # this is what most writes give, so it waits for no other import
        _print_report(record)
        return
    from prmkb.results.learned import Drafted, Evaluated, EvaluatedNumber
    from prmkb.results.summaries import Explanation, Fitted, Mined

    match record:
        case Explanation():
            _print_explanation(record)
        case Mined():
            _print_mined(record)
        case Fitted():
            _print_fitted(record)
        case Drafted():
            _print_drafted(record)
        case Evaluated() | EvaluatedNumber():
            _print_evaluated(record)
        case _:
            _print_fields(asdict(record))


def _print_report(report: Report) -> None:
    lines = [
        (kind, ", ".join(f"{count:,} {change}" for change, count in counts.items() if count))
        for kind, counts in asdict(report).items()
        if isinstance(counts, dict) and any(counts.values())
    ]
    if report.rejected:
        lines.append(("rows", f"{report.rejected:,} rejected"))
    print_table(lines or [("nothing changed",)])


def _print_explanation(explanation: "Explanation") -> None:
    values = asdict(explanation)
    stages = values.pop("stages")
    statements = values.pop("statements")
    values["memory"] = bytes_text(values.pop("memory_bytes"))
    _print_fields(values)
    if stages:
        header = [_title(name) for name in stages[0]]
        rows = [[_text(value) for value in stage.values()] for stage in stages]
        say()
        print_table([header, *rows])
    for name, statement in statements.items():
        say("", f"-- {name}", statement.rstrip())


def _print_mined(mined: "Mined") -> None:
    values = asdict(mined)
    patterns = values.pop("described")
    values["coverage"] = f"{mined.coverage:.1%} of the variables"
    _print_fields(values)
    for pattern in patterns:
        classes = ", ".join(f"{cls}#{position}" for position, cls in enumerate(pattern["classes"], 1))
        say()
        _print_fields(pattern | {"classes": classes, "boundary": pattern["boundary"] or "none"})


def _print_fitted(fitted: "Fitted") -> None:
    from prmkb.results.learned import FittedStructure
    from prmkb.results.summaries import Fitted

    if isinstance(fitted, FittedStructure):
        _print_arcs(fitted)
    values = {field.name: getattr(fitted, field.name) for field in fields(Fitted)}
    del values["log_likelihoods"]
    values["exact"] = None if fitted.exact else "no: the counts were approximated"
    _print_fields(values)


def _print_arcs(fitted: "FittedStructure") -> None:
    arcs = sorted([*fitted.arcs, *fitted.per], key=lambda arc: -arc.gain)
    if arcs:
        _print_texts(
            ["parent", "child", "gain"], [(arc.parent, arc.child, f"{arc.gain:,.1f}") for arc in arcs]
        )
    else:
        say("No arc was added.")
    for target, form in fitted.forms.items():
        say("", f"{printable(target)} is {form}: it adds up an effect for each of these.")
    undecided = [printable(f"{arc.parent} -> {arc.child}") for arc in fitted.arcs if arc.undecided]
    if undecided:
        say(
            "",
            f"The direction of {listing(undecided)} is open. That matters only for actions: see --require.",
        )
    for arc in fitted.left_out:
        say(f"left out, to keep the model narrow: {printable(arc)}")
    if fitted.withheld:
        say("", *(f"not read, to keep the future out: {printable(each)}" for each in fitted.withheld))
    say()


def _print_drafted(drafted: "Drafted") -> None:
    _print_texts(["class", "has"], list(drafted.classes.items()))
    say()
    columns = [(f"{each.table}.{each.column}", each.role, each.detail) for each in drafted.columns]
    _print_texts(["column", "role", "detail"], columns)
    say()
    if drafted.unsure:
        say(*(f"unsure: {printable(doubt)}" for doubt in drafted.unsure), "")
    _print_report(drafted.loaded)


def _print_evaluated(result: "Evaluated | EvaluatedNumber") -> None:
    _print_scores(result)
    say(
        "",
        f"{result.cases:,} findings were hidden and predicted. The baseline knows {result.baseline_knows}.",
        f"Learned from {printable(result.learned_from)}.",
    )
    if unseen := result.unseen_groups:
        say("", f"The model tells by {printable(unseen.group)}. On values of it that it has not seen:", "")
        _print_scores(unseen)
        say("", f"Learned from {printable(unseen.learned_from)}.")
    if not result.exact:
        remark = "These scores are approximate, not exact."
        if result.widest_margin:
            remark += f" The widest margin of a probability is ±{result.widest_margin:.3g}."
        say(remark)


def _print_scores(scores: "Evaluated | UnseenGroups | EvaluatedNumber | UnseenNumberGroups") -> None:
    rows = [
        (_title(name), _score_text(getattr(scores, name)), _score_text(baseline))
        for name, baseline in vars(scores.baseline).items()
    ]
    _print_texts(["score", "model", "baseline"], rows)


def _score_text(score: float | None) -> str:
    """Write a score with at least three significant digits."""
    if score is None:
        return "none"
    return f"{score:#.3g}" if 0 < score < 0.01 else f"{score:.4f}"


def _print_texts(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table as any rows are printed: without control characters, and cut short on a terminal."""
    columns = np.array(rows, object).reshape(-1, len(header)).T
    print_rows(Rows.of(list(zip(header, columns, strict=True))))


def _print_fields(values: dict[str, Any]) -> None:
    print_table(_lines(values, indent=""))


def _lines(values: dict[str, Any], indent: str) -> list[tuple[str, str]]:
    """Return a title and a text for each line. A mapping is indented, and a list has a line for each item."""
    lines = []
    for key, value in values.items():
        title = indent + _title(key)
        if isinstance(value, dict):
            if value:
                lines += [(title, ""), *_lines(value, indent + "  ")]
        elif isinstance(value, list):
            lines += [(title if position == 0 else "", _text(item)) for position, item in enumerate(value)]
        elif value is not None:
            lines.append((title, _text(value)))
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
