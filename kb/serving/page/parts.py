"""The parts of the page by name, and those that need no file of their own."""

import json
import re
from collections.abc import Callable

import numpy as np

from prmkb.plotting.markup import Html, joined, tag
from prmkb.plotting.parts import table_of
from prmkb.plotting.suspect_table import suspect_table
from prmkb.plotting.time_line import forecast_steps
from prmkb.results.rows import Rows
from prmkb.results.style import clipped, counted
from prmkb.serving.arguments import as_goal
from prmkb.serving.page.baseline import Baseline
from prmkb.serving.page.conflict import conflict
from prmkb.serving.page.diagram import diagram
from prmkb.serving.page.groups import groups
from prmkb.serving.page.instance_page import InstancePage
from prmkb.serving.page.scene import Asked, Part, Scene, page_number
from prmkb.serving.page.topology import Topology, coloured, geometry, topology_of
from prmkb.serving.page.widgets import about, exactness, link, pager, remark
from prmkb.serving.sql_guard import check_select
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.suspects import is_helper, listed
from prmkb.verbs import asking, showing
from prmkb.verbs.base import Base
from prmkb.verbs.finding_files import Typed
from prmkb.verbs.options import query_of

SUSPECTS, FOUND, KINDS, ROWS = 15, 12, 8, 200
"""The most that are shown at a time: suspects, other names that are found, attributes, and rows of the
box."""
FEW_VARIABLES, MAX_CARDS = 120, 400
"""With few variables the page opens on their cards, and with up to so many it offers them."""
_SQL = re.compile(r"[\s(]*(select|from|with|values|describe|summarize|pivot)\s|\s*--", re.IGNORECASE)
_MARKS = {"suspect": "suspect", "stored": "stored finding", "supposed": "seen", "forced": "forced"}
_KEY = tag("div", [tag("span", tag("i", class_=mark), word) for mark, word in _MARKS.items()], class_="key")


def rendered(kb: Base, name: str, asked: Asked, baseline: Baseline, memory: str | int | None) -> bytes:
    """Return a part as JSON, with the revision that it shows. It is to be asked for again until it is
    `done`."""
    if name == "box":
        return json.dumps({"html": _box(kb, asked, memory)}).encode()
    query = query_of(asked.options(memory), outputs="none")

    def render(snapshot: Snapshot) -> bytes:
        html, data = PARTS[name](scene := Scene(snapshot, query, asked, baseline))
        if scene.done < 1:
            html = joined(
                tag("p", f"Still looking: {int(100 * scene.done)}% is searched.", class_="remark warning"),
                html,
            )
        reply = {"html": html, "data": data, "revision": str(snapshot.cache.revision), "done": scene.done}
        return json.dumps(reply).encode()

    return kb._ask(query, render)


def _offered_views(scene: Scene, topology: Topology | None) -> tuple[list[str], str]:
    """Return the views that are possible, and the one that fits the size best."""
    variables = int(scene.snapshot.components[1].sum())
    if variables <= 20 * MAX_CARDS:  # most may be helpers, which get no card
        attributes = scene.structure(scene.components).variables.attribute
        variables = int((~is_helper(scene.catalog)[attributes]).sum())
    has_nodes = variables <= MAX_CARDS
    overviews = ["map"] if topology else []
    is_flat_map = topology is not None and topology.is_flat
    if not is_flat_map and (scene.snapshot.head.instances > 1 or not has_nodes):
        overviews.append("groups")
    fitting = overviews[0] if overviews and variables > FEW_VARIABLES else "nodes"
    return ["nodes", *overviews] if has_nodes else overviews, fitting


def _view(scene: Scene) -> Part:
    """Show everything in the way that fits its size. Beside an instance's page there is only the map."""
    asked, topology = scene.asked, topology_of(scene)
    offered, fitting = _offered_views(scene, topology)
    chosen = asked.view if asked.view in offered else fitting
    data = None
    if topology and chosen == "map":
        (body, data), exact = coloured(scene, topology)
    elif asked.about:
        return Part("")
    else:
        body, exact = diagram(scene) if chosen == "nodes" else groups(scene)
    tabs = [
        link(name.title(), is_current=name == chosen, view=name, about=None, state=None, page=None)
        for name in offered
    ]
    head = tag(
        "header",
        tag("nav", tabs, class_="tabs", aria_label="Views"),
        None if data else _KEY,
        exactness(exact),
    )
    return Part(joined(head, body), data)


def _clock(scene: Scene) -> Part:
    """Return the control for the step that is shown, and what the script needs to date a typed finding."""
    if not scene.catalog.temporal:
        return Part("")
    step, last, catalog = scene.step, scene.last_evidence, scene.catalog
    end = max(last + forecast_steps(last), step)
    slider = tag(
        "input", type="range", id="step", min=0, max=end, value=step, data_sets="at", aria_label="Step"
    )
    time = scene.snapshot.clock.text(step)
    when = "latest readings" if step == last else "forecast" if step > last else "hindsight"
    shown = tag("b", time if scene.snapshot.clock.pattern else f"Step {time}")
    return Part(
        joined(
            slider,
            shown,
            tag("span", when, class_="remark"),
            None if step == last else link("Latest", at=None),
        ),
        {"time": time, "varying": sorted(set(catalog.attribute_name[~catalog.attribute_static]))},
    )


