"""Findings as arrays: from what people state to one finding per variable, and into the store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from prmkb.arrays import NO_INTS, Bools, Floats, Ints, distinct, offsets, ranges, run_starts
from prmkb.errors import MOST_LISTED, Place, Problem, refuse, suggest
from prmkb.model.records import Type
from prmkb.model.types import state_of
from prmkb.store.catalog import Catalog
from prmkb.store.database import Database
from prmkb.store.names import describe_variables
from prmkb.store.report import Changes
from prmkb.store.staging import Staging

Value = str | tuple[float, ...] | frozenset[str]
"""A state or `a|b`, likelihoods in state order, or a set of states."""


@dataclass(frozen=True)
class Findings:
    """One row for each state that a finding allows, with its likelihood. Sorted by variable and state."""

    variable: Ints
    state: Ints
    weight: Floats

    def __len__(self) -> int:
        return len(self.variable)

    def __getitem__(self, rows: Ints | Bools) -> "Findings":
        return Findings(self.variable[rows], self.state[rows], self.weight[rows])

    @property
    def hard(self) -> Bools:
        """Mark the rows of findings that allow a single state."""
        first = run_starts(self.variable)
        return first & np.append(first[1:], True)

    def on(self, variables: Ints) -> "Findings":
        return self[np.isin(self.variable, variables)]

    def overridden_by(self, other: "Findings") -> "Findings":
        ours = self[~np.isin(self.variable, other.variable)]
        both = Findings(*map(np.concatenate, zip(vars(ours).values(), vars(other).values(), strict=True)))
        return both[np.argsort(both.variable << 24 | both.state, kind="stable")]


NO_FINDINGS = Findings(NO_INTS, NO_INTS, np.zeros(0))


@dataclass(frozen=True)
class Stated:
    """What one source says, a row for each variable that it speaks of."""

    variable: Ints
    attribute: Ints
    state: Ints
    """The state where it is known already, and otherwise -1 - the row's place in `values`."""
    values: Sequence[Value]
    whole: Bools
    """Whether it is said of a whole class, and so yields to what is said of the one variable."""
    place: Callable[[int], Place | None]


def staged(staging: Staging) -> Stated:
    """Return what the attribute cells of the staged tables say."""
    rows = staging.database.columns("load/cell_findings")
    state, odd = rows["state"], rows["state"] < 0
    texts, text = np.unique(rows["text"][odd].astype(np.dtypes.StringDType()), return_inverse=True)
    state[odd] = -1 - text
    source, row = rows["source"], rows["row"]

    def place(k: int) -> Place:
        return staging.place(int(source[k]), int(row[k]))

    return Stated(rows["variable"], rows["attribute"], state, texts.tolist(), np.zeros(len(row), bool), place)


def settle(database: Database, catalog: Catalog, sources: Sequence[Stated]) -> Findings:
    """Return one finding per variable. Unknown states and disagreements are refused."""
    soft: dict[tuple[float, ...], int] = {}
    outcome = np.concatenate([NO_INTS, *(_outcomes(catalog, source, soft) for source in sources)])
    variable = np.concatenate([NO_INTS, *(source.variable for source in sources)])
    whole = np.concatenate([np.zeros(0, bool), *(source.whole for source in sources)])
    order = np.argsort(2 * variable + whole, kind="stable")
    first = run_starts(variable[order])
    winner = order[first][np.cumsum(first) - 1]
    disputed = np.flatnonzero((outcome[order] != outcome[winner]) & (whole[order] == whole[winner]))
    if len(disputed):
        pairs = np.stack([order[disputed], winner[disputed]], axis=1)[: MOST_LISTED + 1]
        _refuse_disputes(describe_variables(database, catalog, variable[pairs[:, 0]]).names, pairs, sources)
    return _expand(variable[order[first]], outcome[order[first]], list(soft))


def store(database: Database, findings: Findings, retracted: Ints) -> Changes:
    if not len(findings) and not len(retracted):
        return Changes()
    return Changes(
        *database.run("load/write_findings", new=vars(findings), retracted={"variable": retracted})[0]
    )


def changed(database: Database) -> Ints:
    """Return the variables whose findings the last `store` changed."""
    return database.columns("load/changed_findings")["variable"]


def stored(database: Database, components: Ints | None) -> Findings:
    """Return the stored findings of some components, or of all."""
    if components is None:
        findings = Findings(**database.columns("infer/all_findings"))
    else:
        findings = Findings(**database.columns("infer/findings", scope={"component": components}))
    return findings[np.argsort(findings.variable << 24 | findings.state, kind="stable")]


