"""Run a plan on arrays. Small buckets of every shape go together, term by term; large ones go by kind."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from prmkb.arrays import Floats, Ints, float_totals, offsets, ranges, run_starts
from prmkb.inference.dense import DenseBuckets
from prmkb.inference.factors import finite, log
from prmkb.inference.plan import TIE, Operands, Outcome, Plan
from prmkb.progress import track

DENSE_TERMS = 1024
"""Buckets with at least this many terms take the dense path."""
STEP_TERMS = 1 << 15
DENSE_STEP_TERMS = 1 << 21
"""A round is cut into steps of about this many terms, which keeps temporary arrays in the cache."""


def run(plan: Plan, log_values: Floats, maximise: bool, root_beliefs: Floats | float) -> Outcome:
    """Run the forward pass, and the reverse pass if the plan has probes."""
    pool = np.empty(plan.message_starts[-1])
    pool[: len(log_values)] = log_values
    log_scales = np.zeros(len(plan.terms))
    projections = _Projections(plan)
    steps = [
        DenseBuckets(plan, buckets, maximise)
        if plan.terms[buckets.start] >= DENSE_TERMS
        else _SmallBuckets(plan, buckets, maximise, projections)
        for buckets in _steps(plan)
    ]
    for step in track(steps, "Collecting"):
        first, end = step.buckets.start, step.buckets.stop
        starts = plan.message_starts[first : end + 1]
        messages = step.forward(pool)
        log_scales[first:end] = peaks = np.maximum.reduceat(messages, starts[:-1] - starts[0])
        shifts = finite(peaks) if len(peaks) == 1 else np.repeat(finite(peaks), np.diff(starts))
        np.subtract(messages, shifts, out=pool[starts[0] : starts[-1]])

    beliefs = np.zeros(plan.pool_cells)
    if len(plan.probes.bucket):
        beliefs[plan.root_cells] = root_beliefs
        for step in track(steps[::-1], "Distributing"):
            step.backward(pool, finite(log_scales[step.buckets.start : step.buckets.stop]), beliefs)
    return Outcome(log_scales, pool[plan.root_cells], beliefs[len(pool) :].copy(), pool)


def _steps(plan: Plan) -> Iterator[range]:
    dense = plan.terms >= DENSE_TERMS
    opens = run_starts(np.where(dense, plan.kind, 0))
    opens |= run_starts(offsets(plan.terms)[:-1] // np.where(dense, DENSE_STEP_TERMS, STEP_TERMS))
    opens[[buckets.start for buckets in plan.rounds]] = True
    return (range(*ends) for ends in pairwise([*np.flatnonzero(opens).tolist(), len(opens)]))


class _Projections:
    """The offset of every term, for all patterns of small buckets."""

    def __init__(self, plan: Plan) -> None:
        terms = plan.patterns.sizes.prod(axis=1)
        small = terms < DENSE_TERMS
        self.offsets = plan.patterns.projections(np.flatnonzero(small))
        self.firsts = offsets(terms * small)


class _SmallBuckets:
    """Any buckets of one round, with their terms laid end to end: gather, add, reduce."""

    def __init__(self, plan: Plan, buckets: range, maximise: bool, projections: _Projections) -> None:
        self.plan, self.buckets, self.maximise, self.projections = plan, buckets, maximise, projections
        self.first_terms = offsets(plan.terms[buckets.start : buckets.stop])
        self.sent = slice(plan.message_starts[buckets.start], plan.message_starts[buckets.stop])

    def forward(self, pool: Floats) -> Floats:
        """Return the log messages, joined."""
        term, cell = self._visits(self.plan.inputs.of(self.buckets))
        product = float_totals(term, pool[cell], self.first_terms[-1])
        kept = self._kept_cells()
        peaks = np.full(self.sent.stop - self.sent.start, -np.inf)
        np.maximum.at(peaks, kept, product)
        if self.maximise:
            return peaks
        peaks = finite(peaks)
        return log(float_totals(kept, np.exp(product - peaks[kept]), len(peaks))) + peaks

    def backward(self, pool: Floats, log_scales: Floats, beliefs: Floats) -> None:
        """Turn the beliefs of these buckets' messages into those of their inputs and probes."""
        term, cell = self._visits(self.plan.inputs.of(self.buckets))
        product = float_totals(term, pool[cell], self.first_terms[-1])
        kept = self._kept_cells()
        product -= np.repeat(log_scales, np.diff(self.first_terms))
        log_conditional = product - finite(pool[self.sent])[kept]
        conditional = _first_best(log_conditional, kept) if self.maximise else np.exp(log_conditional)
        belief = conditional * beliefs[self.sent][kept]
        np.add.at(beliefs, cell, belief[term])
        term, cell = self._visits(self.plan.probes.of(self.buckets))
        np.add.at(beliefs, cell, belief[term])

    def _visits(self, operands: Operands) -> tuple[Ints, Ints]:
        """Return (term, pool cell) for each operand at each term of its bucket."""
        first_terms = self.first_terms[operands.bucket - self.buckets.start]
        return ranges(first_terms, self.plan.terms[operands.bucket]), self._cells(operands)

    def _cells(self, operands: Operands) -> Ints:
        terms = self.plan.terms[operands.bucket]
        cells = self.projections.offsets[ranges(self.projections.firsts[operands.pattern], terms)]
        cells += np.repeat(operands.start, terms)
        return cells

    def _kept_cells(self) -> Ints:
        return self._cells(self.plan.messages.of(self.buckets)) - self.sent.start


def _first_best(log_conditional: Floats, kept: Ints) -> Floats:
    """Give all weight to the first best term of each kept cell."""
    best = np.flatnonzero(log_conditional >= -TIE)
    weights = np.zeros(len(kept))
    weights[best[np.unique(kept[best], return_index=True)[1]]] = 1.0
    return weights
