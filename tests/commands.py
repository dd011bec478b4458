"""Running the `prmkb` command: in this process, or in a child that is forked with the imports done."""

import multiprocessing
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import BytesIO, StringIO, TextIOWrapper
from typing import NamedTuple

from prmkb.cli.main import main
from tests.conftest import ROOT

DATACENTER = ROOT / "fixtures" / "datacenter"
UMBRELLA = """
class Day {
  boolean rain dependson prev.rain { false: 0.7, 0.3; true: 0.3, 0.7; } initially { [0.5, 0.5] };
  boolean umbrella dependson rain { false: 0.8, 0.2; true: 0.1, 0.9; };
}
"""

forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(
    [
        "pytest",
        "prmkb.cli.main",
        "prmkb.formats.o3prm.model_reader",
        "prmkb.tasks.mine",
        "prmkb.tasks.advance",
        "prmkb.learning.fitting",
        "prmkb.loading.derivation",
        "prmkb.tasks.draft",
        "prmkb.tasks.fit_structure",
        "tests.store.test_faults",
        "scipy.sparse.csgraph",
    ]
)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def names_in(folder) -> list[str]:
    return sorted(path.name for path in folder.iterdir())


def run(*arguments, together=False) -> Outcome:
    """With `together`, messages go among the output, as they do on a terminal."""
    out, err = TextIOWrapper(BytesIO(), encoding="utf-8", write_through=True), StringIO()
    with redirect_stdout(out), redirect_stderr(out if together else err):
        try:
            main(list(map(str, arguments)))
        except SystemExit as end:
            status = end.code
    out.flush()
    return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())


def succeed(*arguments) -> str:
    outcome = run(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out


def run_forked(folder, prepare, *arguments) -> Outcome:
    """Call `prepare` in a child, and then the command. Its temporary files go to `folder/tmp`."""
    (folder / "tmp").mkdir(exist_ok=True)
    reader, writer = forks.Pipe(duplex=False)
    child = forks.Process(target=_child, args=(folder, writer, prepare, list(map(str, arguments))))
    child.start()
    writer.close()
    with reader, open(reader.fileno(), closefd=False) as errors:
        err = errors.read()
    child.join()
    return Outcome(child.exitcode, (folder / "stdout").read_text(), err)


def _child(folder, errors, prepare, arguments):
    import tempfile

    tempfile.tempdir = str(folder / "tmp")
    os.dup2(errors.fileno(), 2)
    os.dup2(os.open(folder / "stdout", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    prepare()
    main(arguments)
