"""Suspects: the states that the evidence has made much likelier than they were.

A state with the posterior p and the prior q has the score p · ln min(p / q, 100), so it must be both likely
and unexpected. One broken pipe can cut off a hundred sites, and should come before them. So the score of a
*root cause*, which depends on nothing else, is doubled, and that of an aggregate or an atom of rules is
halved. So is that of a mere symptom of those, which would otherwise come before what it shows.
"""

from dataclasses import fields
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import NO_BOOLS, NO_FLOATS, NO_INTS, Bools, Floats, Ints, Texts, among, distinct, marks
from prmkb.base.frozen import frozen
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.beliefs import UNKNOWN, Beliefs

LEAST_RATIO, LEAST_PROBABILITY = 1.5, 0.001
"""A suspect is at least so many times as likely as before, and at least so likely."""
LEAST_RATIO_IF_USUAL = 2.5
"""A state that was the likeliest already must have risen further. Else every sound pump would be suspect."""
GREATEST_RATIO = 100
DIGITS = 9
"""Scores that differ only by rounding are taken as equal."""


def is_helper(catalog: Catalog) -> Bools:
    """Mark the attributes that the author has not named: auxiliary ones, and choices such as `wet#1`."""
    of_atoms = (pair for cls in catalog.atom_classes for pair in catalog.attributes[cls].items())
    choices = np.array([number for name, number in of_atoms if "#" in name], np.int64)
    return catalog.attribute_auxiliary | marks(len(catalog.attribute_name), choices)


def may_be_suspect(catalog: Catalog) -> Bools:
    """Mark the attributes that the author has named, that have states, and that nobody decides."""
    return ~is_helper(catalog) & ~catalog.attribute_decision & ~catalog.attribute_numeric


def root_causes(catalog: Catalog) -> Bools:
    """Mark the attributes that depend on nothing but their own past."""
    reader = catalog.definition_attribute[catalog.chain_definition]
    is_own_past = (catalog.chain_route == "") & (catalog.chain_name == catalog.attribute_name[reader])
    return ~marks(len(catalog.attribute_name), reader[~is_own_past]) & ~catalog.attribute_bare


def _is_logic(catalog: Catalog) -> Bools:
    aggregates = np.array([number for number, each in catalog.functions.items() if not each.noisy], np.int64)
    return catalog.attribute_derived | marks(
        len(catalog.attribute_name), catalog.definition_attribute[aggregates]
    )


def _is_symptom_of_logic(catalog: Catalog) -> Bools:
    """Mark the attributes that read an aggregate or an atom of rules, and that no table reads."""
    names = catalog.attribute_name
    reads_logic = _is_among(catalog.chain_name, names[_is_logic(catalog) & ~catalog.attribute_auxiliary])
    readers = catalog.definition_attribute[catalog.chain_definition[reads_logic]]
    return marks(len(names), readers) & ~_is_among(names, catalog.chain_name)


def _is_among(names: Texts, others: Texts) -> Bools:
    return np.fromiter(map(set(others).__contains__, names), bool, len(names))


def _has_risen(beliefs: Beliefs) -> Bools:
    """Mark the states that have become much likelier."""
    now, before = beliefs.now.probs, beliefs.before
    has_risen = (now >= LEAST_RATIO * before) & (now >= LEAST_PROBABILITY)
    likeliest = beliefs.best_cells(before)
    others = before.copy()
    others[likeliest] = 0
    stands_out = before[likeliest] > others[beliefs.best_cells(others)] + 10.0**-DIGITS
    begins_well = beliefs.first_state[beliefs.attribute] >= 0
    usual = likeliest[stands_out & ~begins_well]
    has_risen[usual] &= now[usual] >= LEAST_RATIO_IF_USUAL * before[usual]
    # In time a failure becomes so likely that it cannot rise by much. Then the doubt about it must shrink.
    late = likeliest[begins_well & (before[likeliest] < 1 - LEAST_PROBABILITY)]
    has_risen[late] |= LEAST_RATIO_IF_USUAL * (1 - now[late]) <= 1 - before[late]
    has_risen[beliefs.usual_cells[begins_well]] = False  # as good as new
    return has_risen


