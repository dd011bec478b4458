"""A temporal model and its findings, written as a user would bring them."""

import math
import re
from collections import defaultdict
from dataclasses import replace

from tests.oracle.description import BOOLEAN, Aggregate
from tests.oracle.temporal.description import NoisyOr
from tests.oracle.writing import (
    block,
    definition_text,
    member_texts,
    parents_text,
    table_text,
    tables,
    type_text,
    write_csv,
)


def write_temporal_model(model, folder):
    write_instances(model, model.instances, folder)
    parts = [type_text(type_) for type_ in model.types if type_ != BOOLEAN]
    parts += [block(f"class {class_.name}", members(class_)) for class_ in model.classes]
    (folder / "model.o3prm").write_text("\n".join(parts))
    return folder


def write_instances(model, instances, folder):
    """Write the links, parameters and lives of some instances into a new folder, and return it."""
    folder.mkdir()
    by_name = {(instance.of.name, instance.id): instance for instance in instances}
    for stem, rows in tables(replace(model, instances=instances), findings={}):
        is_links = "." in stem
        rows = rows if is_links else [with_life(row, by_name[stem, row["id"]]) for row in rows]
        write_csv(folder / f"{stem}.csv", rows)
    return folder


def with_life(row, instance):
    life = instance.life
    row = {column: cell for column, cell in row.items() if column not in instance.of.types}
    return row | {"first_step": life.first or "", "last_step": "" if life.last == math.inf else life.last}


def members(class_):
    yield from member_texts(replace(class_, types={}))  # the slots and parameters
    for name, type_ in class_.types.items():
        head = f"{'static ' if name in class_.static else ''}{type_.name} {name}"
        yield f"{head} {body(class_.definitions[name], class_.initially.get(name))}".rstrip()
    for number, factor in enumerate(class_.factors):
        yield f"factor f{number} on {parents_text(factor.scope)} {{ {factor.weights.ravel().tolist()} }}"


def body(definition, initially):
    if isinstance(definition, NoisyOr):
        causes = [f"{parents_text([cause])}: {strength}" for cause, strength in definition.strengths.items()]
        return f"= noisy_or([{', '.join(causes)}], {definition.leak})"
    if isinstance(definition, Aggregate) or not initially:
        return definition_text(definition)
    return f"{definition_text(definition)}\n    initially {table_text(initially)}"


def finding_texts(findings, labels):
    return [finding_text(name, likelihoods, labels[name]) for name, likelihoods in findings.items()]


def finding_text(name, likelihoods, labels):
    if set(likelihoods) <= {0, 1}:
        return f"{name}={'|'.join(label for label, one in zip(labels, likelihoods, strict=True) if one)}"
    return f"{name}~{','.join(map(str, likelihoods))}"


def write_findings(findings, labels, folder):
    """Return what to observe: each class's plain readings as a table in a new folder, the rest as text."""
    folder.mkdir()
    readings, others = defaultdict(lambda: defaultdict(dict)), []
    for text in finding_texts(findings, labels):
        if plain := re.fullmatch(r"(\w+)\[(\w+)\]\.(\w+)@(\d+)=(\w+)", text):
            class_, id_, attribute, time, label = plain.groups()
            readings[class_][id_, time] |= {"id": id_, "time": time, attribute: label}
        else:
            others.append(text)
    for class_, rows in readings.items():
        blanks = {column: "" for row in rows.values() for column in row}
        write_csv(folder / f"{class_}.csv", [blanks | row for row in rows.values()])
    return [*sorted(folder.iterdir()), *others]
