"""Which variables at which steps a question is about."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from prmkb.base.arrays import Ints, distinct, factorize, places, ranges
from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError
from prmkb.graph.findings import Findings
from prmkb.graph.network import Variables
from prmkb.store.catalog.directory import single_variables, step_named
from prmkb.store.catalog.names import (
    Resolved,
    find_variables,
    steps_named,
    variable_names,
)
from prmkb.store.catalog.steps import FOREVER, MAX_STEPS, STATIC, at_step, step_of, variable_of
from prmkb.store.damage import require
from prmkb.store.evidence.merging import lives_in
from prmkb.store.lookups import about_variables
from prmkb.store.snapshot import Snapshot

Time = int | str | date
"""A step, a date, or `+N` for so many steps after the last evidence. `last` and `last+N` are each instance's
own."""
Steps = range | Callable[[Variables], tuple[Ints, Ints] | tuple[int, int]]
"""The steps to ask about, or what gives the first and the last of them for each of some variables."""
_OWN = re.compile(r"\s*last\s*(?:([+-])\s*(\d{1,7}))?\s*", re.IGNORECASE)


@frozen
class Period:
    """The options that say which steps are asked about, and which evidence they see."""

    at: Time | None = None
    """A time, or a range `A..B` with both ends included."""
    until: Time | None = None
    filter: bool = False
    tame: float | None = None

    def check(self, snapshot: Snapshot) -> None:
        if self != Period() and not snapshot.catalog.temporal:
            hint = "--at, --until, --filter and --tame need a model that uses prev."
            raise PrmkbError("the model has no time steps", hint=hint)
        if self.tame is not None and not 0 < self.tame < 1:
            raise PrmkbError(
                f"--tame must lie between 0 and 1, and is {self.tame}", hint="1e-6 is a good start."
            )

    def _ends(self, default: Time) -> tuple[str, str]:
        first, dots, last = str(default if self.at is None else self.at).partition("..")
        return first, last if dots else first

    @property
    def shifts(self) -> tuple[int | None, int | None]:
        """For each end of `at`, N if it is written `last+N`, and None if it is the same for all instances."""
        first, last = self._ends(0)
        return _shift(first), _shift(last)

    def own_steps(self, steps: range, latest: Ints) -> tuple[Ints, Ints]:
        """Return the first and the last step that is asked about, for instances with this `latest`
        evidence."""
        first, last = (
            np.full(len(latest), end) if shift is None else (latest + shift).clip(min=0)
            for end, shift in zip((steps[0], steps[-1]), self.shifts, strict=True)
        )
        return first, last

    def resolve(self, snapshot: Snapshot, given: Findings) -> tuple[range, int]:
        """Return the steps asked about, and the last step whose evidence may be used."""
        until = FOREVER
        if self.until is not None:
            if _shift(self.until) is not None:
                raise PrmkbError(
                    "--until is one step for all instances", hint="leave it out, or name a step."
                )
            until = _step(snapshot, self.until, self.last_evidence(snapshot, given, until))
        last_evidence = self.last_evidence(snapshot, given, until)
        ends = [_step(snapshot, end, last_evidence) for end in self._ends(last_evidence)]
        if self.shifts[0] is not None and self.shifts[1] is None:
            ends[0] = min(ends)
        if ends[0] > ends[1]:
            raise PrmkbError(
                f"the range {self.at} ends before it starts", hint="write the earlier time first."
            )
        return range(ends[0], ends[1] + 1), until

    @staticmethod
    def last_evidence(snapshot: Snapshot, given: Findings, until: int) -> int:
        select = "SELECT max(step) FROM all_finding WHERE step <= $last"
        if snapshot.head.has_actions:
            select = f"SELECT greatest(({select}), max(step)) FROM action WHERE step <= $last"
        ((stored,),) = snapshot.cached(
            ("last step", until), lambda: snapshot.database.execute(select, last=until), needs_findings=True
        )
        require((stored or 0) <= MAX_STEPS, "finding", "a step past the last")
        steps = step_of(given.variable)
        return max(stored or 0, int(steps[steps <= until].max(initial=0)))


def _shift(time: Time) -> int | None:
    """Return N for a time that is written `last+N`, and None for any other."""
    own = _OWN.fullmatch(str(time))
    if not own:
        return None
    sign, steps = own.groups()
    return int(sign + steps) if steps else 0


def latest_steps(snapshot: Snapshot, variables: Variables, given: Findings, until: int) -> Ints:
    """Return for each variable the last step with evidence on its instance. If there is none, it is the last
    with evidence on its component, or else the instance's first step."""

    def read() -> Ints:
        stated = {"variable": variable_of(given.variable), "step": step_of(given.variable)}
        instance, last = snapshot.database.columns(
            "time/last_steps", wanted={"instance": distinct(variables.instance)}, given=stated, until=until
        ).values()
        return last[places(instance, variables.instance)]

    inputs = [variables.instance, given.variable]
    return snapshot.kept_if_repeated(
        ("last steps", until), inputs, read, lambda last: last.nbytes, needs_findings=True
    )


