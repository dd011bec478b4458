"""An answer: which variables it is about, and a probability for each of their states.

A small one is a few arrays, and goes to DuckDB only if SQL is asked of it. A large one is gathered there, and
spills to disk if it must.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from prmkb.base.arrays import (
    NO_FLOATS,
    NO_INTS,
    Floats,
    Ints,
    Texts,
    distinct,
    factorize_rows,
    offsets,
    places,
    ranges,
)
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import normalised
from prmkb.graph.network import Variables
from prmkb.inference.problem import Solution
from prmkb.results.layout import Layout
from prmkb.results.mixtures import Mixtures, PendingMixtures
from prmkb.results.rows import Rows
from prmkb.results.runs import Runs
from prmkb.results.soundness import checked
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import Clock
from prmkb.store.catalog.directory import Owners, owners_of
from prmkb.store.catalog.steps import STATIC, step_of
from prmkb.store.file.database import Database, literal, statement
from prmkb.store.snapshot import Snapshot

MAX_PENDING_CELLS = 2_000_000
"""With more probabilities than this, an answer is gathered in DuckDB."""
MAX_SMALL_OWNERS = 20_000
"""So is one about more instances than this."""
MAX_KEPT_NAMES = 2000
BYTES_PER_NAME = 500
ATTRIBUTE_BITS = 28


@dataclass(eq=False)
class Listing:
    """Variables at steps. An answer gives them in order of `rank`, and then of `step`."""

    rank: Ints
    step: Ints
    instance: Ints
    attribute: Ints
    key: Ints

    @staticmethod
    def of(variables: Variables, rank: Ints | None = None, step: Ints | None = None) -> "Listing":
        """List some variables. By default they go by instance, and then as their class lists them."""
        if rank is None:
            rank = variables.instance << ATTRIBUTE_BITS | variables.attribute
        if step is None:
            step = np.full(len(rank), STATIC)
        return Listing(
            rank=rank,
            step=step,
            instance=variables.instance,
            attribute=variables.attribute,
            key=variables.variable,
        )

    @staticmethod
    def joined(listings: Sequence["Listing"]) -> "Listing":
        columns = {field.name: [getattr(each, field.name) for each in listings] for field in fields(Listing)}
        return Listing(**{name: np.concatenate(parts) for name, parts in columns.items()})

    def is_in_order(self) -> bool:
        rank_rise, step_rise = np.diff(self.rank), np.diff(self.step)
        falls = (rank_rise < 0) | ((rank_rise == 0) & (step_rise < 0))
        return not falls.any()

    def __len__(self) -> int:
        return len(self.rank)

    def __getitem__(self, rows: Ints | slice) -> "Listing":
        return Listing(
            self.rank[rows], self.step[rows], self.instance[rows], self.attribute[rows], self.key[rows]
        )


NO_LISTING = Listing(NO_INTS, NO_INTS, NO_INTS, NO_INTS, NO_INTS)


class Names:
    """What the variables of an answer are called. Answers to the same targets share it."""

    def __init__(self, snapshot: Snapshot, listing: Listing, owners: Owners | None = None) -> None:
        self.catalog = snapshot.catalog
        self.clock = snapshot.clock
        self.runtime = snapshot.head.runtime
        self.listing = listing
        self.owners = owners_of(snapshot, distinct(listing.instance)) if owners is None else owners
        self.sizes = self.catalog.attribute_states[listing.attribute]

    @staticmethod
    def of(snapshot: Snapshot, listing: Listing) -> "Names":
        """Return the names of a listing: from the cache, if it is short and static."""
        if len(listing) > MAX_KEPT_NAMES or snapshot.catalog.temporal:
            return Names(snapshot, listing)
        key = ("names", listing.key.tobytes(), listing.rank.tobytes())
        return snapshot.cached(key, lambda: Names(snapshot, listing), lambda _: BYTES_PER_NAME * len(listing))

    def of_others(self, listing: Listing, owners: Owners) -> "Names":
        """Return the names of other variables of the same model. This needs no snapshot."""
        names = copy.copy(self)
        names.listing, names.owners = listing, owners
        names.sizes = self.catalog.attribute_states[listing.attribute]
        vars(names).pop("index", None)
        return names

    @property
    def texts(self) -> Texts:
        """The name of each variable, as users type it. `answer/view.sql` names alike."""
        catalog, listing = self.catalog, self.listing
        row = places(self.owners.instance, listing.instance)
        ids = self.owners.id[row]
        naming = self.owners.naming[row]
        attribute = catalog.attribute_name[listing.attribute]
        names = np.select(
            [naming == "table", naming == "system", (naming == "lifted") | (naming == "atom")],
            [
                catalog.attribute_class[listing.attribute] + "[" + ids + "]." + attribute,
                ids + "." + attribute,
                ids,
            ],
            attribute,
        )
        if catalog.temporal:
            steps = distinct(listing.step)
            times = ["" if step == STATIC else f"@{self.clock.text(step)}" for step in steps.tolist()]
            names = names + np.array(times, object)[steps.searchsorted(listing.step)]
        return names

    @cached_property
    def index(self) -> dict[str, tuple[int, tuple[str, ...]]]:
        """For each name, where its probabilities start, and its labels."""
        catalog, listing = self.catalog, self.listing
        labels = {number: catalog.type_of(number).labels for number in distinct(listing.attribute).tolist()}
        starts = offsets(self.sizes)[:-1].tolist()
        entries = zip(starts, map(labels.__getitem__, listing.attribute.tolist()), strict=True)
        return dict(zip(self.texts.tolist(), entries, strict=True))


def names_of(snapshot: Snapshot, variables: Variables) -> Texts:
    """Return the names of some variables, whose numbers are keys."""
    return Names(snapshot, Listing.of(variables, step=step_of(variables.variable))).texts


def labels_of(snapshot: Snapshot, attribute: Ints, state: Ints) -> Texts:
    """Return the label of each state of each attribute."""
    sizes = snapshot.catalog.attribute_states
    return snapshot.catalog.labels(np.arange(len(sizes)))[offsets(sizes)[attribute] + state]


class _Cells(NamedTuple):
    """A probability for each state of some variables, and either a margin for each or none."""

    listing: Listing
    probs: Floats
    margins: Floats

    @staticmethod
    def joined(parts: Sequence["_Cells"]) -> "_Cells":
        if not parts:
            return _Cells(NO_LISTING, NO_FLOATS, NO_FLOATS)
        if len(parts) == 1:
            return parts[0]
        return _Cells(
            Listing.joined([part.listing for part in parts]),
            np.concatenate([part.probs for part in parts]),
            np.concatenate([part.margins for part in parts]),
        )

    def in_order(self, attribute_states: Ints) -> "_Cells":
        if self.listing.is_in_order():
            return self
        order = np.lexsort((self.listing.step, self.listing.rank))
        sizes = attribute_states[self.listing.attribute]
        cells = ranges(offsets(sizes)[order], sizes[order])
        margins = self.margins[cells] if len(self.margins) else NO_FLOATS
        return _Cells(self.listing[order], self.probs[cells], margins)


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
            cells = _Cells(self.names.listing, self.probs, self.margins if self.has_margins else NO_FLOATS)
            _insert(database, self.names.catalog.attribute_states, cells)
            _create_view(database, self.names.catalog, _fields(self.names.clock, self.exact, self._only_best))
            self._database = database
        return self._database


class _LargeAnswer(Answer):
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
        database, catalog = self.in_sql(), self._no_names.catalog
        database.define("answer/labels")
        states = catalog.labels(np.arange(len(catalog.attribute_states)))
        labels = dict.fromkeys(np.concatenate([catalog.attribute_class, catalog.attribute_name, states]))
        select = partial(statement("answer/in_order").format, columns=columns, **self._fields)
        coded = select(label=f"ENUM({', '.join(map(literal, labels))})")
        return Rows(select(label="VARCHAR"), database, coded=coded)

    @cached_property
    def weights(self) -> Floats:
        return self._cells("probability").to_numpy()["probability"]

    @cached_property
    def margins(self) -> Floats:
        return self._cells("margin").to_numpy()["margin"] if self.has_margins else NO_FLOATS

    @cached_property
    def names(self) -> Names:
        database = self.in_sql()
        listing = Listing(**database.columns("answer/listing"), key=NO_INTS)
        return self._no_names.of_others(
            listing, Owners(**database.arrays("FROM answer_owner ORDER BY instance"))
        )


class Gathering:
    """Collects an answer from the solutions of its chunks."""

    def __init__(self, snapshot: Snapshot, only_best: bool = False, margins: bool = False) -> None:
        self._snapshot = snapshot
        self._only_best = only_best
        self._has_margins = margins
        self._variables = 0
        self._pending: list[_Cells] = []
        self._bounded: list[_Cells] = []
        """Those that are exact but have proved margins, which get no column."""
        self._mixtures = PendingMixtures()
        self._spilled = False
        self._is_owner = np.zeros(0, bool)
        """For each instance, whether one of its variables has gone to DuckDB."""

    def add(self, listing: Listing, solution: Solution) -> None:
        margins = solution.every_margin if self._has_margins else NO_FLOATS
        if not self._has_margins and solution.exact and solution.margins.any():
            self._bounded.append(_Cells(listing, solution.beliefs, solution.margins))
        self._pending.append(_Cells(listing, solution.beliefs, margins))
        self._variables += len(listing)
        if sum(len(cells.probs) for cells in self._pending) > MAX_PENDING_CELLS:
            self._spill()

    def add_rows(self, grounded: Listing, mixtures: Sequence[Mixtures], solution: Solution) -> None:
        """Add the exact solution of some rows. Its first beliefs are those of the `grounded` variables."""
        cells = self._snapshot.catalog.attribute_states[grounded.attribute].sum()
        self.add(grounded, Solution(solution.log_z, solution.beliefs[:cells]))
        for each in mixtures:
            self._note_owners(each.instance)
            self._variables += each.variables
        if mixtures:
            self._spill()
            self._mixtures.add(self._snapshot.database, mixtures, solution.beliefs)

    def finish(self, exact: bool) -> Answer:
        answer = self._gathered(exact)
        if self._bounded:
            cells, names = _Cells.joined(self._bounded), answer.names
            every = Listing.joined([names.listing, cells.listing])
            row = factorize_rows(every.rank, every.step)[0][len(names.listing) :]
            answer.margins = np.zeros(names.sizes.sum())
            answer.margins[ranges(offsets(names.sizes)[row], names.sizes[row])] = cells.margins
        return answer

    def _gathered(self, exact: bool) -> Answer:
        snapshot = self._snapshot
        if not self._spilled:
            cells = _Cells.joined(self._pending)
            instances = cells.listing.instance
            if len(instances) <= MAX_SMALL_OWNERS or len(distinct(instances)) <= MAX_SMALL_OWNERS:
                cells = cells.in_order(snapshot.catalog.attribute_states)
                return Answer(
                    Names.of(snapshot, cells.listing),
                    cells.probs,
                    exact=exact,
                    only_best=self._only_best,
                    margins=cells.margins if self._has_margins else None,
                )
        self._spill()
        self._mixtures.insert(snapshot.database)
        snapshot.database.run("answer/keep_owners", wanted={"instance": np.flatnonzero(self._is_owner)})
        return _LargeAnswer(
            snapshot, self._variables, exact=exact, only_best=self._only_best, has_margins=self._has_margins
        )

    def _spill(self) -> None:
        """Move the pending cells to DuckDB."""
        database, states = self._snapshot.database, self._snapshot.catalog.attribute_states
        if not self._spilled:
            database.run("answer/runs")
            self._spilled = True
        while self._pending:
            cells = self._pending.pop(0)
            self._note_owners(cells.listing.instance)
            sizes = states[cells.listing.attribute]
            probs = normalised(checked(cells.probs, sizes, cells.margins), sizes)
            _insert(database, states, cells._replace(probs=probs))

    def _note_owners(self, instances: Ints) -> None:
        if (missing := instances.max(initial=0) + 1 - len(self._is_owner)) > 0:
            self._is_owner = np.pad(self._is_owner, (0, missing))
        self._is_owner[instances] = True


def _insert(database: Database, states: Ints, cells: _Cells) -> None:
    """Add some cells to `answer_run`."""
    starts = offsets(states[cells.listing.attribute])
    variables_at_once = max(MAX_PENDING_CELLS // int(states.max()), 1)
    for first in range(0, len(cells.listing), variables_at_once):
        some = cells.listing[first : first + variables_at_once]
        ours = slice(starts[first], starts[first + len(some)])
        is_static = some.step == STATIC
        may_join = (np.diff(some.instance) == 0) & is_static[1:] & is_static[:-1]
        runs = Runs.of(states, some.attribute, some.rank, may_join)
        probs = runs.columns("p", cells.probs[ours])
        margins = runs.columns("m", cells.margins[ours]) if len(cells.margins) else {}
        heads = some[runs.variable]
        columns = {
            "rank": heads.rank,
            "step": heads.step,
            "instance": heads.instance,
            "attribute": heads.attribute,
            "outcome": runs.outcome,
            "length": runs.length,
        }
        text = statement("answer/add_runs").format(probabilities=", ".join(probs), margins=", ".join(margins))
        database.execute(text, runs=columns | probs | margins)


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
        "number": np.arange(len(sizes)).repeat(sizes),
        "class": catalog.attribute_class.repeat(sizes),
        "attribute": catalog.attribute_name.repeat(sizes),
        "state": catalog.labels(np.arange(len(sizes))),
        "leads": ranges(0, sizes) == 0,
    }
    database.execute(statement("answer/view").format(**fields), outcomes=outcomes)
