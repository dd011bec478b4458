"""One step of the hub and of an example of each cohort, divided into the parts that the planner solves.

A step's product of tables is  hub_before · Π members' kernels · Π members' emissions · hub_after.  The hub's
variables come *before* the individuals, unless they depend on this step's counts; those come *after*.
Variables are known by their nodes (`nodes.py`), so steps that are alike share a slice.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import NO_BOOLS, NO_INTS, Bools, Floats, Ints, among, components, marks
from prmkb.base.frozen import frozen
from prmkb.graph.editing import descendants, with_constants
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.graph.findings import Findings
from prmkb.graph.network import ADDED, Arcs, GroundNetwork
from prmkb.inference.factorising.aggregate_trees import NO_AGGREGATES
from prmkb.inference.factorising.families import Families
from prmkb.inference.problem import Solution, Weights
from prmkb.inference.subproblem import Compiler, Subproblem
from prmkb.model.aggregate_functions import Combiner
from prmkb.store.catalog.steps import step_of, variable_of
from prmkb.temporal.counting.events import Event
from prmkb.temporal.counting.individuals import HUB, Individuals
from prmkb.temporal.counting.nodes import in_step_before, node_at


class CountInput(NamedTuple):
    """A variable that an aggregate reads of each individual of a cohort."""

    cohort: int
    node: int
    leaves: Ints
    """What each state of the variable adds to the aggregate's running state."""


@frozen(eq=False)
class Count:
    """An aggregate over individuals."""

    node: int
    combiner: Combiner
    inputs: list[CountInput]
    is_early: bool
    """Whether the aggregate reads the individuals as they were before the step."""
    of_emissions: bool
    """Whether the aggregate reads what the individuals do not remember. See `emissions.py`."""


@frozen(eq=False)
class SlicePart:
    """A part of a slice, which computes t(given, new) = Σ Π of its `tables`, summed over all their other
    variables. `given` and `new` are nodes."""

    tables: Bools
    given: Ints
    new: Ints


class TimeSlice:
    """One step of the hub and of the examples, with the parts into which it falls."""

    def __init__(
        self, individuals: Individuals, network: GroundNetwork, step: int, idle: Sequence[int]
    ) -> None:
        """`network` is that step, unrolled. The counts whose nodes are `idle` are left out."""
        template, keys = individuals.template, network.variables.variable
        is_added = keys >= ADDED
        place = np.where(is_added, -1, template.network.places(variable_of(keys)))
        is_earlier = (step_of(keys) == step - 1) & ~template.static[place]
        self.network = network
        self.nodes = np.where(is_earlier, in_step_before(node_at(place)), node_at(place))
        """The node of each place of the network. The factors for the readings of populations have -1."""
        self.nodes[is_added] = -1
        self.sizes: Ints = template.sizes.repeat(2)
        """The number of states of each node."""
        self._places = np.full(len(self.sizes), -1)
        self._places[self.nodes[~is_added]] = np.flatnonzero(~is_added)
        self._cohort = np.append(individuals.cohort_of_place, HUB)[place]
        self._hub = hub = (self._cohort == HUB) & ~among(self.nodes, np.array(idle, np.int64))
        self._arcs = arcs = network.arcs[(hub | (self._cohort != HUB))[network.arcs.child]]
        self._is_carried = is_carried = template.interface[place] & ~is_added & ~is_earlier

        inputs = arcs[hub[arcs.child] & ~hub[arcs.parent]]
        counts = network.mark(inputs.child)
        late = counts & ~network.mark(inputs.child[is_earlier[inputs.parent]])
        of_emissions, emitting = self._find_emissions(inputs[late[inputs.child]])
        self.counts = list(self._counts(counts, late, of_emissions))
        self.unread: list[int] = self.nodes[of_emissions & ~is_carried & ~network.mark(arcs.parent)].tolist()
        """The counts of emissions that matter only if they are observed or asked about."""
        derived = late & ~of_emissions
        self.tied = [count for count in self.counts if (derived & is_carried)[self._places[count.node]]]
        """The counts that the next step reads. They follow from the histograms."""
        self.carried: Ints = self.nodes[hub & is_carried & ~derived]
        """The rest of the hub's interface."""
        self.static: Ints = self.nodes[hub & (network.table < 0) & ~is_earlier]
        """The static variables of the hub, in a later step. Their tables belong to the first."""
        self.before, self.after = self._divide_hub(counts, late)

        counted = network.mark(inputs.parent[late[inputs.child]])
        shown = (is_carried | counted) & ~emitting
        members = [self._cohort == number for number in range(int(individuals.cohort.max()) + 1)]
        self.states: list[Ints] = [self.nodes[ours & shown] for ours in members]
        """For each cohort, the variables whose joint states its histograms count after the step."""
        self.kernels = [self._part(ours & ~emitting, shown) for ours in members]
        """For each cohort, the part that gives P(a member's states after | its states before, the hub)."""
        self.emitted: list[Ints] = [self.nodes[ours & emitting & counted] for ours in members]
        """For each cohort, its emissions."""
        self.emissions = [self._part(ours & emitting, counted) for ours in members]
        """For each cohort, the part that gives P(its emissions | a member's states, the hub)."""

    def _find_emissions(self, inputs: Arcs) -> tuple[Bools, Bools]:
        """Mark the counts of emissions, and the members' variables that are summed out with the emissions.

        `inputs` are the arcs into the counts of this step. Nothing is marked unless, within a member, the
        emissions depend only on what it remembers after this step.
        """
        network, arcs, is_carried = self.network, self._arcs, self._is_carried
        counts = network.mark(inputs.child[~is_carried[inputs.parent]])
        emissions = inputs.parent[counts[inputs.child]]
        arcs = arcs[(self._cohort[arcs.child] != HUB) & (self._cohort[arcs.parent] != HUB)]
        forgotten = arcs[~is_carried[arcs.parent]]
        label = components(len(network), forgotten.child, forgotten.parent)
        emitting = marks(len(network), label[emissions])[label]
        is_apart = not (emitting & (is_carried | (network.table < 0))).any()
        return counts & is_apart, emitting & is_apart

    def _counts(self, counts: Bools, late: Bools, of_emissions: Bools) -> Iterator[Count]:
        """Yield the marked aggregates. The `late` ones read this step, and the others the one before."""
        families = Families(self.network.only(counts), np.full(len(self.network), -1), False)
        given = families.aggregates or NO_AGGREGATES
        for number, variable in enumerate(given.variable.tolist()):
            combiner, ours = given.combiners[given.combiner[number]], given.aggregate == number
            inputs = []
            for each, conversion in zip(given.input[ours], given.conversion[ours], strict=True):
                leaves = combiner.leaves if conversion < 0 else combiner.leaves[given.conversions[conversion]]
                inputs.append(CountInput(int(self._cohort[each]), int(self.nodes[each]), leaves))
            node = int(self.nodes[variable])
            yield Count(
                node, combiner, inputs, is_early=not late[variable], of_emissions=of_emissions[variable]
            )

    def _part(self, ours: Bools, shown: Bools) -> SlicePart:
        """Return the part of `ours`, some variables of one example, given those of the hub that they read.

        Its new variables are those that are `shown`, and the example's own that it reads but has no table
        for, such as its state before the step.
        """
        tables = ours & (self.network.table >= 0)
        read = self.network.mark(self._arcs.parent[tables[self._arcs.child]])
        left = (ours & shown) | ((ours | read) & ~tables & ~self._hub)
        return SlicePart(tables, self.nodes[read & self._hub], self.nodes[left])

    def _divide_hub(self, counts: Bools, late: Bools) -> tuple[SlicePart, SlicePart]:
        """Divide the hub's tables into those before the individuals, and those that depend on this step's
        counts.

        If individuals read a variable of the second kind, the first part lists all its states with weight
        one, and the second applies its table.
        """
        network, arcs, hub, is_carried = self.network, self._arcs, self._hub, self._is_carried

        def read_by(some: Bools) -> Bools:
            return network.mark(arcs.parent[some[arcs.child]])

        below = descendants(replace(network, arcs=arcs), late)
        tables = hub & (network.table >= 0) & ~counts
        before, after = tables & ~below, tables & below
        known = hub & ((network.table < 0) | (counts & ~late))
        contexts = hub & read_by(~hub)
        new = (before & (is_carried | read_by(after))) | (contexts & ~known)
        decided = (read_by(after) & ~after) | (after & contexts)
        return (
            SlicePart(before, self.nodes[known & read_by(before)], self.nodes[new]),
            SlicePart(after, self.nodes[decided], self.nodes[after & is_carried & ~contexts]),
        )

    def places(self, nodes: Ints) -> Ints:
        """Return where some nodes are in the network."""
        return self._places[nodes]

    def on(self, findings: Findings, part: SlicePart) -> Findings:
        """Keep the findings on the variables whose tables are in a part."""
        place = self._places[findings.variable]
        return findings[(place >= 0) & part.tables[place]]

    def cells(self, nodes: Ints) -> int:
        return math.prod(self.sizes[nodes].tolist())


