"""Attributes whose values are numbers: `real heat = normal(wear, load) { ok: 20, 0.5, 2; ... };`."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.errors import PrmkbError
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.problems import refuse_repeated
from prmkb.formats.o3prm.scope import Scope
from prmkb.formats.o3prm.table_layout import Layout
from prmkb.formats.o3prm.table_numbers import read_constants
from prmkb.model import limits
from prmkb.model.densities import flags_of, placeholder, width_of
from prmkb.model.records import Attribute, Density, Numeric


def read_numeric(written: syntax.Numeric, attribute: Attribute, scope: Scope) -> Attribute:
    """Return an attribute with its definition, and with a type that has a state for each row."""
    subject, body, place = f"{scope.owner.name}.{written.name}", written.body, written.place
    read = [_numbers_of(each, written, scope) for each in written.inputs]
    numbers = tuple(number for own in read for number in own)
    refuse_repeated(numbers, subject, place)
    limits.DENSITY_NUMBERS.check(len(numbers), subject, place)
    parents = [each.chain for each, own in zip(written.inputs, read, strict=True) if not own]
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


def _numbers_of(each: syntax.Input, written: syntax.Numeric, scope: Scope) -> list[str]:
    """Return the numbers that an input stands for, or none if it is a parent.

    An attribute with intervals is a number, unless it has a cast.
    """
    (*slots, name), subject, place = each.chain.names, f"{scope.owner.name}.{written.name}", written.place
    if each.mark == "per":
        raise PrmkbError(f"{subject} cannot have a `per` input", place, "read an aggregate of that instance.")
    if scope.looks_back(each.chain):
        hint = "let an attribute with a table carry the earlier state forward, and read that."
        raise PrmkbError(f"{subject} cannot read {each.chain}, which is at the step before", place, hint)
    owner, path = scope.at(slots, place, single=True), ".".join(each.chain.names)
    if each.mark:
        kind = scope.chain(each.chain._replace(cast=None), multiple=False).type
        numbers = flags_of(path, scope.signatures.types.records[kind].labels)
    elif each.chain.cast is None and owner.is_number(name, place):
        numbers = [path]
    else:
        return []
    if written.static and isinstance(member := owner.owner.members[name], Attribute) and not member.static:
        message = f"{subject} is static, but depends on {path}, which is not"
        raise PrmkbError(message, place, f"mark {name} static too, or neither of them.")
    return numbers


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
