"""Where EM starts for densities that are written `{ ? }`.

Under such a density the posteriors of the rows say only what the rest of the model and of the data does. If
that tells the rows apart, it is the start. Otherwise each row gets a *centre* among the measurements, and
takes those that are near it:

- A faint difference between the rows, as from a few labels, is stretched, so the states keep their meaning.
- Rows that nothing tells apart are spread along the direction in which the measurements vary most, in
  ascending order. Later starts put them on measurements that are drawn at random.
"""

import numpy as np
from scipy import special

from prmkb.base.arrays import Floats, Ints, factorize_rows
from prmkb.learning.parameters import UNSEEN

FAINT, STRETCHED, RESTART_NOISE = 0.2, 0.8, 0.5
"""These are distances between centres, in standard deviations of the measurements."""
DIGITS = 6


def first_shares(shares: Floats, points: Floats, rng: np.random.Generator | None) -> Floats:
    """Return [point, row] for some posterior `shares`. The `points` have a column for each density that
    shares those, with its standardised measurement or else zero. The first start has no `rng`."""
    counts = shares.sum(axis=0)
    is_seen = counts >= UNSEEN
    centres = shares.T @ points / np.maximum(counts, UNSEEN)[:, None]
    centres = (centres - counts @ centres / counts.sum()).round(DIGITS) + 0.0
    kind = factorize_rows(is_seen, *centres.T)[0]
    tied = [np.flatnonzero(kind == each) for each in np.flatnonzero(np.bincount(kind[is_seen]) > 1)]
    spread = float(np.sqrt(counts @ (centres**2).mean(axis=1) / counts.sum()))
    if spread >= FAINT and not tied and rng is None:
        return shares
    offsets = np.zeros(centres.shape)
    for rows in tied:
        offsets[rows] = _apart(points - centres[rows[0]], shares[:, rows].sum(axis=1), rows, rng)
    if 0 < spread < FAINT:
        centres = (centres * STRETCHED / spread).clip(-2, 2)
    centres += offsets
    if rng is not None:
        centres += rng.normal(0, RESTART_NOISE, centres.shape)
    with np.errstate(divide="ignore"):
        logs = np.log(shares) + 2 * points @ centres.T - (centres**2).sum(axis=1)
    return np.asarray(special.softmax(logs, axis=1) * shares.sum(axis=1, keepdims=True))


def _apart(points: Floats, weights: Floats, rows: Ints, rng: np.random.Generator | None) -> Floats:
    """Return a different centre for each of some rows, among weighted points whose mean is zero."""
    weights = weights / weights.sum()
    if rng is not None:
        return points[rng.choice(len(points), len(rows), p=weights)]
    variances, directions = np.linalg.eigh((points * weights[:, None]).T @ points)
    direction = directions[:, -1]
    direction = direction * np.sign(direction[np.argmax(np.abs(direction) > 1e-9)])
    distances = special.ndtri((np.arange(len(rows)) + 0.5) / len(rows)) * np.sqrt(max(variances[-1], 0))
    return np.outer(distances, direction)
