"""`fit`: the posterior mean of each table under a Dirichlet prior, or EM towards it."""

import math
from collections.abc import Sequence

import numpy as np

from prmkb import progress
from prmkb.arrays import Floats, Ints, float_totals
from prmkb.errors import PrmkbError
from prmkb.inference.factors import log
from prmkb.learning.data import Data, stored_data, tabled_data
from prmkb.learning.parameters import Parameters
from prmkb.records import Fitted
from prmkb.store.inputs import NamedTable
from prmkb.store.snapshot import Snapshot
from prmkb.structure.settings import Settings

TOLERANCE = 1e-7
"""EM has converged once an iteration adds less than this share to the log-likelihood and the log prior."""
MOST_UNSEEN_LISTED = 100
UNSEEN = 1e-12


def fit(
    snapshot: Snapshot,
    settings: Settings,
    tables: Sequence[NamedTable],
    prior: float,
    only: Sequence[str],
    iterations: int,
) -> Fitted:
    if not 0 <= prior < math.inf or iterations < 1:
        raise PrmkbError("--prior must be a number from 0, and --iterations at least 1")
    if snapshot.catalog.attribute_weighted.any():
        message = "a model with undirected factors, or attributes without a table, cannot be fitted"
        raise PrmkbError(message, hint="its total weight depends on the tables. Write it with tables alone.")
    parameters = Parameters(snapshot, only)
    data = list(tabled_data(snapshot, settings, tables) if tables else stored_data(snapshot, settings))
    if not data:
        raise PrmkbError(
            "there is nothing to learn from", hint="observe some findings, or give a table of cases."
        )
    indices = [parameters.index(part.setting.ground.tables) for part in data]
    complete = not parameters.has_noisy and all(part.complete for part in data)
    learn = _count if complete else _expect_and_maximise
    counts, log_likelihoods, converged = learn(
        snapshot, parameters, list(zip(data, indices, strict=True)), prior, iterations
    )
    parameters.store()
    unseen = np.flatnonzero(float_totals(parameters.row, counts, 0) < UNSEEN)
    return Fitted(
        tables=parameters.names,
        kept=parameters.kept,
        method="counting" if complete else "em",
        iterations=max(len(log_likelihoods) - 1, 1),
        converged=converged,
        log_likelihood=log_likelihoods[-1],
        log_likelihoods=log_likelihoods,
        unseen=len(unseen),
        unseen_rows=[parameters.describe(row) for row in unseen[:MOST_UNSEEN_LISTED].tolist()],
    )


_Learned = tuple[Floats, list[float], bool]
"""The counts, the log-likelihoods, and whether they converged."""


def _count(
    snapshot: Snapshot, parameters: Parameters, data: list[tuple[Data, Ints]], prior: float, _: int
) -> _Learned:
    found = [part.count(snapshot.database) for part, _ in data]
    counts = sum(
        (_tied(parameters, index, seen) for (_, index), seen in zip(data, found, strict=True)), np.zeros(1)
    )
    parameters.probs = parameters.estimate(counts + prior)
    terms = (
        seen[seen > 0] @ log(_probs(parameters, *pair)[seen > 0])
        for pair, seen in zip(data, found, strict=True)
    )
    return counts, [math.fsum(terms)], True


def _expect_and_maximise(
    _: Snapshot, parameters: Parameters, data: list[tuple[Data, Ints]], prior: float, iterations: int
) -> _Learned:
    possible, log_likelihoods, before = parameters.probs > 0, [], -math.inf
    while True:
        progress.report("Fitting", len(log_likelihoods), iterations)
        log_likelihood, counts = 0.0, np.zeros(len(possible))
        for part, index in data:
            more, expected = part.expect(_probs(parameters, part, index))
            log_likelihood, counts = log_likelihood + more, counts + _tied(parameters, index, expected)
        log_likelihoods.append(log_likelihood)
        objective = log_likelihood + (prior and prior * float(log(parameters.probs[possible]).sum()))
        converged = objective - before <= TOLERANCE * abs(objective)
        if converged or len(log_likelihoods) > iterations:
            return counts, log_likelihoods, converged
        parameters.probs, before = parameters.estimate(counts + prior * possible), objective


def _probs(parameters: Parameters, part: Data, index: Ints) -> Floats:
    return np.where(index >= 0, parameters.probs[index], part.setting.ground.tables.probs)


def _tied(parameters: Parameters, index: Ints, counts: Floats) -> Floats:
    return float_totals(index[index >= 0], counts[index >= 0], len(parameters.probs))
