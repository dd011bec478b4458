"""The benchmarks, a module for each topic. Each yields rows and captions, and its docstring is its title."""

from collections.abc import Callable

from benchmarks.report import Rows
from benchmarks.setting import Setting
from benchmarks.suite import (
    acting,
    approximation,
    batches,
    changing,
    core,
    coverage,
    cut_sets,
    effects,
    experiments,
    flat,
    growth,
    hard,
    interactive,
    large_jobs,
    learning,
    patterns,
    populations,
    probabilistic_rules,
    raw_tables,
    real_meshes,
    rules,
    sensors,
    sequences,
    serving,
    switches,
    taming,
    temporal,
    upkeep,
    verbs,
)


def by_name(*benchmarks: Callable[[Setting], Rows]) -> dict[str, Callable[[Setting], Rows]]:
    return {benchmark.__name__.replace("_", "-"): benchmark for benchmark in benchmarks}


ON_NETWORKS = by_name(
    interactive.turns, flat.networks, flat.munin, batches.batch, batches.batch_memory, learning.em
)
ON_NETWORKS |= by_name(raw_tables.structure, acting.voi)
ON_PROBLEMS = by_name(hard.uai, approximation.margins)
ON_MESHES = by_name(rules.meshes, acting.repairs)
ON_TREES = by_name(rules.fault_trees, rules.rare_events, acting.explaining_faults, cut_sets.cut_sets)
ON_UTILITIES = by_name(
    real_meshes.availability, real_meshes.widest, real_meshes.graphillion, real_meshes.outages
)
ON_UTILITIES |= by_name(serving.clicks_water)
ON_FAULTS = by_name(real_meshes.rare_causes)
ON_DATA = by_name(effects.databases, effects.later_seasons, sensors.sensors)
HUGE = by_name(
    growth.million,
    growth.ten_million,
    growth.thirty_million,
    taming.taming_million,
    approximation.propagation,
    serving.clicks_million,
    serving.soak,
)
BENCHMARKS = {
    **by_name(core.peer, core.startup, core.engines, interactive.turns_at_scale, sequences.hmm),
    **by_name(patterns.sharing, patterns.mining, patterns.auto, experiments.paper),
    **by_name(temporal.ktbn, temporal.epidemic, temporal.stepping, taming.taming),
    **by_name(populations.pairs, populations.workshops, populations.contagion),
    **by_name(effects.effect_growth),
    **ON_DATA,
    **by_name(large_jobs.rows, large_jobs.releases),
    **by_name(growth.scale, growth.lookup, upkeep.updates),
    **by_name(raw_tables.flights, raw_tables.relational_arcs, raw_tables.draft_growth),
    **by_name(changing.swaps, changing.repaired_fleet, changing.feeders),
    **by_name(coverage.coverage),
    **by_name(rules.closure, rules.goals),
    **by_name(probabilistic_rules.problog_programs, probabilistic_rules.learning_rules),
    **by_name(probabilistic_rules.uncertain_table, probabilistic_rules.repeated_goals),
    **by_name(acting.explaining, acting.decide, verbs.verbs),
    **by_name(serving.api, serving.clicks, switches.switches),
    **ON_NETWORKS,
    **ON_PROBLEMS,
    **ON_MESHES,
    **ON_TREES,
    **ON_UTILITIES,
    **ON_FAULTS,
    **HUGE,
}
