"""Uncertain links as variables, and enumerating their worlds."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from tests.oracle.description import BOOLEAN, PREV, Aggregate, Decision, Instance, Noisy


@dataclass(frozen=True, eq=False)
class Link:
    """A single slot, or one link of a multiple one. Each state puts one of `targets` in the slot, or None."""

    instance: Instance
    slot: str
    targets: list[Instance | None]
    labels: tuple[str, ...]
    probs: np.ndarray


def link_variables(model):
    links = {}
    for instance in model.instances:
        for slot, candidates in instance.candidates.items():
            name = model.name(instance, slot)
            if instance.of.all("slots")[slot].multiple:
                for one, prob in candidates.items():
                    links[f"{name}[{one.id}]"] = Link(
                        instance, slot, [None, one], BOOLEAN.labels, np.array([1 - prob, prob])
                    )
                continue
            outcomes = dict(sorted(candidates.items(), key=lambda pair: pair[0].id))
            if (rest := 1 - sum(candidates.values())) > 1e-6:
                outcomes[None] = rest
            labels = tuple(one.id if one else "-" for one in outcomes)
            links[name] = Link(instance, slot, list(outcomes), labels, np.array(list(outcomes.values())))
    return links


def parents_of(definition):
    match definition:
        case Aggregate():
            return definition.inputs
        case Noisy():
            return list(definition.causes)
        case Decision():
            return definition.parents
        case list():
            return [parent for table in definition if table for parent in table.parents]
    return []


def links_followed(links, instance, parents):
    """Return the names of the links on which it may depend where some chains lead."""
    names = []
    for parent in parents:
        reached = [instance]
        for slot in (slot for slot in parent.chain if slot != PREV):
            further = [target for one in reached for target in one.links[slot]]
            for (name, link), one in product(links.items(), reached):
                if link.instance is one and link.slot == slot:
                    names.append(name)
                    further += filter(None, link.targets)
                elif link.slot == one.of.all("slots")[slot].inverse and one in link.targets:
                    names.append(name)
                    further.append(link.instance)
            reached = list(dict.fromkeys(further))
    return list(dict.fromkeys(names))


def each_world(model, links):
    """Give the model each joint state of some links in turn, and yield those states."""
    for states in product(*(range(len(link.targets)) for link in links)):
        for link, state in zip(links, states, strict=True):
            others = [one for one in link.instance.links[link.slot] if one not in link.targets]
            link.instance.links[link.slot] = [*others, *filter(None, [link.targets[state]])]
        for instance in model.instances:
            for name, slot in instance.of.all("slots").items():
                if slot.inverse:
                    sources = [one for one in model.instances if one.of.is_a(slot.target)]
                    instance.links[name] = [one for one in sources if instance in one.links[slot.inverse]]
        yield states
