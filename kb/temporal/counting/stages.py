"""One step from interface to interface, laid out as a few stages over a list of entries.

An entry is a joint state of histograms and of the hub's variables. A count follows from the histograms, so it is
one more column of the entries, and no axis. Each stage computes out[o, y] = ⊕ value[e] · table[row[e], y] over the
entries e with the target o, where o stands for the columns that are still needed, and y for the new ones.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from prmkb.base.arrays import Ints, distinct, factorize_rows
from prmkb.inference import cost
from prmkb.inference.budget import Budget
from prmkb.inference.cost import Cost
from prmkb.temporal.counting.groups import Columns, Interface, counted
from prmkb.temporal.counting.slices import Count, Cut, Slice, cell_numbers
from prmkb.temporal.counting.transitions import row_terms


@dataclass(frozen=True, eq=False)
class Stage:
    kind: Literal["look", "before", "group", "after", "pool"]
    """A look has a row for each state of a variable, and a last one for the entries that contradict it."""
    subject: int
    """That variable's name, or the number of a group."""
    row: Ints
    target: Ints
    targets: int


class Stages:
    def __init__(self, before: Interface, after: Interface, budget: Budget) -> None:
        """Both have the same groups. Laying out stops where its `cost` passes the budget."""
        assert after.after
        self._slice: Slice = after.after
        self._budget, self.stages, self.cost = budget, list[Stage](), Cost()
        self.tabling: list[Cost] = []
        """What the transition of each group costs, once for all the steps that share it."""
        self.terms = 0
        if self._fits(before.cells * (len(before.groups) + 2)):
            self._lay_out(before, after)
        del self._slice

    @property
    def nbytes(self) -> int:
        return sum(2 * stage.row.nbytes for stage in self.stages)

    def _lay_out(self, before: Interface, after: Interface) -> None:
        whole, columns = self._slice, before.columns()
        columns |= {count.name: counted(count, before.groups, columns) for count in (before.after.tied if before.after else ())}
        columns = {name + (name >= 0 and name not in whole.settled): column for name, column in columns.items()}
        for name in whole.settled.tolist():
            self._look(columns, name, columns[name])
        self._count(columns, [count for count in whole.counts if count.is_early], before)
        late = [count for count in whole.counts if not count.is_early]
        final = {*after.shape, *whole.after.given.tolist(), *(count.name for count in late)}
        contexts = [whole.kernels[group.build].given for group in after.groups]
        columns = self._hub("before", whole.before, columns, final.union(*map(np.ndarray.tolist, contexts)))
        for number, (old, new) in enumerate(zip(before.groups, after.groups, strict=True)):
            if not columns:
                return
            row = self._cells(columns, contexts[number]) * int(old.cells) + columns.pop(~number)
            rows = len(distinct(row))
            seconds, cells = rows * row_terms(old, new) * cost.SPREAD, rows * new.cells
            self.tabling.append(Cost(seconds, 16 * cells + 8 * old.cells * whole.cells(contexts[number]), cells))
            needed = final.union(*map(np.ndarray.tolist, contexts[number + 1 :]))
            columns = self._push("group", number, row, columns, needed, new.cells)
            if columns is not None:
                columns[~number] = np.tile(np.arange(int(new.cells)), self.stages[-1].targets)
        if columns:
            self._count(columns, late, after)
            columns = self._hub("after", whole.after, columns, set(after.shape))
        if columns and self._fits(after.cells):
            cells = after.cell_of(columns)
            self.stages.append(Stage("pool", 0, np.zeros_like(cells), cells, int(after.cells)))

    def _count(self, columns: Columns, counts: list[Count], interface: Interface) -> None:
        for count in counts:
            self._look(columns, count.name, counted(count, interface.groups, columns))

    def _look(self, columns: Columns, name: int, states: Ints) -> None:
        row = np.where(columns.setdefault(name, states) == states, states, self._slice.sizes[name])
        self.stages.append(Stage("look", name, row, np.arange(len(row)), len(row)))

    def _cells(self, columns: Columns, names: Ints) -> Ints:
        count = len(next(iter(columns.values())))
        return cell_numbers([columns[name] for name in names.tolist()], self._slice.sizes[names].tolist(), count)

    def _hub(self, kind: Literal["before", "after"], cut: Cut, columns: Columns, needed: set[int]) -> Columns | None:
        found = self._push(kind, 0, self._cells(columns, cut.given), columns, needed, float(self._slice.cells(cut.new)))
        if found is not None:
            new = np.tile(self._slice.joint_states(cut.new).T, self.stages[-1].targets)
            found |= dict(zip(cut.new.tolist(), new, strict=True))
        return found

    def _push(
        self, kind: Literal["before", "group", "after"], subject: int, row: Ints, columns: Columns, needed: set[int], width: float
    ) -> Columns | None:
        """Add a stage, and return the old columns of its entries, or None if they are too many."""
        kept = {name: column for name, column in columns.items() if name in needed}
        target, first = factorize_rows(np.zeros_like(row), *kept.values())
        self.terms += int(len(row) * width)
        self.cost += Cost(cost.STAGE + len(row) * width * cost.PUSH + len(first) * width * cost.LOG_CELL)
        if not self._fits(len(first) * width * (len(kept) + 2), len(first) * width):
            return None
        self.stages.append(Stage(kind, subject, row, target, len(first)))
        return {name: column[first].repeat(int(width)) for name, column in kept.items()}

    def _fits(self, numbers: float, cells: float = 0) -> bool:
        self.cost += Cost(0, 32 * numbers + self.nbytes, cells or numbers / 3)
        return not self._budget.exceeded(self.cost)
