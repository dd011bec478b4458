"""What `why`, `sensitivity`, `importance` and `voi` return: ranked rows that draw themselves.

A number that does not exist or is infinite is NULL. If an approximation was allowed, a last column `margin`
says how far each row's figures may be from the truth, but for its ratios.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Floats, Ints, Texts
from prmkb.base.lazy import cached_property
from prmkb.inference.totals import Totals
from prmkb.results.charts import APPROXIMATE, MAX_BARS, Bar, Chart, Charted
from prmkb.results.rows import Rows
from prmkb.results.soundness import checked
from prmkb.results.style import percent
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import quote

Columns = dict[str, NDArray[Any]]
ROUNDING = 1e-13
SWING = 0.1
"""A tornado chart moves the odds of each entry, and each parameter, by this share."""


@dataclass(frozen=True)
class Goal:
    text: str
    counts: bool
    """Whether it is about a whole class."""
    value: float
    """Its probability, or else the expected number of instances."""
    exact: bool = True
    margin: float = 0.0
    converged: bool = True

    def checked(self, values: Floats) -> Floats:
        """Return other values of it, once they have passed the check. NaN stands for an impossible case."""
        if self.counts:
            return values
        return np.where(np.isnan(values), np.nan, checked(np.nan_to_num(values)))

    def shown(self, value: float) -> str:
        if not math.isfinite(value):
            return "undefined"
        return (f"{value:,.2f}" if value >= 1 else f"{value:.3g}") if self.counts else percent(value)

    def moved_to(self, value: float) -> str:
        """Write a change as `70% → 2%`, or by its size if both ends would read the same."""
        now, then = self.shown(self.value), self.shown(value)
        return f"{now} → {then}" if now != then else f"by {value - self.value:+.2g}"

    def __str__(self) -> str:
        subject = f"expected number with {self.text}" if self.counts else f"P({self.text})"
        margin = f" ±{self.margin:.2g}" if self.margin else ""
        return f"{subject} {'=' if self.exact else '~'} {self.value:.6g}{margin}"


class Ranking(Charted, Rows):
    def __init__(
        self,
        columns: Columns,
        order: Ints,
        source: Goal | Totals,
        margins: Floats | None = None,
    ) -> None:
        """The `source` says whether it is exact."""
        self.exact, self.converged = source.exact, source.converged
        self.goal = source if isinstance(source, Goal) else None
        self.remarks = [str(self.goal)] if self.goal else []
        if not self.exact:
            self.remarks.append(APPROXIMATE)
        if self.goal:
            self.goal.checked(np.array([self.goal.value]))
            checked(margins=np.array([self.goal.margin]))
        if margins is not None:
            checked(margins=margins)
        columns = columns if margins is None else columns | {"margin": margins}
        self._columns = {name: column[order] for name, column in columns.items()}
        finite = {
            name: np.where(np.isfinite(column), column + 0.0, np.nan) if column.dtype == float else column
            for name, column in self._columns.items()
        }
        cells = ", ".join(f"{self._cell(name, column)} AS {quote(name)}" for name, column in finite.items())
        super().__init__(f"SELECT {cells} FROM given", given=finite)

    def _cell(self, name: str, column: NDArray[Any]) -> str:
        return quote(name) + "::VARCHAR" * (column.dtype == object)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def summary(self) -> Rows:
        return self.reshaped(f"SELECT {', '.join(map(self._rounded, self._shown))}")

    @property
    def _shown(self) -> Sequence[str]:
        return list(self._columns)

    def _rounded(self, name: str) -> str:
        form = "±%.2g" if name == "margin" else "%.6g"
        is_number = self._columns[name].dtype == float
        return f"printf('{form}', {quote(name)}) AS {quote(name)}" if is_number else quote(name)

    def _first(self, *names: str, among: NDArray[np.bool_] | slice = slice(None)) -> list[tuple[Any, ...]]:
        return list(zip(*(self._columns[name][among][:MAX_BARS].tolist() for name in names), strict=True))

    def _more(self, shown: int, noun: str) -> str:
        return f" These are the first {shown} of {len(self):,} {noun}." * (len(self) > shown == MAX_BARS)


def _descending(values: Floats) -> Ints:
    """Sort stably, with what does not exist last. Values that differ only by rounding keep their order."""
    mantissa, exponent = np.frexp(np.nan_to_num(values, nan=-1.0, posinf=np.inf))
    return np.argsort(-np.ldexp(mantissa.round(11), exponent), kind="stable")


class Reasons(Ranking):
    """Rows of (finding, without, weight, expected)."""

    goal: Goal
    keys: Ints
    """Of each row's variable."""

    @classmethod
    def ranked(
        cls,
        goal: Goal,
        finding: Texts,
        without: Floats,
        weight: Floats,
        expected: Floats,
        margins: Floats | None,
        keys: Ints,
    ) -> Self:
        order = _descending(np.abs(weight))
        without, expected = goal.checked(without), checked(expected)
        columns: Columns = {"finding": finding, "without": without, "weight": weight, "expected": expected}
        reasons = cls(columns, order, goal, margins)
        reasons.keys = keys[order]
        return reasons

    def chart(self) -> Chart:
        rows = self._first("finding", "weight", "without")
        longest = 1.25 * max((abs(weight) for _, weight, _ in rows if math.isfinite(weight)), default=0) or 1
        bars = [
            Bar(text, (max(min(weight, longest), -longest),), f"{self.goal.shown(without)} without it")
            for text, weight, without in rows
        ]
        scale = "the change in the number" if self.goal.counts else "the change in its log odds"
        remark = (
            f"It is now {self.goal.shown(self.goal.value)}. Blue findings raise it and amber ones lower it; "
            f"a bar is {scale}.{self._more(len(bars), 'findings')}"
        )
        return Chart(
            f"Why {self.goal.text}?", remark if bars else "No finding bears on it.", bars, self.exact
        )


