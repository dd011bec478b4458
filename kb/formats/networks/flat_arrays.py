"""A flat network as arrays, which is how the writers take it."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Floats,
    Ints,
)
from prmkb.base.frozen import frozen
from prmkb.model.influence_diagrams import Kind
from prmkb.model.records import Type


class Form(NamedTuple):
    """A table and its types, which many nodes may share."""

    type: str | None
    """The name of the type of its variables, or None for a factor."""
    reads: tuple[str, ...]
    """The type as which each parent is read."""
    values: Floats | None
    """Its table, with its own state varying fastest. None for a variable that only factors weigh."""
    kind: Kind = "chance"


@frozen(eq=False)
class FlatNetwork:
    """The nodes are the variables, and then the factors. Node k has the parent[bounds[k] : bounds[k + 1]]."""

    name: str
    types: Mapping[str, Type]
    names: Sequence[str]
    """The name of each variable."""
    forms: Sequence[Form]
    form: Ints
    bounds: Ints
    parent: Ints
    display_names: Mapping[str, str] = field(default_factory=dict)

    def of_kind(self, kind: Kind) -> Bools:
        return np.array([form.kind == kind for form in self.forms])[self.form]

    @property
    def is_directed(self) -> bool:
        return all(form.type is not None and form.values is not None for form in self.forms)
