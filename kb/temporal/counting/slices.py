"""One step of the hub and of an example of each build, cut into the pieces that the pipeline solves.

A variable's *name* is twice its place in the template, plus one if it is that of the step before. So steps
that are alike share a slice. Within a step, the hub's variables come *before* the individuals, unless they
depend on this step's counts; those come *after*.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import NO_BOOLS, Bools, Floats, Ints, among, components, marks, offsets
from prmkb.base.graph_kernels import reachable
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.graph.findings import Findings
from prmkb.graph.network import ADDED, Arcs, GroundNetwork
from prmkb.inference.factorising.aggregate_trees import NO_AGGREGATES
from prmkb.inference.factorising.families import Families
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.subproblem import Compiler, Subproblem
from prmkb.model.aggregate_functions import Fold
from prmkb.store.catalog.steps import step_of, variable_of
from prmkb.temporal.counting.individuals import Individuals


@dataclass(frozen=True, eq=False)
class Count:
    """An aggregate over individuals."""

    name: int
    fold: Fold
    inputs: list[tuple[int, int, Ints]]
    """For each variable that it reads of an example: its build, its name, and its running state by its
    state."""
    is_early: bool
    """Whether it reads them as they were before the step."""
    of_reports: bool
    """Whether it reads what they do not remember. See `reports.py`."""


@dataclass(frozen=True, eq=False)
class Cut:
    """A part of a slice, which computes t(given, new) = Σ Π of its `tables`, summed over all their other
    variables. `given` and `new` are names."""

    tables: Bools
    given: Ints
    new: Ints


class Slice:
    """One step of the hub and of the examples, with the cuts into which it falls."""

    def __init__(
        self, individuals: Individuals, network: GroundNetwork, step: int, idle: Sequence[int]
    ) -> None:
        """`network` is that step, unrolled. The counts whose names are `idle` are left out."""
        template, keys = individuals.template, network.variables.variable
        place = template.network.places(variable_of(keys))
        place[keys >= ADDED] = -1
        earlier = (step_of(keys) == step - 1) & ~template.static[place]
        self.network, self.names = network, np.where(place < 0, -1, 2 * place + earlier)
        self._places = np.full(2 * len(template), -1)
        self._places[self.names[place >= 0]] = np.flatnonzero(place >= 0)
        self.sizes: Ints = template.sizes.repeat(2)
        """The number of states of each variable, by its name."""
        self._build = np.append(individuals.build_of_place, -1)[place]
        self._hub = hub = (self._build < 0) & ~among(self.names, np.array(idle, np.int64))
        self._arcs = arcs = network.arcs[(hub | (self._build >= 0))[network.arcs.child]]
        self._lasts = lasts = np.append(template.interface, False)[place] & ~earlier

        inputs = arcs[hub[arcs.child] & ~hub[arcs.parent]]
        counts = network.mark(inputs.child)
        late = counts & ~network.mark(inputs.child[earlier[inputs.parent]])
        of_reports, reporting = self._find_reports(inputs[late[inputs.child]])
        self.counts = list(self._counts(counts, late, of_reports))
        self.unread: list[int] = self.names[of_reports & ~lasts & ~network.mark(arcs.parent)].tolist()
        """The counts of reports that matter only if they are observed or asked about."""
        derived = late & ~of_reports
        self.tied = [count for count in self.counts if (derived & lasts)[self._places[count.name]]]
        """The counts that the next step reads. They follow from the histograms."""
        self.lasting: Ints = self.names[hub & lasts & ~derived]
        """The rest of the hub's interface."""
        self.settled: Ints = self.names[hub & (network.table < 0) & ~earlier]
        """The static variables whose tables belong to the first step."""
        self.before, self.after = self._cut_hub(counts, late)

        counted = network.mark(inputs.parent[late[inputs.child]])
        shown, builds = (lasts | counted) & ~reporting, range(int(individuals.build.max()) + 1)
        members = [self._build == number for number in builds]
        self.states: list[Ints] = [self.names[ours & shown] for ours in members]
        """For each build, the variables whose joint states its histograms count after the step."""
        self.kernels = [self._cut(ours & ~reporting, shown) for ours in members]
        """For each build, the cut that gives P(a member's states after | its states before, the hub)."""
        self.reported: list[Ints] = [self.names[ours & reporting & counted] for ours in members]
        self.reports = [self._cut(ours & reporting, counted) for ours in members]
        """For each build, its reports, and the cut that gives P(those | a member's states, the hub)."""

    def _find_reports(self, inputs: Arcs) -> tuple[Bools, Bools]:
        """Mark the counts of reports, and the members' variables that are summed out with the reports.

        `inputs` are the arcs into the counts of this step. Nothing is marked unless, within a member, the
        reports depend only on what it remembers after this step.
        """
        network, arcs, lasts = self.network, self._arcs, self._lasts
        counts = network.mark(inputs.child[~lasts[inputs.parent]])
        reports = inputs.parent[counts[inputs.child]]
        arcs = arcs[(self._build[arcs.child] >= 0) & (self._build[arcs.parent] >= 0)]
        forgotten = arcs[~lasts[arcs.parent]]
        label = components(len(network), forgotten.child, forgotten.parent)
        reporting = marks(len(network), label[reports])[label]
        is_apart = not (reporting & (lasts | (network.table < 0))).any()
        return counts & is_apart, reporting & is_apart

    def _counts(self, counts: Bools, late: Bools, of_reports: Bools) -> Iterator[Count]:
        """Yield the marked aggregates. The `late` ones read this step, and the others the one before."""
        families = Families(self.network.only(counts), np.full(len(self.network), -1), False)
        given = families.aggregates or NO_AGGREGATES
        for number, variable in enumerate(given.variable.tolist()):
            fold, ours = given.folds[given.fold[number]], given.aggregate == number
            inputs = [
                (
                    int(self._build[each]),
                    int(self.names[each]),
                    fold.leaves if cast < 0 else fold.leaves[given.conversions[cast]],
                )
                for each, cast in zip(given.input[ours], given.conversion[ours], strict=True)
            ]
            yield Count(int(self.names[variable]), fold, inputs, not late[variable], of_reports[variable])

    def _cut(self, ours: Bools, shown: Bools) -> Cut:
        """Return the cut of `ours`, some variables of one example, given those of the hub that they read.

        Its new variables are those that are `shown`, and the example's own that it reads but has no table
        for, such as its state before the step.
        """
        tables = ours & (self.network.table >= 0)
        read = self.network.mark(self._arcs.parent[tables[self._arcs.child]])
        left = (ours & shown) | ((ours | read) & ~tables & ~self._hub)
        return Cut(tables, self.names[read & self._hub], self.names[left])

    def _cut_hub(self, counts: Bools, late: Bools) -> tuple[Cut, Cut]:
        """Divide the hub's tables into those before the individuals, and those that depend on this step's
        counts.

        If individuals read a variable of the second kind, the first cut lists all its states with weight one,
        and the second applies its table.
        """
        network, arcs, hub, lasts = self.network, self._arcs, self._hub, self._lasts

        def read_by(some: Bools) -> Bools:
            return network.mark(arcs.parent[some[arcs.child]])

        children = offsets(np.bincount(arcs.parent, minlength=len(network)))
        below = reachable(late, children, arcs.child[np.argsort(arcs.parent, kind="stable")])
        tables = hub & (network.table >= 0) & ~counts
        before, after = tables & ~below, tables & below
        known, contexts = hub & ((network.table < 0) | (counts & ~late)), read_by(~hub) & hub
        new = (before & (lasts | read_by(after))) | (contexts & ~known)
        decided = (read_by(after) & ~after) | (after & contexts)
        return (
            Cut(before, self.names[known & read_by(before)], self.names[new]),
            Cut(after, self.names[decided], self.names[after & lasts & ~contexts]),
        )

    def places(self, names: Ints) -> Ints:
        """Return where some named variables are in the network."""
        return self._places[names]

    def on(self, findings: Findings, cut: Cut) -> Findings:
        """Keep the findings on the variables whose tables are in a cut."""
        place = self._places[findings.variable]
        return findings[(place >= 0) & cut.tables[place]]

    def joint_states(self, names: Ints) -> Ints:
        """Return every joint state of some variables as a row, the last variable changing fastest."""
        return np.indices(self.sizes[names].tolist()).reshape(len(names), self.cells(names)).T

    def cells(self, names: Ints) -> int:
        return math.prod(self.sizes[names].tolist())


