"""The densities during a fit: what they now are, and the posteriors from which the next ones follow."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from prmkb.base.arrays import Floats, Ints, factorize, float_totals, pack_pairs, ranges
from prmkb.errors import PrmkbError
from prmkb.learning.densities.blocks import Block, Sample
from prmkb.learning.densities.first_shares import first_shares
from prmkb.learning.densities.regression import Regression
from prmkb.learning.selection import Selection
from prmkb.model.records import Density
from prmkb.store.catalog.stored_densities import stored_densities
from prmkb.store.snapshot import Snapshot

Densities = dict[int, Density]
"""By the number of their definition."""

Posteriors = Sequence[tuple[Block, Floats]]
"""Each block of a world, with the weighted posterior of the rows at each factor."""


class DensityLearner:
    """Each world reads the `current` densities in an E-step, and leaves its posteriors with `note`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._database, self._catalog = snapshot.database, snapshot.catalog
        self._stored = self.current = stored_densities(snapshot.database)
        self._noted: dict[int, Posteriors] = {}
        self._regressions: dict[int, Regression] = {}
        self._flat: dict[int, Posteriors] = {}
        self._joined: dict[tuple[int, ...], Floats] = {}
        """The posteriors of all worlds, for the samples that have a measurement at every factor."""

    def choose(self, selection: Selection, prior: float) -> None:
        """Say which densities are learned. The others stay as they are."""
        self._rows, self._ties, self._prior = selection.definitions, selection.densities.tolist(), prior

    def note(self, world: int, posteriors: Posteriors) -> None:
        self._noted[world] = posteriors

    def prepare_starts(self, expect: Callable[[], object]) -> None:
        """Take the first start. `expect` runs an E-step under the stored tables."""
        if self._rows["unlearned"][self._ties].any():
            expect()
            self._flat = dict(self._noted)
        self.start(0, 0)

    def start(self, number: int, seed: int) -> None:
        """Give the densities that are still to be learned their numbers for one start."""
        if not self._flat:
            self.current = self._stored
            return
        rng, groups = np.random.default_rng([seed, number, 1]) if number else None, defaultdict(list)
        for tie in self._ties:
            if self._rows["unlearned"][tie]:
                groups[self._parents_of(tie)].append(tie)
        fitted = {}
        self._joined.clear()
        for ties in groups.values():
            found = [self._gathered(tie, self._flat) for tie in ties]
            factors = [self._factors(tie, self._flat) for tie in ties]
            point, first = factorize(np.concatenate(factors))
            own = np.split(point, np.cumsum([len(each) for each in factors])[:-1])
            points, shares = np.zeros((len(first), len(ties))), np.zeros((len(first), found[0][1].shape[1]))
            for k, (rows, (regression, posteriors)) in enumerate(zip(own, found, strict=True)):
                counts = np.bincount(rows, minlength=len(first)).clip(min=1)
                points[:, k] = float_totals(rows, regression.residuals(), len(first)) / counts
                shares[rows] = posteriors
            shares = first_shares(shares, points, rng)
            for tie, rows, (regression, _) in zip(ties, own, found, strict=True):
                fitted[tie] = regression.fitted(shares[rows], None)
        self.current = self._with(fitted, self._stored)

    def maximised(self) -> Densities:
        """Return the densities that best fit the posteriors of the latest E-step."""
        fitted = {}
        self._joined.clear()
        for tie in self._ties:
            regression, shares = self._gathered(tie, self._noted)
            fitted[tie] = regression.fitted(shares, None if self._rows["unknown"][tie] else self._stored[tie])
        return self._with(fitted, self.current)

    def store(self) -> None:
        for tie in self._ties:
            density = self.current[tie]
            if not np.isfinite(density.rows).all() or (
                density.family == "poisson" and not density.rows[:, 0].all()
            ):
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

    def _samples(self, tie: int, noted: dict[int, Posteriors]) -> list[tuple[int, Sample, Floats]]:
        """Return the samples of a density, each between the number of its block and the posteriors."""
        blocks = (each for world in sorted(noted) for each in noted[world])
        return [
            (number, sample, posteriors)
            for number, (block, posteriors) in enumerate(blocks)
            for sample in block.samples
            if self._rows["tie"][sample.definition] == tie
        ]

    def _factors(self, tie: int, noted: dict[int, Posteriors]) -> Ints:
        """Return a number for the factor of each measurement, which no other block has."""
        samples = self._samples(tie, noted)
        return np.concatenate([pack_pairs(np.array(block), each.factor) for block, each, _ in samples])

    def _gathered(self, tie: int, noted: dict[int, Posteriors]) -> tuple[Regression, Floats]:
        """Return the measurements of a density in all worlds, and the posterior of its rows at each."""
        samples = self._samples(tie, noted)
        if tie not in self._regressions:
            values = np.concatenate([each.values for _, each, _ in samples])
            inputs = np.concatenate([each.inputs for _, each, _ in samples])
            self._regressions[tie] = Regression(self._stored[tie], values, inputs, self._prior)
        shares = [found if each.is_in_order else found[each.factor] for _, each, found in samples]
        if not all(each.is_in_order for _, each, _ in samples):
            return self._regressions[tie], np.concatenate(shares)
        if (key := tuple(map(id, shares))) not in self._joined:
            self._joined[key] = shares[0] if len(shares) == 1 else np.concatenate(shares)
        return self._regressions[tie], self._joined[key]