def _suspects(scene: Scene) -> Part:
    suspects, search, number = scene.suspects, scene.asked.search.strip(), page_number(scene.asked.rank)
    shown = listed(scene.snapshot, suspects, SUSPECTS, number * SUSPECTS, search)
    body: list[Html | None] = [_left_out(scene), _kinds(scene)]
    if shown.names:
        body.append(suspect_table(scene.catalog, shown, lambda name, state, text: about(name, text, state)))
    elif search:
        body.append(remark("No suspect has that in its name."))
    elif not len(suspects):
        body.append(
            remark("The evidence has made nothing much likelier than before. Click a state that you know.")
        )
    body.append(pager("rank", number, SUSPECTS, shown.total))
    if search:
        scene.snapshot.database.define("page/labels")
        found = scene.snapshot.database.run("page/search", search=search.lower(), count=FOUND)
        links = [about(name, clipped(f"{name} {label}".strip(), 80)) for name, label in found]
        if links:
            body += [tag("h3", "Go to"), tag("nav", links, class_="chips", aria_label="Found")]
    total = tag("span", counted(len(suspects), "state"), class_="remark")
    return Part(joined(tag("header", total, exactness(bool(suspects.exact.all()))), body))


def _left_out(scene: Scene) -> Html | None:
    """Return a note on the components with a conflict, and a link to a page that will name one."""
    if not len(scene.left_out):
        return None
    members = scene.snapshot.database.columns("page/members_of", scope={"component": scene.left_out[:1]})
    (first,) = scene.instances(members["instance"][:1].tolist())
    where = counted(len(scene.left_out), "component")
    text = f"Stored findings conflict in {where}, which this list leaves out. See "
    return tag("p", text, about(first.name), ".", class_="remark warning")


def _kinds(scene: Scene) -> Html | None:
    """Return a link for each attribute with many suspects, which searches for it."""
    catalog, counts = scene.catalog, np.bincount(scene.suspects.attribute)
    if len(scene.suspects) <= SUSPECTS or np.count_nonzero(counts) < 2 or counts.max() < 2:
        return None
    by_name: dict[str, int] = {}
    for attribute in np.flatnonzero((counts > 0) & ~catalog.attribute_of_links[: len(counts)]).tolist():
        if catalog.attribute_class[attribute] not in catalog.atom_classes:
            name = f".{catalog.attribute_name[attribute]}"
            by_name[name] = by_name.get(name, 0) + int(counts[attribute])
    links = []
    for name in sorted(by_name, key=lambda name: -by_name[name])[:KINDS]:
        is_chosen = name == scene.asked.search
        text = [name[1:], tag("small", f"{by_name[name]:,}")]
        links.append(link(text, is_current=is_chosen, search=None if is_chosen else name, rank=None))
    return tag("nav", links, class_="chips", aria_label="Attributes") if len(links) > 1 else None


def _box(kb: Base, asked: Asked, memory: str | int | None) -> Html:
    """Answer a Datalog goal under the scenario, or run SQL. That sees the scenario's answers as `result`."""
    text, options = asked.ask.strip(), asked.options(memory)
    if not text:
        return Html("")
    if "?-" in text or not _SQL.match(text):
        rows = asking.ask(kb, Typed(as_goal(text)), **options)
    else:
        check_select(text)
        if re.search(r"\b(from|join)\s+result\b", text, re.IGNORECASE):
            marginals = asking.query(kb, select=text, **options)
            assert marginals.selected is not None
            return joined(exactness(marginals.exact), _table(marginals.selected))
        rows = showing.sql(kb, text, memory=memory)
    return _table(rows)


def _table(rows: Rows) -> Html:
    count = counted(len(rows), "row") + (f", of which these are the first {ROWS}" if len(rows) > ROWS else "")
    return joined(
        tag("div", table_of(rows, rows.columns, ROWS), class_="wide rows", tabindex=0), remark(count)
    )


def _of_instance(section: Callable[[InstancePage], Part]) -> Callable[[Scene], Part]:
    return lambda scene: section(InstancePage(scene))


PARTS: dict[str, Callable[[Scene], Part]] = {
    "revision": lambda _: Part(""),
    "clock": _clock,
    "view": _view,
    "geometry": geometry,
    "suspects": _suspects,
    "conflict": conflict,
    "instance": _of_instance(InstancePage.itself),
    "time": _of_instance(InstancePage.over_time),
    "causes": _of_instance(InstancePage.causes),
    "why": _of_instance(InstancePage.why),
    "checks": _of_instance(InstancePage.checks),
    "action": _of_instance(InstancePage.best_action),
    "levers": _of_instance(InstancePage.levers),
    "neighbours": _of_instance(InstancePage.neighbours),
}
