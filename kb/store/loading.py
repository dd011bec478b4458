"""Loading: merge a model and tables into what is stored, then ground the result."""

from collections.abc import Sequence

import numpy as np

from prmkb import progress
from prmkb.arrays import NO_INTS
from prmkb.errors import PrmkbError, Problem, refuse
from prmkb.model.records import Model
from prmkb.store import evidence
from prmkb.store.catalog import MODEL_TABLES, Catalog, ModelRows
from prmkb.store.database import Database
from prmkb.store.grounding import ground
from prmkb.store.report import Changes, Report
from prmkb.store.staging import NamedTable, Staging

DATA_TABLES = ("instance", "link", "property", "finding", "placement", "variable", "arc", "conflict")
PLAIN_INSTANCE = 0
"""The number of the one instance that stands in for a plain network."""
_MISFIT_HINT = "change or retract what is stored first, or start afresh with --replace."


class Load:
    """One load, inside the caller's transaction. It skips each stage that has nothing to do."""

    def __init__(self, database: Database, model: Model | None, replace: bool = False) -> None:
        self.database, self.report = database, Report()
        self.regrounded = False
        self._system = model.system if model else None
        self._staging: Staging | None = None
        self._displaced = False
        if replace:
            database.clear(*MODEL_TABLES, *DATA_TABLES)
            database.execute("UPDATE prmkb SET model_digest = NULL")
        ((digest, self._was_plain),) = database.execute(
            f"SELECT model_digest, EXISTS (FROM instance WHERE instance = {PLAIN_INSTANCE}) FROM prmkb"
        )
        if model is None and digest is None:
            raise PrmkbError(
                "there is no model", hint="load an .o3prm or .bif file with or before the tables."
            )
        if model is not None and (rows := ModelRows(model)).digest != digest:
            if digest is not None:
                self._displace(everything=True)
                database.clear(*MODEL_TABLES)
            rows.write(database)
            self.report.model = Changes(changed=1) if digest else Changes(added=1)
        self.catalog = Catalog(database)

    def run(self, tables: Sequence[NamedTable]) -> Report:
        stale = bool(self.report.model)
        if tables or self._system or self._displaced:
            self._staging = self._stage(tables)
            stale |= self._merge(self._staging)
        if stale:
            self._settle_plain_network()
            if self._displaced:
                self._refuse_misfits(self.database.run("load/check_fit"))
            ground(self.database, self.catalog, self._staging)
            self.regrounded = True
        findings = evidence.NO_FINDINGS
        if self._staging and "attribute" in self._staging.roles:
            progress.report("Reading findings")
            findings = evidence.settle(self.database, self.catalog, [evidence.staged(self._staging)])
        if self._displaced:
            restated = {"variable": findings.variable}
            self._refuse_misfits(self.database.run("load/restore_findings", restated=restated))
        self.report.findings = evidence.store(self.database, findings, NO_INTS)
        return self.report

    def _stage(self, tables: Sequence[NamedTable]) -> Staging:
        staging = Staging(self.database, self.catalog)
        if self._system:
            staging.add_system(self._system)
        for table in progress.track(tables, "Reading tables"):
            staging.add_table(table)
        staging.finish()
        return staging

    def _merge(self, staging: Staging) -> bool:
        """Write the staged instances, links and properties. Say whether the ground network is stale now."""
        database, report = self.database, self.report
        progress.report("Checking rows")
        staging.check("load/check_declarations")
        report.instances = Changes(
            database.count("load/add_instances"), database.count("load/move_instances")
        )
        if report.instances.changed:
            self._displace(everything=False)
        staging.check("load/check_cells")
        if "slot" in staging.roles:
            progress.report("Linking")
            staging.check("load/check_links")
            report.links = Changes(*database.run("load/write_links")[0])
        parameters = 0
        if "parameter" in staging.roles:
            staging.check("load/check_properties")
            *changes, parameters = database.run("load/write_properties")[0]
            report.properties = Changes(*changes)
        return bool(report.instances or report.links or parameters)

    def _settle_plain_network(self) -> None:
        """Keep the stand-in instance exactly while there is a plain class and no other instance."""
        if self._was_plain:
            self._displace(everything=True)
            self.database.execute(f"DELETE FROM instance WHERE instance = {PLAIN_INSTANCE}")
        if self.catalog.plain_class:
            self.database.execute(
                f"INSERT INTO instance SELECT {PLAIN_INSTANCE}, $cls, '', 'plain' WHERE NOT EXISTS (FROM instance)",
                cls=self.catalog.plain_class,
            )

    def _displace(self, everything: bool) -> None:
        self.database.run("load/displace", all=everything)
        self._displaced = True

    def _refuse_misfits(self, faults: list[tuple[int, str]]) -> None:
        if faults:
            instances = np.array([instance for instance, _ in faults])
            places = self._staging.places_of(instances) if self._staging else {}
            refuse(Problem(message, places.get(instance), _MISFIT_HINT) for instance, message in faults)
