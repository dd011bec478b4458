"""Running the stages of one step: forward for the next message, and back for posteriors or the best
states."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import NO_FLOATS, Floats, Ints, factorize, factorize_rows, float_totals, ranges
from prmkb.graph.factors import log
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.lifted.counting.convolution_kernels import pull, push
from prmkb.lifted.counting.joint_states import kernel_cells
from prmkb.lifted.counting.transitions import Transition, assign_moves
from prmkb.temporal.counting.emissions import Emissions
from prmkb.temporal.counting.groups import Group, Interface
from prmkb.temporal.counting.moves import Move
from prmkb.temporal.counting.nodes import place_of
from prmkb.temporal.counting.slices import CompiledPart, TimeSlice
from prmkb.temporal.counting.stages import Stage, Stages
from prmkb.temporal.counting.step_cache import StepCache
from prmkb.temporal.populations import PopulationFactors

LOG_UNMET = -60.0
"""An entry whose posterior is less than e to this adds nothing to an expected count."""


@dataclass(eq=False)
class StepPosteriors:
    """The posteriors and derivatives that one step has found. Each row of `beliefs` has a cell for each state
    of each variable of the template, which begin at `starts`."""

    starts: Ints
    beliefs: list[Floats]
    """The first row is the hub's, and then each group has one. Under a maximum more follow."""
    row: Ints
    """The row of each individual."""
    gradients: list[Floats] = field(default_factory=list)

    def note(self, row: int, nodes: Ints, beliefs: Floats) -> None:
        """Write the joined posteriors of some nodes into a row."""
        place = place_of(nodes)
        self.beliefs[row][ranges(self.starts[place], np.diff(self.starts)[place])] = beliefs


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

    slice: TimeSlice
    before: Interface
    after: Interface
    emissions: Emissions
    stages: Callable[[], Stages]
    findings: Findings
    """Those on the hub, whose variables are nodes."""
    hub: dict[str, CompiledPart]
    moves: dict[tuple[str, int], Move]
    """By the kind and the subject of their stages."""
    populations: PopulationFactors | None
    """The factors for the readings of populations."""

    def forward(self, alpha: Floats, probs: Floats, tables: StepCache, maximise: bool) -> Floats:
        """Return ln of the next message, not yet normalised, from the earlier one `alpha`. `tables` caches
        the tables that are computed from `probs`."""
        self._tables, self._maximise = tables, maximise
        self._population_values, self.log_scale = NO_FLOATS, 0.0
        """The cells of the populations' factors, and ln of the constant that was divided out of them."""
        if self.populations:
            message = self.populations.message(probs)
            scaled = message.tables(message.component[:1])
            self._population_values, self.log_scale = scaled.values, float(scaled.log_scales[0])
        self._model_probs = probs
        self._probs = np.append(probs, self._population_values)
        self._trail: list[_Pushed] = []
        for stage in self.stages().stages:
            live, transition = np.flatnonzero(alpha > -np.inf), None
            values, row = alpha[live], stage.row[live]
            if move := self.moves.get((stage.kind, stage.subject)):
                transition, width = self._transition(move), _rows_each(stage, move)
                row = transition.positions(row // width) * width + row % width
                table = transition.table.reshape(-1, int(move.after.cells) // width)
            else:
                table = self._table(stage)
            self._trail.append(_Pushed(stage, live, values, row, table, transition))
            alpha = push(values, row, stage.target[live], table, stage.targets, maximise).ravel()
        return alpha

    def backward(self, beta: Floats, found: StepPosteriors, inner: Ints, gradients: bool) -> Floats:
        """Reverse pass: from `beta`, ln of d ln Z / d(next message), return the same for the earlier message,
        and write the posteriors into `found`.

        The `inner` groups get posteriors of all their variables, and the others only of those that their
        histograms count.
        """
        for stage, live, values, row, table, transition in self._trail[::-1]:
            above, target = beta.reshape(stage.targets, -1), stage.target[live]
            beta = np.full(len(stage.row), -np.inf)
            beta[live] = pull(row, target, table, above)
            if stage.kind == "weigh":
                self._note_weighed(found, stage, float_totals(row, np.exp(values + beta[live]), len(table)))
            elif stage.kind == "pool":
                self._note_histograms(found, np.exp(values + beta[live]), target)
            elif stage.kind in self.hub:
                weights = np.exp(push(values, target, row, above, len(table), False) + table)
                self._note_part(found, 0, self.hub[stage.kind], weights, 1)
            elif transition and (gradients or stage.subject in inner):
                move = self.moves[stage.kind, stage.subject]
                met = values + beta[live] > (-np.inf if stage.subject in inner else LOG_UNMET)
                width = _rows_each(stage, move)
                position, offset = np.divmod(row[met], width)
                used, first = factorize(position)
                adjoints = push(
                    values[met], target[met], used * width + offset, above, len(first) * width, False
                )
                by_kernel = transition.kernel_adjoints(position[first], adjoints.reshape(len(first), -1))
                weights = np.exp(by_kernel + transition.kernel)  # the expected number of each move
                self._note_moves(found, 1 + stage.subject, move, weights)
        return beta

    def derivatives(self, found: StepPosteriors) -> Floats:
        """Return ln of the derivatives by the model's tables that `backward` has found, with those by the
        tables of the populations' members."""
        total = np.full(len(self._probs), -np.inf)
        for gradients in filter(len, found.gradients):
            np.logaddexp(total, gradients, out=total)
        own, by_value = np.split(total, [len(self._model_probs)])
        if not self.populations:
            return own
        return np.logaddexp(
            own, self.populations.gradients(self._model_probs, self._population_values, by_value)
        )

    def trace(self, cell: int, states: Ints, found: StepPosteriors) -> tuple[int, Ints]:
        """Viterbi's way back: from the best `cell` of the next message and each individual's state in it,
        write this step's best states into `found`. Return the cell and the states in the earlier message."""
        group, earlier = found.row - 1, np.empty_like(states)
        for stage, live, values, row, table, transition in self._trail[::-1]:
            target, new = divmod(cell, table.shape[1])
            entries = np.flatnonzero(stage.target[live] == target)
            best = entries[np.argmax(values[entries] + table[row[entries], new])]
            cell = int(live[best])
            chosen = np.zeros(len(table))
            chosen[row[best]] = 1.0
            if stage.kind == "weigh":
                self._note_weighed(found, stage, chosen)
            elif stage.kind in self.hub:
                weights = np.outer(chosen, np.arange(table.shape[1]) == new)
                self._note_part(found, 0, self.hub[stage.kind], weights, 1)
            elif transition:
                move, members = self.moves[stage.kind, stage.subject], np.flatnonzero(group == stage.subject)
                source, offset = divmod(int(stage.row[cell]), _rows_each(stage, move))
                counts = transition.moves(np.array([source]), np.array([new + offset]), None)
                # The members' known states are where a transition ends, and where an emission starts.
                if stage.kind == "group":
                    end = states[members]
                    (start,) = assign_moves(counts.transpose(0, 2, 1), end[None], None)
                    earlier[members] = start
                else:
                    start = states[members]
                    (end,) = assign_moves(counts, start[None], None)
                self._note_ways(found, move, source // int(move.before.cells), members, start, end)
        return cell, earlier

    def _note_ways(
        self, found: StepPosteriors, move: Move, context: int, members: Ints, start: Ints, end: Ints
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
            return np.zeros((1, int(self.emissions.choices) if stage.kind == "choose" else 1))
        if stage.kind == "weigh":
            node = np.array([stage.subject])
            has_table = self.slice.network.table[self.slice.places(node)[0]] >= 0
            findings = self.findings if has_table else NO_FINDINGS
            return log(np.append(findings.likelihoods(node, self.slice.sizes[node]), 0.0))[:, None]
        compiled = self.hub[stage.kind]
        table = self._tables.get(
            (compiled, self._population_values.tobytes()), lambda: compiled.table(self._probs)
        )
        return table.reshape(-1, self.slice.cells(compiled.part.new))

    def _transition(self, move: Move) -> Transition:
        """Return the transition of a group's histogram, from the weights with which one member moves."""

        def made() -> Transition:
            cells = self._cells(move)
            table = move.compiled.table(self._probs).reshape(self.slice.cells(move.compiled.part.given), -1)
            kernel = np.where(cells < 0, -np.inf, table[:, cells]).copy(order="C")
            return Transition(kernel, move.after.size, self._maximise)

        return self._tables.get(move, made)

    def _cells(self, move: Move) -> Ints:
        """Return for each state i before and j after the cell that they have in the table of the move's part,
        or -1 if they disagree on a variable that cannot change."""
        part = move.compiled.part
        is_drawn = part.tables[self.slice.places(part.new)]
        earlier = part.new[~is_drawn].tolist()
        later = [node for node in part.new.tolist() if node in move.after.nodes]
        sets = (earlier, move.before.columns(earlier)), (later, move.after.columns(later))
        return kernel_cells(self.slice.sizes, part.new.tolist(), *sets)

    def _note_weighed(self, found: StepPosteriors, stage: Stage, posterior: Floats) -> None:
        found.note(0, np.array([stage.subject]), posterior[:-1])

    def _note_part(
        self, found: StepPosteriors, row: int, compiled: CompiledPart, weights: Floats, members: float
    ) -> None:
        """Write the posteriors of a compiled part's variables, if its cells are used `weights` times by so
        many `members`."""
        solution = compiled.expect(self._probs, weights)
        found.note(row, compiled.nodes, solution.beliefs / members)
        found.gradients.append(solution.gradients)

    def _note_moves(self, found: StepPosteriors, row: int, move: Move, members: Floats) -> None:
        """Write a group's posteriors, given that members[c, i, j] are expected to go from state i to j in the
        context c."""
        cells = self._cells(move)
        weights = np.zeros((len(members), self.slice.cells(move.compiled.part.new)))
        np.add.at(weights.T, cells[cells >= 0], members[:, cells >= 0].T)
        self._note_part(found, row, move.compiled, weights, members.sum())
        self._note_states(found, row, move.after, members.sum(axis=(0, 1)))

    def _note_histograms(self, found: StepPosteriors, posterior: Floats, cells: Ints) -> None:
        """Write each group's posteriors from the message's: P(a member has state s) = E[h_s] / n."""
        shape = list(self.after.shape.values())
        table = float_totals(cells, posterior, int(self.after.cells))
        for number, group in enumerate(self.after.groups):
            chances = table.reshape(int(np.prod(shape[:number])), shape[number], -1).sum(axis=(0, 2))
            self._note_states(found, 1 + number, group, np.einsum("h,hs->s", chances, group.histograms))

    def _note_states(self, found: StepPosteriors, row: int, group: Group, counts: Floats) -> None:
        """Write the posteriors of a group's counted variables, from its expected histogram."""
        for node in group.nodes:
            found.note(
                row,
                np.array([node]),
                float_totals(group.column(node), counts / counts.sum(), self.slice.sizes[node]),
            )


def _rows_each(stage: Stage, move: Move) -> int:
    """Return how many rows of a stage's table each row of its transition makes. An entry of an emission stage
    has chosen its histogram already, so there each cell is a row."""
    return int(move.after.cells) if stage.kind == "emission" else 1
