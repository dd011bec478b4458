"""The knowledge base, and the table of its verbs."""

from pathlib import Path
from typing import Annotated

from prmkb.errors import PrmkbError
from prmkb.serving import verb as serving
from prmkb.store.file.storage import File, Memory
from prmkb.tasks.sources import is_source
from prmkb.verbs import acting, asking, learning, making, showing, storing
from prmkb.verbs.base import Base
from prmkb.verbs.declaration import DECLARED, Option, move_options_to_docstring, parameters_of
from prmkb.verbs.options import Classpath, Lift, MissionTime, System


class KnowledgeBase(Base):
    """Made by `prmkb.open`. It holds its file only during a call, and each write is one transaction."""

    # Each line registers a verb: as a method, as a command, and for the reference pages.
    load = storing.load
    observe = storing.observe
    remove = storing.remove
    mine = storing.mine
    advance = storing.advance

    draft = learning.draft
    fit = learning.fit
    evaluate = learning.evaluate

    query = asking.query
    joint = asking.joint
    explain = asking.explain
    mpe = asking.mpe
    sample = asking.sample
    batch = asking.batch
    check = asking.check
    ask = asking.ask

    why = acting.why
    sensitivity = acting.sensitivity
    importance = acting.importance
    cuts = acting.cuts
    voi = acting.voi
    decide = acting.decide
    report = acting.report

    sql = showing.sql
    info = showing.info
    export = showing.export
    plot = showing.plot
    serve = serving.serve


def open(
    path: str | Path | None = None,
    *,
    system: System = None,
    classpath: Classpath = (),
    lift: Lift = False,
    wait: Annotated[float, Option("How long to wait for another process.", "SECONDS", least=0)] = 30,
    mission_time: MissionTime = None,
) -> KnowledgeBase:
    """Open the knowledge base in a DuckDB file, which the first load creates, or with no path one in memory.

    A model file or a folder is loaded into memory, with the options of `load`.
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


OPENING = parameters_of(open)
"""The options of `open`, which every command that reads takes too."""
move_options_to_docstring(open, OPENING)

METHODS = {name: DECLARED[member] for name, member in vars(KnowledgeBase).items() if not name.startswith("_")}
FUNCTIONS = {function.__name__: DECLARED[function] for function in (making.generate, making.example)}
VERBS = METHODS | FUNCTIONS
"""The table of verbs, by name, in the order of the help."""
