"""`query --joint`: one table over several targets."""

import math

from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError
from prmkb.results.posteriors import Joint
from prmkb.store.catalog.names import variable_names

MAX_CELLS = 1 << 22


def check_size(pipeline: Pipeline) -> None:
    """Refuse targets that stand for no variable, or for too many joint states."""
    variables, _ = pipeline.listed
    if (
        len(variables) > 60
        or math.prod(pipeline.snapshot.catalog.attribute_states[variables.attribute].tolist()) > MAX_CELLS
    ):
        message = f"the joint table of {len(variables):,} variables has over {MAX_CELLS:,} cells"
        raise PrmkbError(message, hint="name fewer targets, or leave out --joint to get their marginals.")
    if not len(variables):
        raise PrmkbError("the targets stand for no variable", hint="load some instances first.")


def joint(pipeline: Pipeline) -> Joint:
    """Return P(targets | evidence). The other components are solved too if P(evidence) is wanted."""
    check_size(pipeline)
    pipeline.check()
    snapshot, (variables, keys) = pipeline.snapshot, pipeline.listed
    subproblem, log_scale = pipeline.subproblems.tied()
    solution = pipeline.prepare(subproblem).run()
    solution.log_z += log_scale
    probs = pipeline.note(solution).beliefs.reshape(snapshot.catalog.attribute_states[variables.attribute])
    pipeline.weigh_the_rest()
    labels = tuple(snapshot.catalog.type_of(attribute).labels for attribute in variables.attribute)
    names = tuple(variable_names(snapshot.database, keys))
    log_evidence = pipeline.log_evidence if pipeline.query.need_log_z else None
    margins = solution.every_margin.reshape(probs.shape) if pipeline.query.is_inexact else None
    return Joint(
        names,
        labels,
        probs / probs.sum(),
        log_evidence,
        pipeline.totals.exact,
        margins,
        pipeline.totals.converged,
    )
