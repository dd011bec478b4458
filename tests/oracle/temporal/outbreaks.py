"""Random outbreaks in a small town, and their factors with every person written out."""

import random
from dataclasses import dataclass, field

import numpy as np

from tests.oracle.elimination import Distribution

STEPS = 4


@dataclass
class Outbreak:
    text: str = ""
    tables: dict = field(default_factory=dict)
    people: list = field(default_factory=list)
    sizes: dict = field(default_factory=dict)
    factors: list = field(default_factory=list)
    """Each with its step."""
    findings: dict = field(default_factory=dict)

    def upto(self, horizon, findings, until=None):
        """Return the factors of the steps up to `horizon`, with the findings up to `until`."""
        seen = {
            name: state
            for name, state in findings.items()
            if step_of(name) <= (horizon if until is None else until)
        }
        own = [([name], np.eye(self.sizes[name])[state]) for name, state in seen.items()]
        return [(scope, table) for step, scope, table in self.factors if step <= horizon] + own

    def solved(self, horizon, findings, until=None):
        return Distribution(self.upto(horizon, findings, until))


def step_of(name):
    return int(name.partition("@")[2] or 0)


def random_outbreak(seed):
    rng, town = random.Random(seed), Outbreak()
    states, has = rng.choice([2, 2, 3]), {name: rng.random() < chance for name, chance in CHANCES.items()}
    count = (5 if states == 2 else 4) - (has["frail"] or has["positives"])
    lives = [(1, 2) if has["lives"] and k >= count - 2 else (0, STEPS) for k in range(count)]
    town.people = [f"Person[p{k}]" for k in range(count)]
    declared = {"Person": [], "Town": [], "Sensor": []}
    sizes = {"ill": states, "test": 2, "frail": 2, "worried": 2, "season": 2, "cases": count + 1, "level": 2}
    sizes |= {"news": 2, "positives": 3, "beep": 2}

    def name(owner, attribute, step):
        return f"{owner}.{attribute}" + f"@{step}" * (attribute != "frail")

    def read(owner, chain, step):
        *path, attribute = chain.split(".")
        return name("Town[t]" if "town" in path else owner, attribute, step - ("prev" in path))

    def written(attribute, parents):
        shape = [sizes[chain.split(".")[-1]] for chain in parents]
        weights = np.array([rng.randint(1, 9) for _ in range(np.prod([*shape, sizes[attribute]]))], float)
        weights = weights.reshape(*shape, -1)
        if attribute == "ill" and states == 3 and parents:
            weights[0, ..., 2] = 0
        probs = weights / weights.sum(axis=-1, keepdims=True)
        rules = " ".join(
            f"{', '.join(map(str, at))}: {str(probs[at].tolist())[1:-1]};" for at in np.ndindex(*shape)
        )
        return (
            probs,
            f"dependson {', '.join(parents)} {{ {rules} }}" if parents else f"{{ {probs.tolist()} }}",
        )

    def attribute(cls, own, *parents):
        parents = [each for each in parents if each]
        later, text = written(own, parents)
        first = None
        if any("prev" in chain for chain in parents):
            first, opening = written(own, [])
            text += f" initially {opening}"
        declared[cls].append(f"{'static ' * (own == 'frail')}{own}_type {own} {text};")
        owners = {"Person": zip(town.people, lives, strict=True), "Town": [("Town[t]", (0, STEPS))]}
        for owner, (born, dies) in owners.get(cls, [(f"Sensor[s{k}]", (0, STEPS)) for k in range(8)]):
            for step in [0] if own == "frail" else range(born, dies + 1):
                town.sizes[variable := name(owner, own, step)] = sizes[own]
                if first is not None and step == born:
                    town.factors.append((step, [variable], first))
                else:
                    town.factors.append(
                        (step, [*(read(owner, chain, step) for chain in parents), variable], later)
                    )

    def counted(own, chain):
        declared["Town"].append(f"{own}_type {own} = count({chain}, 1);")
        for step in range(STEPS + 1):
            when, read_as = step - ("prev" in chain), chain.split(".")[-1]
            inputs = [
                name(who, read_as, when)
                for who, life in zip(town.people, lives, strict=True)
                if life[0] <= when <= life[1]
            ]
            ones = (np.indices([sizes[read_as]] * len(inputs)) == 1).sum(axis=0)
            town.sizes[variable := name("Town[t]", own, step)] = sizes[own]
            town.factors.append(
                (step, [*inputs, variable], np.eye(sizes[own])[np.minimum(ones, sizes[own] - 1)])
            )

    attribute("Town", "season", "prev.season")
    counted("cases", "prev.people.ill" if has["early"] else "people.ill")
    attribute("Town", "level", "cases", has["lagged"] and "prev.cases")
    if has["positives"]:
        counted("positives", "people.test")
    noted = has["positives"] and rng.choice([None, None, "positives", "prev.positives"])
    attribute("Town", "news", "level", "season", noted)
    if has["frail"]:
        attribute("Person", "frail")
    contagion = (
        "town.cases" if has["early"] else rng.choice(["prev.town.cases", "prev.town.level", "town.season"])
    )
    attribute("Person", "ill", "prev.ill", contagion, has["frail"] and "frail")
    attribute("Person", "test", "ill", rng.choice([None, None, None, "prev.ill", "town.season"]))
    if has["worried"]:
        attribute("Person", "worried", "test", rng.choice(["town.cases", "town.level"]))
    if has["sensors"]:
        attribute("Sensor", "beep", "town.level")
    slots = {"Person": "Town town;", "Sensor": "Town town;", "Town": "Person[] people inverse town;"}
    town.text = "\n".join(f"type {own}_type int(0, {size - 1});" for own, size in sizes.items())
    town.text += "".join(
        f"\nclass {cls} {{ {slots[cls]} {' '.join(lines)} }}" for cls, lines in declared.items()
    )
    rows = (f"p{k},t,{born},{dies if dies < STEPS else ''}" for k, (born, dies) in enumerate(lives))
    town.tables = {"Town": "id t", "Person": "id,town,first_step,last_step " + " ".join(rows)}
    if has["sensors"]:
        town.tables["Sensor"] = "id,town " + " ".join(f"s{k},t" for k in range(8))
    world = town.solved(STEPS, {}).draw(rng)
    for prefix, most in (("Town", 4), ("Person", 4), ("Sensor", 9)):
        names = [each for each in town.sizes if each.startswith(prefix) and step_of(each) < STEPS]
        town.findings |= {
            each: world[each] for each in rng.sample(names, min(rng.randint(1, most), len(names)))
        }
    for step in range(STEPS * has["positives"]):
        if rng.random() < 0.5:
            town.findings[f"Town[t].positives@{step}"] = world[f"Town[t].positives@{step}"]
    last = f"Town[t].news@{STEPS - 1}"
    town.findings[last] = world[last]
    return town


CHANCES = {
    "early": 0.3,
    "lagged": 0.3,
    "frail": 0.3,
    "worried": 0.3,
    "positives": 0.5,
    "lives": 0.3,
    "sensors": 0.2,
}