class Surprises(Ranking):
    """Rows of (finding, expected)."""

    @classmethod
    def ranked(cls, finding: Texts, expected: Floats, margins: Floats | None, total: Totals) -> Self:
        return cls(
            {"finding": finding, "expected": checked(expected)}, _descending(-expected), total, margins
        )

    def chart(self) -> Chart:
        bars = [
            Bar(text, (-math.log(p or 1e-320),), percent(p)) for text, p in self._first("finding", "expected")
        ]
        remark = "How likely each is, given all the others. A longer bar is a greater surprise."
        return Chart(
            "The least expected findings", remark + self._more(len(bars), "findings"), bars, self.exact
        )


class Effects(NamedTuple):
    """Of some actions: the columns of these names, and the probability of each state if nothing is done."""

    if_so: Floats
    if_not: Floats
    change: Floats
    birnbaum: Floats
    prob: Floats


class Actions(Ranking):
    """Rows of (variable, state, if_so, change, if_not, birnbaum, raw, rrw, criticality)."""

    goal: Goal
    _opposites: Texts | None

    @classmethod
    def ranked(
        cls,
        goal: Goal,
        variable: Texts,
        state: Texts,
        opposite: Texts | None,
        effects: Effects,
        margins: Floats | None,
    ) -> Self:
        """Where the user chose no states, the chart also shows the actions that force the `opposite` ones."""
        now, if_so, if_not = goal.value, goal.checked(effects.if_so), goal.checked(effects.if_not)
        change, birnbaum, prob = effects.change, effects.birnbaum, effects.prob
        columns: Columns = {"variable": variable, "state": state, "if_so": if_so, "change": change}
        with np.errstate(divide="ignore", invalid="ignore"):
            columns |= {"if_not": if_not, "birnbaum": birnbaum}
            columns |= {"raw": np.where(np.isnan(if_not), np.nan, if_so / now), "rrw": now / if_not}
            columns["criticality"] = birnbaum * prob / now
        order = _descending(np.abs(birnbaum))  # which breaks ties, as among the causes of a certain failure
        order = order[_descending(np.abs(change[order]))]
        actions = cls(columns, order, goal, margins)
        actions._opposites = None if opposite is None else opposite[order]
        return actions

    def _strongest(self) -> list[tuple[str, float]]:
        """Return the first few actions that change the goal, each with the value that it gives."""
        names, states, values = (self._columns[name] for name in ("variable", "state", "if_so"))
        if self._opposites is not None:
            names, states = np.tile(names, 2), np.append(states, self._opposites)
            values = np.append(values, self._columns["if_not"])
        change = np.abs(values - self.goal.value)
        rows = _descending(change)[:MAX_BARS]
        rows = rows[change[rows] > ROUNDING * self.goal.value]
        return list(zip(names[rows] + "=" + states[rows], values[rows].tolist(), strict=True))

    def chart(self) -> Chart:
        now, rows = self.goal.value, self._strongest()
        # Beside an action that makes a rare goal likely, any other would have no length.
        in_logs = not self.goal.counts and 0 < 100 * now < max((if_so for *_, if_so in rows), default=0)
        ends = [math.log(max(if_so / now, 1e-3)) if in_logs else if_so - now for *_, if_so in rows]
        bars = [
            Bar(action, (end,), self.goal.moved_to(if_so))
            for (action, if_so), end in zip(rows, ends, strict=True)
        ]
        remark = f"Each is taken alone. Blue raises it and amber lowers it{', on a log scale' * in_logs}."
        if not bars:
            remark = "None of these actions changes it." if len(self) else "No action was named."
        remark += self._more(len(bars), "candidates")
        return Chart(f"What would change {self.goal.text}?", remark, bars, self.exact)


