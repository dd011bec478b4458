"""Reading what a pass through time needs: the template, and the last stored message that can be used."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Ints, among
from prmkb.graph.findings import Findings
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler
from prmkb.store.catalog.steps import FOREVER, STATIC, step_of
from prmkb.store.lookups import located
from prmkb.store.snapshot import Snapshot
from prmkb.temporal import checkpoints
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.history import History, Source
from prmkb.temporal.messages import NO_MESSAGE
from prmkb.temporal.populations import Counting
from prmkb.temporal.template import NamedMembers, Template


class NetworkReader:
    """Makes the `DynamicNetwork` of any components, under the evidence of one query."""

    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        compiler: Compiler,
        given: Findings,
        until: int,
        eps: float | None = None,
    ) -> None:
        """Evidence after step `until` is ignored. Messages that were tamed within `eps` may be used."""
        self._snapshot, self._eps = snapshot, eps
        given = given[step_of(given.variable) <= until]
        self._settings, self._compile = settings, compiler
        self._source = Source(snapshot, given, until, counting=None, block_steps=settings.strategy.steps)
        self._given_owners = located(snapshot, given.variable)

    def named(self, instance: Ints, first: Ints, last: Ints) -> NamedMembers:
        """Return the members of populations that must be unrolled one by one: each given `instance` from its
        `first` step to its `last`, and at all steps those with a finding of this call."""
        extra = self._given_owners.instance
        if not len(extra):
            return NamedMembers.of(instance, first, last)
        return NamedMembers.of(
            np.append(instance, extra),
            np.append(first, np.zeros_like(extra)),
            np.append(last, np.full_like(extra, FOREVER)),
        )

    def of(
        self,
        components: Ints,
        latest: int,
        named: NamedMembers | None,
        together: bool = False,
        gradients: bool = False,
    ) -> Iterator[DynamicNetwork]:
        """Yield the dynamic networks of some components, one for each step of their stored messages.

        A message is used only if it is no later than step `latest`, and earlier than any finding of this
        call. With `together`, there is one network, from step 0 if need be. Without `named`, every
        member of a population is unrolled. A request for `gradients` needs that said here.
        """
        snapshot, owners, source = self._snapshot, self._given_owners, self._source
        if not self._settings.strategy.count_populations:
            named = None
        if named and snapshot.head.has_actions:
            named = NamedMembers.of(*map(np.append, vars(named).values(), _acted_members(snapshot)))
        if named:
            source = replace(source, counting=Counting(named, self._settings, self._compile, gradients))
        bounds = np.full(len(components), min(latest, source.until))
        touched = among(owners.component, components)
        np.minimum.at(
            bounds,
            components.searchsorted(owners.component[touched]),
            step_of(source.given.variable)[touched] - 1,
        )
        starts = [checkpoints.Start(STATIC, checkpoints.EXACT, components)] if len(components) else []
        if (bounds > STATIC).any() and checkpoints.are_stored(snapshot):
            stored = list(checkpoints.latest(snapshot.database, components, bounds, self._eps))
            starts = starts if together and len(stored) > 1 else stored
        for start, tame, some in starts:
            template = Template.read(snapshot, some, named, first=start + 1)
            message = NO_MESSAGE
            if start != STATIC:
                message = checkpoints.read(snapshot.database, template, some, start, tame)
            if message.counted and template.earliest:  # it may have to start again from step 0
                template = Template.read(snapshot, some, named)
            yield DynamicNetwork(template, start, message, History(template, source))


def _acted_members(snapshot: Snapshot) -> list[Ints]:
    """Return the columns of `NamedMembers` for the members of populations that have stored actions."""

    def read() -> list[Ints]:
        return list(snapshot.database.columns("evidence/acted_members").values())

    return snapshot.cached("acted members", read, needs_findings=True)
