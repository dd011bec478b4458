"""Reading a model. Every gate, event and sequence becomes a boolean variable of one flat network."""

import math
from collections.abc import Sequence

import numpy as np

from prmkb.errors import Location, PrmkbError
from prmkb.formats.networks.xmltree import Document, Element, text_of
from prmkb.formats.open_psa import event_trees
from prmkb.formats.open_psa.common_causes import Group
from prmkb.formats.open_psa.expressions import YEAR, Expressions
from prmkb.formats.open_psa.files import DEFINITIONS, MAX_DEPTH, Files
from prmkb.formats.open_psa.gates import Gates, Owner, chance
from prmkb.formats.open_psa.names import Defined, Names
from prmkb.model.records import FAULT_TREE, Class, Definition, Model, Table
from prmkb.model.types import BOOLEAN


def read_open_psa(documents: Sequence[Document], mission_time: float | None = None) -> Model:
    """Read the files of one model. The mission time is in hours, and by default a year."""
    time = YEAR if mission_time is None else mission_time
    if not 0 <= time < math.inf:
        raise PrmkbError(f"--mission-time is {time}", hint="give the hours, as a number from 0 up.")
    return _Reader(documents, time).model()


class _Reader:
    def __init__(self, documents: Sequence[Document], time: float) -> None:
        self._first, self._files = documents[0].path, Files(documents)
        self._events, self._parameters = Names(), Names()
        self._trees: list[str] = []
        self._groups: list[Group] = []
        self._of_event_trees: list[Element] = []
        for document in documents:
            self._collect(self._files.top_level(document), scope=(), private=False)
        self._expressions = Expressions(self._files, self._parameters, time)
        self._gates = Gates(self._files, self._events, self._expressions)

    def model(self) -> Model:
        files, gates = self._files, self._gates
        for group in self._groups:
            group.define(files, self._expressions, gates)
        for event, name in gates.titles.items():
            if name not in gates.attributes:
                gates.define(name, self._definition(event), event.element)
        gates.refuse_cycles()
        event_trees.EventTrees(files, self._of_event_trees, self._events, self._expressions, gates).define()
        if not gates.attributes:
            message = "the file defines no gate, no event and no sequence"
            raise PrmkbError(message, Location(str(self._first)), "load the other files of the model too.")
        names = dict.fromkeys([*gates.titles.values(), *gates.attributes])
        labels = {name: event.element.find("label") for event, name in gates.titles.items()}
        shown = {name: " ".join(text_of(each).split()) for name, each in labels.items() if each is not None}
        name = self._trees[0] if len(self._trees) == 1 else self._first.name.partition(".")[0]
        # A class cannot implement an interface of its own name, but then that name says the same.
        interfaces = {FAULT_TREE: Class(FAULT_TREE, (), interface=True)} if name != FAULT_TREE else {}
        tree = Class(name, tuple(gates.attributes[each] for each in names), ancestors=tuple(interfaces))
        return Model(
            {BOOLEAN.name: BOOLEAN},
            interfaces | {name: tree},
            plain_class=name,
            display_names={event: text for event, text in shown.items() if text and text not in names},
        )

    def _collect(
        self, elements: list[Element], scope: tuple[str, ...], private: bool, depth: int = 0
    ) -> None:
        """Note all the definitions among some elements. They are `private` unless they say otherwise."""
        files = self._files
        for element in elements:
            if depth > MAX_DEPTH:
                hint = f"nest at most {MAX_DEPTH} of them."
                raise files.error(element, "the components are nested too deeply", hint)
            is_private = self._is_private(element, private)
            if element.tag in ("model-data", "opsa-mef"):
                self._collect(files.content(element), scope, private, depth + 1)
            elif element.tag in ("define-fault-tree", "define-component"):
                name = files.name(element)
                if element.tag == "define-fault-tree":
                    self._trees.append(name)
                self._collect(files.content(element), (*scope, name), is_private, depth + 1)
            elif element.tag in DEFINITIONS:
                kind = str(element.tag).removeprefix("define-")
                new = Defined(kind, files.name(element), scope, is_private, element, files.place(element))
                (self._parameters if kind == "parameter" else self._events).add(new)
            elif element.tag == "define-ccf-group":
                self._groups.append(Group.of(files, element, scope, is_private))
                for member in self._groups[-1].members:
                    self._events.add(member)
            elif element.tag in event_trees.DEFINITIONS:
                self._of_event_trees.append(element)
            else:
                raise files.unread(element, "a definition")

    def _is_private(self, element: Element, inherited: bool) -> bool:
        if (role := element.get("role")) is None:
            return inherited
        if role.strip() not in ("private", "public"):
            raise self._files.error(element, f"there is no role {role[:50]!r}", "write private or public.")
        return role.strip() == "private"

    def _definition(self, event: Defined) -> Definition:
        if event.kind == "house-event" and not self._files.content(event.element):
            return chance(0.0)
        (content,) = self._files.arguments(event.element, 1)
        if event.kind == "basic-event":
            return Table((), np.array([self._expressions.distribution(content, event.scope, event.name)]))
        return self._gates.formula(content, Owner(self._gates.titles[event], event.scope))
