"""What questions return. Each is complete in itself, so it outlives the knowledge base."""

import json
import math
from collections.abc import Iterator, Mapping
from html import escape
from typing import Annotated, Any, BinaryIO, NotRequired, TypedDict

import numpy as np

from prmkb.base.arrays import NO_FLOATS, Floats
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.results.answers import Answer
from prmkb.results.layout import Layout
from prmkb.results.numbers import COLUMNS, Numbers
from prmkb.results.rows import NOTEBOOK_ROWS, Rows, Tabular
from prmkb.results.soundness import checked
from prmkb.store.catalog.names import split_time
from prmkb.store.file.database import Database, statement

MAX_JSON_IN_PYTHON = 1000
"""The JSON of so many variables takes Python less time than DuckDB needs for a single one."""
_encode = json.JSONEncoder(ensure_ascii=False).encode


def _sums_to_one(probs: dict[str, Any]) -> bool:
    return None not in probs.values() and math.isclose(sum(probs.values()), 1, abs_tol=1e-6)


def _name_the_same_variables(cells: list["_CellJson"]) -> bool:
    return len({tuple(cell["states"]) for cell in cells}) == 1


def _has_no_stray_name(states: dict[str, str]) -> bool:
    """Say whether, if some variables are attributes of instances, all of them are."""
    return all("." in name for name in states) or not any("]." in name for name in states)


Distribution = Annotated[dict[str, float], _sums_to_one]


class _NumberJson(TypedDict):
    mean: float
    sd: float
    q05: float
    q50: float
    q95: float
    margin: NotRequired[float]


class _MarginalsJson(TypedDict):
    exact: bool
    log_evidence: float | None
    converged: NotRequired[bool]
    iterations: NotRequired[int]
    margins_are_proved: NotRequired[bool]
    marginals: dict[str, Distribution]
    margins: NotRequired[dict[str, float]]
    numbers: NotRequired[dict[str, _NumberJson]]


class _MostProbableJson(TypedDict):
    exact: bool
    log_probability: float
    states: Annotated[dict[str, str], _has_no_stray_name]


class _CellJson(TypedDict):
    states: dict[str, str]
    probability: float
    margin: NotRequired[float]


class _JointJson(TypedDict):
    exact: bool
    log_evidence: float | None
    joint: Annotated[list[_CellJson], _name_the_same_variables]


_JSON_STRING = r'"(?:[^"\\]|\\.)*+"'
_A_LINE_FOR_EACH_STATE = rf".*\{{\n(?:[ ,]{_JSON_STRING}: {_JSON_STRING}\n)*+\}}\}}\n"
"""A note among the most probable states has the shape of a state, so only its place can give it away."""


