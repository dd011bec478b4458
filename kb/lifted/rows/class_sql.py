"""The SQL that eliminates the inner variables of a class or a pattern, generated from its tables.

A factor is a relation with a column for each variable, and a row for each cell that is not zero. A step joins
some relations to their *product*, and `GROUP BY` sums variables out of that to give a *message*. The last
message is t(b) = Σ_x Π f(x, b), where b are the kept columns. On the way back each step gets its *joint*:

    joint(step, b) = product(step) / message(step) · Σ joint(the step that takes the message, b)

Summed to one variable x, a joint is t(b) · P(x | b). For the most probable world a message is a maximum, and
a joint has only the best row of the product for each row of the message.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.base.frozen import frozen
from prmkb.inference import cost
from prmkb.store.file.database import quote

STEP_ROWS = 4096
"""A step takes in further variables while its joint has at most so many rows, since each step costs time."""
MAX_LOG = 600.0
"""The statement works in plain floats, so the log of no product may pass this in either direction."""
WHOLE = "(boundary)"
"""What the result has in place of a variable's name in the rows of t(b)."""
LINE = 110
_HEADER = f"""\
-- The inner variables are eliminated for each state b of the columns before `variable`. States count from 0.
-- A `signature` stands for the instances that have the same findings and parameters.
-- Returns: p = t(b), the table that is left, where `variable` is '{WHOLE}'; else t(b) · P(state | b)
"""


@frozen(eq=False)
class Relation:
    """A factor under a name, with an axis for each of its columns."""

    name: str
    columns: tuple[str, ...]
    table: Floats


@dataclass(eq=False)
class _Step:
    number: int
    inputs: dict[str, tuple[str, ...]]
    """The columns of each relation that it joins."""
    eliminated: list[str]
    taker: "_Step | None" = None
    """The step that takes its message."""

    @property
    def columns(self) -> tuple[str, ...]:
        return _union(self.inputs.values())

    @property
    def separator(self) -> tuple[str, ...]:
        return tuple(column for column in self.columns if column not in self.eliminated)


class ClassStatement:
    """One SELECT. A row has the `kept` columns b, a variable's name, a state, and t(b) · P(state | b)."""

    def __init__(
        self,
        relations: Sequence[Relation],
        order: Sequence[str],
        kept: Sequence[str],
        asked: Sequence[str],
        maximise: bool,
    ) -> None:
        """`order` has all the columns that are not `kept`, and `asked` those whose posteriors are wanted."""
        self._relations, self._kept, self._asked = relations, tuple(kept), set(asked)
        self._maximise = maximise
        self._sizes = {
            column: size
            for each in relations
            for column, size in zip(each.columns, each.table.shape, strict=True)
        }
        self._steps = self._plan(order)

    @property
    def is_safe(self) -> bool:
        """Whether every product that is not zero lies well within the range of a float."""
        tables = [each.table for each in self._relations]
        if not all(table.min() >= 0 and table.any() for table in tables):
            return False
        least = sum(min(math.log(table[table > 0].min()), 0) for table in tables)
        most = sum(max(math.log(table.max()), 0) for table in tables)
        return most + sum(map(math.log, self._sizes.values())) - least < MAX_LOG

    @property
    def seconds(self) -> float:
        cells = sum(each.table.size for each in self._relations)
        rows = sum(self._rows(step.inputs) * (2 + len(step.eliminated)) for step in self._steps)
        operators = len(self._relations) + 4 * len(self._steps)
        return cost.SQL_OPERATOR * operators + cost.SQL_LITERAL * cells + cost.SQL_VISIT * rows

    @property
    def text(self) -> str:
        parts = [_values(each) for each in self._relations]
        for step in self._steps:
            parts += [_product(step), self._message(step)]
        parts += [self._joint(step) for step in reversed(self._steps) if step.taker or self._maximise]
        last = self._steps[-1]
        results = [
            f"SELECT {_list(self._kept)}'{WHOLE}' AS variable, 0 AS state, p FROM message_{last.number}"
        ]
        for step in self._steps:
            if asked := [quote(column) for column in step.eliminated if column in self._asked]:
                results.append(
                    f"SELECT {_list(self._kept)}variable, state, sum(p)\n"
                    f"FROM {self._joint_of(step)} UNPIVOT (state FOR variable IN ({', '.join(asked)}))\n"
                    "GROUP BY ALL"
                )
        return _HEADER + "WITH\n" + ",\n".join(parts) + "\n" + "\nUNION ALL\n".join(results) + ";\n"

    def _rows(self, inputs: Mapping[str, tuple[str, ...]]) -> int:
        return math.prod(self._sizes[column] for column in _union([*inputs.values(), self._kept]))

    def _plan(self, order: Sequence[str]) -> list[_Step]:
        """Cut the order into steps. The last one joins all that is left."""
        pending = {quote(each.name): each.columns for each in self._relations}
        steps, step = list[_Step](), _Step(1, {}, [])

        def close() -> _Step:
            steps.append(step)
            pending[f"message_{step.number}"] = step.separator
            return _Step(step.number + 1, {}, [])

        def having(column: str) -> dict[str, tuple[str, ...]]:
            return {name: columns for name, columns in pending.items() if column in columns}

        for column in order:
            most_rows = max(STEP_ROWS, self._rows(step.inputs))
            if step.inputs and self._rows(step.inputs | having(column)) > most_rows:
                step = close()
            step.inputs |= {name: pending.pop(name) for name in having(column)}
            step.eliminated.append(column)
        step.inputs |= pending
        steps.append(step)
        for each in steps:
            each.taker = next((later for later in steps if f"message_{each.number}" in later.inputs), None)
        return steps

    def _message(self, step: _Step) -> str:
        operator = "max" if self._maximise else "sum"
        select = f"SELECT {_list(step.separator)}{operator}(p) AS p FROM product_{step.number} GROUP BY ALL"
        return f"message_{step.number} AS (\n    {select}\n)"

    def _joint_of(self, step: _Step) -> str:
        return f"joint_{step.number}" if step.taker or self._maximise else f"product_{step.number}"

    def _joint(self, step: _Step) -> str:
        number, separator = step.number, step.separator
        if not step.taker:
            return f"joint_{number} AS MATERIALIZED (\n    {_best_rows(step)}\n)"
        rows = f"({_best_rows(step)}) AS product_{number}" if self._maximise else f"product_{number}"
        above = (
            f"SELECT {_list(_union([separator, self._kept]))}sum(p) AS p FROM {self._joint_of(step.taker)}"
        )
        return (
            f"joint_{number} AS MATERIALIZED (\n"
            f"    SELECT {_list(_union([step.columns, self._kept]))}"
            f"product_{number}.p / message_{number}.p * above.p AS p\n"
            f"    FROM {rows}\n"
            f"    {_join(f'message_{number}', separator)}\n"
            f"    {_join(f'({above} GROUP BY ALL) AS above', separator)}\n)"
        )


