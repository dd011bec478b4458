"""The gates that compare the sum, the least or the greatest of the weights of uncertain atoms with numbers.

[max >= b] is the OR of the atoms that weigh b or more, and a min is the max of the negated weights. A sum
Σ w_i x_i is added up in binary, an atom at a time. So the circuit is as wide as the sum has bits, and
elimination takes a time in proportion to the number of atoms times the largest sum.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, factorize, float_totals, offsets, owners, ranges
from prmkb.errors import Location, PrmkbError
from prmkb.graph.gates import AND, NOT, OR, Gate
from prmkb.rules.allowance import ARC, Allowance
from prmkb.rules.gates.circuit_builder import CircuitBuilder
from prmkb.rules.gates.counts import Comparisons
from prmkb.rules.reading.datalog import MIRRORED
from prmkb.rules.sql.joins import DECIMALS

LARGEST_SUM = 2.0**50
"""In units of the last decimal place that any weight has."""
PARITY, MAJORITY = Gate("xor", 1), Gate("atleast", 2)


class WeighedGates:
    """Adds the comparisons of one sum, min or max, which stands in the rule at `place`."""

    def __init__(self, builder: CircuitBuilder, allowance: Allowance, place: Location) -> None:
        self._builder, self._allowance, self._place = builder, allowance, place

    def compare(self, function: str, operator: str, comparisons: Comparisons, weights: Floats) -> Ints:
        """Return a gate for each comparison. `weights` has one for each of their members."""
        builder = self._builder
        if function == "min":
            operator, weights = MIRRORED.get(operator, operator), -weights
            comparisons = replace(comparisons, bound=-comparisons.bound)
        if function == "sum":
            reached, passed = self._sums(comparisons, weights)
            exists = builder.gates(AND, len(reached))
        else:
            exists, reached, passed = self._maxima(comparisons, weights)
        if operator in (">=", ">"):
            return reached if operator == ">=" else passed
        is_equal = builder.gates_over(AND, reached, builder.gates_over(NOT, passed))
        if operator == "=":
            return is_equal
        ruled_out = {"<": reached, "<=": passed, "!=": is_equal}[operator]
        return builder.gates_over(AND, exists, builder.gates_over(NOT, ruled_out))

    def _maxima(self, comparisons: Comparisons, weights: Floats) -> tuple[Ints, Ints, Ints]:
        """Return gates that say that some member holds, that one reaches the bound, and that one passes
        it."""
        self._allowance.spend(3 * comparisons.size.sum(), ARC, self._place, "inputs of counts")
        member, comparison = ranges(comparisons.start, comparisons.size), owners(comparisons.size)
        bound = comparisons.bound[comparison]

        def any_of(chosen: Bools) -> Ints:
            nodes = self._builder.gates(OR, len(comparisons.size))
            self._builder.connect(nodes[comparison[chosen]], comparisons.members[member[chosen]])
            return nodes

        every = np.ones(len(member), bool)
        return any_of(every), any_of(weights[member] >= bound), any_of(weights[member] > bound)

    def _sums(self, comparisons: Comparisons, weights: Floats) -> tuple[Ints, Ints]:
        """Return gates that say that the sum reaches the bound, and that it passes it."""
        group, first = factorize(comparisons.group)
        sizes = comparisons.size[first]
        member, owner = ranges(comparisons.start[first], sizes), owners(sizes)
        inputs, weights = comparisons.members[member], weights[member]
        scale = self._scale(weights, float_totals(owner, np.abs(weights), len(sizes)))
        whole = np.rint(weights * scale).astype(np.int64)
        # w x = w + |w| (not x), if w is negative.
        inputs[whole < 0] = self._builder.gates_over(NOT, inputs[whole < 0])
        lowest = float_totals(owner, np.minimum(whole, 0).astype(float), len(sizes))
        unit = np.zeros(len(sizes), np.int64)
        np.gcd.at(unit, owner, whole)
        unit = unit.clip(min=1)
        whole = np.abs(whole) // unit[owner]
        total = float_totals(owner, whole.astype(float), len(sizes))
        bits = np.frexp(total + 1)[1].astype(np.int64)  # enough for a bound of total + 1
        digits = self._added(inputs, whole, sizes, bits)
        bound = (np.round(comparisons.bound * scale, 6) - lowest[group]) / unit[group]
        reached, passed = (
            self._at_least(digits, offsets(bits)[group], bits[group], least.clip(0, total[group] + 1))
            for least in (np.ceil(bound), np.floor(bound) + 1)
        )
        return reached, passed

    def _scale(self, weights: Floats, totals: Floats) -> float:
        """Return the least power of ten that makes all weights whole."""
        for decimals in range(DECIMALS + 1):
            scaled = weights * 10**decimals
            if np.allclose(scaled, np.rint(scaled), rtol=1e-15, atol=0):
                if totals.max(initial=0) * 10**decimals < LARGEST_SUM:
                    return float(10**decimals)
                break
        hint = "round them first, as in R is round(W)."
        raise PrmkbError("the numbers of an uncertain sum have too many digits", self._place, hint)

    def _added(self, inputs: Ints, weights: Ints, sizes: Ints, bits: Ints) -> Ints:
        """Return the binary digits of the sum of each group of inputs, lowest first.

        There is a full adder for each input and digit. It adds the digit so far, the carry, and the input if
        its weight has that digit. The lightest inputs come first, so that the sum so far has few digits.
        """
        builder, order = self._builder, np.lexsort((weights, owners(sizes)))
        inputs, weights, rank = inputs[order], weights[order], ranges(0, sizes)
        so_far = weights.cumsum()
        so_far -= (so_far - weights)[np.arange(len(rank)) - rank]
        width = np.frexp(so_far.astype(np.float64))[1].astype(np.int64)
        earlier_width = np.where(rank > 0, np.roll(width, 1), 0)
        self._allowance.spend(6 * width.sum(), ARC, self._place, "inputs of sums")
        term, digit = owners(width), ranges(0, width)
        digits, carries = builder.gates(PARITY, len(term)), builder.gates(MAJORITY, len(term))
        has_digit = np.flatnonzero((weights[term] >> digit) & 1)
        has_carry, has_earlier = np.flatnonzero(digit > 0), np.flatnonzero(digit < earlier_width[term])
        for gates in (digits, carries):
            builder.connect(gates[has_digit], inputs[term[has_digit]])
            builder.connect(gates[has_carry], carries[has_carry - 1])
            builder.connect(gates[has_earlier], digits[has_earlier - earlier_width[term[has_earlier]]])
        result, group = builder.gates(OR, int(bits.sum())), owners(sizes)[term]
        is_last = rank[term] == sizes[group] - 1
        builder.connect(result[(offsets(bits)[group] + digit)[is_last]], digits[is_last])
        return result

    def _at_least(self, digits: Ints, start: Ints, bits: Ints, least: Floats) -> Ints:
        """Return gates that say that some binary numbers are at least `least`.

        From the lowest digit up, that is the digit AND the verdict so far where `least` has a one, and
        otherwise their OR.
        """
        builder, digit = self._builder, ranges(0, bits)
        self._allowance.spend(2 * len(digit), ARC, self._place, "inputs of sums")
        is_one = (least.astype(np.int64).repeat(bits) >> digit) & 1 == 1
        is_and = is_one | (digit == 0)
        verdicts = np.empty(len(digit), np.int64)
        verdicts[is_and] = builder.gates(AND, int(is_and.sum()))
        verdicts[~is_and] = builder.gates(OR, int((~is_and).sum()))
        is_read = is_one | (digit > 0)
        builder.connect(verdicts[is_read], digits[ranges(start, bits)[is_read]])
        later = np.flatnonzero(digit > 0)
        builder.connect(verdicts[later], verdicts[later - 1])
        return verdicts[bits.cumsum() - 1]
