"""What questions return. Each is complete in itself, so it outlives the knowledge base."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any, BinaryIO

import numpy as np

from prmkb.base.arrays import NO_FLOATS, Floats
from prmkb.base.lazy import cached_property
from prmkb.results.answers import Answer
from prmkb.results.rows import NOTEBOOK_ROWS, Rows
from prmkb.results.soundness import checked
from prmkb.store.catalog.names import split_time


class Tabular:
    """A result that is also a table."""

    converged = True
    """False if it is approximate, and somewhere the methods cannot tell."""

    def rows(self) -> Rows:
        raise NotImplementedError

    def write_json(self, file: BinaryIO) -> None:
        self.rows().write_json(file)

    def to_pandas(self) -> Any:
        return self.rows().to_pandas()

    def to_polars(self) -> Any:
        return self.rows().to_polars()

    def to_arrow(self) -> Any:
        return self.rows().to_arrow()

    def _repr_html_(self) -> str:
        return self.rows()._repr_html_()


class Marginals(Tabular, Mapping[str, Mapping[str, float]]):
    """`marginals[name][state]` is P(name = state | evidence)."""

    def __init__(
        self, answer: Answer, log_evidence: float | None, converged: bool = True, iterations: int = 0
    ) -> None:
        self.answer = answer
        self.log_evidence = log_evidence
        """ln P(evidence); None if targets were named and it was not asked for."""
        self.exact = answer.exact
        self.converged, self.iterations = converged, iterations
        """The iterations are those of propagation, where it ran."""
        self.margins_are_proved = False
        """Whether only taming made it inexact, so that the truth is always within the margins."""
        self.selected: Rows | None = None
        """The rows of the query's `select`."""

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
        return f"<Marginals of {len(self):,} variables{'' if self.exact else ', approximate'}>"

    def _repr_html_(self) -> str:
        rows = [
            f"<tr><td>{escape(name)}</td><td>{escape(state)}</td><td>{' '.join([prob, *margin])}</td>"
            f'<td><meter value="{prob}"></meter></td></tr>'
            for name, state, prob, *margin in self.summary().texts(NOTEBOOK_ROWS)
        ]
        header = "<tr><th>variable</th><th>state</th><th>probability</th><th></th></tr>"
        return f"<table>{header}{''.join(rows)}</table><p>{escape(repr(self)[1:-1])}</p>"

    @property
    def probs(self) -> Floats:
        """Every variable's probabilities, joined in order."""
        return self.answer.probs

    @property
    def widest_margin(self) -> float:
        return float(self.answer.margins.max(initial=0))

    @cached_property
    def margins(self) -> dict[str, float]:
        """For each variable, how far its states' probabilities may be from the truth, 95 times in 100."""
        index, margins = self.answer.names.index, self.answer.margins
        if not len(margins):
            return dict.fromkeys(index, 0.0)
        starts = [start for start, _ in index.values()]
        return dict(zip(index, np.maximum.reduceat(margins, starts).tolist(), strict=True))

    def rows(self) -> Rows:
        """Return (class, instance, attribute, [time,] state, probability, exact[, margin]), by state."""
        return self.answer.rows("marginals")

    def summary(self) -> Rows:
        """Return (variable, state, probability), for people to read."""
        return self.answer.rows("marginals_summary")

    def write_json(self, file: BinaryIO) -> None:
        head: dict[str, Any] = {"exact": self.exact, "log_evidence": self.log_evidence}
        if self.iterations or not self.converged:
            head |= {"converged": self.converged, "iterations": self.iterations}
        names = ["marginals", *["margins"] * self.answer.has_margins]
        _write_object(file, head, **{name: self.answer.rows(f"{name}_json") for name in names})


class MostProbable(Tabular):
    def __init__(self, answer: Answer, log_probability: float) -> None:
        self.answer, self.exact = answer, answer.exact
        self.log_probability = log_probability
        """ln P(states, evidence); with undirected factors, the log of the weight."""

    def __repr__(self) -> str:
        return f"<MostProbable states of {self.answer.variables:,} variables>"

    @cached_property
    def states(self) -> dict[str, str]:
        """The most probable joint state of the targets or of all variables, the observed ones included."""
        return dict(zip(*self.summary().to_numpy().values(), strict=True))

    def rows(self) -> Rows:
        """Return (class, instance, attribute, [time,] state, exact), one row per variable."""
        return self.answer.rows("states")

    def summary(self) -> Rows:
        return self.answer.rows("states_summary")

    def write_json(self, file: BinaryIO) -> None:
        head = {"exact": self.exact, "log_probability": self.log_probability}
        _write_object(file, head, states=self.answer.rows("states_json"))


@dataclass(frozen=True, eq=False)
class Joint(Tabular):
    """`joint[a, b]` is P(first target = a, second target = b | evidence)."""

    targets: tuple[str, ...]
    labels: tuple[tuple[str, ...], ...]
    probs: Floats
    """With an axis for each target."""
    log_evidence: float | None
    exact: bool = True
    margins: Floats | None = None
    """Of each cell, if an approximation was allowed."""
    converged: bool = True

    def __post_init__(self) -> None:
        margins = NO_FLOATS if self.margins is None else self.margins.ravel()
        checked(self.probs, np.array([self.probs.size]), margins)

    @property
    def widest_margin(self) -> float:
        return 0.0 if self.margins is None else float(self.margins.max())

    def __getitem__(self, states: tuple[str, ...]) -> float:
        return float(
            self.probs[tuple(labels.index(s) for labels, s in zip(self.labels, states, strict=True))]
        )

    def rows(self) -> Rows:
        """Return a column for each target, then probability, exact and any margin."""
        states = np.unravel_index(np.arange(self.probs.size), self.probs.shape)
        columns = {
            name: np.array(labels, object)[k]
            for name, labels, k in zip(self.targets, self.labels, states, strict=True)
        }
        return Rows.of(
            [
                *columns.items(),
                ("probability", self.probs.ravel()),
                ("exact", np.full(self.probs.size, self.exact)),
                *([] if self.margins is None else [("margin", self.margins.ravel())]),
            ]
        )

    def summary(self) -> Rows:
        margin = "" if self.margins is None else ", printf('±%.2g', margin) AS margin"
        return self.rows().reshaped(
            f"SELECT * EXCLUDE (exact) REPLACE (printf('%.6g', probability) AS probability{margin})"
        )

    def write_json(self, file: BinaryIO) -> None:
        cells = [
            {"states": dict(zip(self.targets, row, strict=False)), "probability": row[len(self.targets)]}
            | ({} if self.margins is None else {"margin": row[-1]})
            for row in self.rows()
        ]
        file.write(
            json.dumps({"exact": self.exact, "log_evidence": self.log_evidence, "joint": cells}).encode()
            + b"\n"
        )


def _as_shown(answer: Answer, name: str) -> str:
    """Where steps have dates, let a name give its step by number too. It may be a display name."""
    stem, time = split_time(answer.names.catalog, name) if isinstance(name, str) else (name, None)
    if time is None:
        return stem
    return f"{stem}@{answer.names.clock.text(int(time)) if time.isdecimal() else time}"


def _write_object(file: BinaryIO, head: dict[str, Any], **objects: Rows) -> None:
    file.write(json.dumps(head)[:-1].encode())
    for key, members in objects.items():
        file.write(f', "{key}": {{\n'.encode())
        members.write_lines(file)
        file.write(b"}")
    file.write(b"}\n")
