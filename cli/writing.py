"""The commands that change a knowledge base, or make a model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

import prmkb
from prmkb.cli.display import say, show
from prmkb.cli.options import (
    Classpath,
    EngineOption,
    Lift,
    Memory,
    MissionTime,
    Reading,
    Stored,
    System,
    Tame,
    command,
)
from prmkb.store.tables.conventions import Dangling

app = Typer()

Key = Annotated[
    list[str] | None,
    Option(metavar="CLASS=COLUMN[,COLUMN]", help="Where a class's ids are. It is stored. Repeatable."),
]
Append = Annotated[
    bool, Option("--append", help="Take all numbered rows for new, even if an earlier table had them.")
]


@command(app)
def load(
    stored: Stored,
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Models, tables, Class=TABLE, rules, or folders.")
    ],
    reading: Reading,
    system: System = None,
    classpath: Classpath = None,
    sync: Annotated[bool, Option("--sync", help="Remove what each table lacks.")] = False,
    append: Append = False,
    replace: Annotated[bool, Option("--replace", help="Start afresh.")] = False,
    lift: Lift = False,
    mission_time: MissionTime = None,
    memory: Memory = None,
    key: Key = None,
    dangling: Annotated[
        Dangling | None,
        Option(help="What a reference to an unknown id does. It is stored; at first, refuse."),
    ] = None,
) -> None:
    """Load or update models, tables and rules.

    Example: prmkb load dc.duckdb fixtures/datacenter
    """
    report = stored.open().load(
        *paths,
        system=system,
        classpath=classpath or (),
        sync=sync,
        append=append,
        replace=replace,
        lift=lift,
        key=key,
        dangling=dangling,
        mission_time=mission_time,
        memory=memory,
        dry_run=stored.dry_run,
        **vars(reading),
    )
    show(report, stored.format, dry_run=stored.dry_run)


@command(app)
def observe(
    stored: Stored,
    reading: Reading,
    findings: Annotated[
        list[str] | None,
        Argument(
            metavar="[FINDING]...",
            help="TARGET=STATE, TARGET=a|b, TARGET~0.8,0.2 or a file.",
            show_default=False,
        ),
    ] = None,
    retract: Annotated[
        list[str] | None,
        Option(metavar="TARGET", help="First remove the evidence on this, or on a table. Repeatable."),
    ] = None,
) -> None:
    """Store or retract evidence.

    Example: prmkb observe dc.duckdb 'Server[7].ping=false'
    """
    if not findings and not retract:
        raise BadParameter("give a finding, or --retract")
    report = stored.open().observe(
        *findings or (), retract=retract or (), dry_run=stored.dry_run, **vars(reading)
    )
    show(report, stored.format, dry_run=stored.dry_run)


@command(app)
def remove(
    stored: Stored,
    names: Annotated[
        list[str], Argument(metavar="NAME...", help="Server[7], a table of ids, or a rule: Service.replicas.")
    ],
) -> None:
    """Remove instances, with their links and evidence, or rules.

    Example: prmkb remove dc.duckdb 'Server[7]'
    """
    show(stored.open().remove(*names, dry_run=stored.dry_run), stored.format, dry_run=stored.dry_run)


@command(app)
def mine(stored: Stored, memory: Memory = None) -> None:
    """Find repeated patterns, and cache their factors.

    Example: prmkb mine dc.duckdb
    """
    show(stored.open().mine(memory, stored.dry_run), stored.format, dry_run=stored.dry_run)


@command(app)
def advance(
    stored: Stored,
    to: Annotated[
        str | None, Option(metavar="TIME", help="The last step. By default, that of the latest evidence.")
    ] = None,
    tame: Tame = None,
    every: Annotated[
        int | None, Option(metavar="K", min=1, help="The steps between checkpoints; 100 at first.")
    ] = None,
    engine: EngineOption = "auto",
    memory: Memory = None,
) -> None:
    """Store forward messages, to speed up queries over time.

    Example: prmkb advance fleet.duckdb --every 7
    """
    result = stored.open().advance(to, tame, every, stored.dry_run, engine=engine, memory=memory)
    show(result, stored.format, dry_run=stored.dry_run)


@command(app)
def generate(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A new or empty folder.")],
    instances: Annotated[int, Option(help="The number of instances: n.")] = 1000,
    domain: Annotated[int, Option(help="The states of each attribute.")] = 2,
    shared_attributes: Annotated[int, Option(help="The attributes of the interface: min_attr.")] = 3,
    attributes: Annotated[int, Option(help="The attributes of each class: max_attr.")] = 15,
    classes: Annotated[int, Option(help="The least number of classes: c.")] = 5,
    slots: Annotated[int, Option(help="The most slots of a class: max_ref.")] = 4,
    seed: Annotated[int, Option(help="The same seed gives the same files.")] = 0,
) -> None:
    """Write a random relational model and its tables, for experiments.

    Example: prmkb generate random --instances 200 --seed 1
    """
    prmkb.generate(
        folder,
        instances=instances,
        domain=domain,
        shared_attributes=shared_attributes,
        attributes=attributes,
        classes=classes,
        slots=slots,
        seed=seed,
    )


@command(app)
def example(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="With none, list the examples.")] = None,
    folder: Annotated[
        Path | None, Argument(metavar="[FOLDER]", help="A new or empty folder. By default, NAME.")
    ] = None,
) -> None:
    """Copy out an example: a model and its tables.

    Example: prmkb example datacenter dc
    """
    if name is None:
        say(*prmkb.example_names())
    else:
        say(*map(str, prmkb.example(name, folder or name)))
