"""A rule's choice among several heads, as causes of two states: one *indicator* for each head.

Where probabilities are found, indicator k is the function [choice = k]. In the logic of a goal it is the
other way round: the choice is the k whose indicator is present, or none. The goal fails if two are present.
"""

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, among, distinct, ranges
from prmkb.base.frozen import frozen
from prmkb.graph import editing
from prmkb.graph.gates import AND
from prmkb.graph.network import GroundNetwork
from prmkb.store.catalog.catalog import Catalog


@frozen(eq=False)
class Indicators:
    """Each has a place, and says whether the choice at some place has a state."""

    place: Ints
    choice: Ints
    state: Ints

    def of(self, choices: Ints) -> "Indicators":
        kept = among(self.choice, choices)
        return Indicators(self.place[kept], self.choice[kept], self.state[kept])

    def as_choices(self, places: Ints, states: Ints) -> tuple[Ints, Ints]:
        """Return some causes and their states, with each indicator as the outcome of its choice."""
        places, states, is_indicator = places.copy(), states.copy(), among(places, self.place)
        which = self.place.searchsorted(places[is_indicator])
        places[is_indicator], states[is_indicator] = self.choice[which], self.state[which]
        return places, states


NO_INDICATORS = Indicators(NO_INTS, NO_INTS, NO_INTS)


def with_indicators(ground: GroundNetwork, catalog: Catalog) -> tuple[GroundNetwork, Indicators]:
    """Add an indicator for each head of each choice that has several."""
    of_atoms = [number for cls in catalog.atom_classes for number in catalog.attributes[cls].values()]
    is_of_atom = among(ground.variables.attribute, np.array(sorted(of_atoms), np.int64))
    if not len(choices := np.flatnonzero(is_of_atom & (ground.sizes > 2))):
        return ground, NO_INDICATORS
    heads = ground.sizes[choices] - 1
    choice, state = choices.repeat(heads), ranges(1, heads)
    ground, place = editing.with_variables(ground, np.full(len(choice), 2), choice)
    for size in distinct(ground.sizes[choices]).tolist():
        for k in range(1, size):
            alike = (ground.sizes[choice] == size) & (state == k)
            ground = editing.with_table(ground, place[alike], _truths(np.arange(size) == k), choice[alike])
    return ground, Indicators(place, choice, state)


def with_choices_as_functions(network: GroundNetwork, indicators: Indicators) -> tuple[GroundNetwork, Ints]:
    """Make each choice a function of its indicators. Also return variables that all hold if no two clash.

    The indicators are read in turn. A running variable holds the last one present, and ends as the choice.
    """
    agreeing = []
    for size in distinct(network.sizes[indicators.choice]).tolist():
        alike = network.sizes[indicators.choice] == size
        choices, rows = distinct(indicators.choice[alike]), indicators.place[alike].reshape(-1, size - 1)
        so_far = rows[:, 0]
        for k in range(2, size):
            before, is_present = np.indices((k, 2))
            network, agrees = editing.with_variables(network, np.full(len(choices), 2), choices)
            is_alone = (before == 0) | (is_present == 0)
            network = editing.with_table(network, agrees, _truths(is_alone), so_far, rows[:, k - 1])
            agreeing.append(agrees)
            after = choices
            if k < size - 1:
                network, after = editing.with_variables(network, np.full(len(choices), k + 1), choices)
            table = np.eye(k + 1)[np.where(is_present, k, before)]
            network, so_far = editing.with_table(network, after, table, so_far, rows[:, k - 1]), after
    return network, np.concatenate(agreeing)


def with_conjunction(
    network: GroundNetwork, goal: Ints, marks: Bools, others: Ints
) -> tuple[GroundNetwork, Ints]:
    """Add a variable that says that the goal is in a marked state, and that all the `others` hold."""
    network, holds = editing.with_variables(network, np.array([2]), goal)
    network = editing.with_table(network, holds, _truths(marks), goal)
    network, both = editing.with_variables(network, np.array([2]), goal)
    inputs = np.append(holds, others)
    return editing.with_gates(network, both.repeat(len(inputs)), AND, (inputs, False)), both


def _truths(holds: Bools) -> Floats:
    """Return the table of a function, given whether it holds in each row."""
    return np.stack([~holds, holds], axis=-1).astype(np.float64)
