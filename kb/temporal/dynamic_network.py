"""What a pass through time works on: one step of the network, its evidence, and a message to start from."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats, Ints
from prmkb.base.frozen import frozen
from prmkb.graph.network import GroundNetwork
from prmkb.store.catalog.steps import STATIC
from prmkb.store.evidence import stored_actions
from prmkb.temporal.history import History
from prmkb.temporal.messages import NO_MESSAGE, NO_STEP_FACTORS, Message, StepFactors
from prmkb.temporal.template import Template

PAIR_SIZE = 2
"""To approximate a network, a factor of a link and a candidate takes as much memory as so many variables."""


@frozen(eq=False)
class DynamicNetwork:
    """Some components, with the message after the step from which they start."""

    template: Template
    start: int
    message: Message
    history: History
    pairs: StepFactors = NO_STEP_FACTORS
    """What stands for readings through uncertain links that the template goes without."""

    def about(self, template: Template) -> "DynamicNetwork":
        """Return the dynamic network of a part of the template."""
        message, pairs = self.message.about(template.components), self.pairs.about(template.components)
        return DynamicNetwork(template, self.start, message, self.history.about(template), pairs)

    @property
    def counted(self) -> Ints:
        """The components whose message is over histograms."""
        return np.array([each.component for each in self.message.counted], np.int64)

    def anew(self) -> "DynamicNetwork | None":
        """Return the same components from step 0, if all the evidence and changes since then are at hand."""
        is_at_hand = self.history.reaches(STATIC) and not self.template.earliest
        return replace(self, start=STATIC, message=NO_MESSAGE) if is_at_hand else None

    def ground(self) -> "DynamicNetwork":
        """Return this network or, if its message is over histograms, the same from step 0."""
        return replace(self, start=STATIC, message=NO_MESSAGE) if self.message.counted else self

    def size(self, first: int, last: int) -> int:
        """Return about how many variables the steps from `first` to `last` unroll to."""
        static = int(self.template.static.sum())
        return static + (last - first + 1) * (len(self.template) - static) + PAIR_SIZE * len(self.pairs.step)

    def unroll(self, first: int, last: int) -> tuple[GroundNetwork, Floats]:
        """Return the network of the steps from `first` to `last` after their stored actions, with the factors
        that stand for readings. Also return, by component, ln of what was divided out of those."""
        network = self.template.unroll(first, last, self.history.findings(first - 1, last))
        populations = self.history.populations(first, last)
        readings = populations.message() if populations else NO_MESSAGE
        readings += self.pairs.between(first, last)
        return readings.added_to(
            stored_actions.applied(network, self.history.actions(first, last)), self.template.components
        )
