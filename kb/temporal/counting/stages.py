"""One step from interface to interface, laid out as a few stages over a list of entries.

An entry is a joint state of histograms and of the hub's variables. A count follows from the histograms, so it
is one more column of the entries, and no axis. Each stage computes out[o, y] = ⊕ value[e] · table[row[e], y]
over the entries e with the target o, where o stands for the columns that are still needed, and y for the new
ones.
"""

from typing import Literal, NamedTuple

import numpy as np

from prmkb.base.arrays import Ints, factorize_rows
from prmkb.base.frozen import frozen
from prmkb.inference import cost
from prmkb.inference.cost import Cost
from prmkb.lifted.counting.joint_states import cell_numbers, joint_states
from prmkb.temporal.counting.emissions import Emissions
from prmkb.temporal.counting.groups import Columns, Interface, counted, group_axis
from prmkb.temporal.counting.nodes import in_step_before
from prmkb.temporal.counting.slices import Count, SlicePart, TimeSlice


@frozen(eq=False)
class Stage:
    """One product and sum over the entries. Each entry has a `row` of the stage's table, and one of its
    `targets`.

    The table depends on the kind:

    - `weigh`: the likelihood of each state of a variable, and then zero for entries that have another state
    for it.
    - `before` and `after`: that part of the hub.
    - `group`: the transition of a group's histogram.
    - `choose`: ones, with a column for each choice of the histograms of emissions.
    - `emission`: the probability of one group's choice.
    - `pool`: a one, so that the entries are just summed into the next message.
    """

    kind: Literal["weigh", "before", "group", "choose", "emission", "after", "pool"]
    subject: int
    """The node of the variable that is weighed, or the number of the group."""
    row: Ints
    target: Ints
    targets: int


class StepEstimate(NamedTuple):
    cost: Cost
    rows: dict[tuple[str, int], float]
    """The rows that the step needs of each transition, by the kind and the subject of its stage."""
    terms: float
    """The terms that its `group` stages sum."""


def estimate(before: Interface, after: Interface, emissions: Emissions) -> StepEstimate:
    """Estimate a step from sizes alone.

    Once a group has moved, last step's counts no longer follow from the histograms. While other groups still
    have to read them, they multiply the entries by `remembered`.
    """
    assert after.sender
    whole = after.sender
    earlier_counts = {count.node for count in whole.counts if count.is_early}
    if before.sender:
        earlier_counts |= {in_step_before(count.node) for count in before.sender.tied}
    everyone = sum(group.size for group in before.groups)
    entries = before.cells * whole.cells(whole.before.new)
    cells = [before.cells, entries]
    rows: dict[tuple[str, int], float] = {}
    terms, remembered = 0.0, 1.0
    moved_histograms, moved_members = 1.0, 0
    for number, (old, new) in enumerate(zip(before.groups, after.groups, strict=True)):
        context = whole.kernels[new.cohort].given
        read = np.array([node for node in context.tolist() if node in earlier_counts], np.int64)
        counts_by_histogram = min(whole.cells(read), (everyone - old.size + 1.0) ** len(read))
        reachable_rows = old.cells * counts_by_histogram * whole.cells(context) / whole.cells(read)
        rows["group", number] = min(reachable_rows, entries * remembered)
        terms += entries * remembered * new.cells
        entries = entries / old.cells * new.cells
        moved_histograms *= old.cells
        moved_members += old.size
        if number + 1 < len(after.groups):
            remembered = min(moved_histograms, whole.cells(read), (moved_members + 1.0) ** len(read))
        else:
            remembered = 1.0
        cells.append(entries * remembered)
    for number, new in enumerate(after.groups):
        rows["emission", number] = new.cells * whole.cells(whole.emissions[new.cohort].given)
    if emissions.counts:
        entries *= emissions.choices
        cells += [emissions.cells, *[entries] * (len(after.groups) + len(emissions.counts) + 1)]
    cells += [entries * whole.cells(whole.after.new), after.cells]
    seconds = cost.STAGE * len(cells) + terms * cost.PUSH + sum(cells) * cost.LOG_CELL
    memory = 48 * sum(cells) + 24 * max(cells) * (len(after.groups) + 4)
    return StepEstimate(Cost(seconds, memory, max(cells)), rows, terms)


