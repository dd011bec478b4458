"""Uncertain links, added to a finished model."""

from tests.generator.changes import may_be_unset, possible_targets
from tests.oracle.description import Aggregate, Decision, Noisy
from tests.oracle.grounding import Ungroundable
from tests.oracle.links import parents_of

LOGIC = ("or", "and", "xor", "atleast", "exists", "forall", "count")


def add_candidates(rng, model):
    followed, unfit = slots_read(model)
    slots = [
        (instance, name)
        for instance in model.instances
        for name, slot in instance.of.all("slots").items()
        if name in followed - unfit and not slot.inverse and possible_targets(model, instance, name)
    ]
    if not slots:
        raise Ungroundable
    for instance, name in rng.sample(slots, min(len(slots), rng.randint(1, 2 if model.is_temporal else 3))):
        fitting = possible_targets(model, instance, name)
        targets = rng.sample(fitting, min(len(fitting), rng.randint(2, 3)))
        if instance.of.all("slots")[name].multiple:
            probs = [rng.choice([0.2, 0.5, 0.9]) for _ in targets]
        else:
            may_lack = instance.of.name == "Edge" or may_be_unset(instance, name)
            weights = [*(rng.randint(1, 5) for _ in targets), rng.randint(0, 2) if may_lack else 0]
            probs = [weight / sum(weights) for weight in weights[:-1]]
            instance.links[name] = targets[:1]
        instance.candidates[name] = dict(zip(targets, probs, strict=True))


def slots_read(model):
    """Return the names of the slots that something follows, and of those that must be certain."""
    followed, unfit = {"a", "b"}, set()
    for class_ in model.classes:
        for definition in (*class_.definitions.values(), list(class_.initially.values())):
            slots = {slot for parent in parents_of(definition) for slot in parent.chain}
            followed |= slots
            unfit |= set() if can_do_without_an_input(definition) else slots
        for weights in (*class_.factors.values(), *class_.utilities.values()):
            unfit |= {slot for parent in weights.scope for slot in parent.chain}
    for names in (followed, unfit):
        names |= {slot.inverse for cls in model.classes for name, slot in cls.slots.items() if name in names}
    return followed, unfit


def can_do_without_an_input(definition):
    match definition:
        case Aggregate(function, inputs):
            return function in LOGIC or (function == "sum" and 0 in inputs[0].type.values)
        case Noisy(function):
            return function == "noisy_or"
    return not isinstance(definition, Decision)
