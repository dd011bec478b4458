"""One step of the hub and of an example of each build, cut into the pieces that the pipeline solves.

A variable's *name* is twice its place in the template, plus one if it is that of the step before. So steps
that are alike share a slice. Within a step, the hub's variables come *before* the individuals, unless they
depend on this step's counts; those come *after*.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import NO_BOOLS, Bools, Floats, Ints, offsets
from prmkb.base.grouping import reachable
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.graph.findings import Findings
from prmkb.graph.network import ADDED, GroundNetwork
from prmkb.inference.aggregates import NO_AGGREGATES
from prmkb.inference.families import Families
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.subproblem import Compiler, Subproblem
from prmkb.model.aggregates import Fold
from prmkb.store.steps import step_of, variable_of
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


@dataclass(frozen=True, eq=False)
class Cut:
    """Some tables of a slice, as a function of the `given` variables that leaves the `new` ones."""

    tables: Bools
    given: Ints
    new: Ints


class Slice:
    def __init__(self, individuals: Individuals, network: GroundNetwork, step: int) -> None:
        """`network` is that step, unrolled."""
        template, keys, arcs = individuals.template, network.variables.variable, network.arcs
        place = template.network.places(variable_of(keys))
        place[keys >= ADDED] = -1
        earlier = (step_of(keys) == step - 1) & ~template.static[place]
        self.network, self.names = network, np.where(place < 0, -1, 2 * place + earlier)
        self._places = np.full(2 * len(template), -1)
        self._places[self.names[place >= 0]] = np.flatnonzero(place >= 0)
        self.sizes: Ints = template.sizes.repeat(2)
        """By name."""
        build = np.append(individuals.build_of_place, -1)[place]
        hub, has_table = build < 0, network.table >= 0
        lasts = np.append(template.interface, False)[place] & ~earlier
        counted = arcs[hub[arcs.child] & ~hub[arcs.parent]]
        counts = network.mark(counted.child)
        late = counts & ~network.mark(counted.child[earlier[counted.parent]])

        given = Families(network.only(counts), np.full(len(network), -1), False).aggregates or NO_AGGREGATES
        self.counts = []
        for number, variable in enumerate(given.variable.tolist()):
            fold, ours = given.folds[given.fold[number]], given.aggregate == number
            inputs = [
                (
                    int(build[each]),
                    int(self.names[each]),
                    fold.leaves if cast < 0 else fold.leaves[given.conversions[cast]],
                )
                for each, cast in zip(given.input[ours], given.conversion[ours], strict=True)
            ]
            self.counts.append(Count(int(self.names[variable]), fold, inputs, not late[variable]))

        shown = lasts | network.mark(counted.parent[late[counted.child]])
        self.kernels: list[Cut] = []
        """For each build. It is given the hub's variables that it reads, and leaves its states before and
        after."""
        self.states: list[Ints] = []
        """For each build, the variables whose joint states its histograms count after the step."""
        for number in range(int(individuals.build.max()) + 1):
            ours = build == number
            context = network.mark(arcs.parent[ours[arcs.child]]) & hub
            self.kernels.append(
                Cut(ours & has_table, self.names[context], self.names[ours & (shown | ~has_table)])
            )
            self.states.append(self.names[ours & shown])

        order = np.argsort(arcs.parent, kind="stable")
        below = reachable(late, offsets(np.bincount(arcs.parent, minlength=len(network))), arcs.child[order])
        before, after = hub & has_table & ~counts & ~below, hub & has_table & ~counts & below
        known = hub & (~has_table | (counts & ~late))
        contexts = network.mark(arcs.parent[~hub[arcs.child]]) & hub
        read_after = network.mark(arcs.parent[after[arcs.child]])
        new = (before & (lasts | read_after)) | (contexts & ~known)
        self.before = Cut(
            before, self.names[known & network.mark(arcs.parent[before[arcs.child]])], self.names[new]
        )
        decided = (read_after & ~after) | (after & contexts)
        self.after = Cut(after, self.names[decided], self.names[after & lasts & ~contexts])
        self.lasting: Ints = self.names[hub & lasts & ~late]
        """The hub's part of the interface, without the counts, which follow from the histograms."""
        self.tied = [count for count in self.counts if not count.is_early and lasts[self._places[count.name]]]
        self.settled: Ints = self.names[hub & ~has_table & ~earlier]
        """The static variables whose tables belong to the first step."""

    def places(self, names: Ints) -> Ints:
        return self._places[names]

    def on(self, findings: Findings, cut: Cut) -> Findings:
        """Return those of some findings by name that weigh a cut's tables."""
        place = self._places[findings.variable]
        return findings[(place >= 0) & cut.tables[place]]

    def joint_states(self, names: Ints) -> Ints:
        """Return a row for each, the last name changing fastest."""
        return np.indices(self.sizes[names].tolist()).reshape(len(names), self.cells(names)).T

    def cells(self, names: Ints) -> int:
        return math.prod(self.sizes[names].tolist())


class Piece:
    """A cut of a slice under some findings, compiled."""

    def __init__(
        self, whole: Slice, cut: Cut, findings: Findings, template: Subproblem, compiler: Compiler
    ) -> None:
        """The `template` has the settings, and says whether to maximise and which tables vary."""
        network = whole.network.only(cut.tables).observing(findings.moved(whole.places(findings.variable)))
        kept, outputs = (
            whole.places(np.append(cut.given, cut.new)),
            np.flatnonzero(cut.tables & (network.sizes > 1)),
        )
        self.names, self._keeps = whole.names[outputs], bool(len(kept))
        """Of the variables whose posteriors it gives."""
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
        """Return its logs, over the given variables and then the new ones."""
        solution = self.compiled.run(probs)
        return solution.log_z + (solution.log_remainder if self._keeps else np.zeros(1))

    def expect(self, probs: Floats, weights: Floats) -> Solution:
        """Return the posteriors and the derivatives, if the table's cells are met so often."""
        return self.compiled.run(
            probs, Weights(weights.ravel() if self._keeps else 1.0, float(weights.sum()))
        )


def cell_numbers(columns: Sequence[Ints], sizes: Sequence[int], count: int) -> Ints:
    """Return the row-major cell of each of `count` joint states."""
    cells = np.zeros(count, np.int64)
    for column, size in zip(columns, sizes, strict=True):
        cells = cells * size + column
    return cells
