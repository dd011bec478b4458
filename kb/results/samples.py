"""Random worlds, as a table of cases or as a table for each class."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from prmkb.base.arrays import Ints, Texts, factorize, offsets, pack_pairs
from prmkb.errors import PrmkbError
from prmkb.formats.networks.spelling import Spelling
from prmkb.graph.network import Variables
from prmkb.results.rows import Rows, Tabular
from prmkb.store.catalog.names import variable_names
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
        self.states = states.T
        """The position of each variable's state, with a row for each world."""
        self.numbers = np.zeros((len(self.states), 0))
        """The value of each numeric variable, likewise. Its state is the row of its density."""
        self._catalog = snapshot.catalog
        self._clock = snapshot.clock
        self._variables = variables
        self._names = None
        if len(variables) <= MAX_COLUMNS:
            self._names = variable_names(snapshot.database, variables.variable)
        self._owner, first = factorize(variables.instance)
        owners = snapshot.database.columns("answer/ids", wanted={"instance": variables.instance[first]})
        self._ids = owners["id"]
        self._is_flat = bool(owners["flat"].all())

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
        return Rows.of(list(zip(self._names, self._labels(slice(None)).T, strict=True)))

    def tables(self, world: int = 0) -> dict[str, Rows]:
        """Return one world as a table for each class, as `load` and `observe` read them."""
        labels = self._labels(world)
        tables = {}
        for cls, attributes in self._catalog.attributes.items():
            of_class = np.flatnonzero(np.isin(self._variables.attribute, list(attributes.values())))
            if len(of_class):
                tables[cls] = self._class_table(attributes, of_class, labels[of_class])
        return tables

    def write_folder(self, folder: Path) -> None:
        """Write each world's tables, in numbered subfolders if several. A flat network has `cases.csv`."""
        if self._is_flat:
            _write_tables({"cases": self.rows()}, folder)
        elif len(self) == 1:
            _write_tables(self.tables(), folder)
        elif len(self) <= MAX_FOLDERS:
            for world in range(len(self)):
                _write_tables(self.tables(world), folder / str(world + 1))
        else:
            raise PrmkbError(
                f"at most {MAX_FOLDERS:,} worlds are written as folders",
                hint="write a .csv or .parquet file.",
            )

    def _class_table(self, attributes: Mapping[str, int], positions: Ints, labels: Texts) -> Rows:
        """Lay out the labels of the variables at some positions, with a row for each instance and step."""
        owner = self._owner[positions]
        step = step_of(self._variables.variable[positions])
        row, first = factorize(pack_pairs(owner, step - STATIC))  # a pair holds no negative number
        columns = [("id", self._ids[owner[first]])]
        if self._catalog.temporal:
            steps, which = np.unique(step[first], return_inverse=True)
            times = [None if each == STATIC else self._clock.text(each) for each in steps.tolist()]
            columns.append(("time", np.array(times, object)[which]))
        attribute_of_label = self._variables.attribute[positions]
        for name, attribute in attributes.items():
            of_attribute = attribute_of_label == attribute
            cells = np.full(len(first), None, object)
            cells[row[of_attribute]] = labels[of_attribute]
            columns.append((name, cells))
        return Rows.of(columns)

    def _labels(self, worlds: int | slice) -> Texts:
        sizes = self._catalog.attribute_states
        all_labels = self._catalog.labels(np.arange(len(sizes)))
        labels = all_labels[offsets(sizes)[self._variables.attribute] + self.states[worlds]]
        if (numbers := self.numbers[worlds]).size:
            texts = np.strings.replace(np.strings.add(numbers.astype(str), " "), ".0 ", " ")
            is_numeric = self._catalog.attribute_numeric[self._variables.attribute]
            labels[..., is_numeric] = np.where(np.isnan(numbers), np.array(None), np.strings.rstrip(texts))
        return labels


def _write_tables(tables: dict[str, Rows], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, rows in zip(_FILE_NAME.aliases(list(tables)), tables.values(), strict=True):
        with (folder / f"{name}.csv").open("xb") as file:
            rows.write_csv(file)
