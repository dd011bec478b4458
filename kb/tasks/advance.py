"""`advance`: store forward messages, so that later questions compute only the new steps."""

from prmkb.base.arrays import NO_INTS, among
from prmkb.engine.horizon import Horizon
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.plan import Plan
from prmkb.errors import PrmkbError
from prmkb.results.summaries import Advanced
from prmkb.store.catalog import steps
from prmkb.store.file.database import Database
from prmkb.temporal import checkpoints
from prmkb.temporal.driver import Request
from prmkb.temporal.messages import Message
from prmkb.temporal.plates.plate_filter import PlateFilter
from prmkb.temporal.taming import Fitness
from prmkb.temporal.timeline import Timeline


def advance(pipeline: Pipeline, every: int | None) -> Advanced:
    """Keep a message at each multiple of the spacing, at the last step, and at the one that answers it."""
    snapshot, horizon, settings = pipeline.snapshot, pipeline.timeframe, pipeline.settings
    assert isinstance(horizon, Horizon)
    if every is not None and every < 1:
        raise PrmkbError(f"--every must be at least 1, and is {every}")
    database = snapshot.database
    tame = pipeline.query.period.tame or checkpoints.EXACT
    last = horizon.steps[-1]
    pipeline.checker.until = last
    pipeline.check()
    spacing, respaced = _spacing(database, every)
    request = Request(
        NO_INTS, NO_INTS, steps.STATIC, None, {*range(spacing, last, spacing), max(last - 1, 0), last}
    )
    chunks = snapshot.chunks(1 << 62 if tame else 4 * settings.budget.chunk_variables)
    chunks = [chunk[~among(chunk, pipeline.checker.left_out)] for chunk in chunks]
    subproblems = (horizon.subproblem(components, request, NO_INTS, settings) for components in chunks)
    computed, fitness = 0, None
    by_start = (
        (min((dynamic.start for dynamic in each.networks), default=last), each) for each in subproblems
    )
    for first, (messages, found) in pipeline.in_workers(_forward, by_start):
        computed, fitness = max(computed, last - first), found or fitness
        for step, message in messages.items():
            checkpoints.write(database, step, tame, message)
    checkpoints.thin(database, tame, spacing, 0 if respaced else max(last - computed - 1, 0), last)
    ((groups, stored),) = database.run("time/advanced", step=last, tame=tame)
    return Advanced(snapshot.clock.shown(last), groups, computed, stored, not tame, *fitness or ())


def _forward(plan: Plan) -> tuple[dict[int, Message], Fitness | None]:
    messages, timeline = plan.run().messages, plan.compiled
    assert isinstance(timeline, Timeline)
    tamings = [
        chosen.taming for _, chosen in timeline.filters if isinstance(chosen, PlateFilter) and chosen.taming
    ]
    return messages, tamings[-1].fitness if tamings else None


def _spacing(database: Database, every: int | None) -> tuple[int, bool]:
    """Return the spacing of checkpoints, which is remembered, and whether it changes now."""
    ((stored,),) = database.execute("SELECT coalesce(spacing, $usual) FROM prmkb", usual=checkpoints.SPACING)
    if every is None or every == stored:
        return stored, False
    database.execute("UPDATE prmkb SET spacing = $every", every=every)
    if every % stored:  # the checkpoints in between are missing, so start again
        for part in steps.partitions(database):
            database.clear(steps.table("message", part), steps.table("shape", part))
    return every, True
