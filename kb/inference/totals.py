"""What one call has found and spent so far, over all of its plans."""

from dataclasses import dataclass, replace

from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.problem import WIDE_MARGIN, Solution
from prmkb.inference.subproblem import Refused

GRACE_SECONDS = 0.1
"""Reading and planning may always take so long, so that the refusal of a small query can give its whole
cost."""


@dataclass(eq=False)
class Totals:
    limit: float | None = None
    """The most seconds that the call may take."""
    seconds: float = 0.0
    """Estimated by the cost model, and not read from a clock, so that a run repeats."""
    log_z: float = 0.0
    """ln P(evidence) of the parts that have been solved."""
    exact: bool = True
    proved: bool = True
    """False once a solution is inexact, and its margins are only measured."""
    converged: bool = True
    """False once the methods cannot tell."""
    iterations: int = 0
    """The most that any propagation took."""
    policies_in_doubt: bool = False
    """Whether decisions follow policies that may not be the best, so that no margin can be trusted."""

    def add(self, solution: Solution, counts: bool = True) -> None:
        """Take over the flags of a solution, and its ln Z if that `counts`."""
        if counts:
            self.log_z += solution.log_z
        self.require_exact(solution.exact)
        self.proved = self.proved and (solution.exact or solution.proved)
        self.require_converged(solution.converged)
        if not solution.exact:
            self.require_converged(solution.every_margin.max(initial=0) <= WIDE_MARGIN)
        self.iterations = max(self.iterations, solution.iterations)

    def require_exact(self, condition: object) -> None:
        """Let the answer count as exact only if the condition holds."""
        if not condition:
            self.exact = False

    def require_converged(self, condition: object) -> None:
        """Say that the methods cannot tell, unless the condition holds."""
        if not condition:
            self.converged = False

    def note_policies(self, are_best: bool) -> None:
        """Record whether the policies that some decisions follow are known to be the best."""
        if not are_best:
            self.exact, self.policies_in_doubt = False, True

    def refuse_unless_affordable(self, needed: Cost) -> None:
        """Refuse some work if it would take the call past its limit."""
        if self.limit is not None and self.seconds + needed.seconds > self.limit:
            raise Refused(TooWide(replace(needed, seconds=self.seconds + needed.seconds), at_least=True))

    def spend_to_prepare(self, needed: Cost) -> None:
        """Count the time that reading or planning is about to take, or refuse it."""
        if self.seconds + needed.seconds > GRACE_SECONDS:
            self.refuse_unless_affordable(needed)
        self.seconds += needed.seconds

    def spend(self, needed: Cost) -> None:
        """Count some work that is about to be done, or refuse it."""
        self.refuse_unless_affordable(needed)
        self.seconds += needed.seconds
