"""The uncertain links, with their probabilities under the scenario."""

from typing import NamedTuple

from prmkb.base.arrays import NO_FLOATS, NO_INTS, Floats, Ints, places
from prmkb.serving.page.scene import Scene
from prmkb.tasks.beliefs import Beliefs, ranks_of


class Candidates(NamedTuple):
    instance: Ints
    target: Ints
    probability: Floats


def candidates(scene: Scene, beliefs: Beliefs) -> Candidates:
    """Return the links whose variables are among some beliefs."""
    if not scene.catalog.has_uncertain_links:
        return Candidates(NO_INTS, NO_INTS, NO_FLOATS)
    links = scene.snapshot.cached(
        "candidates",
        lambda: scene.snapshot.database.columns("page/candidates"),
        lambda columns: sum(column.nbytes for column in columns.values()),
    )
    row = places(beliefs.rank, ranks_of(links["instance"], links["attribute"]))
    found = row >= 0
    cells = beliefs.bounds[row[found]] + links["state"][found]
    return Candidates(links["instance"][found], links["target"][found], beliefs.now.probs[cells])
