"""`decide`: the best policy of every open decision, and the expected utility under them."""

import numpy as np

from prmkb.base.arrays import Ints, float_totals, offsets, owners, ranges
from prmkb.causal.interventions import Scenario
from prmkb.causal.policies import Policies
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError
from prmkb.graph import editing
from prmkb.graph.factors import Scopes, Views
from prmkb.graph.network import GroundNetwork
from prmkb.results.decisions import Decisions, Rules
from prmkb.results.listings import labels_of, names_of


def decide(pipeline: Pipeline, components: Ints | None = None) -> Decisions:
    """Return the best policies in some components, or in all, with the expected value of each utility."""
    catalog, interventions = pipeline.snapshot.catalog, pipeline.interventions
    if not (interventions.has_decisions or catalog.attribute_utility.any()):
        hint = "declare them, as in: decision boolean replace dependson alarm; utility cost dependson ..."
        raise PrmkbError("the model has no decision and no utility", hint=hint)
    pipeline.check(solves_targets=False)
    parts, expected, margin = [], np.zeros(len(catalog.attribute_utility)), 0.0
    for ground in pipeline.networks(components):
        scenario = interventions.stage(ground, pipeline.settings)
        policies = interventions.policies(scenario.network, pipeline.settings)
        pipeline.note(policies.solution, counts=False)
        pipeline.totals.spend(policies.cost)
        attribute = ground.variables.attribute[policies.utilities]
        expected += float_totals(attribute, policies.expected, len(expected))
        margin += float(policies.margins.sum())
        parts.append(_rules(pipeline, ground, scenario, policies))
    declared = np.flatnonzero(catalog.attribute_utility).tolist()
    utilities = {catalog.subject(k): float(expected[k]) for k in declared}
    decisions = Decisions(parts, utilities, pipeline.totals.exact, margin)
    decisions.converged = pipeline.totals.converged
    return decisions


def _rules(pipeline: Pipeline, ground: GroundNetwork, scenario: Scenario, policies: Policies) -> Rules:
    """Spell out the policies in the user's names: a rule for each joint state of what a decision knows.

    An observed parent appears only in its observed state, and what cannot occur is left out.
    """
    snapshot, network, known = pipeline.snapshot, scenario.network, policies.known
    catalog, seen = snapshot.catalog, np.full(len(network), -1)
    findings = network.findings[network.findings.hard]
    seen[findings.variable] = findings.state
    fixed = seen[known.parent]
    for number in np.unique(known.conversion[(known.conversion >= 0) & (fixed >= 0)]).tolist():
        cast = (known.conversion == number) & (fixed >= 0)
        fixed[cast] = catalog.conversions[number][0][fixed[cast]]
    sizes = np.where(fixed < 0, editing.states_read(network, known), 1)
    axes = Scopes.of(len(policies.decisions), known.child, np.arange(len(sizes)))
    rows, alternatives = np.diff(policies.bounds), policies.alternatives()
    states = network.sizes[policies.decisions].repeat(rows)
    possible = alternatives.possible
    decision, row = owners(rows)[possible], ranges(0, rows)[possible]
    utilities = alternatives.utilities[possible.repeat(states)]
    states = states[possible]
    conditions = axes.take(decision)
    arc = conditions.variable
    state = row[conditions.owner] // Views.dense(sizes, axes).strides[arc] % sizes[arc]
    state = np.where(fixed[arc] < 0, state, fixed[arc])
    chains, which = np.unique(known.chain, return_inverse=True)
    labels = [catalog.types[kind].labels for kind in catalog.chain_type[chains]]
    first = offsets(np.array(list(map(len, labels)), np.int64))[which]
    decisions = ground.variables[policies.decisions]
    names = names_of(snapshot, decisions + ground.variables[scenario.before[known.parent]])
    return Rules(
        names[decision],
        policies.choice[possible],
        offsets(states),
        labels_of(snapshot, decisions.attribute[decision].repeat(states), ranges(0, states)),
        utilities,
        conditions.bounds,
        names[len(decisions) + arc],
        np.array([label for each in labels for label in each], object)[first[arc] + state],
    )
