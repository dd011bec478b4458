"""One step from interface to interface, laid out as a few stages over a list of entries.

An entry is a joint state of histograms and of the hub's variables. A count follows from the histograms, so it
is one more column of the entries, and no axis. Each stage computes out[o, y] = ⊕ value[e] · table[row[e], y]
over the entries e with the target o, where o stands for the columns that are still needed, and y for the new
ones.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from prmkb.base.arrays import Ints, factorize_rows
from prmkb.inference import cost
from prmkb.inference.cost import Cost
from prmkb.temporal.counting.groups import Columns, Interface, counted
from prmkb.temporal.counting.reports import Reports
from prmkb.temporal.counting.slices import Count, Cut, Slice, cell_numbers


@dataclass(frozen=True, eq=False)
class Stage:
    """One product and sum over the entries. Each entry has a `row` of the stage's table, and one of its
    `targets`.

    By kind, the table is as follows. `look`: the likelihood of each state of a variable, and then zero for
    the entries that have another state for it. `before` and `after`: a cut of the hub. `group`: the
    transition of a group's histogram. `choose`: ones, a column for each choice of histograms of reports.
    `report`: the probability of one group's choice. `pool`: a one, so that the entries are just summed into
    the next message.
    """

    kind: Literal["look", "before", "group", "choose", "report", "after", "pool"]
    subject: int
    """The name of the variable that is looked at, or the number of the group."""
    row: Ints
    target: Ints
    targets: int


def estimate(
    before: Interface, after: Interface, reports: Reports
) -> tuple[Cost, dict[tuple[str, int], float], float]:
    """Estimate a step from sizes alone. Return its cost, the rows that it needs of each transition, and the
    terms of its group stages.

    Once a group has moved, last step's count no longer follows from the histograms. While other groups still
    have to read it, it multiplies the entries by `hidden`.
    """
    assert after.after
    whole = after.after
    counts = {count.name for count in whole.counts if count.is_early}
    counts |= {count.name + 1 for count in (before.after.tied if before.after else ())}
    entries, terms, needed = before.cells * whole.cells(whole.before.new), 0.0, {}
    cells, moved, members, hidden = [before.cells, entries], 1.0, 0, 1.0
    for number, (old, new) in enumerate(zip(before.groups, after.groups, strict=True)):
        context = whole.kernels[new.build].given.tolist()
        read = np.array([name for name in context if name in counts], np.int64)
        others = sum(group.size for group in before.groups) - old.size
        variety = min(whole.cells(read), (others + 1.0) ** len(read))
        needed["group", number] = min(
            old.cells * variety * whole.cells(np.array(context, np.int64)) / whole.cells(read),
            entries * hidden,
        )
        terms += entries * hidden * new.cells
        entries, moved, members = entries / old.cells * new.cells, moved * old.cells, members + old.size
        hidden = (
            min(moved, whole.cells(read), (members + 1.0) ** len(read))
            if number + 1 < len(after.groups)
            else 1.0
        )
        cells.append(entries * hidden)
    for number, new in enumerate(after.groups):
        needed["report", number] = new.cells * whole.cells(whole.reports[new.build].given)
    if reports.counts:
        entries *= reports.choices
        cells += [reports.cells, *[entries] * (len(after.groups) + len(reports.counts) + 1)]
    cells += [entries * whole.cells(whole.after.new), after.cells]
    seconds = cost.STAGE * len(cells) + terms * cost.PUSH + sum(cells) * cost.LOG_CELL
    return (
        Cost(seconds, 48 * sum(cells) + 24 * max(cells) * (len(after.groups) + 4), max(cells)),
        needed,
        terms,
    )


class Stages:
    """The stages of a step in order. They depend on no numbers, so like steps share them."""

    def __init__(self, before: Interface, after: Interface, reports: Reports) -> None:
        """The interfaces `before` and `after` the step and the `reports` all have the same groups."""
        assert after.after
        whole, columns = after.after, before.columns()
        self._slice: Slice = whole
        self.stages: list[Stage] = []
        for count in before.after.tied if before.after else ():
            columns[count.name] = counted(count, before.groups, columns)
        columns = {
            name + (name >= 0 and name not in whole.settled): column for name, column in columns.items()
        }
        for name in whole.settled.tolist():
            self._look(columns, name, columns[name])
        self._count(columns, [count for count in whole.counts if count.is_early], before)
        late = [count for count in whole.counts if not count.is_early]
        final = {*after.shape, *whole.after.given.tolist(), *(count.name for count in late)}
        final.update(name for cut in whole.reports for name in cut.given.tolist())
        contexts = [whole.kernels[group.build].given for group in after.groups]
        columns = self._hub("before", whole.before, columns, final.union(*map(np.ndarray.tolist, contexts)))
        for number, (old, new) in enumerate(zip(before.groups, after.groups, strict=True)):
            row = self._cells(columns, contexts[number]) * int(old.cells) + columns.pop(~number)
            needed = final.union(*map(np.ndarray.tolist, contexts[number + 1 :]))
            columns = self._push("group", number, row, columns, needed, int(new.cells))
            columns[~number] = np.tile(np.arange(int(new.cells)), self.stages[-1].targets)
        self._count(columns, [count for count in late if not count.of_reports], after)
        if reports.counts:
            columns = self._report(columns, after, reports)
        cells = after.cell_of(self._hub("after", whole.after, columns, set(after.shape)))
        self.stages.append(Stage("pool", 0, np.zeros_like(cells), cells, int(after.cells)))

    @property
    def nbytes(self) -> int:
        return sum(2 * stage.row.nbytes for stage in self.stages)

    def _count(self, columns: Columns, counts: list[Count], interface: Interface) -> None:
        """Add a column for each count, and a stage that weighs it by its finding."""
        for count in counts:
            self._look(columns, count.name, counted(count, interface.groups, columns))

    def _report(self, columns: Columns, after: Interface, reports: Reports) -> Columns:
        """Repeat each entry for every choice of the reports' histograms, and add the stages that weigh each
        choice by its probability and by the findings on its counts."""
        choices = int(reports.choices)
        columns = self._push("choose", 0, np.zeros_like(columns[~0]), columns, set(columns), choices)
        same = np.arange(len(columns[~0]))
        chosen = {name: column[same % choices] for name, column in reports.columns.items()}
        for number, (group, report) in enumerate(zip(after.groups, reports.groups, strict=True)):
            if report.names:
                context = self._cells(columns, self._slice.reports[group.build].given)
                row = (context * int(group.cells) + columns[~number]) * int(report.cells) + chosen[~number]
                self.stages.append(Stage("report", number, row, same, len(same)))
        for count in reports.counts:
            self._look(columns, count.name, chosen[count.name])
        return columns

    def _look(self, columns: Columns, name: int, states: Ints) -> None:
        """Add a stage that gives a variable these `states`, and weighs each entry by the finding on it. An
        entry that has another state for it already gets weight zero."""
        row = np.where(columns.setdefault(name, states) == states, states, self._slice.sizes[name])
        self.stages.append(Stage("look", name, row, np.arange(len(row)), len(row)))

    def _cells(self, columns: Columns, names: Ints) -> Ints:
        """Return for each entry the number of its joint state of some variables."""
        count = len(next(iter(columns.values())))
        return cell_numbers(
            [columns[name] for name in names.tolist()], self._slice.sizes[names].tolist(), count
        )

    def _hub(self, kind: Literal["before", "after"], cut: Cut, columns: Columns, needed: set[int]) -> Columns:
        """Add the stage of a cut of the hub. Return the `needed` columns, and those of the cut's new
        variables."""
        found = self._push(
            kind, 0, self._cells(columns, cut.given), columns, needed, self._slice.cells(cut.new)
        )
        new = np.tile(self._slice.joint_states(cut.new).T, self.stages[-1].targets)
        return found | dict(zip(cut.new.tolist(), new, strict=True))

    def _push(
        self,
        kind: Literal["before", "group", "choose", "after"],
        subject: int,
        row: Ints,
        columns: Columns,
        needed: set[int],
        width: int,
    ) -> Columns:
        """Add a stage that sums out all columns but the `needed` ones, and whose table has `width` columns.

        Return the needed columns for the entries after it: `width` entries for each target.
        """
        kept = {name: column for name, column in columns.items() if name in needed}
        target, first = factorize_rows(np.zeros_like(row), *kept.values())
        self.stages.append(Stage(kind, subject, row, target, len(first)))
        return {name: column[first].repeat(width) for name, column in kept.items()}
