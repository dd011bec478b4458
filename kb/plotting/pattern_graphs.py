"""The mined patterns that save most, each as a graph of its instances."""

import re
from collections import defaultdict

from prmkb.errors import PrmkbError
from prmkb.plotting.diagram import Arrow, Card, Line, Section, draw
from prmkb.results.picture import Picture
from prmkb.results.style import AMBER, BLUE, PALE_AMBER, PALE_BLUE, clipped, counted
from prmkb.store.file.database import Database

MAX_PATTERNS, MAX_LINES = 6, 8
_EDGE = re.compile(r".*#(\d+)\.(.*) = .*#(\d+)")
_MEMBER = re.compile(r".*?#(\d+)\.(.*)")


def pattern_diagram(database: Database) -> Picture:
    patterns = database.execute(
        "SELECT pattern, classes, edges, boundary, matches, saved_operations FROM patterns"
    )
    if not patterns:
        hint = "run `prmkb mine` first. It keeps only patterns that repeat, and that save work."
        raise PrmkbError("the knowledge base has no patterns", hint=hint)
    title = counted(len(patterns), "pattern")
    if len(patterns) > MAX_PATTERNS:
        title = f"The {MAX_PATTERNS} of {title} that save most"
    remark = "An arrow leads to the instance that reads another.   Amber: read from outside the match."
    return Picture(draw(title, remark, [_section(*pattern) for pattern in patterns[:MAX_PATTERNS]]))


def _section(
    number: int, classes: list[str], edges: list[str], boundary: list[str], matches: int, saved: int
) -> Section:
    lines: dict[int, list[Line]] = defaultdict(list)
    arrows = []
    for reader, route, read in (edge.groups() for edge in map(_EDGE.fullmatch, edges) if edge):
        own = lines[int(reader)]
        arrows.append(Arrow(int(read) - 1, int(reader) - 1, rows=(-1, min(len(own), MAX_LINES))))
        own.append(Line(clipped(route, 24), f"#{read}"))
    outer = [member.groups() for member in map(_MEMBER.fullmatch, boundary) if member]
    for position, attribute in outer:
        lines[int(position)].append(Line(clipped(attribute, 24), "boundary"))
    exposed = {int(position) for position, _ in outer}
    cards = [
        Card(
            clipped(cls),
            lines[k][:MAX_LINES],
            f"#{k}",
            f"and {len(lines[k]) - MAX_LINES:,} more" if len(lines[k]) > MAX_LINES else "",
            (AMBER, PALE_AMBER) if k in exposed else (BLUE, PALE_BLUE),
        )
        for k, cls in enumerate(classes, 1)
    ]
    heading = f"Pattern {number}: {counted(matches, 'match', 'matches')}, {counted(saved, 'operation')} saved"
    return Section(heading, cards, arrows)
