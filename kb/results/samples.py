"""Random worlds, as a table of cases or as a table for each class."""

from pathlib import Path

import numpy as np

from prmkb.base.arrays import Ints, Texts, factorize, offsets
from prmkb.errors import PrmkbError
from prmkb.formats.networks.spelling import Spelling
from prmkb.graph.network import Variables
from prmkb.results.posteriors import Tabular
from prmkb.results.rows import Rows
from prmkb.store.catalog.names import describe_variables
from prmkb.store.catalog.steps import STATIC, step_of
from prmkb.store.snapshot import Snapshot

MAX_COLUMNS = 5_000
MAX_FOLDERS = 1_000
_FILE_NAME = Spelling(r'[^./\\:*?"<>|][^/\\:*?"<>|]*')
"""A class of a flat network can have any name, even one that is a path."""


class Samples(Tabular):
    """Independent worlds, each drawn from the posterior: exactly, unless `exact` is false."""

    def __init__(self, snapshot: Snapshot, variables: Variables, states: Ints, exact: bool = True) -> None:
        self.exact = exact
        self._catalog, self._clock, self._variables = snapshot.catalog, snapshot.clock, variables
        self.states = states.T
        """The position of each variable's state, with a row for each world."""
        self._names = (
            describe_variables(snapshot.database, variables.variable)[1]
            if len(variables) <= MAX_COLUMNS
            else None
        )
        self._owner, first = factorize(variables.instance)
        owners = snapshot.database.columns("answer/ids", wanted={"instance": variables.instance[first]})
        self._ids, self._flat = owners["id"], bool(owners["flat"].all())

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        mark = "" if self.exact else ", approximate"
        return f"<Samples: {len(self):,} worlds of {len(self._variables):,} variables{mark}>"

    def rows(self) -> Rows:
        """Return a row for each world and a column for each variable, as `batch` and `fit` read them."""
        if self._names is None:
            message = (
                f"{len(self._variables):,} variables are too many for a table of {MAX_COLUMNS:,} columns"
            )
            raise PrmkbError(message, hint="give --out a folder, to get a table for each class.")
        return Rows.of(list(zip(self._names, self._labels(self.states).T, strict=True)))

    def tables(self, world: int = 0) -> dict[str, Rows]:
        """Return one world as a table for each class, as `load` and `observe` read them."""
        catalog, variables, labels = self._catalog, self._variables, self._labels(self.states[world])
        step, tables = step_of(variables.variable), {}
        for cls, attributes in catalog.attributes.items():
            if len(ours := np.flatnonzero(np.isin(variables.attribute, list(attributes.values())))):
                row, first = factorize(self._owner[ours] << 32 | step[ours] + 1)
                columns = [("id", self._ids[self._owner[ours[first]]])]
                if catalog.temporal:
                    steps, which = np.unique(step[ours[first]], return_inverse=True)
                    times = [None if k == STATIC else self._clock.text(k) for k in steps.tolist()]
                    columns.append(("time", np.array(times, object)[which]))
                for name, attribute in attributes.items():
                    cells, here = np.full(len(first), None, object), variables.attribute[ours] == attribute
                    cells[row[here]] = labels[ours[here]]
                    columns.append((name, cells))
                tables[cls] = Rows.of(columns)
        return tables

    def write_folder(self, folder: Path) -> None:
        """Write each world's tables, in numbered subfolders if several. A flat network has `cases.csv`."""
        if len(self) > MAX_FOLDERS and not self._flat:
            raise PrmkbError(
                f"at most {MAX_FOLDERS:,} worlds are written as folders",
                hint="write a .csv or .parquet file.",
            )
        for world in range(1 if self._flat else len(self)):
            place = folder if self._flat or len(self) == 1 else folder / str(world + 1)
            place.mkdir(exist_ok=True)
            tables = {"cases": self.rows()} if self._flat else self.tables(world)
            for name, rows in zip(_FILE_NAME.aliases(list(tables)), tables.values(), strict=True):
                with (place / f"{name}.csv").open("xb") as file:
                    rows.write_csv(file)

    def _labels(self, states: Ints) -> Texts:
        every = np.arange(len(self._catalog.attribute_states))
        return self._catalog.labels(every)[
            offsets(self._catalog.attribute_states)[self._variables.attribute] + states
        ]
