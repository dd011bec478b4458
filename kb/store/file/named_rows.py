"""The rows of small queries, whose cells are asked for by the names of their columns."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass(slots=True)
class NamedRows:
    names: list[str]
    rows: list[tuple[Any, ...]]

    def __len__(self) -> int:
        return len(self.rows)

    def cells(self, *names: str) -> Iterator[Any]:
        """Yield for each row its cell in one column, or a tuple of its cells in several."""
        return map(itemgetter(*map(self.names.index, names)), self.rows)

    def column(self, name: str, dtype: DTypeLike = object) -> NDArray[Any]:
        return np.fromiter(self.cells(name), dtype, len(self))

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.names, row, strict=True)) for row in self.rows]

    def sorted_by(self, *names: str) -> "NamedRows":
        return replace(self, rows=sorted(self.rows, key=itemgetter(*map(self.names.index, names))))

    def grouped_by(self, name: str) -> "dict[Any, NamedRows]":
        """Return the rows of each value of a column, in their order here."""
        groups = defaultdict(list)
        for key, row in zip(self.cells(name), self.rows, strict=True):
            groups[key].append(row)
        return {key: NamedRows(self.names, rows) for key, rows in groups.items()}
