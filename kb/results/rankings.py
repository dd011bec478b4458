"""What `why`, `importance` and `voi` return: ranked rows that draw themselves.

A number that does not exist or is infinite is NULL. If an approximation was allowed, a last column `margin`
says how far each row's figures may be from the truth, but for its ratios.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Bools, Floats, Ints, Texts
from prmkb.base.frozen import frozen
from prmkb.inference.totals import Totals
from prmkb.results.charts import APPROXIMATE, MAX_BARS, Bar, Chart, Charted
from prmkb.results.layout import Column, Layout
from prmkb.results.rows import Rows
from prmkb.results.soundness import checked
from prmkb.results.style import percent
from prmkb.store.file.database import quote

ROUNDING = 1e-13
LEAST_PROBABILITY = 1e-320
"""An impossible finding gets the bar of one that is so likely."""
LEAST_RATIO = 1e-3
"""On a log scale, a bar shows no greater fall than to this share."""


def layout_with_margin(*columns: str) -> Layout:
    return Layout([*columns, "margin"], optional=["margin"])


@frozen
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
        """Return other values of the goal, once they have passed the check. Undefined ones stay NaN."""
        if self.counts:
            return values
        is_defined = ~np.isnan(values)
        passed = values.copy()
        passed[is_defined] = checked(values[is_defined])
        return passed

    def shown(self, value: float) -> str:
        """Write a value of the goal for people to read."""
        if not math.isfinite(value):
            return "undefined"
        if not self.counts:
            return percent(value)
        return f"{value:,.2f}" if value >= 1 else f"{value:.3g}"

    def moved_to(self, value: float) -> str:
        """Write a change as `70% → 2%`, or by its size if both ends would read the same."""
        now, then = self.shown(self.value), self.shown(value)
        return f"{now} → {then}" if now != then else f"by {value - self.value:+.2g}"

    def __str__(self) -> str:
        subject = f"expected number with {self.text}" if self.counts else f"P({self.text})"
        margin = f" ±{self.margin:.2g}" if self.margin else ""
        return f"{subject} {'=' if self.exact else '~'} {self.value:.6g}{margin}"


class Ranking(Charted, Rows):
    """Rows in order of importance."""

    def __init__(self, columns: Sequence[Column], order: Ints, source: Goal | Totals) -> None:
        """Put the rows of some columns in an `order`. The `source` says whether they are exact."""
        self.exact = source.exact
        self.converged = source.converged
        self.goal = source if isinstance(source, Goal) else None
        self.remarks = [str(self.goal)] if self.goal else []
        if not self.exact:
            self.remarks.append(APPROXIMATE)
        if self.goal:
            self.goal.checked(np.array([self.goal.value]))
            checked(margins=np.array([self.goal.margin]))
        self._columns = {name: column[order] for name, column in columns}
        if "margin" in self._columns:
            checked(margins=self._columns["margin"])
        given = {name: _blank_unless_finite(column) for name, column in self._columns.items()}
        cells = ", ".join(f"{self._cell(name)} AS {quote(name)}" for name in given)
        super().__init__(f"SELECT {cells} FROM given", given=given)

    def _cell(self, name: str) -> str:
        """Return the SQL that gives a column its type."""
        return f"{quote(name)}::VARCHAR" if self._columns[name].dtype == object else quote(name)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def summary(self) -> Rows:
        return self.reshaped(f"SELECT {', '.join(map(self._rounded, self._shown))}")

    @property
    def _shown(self) -> Sequence[str]:
        """The columns of the summary."""
        return list(self._columns)

    def _rounded(self, name: str) -> str:
        form = "±%.2g" if name == "margin" else "%.6g"
        is_number = self._columns[name].dtype == float
        return f"printf('{form}', {quote(name)}) AS {quote(name)}" if is_number else quote(name)

    def _first(self, *names: str, among: Bools | slice = slice(None)) -> list[tuple[Any, ...]]:
        """Return some columns of as many of the first rows as a chart has bars."""
        return list(zip(*(self._columns[name][among][:MAX_BARS].tolist() for name in names), strict=True))

    def _more(self, shown: int, noun: str) -> str:
        """Return a sentence to add to a chart that had no room for all rows, or nothing."""
        if shown == MAX_BARS and len(self) > shown:
            return f" These are the first {shown} of {len(self):,} {noun}."
        return ""


def _blank_unless_finite(column: NDArray[Any]) -> NDArray[Any]:
    """Turn what is infinite into NaN, which DuckDB reads as NULL, and -0 into 0."""
    if column.dtype != float:
        return column
    return np.where(np.isfinite(column), column + 0.0, np.nan)


def descending(values: Floats) -> Ints:
    """Sort stably, with what does not exist last. Values that differ only by rounding keep their order."""
    mantissa, exponent = np.frexp(np.nan_to_num(values, nan=-1.0, posinf=np.inf))
    return np.argsort(-np.ldexp(mantissa.round(11), exponent), kind="stable")


class Reasons(Ranking):
    """The findings that bear on a goal, the heaviest first."""

    layout = layout_with_margin("finding", "without", "weight", "expected")
    goal: Goal
    keys: Ints
    """The key of each row's variable."""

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
        order = descending(np.abs(weight))
        columns = {
            "finding": finding,
            "without": goal.checked(without),
            "weight": weight,
            "expected": np.where(
                blank := np.isnan(expected), expected, checked(np.where(blank, 0, expected))
            ),
            "margin": margins,
        }
        reasons = cls(cls.layout.arranged(columns), order, goal)
        reasons.keys = keys[order]
        return reasons

    def chart(self) -> Chart:
        rows = self._first("finding", "weight", "without")
        heaviest = max((abs(weight) for _, weight, _ in rows if math.isfinite(weight)), default=0)
        longest = 1.25 * heaviest if heaviest else 1  # the bar of an infinite weight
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
    """All findings, the least expected first."""

    layout = layout_with_margin("finding", "expected")

    @classmethod
    def ranked(cls, finding: Texts, expected: Floats, margins: Floats | None, total: Totals) -> Self:
        columns = {"finding": finding, "expected": checked(expected), "margin": margins}
        return cls(cls.layout.arranged(columns), descending(-expected), total)

    def chart(self) -> Chart:
        bars = [
            Bar(finding, (-math.log(expected or LEAST_PROBABILITY),), percent(expected))
            for finding, expected in self._first("finding", "expected")
        ]
        remark = "How likely each is, given all the others. A longer bar is a greater surprise."
        return Chart(
            "The least expected findings", remark + self._more(len(bars), "findings"), bars, self.exact
        )


