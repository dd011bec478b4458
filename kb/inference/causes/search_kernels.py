"""The compiled search over sets of causes. `symptoms.py` has the words.

A *branch* has the set S of causes present, and some ruled out. It counts the world S itself, and its other
worlds add a set T of open causes. A symptom g that T does not touch keeps its value f(g), and any other is at
most one. So for any shares 0 ≤ t(g) ≤ 1 of the *needs* n(g) = -ln f(g), those worlds weigh at most

    odds(S) · exp(-Σ t(g) n(g)) · (Π (1 + w(c)) - 1),   where w(c) = odds(c) · exp(Σ t(g) n(g) over g of c),

with the product over the open causes. This is the bound of Jaakkola and Jordan (1999), for any symptoms. The
shares are chosen so that no w(c) grows large. The causes are tried in the order of w(c), until the bound on
the rest is under a floor. That bound is then added to the skipped weight.

Or else the search *draws* such a branch with probability bound / floor, and divides its weights by that. The
sums are then unbiased, and no draw can be expected to add more than the floor.
"""

from typing import TYPE_CHECKING

import numpy as np
from cython import bint, cclass, cfunc, declare, double, final, nogil
from cython.cimports.buffers import (
    FE_UNDERFLOW,
    Bits,
    FloatView,
    Int,
    IntView,
    Void,
    feclearexcept,
    fetestexcept,
)
from cython.cimports.libc.math import INFINITY, exp, log
from cython.cimports.prmkb.base.number_kernels import uniform_at

if TYPE_CHECKING:
    from prmkb.inference.causes.symptoms import Symptoms

_MOST_PRESENT = declare(Int, 100)
_OPEN = declare(Int, -1)
_MOST_NEED = declare(double, 700.0)
"""The need of a symptom whose value is zero."""
_MOST_RAISED = declare(double, 0.6)
"""No w(c) is raised past this."""
_NEGLIGIBLE = declare(double, 1e-6)
"""A world under the floor is counted all the same, unless it is a smaller share of the kept weight."""
_UNDERFLOW = declare(double, 1e-280)
"""More than all that underflow can lose."""


