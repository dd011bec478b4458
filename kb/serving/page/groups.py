"""The view of many instances: groups by a slot or a property, which open into their members."""

from typing import Any, NamedTuple

from prmkb.plotting.markup import Html, joined, tag
from prmkb.plotting.suspect_table import bar, figure
from prmkb.results.style import clipped, counted
from prmkb.serving.page.cards import Deck, spread
from prmkb.serving.page.scene import Scene, components_of, page_number
from prmkb.serving.page.widgets import about, choice, link, pager, remark
from prmkb.store.file.database import statement

GROUPS, MEMBERS = 48, 24
"""So many are on a page."""
_WHOLE_CLASS = "(nothing)"


class Grouping(NamedTuple):
    cls: str
    name: str
    """A slot, a property, or '' for the whole class."""
    groups: int
    members: int


def groups(scene: Scene) -> tuple[Html, bool]:
    """Return the view, and whether it is exact."""
    asked = scene.asked
    every = scene.snapshot.cached(
        "groupings", lambda: [Grouping(*row) for row in scene.snapshot.database.run("page/groupings")]
    )
    if not every:
        return remark("This network is too large to draw. Search for a variable by its name."), True
    ours = [each for each in every if each.cls == asked.of] or every
    named = [each for each in ours if asked.by and asked.by == (each.name or _WHOLE_CLASS)]
    dividing = [each for each in ours if each.groups > 1]
    chosen = (named or [each for each in dividing if each.groups < each.members] or dividing or ours)[0]
    tabs = [
        link(
            [each.cls, tag("small", f"{each.members:,}")],
            is_current=each.cls == chosen.cls,
            of=each.cls,
            by=None,
            group=None,
            page=None,
        )
        for each in every
        if not each.name
    ]
    names = [each.name or _WHOLE_CLASS for each in every if each.cls == chosen.cls]
    menu = choice("by", "Grouped by", dict(zip(names, names, strict=True)), chosen.name or _WHOLE_CLASS)
    classes = tag("nav", tabs, class_="chips", aria_label="Classes")
    controls = tag("div", classes, menu if len(names) > 1 else None, class_="controls", data_of=chosen.cls)
    body, exact = _members(scene, chosen) if asked.group or not chosen.name else _tiles(scene, chosen)
    return joined(controls, body), exact


def _rows(scene: Scene, name: str, grouping: Grouping, count: int, **inputs: str) -> list[tuple[Any, ...]]:
    suspects = scene.suspects
    scene.snapshot.database.define("page/labels")
    return scene.snapshot.database.execute(
        statement("page/membership") + statement(name),
        suspect={"instance": suspects.instance, "score": suspects.score, "probability": suspects.probability},
        step=scene.step,
        count=count,
        offset=page_number(scene.asked.page) * count,
        **{"class": grouping.cls, "name": grouping.name},
        **inputs,
    )


def _tiles(scene: Scene, grouping: Grouping) -> tuple[Html, bool]:
    rows, exact, tiles = _rows(scene, "page/groups", grouping, GROUPS), bool(scene.suspects.exact.all()), []
    for value, members, suspects, prob, _ in rows:
        title = tag("b", clipped(f"{grouping.name} {value}", 60))
        count = tag("small", f"{suspects:,} of {members:,} suspect")
        strongest = tag("span", figure(prob, exact) if suspects else "", class_="figure")
        key = f"{grouping.cls}.{grouping.name}={value}"
        content = [title, count, tag("div", strongest, bar(prob), data_key=key, data_p=prob)]
        tiles.append(
            link(content, class_="tile", of=grouping.cls, by=grouping.name, group=f"={value}", page=None)
        )
    note = remark("Each group shows the probability of its strongest suspect.")
    pages = pager("page", page_number(scene.asked.page), GROUPS, rows[0][-1] if rows else 0)
    return joined(note, tag("div", tiles, class_="tiles"), pages), exact


def _members(scene: Scene, grouping: Grouping) -> tuple[Html, bool]:
    value = scene.asked.group[1:] if grouping.name else ""
    rows = _rows(scene, "page/members", grouping, MEMBERS, value=value)
    total, way_back = rows[0][1] if rows else 0, None
    if grouping.name:
        slot = scene.catalog.slots.get((grouping.cls, grouping.name))
        shared = about(f"{slot.target}[{value}]") if slot else value
        back = link("← All groups", group=None, page=None)
        way_back = remark(back, f" · {counted(total, 'instance')} with {grouping.name} ", shared)
    pages = pager("page", page_number(scene.asked.page), MEMBERS, total)
    if not rows:
        return joined(way_back, pages), True
    instances = scene.instances([number for number, _ in rows])
    beliefs = scene.beliefs(components_of(instances))
    return joined(way_back, spread(Deck(scene, beliefs).of_instances(instances)), pages), beliefs.now.exact