class Observations(Ranking):
    """Rows of (variable, bits), or of (variable, value, exact)."""

    _measure: str
    _subject: str

    @classmethod
    def ranked(
        cls,
        measure: str,
        subject: str,
        variable: Texts,
        values: Floats,
        margins: Floats | None,
        total: Totals,
    ) -> Self:
        columns: Columns = {"variable": variable, measure: values}
        columns |= {"exact": np.full(len(values), total.exact)} if measure == "value" else {}
        observations = cls(columns, _descending(values), total, margins)
        observations._measure, observations._subject = measure, subject
        return observations

    @property
    def _shown(self) -> Sequence[str]:
        return [name for name in self._columns if name != "exact"]

    def chart(self) -> Chart:
        unit, rows = " bits" * (self._measure == "bits"), self._columns[self._measure] > 0
        bars = [
            Bar(name, (value,), f"{value:.3g}{unit}")
            for name, value in self._first("variable", self._measure, among=rows)
        ]
        remark = (
            f"How much seeing each would tell about {self._subject}. One bit settles an even bet."
            if unit
            else "The expected utility that is gained by seeing each before deciding."
        )
        remark = remark + self._more(len(bars), "candidates") if bars else "No candidate is worth seeing."
        return Chart("What to check next", remark, bars, self.exact)


