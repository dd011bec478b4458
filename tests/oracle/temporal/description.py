"""What time adds to the records of a model. A chain that begins with PREV reads the step before."""

import math
from dataclasses import dataclass, field

import numpy as np

from tests.oracle.description import Class, Instance, Parent, Table

PREV = "prev"


@dataclass(frozen=True)
class NoisyOr:
    strengths: dict[Parent, float]
    leak: float


@dataclass(frozen=True)
class Parfactor:
    scope: list[Parent]
    weights: np.ndarray


@dataclass(eq=False)
class TemporalClass(Class):
    """A definition may also be a NoisyOr, or an empty list for an attribute without a table."""

    static: set[str] = field(default_factory=set)
    initially: dict[str, Table] = field(default_factory=dict)
    factors: list[Parfactor] = field(default_factory=list)


@dataclass(frozen=True)
class Life:
    first: int = 0
    last: float = math.inf

    def __contains__(self, step):
        return self.first <= step <= self.last

    def covers(self, other):
        return self.first <= other.first and other.last <= self.last


@dataclass(eq=False)
class Mortal(Instance):
    life: Life = field(default_factory=Life)

    def follow(self, chain):
        return super().follow([slot for slot in chain if slot != PREV])


def looks_back(parent):
    return PREV in parent.chain


def step_of(name):
    """Return 5 for `Machine[3].health@5`, and None for a static variable."""
    return int(name.partition("@")[2]) if "@" in name else None


def last_step(findings):
    return max((step_of(name) or 0 for name in findings), default=0)


def up_to(findings, step):
    """Return the findings that are static or no later than `step`. None sets no limit."""
    return {name: one for name, one in findings.items() if step is None or (step_of(name) or 0) <= step}
