"""The rules for `prev`, `initially` and `static`."""

from prmkb.errors import PrmkbError
from prmkb.formats.o3prm.scope import Scope
from prmkb.model.records import Attribute


def check_time(attribute: Attribute, scope: Scope, temporal: bool) -> None:
    """Check an attribute in the class that wrote it. `temporal` is whether the model uses `prev`."""
    name, place = f"{scope.owner.name}.{attribute.name}", attribute.place
    if attribute.initially and attribute.static:
        hint = "it has one value for all time; remove 'static' or 'initially'."
        raise PrmkbError(f"{name} is static, and cannot have an 'initially' table", place, hint)
    for parent in (parent for table in attribute.initially for parent in table.parents):
        if parent.previous:
            hint = "no step precedes the first; write: dependson prev.x { ... } initially { ... };"
            raise PrmkbError(f"the 'initially' table of {name} reads {parent}", place, hint)
    if attribute.initially and not temporal:
        hint = f"remove it, or let a table read the step before: dependson prev.{attribute.name}."
        raise PrmkbError(f"{name} has an 'initially' table, but nothing reads 'prev'", place, hint)

    if not temporal:
        return
    inputs = attribute.additive.inputs if attribute.additive else ()
    for each in (part for whole in inputs for part in whole.parts):
        if each.kind == "given" and not scope.reached(each.chain, place).static:
            hint = "list it among the first inputs and without `given`, or mark it static."
            raise PrmkbError(f"{name} takes {each.chain} as given, but that changes over time", place, hint)
    for definition in attribute.definitions:
        for parent in definition.parents:
            if attribute.static and not scope.reached(parent, place).static:
                message = f"{name} is static, but depends on {parent}, which changes over time"
                raise PrmkbError(message, place, f"mark {parent.attribute} static too, or neither of them.")
            if parent.previous and not definition.reads_sets and not attribute.initially:
                hint = f"add one after its last table: dependson {parent} {{ ... }} initially {{ ... }};"
                raise PrmkbError(f"{name} reads {parent}, but has no table for the first step", place, hint)
