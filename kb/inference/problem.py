"""What inference is given, and what it gives back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from prmkb.base.arrays import NO_BOOLS, NO_FLOATS, NO_INTS, Bools, Floats, Ints, float_totals, marks
from prmkb.base.frozen import frozen
from prmkb.graph.factors import NO_SCOPES, Factors, Scopes, Views
from prmkb.inference.cost import MAX_SEARCH

if TYPE_CHECKING:
    from prmkb.inference.factorising.factor_graph import Uncounted
    from prmkb.inference.factorising.lined_up import LinedUp
    from prmkb.inference.factorising.meshes import Mesh

TIMELESS = 1 << 24
"""The step of a variable that belongs to none, and so is eliminated last."""
WIDE_MARGIN = 0.1
"""Past this, the output says that the methods cannot tell."""


def widest_margin(probs: Floats) -> Floats:
    """Return max(p, 1 - p): the margin that covers all of [0, 1], and so says nothing."""
    return np.maximum(probs, 1 - probs)


@dataclass(eq=False)
class Problem:
    """Z = ⊕ Π factors, over the variables that are not kept. Each has an operator ⊕: a sum, or a maximum."""

    factors: Factors
    outputs: Views
    """The posteriors that are wanted, as views into `Solution.beliefs`. Their scopes are not empty."""
    output_cells: int
    kept: Scopes = field(default_factory=lambda: NO_SCOPES)
    """Variables that stay. What is left on each scope is one table, and posteriors are conditional on it."""
    factored: bool = False
    """Whether that is left as a product of small tables instead."""
    maximised: Bools = field(default_factory=lambda: NO_BOOLS)
    """Marks the variables whose operator is a maximum. They go after those that are summed."""
    varying: Bools = field(default_factory=lambda: NO_BOOLS)
    """Marks the factors whose values may differ from run to run."""
    wanted: Bools = field(default_factory=lambda: NO_BOOLS)
    """Marks the factors whose derivatives are wanted."""
    step: Ints = field(default_factory=lambda: NO_INTS)
    """Each variable's time step, as a hint for the order."""
    runs: float = 1
    """How often the plan is expected to run."""
    max_search: float = MAX_SEARCH
    """The most seconds to spend on finding an order."""
    worlds: int = 0
    """How many worlds are to be drawn."""
    flipped: Ints = field(default_factory=lambda: NO_INTS)
    """Two-state roots, each of which is to be forced in turn after the evidence: see `Program.flipped`."""
    child: Ints = field(default_factory=lambda: NO_INTS)
    """The variable whose distribution each factor is, or -1. It is empty where that is not known."""
    uncounted: "Uncounted | None" = None
    """The aggregates and parfactors that hold in it, but have no factors. No solver takes those."""
    mesh: "Mesh | None" = None
    """The recursive rules that hold in it, but have no factors. No reduction takes those, and few solvers."""
    lined_up: "LinedUp | None" = None
    """The order that the trees of its aggregates were shaped for."""
    anchors: Bools = field(default_factory=lambda: NO_BOOLS)
    """Marks the likelihoods that split the worlds between runs whose sums the task compares. A bound on an
    error may be small beside the total of those runs, in place of each."""
    unit: float = 1.0
    """Where the anchors ask for an expected number, the probability that stands for one instance."""

    @property
    def is_mixed(self) -> bool:
        """Whether it has both sums and maxima, as a marginal MAP does."""
        return bool(self.maximised.any() and not self.maximised.all())

    @property
    def only_posteriors(self) -> bool:
        """Whether it asks for nothing but ln Z and posteriors."""
        more = len(self.kept.variable) or self.wanted.any() or self.maximised.any() or self.worlds
        return not (more or len(self.flipped))

    @property
    def is_varying(self) -> Bools:
        """`varying`, with a mark for each factor even if none is set."""
        return self.varying if len(self.varying) else np.zeros(len(self.factors), bool)

    @property
    def is_wanted(self) -> Bools:
        """`wanted`, with a mark for each factor even if none is set."""
        return self.wanted if len(self.wanted) else np.zeros(len(self.factors), bool)

    def only(self, factors: Bools, outputs: Bools) -> "Problem":
        """Return the problem with only the marked factors and outputs. An aggregate's anchor must stay."""
        uncounted = self.uncounted
        if uncounted:
            uncounted = replace(uncounted, anchor=(factors.cumsum() - 1)[uncounted.anchor])
        return replace(
            self,
            factors=self.factors.select(factors),
            outputs=self.outputs.select(outputs),
            varying=self.varying[factors] if len(self.varying) else NO_BOOLS,
            wanted=self.wanted[factors] if len(self.wanted) else NO_BOOLS,
            child=self.child[factors] if len(self.child) else NO_INTS,
            uncounted=uncounted,
        )

    def extended(
        self,
        added: Factors,
        varying: Bools | bool = False,
        wanted: Bools | bool = False,
        maximised: Bools = NO_BOOLS,
        child: Ints | int = -1,
    ) -> "Problem":
        """Return the problem with factors added, and their values after its own. `maximised` has a mark for
        each new variable, and the other arguments are about each new factor."""

        def marked(old: Bools, new: Bools | bool) -> Bools:
            flags = np.append(old, np.broadcast_to(new, len(added)))
            return flags if flags.any() else NO_BOOLS

        return replace(
            self,
            factors=self.factors + added,
            outputs=replace(self.outputs, sizes=added.sizes),
            varying=marked(self.is_varying, varying),
            wanted=marked(self.is_wanted, wanted),
            maximised=np.append(self.maximised, maximised) if len(self.maximised) else NO_BOOLS,
            step=np.append(self.step, np.full(len(maximised), TIMELESS)) if len(self.step) else NO_INTS,
            child=np.append(self.child, np.broadcast_to(child, len(added))) if len(self.child) else NO_INTS,
        )

    def asking(self, more: Scopes) -> "Problem":
        """Return the problem with further outputs, whose cells follow its own. An empty scope gets a cell
        that no run fills."""
        views = Views.dense(self.factors.sizes, more)
        outputs = self.outputs.beside(views.select(more.lengths > 0), self.output_cells)
        cells = self.output_cells + int(more.cells(self.factors.sizes).sum())
        return replace(self, outputs=outputs, output_cells=cells)

    def follow_maxima(self, inputs: Scopes) -> Bools:
        """Mark the new variables whose `inputs` are all maximised. Each is a function of its inputs, so
        summing and maximising it give the same, and it can be maximised with them."""
        if not len(self.maximised):
            return np.zeros(len(inputs), bool)
        return ~marks(len(inputs), inputs.owner[~self.maximised[inputs.variable]])


