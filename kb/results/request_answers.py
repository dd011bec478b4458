"""What a request file returns."""

import json
from typing import BinaryIO, TypedDict

import numpy as np

from prmkb.base.frozen import frozen
from prmkb.results.layout import Layout
from prmkb.results.posteriors import Distribution, Marginals
from prmkb.results.rows import Rows, Tabular


class _AnsweredJson(TypedDict):
    line: int | None
    system: str
    marginals: dict[str, Distribution]


class _RequestsJson(TypedDict):
    exact: bool
    requests: dict[str, list[_AnsweredJson]]


@frozen
class Answered:
    """One `?` line, or the part of it that is about one system."""

    request: str
    line: int | None
    system: str
    marginals: Marginals


@frozen
class RequestAnswers(Tabular):
    layout = Layout(["request", "line", "system", "variable", "state", "probability"], document=_RequestsJson)

    queries: list[Answered]

    def rows(self) -> Rows:
        """Return a row for each state of each variable that was asked about."""
        numbers = {"line": int, "probability": float}
        cells = np.array(
            [
                (query.request, query.line, query.system, variable, state, probability)
                for query in self.queries
                for variable, distribution in query.marginals.items()
                for state, probability in distribution.items()
            ],
            dtype=[(name, numbers.get(name, object)) for name in self.layout.columns],
        )
        return Rows.of([(name, cells[name]) for name in self.layout.columns])

    def write_json(self, file: BinaryIO) -> None:
        document = _RequestsJson(exact=all(query.marginals.exact for query in self.queries), requests={})
        for query in self.queries:
            marginals = {variable: query.marginals[variable] for variable in query.marginals}
            answered = _AnsweredJson(line=query.line, system=query.system, marginals=marginals)
            document["requests"].setdefault(query.request, []).append(answered)
        file.write(json.dumps(document, indent=2).encode() + b"\n")
