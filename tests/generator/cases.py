"""A seeded test case: a model that the oracle can solve, evidence that is possible, and perhaps an action."""

import random
from dataclasses import dataclass, replace

from tests.generator.candidates import add_candidates
from tests.generator.changes import add_changes
from tests.generator.definitions import Definer
from tests.generator.gauges import add_gauges, gauge_names, measure
from tests.generator.parts import add_decisions, add_linked, add_mesh, add_population
from tests.generator.skeletons import LAST, random_types
from tests.generator.switches import Switches
from tests.generator.writing import finding_texts
from tests.oracle.description import Model, step_of
from tests.oracle.elimination import Distribution, Impossible
from tests.oracle.grounding import Ground, Ungroundable
from tests.oracle.truth import Truth

HORIZON = LAST + 2
"""No test looks further."""
ROUGH = {"approximate": True, "max_table": 4, "seconds": 0.1}


@dataclass(frozen=True)
class Case:
    seed: int
    switches: Switches
    ground: Ground
    stored: dict[str, tuple[float, ...]]
    given: dict[str, tuple[float, ...]]  # passed with each call. Some override a stored finding
    do: dict[str, int]
    then: dict[str, tuple[float, ...]]
    truth: Truth  # under all of those, up to the step of the last finding

    @property
    def model(self):
        return self.ground.model

    @property
    def labels(self):
        return self.ground.labels

    def texts(self, findings):
        return finding_texts(findings, self.labels)

    @property
    def options(self):
        """The keywords of a call that has this `truth`."""
        options = {"given": self.texts(self.given), **(ROUGH if self.switches.approximation else {})}
        if self.do:
            options["do"] = [f"{name}={self.labels[name][state]}" for name, state in self.do.items()]
            options["then"] = self.texts(self.then)
        return options


def random_case(seed, switches=None, **features):
    """Without `switches` or any of their `features`, the seed chooses them."""
    switches = switches or (Switches(**features) if features else Switches.of(seed))
    rng = random.Random(f"{seed} {switches}")
    while True:
        try:
            return _try_case(rng, seed, switches)
        except (Impossible, Ungroundable):
            continue


def random_model(rng, switches):
    model = Model(random_types(rng), is_temporal=switches.time)
    model.is_system = not (switches.time or switches.rules or switches.uncertain) and rng.random() < 0.25
    definer = Definer(rng, model, switches)
    parts = {add_linked: switches.linked, add_mesh: switches.rules, add_population: switches.counting}
    for add, is_wanted in (parts | {add_decisions: switches.decisions, add_gauges: switches.numbers}).items():
        if is_wanted:
            add(definer)
    if switches.dated:
        add_changes(rng, model)
    if switches.uncertain:
        add_candidates(rng, model)
    return model


def _try_case(rng, seed, switches):
    ground = Ground(random_model(rng, switches), HORIZON if switches.time else 0)
    last = LAST if switches.time else 0
    prior = Truth(ground, horizon=last)
    if switches.repairs:
        ground = with_repairs(rng, prior)
        prior = Truth(ground, horizon=last)
    if switches.time:
        prior.but(horizon=HORIZON)
    world, names = random_world(rng, prior), observable(prior)
    share = rng.choice([0.1, 0.25, 0.4]) / (2 if switches.time else 1)
    seen = [name for name in names if rng.random() < share]
    seen.append(rng.choice([name for name in names if (step_of(name) or 0) == last]))
    findings = reveal(rng, ground, world, seen, switches.soft)
    decided = ground.descendants(ground.decisions)
    findings |= measure(rng, [name for name in gauge_names(prior.labels) if name not in decided])

    do = {}
    if switches.actions:
        if not (choices := forcible(prior)):
            raise Ungroundable
        above = [name for name in choices if name in ground.ancestors(seen)]
        for name in rng.choices(above if above and rng.random() < 0.8 else choices, k=rng.randint(1, 2)):
            do[name] = rng.randrange(len(ground.labels[name]))
    # No stored finding may be later than an action.
    earliest = min((step_of(name) for name in do if step_of(name) is not None), default=last)
    given = {
        name: one for name, one in findings.items() if rng.random() < 0.4 or (step_of(name) or 0) > earliest
    }
    stored = {name: one for name, one in findings.items() if name not in given}
    if not do:
        overridden = [name for name in given if name in names and rng.random() < 0.3]
        stored |= reveal(rng, ground, random_world(rng, prior), overridden, switches.soft)
        prior.but(given=stored)
    truth = prior.but(given=findings, do=do)
    if do and rng.random() < 0.5:
        below = [name for name in names if name in ground.descendants(do) or name in seen]
        then = reveal(rng, ground, random_world(rng, truth), [rng.choice(below)], switches.soft)
        truth = truth.but(then=then)
    return Case(seed, switches, ground, stored, given, do, truth.then, truth)


