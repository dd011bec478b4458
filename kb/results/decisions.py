"""What `decide` returns, and `mpe` with `top`."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import NO_FLOATS, NO_INTS, Bools, Floats, Ints, Texts, marks, offsets, owners, totals
from prmkb.base.lazy import cached_property
from prmkb.results.charts import MAX_BARS, Bar, Chart, Charted
from prmkb.results.layout import Layout
from prmkb.results.listings import Names
from prmkb.results.rows import Rows, Tabular
from prmkb.results.soundness import checked
from prmkb.results.style import percent


class _PolicyJson(TypedDict):
    decision: str
    given: dict[str, str]
    state: str


class _DecisionsJson(TypedDict):
    exact: bool
    expected_utility: float
    margin: NotRequired[float]
    policies: list[_PolicyJson]
    alternatives: NotRequired[list[dict[str, float | None]]]


class _RankedJson(TypedDict):
    log_probability: float
    states: dict[str, str]


class _ExplanationsJson(TypedDict):
    exact: bool
    explanations: list[_RankedJson]


class Rules(NamedTuple):
    """Rule k says: if the `known` variables from bounds[k] to bounds[k + 1] are as `seen`, take a `choice`.

    That is a position among its `options`, which go from option_bounds[k] to option_bounds[k + 1].
    """

    decision: Texts
    choice: Ints
    option_bounds: Ints
    options: Texts
    utilities: Floats
    """What each option is expected to be worth. Where that does not exist, it is NaN."""
    bounds: Ints
    known: Texts
    seen: Texts

    @property
    def chosen(self) -> Ints:
        """The position of each rule's choice among the options of all rules."""
        return self.option_bounds[:-1] + self.choice

    def columns(self) -> dict[str, NDArray[Any]]:
        """Return the conditions and the other options of each rule as text."""
        counts = np.diff(self.option_bounds)
        is_chosen = marks(len(self.options), self.chosen)
        has_utility = ~np.isnan(self.utilities)
        others = ~is_chosen & has_utility
        utilities = self.utilities + 0.0  # which turns -0 into 0
        numbers, which = np.unique(utilities[others], return_inverse=True)
        worth = np.array([f"{number:.8g}" for number in numbers.tolist()], object)[which]
        return {
            "decision": self.decision,
            "given": _joined(self.known + "=" + self.seen, np.diff(self.bounds)),
            "state": self.options[self.chosen],
            "utility": utilities[self.chosen],
            "alternatives": _joined(
                self.options[others] + ": " + worth, totals(owners(counts), others, len(counts))
            ),
        }


NO_TEXTS: Texts = np.zeros(0, object)
NO_RULES = Rules(
    decision=NO_TEXTS,
    choice=NO_INTS,
    option_bounds=offsets(NO_INTS),
    options=NO_TEXTS,
    utilities=NO_FLOATS,
    bounds=offsets(NO_INTS),
    known=NO_TEXTS,
    seen=NO_TEXTS,
)


def _joined(texts: Texts, lengths: Ints) -> Texts:
    """Join consecutive runs of texts by commas."""
    joined = np.full(len(lengths), "", object)
    starts = offsets(lengths)[:-1]
    for position in range(lengths.max(initial=0)):
        goes_on = lengths > position
        comma = ", " if position > 0 else ""
        joined[goes_on] += comma + texts[starts[goes_on] + position]
    return joined


class Decisions(Charted, Tabular):
    """The policy of each open decision, and the expected utility if all of them are followed."""

    layout = Layout(
        ["decision", "given", "state", "exact", "utility", "alternatives"], document=_DecisionsJson
    )

    def __init__(
        self, parts: Sequence[Rules], utilities: Mapping[str, float], exact: bool, margin: float
    ) -> None:
        checked(margins=np.array([margin]))
        self._parts = parts
        self.exact = exact
        self.margin = margin
        self.utilities = utilities
        """The share of each utility of the model, over all its instances."""
        self.expected_utility = float(sum(utilities.values()))
        if margin:
            remarks = [f"expected utility ~ {self.expected_utility:.8g} ±{margin:.2g}"]
        else:
            remarks = [f"expected utility = {self.expected_utility:.8g}"]
        if not exact:
            remarks.append("This answer is approximate, not exact: better policies may exist.")
        self.remarks = remarks

    def __repr__(self) -> str:
        return f"<Decisions worth {self.expected_utility:g}{'' if self.exact else ', approximate'}>"

    @cached_property
    def policies(self) -> list[_PolicyJson]:
        """The rules. Each has the `decision`, what it is `given` as a mapping from names to states, and its
        `state`."""
        return list(self._policies())

    def _policies(self) -> Iterator[_PolicyJson]:
        for rules in self._parts:
            conditions = list(zip(rules.known.tolist(), rules.seen.tolist(), strict=True))
            for decision, state, (first, end) in zip(
                rules.decision, rules.options[rules.chosen], pairwise(rules.bounds.tolist()), strict=True
            ):
                yield {"decision": decision, "given": dict(conditions[first:end]), "state": state}

    @cached_property
    def alternatives(self) -> list[dict[str, float | None]]:
        """For each of the `policies`, what every state of its decision is expected to be worth there."""
        return list(self._alternatives())

    def _alternatives(self) -> Iterator[dict[str, float | None]]:
        for rules in self._parts:
            utilities = [None if math.isnan(number) else number for number in rules.utilities.tolist()]
            for first, end in pairwise(rules.option_bounds.tolist()):
                yield dict(zip(rules.options[first:end], utilities[first:end], strict=True))

    def rows(self) -> Rows:
        """Return a row for each rule.

        `given` is text such as `alarm=true, age=old`, and `alternatives` such as `wait: -90, sell: -40`.
        """
        parts = [rules.columns() for rules in self._parts or [NO_RULES]]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        columns["exact"] = np.full(len(columns["decision"]), self.exact)
        return Rows.of(self.layout.arranged(columns))

    def summary(self) -> Rows:
        return self.rows().reshaped("SELECT * EXCLUDE (exact) REPLACE (printf('%.8g', utility) AS utility)")

    def write_json(self, file: BinaryIO) -> None:
        head = {"exact": self.exact, "expected_utility": self.expected_utility}
        if self.margin:
            head["margin"] = self.margin
        _write_lists(file, head, policies=self._policies(), alternatives=self._alternatives())

    def chart(self) -> Chart:
        largest = sorted(self.utilities.items(), key=lambda item: -abs(item[1]))[:MAX_BARS]
        bars = [Bar(name, (value,), f"{value:,.6g}") for name, value in largest]
        remark = f"In all it is {self.expected_utility:,.6g}. A bar is one utility, over its instances."
        return Chart("Where the expected utility comes from", remark, bars, self.exact)


