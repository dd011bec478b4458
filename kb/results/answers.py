"""An answer: which variables it is about, and a probability for each of their states.

A small one is a few arrays, and goes to DuckDB only if SQL is asked of it. A large one is gathered there, and
spills to disk if it must.
"""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import NO_FLOATS, NO_INTS, Floats, Ints, Texts, distinct, offsets, places, ranges
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import normalised
from prmkb.graph.network import Variables
from prmkb.inference.problem import Solution
from prmkb.results.rows import Rows
from prmkb.results.soundness import checked
from prmkb.store.catalog.directory import Owners, owners_of
from prmkb.store.catalog.steps import STATIC, step_of
from prmkb.store.file.database import Database, literal, statement
from prmkb.store.snapshot import Snapshot

MAX_PENDING_CELLS = 2_000_000
MAX_SMALL_OWNERS, MAX_KEPT_NAMES = 20_000, 2000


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
        """By default they go by instance, and then as their class lists them."""
        rank = variables.instance << 28 | variables.attribute if rank is None else rank
        return Listing(
            rank,
            np.full(len(rank), STATIC) if step is None else step,
            variables.instance,
            variables.attribute,
            variables.variable,
        )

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
        if len(listing) > MAX_KEPT_NAMES or snapshot.catalog.temporal:
            return Names(snapshot, listing)
        key = ("names", listing.key.tobytes(), listing.rank.tobytes())
        return snapshot.cached(key, lambda: Names(snapshot, listing), lambda _: 500 * len(listing))

    @property
    def texts(self) -> Texts:
        """The name of each variable, as users type it. `answer/view.sql` names alike."""
        catalog, listing = self.catalog, self.listing
        row = places(self.owners.instance, listing.instance)
        ids = self.owners.id[row]
        naming = self.owners.naming[row]
        attribute = catalog.attribute_name[listing.attribute]
        names = np.select(
            [naming == "table", naming == "system", naming == "lifted"],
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
        entries = zip(
            offsets(self.sizes).tolist(), map(labels.__getitem__, listing.attribute.tolist()), strict=False
        )
        return dict(zip(self.texts.tolist(), entries, strict=True))


def names_of(snapshot: Snapshot, variables: Variables) -> Texts:
    """Return the names of some variables, whose numbers are keys."""
    return Names(snapshot, Listing.of(variables, step=step_of(variables.variable))).texts


def labels_of(snapshot: Snapshot, attribute: Ints, state: Ints) -> Texts:
    sizes = snapshot.catalog.attribute_states
    return snapshot.catalog.labels(np.arange(len(sizes)))[offsets(sizes)[attribute] + state]


class Answer:
    """The probabilities of some variables. It holds all that it needs, so it stays valid after the file is
    closed."""

    _for_parquet = "FROM answer "

    def __init__(
        self,
        names: Names,
        weights: Floats,
        exact: bool = True,
        only_best: bool = False,
        margins: Floats | None = None,
    ) -> None:
        """`weights` are the probabilities, but for rounding. `only_best` lists just the certain states."""
        checked(weights, names.sizes, NO_FLOATS if margins is None else margins)
        self.names, self.weights, self.exact, self._only_best = names, weights, exact, only_best
        self.variables, self._temporal = len(names.listing), names.catalog.temporal
        self.has_margins, self.margins = margins is not None, NO_FLOATS if margins is None else margins
        self._database: Database | None = None

    @cached_property
    def probs(self) -> Floats:
        return normalised(self.weights, self.names.sizes)

    def rows(self, name: str) -> Rows:
        """Return the rows of a file of `queries/answer/`, which reads the view `answer`."""
        select = statement(f"answer/{name}")
        select = select if self._temporal else select.replace(" time,", "")
        select = select if self.has_margins else re.sub(r", (\S+ AS )?margin\b", "", select)
        return Rows(select, self.in_sql(), select.replace("FROM answer ", self._for_parquet))

    def select(self, database: Database, select: str) -> Rows:
        """Run a user's SQL, which sees the answer as `result`."""
        self.in_sql(database).execute(f"CREATE TEMP VIEW result AS {self.rows('marginals').select}")
        columns = ", ".join(database.describe("FROM result"))
        database.select_into(
            "selected",
            select,
            None,
            f"give one SELECT over the views and `result`, whose columns are {columns}.",
        )
        return Rows("FROM selected", database)

    def save(self, database: Database, given: list[str]) -> None:
        self.in_sql(database).run("answer/save", given=given)

    def in_sql(self, database: Database | None = None) -> Database:
        """Return a connection that has the view `answer`."""
        if self._database is None:
            database = database or Database(self.names.runtime)
            _create(database, self.has_margins)
            database.run("answer/given_owners", owners=self.names.owners._asdict())
            _insert(
                database,
                self.names.catalog.attribute_states,
                self.names.listing,
                self.probs,
                self.margins,
                self._only_best,
            )
            self._database = _with_view(database, self.names, self.exact, self.has_margins)
        return self._database


class _LargeAnswer(Answer):
    """An answer whose cells are in DuckDB, and are fetched only if Python asks for them."""

    _for_parquet = "FROM coded_answer "

    def __init__(self, snapshot: Snapshot, variables: int, exact: bool, has_margins: bool) -> None:
        self._empty = Names(snapshot, NO_LISTING, Owners(NO_INTS, np.zeros(0, object), np.zeros(0, object)))
        self.variables, self.exact, self._temporal = variables, exact, snapshot.catalog.temporal
        self.has_margins = has_margins
        self._database = _with_view(snapshot.database, self._empty, exact, has_margins, coded=True)

    @cached_property
    def weights(self) -> Floats:
        return self.in_sql().columns("answer/probabilities")["probability"]

    @cached_property
    def margins(self) -> Floats:
        return self.in_sql().arrays("SELECT margin FROM answer ORDER BY rank, step, outcome")["margin"]

    @cached_property
    def names(self) -> Names:
        names, database = self._empty, self.in_sql()
        rank, step, instance, outcome = database.columns("answer/listing").values()
        attribute = offsets(names.catalog.attribute_states).searchsorted(outcome, "right") - 1
        names.listing = Listing(rank, step, instance, attribute, NO_INTS)
        names.sizes = names.catalog.attribute_states[attribute]
        names.owners = Owners(**database.arrays("FROM answer_owner ORDER BY instance"))
        return names


class Gathering:
    """Collects an answer from the solutions of its chunks."""

    def __init__(self, snapshot: Snapshot, only_best: bool = False, margins: bool = False) -> None:
        self._snapshot, self._only_best, self._has_margins = snapshot, only_best, margins
        self._pending: list[tuple[Listing, Floats, Floats]] = []
        self._owners, self._variables, self._spilled = np.zeros(0, bool), 0, False

    def add(self, listing: Listing, solution: Solution) -> None:
        self._pending.append(
            (listing, solution.beliefs, solution.every_margin if self._has_margins else NO_FLOATS)
        )
        self._variables += len(listing)
        if sum(len(weights) for _, weights, _ in self._pending) > MAX_PENDING_CELLS:
            self._spill()

    def finish(self, exact: bool) -> Answer:
        snapshot, parts = self._snapshot, self._pending or [(NO_LISTING, NO_FLOATS, NO_FLOATS)]
        if not self._spilled:
            listings, *numbers = zip(*parts, strict=True)
            columns = zip(*(vars(listing).values() for listing in listings), strict=True)
            listing, (weights, margins) = Listing(*map(np.concatenate, columns)), map(np.concatenate, numbers)
            if len(listing) <= MAX_SMALL_OWNERS or len(distinct(listing.instance)) <= MAX_SMALL_OWNERS:
                rank, step = np.diff(listing.rank), np.diff(listing.step)
                cells: Ints | slice = slice(None)
                if ((rank < 0) | ((rank == 0) & (step < 0))).any():
                    order = np.lexsort((listing.step, listing.rank))
                    sizes = snapshot.catalog.attribute_states[listing.attribute]
                    listing, cells = listing[order], ranges(offsets(sizes)[order], sizes[order])
                shown = margins[cells] if self._has_margins else None
                return Answer(Names.of(snapshot, listing), weights[cells], exact, self._only_best, shown)
        self._spill()
        snapshot.database.run("answer/keep_owners", wanted={"instance": np.flatnonzero(self._owners)})
        return _LargeAnswer(snapshot, self._variables, exact, self._has_margins)

    def _spill(self) -> None:
        database, states = self._snapshot.database, self._snapshot.catalog.attribute_states
        if not self._spilled:
            _create(database, self._has_margins)
            self._spilled = True
        while self._pending:
            listing, weights, margins = self._pending.pop(0)
            missing = max(listing.instance.max(initial=0) + 1 - len(self._owners), 0)
            self._owners = np.pad(self._owners, (0, missing))
            self._owners[listing.instance] = True
            sizes = states[listing.attribute]
            probs = normalised(checked(weights, sizes, margins), sizes)
            _insert(database, states, listing, probs, margins, self._only_best)


def _create(database: Database, has_margins: bool) -> None:
    database.run("answer/cells")
    if has_margins:
        database.execute("ALTER TABLE answer_cell ADD margin DOUBLE")


def _insert(
    database: Database, states: Ints, listing: Listing, probs: Floats, margins: Floats, only_best: bool
) -> None:
    starts, every = offsets(states[listing.attribute]), max(MAX_PENDING_CELLS // int(states.max()), 1)
    for first in range(0, len(listing), every):
        some = listing[first : first + every]
        sizes = states[some.attribute]
        ours = slice(starts[first], starts[first] + sizes.sum())
        cells: dict[str, NDArray[Any]] = {
            "rank": some.rank.repeat(sizes),
            "step": some.step.astype(np.int32).repeat(sizes),
            "instance": some.instance.repeat(sizes),
            "outcome": ranges(offsets(states)[some.attribute], sizes).astype(np.int32),
            "probability": probs[ours],
            **({"margin": margins[ours]} if len(margins) else {}),
        }
        kept = cells["probability"] > 0.5 if only_best else slice(None)
        database.insert("answer_cell", **{name: column[kept] for name, column in cells.items()})


def _with_view(
    database: Database, names: Names, exact: bool, has_margins: bool, coded: bool = False
) -> Database:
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
        time = time + "::DATE" * ("H" not in clock.pattern)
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
