"""The findings that cannot hold together, each with a button that takes it back."""

from dataclasses import replace

from prmkb.base.arrays import distinct
from prmkb.engine.pipeline import Pipeline
from prmkb.plotting.markup import Html, joined, tag
from prmkb.serving.page.scene import Part, Scene
from prmkb.serving.page.widgets import heading, remark
from prmkb.store.catalog.names import variable_names
from prmkb.tasks.conflicts import conflicts

MAX_CONFLICTS, MAX_FINDINGS = 5, 200


def conflict(scene: Scene) -> Part:
    # What is seen after an action can conflict with the rest too, but `conflicts` looks only before it.
    rows = conflicts(Pipeline(scene.snapshot, replace(scene.query, do=(), then=())))
    entries, sets = _entries(scene), dict[int, list[Html]]()
    for number, name, finding in rows:
        sets.setdefault(number, []).append(_item(finding, name, entries.get(name)))
    if not sets:
        sets[0] = [_item(text, text, entry=text) for text in (*scene.asked.do, *scene.asked.then)]
    lists = [tag("ul", items[:MAX_FINDINGS]) for items in list(sets.values())[:MAX_CONFLICTS]]
    note = remark("Take one back. A stored finding is then left out of this scenario, and stays stored.")
    return Part(joined(heading("These findings cannot all hold"), lists, note))


def _entries(scene: Scene) -> dict[str, str]:
    """Return the scenario's text for each variable. That may name a class, or a step in place of a date."""
    entries = dict[str, str]()
    for text in scene.asked.given:
        given = Pipeline(scene.snapshot, replace(scene.query, given=[text], do=(), then=())).given
        entries |= dict.fromkeys(variable_names(scene.snapshot.database, distinct(given.variable)), text)
    return entries


def _item(finding: str, name: str, entry: str | None) -> Html:
    """A finding that is no `entry` of the scenario is a stored one."""
    button = tag(
        "button", "Take back", data_retract=name, data_entry=entry, aria_label=f"Take back {finding}"
    )
    return tag("li", tag("code", finding), button)
