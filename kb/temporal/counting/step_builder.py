"""Putting a step together from the groups that enter it. Steps that are alike share their parts."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Ints, offsets
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Subproblem
from prmkb.lifted.counting.joint_states import joint_states
from prmkb.store.catalog.steps import variable_of
from prmkb.temporal.counting.emissions import Emissions
from prmkb.temporal.counting.events import Event, Evidence
from prmkb.temporal.counting.groups import Group, Interface
from prmkb.temporal.counting.individuals import HUB, Individuals
from prmkb.temporal.counting.moves import Move
from prmkb.temporal.counting.nodes import node_at
from prmkb.temporal.counting.slices import CompiledPart, SlicePart, TimeSlice
from prmkb.temporal.counting.stages import Stages
from prmkb.temporal.counting.step_cache import StepCache
from prmkb.temporal.counting.step_passes import Step
from prmkb.temporal.driver import Request
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.populations import PopulationFactors
from prmkb.temporal.template import fingerprint


class StepBuilder:
    """Makes the `Step` of any time, and keeps the slices and compiled parts that later steps can reuse."""

    def __init__(
        self,
        dynamic: DynamicNetwork,
        individuals: Individuals,
        evidence: Evidence,
        request: Request,
        settings: Settings,
        compiler: Compiler,
    ) -> None:
        self._history, self._individuals, self._evidence = dynamic.history, individuals, evidence
        self._template, self._compile, self._gradients = individuals.template, compiler, request.gradients
        self._subproblem = Subproblem(
            self._template.network,
            replace(settings, method="ve", engine="numpy", approximate=False),
            maximised=np.array([request.maximise]),
        )
        self._asks = bool(len(request.variable))
        place = dynamic.template.network.places(request.variable)
        hub = individuals.owner[place] == HUB
        nodes = node_at(individuals.place[place[hub]])
        self._asked = set(zip(request.step[hub].tolist(), nodes.tolist(), strict=True))
        """The steps and nodes of the hub's variables that are asked about."""
        self.slices: dict[tuple[bytes, tuple[int, ...]], TimeSlice] = {}
        self.cache = StepCache(settings.budget.bytes / 8)

    def step(self, time: int, before: Interface, examples: Ints) -> Step:
        """Return the step at a `time` for the groups that enter it. `examples` has one member of each group,
        whose findings are those of all. Nothing large is made until the step runs."""
        populations = self._history.populations(time, time) if self._template.stands_in.any() else None
        whole = self._slice(time, populations)
        event = self._evidence.of(time)
        findings = event.findings
        moves: dict[tuple[str, int], Move] = {}
        moved: list[Group] = []
        emitted: list[Group] = []
        for number, (old, example) in enumerate(zip(before.groups, examples.tolist(), strict=True)):
            own = self._evidence.of(time, example)
            new = _with_states(old, whole, whole.states[old.cohort], own.findings)
            moves["group", number] = Move(self._compiled(whole, whole.kernels[old.cohort], own), old, new)
            emission = _with_states(old, whole, whole.emitted[old.cohort], own.findings)
            if emission.nodes:
                compiled = self._compiled(whole, whole.emissions[old.cohort], own)
                moves["emission", number] = Move(compiled, new, emission)
            moved.append(new)
            emitted.append(emission)
        counts = tuple(count for count in whole.counts if count.of_emissions)
        nodes = (np.array([count.node]) for count in counts)
        allowed = tuple((findings.likelihoods(node, whole.sizes[node]) > 0).tobytes() for node in nodes)
        after, emissions = Interface(tuple(moved), whole), Emissions(tuple(emitted), counts, allowed)
        return Step(
            slice=whole,
            before=before,
            after=after,
            emissions=emissions,
            stages=lambda: self.cache.get(
                (before, after, emissions), lambda: Stages(before, after, emissions)
            ),
            findings=findings,
            hub={
                "before": self._compiled(whole, whole.before, event),
                "after": self._compiled(whole, whole.after, event),
            },
            moves=moves,
            populations=populations,
        )

    def _slice(self, time: int, populations: PopulationFactors | None) -> TimeSlice:
        """Return the slice at a time, with the factors for the readings of populations."""
        template = self._template
        network = template.unroll(time, time, NO_FINDINGS)
        if populations:
            network, _ = populations.message().added_to(network, template.components)
        place, arcs = variable_of(network.variables.variable), network.arcs
        columns = place, network.table, network.tables.starts, arcs.child, arcs.chain, arcs.parent
        key = fingerprint(np.array([time > 0]), *columns)

        def without(idle: tuple[int, ...]) -> TimeSlice:
            if (key, idle) not in self.slices:
                self.slices[key, idle] = TimeSlice(self._individuals, network, time, idle)
            return self.slices[key, idle]

        seen = self._evidence.of(time).findings.variable
        idle = (node for node in without(()).unread if node not in seen and (time, node) not in self._asked)
        return without(tuple(idle))

    def _compiled(self, whole: TimeSlice, part: SlicePart, event: Event) -> CompiledPart:
        """Return a part compiled under as much of an event as falls in it."""
        ours = Event(whole.on(event.findings, part), whole.on(event.actions, part))
        own = len(self._template.network.tables.cpt)
        varying = range(0 if self._gradients else own, len(whole.network.tables.cpt))
        found, done = ours
        key = part, fingerprint(found.variable, found.state, found.weight, done.variable, done.state)
        subproblem = replace(
            self._subproblem, varying=varying, wanted=varying if self._gradients else range(0)
        )
        return self.cache.get(
            key, lambda: CompiledPart(whole, part, ours, subproblem, self._compile, self._asks)
        )


def _with_states(group: Group, whole: TimeSlice, nodes: Ints, findings: Findings) -> Group:
    """Return the same members, counted by the joint states of some variables that their findings allow."""
    sizes = whole.sizes[nodes]
    states = joint_states(sizes).T
    likelihoods = findings.likelihoods(nodes, sizes)[states + offsets(sizes)[:-1]]
    states = states[(likelihoods > 0).all(axis=1)]
    return Group(group.cohort, group.size, tuple(nodes.tolist()), tuple(map(tuple, states.tolist())))
