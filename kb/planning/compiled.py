"""A compiled query: the plans for one subproblem, and how their solutions make up its own."""

from dataclasses import dataclass, field, replace

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, distinct, offsets, ranges, size_of
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import Scopes
from prmkb.graph.network import Tables
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.elimination.variable_elimination import Elimination
from prmkb.inference.factorising.factor_graph import FactorGraph
from prmkb.inference.problem import Problem, Ranked, Solution, Weights
from prmkb.inference.program import Flipped, Program
from prmkb.inference.subproblem import Outline, Refused, Subproblem

DRAWN_STATES = 100
"""In sampling, an aggregate with so many running states is computed from its inputs, and has no tables."""


@dataclass(eq=False)
class Part:
    """The plan for some of the outputs, on the part of the network that they need."""

    rows: Ints
    """Among the subproblem's outputs."""
    places: Ints
    """In the subproblem's network, of each ground variable of `graph`."""
    graph: FactorGraph
    problem: Problem
    certain: Ints
    """The cells of the outputs whose variables are all observed."""
    program: Program
    counts: bool = True
    """Whether its ln Z is part of the whole. Sets of outputs that share their evidence count it once."""

    @cached_property
    def owners(self) -> Ints:
        """The place on whose behalf each factor is there, and then -1."""
        return np.append(self.places[self.graph.factor_owner], -1)

    @property
    def elimination(self) -> Elimination | None:
        """The plan of what the reductions leave, if that is solved by elimination."""
        return program if isinstance(program := self.program.innermost, Elimination) else None


@dataclass(eq=False)
class CompiledQuery:
    """The plans for a subproblem, each for some of its outputs, or else the reason why there is none."""

    subproblem: Subproblem
    parts: list[Part]
    refusal: TooWide | None = None
    left_out: Ints = field(default_factory=lambda: NO_INTS)
    """The places of the tables that a `partial` subproblem goes without."""
    planning_seconds: float = 0.0
    """What finding the plans took, by counted steps."""

    @cached_property
    def cost(self) -> Cost:
        return self.refusal.cost if self.refusal else sum((part.program.cost for part in self.parts), Cost())

    @property
    def remainder(self) -> Scopes:
        (part,) = self.parts
        return part.program.remainder.renamed(part.places[part.program.remainder.variable])

    @property
    def nbytes(self) -> int:
        """Of its arrays, and of the buffers that it keeps between runs."""
        factors = sum(
            size_of(p.graph, p.graph.factors, p.graph.factors.scopes, p.problem.outputs) for p in self.parts
        )
        plans = sum(part.program.nbytes for part in self.parts)
        return 20_000 + self.subproblem.network.nbytes + factors + plans

    @property
    def complete(self) -> bool:
        return all(not len(part.graph.factors.scopes.variable) for part in self.parts)

    @property
    def tables(self) -> Tables:
        return self.subproblem.network.tables

    @property
    def tables_used(self) -> Ints:
        used = distinct(
            self.subproblem.network.table[np.concatenate([NO_INTS, *(p.owners[:-1] for p in self.parts)])]
        )
        return used[used >= 0]

    def outline(self) -> Outline:
        outline = Outline(refusal=self.refusal)
        for part in self.parts:
            rounds = int(part.elimination.plan.rounds.max(initial=-1)) + 1 if part.elimination else 0
            outline.add(
                Outline(part.program.cost, None, part.program.stages(), 1, rounds, part.program.exact)
            )
        return outline

    def run(self, probs: Floats | None = None, weights: Weights | None = None) -> Solution:
        """Run every part, and put their beliefs in the order of the outputs. `probs` replace the tables'
        cells."""
        if self.refusal:
            raise Refused(self.refusal)
        if len(self.parts) == 1 and not len(self.left_out):
            return self._solve(self.parts[0], probs, weights)
        cells = self.subproblem.outputs.cells(self.subproblem.network.sizes)
        starts = offsets(cells)
        solutions = []
        for part in progress.track(self.parts, "Answering"):
            solution = self._solve(part, probs, weights)
            solutions.append(solution if part.counts else solution.uncounted())
        return Solution.joined(
            solutions, [ranges(starts[part.rows], cells[part.rows]) for part in self.parts]
        )

    def keep_buffers(self, keep: bool) -> None:
        """Say whether another run follows at once. Several parts would not fit in memory together."""
        if len(self.parts) == 1:
            self.parts[0].program.keep_buffers(keep)

    @property
    def uses_sparse_tables(self) -> bool:
        return any(stage.stage == "sparse tables" for stage in self.outline().stages)

    @property
    def can_rank(self) -> bool:
        return len(self.parts) == 1 and self.parts[0].program.can_rank

    def best_states(self, count: int, places: Ints) -> Ranked:
        """Return so many of the best joint states of some maximised variables."""
        (part,) = self.parts
        ranked = part.program.best_states(part.graph.factors.values, count)
        own = part.places.searchsorted(places)
        # An observed variable has been sliced to its one state, which the program numbers 0.
        return Ranked(ranked.log_probs, ranked.states[:, own] + part.graph.states[own].clip(min=0))

    def flipped(self, counted: Bools) -> Flipped | None:
        """Do as `Program.flipped`."""
        (part,) = self.parts
        return None if len(part.certain) else part.program.flipped(counted, self.subproblem.settings.budget)

    def _solve(self, part: Part, probs: Floats | None, weights: Weights | None) -> Solution:
        graph, subproblem = part.graph, self.subproblem
        values = graph.factors.values if probs is None else graph.values(probs)
        weights = weights and weights.taken(part.owners[:-1])
        solution = self._draw(part, values) if subproblem.worlds else part.program.solve(values, weights)
        solution.beliefs[part.certain] = 1.0
        solution.scale_owner = part.owners[solution.scale_owner]
        if subproblem.wanted:  # there are none if no wanted table takes part
            found = solution.gradients if len(solution.gradients) else np.full(len(values), -np.inf)
            solution.gradients = graph.by_table_cell(found)
        if len(solution.gradient_margins):
            solution.gradient_margins = graph.by_table_cell(solution.gradient_margins)
        return solution

    def _draw(self, part: Part, values: Floats) -> Solution:
        """Draw worlds: the ancestors of the evidence from their plan, and the rest forwards from parent to
        child.

        So only the evidence needs a plan, and any prior can be sampled.
        """
        from prmkb.inference.elimination.sampling import draw_descendants
        from prmkb.inference.factorising.factor_graph import factorise

        network = self.subproblem.network
        rng = np.random.default_rng([self.subproblem.settings.seed, *self.subproblem.seed])
        if (solution := part.program.draw(values, self.subproblem.worlds, rng)).impossible:
            return solution
        known = np.zeros((self.subproblem.worlds, len(network)), np.int64)
        count = len(part.places)
        known[:, part.places] = solution.draws[:, :count] + part.graph.states[:count].clip(min=0)
        below = network.only((network.table >= 0) & ~network.relevant(NO_INTS, need_log_z=True))
        budget = self.subproblem.settings.budget
        budget = replace(budget, max_table=np.inf) if self.subproblem.settings.approximate else budget
        graph = factorise(below, budget, unsliced=~network.mark(), kept=None, least_counted=DRAWN_STATES)
        if isinstance(graph, TooWide):
            raise Refused(graph.renamed(network.variables.variable))
        solution.draws = draw_descendants(graph, known, rng)
        return solution
