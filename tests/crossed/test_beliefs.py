"""What the page and the report show of every variable: its posterior, and its prior."""

import numpy as np
import pytest

from prmkb.results.listings import Listing, Names
from prmkb.store.catalog.steps import STATIC
from prmkb.tasks.beliefs import beliefs_in
from prmkb.verbs.options import query_of
from tests.crossed.conftest import assert_agrees
from tests.generator.skeletons import LAST
from tests.oracle.truth import Truth

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")


def test_the_beliefs_of_some_components(case, kb, ways, rng):
    last = LAST if case.switches.time else 0
    query, step = query_of(ways[-1]), rng.randint(0, last)

    def answer(snapshot):
        every = snapshot.components[0].tolist()
        components = np.array(sorted(rng.sample(every, rng.randint(1, len(every)))))
        beliefs = beliefs_in(snapshot, query, components, step)
        steps = np.where(snapshot.catalog.attribute_static[beliefs.attribute], STATIC, step)
        listing = Listing(beliefs.rank, steps, beliefs.instance, beliefs.attribute, beliefs.rank)
        return beliefs, Names(snapshot, listing).texts

    beliefs, names = kb._ask(query, answer)
    prior = Truth(case.ground, horizon=step)
    for row, name in enumerate(names):
        if name not in case.truth.labels:  # an atom of the rules
            continue
        cells = slice(*beliefs.bounds[row : row + 2])
        for found, truth in ((beliefs.now, case.truth), (beliefs.prior, prior)):
            assert_agrees(found.probs[cells], truth.marginal(name), found.margins[cells].max(initial=0))
        assert beliefs.stored[row] == (name in case.stored)
        assert beliefs.forced[row] == (name in case.do) or (case.switches.repairs and beliefs.forced[row])
