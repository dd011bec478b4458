"""Planning a problem with shared work: classes, then patterns, then populations, then plain elimination."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from prmkb.base.arrays import Floats, Ints
from prmkb.graph.factors import Scopes
from prmkb.inference import cost
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.elimination import Elimination, plan_elimination
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.settings import Settings
from prmkb.lifted.mining.boundary_graph import Patterns

if TYPE_CHECKING:
    from prmkb.lifted.reductions import Counted, Structured

WIDE_TABLE = 1 << 20
"""With a table this large after sharing, the plan without it is made too, and the cheaper one runs."""


@dataclass(frozen=True, eq=False)
class Lifted:
    """A plan that runs its reductions, eliminates the `rest`, and expands that solution in reverse order."""

    shared: "list[Structured]"
    counted: "Counted"
    rest: Elimination
    cost: Cost

    @property
    def remainder(self) -> Scopes:
        return self.rest.remainder

    def stages(self) -> list[Stage]:
        return [
            *(stage.stage() for stage in self.shared),
            *[self.counted.stage()] * bool(self.counted),
            *self.rest.stages(),
        ]

    def solve(self, values: Floats, weights: Weights | None = None) -> Solution:
        cells = len(values)
        reductions: list[Structured | Counted] = [*self.shared, self.counted]
        for reduction in reductions:
            values = reduction.reduce(values)
        solution = self.rest.solve(values, weights)
        for reduction in reversed(reductions):
            solution = reduction.expand(solution)
        solution.gradients = solution.gradients[:cells]
        return solution


def plan_lifted(
    problem: Problem, settings: Settings, units: Callable[[], tuple[Ints, Patterns]]
) -> Lifted | Elimination | TooWide:
    """Share work where that is asked for, or pays. `units` gives each factor's instance, and the patterns."""
    mixed = problem.maximised.any() and not problem.maximised.all()
    if settings.method == "ve" or mixed or (settings.method == "auto" and not _may_pay(problem, settings)):
        return plan_elimination(problem, settings)

    from prmkb.lifted.sharing import Sharing
    from prmkb.lifted.subnetworks import Labelled

    instance, patterns = units()
    sharing = Sharing(Labelled.of(problem, instance), settings, patterns)
    if not sharing.stages and settings.method == "auto":
        return plan_elimination(problem, settings)
    counted, shared = sharing.counted, list(sharing.stages.values())
    rest = plan_elimination(counted.problem, settings)
    if isinstance(rest, TooWide):
        return plan_elimination(problem, settings)
    lifted = Lifted(shared, counted, rest, sum((stage.cost for stage in shared), rest.cost))
    if rest.cost.largest <= WIDE_TABLE:
        return lifted
    plain = plan_elimination(problem, settings)
    return plain if isinstance(plain, Elimination) and plain.cost.seconds < rest.cost.seconds else lifted


def _may_pay(problem: Problem, settings: Settings) -> bool:
    """Estimate from sizes alone whether sharing could save more than looking for it costs."""
    factors = problem.factors
    repeated = factors.scopes.cells(factors.sizes).sum() - len(factors.values)
    cell = cost.TABLE_CELL * (cost.SQL_VISIT / cost.VISIT if settings.engine == "sql" else 1)
    saving = cell * repeated * problem.runs + (cost.VARIABLE / 2 - cost.SIGNATURE) * len(factors)
    return bool(repeated > 0 and saving > cost.sharing(settings))
