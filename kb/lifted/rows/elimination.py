"""Choosing the units whose inner variables are worth eliminating once for each signature, and doing that.

A match of a stored pattern is taken where that beats taking its instances one by one, and an instance where
that beats grounding it. A shape must repay its product.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    among,
    distinct,
    factorize,
    float_totals,
    marks,
    offsets,
)
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes, finite, log_sum
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import Stage, TooWide
from prmkb.inference.settings import Settings
from prmkb.lifted.rows.products import Product, Summed
from prmkb.lifted.rows.units import Units
from prmkb.store.file.database import Database
from prmkb.store.instance_rows import InstanceRows

MAX_BOUNDARY_CELLS = 256
"""Of one unit. The statement that forms the answer has a column for each."""
MAX_CACHED_CELLS = 1 << 16
SQL_SHARE = 0.1
"""By default a product is SQL's, unless that would take more than this share of what the shape saves."""


@frozen(eq=False)
class Eliminated:
    """Units of one shape and role, without their inner variables."""

    members: Ints
    """The instances, with a row for each unit."""
    boundary: Ints
    """The variables, with a row for each unit."""
    chains: Ints
    """The chain by which each variable of a boundary is read, or -1 for the unit's own."""
    attributes: Ints
    """Of the local variables."""
    signature: Ints
    log_tables: Floats
    """ln t(b), with a row for each signature."""
    conditionals: Floats
    """P(x | b) by signature, by b, and by the states of all local variables end to end."""


@frozen(eq=False)
class Computed:
    """The product of one shape."""

    name: str
    key: bytes
    """Under which it is among the shared tables, unless it is too large for that."""
    members: Ints
    """The instances of one of its units, by their stored numbers."""
    stage: Stage
    statement: str | None = None

    @property
    def is_of_match(self) -> bool:
        return self.stage.stage == "patterns"


@dataclass(eq=False)
class RowElimination:
    """The elimination of inner variables in some rows. Times are estimates, in seconds."""

    database: Database
    rows: InstanceRows
    settings: Settings
    is_open: Bools
    """Marks the instances that take part, and are not eliminated yet."""
    is_pinned: Bools
    """Marks the instances that must be grounded."""
    maximise: bool
    eliminated: list[Eliminated] = field(default_factory=list)
    computed: list[Computed] = field(default_factory=list)
    seconds: float = 0.0
    """What the products have taken."""

    def __post_init__(self) -> None:
        rows, catalog = self.rows, self.rows.catalog
        self._is_forced = self.settings.strategy.forced == "rows"
        self._slowness = cost.SQL_GROUND if self.settings.engine == "sql" else 1.0
        cells = rows.classes.totals(catalog.definition_cells[rows.classes.usual])[rows.first.attribute]
        self._to_ground = (cost.GROUND * rows.counts + cost.TABLE_CELL * cells) * self._slowness
        self._states = rows.classes.totals(catalog.attribute_states)[rows.first.attribute]
        self.ground_seconds = float(self._to_ground[self.is_open].sum())
        """What all would take at least, if it were grounded."""

    def run(self, matches: Scopes) -> bool:
        """Eliminate what pays. Say whether that is enough to be worth a route of its own."""
        instances = Units(self.rows, Scopes.singletons(np.arange(len(self.rows))))
        as_row = self._as_row(instances)
        alone = np.minimum(as_row, self._to_ground)
        saved = float((self._to_ground - alone)[self.is_open].sum())
        if len(matches):
            units = Units(self.rows, matches)
            gain = float_totals(matches.owner, alone[matches.variable], len(matches)) - self._as_row(units)
            saved += self._eliminate("patterns", units, gain)
        if saved < cost.ROWS_SHARE * self.ground_seconds and not self._is_forced:
            return False
        self._eliminate("classes", instances, self._to_ground - as_row)
        left = float(self._to_ground[self.is_open].sum())
        return self._is_forced or left < (1 - cost.ROWS_SHARE) * self.ground_seconds

    def _as_row(self, units: Units) -> Floats:
        """Return what each unit takes as a row, apart from the product of its shape."""
        cells, members = units.boundary_cells(), units.members
        states = float_totals(members.owner, self._states[members.variable].astype(float), len(units))
        seconds = (cost.ROW + cost.TABLE_CELL * cells) * self._slowness + cost.MIXTURE * cells * states
        seconds[cells > MAX_BOUNDARY_CELLS] = math.inf
        seconds[members.owner[self.is_pinned[members.variable]]] = math.inf
        return seconds

    def _eliminate(self, stage: str, units: Units, gain: Floats) -> float:
        """Eliminate the open units that `gain` by it, shape by shape. Return what is saved."""
        if self._is_forced:
            gain = np.where(gain > -math.inf, math.inf, gain)
        is_whole = ~marks(len(units), units.members.owner[~self.is_open[units.members.variable]])
        chosen = np.flatnonzero((gain > 0) & is_whole)
        gains = float_totals(units.shape[chosen], gain[chosen], len(units.example))
        shapes = np.flatnonzero(gains > cost.SHAPE)
        if not len(shapes):
            return 0.0
        by_shape = _grouped(chosen, units.shape[chosen], len(gains))
        examples = self.rows.grounded(units.members.take(units.example[shapes]).variable, NO_INTS)
        saved = 0.0
        for shape in shapes.tolist():
            ours = by_shape.take(np.array([shape])).variable
            if self._eliminate_shape(stage, units, ours, examples, gains[shape]):
                saved += gains[shape]
        return saved

    def _eliminate_shape(
        self, stage: str, units: Units, ours: Ints, network: GroundNetwork, gain: float
    ) -> bool:
        """Eliminate some units of one shape, unless their product would take more than their `gain`.

        The `network` has the shape's example.
        """
        signature, examples = units.signatures(ours)
        gain *= 1 - (len(examples) - 1) / len(ours)  # a unit that is like no other gains nothing
        if gain <= cost.SHAPE:
            return False
        role, first = factorize(units.role[ours])
        shared = distinct(units.exposed.take(ours[first]).variable)
        product = Product.of(units, examples, shared, network, self.settings, self.maximise)
        if product is None or cost.ROW_CELL * product.cells > gain:
            return False
        inner = len(ours) * len(product.attributes) - int(units.exposed.lengths[ours].sum())
        counts = Stage(stage, "numpy", units=len(ours), distinct=len(examples), variables=inner)
        logs = self._compute(product, units.members.take(ours[:1]).variable, counts, gain)
        if logs is None:
            return False
        summed = product.summed(logs)
        for number in range(len(first)):
            alike = role == number
            self.eliminated.append(_in_role(units, ours[alike], signature[alike], shared, product, summed))
        self.is_open[units.members.take(ours).variable] = False
        return True

    def _compute(self, product: Product, members: Ints, stage: Stage, gain: float) -> Floats | None:
        """Return a product's result from the shared tables, or from an engine if the `gain` repays that."""
        settings, key = self.settings, product.key
        first = self.rows.first[members]
        name = ", ".join(self.rows.catalog.attribute_class[first.attribute])
        self.seconds += cost.SHAPE + cost.ROW_CELL * product.cells
        if len(logs := settings.shared_tables.get(key, np.zeros(0))) == product.cells:
            self.computed.append(Computed(name, key, first.instance, replace(stage, cached=stage.distinct)))
            return logs
        plan = product.plan(replace(settings, engine="numpy").with_budget(spills=False))
        if isinstance(plan, TooWide) or plan.cost.seconds > gain:
            return None
        statement, text = product.statement(plan), None
        allowed = gain if settings.engine == "sql" else SQL_SHARE * gain
        if settings.engine != "numpy" and statement.seconds <= allowed and statement.is_safe:
            text = statement.text
            logs = product.in_sql(self.database, text)
            self.seconds += statement.seconds
        elif settings.engine == "sql":
            return None
        else:
            logs = product.in_memory(plan)
            self.seconds += plan.cost.seconds
        if len(logs) <= MAX_CACHED_CELLS:
            settings.shared_tables[key] = logs
        forward = plan.plan.forward_operations
        stage = replace(
            stage,
            engine="sql" if text else "numpy",
            forward_operations=forward,
            backward_operations=plan.plan.backward_operations,
            saved_operations=forward * (stage.units - stage.distinct) // stage.distinct,
        )
        self.computed.append(Computed(name, key, first.instance, stage, text))
        return logs


