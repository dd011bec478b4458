"""The laws of failure: the probability that a component is unavailable at a time. Rates are per hour.

Each raises ValueError, with what it needs, for arguments that make no sense.
"""

import math

import numpy as np

from prmkb.base.arrays import Floats

WORKING, FAILED, IN_REPAIR = range(3)
"""The states of a component that is tested. A failure stays unseen until a test finds it."""


def _require(condition: bool, need: str) -> None:
    if not condition:
        raise ValueError(need)


def exponential(rate: float, time: float) -> float:
    """1 - exp(-rate · time)."""
    _require(rate >= 0 and time >= 0, "no negative rate or time")
    return -math.expm1(-rate * time)


def repairable(on_demand: float, rate: float, repair_rate: float, time: float) -> float:
    """The GLM law goes from `on_demand` at first to rate / (rate + repair_rate) in the long run."""
    _require(0 <= on_demand <= 1, "a probability of failing on demand from 0 to 1")
    _require(min(rate, repair_rate, time) >= 0, "no negative rate or time")
    settled = exponential(rate + repair_rate, time)
    return on_demand * (1 - settled) + (settled * rate / (rate + repair_rate) if settled else 0.0)


def weibull(scale: float, shape: float, start: float, time: float) -> float:
    """1 - exp(-((time - start) / scale) ^ shape), and zero until the start."""
    _require(scale > 0 and shape > 0, "a scale and a shape above zero")
    _require(start >= 0 and time >= 0, "no negative time")
    return -math.expm1(-math.pow(max(time - start, 0) / scale, shape))


def periodic_test(*arguments: float) -> float:
    """With four arguments, tests and repairs take no time. With five, repairs do. Eleven say it all."""
    _require(min(arguments) >= 0, "no negative argument")
    if len(arguments) == 11:
        return _tested(*arguments)
    rate, *repair, interval, first, time = arguments
    _require(interval > 0, "a time between tests above zero")
    if repair:
        return _tested(rate, rate, repair[0], interval, first, 0, 0, 1, 1, 0, time)
    return exponential(rate, time if time <= first else (time - first) % interval or interval)


def _tested(
    rate: float,
    rate_in_test: float,
    repair_rate: float,
    interval: float,
    first: float,
    broken_by_test: float,
    duration: float,
    available_in_test: float,
    detected: float,
    broken_by_repair: float,
    time: float,
) -> float:
    """Follow the three states through each test, and through the wait until the next."""
    _require(interval > 0 and duration <= interval, "a time between tests above zero, that a test fits in")
    _require(max(broken_by_test, detected, broken_by_repair) <= 1, "no probability above one")
    if time <= first:
        return exponential(rate, time)

    def waiting(hours: float) -> Floats:
        """Return the probability of going from each state, a row each, to each."""
        repaired, failed = exponential(repair_rate, hours), exponential(rate, hours)
        again = broken_by_repair * repaired + (1 - broken_by_repair) * _in_turn(repair_rate, rate, hours)
        return np.array([[1 - failed, failed, 0], [0, 1, 0], [repaired - again, again, 1 - repaired]])

    def testing(hours: float) -> Floats:
        moves, found = waiting(hours), np.array([0, 1 - detected, detected])
        failed = broken_by_test + (1 - broken_by_test) * exponential(rate_in_test, hours)
        moves[WORKING], moves[FAILED] = failed * found, found
        moves[WORKING, WORKING] = 1 - failed
        return moves

    periods, rest = divmod(time - first, interval)
    period = testing(duration) @ waiting(interval - duration)
    state = waiting(first)[WORKING] @ np.linalg.matrix_power(period, int(periods))
    last = testing(rest) if rest <= duration else testing(duration) @ waiting(rest - duration)
    if rest <= duration and not available_in_test:
        last[WORKING] = 0, 1, 0
    return min(float((state @ last)[[FAILED, IN_REPAIR]].sum()), 1.0)


def _in_turn(rate: float, next_rate: float, time: float) -> float:
    """Return the probability that two exponential waits, one after the other, both end within a time."""
    slow, gap = min(rate, next_rate), abs(rate - next_rate)
    overlap = exponential(gap, time) / gap if gap else time
    return max(exponential(slow, time) - slow * math.exp(-slow * time) * overlap, 0.0)