class Effects(NamedTuple):
    """What some actions do to a goal. `prob` is the probability of each one's state if nothing is done."""

    if_so: Floats
    if_not: Floats
    change: Floats
    birnbaum: Floats
    prob: Floats
    fussell_vesely: Floats | None
    """It is NaN for what is no cause in a cut set, and None if it would have taken too long."""


class Actions(Ranking):
    """Actions, with the one that changes the goal most first."""

    layout = Layout(
        [
            *("variable", "state", "if_so", "change", "if_not"),
            *("birnbaum", "raw", "rrw", "criticality", "fussell_vesely", "margin"),
        ],
        optional=["fussell_vesely", "margin"],  # the files of earlier releases lack the first
    )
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
        now = goal.value
        if_so, if_not = goal.checked(effects.if_so), goal.checked(effects.if_not)
        has_opposite = ~np.isnan(if_not)
        shares = np.full(len(if_so), np.nan) if effects.fussell_vesely is None else effects.fussell_vesely
        with np.errstate(divide="ignore", invalid="ignore"):
            columns = {
                "variable": variable,
                "state": state,
                "if_so": if_so,
                "change": effects.change,
                "if_not": if_not,
                "birnbaum": effects.birnbaum,
                "raw": np.where(has_opposite, if_so / now, np.nan),
                "rrw": now / if_not,
                "criticality": effects.birnbaum * effects.prob / now,
                "fussell_vesely": goal.checked(shares),
                "margin": margins,
            }
        # Birnbaum's measure breaks ties, as among the causes of a certain failure.
        order = descending(np.abs(effects.birnbaum))
        order = order[descending(np.abs(effects.change[order]))]
        actions = cls(cls.layout.arranged(columns), order, goal)
        actions._opposites = None if opposite is None else opposite[order]
        if effects.fussell_vesely is None:
            remark = "fussell_vesely is blank, since it would take long. --seconds gives it more time."
            actions.remarks = [*actions.remarks, remark]
        return actions

    @property
    def _shown(self) -> Sequence[str]:
        is_blank = np.isnan(self._columns["fussell_vesely"]).all()
        return [name for name in self._columns if not (name == "fussell_vesely" and is_blank)]

    def _strongest(self) -> list[tuple[str, float]]:
        """Return the first few actions that change the goal, each with the value that it gives."""
        names, states, values = (self._columns[name] for name in ("variable", "state", "if_so"))
        if self._opposites is not None:
            names, states = np.tile(names, 2), np.append(states, self._opposites)
            values = np.append(values, self._columns["if_not"])
        change = np.abs(values - self.goal.value)
        rows = descending(change)[:MAX_BARS]
        rows = rows[change[rows] > ROUNDING * self.goal.value]
        return list(zip(names[rows] + "=" + states[rows], values[rows].tolist(), strict=True))

    def chart(self) -> Chart:
        now, rows = self.goal.value, self._strongest()
        # Beside an action that makes a rare goal likely, any other would have no length.
        highest = max((if_so for _, if_so in rows), default=0)
        in_logs = not self.goal.counts and 0 < 100 * now < highest
        bars = []
        for action, if_so in rows:
            end = math.log(max(if_so / now, LEAST_RATIO)) if in_logs else if_so - now
            bars.append(Bar(action, (end,), self.goal.moved_to(if_so)))
        if not bars:
            remark = "None of these actions changes it." if len(self) else "No action was named."
        elif in_logs:
            remark = "Each is taken alone. Blue raises it and amber lowers it, on a log scale."
        else:
            remark = "Each is taken alone. Blue raises it and amber lowers it."
        remark += self._more(len(bars), "candidates")
        return Chart(f"What would change {self.goal.text}?", remark, bars, self.exact)


