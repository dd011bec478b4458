"""Running a program's statements within the limits, and putting their faults into the user's words."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import duckdb
import numpy as np
from numpy.typing import NDArray

from prmkb.base import progress
from prmkb.errors import Location, PrmkbError, TooWideError, cause_of
from prmkb.rules.allowance import (
    ARC,
    COMPARED_ROW,
    JOINED_ROW,
    NARROW_IT,
    POSSIBLE_ATOM,
    ROUND,
    STATEMENT,
    Allowance,
    Price,
)
from prmkb.rules.program.resolved import Relation, Rule
from prmkb.rules.program.strata import Program
from prmkb.rules.sql.joins import SEPARATOR
from prmkb.rules.sql.relations import Context
from prmkb.rules.sql.statements import MAX_ROUNDS, Writer
from prmkb.store.file.database import Database

MIN_SECONDS, MAX_SECONDS = 0.2, 120
"""The bounds on the time limit of one statement. A shorter limit could pass before the statement starts."""

Result = TypeVar("Result")


class Evaluation:
    """The temporary tables of a program's predicates."""

    def __init__(self, database: Database, program: Program, context: Context, allowance: Allowance) -> None:
        self.database, self.program, self.allowance = database, program, allowance
        self.writer = Writer(program, context)
        self.catalog, self.scoped = context.catalog, context.scoped
        self._tables = list(context.tables.values())
        self.atoms: dict[Relation, int] = {}
        """How many atoms each predicate has, once it is computed."""
        database.define("id_key")
        database.define("load/cells")
        database.define("rules/macros")

    def strata(self, wanted: Iterable[Relation]) -> list[list[Relation]]:
        """Return the strata that are still to be computed for some predicates. A derived attribute needs no
        table, and so is left out."""
        done = {*self.atoms, *self.program.of_kind("attribute")}
        return [names for names in self.program.strata(wanted) if names[0] not in done]

    def compute(self, wanted: Iterable[Relation]) -> None:
        """Make the tables of some predicates, and of all those that they need."""
        for names in progress.track(self.strata(wanted), "Applying rules"):
            self._compute_stratum(names)

    def ground_rules(self, rules: Sequence[Rule]) -> list[NDArray[Any]]:
        """Return the columns of `Writer.ground_rules`, sorted so that a plan does not depend on the order in
        which DuckDB finds the rows."""
        rule = rules[0]
        arcs = 1 + len(self.program.uncertain_conditions(rule))
        price = Price(arcs * ARC.seconds, arcs * ARC.bytes)
        statement = self.writer.ground_rules(rules, self._row_limit(rule, price))
        columns = list(self._run(rule, self.database.arrays, statement).values())
        self._spend(rule, len(columns[0]), price)
        order = np.lexsort(columns[::-1])
        return [column[order] for column in columns]

    def drop(self) -> None:
        tables = ["rule_stratum", *map(self.writer.table, self.atoms)]
        self.database.execute(";".join(f"DROP TABLE IF EXISTS temp.{table}" for table in tables))

    def _compute_stratum(self, names: list[Relation]) -> None:
        rules = [rule for name in names for rule in self.program.rules[name]]
        longest = max(rules, key=lambda each: len(each.body))  # it takes the blame for any fault
        price = JOINED_ROW if self.program.uncertain.isdisjoint(names) else POSSIBLE_ATOM
        self._pay_for_comparisons(names, longest)
        limit = self._row_limit(longest, price)
        # Rows are far quicker to count than to store, and a join may give any number.
        if counting := self.writer.count(names, limit):
            ((rows,),) = self._run(longest, self.database.execute, counting)
            self._spend(longest, rows, price)
        finding, *selections = self.writer.stratum(names, limit, self._most_rounds(names))
        ((atoms,),) = self._run(longest, self.database.execute, finding)
        if not counting:
            self._spend(longest, atoms, price)
        counts = [self.database.execute(selection)[0][0] for selection in selections]
        self.atoms |= zip(names, counts or [atoms], strict=True)

    def _most_rounds(self, names: list[Relation]) -> int:
        """Without a limit on the time, a recursion with far more rounds than there is data is taken to be
        endless."""
        if not self.writer.makes_numbers(names):
            return MAX_ROUNDS
        if self.allowance.seconds < math.inf:
            return int(self.allowance.steps_left(ROUND))
        sources = ["instance WHERE naming <> 'atom'", *self._tables]
        sizes = [self.database.execute(f"SELECT count(*) FROM {each}")[0][0] for each in sources]
        return MAX_ROUNDS + int(sum(sizes)) + sum(self.atoms.values())

    def _pay_for_comparisons(self, names: list[Relation], rule: Rule) -> None:
        limit = self.allowance.steps_left(COMPARED_ROW)
        if limit < math.inf and (counting := self.writer.count_compared(names, int(limit))):
            ((rows,),) = self._run(rule, self.database.execute, counting)
            self.allowance.spend(rows, COMPARED_ROW, rule.place, "comparisons")

    def _row_limit(self, rule: Rule, price: Price) -> int:
        """Return the most rows that the next statement of a rule may give, once that is paid for."""
        self.allowance.spend(1, STATEMENT, rule.place, "further statements")
        return int(min(self.writer.limit(rule.derives), self.allowance.steps_left(price)))

    def _spend(self, rule: Rule, rows: int, price: Price) -> None:
        if rows > (limit := self.writer.limit(rule.derives)):
            message = f"the grounding of the rule passes the limit of {limit:,} rows"
            raise PrmkbError(message, rule.place, f"{NARROW_IT}.")
        self.allowance.spend(rows, price, rule.place)

    def _run(self, rule: Rule, run: Callable[[str], Result], statement: str) -> Result:
        """Run a statement of a rule, and put its faults into the user's words."""
        with self.allowance.on_the_clock() as seconds_left:
            if seconds_left <= 0:
                raise self._out_of_time(rule)
            try:
                with self.database.time_limit(min(max(seconds_left, MIN_SECONDS), MAX_SECONDS)):
                    return run(statement)
            except duckdb.InterruptException:
                if seconds_left < MAX_SECONDS:
                    raise self._out_of_time(rule) from None
                message = f"the rule did not end within {MAX_SECONDS} seconds"
                raise PrmkbError(message, rule.place, f"{NARROW_IT}.") from None
            except duckdb.Error as error:
                raise _fault(error, rule) from None

    def _out_of_time(self, rule: Rule) -> PrmkbError:
        message = f"the rules did not end within {self.allowance.seconds:g} seconds"
        return TooWideError(message, rule.place, f"{NARROW_IT}, or raise --seconds.")


def _fault(error: duckdb.Error, rule: Rule) -> PrmkbError:
    """Return the error that a statement raised on purpose, or else a general one."""
    parts = str(error).split(SEPARATOR)
    if len(parts) < 5:
        return PrmkbError(f"the rule failed: {cause_of(error)}", rule.place, "make it simpler.")
    _, path, line, *cause, hint = parts
    return PrmkbError(" ".join(cause), Location(path, int(line)), hint)
