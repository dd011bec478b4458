"""A flat network as a relational model, so that variables with equal CPTs can share work.

This is how Torti, Gonzales and Wuillemin treat the Pigs network in section 6.2 of "Speeding-up structured
probabilistic inference using pattern mining": a class for each distinct CPT, an instance for each variable.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.errors import PrmkbError
from prmkb.model.influence_diagrams import kind_of
from prmkb.model.kinds import rewritten
from prmkb.model.records import FAULT_TREE, Attribute, Chain, Class, Columns, Model, Slot, System, Table, Type
from prmkb.model.types import ancestors

VALUE = "value"
"""The one attribute of every lifted class."""

_HINT = "only a flat network can be lifted: one class, with a table for each attribute. Load this as it is."


def lift(model: Model) -> Model:
    """Return a model with the same distribution, in which the variable `x` is `x.value`.

    Variables share a class (`Cpt1`, ...) if they have the same labels, the same labels for each parent in
    order, and the same probabilities. Its slots `parent1`, ... point to an interface (`Node1`, ...) for
    each distinct list of labels. Parameters keep their defaults.
    """
    model = rewritten(model)
    network = _flat_network(model)
    variables = {attribute.name: attribute for attribute in network.attributes}
    interfaces = _interfaces(model.types, variables)
    class_stem = _free_stem("Cpt", variables)

    classes: dict[tuple[tuple[str, ...], bytes], Class] = {}
    class_of, parents_of = {}, {}
    for name, attribute in variables.items():
        table = _only_table(attribute)
        parents_of[name] = [chain.attribute for chain in table.parents]
        probs = _without_casts(model.types, table, [variables[parent].type for parent in parents_of[name]])
        own, *given = family = [interfaces[member] for member in (name, *parents_of[name])]
        # Adding zero makes -0.0 equal to 0.0 as bytes.
        key = (tuple(interface.name for interface in family), (probs + 0.0).tobytes())
        if key not in classes:
            classes[key] = _class(f"{class_stem}{len(classes) + 1}", attribute, own, given, probs)
        class_of[name] = classes[key].name

    kinds = [model.types[interface.attributes[0].type] for interface in interfaces.values()]
    return Model(
        {kind.name: replace(kind, parent=None, parent_states=()) for kind in kinds},
        {cls.name: cls for cls in (*interfaces.values(), *classes.values())},
        _system(network, class_of, parents_of),
        display_names=model.display_names,
        findings=model.findings,
    )


def _flat_network(model: Model) -> Class:
    if model.system is not None:
        raise PrmkbError(f"cannot lift a model with a system, {model.system.name}", hint=_HINT)
    if len(model.classes.keys() - {FAULT_TREE}) != 1 or model.plain_class is None:
        raise PrmkbError("cannot lift a model that is not a single plain class", hint=_HINT)
    network = model.classes[model.plain_class]
    faults = {
        "has slots": network.slots,
        "has undirected factors": network.factors,
        "is an influence diagram": any(kind_of(each) != "chance" for each in network.attributes),
        "has effects of numbers": any(each.additive and each.additive.fixed for each in network.attributes),
        "is temporal": model.temporal,
        "has no attributes": not network.attributes,
    }
    for fault, present in faults.items():
        if present:
            raise PrmkbError(f"cannot lift {network.name}, as it {fault}", hint=_HINT)
    return network


def _only_table(attribute: Attribute) -> Table:
    match attribute.definitions:
        case (Table(unknown=True),):
            message = f"cannot lift {attribute.name}, as its table is still to be learned"
            raise PrmkbError(message, attribute.place, "load it as it is, run `fit`, and lift an export.")
        case (Table() as table,) if not attribute.initially:
            return table
    message = f"cannot lift {attribute.name}, as it is not defined by a single table"
    raise PrmkbError(message, attribute.place, _HINT)


def _free_stem(stem: str, names: Collection[str]) -> str:
    """Return a stem for numbered classes, none of which is named like a variable."""
    while any(re.fullmatch(rf"{stem}\d+", name) for name in names):
        stem += "_"
    return stem


def _interfaces(types: Mapping[str, Type], variables: Mapping[str, Attribute]) -> dict[str, Class]:
    """Return the interface of each variable. Its type is the first that has those labels and bins."""
    stem = _free_stem("Node", variables)
    by_states: dict[object, Class] = {}
    interfaces = {}
    for name, attribute in variables.items():
        kind = types[attribute.type]
        if (states := (kind.labels, kind.intervals, kind.display_labels)) not in by_states:
            value = Attribute(VALUE, attribute.type, (), attribute.place)
            by_states[states] = Class(f"{stem}{len(by_states) + 1}", (value,), interface=True)
        interfaces[name] = by_states[states]
    return interfaces


def _without_casts(types: Mapping[str, Type], table: Table, parent_types: Sequence[str]) -> Floats:
    """Return the table with rows for the parents' own states, where it reads them as an ancestor type."""
    probs = table.probs.reshape(*(len(types[chain.type].labels) for chain in table.parents), -1)
    for axis, (chain, own_type) in enumerate(zip(table.parents, parent_types, strict=True)):
        if chain.type != own_type:
            probs = probs.take(dict(ancestors(types, own_type))[chain.type], axis)
    return probs.reshape(-1, probs.shape[-1])


def _slot_name(position: int) -> str:
    return f"parent{position + 1}"


def _class(name: str, first: Attribute, own: Class, given: Sequence[Class], probs: Floats) -> Class:
    slots = {Slot(_slot_name(k), parent.name, multiple=False): parent for k, parent in enumerate(given)}
    chains = tuple(Chain((slot.name,), VALUE, parent.attributes[0].type) for slot, parent in slots.items())
    value = Attribute(VALUE, own.attributes[0].type, (Table(chains, probs),), first.place)
    return Class(name, (value,), tuple(slots), ancestors=(own.name,))


def _system(network: Class, class_of: Mapping[str, str], parents_of: Mapping[str, list[str]]) -> System:
    lines = {attribute.name: attribute.place.line or 0 for attribute in network.attributes}
    instances = [(class_of[name], name, line) for name, line in lines.items()]
    links = [
        (class_of[name], name, _slot_name(position), class_of[parent], parent, line)
        for name, line in lines.items()
        for position, parent in enumerate(parents_of[name])
    ]
    return System(
        network.name,
        network.attributes[0].place.path,
        _columns(instances, "class", "id"),
        _columns(links, "class", "id", "slot", "target_class", "target_id"),
        {**_columns([], "class", "id", "name"), "value": np.zeros(0)},
    )


def _columns(rows: Sequence[tuple[str | int, ...]], *texts: str) -> Columns:
    """Turn rows of texts, each followed by its line, into columns."""
    *columns, lines = np.array(rows, object).reshape(-1, len(texts) + 1).T.copy()
    return {**dict(zip(texts, columns, strict=True)), "line": lines.astype(np.int64)}
