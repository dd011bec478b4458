"""The knowledge base, whose verbs the commands of the same names call."""

from collections.abc import Sequence
from pathlib import Path

from prmkb.errors import PrmkbError
from prmkb.store.file.storage import File, Memory
from prmkb.tasks.sources import is_source
from prmkb.verbs.acting import Acting
from prmkb.verbs.asking import Asking
from prmkb.verbs.learning import Modelling
from prmkb.verbs.showing import Showing
from prmkb.verbs.storing import Storing


def open(
    path: str | Path | None = None,
    *,
    system: str | None = None,
    classpath: Sequence[str | Path] = (),
    lift: bool = False,
    wait: float = 30,
    mission_time: float | None = None,
) -> "KnowledgeBase":
    """Open the knowledge base in a DuckDB file, which the first load creates, or with no path one in memory.

    A model file or a folder is loaded into memory, with the options of `load`. A call that finds
    the file held by another process waits for up to `wait` seconds.
    """
    if path is not None and not is_source(Path(path)):
        if system or classpath or lift or mission_time is not None:
            raise PrmkbError(
                "--system, --classpath, --lift and --mission-time apply to a model",
                hint="give them to `load`.",
            )
        return KnowledgeBase(File(Path(path), wait))
    kb = KnowledgeBase(Memory())
    if path is not None:
        kb.load(path, system=system, classpath=classpath, lift=lift, mission_time=mission_time)
    return kb


class KnowledgeBase(
    Storing,
    Asking,
    Acting,
    Modelling,
    Showing,
):
    """Made by `prmkb.open`. It holds its file only during a call, and each write is one transaction.

    A write with `dry_run` only reports. Modules that few calls need are imported by those, for a quick start.
    """
