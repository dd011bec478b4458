"""The class diagram: members, inheritance, slots, and what reads what."""

from collections.abc import Iterator, Mapping

from prmkb.model.records import Attribute, Chain, Class, Slot
from prmkb.plotting.diagram import Arrow, Card, Line, Section, draw
from prmkb.results.picture import Picture
from prmkb.results.style import BLUE, GREEN, MUTED, PALE_BLUE, PALE_GREEN, clipped, counted
from prmkb.store.catalog.stored_model import stored_model
from prmkb.store.snapshot import Snapshot

MAX_CLASSES, MAX_LINES, MAX_DEPENDENCIES = 20, 12, 60


def class_diagram(snapshot: Snapshot) -> Picture:
    classes = stored_model(snapshot).classes
    counts = dict(snapshot.database.run("plot/instance_counts"))
    chosen = _chosen(classes, counts)
    number = {cls.name: k for k, cls in enumerate(chosen)}
    members = {cls.name: _members(snapshot, cls, classes) for cls in chosen}
    rows = {(cls, name): row for cls in members for row, name in enumerate(list(members[cls])[:MAX_LINES])}

    structure, dependencies = [], []
    for cls in chosen:
        own = number[cls.name]
        for base in _bases(cls, classes):
            if base in number:
                structure.append(Arrow(number[base], own, "hollow", True, (-1, -1), MUTED))
        for slot in cls.slots:
            if (cls.name, slot.name) in rows and slot.target in number and not slot.inverse:
                structure.append(
                    Arrow(number[slot.target], own, "dashed", True, (-1, rows[cls.name, slot.name]))
                )
        for name, chain in _chains(cls):
            if (cls.name, name) in rows and (read := _end(cls, chain, classes)) in number:
                ports = rows.get((read, chain.attribute), -1), rows[cls.name, name]
                dependencies.append(Arrow(number[read], own, rows=ports, colour=BLUE))
    dependencies = list(dict.fromkeys(dependencies))
    if crowded := len(dependencies) > MAX_DEPENDENCIES:
        dependencies = []
    arrows = [arrow for arrow in structure + dependencies if arrow.start != arrow.end]

    cards = [_card(cls, list(members[cls.name].values()), counts.get(cls.name, 0)) for cls in chosen]
    title = counted(len(classes), "class", "classes")
    if len(chosen) < len(classes):
        title = f"{len(chosen)} of {title}: those with most instances, and what they refer to"
    strokes = {arrow.stroke for arrow in arrows}
    legend = {
        "solid": "Blue: influences.",
        "dashed": "Dashed: a slot.",
        "hollow": "Hollow: extends or implements.",
    }
    remarks = [text for stroke, text in legend.items() if stroke in strokes]
    remarks += ["The dependencies are too many to draw."] * crowded
    return Picture(draw(title, "   ".join(remarks), [Section("", cards, arrows)]))


def _chosen(classes: Mapping[str, Class], counts: Mapping[str, int]) -> list[Class]:
    names = [
        name
        for cls in sorted(classes.values(), key=lambda cls: -counts.get(cls.name, 0))
        for name in (cls.name, *_bases(cls, classes), *(slot.target for slot in cls.slots))
    ]
    kept = set(list(dict.fromkeys(names))[:MAX_CLASSES])
    return [cls for name, cls in classes.items() if name in kept]


def _bases(cls: Class, classes: Mapping[str, Class]) -> list[str]:
    """Return what a class extends or implements directly."""
    inherited = {name for ancestor in cls.ancestors for name in classes[ancestor].ancestors}
    return [name for name in cls.ancestors if name not in inherited]


def _members(snapshot: Snapshot, cls: Class, classes: Mapping[str, Class]) -> dict[str, Line]:
    """Return a line for each member that the class does not just inherit."""
    catalog, parent = snapshot.catalog, classes[cls.parent] if cls.parent else Class("", ())
    lines = {slot.name: _slot_type(slot) for slot in cls.slots if slot not in parent.slots}
    for attribute in cls.attributes:
        if catalog.attribute_declarer[catalog.attributes[cls.name][attribute.name]] == cls.name:
            lines[attribute.name] = _summary(attribute)
    inherited = {(factor.name, factor.scope) for factor in parent.factors}
    for factor in cls.factors:
        if (factor.name, factor.scope) not in inherited:
            lines[factor.name] = f"factor on {', '.join(map(str, factor.scope))}"
    lines |= {
        each.name: f"param = {each.default:g}" for each in cls.parameters if each not in parent.parameters
    }
    return {name: Line(clipped(name, 24), clipped(note, 48)) for name, note in lines.items()}


def _slot_type(slot: Slot) -> str:
    return f"{slot.target}{'[]' * slot.multiple}{f' inverse {slot.inverse}' if slot.inverse else ''}"


def _summary(attribute: Attribute) -> str:
    kind = "static " * attribute.static + attribute.type.rpartition(".")[2]
    if not attribute.definitions or not (first := attribute.definitions[0]).parents:
        return kind
    return f"{kind} {first.summary()}"


def _chains(cls: Class) -> Iterator[tuple[str, Chain]]:
    for attribute in cls.attributes:
        for definition in (*attribute.definitions, *attribute.initially):
            yield from ((attribute.name, chain) for chain in definition.parents if chain.slots)


def _end(cls: Class, chain: Chain, classes: Mapping[str, Class]) -> str:
    for name in chain.slots:
        cls = classes[next(slot.target for slot in cls.slots if slot.name == name)]
    return cls.name


def _card(cls: Class, lines: list[Line], instances: int) -> Card:
    return Card(
        clipped(cls.name),
        lines[:MAX_LINES],
        "interface" if cls.interface else counted(instances, "instance"),
        f"and {len(lines) - MAX_LINES:,} more" if len(lines) > MAX_LINES else "",
        (GREEN, PALE_GREEN) if cls.interface else (BLUE, PALE_BLUE),
    )
