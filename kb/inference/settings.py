"""How a query is to be answered."""

import math
from collections.abc import MutableMapping
from dataclasses import field, replace
from typing import Any, Literal

from prmkb.base.arrays import Floats
from prmkb.base.frozen import frozen
from prmkb.graph.unlearned import Unlearned
from prmkb.inference.budget import Budget

Method = Literal["auto", "ve", "sve", "pd"]
Engine = Literal["auto", "sql", "numpy"]


@frozen
class Strategy:
    """Overrules choices that the planner makes by cost. Tests and benchmarks use it to reach every path."""

    cases: Literal["auto", "axis", "in turn", "copies"] = "auto"
    cases_per_run: int | None = None
    """The cases in one run: a power of two."""
    time: Literal["auto", "plates", "chains", "windows", "histograms"] = "auto"
    steps: int | None = None
    """The steps in a window, and in a block of findings."""
    count_populations: bool = True
    least_counted: float = 40
    """An aggregate that reaches so many running states is convolved, and not made a tree of tables."""
    forced: str | None = None
    """The name of a solver or a reduction that is taken wherever it applies, whatever it costs."""
    without: tuple[str, ...] = ()
    """The names of solvers and reductions that are never taken."""
    branches: bool = False
    """Whether to answer each output on a branch of its own, even where one plan for all is narrow."""
    repeats: Literal["auto", "sliced"] = "auto"
    """`sliced` gives no open plan to a question that is asked again."""
    floor: float | None = None
    """The one floor that sparse tables, or the search over causes, try."""


@frozen
class Settings:
    """The options of inference that every verb shares."""

    budget: Budget
    method: Method = "auto"
    engine: Engine = "auto"
    approximate: bool = False
    strategy: Strategy = Strategy()
    seed: int = 0
    """Of samples, and of an approximation."""
    shared_tables: MutableMapping[bytes, Floats] = field(default_factory=dict, compare=False)
    """The tables of classes and patterns that are known already, in logs, by a digest of their inputs."""
    unlearned: Unlearned = ()
    """The tables on which the answer must not rest."""
    restarts: bool = False
    """Whether an approximation must look for other modes from random starts. Hidden candidates of uncertain
    links need that, since they may trade their readers."""

    @property
    def exactly(self) -> "Settings":
        """The same, but an approximation is not allowed."""
        return replace(self, approximate=False)

    @property
    def by_plain_elimination(self) -> "Settings":
        """The same, but with no shared work, counting or diagram, so that every variable has a bucket."""
        plain = replace(self, method="ve", strategy=replace(self.strategy, least_counted=math.inf))
        return plain.without("diagram", "sparse", "causes")

    def without(self, *methods: str) -> "Settings":
        """Return the same, with some solvers and reductions switched off."""
        return replace(self, strategy=replace(self.strategy, without=(*self.strategy.without, *methods)))

    def with_budget(self, **changes: Any) -> "Settings":
        return replace(self, budget=replace(self.budget, **changes))

    def for_share(self, share: float) -> "Settings":
        """Return the settings of a part that may take this share of the time."""
        return replace(self, budget=self.budget.for_share(share))
