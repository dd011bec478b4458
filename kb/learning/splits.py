"""The ways to deal findings into the folds of a cross-validation."""

from typing import Literal

import numpy as np

from prmkb.base.arrays import Bools, Ints, distinct, factorize, factorize_rows
from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError
from prmkb.graph.factors import log
from prmkb.store.cases.grouping_columns import MIN_GROUPS, Grouping

LEARNED_FROM, LEFT_OUT = -1, 1 << 30
"""In place of a fold: what is never tested but learned from, and what is neither."""
CODE_SHARE = 0.7
"""Values are codes if, joined in pairs, they keep less than this share of what they tell."""
SHRINKAGES = (1.0, 10.0)
"""A group's shares lean on the overall ones, which count as so many findings. The better is taken."""


@frozen
class Split:
    """Which findings are predicted together, and what may be learned from for that."""

    fold: Ints
    """Of each finding."""
    learned_from: str
    """What a fold is predicted with, in words."""
    is_forward: bool = False
    """Whether a fold learns only from those before it."""
    keeps_together: Literal["findings", "instances", "steps"] = "findings"
    """With the latter two, the other findings of a fold's instances or steps are not learned from either."""

    @property
    def numbers(self) -> list[int]:
        return distinct(self.fold[(self.fold != LEARNED_FROM) & (self.fold != LEFT_OUT)]).tolist()

    def withheld(self, number: int) -> Bools:
        """Mark the findings from which a fold must not learn."""
        return self.fold >= number if self.is_forward else self.fold == number


def at_random(truth: Ints, folds: int, seed: int) -> Split:
    """Deal the findings at random, so that all folds get the states in the same shares."""
    fold = _dealt(truth, folds, seed)
    others = int(fold.max())
    return Split(fold, f"the other {others:,} of {others + 1:,} random folds")


def by_group(truth: Ints, grouping: Grouping, folds: int, seed: int) -> Split:
    """Deal the findings that share a value into one fold. One without a value is a group of its own."""
    name, rank = grouping.name, grouping.rank
    if grouping.values < 2:
        raise _too_few_values("--group", name)
    group, first = factorize(np.where(rank < 0, -1 - np.arange(len(rank)), rank) + len(rank))
    states = int(truth.max()) + 1
    counts = np.bincount(group * states + truth, minlength=len(first) * states).reshape(-1, states)
    return Split(
        _dealt(counts.argmax(axis=1), folds, seed)[group],
        f"other values of {name}",
        keeps_together="instances",
    )


def by_order(grouping: Grouping, folds: int) -> Split:
    """Cut the findings into spans of their values, so that later ones are predicted from earlier ones."""
    name, known = grouping.name, grouping.rank >= 0
    if not grouping.is_ordered:
        hint = "it takes numbers, and dates written as 2026-03-31. To keep like values together, use --group."
        raise PrmkbError(f"--by cannot put the values of {name} in order", hint=hint)
    if grouping.values < 2:
        raise _too_few_values("--by", name)
    fold = np.full(len(known), LEFT_OUT)
    fold[known] = spans(grouping.rank[known], folds)
    return Split(fold, f"earlier values of {name}", is_forward=True, keeps_together="instances")


def spans(values: Ints, folds: int) -> Ints:
    """Cut the different values into one span more than there are folds. The first is only learned from."""
    ordered = distinct(values)
    return ordered.searchsorted(values) * min(folds + 1, len(ordered)) // len(ordered) + LEARNED_FROM


def together(groupings: list[Grouping]) -> Grouping:
    """Return the groups that agree in all of some columns."""
    if len(groupings) == 1:
        return groupings[0]
    ranks = [each.rank for each in groupings]
    rank = np.where(np.max(ranks, axis=0) < 0, -1, factorize_rows(*ranks)[0])
    return Grouping(",".join(each.name for each in groupings), rank, is_ordered=False)


def come_in_clumps(groupings: list[Grouping]) -> bool:
    """Say whether some columns have under half the combinations that they would have by chance.

    So it is with the height, weight and age of patients who each have many rows.
    """
    rng, ranks = np.random.default_rng(0), [each.rank for each in groupings]
    return 2 * len(factorize_rows(*ranks)[1]) < len(factorize_rows(*map(rng.permutation, ranks))[1])


def told_by(truth: Ints, grouping: Grouping) -> float:
    """Return the log loss that is saved by knowing only the other findings of each one's group.

    It is zero if the groups are too few to be identities.
    """
    return _saved(truth, grouping.rank) if grouping.values >= MIN_GROUPS else 0.0


def is_a_code(truth: Ints, grouping: Grouping) -> bool:
    """Say whether ordered values name their groups, rather than measure something.

    Neighbouring values of a measurement say much the same about the findings, so joining them in pairs loses
    little. Those of a code are unrelated, and joining them loses about half.
    """
    told, rank = told_by(truth, grouping), grouping.rank
    pairings = (np.where(rank < 0, -1, (rank + shift) // 2) for shift in (0, 1))
    return told > 0 and min(_saved(truth, pairs) for pairs in pairings) < CODE_SHARE * told


def _saved(truth: Ints, rank: Ints) -> float:
    """Return the mean log loss that is saved by predicting each finding from the others of its rank."""
    known = rank >= 0
    share = (np.bincount(truth) / len(truth))[truth[known]]
    group = factorize(rank[known])[0]
    cell = factorize(group * (int(truth.max()) + 1) + truth[known])[0]
    alike, others = np.bincount(cell)[cell] - 1, np.bincount(group)[group] - 1
    saved = (log((alike + weight * share) / (others + weight) / share).sum() for weight in SHRINKAGES)
    return float(max(saved)) / len(truth)


def _dealt(kinds: Ints, folds: int, seed: int) -> Ints:
    """Give each item a fold, at random, but so that all folds have the `kinds` in the same shares."""
    order = np.random.default_rng(seed).permutation(len(kinds))
    fold = np.empty(len(kinds), np.int64)
    fold[order[np.argsort(kinds[order], kind="stable")]] = np.arange(len(kinds)) % folds
    return fold


def _too_few_values(option: str, name: str) -> PrmkbError:
    hint = "name a column that differs among them, and that does not change over time."
    return PrmkbError(f"{option} needs two values or more of {name} among the findings to predict", hint=hint)
