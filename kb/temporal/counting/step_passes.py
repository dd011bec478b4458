"""Running the stages of one step: forward for the next message, and back for posteriors or the best
states."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from prmkb.base.arrays import Floats, Ints, factorize, factorize_rows, float_totals, ranges
from prmkb.graph.factors import log
from prmkb.graph.findings import Findings
from prmkb.lifted.counting.convolution_kernels import pull, push
from prmkb.lifted.counting.transitions import Transition
from prmkb.temporal.counting.groups import Group, Interface
from prmkb.temporal.counting.moves import Move
from prmkb.temporal.counting.reports import Reports
from prmkb.temporal.counting.slices import Piece, Slice, cell_numbers
from prmkb.temporal.counting.stages import Stage, Stages

LOG_UNMET = -60.0
"""An entry whose posterior is less than e to this adds nothing to an expected count."""
Kept = TypeVar("Kept")


class Shelf:
    """A cache of what like steps share. Past its `room` in bytes, the item that was unused longest is
    dropped."""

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
    """The posteriors and derivatives that one step has found. Each row of `beliefs` has a cell for each state
    of each variable of the template, which begin at `starts`."""

    starts: Ints
    beliefs: list[Floats]
    """The first row is the hub's."""
    row: Ints
    """The row of each individual."""
    gradients: list[Floats] = field(default_factory=list)

    def note(self, row: int, names: Ints, beliefs: Floats) -> None:
        """Write the joined posteriors of some named variables into a row."""
        self.beliefs[row][ranges(self.starts[names >> 1], np.diff(self.starts)[names >> 1])] = beliefs


class _Pushed(NamedTuple):
    """What the reverse pass needs of a stage: its `live` entries, whose weight is not zero, their `values`
    and rows, and its table."""

    stage: Stage
    live: Ints
    values: Floats
    row: Ints
    table: Floats
    transition: Transition | None


