"""Attributes whose values are numbers: `real heat = normal(wear, load) { ok: 20, 0.5, 2; ... };`."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.errors import PrmkbError, listing
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.scope import Scope
from prmkb.formats.o3prm.table_layout import Layout
from prmkb.formats.o3prm.table_numbers import read_constants
from prmkb.model import limits
from prmkb.model.densities import placeholder, width_of
from prmkb.model.records import Attribute, Density, Numeric


def read_numeric(written: syntax.Numeric, attribute: Attribute, scope: Scope) -> Attribute:
    """Return an attribute with its definition, and with a type that has a state for each row."""
    subject, body, place = f"{scope.owner.name}.{written.name}", written.body, written.place
    for each in written.inputs:
        if each.names[:-1][:1] == ["prev"] and "prev" not in scope.owner.members:
            hint = "let an attribute with a table carry the earlier state forward, and read that."
            raise PrmkbError(f"{subject} cannot read {each}, which is at the step before", place, hint)
    are_numbers = [_is_number(each, scope) for each in written.inputs]
    numbers = tuple(
        str(each) for each, is_number in zip(written.inputs, are_numbers, strict=True) if is_number
    )
    if len(set(numbers)) < len(numbers):
        raise PrmkbError(f"{subject} has the same input twice", place, f"it reads {listing(numbers)}.")
    for path in numbers if written.static else ():
        *slots, name = path.split(".")
        if isinstance(read := scope.at(slots, place).owner.members[name], Attribute) and not read.static:
            message = f"{subject} is static, but depends on {path}, which is not"
            raise PrmkbError(message, place, f"mark {name} static too, or neither of them.")
    parents = [each for each, is_number in zip(written.inputs, are_numbers, strict=True) if not is_number]
    body = body._replace(parents=parents)
    layout = Layout(body, subject, ("row",), scope)
    limits.DENSITY_ROWS.check(rows := layout.cells, subject, place)
    if body.unknown:
        density = placeholder(written.family, numbers, rows)
    else:
        density = Density(written.family, numbers, _rows(written, body, numbers, rows, scope))
    return replace(
        attribute,
        type=scope.signatures.types.add_numeric(written.family, rows),
        definitions=(Numeric(layout.parents, density, body.unknown),),
    )


def _is_number(written: syntax.Chain, scope: Scope) -> bool:
    """Say whether an input is a number. With a cast, an interval attribute is read by its states."""
    *slots, name = written.names
    return written.cast is None and scope.at(slots, written.place, single=True).is_number(name, written.place)


def _rows(
    written: syntax.Numeric, body: syntax.Table, numbers: tuple[str, ...], rows: int, scope: Scope
) -> Floats:
    """Return the checked numbers in braces, as `Density.rows` has them."""
    subject, is_normal = f"{scope.owner.name}.{written.name}", written.family == "normal"
    full = width_of(written.family, len(numbers))
    width = len(body.rules[0].values) if body.rules else len(body.raw) / rows
    if width not in (full, full - len(numbers)):
        terms = ["the mean" if is_normal else "the rate", *(f"the slope by {name}" for name in numbers)]
        if is_normal:
            terms.append("the standard deviation")
        message = (
            f"{subject} needs {len(terms)} values for each combination of its parents, and has {width:g}"
        )
        raise PrmkbError(message, body.place, f"give {', '.join(terms)}.")
    values = read_constants(Layout(body, subject, (), scope, width=int(width)), "number")
    if not np.isfinite(values).all() or (values[:, -1 if is_normal else 0] <= 0).any():
        message = f"each {'standard deviation' if is_normal else 'rate'} of {subject} must be above zero"
        raise PrmkbError(f"{message}, and all its numbers finite", body.place)
    return values if width == full else np.insert(values, [1 + len(numbers)] * len(numbers), np.nan, axis=1)