class Observations(Ranking):
    """Variables, with the one that is most worth observing first: in bits, or in expected utility."""

    layout = layout_with_margin("variable", "bits")
    layout_of_utilities = layout_with_margin("variable", "value", "exact")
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
        layout = cls.layout if measure == "bits" else cls.layout_of_utilities
        exact = np.full(len(values), total.exact)
        columns = {"variable": variable, measure: values, "exact": exact, "margin": margins}
        observations = cls(layout.arranged(columns), descending(values), total)
        observations._measure, observations._subject = measure, subject
        return observations

    @property
    def _shown(self) -> Sequence[str]:
        return [name for name in self._columns if name != "exact"]

    def chart(self) -> Chart:
        if self._measure == "bits":
            unit = " bits"
            remark = f"How much seeing each would tell about {self._subject}. One bit settles an even bet."
        else:
            unit = ""
            remark = "The expected utility that is gained by seeing each before deciding."
        is_worth_seeing = self._columns[self._measure] > 0
        bars = [
            Bar(name, (value,), f"{value:.3g}{unit}")
            for name, value in self._first("variable", self._measure, among=is_worth_seeing)
        ]
        remark = remark + self._more(len(bars), "candidates") if bars else "No candidate is worth seeing."
        return Chart("What to check next", remark, bars, self.exact)
