"""Findings that keep their own time, so that a variable may have several in one step."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_FLOATS, Bools, Floats, Ints, among, run_starts
from prmkb.base.frozen import frozen
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.store.catalog.clock import WHOLE_STEP


@frozen(eq=False)
class TimedFindings:
    """The rows of some findings, sorted by key, by time and by state. An *instant* is a key with a time."""

    rows: Findings
    seconds: Floats
    """How long after the beginning of its step each row was found, or WHOLE_STEP."""

    @staticmethod
    def untimed(findings: Findings) -> "TimedFindings":
        return TimedFindings(findings, np.broadcast_to(WHOLE_STEP, len(findings)))

    @staticmethod
    def of(rows: Findings, seconds: Floats) -> "TimedFindings":
        """Sort rows that come in any order."""
        return TimedFindings(rows, seconds)[np.lexsort((rows.state, seconds, rows.variable))]

    @staticmethod
    def joined(*parts: "TimedFindings") -> "TimedFindings":
        """Put together findings that share no instant."""
        if len(filled := [part for part in parts if len(part)]) <= 1:
            return filled[0] if filled else NO_TIMED_FINDINGS
        rows = Findings.joined([part.rows for part in filled])
        return TimedFindings.of(rows, np.concatenate([part.seconds for part in filled]))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Ints | Bools) -> "TimedFindings":
        return TimedFindings(self.rows[rows], self.seconds[rows])

    @property
    def key(self) -> Ints:
        return self.rows.variable

    @property
    def has_own_times(self) -> bool:
        """Whether any is later than the beginning of its step."""
        return bool(self.seconds.max(initial=0) > 0)

    @property
    def last_seconds(self) -> Floats:
        """For each row, the time of the latest finding on its key."""
        return self.seconds[self.key.searchsorted(self.key, side="right") - 1]

    @property
    def latest(self) -> Findings:
        """The finding that stands on each key."""
        return self.rows[self.seconds == self.last_seconds] if self.has_own_times else self.rows

    def beside(self, others: Findings) -> "TimedFindings":
        """Add those of some `others` that are on keys without a finding."""
        return TimedFindings.joined(self, TimedFindings.untimed(others[~among(others.variable, self.key)]))

    def numbered(self, instants: Ints) -> Findings:
        """Return the rows as findings on the numbers of their instants."""
        return replace(self.rows, variable=instants)


NO_TIMED_FINDINGS = TimedFindings(NO_FINDINGS, NO_FLOATS)


def number_instants(key: Ints, seconds: Floats) -> tuple[Ints, Ints]:
    """Number the distinct instants in order. Return the number of each row, and a row for each number."""
    order = np.lexsort((seconds, key))
    opens = run_starts(key[order]) | run_starts(seconds[order])
    number = np.empty(len(key), np.int64)
    number[order] = opens.cumsum() - 1
    return number, order[opens]
