"""The mined patterns that save most, each as a graph of its instances."""

import re
from collections import defaultdict

from prmkb.errors import PrmkbError
from prmkb.plotting.diagram import AT_TITLE, Arrow, Card, Line, Section, abridged, draw
from prmkb.results.picture import Picture
from prmkb.results.style import AMBER, BLUE, PALE_AMBER, PALE_BLUE, clipped, counted
from prmkb.store.file.database import Database

MAX_PATTERNS, MAX_LINES = 6, 8
_EDGE = re.compile(r".*#(?P<reader>\d+)\.(?P<slots>.*) = .*#(?P<read>\d+)")
_MEMBER = re.compile(r".*?#(?P<instance>\d+)\.(?P<attribute>.*)")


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
    """Return the graph of one row of the view `patterns`, in which instances are numbered from one."""
    lines: dict[int, list[Line]] = defaultdict(list)
    arrows, on_boundary, cards = [], set[int](), []
    for edge in filter(None, map(_EDGE.fullmatch, edges)):
        reader, read = int(edge["reader"]), int(edge["read"])
        arrows.append(Arrow(read - 1, reader - 1, rows=(AT_TITLE, min(len(lines[reader]), MAX_LINES))))
        lines[reader].append(Line(clipped(edge["slots"], 24), f"#{read}"))
    for member in filter(None, map(_MEMBER.fullmatch, boundary)):
        instance = int(member["instance"])
        lines[instance].append(Line(clipped(member["attribute"], 24), "boundary"))
        on_boundary.add(instance)
    for instance, cls in enumerate(classes, 1):
        shown, footer = abridged(lines[instance], MAX_LINES)
        colours = (AMBER, PALE_AMBER) if instance in on_boundary else (BLUE, PALE_BLUE)
        cards.append(Card(clipped(cls), shown, tag=f"#{instance}", footer=footer, colours=colours))
    heading = f"Pattern {number}: {counted(matches, 'match', 'matches')}, {counted(saved, 'operation')} saved"
    return Section(heading, cards, arrows)
