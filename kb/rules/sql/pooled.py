"""The table of a pool, read as if each of its predicates had a table of its own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Floats
from prmkb.base.lazy import cached_property
from prmkb.rules.program.pools import Pool, Shape
from prmkb.rules.program.resolved import Atom, Negation, Relation, Rule
from prmkb.rules.program.strata import Program
from prmkb.rules.sql.statements import id_text
from prmkb.store.file.database import Database, literal

Columns = list[NDArray[Any]]


class PooledRows:
    """The pool's atoms are sorted, so those of one predicate are a range, and in their own order."""

    def __init__(self, database: Database, pool: Pool, table: str) -> None:
        self._database, self.pool, self._table = database, pool, table
        found = database.execute(f"SELECT c0::INTEGER, min(atom), max(atom) + 1 FROM {table} GROUP BY c0")
        ranges = {tag: range(start, stop) for tag, start, stop in found}
        self.atoms = {name: ranges.get(tag, range(0)) for name, tag in pool.tags.items()}
        self._count = sum(map(len, ranges.values()))
        self._own_number = np.full(self._count + 1, -1)
        """The number of each atom within its predicate. The last cell lets -1 stand for no atom."""
        for atoms in ranges.values():
            self._own_number[atoms.start : atoms.stop] = np.arange(len(atoms))

    def numbers(self, name: Relation, positions: range) -> Floats:
        """Return some columns of a predicate as `numbers_in` does."""
        atoms = self.atoms[name]
        return self._numbers[positions.start : positions.stop, atoms.start : atoms.stop]

    @cached_property
    def _numbers(self) -> Floats:
        return numbers_in(self._database, self._table, range(1, 1 + self.pool.width), self._count)

    def ids(self, named: Mapping[Relation, tuple[int, str, int]]) -> Iterator[str]:
        """Yield queries for `Evaluation.ids`, given each predicate's position, name and arity."""
        by_arity = defaultdict[int, list[str]](list)
        for name, (position, label, arity) in named.items():
            if name in self.atoms:
                start = self.atoms[name].start
                by_arity[arity].append(f"('{self.pool.tags[name]}', {position}, {literal(label)}, {start})")
        for arity, rows in by_arity.items():
            text = id_text("label", [f"c{k + 1}" for k in range(arity)])
            predicates = f"(VALUES {', '.join(rows)}) AS named(c0, position, label, start)"
            source = f"{self._table} JOIN {predicates} USING (c0)"
            yield f"SELECT position, atom - start AS atom, {text} AS id FROM {source}"

    def split(self, shape: Shape, columns: Columns, whole: Program) -> Iterator[tuple[Rule, Columns]]:
        """Yield each rule of a shape with its ground rules, given those of the shape's rule in the `whole`
        program."""
        head, *conditions = columns
        atoms = dict(zip(whole.uncertain_conditions(shape.rule), conditions[::2], strict=True))
        like, *body = shape.rule.body
        assert isinstance(like, Atom)
        order = np.argsort(atoms[like], kind="stable")
        bounds = atoms[like][order].searchsorted(np.arange(1, len(shape.originals)))
        for rule, rows in zip(shape.originals, np.split(order, bounds), strict=True):
            own = [self._own_number[head[rows]]]
            for condition in whole.uncertain_conditions(rule):
                general = body[rule.body.index(condition)]
                assert isinstance(general, Atom | Negation)
                found = atoms[general][rows]
                read = general if isinstance(general, Atom) else general.atom
                own.append(self._own_number[found] if read.relation == self.pool.name else found)
                own.append(np.zeros_like(found))
            yield rule, own


def numbers_in(database: Database, table: str, positions: Sequence[int], atoms: int) -> Floats:
    """Return a row for each of some columns of a table, with the number that each atom has there, or -1."""
    texts = ", ".join(f"c{k}" for k in positions)
    cells = f"SELECT atom, unnest(range({len(positions)})) AS k, unnest([{texts}]) AS text FROM {table}"
    atom, k, number = database.arrays(
        f"SELECT atom, k, coalesce(as_number(text), -1) FROM ({cells})"
    ).values()
    numbers = np.empty((len(positions), atoms))
    numbers[k, atom] = number
    return numbers
