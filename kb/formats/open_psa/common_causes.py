"""Common-cause groups. Each member becomes the OR of independent events that each fail some members together.

Of n members that each fail with probability Q, the event for a given k has the probability Q[k]. With
m = C(n - 1, k - 1) and the factors f (NUREG/CR-5485):

    beta-factor   Q[1] = (1 - f) Q, and Q[n] = f Q
    MGL           Q[k] = f[2] ··· f[k] (1 - f[k + 1]) Q / m
    alpha-factor  Q[k] = k f[k] Q / (m Σ j f[j])
    phi-factor    Q[k] = f[k] Q
"""

import math
from itertools import combinations

from prmkb.base.frozen import frozen
from prmkb.formats.networks.xmltree import Element
from prmkb.formats.open_psa.expressions import Expressions
from prmkb.formats.open_psa.files import Files
from prmkb.formats.open_psa.gates import Gates, any_of, chance
from prmkb.formats.open_psa.names import Defined

MODELS = ("beta-factor", "MGL", "alpha-factor", "phi-factor")
MAX_EVENTS, MAX_MEMBERS = 20_000, 1000
PHI_TOLERANCE = 1e-4


@frozen(eq=False)
class Group:
    element: Element
    name: str
    scope: tuple[str, ...]
    members: list[Defined]
    distribution: Element
    factors: list[Element]

    @staticmethod
    def of(files: Files, element: Element, scope: tuple[str, ...], private: bool) -> "Group":
        """Read the form of a group. Its members are basic events that it defines."""
        name = files.name(element)
        parts = files.content(element, "members", "distribution", "factors", "factor")
        if [each.tag for each in parts[:2]] != ["members", "distribution"] or len(parts) != 3:
            hint = "give it <members>, <distribution> and <factors>, in that order."
            raise files.error(element, f"the common-cause group {name} is incomplete", hint)
        members = [
            Defined("basic-event", files.name(each), scope, private, each, files.place(each))
            for each in files.content(parts[0], "basic-event")
        ]
        if not 2 <= len(members) <= MAX_MEMBERS:
            hint = f"give it from 2 to {MAX_MEMBERS:,}."
            raise files.error(element, f"the common-cause group {name} has {len(members)} members", hint)
        factors = [parts[2]] if parts[2].tag == "factor" else files.content(parts[2], "factor")
        return Group(element, name, scope, members, files.arguments(parts[1], 1)[0], factors)

    def define(self, files: Files, expressions: Expressions, gates: Gates) -> None:
        """Add the members and their events, which are named like `pumps_a_b`, or `pumps_all`."""
        total = expressions.probability(self.distribution, self.scope, self.name)
        shares = {size: share for size, share in self._shares(files, expressions).items() if share}
        if sum(math.comb(len(self.members), size) for size in shares) > MAX_EVENTS:
            message = f"the common-cause group {self.name} stands for over {MAX_EVENTS:,} events"
            raise files.error(self.element, message, "give it fewer factors, or use the beta-factor model.")
        events: dict[Defined, list[str]] = {member: [] for member in self.members}
        for size, share in shares.items():
            for some in combinations(self.members, size):
                words = ["all"] if size == len(self.members) else [member.name for member in some]
                event = gates.reserve("_".join([self.name, *words]))
                gates.define(event, chance(share * total), self.element)
                for member in some:
                    events[member].append(event)
        for member, own in events.items():
            gates.define(gates.titles[member], any_of(own), member.element)

    def _shares(self, files: Files, expressions: Expressions) -> dict[int, float]:
        """Return Q[k] / Q for each k."""
        model, members = files.name(self.element, "model"), len(self.members)
        if model not in MODELS:
            hint = f"the models are {', '.join(MODELS)}."
            raise files.error(self.element, f"there is no common-cause model {model[:50]!r}", hint)
        lowest = 2 if model in ("beta-factor", "MGL") else 1
        factor, level = dict[int, float](), lowest - 1
        for each in self.factors:
            level = files.whole_number(each, "level") if "level" in each.attrib else level + 1
            factor[level] = expressions.probability(files.arguments(each, 1)[0], self.scope, "a factor")
        if model == "beta-factor":
            if len(self.factors) != 1:
                raise files.error(
                    self.element, f"{self.name} has {len(self.factors)} factors", "give it one."
                )
            return {1: 1 - factor[level], members: factor[level]}
        levels = range(lowest, lowest + len(self.factors))
        if not levels or sorted(factor) != list(levels) or levels[-1] > members:
            hint = f"give it one factor for each level from {lowest} to at most {members}."
            raise files.error(self.element, f"the levels of the factors of {self.name} do not fit", hint)
        others = {size: math.comb(members - 1, size - 1) for size in range(1, levels[-1] + 1)}
        if model == "MGL":
            reaches = {size: math.prod(factor[k] for k in range(2, size + 1)) for size in others}
            return {size: reaches[size] * (1 - factor.get(size + 1, 0)) / others[size] for size in others}
        total = sum(factor.values())
        if not total or (model == "phi-factor" and abs(total - 1) > PHI_TOLERANCE):
            message = f"the factors of {self.name} add up to {total:g}"
            raise files.error(self.element, message, "make them add up to one.")
        if model == "phi-factor":
            return factor
        mean_size = sum(size * each for size, each in factor.items())
        return {size: size * factor[size] / (others[size] * mean_size) for size in others}
