"""The compiled loops that evaluate a circuit of thresholds, and find the causes that prove its goal."""

import numpy as np
from cython import bint, cclass, cfunc, final, inline
from cython.cimports.buffers import BoolView, FloatView, Int, IntView
from cython.cimports.libc.math import INFINITY


@final
@cclass
class Prover:
    """Finds whether the goal of a monotone `ThresholdCircuit` holds, and which causes make it so."""

    causes: Int
    goal: Int
    needed: IntView
    bounds: IntView
    inputs: IntView
    blocks: IntView
    reader_bounds: IntView
    readers: IntView
    state: IntView
    value: BoolView
    missing: IntView
    derived_at: IntView
    queue: IntView
    seen_in: IntView
    proofs: Int
    reasons: IntView
    evaluations: Int

    def __init__(
        self,
        goal: Int,
        state: IntView,
        needed: IntView,
        bounds: IntView,
        inputs: IntView,
        blocks: IntView,
        reader_bounds: IntView,
        readers: IntView,
    ) -> None:
        """A cause is present in its `state`. The `readers` of a gate are those in its own block."""
        self.goal, self.state, self.causes = goal, state, len(state)
        self.needed, self.bounds, self.inputs, self.blocks = needed, bounds, inputs, blocks
        self.reader_bounds, self.readers = reader_bounds, readers
        self.value = np.zeros(len(needed), bool)
        self.missing, self.derived_at, self.queue, self.seen_in, self.reasons = np.zeros(
            (5, len(needed)), np.int64
        )
        self.proofs = self.evaluations = 0

    def evaluated(self) -> int:
        """Return how often the circuit has been evaluated."""
        return self.evaluations

    def is_minimal(self, chosen: IntView) -> bool:
        """Say whether the goal fails without any one of the chosen causes."""
        self._choose(chosen)
        for k in range(len(chosen)):
            self._set(chosen[k], False)
            if self._holds():
                return False
            self._set(chosen[k], True)
        return True

    def still_to_pay(self, chosen: IntView, left: FloatView) -> tuple[float, int]:
        """Return a lower bound on the cost of the causes that the goal needs beside the chosen ones, and one
        of those that are likely to be needed. That is -1 if the goal holds already, or never can.

        `left` starts as the costs, which are infinite for the causes that are ruled out. One of the reasons
        why the goal fails must be added, so the least that is left of their costs is charged to each. Those
        that are paid for count as present, and this repeats until the goal holds.
        """
        self._choose(chosen)
        if self._holds():
            return 0.0, -1
        total: float = 0
        count: Int
        k: Int
        while True:
            count = self._explain()
            charge: float = INFINITY
            for k in range(count):
                charge = min(charge, left[self.reasons[k]])
            if charge == INFINITY:
                return INFINITY, -1
            total += charge
            for k in range(count):
                left[self.reasons[k]] -= charge
                if left[self.reasons[k]] <= 0:
                    self._set(self.reasons[k], True)
            if self._holds():
                break
        # Of the reasons why it now holds, find one that it cannot do without.
        count = self._explain()
        self._choose(chosen)
        added: Int = 0
        for k in range(count):
            if self.value[self.reasons[k]] != self.state[self.reasons[k]]:
                self._set(self.reasons[k], True)
                self.reasons[added] = self.reasons[k]
                added += 1
        for k in range(added - 1, 0, -1):
            self._set(self.reasons[k], False)
            if not self._holds():
                return total, self.reasons[k]
        return total, self.reasons[0]

    @cfunc
    @inline
    def _set(self, cause: Int, is_present: bint) -> Int:
        self.value[cause] = self.state[cause] if is_present else 1 - self.state[cause]
        return 0

    @cfunc
    def _choose(self, chosen: IntView) -> Int:
        k: Int
        for k in range(self.causes):
            self._set(k, False)
        for k in range(len(chosen)):
            self._set(chosen[k], True)
        return 0

    @cfunc
    def _holds(self) -> bint:
        """Give each block its least values, by counting down the inputs that each gate still misses."""
        value, missing, queue, derived_at = self.value, self.missing, self.queue, self.derived_at
        bounds, inputs, blocks, needed = self.bounds, self.inputs, self.blocks, self.needed
        readers, reader_bounds = self.readers, self.reader_bounds
        self.evaluations += 1
        derived: Int = 0
        passed_on: Int = 0
        gate: Int
        arc: Int
        for block in range(len(blocks) - 1):
            for gate in range(blocks[block], blocks[block + 1]):
                short: Int = needed[gate]
                for arc in range(bounds[gate], bounds[gate + 1]):
                    if inputs[arc] >> 1 >= blocks[block]:
                        break
                    short -= value[inputs[arc] >> 1] ^ inputs[arc] & 1
                missing[gate], value[gate] = short, short <= 0
                if short <= 0:
                    queue[derived], derived_at[gate] = gate, derived
                    derived += 1
            while passed_on < derived:
                for arc in range(reader_bounds[queue[passed_on]], reader_bounds[queue[passed_on] + 1]):
                    gate = readers[arc]
                    missing[gate] -= 1
                    if missing[gate] == 0:
                        value[gate], queue[derived], derived_at[gate] = True, gate, derived
                        derived += 1
                passed_on += 1
        return value[self.goal >> 1] != self.goal & 1

    @cfunc
    def _explain(self) -> Int:
        """List in `reasons` some causes whose values settle that of the goal, and count them.

        A true gate rests on enough inputs that were true before it. A false one rests on enough false inputs,
        which may form a cycle. Inputs that are in the proof already are preferred.
        """
        self.proofs += 1
        self.queue[0], self.seen_in[self.goal >> 1] = self.goal >> 1, self.proofs
        pending: Int = 1
        count: Int = 0
        arc: Int
        while pending:
            pending -= 1
            node: Int = self.queue[pending]
            if node < self.causes:
                self.reasons[count] = node
                count += 1
                continue
            first: Int = self.bounds[node]
            end: Int = self.bounds[node + 1]
            wanted: Int = self.needed[node] if self.value[node] else end - first - self.needed[node] + 1
            for arc in range(first, end):
                if self.seen_in[self.inputs[arc] >> 1] == self.proofs and self._supports(arc, node):
                    wanted -= 1
            for arc in range(first, end):
                source: Int = self.inputs[arc] >> 1
                if wanted > 0 and self.seen_in[source] != self.proofs and self._supports(arc, node):
                    self.queue[pending], self.seen_in[source] = source, self.proofs
                    pending, wanted = pending + 1, wanted - 1
        return count

    @cfunc
    @inline
    def _supports(self, arc: Int, gate: Int) -> bint:
        source: Int = self.inputs[arc] >> 1
        if self.value[source] ^ self.inputs[arc] & 1 != self.value[gate]:
            return False
        is_derived: bint = self.value[gate] and self.value[source] and source >= self.causes
        return not is_derived or self.derived_at[source] < self.derived_at[gate]
