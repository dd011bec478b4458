"""What one request of the page asks for, and the answers that its parts share."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints, distinct
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.causal.interventions import Interventions
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError
from prmkb.graph.findings import NO_FINDINGS
from prmkb.graph.network import GroundNetwork
from prmkb.serving.page.baseline import Baseline, in_conflict
from prmkb.store.catalog.steps import FOREVER
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.beliefs import Beliefs, beliefs_in
from prmkb.tasks.suspects import Suspects
from prmkb.temporal.periods import Period
from prmkb.temporal.template import Template
from prmkb.verbs.finding_files import Typed
from prmkb.verbs.options import Options

MAX_PAGE = 10**7


@frozen
class Asked:
    """The parameters of the page's URL."""

    # The scenario
    given: tuple[str, ...] = ()
    do: tuple[str, ...] = ()
    then: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    at: str = ""
    approximate: str = ""
    # The suspects
    search: str = ""
    rank: str = ""
    """The number of their page."""
    # The view
    view: str = ""
    colour: str = ""
    of: str = ""
    by: str = ""
    group: str = ""
    """These three are a class, what it is grouped by, and `=` before the value of the group that is open."""
    page: str = ""
    # An instance's page, and the box
    about: str = ""
    state: str = ""
    ask: str = ""

    @staticmethod
    def read(members: Mapping[str, Any]) -> "Asked":
        """Take the known ones out of a list of texts for each parameter."""
        found: dict[str, Any] = {}
        for field in fields(Asked):
            texts = members.get(field.name, [])
            if type(texts) is not list or not all(type(text) is str for text in texts):
                raise PrmkbError(f"{field.name!r} must be a list of texts")
            if texts:
                found[field.name] = tuple(map(Typed, texts)) if field.default == () else texts[-1]
        return Asked(**found)

    def options(self, memory: str | int | None) -> Options:
        """Return the scenario as the options of a verb."""
        return Options(
            given=self.given,
            do=self.do,
            then=self.then,
            ignore=self.ignore,
            at=self.at or None,
            approximate=bool(self.approximate),
            memory=memory,
        )


def page_number(text: str) -> int:
    return min(int(text), MAX_PAGE) if text.isdecimal() and len(text) < 20 else 0


class Instance(NamedTuple):
    number: int
    name: str
    label: str
    cls: str
    id: str
    naming: str
    component: int

    @property
    def is_flat(self) -> bool:
        """Whether its variables stand for themselves, as those of a plain network and the atoms of rules
        do."""
        return self.naming not in ("table", "system")


class Scene:
    """One state of the knowledge base under the scenario of a request."""

    def __init__(self, snapshot: Snapshot, query: Query, asked: Asked, baseline: Baseline) -> None:
        self.snapshot, self.catalog, self.asked, self._baseline = snapshot, snapshot.catalog, asked, baseline
        self.step = self.last_evidence = 0
        """The step that is shown, and the last with stored evidence."""
        self.done = 1.0
        """The share of the components in which `suspects` has looked."""
        self.left_out = NO_INTS
        """The components that `suspects` goes without, since their stored findings conflict."""
        query.period.check(snapshot)
        if self.catalog.temporal:
            self.last_evidence = Period.last_evidence(snapshot, NO_FINDINGS, FOREVER)
            self.step = query.period.resolve(snapshot, NO_FINDINGS)[0][-1]
            query = replace(query, period=Period(at=self.step))
        self.query = query
        self.components = snapshot.components[0]
        if not len(self.components):
            raise PrmkbError("the knowledge base has no variables", hint="load a table of instances.")

    def beliefs(self, components: Ints) -> Beliefs:
        asked = self.asked
        scenario = (asked.given, asked.do, asked.then, asked.ignore, asked.approximate, self.step)
        return self.snapshot.cached(
            ("beliefs", scenario, components.tobytes()),
            lambda: beliefs_in(self.snapshot, self.query, components, self.step),
            lambda beliefs: 2 * beliefs.nbytes,
            needs_findings=True,
        )

    @cached_property
    def suspects(self) -> Suspects:
        """The suspects of the whole knowledge base under the scenario, as far as they are known yet."""
        interventions = Interventions.of(self.snapshot, self.query)
        touched = distinct(np.append(interventions.components, interventions.given_components))
        is_a_copy = self.snapshot.cache.revision is None  # with atoms that only this scenario names
        if len(self.components) in (1, len(touched)) or is_a_copy:
            return Suspects.among(self.beliefs(self.components), self.catalog)
        stored = replace(self.query, given=(), do=(), then=(), ignore=())
        suspects, self.done = self._baseline.found(self.snapshot, stored, self.step)
        self.left_out = np.setdiff1d(in_conflict(self.snapshot), touched)
        if len(touched):
            suspects = suspects.updated(self.beliefs(touched), self.catalog)
        return suspects

    def instances(self, numbers: Sequence[int]) -> list[Instance]:
        def read() -> list[Instance]:
            self.snapshot.database.define("page/labels")
            rows = self.snapshot.database.run(
                "page/instances", wanted={"instance": np.array(numbers, np.int64)}
            )
            found = {row[0]: Instance(*row) for row in rows}
            return [found[number] for number in numbers]

        return self.snapshot.cached(("instances", *numbers), read, lambda found: 400 * len(found))

    def structure(self, components: Ints) -> GroundNetwork:
        """Return some components, or one step of them with the arcs of all steps."""
        if self.catalog.temporal:
            return Template.read(self.snapshot, components, None).network
        return self.snapshot.structure(components)

    def structure_now(self, components: Ints) -> GroundNetwork:
        """Return the `structure` with only the arcs of the step that is shown."""
        if not self.snapshot.head.has_past:
            return self.structure(components)
        template = Template.read(self.snapshot, components, None)
        network, past = template.network, template.past
        assert past
        return replace(
            network, arcs=network.arcs[(past.arc_first <= self.step) & (self.step <= past.arc_last)]
        )


def components_of(instances: Sequence[Instance]) -> Ints:
    return distinct(np.array([instance.component for instance in instances], np.int64))


class Part(NamedTuple):
    """What the script gets for one part of the page."""

    html: str
    data: object = None
