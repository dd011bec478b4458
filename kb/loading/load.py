"""Loading and removing: merge a change into what is stored, then ground what it affects."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Ints, distinct
from prmkb.base.faults import reporting_together
from prmkb.errors import Location, PrmkbError
from prmkb.loading import carried_evidence, dangling, declarations, edits, sql_rules
from prmkb.loading.blame import refuse_instances
from prmkb.loading.grounding import ground, renew_own_tables
from prmkb.loading.saved_findings import saved_findings
from prmkb.loading.slots import derive_links
from prmkb.loading.uncertain import candidates
from prmkb.model.kinds import rewritten
from prmkb.model.records import Model
from prmkb.model.types import BOOLEAN
from prmkb.rules.allowance import Allowance
from prmkb.store.catalog import own_tables, steps, stored_arcs
from prmkb.store.catalog.atom_names import TypedAtom, typed_atom
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import Clock
from prmkb.store.catalog.declared import closest_spelling
from prmkb.store.catalog.model_rows import MODEL_TABLES, ModelRows
from prmkb.store.catalog.names import find_instances
from prmkb.store.evidence import merging, stored_findings
from prmkb.store.evidence.retractions import Retracted
from prmkb.store.evidence.stated_findings import read_findings
from prmkb.store.evidence.timed_findings import NO_TIMED_FINDINGS, TimedFindings
from prmkb.store.evidence.updates import update
from prmkb.store.file.database import Database
from prmkb.store.tables.conventions import Conventions
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.staging import Staging, find_targets
from prmkb.store.write_report import Changes, Report

if TYPE_CHECKING:
    from prmkb.loading.dated.values import DatedValues
    from prmkb.loading.derivation import Derivation

DATA_TABLES = (
    *("learned", "instance", "link", "property", "rule", "finding", "placement", "variable", "arc"),
    *("conflict", "posterior", "pattern", "match", "cached_factor"),
    *("convention", "learned_family", "fit_option", "rule_file", "tie"),
    *("predicate", "atom_class", "atom_request", "fact_table", "fact", "computed", "learned_effects"),
    *("dated_value", "span", "dated_arc", "past_table", "past_parameter"),
    *("reading", "action"),
    *("candidate", "guarded_link", "link_variable"),
)
PLAIN_INSTANCE = 0
"""The number of the one instance that stands in for a plain network."""
BYTES_PER_INSTANCE = 90
"""About what the arrays of grounding take, and then those of the findings."""
_CHANGE = re.compile(r".+\.\w+\s*@[^@]+")
_MISFIT_HINT = "change or retract what is stored first, or start afresh with --replace."


class Load:
    """One load or removal, inside the caller's transaction. It skips each stage that has nothing to do."""

    def __init__(
        self,
        database: Database,
        model: Model | None = None,
        replace: bool = False,
        allowance: Allowance | None = None,
        atoms: Sequence[TypedAtom] = (),
        has_rules: bool = False,
        rewrite_past: bool = False,
    ) -> None:
        """The `atoms` of rules are to be stored. A load that `has_rules` needs no model."""
        self._atoms, self._rewrite_past = list(atoms), rewrite_past
        self._dated: DatedValues | None = None
        self.keeps_past = False
        """Whether the table `component_change` says from which step on the touched components differ."""
        self._allowance = allowance or Allowance()
        self.database, self.report = database, Report()
        self.touched: Ints = NO_INTS
        """The components that were grounded again, under their old and new numbers."""
        self.reobserved: Ints = NO_INTS
        """The keys of the variables whose findings changed."""
        self._system = model.system if model else None
        self._saved = model.findings if model else ()
        self._staging: Staging | None = None
        self._displaced = False
        self._programs: Sequence[Path] = ()
        database.run("load/changes")
        if replace:
            database.clear(*MODEL_TABLES, *DATA_TABLES)
            steps.clear(database)
            database.execute(
                "UPDATE prmkb SET model_digest = NULL, start = NULL, step = NULL, spacing = NULL"
            )
        ((digest, start, step, first),) = database.execute(
            "SELECT model_digest, start, step, (SELECT min(instance) FROM instance) FROM prmkb"
        )
        self.clock = Clock(start, step)
        self.was_empty = first is None
        self._was_plain = first == PLAIN_INSTANCE
        if model is None and digest is None and has_rules:
            model = Model({BOOLEAN.name: BOOLEAN})
        if model is None and digest is None:
            raise PrmkbError("there is no model", hint="load a model file with or before the tables.")
        self._was_uncertain = not self.was_empty and bool(database.execute("FROM guarded_link LIMIT 1"))
        if model is not None:
            self._store_model(model, digest)
        self.catalog, self.conventions = Catalog.read(database), Conventions(database)

    def _store_model(self, model: Model, stored_digest: str | None) -> None:
        """Rewrite a model and give it the learned arcs. Store it, unless that gives the stored model."""
        rows = ModelRows(stored_arcs.carried_over(self.database, rewritten(model)))
        if rows.digest == stored_digest:
            return
        replacing = stored_digest is not None
        if replacing:
            self._displace(everything=True)
        rows.write(self.database, replacing)
        if replacing:
            self.database.clear("computed")
        self.report.model = Changes(changed=1) if replacing else Changes(added=1)

    @reporting_together()
    def add(
        self,
        tables: Sequence[NamedTable],
        rule_files: Sequence[tuple[str, Path]],
        sync: bool,
        lifted: bool,
        programs: Sequence[Path] = (),
        append: bool = False,
        facts: Sequence[NamedTable] = (),
    ) -> None:
        """Load tables and rules, and ground what they affect. `rule_files` are SQL, `programs` Datalog.

        The `facts` are tables for those to read. So is any other table that has the name of a predicate.
        """
        if programs:
            from prmkb.rules.rule_files import store_files

            self._programs = programs
            self.report.rules += store_files(self.database, programs)
        unknown = [table for table in tables if not closest_spelling(table.name, self.catalog.spellings)]
        if facts or (unknown and self.database.execute("FROM rule_file LIMIT 1")):
            from prmkb.rules import fact_tables

            read = fact_tables.names_read(self.database)
            facts = [*facts, *(table for table in unknown if table.name in read)]
            tables = [table for table in tables if all(table is not each for each in facts)]
            self.report.rules += fact_tables.store(self.database, facts)
        if self._displaced and self.conventions.keeping:
            edits.follow_edit(self.database, self.catalog, self.conventions.keeping)
        if tables or rule_files or self._system or self._displaced:
            self._staging = staging = Staging(
                self.database, self.catalog, sync=sync, conventions=self.conventions, append=append
            )
            if self._system:
                staging.add_system(self._system, "lifted" if lifted else "system")
            for table in progress.track(tables, "Reading tables"):
                staging.add_table(table)
            staging.finish(self.clock)
            for name, path in rule_files:
                self.report.rules += sql_rules.store_rule(staging, name, path)
            self._merge(staging)
        arrays = BYTES_PER_INSTANCE * self.report.instances.added
        with self.database.runtime.beside(arrays):
            self._finish()

    def observe(self, readings: TimedFindings, actions: TimedFindings = NO_TIMED_FINDINGS) -> None:
        written = update(self.database, readings, actions)
        self.report.findings += written.findings
        self.report.actions += written.actions
        self.reobserved = distinct(np.append(self.reobserved, written.keys))
        if written.findings and self.catalog.reads_numbers:
            from prmkb.loading.given_numbers import after_findings

            self.touched = distinct(np.append(self.touched, after_findings(self.database, self.catalog)))

    def restore_history(self, path: Path) -> None:
        """Store an export's actions, and its readings in place of those that its tables gave their steps."""
        from prmkb.store.evidence import history_file

        readings, actions = history_file.read(self.database, self.catalog, path)
        stored_findings.delete(self.database, keys := distinct(readings.key))
        self.report.findings += Changes(added=-len(keys))
        self.observe(readings, actions)

    def restore(self, files: Sequence[Path]) -> None:
        """Store the tables that an export has for single instances."""
        if sum(own_tables.restore(self.database, path) for path in files):
            self.report.model = self.report.model or Changes(changed=1)
            self.touched, self.keeps_past = renew_own_tables(self.database, self.catalog), False

    def remove(self, names: Sequence[str], tables: Sequence[NamedTable]) -> None:
        """Remove instances, given by name or as tables of ids, rules, and dated changes."""
        self._staging = staging = Staging(self.database, self.catalog)
        for table in tables:
            staging.add_ids(table)
        staging.finish(self.clock)
        staging.locate()
        instances, others = find_instances(self.database, self.catalog, names)
        changes = [name for name in others if self.catalog.temporal and _CHANGE.fullmatch(name)]
        if changes:
            from prmkb.loading.dated.values import DatedValues

            self._dated = DatedValues(staging, added=0, rewrite_past=True)
            self._dated.retract(changes, self.clock, self.report)
        for name in others:
            if name not in changes:
                self.report.rules += sql_rules.remove_rule(staging, name)
        self._remove(np.append(instances, self.database.columns("load/located")["instance"]))
        self._finish()

    def _merge(self, staging: Staging) -> None:
        """Write the staged instances, links and properties."""
        database, report = self.database, self.report
        progress.report("Checking rows")
        declarations.declare(staging)
        if staging.sync:
            self._remove(declarations.lacking(staging))
        if report.model.changed:
            staging.add_adopted()
        moved = 0 if self.was_empty or not staging.names_classes else database.count("load/move_instances")
        report.instances += Changes(database.count("load/add_instances"), moved)
        database.execute("DROP TABLE listed")  # large tables go at once, to keep the peak of memory low
        if report.instances.added and not self.was_empty and self.conventions.keeping:
            staging.add_awaited()
        if moved:
            self._displace(everything=False)
        if staging.without_ids:
            self._add_stand_in()
        staging.locate()
        dated = self._dated = self._dated_values(staging)
        if "slot" in staging.roles:
            self._merge_links(staging)
        if staging.roles & {"parameter", "life"}:
            staging.check("load/check_properties")
            if dated:
                dated.sort_settings()
            report.properties += Changes(*database.run("load/write_properties")[0])
            if dated:
                dated.note_properties()
        if dated:
            dated.store(report)

    def _merge_links(self, staging: Staging) -> None:
        database, report, dated = self.database, self.report, self._dated
        progress.report("Linking")
        find_targets(database, "load/point")
        report.instances += Changes(dangling.settle(staging))
        if staging.with_probabilities:
            candidates.take_pointers(staging)
        if dated:
            dated.take_pointers()
        if database.run("load/doubtful_links"):
            staging.check("load/check_links")
        database.run("load/stated_links")
        if staging.with_probabilities or self._was_uncertain:
            report.links += candidates.store(staging)
        if dated:
            dated.sort_link_changes()
        database.execute("DROP TABLE pointer")
        report.links += Changes(*database.run("load/write_links")[0])
        database.execute("DROP TABLE link_change")

    def _dated_values(self, staging: Staging) -> "DatedValues | None":
        """Return what takes care of the past, if the write may bear on one."""
        may_change = bool(staging.roles - {"attribute"} or self.report.instances)
        if not (staging.has_dated_values or (self.catalog.temporal and may_change and not self.was_empty)):
            return None
        from prmkb.loading.dated.values import DatedValues

        return DatedValues(staging, self.report.instances.added, self._rewrite_past)

    def _remove(self, instances: Ints) -> None:
        if len(doomed := distinct(instances)):
            findings, actions = carried_evidence.drop(self.database, doomed)
            self.report.findings += Changes(removed=findings)
            self.report.actions += Changes(removed=actions)
            if self.catalog.temporal:
                self.database.run("dated/remove", doomed={"instance": doomed})
            if self._was_uncertain:
                self.database.run("uncertain/remove", doomed={"instance": doomed})
            ((gone, links, properties),) = self.database.run(
                "load/remove_instances", doomed={"instance": doomed}
            )
            if self.database.execute("FROM posterior LIMIT 1"):
                self.database.run("drop_orphaned_answers")
            self.report.instances += Changes(removed=gone)
            self.report.links += Changes(removed=links)
            self.report.properties += Changes(removed=properties)

    def _finish(self) -> None:
        """Ground the instances that are affected, and then store the findings."""
        database, report = self.database, self.report
        derivation = self._ground() if report or self._atoms else None
        self._store_findings(of_rules=derivation.atoms.evidence if derivation else {})
        if report and self.catalog.reads_numbers:
            from prmkb.loading import given_numbers

            self.touched = distinct(np.append(self.touched, given_numbers.after_load(database, self.catalog)))
        if self.catalog.temporal and len(self.touched):
            self._refuse(database.run("load/check_lives"))

    def _ground(self) -> "Derivation | None":
        """Derive links, and ground the affected instances. Return what has run the Datalog rules, if any."""
        database, report = self.database, self.report
        self._settle_plain_network()
        if self._displaced:
            self._refuse([(whose, text, _MISFIT_HINT) for whose, text in database.run("load/check_fit")])
        everything = self.was_empty or self._was_plain or bool(report.model)
        is_uncertain = self._was_uncertain or bool(self._staging and self._staging.with_probabilities)
        if is_uncertain:
            everything = True
            self._displace(everything=True)
            self.catalog = candidates.start_afresh(database)
        derivation = self._derivation(everything)
        if derivation and derivation.stores_atoms:
            everything = True
            self._displace(everything=True)
        if self._staging or derivation:
            had_some = bool(report.rules or report.model.changed) and not self.was_empty
            self._derive_past(derivation, everything)
            report.links += derive_links(database, self.catalog, derivation, self._places_of, had_some)
        if is_uncertain:
            self._refuse(candidates.faults(database))
        if derivation:
            self.catalog = derivation.ground()
        if (
            everything
            or report.instances
            or database.execute("FROM dirty UNION ALL SELECT *, true FROM touched LIMIT 1")
        ):
            self._note_placement(everything)
            self.catalog = ground(
                database,
                self.catalog,
                everything=everything,
                places_of=self._places_of,
                removing=report.instances.removed > 0,
                derivation=derivation,
            )
            self.touched = database.columns("load/touched")["component"]
            if self._dated and self.keeps_past:
                self._dated.note_changed_components(has_rules=self._has_rules(derivation))
        return derivation

    def _store_findings(self, of_rules: dict[str, bool]) -> None:
        """Store the findings of the tables, and on other variables those of the model and the rules."""
        database, report = self.database, self.report
        findings, retracted = NO_TIMED_FINDINGS, NO_INTS
        if self._staging and "attribute" in self._staging.roles:
            progress.report("Reading findings")
            findings = merging.settle(database, self.catalog, merging.staged(self._staging))
            retracted = self._staging.renumbered_blanks()
        if self._saved:
            findings = findings.beside(saved_findings(database, self.catalog, self._saved))
        if of_rules:
            findings = findings.beside(read_findings(database, self.catalog, self.clock, [of_rules]))
        if self._displaced:
            self._restore_findings(findings)
        written = update(database, findings, retracted=Retracted.whole(retracted))
        report.findings += written.findings
        self.reobserved = written.keys

    def _has_rules(self, derivation: "Derivation | None") -> bool:
        return bool(derivation or self.database.execute("FROM rule LIMIT 1"))

    def _derive_past(self, derivation: "Derivation | None", everything: bool) -> None:
        """Find the earlier links of the slots that fill themselves, and check the links of all steps."""
        database, catalog, report = self.database, self.catalog, self.report
        if self.was_empty and not self._dated:
            return
        if not database.execute("SELECT 1 FROM span UNION ALL SELECT 1 FROM dated_value LIMIT 1"):
            return
        from prmkb.loading.dated.derived_slots import derive_past

        def derive() -> None:
            anew = derivation.anew() if derivation else None
            derive_links(database, catalog, anew, self._places_of, had_some=True)

        is_dated = self._dated and not (everything or report.rules or report.instances or self._displaced)
        fills_slots = bool(derivation and derivation.slots) or self._has_rules(None)
        since = self._dated.since if self._dated and is_dated else steps.STATIC
        derive_past(database, catalog, since, derive if fills_slots or report.rules else None)
        database.run("numbers/fixed_chains")
        self._refuse(database.run("dated/check", refit=self._displaced, temporal=catalog.temporal))

    def _note_placement(self, everything: bool) -> None:
        """Remember the components as they are, if their stored messages may outlive this write."""
        report = self.report
        is_anew = everything or self._displaced or self.catalog.reads_numbers
        if self._dated and not (is_anew or report.rules or report.instances.removed):
            self.keeps_past = self._dated.note_placement()

    def _derivation(self, everything: bool) -> "Derivation | None":
        has_atoms = bool(self.database.execute("FROM atom_class LIMIT 1"))
        has_rules = has_atoms or self.catalog.gates or self.catalog.predicates
        if not has_rules and not self.database.execute("FROM rule_file LIMIT 1"):
            return None
        from prmkb.loading.derivation import Derivation

        if has_atoms:
            self._displace(everything=True)
            self._atoms += filter(
                None, (typed_atom(name) for (name,) in self.database.run("rules/observed_atoms"))
            )
        return Derivation(
            self.database,
            self.catalog,
            new_files=self._programs,
            everything=everything,
            changed=bool(self.report.rules),
            new_model=bool(self.report.model.changed),
            allowance=self._allowance,
            named=self._atoms,
        )

    def _settle_plain_network(self) -> None:
        """Keep the stand-in instance exactly while there is a plain class and no other instance."""
        if self._was_plain:
            self._displace(everything=True)
            self.database.execute(f"DELETE FROM instance WHERE instance = {PLAIN_INSTANCE}")
        self._add_stand_in()

    def _add_stand_in(self) -> None:
        if self.catalog.plain_class and not self.database.execute(
            "FROM instance WHERE naming <> 'atom' LIMIT 1"
        ):
            self.database.insert_rows("instance", [(PLAIN_INSTANCE, self.catalog.plain_class, "", "plain")])
            self._was_plain = True

    def _displace(self, everything: bool) -> None:
        """Set aside the evidence on the instances that are to get new variables."""
        carried_evidence.set_aside(self.database, everything)
        self._displaced = True

    def _restore_findings(self, restated: TimedFindings) -> None:
        if self._was_uncertain:
            ((findings, acts),) = self.database.run("uncertain/borne_out")
            self.report.findings += Changes(removed=findings)
            self.report.actions += Changes(removed=acts)
        hint = _MISFIT_HINT
        if self.conventions.keeping:
            hint = f"load its table again with the model, {hint}"
        carried_evidence.put_back(self.database, restated.key, hint, self._places_of)

    def _places_of(self, instances: list[int]) -> dict[int, Location]:
        return self._staging.places_of(instances) if self._staging else {}

    def _refuse(self, faults: Sequence[tuple[int, str, str]]) -> None:
        refuse_instances(faults, self._places_of)