class CompiledPart:
    """A part of a slice under an event, compiled."""

    def __init__(
        self,
        whole: TimeSlice,
        part: SlicePart,
        event: Event,
        common: Subproblem,
        compiler: Compiler,
        asks: bool,
    ) -> None:
        """The `common` subproblem has the settings, and says whether to maximise and which tables vary.

        If it `asks`, the posteriors of all the part's variables are outputs. If not, tables that sum to one
        are pruned, and add nothing to expected counts.
        """
        findings, actions = event
        network = with_constants(
            whole.network.only(part.tables), whole.places(actions.variable), actions.state
        )
        network = network.observing(findings.moved(whole.places(findings.variable)))
        self._constants = network.tables.probs[len(whole.network.tables.probs) :]
        """The cells of the tables of the actions."""
        kept = whole.places(np.append(part.given, part.new))
        outputs = np.flatnonzero(part.tables & (network.sizes > 1)) if asks else NO_INTS
        self.part, self._keeps = part, bool(len(kept))
        self.nodes = whole.nodes[outputs]
        """The variables whose posteriors it gives."""
        self.plan = compiler(
            replace(
                common,
                network=network,
                outputs=Scopes.singletons(outputs),
                kept=Scopes.repeated(kept) if len(kept) else NO_SCOPES,
                maximised=np.ones(len(network), bool) if common.maximised.any() else NO_BOOLS,
            )
        )

    def table(self, probs: Floats) -> Floats:
        """Return ln t(given, new) in row-major order, under the model's numbers `probs`."""
        solution = self.plan.run(np.append(probs, self._constants))
        return solution.log_z + (solution.log_remainder if self._keeps else np.zeros(1))

    def expect(self, probs: Floats, weights: Floats) -> Solution:
        """Return the expected counts of its variables' states, and the derivatives of Σ weights · ln t.
        `weights` has the expected number of times that each cell of t is used."""
        uses = Weights(weights.ravel() if self._keeps else 1.0, float(weights.sum()))
        solution = self.plan.run(np.append(probs, self._constants), uses)
        return replace(solution, gradients=solution.gradients[: len(probs)])
