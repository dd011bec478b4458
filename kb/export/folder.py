"""The whole knowledge base as a model file, tables and rules that load again to the same answers.

Tables are Parquet, because our CSV changes text that a spreadsheet would run as a formula.
"""

import json
import re
import shlex
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from prmkb.errors import PrmkbError, listing, warn
from prmkb.export.flattening import flatten
from prmkb.export.network_file import whole_ground
from prmkb.formats.networks.writers import write_network
from prmkb.formats.o3prm.writer import DECLARED, write_o3prm
from prmkb.inference.settings import Settings
from prmkb.results.rows import Rows
from prmkb.results.seals import seal_folder
from prmkb.results.whole_files import replacing_folder
from prmkb.rules import fact_tables
from prmkb.rules.rule_files import with_learned_numbers
from prmkb.store.catalog import own_tables, undecided
from prmkb.store.catalog.clock import DAY
from prmkb.store.catalog.stored_model import stored_model
from prmkb.store.file.database import literal, quote, statement
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.conventions import Conventions, notes
from prmkb.store.tables.shaping import VERBATIM
from prmkb.tasks.sources import FINDINGS, HISTORY
from prmkb.temporal.periods import Period


def write_folder(snapshot: Snapshot, settings: Settings, path: Path) -> tuple[list[Path], str]:
    """Return the files written, and the command that loads them into `NEW.duckdb`."""
    with replacing_folder(path) as draft:
        folder = _Folder(snapshot, settings, draft)
        folder.write()
        advice = f"To load it, run in this folder:\n\n    {folder.command(Path())}\n"
        seal_folder(draft, f"A prmkb knowledge base. {advice}")
    return sorted(path.iterdir()), folder.command(path)


