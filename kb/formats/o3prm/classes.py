"""Complete classes: each attribute and factor as the class defines it, or as it inherits it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from prmkb.errors import warn
from prmkb.formats.o3prm import decision_tables, noisy, syntax
from prmkb.formats.o3prm.aggregates import read_aggregate
from prmkb.formats.o3prm.calls import read_call
from prmkb.formats.o3prm.inverses import check_inverses
from prmkb.formats.o3prm.number_aggregates import check_aggregates, read_parameters
from prmkb.formats.o3prm.parameter_values import Setting, evaluated_at
from prmkb.formats.o3prm.problems import gather, parents_first
from prmkb.formats.o3prm.scope import Scope
from prmkb.formats.o3prm.signatures import Signature, Signatures
from prmkb.formats.o3prm.table_layout import Layout
from prmkb.formats.o3prm.table_numbers import read_table, read_weights
from prmkb.formats.o3prm.time_checks import check_time
from prmkb.model import limits
from prmkb.model.formulas import parameters_of
from prmkb.model.influence_diagrams import UTILITY
from prmkb.model.records import (
    Attribute,
    Class,
    Definition,
    Model,
    Parameter,
    Parfactor,
    Slot,
    Table,
)


def read_classes(signatures: Signatures) -> dict[str, Class]:
    """Return every class and interface, in order of declaration."""
    definer = Definer(signatures)
    owners = signatures.by_name.values()
    gather(lambda owner: check_inverses(owner, signatures), owners)
    classes: dict[str, Class] = {}
    written: list[tuple[Attribute, Scope]] = []
    for owner, members in zip(owners, gather(definer.define_all, owners), strict=True):
        scope = Scope(signatures, owner)
        classes[owner.name] = _complete(scope, members, classes[owner.parent] if owner.parent else None)
        written += [(each, scope) for each in members if isinstance(each, Attribute)]
    temporal = Model(signatures.types.records, classes).temporal
    check_aggregates(classes, signatures, temporal)
    gather(lambda each: check_time(*each, temporal), written)
    return {name: classes[name] for name in signatures.names.declarations}


class Definer:
    """Reads the definitions that classes write themselves, and keeps count of their cells."""

    def __init__(self, signatures: Signatures) -> None:
        self._signatures = signatures
        self._cells = 0

    def define_all(self, owner: Signature) -> list[Attribute | Parfactor]:
        scope = Scope(self._signatures, owner)
        members = [
            each
            for each in owner.declaration.members
            if isinstance(owner.members[each.name], Attribute | syntax.Factor)
        ]
        return gather(lambda written: self._define(written, scope), members)

    def _define(self, written: syntax.Member, scope: Scope) -> Attribute | Parfactor:
        name = f"{scope.owner.name}.{written.name}"
        if isinstance(written, syntax.Factor):
            layout = self._counted(Layout(written.table, name, (), scope, multiple=True))
            return Parfactor(
                written.name, layout.parents, read_weights(layout), written.place, written.table.unknown
            )

        attribute = scope.owner.get(Attribute, written.name, written.place)
        result = self._signatures.types.records[attribute.type]
        if result == UTILITY:
            decision_tables.check_utility(written, scope.owner)
        match written:
            case syntax.Attribute():
                attribute = replace(
                    attribute,
                    definitions=self._alternatives(written.tables, name, result.labels, scope),
                    initially=self._alternatives(written.initially, name, result.labels, scope),
                )
                return decision_tables.as_decision(attribute) if written.decision else attribute
            case syntax.Aggregate():
                return replace(attribute, definitions=(read_aggregate(written, attribute, scope),))
            case syntax.NoisyOr():
                return self._define(noisy.as_noisy_max(written, result, scope), scope)
            case syntax.NoisyMax():
                tables = [
                    read_table(self._counted(Layout(table, name, result.labels, scope, multiple=True)))
                    for table in noisy.draws(written, result)
                ]
                return replace(attribute, definitions=(noisy.stack(tables, written, name),))
            case syntax.Additive():
                from prmkb.formats.o3prm.additive import read_additive

                additive = read_additive(written, result, scope)
                return replace(
                    attribute,
                    definitions=additive.tables(),
                    initially=self._alternatives(written.initially, name, result.labels, scope),
                    additive=additive,
                )
            case syntax.Numeric():
                from prmkb.formats.o3prm.numeric_attributes import read_numeric

                return read_numeric(written, attribute, scope)
            case syntax.Call():
                return replace(
                    attribute,
                    definitions=(read_call(written, result, scope),),
                    initially=self._alternatives(written.initially, name, result.labels, scope),
                )
        return attribute

    def _alternatives(
        self, written: Sequence[syntax.Table], name: str, states: Sequence[str], scope: Scope
    ) -> tuple[Table, ...]:
        tables = tuple(read_table(self._counted(Layout(table, name, states, scope))) for table in written)
        for table, following in zip(tables, written[1:], strict=False):
            if not any(parent.slots for parent in table.parents):
                message = f"this 'otherwise' table of {name} never applies"
                warn(message, following.place, "the table before it follows no slot that could be unset.")
        return tables

    def _counted(self, layout: Layout) -> Layout:
        limits.CELLS.check(self._cells + layout.cells, f"with {layout.name}, the model", layout.written.place)
        self._cells += layout.cells
        return layout


def _complete(scope: Scope, members: Sequence[Attribute | Parfactor], parent: Class | None) -> Class:
    owner = scope.owner
    own = {each.name: each for each in members if isinstance(each, Attribute)}
    attributes = _inherit(parent, scope, own) if parent else own
    _check_acyclic(owner, attributes, {name: each.definitions for name, each in attributes.items()})
    if first_step := {name: each.initially for name, each in attributes.items() if each.initially}:
        later = {name: each.definitions for name, each in attributes.items()}
        _check_acyclic(owner, attributes, {**later, **first_step})
    inherited = parent.factors if parent else ()
    factors = {each.name: each for each in (*inherited, *members) if isinstance(each, Parfactor)}
    return Class(
        owner.name,
        tuple(attributes.values()),
        slots=owner.all(Slot),
        parameters=read_parameters(scope, parent),
        interface=owner.declaration.interface,
        parent=owner.parent,
        ancestors=owner.ancestors,
        factors=tuple(factors.values()),
        linked=_linked(attributes, scope),
    )


def _read_by_formulas(attributes: Mapping[str, Attribute]) -> list[str]:
    definitions = [each for attribute in attributes.values() for each in attribute.all_definitions]
    return parameters_of(formula for each in definitions for formula in each.formulas)


def _linked(attributes: Mapping[str, Attribute], scope: Scope) -> tuple[Parameter, ...]:
    names = _read_by_formulas(attributes)
    return tuple(scope.parameter(name, scope.owner.declaration.place) for name in names if "." in name)


def _inherit(parent: Class, scope: Scope, own: dict[str, Attribute]) -> dict[str, Attribute]:
    """Return the parent's attributes at the defaults of the subclass, overloaded and extended by `own`."""
    attributes = {attribute.name: attribute for attribute in parent.attributes}
    place = scope.owner.declaration.place
    read = _read_by_formulas(attributes)
    inherited = {
        each.name: each.default for each in (*parent.parameters, *parent.linked) if each.name in read
    }
    if (defaults := {name: scope.default(name, place) for name in inherited}) != inherited:
        setting = Setting(scope.owner.name, defaults, place)
        attributes |= {name: _at(each, setting) for name, each in attributes.items() if name not in own}
    return attributes | own


def _at(attribute: Attribute, setting: Setting) -> Attribute:
    definitions = tuple(evaluated_at(each, attribute.name, setting) for each in attribute.definitions)
    initially = tuple(evaluated_at(each, attribute.name, setting) for each in attribute.initially)
    return replace(attribute, definitions=definitions, initially=initially)


def _check_acyclic(
    owner: Signature, attributes: Mapping[str, Attribute], definitions: Mapping[str, Sequence[Definition]]
) -> None:
    # Whether an `otherwise` table closes a cycle depends on the instance, so grounding checks those.
    local_parents = {
        name: [
            parent.attribute
            for first in alternatives[:1]
            for parent in first.parents
            if not parent.slots and not parent.previous
        ]
        for name, alternatives in definitions.items()
    }
    parents_first(local_parents, f"the attributes of {owner.name}", lambda name: attributes[name].place)
