"""Sorting the paths of a load into models, tables and rules."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from prmkb.errors import Location, PrmkbError, listing
from prmkb.formats.models import EXTENSIONS, is_model, is_unread_model, unread_format
from prmkb.formats.tables.delimited import is_table
from prmkb.formats.text import read_text
from prmkb.results.earlier_results import is_answer
from prmkb.results.seals import is_sealed
from prmkb.store.catalog import own_tables
from prmkb.store.tables.inputs import NamedTable, split_name

FINDINGS = "prmkb-findings.json"
"""The one file of findings that a folder stands for. An export puts there what no table can hold."""
HISTORY = "prmkb-history.parquet"
"""An export's actions, and its readings that keep a time of their own."""
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".xlsm", ".ods")
_KINDS = (
    f"a model ends in {', '.join(EXTENSIONS)}, a table in .csv, .tsv, .parquet or .xlsx, "
    "and rules in .dl, .pl or .sql."
)


def is_source(path: Path) -> bool:
    """Say whether `path` is something to load, as opposed to a knowledge base."""
    return path.is_dir() or is_model(path) or is_program(path)


def models_in(folder: Path) -> list[Path]:
    """Return the models that a folder stands for. Beside another model, an export is not among them."""
    models = [path for path in _files_in(folder) if is_model(path) and path.is_file()]
    return [path for path in models if len(models) == 1 or not is_sealed(path)] or models


def tables_in(folder: Path) -> list[Path]:
    """Return the tables that a folder stands for. Results that were written to it are not among them."""
    return [path for path in _files_in(folder) if is_table(path) and not (path.is_file() and is_answer(path))]


@dataclass
class Sources:
    models: list[Path] = field(default_factory=list)
    tables: list[NamedTable] = field(default_factory=list)
    rules: list[tuple[str, Path]] = field(default_factory=list)
    """Each with the slot that it fills, as in `Service.replicas`."""
    programs: list[Path] = field(default_factory=list)
    """The files of Datalog rules."""
    findings: list[Path] = field(default_factory=list)
    histories: list[Path] = field(default_factory=list)
    own_tables: list[Path] = field(default_factory=list)

    @staticmethod
    def of(paths: Iterable[str | Path]) -> "Sources":
        """A folder stands for the models, tables and rules in it. A file named twice is read once."""
        sources = Sources()
        for given in paths:
            (name, named), path = split_name(given), Path(given)
            if path.is_dir():
                sources._add_folder(path)
            elif tables := NamedTable.parse(given):
                sources.tables += tables
            elif name is not None and _is_rule(named):
                sources.rules.append((name, named))
            elif not path.exists():
                raise PrmkbError("there is no such file or folder", Location(str(path)))
            elif _is_rule(path):
                sources.rules.append((path.stem, path))
            elif is_program(path):
                sources.programs.append(path)
            elif is_model(path):
                sources.models.append(path)
            elif is_unread_model(path):
                raise unread_format(path)
            else:
                raise PrmkbError("this is neither a model nor a table", Location(str(path)), _KINDS)
        return Sources(
            list({path.resolve(): path for path in sources.models}.values()),
            list({(t.name, t.sheet, t.source.resolve()): t for t in sources.tables}.values()),
            list({(name, path.resolve()): (name, path) for name, path in sources.rules}.values()),
            list({path.resolve(): path for path in sources.programs}.values()),
            sources.findings,
            sources.histories,
            sources.own_tables,
        )

    def _add_folder(self, folder: Path) -> None:
        files = _files_in(folder)
        models = models_in(folder)
        if not models and (unread := [path for path in files if is_unread_model(path)]):
            raise unread_format(unread[0])
        tables = [
            table for path in tables_in(folder) if path.name != HISTORY for table in NamedTable.parse(path)
        ]
        saved = {path.stem for path in files if is_table(path)}
        if others := [p.name for p in files if p.suffix.lower() in _OTHER_WORKBOOKS and p.stem not in saved]:
            hint = "save them as .xlsx under the same names, or move them out of the folder."
            raise PrmkbError(
                f"these workbooks cannot be read: {listing(others)}", Location(str(folder)), hint
            )
        rules = [(path.stem, path) for path in files if _is_rule(path) and "." in path.stem]
        programs = [path for path in files if is_program(path) and not _has_goal(path)]
        if not models and not tables and not rules and not programs:
            raise PrmkbError("the folder holds no model and no table", Location(str(folder)), _KINDS)
        self.models += models
        self.tables += tables
        self.rules += rules
        self.programs += programs
        self.findings += [path for path in files if path.name == FINDINGS]
        self.histories += [path for path in files if path.name == HISTORY]
        self.own_tables += [path for path in files if path.name == own_tables.FILE]


def _files_in(folder: Path) -> list[Path]:
    try:
        return [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$"))]
    except OSError as error:
        raise PrmkbError(f"cannot read the folder: {error.strerror}", Location(str(folder))) from None


def _is_rule(path: Path) -> bool:
    return path.suffix.lower() == ".sql"


def is_program(path: Path) -> bool:
    return path.suffix.lower() in (".dl", ".pl")


def _has_goal(path: Path) -> bool:
    """A file with a goal is a question for `ask`, and no part of its folder's model."""
    from prmkb.rules.reading.clauses import read_clauses
    from prmkb.rules.reading.datalog import GOAL

    return any(rule.head.name == GOAL for rule in read_clauses(read_text(path), str(path)))
