"""The commands that write a knowledge base in another form, and the output of request files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import prmkb
from prmkb.cli import terminal
from prmkb.cli.display import show
from prmkb.cli.options import Approximate, Asking, Memory, Output, Source, Tame, Targets, command
from prmkb.errors import Place, PrmkbError
from prmkb.output import format_of
from prmkb.plotting.picture import picture_format
from prmkb.sources import is_source

app = Typer()


@command(app)
def export(
    source: Source,
    path: Annotated[
        Path,
        Argument(
            metavar="PATH", help="A .bif, .xmlbif, .net, .xdsl or .uai file, or with no extension a folder."
        ),
    ],
    at: Annotated[
        str | None,
        Option(metavar="TIME", help="The last step to unroll. By default, that of the last evidence."),
    ] = None,
    memory: Memory = None,
) -> None:
    """Write the ground network in another format, or everything as a folder that loads again.

    Example: prmkb export fixtures/datacenter datacenter.bif
    """
    with source.open() as kb:
        exported = kb.export(path, at=at, memory=memory)
    terminal.end_progress()
    if exported.commands:
        print(f"wrote {len(exported.files):,} files to {path}; to load them:", *exported.commands, sep="\n  ")
    else:
        print(f"wrote {' and '.join(map(str, exported.files))}")


@command(app)
def plot(
    source: Source,
    asking: Asking,
    out: Annotated[Path, Option(metavar="FILE", help="The picture to write, an .svg or .png file.")],
    targets: Targets = None,
    patterns: Annotated[bool, Option("--patterns", help="Draw the mined patterns.")] = False,
    approximate: Approximate = False,
    tame: Tame = None,
) -> None:
    """Draw the classes, the neighbourhood of some targets, their course over --at A..B, or the patterns.

    Example: prmkb plot fixtures/datacenter 'Rack[1].dark' --out rack.svg
    """
    picture_format(out)
    if out.resolve() == source.kb.resolve():
        raise PrmkbError("this file is an input of the command", Place(str(out)), "write to another.")
    options = asking.options | {"approximate": approximate, "tame": tame}
    with source.open() as kb:
        if patterns and is_source(source.kb):
            kb.mine(asking.memory)
        kb.plot(*targets or (), patterns=patterns, **options).save(out)


def run_requests(path: Path, classpath: Sequence[Path] | None, output: Output) -> None:
    """Print the marginals of each query of an O3PRMR file, under the name of its request."""
    if output.out is not None:
        format_of(output.out)
    answers = prmkb.run_requests(path, classpath or ())
    if output.out is not None or output.format != "table":
        show(answers, output.format, output.out)
        return
    terminal.end_progress()
    for number, query in enumerate(answers.queries):
        if number:
            print()
        print(f"request {query.request}, line {query.line}")
        show(query.marginals, "table")
