"""When to search the sets of causes: where rare ones compete to explain many findings, and nothing else
fits."""

import math
from typing import TYPE_CHECKING

from prmkb.inference import cost
from prmkb.inference.problem import Problem
from prmkb.inference.program import Program, Solver
from prmkb.inference.settings import Settings

if TYPE_CHECKING:
    from prmkb.inference.causes.stages import Found, Stages


class CauseSolver(Solver):
    """How long a search takes is known only once it is made, so it is tried for as long as that may pay."""

    name = "causes"

    @staticmethod
    def supports(problem: Problem, settings: Settings) -> bool:
        is_one_run = problem.only_posteriors and not problem.varying.any()
        is_whole = len(problem.child) > 0 and not (problem.uncounted or problem.mesh)
        return is_one_run and is_whole and len(problem.outputs) == len(problem.outputs.scopes.variable)

    def plan(self, rival_seconds: float, hurry: bool) -> Program | None:
        is_forced = self.settings.strategy.forced == self.name
        if not is_forced and (hurry or rival_seconds < cost.LEAST_CAUSES):
            return None
        if self.settings.engine == "sql" and rival_seconds < math.inf:
            return None  # whoever asks for SQL gets it if it fits
        unused = (self.settings.budget.wait or cost.MAX_CAUSES) - self.effort.spent[self.name]
        if (seconds := min(self.effort.left, unused, rival_seconds / 4)) <= 0:
            return None
        from prmkb.inference.causes.cause_program import CauseProgram
        from prmkb.inference.sparse.bounded_sums import Standard

        def search(stages: "Stages") -> "Found | None":
            if self.settings.approximate and (floor := self.settings.strategy.floor):
                found = stages.at(floor, seconds)
                return found if found.kept.all() else None
            if is_forced:
                return stages.exact(seconds, Standard.RELATIVE)
            standard = Standard.RELATIVE if rival_seconds < math.inf else Standard.ABSOLUTE
            return stages.exact(seconds, standard) if stages.has_many_rare_causes else None

        program = CauseProgram(self.problem, search)
        if program.planned():
            return program
        self.effort.spent[self.name] += program.spent  # otherwise the time is part of its cost
        return None
