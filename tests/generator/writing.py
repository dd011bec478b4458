"""A model and its findings, written as a user would bring them: O3PRM, rules, and CSV files."""

import csv
import math
import random
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from tests.generator.programs import program_text
from tests.oracle.description import BOOLEAN, DERIVED, Aggregate, Chosen, Decision, Measured, Noisy, Scored


def write_model(model, folder, shuffle=False):
    """Write `model` into a new folder, and return that."""
    write_instances(model, [] if model.is_system else model.instances, folder, shuffle)
    parts = [type_text(type_) for type_ in model.types if type_ != BOOLEAN]
    parts += [class_text(model, class_) for class_ in model.classes]
    if model.is_system:
        statements = [line for instance in model.instances for line in system_statements(instance)]
        parts.append(block("system model", shuffled(statements) if shuffle else statements))
    (folder / "model.o3prm").write_text("\n".join(parts))
    if model.strata:
        (folder / "rules.dl").write_text(program_text(model.strata) + "".join(choice_texts(model)))
    return folder


def choice_texts(model):
    for class_ in model.classes:
        for name, definition in class_.definitions.items():
            if isinstance(definition, Chosen):
                yield f"{definition[0].rules[0].probs[1]}::{class_.name}.{name}(X) :- {class_.name}(X).\n"


def write_instances(model, instances, folder, shuffle=False):
    """Write a table for each class and each multiple slot of some instances into a new folder."""
    folder.mkdir()
    for stem, rows in tables(model, instances):
        write_csv(folder / f"{stem}.csv", shuffled(rows) if shuffle else rows)
    return folder


def write_change(instance, name, step, folder):
    """Write the rows that give a slot or a parameter its value from one step on into a new folder."""
    folder.mkdir()
    is_slot = name in instance.links
    rows = dated_link_rows(instance, name) if is_slot else dated_rows(instance)
    stem = f"{instance.of.name}.{name}" if is_slot else instance.of.name
    write_csv(folder / f"{stem}.csv", [row for row in rows if name in row and row["time"] == step])
    return folder


def shuffled(items):
    return random.Random(0).sample(items, len(items))


def write_csv(path, rows):
    """Write dictionaries that all have the same keys."""
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def written_slots(class_):
    return {name: slot for name, slot in class_.all("slots").items() if not slot.inverse}


def tables(model, instances):
    for class_ in dict.fromkeys(instance.of for instance in instances):
        members = [instance for instance in instances if instance.of is class_]
        rows = [instance_row(model, member) for member in members]
        yield class_.name, with_times(rows, [row for member in members for row in dated_rows(member)])
        for name, slot in written_slots(class_).items():
            if any(name in member.candidates for member in members):
                yield (
                    f"{class_.name}.{name}",
                    [row for member in members for row in candidate_rows(member, name)],
                )
            elif slot.multiple:
                rows = [row for member in members for row in link_rows(member, name)]
                dated = [row for member in members for row in dated_link_rows(member, name)]
                yield f"{class_.name}.{name}", with_times(rows, dated)


def with_times(rows, dated):
    """Return rows without a time and rows with one, all with the same keys."""
    blanks = dict.fromkeys([*rows[0], "time"], "")
    return [blanks | row for row in (*rows, *dated)] if dated else rows


def dated_rows(instance):
    """Yield a row for each change of a single slot or a parameter."""
    for name, changes in instance.changes.items():
        if name in instance.of.all("defaults"):
            for step, value in changes.items():
                yield {"id": instance.id, "time": step, name: "-" if value is None else value}
        elif not instance.of.all("slots")[name].multiple:
            yield from dated_link_rows(instance, name)


def dated_link_rows(instance, slot):
    for step, targets in instance.changes.get(slot, {}).items():
        for cell in target_cells(instance, slot, targets):
            yield {"id": instance.id, "time": step, slot: cell or "-"}


def instance_row(model, instance):
    class_, life = instance.of, instance.life
    row = {"id": instance.id} | instance.properties
    row |= {
        name: "" if name in instance.candidates else target_cells(instance, name)[0]
        for name, s in written_slots(class_).items()
        if not s.multiple
    }
    row |= {name: instance.parameters.get(name, "") for name in class_.all("defaults")}
    if model.is_temporal:
        row |= {"first_step": life.first or "", "last_step": "" if life.last == math.inf else life.last}
    return row


def candidate_rows(instance, slot):
    """A link that is certain has no probability."""
    candidates = instance.candidates.get(slot, {})
    is_whole = candidates and not instance.of.all("slots")[slot].multiple
    certain = [] if is_whole else [one for one in instance.links[slot] if one not in candidates]
    cells = target_cells(instance, slot, [*candidates, *certain])
    probs = [*candidates.values(), *[""] * len(cells)]
    return [
        {"id": instance.id, slot: cell, "probability": prob} for cell, prob in zip(cells, probs, strict=False)
    ]


def link_rows(instance, slot):
    return [{"id": instance.id, slot: cell} for cell in target_cells(instance, slot)]


def target_cells(instance, slot, targets=None):
    """Return bare ids, or `Class[id]` in a slot for an interface. An empty slot has one empty cell."""
    qualified = instance.of.all("slots")[slot].target.is_interface
    targets = instance.links[slot] if targets is None else targets
    return [f"{to.of.name}[{to.id}]" if qualified else to.id for to in targets] or [""]


