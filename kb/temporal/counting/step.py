"""Running the stages of one step: forward for the next message, and back for posteriors or the best
states."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from prmkb.base.arrays import Floats, Ints, factorize, float_totals, offsets, ranges
from prmkb.graph.factors import log
from prmkb.graph.findings import Findings
from prmkb.lifted.counting.convolution import pull, push
from prmkb.temporal.counting.groups import Group, Interface
from prmkb.temporal.counting.slices import Piece, Slice, cell_numbers
from prmkb.temporal.counting.stages import Stage, Stages
from prmkb.temporal.counting.transitions import Transition

LOG_UNMET = -60.0
"""An entry whose posterior is less than e to this adds nothing to an expected count."""
Kept = TypeVar("Kept")


class Shelf:
    """What steps that are alike share. The longest unused goes when there is no room."""

    def __init__(self, room: float) -> None:
        self._room, self._items = room, dict[Hashable, Any]()

    def get(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        if (item := self._items.pop(key, None)) is None:
            item = make()
            while self._items and (self.nbytes > self._room or len(self._items) > 400):
                del self._items[next(iter(self._items))]
        self._items[key] = item
        return item

    @property
    def nbytes(self) -> int:
        return sum(getattr(item, "nbytes", 0) for item in self._items.values())


@dataclass(eq=False)
class Found:
    """What a step says of its variables. Each row of `beliefs` is laid out as the template's variables
    are."""

    starts: Ints
    beliefs: list[Floats]
    """The first row is the hub's."""
    row: Ints
    """Of each individual."""
    gradients: list[Floats] = field(default_factory=list)

    def note(self, row: int, names: Ints, beliefs: Floats) -> None:
        self.beliefs[row][ranges(self.starts[names >> 1], np.diff(self.starts)[names >> 1])] = beliefs


