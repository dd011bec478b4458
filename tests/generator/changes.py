"""Links and parameters that change over time, added to a finished model."""

from tests.generator.skeletons import BACK, LAST
from tests.oracle.description import Life

STEPS = range(LAST + 2)


def add_changes(rng, model):
    for _ in range(rng.randint(3, 8)):
        random_change(rng, model)


def random_change(rng, model):
    """Change one slot or parameter from some step on. Return the instance, the name and the step."""
    members = [
        (instance, name)
        for instance in model.instances
        for name in (*instance.of.all("slots"), *instance.of.all("defaults"))
        if name in instance.of.all("defaults") or not instance.of.all("slots")[name].inverse
    ]
    if not members:
        return None
    (instance, name), step = rng.choice(members), rng.choice(STEPS)
    if name in instance.of.all("defaults"):
        value = rng.choice([None, 0.25, 0.9] if name == "p" else [None, 1, 4])
    else:
        value = random_targets(rng, model, instance, name)
    instance.changes.setdefault(name, {})[step] = value
    fill_inverses(model)
    return instance, name, step


def possible_targets(model, instance, name):
    """Return the instances that a slot may hold without a cycle, and without outliving them."""
    slot, place = instance.of.all("slots")[name], model.instances.index(instance)
    is_free = name == BACK or not name[-1].isdigit()
    others = [one for one in (model.instances if is_free else model.instances[:place]) if one is not instance]
    fitting = [one for one in others if one.of.is_a(slot.target)]
    return [one for one in fitting if slot.multiple or one.life == Life()]


def may_be_unset(instance, name):
    """Say whether each attribute that reads a slot has a table without it. Rules need both ends of an
    edge."""
    last_tables = [
        tables[-1]
        for tables in (
            *instance.of.all("definitions").values(),
            *([t] for t in instance.of.all("initially").values()),
        )
        if isinstance(tables, list) and tables and tables[-1]
    ]
    is_needed = any(name in parent.chain for table in last_tables for parent in table.parents)
    return not is_needed and instance.of.name not in ("Edge", "Plan")


def random_targets(rng, model, instance, name):
    fitting = possible_targets(model, instance, name)
    if instance.of.all("slots")[name].multiple:
        return rng.sample(fitting, rng.randint(0, min(len(fitting), 4)))
    if not fitting:
        return instance.links[name]
    return [] if may_be_unset(instance, name) and rng.random() < 0.3 else [rng.choice(fitting)]


def fill_inverses(model):
    for instance in model.instances:
        for name, slot in instance.of.all("slots").items():
            if slot.inverse:
                others = [one for one in model.instances if one.of.is_a(slot.target)]
                instance.changes[name] = {
                    step: [one for one in others if instance in one.at(slot.inverse, step)] for step in STEPS
                }
