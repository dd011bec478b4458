"""What commands report of themselves, as plain records."""

from dataclasses import dataclass, field

from prmkb.inference.cost import Stage
from prmkb.store.write_report import Record


@dataclass
class Explanation(Record):
    """What a query would do. Operations are table cells visited, with shared work counted once."""

    method: str
    reason: str
    engine: str
    """The engine of the plain rounds. Each stage names its own."""
    exact: bool
    variables: int
    """The unobserved variables left by pruning, with the inner nodes of aggregates."""
    parts: int
    """The number of chunks of components, and sets of targets, that are planned apart."""
    rounds: int
    largest_table: int
    forward_operations: int
    backward_operations: int
    memory_bytes: int
    seconds: float
    """An estimate, from the cost model: reading, planning and running."""
    stages: list[Stage]
    time: "TimeExplanation | None" = None
    statements: dict[str, str] = field(default_factory=dict)
    """The SQL that would run, by the name of its file."""


@dataclass
class TimeExplanation:
    interface: dict[str, int]
    """The attributes that the next step reads, with the number of variables of each."""
    groups: int
    """The number of forward messages at the last step, once like components are taken together."""
    populations: int
    """The number of sets of instances whose readings are only counted."""
    first_step: int
    """Where the forward pass starts: after a stored message, or at the beginning."""
    last_step: int
    step_operations: int
    counted: dict[str, list[int]] = field(default_factory=dict)
    """What histograms count at the last step, with the number of individuals in each group."""


@dataclass
class Info(Record):
    """What is stored."""

    format_version: int
    classes: int
    instances: int
    links: int
    variables: int
    """The number of variables; in a temporal model, of those of one step."""
    findings: int
    components: int
    rules: int
    patterns: int
    checkpoints: int
    last_evidence: int | str | None
    """The last step with a finding."""
    instances_by_class: dict[str, int]
    learned: list[str]
    """The attributes whose tables come from `fit`."""


@dataclass
class Pattern:
    """A dynamic class. Its instances are numbered from one, in the order of `classes`."""

    pattern: int
    classes: list[str]
    edges: list[str]
    boundary: list[str]
    matches: int
    saved_operations: int


@dataclass
class Mined(Record):
    patterns: int
    matches: int
    coverage: float
    """The share of ground variables inside a chosen match."""
    cached_factors: int
    described: list[Pattern]


@dataclass
class Advanced(Record):
    time: int | str
    groups: int
    """The number of distinct messages at that step."""
    steps: int
    """How many steps were computed, for the component that was furthest behind."""
    checkpoints: int
    exact: bool
    anova_f: float | None = None
    anova_p: float | None = None
    """How well the clusters of the last taming stand apart."""


@dataclass
class Fitted(Record):
    tables: list[str]
    """The attributes whose tables were learned."""
    kept: dict[str, str]
    """The attributes that keep their written tables, each with the reason."""
    method: str
    iterations: int
    converged: bool
    log_likelihood: float | None
    """ln P(data) under the learned tables."""
    log_likelihoods: list[float]
    """What EM raises, before each iteration and at the end: ln P(data) and the log prior."""
    unseen: int
    """The number of rows of which the data says nothing."""
    unseen_rows: list[str]
    """The first hundred of those rows."""
    seconds: float | None = None
    """The estimated cost of one iteration, if `--iterations 0` or `--seconds` asked for it."""
    shrinkage: dict[str, float] = field(default_factory=dict)
    """For each `per` table, the number of cases that a row of the class's counts as in an instance's."""
    exact: bool = True
    """False if `--approximate` was needed for the counts, and so for the tables and the likelihood."""
