"""The graph of declarations, by which the search knows that no ground variable will depend on itself.

A cycle of declarations is harmless if it follows slots, and only such as order the instances, as `mother`
does (Friedman, Getoor, Koller and Pfeffer, 1999). What is read at the step before closes no cycle. Rules may
join any instances, so a cycle through their arcs is harmless only if it has no other.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from prmkb.base.arrays import Bools, Ints
from prmkb.base.directed_graphs import find_cycle
from prmkb.learning.structure.family_kernels import close
from prmkb.learning.structure.observations import Observations
from prmkb.model.records import Model

LOCAL, ORDERED, OTHER = range(3)
"""The kinds of arc: within an instance, along slots that order the instances, and along any others."""


def ordering_slots(model: Model, data: Observations) -> set[str]:
    """Return the slots that lead from a class to its like, and whose links together have no cycle."""
    names: set[str] = set()
    for cls in model.classes.values():
        for slot in cls.slots:
            kin = (
                slot.target in (cls.name, *cls.ancestors) or cls.name in model.classes[slot.target].ancestors
            )
            if kin and not slot.inverse and slot.name not in names:
                ends = zip(*map(data.links, [*names, slot.name]), strict=True)
                if not len(find_cycle(*map(np.concatenate, ends))):
                    names.add(slot.name)
    return names


class Dependencies:
    """The arcs between declarations, which are numbered, as bit matrices.

    Row v has a bit for each parent of v. A last, empty row serves the node -1.
    """

    def __init__(self, count: int) -> None:
        self._arcs: Counter[tuple[int, int, int]] = Counter()
        self._parents = np.zeros((3, count + 1, count // 32 + 1), np.int64)
        """A matrix for each kind of arc."""
        self._nodes, self._selves = np.arange(count), np.zeros_like(self._parents[0])
        self._selves[self._nodes, self._nodes // 32] = 1 << self._nodes % 32
        self._above: Ints | None = None

    def add(self, sources: Sequence[int], child: int, kind: int) -> None:
        """Add an arc from each of `sources` to a child."""
        for source in sources:
            self._arcs[kind, child, source] += 1
            if self._arcs[kind, child, source] == 1:
                self._flip(kind, child, source)

    def remove(self, sources: Sequence[int], child: int, kind: int) -> None:
        """Take away the arcs that `add` has added. Other parents may still make the same arcs."""
        for source in sources:
            self._arcs[kind, child, source] -= 1
            if self._arcs[kind, child, source] == 0:
                self._flip(kind, child, source)

    def _flip(self, kind: int, child: int, source: int) -> None:
        self._parents[kind, child, source // 32] ^= 1 << source % 32
        self._above = None

    def _closed(self, parents: Ints) -> Ints:
        """Return the matrix in which each node has itself and all its ancestors."""
        reach = parents | self._selves
        close(reach[:-1].reshape(-1), reach.shape[1])
        return reach

    def depends(self, node: Ints | int, on: Ints | int) -> Bools:
        """Say whether `node` is `on` or one of its descendants. The node -1 depends on nothing."""
        if self._above is None:
            self._above = self._closed(self._parents[LOCAL] | self._parents[ORDERED] | self._parents[OTHER])
        return _has(self._above, node, on)

    def allows(self, sources: Sequence[int], child: int, kind: int) -> bool:
        """Say whether arcs of this kind from all `sources` would leave every cycle harmless."""
        for source in sources:
            if not self.depends(source, child):
                continue
            if kind == OTHER or (kind == LOCAL and _has(self._closed(self._parents[LOCAL]), source, child)):
                return False
            circle = np.flatnonzero(self.depends(source, self._nodes) & self.depends(self._nodes, child))
            if _has(self._parents[OTHER], circle[:, None], circle).any():
                return False
        return True


def _has(relation: Ints, row: Ints | int, column: Ints | int) -> Bools:
    """Read bits of a matrix that has 32 columns in each word."""
    word = relation[row, column // 32]
    return (word >> (column % 32)) & 1 == 1