@dataclass(eq=False)
class Step:
    slice: Slice
    before: Interface
    after: Interface
    stages: Stages
    findings: Findings
    """The hub's, by name."""
    hub: dict[str, Piece]
    kernels: list[Piece]
    """For each group."""
    counted: Floats
    """The cells of the populations' factors, which follow the model's."""
    log_scale: float
    """What those factors go without."""

    def forward(self, alpha: Floats, probs: Floats, tables: Shelf, maximise: bool) -> Floats:
        """Return the next message, not yet normalised. `tables` keeps what depends on `probs`."""
        self._probs, self._tables, self._maximise = np.append(probs, self.counted), tables, maximise
        self._trail: list[tuple[Ints, Floats, Ints, Floats, Transition | None]] = []
        for stage in self.stages.stages:
            live, moves = np.flatnonzero(alpha > -np.inf), None
            values, row = alpha[live], stage.row[live]
            if stage.kind == "group":
                moves = self._transition(stage.subject)
                row, table = moves.slots(row), moves.table
            else:
                table = self._table(stage)
            self._trail.append((live, values, row, table, moves))
            alpha = push(values, row, stage.target[live], table, stage.targets, maximise).ravel()
        return alpha

    def backward(self, beta: Floats, found: Found, inner: Ints, gradients: bool) -> Floats:
        """From d ln Z by the next message, fill in the posteriors and return d ln Z by the earlier one.

        Of individuals, those of the `inner` groups get all their variables, and the others those that are
        counted.
        """
        for stage, (live, values, row, table, moves) in zip(
            self.stages.stages[::-1], self._trail[::-1], strict=True
        ):
            above, target = beta.reshape(stage.targets, -1), stage.target[live]
            beta = np.full(len(stage.row), -np.inf)
            beta[live] = pull(row, target, table, above)
            if stage.kind == "look":
                self._note_look(found, stage, float_totals(row, np.exp(values + beta[live]), len(table)))
            elif stage.kind in self.hub:
                weights = np.exp(push(values, target, row, above, len(table), False) + table)
                self._note_piece(found, 0, self.hub[stage.kind], weights, 1)
            elif moves and (gradients or stage.subject in inner):
                met = values + beta[live] > (-np.inf if stage.subject in inner else LOG_UNMET)
                place, first = factorize(row[met])
                adjoints = push(values[met], target[met], place, above, len(first), False)
                weights = moves.expected_moves(row[met][first], adjoints)
                self._note_moves(found, 1 + stage.subject, stage.subject, weights)
            if stage.kind == "pool":
                self._note_histograms(found, np.exp(values + beta[live]), target)
        return beta

    def trace(self, cell: int, states: Ints, found: Found) -> tuple[int, Ints]:
        """From the best cell of the next message and each individual's state in it, fill in the best states,
        and return the same for the earlier message."""
        group, earlier = found.row - 1, np.empty_like(states)
        for stage, (live, values, row, table, moves) in zip(
            self.stages.stages[::-1], self._trail[::-1], strict=True
        ):
            target, new = divmod(cell, table.shape[1])
            entries = np.flatnonzero(stage.target[live] == target)
            best = entries[np.argmax(values[entries] + table[row[entries], new])]
            cell, chosen = int(live[best]), 1.0 * (np.arange(len(table)) == row[best])
            if stage.kind == "look":
                self._note_look(found, stage, chosen)
            elif stage.kind in self.hub:
                self._note_piece(
                    found, 0, self.hub[stage.kind], np.outer(chosen, np.arange(table.shape[1]) == new), 1
                )
            elif moves:
                counts, context = (
                    moves.best_moves(stage.row[cell], new),
                    stage.row[cell] // int(self.before.groups[stage.subject].cells),
                )
                members = np.flatnonzero(group == stage.subject)
                members = members[np.argsort(states[members], kind="stable")]
                ends, starts = np.nonzero(counts.T)
                bounds = offsets(counts[starts, ends])
                for k, (i, j) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
                    ours, weights = members[bounds[k] : bounds[k + 1]], np.zeros(moves.kernel.shape)
                    earlier[ours], found.row[ours], weights[context, i, j] = i, len(found.beliefs), 1.0
                    found.beliefs.append(np.ones(found.starts[-1]))
                    self._note_moves(found, len(found.beliefs) - 1, stage.subject, weights)
        return cell, earlier

    def _table(self, stage: Stage) -> Floats:
        if stage.kind == "pool":
            return np.zeros((1, 1))
        if stage.kind == "look":
            name = np.array([stage.subject])
            findings = self.findings[
                self.slice.network.table[self.slice.places(name)].repeat(len(self.findings)) >= 0
            ]
            return log(np.append(findings.likelihoods(name, self.slice.sizes[name]), 0.0))[:, None]
        piece, cut = self.hub[stage.kind], self.slice.before if stage.kind == "before" else self.slice.after
        table = self._tables.get((piece, self.counted.tobytes()), lambda: piece.table(self._probs))
        return table.reshape(-1, self.slice.cells(cut.new))

    def _transition(self, number: int) -> Transition:
        before, after, piece = self.before.groups[number], self.after.groups[number], self.kernels[number]

        def made() -> Transition:
            cells, table = self._moves(before, after), piece.table(self._probs)
            table = table.reshape(self.slice.cells(self.slice.kernels[after.build].given), -1)
            return Transition(
                np.where(cells < 0, -np.inf, table[:, cells]).copy(order="C"), before, after, self._maximise
            )

        return self._tables.get((piece, before, after), made)

    def _moves(self, before: Group, after: Group) -> Ints:
        """Return for each state before and after its cell in the kernel's table, or -1 if a static part
        differs."""
        names, columns = self.slice.kernels[after.build].new, []
        shape = len(before.states), len(after.states)
        possible = np.ones(shape, bool)
        for name, has_table in zip(
            names.tolist(), self.slice.network.table[self.slice.places(names)] >= 0, strict=True
        ):
            columns.append(
                np.broadcast_to(after.column(name) if has_table else before.column(name)[:, None], shape)
            )
            if not has_table and name in after.names:
                possible &= columns[-1] == after.column(name)
        cells = cell_numbers(
            [column.ravel() for column in columns], self.slice.sizes[names].tolist(), possible.size
        )
        return np.where(possible, cells.reshape(shape), -1)

    def _note_look(self, found: Found, stage: Stage, posterior: Floats) -> None:
        found.note(0, np.array([stage.subject]), posterior[:-1])

    def _note_piece(self, found: Found, row: int, piece: Piece, weights: Floats, members: float) -> None:
        solution = piece.expect(self._probs, weights)
        found.note(row, piece.names, solution.beliefs / members)
        found.gradients.append(solution.gradients)

    def _note_moves(self, found: Found, row: int, number: int, moves: Floats) -> None:
        before, after = self.before.groups[number], self.after.groups[number]
        cells = self._moves(before, after)
        weights = np.zeros((len(moves), self.slice.cells(self.slice.kernels[after.build].new)))
        np.add.at(weights, (slice(None), cells[cells >= 0]), moves[:, cells >= 0])
        self._note_piece(found, row, self.kernels[number], weights, moves.sum())
        self._note_states(found, row, after, moves.sum(axis=(0, 1)))

    def _note_histograms(self, found: Found, posterior: Floats, cells: Ints) -> None:
        """A member's chance of a state is the expected share of that state in its group."""
        shape = list(self.after.shape.values())
        table = float_totals(cells, posterior, int(self.after.cells))
        for number, group in enumerate(self.after.groups):
            chances = table.reshape(int(np.prod(shape[:number])), shape[number], -1).sum(axis=(0, 2))
            self._note_states(found, 1 + number, group, np.einsum("h,hs->s", chances, group.histograms))

    def _note_states(self, found: Found, row: int, group: Group, counts: Floats) -> None:
        for name in group.names:
            found.note(
                row,
                np.array([name]),
                float_totals(group.column(name), counts / counts.sum(), self.slice.sizes[name]),
            )
