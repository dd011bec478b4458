"""Variables as cards, with a button for each state. Lengths are in pixels, and page.css has the same."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prmkb.base.lazy import cached_property
from prmkb.plotting.markup import Html, tag
from prmkb.plotting.suspect_table import figure
from prmkb.results.listings import Listing, Names
from prmkb.results.style import clipped
from prmkb.serving.page.numbers import number_texts
from prmkb.serving.page.scene import Instance, Scene
from prmkb.serving.page.widgets import about
from prmkb.store.catalog.steps import STATIC
from prmkb.tasks.beliefs import UNKNOWN, Beliefs
from prmkb.tasks.suspects import Suspects

INSTANCE_WIDTH, VARIABLE_WIDTH, HEAD, LINE, FOOT = 318, 184, 30, 24, 8
MAX_STATES, MAX_VARIABLES = 8, 40
"""A card has the likeliest so many states of a variable, and the first so many variables of an instance."""
SHORT_LABEL = 7
"""States whose labels are no longer go two to a line."""
SHORT_TITLE = 20
"""A variable's card has room for so many characters."""


class Card(NamedTuple):
    html: Html
    size: tuple[float, float]


class _Lines(NamedTuple):
    html: Html
    lines: int


class Deck:
    """Makes the cards of the variables that some beliefs are about."""

    def __init__(self, scene: Scene, beliefs: Beliefs, focus: int | None = None) -> None:
        """The variable in the row `focus` stands out, and shows all its states."""
        self._scene, self._catalog, self.beliefs, self._focus = scene, scene.catalog, beliefs, focus
        self._numbers: dict[int, str] = {}

    @cached_property
    def suspects(self) -> Suspects:
        return Suspects.among(self.beliefs, self._catalog)

    @cached_property
    def _suspect_states(self) -> set[tuple[int, int, int]]:
        columns = self.suspects.instance, self.suspects.attribute, self.suspects.state
        return set(zip(*(column.tolist() for column in columns), strict=True))

    def names(self, rows: Sequence[int]) -> list[str]:
        """Return the names of some variables, without a step."""
        beliefs, chosen = self.beliefs, np.array(rows, np.int64)
        rank, static = beliefs.rank[chosen], np.full(len(chosen), STATIC)
        listing = Listing(rank, static, beliefs.instance[chosen], beliefs.attribute[chosen], rank)
        return Names(self._scene.snapshot, listing).texts.tolist()

    def at_step(self, row: int, name: str) -> str:
        """Return the name that a finding on a variable has."""
        if self._catalog.attribute_static[self.beliefs.attribute[row]]:
            return name
        return f"{name}@{self._scene.snapshot.clock.text(self.beliefs.step)}"

    def of_instances(self, instances: Sequence[Instance]) -> list[Card]:
        rows = [self.beliefs.rows_of(instance.number) for instance in instances]
        shown = [
            row for some in rows for row in some if row < some.start + MAX_VARIABLES or row == self._focus
        ]
        names = dict(zip(shown, self.names(shown), strict=True))
        self._numbers |= number_texts(self._scene, self.beliefs, shown)
        return [self._of_instance(*pair, names) for pair in zip(instances, rows, strict=True)]

    def of_variables(self, rows: Sequence[int]) -> list[Card]:
        cards = []
        self._numbers |= number_texts(self._scene, self.beliefs, rows)
        for row, name in zip(rows, self.names(rows), strict=True):
            states = self._states(row, name, is_narrow=True)
            title = _title(name, self._catalog.display_names.get(name, name))
            html = tag("article", title, tag("div", states.html, class_="variable"), class_="card single")
            cards.append(Card(html, (VARIABLE_WIDTH, HEAD + LINE * states.lines + FOOT)))
        return cards

    def _of_instance(self, instance: Instance, rows: range, names: dict[int, str]) -> Card:
        body, lines = [], 0
        for row in filter(names.__contains__, rows):
            attribute = self._catalog.attribute_name[self.beliefs.attribute[row]]
            states = self._states(row, names[row], is_narrow=False)
            name = tag("span", about(names[row], attribute), class_="name", title=attribute)
            style = "variable focus" if row == self._focus else "variable"
            body.append(tag("div", name, states.html, class_=style))
            lines += states.lines
        more = len(rows) - len(body)
        if more or (not body and self._catalog.attributes[instance.cls]):
            text = f"and {more:,} more" if more else "does not exist at this step"
            body.append(tag("div", text, class_="more"))
            lines += 1
        label = tag("small", clipped(instance.label, 80)) if instance.label else None
        title = tag("h3", about(instance.name, clipped(instance.name, 80)), label, title=instance.name)
        return Card(tag("article", title, body, class_="card"), (INSTANCE_WIDTH, HEAD + LINE * lines + FOOT))

    def _states(self, row: int, name: str, is_narrow: bool) -> _Lines:
        beliefs = self.beliefs
        kind, first = self._catalog.type_of(beliefs.attribute[row]), int(beliefs.bounds[row])
        if kind.is_numeric:
            return _Lines(tag("div", self._field(row, self.at_step(row, name)), class_="states"), 1)
        probs = beliefs.now.probs[first : beliefs.bounds[row + 1]]
        most = 25 * MAX_STATES if row == self._focus else MAX_STATES
        shown = np.sort(np.argsort(-probs, kind="stable")[:most]).tolist()
        name = self.at_step(row, name)
        cells = [self._button(row, name, state) for state in shown]
        if len(shown) < len(probs):
            cells.append(tag("span", f"{len(probs) - len(shown):,} more states", class_="more"))
        if kind.intervals:
            cells.append(self._field(row, name))
        labels = [*kind.labels[:most], *kind.display_labels[:most]]
        are_short = beliefs.now.exact and max(map(len, labels)) <= SHORT_LABEL
        in_pairs = are_short and not is_narrow and len(cells) != 3
        html = tag(
            "div", cells, class_="states pairs" if in_pairs else "states", role="group", aria_label=name
        )
        return _Lines(html, math.ceil(len(cells) / 2) if in_pairs else len(cells))

    def _button(self, row: int, name: str, state: int) -> Html:
        beliefs, now = self.beliefs, self.beliefs.now
        attribute, cell = int(beliefs.attribute[row]), int(beliefs.bounds[row]) + state
        kind, prob = self._catalog.type_of(attribute), float(now.probs[cell])
        label = kind.labels[state]
        shown = (kind.display_labels[state] if kind.display_labels else "") or label
        mark = source = self._source(row) if prob > 0 else ""
        if (int(beliefs.instance[row]), attribute, state) in self._suspect_states:
            mark = "suspect"
        text = figure(prob, now.exact, now.margins[cell] if len(now.margins) else 0)
        notes = [f"{name}={label}: {text}", "exact" if now.exact else "approximate", mark]
        if beliefs.prior is not UNKNOWN:
            notes.append(f"{figure(beliefs.before[cell], beliefs.prior.exact)} before any evidence")
        return tag(
            "button",
            tag("i", style=f"width:{100 * prob:.1f}%"),
            tag("span", clipped(shown, 60)),
            tag("span", text, class_="figure"),
            class_=f"state {mark}".strip(),
            title=", ".join(filter(None, notes)),
            aria_pressed="true" if source else "false",
            data_name=name,
            data_key=f"{name}={label}",
            data_p=prob,
            data_stored=bool(beliefs.stored[row]),
        )

    def _field(self, row: int, name: str) -> Html:
        """Return a field that has the measurement of a variable, or else says what to expect."""
        source, text = self._source(row), self._numbers.get(row)
        return tag(
            "input",
            class_=f"measurement {source if text else ''}".strip(),
            inputmode="decimal",
            value=text if source else None,
            placeholder="Type a value" if source or not text else text,
            title=f"Type a measurement of {name}, and press Enter",
            aria_label=f"A measurement of {name}",
            data_name=name,
            data_key=name,
            data_stored=bool(self.beliefs.stored[row]),
        )

    def _source(self, row: int) -> str:
        """Return the word for how a variable is known, or nothing."""
        beliefs = self.beliefs
        sources = {"forced": beliefs.forced, "supposed": beliefs.supposed, "stored": beliefs.stored}
        return next((word for word, marked in sources.items() if marked[row]), "")


def _title(name: str, shown: str) -> Html:
    """Return a variable's heading. Display names that are cut may look alike, so they follow the name."""
    if shown.replace(" ", "_") == name.replace(" ", "_"):
        return tag("h3", about(name, clipped(shown, 80)), title=name)
    whole = f"{name} · {clipped(shown, 300)}"
    if len(shown) <= SHORT_TITLE:
        return tag("h3", about(name, shown), title=whole)
    return tag("h3", about(name, clipped(name, 80)), tag("small", clipped(shown, 80)), title=whole)


def spread(cards: Sequence[Card]) -> Html:
    """Return cards side by side, in as many lines as they need."""
    return tag("div", [card.html for card in cards], class_="spread")
