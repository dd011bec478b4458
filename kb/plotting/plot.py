"""`plot`: which picture the targets and the options ask for."""

from collections.abc import Sequence
from dataclasses import replace

from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError
from prmkb.plotting.class_diagram import class_diagram
from prmkb.plotting.courses import courses
from prmkb.plotting.effect_curves import effect_curves
from prmkb.plotting.neighbourhood import neighbourhood
from prmkb.plotting.pattern_graphs import pattern_diagram
from prmkb.results.picture import Picture
from prmkb.results.posteriors import Marginals
from prmkb.store.catalog.steps import FOREVER
from prmkb.tasks.marginals import gathered


def plot(pipeline: Pipeline, targets: Sequence[str], patterns: bool, effects: bool = False) -> Picture:
    if effects:
        if patterns or len(pipeline.given):
            raise PrmkbError(
                "--effects takes no --patterns or --given", hint="draw those in another picture."
            )
        return effect_curves(pipeline, targets)
    snapshot, period = pipeline.snapshot, pipeline.query.period
    steps, until = range(1), FOREVER
    if snapshot.catalog.temporal:
        steps, until = period.resolve(snapshot, pipeline.given)
    is_about_states = len(pipeline.given) > 0 or period.at is not None

    def answer(names: Sequence[str]) -> Marginals:
        return gathered(Pipeline(snapshot, replace(pipeline.query, targets=names, outputs="marginals")))

    if patterns:
        if targets or is_about_states:
            hint = "draw those in another picture."
            raise PrmkbError("--patterns takes no target, --given or --at", hint=hint)
        return pattern_diagram(snapshot.database)
    if targets and len(steps) > 1:
        return courses(pipeline, answer, targets, steps, until)
    is_flat = bool(snapshot.database.execute("FROM instance WHERE naming IN ('plain', 'lifted') LIMIT 1"))
    is_flat |= bool(snapshot.catalog.subclasses) and snapshot.catalog.atom_classes.issuperset(
        snapshot.catalog.subclasses
    )
    if (targets or is_flat) and len(steps) == 1:
        return neighbourhood(pipeline, answer, targets, steps, until)
    if is_about_states:
        raise PrmkbError("--given and --at need a target", hint="name the variables to draw.")
    return class_diagram(snapshot)
