"""Complete classes: each attribute with its own definitions, or with those that it inherits."""

from dataclasses import replace

from prmkb.errors import warn
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.aggregates import read_aggregate
from prmkb.formats.o3prm.parameters import Setting, evaluated_at
from prmkb.formats.o3prm.problems import gather, parents_first
from prmkb.formats.o3prm.scope import Scope
from prmkb.formats.o3prm.signatures import Signature, Signatures
from prmkb.formats.o3prm.tables import TableReader
from prmkb.model import limits
from prmkb.model.records import Aggregate, Attribute, Class, Parameter, Slot, Table


def read_classes(signatures: Signatures) -> dict[str, Class]:
    """Return every class and interface, in order of declaration."""
    definer = Definer(signatures)
    owners = signatures.by_name.values()
    own_attributes = gather(definer.define_all, owners)
    classes: dict[str, Class] = {}
    for owner, own in zip(owners, own_attributes, strict=True):
        attributes = _inherit(classes[owner.parent], owner, own) if owner.parent else own
        _check_acyclic(owner, attributes)
        classes[owner.name] = Class(
            owner.name,
            tuple(attributes.values()),
            owner.all(Slot),
            owner.all(Parameter),
            owner.declaration.interface,
            owner.parent,
            owner.ancestors,
        )
    return {name: classes[name] for name in signatures.names.declarations}


class Definer:
    """Reads the definitions that classes write themselves, and keeps count of their cells."""

    def __init__(self, signatures: Signatures) -> None:
        self._signatures = signatures
        self._cells = 0

    def define_all(self, owner: Signature) -> dict[str, Attribute]:
        scope = Scope(self._signatures, owner)
        members = [
            each for each in owner.declaration.members if isinstance(owner.members[each.name], Attribute)
        ]
        return {each.name: each for each in gather(lambda written: self._define(written, scope), members)}

    def _define(self, written: syntax.Member, scope: Scope) -> Attribute:
        attribute = scope.owner.get(Attribute, written.name, written.place)
        if isinstance(written, syntax.Aggregate):
            return replace(attribute, definitions=(read_aggregate(written, attribute, scope),))
        if not isinstance(written, syntax.Attribute):
            return attribute
        tables = tuple(self._table(table, attribute, scope) for table in written.tables)
        for table, following in zip(tables, written.tables[1:], strict=False):
            if not any(parent.slots for parent in table.parents):
                message = f"this 'otherwise' table of {scope.owner.name}.{attribute.name} never applies"
                warn(message, following.place, "the table before it follows no slot that could be unset.")
        return replace(attribute, definitions=tables)

    def _table(self, written: syntax.Table, attribute: Attribute, scope: Scope) -> Table:
        reader = TableReader(written, attribute, scope)
        limits.CELLS.check(self._cells + reader.cells, f"with {reader.name}, the model", written.place)
        self._cells += reader.cells
        return reader.read()


def _inherit(parent: Class, owner: Signature, own: dict[str, Attribute]) -> dict[str, Attribute]:
    """Return the parent's attributes at the defaults of `owner`, overloaded and extended by `own`."""
    attributes = {attribute.name: attribute for attribute in parent.attributes}
    if any(owner.members[parameter.name] != parameter for parameter in parent.parameters):
        defaults = {parameter.name: parameter.default for parameter in owner.all(Parameter)}
        setting = Setting(owner.name, defaults, owner.declaration.place)
        attributes |= {name: _at(each, setting) for name, each in attributes.items() if name not in own}
    return attributes | own


def _at(attribute: Attribute, setting: Setting) -> Attribute:
    definitions: list[Table | Aggregate] = [
        evaluated_at(each, attribute.name, setting) if isinstance(each, Table) and each.formulas else each
        for each in attribute.definitions
    ]
    return replace(attribute, definitions=tuple(definitions))


def _check_acyclic(owner: Signature, attributes: dict[str, Attribute]) -> None:
    # Whether an `otherwise` table closes a cycle depends on the instance, so grounding checks those.
    local_parents = {
        name: [
            parent.attribute
            for first in attribute.definitions[:1]
            for parent in first.parents
            if not parent.slots
        ]
        for name, attribute in attributes.items()
    }
    parents_first(local_parents, f"the attributes of {owner.name}", lambda name: attributes[name].place)
