"""The evidence on a component's hub and individuals, step by step, and which individuals they tell apart."""

from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Ints, factorize_records, offsets, ranges, run_starts
from prmkb.graph.findings import Findings
from prmkb.store.catalog.steps import STATIC, step_of, variable_of
from prmkb.temporal.counting.individuals import HUB, Individuals
from prmkb.temporal.counting.nodes import node_at
from prmkb.temporal.dynamic_network import DynamicNetwork


class Event(NamedTuple):
    """All that is found of one individual at one step, and all that is done to it. The variables are
    nodes."""

    findings: Findings
    actions: Findings


class Evidence:
    """The events of one component's individuals, and of its hub."""

    def __init__(self, dynamic: DynamicNetwork, individuals: Individuals, last: int) -> None:
        found = dynamic.history.findings(dynamic.start, last)
        findings = Findings.joined([found, dynamic.history.actions(dynamic.start, last)])
        self._count = len(individuals)
        place = dynamic.template.network.places(variable_of(findings.variable))
        step, owner = step_of(findings.variable), individuals.owner[place]
        keys = self._key(step, owner)
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self._findings = Findings(node_at(individuals.place[place]), findings.state, findings.weight)[order]
        self._is_action = order >= len(found)

        first = np.flatnonzero(run_starts(self._keys))
        ordered = self._findings
        kind, _ = factorize_records(
            np.append(first, len(order)),
            ordered.variable,
            ordered.state,
            ordered.weight,
            self._is_action.astype(np.int64),
        )
        step, owner = step[order[first]], owner[order[first]]
        is_event = owner != HUB
        self._step, self._owner, self._kind = step[is_event], owner[is_event], kind[is_event] + 1
        self.last = np.full(self._count, STATIC)
        """The step of each individual's last event."""
        self.last[self._owner] = self._step

    def of(self, step: int, individual: int = HUB) -> Event:
        """Return the event of an individual or of the hub at one step, together with what is static."""
        keys = self._key(np.array([STATIC, step]), individual)
        first, end = self._keys.searchsorted(keys), self._keys.searchsorted(keys + 1)
        rows = ranges(first, end - first)
        is_action = self._is_action[rows]
        return Event(self._findings[rows[~is_action]].sorted(), self._findings[rows[is_action]].sorted())

    def kinds(self, step: int) -> Ints:
        """Give individuals the same number if they have the same event at a step, and zero if they have
        none."""
        kinds = np.zeros(self._count, np.int64)
        ours = slice(*self._step.searchsorted([step, step + 1]))
        kinds[self._owner[ours]] = self._kind[ours]
        return kinds

    def futures(self, step: int, last: int) -> Ints:
        """Give individuals the same number if they have the same events from step + 1 to `last`."""
        rows = np.arange(*self._step.searchsorted([step + 1, last + 1]))
        rows = rows[np.argsort(self._owner[rows], kind="stable")]
        bounds = offsets(np.bincount(self._owner[rows], minlength=self._count))
        return factorize_records(bounds, self._step[rows], self._kind[rows])[0]

    def _key(self, step: Ints, owner: Ints | int) -> Ints:
        """Return numbers that sort by step, and then by individual with the hub first."""
        return (step - STATIC) * (self._count + 1) + (owner - HUB)
