"""The options that several verbs share, and the `Query` that the options of a question stand for."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, TypedDict, cast, get_args

from prmkb.engine.executors import Executor
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError, suggest
from prmkb.formats.tables import cells
from prmkb.formats.tables.frames import Frame, is_frame
from prmkb.inference import settings
from prmkb.inference.budget import APPROXIMATE_SECONDS, Budget
from prmkb.results.rows import Rows
from prmkb.store.tables.conventions import Keys
from prmkb.store.tables.user_tables import OwnTables
from prmkb.temporal.periods import Period, Time
from prmkb.verbs.declaration import Argument, Option, Parameter
from prmkb.verbs.finding_files import Finding, retractions_of, statements_of

Findings = Finding | Iterable[Finding]

# Reading a model

System = Annotated[
    str | None,
    Option(
        "The O3PRM system, or class, to load.",
        "NAME",
        details="A class is answered as a plain network. See [systems](language.md#systems).",
    ),
]
Classpath = Annotated[
    Sequence[str | Path],
    Option("A root for O3PRM imports.", "DIR", kind=Path, repeatable=True, reads_file=True),
]
Lift = Annotated[
    bool,
    Option("Turn a flat network into one class per distinct table.", details="Variables keep their names."),
]
MissionTime = Annotated[
    float | None,
    Option(
        "For the exponential events of a fault tree. By default 8,760.",
        "HOURS",
        least=0,
        details="See [fault trees](formats.md#open-psa-fault-trees).",
    ),
]

# Reading tables

Missing = Annotated[
    cells.Missing,
    Option(
        "A cell with this text is blank, as one with NA is.",
        "TEXT",
        repeatable=True,
        details="It holds for all the tables of this call. See [blanks](tables.md#blanks).",
    ),
]
Key = Annotated[
    Keys | None,
    Option(
        "Where a class's ids are. It is stored.",
        "CLASS=COLUMN[,COLUMN]",
        repeatable=True,
        details="See [ids](tables.md#ids).",
    ),
]
Append = Annotated[
    bool,
    Option(
        "Take all numbered rows for new, even if an earlier table had them.",
        details="See [numbered rows](drafting.md#numbered-rows).",
    ),
]
ClassTables = Annotated[
    str | Path | Frame,
    Option(
        "A keyword that names a class, as in Server=frame, gives its table.",
        python_only=True,
        reads_file=True,
    ),
]
Tables = Annotated[
    OwnTables | None,
    Option(
        "A table of your own to read by that name.",
        "NAME=PATH",
        flag="table",
        repeatable=True,
        by_name=True,
        reads_file=True,
        details="See [your own tables](views.md#your-own-tables).",
    ),
]

# Writing

DryRun = Annotated[bool, Option("Report what would change, and change nothing.")]
Overwrite = Annotated[bool, Option("Replace a file that prmkb did not write.")]

# Asking

Targets = Annotated[str, Argument("Server[7].state, p1.state, Server.state or lung.", "TARGET")]
LogEvidence = Annotated[bool, Option("Also compute ln P(evidence).")]
Given = Annotated[
    Findings | None,
    Option(
        "Evidence for this call only: TARGET=STATE, or a file.",
        "FINDING",
        repeatable=True,
        reads_file=True,
        details="It takes the place of what is stored on that variable.",
    ),
]
Memory = Annotated[
    str | int | None, Option("The limit on memory, such as 2GB. By default, half of what is free.", "SIZE")
]
Seed = Annotated[
    int | None,
    Option(
        "Chooses the random numbers.",
        "N",
        least=0,
        details="Without it, an approximation takes 0, and samples differ from call to call.",
    ),
]
Tame = Annotated[
    float | None,
    Option(
        "Merge messages within this of their mean. Inexact.",
        "EPS",
        details="The answer has [a proved margin](time.md#taming).",
    ),
]


class Options(TypedDict, total=False):
    """The keywords that questions share."""

    given: Given
    do: Annotated[
        Findings | None,
        Option(
            "Force a variable, and answer for the world after that.",
            "TARGET=STATE",
            repeatable=True,
            reads_file=True,
            details="The evidence is about the world before [the action](acting.md).",
        ),
    ]
    then: Annotated[
        Findings | None, Option("What is seen after --do.", "FINDING", repeatable=True, reads_file=True)
    ]
    ignore: Annotated[
        str | Iterable[str] | None,
        Option("Leave its stored findings out of this call.", "TARGET", repeatable=True, reads_file=True),
    ]
    missing: Missing
    method: Annotated[
        settings.Method,
        Option(
            "What work is shared: none, by class, or by pattern too.",
            default="auto",
            details="Those are `ve`, `sve` and `pd`. See [sharing](sharing.md).",
        ),
    ]
    engine: Annotated[
        settings.Engine,
        Option(
            "What multiplies the factors.",
            default="auto",
            details="That is DuckDB, or compiled loops on arrays in memory.",
        ),
    ]
    memory: Memory
    seconds: Annotated[
        float | None,
        Option(
            "Refuse exact work that is estimated to take longer.",
            "S",
            details="See [limits on exact work](approximation.md#limits-on-exact-work).",
        ),
    ]
    max_table: Annotated[
        int | None, Option("The largest table that inference may make.", "CELLS", kind=float, least=1)
    ]
    workers: Annotated[int, Option("The number of threads that infer.", "N", default=1, least=1)]
    scheduler: Annotated[
        str | None,
        Option("Run on this Dask cluster.", "ADDRESS", connects=True, details="See [batches](batch.md)."),
    ]
    at: Annotated[
        Time | None,
        Option(
            "A step, a date, +N, or a range A..B.",
            "TIME",
            details="These are the steps asked about: by default, that of the last evidence. `+N` counts "
            "from there, and `last` or `last+N` from each instance's own.",
        ),
    ]
    until: Annotated[Time | None, Option("Ignore the evidence after this.", "TIME")]
    filter: Annotated[bool, Option("Let each step see only the evidence up to it.", default=False)]
    approximate: Annotated[
        bool,
        Option(
            "Answer inexactly what is too wide to answer exactly.",
            default=False,
            details="The answer then has [margins](approximation.md).",
        ),
    ]
    seed: Seed
    tame: Tame
    strategy: Annotated[
        settings.Strategy,
        Option(
            "Overrule the choices of the planner, as tests and benchmarks do.",
            default=settings.Strategy(),
            python_only=True,
        ),
    ]


SHARED = {
    name: Parameter.of(name, annotation, default=get_args(annotation)[1].default)
    for name, annotation in Options.__annotations__.items()
}
_DEFAULTS = {name: parameter.default for name, parameter in SHARED.items()}


def only(*names: str) -> list[Parameter]:
    """Return these of the shared options."""
    return [SHARED[name] for name in names]


def all_but(*names: str) -> list[Parameter]:
    """Return the shared options without these."""
    return [parameter for name, parameter in SHARED.items() if name not in names]


INFERENCE = all_but("tame")
"""The options that most questions take."""


def refuse_unknown(options: Iterable[str], known: Iterable[str]) -> None:
    """Fail as Python does on a keyword that a function lacks."""
    if unknown := set(options).difference(known):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


def query_of(options: Mapping[str, Any], **fields: Any) -> Query:
    """Check the shared options of a call, and return its query. The keywords are further fields of that."""
    refuse_unknown(options, SHARED)
    chosen = cast(Options, {**_DEFAULTS, **options})
    period = Period(at=chosen["at"], until=chosen["until"], filter=chosen["filter"], tame=chosen["tame"])
    if period.tame and not fields.get("may_tame", Query.may_tame):
        raise PrmkbError("this question cannot be tamed", hint="leave out --tame, or use --approximate.")
    if chosen["approximate"] and not fields.get("may_approximate", Query.may_approximate):
        raise PrmkbError("this question is only answered exactly", hint="leave out --approximate.")
    seed = chosen["seed"]
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise PrmkbError(f"--seed must be a whole number from 0, and is {seed!r}")
    executor = Executor(chosen["workers"], chosen["scheduler"])
    missing = cells.named_blanks(chosen["missing"])
    return Query(
        settings=_settings_of(chosen),
        executor=executor,
        period=period,
        given=statements_of(listed(chosen["given"]), missing),
        do=statements_of(listed(chosen["do"]), missing),
        then=statements_of(listed(chosen["then"]), missing),
        ignore=retractions_of(listed(chosen["ignore"]), missing),
        missing=missing,
        **fields,
    )


def listed(findings: Findings | Rows | Frame) -> list[Finding]:
    """Return as a list what was given as one finding, several, or none."""
    if findings is None:
        return []
    if isinstance(findings, Rows):  # the conflicts of `check`
        return [name for (name,) in findings.reshaped("SELECT target")]
    if isinstance(findings, str | Mapping) or is_frame(findings) or not isinstance(findings, Iterable):
        return [cast(Finding, findings)]
    return list(cast(Iterable[Finding], findings))


def _settings_of(chosen: Options) -> settings.Settings:
    _check_choice("engine", chosen["engine"])
    _check_choice("method", chosen["method"])
    _check_limit("--seconds", chosen["seconds"], least=1e-9)
    _check_limit("--max-table", chosen["max_table"], least=1)
    budget = replace(
        Budget.parse(chosen["memory"]),
        seconds=chosen["seconds"],
        max_table=chosen["max_table"] or math.inf,
        spills=chosen["engine"] != "numpy" and not chosen["approximate"],
    )
    if chosen["approximate"]:
        budget = replace(budget, patience=APPROXIMATE_SECONDS)
    return settings.Settings(
        budget=budget,
        method=chosen["method"],
        engine=chosen["engine"],
        approximate=chosen["approximate"],
        strategy=chosen["strategy"],
        seed=chosen["seed"] or 0,
    )


def _check_choice(name: str, value: object) -> None:
    choices = get_args(SHARED[name].kind)
    if value not in choices:
        raise PrmkbError(f"there is no {name} {value!r}", hint=suggest(str(value), choices, f"{name}s"))


def _check_limit(flag: str, limit: Any, least: float) -> None:
    if limit is not None and not (isinstance(limit, Real) and float(limit) >= least):
        raise PrmkbError(f"{flag} must be a positive number, and is {limit!r}")
