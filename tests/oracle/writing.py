"""A model written out as a user would bring it: O3PRM text, and a CSV for each class and multiple slot."""

import csv
import random

from tests.oracle.description import BOOLEAN, Aggregate


def write_model(model, folder, findings, shuffle=False):
    """Write `model` into `folder`. Tables hold `findings` too; a system has no place for them."""
    arrange = shuffled if shuffle else list
    parts = [type_text(type_) for type_ in model.types if type_ != BOOLEAN]
    parts += map(class_text, model.classes)
    if model.is_system:
        statements = [line for instance in model.instances for line in system_statements(instance)]
        parts.append(block("system model", arrange(statements)))
    else:
        for stem, rows in tables(model, findings):
            write_csv(folder / f"{stem}.csv", arrange(rows))
    (folder / "model.o3prm").write_text("\n".join(parts))


def shuffled(items):
    return random.Random(0).sample(items, len(items))


def write_csv(path, rows):
    """Write dictionaries that all have the same keys."""
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def tables(model, findings):
    """Yield (file stem, rows) for the classes that have instances, and for their multiple slots."""
    for class_ in dict.fromkeys(instance.of for instance in model.instances):
        members = [instance for instance in model.instances if instance.of is class_]
        yield class_.name, [instance_row(model, member, findings) for member in members]
        for name, slot in class_.all("slots").items():
            if slot.multiple:
                yield f"{class_.name}.{name}", [row for member in members for row in link_rows(member, name)]


def instance_row(model, instance, findings):
    class_ = instance.of
    singles = [name for name, slot in class_.all("slots").items() if not slot.multiple]
    return (
        {"id": instance.id}
        | {name: target_cells(instance, name)[0] for name in singles}
        | {name: instance.parameters.get(name, "") for name in class_.all("defaults")}
        | {name: findings.get(model.name(instance, name), "") for name in class_.all("types")}
    )


def link_rows(instance, slot):
    return [{"id": instance.id, slot: cell} for cell in target_cells(instance, slot)]


def target_cells(instance, slot):
    """Return bare ids, or `Class[id]` in a slot for an interface. An empty slot has one empty cell."""
    qualified = instance.of.all("slots")[slot].target.is_interface
    return [f"{to.of.name}[{to.id}]" if qualified else to.id for to in instance.links[slot]] or [""]


def system_statements(instance):
    settings = ", ".join(f"{name}={value}" for name, value in instance.parameters.items())
    yield f"{instance.of.name} {instance.id}" + (f"({settings})" if settings else "")
    for name, slot in instance.of.all("slots").items():
        for target in instance.links[name]:
            yield f"{instance.id}.{name} {'+=' if slot.multiple else '='} {target.id}"


def block(head, statements):
    return "".join([f"{head} {{\n", *(f"  {statement};\n" for statement in statements), "}\n"])


def type_text(type_):
    if type_.parent:
        pairs = zip(type_.labels, type_.upward, strict=True)
        mapping = ", ".join(f"{label}: {type_.parent.labels[position]}" for label, position in pairs)
        return f"type {type_.name} extends {type_.parent.name} ({mapping});"
    if type_.bounds:
        return f"type {type_.name} real{type_.bounds};"
    if type_.values:
        return f"type {type_.name} int({type_.values[0]}, {type_.values[-1]});"
    return f"type {type_.name} labels({', '.join(type_.labels)});"


def class_text(class_):
    if class_.is_interface:
        return block(f"interface {class_.name}", [f"{t.name} {name}" for name, t in class_.types.items()])
    head = f"class {class_.name}"
    head += f" extends {class_.base.name}" if class_.base else ""
    head += f" implements {class_.interface.name}" if class_.interface else ""
    return block(head, member_texts(class_))


def member_texts(class_):
    for name, slot in class_.slots.items():
        yield f"{slot.target.name}{'[]' if slot.multiple else ''} {name}"
    for name, value in class_.defaults.items():
        yield f"param {'int' if isinstance(value, int) else 'real'} {name} default {value}"
    for name, type_ in class_.types.items():
        yield f"{type_.name} {name} {definition_text(class_.definitions[name])}"


def definition_text(definition):
    if not isinstance(definition, Aggregate):
        return "\n    otherwise ".join(map(table_text, definition))
    inputs = parents_text(definition.inputs)
    inputs = f"[{inputs}]" if len(definition.inputs) > 1 else inputs
    return f"= {definition.function}({inputs}{f', {definition.label}' if definition.label else ''})"


def parents_text(parents):
    return ", ".join(
        ".".join([*parent.chain, (f"({parent.type.name})" if parent.cast else "") + parent.attribute])
        for parent in parents
    )


def table_text(table):
    head = f"dependson {parents_text(table.parents)} " if table.parents else ""
    if table.raw:
        by_own_state = zip(*map(cell_texts, table.rules), strict=True)
        return f"{head}{{ [{', '.join(cell for cells in by_own_state for cell in cells)}] }}"
    rules = [f"{', '.join(rule.labels)}: {', '.join(cell_texts(rule))};" for rule in table.rules]
    return f"{head}{{ {' '.join(rules)} }}"


def cell_texts(rule):
    if rule.formula is None:
        return list(map(str, rule.probs))
    pairs = zip(rule.probs, rule.other_probs, strict=True)
    return [f'"(1 - ({rule.formula})) * {first} + ({rule.formula}) * {second}"' for first, second in pairs]
