"""`fit --structure`: search for parents, put them in the stored model, and learn its tables."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints, distinct
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError, listing
from prmkb.graph.network import Variables
from prmkb.inference.subproblem import Refused
from prmkb.learning.case_table import CaseTable
from prmkb.learning.densities.search import numeric_families, numeric_targets
from prmkb.learning.fitting import Learning, fit
from prmkb.learning.structure.candidates import Declaration
from prmkb.learning.structure.search import Search, Structure
from prmkb.loading.load import Load
from prmkb.loading.other_inputs import has_same_network, store_inputs
from prmkb.model.learned_arcs import Arc, Family, FixedInput, extended
from prmkb.model.records import Model
from prmkb.results.learned import FittedStructure, LearnedArc
from prmkb.results.summaries import Fitted
from prmkb.store.cache import Cache
from prmkb.store.catalog import stored_arcs, undecided
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.names import find_variables, locate
from prmkb.store.catalog.steps import at_step, step_of
from prmkb.store.catalog.stored_model import stored_model
from prmkb.store.file.database import Database
from prmkb.store.remembered import remembering
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.after_write import after_change


def fresh(database: Database, catalog: Catalog | None = None) -> Snapshot:
    """Return the knowledge base as it is now, within a write."""
    return Snapshot(lambda: database, Cache(), catalog)


class Kept:
    """Variables at steps, held by instance and name. A change of the model gives them other numbers."""

    def __init__(self, snapshot: Snapshot, keys: Ints) -> None:
        self._catalog = snapshot.catalog
        self._keys = keys
        self._variables = locate(snapshot.database, keys)

    def found_in(self, snapshot: Snapshot) -> tuple[Ints, Variables]:
        """Return their keys, and the variables."""
        old, new = self._catalog, snapshot.catalog
        if old.digest == new.digest:
            return self._keys, self._variables
        names = zip(old.attribute_class, old.attribute_name, strict=True)
        attribute = np.array([new.attributes.get(cls, {}).get(name, -1) for cls, name in names])
        wanted = {"instance": self._variables.instance, "attribute": attribute[self._variables.attribute]}
        found = Variables(
            **snapshot.database.columns("fit/renumbered", wanted=wanted | {"k": np.arange(len(self._keys))})
        )
        return at_step(found.variable, step_of(self._keys)), found


def fit_structure(
    snapshot: Snapshot,
    query: Query,
    tables: Sequence[CaseTable],
    learning: Learning,
    search: Search,
    only_for_targets: bool = False,
) -> FittedStructure:
    """The search starts from the written arcs, and so replaces those of an earlier one.

    With `only_for_targets`, the stored evidence that cannot bear on the targets' tables is not read.
    """

    def learned(snapshot: Snapshot, tables: Sequence[CaseTable]) -> Fitted:
        if only_for_targets and not tables and not snapshot.catalog.gates:
            return fit(snapshot, replace(query, within=_bearing_on(snapshot, search.targets)), [], learning)
        return fit(snapshot, query, tables, learning)

    database, written = snapshot.database, _written(snapshot)
    earlier = stored_arcs.families(database)
    if not tables and (targets := numeric_targets(snapshot, written, search)):
        _refuse_lost_arcs(earlier, {target.node for target in targets}, search)
        families, withheld = numeric_families(snapshot, written, targets, search)
        snapshot = fresh(database, _remodelled(snapshot, query, written, families)[1])
        stored_arcs.set_option(database, "search", asdict(search))
        return _reported(learned(snapshot, tables), snapshot.catalog, written, families, [], withheld)
    if any(family.link == "normal" for family in earlier):  # the search needs their intervals back
        _refuse_cases(tables)
        others = [family for family in earlier if family.link != "normal"]
        snapshot = fresh(database, _remodelled(snapshot, query, written, others)[1])
    with remembering(database, (), room=query.settings.budget.bytes / 4):
        structure = Structure(snapshot, written, tables, search, query.settings.budget)
    _refuse_lost_arcs(earlier, structure.searched, search)
    kept = [Kept(snapshot, table.keys) for table in tables]
    while True:
        searched = structure.families()
        families = [family for family in searched if family.arcs or family.per or family.link]
        model, catalog = _remodelled(snapshot, query, written, families)
        # By default EM must not start from a parent whose states are equally likely: see `spread_prior`.
        started = searched if learning.prior is None and not learning.only else families
        _give_first_tables(database, catalog, model, started, structure, learning.prior)
        snapshot = fresh(database, catalog)
        moved = [table.on(*each.found_in(snapshot)) for table, each in zip(tables, kept, strict=True)]
        try:
            fitted = learned(snapshot, moved)
            break
        except Refused:
            if not structure.loosen():
                raise
    stored_arcs.set_option(database, "search", asdict(search))
    undecided.replace_noted(database, structure.noted)
    return _reported(fitted, snapshot.catalog, written, families, structure.left_out, structure.withheld)


def drop_inputs(snapshot: Snapshot, query: Query, attributes: set[str]) -> Catalog:
    """Take out the learned inputs that read some attributes, so that no write has to keep those current.

    The variables keep their numbers: where they would not, the inputs stay.
    """

    def stays(each: FixedInput) -> bool:
        read = [each.aggregate.source] if each.aggregate else [p.chain.attribute for p in each.input.parts]
        return attributes.isdisjoint(read)

    families, written = stored_arcs.families(snapshot.database), _written(snapshot)
    fewer = [replace(family, fixed=tuple(filter(stays, family.fixed))) for family in families]
    if fewer == families or not has_same_network(
        snapshot, extended(written, families), extended(written, fewer)
    ):
        return snapshot.catalog
    return _remodelled(snapshot, query, written, fewer)[1]


def _written(snapshot: Snapshot) -> Model:
    return stored_arcs.without_learned(snapshot.database, stored_model(snapshot, written=True))


def _bearing_on(snapshot: Snapshot, targets: Sequence[str]) -> Ints:
    """Return the components of some targets, and all that may share a table with one of those."""
    database = snapshot.database
    found = distinct(find_variables(database, snapshot.catalog, targets).variables.component)
    while len(more := database.columns("fit/bearing", wanted={"component": found})["component"]) > len(found):
        found = more
    return found


def _refuse_cases(tables: Sequence[CaseTable]) -> None:
    if tables:
        hint = "load the rows as instances; or first search on the stored evidence, without that target."
        raise PrmkbError("the inputs of a number were learned, so a search cannot read cases", hint=hint)


def _reported(
    fitted: Fitted,
    catalog: Catalog,
    written: Model,
    families: list[Family],
    left_out: list[str],
    withheld: list[str],
) -> FittedStructure:
    def subject(family: Family) -> str:
        return catalog.subject(catalog.attributes[family.cls][family.attribute])

    def reported(family: Family, arc: Arc, text: str) -> LearnedArc:
        return LearnedArc(text, subject(family), round(arc.gain, 3), arc.undecided)

    arcs = [reported(f, arc, arc.parent.text(written.types)) for f in families for arc in f.arcs]
    per = [
        reported(f, f.per, f"per {'.'.join(f.per.parent.chain.slots) or 'instance'}")
        for f in families
        if f.per
    ]
    for family in families:
        for each in family.fixed:
            arc = LearnedArc(each.text, subject(family), round(each.gain, 3))
            if each.input.kind == "per":
                per.append(replace(arc, parent=str(each.input)))
            else:
                arcs.append(arc)
    forms = {subject(family): str(family.link) for family in families if family.link}
    return FittedStructure(
        **vars(fitted),
        arcs=sorted(arcs, key=lambda arc: -arc.gain),
        per=per,
        left_out=left_out,
        forms=forms,
        withheld=withheld,
    )


def _refuse_lost_arcs(earlier: list[Family], searched: set[Declaration], search: Search) -> None:
    """With --only the other tables must stay, and so must their parents."""
    lost = [f"{f.cls}.{f.attribute}" for f in earlier if (f.cls, f.attribute) not in searched]
    if search.only and lost:
        message = f"a new search drops the learned arcs of {listing(lost)}, whose tables --only holds fixed"
        raise PrmkbError(message, hint="name those with --only too, or leave it out.")


def _remodelled(
    snapshot: Snapshot, query: Query, written: Model, families: list[Family]
) -> tuple[Model, Catalog]:
    database, earlier = snapshot.database, stored_arcs.families(snapshot.database)
    model = stored_arcs.store(database, written, families)
    catalog = snapshot.catalog
    if changed := set(earlier) ^ set(families):
        for family in changed:
            database.execute(
                "DELETE FROM learned WHERE class = $cls AND name = $name",
                cls=family.cls,
                name=family.attribute,
            )
        if has_same_network(snapshot, extended(written, earlier), model):
            (catalog, touched), reobserved = store_inputs(database, catalog, model), NO_INTS
        else:
            load = Load(database, written)
            load.add([], [], sync=False, lifted=False)
            catalog, touched, reobserved = load.catalog, load.touched, load.reobserved
        after_change(database, lambda _: fresh(database, catalog), query.settings.budget, touched, reobserved)
    return model, catalog


def _give_first_tables(
    database: Database,
    catalog: Catalog,
    model: Model,
    families: list[Family],
    structure: Structure,
    prior: float | None,
) -> None:
    """EM starts from these. And one that no instance needs today has numbers for those of tomorrow."""
    tables = []
    for family in families:
        attribute = next(a for a in model.classes[family.cls].attributes if a.name == family.attribute)
        if attribute.additive:
            continue
        numbers = np.flatnonzero(
            catalog.definition_attribute == catalog.attributes[family.cls][family.attribute]
        )
        for number, table in zip(numbers, (*attribute.definitions, *attribute.initially), strict=True):
            if table.unknown and (probs := structure.estimate(family, table.parents, prior)) is not None:
                tables.append((np.full(len(probs), number), np.arange(len(probs)), probs))
    if tables:
        definition, cell, probs = map(np.concatenate, zip(*tables, strict=True))
        none = np.zeros(len(cell))
        new = {
            "definition": definition,
            "instance": np.full(len(cell), -1),
            "cell": cell,
            "probability": probs,
        }
        database.run("fit/store", new=new | {"count": none, "written": none})
        database.run("fit/apply")