class Stages:
    """The stages of a step in order. They depend on no numbers, so like steps share them."""

    def __init__(self, before: Interface, after: Interface, emissions: Emissions) -> None:
        """The interfaces `before` and `after` the step and the `emissions` all have the same groups."""
        assert after.sender
        whole, columns = after.sender, before.columns()
        self._slice: TimeSlice = whole
        self.stages: list[Stage] = []
        for count in before.sender.tied if before.sender else ():
            columns[count.node] = counted(count, before.groups, columns)
        temporal = {axis for axis in columns if axis >= 0 and axis not in whole.static}
        columns = {
            in_step_before(axis) if axis in temporal else axis: column for axis, column in columns.items()
        }
        for node in whole.static.tolist():
            self._weigh(columns, node, columns[node])
        self._count(columns, [count for count in whole.counts if count.is_early], before)
        late = [count for count in whole.counts if not count.is_early]
        final = {*after.shape, *whole.after.given.tolist(), *(count.node for count in late)}
        final.update(node for part in whole.emissions for node in part.given.tolist())
        contexts = [whole.kernels[group.cohort].given for group in after.groups]
        columns = self._hub("before", whole.before, columns, final.union(*contexts))
        for number, (old, new) in enumerate(zip(before.groups, after.groups, strict=True)):
            row = self._cells(columns, contexts[number]) * int(old.cells) + columns.pop(group_axis(number))
            needed = final.union(*contexts[number + 1 :])
            columns = self._push("group", number, row, columns, needed, int(new.cells))
            columns[group_axis(number)] = np.tile(np.arange(int(new.cells)), self.stages[-1].targets)
        self._count(columns, [count for count in late if not count.of_emissions], after)
        if emissions.counts:
            columns = self._emit(columns, after, emissions)
        cells = after.cell_of(self._hub("after", whole.after, columns, set(after.shape)))
        self.stages.append(Stage("pool", 0, np.zeros_like(cells), cells, int(after.cells)))

    @property
    def nbytes(self) -> int:
        return sum(2 * stage.row.nbytes for stage in self.stages)

    def _count(self, columns: Columns, counts: list[Count], interface: Interface) -> None:
        """Add a column for each count, and a stage that weighs it by its finding."""
        for count in counts:
            self._weigh(columns, count.node, counted(count, interface.groups, columns))

    def _emit(self, columns: Columns, after: Interface, emissions: Emissions) -> Columns:
        """Repeat each entry for every choice of the emissions' histograms, and add the stages that weigh each
        choice by its probability and by the findings on its counts."""
        choices = int(emissions.choices)
        columns = self._push(
            "choose", 0, np.zeros_like(columns[group_axis(0)]), columns, set(columns), choices
        )
        same = np.arange(len(columns[group_axis(0)]))
        chosen = {axis: column[same % choices] for axis, column in emissions.columns.items()}
        for number, (group, emission) in enumerate(zip(after.groups, emissions.groups, strict=True)):
            if emission.nodes:
                context = self._cells(columns, self._slice.emissions[group.cohort].given)
                row = (context * int(group.cells) + columns[group_axis(number)]) * int(
                    emission.cells
                ) + chosen[group_axis(number)]
                self.stages.append(Stage("emission", number, row, same, len(same)))
        for count in emissions.counts:
            self._weigh(columns, count.node, chosen[count.node])
        return columns

    def _weigh(self, columns: Columns, node: int, states: Ints) -> None:
        """Add a stage that gives a variable these `states`, and weighs each entry by the finding on it. An
        entry that has another state for it already gets weight zero."""
        row = np.where(columns.setdefault(node, states) == states, states, self._slice.sizes[node])
        self.stages.append(Stage("weigh", node, row, np.arange(len(row)), len(row)))

    def _cells(self, columns: Columns, nodes: Ints) -> Ints:
        """Return for each entry the number of its joint state of some variables."""
        count = len(next(iter(columns.values())))
        return cell_numbers(
            [columns[node] for node in nodes.tolist()], self._slice.sizes[nodes].tolist(), count
        )

    def _hub(
        self, kind: Literal["before", "after"], part: SlicePart, columns: Columns, needed: set[int]
    ) -> Columns:
        """Add the stage of a part of the hub. Return the `needed` columns, and those of the part's new
        variables."""
        found = self._push(
            kind, 0, self._cells(columns, part.given), columns, needed, self._slice.cells(part.new)
        )
        new = np.tile(joint_states(self._slice.sizes[part.new]), self.stages[-1].targets)
        return found | dict(zip(part.new.tolist(), new, strict=True))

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
        kept = {axis: column for axis, column in columns.items() if axis in needed}
        target, first = factorize_rows(np.zeros_like(row), *kept.values())
        self.stages.append(Stage(kind, subject, row, target, len(first)))
        return {axis: column[first].repeat(width) for axis, column in kept.items()}
