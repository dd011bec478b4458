"""Random towns with factors over their populations, and their joint distributions by writing out every
combination."""

import itertools
import math
import random
import statistics
from dataclasses import dataclass, field

import numpy as np

STATES = {"mood": 2, "smokes": 2, "drinks": 2, "rank": 3, "hot": 2}
CHAINS = [
    "people.smokes",
    "people.smokes",
    "people.drinks",
    "people.rank",
    "club.smokes",
    "shops.hot",
    "mood",
    "mayor.smokes",
]
AGGREGATES = {
    "smokers": ("int(0, 6)", "count(people.smokes, 1)", "people.smokes", sum),
    "few": ("int(0, 2)", "count(club.smokes, 0)", "club.smokes", lambda xs: min(xs.count(0), 2)),
    "total": ("int(0, 9)", "sum(people.rank)", "people.rank", lambda xs: min(sum(xs), 9)),
    "middle": (
        "int(0, 2)",
        "median(people.rank)",
        "people.rank",
        lambda xs: math.floor(statistics.median(xs)),
    ),
    "top": ("int(0, 2)", "max(people.rank)", "people.rank", max),
    "anyone": ("int(0, 1)", "count(people.drinks, 1)", "people.drinks", max),
}


@dataclass
class Town:
    """`tables` are the files of its instances, and `factors` have a table of weights for each scope of
    names."""

    text: str = ""
    tables: dict = field(default_factory=dict)
    sizes: dict = field(default_factory=dict)
    factors: list = field(default_factory=list)
    functions: dict = field(default_factory=dict)
    findings: dict = field(default_factory=dict)

    def worlds(self, findings):
        """Return each variable's state in every world, and the log weight of each."""
        free = [name for name in self.sizes if name not in self.functions]
        grid = np.indices([self.sizes[name] for name in free]).reshape(len(free), -1)
        states = dict(zip(free, grid, strict=True))
        for name, (inputs, function) in self.functions.items():
            rows, which = np.unique(
                np.array([states[each] for each in inputs]).reshape(len(inputs), grid.shape[1]).T,
                axis=0,
                return_inverse=True,
            )
            states[name] = np.array([function(list(row)) for row in rows.tolist()])[which.ravel()]
        with np.errstate(divide="ignore"):
            logs = sum(np.log(table)[tuple(states[name] for name in scope)] for scope, table in self.factors)
        for name, state in findings.items():
            logs = np.where(states[name] == state, logs, -np.inf)
        return states, logs

    def posterior(self, findings, *names):
        """Return the joint table of some variables, and ln Z."""
        states, logs = self.worlds(findings)
        return marginal(states, logs, names, [self.sizes[name] for name in names]), log_total(logs)


def log_total(logs):
    return logs.max() + math.log(np.exp(logs - logs.max()).sum()) if logs.max() > -np.inf else -np.inf


def marginal(states, logs, names, shape):
    table = np.zeros(shape)
    np.add.at(table, tuple(states[name] for name in names), np.exp(logs - log_total(logs)))
    return table


def random_town(seed):
    rng, town = random.Random(seed), Town()
    chains = [rng.sample(CHAINS, rng.choice([1, 2, 2, 2, 3])) for _ in range(rng.choice([0, 1, 1, 2]))]
    aggregates = rng.sample(sorted(AGGREGATES), rng.choice([0, 1, 2]) if chains else 2)
    read = " ".join([*itertools.chain(*chains), *(AGGREGATES[name][2] for name in aggregates)])
    attributes = ["smokes", *(name for name in ("drinks", "rank") if name in read)]
    people = [f"Person[p{k}]" for k in range({1: 6, 2: 4, 3: 3}[len(attributes)] - rng.choice([0, 0, 1]))]
    club, shops = (
        rng.sample(people, rng.randrange(len(people))),
        [f"Shop[s{k}]" for k in range(rng.choice([1, 2]))],
    )
    slots = {"people": people, "club": club, "shops": shops, "mayor": people[:1], "": ["Town[t]"]}

    def reached(chain):
        slot, _, name = chain.rpartition(".")
        return [f"{owner}.{name}" for owner in slots[slot]]

    def attribute(owners, name, size, parent=None, of=None):
        rows = town.sizes[of(owners[0])] if parent else 1
        weights = np.array([[rng.randint(1, 9) for _ in range(size)] for _ in range(rows)], float)
        probs = weights / weights.sum(axis=1, keepdims=True)
        for owner in owners:
            town.sizes[f"{owner}.{name}"] = size
            town.factors.append(
                ([of(owner), f"{owner}.{name}"], probs) if parent else ([f"{owner}.{name}"], probs[0])
            )
        rules = " ".join(f"{k}: {', '.join(map(repr, row))};" for k, row in enumerate(probs.tolist()))
        return f"int(0, {size - 1}) {name} " + (
            f"dependson {parent} {{ {rules} }};" if parent else f"{{ {probs[0].tolist()} }};"
        )

    own = [attribute(slots[""], "mood", 2)]
    person = [
        attribute(people, "smokes", 2, *[("town.mood", lambda _: "Town[t].mood"), ()][rng.random() < 0.5])
    ]
    person += [
        attribute(people, name, STATES[name], "smokes", lambda owner: f"{owner}.smokes")
        for name in attributes[1:]
    ]
    shop = attribute(shops, "hot", 2)
    for name in aggregates:
        kind, formula, chain, function = AGGREGATES[name]
        own.append(f"{name}_type {name} = {formula};")
        town.sizes[f"Town[t].{name}"], town.functions[f"Town[t].{name}"] = (
            int(kind[7:-1]) + 1,
            (reached(chain), function),
        )
    if aggregates:
        own.append(attribute(slots[""], "news", 2, aggregates[0], lambda _: f"Town[t].{aggregates[0]}"))
    for number, scope in enumerate(chains):
        shape = [STATES[chain.rpartition(".")[2]] for chain in scope]
        weights = np.array([rng.choice([0.5, 0.8, 1, 1.3, 2]) for _ in range(math.prod(shape))], float)
        weights[-1] *= rng.random() < 0.7
        own.append(f"factor f{number} on {', '.join(scope)} {{ {weights.tolist()} }};")
        ranging = [chain.partition(".")[0] in ("people", "club", "shops") for chain in scope]
        for names in itertools.product(*map(reached, scope)):
            owners = [name.partition(".")[0] for name in names]
            if not any(many and owners.count(owner) > 1 for owner, many in zip(owners, ranging, strict=True)):
                town.factors.append((names, weights.reshape(shape)))
    types = " ".join(f"type {name}_type {AGGREGATES[name][0]};" for name in aggregates)
    town.text = f"""{types} class Person {{ Town town; {" ".join(person)} }}
        class Shop {{ Town town; {shop} }}
        class Town {{ Person[] people inverse town; Shop[] shops inverse town;
            Person[] club; Person mayor; {" ".join(own)} }}"""
    town.tables = {
        "Town": "id,mayor t,p0",
        "Person": "id,town " + " ".join(f"{name[7:-1]},t" for name in people),
        "Shop": "id,town " + " ".join(f"{name[5:-1]},t" for name in shops),
        **({"Town_club": "id,club " + " ".join(f"t,{name[7:-1]}" for name in club)} if club else {}),
    }
    states, logs = town.worlds({})
    world = rng.choice(np.flatnonzero(logs > -np.inf).tolist())
    town.findings = {
        name: int(states[name][world]) for name in rng.sample(sorted(town.sizes), rng.choice([0, 1, 2, 4]))
    }
    return town
