"""Putting a step together from the groups that enter it. Steps that are alike share their parts."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats, Ints, offsets
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Subproblem
from prmkb.store.catalog.steps import variable_of
from prmkb.temporal.counting.events import Evidence
from prmkb.temporal.counting.groups import Group, Interface
from prmkb.temporal.counting.individuals import Individuals
from prmkb.temporal.counting.moves import Move
from prmkb.temporal.counting.reports import Reports
from prmkb.temporal.counting.slices import Cut, Piece, Slice
from prmkb.temporal.counting.stages import Stages
from prmkb.temporal.counting.step_passes import Shelf, Step
from prmkb.temporal.driver import Request
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.template import fingerprint


class StepBuilder:
    """Makes the `Step` of any time, and keeps the slices and compiled pieces that later steps can reuse."""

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
            wanted=range(len(self._template.network.tables.cpt) * request.gradients),
        )
        self._asks = bool(len(request.variable))
        place = dynamic.template.network.places(request.variable)
        hub = individuals.owner[place] < 0
        names = 2 * individuals.place[place[hub]]
        self._asked = set(zip(request.step[hub].tolist(), names.tolist(), strict=True))
        """The steps and names of the hub's variables that are asked about."""
        self.slices: dict[tuple[bytes, tuple[int, ...]], Slice] = {}
        self.shelf = Shelf(settings.budget.bytes / 8)

    def step(self, time: int, before: Interface, leaders: Ints) -> Step:
        """Return the step at a `time` for the groups that enter it. `leaders` has one member of each group,
        whose findings are those of all. Nothing large is made until the step runs."""
        whole, populations, log_scale = self._slice(time)
        findings, moves = self._evidence.of(time), {}
        after, reported = list[Group](), list[Group]()
        for number, (old, leader) in enumerate(zip(before.groups, leaders.tolist(), strict=True)):
            own = self._evidence.of(time, leader)
            after.append(new := _with_states(old, whole, whole.states[old.build], own))
            moves["group", number] = Move(self._piece(whole, whole.kernels[old.build], own), old, new)
            reported.append(report := _with_states(old, whole, whole.reported[old.build], own))
            if report.names:
                moves["report", number] = Move(self._piece(whole, whole.reports[old.build], own), new, report)
        counts = tuple(count for count in whole.counts if count.of_reports)
        names = (np.array([count.name]) for count in counts)
        allowed = tuple((findings.likelihoods(name, whole.sizes[name]) > 0).tobytes() for name in names)
        parts = before, Interface(tuple(after), whole), Reports(tuple(reported), counts, allowed)
        return Step(
            whole,
            *parts,
            lambda: self.shelf.get(parts, lambda: Stages(*parts)),
            findings,
            {kind: self._piece(whole, getattr(whole, kind), findings) for kind in ("before", "after")},
            moves,
            populations,
            log_scale,
        )

    def _slice(self, time: int) -> tuple[Slice, Floats, float]:
        """Return the slice at a time, the cells of the factors for the populations' readings, and ln of the
        constant that was divided out of those."""
        template = self._template
        network, scale = template.unroll(time, time, NO_FINDINGS), np.zeros(1)
        if template.stands_in.any():
            network, scale = self._history.populations(time, time).added_to(network, template.components)
        place, arcs = variable_of(network.variables.variable), network.arcs
        columns = place, network.table, network.tables.starts, arcs.child, arcs.chain, arcs.parent
        key = fingerprint(np.array([time > 0]), *columns)

        def without(idle: tuple[int, ...]) -> Slice:
            if (key, idle) not in self.slices:
                self.slices[key, idle] = Slice(self._individuals, network, time, idle)
            return self.slices[key, idle]

        seen = self._evidence.of(time).variable
        idle = (name for name in without(()).unread if name not in seen and (time, name) not in self._asked)
        return (
            without(tuple(idle)),
            network.tables.probs[len(template.network.tables.probs) :],
            float(scale[0]),
        )

    def _piece(self, whole: Slice, cut: Cut, findings: Findings) -> Piece:
        """Return a cut compiled under those of some findings that fall in it."""
        ours, own = whole.on(findings, cut), len(self._template.network.tables.cpt)
        varying = range(0 if self._gradients else own, len(whole.network.tables.cpt))
        key = cut, ours.variable.tobytes(), ours.state.tobytes(), ours.weight.tobytes()
        subproblem = replace(self._subproblem, varying=varying)
        return self.shelf.get(key, lambda: Piece(whole, cut, ours, subproblem, self._compile, self._asks))


def _with_states(group: Group, whole: Slice, names: Ints, findings: Findings) -> Group:
    """Return the same members, counted by the joint states of some variables that their findings allow."""
    weights, states = findings.likelihoods(names, whole.sizes[names]), whole.joint_states(names)
    states = states[(weights[states + offsets(whole.sizes[names])[:-1]] > 0).all(axis=1)]
    return Group(group.build, group.size, tuple(names.tolist()), tuple(map(tuple, states.tolist())))
