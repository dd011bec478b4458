"""The graph of declarations, by which the search knows that no ground variable will depend on itself.

A cycle of declarations is harmless if it follows slots, and only such as order the instances, as `mother`
does (Friedman, Getoor, Koller and Pfeffer, 1999). What is read at the step before closes no cycle.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from prmkb.learning.structure.observations import Observations
from prmkb.model.records import Model
from prmkb.store.load.cycles import find_cycle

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
    """Declarations are numbers, and a set of them is the bits of one."""

    def __init__(self, count: int) -> None:
        self._arcs: list[Counter[tuple[int, int]]] = [Counter() for _ in range(count)]
        """For each child, how many arcs there are from each parent, by kind."""
        self._parents = [[0] * count for _ in range(3)]
        self._any = [0] * count

    def change(self, sources: Sequence[int], child: int, kind: int, by: int) -> None:
        arcs, masks = self._arcs[child], self._parents[kind]
        for source in sources:
            arcs[source, kind] += by
            masks[child] = masks[child] | 1 << source if arcs[source, kind] else masks[child] & ~(1 << source)
        self._any[child] = _union(each[child] for each in self._parents)

    def ancestors(self, node: int, parents: Sequence[int] | None = None) -> int:
        """Return the node and all that it depends on."""
        parents, found, todo = parents or self._any, 1 << node, 1 << node
        while todo:
            todo ^= 1 << (node := todo.bit_length() - 1)
            todo |= parents[node] & ~found
            found |= parents[node]
        return found

    def allows(self, sources: Sequence[int], child: int, kind: int) -> bool:
        """Say whether arcs of this kind from all `sources` would leave every cycle harmless."""
        for source in sources:
            if not (above := self.ancestors(source)) >> child & 1:
                continue
            if kind == OTHER or (kind == LOCAL and self.ancestors(source, self._parents[LOCAL]) >> child & 1):
                return False
            circle = [k for k in range(len(self._any)) if above >> k & 1 and self.ancestors(k) >> child & 1]
            if _union(self._parents[OTHER][k] for k in circle) & _union(1 << k for k in circle):
                return False
        return True


def _union(sets: Iterable[int]) -> int:
    union = 0
    for each in sets:
        union |= each
    return union