@dataclass(eq=False)
class Solution:
    """What running a plan gives. What was not asked for is empty."""

    log_z: float
    """ln Z, apart from `log_remainder`. It is -inf if the evidence is impossible."""
    beliefs: Floats = field(default_factory=lambda: NO_FLOATS)
    """The posterior table of each output, joined. Under a maximum, one best state has all the weight."""
    margins: Floats = field(default_factory=lambda: NO_FLOATS)
    """How far each of those cells may be from the truth. An exact solution has none, or tiny proved ones."""
    gradients: Floats = field(default_factory=lambda: NO_FLOATS)
    """d ln Z / d value for each cell of the tables that vary, in logs."""
    gradient_margins: Floats = field(default_factory=lambda: NO_FLOATS)
    """How far each of those may be from the truth, in logs, where that was measured."""
    log_remainder: Floats = field(default_factory=lambda: NO_FLOATS)
    """The tables that are left on the kept variables, joined."""
    log_scales: Floats = field(default_factory=lambda: NO_FLOATS)
    scale_owner: Ints = field(default_factory=lambda: NO_INTS)
    """The terms of `log_z`, each with a factor, or a ground variable, of the component that it is about."""
    draws: Ints = field(default_factory=lambda: NO_INTS)
    """The state of each variable, with a row for each world."""
    messages: dict[int, Any] = field(default_factory=dict)
    """Over time, the forward message after each step that was asked for."""
    exact: bool = True
    proved: bool = False
    """Whether it is certain that the margins hold, even if it is not exact."""
    converged: bool = True
    """False where the methods cannot tell. Once it is absorbed, a margin over WIDE_MARGIN counts as that."""
    iterations: int = 0
    """Of propagation."""

    @property
    def impossible(self) -> bool:
        return self.log_z == -math.inf

    @property
    def every_margin(self) -> Floats:
        """Zero for an exact solution. An inexact one that has no margins may be wrong in any way."""
        if self.margins.shape == self.beliefs.shape:
            return self.margins
        return np.zeros(self.beliefs.shape) if self.exact else widest_margin(self.beliefs)

    def in_doubt(self) -> "Solution":
        """Return it with margins that say nothing, as where it rests on policies that may not be the best."""
        return replace(self, exact=False, proved=False, converged=False, margins=widest_margin(self.beliefs))

    def log_z_by(self, group: Ints, groups: int) -> Floats:
        """Split `log_z` by the `group` of each owner. No two groups may share an unobserved variable."""
        owned = self.scale_owner >= 0
        return float_totals(group[self.scale_owner[owned]], self.log_scales[owned], groups)

    def add_scales(self, log_scales: Floats, owners: Ints) -> None:
        """Multiply Z by constants, given in logs, each in the name of the factor that owns it."""
        self.log_z += float(log_scales.sum())
        self.log_scales = np.append(self.log_scales, log_scales)
        self.scale_owner = np.append(self.scale_owner, owners)

    @staticmethod
    def joined(parts: Sequence["Solution"], cells: Sequence[Ints] = ()) -> "Solution":
        """Return the solution of a whole from those of its independent parts.

        The beliefs of part k go to the positions `cells[k]`, which together are all positions.
        """
        whole = Solution(0.0)
        for part in parts:
            whole.absorb(part)
            if len(part.gradients):
                whole.gradients = (
                    np.logaddexp(whole.gradients, part.gradients) if len(whole.gradients) else part.gradients
                )
            if len(part.gradient_margins):  # only one part is ever approximate
                whole.gradient_margins = part.gradient_margins
        whole.log_scales = np.concatenate([NO_FLOATS, *(part.log_scales for part in parts)])
        whole.scale_owner = np.concatenate([NO_INTS, *(part.scale_owner for part in parts)])
        whole.beliefs = np.zeros(sum(map(len, cells)))
        has_margins = not whole.exact or any(len(part.margins) for part in parts)
        whole.margins = np.zeros(len(whole.beliefs)) if has_margins else NO_FLOATS
        for part, positions in zip(parts, cells, strict=False):
            whole.beliefs[positions] = part.beliefs
            if has_margins:
                whole.margins[positions] = part.every_margin
        return whole

    def uncounted(self) -> "Solution":
        """Return it without its ln Z, as where another part has the same evidence. Impossible stays so."""
        return (
            self if self.impossible else replace(self, log_z=0.0, log_scales=NO_FLOATS, scale_owner=NO_INTS)
        )

    def absorb(self, other: "Solution", counts: bool = True) -> None:
        """Add the ln Z of another part of the same query, and take over its flags, but not its arrays.

        A part that does not `count` changes ln Z only if it is impossible.
        """
        self.log_z += other.log_z if counts or other.impossible else 0.0
        self.proved = (self.exact or self.proved) and (other.exact or other.proved)
        self.exact, self.converged = self.exact and other.exact, self.converged and other.converged
        if not other.exact and other.every_margin.max(initial=0) > WIDE_MARGIN:
            self.converged = False
        self.iterations = max(self.iterations, other.iterations)


@frozen(eq=False)
class Ranked:
    """Joint states of some variables, best first."""

    log_probs: Floats
    """ln P(states, evidence) of each."""
    states: Ints
    """A row for each joint state, and a column for each variable."""


@frozen
class Weights:
    """With these, gradients and posteriors are those of Σ weight · ln Z, over several cases or worlds."""

    kept: Floats | float = 1.0
    """For each cell of the remainder."""
    others: Floats | float = 1.0
    """For the components without kept variables: one number, or one for each factor."""
    log_adjoints: Floats | None = None
    """In place of `kept`: the derivative by each cell of the remainder, in logs."""

    def taken(self, factors: Ints) -> "Weights":
        """Return the weights for another problem, each of whose factors is like one of these `factors`."""
        return replace(self, others=self.others[factors]) if isinstance(self.others, np.ndarray) else self