class Marginals(Tabular, Mapping[str, Mapping[str, float]]):
    """`marginals[name][state]` is P(name = state | evidence)."""

    layout = Layout(
        ["class", "instance", "attribute", "time", "state", "probability", "exact", "margin", *COLUMNS],
        optional=["time", "margin", *COLUMNS],
        document=_MarginalsJson,
    )

    def __init__(
        self, answer: Answer, log_evidence: float | None, converged: bool = True, iterations: int = 0
    ) -> None:
        self.answer = answer
        self.log_evidence = log_evidence
        """ln P(evidence); None if targets were named and it was not asked for."""
        self.exact = answer.exact
        self.converged = converged
        self.iterations = iterations
        """The iterations of belief propagation, where it ran."""
        self.margins_are_proved = False
        self.is_tamed = False
        """Whether its margins come from taming or from sparse tables, so that the truth is always within
        them."""
        self.selected: Rows | None = None
        """The rows of the query's `select`."""
        self.numeric: Numbers | None = None

    @property
    def numbers(self) -> dict[str, dict[str, float]]:
        """For each numeric variable, its `mean`, `sd`, and the quantiles `q05`, `q50` and `q95`."""
        return self.numeric.by_name if self.numeric else {}

    @cached_property
    def with_numbers(self) -> Database:
        """A connection that has `answer_number` beside the view `answer`."""
        assert self.numeric
        self.numeric.store(database := self.answer.in_sql())
        return database

    def number_summary(self) -> Rows:
        """Return a row for each numeric variable, for people to read."""
        rows = Rows(statement("answer/numbers_summary"), self.with_numbers)
        return rows if self.answer.has_margins else rows.reshaped("SELECT * EXCLUDE (margin)")

    def __len__(self) -> int:
        return self.answer.variables

    def __iter__(self) -> Iterator[str]:
        return iter(self.answer.names.index)

    def __getitem__(self, name: str) -> dict[str, float]:
        index = self.answer.names.index
        start, labels = index.get(name) or index[_as_shown(self.answer, name)]
        weights = self.answer.weights[start : start + len(labels)].tolist()
        total = sum(weights)
        return {label: weight / total for label, weight in zip(labels, weights, strict=True)}

    def __repr__(self) -> str:
        numbers = f" and {len(self.numeric.summary):,} numbers" if self.numeric else ""
        return f"<Marginals of {len(self):,} variables{numbers}{'' if self.exact else ', approximate'}>"

    def _repr_html_(self) -> str:
        rows = [
            f"<tr><td>{escape(name)}</td><td>{escape(state)}</td><td>{' '.join([prob, *margin])}</td>"
            f'<td><meter value="{prob}"></meter></td></tr>'
            for name, state, prob, *margin in self.summary().texts(NOTEBOOK_ROWS)
        ]
        header = "<tr><th>variable</th><th>state</th><th>probability</th><th></th></tr>"
        numbers = self.number_summary()._repr_html_() if self.numeric else ""
        return f"<table>{header}{''.join(rows)}</table>{numbers}<p>{escape(repr(self)[1:-1])}</p>"

    @property
    def probs(self) -> Floats:
        """Every variable's probabilities, joined in order."""
        return self.answer.probs

    @property
    def widest_margin(self) -> float:
        return float(self.answer.margins.max(initial=0))

    @cached_property
    def margins(self) -> dict[str, float]:
        """For each variable, how far its states' probabilities may be from the truth: always if
        `margins_are_proved`, and otherwise 95 times in 100."""
        index, margins = self.answer.names.index, self.answer.margins
        if not len(margins):
            return dict.fromkeys(index, 0.0)
        starts = [start for start, _ in index.values()]
        return dict(zip(index, np.maximum.reduceat(margins, starts).tolist(), strict=True))

    def rows(self) -> Rows:
        """Return a row for each state of each variable, and one for each numeric variable."""
        if not self.numeric:
            return self.answer.table(self.layout)
        has = {"time": self.numeric.names.catalog.temporal, "margin": self.answer.has_margins}
        columns = ", ".join(self.layout.names(**has, **dict.fromkeys(COLUMNS, True)))
        select = statement("answer/marginals_and_numbers").format(columns=columns, exact=self.exact)
        return Rows(select, self.with_numbers)

    def summary(self) -> Rows:
        """Return (variable, state, probability) and any margin, for people to read."""
        rows = self.answer.rows("marginals_summary")
        return rows if self.answer.has_margins else rows.reshaped("SELECT * EXCLUDE (margin)")

    def run_select(self, database: Database, select: str) -> None:
        """Run a user's SQL, which sees these rows as `result`, and keep its rows as `selected`."""
        self.answer.in_sql(database)
        database.execute(f"CREATE TEMP VIEW result AS {self.rows().select}")
        columns = ", ".join(database.describe("FROM result"))
        hint = f"give one SELECT over the views and `result`, whose columns are {columns}."
        database.select_into("selected", select, None, hint)
        self.selected = Rows("FROM selected", database)
        self.selected.converged = self.converged

    def write_json(self, file: BinaryIO) -> None:
        head: dict[str, Any] = {"exact": self.exact, "log_evidence": self.log_evidence}
        if self.iterations or not self.converged:
            head |= {"converged": self.converged, "iterations": self.iterations}
        if self.margins_are_proved:
            head |= {"margins_are_proved": True}
        is_small = len(self) <= MAX_JSON_IN_PYTHON
        objects: dict[str, Rows | dict[str, Any]] = {
            "marginals": self._distributions() if is_small else self.answer.rows("marginals_json")
        }
        if self.answer.has_margins:
            objects["margins"] = self.margins if is_small else self.answer.rows("margins_json")
        if self.numeric:
            objects["numbers"] = self.numbers
        _write_object(file, head, objects)

    def _distributions(self) -> dict[str, Any]:
        probs = self.probs.tolist()
        return {
            name: dict(zip(labels, probs[start : start + len(labels)], strict=True))
            for name, (start, labels) in self.answer.names.index.items()
        }