@frozen(eq=False)
class Suspects:
    """A state of each of some variables."""

    instance: Ints
    attribute: Ints
    state: Ints
    probability: Floats
    prior: Floats
    has_prior: Bools
    margin: Floats
    exact: Bools
    score: Floats

    @staticmethod
    def among(beliefs: Beliefs, catalog: Catalog) -> "Suspects":
        """Return the strongest state of each variable that is suspect. Nothing that is known is."""
        now, before = beliefs.now.probs, beliefs.before
        risen = np.flatnonzero(_has_risen(beliefs))
        score = np.zeros(len(now))
        score[risen] = now[risen] * np.log(
            now[risen] / np.maximum(before[risen], now[risen] / GREATEST_RATIO)
        )
        cell = beliefs.best_cells(score)
        is_open = ~beliefs.is_known & may_be_suspect(catalog)[beliefs.attribute]
        rows = np.flatnonzero(is_open & (score[cell] > 0))
        is_effect = _is_logic(catalog) | _is_symptom_of_logic(catalog)
        weight = np.select([root_causes(catalog), is_effect], [2, 0.5], 1)[beliefs.attribute[rows]]
        return Suspects.at(beliefs, cell[rows], weight * score[cell[rows]])

    @staticmethod
    def at(beliefs: Beliefs, cells: Ints, scores: Floats) -> "Suspects":
        row, margins = beliefs.bounds.searchsorted(cells, "right") - 1, beliefs.now.margins
        return Suspects(
            instance=beliefs.instance[row],
            attribute=beliefs.attribute[row],
            state=cells - beliefs.bounds[row],
            probability=beliefs.now.probs[cells],
            prior=beliefs.before[cells],
            has_prior=np.full(len(cells), beliefs.prior is not UNKNOWN),
            margin=margins[cells] if len(margins) else np.zeros(len(cells)),
            exact=np.full(len(cells), beliefs.exact),
            score=scores.round(DIGITS),
        )

    def updated(self, beliefs: Beliefs, catalog: Catalog) -> "Suspects":
        """Return these with the suspects of some newer beliefs, in the place of those on their instances."""
        return self[~among(self.instance, distinct(beliefs.instance))] + Suspects.among(beliefs, catalog)

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: Ints | Bools) -> "Suspects":
        return Suspects(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Suspects") -> "Suspects":
        return Suspects(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


NO_SUSPECTS = Suspects(
    instance=NO_INTS,
    attribute=NO_INTS,
    state=NO_INTS,
    probability=NO_FLOATS,
    prior=NO_FLOATS,
    has_prior=NO_BOOLS,
    margin=NO_FLOATS,
    exact=NO_BOOLS,
    score=NO_FLOATS,
)


class Listed(NamedTuple):
    """One page of suspects, in order."""

    suspects: Suspects
    names: list[str]
    labels: list[str]
    """What people call each one's instance, or ''."""
    total: int


def listed(
    snapshot: Snapshot,
    suspects: Suspects,
    count: int,
    offset: int = 0,
    search: str = "",
    each: int | None = None,
) -> Listed:
    """Return the strongest of those whose names contain a text, with at most `each` of one attribute."""
    if not len(suspects):
        return Listed(suspects, [], [], 0)
    snapshot.database.define("page/labels")
    is_plain = not search and each is None
    rows = snapshot.database.run(
        "page/suspects",
        suspect={
            "row": np.arange(len(suspects)),
            "instance": suspects.instance,
            "attribute": suspects.attribute,
            "score": suspects.score,
        },
        search=search.lower(),
        considered=offset + count if is_plain else len(suspects),
        each=each or len(suspects),
        offset=offset,
        count=count,
    )
    chosen, names, labels, matches = map(list, zip(*rows, strict=True)) if rows else ([], [], [], [0])
    return Listed(
        suspects[np.array(chosen, np.int64)], names, labels, matches[0] if search else len(suspects)
    )
