"""What ends every write: dropping what it made stale, and checking the evidence."""

from collections.abc import Callable

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_INTS, Ints, distinct
from prmkb.causal.interventions import Interventions, Suppositions
from prmkb.engine.evidence_check import Checker
from prmkb.engine.session import Write
from prmkb.errors import warn
from prmkb.inference.budget import Budget
from prmkb.inference.settings import Settings
from prmkb.loading.load import Load
from prmkb.store.catalog import stored_patterns
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.directory import Directory
from prmkb.store.catalog.names import locate
from prmkb.store.catalog.steps import FOREVER, STATIC, step_of, variable_of
from prmkb.store.catalog.stored_densities import stored_densities
from prmkb.store.evidence.updates import Update
from prmkb.store.file.database import Database
from prmkb.store.snapshot import Snapshot

MAX_READ_AHEAD = 20_000
"""Variables."""


def after_change(
    database: Database,
    snapshot_after: Callable[[Ints], Snapshot],
    budget: Budget,
    regrounded: Ints,
    reobserved: Ints,
    fresh: bool = False,
    since: Ints | None = None,
) -> None:
    """Mark saved answers as stale, drop the patterns and messages that a change spoils, and check the
    evidence.

    `regrounded` are the components that were grounded again, and `reobserved` the keys of the changed
    findings. A `fresh` base has nothing stale. `snapshot_after` gives the base as it now is, given the
    components that changed. `since` has the first step at which each of the `regrounded` differs, if that is
    known.
    """
    if fresh:
        snapshot = snapshot_after(regrounded)
        if len(reobserved):
            _check(snapshot, budget, regrounded, STATIC)
        return
    database.execute("UPDATE posterior SET stale = true WHERE NOT stale")
    if len(regrounded):
        stored_patterns.drop_stale(database)
    changed, which = np.unique(
        np.append(regrounded, locate(database, reobserved).component), return_inverse=True
    )
    snapshot = snapshot_after(changed)
    # Flags are on components, so those that are grounded again have all their findings looked at.
    is_anew = len(regrounded) and (since is None or snapshot.head.has_conflicts)
    stated_since = STATIC if is_anew else int(step_of(reobserved).min(initial=FOREVER))
    if len(changed) and snapshot.catalog.temporal:
        from prmkb.temporal import checkpoints

        stale = np.full(len(changed), FOREVER)
        since = np.full(len(regrounded), STATIC) if since is None else since
        np.minimum.at(stale, which, np.append(since, step_of(reobserved)))
        checkpoints.drop(database, changed, stale)
    if len(changed):
        _check(snapshot, budget, changed, stated_since)


def after_load(write: Write, load: Load, budget: Budget, replace: bool = False) -> None:
    write.catalog, write.clock = load.catalog, load.clock
    if load.report:
        anew = replace or bool(load.report.model)
        fresh = load.was_empty and not load.report.model.changed
        touched = np.append(load.touched, NO_INTS if fresh else _reweighed(load.database, load.catalog, None))
        since = None
        if load.keeps_past:
            from prmkb.temporal import checkpoints

            since = np.append(
                checkpoints.carry_over(load.database), np.full(len(touched) - len(load.touched), STATIC)
            )
        after_change(
            load.database,
            lambda changed: write.after(None if anew else changed),
            budget,
            touched,
            load.reobserved,
            fresh,
            since,
        )


def refuse_undirected(snapshot: Snapshot, keys: Ints) -> None:
    """Refuse to store actions on some keys if their effects meet an undirected factor."""
    if not len(keys) or not snapshot.catalog.attribute_undirected.any():
        return
    from prmkb.temporal.template import Template

    variable = distinct(variable_of(keys))
    network = Template.read(snapshot, distinct(locate(snapshot.database, variable).component), None).network
    Interventions.of(snapshot, Suppositions()).refuse_undirected(network, network.places(variable))


def after_observing(write: Write, catalog: Catalog, written: Update) -> None:
    """End a write that has changed findings or actions. Numbers and tables may follow from those."""
    keys, renewed = written.keys, NO_INTS
    if written.actions and not catalog.temporal:  # a static network is read with its actions
        write.change_tables()
    if catalog.reads_numbers:
        from prmkb.loading.given_numbers import after_findings, reads_any

        if reads_any(write.database, catalog, keys):
            write.change_tables()
            renewed = after_findings(write.database, catalog)
    renewed = np.append(renewed, _reweighed(write.database, catalog, keys))
    after_change(write.database, write.after, Budget.parse(None), renewed, keys)


def _reweighed(database: Database, catalog: Catalog, keys: Ints | None) -> Ints:
    """Return the components whose densities may read other numbers, after a change to the findings on some
    keys, or to anything. A measurement of the same instance needs no more than its own change does."""
    if not catalog.has_numeric:
        return NO_INTS
    densities = stored_densities(database)
    changed = None if keys is None else set(catalog.attribute_name[locate(database, keys).attribute])
    stale = []
    for definition, density in densities.items():
        cls = catalog.attribute_class[attribute := catalog.definition_attribute[definition]]
        others = {path.rpartition(".")[2] for path in density.paths if path not in catalog.attributes[cls]}
        if others and (changed is None or catalog.aggregated or others & changed):
            stale.append(attribute)
    if not stale:
        return NO_INTS
    select = "SELECT DISTINCT component FROM variable SEMI JOIN wanted USING (attribute) ORDER BY ALL"
    return database.arrays(select, wanted={"attribute": np.array(stale)})["component"]


def read_ahead(snapshot: Snapshot) -> None:
    """Cache a small static base while the file is open anyway, so that the next question needs no SQL."""
    if snapshot.head.instances <= MAX_READ_AHEAD // 4 and not snapshot.catalog.temporal:
        components, sizes = snapshot.components
        if 0 < sizes.sum() <= MAX_READ_AHEAD:
            snapshot.network(components)
            Directory.of(snapshot)


def _check(snapshot: Snapshot, budget: Budget, components: Ints, since: int) -> None:
    """Store the verdict on some components, whose findings are new `since` a step, and warn of a conflict."""
    progress.report("Checking the evidence")
    database, checker = snapshot.database, Checker(snapshot, Settings(budget))
    impossible = checker.impossible(components, at_hand=snapshot.has_read(components), since=since)
    found = np.append(impossible, checker.unchecked)
    if snapshot.head.has_conflicts:
        database.execute(
            "DELETE FROM conflict WHERE component IN (FROM stale)", stale={"component": components}
        )
    if snapshot.head.has_conflicts or len(found):
        database.insert("conflict", component=found, checked=np.arange(len(found)) < len(impossible))
        snapshot.cache.drop("head")
    if len(impossible):
        problem = checker.problem(impossible)
        warn(
            problem.message, hint=f"it is stored, but its component is not answered until you {problem.hint}"
        )
    elif len(found):
        warn(
            "some of the evidence is too wide to check",
            hint="it is stored, and queries take it to be possible.",
        )
