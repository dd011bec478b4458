"""Attributes that add up an effect for each input, to a score η.

    logistic:  P(state k) ∝ exp(base[k] + η[k]), where both are 0 for the first state
    ordinal:   P(a state after k) = 1 / (1 + exp(-base[k] - η)), with a single η

An input is a *variable*, which is a parent in the attribute's tables, or it is *fixed* for each instance: a
number, the state that is `given` by a stored finding, or the instance that a slot holds.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, Ints, factorize
from prmkb.base.frozen import frozen
from prmkb.model.records import Chain, Table

Link = Literal["logistic", "ordinal"]
MAX_OWN_ROWS, MAX_SHARED_ROWS = 256, 65_536
"""The most combinations of the variables' states: if instances have tables of their own, and if not."""
MAX_ROUTES = 6
"""The most slot chains that lead to variables. There is a table for each way in which they can be unset."""
AND = " & "
SLOPE, BLANK = -2, -1
"""The last two rows of an effect's values."""


@frozen
class Input:
    kind: Literal["variable", "given", "number", "per"]
    chain: Chain
    """The chain of a `per` input has only slots, and that of a number has no type."""
    labels: tuple[str, ...] = ()
    by: "Input | None" = None
    """For `given` and `per`: a given attribute, for each of whose states the input has other effects."""

    @property
    def name(self) -> str:
        own = ".".join(self.chain.slots) or "instance" if self.kind == "per" else str(self.chain)
        return f"{own} by {self.by.name}" if self.by else own

    @property
    def parts(self) -> "list[Input]":
        return [replace(self, by=None), self.by] if self.by else [self]

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" if self.kind in ("given", "per") else self.name


class Values(NamedTuple):
    """One input in some rows: numbers, with NaN for a blank; or places among `levels`, with -1 for one."""

    column: np.ndarray
    levels: Sequence[str] | None = None

    def at(self, rows: Ints) -> "Values":
        """Return the values in some rows. The row -1 is blank."""
        return Values(np.append(self.column, np.nan if self.levels is None else -1)[rows], self.levels)

    @property
    def blank(self) -> np.ndarray:
        return np.isnan(self.column) if self.levels is None else self.column < 0


def crossed(first: Values, second: Values) -> Values:
    """Return the pairs of two inputs' levels, each named as in `north & wet`. A blank in either is one in
    all."""
    assert first.levels is not None and second.levels is not None
    pairs = np.where(first.blank | second.blank, -1, first.column * len(second.levels) + second.column)
    column, example = factorize(np.append(-1, pairs))
    own, other = np.divmod(pairs[example[1:] - 1], len(second.levels))
    levels = [
        f"{first.levels[j]}{AND}{second.levels[k]}" for j, k in zip(own.tolist(), other.tolist(), strict=True)
    ]
    return Values(column[1:] - 1, levels)


class Share(NamedTuple):
    """For each row of data, one of an effect's values, and how much of that it takes."""

    row: Ints
    weight: Floats


def between(points: Floats, numbers: Floats) -> tuple[Ints, Floats]:
    """Return for each number the point before it, and how far it is towards the next. Both ends hold on."""
    if len(points) < 2:
        return np.zeros(len(numbers), np.int64), np.zeros(len(numbers))
    before = (points.searchsorted(numbers, side="right") - 1).clip(0, len(points) - 2)
    return before, np.nan_to_num((numbers - points[before]) / np.diff(points)[before]).clip(0, 1)