def with_repairs(rng, truth):
    """Return the ground model after a few more stored actions."""
    ground, model = truth.ground, truth.ground.model
    # A parfactor stands in the way even while it has too few members to weigh anything.
    members = {
        model.name(owner, parent.attribute, step)
        for instance in model.instances
        for factor in instance.of.all("factors").values()
        for parent in factor.scope
        for step in ground.steps
        for owner in instance.follow(parent.chain, step)
    }
    weighed = {name.partition("@")[0] for name in ground.ancestors(members & set(ground.labels))}
    if not (choices := [name for name in forcible(truth) if name.partition("@")[0] not in weighed]):
        raise Ungroundable
    taken = {
        name: rng.randrange(len(truth.labels[name])) for name in rng.choices(choices, k=rng.randint(1, 5))
    }
    return Ground(replace(model, taken=model.taken | taken), ground.horizon)


def as_findings(states, labels):
    return {name: tuple(int(k == state) for k in range(len(labels[name]))) for name, state in states.items()}


def observable(truth):
    """Return the variables that have states, and that no decision affects."""
    decided = {*truth.ground.descendants(truth.ground.decisions), *gauge_names(truth.labels)}
    return [name for name in truth.labels if name not in decided]


def forcible(truth):
    """Return the variables whose effects meet no factor."""
    ground = truth.ground
    weighed = ground.ancestors(name for _, scope, _ in ground.factors for name in scope)
    attributes = {name.partition("@")[0] for name in weighed}  # an action brings its step's factors in
    # Two tables of one attribute do not share their chance, as the oracle's one table for all worlds does.
    attributes |= {name for name, link in ground.links.items() if None in link.targets}
    return [name for name in observable(truth) if name.partition("@")[0] not in attributes]


def random_world(rng, truth):
    """Draw from flattened tables, so that what is very unlikely is seen too."""
    return Distribution([(scope, table**0.05) for scope, table in truth.factors]).draw(rng)


def reveal(rng, ground, world, names, soft):
    """Return findings that `world` satisfies: single states, and if `soft` also sets and likelihoods."""
    findings = {}
    for name in names:
        (choices,) = rng.choices([[0], [0, 1], [0, 0.2, 0.7, 1.5]], [3, soft, 3 * soft])
        likelihoods = [rng.choice(choices) for _ in ground.labels[name]]
        likelihoods[world[name]] = rng.choice(choices[1:] or [1])
        findings[name] = tuple(likelihoods)
    return findings


def with_conflict(case):
    """Return the case with one more given finding, which only the others rule out, or None if none is."""
    truth, prior = case.truth, case.truth.but(given={})
    for name in observable(truth):
        for state, (before, after) in enumerate(zip(prior.marginal(name), truth.marginal(name), strict=True)):
            if before > after == 0 and name not in truth.given:
                finding = tuple(int(k == state) for k in range(len(case.labels[name])))
                return replace(case, given=case.given | {name: finding})
    return None
