"""`fit`: the posterior mean of each table under a Dirichlet prior, or EM towards it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Floats, Ints, distinct, ranges
from prmkb.base.frozen import frozen
from prmkb.engine.executors import Executor
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError
from prmkb.graph.unlearned import still_to_be_learned
from prmkb.inference.cost import Cost, TooWide
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Refused
from prmkb.learning.case_table import CaseTable
from prmkb.learning.data import Data, KeptData, TabledWorlds, World, stored_worlds
from prmkb.learning.em import EM, Learned
from prmkb.learning.estimates import Estimator
from prmkb.learning.normaliser import Normaliser
from prmkb.learning.parameters import Parameters
from prmkb.learning.selection import Selection
from prmkb.loading.grounding import renew_own_tables
from prmkb.loading.instance_tables import give_own_tables
from prmkb.results.summaries import Fitted
from prmkb.store.cache import Cache
from prmkb.store.cases.long_tables import Sequences
from prmkb.store.catalog import stored_arcs
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database
from prmkb.store.snapshot import Snapshot

if TYPE_CHECKING:
    from prmkb.learning.densities.learner import DensityLearner
    from prmkb.learning.effects.learner import EffectLearner

MAX_UNSEEN_LISTED = 100


@frozen
class Learning:
    """The options of `fit` that are not about inference."""

    prior: float | None = None
    """Without one, the `?` tables lean on fewer parents."""
    only: Sequence[str] = ()
    iterations: int = 200
    restarts: int = 1
    seed: int = 0
    trust: float = 0.0
    add: bool = False

    def __post_init__(self) -> None:
        for name, least in (("prior", 0), ("trust", 0), ("iterations", 0), ("restarts", 1), ("seed", 0)):
            value, whole = getattr(self, name), name not in ("prior", "trust")
            if name == "prior" and value is None:
                continue
            if not isinstance(value, Integral if whole else Real) or not least <= float(value) < math.inf:
                raise PrmkbError(
                    f"--{name} must be a {'whole ' if whole else ''}number from {least}, and is {value!r}"
                )

    def query(self, query: Query) -> Query:
        """Return what an E-step asks of the pipeline."""
        return replace(
            query, outputs="none", need_log_z=True, gradients=True, runs=min(self.iterations + 1, 10)
        )

    def remember(self, database: Database) -> None:
        """Store the options with which `evaluate` learns again."""
        names = ("prior", "iterations", "restarts", "seed", "trust")
        stored_arcs.set_option(database, "fit", {name: getattr(self, name) for name in names})


def fit(
    snapshot: Snapshot,
    query: Query,
    tables: Sequence[CaseTable],
    options: Learning,
    long: Sequence[Sequences] = (),
) -> Fitted:
    """Learn the tables and store them, from `tables` of cases and `long` ones, or else the stored evidence.

    Complete data is counted, and other data takes EM. With `iterations` zero, only plan: the result has the
    cost of one iteration.
    """
    database, catalog = snapshot.database, snapshot.catalog
    if options.add and catalog.attribute_undirected.any():
        hint = "the weights depend on all the data together: run `fit` on all of it."
        raise PrmkbError("--add does not go with undirected factors", hint=hint)
    if options.prior is None and not options.add:
        _refuse_shares(tables)
    if catalog.has_numeric:
        _refuse_with_densities(catalog, options, has_tables=bool(tables))
        catalog = replace(catalog, weighs_measurements=False)
        snapshot = Snapshot(lambda: database, Cache(), catalog, snapshot.clock)
    if not catalog.has_per:
        fitted = _fit(Pipeline(snapshot, query), tables, long, options)
        if catalog.has_fixed_inputs:
            renew_own_tables(database, catalog)
        return fitted
    # To be counted apart, every instance needs a table of its own. The cached networks have other tables.
    pipeline = Pipeline(Snapshot(lambda: database, Cache(), catalog, snapshot.clock), query)
    give_own_tables(database, catalog, every=True)
    fitted = _fit(pipeline, tables, long, options)
    renew_own_tables(database, catalog)
    return fitted


def _refuse_with_densities(catalog: Catalog, options: Learning, has_tables: bool) -> None:
    if options.add:
        hint = "their counts are not kept: run `fit` on all the data."
        raise PrmkbError("--add does not go with normal and poisson attributes", hint=hint)
    if has_tables and catalog.attribute_undirected.any():
        message = "a model with both factors and numeric attributes is not learned from a table of cases"
        raise PrmkbError(message, hint="load the cases as instances, and fit to the stored evidence.")


def _refuse_shares(tables: Sequence[CaseTable]) -> None:
    """Refuse weights that sum to one. They would be a single case, which the default prior outweighs."""
    if sum(map(len, tables)) > 1 and math.isclose(sum(table.total for table in tables), 1, rel_tol=0.02):
        raise PrmkbError(
            "the weights add up to one, so all the rows would count as a single case",
            tables[0].cases.place(0),
            "multiply them by the number of cases; or give --prior 0 to take the shares as they are.",
        )


def _fit(
    pipeline: Pipeline, tables: Sequence[CaseTable], long: Sequence[Sequences], options: Learning
) -> Fitted:
    def worlds() -> Iterator[World]:
        if not tables and not long:
            yield from stored_worlds(pipeline)
        for sequences in long:
            from prmkb.learning.sequence_worlds import worlds_of

            yield from worlds_of(pipeline, sequences)

    densities = None
    if pipeline.snapshot.catalog.has_numeric:
        from prmkb.learning.densities.learner import DensityLearner
        from prmkb.learning.densities.measured_worlds import measured_worlds

        densities = DensityLearner(pipeline.snapshot)
        data = KeptData(pipeline, [], partial(measured_worlds, pipeline, densities, tables, long))
    else:
        data = KeptData(pipeline, [TabledWorlds(pipeline, table) for table in tables if len(table)], worlds)
    budget, used, complete, widest = pipeline.settings.budget, NO_INTS, True, Cost()
    with progress.holding("Fitting: planning", 0, 1):
        for part in data:
            widest += Cost() if tables else part.outline().cost
            used = distinct(np.append(used, part.definitions))
            complete = complete and part.complete
    if not len(used):
        raise PrmkbError(
            "there is nothing to learn from", hint="observe some findings, or give a table of cases."
        )
    selection = Selection(pipeline.snapshot, options.only, used)
    if pipeline.snapshot.catalog.aggregated:
        from prmkb.learning.effects.own_findings import refuse_own_findings

        refuse_own_findings(pipeline.snapshot, distinct(np.append(selection.ties, selection.densities)))
    undirected = bool(pipeline.snapshot.catalog.attribute_undirected.any())
    complete = complete and not selection.has_noisy and not undirected
    exact = complete or all(part.outline().exact for part in data)
    if selection.lacking and not complete:
        raise still_to_be_learned(selection.lacking, "name it with --only too, or write its numbers.")
    method = "counting" if complete else "em"
    iterations, seconds = _affordable(
        data, options.iterations, 1 if complete else options.restarts, pipeline.query.settings
    )
    if not iterations:
        return Fitted(
            selection.names, selection.kept, method, 0, False, None, [], 0, [], seconds, exact=exact
        )

    parameters = Parameters(pipeline.snapshot, selection, budget)
    estimator = Estimator(parameters, options.prior, options.trust, options.add, zeros=not complete)
    effects = _effect_learner(pipeline, parameters, tables, options)
    if densities:
        densities.choose(selection, estimator.prior)
    if complete:
        learned = _count(estimator, data, effects, densities)
    else:
        executor = Executor() if tables else Executor.within(budget, widest)
        weights = (
            Normaliser(pipeline, parameters, data, estimator.prior, options.trust) if undirected else None
        )
        exact = exact and (not weights or weights.exact)
        learned = EM(estimator, data, executor, iterations, weights, effects, densities).best(
            options.restarts, options.seed
        )
    skipped = _store(estimator, learned, effects)
    if densities:
        densities.store()
    unseen = _unseen_rows(estimator, learned.totals, skipped)
    shrunk = zip(selection.ties.tolist(), learned.estimate.concentrations.tolist(), strict=True)
    return Fitted(
        tables=selection.names,
        kept=selection.kept,
        method=method,
        iterations=max(len(learned.objectives) - 1, 1),
        converged=learned.converged,
        log_likelihood=None if selection.lacking else learned.log_likelihood,
        log_likelihoods=[] if selection.lacking else learned.objectives,
        unseen=len(unseen),
        unseen_rows=[parameters.describe(row) for row in unseen[:MAX_UNSEEN_LISTED].tolist()],
        seconds=seconds,
        exact=exact,
        shrinkage={selection.name(tie): cases for tie, cases in shrunk if cases},
    )


def _store(estimator: Estimator, learned: Learned, effects: "EffectLearner | None") -> Ints:
    """Store the tables and the effects. Return the blocks that have no data, or that follow from effects."""
    parameters, selection = estimator.parameters, estimator.parameters.selection
    empty = estimator.without_data(learned.totals)
    derived = np.flatnonzero(effects.blocks()) if effects else NO_INTS
    selection.keep(np.setdiff1d(empty, derived))
    parameters.store(learned.estimate.probs, learned.totals, skipped=empty)
    if effects:
        effects.store()
        selection.kept = {name: why for name, why in selection.kept.items() if name not in effects.names()}
    return np.union1d(empty, derived)


def _unseen_rows(estimator: Estimator, totals: Floats, skipped: Ints) -> Ints:
    """Return the rows of which the data says nothing, outside some blocks."""
    parameters, is_unseen = estimator.parameters, estimator.unseen(totals)
    is_unseen[ranges(parameters.starts[skipped], np.diff(parameters.starts)[skipped])] = False
    return distinct(parameters.row[np.flatnonzero(is_unseen)])


def _effect_learner(
    pipeline: Pipeline, parameters: Parameters, tables: Sequence[CaseTable], options: Learning
) -> "EffectLearner | None":
    if not pipeline.snapshot.catalog.has_additive:
        return None
    from prmkb.engine.supposed_numbers import refuse_columns
    from prmkb.learning.effects.learner import EffectLearner

    if not (effects := EffectLearner(pipeline.snapshot, parameters, is_penalised=options.prior != 0)):
        return None
    if options.add:
        hint = "effects depend on all the data together: run `fit` on all of it, or use --only."
        raise PrmkbError("--add does not go with logistic and ordinal attributes", hint=hint)
    for table in tables:
        refuse_columns(pipeline.snapshot, table.keys)
    return effects


def _affordable(
    data: Iterable[Data], iterations: int, restarts: int, settings: Settings
) -> tuple[int, float | None]:
    """Return how many iterations from each start fit the time limit, and the seconds of one.

    The seconds are None if there is no limit and they were not asked for.
    """
    limit = settings.budget.seconds
    if iterations and limit is None:
        return iterations, None
    each = sum((part.outline().cost for part in data), Cost())
    if iterations and limit is not None:
        if 2 * restarts * each.seconds > limit and not settings.approximate:
            raise Refused(TooWide(each.times(2 * restarts)))
        iterations = min(iterations, max(int(limit / each.seconds / restarts) - 1, 1))
    return iterations, float(f"{each.seconds:.3g}")


def _count(
    estimator: Estimator,
    data: Iterable[Data],
    effects: "EffectLearner | None",
    densities: "DensityLearner | None",
) -> Learned:
    parameters = estimator.parameters
    counts = np.zeros(len(parameters.probs))
    with progress.holding("Fitting: counting", 0, 1):
        by_row = effects.no_counts() if effects else []
        for part in data:
            counts += parameters.tied(part.tables, met := part.count())
            if effects:
                effects.add(by_row, part.tables, met)
        if effects:
            effects.maximise(by_row, is_last=True)
        if densities:
            densities.current = densities.maximised()
        totals = estimator.totals(counts)
        estimate = estimator.leaned(estimator.estimate(totals, estimator.fallback), totals)

        def cells(part: Data) -> Floats:
            found = parameters.within(part.tables, estimate.probs)
            return effects.within(part.tables, found) if effects else found

        total = math.fsum(part.log_likelihood(cells(part)) for part in data)
    return Learned(estimate, totals, total, [total], converged=True)