class MostProbable(Tabular):
    """The joint state that maximises P(states, evidence)."""

    layout = Layout(
        ["class", "instance", "attribute", "time", "state", "exact"],
        optional=["time"],
        document=_MostProbableJson,
        document_text=_A_LINE_FOR_EACH_STATE,
    )

    def __init__(self, answer: Answer, log_probability: float) -> None:
        self.answer = answer
        self.exact = answer.exact
        self.log_probability = log_probability
        """ln P(states, evidence); with undirected factors, the log of the weight."""

    def __repr__(self) -> str:
        return f"<MostProbable states of {self.answer.variables:,} variables>"

    @cached_property
    def states(self) -> dict[str, str]:
        """The most probable joint state of the targets or of all variables, the observed ones included."""
        columns = self.summary().to_numpy()
        return dict(zip(columns["variable"], columns["state"], strict=True))

    def rows(self) -> Rows:
        """Return a row for each variable."""
        return self.answer.table(self.layout)

    def summary(self) -> Rows:
        return self.answer.rows("states_summary")

    def write_json(self, file: BinaryIO) -> None:
        head = {"exact": self.exact, "log_probability": self.log_probability}
        _write_object(file, head, {"states": self.answer.rows("states_json")})


@frozen(eq=False)
class Joint(Tabular):
    """`joint[a, b]` is P(first target = a, second target = b | evidence)."""

    layout = Layout(
        ["probability", "exact", "margin"], optional=["margin"], follows_others=True, document=_JointJson
    )

    targets: tuple[str, ...]
    labels: tuple[tuple[str, ...], ...]
    probs: Floats
    """The probabilities, with an axis for each target."""
    log_evidence: float | None
    exact: bool = True
    margins: Floats | None = None
    """The margin of each cell, if an approximation was allowed."""
    converged: bool = True

    def __post_init__(self) -> None:
        margins = NO_FLOATS if self.margins is None else self.margins.ravel()
        checked(self.probs, np.array([self.probs.size]), margins)

    @property
    def widest_margin(self) -> float:
        return 0.0 if self.margins is None else float(self.margins.max())

    def __getitem__(self, states: tuple[str, ...]) -> float:
        cell = tuple(labels.index(state) for labels, state in zip(self.labels, states, strict=True))
        return float(self.probs[cell])

    def rows(self) -> Rows:
        """Return a row for each joint state, which begins with a column for each target."""
        states_by_target = np.unravel_index(np.arange(self.probs.size), self.probs.shape)
        targets = {
            target: np.array(labels, object)[states]
            for target, labels, states in zip(self.targets, self.labels, states_by_target, strict=True)
        }
        numbers = {
            "probability": self.probs.ravel(),
            "exact": np.full(self.probs.size, self.exact),
            "margin": None if self.margins is None else self.margins.ravel(),
        }
        return Rows.of([*targets.items(), *self.layout.arranged(numbers)])

    def summary(self) -> Rows:
        margin = "" if self.margins is None else ", printf('±%.2g', margin) AS margin"
        return self.rows().reshaped(
            f"SELECT * EXCLUDE (exact) REPLACE (printf('%.6g', probability) AS probability{margin})"
        )

    def write_json(self, file: BinaryIO) -> None:
        cells = []
        for row in self.rows():
            states = dict(zip(self.targets, row, strict=False))
            cell = _CellJson(states=states, probability=row[len(self.targets)])
            if self.margins is not None:
                cell["margin"] = row[-1]
            cells.append(cell)
        document = _JointJson(exact=self.exact, log_evidence=self.log_evidence, joint=cells)
        file.write(json.dumps(document).encode() + b"\n")


def _as_shown(answer: Answer, name: str) -> str:
    """Return the name under which an answer lists a variable. A step that has a date is listed by that."""
    if not isinstance(name, str):  # a mapping may be asked for any key
        return name
    stem, time = split_time(answer.names.catalog, name)
    if time is None:
        return stem
    if time.isdecimal():
        return f"{stem}@{answer.names.clock.text(int(time))}"
    return f"{stem}@{time}"


def _write_object(file: BinaryIO, head: dict[str, Any], objects: Mapping[str, Rows | dict[str, Any]]) -> None:
    """Write a JSON object: the members of `head`, and then objects with a line for each member. Those of a
    large one come from DuckDB."""
    file.write(json.dumps(head).removesuffix("}").encode())
    for key, members in objects.items():
        file.write(f', "{key}": {{\n'.encode())
        if isinstance(members, Rows):
            members.write_lines(file)
        elif members:
            lines = "\n,".join(f"{_encode(name)}: {_encode(value)}" for name, value in members.items())
            file.write(f" {lines}\n".encode())
        file.write(b"}")
    file.write(b"}\n")
