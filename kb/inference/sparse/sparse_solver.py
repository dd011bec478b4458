"""When to try sparse tables: for a mesh, whose worlds with few failures have nearly all the weight."""

from prmkb.inference import cost
from prmkb.inference.cost import TooWide
from prmkb.inference.problem import Problem
from prmkb.inference.program import Program, Solver
from prmkb.inference.settings import Settings


class SparseSolver(Solver):
    """The size of the tables is known only once they are made, so they are tried for as long as that may
    pay."""

    name = "sparse"
    takes_meshes = True

    @staticmethod
    def supports(problem: Problem, settings: Settings) -> bool:
        is_called_for = problem.mesh is not None or settings.strategy.forced == SparseSolver.name
        is_plain = not (len(problem.kept.variable) or len(problem.flipped))
        return is_called_for and is_plain and len(problem.child) > 0

    def plan(self, rival_seconds: float, hurry: bool) -> Program | TooWide | None:
        from prmkb.inference.sparse.sparse_program import sparse_program

        budget = self.settings.budget
        if self.settings.approximate:  # if the tables are not exact, they are the approximation
            seconds = cost.SPARSE_SHARE * (budget.seconds or budget.patience)
        else:
            seconds = min(self.effort.left, budget.wait or cost.MAX_SPARSE)
        seconds = min(seconds - self.effort.spent[self.name], rival_seconds)
        found = sparse_program(self.problem, self.settings, seconds) if seconds > 0 else None
        if isinstance(found, TooWide):  # otherwise the time is part of its cost
            self.effort.spent[self.name] += found.cost.searched
        elif found and found.exact and not (found.has_nine_digits or self.problem.mesh):
            return None  # the absolute standard is only for what no other solver fits
        return found
