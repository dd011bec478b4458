"""What a verb asks of the pipeline."""

from collections.abc import Sequence
from dataclasses import field
from typing import Literal

from prmkb.base.arrays import NO_INTS, Ints
from prmkb.base.frozen import frozen
from prmkb.causal.interventions import Suppositions
from prmkb.engine.executors import Executor
from prmkb.inference.settings import Settings
from prmkb.temporal.periods import Period


@frozen(eq=False)
class Query(Suppositions):
    settings: Settings
    executor: Executor = field(default_factory=Executor)
    period: Period = field(default_factory=Period)
    targets: Sequence[str] = ()
    outputs: Literal["marginals", "joint", "none"] = "marginals"
    """Of the targets or, if there are none, of every variable."""
    need_log_z: bool = False
    """If not, only the evidence that bears on the outputs takes part."""
    maximise: bool = False
    """Whether the operator of the targets, or without any of every variable, is a maximum."""
    best: bool = False
    """Whether each case also gets the likeliest joint state of the targets."""
    unrolled: bool = False
    """Whether a temporal model's steps must be in one network."""
    gradients: bool = False
    """Whether the derivatives by the model's tables are wanted."""
    learns: bool = False
    """Whether tables that have not been learned may take part, as uniform ones."""
    only: Ints | None = None
    """In a static model, the keys of those of the targets' variables that are wanted, if not all are."""
    within: Ints | None = None
    """Without targets, the sorted components whose variables are wanted, if not all are."""
    worlds: int = 0
    """How many worlds to draw."""
    columns: Ints = field(default_factory=lambda: NO_INTS)
    """The keys of the variables on which each of some cases has a finding of its own."""
    runs: float = 1
    """How often each plan is expected to run."""
    may_approximate: bool = True
    may_tame: bool = False
    """Whether the verb takes `approximate`, and whether it takes `tame`."""

    @property
    def needs_all_evidence(self) -> bool:
        """Whether every component takes part, as for P(evidence) or for the marginals of all variables."""
        return self.need_log_z or not self.targets

    @property
    def is_about_everything(self) -> bool:
        """Whether the answer is of all variables, or of P(evidence) itself. The likeliest states of some
        targets are not, though they come with it."""
        if self.targets:
            return self.need_log_z and not self.maximise
        return self.outputs != "none"

    @property
    def is_inexact(self) -> bool:
        """Whether it allows an inexact answer, which then has margins."""
        return self.settings.approximate or bool(self.period.tame)