@final
@cclass
class Searcher:
    """The arrays without a note are those of `Symptoms`."""

    values: FloatView
    weights: FloatView
    slots: IntView
    usual: IntView
    odds: FloatView
    use_opens: IntView
    use_gate: IntView
    use_stride: IntView
    reader: IntView
    symptom: IntView
    out: IntView
    term_opens: IntView
    term_cell: IntView
    term_out: IntView
    input_opens: IntView
    inputs: IntView
    cause_opens: IntView
    causes: IntView
    first_cause: IntView
    first_symptom: IntView
    top: IntView
    first_watched: IntView
    watched: IntView
    # The world: the causes' states, how far those move each gate in its table, and what the gates then give.
    state: IntView
    shift: IntView
    message: FloatView
    adjoint: FloatView
    need: FloatView
    # The branch: the depth at which each cause was decided, and for each depth a row with every w(c).
    decided: IntView
    raised: FloatView
    offer: FloatView
    room: FloatView
    charged: FloatView
    # The search of one component.
    part: Int
    floor: double
    kept: double
    skipped: double
    squares: double
    is_drawn: bint
    seed: Bits
    draws: Bits
    mass: FloatView
    steps = declare(Int, visibility="readonly")
    max_steps: Int

    def __init__(self, symptoms: "Symptoms") -> None:
        gates, causes = symptoms.gates, symptoms.causes
        self.values, self.weights, self.slots = symptoms.values, symptoms.weights, symptoms.slots
        self.usual, self.odds, self.first_cause = causes.usual, causes.odds, causes.first
        self.use_opens, self.use_gate, self.use_stride = (
            causes.uses.bounds,
            causes.uses.variable,
            causes.strides,
        )
        self.reader, self.symptom, self.out = gates.reader, gates.symptom, gates.out
        self.term_opens, self.term_cell, self.term_out = gates.term_opens, gates.term_cell, gates.term_out
        self.input_opens, self.inputs = gates.term_inputs.bounds, gates.term_inputs.variable
        self.cause_opens, self.causes = symptoms.causes_of.bounds, symptoms.causes_of.variable
        self.first_symptom, self.top = symptoms.first, symptoms.top
        self.first_watched, self.watched = symptoms.watched.bounds, symptoms.watched.variable
        count = len(causes.usual)
        self.state, self.shift = causes.usual.copy(), np.zeros(len(gates.out), np.int64)
        self.message, self.adjoint = np.zeros((2, len(symptoms.weights)))
        self.need, self.decided = np.zeros(len(symptoms.top)), np.full(count, _OPEN)
        self.raised = np.zeros((_MOST_PRESENT + 1) * count)
        self.offer, self.charged = np.zeros((2, count))
        self.room = np.log(_MOST_RAISED / causes.odds.clip(min=_UNDERFLOW)).clip(min=0)
        for gate in range(len(self.out)):
            self._evaluate(gate)

    def search(
        self,
        floors: FloatView,
        kept: FloatView,
        skipped: FloatView,
        squares: FloatView,
        mass: FloatView,
        max_steps: Int,
        seed: Int,
    ) -> None:
        """Give each component its `kept` and `skipped` weights, and each slot the `mass` of its kept worlds.

        With a `seed` other than zero, branches under the floor are drawn, and `squares` gets the sum of the
        squares of what each draw has added, in floors. Once the steps run out, all that is left is skipped.
        """
        self.mass, self.steps, self.max_steps = mass, 0, max_steps
        self.seed, self.draws = seed, 0
        with nogil:
            for part in range(floors.shape[0]):
                self.part, self.floor = part, floors[part]
                self.kept, self.skipped, self.squares, self.is_drawn = 0, 0, 0, False
                feclearexcept(FE_UNDERFLOW)
                for symptom in range(self.first_symptom[part], self.first_symptom[part + 1]):
                    self._note_need(symptom)
                self._branch(0, 1.0)
                kept[part], squares[part] = self.kept, self.squares
                skipped[part] = self.skipped + (_UNDERFLOW if fetestexcept(FE_UNDERFLOW) else 0.0)

    @cfunc
    @nogil
    def _branch(self, depth: Int, odds: double) -> Void:
        """Count the world of the causes that are present, which have these `odds`, and those that add
        more."""
        row: Int = depth * self.usual.shape[0]
        self._count_world(odds)
        granted: double = self._raise_odds(row)
        scale: double = max(odds * exp(-granted), _UNDERFLOW)
        was_drawn: bint = self.is_drawn
        before_draw: double = 0
        while granted < INFINITY:
            bound: double = scale * self._open_weight(row)
            if bound == 0:
                break
            is_light: bint = bound <= self.floor
            if self.steps > self.max_steps or depth == _MOST_PRESENT or (is_light and not self.seed):
                self.skipped += bound
                break
            if is_light:
                self.draws += 1
                if uniform_at(self.seed, self.draws) * self.floor >= bound:
                    break
                odds, scale = odds * (self.floor / bound), scale * (self.floor / bound)
                if not self.is_drawn:
                    self.is_drawn, before_draw = True, self.kept
            self._add(self._heaviest(row), depth, odds)
        if self.is_drawn and not was_drawn:
            added: double = (self.kept - before_draw) / self.floor
            self.is_drawn, self.squares = False, self.squares + added * added
        for cause in range(self.first_cause[self.part], self.first_cause[self.part + 1]):
            if self.decided[cause] == depth:
                self.decided[cause] = _OPEN

    @cfunc
    @nogil
    def _add(self, cause: Int, depth: Int, odds: double) -> Void:
        """Search the branches in which a cause is present too, and then rule it out."""
        self.decided[cause] = depth
        for state in range(self.slots[cause + 1] - self.slots[cause]):
            weight = self.weights[self.slots[cause] + state]
            if state != self.usual[cause] and weight > 0:
                self._set(cause, state)
                self._branch(depth + 1, odds * weight)
        self._set(cause, self.usual[cause])

    @cfunc
    @nogil
    def _open_weight(self, row: Int) -> double:
        """Return Π (1 + w(c)) - 1 over the open causes."""
        weight: double = 0
        for cause in range(self.first_cause[self.part], self.first_cause[self.part + 1]):
            if self.decided[cause] == _OPEN and self.raised[row + cause] > 0:
                weight += (1 + weight) * self.raised[row + cause]
        self.steps += 3 * (self.first_cause[self.part + 1] - self.first_cause[self.part])
        return weight

    @cfunc
    @nogil
    def _heaviest(self, row: Int) -> Int:
        best: Int = -1
        for cause in range(self.first_cause[self.part], self.first_cause[self.part + 1]):
            if self.decided[cause] == _OPEN and (
                best < 0 or self.raised[row + cause] > self.raised[row + best]
            ):
                best = cause
        return best

    @cfunc
    @nogil
    def _raise_odds(self, row: Int) -> double:
        """Write w(c) to a row of `raised`, and return Σ t(g) n(g), or infinity if no world is possible.

        Each open cause offers its symptoms the share of their needs for which it has room. A symptom takes
        the least offer, and all its causes are charged with that.
        """
        first, end = self.first_cause[self.part], self.first_cause[self.part + 1]
        for cause in range(first, end):
            self.offer[cause], self.charged[cause] = 0, 0
        for symptom in range(self.first_symptom[self.part], self.first_symptom[self.part + 1]):
            for k in range(self.cause_opens[symptom], self.cause_opens[symptom + 1]):
                self.offer[self.causes[k]] += self.need[symptom]
        for cause in range(first, end):
            asked, room = self.offer[cause], self.room[cause]
            share: double = room / asked if asked > room else 1.0
            self.offer[cause] = share if self.decided[cause] == _OPEN else INFINITY
        total: double = 0
        for symptom in range(self.first_symptom[self.part], self.first_symptom[self.part + 1]):
            share = INFINITY
            for k in range(self.cause_opens[symptom], self.cause_opens[symptom + 1]):
                share = min(share, self.offer[self.causes[k]])
            if share == INFINITY and self.message[self.slots[self.top[symptom]]] == 0:
                return INFINITY  # no open cause can mend it
            granted = min(share, 1.0) * self.need[symptom]
            for k in range(self.cause_opens[symptom], self.cause_opens[symptom + 1]):
                self.charged[self.causes[k]] += granted
            total += granted
            self.steps += 2 * (1 + self.cause_opens[symptom + 1] - self.cause_opens[symptom])
        for cause in range(first, end):
            is_open: bint = self.decided[cause] == _OPEN and self.odds[cause] > 0
            self.raised[row + cause] = self.odds[cause] * exp(self.charged[cause]) if is_open else 0.0
        self.steps += 10 * (end - first)
        return total

    @cfunc
    @nogil
    def _count_world(self, odds: double) -> Void:
        weight: double = odds
        for symptom in range(self.first_symptom[self.part], self.first_symptom[self.part + 1]):
            weight *= self.message[self.slots[self.top[symptom]]]
        if weight == 0 or (weight < min(self.floor, _NEGLIGIBLE * self.kept) and not self.seed):
            self.skipped += weight
        else:
            self._keep_world(weight)

    @cfunc
    @nogil
    def _keep_world(self, weight: double) -> Void:
        self.kept += weight
        for cause in range(self.first_cause[self.part], self.first_cause[self.part + 1]):
            self.mass[self.slots[cause] + self.state[cause]] += weight
        for k in range(self.first_watched[self.part], self.first_watched[self.part + 1]):
            self._pass_back(self.watched[k], weight)

    @cfunc
    @nogil
    def _set(self, cause: Int, state: Int) -> Void:
        """Change the state of a cause, and evaluate the gates that follow from it."""
        change: Int = state - self.state[cause]
        self.state[cause] = state
        for use in range(self.use_opens[cause], self.use_opens[cause + 1]):
            gate = self.use_gate[use]
            self.shift[gate] += change * self.use_stride[use]
            while gate >= 0:
                self._evaluate(gate)
                gate = self.reader[gate]
            self._note_need(self.symptom[self.use_gate[use]])

    @cfunc
    @nogil
    def _note_need(self, symptom: Int) -> Void:
        value = self.message[self.slots[self.top[symptom]]]
        self.need[symptom] = min(max(-log(value), 0.0), _MOST_NEED) if value > 0 else _MOST_NEED

    @cfunc
    @nogil
    def _evaluate(self, gate: Int) -> Void:
        """message(s) = weight(s) · Σ cell · Π messages of the inputs, over the terms with the result s."""
        start, end = self.slots[self.out[gate]], self.slots[self.out[gate] + 1]
        for slot in range(start, end):
            self.message[slot] = 0
        for term in range(self.term_opens[gate], self.term_opens[gate + 1]):
            self.message[self.term_out[term]] += self._term(gate, term, -1)
        self.steps += 4 * (1 + self.term_opens[gate + 1] - self.term_opens[gate])

    @cfunc
    @nogil
    def _term(self, gate: Int, term: Int, without: Int) -> double:
        product = self.weights[self.term_out[term]] * self.values[self.term_cell[term] + self.shift[gate]]
        for k in range(self.input_opens[term], self.input_opens[term + 1]):
            if k != without:
                product *= self.message[self.inputs[k]]
        return product

    @cfunc
    @nogil
    def _pass_back(self, gate: Int, weight: double) -> Void:
        """Reverse pass: given the derivatives of the world's `weight` by a gate's message, add the posterior
        of its result to the mass, and find the derivatives by its inputs. Its reader has had its turn."""
        start, end = self.slots[self.out[gate]], self.slots[self.out[gate] + 1]
        if self.reader[gate] < 0:
            self.adjoint[start] = weight / self.message[start]
        for term in range(self.term_opens[gate], self.term_opens[gate + 1]):
            for k in range(self.input_opens[term], self.input_opens[term + 1]):
                self.adjoint[self.inputs[k]] += self.adjoint[self.term_out[term]] * self._term(gate, term, k)
        for slot in range(start, end):
            self.mass[slot] += self.adjoint[slot] * self.message[slot]
            self.adjoint[slot] = 0
        self.steps += 8 * (1 + self.term_opens[gate + 1] - self.term_opens[gate])
