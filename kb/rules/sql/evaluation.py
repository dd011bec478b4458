"""Running a program's statements within the limits, and putting their faults into the user's words."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import TypeVar

import duckdb
import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import Floats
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
from prmkb.rules.program.pools import MAX_FACTS, MAX_MEAN_ROWS, Pool, Shape, pools_of
from prmkb.rules.program.resolved import Relation, Rule
from prmkb.rules.program.strata import Program
from prmkb.rules.sql.joins import SEPARATOR
from prmkb.rules.sql.pooled import Columns, PooledRows, numbers_in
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
        pools = pools_of(program)
        self._whole = Program(chain(program, *(pool.rules() for pool in pools))) if pools else program
        """The program with the rules of its pools."""
        self._untried_pools = {name: pool for pool in pools for name in pool.tags}
        self._pooled: dict[Relation, PooledRows] = {}
        self._shapes: dict[Rule, Shape] = {}
        self._pooled_ground_rules: dict[Rule, Columns] = {}
        self.writer = Writer(self._whole, context)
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
        strata = self.strata(wanted)
        for names in progress.track(strata, "Applying rules"):
            if pool := self._untried_pools.get(names[0]):
                self._try_pool(pool, due={*self.atoms, *chain(*strata)})
            if names[0] not in self.atoms:
                self._compute_stratum(names)

    def ground_rules(self, rules: Sequence[Rule]) -> Columns:
        """Return the columns of `Writer.ground_rules`, sorted so that a plan does not depend on the order in
        which DuckDB finds the rows."""
        rule = rules[0]
        if rule.body and rule.derives in self._pooled:
            if rule not in self._pooled_ground_rules:
                shape = self._shapes[rule]
                found = self._ground_rules([shape.rule])
                self._pooled_ground_rules.update(self._pooled[rule.derives].split(shape, found, self._whole))
            columns = self._pooled_ground_rules[rule]
        else:
            columns = self._ground_rules(rules)
        order = np.lexsort(columns[::-1])
        return [column[order] for column in columns]

    def numbers(self, name: Relation, positions: range) -> Floats:
        """Return a row for each of some arguments, with the number that each atom has there, or -1."""
        if name in self._pooled:
            return self._pooled[name].numbers(name, positions)
        return numbers_in(self.database, self.writer.table(name), positions, self.atoms[name])

    def ids(self, named: Mapping[Relation, tuple[str, int]]) -> str:
        """Return a query for the `atom` and the `id` of each row of some predicates, with the `position` of
        the predicate among them. Each comes with its name and its number of arguments."""
        numbered = {name: (position, *named[name]) for position, name in enumerate(named)}
        selects = [select for rows in dict.fromkeys(self._pooled.values()) for select in rows.ids(numbered)]
        for name, (position, label, arity) in numbered.items():
            if name not in self._pooled:
                selects.append(
                    f"SELECT {position} AS position, atom, id FROM ({self.writer.ids(name, label, arity)})"
                )
        return " UNION ALL ".join(selects)

    def drop(self) -> None:
        tables = [
            "rule_stratum",
            *(self.writer.table(name) for name in self.atoms if name not in self._pooled),
        ]
        self.database.execute(";".join(f"DROP TABLE IF EXISTS temp.{table}" for table in tables))

    def _ground_rules(self, rules: Sequence[Rule]) -> Columns:
        rule = rules[0]
        arcs = 1 + len(self._whole.uncertain_conditions(rule))
        price = Price(arcs * ARC.seconds, arcs * ARC.bytes)
        statement = self.writer.ground_rules(rules, self._row_limit(rule, price))
        columns = list(self._run(rule, self.database.arrays, statement).values())
        self._spend(rule, len(columns[0]), price)
        return columns

    def _try_pool(self, pool: Pool, due: set[Relation]) -> None:
        """Compute all predicates of a pool at once, unless they read or have too many rows.

        It may read only what is `due`. Other predicates may rest on slots that are not filled yet.
        """
        for name in pool.tags:
            del self._untried_pools[name]
        if not pool.inputs <= due:
            return
        self.compute(pool.inputs)
        if any(self.atoms[name] > MAX_FACTS for name in pool.inputs):
            return
        for shape in (*pool.finding, *pool.grounding):
            self._compute_stratum([shape.facts.derives])
        rule = self.program.rules[next(iter(pool.tags))][0]
        limit = min(MAX_MEAN_ROWS * len(pool.tags), self._row_limit(rule, POSSIBLE_ATOM))
        (statement,) = self.writer.stratum([pool.name], limit)
        ((self.atoms[pool.name],),) = self._run(rule, self.database.execute, statement)
        if self.atoms[pool.name] > limit:
            return
        self._spend(rule, self.atoms[pool.name], POSSIBLE_ATOM)
        rows = PooledRows(self.database, pool, self.writer.table(pool.name))
        for name, atoms in rows.atoms.items():
            self.atoms[name], self._pooled[name] = len(atoms), rows
            self.writer.read_from_pool(name, pool.name, atoms)
        self._shapes |= {rule: shape for shape in pool.grounding for rule in shape.originals}

    def _compute_stratum(self, names: list[Relation]) -> None:
        rules = [rule for name in names for rule in self._whole.rules[name]]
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
