"""The verbs that make a model and its tables. They need no knowledge base, and are functions of `prmkb`."""

from pathlib import Path
from typing import Annotated

from prmkb.verbs.declaration import Argument, Option, verb


@verb(
    example="prmkb generate random --instances 200 --seed 1",
    details="See [random models](sharing.md#random-models).",
    prints=False,
)
def generate(
    folder: Annotated[str | Path, Argument("A new or empty folder.", "FOLDER", kind=Path, writes_file=True)],
    *,
    instances: Annotated[int, Option("The number of instances: n.")] = 1000,
    domain: Annotated[int, Option("The states of each attribute.")] = 2,
    shared_attributes: Annotated[int, Option("The attributes of the interface: min_attr.")] = 3,
    attributes: Annotated[int, Option("The attributes of each class: max_attr.")] = 15,
    classes: Annotated[int, Option("The least number of classes: c.")] = 5,
    slots: Annotated[int, Option("The most slots of a class: max_ref.")] = 4,
    seed: Annotated[int, Option("The same seed gives the same files.")] = 0,
) -> None:
    """Write a random relational model and its tables, for experiments."""
    from prmkb.model.generation import generate

    generate(
        folder,
        instances=instances,
        domain=domain,
        shared_attributes=shared_attributes,
        attributes=attributes,
        classes=classes,
        slots=slots,
        seed=seed,
    )


@verb(example="prmkb example datacenter dc", returns="The files written", prints=False)
def example(
    name: Annotated[str, Argument("One of the examples.", "NAME")],
    folder: Annotated[
        str | Path | None,
        Argument("A new or empty folder. By default, NAME.", "FOLDER", kind=Path, writes_file=True),
    ] = None,
) -> list[Path]:
    """Copy out an example: a model and its tables."""
    from prmkb.export.examples import example

    return example(name, folder or name)
