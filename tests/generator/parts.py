"""The parts of a random model. Each adds classes and instances, which may read those that are there."""

import math

import numpy as np

from tests.generator.programs import EDGES, NODES, STATES, random_strata
from tests.generator.skeletons import LAST, random_classes, random_hub, random_instances
from tests.oracle.description import (
    BOOLEAN,
    DERIVED,
    PREV,
    Aggregate,
    Chosen,
    Class,
    Decision,
    Instance,
    Life,
    Parent,
    Rule,
    Slot,
    Table,
    Type,
    Weights,
    int_type,
)


def add_linked(definer):
    """Classes with inheritance, interfaces, casts and parameters, whose instances are linked at random."""
    rng, model, switches = definer.rng, definer.model, definer.switches
    is_alone = not (switches.rules or switches.counting)
    model.classes += random_classes(rng, model.types, switches)
    count = rng.randint(4, 9) if is_alone and not switches.time else rng.randint(2, 4)
    model.instances += random_instances(rng, model.classes, count, switches)
    if is_alone and rng.random() < (0.3 if switches.repeats else 0.8):
        model.instances.append(random_hub(rng, model.types, model.instances))
        model.classes.append(model.instances[-1].of)
    if switches.time:
        model.static |= {name for name in ("a1", "a2", "a3") if rng.random() < 0.35}
    for class_ in model.classes[1:]:
        definer.define_class(class_)


def attach(definer, class_, instances):
    """Give a new class a slot to one of the instances so far. Return what it can read there, or nothing."""
    model = definer.model
    lasting = [one for one in model.instances if one.life == Life()]
    target = definer.rng.choice(lasting) if lasting else None
    model.classes.append(class_)
    model.instances += instances
    if not target:
        return []
    class_.slots["near"] = Slot(target.of)
    for instance in instances:
        instance.links["near"] = [target]
    return [Parent(("near",), name, type_) for name, type_ in target.of.all("types").items()]


def read(class_, *path):
    """Return the parent at the end of a path, such as "prev", "town", "cases"."""
    for slot in (slot for slot in path[:-1] if slot != PREV):
        class_ = class_.slots[slot].target
    return Parent(path[:-1], path[-1], class_.types[path[-1]])


def add_mesh(definer):
    """Nodes and edges, whose attributes `lit` and `odd` a random program defines."""
    rng, model = definer.rng, definer.model
    model.types.append(condition := Type("condition", STATES))
    node = Class("Node", types={"state": condition, "lit": BOOLEAN, "odd": BOOLEAN, "alarm": BOOLEAN})
    edge = Class("Edge", slots={"a": Slot(node), "b": Slot(node)}, types={"up": BOOLEAN})
    nodes = [Instance(name, node, properties={"size": rng.randint(1, 3)}) for name in NODES]
    ends = [nodes[:2], nodes[1:], *(rng.choices(nodes, k=2) for _ in EDGES[2:])]
    edges = [Instance(name, edge, {"a": [a], "b": [b]}) for name, (a, b) in zip(EDGES, ends, strict=True)]
    outside = attach(definer, edge, edges)
    model.classes.append(node)
    model.instances += nodes
    model.strata = random_strata(rng)
    node.definitions |= {"lit": DERIVED, "odd": DERIVED}
    remembers = model.is_temporal and (not outside or rng.random() < 0.5)
    definer.define(node, "state", [read(node, PREV, "state")] if remembers else [])
    definer.define(node, "alarm", [read(node, "lit")])
    if definer.switches.choices:
        model.static.add("up")
        chance = rng.randint(1, 9) / 10
        edge.definitions["up"] = Chosen([Table([], [Rule((), [1 - chance, chance])], raw=True)])
    else:
        definer.define(edge, "up", definer.some(outside, 0, 1))