def _grouped(items: Ints, group: Ints, groups: int) -> Scopes:
    return Scopes(offsets(np.bincount(group, minlength=groups)), items[np.argsort(group, kind="stable")])


def _in_role(
    units: Units, ours: Ints, signature: Ints, shared: Ints, product: Product, summed: Summed
) -> Eliminated:
    """Eliminate those of a shape's `shared` variables that nothing reads in some units of one role."""
    renumbered, first = factorize(signature)
    used = signature[first]
    exposed, parents = units.exposed.take(ours[:1]).variable, int(units.parents.lengths[ours[0]])
    unread_axes = 1 + parents + np.flatnonzero(~among(shared, exposed))
    ours_summed = Summed(summed.log_tables[used], summed.conditionals[used])
    log_tables, conditionals = _without(unread_axes.tolist(), ours_summed, product.maximise)
    return Eliminated(
        members=units.members.take(ours).variable.reshape(len(ours), -1),
        boundary=units.boundary.take(ours).variable.reshape(len(ours), parents + len(exposed)),
        chains=np.append(units.parent_chain[units.parents.rows(ours[:1])], np.full(len(exposed), -1)),
        attributes=product.attributes,
        signature=renumbered,
        log_tables=log_tables,
        conditionals=conditionals,
    )


def _without(axes: list[int], summed: Summed, maximise: bool) -> tuple[Floats, Floats]:
    """Take the variables h on some axes out of a boundary. Return ln t(b) and P(x | b), with one axis for b.

    t(b) = Σ_h t(h, b), and P(x | b) = Σ_h P(h | b) · P(x | h, b). Under a maximum the best h has all weight.
    """
    front, signatures = list(range(len(axes))), len(summed.log_tables)
    logs = np.moveaxis(summed.log_tables, axes, front)
    logs = logs.reshape(math.prod(logs.shape[: len(axes)]), signatures, -1)
    conditionals = np.moveaxis(summed.conditionals, axes, front).reshape(*logs.shape, -1)
    if maximise:
        log_tables = logs.max(axis=0)
        shares = np.where(np.arange(len(logs))[:, None, None] == logs.argmax(axis=0), 1.0, 0.0)
    else:
        log_tables = log_sum(logs)
        shares = np.exp(logs - finite(log_tables))
    return log_tables, np.einsum("hsb,hsbx->sbx", shares, conditionals)
