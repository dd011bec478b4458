"""The rows of a raw table or of rules: which written values stand for each combination of parent states."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import Location, PrmkbError, listing
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.expressions import to_postfix
from prmkb.formats.o3prm.labels import Quoted
from prmkb.formats.o3prm.problems import gather
from prmkb.formats.o3prm.scope import Scope
from prmkb.model.records import Formula


class Layout:
    """A row has a value for each of `states`, or `width` numbers if there are no states.

    The size is known, as `cells`, before anything is allocated.
    """

    def __init__(
        self,
        written: syntax.Table,
        name: str,
        states: Sequence[str],
        scope: Scope,
        multiple: bool = False,
        width: int = 1,
    ) -> None:
        self.written, self.name, self.scope = written, name, scope
        self._states, self._types = tuple(filter(None, states)), scope.signatures.types
        self.parents = tuple(gather(lambda parent: scope.chain(parent, multiple), written.parents))
        once = [each for each in self.parents if states or not scope.is_multiple(each)]
        if len(set(once)) < len(once):
            message = f"{name} has the same {'parent' if states else 'variable'} twice"
            raise PrmkbError(message, written.place, f"it reads {self._parent_names()}.")
        self._shape = [len(self._types.records[parent.type].labels) for parent in self.parents]
        self.width = len(states) or width
        self.cells = math.prod(self._shape) * self.width

    def rows(self) -> tuple[list[float | syntax.Quoted], NDArray[np.int64]]:
        """Return the written rows, one after another, and which of them fills each row of the table."""
        if rules := self.written.rules:
            return [value for rule in rules for value in rule.values], self._apply_rules()
        return self._raw_by_rows(), np.arange(math.prod(self._shape))

    def describe(self, row: int) -> tuple[str, Location]:
        """Return the name and the place of a written row."""
        if rules := self.written.rules:
            return self._given(rules[row].labels), rules[row].place
        return self._row_name(row), self.written.place

    def formulas(self, values: list[float | syntax.Quoted]) -> list[Formula]:
        """Return a formula for every value, or none if all are plain numbers."""
        quoted = {value.text: value for value in reversed(values) if isinstance(value, syntax.Quoted)}
        if not quoted:
            return []
        postfix = {text: to_postfix(value, self.scope) for text, value in reversed(quoted.items())}
        return [postfix[value.text] if isinstance(value, syntax.Quoted) else repr(value) for value in values]

    def _raw_by_rows(self) -> list[float | syntax.Quoted]:
        raw, rows = self.written.raw, math.prod(self._shape)
        if len(raw) != self.cells:
            message = f"the table of {self.name} needs {self.cells:,} values, but has {len(raw):,}"
            hint = f"that is {self.width:,} for each of the {rows:,} combinations of {self._parent_names()}."
            raise PrmkbError(message, self.written.place, hint if self.parents else self._states_hint())
        return [value for row in range(rows) for value in raw[row::rows]]

    def _apply_rules(self) -> NDArray[np.int64]:
        """Return for each row the last rule that matches it."""
        if not self.parents:
            message = f"{self.name} has rules, but no parents"
            raise PrmkbError(message, self.written.place, "list its probabilities like this: { [0.1, 0.9] }")
        chosen = np.full(self._shape, -1)
        for number, selection in enumerate(gather(self._selection, self.written.rules)):
            chosen[selection] = number
        if chosen.min() < 0:
            message = f"no rule covers {self._row_name(int(chosen.argmin()))}"
            hint = f"add one, or start with a rule for all cases: {', '.join('*' * len(self.parents))}: ...;"
            raise PrmkbError(message, self.written.place, hint)
        return chosen.ravel()

    def _selection(self, rule: syntax.Rule) -> tuple[int | slice, ...]:
        labels, values, place = rule
        if len(labels) != len(self.parents):
            message = f"a rule of {self.name} has {len(labels)} labels, not {len(self.parents)}"
            raise PrmkbError(message, place, f"give a label or * for each parent: {self._parent_names()}.")
        if len(values) != self.width:
            message = f"a rule of {self.name} has {len(values):,} values, not {self.width:,}"
            raise PrmkbError(message, place, self._states_hint())
        return tuple(
            slice(None)
            if label == "*" and not isinstance(label, Quoted)
            else self._types.position(parent.type, label, f"parent {parent}", place)
            for label, parent in zip(labels, self.parents, strict=True)
        )

    def _row_name(self, row: int) -> str:
        states = np.unravel_index(row, self._shape)
        types = [self._types.records[parent.type] for parent in self.parents]
        return self._given([type_.labels[state] for type_, state in zip(types, states, strict=True)])

    def _given(self, labels: list[str]) -> str:
        pairs = [f"{parent} = {label}" for parent, label in zip(self.written.parents, labels, strict=True)]
        return f"{self.name} given {', '.join(pairs)}" if pairs else self.name

    def _parent_names(self) -> str:
        return listing([str(parent) for parent in self.written.parents])

    def _states_hint(self) -> str:
        if self._states:
            return f"give one for each state: {listing(self._states)}."
        return "give one weight." if self.width == 1 else "give as many in each rule as in the first."
