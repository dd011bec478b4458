"""The class diagram: members, inheritance, slots, and what reads what."""

from collections.abc import Iterator, Mapping

from prmkb.model.records import Attribute, Chain, Class, Parameter, Slot
from prmkb.plotting.diagram import AT_TITLE, Arrow, Card, Line, Section, abridged, draw
from prmkb.results.picture import Picture
from prmkb.results.style import BLUE, GREEN, MUTED, PALE_BLUE, PALE_GREEN, clipped, counted
from prmkb.store.catalog.stored_model import stored_model
from prmkb.store.snapshot import Snapshot

MAX_CLASSES, MAX_LINES, MAX_DEPENDENCIES = 20, 12, 60


def class_diagram(snapshot: Snapshot) -> Picture:
    classes = stored_model(snapshot).classes
    counts = dict(snapshot.database.run("plot/instance_counts"))
    chosen = _chosen(classes, counts)
    members = {cls.name: _members(snapshot, cls, classes) for cls in chosen}
    structure, dependencies = _arrows(chosen, classes, members)
    is_crowded = len(dependencies) > MAX_DEPENDENCIES
    arrows = structure if is_crowded else structure + dependencies
    arrows = [arrow for arrow in arrows if arrow.start != arrow.end]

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
    if is_crowded:
        remarks.append("The dependencies are too many to draw.")
    return Picture(draw(title, "   ".join(remarks), [Section("", cards, arrows)]))


def _arrows(
    chosen: list[Class], classes: Mapping[str, Class], members: Mapping[str, Mapping[str, Line]]
) -> tuple[list[Arrow], list[Arrow]]:
    """Return the arrows for inheritance and slots, and those for what attributes read through slots."""
    card = {cls.name: number for number, cls in enumerate(chosen)}
    rows = {(cls, name): row for cls in members for row, name in enumerate(list(members[cls])[:MAX_LINES])}
    structure, dependencies = [], []
    for cls in chosen:
        own = card[cls.name]
        for base in _bases(cls, classes):
            if base in card:
                ports = AT_TITLE, AT_TITLE
                structure.append(Arrow(card[base], own, "hollow", backwards=True, rows=ports, colour=MUTED))
        for slot in cls.slots:
            if (cls.name, slot.name) in rows and slot.target in card and not slot.inverse:
                ports = AT_TITLE, rows[cls.name, slot.name]
                structure.append(Arrow(card[slot.target], own, "dashed", backwards=True, rows=ports))
        for name, chain in _chains(cls):
            read = _end(cls, chain, classes)
            if (cls.name, name) in rows and read in card:
                ports = rows.get((read, chain.attribute), AT_TITLE), rows[cls.name, name]
                dependencies.append(Arrow(card[read], own, rows=ports, colour=BLUE))
    return structure, list(dict.fromkeys(dependencies))


def _chosen(classes: Mapping[str, Class], counts: Mapping[str, int]) -> list[Class]:
    """Return the classes to draw: those with most instances, and what they refer to."""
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
    is_own = (catalog.attribute_class == cls.name) & (catalog.attribute_declarer == cls.name)
    declared = set(catalog.attribute_name[is_own])
    lines |= {each.name: _summary(each) for each in cls.attributes if each.name in declared}
    inherited = {(factor.name, factor.scope) for factor in parent.factors}
    for factor in cls.factors:
        if (factor.name, factor.scope) not in inherited:
            lines[factor.name] = f"factor on {', '.join(map(str, factor.scope))}"
    lines |= {each.name: _parameter(each) for each in cls.parameters if each not in parent.parameters}
    return {name: Line(clipped(name, 24), clipped(note, 48)) for name, note in lines.items()}


def _parameter(parameter: Parameter) -> str:
    if parameter.aggregate:
        return f"param = {parameter.aggregate.text()}"
    return "param" if parameter.default is None else f"param = {parameter.default:g}"


def _slot_type(slot: Slot) -> str:
    kind = f"{slot.target}[]" if slot.multiple else slot.target
    return f"{kind} inverse {slot.inverse}" if slot.inverse else kind


def _summary(attribute: Attribute) -> str:
    words = ["static"] if attribute.static else []
    if attribute.decision:
        words.append("decision")
    words.append(attribute.number_keyword or attribute.type.rpartition(".")[2].strip("()"))
    if attribute.additive:
        words.append(attribute.additive.summary())
    elif attribute.definitions and attribute.definitions[0].parents:
        words.append(attribute.definitions[0].summary())
    return " ".join(words)


def _chains(cls: Class) -> Iterator[tuple[str, Chain]]:
    """Yield each parent that is reached through a slot, after the name of the attribute that reads it."""
    for attribute in cls.attributes:
        for definition in (*attribute.definitions, *attribute.initially):
            yield from ((attribute.name, chain) for chain in definition.parents if chain.slots)


def _end(cls: Class, chain: Chain, classes: Mapping[str, Class]) -> str:
    """Return the class that the slots of a chain lead to."""
    for name in chain.slots:
        cls = classes[next(slot.target for slot in cls.slots if slot.name == name)]
    return cls.name


def _card(cls: Class, lines: list[Line], instances: int) -> Card:
    shown, footer = abridged(lines, MAX_LINES)
    if cls.interface:
        return Card(clipped(cls.name), shown, tag="interface", footer=footer, colours=(GREEN, PALE_GREEN))
    tag = counted(instances, "instance")
    return Card(clipped(cls.name), shown, tag=tag, footer=footer, colours=(BLUE, PALE_BLUE))
