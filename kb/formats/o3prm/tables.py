"""From raw tables and rules to one checked distribution for each combination of parent states."""

import math

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import PrmkbError, listing
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.expressions import to_postfix
from prmkb.formats.o3prm.problems import gather
from prmkb.formats.o3prm.scope import Scope
from prmkb.model.distributions import normalise
from prmkb.model.formulas import evaluate, parameters_of
from prmkb.model.records import Attribute, Formula, Parameter, Table

RAW_ORDER = "a raw table lists the first state for every combination of parents, then the second, and so on."


class TableReader:
    """Reads one table. Its size is known, as `cells`, before `read` allocates anything."""

    def __init__(self, written: syntax.Table, attribute: Attribute, scope: Scope) -> None:
        self._written, self._scope, self._types = written, scope, scope.signatures.types
        self._labels = self._types.records[attribute.type].labels
        self.name = f"{scope.owner.name}.{attribute.name}"
        self._parents = tuple(gather(lambda parent: scope.chain(parent, multiple=False), written.parents))
        if len(set(self._parents)) < len(self._parents):
            message = f"{self.name} has the same parent twice"
            raise PrmkbError(message, written.place, f"its parents are {self._parent_names()}.")
        self._shape = [len(self._types.records[parent.type].labels) for parent in self._parents]
        self.cells = math.prod(self._shape) * len(self._labels)

    def read(self) -> Table:
        # `distributions` holds each one as it was written, and `chosen` says which fills each row.
        rules = self._written.rules
        if rules:
            chosen = self._apply_rules()
            distributions = [value for rule in rules for value in rule.values]
        else:
            distributions = self._raw_by_rows()
            chosen = np.arange(math.prod(self._shape))

        formulas = self._formulas(distributions)
        defaults = {
            name: np.array([self._scope.owner.get(Parameter, name, self._written.place).default])
            for name in parameters_of(formulas)
        }
        values = evaluate(formulas, defaults) if formulas else np.array(distributions)
        probs = self._normalise(values.reshape(-1, len(self._labels)))[chosen]
        if not defaults:
            return Table(self._parents, probs)
        cells = np.array(formulas, dtype=object).reshape(-1, len(self._labels))[chosen]
        varies = parameters_of(cells.flat)
        return Table(self._parents, probs, tuple(cells.flat) if varies else ())

    def _raw_by_rows(self) -> list[float | syntax.Quoted]:
        raw, rows = self._written.raw, math.prod(self._shape)
        if len(raw) != self.cells:
            message = f"the table of {self.name} needs {self.cells:,} values, but has {len(raw):,}"
            hint = f"that is {len(self._labels):,} states for each of {rows:,} combinations of parents."
            raise PrmkbError(message, self._written.place, hint if self._parents else self._states_hint())
        return [value for row in range(rows) for value in raw[row::rows]]

    def _apply_rules(self) -> NDArray[np.int64]:
        """Return for each row the last rule that matches it."""
        if not self._parents:
            message = f"{self.name} has rules, but no parents"
            raise PrmkbError(message, self._written.place, "list its probabilities like this: { [0.1, 0.9] }")
        chosen = np.full(self._shape, -1)
        for number, selection in enumerate(gather(self._selection, self._written.rules)):
            chosen[selection] = number
        if chosen.min() < 0:
            message = f"no rule covers {self._row_name(int(chosen.argmin()))}"
            hint = f"add one, or start with a rule for all cases: {', '.join('*' * len(self._parents))}: ...;"
            raise PrmkbError(message, self._written.place, hint)
        return chosen.ravel()

    def _selection(self, rule: syntax.Rule) -> tuple[int | slice, ...]:
        labels, values, place = rule
        if len(labels) != len(self._parents):
            message = f"a rule of {self.name} has {len(labels)} labels, not {len(self._parents)}"
            raise PrmkbError(message, place, f"give a label or * for each parent: {self._parent_names()}.")
        if len(values) != len(self._labels):
            message = f"a rule of {self.name} has {len(values):,} values, not {len(self._labels):,}"
            raise PrmkbError(message, place, self._states_hint())
        return tuple(
            slice(None)
            if label == "*"
            else self._types.position(parent.type, label, f"parent {parent}", place)
            for label, parent in zip(labels, self._parents, strict=True)
        )

    def _formulas(self, values: list[float | syntax.Quoted]) -> list[Formula]:
        """Return a formula for every value, or none if all are plain numbers."""
        quoted = {value.text: value for value in reversed(values) if isinstance(value, syntax.Quoted)}
        if not quoted:
            return []
        postfix = {text: to_postfix(value, self._scope) for text, value in reversed(quoted.items())}
        return [postfix[value.text] if isinstance(value, syntax.Quoted) else repr(value) for value in values]

    def _normalise(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if rules := self._written.rules:
            return normalise(values, lambda row: (self._given(rules[row].labels), rules[row].place))
        try:
            return normalise(values, lambda row: (self._row_name(row), self._written.place))
        except PrmkbError as error:
            # The commonest slip is to write one distribution after another, as most other formats do.
            if np.allclose(values.T.reshape(values.shape).sum(axis=1), 1) and values.min() >= 0:
                raise PrmkbError(error.problems[0].message, self._written.place, RAW_ORDER) from None
            raise

    def _row_name(self, row: int) -> str:
        states = np.unravel_index(row, self._shape)
        types = [self._types.records[parent.type] for parent in self._parents]
        return self._given([type_.labels[state] for type_, state in zip(types, states, strict=True)])

    def _given(self, labels: list[str]) -> str:
        pairs = [f"{parent} = {label}" for parent, label in zip(self._written.parents, labels, strict=True)]
        return f"{self.name} given {', '.join(pairs)}" if pairs else self.name

    def _parent_names(self) -> str:
        return listing([str(parent) for parent in self._written.parents])

    def _states_hint(self) -> str:
        return f"give one for each state: {listing(self._labels)}."
