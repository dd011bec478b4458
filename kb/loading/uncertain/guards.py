"""Guards: boolean variables that say whether a chain leads to an instance.

guard = OR over the paths that lead there of (AND over their uncertain links of "that link is there")
"""

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Ints,
    distinct,
    factorize_rows,
    offsets,
    owners,
    pack_pairs,
    places,
    ranges,
    rows_alike,
    run_starts,
)
from prmkb.loading.uncertain.auxiliaries import Auxiliaries, Read, Sources
from prmkb.model.types import BOOLEAN
from prmkb.store.file.database import Database


class Guards:
    """Numbers the variables of the uncertain links, and adds guards over them as they are needed.

    A *literal* says that one of those variables is in a state. A path has any number of them.
    """

    def __init__(self, database: Database, auxiliaries: Auxiliaries) -> None:
        self._auxiliaries = auxiliaries
        self.types: list[str] = [name for (name,) in database.run("uncertain/variables")]
        select = (
            "SELECT instance, ordinal, list_position($types, type) - 1 FROM new_link_variable ORDER BY ALL"
        )
        self._instance, self._ordinal, self.type = database.arrays(select, types=self.types).values()
        """For each link variable, its instance, its number within that, and its place in `types`."""
        self.variable = auxiliaries.numbers(len(self._instance))

        path, owner, ordinal, self.state, self._negated = database.columns("uncertain/literals").values()
        self.link = places(pack_pairs(self._instance, self._ordinal), pack_pairs(owner, ordinal))
        """For each literal, the place of its link variable."""
        ((paths,),) = database.execute("SELECT count(*) FROM path")
        self.lengths = np.bincount(path, minlength=paths)
        self.first_literal = offsets(self.lengths)[:-1]

    def numbered(self) -> dict[str, Ints]:
        """Return each link variable with a definition that has no parents."""
        uniform = [np.full(size, 1 / size) for size in map(self._auxiliaries.states, self.types)]
        priors = [
            self._auxiliaries.table("prior", type_, [], probs)
            for type_, probs in zip(self.types, uniform, strict=True)
        ]
        cpt = np.array(priors, np.int64)[self.type]
        return {"instance": self._instance, "ordinal": self._ordinal, "variable": self.variable, "cpt": cpt}

    def is_plain(self, path: Ints) -> Bools:
        """Mark the paths that have one literal, which is not negated."""
        return (self.lengths[path] == 1) & ~np.append(self._negated, False)[self.first_literal[path]]

    def any_of(self, group: Ints, path: Ints, instance: Ints) -> Ints:
        """Return a guard for each run of equal numbers in `group`: that one of its paths is there.

        Each path has a literal. A new variable belongs to the `instance` of its row.
        """
        literal = ranges(self.first_literal[path], self.lengths[path])
        row = owners(self.lengths[path])
        whole = self._joined("forall", row, self._holds(literal), instance[row])
        return self._joined("exists", group, whole, instance)

    def _holds(self, literal: Ints) -> Ints:
        """Return a boolean variable for each literal."""
        auxiliaries = self._auxiliaries
        which, first = factorize_rows(self.link[literal], self.state[literal], self._negated[literal])
        link, state, negated = (column[literal[first]] for column in (self.link, self.state, self._negated))
        holds = self.variable[link]
        for rows in rows_alike(np.arange(len(link)), self.type[link], state, negated):
            example = rows[0]
            type_ = self.types[self.type[link[example]]]
            if type_ == BOOLEAN.name and not negated[example]:
                continue
            is_true = (np.arange(auxiliaries.states(type_)) == state[example]) != negated[example]
            purpose = ("is", state[example], negated[example])
            definition = auxiliaries.table(
                purpose, BOOLEAN.name, [Read(type_)], np.column_stack([~is_true, is_true]).astype(float)
            )
            tests = auxiliaries.add(
                self._instance[link[rows]], auxiliaries.attribute(BOOLEAN.name, True), definition
            )
            auxiliaries.connect(tests, definition, Sources.of(holds[rows]))
            holds[rows] = tests
        return holds[which]

    def _joined(self, function: str, group: Ints, inputs: Ints, instance: Ints) -> Ints:
        """Return for each run of `group` a gate over its inputs, or its input if it has only one."""
        auxiliaries, opens = self._auxiliaries, run_starts(group)
        number, result = opens.cumsum() - 1, inputs[opens]
        if len(several := distinct(number[~opens])):
            definition = auxiliaries.gate(function)
            attribute = auxiliaries.attribute(BOOLEAN.name, True)
            result[several] = auxiliaries.add(instance[opens][several], attribute, definition)
            rows = np.flatnonzero(places(several, number) >= 0)
            auxiliaries.connect(result[number[rows]], definition, Sources.of(inputs[rows]))
        return result
