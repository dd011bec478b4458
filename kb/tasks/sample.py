"""`sample`: drawing random worlds."""

import numpy as np

from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError, warn
from prmkb.graph.network import NO_VARIABLES, Variables
from prmkb.inference.budget import bytes_text
from prmkb.results.listings import Listing
from prmkb.results.samples import Samples

BYTES_PER_STATE = 40


def sample(pipeline: Pipeline) -> Samples:
    """Return worlds drawn from P(all variables | evidence). Components are independent, so each chunk draws
    its own."""
    snapshot, query, steps = pipeline.snapshot, pipeline.query, pipeline.timeframe.last_step + 1
    needed = BYTES_PER_STATE * query.worlds * steps * int(snapshot.components[1].sum())
    limit = query.settings.budget.bytes
    if needed > limit:
        message = f"{query.worlds:,} worlds need {bytes_text(needed)} of memory"
        message += f", and the limit is {bytes_text(limit)}"
        raise PrmkbError(message, hint="draw fewer at a time, with different seeds.")
    pipeline.check()
    variables, states = NO_VARIABLES, []
    for listing, solution in pipeline.solutions():
        variables += Variables(listing.key, listing.attribute, listing.instance, listing.instance)
        states.append(solution.draws[:, listing.rank])
    order = np.lexsort((variables.variable, Listing.of(variables).rank))
    if not pipeline.totals.exact:
        warn("these worlds are approximate: they follow the posterior roughly, and are not independent")
    samples = Samples(snapshot, variables[order], np.hstack(states)[:, order].T, pipeline.totals.exact)
    if len(numeric := np.flatnonzero(snapshot.catalog.attribute_numeric[variables.attribute[order]])):
        from prmkb.tasks.numeric_targets import drawn

        samples.numbers = drawn(pipeline, variables.variable[order][numeric], samples.states[:, numeric].T).T
    samples.converged = pipeline.totals.converged
    return samples