@frozen(eq=False)
class Effect:
    """What one input adds to the score."""

    levels: tuple[str, ...]
    """The labels, or the ids of the instances, that have an effect. Any other has none."""
    points: Floats
    """The points of a number's curve, in order. It is straight between them, and level beyond them."""
    values: Floats
    """A row for each level or point, then the `SLOPE` of a number, and last the effect of a `BLANK`."""

    def shares(self, values: Values) -> list[Share]:
        """Return the effect in some rows as a weighted sum of its `values`."""
        blank, last = values.blank, len(self.values) - 1
        if values.levels is not None:
            place = {level: k for k, level in enumerate(self.levels)}
            index = np.array([*(place.get(level, -1) for level in values.levels), last])[values.column]
            return [Share(index, (index >= 0).astype(float))]
        found = [Share(np.where(blank, last, last - 1), np.where(blank, 1.0, values.column))]
        if len(self.points):
            before, part = between(self.points, values.column)
            found += [Share(before, np.where(blank, 0.0, 1 - part)), Share(before + 1, part)]
        return found

    def of(self, values: Values) -> Floats:
        """Return [row, score]."""
        return np.sum([self.values[index] * weight[:, None] for index, weight in self.shares(values)], axis=0)


class Line(NamedTuple):
    """One line of the written effects: `region = north: 0.3`."""

    input: str
    """The name of the input, which is empty for the base."""
    term: Literal["base", "level", "point", "slope", "blank"]
    level: str | None
    at: float | None
    values: list[float]


@frozen(eq=False)
class Effects:
    base: Floats
    """A base for each state but the first."""
    each: tuple[Effect, ...]
    """An effect for each input."""


@frozen(eq=False)
class Additive:
    link: Link
    inputs: tuple[Input, ...]
    states: int
    effects: Effects | None = None
    """None while the effects are still to be learned."""

    @property
    def width(self) -> int:
        """The number of scores."""
        return 1 if self.link == "ordinal" else self.states - 1

    @property
    def fixed(self) -> list[int]:
        return [k for k, each in enumerate(self.inputs) if each.kind != "variable"]

    def alternatives(self) -> list[list[int]]:
        """Return the variables of each table. The first has all, and the others lack those of unset slots."""
        variables = [k for k, each in enumerate(self.inputs) if each.kind == "variable"]
        routes = sorted({self.inputs[k].chain.slots for k in variables} - {()})
        return [
            [k for k in variables if self.inputs[k].chain.slots not in unset]
            for size in range(len(routes) + 1)
            for unset in combinations(routes, size)
            if all(long in unset for long in routes for short in unset if long[: len(short)] == short)
        ]

    def tables(self) -> tuple[Table, ...]:
        """Return the class's tables, in which every fixed input is blank."""
        offset = self.offsets([Values(np.array([-1]), ())] * len(self.fixed), 1)
        return tuple(
            Table(
                tuple(self.inputs[k].chain for k in variables),
                self.probs(variables, offset)[0],
                unknown=not self.effects,
            )
            for variables in self.alternatives()
        )

    def offsets(self, fixed: Sequence[Values], rows: int) -> Floats:
        """Return [row, score]: the sum of the effects of the fixed inputs."""
        total = np.zeros((rows, self.width))
        if self.effects:
            for k, values in zip(self.fixed, fixed, strict=True):
                total += self.effects.each[k].of(values)
        return total

    def probs(self, variables: Sequence[int], offsets: Floats) -> Floats:
        """Return a table over some variables for each offset: [offset, their states, state]."""
        rows = math.prod(len(self.inputs[k].labels) for k in variables)
        if not self.effects:
            return np.full((len(offsets), rows, self.states), 1 / self.states)
        scores = np.zeros((rows, self.width))
        for k, each in enumerate(self.inputs):
            if each.kind == "variable":
                scores += self.effects.each[k].of(
                    Values(self.states_in(variables, k, np.arange(rows)), each.labels)
                )
        summed = (offsets[:, None] + scores).reshape(-1, self.width) + self.effects.base
        return np.exp(log_probs(self.link, summed)).reshape(len(offsets), rows, self.states)

    def states_in(self, variables: Sequence[int], k: int, rows: Ints) -> Ints:
        """Return the state of input k in some rows of the table over `variables`, or -1 if it lacks k."""
        if k not in variables:
            return np.full(len(rows), -1)
        stride = math.prod(len(self.inputs[later].labels) for later in variables if later > k)
        return rows // stride % len(self.inputs[k].labels)

    def narrowed(self) -> "Additive":
        """Take variables as given, the last first, until the tables are within the limits."""
        inputs = list(self.inputs)
        for k in reversed(range(len(inputs))):
            variables = [each for each in inputs if each.kind == "variable"]
            most = MAX_SHARED_ROWS if len(variables) == len(inputs) else MAX_OWN_ROWS
            routes = {each.chain.slots for each in variables} - {()}
            if math.prod(len(each.labels) for each in variables) <= most and len(routes) <= MAX_ROUTES:
                break
            if inputs[k].kind == "variable":
                inputs[k] = replace(inputs[k], kind="given")
        return replace(self, inputs=tuple(inputs))

    def lines(self) -> Iterator[Line]:
        """Yield the effects, but for a slope or a blank's effect that is zero."""
        if not self.effects:
            return
        yield Line("", "base", None, None, self.effects.base.tolist())
        for each, effect in zip(self.inputs, self.effects.each, strict=True):
            for row, line in enumerate(lines_of(each, effect)):
                if row < len(effect.values) + SLOPE or any(line.values):
                    yield line

    def with_lines(self, lines: Sequence[Line]) -> "Additive":
        """Return it with some effects. Those that are not listed are zero."""
        by_input: dict[str, list[Line]] = {"": [], **{each.name: [] for each in self.inputs}}
        for line in lines:
            by_input[line.input].append(line)
        base = np.array(by_input[""][0].values) if by_input[""] else np.zeros(self.states - 1)
        effects = tuple(_effect(by_input[each.name], self.width) for each in self.inputs)
        return replace(self, effects=Effects(base, effects))

    def summary(self) -> str:
        return f"= {self.link}({', '.join(map(str, self.inputs))})"


