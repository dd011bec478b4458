"""Random tables and aggregates for the attributes of a class."""

from itertools import pairwise, product

from tests.oracle.description import BOOLEAN, FORMULAS, Aggregate, Parent, Rule, Table

LONGEST_CHAIN = 3


def define_attributes(rng, class_, instances):
    members = [instance for instance in instances if instance.of.is_a(class_)]
    for name, type_ in class_.types.items():
        singles, multiples = readable(class_, name, members)
        if (singles or multiples) and rng.random() < (0.75 if multiples else 0.15):
            class_.definitions[name] = random_aggregate(rng, type_, singles, multiples)
        else:
            class_.definitions[name] = random_tables(rng, class_, type_, singles, members)


def readable(class_, name, members):
    """Return the parents that an attribute may have: those by single chains, and those by multiple ones."""
    types = class_.all("types")
    earlier = list(types)[: list(types).index(name)]
    singles, multiples = [Parent((), other, types[other], cast=False) for other in earlier], []
    for chain, target, is_multiple in chains(class_, LONGEST_CHAIN):
        found = [Parent(chain, other, type_, cast=False) for other, type_ in target.all("types").items()]
        # The more instances a chain reaches, the more often it is listed, and so drawn.
        weight = sum(len(member.follow(chain)) for member in members) ** 2 + (len(chain) == 1)
        (multiples if is_multiple else singles).extend(found * weight)
    return singles, multiples


def chains(class_, longest):
    """Yield (slots, the class at their end, whether any of them is multiple)."""
    for name, slot in class_.all("slots").items() if longest else ():
        yield (name,), slot.target, slot.multiple
        for rest, target, is_multiple in chains(slot.target, longest - 1):
            yield (name, *rest), target, slot.multiple or is_multiple


def read_as(parent, type_):
    return Parent(parent.chain, parent.attribute, type_, cast=type_ != parent.type)


def random_parents(rng, choices, most):
    drawn = rng.choices(choices, k=rng.randint(1, most)) if choices else []
    return list(dict.fromkeys(read_as(parent, rng.choice(parent.type.lineage)) for parent in drawn))


def random_aggregate(rng, result, singles, multiples):
    first = rng.choice(multiples or singles)
    type_ = rng.choice(first.type.lineage)
    alike = [parent for parent in singles + multiples if type_ in parent.type.lineage]
    inputs = dict.fromkeys(read_as(one, type_) for one in [first, *rng.choices(alike, k=rng.randint(0, 3))])
    function = rng.choice(fitting_functions(type_, result))
    label = rng.choice(type_.labels) if function in ("exists", "forall", "count") else None
    return Aggregate(function, list(inputs), label)


def fitting_functions(input_type, result):
    """Return the aggregates that lead from one type to the other without a warning."""
    arithmetic = ["sum", "min", "max", "median", "amplitude"]
    if input_type.bounds:
        return arithmetic
    if result == BOOLEAN:
        return ["or", "and"] if input_type == BOOLEAN else ["exists", "forall"]
    return arithmetic if result.values and result.values[0] != 0 else [*arithmetic, "count"]


def random_tables(rng, class_, type_, choices, members):
    """Return a table, and `otherwise` tables until every instance has one whose parents exist."""
    parents = random_parents(rng, choices, most=3)
    tables = [random_table(rng, class_, type_, parents)]
    while not all(member.follow(parent.chain) for member in members for parent in parents):
        parents = rng.sample(parents, len(parents) - 1)
        tables.append(random_table(rng, class_, type_, parents))
    return tables


def random_table(rng, class_, type_, parents):
    raw = not parents or rng.random() < 0.5
    if raw:
        patterns = list(product(*(parent.type.labels for parent in parents)))
    else:
        patterns = [("*",) * len(parents), *(random_pattern(rng, parents) for _ in range(4))]
    formulas = [None, *FORMULAS] if class_.all("defaults") else [None]
    return Table(parents, [random_rule(rng, labels, type_, rng.choice(formulas)) for labels in patterns], raw)


def random_pattern(rng, parents):
    """A rule cannot spell an interval, so a real parent always gets `*`."""
    types = [parent.type for parent in parents]
    return tuple("*" if type_.bounds else rng.choice(["*", *type_.labels]) for type_ in types)


def random_rule(rng, labels, type_, formula):
    probs = random_distribution(rng, len(type_.labels))
    return Rule(labels, probs, formula, random_distribution(rng, len(probs)) if formula else None)


def random_distribution(rng, size):
    """Return hundredths that add up to one. One distribution in five holds a zero."""
    positive = size - (rng.random() < 0.2)
    cuts = [0, *sorted(rng.sample(range(1, 100), positive - 1)), 100]
    probs = [(high - low) / 100 for low, high in pairwise(cuts)] + [0.0] * (size - positive)
    return rng.sample(probs, size)
