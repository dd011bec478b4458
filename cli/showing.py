"""The commands that write a knowledge base in another form, and the output of request files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import prmkb
from prmkb.cli import terminal
from prmkb.cli.display import deliver, require_converged, say, show
from prmkb.cli.options import (
    Asking,
    Memory,
    Output,
    Overwrite,
    Source,
    Tame,
    Targets,
    command,
    input_files,
)
from prmkb.results import overwriting
from prmkb.results.picture import picture_format
from prmkb.tasks.sources import is_source

app = Typer()


@command(app)
def export(
    source: Source,
    path: Annotated[
        Path,
        Argument(
            metavar="PATH",
            help="A .bif, .xmlbif, .net, .xdsl, .uai or .duckdb file, or with no extension a folder.",
        ),
    ],
    at: Annotated[
        str | None,
        Option(metavar="TIME", help="The last step to unroll. By default, that of the last evidence."),
    ] = None,
    memory: Memory = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the ground network, a folder that loads again, or a clean copy.

    Example: prmkb export fixtures/datacenter datacenter.bif
    """
    if path.is_dir():
        overwriting.check_folder(path, [source.kb])
    else:
        overwriting.check(path, input_files(source.kb), overwrite)
    with source.open() as kb:
        exported = kb.export(path, at=at, memory=memory, overwrite=overwrite)
    terminal.end_progress()
    if exported.command:
        print(f"wrote {len(exported.files):,} files to {path}; to load them:", exported.command, sep="\n  ")
    else:
        print(f"wrote {' and '.join(map(str, exported.files))}")


@command(app)
def plot(
    source: Source,
    asking: Asking,
    out: Annotated[Path, Option(metavar="FILE", help="The picture to write, an .svg or .png file.")],
    targets: Targets = None,
    patterns: Annotated[bool, Option("--patterns", help="Draw the mined patterns.")] = False,
    tame: Tame = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw classes, posteriors or patterns.

    With targets, draw their neighbourhood, or their course over --at A..B.

    Example: prmkb plot fixtures/datacenter 'Rack[1].dark' --out rack.svg
    """
    picture_format(out)
    overwriting.check(out, input_files(source.kb, asking.given), overwrite)
    options = asking.options | {"tame": tame}
    with source.open() as kb:
        if patterns and is_source(source.kb):
            kb.mine(asking.memory)
        picture = kb.plot(*targets or (), patterns=patterns, **options)
    picture.save(out, overwrite)
    require_converged(picture.converged)


def run_requests(path: Path, classpath: Sequence[Path] | None, to: Output) -> None:
    """Print the marginals of each query of an O3PRMR file, under the name of its request."""
    to.check(path)
    answers = prmkb.run_requests(path, classpath or ())
    if to.out is not None or to.format != "table":
        deliver(answers, to)
        return
    for number, query in enumerate(answers.queries):
        say(*[""] * bool(number), f"request {query.request}, line {query.line}")
        show(query.marginals, "table")