class Derivatives(Ranking):
    """Rows of (class, attribute, parent_states, state, probability, derivative, parameter), then the other
    columns of `cpt_entries`. A parameter's row has only its class, its name and the derivative."""

    goal: Goal
    _values: Floats
    """Of each row: the entry, or the parameter's default."""
    _definitions: Ints
    _catalog: Catalog

    @classmethod
    def ranked(
        cls,
        goal: Goal,
        catalog: Catalog,
        entries: Columns,
        parameters: list[tuple[str, str, float, float]],
        margins: Floats | None,
    ) -> Self:
        """`margins` are those of the entries, and then of the parameters."""
        owner, name, default, slope = np.array(parameters, object).reshape(-1, 4).T
        own: Columns = {"class": owner, "parameter": name, "derivative": slope.astype(float)}
        entries = entries | {"parameter": np.full(len(entries["class"]), None)}
        columns: Columns = {}
        for key in _ENTRY_COLUMNS.split():
            blank = np.full(len(name), np.nan if key == "probability" else None)
            columns[key] = np.append(entries[key], own.get(key, blank)) if len(name) else entries[key]
        order = _descending(np.abs(columns["derivative"]))
        if margins is not None:
            margins = np.where(np.isfinite(columns["derivative"]), margins, 0.0)  # a blank has none
        derivatives = cls(columns, order, goal, margins)
        derivatives._values = np.append(entries["probability"], default.astype(float))[order]
        derivatives._definitions = np.pad(entries["definition"], (0, len(name)))[order]
        derivatives._catalog = catalog
        return derivatives

    def _cell(self, name: str, column: NDArray[Any]) -> str:
        if kind := {"parent_states": "VARCHAR[]", "parameters": "MAP(VARCHAR, DOUBLE)"}.get(name):
            return f"{name}::VARCHAR::JSON::{kind}"
        kind = {"otherwise": "INTEGER", "initially": "BOOLEAN", "learned": "BOOLEAN"}.get(name)
        return f"{quote(name)}::{kind}" if kind else super()._cell(name, column)

    @cached_property
    def _shown(self) -> Sequence[str]:
        """Leave out the further keys that no row has."""
        names = list(self._columns)
        return names[:6] + [
            name for name in names[6:] if name != "learned" and self._columns[name].astype(bool).any()
        ]

    def chart(self) -> Chart:
        """To first order, odds that rise by 10% move an entry p by 0.1 p (1 - p)."""
        columns, value = self._columns, self._values
        is_entry = np.not_equal(columns["state"], np.array(None)) & (columns["state"] != "")
        swing = np.nan_to_num(SWING * value * np.where(is_entry, 1 - value, 1) * columns["derivative"])
        bars, rows_seen = [], set()
        rarer_first = np.abs(swing) * (1 + 1e-8 * (value < 0.5))
        for row in _descending(rarer_first)[: 4 * MAX_BARS].tolist():
            entry = {name: column[row] for name, column in columns.items()}
            key = *(entry[name] for name in _ROW_KEYS.split()), float(f"{abs(swing[row]):.6g}")
            if swing[row] and key not in rows_seen:  # in a row of two states, the other says the same
                rows_seen.add(key)
                change = 100 * abs(swing[row]) / (self.goal.value or math.inf)
                label = _described(self._catalog, int(self._definitions[row]), entry, value[row])
                bars.append(Bar(label, (swing[row], -swing[row]), f"±{change:.2g}% of it"))
        remark = (
            f"How far it would move from {self.goal.shown(self.goal.value)} if one number of the model were "
            "10% higher (blue) or lower (amber), in odds for a probability. These are first-order estimates."
        )
        remark = remark if bars else "No small change in a number of the model would move it."
        return Chart(f"What {self.goal.text} rests on", remark, bars[:MAX_BARS], self.exact)


_ENTRY_COLUMNS = (
    "class attribute parent_states state probability derivative parameter otherwise parameters initially "
    "learned per per_class"
)
_ROW_KEYS = "class attribute parent_states parameter otherwise parameters initially per"


def _described(catalog: Catalog, definition: int, entry: dict[str, Any], value: float) -> str:
    """Write a number of the model as in `Pump.runs=false if worn=true (0.8)`."""
    if entry["parameter"]:
        return f"{entry['class']}.{entry['parameter']} (default {value:.3g})"
    parents = map(catalog.chain_text, np.flatnonzero(catalog.chain_definition == definition).tolist())
    states = zip(parents, json.loads(entry["parent_states"]), strict=False)
    given = ", ".join(f"{parent}={state}" for parent, state in states if state is not None)
    settings = [f"{name}={number:g}" for name, number in json.loads(entry["parameters"] or "{}").items()]
    which = [
        *settings,
        *["at first"] * bool(entry["initially"]),
        *[f"for {entry['per']}"] * bool(entry["per"]),
    ]
    subject = catalog.table_name(definition) + f"={entry['state']}" * bool(entry["state"])
    return subject + f" if {given}" * bool(given) + f" ({', '.join([f'{value:.3g}', *which])})"
