"""Random types, class outlines and linked instances: all of a model but its probabilities."""

import math

from tests.oracle.description import BOOLEAN, Class, Instance, Life, Slot, Type, int_type, real_type

LAST = 3
"""The step of the last finding. Lives begin and end no later than the next."""
BACK = "back"
"""Other slots lead to earlier instances, so no step has a cycle. This one may lead anywhere, and is read only
one step late."""


def random_types(rng):
    health = random_subtype(rng, "health", BOOLEAN, ("up", "down"))
    return [
        BOOLEAN,
        health,
        random_subtype(rng, "wear", health, ("down", "fresh", "worn")),
        Type("size", ("small", "big", "medium")),
        int_type("few", 0, rng.randint(2, 3)),
        int_type("signed", -rng.randint(1, 2), 1),
        real_type("depth", -1, 0.5, 2, 4),
    ]


def random_subtype(rng, name, parent, labels):
    spare = [rng.randrange(len(parent.labels)) for _ in labels]
    upward = rng.sample([*range(len(parent.labels)), *spare][: len(labels)], len(labels))
    return Type(name, labels, parent=parent, upward=tuple(upward))


def random_classes(rng, types, switches):
    """Return an interface and some classes, with their slots, parameters and the types of attributes."""
    interface = Class("Part", is_interface=True, types={"a0": random_type(rng, types)})
    classes = [interface]
    for number in range(rng.randint(2, 3 if switches.time else 4)):
        new = Class(f"C{number}")
        if number and rng.random() < 0.4:
            inherit(rng, new, rng.choice(classes[1:]), classes, types)
        elif rng.random() < 0.6:
            new.interface = interface
            new.types["a0"] = narrow(rng, interface.types["a0"], types)
        add_members(rng, new, classes, types)
        if switches.time and BACK not in new.all("slots") and rng.random() < 0.3:
            new.slots[BACK] = Slot(rng.choice([new, *classes[1:]]))
        classes.append(new)
    return classes


def random_type(rng, types):
    return BOOLEAN if rng.random() < 0.2 else rng.choice(types)


def narrow(rng, ancestor, types):
    return rng.choice([type_ for type_ in types if ancestor in type_.lineage])


def inherit(rng, new, base, classes, types):
    """Make `new` extend `base`, and overload some of its attributes, slots and parameters."""
    new.base = base
    for name, type_ in base.all("types").items():
        if rng.random() < 0.4:
            new.types[name] = narrow(rng, type_, types)
    for name, slot in base.all("slots").items():
        narrower = [other for other in classes if other.is_a(slot.target) and other is not slot.target]
        if narrower and rng.random() < 0.4:
            new.slots[name] = Slot(rng.choice(narrower), slot.multiple)
    if base.all("defaults") and rng.random() < 0.5:
        new.defaults["p"] = rng.choice([0.2, 0.6])


def add_members(rng, new, classes, types):
    is_first = len(classes) == 1
    while len(new.all("types")) < rng.randint(1, 2 if is_first else 4):
        new.types[f"a{len(new.all('types'))}"] = random_type(rng, types)
    for _ in range(rng.choice([0, 1, 2] if is_first else [1, 2, 2, 3])):
        target = new if rng.random() < 0.25 else rng.choice(classes)
        new.slots[f"s{len(new.all('slots'))}"] = Slot(target, multiple=rng.random() < 0.3)
    if not new.base and rng.random() < 0.4:
        new.defaults = {"p": 0.35, "n": 2}


def random_instances(rng, classes, count, switches):
    """Return about `count` instances, and with `repeats` several copies of one or two, or of all."""
    concrete = [class_ for class_ in classes if not class_.is_interface]
    instances = [random_instance(rng, concrete[0], [], Life())]

    def add(count):
        for _ in range(count):
            life = random_life(rng) if switches.time else Life()
            instances.append(random_instance(rng, rng.choice(concrete), instances, life))

    add(rng.randint(1, 2))
    for instance in instances:
        if BACK in instance.links:
            instance.links = random_links(rng, instance, instances)
    motif = instances[rng.choice([0, 1]) :]
    for _ in range(rng.randint(3, 8) if switches.repeats else 0):
        instances += copy_motif(motif, len(instances))
    add(count - len(instances))
    return instances


def random_life(rng):
    first = rng.randint(0, LAST + 1) if rng.random() < 0.25 else 0
    return Life(first, rng.randint(first, LAST + 1) if rng.random() < 0.25 else math.inf)


def random_instance(rng, class_, earlier, life):
    settings = {"p": rng.choice([0.0, 0.125, 0.8]), "n": rng.choice([1, 3])}
    parameters = {name: settings[name] for name in class_.all("defaults") if rng.random() < 0.4}
    instance = Instance(f"i{len(earlier)}", class_, {}, parameters, life)
    instance.links = random_links(rng, instance, [*earlier, instance])
    return instance


def random_links(rng, instance, instances):
    """A single slot leads to an instance that is alive whenever this one is."""
    links, place = {}, instances.index(instance)
    for name, slot in instance.of.all("slots").items():
        others = instances[:place] + (instances[place + 1 :] if name == BACK else [])
        fitting = [one for one in others if one.of.is_a(slot.target)]
        fitting = [one for one in fitting if slot.multiple or one.life.covers(instance.life)]
        count = rng.choice([0, 2, 3, 5, 5, 7]) if slot.multiple else int(rng.random() < 0.95)
        links[name] = rng.sample(fitting, min(count, len(fitting)))
    return links


def random_hub(rng, types, instances):
    """Return the one instance of a new class, whose slots gather many others for wide aggregates."""
    slots = {f"s{number}": Slot(rng.choice(instances).of, multiple=True) for number in range(2)}
    numeric = [type_ for type_ in types if type_.values]
    results = rng.sample([BOOLEAN, rng.choice(numeric), rng.choice(types)], rng.randint(1, 3))
    hub = Class("Hub", slots=slots, types={f"a{number}": type_ for number, type_ in enumerate(results)})
    return random_instance(rng, hub, instances, Life())


def copy_motif(motif, first_id):
    """Return copies that link to each other as the originals do, and to the same instances outside."""
    copies = {
        one: Instance(f"i{number}", one.of, {}, one.parameters, one.life)
        for number, one in enumerate(motif, first_id)
    }
    for original, copy in copies.items():
        copy.links = {
            slot: [copies.get(to, to) for to in targets] for slot, targets in original.links.items()
        }
    return list(copies.values())
