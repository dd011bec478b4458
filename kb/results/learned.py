"""What `draft`, `fit --structure` and `evaluate` report."""

from dataclasses import dataclass, field

from prmkb.results.summaries import Fitted
from prmkb.store.write_report import Record, Report


@dataclass
class LearnedArc:
    parent: str
    """A chain, an aggregate such as `exists(replicas.state, up)`, or `per` and a slot."""
    child: str
    gain: float
    """What the score would lose without it, in nats."""
    undecided: bool = False
    """Whether the data cannot tell its direction, so that no action may rest on it."""


@dataclass
class FittedStructure(Fitted):
    arcs: list[LearnedArc] = field(default_factory=list)
    """The arcs that were added, the greatest gain first."""
    per: list[LearnedArc] = field(default_factory=list)
    """The targets that got a table for each instance of a slot."""
    left_out: list[str] = field(default_factory=list)
    """Arcs that the data supports, but that would make the model too wide."""
    forms: dict[str, str] = field(default_factory=dict)
    """The targets that became `logistic` or `ordinal`. Their inputs are among the `arcs` and `per`."""
    withheld: list[str] = field(default_factory=list)
    """The slots and dates that the search did not read, since they may tell of a dated event's future."""


@dataclass
class Scores:
    accuracy: float
    """How often the likeliest state was the true one."""
    log_loss: float
    """The mean of -ln P(the true state)."""
    brier: float
    """The mean of Σ (P(state) - whether it was true)², halved where there are two states."""
    auc: float | None
    """The area under the ROC curve; of more than two states, its mean for each against the rest."""


@dataclass
class UnseenGroups(Scores):
    """The scores of a model that tells by identity, on groups that it has not seen."""

    baseline: Scores
    group: str
    """The slot or column, as `--group` takes it."""
    learned_from: str


@dataclass
class Evaluated(Record):
    cases: int
    """The findings that were predicted."""
    accuracy: float
    log_loss: float
    brier: float
    auc: float | None
    baseline: Scores
    """The scores of predicting from only what `baseline_knows`."""
    exact: bool
    converged: bool
    """False if the `widest_margin` is over 0.1, or if EM ran out of iterations in a fold."""
    widest_margin: float
    """The widest margin of the probabilities that were scored."""
    learned_from: str
    """What the tables behind each prediction were learned from, in words."""
    baseline_knows: str
    unseen_groups: UnseenGroups | None = None


@dataclass
class NumberScores:
    rmse: float
    """The root of the mean squared distance from the predicted mean."""
    log_loss: float
    """The mean of -ln p(the true number), where p is a density, or for a count a probability."""
    coverage: float
    """How often the true number was within the quantiles at 5% and 95%."""


@dataclass
class UnseenNumberGroups(NumberScores):
    """As `UnseenGroups`."""

    baseline: NumberScores
    group: str
    learned_from: str


@dataclass
class EvaluatedNumber(Record):
    """As `Evaluated`, for a numeric target."""

    cases: int
    rmse: float
    log_loss: float
    coverage: float
    baseline: NumberScores
    exact: bool
    converged: bool
    widest_margin: float
    learned_from: str
    baseline_knows: str
    unseen_groups: UnseenNumberGroups | None = None


@dataclass
class DraftedColumn:
    table: str
    column: str
    role: str
    """`key`, `slot`, `attribute`, `link` or `property`. The model declares a property of dates as a
    parameter."""
    detail: str


@dataclass
class Drafted(Record):
    classes: dict[str, str]
    """Each class, with its number of rows, and its key."""
    columns: list[DraftedColumn]
    unsure: list[str]
    loaded: Report
    model: str
    """The model, as O3PRM text."""