class Ranked(NamedTuple):
    log_probability: float
    """ln P(states, evidence); with undirected factors, the log of the weight."""
    states: dict[str, str]


class Explanations(Charted, Tabular, Sequence[Ranked]):
    """The most probable joint states, best first. Those that are impossible are never among them."""

    layout = Layout(["rank", "variable", "state", "log_probability", "exact"], document=_ExplanationsJson)

    def __init__(self, names: Names, logs: Floats, states: Ints, exact: bool) -> None:
        """`states` has a row for each explanation, and a column for each variable."""
        self.exact = exact
        self._names = names.texts
        self._logs = logs
        self._states = states
        self._labels = names.catalog.labels(names.listing.attribute)[offsets(names.sizes)[:-1] + states]
        remarks = ["Each after the first lists only where it differs from the first."]
        if not exact:
            remarks.append("This answer is approximate, not exact: these are the best that were found.")
        self.remarks = remarks

    def __len__(self) -> int:
        return len(self._logs)

    def __getitem__(self, rank: Any) -> Any:
        if isinstance(rank, slice):
            return [self[k] for k in range(len(self))[rank]]
        return Ranked(float(self._logs[rank]), dict(zip(self._names, self._labels[rank], strict=True)))

    def __repr__(self) -> str:
        return f"<Explanations: the best {len(self):,}{'' if self.exact else ', approximate'}>"

    @property
    def explanations(self) -> list[Ranked]:
        return list(self)

    def rows(self) -> Rows:
        """Return a row for each variable of each explanation, with ranks from 1."""
        return self._rows(np.ones(self._states.shape, bool))

    def summary(self) -> Rows:
        differs = self._states != self._states[0]
        differs[0] = True
        return self._rows(differs).reshaped(
            "SELECT rank, printf('%.6f', log_probability) AS log_probability, variable, state"
        )

    def _rows(self, chosen: Bools) -> Rows:
        rank, variable = np.nonzero(chosen)
        columns = {
            "rank": rank + 1,
            "variable": self._names[variable],
            "state": self._labels[chosen],
            "log_probability": self._logs[rank],
            "exact": np.full(len(rank), self.exact),
        }
        return Rows.of(self.layout.arranged(columns))

    def write_json(self, file: BinaryIO) -> None:
        _write_lists(file, {"exact": self.exact}, explanations=(each._asdict() for each in self))

    def chart(self) -> Chart:
        bars = []
        for rank, ratio in enumerate(np.exp(self._logs[:MAX_BARS] - self._logs[0]).tolist()):
            differs = np.flatnonzero(self._states[rank] != self._states[0])[:5]
            label = ", ".join(self._names[differs] + "=" + self._labels[rank, differs])
            bars.append(Bar(f"but {label}" if rank else "the best", (ratio,), percent(ratio)))
        return Chart(
            "The most probable explanations", "How likely each is, beside the best.", bars, self.exact
        )


def _write_lists(file: BinaryIO, head: dict[str, Any], **lists: Iterator[Mapping[str, Any]]) -> None:
    """Write a JSON object: the members of `head`, and then long lists, with a line for each item."""
    file.write(json.dumps(head).removesuffix("}").encode())
    for key, items in lists.items():
        file.write(f', "{key}": ['.encode())
        separator = "\n"
        for item in items:
            file.write((separator + json.dumps(item, ensure_ascii=False)).encode())
            separator = ",\n"
        file.write(b"\n]")
    file.write(b"}\n")
