"""An answer: which variables it is about, and a probability for each of their states.

A small one is a few arrays, and goes to DuckDB only if SQL is asked of it. A large one is gathered there, and
spills to disk if it must.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
from prmkb.results.rows import Rows
from prmkb.results.soundness import checked
from prmkb.store.catalog.directory import Owners, owners_of
from prmkb.store.catalog.steps import STATIC, step_of
from prmkb.store.file.database import Database, literal, statement
from prmkb.store.snapshot import Snapshot

if TYPE_CHECKING:
    from prmkb.results.mixtures import Mixtures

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

    _view_for_parquet = "answer"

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

    def table(self, name: str, layout: Layout) -> Rows:
        """Return the rows of such a file that leaves its columns to a layout."""
        columns = ", ".join(layout.names(time=self._temporal, margin=self.has_margins))
        select = partial(statement(f"answer/{name}").format, columns=columns)
        return Rows(select(answer="answer"), self.in_sql(), coded=select(answer=self._view_for_parquet))

    def save(self, database: Database, given: list[str]) -> None:
        self.in_sql(database).run("answer/save", given=given)

    def in_sql(self, database: Database | None = None) -> Database:
        """Return a connection that has the view `answer`."""
        if self._database is None:
            database = database or Database(self.names.runtime)
            _create(database, self.has_margins)
            database.run("answer/given_owners", owners=self.names.owners._asdict())
            cells = _Cells(self.names.listing, self.probs, self.margins if self.has_margins else NO_FLOATS)
            _insert(database, self.names.catalog.attribute_states, cells, self._only_best)
            self._database = _with_view(database, self.names, self.exact, self.has_margins)
        return self._database


class _LargeAnswer(Answer):
    """An answer whose cells are in DuckDB, and are fetched only if Python asks for them."""

    _view_for_parquet = "coded_answer"

    def __init__(self, snapshot: Snapshot, variables: int, exact: bool, has_margins: bool) -> None:
        no_owners = Owners(NO_INTS, np.zeros(0, object), np.zeros(0, object))
        self._no_names = Names(snapshot, NO_LISTING, no_owners)
        self.variables = variables
        self.exact = exact
        self._temporal = snapshot.catalog.temporal
        self.has_margins = has_margins
        self._database = _with_view(snapshot.database, self._no_names, exact, has_margins, coded=True)

    @cached_property
    def weights(self) -> Floats:
        return self.in_sql().columns("answer/probabilities")["probability"]

    @cached_property
    def margins(self) -> Floats:
        if not self.has_margins:
            return NO_FLOATS
        return self.in_sql().arrays("SELECT margin FROM answer ORDER BY rank, step, outcome")["margin"]

    @cached_property
    def names(self) -> Names:
        database = self.in_sql()
        rank, step, instance, outcome = database.columns("answer/listing").values()
        first_outcomes = offsets(self._no_names.catalog.attribute_states)
        attribute = first_outcomes.searchsorted(outcome, "right") - 1
        listing = Listing(rank=rank, step=step, instance=instance, attribute=attribute, key=NO_INTS)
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

    def add_rows(self, grounded: Listing, mixtures: "Sequence[Mixtures]", solution: Solution) -> None:
        """Add the exact solution of some rows. Its first beliefs are those of the `grounded` variables."""
        cells = self._snapshot.catalog.attribute_states[grounded.attribute].sum()
        self.add(grounded, Solution(solution.log_z, solution.beliefs[:cells]))
        beliefs = np.append(solution.beliefs, 1.0)
        for each in mixtures:
            self._spill()
            self._note_owners(each.instance)
            each.insert(self._snapshot.database, beliefs, self._has_margins, self._only_best)
            self._variables += each.variables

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
        snapshot.database.run("answer/keep_owners", wanted={"instance": np.flatnonzero(self._is_owner)})
        return _LargeAnswer(snapshot, self._variables, exact, self._has_margins)

    def _spill(self) -> None:
        """Move the pending cells to DuckDB."""
        database, states = self._snapshot.database, self._snapshot.catalog.attribute_states
        if not self._spilled:
            _create(database, self._has_margins)
            self._spilled = True
        while self._pending:
            cells = self._pending.pop(0)
            self._note_owners(cells.listing.instance)
            sizes = states[cells.listing.attribute]
            probs = normalised(checked(cells.probs, sizes, cells.margins), sizes)
            _insert(database, states, cells._replace(probs=probs), self._only_best)

    def _note_owners(self, instances: Ints) -> None:
        if (missing := instances.max(initial=0) + 1 - len(self._is_owner)) > 0:
            self._is_owner = np.pad(self._is_owner, (0, missing))
        self._is_owner[instances] = True


def _create(database: Database, has_margins: bool) -> None:
    database.run("answer/cells")
    if has_margins:
        database.execute("ALTER TABLE answer_cell ADD margin DOUBLE")


def _insert(database: Database, states: Ints, cells: _Cells, only_best: bool) -> None:
    """Add a row to `answer_cell` for each cell, or for the certain ones. An outcome numbers a state among
    those of all attributes."""
    starts = offsets(states[cells.listing.attribute])
    variables_at_once = max(MAX_PENDING_CELLS // int(states.max()), 1)
    for first in range(0, len(cells.listing), variables_at_once):
        some = cells.listing[first : first + variables_at_once]
        sizes = states[some.attribute]
        ours = slice(starts[first], starts[first] + sizes.sum())
        columns: dict[str, NDArray[Any]] = {
            "rank": some.rank.repeat(sizes),
            "step": some.step.astype(np.int32).repeat(sizes),
            "instance": some.instance.repeat(sizes),
            "outcome": ranges(offsets(states)[some.attribute], sizes).astype(np.int32),
            "probability": cells.probs[ours],
        }
        if len(cells.margins):
            columns["margin"] = cells.margins[ours]
        if only_best:
            is_certain = columns["probability"] > 0.5
            columns = {name: column[is_certain] for name, column in columns.items()}
        database.insert("answer_cell", **columns)


def _with_view(
    database: Database, names: Names, exact: bool, has_margins: bool, coded: bool = False
) -> Database:
    """Create the view `answer`, and if it is to be `coded` also `coded_answer`, whose labels are an ENUM."""
    catalog, clock, sizes = names.catalog, names.clock, names.catalog.attribute_states
    outcomes = {
        "outcome": np.arange(sizes.sum()),
        "class": catalog.attribute_class.repeat(sizes),
        "attribute": catalog.attribute_name.repeat(sizes),
        "state": catalog.labels(np.arange(len(sizes))),
        "leads": ranges(0, sizes) == 0,
    }
    time = text = "nullif(step, -1)"
    if clock.pattern:
        time = f"make_timestamp(({clock.start} + {time} * {clock.step}::BIGINT) * 1000000)"
        text = f"strftime({time}, {literal(clock.pattern)})"
        if "H" not in clock.pattern:  # the steps are whole days
            time += "::DATE"
    view = partial(
        statement("answer/view").format,
        time=time,
        text=text,
        exact=exact,
        margin="margin" if has_margins else "0.0::DOUBLE",
    )
    database.execute(view(answer="answer", label="VARCHAR"), outcomes=outcomes)
    if coded:
        texts = dict.fromkeys(np.concatenate([outcomes[name] for name in ("class", "attribute", "state")]))
        label = f"ENUM({', '.join(map(literal, texts))})"
        database.execute(view(answer="coded_answer", label=label), outcomes=outcomes)
    return database
