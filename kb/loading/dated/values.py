"""What one write says of slots and parameters in a temporal model.

The value at step t is that of the latest row dated t or earlier; failing that, of the row without a time;
failing that, of the earliest row. All rows are kept, so the order in which they arrive does not matter.
"""

from collections.abc import Sequence

import numpy as np

from prmkb.errors import InputProblem, refuse
from prmkb.loading.blame import refuse_instances
from prmkb.store.catalog.clock import Clock
from prmkb.store.catalog.names import find_instances
from prmkb.store.catalog.steps import FOREVER, STATIC
from prmkb.store.evidence.retractions import time_ranges
from prmkb.store.tables.staging import Staging
from prmkb.store.write_report import Changes, Report


class DatedValues:
    """Takes the dated cells out of a write, and leaves the others to be stored as in any model.

    A load calls its methods in the order in which they stand here.
    """

    def __init__(self, staging: Staging, added: int, rewrite_past: bool) -> None:
        """The rows are located, and the last instances are the `added` ones."""
        self._staging, self._database, self._rewrite_past = staging, staging.database, rewrite_past
        ((last,),) = self._database.execute("SELECT coalesce(max(instance), 0) FROM instance")
        self.first_new: int = last + 1 - added
        """The first instance that this write has added."""
        self._database.define("dated/macros")
        self._database.run("dated/start")
        if staging.has_dated_values:
            self._database.run("dated/cells")

    def take_pointers(self) -> None:
        """Check the slot cells of dated rows, and take them out of `pointer`."""
        if self._staging.has_dated_values:
            self._database.run("dated/pointers")
            if self._database.run("load/doubtful_links"):
                self._staging.check("load/check_links")
            self._database.run("dated/take_pointers")

    def sort_link_changes(self) -> None:
        self._database.run_in_turn("dated/undated_links", first_new=self.first_new)
        if self._staging.with_probabilities:
            self._database.run("dated/ruled_out")

    def sort_settings(self) -> None:
        self._database.run("dated/undated_settings")

    def note_properties(self) -> None:
        self._database.run_in_turn("dated/changed_properties", first_new=self.first_new)

    def store(self, report: Report) -> None:
        """Store the dated values, and count those slots and parameters that now differ at some step."""
        database = self._database
        if self._staging.has_dated_values:
            self._staging.check("dated/check_said")
        if self._staging.has_dated_values or database.execute("FROM dated_value, said LIMIT 1"):
            database.run_in_turn("dated/store", first_new=self.first_new, always=self._rewrite_past)
            self._renew_spans(report)
        if not self._rewrite_past:
            self._refuse_rewriting(report)

    def retract(self, names: Sequence[str], clock: Clock, report: Report) -> None:
        """In place of all the above, take back changes that are named as in `Sensor[s1].pump@5..9`."""
        database = self._database
        owners, members, times = zip(*(_parts(name) for name in names), strict=True)
        instances, unknown = find_instances(database, self._staging.catalog, owners)
        refuse(
            InputProblem(f"there is no instance {owner}", hint="write it as in Sensor[s1].pump@5.")
            for owner in unknown
        )
        first, last = time_ranges(database, clock, names, times)
        named = {
            "item": np.arange(len(names)),
            "instance": instances,
            "name": np.array(members, object),
            "first": first.step.clip(min=0),
            "last": np.where(last.step == STATIC, FOREVER, last.step),
        }
        hint = "the views `links` and `properties` show when each slot and parameter changes."
        refuse(
            InputProblem(f"{names[item]} is no stored change", hint=hint)
            for (item,) in database.run("dated/retract", named=named)
        )
        self._renew_spans(report)

    def _renew_spans(self, report: Report) -> None:
        self._database.run("dated/spans")
        self._database.run_in_turn("dated/write_spans", origin="table")
        for is_slot, *counts in self._database.run("dated/write_latest"):
            if is_slot:
                report.links += Changes(*counts)
            else:
                report.properties += Changes(*counts)

    @property
    def since(self) -> int:
        """The first step at which an instance differs from before."""
        select = "SELECT min(step) FROM (SELECT step FROM changed_from UNION ALL SELECT -1 FROM rewritten)"
        ((step,),) = self._database.execute(select)
        return STATIC if step is None else int(step)

    def note_placement(self) -> bool:
        """Before grounding, remember the components. Return false if no message is stored for them."""
        if not self._database.execute("FROM all_message LIMIT 1"):
            return False
        select = "SELECT instance, component FROM placement"
        self._database.execute(f"CREATE OR REPLACE TEMP TABLE former_placement AS {select}")
        return True

    def note_changed_components(self, has_rules: bool) -> None:
        """After grounding, fill the table `component_change`."""
        catalog = self._staging.catalog
        farthest = max(catalog.longest_route, catalog.longest_parameter_route)
        self._database.run_in_turn(
            "dated/changed_components", first_new=self.first_new, farthest=farthest, everywhere=has_rules
        )

    def _refuse_rewriting(self, report: Report) -> None:
        """Refuse what would change the meaning of the stored readings without saying so."""
        database, faults = self._database, []
        if database.execute("FROM rewritten LIMIT 1"):
            farthest = self._staging.catalog.longest_parameter_route
            hint = "say in a time column from when it holds, or give --rewrite-past if it was always so."
            faults += [
                (instance, f"this changes {name} at all steps, and so the past of the stored readings", hint)
                for instance, name in database.run("dated/rewritten_readings", farthest=farthest)
            ]
        if report.instances.added:
            hint = "add a first_step column to its table. An empty cell there means step 0."
            faults += [
                (instance, f"{name} is new, and nothing says when it begins: readings go up to {last}", hint)
                for instance, name, last in database.run("dated/born_old", first_new=self.first_new)
            ]
        refuse_instances(faults, self._staging.places_of)


def _parts(name: str) -> tuple[str, str, str]:
    """Cut `Sensor[s1].pump@5` into the instance, the slot or parameter, and the time."""
    stem, _, time = name.rpartition("@")
    owner, _, member = stem.strip().rpartition(".")
    return owner, member, time.strip()
