"""`explain`: plan a query, and say what it would do and cost."""

from collections import Counter

import numpy as np

from prmkb.base.arrays import distinct
from prmkb.engine.pipeline import Pipeline
from prmkb.inference.cost import Cost, Stage
from prmkb.inference.subproblem import Compiled, Outline
from prmkb.results.summaries import Explanation, TimeExplanation
from prmkb.store.file.database import statement
from prmkb.tasks.joint import check_size

_SQL_ENGINE = ["infer/engine", "infer/forward", "infer/backward"]
_MINING = ["mine/boundary_graph", "mine/embeddings", "mine/extensions"]


def explain(pipeline: Pipeline, sql: bool) -> Explanation:
    time = TimeExplanation({}, 0, 0, 0, 0, 0) if pipeline.timeframe.is_temporal else None
    starts: list[int] = []
    if pipeline.query.outputs == "joint":
        check_size(pipeline)
    pipeline.check(takes_numbers=pipeline.query.outputs != "joint")
    outline, generated = _outline_of_rows(pipeline)
    by_rows = outline.parts
    outline.add(
        pipeline.outline(lambda compiled: _add_time(time, starts, pipeline, compiled) if time else None)
    )
    stages = sorted(outline.stages, key=lambda stage: stage.stage == "rounds")
    method, reason = _method(pipeline, outline)
    if time:
        time.first_step = min(starts, default=0)
    names = ["infer/rows", "infer/routed_arcs", "infer/findings"] if by_rows else []
    if outline.parts > by_rows or not by_rows:
        names += _statements(time, method, stages)
    elif stages and stages[-1].engine == "sql":
        names += _SQL_ENGINE
    statements = {f"{name}.sql": statement(name) for name in names} | generated
    return Explanation(
        method=method,
        reason=reason,
        engine=stages[-1].engine if stages else pipeline.settings.engine.replace("auto", "numpy"),
        exact=outline.exact,
        variables=sum(stage.variables for stage in stages),
        parts=outline.parts,
        rounds=outline.rounds,
        largest_table=int(outline.cost.largest),
        forward_operations=sum(stage.forward_operations for stage in stages),
        backward_operations=sum(stage.backward_operations for stage in stages),
        memory_bytes=int(outline.cost.bytes),
        seconds=float(f"{outline.cost.seconds:.3g}"),
        stages=stages,
        time=time,
        statements=statements if sql else {},
    )


def _outline_of_rows(pipeline: Pipeline) -> tuple[Outline, dict[str, str]]:
    """Plan the chunks that are read as rows. Also return the SQL that is generated for them, by a title."""
    outline, titles = Outline(), dict[str, str]()
    for listing, plan in pipeline.row_plans():
        outline.add(Outline(Cost(listing.seconds), stages=[each.stage for each in listing.computed]))
        outline.add(plan.counted().outline())
        for each in listing.computed:
            if each.statement:
                titles.setdefault(each.statement, f"product {len(titles) + 1}: {each.name}")
        for mixtures in listing.mixtures:
            titles[mixtures.statement()] = f"answer/mix.sql for {mixtures.cells} cells"
    return outline, {title: text for text, title in titles.items()}


def _statements(time: TimeExplanation | None, method: str, stages: list[Stage]) -> list[str]:
    """Name the SQL files that the query would run."""
    if time:
        names = ["time/latest", "time/template", "time/findings"]
        if time.populations:
            names.append("time/tally")
    else:
        names = ["infer/variables", "infer/all_arcs", "infer/findings"]
    if method == "pd":
        names += _MINING
    if any(stage.engine == "sql" for stage in stages):
        names += _SQL_ENGINE
    return names


def _method(pipeline: Pipeline, outline: Outline) -> tuple[str, str]:
    asked, stages = pipeline.settings.method, [stage.stage for stage in outline.stages]
    shared = [name for name in ("classes", "patterns") if name in stages]
    if pipeline.timeframe.is_temporal:
        return "ldjt", "the model is temporal"
    if not stages:
        return "ve", "there is nothing to compute"
    if "sparse tables" in stages:
        return (
            "sparse",
            "few worlds have nearly all the weight, and what the others could change is proved small",
        )
    if "cause search" in stages:
        return "search", "few sets of causes explain the findings, and the others weigh little"
    if "decision diagram" in stages and outline.exact:
        return "bdd", "the tables are mostly logic, and a decision diagram costs less than elimination"
    if "rounds" not in stages:
        return "bp", "no exact plan fits"
    if asked == "auto" and ("counting" in stages or "parfactors" in stages):
        return "lve", "populations are summed out by their histograms"
    if asked != "auto":
        return asked, "it was asked for"
    if shared:
        return (
            "pd" if "patterns" in shared else "sve",
            f"sharing over {' and '.join(shared)} saves more than it costs to find",
        )
    return "ve", "too little work repeats for sharing to pay"


def _add_time(time: TimeExplanation, starts: list[int], pipeline: Pipeline, compiled: Compiled) -> None:
    for _, chosen in getattr(compiled, "filters", ()):
        template, end = chosen.dynamic.template, chosen.request.end
        counts = np.bincount(template.network.variables.attribute[template.interface])
        added = {
            pipeline.snapshot.catalog.subject(k): int(counts[k]) for k in np.flatnonzero(counts).tolist()
        }
        time.interface = dict(Counter(time.interface) + Counter(added))
        time.groups += chosen.groups
        for names, sizes in getattr(chosen, "counted", {}).items():
            time.counted[names] = sorted([*time.counted.get(names, []), *sizes], reverse=True)
        time.populations += len(distinct(template.network.variables.instance[template.stands_in]))
        time.step_operations += sum(stage.forward_operations for stage in chosen.outline.stages) // max(
            end - chosen.dynamic.start, 1
        )
        time.last_step = max(time.last_step, end)
        starts.append(chosen.dynamic.start + 1)
