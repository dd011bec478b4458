"""`plot`: which picture the targets and the options ask for."""

from collections.abc import Sequence
from dataclasses import replace

from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError
from prmkb.plotting.class_diagram import class_diagram
from prmkb.plotting.courses import courses
from prmkb.plotting.neighbourhood import neighbourhood
from prmkb.plotting.pattern_graphs import pattern_diagram
from prmkb.results.picture import Picture
from prmkb.results.posteriors import Marginals
from prmkb.store.catalog.steps import FOREVER
from prmkb.tasks.marginals import gathered


def plot(pipeline: Pipeline, targets: Sequence[str], patterns: bool) -> Picture:
    def answer(names: Sequence[str]) -> Marginals:
        return gathered(Pipeline(snapshot, replace(pipeline.query, targets=names, outputs="marginals")))

    snapshot = pipeline.snapshot
    steps, until = (
        pipeline.query.period.resolve(snapshot, pipeline.given)
        if snapshot.catalog.temporal
        else (range(1), FOREVER)
    )
    if len(steps) > 1 and targets and not patterns:
        return courses(pipeline, answer, targets, steps, until)
    flat = snapshot.database.execute("FROM instance WHERE naming IN ('plain', 'lifted') LIMIT 1")
    if (targets or flat) and len(steps) == 1 and not patterns:
        return neighbourhood(pipeline, answer, targets, steps, until)
    if patterns and (targets or len(pipeline.given) or pipeline.query.period.at is not None):
        raise PrmkbError("--patterns takes no target, --given or --at", hint="draw those in another picture.")
    if len(pipeline.given) or pipeline.query.period.at is not None:
        raise PrmkbError("--given and --at need a target", hint="name the variables to draw.")
    return pattern_diagram(snapshot.database) if patterns else class_diagram(snapshot)
