"""An answer: which variables it is about, and a probability for each of their states.

A small one is a few arrays, and goes to DuckDB only if SQL is asked of it. A large one is gathered there, and
spills to disk if it must.
"""

from functools import partial
from typing import Any

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    NO_INTS,
    Floats,
    owners,
    ranges,
)
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import normalised
from prmkb.results.cells import Cells
from prmkb.results.layout import Layout
from prmkb.results.listings import NO_LISTING, Listing, Names
from prmkb.results.rows import Rows
from prmkb.results.soundness import checked
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import Clock
from prmkb.store.catalog.directory import Owners
from prmkb.store.file.database import Database, literal, statement
from prmkb.store.snapshot import Snapshot


class Answer:
    """The probabilities of some variables. It holds all that it needs, so it stays valid after the file is
    closed."""

    def __init__(
        self,
        names: Names,
        weights: Floats,
        exact: bool = True,
        only_best: bool = False,
        margins: Floats | None = None,
    ) -> None:
        """`weights` are the probabilities, but for rounding. `only_best` lists just the certain states."""
        self.has_margins = margins is not None
        self.margins = NO_FLOATS if margins is None else margins
        checked(weights, names.sizes, self.margins)
        self.weights = weights
        self.names = names
        self.exact = exact
        self.variables = len(names.listing)
        self._only_best = only_best
        self._temporal = names.catalog.temporal
        self._database: Database | None = None

    @cached_property
    def probs(self) -> Floats:
        return normalised(self.weights, self.names.sizes)

    def rows(self, name: str) -> Rows:
        """Return the rows of a file of `queries/answer/`, which reads the view `answer`."""
        return Rows(statement(f"answer/{name}"), self.in_sql())

    def table(self, layout: Layout) -> Rows:
        """Return a row for each cell, with the columns of a layout."""
        return self._cells(", ".join(layout.names(time=self._temporal, margin=self.has_margins)))

    def _cells(self, columns: str) -> Rows:
        return Rows(statement("answer/table").format(columns=columns), self.in_sql())

    def save(self, database: Database, given: list[str]) -> None:
        self.in_sql(database).run("answer/save", given=given)

    def in_sql(self, database: Database | None = None) -> Database:
        """Return a connection that has the view `answer`."""
        if self._database is None:
            database = database or Database(self.names.runtime)
            database.run("answer/runs")
            database.run("answer/given_owners", owners=self.names.owners._asdict())
            cells = Cells(self.names.listing, self.probs, self.margins if self.has_margins else NO_FLOATS)
            cells.insert(database, self.names.catalog.attribute_states)
            _create_view(database, self.names.catalog, _fields(self.names.clock, self.exact, self._only_best))
            self._database = database
        return self._database


class LargeAnswer(Answer):
    """An answer whose cells are in DuckDB, and are fetched only if Python asks for them."""

    def __init__(
        self, snapshot: Snapshot, variables: int, exact: bool, only_best: bool, has_margins: bool
    ) -> None:
        no_owners = Owners(NO_INTS, np.zeros(0, object), np.zeros(0, object))
        self._no_names = Names(snapshot, NO_LISTING, no_owners)
        self.variables = variables
        self.exact = exact
        self._temporal = snapshot.catalog.temporal
        self.has_margins = has_margins
        self._fields = _fields(snapshot.clock, exact, only_best)
        self._database = snapshot.database
        _create_view(self._database, snapshot.catalog, self._fields)

    def _cells(self, columns: str) -> Rows:
        database = self.in_sql()
        database.define("answer/labels")
        labels = database.arrays(statement("answer/distinct_labels"))["label"]
        select = partial(statement("answer/in_order").format, columns=columns, **self._fields)
        coded = select(label=f"ENUM({', '.join(map(literal, labels))})")
        return Rows(select(label="VARCHAR"), database, coded=coded)

    @cached_property
    def weights(self) -> Floats:
        return self._numbers("probability")

    @cached_property
    def margins(self) -> Floats:
        return self._numbers("margin") if self.has_margins else NO_FLOATS

    def _numbers(self, column: str) -> Floats:
        return self.in_sql().arrays(statement("answer/all_numbers").format(column=column))[column]

    @cached_property
    def names(self) -> Names:
        database = self.in_sql()
        listing = Listing(**database.columns("answer/listing"), key=NO_INTS)
        return self._no_names.of_others(
            listing, Owners(**database.arrays("FROM answer_owner ORDER BY instance"))
        )


def _fields(clock: Clock, exact: bool, only_best: bool) -> dict[str, Any]:
    """Return the fields of `answer/view.sql`."""
    time = text = "nullif(step, -1)"
    if clock.pattern:
        time = f"make_timestamp(({clock.start} + {time} * {clock.step}::BIGINT) * 1000000)"
        text = f"strftime({time}, {literal(clock.pattern)})"
        if "H" not in clock.pattern:  # the steps are whole days
            time += "::DATE"
    return {
        "time": time,
        "text": text,
        "exact": exact,
        "listed": "probability > 0.5" if only_best else "true",
    }


def _create_view(database: Database, catalog: Catalog, fields: dict[str, Any]) -> None:
    sizes = catalog.attribute_states
    outcomes = {
        "outcome": np.arange(sizes.sum()),
        "number": owners(sizes),
        "class": catalog.attribute_class.repeat(sizes),
        "attribute": catalog.attribute_name.repeat(sizes),
        "state": catalog.labels(np.arange(len(sizes))),
        "leads": ranges(0, sizes) == 0,
    }
    database.execute(statement("answer/view").format(**fields), outcomes=outcomes)
