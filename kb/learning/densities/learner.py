"""The densities during a fit: what they now are, and the posteriors from which the next ones follow."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, Ints, factorize, float_totals, pack_pairs, ranges
from prmkb.errors import PrmkbError
from prmkb.learning.densities.blocks import Block, Sample
from prmkb.learning.densities.first_shares import first_shares
from prmkb.learning.densities.regression import WeightedRegression
from prmkb.learning.selection import Selection
from prmkb.model.records import Density
from prmkb.store.catalog.stored_densities import stored_densities
from prmkb.store.snapshot import Snapshot

Densities = dict[int, Density]
"""By the number of their definition."""

Posteriors = Sequence[tuple[Block, Floats]]
"""Each block of a world, with the weighted posterior of the rows at each factor."""


class _Noted(NamedTuple):
    """A sample, with the number of its block among those of all worlds, and that block's posteriors."""

    block: int
    sample: Sample
    posteriors: Floats


class _Expected:
    """The posteriors of one E-step, by the tie of the densities whose measurements they are about."""

    def __init__(self, by_world: dict[int, Posteriors], tie_of: Ints) -> None:
        self.samples: dict[int, list[_Noted]] = defaultdict(list)
        blocks = (each for world in sorted(by_world) for each in by_world[world])
        for number, (block, posteriors) in enumerate(blocks):
            for sample in block.samples:
                self.samples[int(tie_of[sample.definition])].append(_Noted(number, sample, posteriors))
        self._joined: dict[tuple[int, ...], Floats] = {}
        """The posteriors of some whole blocks, which the densities that fill those share."""

    def factors(self, tie: int) -> Ints:
        """Return a number for the factor of each measurement, which no other block has."""
        samples = self.samples[tie]
        return np.concatenate([pack_pairs(np.array(each.block), each.sample.factor) for each in samples])

    def shares(self, tie: int) -> Floats:
        """Return the posterior of a density's rows at each of its measurements."""
        samples = self.samples[tie]
        if not all(each.sample.is_in_order for each in samples):
            return np.concatenate([each.posteriors[each.sample.factor] for each in samples])
        if len(samples) == 1:
            return samples[0].posteriors
        if (blocks := tuple(each.block for each in samples)) not in self._joined:
            self._joined[blocks] = np.concatenate([each.posteriors for each in samples])
        return self._joined[blocks]


class DensityLearner:
    """Each world reads the `current` densities in an E-step, and leaves its posteriors with `note`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._database, self._catalog = snapshot.database, snapshot.catalog
        self._stored = self.current = stored_densities(snapshot.database)
        self._noted: dict[int, Posteriors] = {}
        self._regressions: dict[int, WeightedRegression] = {}
        self._before_learning: _Expected | None = None
        """The posteriors under the stored tables, if some density is still to be learned."""

    def choose(self, selection: Selection, prior: float) -> None:
        """Say which densities are learned. The others stay as they are."""
        self._rows, self._ties, self._prior = selection.definitions, selection.densities.tolist(), prior

    def note(self, world: int, posteriors: Posteriors) -> None:
        self._noted[world] = posteriors

    def prepare_starts(self, expect: Callable[[], object]) -> None:
        """Take the first start. `expect` runs an E-step under the stored tables."""
        if self._rows["unlearned"][self._ties].any():
            expect()
            self._before_learning = _Expected(self._noted, self._rows["tie"])
        self.start(0, 0)

    def start(self, number: int, seed: int) -> None:
        """Give the densities that are still to be learned their numbers for one start."""
        if not self._before_learning:
            self.current = self._stored
            return
        rng = np.random.default_rng([seed, number, 1]) if number else None
        groups = defaultdict(list)
        for tie in self._ties:
            if self._rows["unlearned"][tie]:
                groups[self._parents_of(tie)].append(tie)
        fitted: Densities = {}
        for ties in groups.values():
            fitted |= self._started(ties, self._before_learning, rng)
        self.current = self._with(fitted, self._stored)

    def _started(self, ties: list[int], expected: _Expected, rng: np.random.Generator | None) -> Densities:
        """Start some densities that have the same parents. Their measurements at one factor are one point."""
        factors = [expected.factors(tie) for tie in ties]
        point, first = factorize(np.concatenate(factors))
        points_of = dict(zip(ties, np.split(point, np.cumsum(list(map(len, factors)))[:-1]), strict=True))
        points = np.zeros((len(first), len(ties)))
        shares = np.zeros((len(first), len(self._stored[ties[0]].rows)))
        for k, (tie, ours) in enumerate(points_of.items()):
            counts = np.bincount(ours, minlength=len(first)).clip(min=1)
            points[:, k] = (
                float_totals(ours, self._regression(tie, expected).residuals(), len(first)) / counts
            )
            shares[ours] = expected.shares(tie)
        shares = first_shares(shares, points, rng)
        return {
            tie: self._regression(tie, expected).fitted(shares[ours], None) for tie, ours in points_of.items()
        }

    def maximised(self) -> Densities:
        """Return the densities that best fit the posteriors of the latest E-step."""
        expected, fitted = _Expected(self._noted, self._rows["tie"]), {}
        for tie in self._ties:
            written = None if self._rows["unknown"][tie] else self._stored[tie]
            fitted[tie] = self._regression(tie, expected).fitted(expected.shares(tie), written)
        return self._with(fitted, self.current)

    def store(self) -> None:
        for tie in self._ties:
            density = self.current[tie]
            has_zero_rate = density.family == "poisson" and not density.rows[:, 0].all()
            if has_zero_rate or not np.isfinite(density.rows).all():
                message = (
                    f"the learned density of {self._catalog.table_name(tie)} is beyond the range of floats"
                )
                raise PrmkbError(message, hint="subtract a typical value from each number that it reads.")
        if not self._ties:
            return
        sizes = np.array([self.current[tie].rows.size for tie in self._ties])
        none = np.full(sizes.sum(), np.nan)  # which arrives as NULL
        new = {
            "definition": np.repeat(self._ties, sizes),
            "instance": np.full(len(none), -1),
            "cell": -1 - ranges(0, sizes),
            "probability": np.concatenate([self.current[tie].rows.ravel() for tie in self._ties]),
            "count": none,
            "written": none,
        }
        self._database.run("fit/store", new=new)

    def _with(self, fitted: Densities, others: Densities) -> Densities:
        return {number: fitted.get(self._rows["tie"][number], each) for number, each in others.items()}

    def _parents_of(self, tie: int) -> Hashable:
        catalog = self._catalog
        chains = np.flatnonzero(catalog.chain_definition == tie).tolist()
        return self._rows["declarer"][tie], *((catalog.chain_text(k), catalog.chain_type[k]) for k in chains)

    def _regression(self, tie: int, expected: _Expected) -> WeightedRegression:
        """Return the regression on a density's measurements, which are the same in every E-step."""
        if tie not in self._regressions:
            values = np.concatenate([each.sample.values for each in expected.samples[tie]])
            inputs = np.concatenate([each.sample.inputs for each in expected.samples[tie]])
            self._regressions[tie] = WeightedRegression(self._stored[tie], values, inputs, self._prior)
        return self._regressions[tie]
