"""Random writes, made alike to a knowledge base and to the oracle's record of what it should hold."""

import copy
from dataclasses import replace

from tests.generator.cases import HORIZON, as_findings, random_world, reveal, with_repairs
from tests.generator.changes import random_change
from tests.generator.skeletons import LAST, random_life, random_links
from tests.generator.writing import write_change, write_findings, write_instances, write_model
from tests.oracle.description import last_step, step_of
from tests.oracle.elimination import Impossible
from tests.oracle.grounding import Ground, Ungroundable
from tests.oracle.truth import Truth

STEPS = LAST + 2
ATTEMPTS = 8


class History:
    """Every write leaves a valid model and possible evidence."""

    def __init__(self, rng, case, kb, folder):
        self.rng, self.kb, self.ground, self.findings = rng, kb, case.ground, {}
        self._folders = (folder / str(number) for number in range(1000))
        kb.load(write_model(case.model, next(self._folders)))
        self._store(case.truth.given)

    def observe(self):
        """Add or correct the readings of one step, or static findings."""
        step = self.rng.choice([None, *range(STEPS)])
        names = [name for name in self.ground.labels if step_of(name) == step] or list(self.findings)
        names = self.rng.sample(names, min(len(names), 3))
        kept = {name: one for name, one in self.findings.items() if name not in names}
        world = random_world(self.rng, Truth(self.ground, kept))
        self._store(reveal(self.rng, self.ground, world, names, soft=True))

    def retract(self):
        """Remove all the findings of one step, or one of them."""
        if self.findings:
            first = self.rng.choice(list(self.findings))
            alike = [name for name in self.findings if step_of(name) == step_of(first)]
            self._retract(self.rng.choice([[first], alike]))

    def repair(self):
        """Store some actions, and perhaps take an earlier one back."""
        for _ in range(ATTEMPTS):
            before = self.ground.model.taken
            undone = (
                self.rng.sample(sorted(set(before) - set(self.findings)), 1)
                if set(before) - set(self.findings)
                else []
            )
            model = with_repairs(self.rng, Truth(self.ground, horizon=last_step(self.findings))).model
            taken = {name: state for name, state in model.taken.items() if name not in undone}
            if ground := solvable(replace(model, taken=taken), self.findings):
                new = {name: state for name, state in taken.items() if before.get(name) != state}
                stated = write_findings(as_findings(new, ground.labels), ground.labels, next(self._folders))
                self.kb.observe(do=stated, retract=undone)
                self.ground = ground
                return

    def advance(self):
        to, every = self.rng.choice([None, None, *range(STEPS)]), self.rng.choice([None, 1, 2, 3])
        self.kb.advance(to=to, every=every)

    def advance_tamed(self):
        self.kb.advance(tame=self.rng.choice([1e-3, 0.2]), every=self.rng.choice([None, 1, 2]))

    def add_instance(self):
        def add(instances):
            original = self.rng.choice(instances)
            new = replace(original, id=f"n{len(instances)}", life=random_life(self.rng), changes={})
            instances.append(new)
            new.links = random_links(self.rng, new, instances)
            return new

        self._load_change(add)

    def change_links(self):
        def relink(instances):
            instance = self.rng.choice(instances)
            old, instance.links = instance.links, random_links(self.rng, instance, instances)
            return instance if instance.links != old else None

        self._load_change(relink)

    def change_from_a_step(self):
        """Load just the dated rows of one change."""
        for _ in range(ATTEMPTS):
            model = self._copied_model()
            if (change := random_change(self.rng, model)) and (ground := solvable(model, self.findings)):
                self.kb.load(write_change(*change, next(self._folders)))
                self.ground = ground
                return

    def change_life(self):
        def redraw(instances):
            instance = self.rng.choice(instances)
            old, instance.life = instance.life, random_life(self.rng)
            return instance if instance.life != old else None

        self._load_change(redraw)

    def _copied_model(self):
        classes = {id(class_): class_ for class_ in self.ground.model.classes}
        return copy.deepcopy(self.ground.model, classes)

    def _store(self, findings):
        if findings:
            self.kb.observe(*write_findings(findings, self.ground.labels, next(self._folders)))
            self.findings = self.findings | findings

    def _retract(self, names):
        if names:
            self.kb.observe(retract=names)
            self.findings = {name: one for name, one in self.findings.items() if name not in names}

    def _load_change(self, change):
        """Load the row of the instance that `change` returns, once it leads to a valid model."""
        for _ in range(ATTEMPTS):
            model = self._copied_model()
            changed = change(model.instances)
            if not (changed and links_outlive_their_sources(model)):
                continue
            owner = model.name(changed, "")
            ended = [name for name in self.findings if name.startswith(owner) and is_over(name, changed)]
            kept = {name: one for name, one in self.findings.items() if name not in ended}
            is_acted_on = any(name.startswith(owner) and is_over(name, changed) for name in model.taken)
            if not is_acted_on and (ground := solvable(model, kept)):
                self._retract(ended)
                self.kb.load(write_instances(model, [changed], next(self._folders)), rewrite_past=True)
                self.ground = ground
                return


def solvable(model, findings):
    """Return the ground model, or None if it is invalid, too wide, or at odds with the findings."""
    try:
        return Truth(Ground(model, HORIZON), findings).ground
    except (Impossible, Ungroundable):
        return None


def is_over(name, instance):
    return step_of(name) is not None and step_of(name) not in instance.life


def links_outlive_their_sources(model):
    return all(
        target.life.covers(instance.life)
        for instance in model.instances
        for name, slot in instance.of.all("slots").items()
        for target in ([] if slot.multiple else instance.links[name])
    )