@dataclass(eq=False)
class Step:
    """One step of a component, ready to run. `backward` and `trace` use what the last `forward` left."""

    slice: Slice
    before: Interface
    after: Interface
    reports: Reports
    stages: Callable[[], Stages]
    findings: Findings
    """Those on the hub, whose variables are names."""
    hub: dict[str, Piece]
    moves: dict[tuple[str, int], Move]
    """By the kind and the subject of their stages."""
    counted: Floats
    """The cells of the populations' factors, which follow the model's."""
    log_scale: float
    """ln of the constant that was divided out of those factors."""

    def forward(self, alpha: Floats, probs: Floats, tables: Shelf, maximise: bool) -> Floats:
        """Return ln of the next message, not yet normalised, from the earlier one `alpha`. `tables` caches
        the tables that are computed from `probs`."""
        self._probs, self._tables, self._maximise = np.append(probs, self.counted), tables, maximise
        self._trail: list[_Pushed] = []
        for stage in self.stages().stages:
            live, transition = np.flatnonzero(alpha > -np.inf), None
            values, row = alpha[live], stage.row[live]
            if move := self.moves.get((stage.kind, stage.subject)):
                transition, cuts = self._transition(move), _cuts(stage, move)
                row = transition.positions(row // cuts) * cuts + row % cuts
                table = transition.table.reshape(-1, int(move.after.cells) // cuts)
            else:
                table = self._table(stage)
            self._trail.append(_Pushed(stage, live, values, row, table, transition))
            alpha = push(values, row, stage.target[live], table, stage.targets, maximise).ravel()
        return alpha

    def backward(self, beta: Floats, found: Found, inner: Ints, gradients: bool) -> Floats:
        """Reverse pass: from `beta`, ln of d ln Z / d(next message), return the same for the earlier message,
        and write the posteriors into `found`.

        The `inner` groups get posteriors of all their variables, and the others only of those that their
        histograms count.
        """
        for stage, live, values, row, table, transition in self._trail[::-1]:
            above, target = beta.reshape(stage.targets, -1), stage.target[live]
            beta = np.full(len(stage.row), -np.inf)
            beta[live] = pull(row, target, table, above)
            if stage.kind == "look":
                self._note_look(found, stage, float_totals(row, np.exp(values + beta[live]), len(table)))
            elif stage.kind == "pool":
                self._note_histograms(found, np.exp(values + beta[live]), target)
            elif stage.kind in self.hub:
                weights = np.exp(push(values, target, row, above, len(table), False) + table)
                self._note_piece(found, 0, self.hub[stage.kind], weights, 1)
            elif transition and (gradients or stage.subject in inner):
                move = self.moves[stage.kind, stage.subject]
                met = values + beta[live] > (-np.inf if stage.subject in inner else LOG_UNMET)
                slot, part = np.divmod(row[met], cuts := _cuts(stage, move))
                place, first = factorize(slot)
                adjoints = push(
                    values[met], target[met], place * cuts + part, above, len(first) * cuts, False
                )
                by_kernel = transition.kernel_adjoints(slot[first], adjoints.reshape(len(first), -1))
                weights = np.exp(by_kernel + transition.kernel)  # the expected number of each move
                self._note_moves(found, 1 + stage.subject, move, weights)
        return beta

    def trace(self, cell: int, states: Ints, found: Found) -> tuple[int, Ints]:
        """Viterbi's way back: from the best `cell` of the next message and each individual's state in it,
        write this step's best states into `found`. Return the cell and the states in the earlier message."""
        group, earlier = found.row - 1, np.empty_like(states)
        for stage, live, values, row, table, transition in self._trail[::-1]:
            target, new = divmod(cell, table.shape[1])
            entries = np.flatnonzero(stage.target[live] == target)
            best = entries[np.argmax(values[entries] + table[row[entries], new])]
            cell, chosen = int(live[best]), 1.0 * (np.arange(len(table)) == row[best])
            if stage.kind == "look":
                self._note_look(found, stage, chosen)
            elif stage.kind in self.hub:
                weights = np.outer(chosen, np.arange(table.shape[1]) == new)
                self._note_piece(found, 0, self.hub[stage.kind], weights, 1)
            elif transition:
                move, members = self.moves[stage.kind, stage.subject], np.flatnonzero(group == stage.subject)
                source, part = divmod(int(stage.row[cell]), _cuts(stage, move))
                (counts,) = transition.moves(np.array([source]), np.array([new + part]), None)
                start, end = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), axis=1)
                # The members' known states are where a transition ends, and where a report starts.
                order = np.argsort(end if stage.kind == "group" else start, kind="stable")
                members = members[np.argsort(states[members], kind="stable")]
                start = start[order]
                end = end[order]
                earlier[members] = start
                self._note_ways(found, move, source // int(move.before.cells), members, start, end)
        return cell, earlier

    def _note_ways(
        self, found: Found, move: Move, context: int, members: Ints, start: Ints, end: Ints
    ) -> None:
        """Write the best states of some members, each of which moves from its `start` to its `end`. Members
        that move alike share a new row of `found`."""
        way, first = factorize_rows(found.row[members], start, end)
        rows = len(found.beliefs) + way
        for k in first.tolist():
            weights = np.zeros(self._transition(move).kernel.shape)
            weights[context, start[k], end[k]] = 1.0
            found.beliefs.append(found.beliefs[found.row[members[k]]].copy())
            self._note_moves(found, len(found.beliefs) - 1, move, weights)
        found.row[members] = rows

    def _table(self, stage: Stage) -> Floats:
        """Return ln of the table of a stage that is no transition."""
        if stage.kind in ("choose", "pool"):
            return np.zeros((1, int(self.reports.choices) if stage.kind == "choose" else 1))
        if stage.kind == "look":
            name = np.array([stage.subject])
            findings = self.findings[
                self.slice.network.table[self.slice.places(name)].repeat(len(self.findings)) >= 0
            ]
            return log(np.append(findings.likelihoods(name, self.slice.sizes[name]), 0.0))[:, None]
        piece = self.hub[stage.kind]
        table = self._tables.get((piece, self.counted.tobytes()), lambda: piece.table(self._probs))
        return table.reshape(-1, self.slice.cells(piece.cut.new))

    def _transition(self, move: Move) -> Transition:
        """Return the transition of a group's histogram, from the weights with which one member moves."""

        def made() -> Transition:
            cells = self._cells(move)
            table = move.piece.table(self._probs).reshape(self.slice.cells(move.piece.cut.given), -1)
            kernel = np.where(cells < 0, -np.inf, table[:, cells]).copy(order="C")
            return Transition(kernel, move.after.size, self._maximise)

        return self._tables.get(move, made)

    def _cells(self, move: Move) -> Ints:
        """Return for each state i before and j after the cell that they have in the piece's table, or -1 if
        they disagree on a variable that cannot change."""
        before, after, cut = move.before, move.after, move.piece.cut
        shape, columns = (len(before.states), len(after.states)), []
        possible = np.ones(shape, bool)
        for name, is_drawn in zip(cut.new.tolist(), cut.tables[self.slice.places(cut.new)], strict=True):
            column = np.broadcast_to(after.column(name) if is_drawn else before.column(name)[:, None], shape)
            if not is_drawn and name in after.names:
                possible &= column == after.column(name)
            columns.append(column.ravel())
        cells = cell_numbers(columns, self.slice.sizes[cut.new].tolist(), possible.size)
        return np.where(possible, cells.reshape(shape), -1)

    def _note_look(self, found: Found, stage: Stage, posterior: Floats) -> None:
        found.note(0, np.array([stage.subject]), posterior[:-1])

    def _note_piece(self, found: Found, row: int, piece: Piece, weights: Floats, members: float) -> None:
        """Write the posteriors of a piece's variables, if its cells are used `weights` times by so many
        `members`."""
        solution = piece.expect(self._probs, weights)
        found.note(row, piece.names, solution.beliefs / members)
        found.gradients.append(solution.gradients)

    def _note_moves(self, found: Found, row: int, move: Move, members: Floats) -> None:
        """Write a group's posteriors, given that members[c, i, j] are expected to go from state i to j in the
        context c."""
        cells = self._cells(move)
        weights = np.zeros((len(members), self.slice.cells(move.piece.cut.new)))
        np.add.at(weights.T, cells[cells >= 0], members[:, cells >= 0].T)
        self._note_piece(found, row, move.piece, weights, members.sum())
        self._note_states(found, row, move.after, members.sum(axis=(0, 1)))

    def _note_histograms(self, found: Found, posterior: Floats, cells: Ints) -> None:
        """Write each group's posteriors from the message's: P(a member has state s) = E[h_s] / n."""
        shape = list(self.after.shape.values())
        table = float_totals(cells, posterior, int(self.after.cells))
        for number, group in enumerate(self.after.groups):
            chances = table.reshape(int(np.prod(shape[:number])), shape[number], -1).sum(axis=(0, 2))
            self._note_states(found, 1 + number, group, np.einsum("h,hs->s", chances, group.histograms))

    def _note_states(self, found: Found, row: int, group: Group, counts: Floats) -> None:
        """Write the posteriors of a group's counted variables, from its expected histogram."""
        for name in group.names:
            found.note(
                row,
                np.array([name]),
                float_totals(group.column(name), counts / counts.sum(), self.slice.sizes[name]),
            )


def _cuts(stage: Stage, move: Move) -> int:
    """Return into how many rows of a stage's table each row of its transition is cut. An entry of a report
    stage has chosen its histogram already, so there each cell is a row."""
    return int(move.after.cells) if stage.kind == "report" else 1
