"""The style and the tables that the report and the live page share."""

from collections.abc import Sequence
from pathlib import Path

from prmkb.plotting.markup import Html, joined, tag
from prmkb.results import style
from prmkb.results.charts import MAX_BARS
from prmkb.results.decisions import Decisions
from prmkb.results.rows import Rows
from prmkb.results.style import clipped

MAX_RULES = 3 * MAX_BARS
"""The most rows of a policy that are shown."""
_COLOURS = {"ink": style.INK, "muted": style.MUTED, "line": style.LINE, "faint": style.FAINT}
_COLOURS |= {"red": style.RED, "blue": style.BLUE, "amber": style.AMBER, "green": style.GREEN}
_COLOURS |= {"pale-blue": style.PALE_BLUE, "pale-amber": style.PALE_AMBER, "pale-green": style.PALE_GREEN}


def style_of_parts() -> str:
    """Return the CSS that the report and the live page share."""
    colours = " ".join(f"--{name}: {colour};" for name, colour in _COLOURS.items())
    rules = Path(__file__).with_name("parts.css").read_text(encoding="utf-8").partition("*/")[2]
    return f":root {{ {colours} }}{rules}"


def table_of(rows: Rows, headings: Sequence[str], most: int, class_: str | None = None) -> Html:
    """Return a table of the first so many rows."""
    head = tag("tr", [tag("th", clipped(heading, 100)) for heading in headings])
    body = [tag("tr", [tag("td", clipped(cell, 300)) for cell in row]) for row in rows.texts(most)]
    return tag("table", head, body, class_=class_)


def decision_table(decisions: Decisions) -> Html:
    """Return the first rules of some policies, below a line on what they are worth."""
    rules = decisions.summary()
    sentences = [f"The best choices. Their expected utility is {decisions.expected_utility:,.6g}."]
    sentences += decisions.remarks[1:]
    if len(rules) > MAX_RULES:
        sentences.append(f"These are the first {MAX_RULES} of {len(rules):,} rules.")
    table = table_of(rules, ["decision", "if", "choose", "worth", "alternatives"], MAX_RULES, class_="rules")
    return joined(tag("p", " ".join(sentences)), tag("div", table, class_="wide"))
