"""What a verb asks of the pipeline, and the options that all verbs share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, cast, get_args

from prmkb.base.arrays import NO_INTS, Ints
from prmkb.causal.interventions import Suppositions
from prmkb.engine.executors import Executor
from prmkb.errors import PrmkbError, suggest
from prmkb.formats.tables.cells import Missing, named_blanks
from prmkb.formats.tables.frames import Frame, is_frame
from prmkb.inference.budget import APPROXIMATE_SECONDS, Budget
from prmkb.inference.settings import Engine, Method, Settings, Strategy
from prmkb.results.rows import Rows
from prmkb.store.evidence.stated_findings import Finding, with_blanks
from prmkb.temporal.periods import Period, Time

Given = Finding | Iterable[Finding]


class Options(TypedDict, total=False):
    """The keywords that questions share. Each has the meaning of the command's option of that name."""

    given: Given | None
    """Findings for this call, overriding the stored ones on their variables."""
    do: Given | None
    """Variables to force. The evidence is about the world before that, and the answer about the one after."""
    then: Given | None
    """Findings about the world after the action."""
    ignore: str | Iterable[str] | None
    """Variables whose stored findings are left out."""
    missing: Missing
    """Further texts that are blank, in all the tables of this call."""
    method: Method
    engine: Engine
    memory: str | int | None
    seconds: float | None
    max_table: int | None
    approximate: bool
    seed: int | None
    workers: int
    scheduler: str | None
    at: Time | None
    until: Time | None
    filter: bool
    tame: float | None
    strategy: Strategy


@dataclass(frozen=True, eq=False)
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
    def is_inexact(self) -> bool:
        """Whether it allows an inexact answer, which then has margins."""
        return self.settings.approximate or bool(self.period.tame)

    @staticmethod
    def of(options: Options, may_tame: bool = False, **fields: Any) -> "Query":
        if unknown := set(options) - set(Options.__annotations__):
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        period = Period(
            options.get("at"), options.get("until"), options.get("filter", False), options.get("tame")
        )
        if period.tame and not may_tame:
            raise PrmkbError("this question cannot be tamed", hint="leave out --tame, or use --approximate.")
        if options.get("approximate") and not fields.get("may_approximate", True):
            raise PrmkbError("this question is only answered exactly", hint="leave out --approximate.")
        if not isinstance(seed := options.get("seed"), Integral | None) or (seed or 0) < 0:
            raise PrmkbError(f"--seed must be a whole number from 0, and is {seed!r}")
        executor = Executor(options.get("workers", 1), options.get("scheduler"))
        missing = named_blanks(options.get("missing"))
        return Query(
            settings_of(options),
            executor,
            period,
            given=with_blanks(listed(options.get("given")), missing),
            do=with_blanks(listed(options.get("do")), missing),
            then=with_blanks(listed(options.get("then")), missing),
            ignore=listed(options.get("ignore")),
            missing=missing,
            may_tame=may_tame,
            **fields,
        )


def settings_of(options: Options) -> Settings:
    engine = options.get("engine", "auto")
    method = options.get("method", "auto")
    approximate = options.get("approximate", False)
    for value, choices, kind in ((engine, get_args(Engine), "engine"), (method, get_args(Method), "method")):
        if value not in choices:
            raise PrmkbError(f"there is no {kind} {value!r}", hint=suggest(str(value), choices, f"{kind}s"))
    seconds, max_table = options.get("seconds"), options.get("max_table")
    for name, limit, least in (("--seconds", seconds, 1e-9), ("--max-table", max_table, 1)):
        if limit is not None and not (isinstance(limit, Real) and cast(float, limit) >= least):
            raise PrmkbError(f"{name} must be a positive number, and is {limit!r}")
    budget = replace(
        Budget.parse(options.get("memory")),
        seconds=seconds,
        max_table=max_table or math.inf,
        spills=engine != "numpy" and not approximate,
    )
    return Settings(
        replace(budget, patience=APPROXIMATE_SECONDS) if approximate else budget,
        method,
        engine,
        approximate,
        options.get("strategy", Strategy()),
        options.get("seed") or 0,
    )


def listed(findings: Given | Rows | Frame) -> list[Finding]:
    if isinstance(findings, Rows):  # the conflicts of `check`
        return [name for (name,) in findings.reshaped("SELECT target")]
    one = isinstance(findings, str | Mapping) or is_frame(findings) or not isinstance(findings, Iterable)
    return [] if findings is None else cast(list[Finding], [findings] if one else list(cast(Any, findings)))
