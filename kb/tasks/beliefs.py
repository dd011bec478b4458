"""P(variable | evidence) for every variable of some components at one step, beside P(variable) before any."""

from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import (
    NO_BOOLS,
    NO_FLOATS,
    NO_INTS,
    Bools,
    Floats,
    Ints,
    among,
    distinct,
    offsets,
    owners,
    places,
    size_of,
)
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.engine.refusals import in_the_users_words
from prmkb.errors import TooWideError, ignoring_warnings
from prmkb.results.listings import ATTRIBUTE_BITS
from prmkb.store.cache import Cache
from prmkb.store.catalog.steps import STATIC, step_of
from prmkb.store.file.database import Database, quote, statement
from prmkb.store.lookups import located
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.marginals import gathered
from prmkb.temporal.periods import Period


def ranks_of(instance: Ints, attribute: Ints) -> Ints:
    """Return a number for each variable, which sorts by instance and then as its class lists it."""
    return instance << ATTRIBUTE_BITS | attribute


@frozen(eq=False)
class Distributions:
    probs: Floats
    """Those of each variable, end to end."""
    margins: Floats
    """One for each probability, or none."""
    exact: bool


UNKNOWN = Distributions(NO_FLOATS, NO_FLOATS, exact=True)


@dataclass(eq=False)
class Beliefs:
    """A *row* is a position among its variables, and a *cell* one among their states.

    The states of a numeric variable are the rows of its density.
    """

    components: Ints
    step: int
    rank: Ints
    bounds: Ints
    """The first cell of each row, and then the number of cells."""
    now: Distributions
    prior: Distributions
    """It is UNKNOWN if the network is too wide without its evidence."""
    first_state: Ints
    """By attribute: the state in which an instance of a temporal model usually begins, or -1."""
    stored: Bools
    supposed: Bools
    forced: Bools
    """These mark the rows with a stored finding, with a finding of this call, and with an action."""

    @cached_property
    def instance(self) -> Ints:
        return self.rank >> ATTRIBUTE_BITS

    @cached_property
    def attribute(self) -> Ints:
        return self.rank & (1 << ATTRIBUTE_BITS) - 1

    @property
    def is_known(self) -> Bools:
        return self.stored | self.supposed | self.forced

    @property
    def exact(self) -> bool:
        return self.now.exact and self.prior.exact

    @property
    def nbytes(self) -> int:
        return size_of(self, self.now, self.prior)

    @cached_property
    def before(self) -> Floats:
        """The prior probabilities or, where those are unknown, equal ones."""
        sizes = np.diff(self.bounds)
        return (1 / sizes).repeat(sizes) if self.prior is UNKNOWN else self.prior.probs

    def best_cells(self, values: Floats) -> Ints:
        """Return the first cell of each row at which some values are greatest."""
        if not len(values):
            return NO_INTS
        row = owners(np.diff(self.bounds))
        cells = np.flatnonzero(values == np.maximum.reduceat(values, self.bounds[:-1])[row])
        return cells[row[cells].searchsorted(np.arange(len(self.rank)))]

    @cached_property
    def usual_cells(self) -> Ints:
        """For each row, the state in which it usually begins or, if there is none, its likeliest before."""
        first = self.first_state[self.attribute]
        return np.where(first < 0, self.best_cells(self.before), self.bounds[:-1] + first)

    def rows_of(self, instance: int) -> range:
        first, end = self.instance.searchsorted([instance, instance + 1])
        return range(first, end)


def beliefs_in(snapshot: Snapshot, query: Query, components: Ints, step: int) -> Beliefs:
    """Answer for some sorted components under the findings and actions of a query."""
    if not (places(snapshot.components[0], components) >= 0).any():  # they have no variables
        first_state = np.full(len(snapshot.catalog.attribute_name), -1)
        nothing = {"stored": NO_BOOLS, "supposed": NO_BOOLS, "forced": NO_BOOLS}
        return Beliefs(components, step, NO_INTS, offsets(NO_INTS), UNKNOWN, UNKNOWN, first_state, **nothing)
    period = replace(query.period, at=step) if snapshot.catalog.temporal else Period()
    query = replace(query, targets=(), outputs="marginals", within=components, period=period)
    pipeline = Pipeline(snapshot, query)
    rank, now = _solved(pipeline)
    has_actions = snapshot.head.has_actions  # which are written as findings are
    key = ("prior", components.tobytes(), step, query.settings.approximate, has_actions)
    prior = snapshot.cached(key, lambda: _prior(snapshot, query), size_of, needs_findings=has_actions)

    def marked(keys: Ints) -> Bools:
        variables = located(snapshot, keys[np.isin(step_of(keys), [STATIC, step])])
        return among(rank, ranks_of(variables.instance, variables.attribute))

    interventions = pipeline.interventions
    stored = among(rank, _observed(snapshot, components, step)) if step <= pipeline.timeframe.until else False
    ignored = marked(interventions.ignored)
    return Beliefs(
        components=components,
        step=step,
        rank=rank,
        bounds=offsets(snapshot.catalog.attribute_states[rank & (1 << ATTRIBUTE_BITS) - 1]),
        now=now,
        prior=prior,
        first_state=snapshot.cached("first states", lambda: _first_states(snapshot)),
        stored=stored & ~ignored,
        supposed=marked(np.append(interventions.given.variable, interventions.then.variable)) & ~ignored,
        forced=marked(
            np.append(interventions.forced.variable, snapshot.actions(range(step, step + 1)).variable)
        ),
    )


def _solved(pipeline: Pipeline) -> tuple[Ints, Distributions]:
    with ignoring_warnings("no target exists"):
        answer = gathered(pipeline, summarises=False).answer
    listing = answer.names.listing
    margins = answer.margins if answer.has_margins and not answer.exact else NO_FLOATS
    return ranks_of(listing.instance, listing.attribute), Distributions(answer.probs, margins, answer.exact)


def _prior(snapshot: Snapshot, query: Query) -> Distributions:
    """Answer on a connection that sees no evidence, so that every way of sharing work applies."""
    ((base,),) = snapshot.database.execute("SELECT current_database()")
    query = replace(query, given=(), do=(), then=(), ignore=())
    with Database(snapshot.database.runtime) as database:
        database.execute(statement("page/without_evidence").format(base=quote(base)))
        blank = Snapshot(lambda: database, Cache(), snapshot.catalog)
        blank.cached("components", lambda: snapshot.components)
        try:
            with in_the_users_words(blank, query):
                return _solved(Pipeline(blank, query))[1]
        except TooWideError:
            return UNKNOWN


def _first_states(snapshot: Snapshot) -> Ints:
    states = np.full(len(snapshot.catalog.attribute_name), -1)
    if snapshot.catalog.temporal:
        attribute, state = snapshot.database.columns("page/first_states").values()
        states[attribute] = state
    return states


def _observed(snapshot: Snapshot, components: Ints, step: int) -> Ints:
    def read() -> Ints:
        rows = snapshot.database.columns("page/observed", scope={"component": components}, step=step)
        return distinct(ranks_of(**rows))

    key = ("observed", components.tobytes(), step)
    return snapshot.cached(key, read, lambda ranks: ranks.nbytes, needs_findings=True)
