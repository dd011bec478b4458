"""A table of suspects, for the report and the live page."""

from collections.abc import Callable

from prmkb.plotting.markup import Html, joined, tag
from prmkb.results.style import clipped, percent
from prmkb.store.catalog.catalog import Catalog
from prmkb.tasks.suspects import Listed, root_causes


def figure(prob: float, exact: bool = True, margin: float = 0.0) -> str:
    """Write a probability so that one sees whether it is exact."""
    if exact:
        return percent(prob)
    return f"≈{percent(prob)} ±{100 * margin:.2g}" if margin else f"≈{percent(prob)}"


def bar(prob: float, prior: float | None = None) -> Html:
    """Return a bar, with a tick at the prior."""
    tick = None if prior is None else tag("u", style=f"left:{100 * prior:.1f}%")
    return tag("span", tag("i", style=f"width:{100 * prob:.1f}%"), tick, class_="bar")


def _breakable(name: str) -> Html:
    """Let a line break before the attribute, and so not within a word."""
    owner, dot, attribute = name.rpartition(".")
    return joined(owner, tag("wbr"), dot, attribute) if owner.endswith("]") else joined(name)


def suspect_table(
    catalog: Catalog, listed: Listed, link: Callable[[str, str, str], str] | None = None
) -> Html:
    """`link` makes a link of a variable's name, its state and the text to show."""
    suspects, rows = listed.suspects, []
    is_root = root_causes(catalog)[suspects.attribute]
    for row, (name, label) in enumerate(zip(listed.names, listed.labels, strict=True)):
        state = catalog.type_of(suspects.attribute[row]).labels[suspects.state[row]]
        prob, exact = float(suspects.probability[row]), bool(suspects.exact[row])
        prior = float(suspects.prior[row]) if suspects.has_prior[row] else None
        label, text = label or catalog.display_names.get(name, ""), _breakable(clipped(name, 80))
        # Where all are root causes, the word would say nothing.
        kind = "root cause" if is_root[row] and not is_root.all() else ""
        notes = " · ".join(filter(None, [clipped(label, 80), kind]))
        subject = [
            link(name, state, text) if link else text,
            " ",
            tag("b", clipped(state, 40)),
            tag("small", notes) if notes else None,
        ]
        now = tag("span", figure(prob, exact, suspects.margin[row]), class_="figure")
        cells = [
            tag("th", subject, scope="row"),
            tag("td", now, bar(prob, prior), data_key=f"{name}={state}", data_p=prob),
            tag("td", "" if prior is None else figure(prior, exact)),
        ]
        rows.append(tag("tr", cells))
    head = tag("tr", [tag("th", word, scope="col") for word in ("State", "Now", "Before")])
    return tag("table", tag("thead", head), tag("tbody", rows), class_="suspects")
