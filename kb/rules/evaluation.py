"""Running a program's statements within the limits, and putting their faults into the user's words."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import duckdb
import numpy as np

from prmkb.base import progress
from prmkb.errors import InputProblem, Location, PrmkbError, cause_of, listing, refuse, suggest
from prmkb.rules.resolved import Comparison, Constant, Relation, Rule
from prmkb.rules.statements import MISSING, SEPARATOR, Context, Writer
from prmkb.rules.strata import Program
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database

MAX_SECONDS = 120
"""For one statement."""
_NARROW = "join its conditions on shared variables, or give it one that narrows it."

Result = TypeVar("Result")


class Evaluation:
    """The temporary tables of a program's predicates."""

    def __init__(self, database: Database, program: Program, context: Context) -> None:
        self.database, self.program, self.writer = database, program, Writer(program, context)
        self.catalog, self.scoped = context.catalog, context.scoped
        self.atoms: dict[Relation, int] = {}
        """How many each predicate has, once it is computed."""
        database.define("id_key")
        database.define("load/cells")

    def strata(self, wanted: Iterable[Relation]) -> list[list[Relation]]:
        """Return those that are still to be computed. A derived attribute needs no table."""
        attributes = self.program.of_kind("attribute")
        return [s for s in self.program.strata(wanted) if s[0] not in self.atoms and s[0] not in attributes]

    def compute(self, wanted: Iterable[Relation]) -> None:
        for names in progress.track(self.strata(wanted), "Applying rules"):
            first, *parts = self.writer.stratum(names)
            rules = [rule for name in names for rule in self.program.rules[name]]
            rule = max(rules, key=lambda each: len(each.body))
            limit = self.writer.limit(names[0])
            # Rows are far quicker to count than to store, and a join may give any number.
            for statement in filter(None, (self.writer.count(names), first)):
                ((atoms,),) = self.limited(rule, self.database.execute, statement)
                if atoms > limit:
                    raise too_large(rule, limit)
            counts = [self.database.execute(part)[0][0] for part in parts]
            self.atoms |= zip(names, counts or [atoms], strict=True)

    def limited(self, rule: Rule, run: Callable[[str], Result], statement: str) -> Result:
        try:
            with self.database.time_limit(MAX_SECONDS):
                return run(statement)
        except duckdb.InterruptException:
            raise PrmkbError(
                f"the rule did not end within {MAX_SECONDS} seconds", rule.place, _NARROW
            ) from None
        except duckdb.Error as error:
            if len(parts := str(error).split(SEPARATOR)) < 5:
                raise PrmkbError(
                    f"the rule failed: {cause_of(error)}", rule.place, "make it simpler."
                ) from None
            raise PrmkbError(" ".join(parts[3:-1]), Location(parts[1], int(parts[2])), parts[-1]) from None

    def drop(self) -> None:
        tables = ["rule_stratum", *map(self.writer.table, self.atoms)]
        self.database.execute(";".join(f"DROP TABLE IF EXISTS temp.{table}" for table in tables))


def too_large(rule: Rule, limit: int) -> PrmkbError:
    return PrmkbError(f"the grounding of the rule passes the limit of {limit:,} rows", rule.place, _NARROW)


def constants_of(rules: Iterable[Rule]) -> dict[Constant, Location]:
    """Return the constants that name instances, each with where it first stands."""
    found: dict[Constant, Location] = {}
    for rule in rules:
        compared = [
            term for each in rule.body if isinstance(each, Comparison) for term in (each.left, each.right)
        ]
        for term in (*rule.head.terms, *(term for atom, _ in rule.reads() for term in atom.terms), *compared):
            if isinstance(term, Constant) and term.classes is not None:
                found.setdefault(term, rule.place)
    return found


def find_instances(
    database: Database, catalog: Catalog, constants: Mapping[Constant, Location]
) -> dict[Constant, int]:
    """Return the instance that each constant names, or MISSING. One that names several is refused."""
    listed, found = list(constants), dict[Constant, dict[int, str]]()
    readings = [(k, cls, each.text) for k, each in enumerate(listed) for cls in each.classes or ()]
    for k, each in enumerate(listed):
        owner, _, rest = each.text.partition("[")
        if (cls := catalog.spellings.get(owner)) and rest.endswith("]"):
            readings += [
                (k, sub, rest[:-1]) for sub, _ in catalog.subclasses[cls] if sub in (each.classes or ())
            ]
    database.define("id_key")
    for statement in ("rules/instances", "rules/respelt_instances"):
        if sought := [row for row in readings if listed[row[0]] not in found]:
            columns: dict[str, Any] = dict(
                zip(("constant", "class", "id"), np.array(sought, object).T, strict=True)
            )
            for k, instance, name in database.run(statement, constants=columns):
                found.setdefault(listed[k], {})[instance] = name
    refuse(
        InputProblem(
            f"{each.text!r} is the id of several instances",
            constants[each],
            f"write {' or '.join(f'{chr(34)}{name}{chr(34)}' for name in sorted(names.values()))}.",
        )
        for each, names in found.items()
        if len(names) > 1
    )
    return {each: min(found.get(each, [MISSING])) for each in listed}


def classes_with_ids(database: Database, ids: Iterable[str]) -> dict[str, frozenset[str]]:
    found = defaultdict[str, frozenset[str]](frozenset)
    for text, cls in database.run("rules/classes_with_ids", constants={"id": np.array(sorted(ids), object)}):
        found[text] |= {cls}
    return found


def mistaken(
    database: Database, catalog: Catalog, missing: Mapping[Constant, Location]
) -> list[InputProblem]:
    """Describe the constants that name no instance. One of a related class is no mistake: it just fails."""
    classes = classes_with_ids(database, {each.text for each in missing}) if missing else {}

    def families(some: Iterable[str]) -> set[str]:
        return {catalog.family[cls] for cls in some}

    wrong = [c for c in missing if families(classes.get(c.text, ())).isdisjoint(families(c.classes or ()))]
    return [no_instance(database, constant, missing[constant]) for constant in wrong[:3]]


def no_instance(database: Database, constant: Constant, place: Location) -> InputProblem:
    classes: Sequence[str] = sorted(constant.classes or ())
    near = [
        text
        for cls in classes[:3]
        for text, _ in database.run("nearest_instances", cls=cls, id=constant.text)
    ]
    message = (
        f"there is no {listing(classes).replace(', ', ' or ') or 'such instance'} with id {constant.text!r}"
    )
    return InputProblem(message, place, suggest(constant.text, near, "nearest ids"))
