"""What the learned tables were learned from. `evaluate` says so, and `fit --add` counts nothing twice."""

from collections.abc import Sequence
from dataclasses import asdict, field
from pathlib import Path
from typing import Any

import numpy as np

from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError
from prmkb.store.catalog import stored_arcs
from prmkb.store.file.database import Database
from prmkb.store.tables.inputs import NamedTable

STORED, FRAME = "the stored evidence", "a data frame"
SAMPLE, MIN_WITNESSES = 200, 20
"""So many findings are remembered. Those of so many instances or steps do not come again by chance."""
MAX_SHARE_AGAIN = 0.95


def source_of(table: NamedTable) -> str:
    return table.source.name if isinstance(table.source, Path) else FRAME


@frozen
class Provenance:
    """The data behind the learned tables: none if nothing was learned, or in an earlier stored format."""

    sources: list[str] = field(default_factory=list)
    """The names of the tables that the latest fit read, and the fits that it adds to."""
    weight: str | None = None
    """The column that said how often each case counts."""
    findings: list[Any] = field(default_factory=list)
    """A sample of the stored findings that were counted, as `fit/some_findings.sql` gives it."""

    @staticmethod
    def read(database: Database) -> "Provenance":
        return Provenance(**stored_arcs.option(database, "data") or {})

    @property
    def has_cases(self) -> bool:
        return any(source != STORED for source in self.sources)


def record(database: Database, tables: Sequence[NamedTable], weight: str | None, add: bool) -> None:
    """Note that a fit reads some `tables`, or else the stored evidence."""
    earlier = Provenance.read(database) if add else Provenance()
    sources, findings = list(map(source_of, tables)), earlier.findings
    if not tables:
        _refuse_counted(database, earlier.findings)
        sources, findings = [STORED], database.run("fit/some_findings", most=SAMPLE)
    sources = list(dict.fromkeys([*earlier.sources, *sources]))
    stored_arcs.set_option(database, "data", asdict(Provenance(sources, weight, findings)))


def _refuse_counted(database: Database, findings: list[Any]) -> None:
    if len({(instance, step) for instance, _, step, _ in findings}) < MIN_WITNESSES:
        return
    instance, name, step, state = zip(*findings, strict=True)
    wanted = {"instance": np.array(instance), "name": np.array(name, object)}
    wanted |= {"step": np.array(step), "state": np.array(state)}
    if database.count("fit/still_stored", wanted=wanted) > MAX_SHARE_AGAIN * len(findings):
        raise PrmkbError(
            "the findings that an earlier `fit` counted are still stored, so --add would count them twice",
            hint="leave out --add to learn from all the stored evidence, or give the new data as cases.",
        )