class _Folder:
    def __init__(self, snapshot: Snapshot, settings: Settings, folder: Path) -> None:
        self._snapshot, self._settings, self._folder = snapshot, settings, folder
        self._database, self._catalog = snapshot.database, snapshot.catalog
        self._namings = {
            naming for (naming,) in self._database.execute("SELECT DISTINCT naming FROM instance")
        }
        self._flat = bool(self._namings & {"plain", "lifted"})
        self._conventions = Conventions(self._database).stated

    def write(self) -> None:
        classes = self._write_model()
        tables = self._database.run("export/contents", tabular={"attribute": self._tabular()})
        if not self._flat:
            self._database.define("id_key")
            is_verbatim = self._conventions or self._database.run("export/odd_ids")
            verbatim = [f"true AS {VERBATIM}"] if is_verbatim else []
            for cls, columns, timed in tables:
                cells = [f"cells[{literal(name)}] AS {quote(name)}" for name in columns]
                keys = ["id", "time"] if timed else ["id"]
                self._write_table(cls, "rows", [*keys, *cells, *verbatim], cls=cls)
            for cls, slot, is_dated, is_uncertain in self._database.run("export/slots"):
                keys = ["id", "time"] if is_dated else ["id"]
                keys += ["probability"] if is_uncertain else []
                self._write_table(
                    f"{cls}.{slot}", "links", [*keys, f"target AS {quote(slot)}"], cls=cls, slot=slot
                )
            self._write_rules(classes)
            if self._catalog.has_per and (text := own_tables.exported(self._database)):
                self._write(own_tables.FILE, text)
        self._write_programs(classes)
        self._write_facts()
        if self._database.execute(f"{statement('export/history')} LIMIT 1"):
            with (self._folder / HISTORY).open("wb") as file:
                Rows(statement("export/history"), self._database).write_parquet(file)
        if others := self._database.run("export/other_findings"):
            findings = {name: likelihoods or label for name, label, likelihoods in others}
            self._write(FINDINGS, json.dumps(findings, indent=2, ensure_ascii=False) + "\n")

    def command(self, folder: Path) -> str:
        clock = self._snapshot.clock
        load = ["prmkb", "load", "NEW.duckdb", str(folder)]
        if "lifted" in self._namings:
            load.append("--lift")
        if clock.step is not None:
            units = {"d": DAY, "h": 3600, "min": 60, "s": 1}
            unit = next(unit for unit, seconds in units.items() if clock.step % seconds == 0)
            load += ["--step", f"{clock.step // units[unit]}{unit}"]
        if clock.start is not None:
            load += ["--start", clock.text(0)]
        return shlex.join(load)

    def _write_model(self) -> Mapping[str, str]:
        """Write O3PRM if that can hold the model. Return the name that each class has in the file."""
        if "lifted" in self._namings:
            return self._write_network()
        if self._catalog.atom_classes.issuperset(self._catalog.subclasses):  # rules need no model
            self._name_instances({"": ""})
            return {}
        try:
            text, _, classes = write_o3prm(stored_model(self._snapshot))
        except PrmkbError:
            if not self._flat or self._catalog.temporal:
                raise
            return self._write_network()
        declarations = self._name_instances(classes)
        if broken := [name for _, name, _, whole in declarations if not whole]:
            message = f"elements of these arrays were removed or changed class: {listing(broken)}"
            warn(message, hint="they are written as rows of tables, and so named Class[id].")
        lines = [
            f"  {cls}{f'[{size}]' if size else ''} {name};\n"
            for cls, name, size, whole in declarations
            if whole
        ]
        (name,) = DECLARED.aliases(["model"], taken=classes.values())
        if lines:
            text += f"\nsystem {name} {{\n{''.join(lines)}}}\n"
        stated = self._conventions | undecided.as_conventions(undecided.undecided_arcs(self._snapshot))
        text += notes({(_renamed(subject, classes), k): v for (subject, k), v in stated.items()})
        # The class that is named like the file answers as a plain network.
        self._write(f"{classes.get(self._catalog.plain_class, name)}.o3prm", text)
        return classes

    def _write_network(self) -> Mapping[str, str]:
        # A network with factors that O3PRM cannot spell came from UAI, so its names are its numbers.
        extension = ".uai" if self._catalog.attribute_undirected.any() else ".xmlbif"
        network = flatten(
            self._snapshot, whole_ground(self._snapshot.without_actions(), self._settings, Period())
        )
        undecided.warn_of_lost_marks(self._snapshot)
        self._write(f"model{extension}", write_network(network, extension))
        classes = {name: name for name in self._catalog.subclasses}
        self._name_instances(classes)
        return classes

    def _name_instances(self, classes: Mapping[str, str]) -> list[tuple[str, str, int | None, bool]]:
        classes = {**classes, **{name: name for name in self._catalog.atom_classes}}
        old, new = np.array(list(classes.items()), object).reshape(-1, 2).T
        return self._database.run("export/instances", renamed={"class": old, "written": new})

    def _tabular(self) -> np.ndarray:
        """Return the attributes that can be columns. DuckDB takes names that differ in case for the same."""
        catalog, kept = self._catalog, []
        if self._flat:
            return np.zeros(0, np.int64)
        keys = ["id", "time"] if catalog.temporal else ["id"]
        for cls, attributes in catalog.attributes.items():
            if cls in catalog.atom_classes:
                continue
            uses = Counter(name.casefold() for name in [*keys, *catalog.roles(cls)])
            kept += [
                number
                for name, number in attributes.items()
                if uses[name.casefold()] == 1 and (catalog.attribute_static[number] or uses["time"] == 1)
            ]
        return np.array(kept, np.int64)

    def _write_table(self, name: str, query: str, columns: list[str], **inputs: str) -> None:
        rows = Rows(statement(f"export/{query}"), self._database, **inputs)
        with (self._folder / f"{name}.parquet").open("wb") as file:
            rows.reshaped(f"SELECT {', '.join(columns)}").write_parquet(file)

    def _write_programs(self, classes: Mapping[str, str]) -> None:
        for name, text in self._database.execute("FROM rule_file"):
            text = with_learned_numbers(self._database, name, text) if self._catalog.has_unknown else text
            for old, new in classes.items():
                text = re.sub(rf"(?<![\w.]){re.escape(old)}(?=[.(\[])", new, text) if old != new else text
            self._write(Path(name).name, text)

    def _write_facts(self) -> None:
        for name, (relation, columns) in fact_tables.stored(self._database).items():
            cells = ", ".join(f"c{k} AS {quote(column)}" for k, column in enumerate(columns))
            with (self._folder / f"{name}.parquet").open("wb") as file:
                Rows(f"SELECT {cells} FROM {relation}", self._database).write_parquet(file)
        if retracted := [name for (name,) in self._database.run("export/retracted_evidence")]:
            message = f"the rules state evidence on {listing(retracted)}, which was retracted"
            warn(message, hint="a new load has it again, unless you take it out of their file.")

    def _write_rules(self, classes: Mapping[str, str]) -> None:
        for cls, slot, text in self._database.execute("SELECT class, slot, statement FROM rule"):
            for old, new in classes.items():
                text = text.replace(literal(old), literal(new))
            self._write(f"{classes[cls]}.{slot}.sql", text + "\n")

    def _write(self, name: str, text: str) -> None:
        (self._folder / name).write_bytes(text.encode())


def _renamed(subject: str, classes: Mapping[str, str]) -> str:
    """Return a class, or `Class.slot`, under the name that the class has in the export."""
    owner, dot, slot = subject.rpartition(".")
    return classes.get(subject) or classes.get(owner, owner) + dot + slot