def describe(database: Database, catalog: Catalog, findings: Findings) -> list[str]:
    """Write a few findings as users type them."""
    variables = distinct(findings.variable)
    named = describe_variables(database, catalog, variables)
    texts = []
    for variable, name, attribute in zip(variables, named.names, named.attribute, strict=True):
        ours, labels = findings[findings.variable == variable], catalog.type_of(attribute).labels
        if (ours.weight == 1).all():
            texts.append(f"{name}={'|'.join(labels[state] for state in ours.state)}")
        else:
            weights = np.bincount(ours.state, ours.weight, len(labels))
            texts.append(f"{name}~{','.join(f'{weight:g}' for weight in weights)}")
    return texts


def _outcomes(catalog: Catalog, source: Stated, soft: dict[tuple[float, ...], int]) -> Ints:
    """Return each row's state, or -1 - the place of its likelihoods in `soft`, which this adds to."""
    outcome, odd = source.state.copy(), np.flatnonzero(source.state < 0)
    _, first, kind = np.unique(source.attribute[odd] << 32 | -source.state[odd], True, True)
    meanings, faults = [], []
    for row in odd[first]:
        attribute = source.attribute[row]
        subject = f"{catalog.attribute_class[attribute]}.{catalog.attribute_name[attribute]}"
        subject = subject.removeprefix(f"{catalog.plain_class}.")
        meaning = _meaning(catalog.type_of(attribute), source.values[-1 - source.state[row]], subject)
        if isinstance(meaning, Problem):
            faults.append((row, meaning))
            if len(faults) > MOST_LISTED:
                break
        else:
            meanings.append(meaning if isinstance(meaning, int) else -1 - soft.setdefault(meaning, len(soft)))
    problems = [Problem(problem.message, source.place(row), problem.hint) for row, problem in faults]
    refuse(sorted(problems, key=lambda p: (p.place.path, p.place.line or 0) if p.place else ("", 0)))
    outcome[odd] = np.array(meanings, np.int64)[kind]
    return outcome


def _meaning(kind: Type, value: Value, subject: str) -> int | tuple[float, ...] | Problem:
    """Return the one state that `value` allows, or its likelihoods, or what is wrong with it."""
    if isinstance(value, tuple):
        if len(value) != len(kind.labels):
            message = f"{subject} has {len(kind.labels)} states, and {len(value)} likelihoods are given"
            return Problem(message, hint=f"give one for each of {', '.join(islice(kind.labels, 20))}.")
        if not all(0 <= weight < np.inf for weight in value) or not any(value):
            return Problem(f"the likelihoods of {subject} must be finite, not negative, and not all zero")
        return value.index(1) if sum(map(bool, value)) == 1 and 1 in value else value
    if isinstance(value, str) and (state := state_of(kind, value)) is not None:
        return state
    states = set()
    for text in value.split("|") if isinstance(value, str) else sorted(value):
        if (state := state_of(kind, text.strip())) is None:
            return Problem(f"{subject} has no state {text!r}", hint=suggest(text, kind.labels, "states"))
        states.add(state)
    return _meaning(kind, tuple(float(state in states) for state in range(len(kind.labels))), subject)


def _refuse_disputes(names: list[str], pairs: Ints, sources: Sequence[Stated]) -> None:
    firsts = offsets(np.array([len(source.variable) for source in sources]))

    def place(row: int) -> Place | None:
        source = int(np.searchsorted(firsts, row, side="right")) - 1
        return sources[source].place(row - firsts[source])

    problems = []
    for name, (row, other) in zip(names, pairs, strict=True):
        also = f" (also at {place(other)})" if place(other) else ""
        problems.append(Problem(f"{name} is given two different findings{also}", place(row), "keep one."))
    refuse(problems)


def _expand(variable: Ints, outcome: Ints, soft: list[tuple[float, ...]]) -> Findings:
    lengths = np.array([1, *map(len, soft)])
    weights = np.array([1.0, *(weight for likelihoods in soft for weight in likelihoods)])
    which = np.maximum(-outcome, 0)
    counts = lengths[which]
    findings = Findings(
        np.repeat(variable, counts),
        ranges(np.maximum(outcome, 0), counts),
        weights[ranges(offsets(lengths)[which], counts)],
    )
    return findings[findings.weight > 0]
