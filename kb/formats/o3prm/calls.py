"""Attributes of the registered kinds, which are written `type name = function(inputs) { numbers };`."""

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.problems import gather, refuse_repeated
from prmkb.formats.o3prm.scope import Scope
from prmkb.formats.o3prm.table_layout import Layout
from prmkb.formats.o3prm.table_numbers import read_constants
from prmkb.model import limits
from prmkb.model.kinds import Call, Kind
from prmkb.model.records import Type
from prmkb.model.registered_kinds import KINDS


def read_call(written: syntax.Call, type_: Type, scope: Scope) -> Kind:
    """Resolve the inputs and the numbers of a call, and leave their meaning to its kind."""
    kind = KINDS[written.function]
    subject = f"{scope.owner.name}.{written.name}"
    inputs = tuple(gather(lambda chain: scope.chain(chain, multiple=kind.reads_sets), written.inputs))
    refuse_repeated(inputs, subject, written.place)
    call = Call(
        subject=subject,
        type=type_,
        inputs=inputs,
        input_types=tuple(scope.signatures.types.records[chain.type] for chain in inputs),
        numbers=_numbers(written, subject, scope),
        unknown=written.body is not None and written.body.unknown,
        place=written.place,
    )
    return kind.from_call(call)


def _numbers(written: syntax.Call, subject: str, scope: Scope) -> Floats:
    """Return the rows that `Call.numbers` describes. The first rule says how long a row is."""
    body = written.body
    if body is None or body.unknown:
        return np.zeros((0, 0))
    if body.rules:
        body, width = body._replace(parents=written.inputs), len(body.rules[0].values)
    else:
        width = len(body.raw)
    layout = Layout(body, subject, (), scope, multiple=True, width=width)
    limits.CELLS.check(layout.cells, subject, body.place)
    return read_constants(layout, "number")
