"""The check that every result passes on its way out. Failing it is a fault of prmkb, and not of its input."""

import numpy as np

from prmkb.base.arrays import NO_FLOATS, NO_INTS, Floats, Ints
from prmkb.base.graph_kernels import are_distributions
from prmkb.errors import PrmkbError

ROUNDING = 1e-7


def checked(probs: Floats = NO_FLOATS, sizes: Ints = NO_INTS, margins: Floats = NO_FLOATS) -> Floats:
    """Return probabilities that lie in [0, 1], or refuse the result if more than rounding is amiss.

    With `sizes` they are distributions of so many states, end to end, and each must sum to one. `margins`
    must be finite, and not negative.
    """
    if len(margins) and not ((margins >= 0) & (margins < np.inf)).all():
        raise _unsound("a margin is not a finite number")
    if len(sizes):
        if not are_distributions(np.ascontiguousarray(probs).reshape(-1), sizes, ROUNDING):
            raise _unsound("some probabilities are not a distribution")
        return probs
    if not ((probs >= -ROUNDING) & (probs <= 1 + ROUNDING)).all():
        raise _unsound("a probability is not between 0 and 1")
    return probs.clip(0, 1)


def _unsound(fault: str) -> PrmkbError:
    return PrmkbError(
        f"the result is withheld, since {fault}",
        hint="this is a fault in prmkb. Please report it, with the model and the command.",
    )