def add_population(definer):
    """A town that counts its people, who read the town. Over time that makes an outbreak."""
    rng, model, switches = definer.rng, definer.model, definer.switches
    has = {
        name: rng.random() < 0.35
        for name in ("early", "lagged", "frail", "worried", "tests", "lives", "club")
    }
    states = rng.choice([2, 2, 3])
    count = (5 if states == 2 else 4) - (has["frail"] or has["tests"])
    model.types += [stage := int_type("stage", 0, states - 1), tally := int_type("tally", 0, count)]
    town = Class("Town", types={"season": BOOLEAN, "cases": tally, "level": BOOLEAN, "news": BOOLEAN})
    person = Class("Person", slots={"town": Slot(town)}, types={"ill": stage, "test": BOOLEAN})
    town.slots["people"] = Slot(person, multiple=True, inverse="town")
    centre = Instance("t", town)
    people = centre.links["people"] = [Instance(f"p{k}", person, {"town": [centre]}) for k in range(count)]
    outside = attach(definer, town, [centre])
    model.classes.append(person)
    model.instances += people
    time = model.is_temporal

    definer.define(
        town, "season", [*([read(town, PREV, "season")] if time else []), *definer.some(outside, 0, 1)]
    )
    counted = read(town, *[PREV] * (time and has["early"]), "people", "ill")
    function = rng.choice(["count", "count", "sum"] if time else ["count", "sum", "median", "max"])
    town.definitions["cases"] = Aggregate(function, [counted], "1" if function == "count" else None)
    definer.define(
        town, "level", [read(town, "cases"), *[read(town, PREV, "cases")] * (time and has["lagged"])]
    )
    news = [read(town, "level"), read(town, "season")]
    if has["tests"]:
        town.types = {"positives": model.types[4], **town.types}
        town.definitions["positives"] = Aggregate("count", [read(town, "people", "test")], "true")
        news += [read(town, *[PREV] * (time and rng.random() < 0.5), "positives")] * rng.randint(0, 1)
    definer.define(town, "news", news)

    causes = [read(person, "town", "season")] * rng.randint(0, 1)
    if time:
        spread = rng.choice([(PREV, "town", "cases"), (PREV, "town", "level"), ("town", "season")])
        causes = [read(person, PREV, "ill"), read(person, *(("town", "cases") if has["early"] else spread))]
    if has["frail"]:
        person.types["frail"] = BOOLEAN
        model.static |= {"frail"} if time else set()
        definer.define(person, "frail", [])
        causes.append(read(person, "frail"))
    definer.define(person, "ill", causes)
    definer.define(
        person, "test", [read(person, "ill"), *[read(person, "town", "season")] * (rng.random() < 0.2)]
    )
    if has["worried"]:
        person.types["worried"] = BOOLEAN
        definer.define(
            person, "worried", [read(person, "test"), read(person, "town", rng.choice(["cases", "level"]))]
        )
    if time and has["lives"]:
        people[-1].life = people[-2].life = Life(1, 2)
    if rng.random() < 0.3:
        add_sensors(definer, centre)
    if switches.factors:
        choices = [("people", "ill"), ("people", "ill"), ("people", "test"), ("season",)]
        if has["club"]:
            town.slots |= {"club": Slot(person, multiple=True), "mayor": Slot(person)}
            centre.links |= {"club": rng.sample(people, rng.randrange(count)), "mayor": people[:1]}
            choices += [("club", "ill"), ("mayor", "ill")]
        for number in range(rng.randint(1, 2)):
            scope = [read(town, *path) for path in rng.sample(choices, rng.choice([1, 2, 2, 2, 3]))]
            town.factors[f"f{number}"] = definer.factor(scope)


def add_sensors(definer, centre):
    """Instances without a memory, which only read the town."""
    sensor = Class("Sensor", slots={"town": Slot(centre.of)}, types={"beep": BOOLEAN})
    definer.model.classes.append(sensor)
    definer.model.instances += [Instance(f"s{k}", sensor, {"town": [centre]}) for k in range(8)]
    definer.define(sensor, "beep", [read(sensor, "town", "level")])


def add_decisions(definer):
    """Two decisions, an effect of the first, and utilities. The second may or may not remember the first."""
    rng, switches = definer.rng, definer.switches
    options = definer.model.types[3] if switches.tiny or rng.random() < 0.3 else BOOLEAN
    plan = Class("Plan", types={"first": options, "effect": BOOLEAN, "second": BOOLEAN})
    life = Life(LAST, LAST) if switches.time else Life()
    outside = attach(definer, plan, [Instance("x", plan, life=life)])
    first, effect, second = (read(plan, name) for name in plan.types)
    seen = rng.sample(outside, rng.randint(0, 1))
    plan.definitions["first"] = Decision(seen)
    definer.define(plan, "effect", [first, rng.choice(outside)])
    plan.definitions["second"] = Decision(rng.choice([[], [effect], [first, effect], [rng.choice(outside)]]))

    def utility(*scope):
        shape = [len(parent.type.labels) for parent in scope]
        return Weights(list(scope), np.reshape([rng.gauss(0, 100) for _ in range(math.prod(shape))], shape))

    plan.utilities = {"fee": utility(first), "gain": utility(effect, second, rng.choice(outside))}
    if rng.random() < 0.5:
        plan.utilities["both"] = utility(first, second)
    if switches.tiny:
        plan.utilities["fee"].numbers[rng.randrange(3)] = -rng.choice([1e12, 1e18, 1e40])