def system_statements(instance):
    settings = ", ".join(f"{name}={value}" for name, value in instance.parameters.items())
    yield f"{instance.of.name} {instance.id}" + (f"({settings})" if settings else "")
    for name, slot in written_slots(instance.of).items():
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


def class_text(model, class_):
    if class_.is_interface:
        return block(f"interface {class_.name}", [f"{t.name} {name}" for name, t in class_.types.items()])
    head = f"class {class_.name}"
    head += f" extends {class_.base.name}" if class_.base else ""
    head += f" implements {class_.interface.name}" if class_.interface else ""
    return block(head, member_texts(model, class_))


def member_texts(model, class_):
    for name, slot in class_.slots.items():
        inverse = f" inverse {slot.inverse}" if slot.inverse else ""
        yield f"{slot.target.name}{'[]' if slot.multiple else ''} {name}{inverse}"
    for name, value in class_.defaults.items():
        yield f"param {'int' if isinstance(value, int) else 'real'} {name} default {value}"
    for name, type_ in class_.types.items():
        definition, first = class_.definitions[name], class_.initially.get(name)
        text = f"{type_.name} {name} {definition_text(definition)}".rstrip()
        if isinstance(definition, Measured):
            text = measured_text(name, definition)
        text = f"decision {text}" if isinstance(definition, Decision) else text
        text = f"static {text}" if name in model.static else text
        yield f"{text}\n    initially {table_text(first)}" if first else text
    for name, factor in class_.factors.items():
        yield f"factor {name} on {parents_text(factor.scope)} {raw_text(factor.numbers)}"
    for name, utility in class_.utilities.items():
        yield f"utility {name} dependson {parents_text(utility.scope)} {raw_text(utility.numbers)}"


def measured_text(name, measured):
    """An interval attribute is read by its states only with a cast."""
    parents = [replace(each, cast=each.cast or bool(each.type.bounds)) for each in measured[0].parents]
    call = f"{measured.family}({parents_text(parents)}) {raw_text(np.transpose(measured.rows))}"
    return f"{'real' if measured.family == 'normal' else 'int'} {name} = {call}"


def raw_text(numbers):
    return f"{{ {numbers.ravel().tolist()} }}"


def definition_text(definition):
    match definition:
        case Aggregate(function, inputs, label):
            text = f"[{parents_text(inputs)}]" if len(inputs) > 1 else parents_text(inputs)
            arguments = [label, text] if function == "atleast" else [text, label]
            return f"= {function}({', '.join(str(each) for each in arguments if each is not None)})"
        case Noisy("noisy_or", causes, leak):
            texts = [f"{parents_text([cause])}: {rows[1, 1]}" for cause, rows in causes.items()]
            return f"= noisy_or([{', '.join(texts)}], {leak[1]})"
        case Noisy(function, causes, leak):
            texts = [
                f"{parents_text([cause])} {raw_text(np.transpose(rows))}" for cause, rows in causes.items()
            ]
            return f"= {function}([{', '.join(texts)}], {leak.tolist()})"
        case [Scored() as scored]:
            return scored_text(scored)
        case Chosen():
            return ""
        case Decision(parents):
            return f"dependson {parents_text(parents)}" if parents else ""
    return "" if definition == DERIVED else "\n    otherwise ".join(map(table_text, definition))


def scored_text(scored):
    """A parent with intervals needs a cast, or it would be read as a number."""
    inputs = parents_text([replace(one, cast=one.cast or bool(one.type.bounds)) for one in scored.parents])
    lines = {"*": scored.base}
    for parent, effects in zip(scored.parents, scored.levels, strict=True):
        name = ".".join([*parent.chain, parent.attribute])
        levels = parent.type.values if parent.type.bounds else parent.type.labels
        lines |= {f"{name} = {level}": effect for level, effect in zip(levels, effects, strict=True)}
    if scored.slope:
        inputs += ", n, p"
        lines |= {"n": scored.slope} | {f"p = {at}": effect for at, effect in scored.curve.items()}
    effects = " ".join(f"{head}: {', '.join(map(str, effect))};" for head, effect in lines.items())
    return f"= {scored.link}({inputs}) {{ {effects} }}"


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


def finding_texts(findings, labels):
    return [finding_text(name, likelihoods, labels[name]) for name, likelihoods in findings.items()]


def finding_text(name, likelihoods, labels):
    if set(likelihoods) <= {0, 1}:
        return f"{name}={'|'.join(label for label, one in zip(labels, likelihoods, strict=True) if one)}"
    return f"{name}~{','.join(map(str, likelihoods))}"


def write_findings(findings, labels, folder, as_text=()):
    """Return what to observe: each class's plain readings as a table in a new folder, the rest as text."""
    folder.mkdir()
    readings, others = defaultdict(lambda: defaultdict(dict)), []
    for text in finding_texts(findings, labels):
        plain = re.fullmatch(r"(\w+)\[(\w+)\]\.(\w+)(?:@(\d+))?=(\w+)", text)
        if plain and text.partition("=")[0] not in as_text:
            class_, id_, attribute, time, label = plain.groups()
            readings[class_][id_, time] |= {"id": id_, attribute: label} | ({"time": time} if time else {})
        else:
            others.append(text)
    for class_, rows in readings.items():
        blanks = {column: "" for row in rows.values() for column in row}
        write_csv(folder / f"{class_}.csv", [blanks | row for row in rows.values()])
    return [*sorted(folder.iterdir()), *others]
