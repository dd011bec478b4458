"""The rule files of a knowledge base, and the program that they make."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from prmkb.errors import Location, PrmkbError, Problem, refuse, suggest, warn
from prmkb.formats import datalog
from prmkb.formats.text import read_text
from prmkb.store.catalog import Catalog
from prmkb.store.database import Database
from prmkb.store.report import Changes
from prmkb.store.rules.evaluation import classes_with_ids
from prmkb.store.rules.members import Members
from prmkb.store.rules.resolving import resolve
from prmkb.store.rules.rewriting import linearised
from prmkb.store.rules.strata import Program


def store_files(database: Database, paths: Sequence[Path]) -> Changes:
    """Store each under its name, in place of an earlier one."""
    changes, names = Changes(), dict[str, Path]()
    for path in paths:
        if names.setdefault(path.name, path) != path:
            message = f"{names[path.name]} has the same name, under which rules are stored"
            raise PrmkbError(message, Location(str(path)), "rename one of them.")
        rules = datalog.read_rules(text := read_text(path), str(path))
        hint = "move it to a file of its own, and give that to `prmkb ask`."
        refuse(
            Problem("stored rules have no goal", r.head.place, hint)
            for r in rules
            if r.head.name == datalog.GOAL
        )
        old = database.execute("DELETE FROM rule_file WHERE name = $name RETURNING text", name=path.name)
        database.insert_rows("rule_file", [(path.name, text)])
        changes += Changes(changed=int(old[0][0] != text)) if old else Changes(added=1)
    return changes


def written_rules(database: Database, paths: Sequence[Path] = ()) -> list[datalog.Rule]:
    """Return the stored rules. Those of the files at `paths` are said to stand there."""
    shown = {path.name: str(path) for path in paths}
    files = database.execute("FROM rule_file ORDER BY name")
    return [rule for name, text in files for rule in datalog.read_rules(text, shown.get(name, name))]


def program_of(
    database: Database,
    catalog: Catalog,
    written: Sequence[datalog.Rule],
    new: Sequence[str],
    tables: Mapping[str, int] | None = None,
    warns: bool = False,
) -> Program:
    """Resolve and check rules. In the `new` files, a property that no instance has is taken for a mistake."""

    def check_property(cls: str, name: str, place: Location) -> None:
        if place.path not in new and not warns:
            return
        if database.run("rules/has_property", cls=cls, name=name):
            return
        known = [*catalog.roles(cls), *(each for (each,) in database.run("rules/properties", cls=cls))]
        hint = suggest(name, known, "members and properties")
        has_instances = database.execute("FROM member WHERE ancestor = $cls LIMIT 1", cls=cls)
        if place.path in new and (has_instances or name in known or hint.startswith("did you mean")):
            raise PrmkbError(f"{cls} has no member or property {name!r}", place, hint)
        warn(f"no {cls} has the property {name!r}, so this condition never holds", place, hint)

    program = Program(
        resolve(written, Members(catalog, tables or {}, check_property, partial(classes_with_ids, database)))
    )
    program.check(catalog)
    return linearised(program)