def _step(snapshot: Snapshot, time: Time, last_evidence: int) -> int:
    """Return the step that a time names. `last` and `+N` count from the step of the last evidence."""
    text = str(time).strip()
    if (shift := _shift(time)) is not None:
        text = str(max(last_evidence + shift, 0))
    elif ahead := re.fullmatch(r"\+(\d{1,9})", text):
        text = str(last_evidence + int(ahead[1]))
    return step_named(snapshot, text)


@frozen
class Targets:
    """Variables, each for a range of steps. That of a static variable is just STATIC."""

    variables: Variables
    rank: Ints
    """The position of each variable in the answer."""
    first: Ints
    last: Ints

    @staticmethod
    def of(snapshot: Snapshot, variables: Variables, rank: Ints, steps: Steps) -> "Targets":
        static = snapshot.catalog.attribute_static[variables.attribute]
        first, last = (steps[0], steps[-1]) if isinstance(steps, range) else steps(variables)
        return Targets(variables, rank, np.where(static, STATIC, first), np.where(static, STATIC, last))

    @staticmethod
    def named(snapshot: Snapshot, names: Sequence[str], steps: Steps) -> "Targets":
        """Return the targets that the user named, each at its own `@step` if it has one, or else at `steps`.

        A single variable that exists at none of its steps is refused.
        """
        catalog = snapshot.catalog

        def read() -> tuple[Resolved, Ints]:
            if singles := single_variables(snapshot, names):
                return singles
            found = find_variables(snapshot.database, catalog, names)
            return found, steps_named(snapshot.database, catalog, snapshot.clock, names)[found.name]

        found, own = snapshot.kept_if_repeated(
            ("targets", *names), [], read, lambda pair: 6 * pair[1].nbytes, needs_findings=True
        )
        variable, first = factorize(found.variables.variable)
        targets = Targets.of(snapshot, found.variables, first[variable], steps)
        has_own = (own != STATIC) & (targets.first != STATIC)
        targets = replace(
            targets, first=np.where(has_own, own, targets.first), last=np.where(has_own, own, targets.last)
        )
        single = targets[np.flatnonzero(~found.whole[found.name])]
        if catalog.temporal and len(missing := np.setdiff1d(single.rank, single.listed(snapshot)[0])):
            lost = single[np.flatnonzero(single.rank == missing[0])[:1]]
            (name,) = variable_names(snapshot.database, at_step(lost.variables.variable, lost.first))
            raise PrmkbError(
                f"{name} is outside the life of its instance", hint="ask for another step with --at."
            )
        return targets

    def __getitem__(self, rows: Ints) -> "Targets":
        return Targets(self.variables[rows], self.rank[rows], self.first[rows], self.last[rows])

    def listed(self, snapshot: Snapshot) -> tuple[Ints, Variables, Ints]:
        """Return (rank, variable, step) for each step at which a target exists, each once."""
        first, last = self.first, self.last
        if (timed := first != STATIC).any():
            variable = self.variables.variable
            born, dies = snapshot.kept_if_repeated(
                "lives",
                [variable],
                lambda: lives_in(about_variables(snapshot, "lives", variable), variable),
                lambda _: 2 * variable.nbytes,
            )
            first, last = np.where(timed, first.clip(min=born), first), last.clip(max=dies)
        counts = (last - first + 1).clip(min=0)
        rows, step = np.arange(len(counts)).repeat(counts), ranges(first, counts)
        if len(factorize(self.rank)[1]) < len(self.rank):
            once = np.sort(factorize(at_step(self.variables.variable[rows], step))[1])
            rows, step = rows[once], step[once]
        return self.rank[rows], self.variables[rows], step
