"""Random writes, made alike to a knowledge base and to the oracle's record of what it should hold."""

import copy
from dataclasses import replace

from tests.oracle.temporal.cases import HORIZON, reveal, solvable
from tests.oracle.temporal.description import step_of
from tests.oracle.temporal.families import STEPS, random_life, random_links
from tests.oracle.temporal.writing import write_findings, write_instances, write_temporal_model

ATTEMPTS = 8


class History:
    """Every write leaves a valid model and possible evidence."""

    def __init__(self, rng, case, kb, folder):
        self.rng, self.kb, self.unrolled, self.findings = rng, kb, case.unrolled, {}
        self._folders = (folder / str(number) for number in range(1000))
        kb.load(write_temporal_model(case.model, next(self._folders)))
        self._store(case.stored)

    def observe(self):
        """Add or correct the readings of one step, or static findings."""
        step = self.rng.choice([None, *range(STEPS)])
        names = [name for name in self.unrolled.labels if step_of(name) == step] or list(self.findings)
        names = self.rng.sample(names, min(len(names), 3))
        kept = {name: one for name, one in self.findings.items() if name not in names}
        world = self.unrolled.distribution(kept, HORIZON).draw(self.rng)
        self._store(reveal(self.rng, self.unrolled, world, names))

    def retract(self):
        """Remove all the findings of one step, or one of them."""
        if self.findings:
            first = self.rng.choice(list(self.findings))
            alike = [name for name in self.findings if step_of(name) == step_of(first)]
            self._retract(self.rng.choice([[first], alike]))

    def advance(self):
        to, every = self.rng.choice([None, None, *range(STEPS)]), self.rng.choice([None, 1, 2, 3])
        self.kb.advance(to=to, every=every)

    def advance_tamed(self):
        self.kb.advance(tame=self.rng.choice([1e-3, 0.2]), every=self.rng.choice([None, 1, 2]))

    def add_instance(self):
        def add(instances):
            original = self.rng.choice(instances)
            new = replace(original, id=f"n{len(instances)}", life=random_life(self.rng))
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

    def change_life(self):
        def redraw(instances):
            instance = self.rng.choice(instances)
            old, instance.life = instance.life, random_life(self.rng)
            return instance if instance.life != old else None

        self._load_change(redraw)

    def _store(self, findings):
        if findings:
            self.kb.observe(*write_findings(findings, self.unrolled.labels, next(self._folders)))
            self.findings = self.findings | findings

    def _retract(self, names):
        if names:
            self.kb.observe(retract=names)
            self.findings = {name: one for name, one in self.findings.items() if name not in names}

    def _load_change(self, change):
        """Load the row of the instance that `change` returns, once it leads to a valid model."""
        for _ in range(ATTEMPTS):
            classes = {id(class_): class_ for class_ in self.unrolled.model.classes}
            model = copy.deepcopy(self.unrolled.model, classes)
            changed = change(model.instances)
            if not (changed and links_outlive_their_sources(model)):
                continue
            owner = model.name(changed, "")
            ended = [name for name in self.findings if name.startswith(owner) and is_over(name, changed)]
            kept = {name: one for name, one in self.findings.items() if name not in ended}
            if unrolled := solvable(model, kept):
                self._retract(ended)
                self.kb.load(write_instances(model, [changed], next(self._folders)))
                self.unrolled = unrolled
                return


def is_over(name, instance):
    return step_of(name) is not None and step_of(name) not in instance.life


def links_outlive_their_sources(model):
    return all(
        target.life.covers(instance.life)
        for instance in model.instances
        for name, slot in instance.of.slots.items()
        for target in ([] if slot.multiple else instance.links[name])
    )