class Piece:
    """A cut of a slice under some findings, compiled."""

    def __init__(
        self, whole: Slice, cut: Cut, findings: Findings, template: Subproblem, compiler: Compiler, asks: bool
    ) -> None:
        """The `template` has the settings, and says whether to maximise and which tables vary.

        If it `asks`, the posteriors of all the cut's variables are outputs. If not, tables that sum to one
        are pruned, and add nothing to expected counts.
        """
        network = whole.network.only(cut.tables).observing(findings.moved(whole.places(findings.variable)))
        kept = whole.places(np.append(cut.given, cut.new))
        outputs = np.flatnonzero(cut.tables & (network.sizes > 1) & asks)
        self.cut, self._keeps = cut, bool(len(kept))
        self.names = whole.names[outputs]
        """The variables whose posteriors it gives."""
        self.compiled = compiler(
            replace(
                template,
                network=network,
                outputs=Scopes.singletons(outputs),
                kept=Scopes.repeated(kept) if len(kept) else NO_SCOPES,
                maximised=np.ones(len(network), bool) if template.maximised.any() else NO_BOOLS,
            )
        )

    def table(self, probs: Floats) -> Floats:
        """Return ln t(given, new) in row-major order, under the model's numbers `probs`."""
        solution = self.compiled.run(probs)
        return solution.log_z + (solution.log_remainder if self._keeps else np.zeros(1))

    def expect(self, probs: Floats, weights: Floats) -> Solution:
        """Return the expected counts of its variables' states, and the derivatives of Σ weights · ln t.
        `weights` has the expected number of times that each cell of t is used."""
        return self.compiled.run(
            probs, Weights(weights.ravel() if self._keeps else 1.0, float(weights.sum()))
        )


def cell_numbers(columns: Sequence[Ints], sizes: Sequence[int], count: int) -> Ints:
    """Return the row-major cell of each of `count` joint states."""
    cells = np.zeros(count, np.int64)
    for column, size in zip(columns, sizes, strict=True):
        cells = cells * size + column
    return cells
