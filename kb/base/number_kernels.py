"""Functions of single numbers that the compiled loops share.

Only those loops can call them: a file in `typings/` declares them.
"""

from cython import cast, declare, double
from cython.cimports.buffers import Bits, Int
from cython.cimports.libc.math import exp, log1p

NEGLIGIBLE = declare(double, -40.0)  # a term that is e to this times another adds nothing to it


def log_add(one: float, other: float) -> float:
    """Return ln(exp(one) + exp(other)). Either may be -inf, or both."""
    high, low = max(one, other), min(one, other)
    return high + log1p(exp(low - high)) if low > high + NEGLIGIBLE else high


def uniform_at(seed: Bits, position: Bits) -> float:
    """Return one number of a random stream in [0, 1).

    This is SplitMix64 (Steele, Lea and Flood, 2014), with smaller constants.
    """
    mixed: Bits = seed + position * cast(Bits, 0x4F1BBCDCBFA53E0B)
    mixed = (mixed ^ mixed >> 30) * cast(Bits, 0x5851F42D4C957F2D)
    mixed = (mixed ^ mixed >> 27) * cast(Bits, 0x2545F4914F6CDD1D)
    return cast(Int, (mixed ^ mixed >> 31) >> 11) / 9007199254740992.0
