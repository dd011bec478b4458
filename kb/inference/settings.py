"""How a query is to be answered."""

from collections.abc import MutableMapping
from dataclasses import dataclass, field
from typing import Literal

from prmkb.base.arrays import Floats
from prmkb.graph.unlearned import Unlearned
from prmkb.inference.budget import Budget

Method = Literal["auto", "ve", "sve", "pd"]
Engine = Literal["auto", "sql", "numpy"]


@dataclass(frozen=True)
class Strategy:
    """Overrules choices that the planner makes by cost. Tests and benchmarks use it to reach every path."""

    cases: Literal["auto", "lanes", "copies"] = "auto"
    lanes: int | None = None
    """The cases in one run: a power of two."""
    time: Literal["auto", "plates", "windows", "histograms"] = "auto"
    steps: int | None = None
    """The steps in a window, and in a block of findings."""
    count_populations: bool = True
    least_counted: float = 40
    """An aggregate that reaches so many running states is convolved, and not made a tree of tables."""
    diagrams: Literal["auto", "always", "never"] = "auto"
    branches: bool = False
    """Whether to answer each output on a branch of its own, even where one plan for all is narrow."""


@dataclass(frozen=True)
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
