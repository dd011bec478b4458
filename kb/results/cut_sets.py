"""What `cuts` returns: the likeliest cut sets, or their number by order."""

import json
from collections.abc import Sequence
from typing import BinaryIO, Self

import numpy as np

from prmkb.base.arrays import Floats, Texts, inverse
from prmkb.graph.factors import Scopes
from prmkb.inference.totals import Totals
from prmkb.results.charts import Bar, Chart
from prmkb.results.layout import Layout
from prmkb.results.rankings import Goal, Ranking
from prmkb.results.rows import Rows
from prmkb.results.soundness import checked

DIGITS = 10
"""Sets whose log probabilities agree to so many places are equally likely."""


class Cuts(Ranking):
    """Minimal cut sets, the likeliest first. Of equally likely ones, the smaller come first."""

    layout = Layout(["rank", "order", "probability", "share", "cut"])
    sets: list[dict[str, str]]
    """For each row, the state of each of its causes."""
    counts: dict[int, int | float] | None = None
    """The number of all sets of each order, if they were found at once and not by a search."""

    @classmethod
    def ranked(
        cls, goal: Goal | None, cuts: Scopes, names: Texts, states: Texts, log_probs: Floats, shares: Floats
    ) -> Self:
        """The `cuts` are sets of positions among the `names` and `states`. A share may be NaN."""
        members = np.split(cuts.variable, cuts.bounds[1:-1])[: len(cuts)]
        sets = [dict(zip(names[some].tolist(), states[some].tolist(), strict=True)) for some in members]
        in_turn = np.array(sorted(range(len(sets)), key=lambda row: members[row].tolist()), np.int64)
        order = np.lexsort((inverse(in_turn), cuts.lengths, -log_probs.round(DIGITS)))
        texts = [", ".join(f"{name}={state}" for name, state in each.items()) for each in sets]
        columns = {
            "rank": inverse(order) + 1,
            "order": cuts.lengths,
            "probability": checked(np.exp(log_probs)),
            "share": goal.checked(shares) if goal else shares,
            "cut": np.array(texts, object),
        }
        ranking = cls(cls.layout.arranged(columns), order, goal or Totals())
        ranking.sets = [sets[row] for row in order.tolist()]
        if not goal:
            ranking.remarks = [
                "The goal's own probability would take long, so the shares are blank. Try --seconds."
            ]
        return ranking

    def note_counts(self, counts: Sequence[int | float]) -> None:
        """Take the number of sets of each order from zero, and say so if some are not listed."""
        self.counts = {order: count for order, count in enumerate(counts) if count}
        if (total := sum(counts)) > len(self):
            shown = f"{total:,}" if isinstance(total, int) else f"{total:.3g}"
            self.remarks = [*self.remarks, f"These are the likeliest {len(self):,} of {shown} sets."]

    def write_json(self, file: BinaryIO) -> None:
        """Write a list of objects, in which `cut` maps the name of each cause to its state."""
        rows = (dict(zip(self.columns, row, strict=True)) for row in self)
        lines = (
            json.dumps(row | {"cut": cut}, ensure_ascii=False)
            for row, cut in zip(rows, self.sets, strict=True)
        )
        file.write(("[\n" + ",\n".join(lines) + "\n]\n").encode())

    def chart(self) -> Chart:
        rows = self._first("cut", "probability")
        bars = [Bar(cut or "no cause at all", (prob,), f"{prob:.3g}") for cut, prob in rows]
        remark = "Each is enough for the goal. A bar is the probability that all of it occurs."
        remark = remark + self._more(len(bars), "sets") if bars else "No set of causes is enough."
        return Chart(
            f"The cut sets of {self.goal.text}" if self.goal else "Cut sets", remark, bars, self.exact
        )


class CutCounts(Rows):
    """The number of minimal cut sets of each order that has any."""

    layout = Layout(["order", "sets"])

    @classmethod
    def by_order(cls, counts: Sequence[int | float]) -> Self:
        """If some count is a float, because it is too large for a whole number, all become floats."""
        sets = np.array([0, *counts])[1:]
        return cls.of(cls.layout.arranged({"order": np.flatnonzero(sets), "sets": sets[sets > 0]}))
