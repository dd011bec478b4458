"""The structure of a plate: many small components that are built alike, and one example that stands for all.

The components are the plate's *members*. A variable's *local* number is its place in the example.
"""

import math
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Ints
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes
from prmkb.graph.findings import NO_FINDINGS
from prmkb.graph.network import GroundNetwork
from prmkb.store.catalog.steps import FOREVER
from prmkb.temporal.template import Template


@frozen(eq=False)
class Phase:
    """One step of the example: either the first of its life, or any later one.

    A variable that an action sets is *cut*: it has neither a table nor parents, and its likelihood picks its
    state.
    """

    is_first: bool
    network: GroundNetwork
    place: Ints
    """The place in `network` of each local variable, or -1. A later step has only those static variables that
    a temporal one reads."""
    has_table: Bools
    """Marks the local variables whose tables and findings belong to this step."""
    before: Ints
    """The places of the interface before the step. The first step has none."""
    after: Ints
    """The places of the interface after the step. Those of static variables are the same as before."""
    ends: Ints
    """The places of both, each once: the static variables, the others before the step, and those after it."""

    @staticmethod
    def of(example: Template, interface: Ints, is_first: bool) -> "Phase":
        step = 0 if is_first else 1
        network = example.unroll(step, step, NO_FINDINGS)
        place = network.places(example.keys(np.arange(len(example)), step))
        before = NO_INTS if is_first else network.places(example.keys(interface, 0))
        changing = interface[~example.static[interface]]
        return Phase(
            is_first=is_first,
            network=network,
            place=place,
            has_table=~example.static | is_first,
            before=before,
            after=place[interface],
            ends=place[interface] if is_first else np.append(before, place[changing]),
        )

    def cutting(self, cut: Ints) -> "Phase":
        """Return the same step with some local variables cut."""
        return replace(
            self, network=self.network.only(~self.network.mark(self.place[cut[self.has_table[cut]]]))
        )

    def likelihood_scopes(self, observed: Ints) -> Scopes:
        """Return a scope for each of the `observed` local variables that belongs to this step."""
        return Scopes.singletons(self.place[observed[self.has_table[observed]]])

    def inputs(self, observed: Ints) -> Scopes:
        """Return the scopes of the tables that differ from member to member: the forward message, if there is
        one, and the likelihoods."""
        likelihoods = self.likelihood_scopes(observed)
        return likelihoods if self.is_first else Scopes.repeated(self.before) + likelihoods


class Plate:
    """The components of a template, all of which are of one cohort."""

    def __init__(self, template: Template) -> None:
        self.template = template
        by_component = np.argsort(template.network.variables.component, kind="stable")
        self.places = by_component.reshape(len(template.components), -1)
        """The places in the template of each member's variables, with a row for each member."""
        self.member = np.empty(len(template), np.int64)
        self.local = np.empty(len(template), np.int64)
        self.member[self.places], self.local[self.places] = np.indices(self.places.shape)

        example = template.subset(template.network.mark(self.places[0]))
        self.example = replace(
            example,
            first_step=np.zeros(len(example), np.int64),
            last_step=np.full(len(example), FOREVER),
        )
        self.interface = np.append(
            np.flatnonzero(example.interface & example.static),
            np.flatnonzero(example.interface & ~example.static),
        )
        """The local variables of a message, the static ones first."""
        self.cells = math.prod(example.sizes[self.interface].tolist())
        """The cells of a message."""
        self.static_cells = math.prod(example.sizes[example.interface & example.static].tolist())
        self.changing_cells = self.cells // self.static_cells
        self.joint_cells = self.cells * self.changing_cells
        """The joint states of the interfaces before and after a step."""
        self.strides = np.zeros(len(example), np.int64)
        """The stride of each local variable in a message, or zero."""
        self.strides[self.interface] = self.cells // example.sizes[self.interface].cumprod()
        temporal = self.places[:, np.argmin(example.static)]
        self.first_step = template.first_step[temporal]
        self.last_step = template.last_step[temporal]
        self.first_phase = Phase.of(self.example, self.interface, is_first=True)
        self.later_phase = Phase.of(self.example, self.interface, is_first=False)
        self._cut_phases: dict[tuple[Phase, bytes], Phase] = {}

    def __len__(self) -> int:
        return len(self.places)

    def interfaces(self) -> Scopes:
        """Return each member's interface, as places in the template."""
        return Scopes(np.arange(len(self) + 1) * len(self.interface), self.places[:, self.interface].ravel())

    def positions(self, steps: range) -> int:
        """Return at how many of some steps each member exists, in all."""
        lengths = self.last_step.clip(max=steps.stop - 1) - self.first_step.clip(min=steps.start) + 1
        return int(lengths.clip(min=0).sum())

    def alive(self, step: int) -> Bools:
        """Mark the members that exist at a step."""
        return (self.first_step <= step) & (step <= self.last_step)

    def phases(self, members: Ints, step: int) -> list[tuple[Phase, Ints | slice]]:
        """Return each phase that one of the `members` is in at a step, with the positions of those that are.
        A member that does not exist at that step is in none."""
        if not len(members):
            return []
        first_step = self.first_step[members]
        has_not_left = step <= self.last_step[members]
        is_later = (first_step < step) & has_not_left
        if is_later.all():
            return [(self.later_phase, slice(None))]
        phases = (
            (self.first_phase, np.flatnonzero((first_step == step) & has_not_left)),
            (self.later_phase, np.flatnonzero(is_later)),
        )
        return [(phase, positions) for phase, positions in phases if len(positions)]

    def cut_phase(self, phase: Phase, cut: Ints) -> Phase:
        """Return the first or the later phase with some local variables cut: the same object each time."""
        if not len(cut):
            return phase
        if (key := (phase, cut.tobytes())) not in self._cut_phases:
            self._cut_phases[key] = phase.cutting(cut)
        return self._cut_phases[key]
