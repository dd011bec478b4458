"""The findings on a component's hub and individuals, step by step, and which individuals they tell apart."""

import numpy as np

from prmkb.base.arrays import Ints, factorize_records, offsets, run_starts
from prmkb.graph.findings import Findings
from prmkb.store.catalog.steps import STATIC, step_of, variable_of
from prmkb.temporal.counting.individuals import Individuals
from prmkb.temporal.dynamic_network import DynamicNetwork


class Evidence:
    """An *event* is all that is found of one individual at one step. Static findings belong to step 0."""

    def __init__(self, dynamic: DynamicNetwork, individuals: Individuals, last: int) -> None:
        findings, self._count = dynamic.history.findings(dynamic.start, last), len(individuals)
        place = dynamic.template.network.places(variable_of(findings.variable))
        step = step_of(findings.variable)
        named = Findings(2 * individuals.place[place], findings.state, findings.weight)
        self._span = len(individuals) + 1
        order = np.argsort(keys := (step + 1) * self._span + individuals.owner[place] + 1, kind="stable")
        self._keys, self._findings = keys[order], named[order]

        opens = np.flatnonzero(run_starts(self._keys))
        kind, _ = factorize_records(np.append(opens, len(order)), *vars(self._findings).values())
        step, owner = step[order][opens], individuals.owner[place][order][opens]
        self._step, self._owner, self._kind = step[owner >= 0], owner[owner >= 0], kind[owner >= 0] + 1
        self.last = np.full(self._count, STATIC)
        """The step of each individual's last event."""
        self.last[self._owner] = self._step

    def of(self, step: int, individual: int = -1) -> Findings:
        """Return the static findings and those at one step, on an individual or by default on the hub. Their
        variables are names, as in `slices.py`."""
        keys = np.array([0, step + 1]) * self._span + individual + 1
        ends = zip(self._keys.searchsorted(keys), self._keys.searchsorted(keys + 1), strict=True)
        return Findings.joined([self._findings[first:end] for first, end in ends])

    def kinds(self, step: int) -> Ints:
        """Give individuals the same number if they have the same findings at a step, and zero if they have
        none."""
        kinds, ours = np.zeros(self._count, np.int64), slice(*self._step.searchsorted([step, step + 1]))
        kinds[self._owner[ours]] = self._kind[ours]
        return kinds

    def futures(self, step: int, last: int) -> Ints:
        """Give individuals the same number if they have the same findings from step + 1 to `last`."""
        rows = np.arange(*self._step.searchsorted([step + 1, last + 1]))
        rows = rows[np.argsort(self._owner[rows], kind="stable")]
        bounds = offsets(np.bincount(self._owner[rows], minlength=self._count))
        return factorize_records(bounds, self._step[rows], self._kind[rows])[0]
