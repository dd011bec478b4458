"""What a random case may have. A new feature of the product gets a switch here."""

import random
from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Switches:
    time: bool = False
    """Steps, `prev`, static attributes and lives."""
    rules: bool = False
    """A mesh, and a random Datalog program that defines two of its attributes."""
    counting: bool = False
    """A population with aggregates over it, and with `factors` parfactors."""
    repeats: bool = False
    """Many copies of a few instances, so that work can be shared."""
    factors: bool = False
    """Undirected factors, and attributes that only they weigh."""
    soft: bool = False
    """Findings that are likelihoods, or sets of states."""
    zeros: bool = False
    tiny: bool = False
    """Probabilities down to 1e-30, findings on them, and with `decisions` a huge penalty."""
    actions: bool = False
    """An action, and perhaps a finding after it."""
    decisions: bool = False
    approximation: bool = False
    """Limits so tight that the answer is approximate."""
    effects: bool = False
    """Logistic and ordinal attributes, which may read the parameters."""
    choices: bool = False
    """With `rules`, whether an edge is up is the choice of a rule with a probability. That adds variables
    which the oracle does not name, so no seed turns it on, and `tests/crossed` has a case for it."""
    numbers: bool = False
    """Gauges with a normal and a poisson attribute. The oracle has them as tables over a few values, and
    answers for them in other terms, so no seed turns it on."""
    dated: bool = False
    """With `time`, links and parameters that change from some step on."""
    repairs: bool = False
    """Actions that were really taken, and are stored."""
    uncertain: bool = False
    """Slots with candidates, single and multiple."""
    linked: bool = True
    """Classes with inheritance and random slots, to which the mesh, the population and decisions attach."""

    def __str__(self):
        return "+".join(name for name in (*FEATURES, *LATER) if getattr(self, name)) or "plain"

    @staticmethod
    def of(seed):
        """The first seeds have one feature each. The others have each with some chance."""
        if seed <= len(FEATURES):
            return Switches(**dict.fromkeys(FEATURES[seed : seed + 1], True))
        rng = random.Random(seed)
        drawn = {name: rng.random() < CHANCES.get(name, 0.4) for name in FEATURES}
        dated = drawn["time"] and seed % 2 == 0 and not drawn["approximation"]
        return Switches(**drawn, dated=dated, repairs=seed % 3 == 0, uncertain=seed % 4 == 3 and seed % 3 > 0)


LATER = ("dated", "repairs", "uncertain")
"""These go with other features, by the number of the seed."""
FEATURES = [
    each.name
    for each in fields(Switches)
    if not each.default and each.name not in ("choices", "numbers", *LATER)
]
CHANCES = {"approximation": 0.15, "repeats": 0.25, "factors": 0.25}
