"""Three shapes of temporal model, which call for different ways of solving."""

import math

from tests.oracle.description import BOOLEAN, Model, Slot, Type, int_type
from tests.oracle.temporal.definitions import BACK, MANY, UP, define_class
from tests.oracle.temporal.description import Life, Mortal, TemporalClass

TYPES = [BOOLEAN, Type("size", ("small", "big", "medium")), int_type("few", 0, 2)]
STEPS = 6  # findings and the ends of lives fall on steps 0 to 5


def coupled(rng):
    """A few instances of a few classes, linked at random."""
    classes = []
    for number in range(rng.randint(2, 3)):
        classes.append(random_class(rng, f"C{number}"))
        for slot, chance in [(UP, 0.8), (MANY, 0.5), (BACK, 0.4)]:
            if rng.random() < chance:
                classes[-1].slots[slot] = Slot(rng.choice(classes), multiple=slot == MANY)
        if rng.random() < 0.3:
            classes[-1].defaults = {"p": 0.35, "n": 2}
    instances = []
    for class_ in [*classes, *rng.choices(classes, k=rng.randint(1, 3))]:
        parameters = {"p": 0.8} if class_.defaults and rng.random() < 0.5 else {}
        life = random_life(rng) if instances else Life()
        instances.append(Mortal(f"i{len(instances)}", class_, {}, parameters, life))
    for instance in instances:
        instance.links = random_links(rng, instance, instances)
    return defined(rng, classes, instances)


def fleet(rng):
    """Many independent components of one build: a machine, alone or with a part."""
    machine, part = random_class(rng, "Machine"), random_class(rng, "Part")
    slot, has_feedback = rng.choice([(None, False), (UP, False), (UP, True), (MANY, False)])
    if slot:
        part.slots[slot] = Slot(machine, multiple=slot == MANY)
    if has_feedback:
        machine.slots[BACK] = Slot(part, multiple=False)
    instances, lives_differ = [], rng.random() < 0.6
    for number in range(rng.randint(25, 40)):
        life, other = (random_life(rng) if lives_differ else Life() for _ in range(2))
        instances.append(owner := Mortal(str(number), machine, {}, {}, life))
        if slot:
            is_free = slot == MANY or (life.covers(other) and not has_feedback)
            instances.append(Mortal(str(number), part, {slot: [owner]}, {}, other if is_free else life))
        if has_feedback:
            owner.links[BACK] = [instances[-1]]
    return defined(rng, [machine, part] if slot else [machine], instances)


def hub(rng):
    """One chain, and leaves that read it and remember nothing."""
    centre, leaf = random_class(rng, "Hub"), random_class(rng, "Leaf", static_share=0)
    leaf.slots[UP] = Slot(centre, multiple=False)
    instances, lives_differ = [Mortal("0", centre, {}, {})], rng.random() < 0.5
    for number in range(rng.randint(10, 20)):
        life = random_life(rng) if number and lives_differ else Life()
        instances.append(Mortal(str(number), leaf, {UP: instances[:1]}, {}, life))
    return defined(rng, [centre, leaf], instances, memoryless=[leaf])


def random_class(rng, name, static_share=0.3):
    """Return a class with the types of its attributes, of which the last is temporal."""
    types = {f"a{number}": rng.choice([BOOLEAN, *TYPES]) for number in range(rng.randint(2, 3))}
    static = {name for name in list(types)[:-1] if rng.random() < static_share}
    return TemporalClass(name, types=types, static=static)


def random_life(rng):
    first = rng.randrange(STEPS) if rng.random() < 0.3 else 0
    return Life(first, rng.randrange(first, STEPS) if rng.random() < 0.3 else math.inf)


def random_links(rng, instance, instances):
    """A single slot leads to an instance that is alive whenever this one is."""
    links, place = {}, instances.index(instance)
    for name, slot in instance.of.slots.items():
        others = instances[:place] + (instances[place + 1 :] if name == BACK else [])
        fitting = [
            one for one in others if one.of is slot.target if slot.multiple or one.life.covers(instance.life)
        ]
        count = rng.choice([0, 2, 3, 3]) if slot.multiple else int(rng.random() < 0.9)
        links[name] = rng.sample(fitting, min(count, len(fitting)))
    return links


def defined(rng, classes, instances, memoryless=()):
    directed = rng.random() < 0.4
    for class_ in classes:
        members = [instance for instance in instances if instance.of is class_]
        define_class(rng, class_, members, class_ not in memoryless, directed)
    return Model(TYPES, classes, instances, is_system=False)


FAMILIES = {family.__name__: family for family in (coupled, fleet, hub)}