def _values(relation: Relation) -> str:
    """Write a factor out. A number with an exponent is read as a float, and not as a decimal."""
    lines, states = [""], np.argwhere(relation.table > 0).tolist()
    for state, p in zip(states, map(repr, relation.table[relation.table > 0].tolist()), strict=True):
        row = f" ({', '.join([*map(str, state), p if 'e' in p else f'{p}e0'])}),"
        if len(lines[-1]) + len(row) > LINE:
            lines.append("")
        lines[-1] += row
    rows = "\n   ".join(lines).removesuffix(",")
    return f"{quote(relation.name)} ({_list(relation.columns)}p) AS (VALUES\n   {rows}\n)"


def _product(step: _Step) -> str:
    lines, seen, left = list[str](), set[str](), dict(step.inputs)
    while left:
        name = max(left, key=lambda name: len(seen.intersection(left[name])))
        columns = left.pop(name)
        lines.append(_join(name, [each for each in columns if each in seen]) if lines else f"FROM {name}")
        seen.update(columns)
    product = "\n        * ".join(f"{name}.p" for name in step.inputs)
    body = "\n    ".join([f"SELECT {_list(step.columns)}".rstrip(), f"    {product} AS p", *lines])
    return f"product_{step.number} AS MATERIALIZED (\n    {body}\n)"


def _best_rows(step: _Step) -> str:
    """Select from a product one best row for each state of the separator."""
    partition = f"PARTITION BY {', '.join(map(quote, step.separator))} " if step.separator else ""
    order = ", ".join(["p DESC", *map(quote, step.eliminated)])
    return f"FROM product_{step.number} QUALIFY row_number() OVER ({partition}ORDER BY {order}) = 1"


def _join(relation: str, columns: Sequence[str]) -> str:
    return (
        f"JOIN {relation} USING ({', '.join(map(quote, columns))})" if columns else f"CROSS JOIN {relation}"
    )


def _list(columns: Iterable[str]) -> str:
    """List columns, each with a comma after it."""
    return "".join(f"{quote(column)}, " for column in columns)


def _union(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column for columns in lists for column in columns))
