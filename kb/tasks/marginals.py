"""`query`: the posterior of each target."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import starmap

from prmkb.engine.open_plans import OpenTargets, note_cost
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.errors import warn
from prmkb.results.answers import Answer
from prmkb.results.gathering import Gathering
from prmkb.results.posteriors import Marginals
from prmkb.store.snapshot import Snapshot


def marginals(snapshot: Snapshot, query: Query, key: Hashable) -> Marginals:
    """Answer a `query`. One that is asked again and again is answered from open plans, which are kept under
    `key`."""
    if not query.targets and snapshot.catalog.has_queries:
        asked = snapshot.cached("queries", lambda: snapshot.database.run("rules/queried_atoms"))
        query = replace(query, targets=[name for (name,) in asked])
    # An open plan has the tables of the stored numbers, which a finding may change, and answers with states.
    catalog = snapshot.catalog
    if query.acts or catalog.attribute_decision.any() or catalog.reads_numbers or catalog.has_numeric:
        return gathered(Pipeline(snapshot, query))
    calls = snapshot.cached(("calls", key), lambda: [0], needs_findings=True)
    calls[0] += 1
    # Looking for open plans takes time too, so where there are none it is done ever more rarely.
    opened = snapshot.cache.get(key)
    if opened.has_expired if opened else calls[0].bit_count() == 1:
        snapshot.cache.drop(key)
        opened = OpenTargets.of(snapshot, query)
    if opened:
        snapshot.cache.put(key, opened, opened.nbytes, needs_findings=True)
        if found := opened.solve(query.given, snapshot):
            return Marginals(Answer(opened.names, found[0]), found[1])
    pipeline = Pipeline(snapshot, query)
    result = gathered(pipeline)
    if not pipeline.timeframe.is_temporal:
        components = snapshot.components[0] if query.needs_all_evidence else pipeline.timeframe.components
        note_cost(snapshot, components, pipeline.totals.seconds)
    return result


def gathered(pipeline: Pipeline, summarises: bool = True) -> Marginals:
    """Return P(target | evidence) for each target, gathered from the pipeline a chunk at a time.

    Unless it `summarises` them, numeric variables have the rows of their densities as states.
    """
    pipeline.check(takes_numbers=True)
    gathering = Gathering(pipeline.snapshot, margins=pipeline.query.is_inexact)
    query = pipeline.query
    totals = pipeline.totals
    for rows, solution in pipeline.row_solutions():
        gathering.add_rows(rows.grounded, rows.mixtures, solution)
    solutions, numeric = pipeline.solutions(), None
    if summarises and pipeline.snapshot.catalog.has_numeric:
        from prmkb.tasks.numeric_targets import NumericTargets

        numeric = NumericTargets(pipeline)
        solutions = starmap(numeric.take, solutions)
    for listing, solution in solutions:
        gathering.add(listing, solution)
    answer, numbers = gathering.finish(totals.exact), numeric.finish() if numeric else None
    if pipeline.timeframe.is_temporal and not answer.variables and not numbers:
        warn(
            "no target exists at the steps that were asked for",
            hint="choose a step of their lives with --at.",
        )
    log_evidence = pipeline.log_evidence if query.needs_all_evidence else None
    are_proved = bool(query.period.tame) and not query.settings.approximate
    result = Marginals(answer, log_evidence, totals.converged or are_proved, totals.iterations)
    is_bounded = totals.proved and not pipeline.timeframe.is_temporal and result.widest_margin > 0
    result.margins_are_proved = are_proved or is_bounded
    result.numeric = numbers
    result.is_tamed = bool(query.period.tame)
    return result