def lines_of(each: Input, effect: Effect) -> list[Line]:
    """Return a line for each row of an effect's values."""
    *rows, slope, blank = effect.values.tolist()
    lines = [
        Line(each.name, "level", level, None, row) for level, row in zip(effect.levels, rows, strict=False)
    ]
    lines += [
        Line(each.name, "point", None, at, row) for at, row in zip(effect.points.tolist(), rows, strict=False)
    ]
    return [*lines, Line(each.name, "slope", None, None, slope), Line(each.name, "blank", None, None, blank)]


def _effect(lines: Sequence[Line], width: int) -> Effect:
    levels = [line for line in lines if line.term == "level"]
    points = sorted((line for line in lines if line.term == "point"), key=lambda line: line.at or 0.0)
    ends = [
        next((line.values for line in lines if line.term == term), [0.0] * width)
        for term in ("slope", "blank")
    ]
    return Effect(
        tuple(str(line.level) for line in levels),
        np.array([line.at for line in points], float),
        np.array([*(line.values for line in (*levels, *points)), *ends], float),
    )


def log_probs(link: Link, scores: Floats) -> Floats:
    """Return ln P(state) as [row, state], from the scores with their bases: [row, each state but the
    first]."""
    if link == "ordinal" or scores.shape[1] == 1:
        # P(k) = S(c[k - 1]) - S(c[k]) = S(c[k - 1]) S(-c[k]) (1 - exp(c[k] - c[k - 1])).
        # S is the logistic function. The product loses no digits.
        logs, both = np.zeros((len(scores), scores.shape[1] + 1)), np.log1p(np.exp(-np.abs(scores)))
        logs[:, 1:] += np.minimum(scores, 0) - both
        logs[:, :-1] -= np.maximum(scores, 0) + both
        with np.errstate(divide="ignore"):
            logs[:, 1:-1] += np.log(-np.expm1(np.diff(scores, axis=1)))
        return logs
    logs = np.column_stack([np.zeros(len(scores)), scores])
    logs -= logs.max(axis=1, keepdims=True)
    return logs - np.log(np.exp(logs).sum(axis=1, keepdims=True))
