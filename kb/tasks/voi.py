"""`voi`: what it is worth to observe each candidate, in bits about a target or in expected utility."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Floats,
    Ints,
    distinct,
    float_totals,
    offsets,
    owners,
    pack_pairs,
    ranges,
    run_starts,
    unpack_pairs,
)
from prmkb.causal.interventions import Scenario
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError
from prmkb.graph import editing
from prmkb.graph.factors import normalised
from prmkb.graph.network import NO_VARIABLES, GroundNetwork, Variables
from prmkb.inference import cost
from prmkb.inference.budget import EXACT_SECONDS
from prmkb.inference.cost import Cost
from prmkb.results.listings import names_of
from prmkb.results.rankings import Observations
from prmkb.store.catalog.steps import step_of
from prmkb.tasks.goals import named

if TYPE_CHECKING:
    from prmkb.tasks.numeric_outcomes import Outcomes

MAX_COPIED_VARIABLES = 50_000
ROUNDING = 1e-12
FINE, COARSE = 0.02, 0.1
"""A number is seen within so many standard deviations: for bits, and for a gain, which costs more."""


def information(pipeline: Pipeline, among: Sequence[str]) -> Observations:
    """Return the mutual information of the target T with each candidate X, in bits.

    I(X; T) = Σ P(t) P(x | t) log2 (P(x | t) / P(x)). A run that observes T = t gives P(x | t) for all
    candidates, so one for each t is enough.
    """
    variables, keys = pipeline.listed
    if len(keys) != 1:
        message = f"voi takes one target, and {pipeline.query.targets[0]} stands for {len(keys):,} variables"
        raise PrmkbError(message, hint="name one instance, as in 'Rack[1].dark', and one step.")
    pipeline.check(solves_targets=False)
    listed = named(pipeline, list(among)) if among else None
    if listed is not None:
        pipeline.timeframe.extend(_last_step(listed))
    ground = pipeline.network(variables.component, around=None if listed is None else listed.variable)
    scenario = pipeline.interventions.stage(ground, pipeline.settings)
    place = _candidates(pipeline, ground, scenario, listed)
    target = scenario.after[ground.places(keys)]
    place = place if among else place[scenario.after[place] != target]
    outputs = np.append(target, scenario.after[place])
    network = pipeline.subproblems.followed(scenario, outputs).network
    sizes, settings = network.sizes[outputs], pipeline.settings
    states = int(sizes[0])
    plan = pipeline.prepare(
        network, outputs, likelihoods={"target": target}, runs=states + 1, share=1 / (states + 1)
    )

    outcomes = _outcomes(pipeline, variables + ground.variables[place], FINE)

    def run(likelihoods: Floats) -> tuple[Floats, Floats]:
        solution = pipeline.note(plan.run(target=likelihoods), counts=False)
        found = normalised(solution.beliefs, sizes), solution.every_margin
        return found if outcomes is None else (outcomes.of(found[0]), outcomes.of(found[1]))

    prior, margin = run(np.ones(states))
    possible = np.flatnonzero(prior[:states])
    given, margins = np.array([run(np.eye(states)[state]) for state in possible]).transpose(1, 0, 2)
    share = prior[possible, None]
    mean = (share * given).sum(axis=0)
    ratio = np.divide(given, mean, out=np.ones(given.shape), where=(given > 0) & (mean > 0))
    ratio[np.abs(ratio - 1) < ROUNDING] = 1
    # Adding mean - given, which sums to zero, makes each term positive: so tiny values keep their digits.
    terms = (share * (given * np.log(ratio) - np.where(given > 0, mean * (ratio - 1), -mean))).sum(axis=0)
    owner = owners(sizes if outcomes is None else outcomes.sizes)
    bits = float_totals(owner, terms, len(sizes))[1:].clip(min=0) / np.log(2)
    doubt = np.zeros(len(prior))
    if not pipeline.totals.exact:  # I(X; T) = H(X) - Σ P(t) H(X | t), and each of these has a margin
        doubt += _entropy_margin(prior, margin) + (share * _entropy_margin(given, margins)).sum(axis=0)
        doubt += (margin[possible, None] * _entropy(given)).sum(axis=0)
    found = [(ground.variables[place], bits, float_totals(owner, doubt, len(sizes))[1:])]
    if listed is not None:  # those of other components say nothing
        for other in pipeline.networks(np.setdiff1d(listed.component, variables.component)):
            place = _candidates(pipeline, other, pipeline.interventions.stage(other, settings), listed)
            found.append((other.variables[place], np.zeros(len(place)), np.zeros(len(place))))
    return _ranked(pipeline, found, "bits", pipeline.query.targets[0])


def _outcomes(pipeline: Pipeline, variables: Variables, step: float) -> "Outcomes | None":
    """Return what can be seen of some variables, if any of them is numeric."""
    if not pipeline.snapshot.catalog.attribute_numeric[variables.attribute].any():
        return None
    from prmkb.tasks.numeric_outcomes import Outcomes

    return Outcomes(pipeline, variables, step)


def _last_step(variables: Variables) -> int:
    return int(step_of(variables.variable).max(initial=0))


def _entropy(probs: Floats) -> Floats:
    """Return -p log2 p for each probability."""
    return -probs * np.log2(probs.clip(min=1e-300))


def _entropy_margin(probs: Floats, margins: Floats) -> Floats:
    """Return how far -p log2 p may be from its value, if p is anywhere within its margin."""
    low, high = (probs - margins).clip(0, 1), (probs + margins).clip(0, 1)
    return np.abs(_entropy(np.array([low, high, np.clip(1 / np.e, low, high)])) - _entropy(probs)).max(axis=0)


def _candidates(
    pipeline: Pipeline, ground: GroundNetwork, scenario: Scenario, listed: Variables | None
) -> Ints:
    """Return the places of the variables that are named, or of all, but for those whose state is known."""
    if listed is None:
        place = np.flatnonzero(~pipeline.snapshot.catalog.attribute_auxiliary[ground.variables.attribute])
    else:
        place = ground.places(listed.variable)
        place = place[place >= 0]
    network = scenario.network
    is_known = editing.observed(network)
    if pipeline.snapshot.catalog.has_numeric:  # its finding leaves several rows possible
        is_numeric = pipeline.snapshot.catalog.attribute_numeric[ground.variables.attribute[place]]
        measured = pipeline.measurements().values(ground.variables.variable[place], pipeline.timeframe.until)
        place = place[~is_numeric | np.isnan(measured)]
    return place[~is_known[scenario.after[place]]]


def _ranked(
    pipeline: Pipeline, found: list[tuple[Variables, Floats, Floats]], measure: str, subject: str
) -> Observations:
    variables, values, margins = zip((NO_VARIABLES, np.zeros(0), np.zeros(0)), *found, strict=True)
    names = names_of(pipeline.snapshot, sum(variables[1:], variables[0]))
    shown = np.concatenate(margins) if pipeline.query.is_inexact else None
    return Observations.ranked(measure, subject, names, np.concatenate(values), shown, pipeline.totals)


def worth(pipeline: Pipeline, among: Sequence[str], components: Ints | None = None) -> Observations:
    """Return the gain in expected utility from seeing each candidate before any decision.

    For X it is Σ P(x) · MEU(x) - MEU, where MEU is the expected utility of the best policies, and MEU(x) the
    same once x is seen. If `components` are given, candidates elsewhere are left out.
    """
    interventions = pipeline.interventions
    if not interventions.has_decisions:
        hint = "name the variable that you want to know about, as in: voi KB 'Rack[1].dark'."
        raise PrmkbError("voi needs a target, since the model has no decisions", hint=hint)
    pipeline.check(solves_targets=False)
    listed, found = named(pipeline, list(among)) if among else None, []
    last = 0 if listed is None else _last_step(listed)
    if components is None and last > pipeline.timeframe.last_step:
        message = f"a candidate is at step {last}, after the last step whose utilities count"
        raise PrmkbError(message, hint=f"look further ahead, with --at {last} or later.")
    for ground in pipeline.networks(
        distinct(listed.component) if listed is not None and components is None else components
    ):
        scenario = interventions.stage(ground, pipeline.settings)
        network = scenario.network
        place = _candidates(pipeline, ground, scenario, listed)
        is_open = interventions.open_decisions(network)
        place = place[~editing.descendants(network, is_open)[scenario.after[place]]]
        values, margins = _gains(pipeline, network, scenario.after[place], ground.variables[place], is_open)
        found.append((ground.variables[place], values, margins))
    return _ranked(pipeline, found, "value", "expected utility")


def _gains(
    pipeline: Pipeline, network: GroundNetwork, candidates: Ints, variables: Variables, is_open: Bools
) -> Floats:
    """Return a row with the value of each candidate, and a row with its margin.

    Observed variables cut the network into independent *parts*, and a candidate changes only the decisions of
    its own. That part is copied for each state x of each candidate, with x observed. Many copies are then
    solved as one network, which gives all their MEU(x) at once.
    """
    interventions = pipeline.interventions
    settings = pipeline.settings
    found = np.zeros((2, len(candidates)))
    base = interventions.policies(network, settings)
    pipeline.note(base.solution, counts=False)
    counted = network.relevant(np.concatenate([base.utilities, base.decisions, candidates]), need_log_z=True)
    label = network.components(counted)
    rows = np.flatnonzero(network.mark(label[is_open])[label[candidates]])
    if not len(rows):
        return found
    sizes = network.sizes[candidates[rows]]
    solution = pipeline.note(pipeline.prepare(network, candidates[rows]).run(), counts=False)
    probs = normalised(solution.beliefs, sizes)
    unsure = float_totals(rows.repeat(sizes), solution.every_margin, len(candidates))[rows]
    if outcomes := _outcomes(pipeline, variables[rows], COARSE):
        probs, sizes = outcomes.of(probs), outcomes.sizes
    possible, are_best = probs > 0, base.solution.exact
    row = rows.repeat(sizes)[possible]
    state = ranges(0, sizes)[possible]
    probs = probs[possible]

    # A part has the tables of one label, and the observed variables that those read.
    arcs = network.only(counted).arcs
    tables = pack_pairs(label, np.arange(len(label)))[counted]
    read = pack_pairs(label[arcs.child], arcs.parent)
    part, member = unpack_pairs(distinct(np.append(tables, read)))
    first, end = (part.searchsorted(label[candidates[row]], side) for side in ("left", "right"))
    needed = Cost(8 * cost.VARIABLE * float((end - first).sum()))
    if needed.seconds > (pipeline.query.settings.budget.seconds or EXACT_SECONDS):
        hint = "name fewer candidates with --among, or raise --seconds."
        raise PrmkbError(
            f"weighing {len(rows):,} candidates would take about {needed.seconds:,.0f} seconds", hint=hint
        )
    best = np.zeros(len(row))
    opens = np.flatnonzero(run_starts(offsets(end - first)[:-1] // MAX_COPIED_VARIABLES))
    for cases in np.split(np.arange(len(row)), opens[1:]):
        ours = ranges(first[cases], (end - first)[cases])
        copy, place = owners((end - first)[cases]), member[ours]
        own = label[place] == part[ours]
        copies = _copies(network, copy, place, own)
        seen = np.flatnonzero(place == candidates[row[cases]][copy])
        stated = editing.certain(seen, state[cases])
        if outcomes:
            stated = outcomes.findings(seen, rows.searchsorted(row[cases]), state[cases])
        findings = copies.findings.overridden_by(stated)
        policies = interventions.policies(copies.observing(findings), settings)
        pipeline.note(policies.solution, counts=False)
        are_best &= policies.solution.exact
        best[cases] = float_totals(copy[policies.utilities], policies.expected, len(cases))
    now, size, spread = (
        float_totals(label[base.utilities], each, len(label))[label[candidates[rows]]]
        for each in (base.expected, np.abs(base.expected), base.spread)
    )
    gain = float_totals(row, probs * best, len(candidates))[rows] - now
    found[0, rows] = np.where(gain > ROUNDING * size, gain, 0.0)
    # If better policies may exist, all that is known of a gain is that the utilities must be able to give it.
    found[1, rows] = unsure * (spread + size) if are_best else spread
    pipeline.totals.require_converged(are_best)
    return found


def _copies(network: GroundNetwork, copy: Ints, place: Ints, own: Bools) -> GroundNetwork:
    """Do as `GroundNetwork.copies`, but only its `own` variables have their tables in a copy."""
    copies = network.copies(copy, place)
    return replace(copies.only(own), undirected=copies.undirected & own)
