"""The rule files of a knowledge base, and the program that they make."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from prmkb.base.garbage import uncollected
from prmkb.errors import MAX_LISTED, InputProblem, Location, PrmkbError, refuse, suggest, warn
from prmkb.formats.text import read_text
from prmkb.rules.program.constants import classes_with_ids, has_instances
from prmkb.rules.program.meanings_of_names import Members
from prmkb.rules.program.resolving import Resolver
from prmkb.rules.program.rewriting import linearised
from prmkb.rules.program.strata import Program
from prmkb.rules.reading import datalog
from prmkb.rules.reading.clauses import read_clauses
from prmkb.rules.reading.expansion import Expansion
from prmkb.rules.reading.folding import with_facts_folded, with_rules_folded
from prmkb.rules.reading.modes import as_datalog
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database
from prmkb.store.write_report import Changes


def store_files(database: Database, paths: Sequence[Path]) -> Changes:
    """Store each file of rules under its name, in place of an earlier file of that name."""
    changes, names = Changes(), dict[str, Path]()
    for path in paths:
        if names.setdefault(path.name, path) != path:
            message = f"{names[path.name]} has the same name, under which rules are stored"
            raise PrmkbError(message, Location(str(path)), "rename one of them.")
        text = read_text(path)
        heads = [clause.head for clause in read_clauses(text, str(path))]
        hint = "move it to a file of its own, and give that to `prmkb ask`."
        goals = [head for head in heads if head.name == datalog.GOAL]
        refuse(InputProblem("stored rules have no goal", goal.place, hint) for goal in goals)
        old = database.execute("DELETE FROM rule_file WHERE name = $name RETURNING text", name=path.name)
        database.insert_rows("rule_file", [(path.name, text)])
        if not old:
            changes += Changes(added=1)
        elif old != [(text,)]:
            changes += Changes(changed=1)
    return changes


def written_rules(database: Database, paths: Sequence[Path] = ()) -> list[datalog.Written]:
    """Return the stored rules. Errors in a file that was just stored from one of `paths` will name that."""
    shown = {path.name: str(path) for path in paths}
    files = database.execute("FROM rule_file ORDER BY name")
    return [rule for name, text in files for rule in read_clauses(text, shown.get(name, name))]


def with_learned_numbers(database: Database, name: str, text: str) -> str:
    """Return the text of a stored file, with what `fit` has learned in place of each `?`."""
    numbers: dict[datalog.Unknown, float] = {}
    for choice in Expansion(written_rules(database)).choices:
        if choice.place.path == name and choice.unknowns:
            learned = [number for (number,) in database.run("rules/learned_choice", choice=choice.name)]
            numbers |= zip(choice.unknowns, learned[1:], strict=False)
    for unknown in sorted(numbers, reverse=True):
        text = f"{text[: unknown.start]}{numbers[unknown] * unknown.share!r}{text[unknown.end :]}"
    return text


@uncollected()
def program_of(
    database: Database,
    catalog: Catalog,
    written: Sequence[datalog.Written],
    given: Collection[str],
    tables: Mapping[str, tuple[str, list[str]]] | None = None,
    writing: bool = False,
    new_model: bool = False,
) -> tuple[Program, Expansion]:
    """Resolve and check rules. `tables` has the copy and the columns of each of the user's tables.

    A slip is refused if it involves one of the files that are `given` in this call. In those that are
    stored already it gives a warning, so that the knowledge base stays usable until they are mended.
    """
    tables = tables or {}

    def check_property(cls: str, name: str, place: Location) -> None:
        is_new = place.path in given or new_model
        if is_new or writing:
            _check_property(database, catalog, cls, name, place, is_new)

    widths = {name: len(columns) for name, (_, columns) in tables.items()}
    expansion = Expansion(written)
    members = Members(
        catalog, widths, check_property, partial(classes_with_ids, database), expansion.predicate_of
    )
    rules = expansion.rules
    in_prolog = [datalog.follows_prolog(each.head.place) for each in written]
    if any(in_prolog):
        has_queries = any(not each.request.is_evidence for each in expansion.asked)
        rules, faults = as_datalog(rules, {*tables, *catalog.spellings}, has_queries)
        for problem in (fault.problems[0] for fault in faults[:MAX_LISTED]):
            if problem.place and problem.place.path in given:
                warn(f"{problem.message}, but no query reaches this rule", problem.place, problem.hint)
    if not members.everything:
        rules = with_rules_folded(rules)
        if all(in_prolog):  # otherwise the search for slips reads each fact
            rules = with_facts_folded(rules)
    resolver = Resolver(rules, members)
    for asked in expansion.asked:
        if resolver.meaning(atom := asked.request.head).relation.kind != "predicate":
            message = f"{atom.name} is no predicate, so it cannot stand in a query or in evidence"
            raise PrmkbError(
                message, atom.place, "name it as a target or a finding, or derive a predicate from it."
            )
    program = Program(resolver.rules())
    program.check(catalog)
    if not all(in_prolog):
        from prmkb.rules.slips.slips import report_slips
        from prmkb.rules.slips.texts import Data

        data = Data(database, catalog, {name: copy for name, (copy, _) in tables.items()})
        report_slips(written, resolver, data, given, writing)
    return linearised(program), expansion


def _check_property(
    database: Database, catalog: Catalog, cls: str, name: str, place: Location, is_new: bool
) -> None:
    """Refuse a new rule that reads a property which no instance has, unless instances are yet to come."""
    if database.run("rules/has_property", cls=cls, name=name):
        return
    known = [*catalog.roles(cls), *(each for (each,) in database.run("rules/properties", cls=cls))]
    hint = suggest(name, known, "members and properties")
    is_filled = has_instances(database, [each for each, _ in catalog.subclasses[cls]])
    if is_new and (is_filled or name in known or hint.startswith("did you mean")):
        raise PrmkbError(f"{cls} has no member or property {name!r}", place, hint)
    warn(f"no {cls} has the property {name!r}, so this condition never holds", place, hint)
