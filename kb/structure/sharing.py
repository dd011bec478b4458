"""Choosing what to share: inner attributes by class (SVE), then those of mined patterns (PD)."""

import numpy as np

from prmkb.arrays import Floats, Ints, float_totals, run_starts
from prmkb.inference.factors import NO_SCOPES, Factors, Scopes
from prmkb.store.catalog import Catalog
from prmkb.store.ground import Ground
from prmkb.structure import costs
from prmkb.structure.appraisal import appraise
from prmkb.structure.discovery import discover, savable, units_of
from prmkb.structure.gspan import Readings
from prmkb.structure.pieces import Pieces
from prmkb.structure.settings import Settings
from prmkb.structure.stages import Problem, Shared

Patterns = Readings | Scopes | None
"""The graph in which to mine, or stored matches, or None to share by class alone."""


def readings_of(ground: Ground, catalog: Catalog, instance: Ints) -> Readings:
    """`instance` numbers the instance of each variable from zero."""
    arcs = ground.arcs[instance[ground.arcs.child] != instance[ground.arcs.parent]]
    cls = np.cumsum(run_starts(catalog.attribute_class), dtype=np.int64)[ground.variables.attribute]
    return Readings(
        instance[arcs.child], cls[arcs.child], instance[arcs.parent], cls[arcs.parent], arcs.chain
    )


def may_pay(factors: Factors, settings: Settings) -> bool:
    """Judge by sizes alone, so that a small query loses no time."""
    repeated = factors.scopes.cells(factors.sizes).sum() - len(factors.log_values)
    saving = costs.TABLE_VISITS * repeated + (costs.VARIABLE / 2 - costs.SIGNATURE) * len(factors)
    return bool(repeated > 0 and saving > _fixed_cost(settings))


class Sharing:
    """Under the method `auto`, a stage is left out unless it saves more than it costs."""

    def __init__(self, problem: Problem, settings: Settings, patterns: Patterns) -> None:
        self.settings, self.rest = settings, problem
        self.stages: dict[str, Shared] = {}
        self.saved: dict[str, Floats] = {}
        """For each unit of each stage, its share of the forward operations saved."""
        self.matches = NO_SCOPES
        order = np.argsort(problem.instance, kind="stable")
        instances = Scopes(int(problem.instance.max(initial=0)) + 1, problem.instance[order], order)
        # The cached tables of patterns were computed from what this stage leaves.
        self._add("classes", instances, always=isinstance(patterns, Scopes))
        if settings.method == "sve" or patterns is None:
            return
        if isinstance(patterns, Readings):
            mining = 2 * costs.SQL_PLAN + 2 * costs.EMBEDDING * len(patterns.chain)
            if settings.method == "auto" and savable(self.rest) < mining:
                return
            patterns = discover(self.rest, patterns).instances
        self.matches = patterns
        self._add("patterns", units_of(self.rest, patterns))

    def forward(self, log_values: Floats) -> tuple[Floats, float]:
        """Return the log values of `rest`, and the log of the constant that was taken out of them."""
        log_total = 0.0
        for stage in self.stages.values():
            log_values, log_scale = stage.forward(log_values, self.settings.engine)
            log_total += log_scale
        return log_values, log_total

    def backward(self, beliefs: Floats) -> Floats:
        for stage in reversed(self.stages.values()):
            beliefs = stage.backward(beliefs)
        return beliefs

    def _add(self, name: str, units: Scopes, always: bool = False) -> None:
        problem, settings = self.rest, self.settings
        pieces = Pieces(problem.factors, problem.digests, units)
        appraisal = appraise(pieces, problem.asked)
        cost = _fixed_cost(settings) / 2 + costs.SQL_TERM * appraisal.sql_terms * (settings.engine != "numpy")
        pays = always or settings.method != "auto" or appraisal.gain @ appraisal.counts >= cost
        if not appraisal.taken.any() or not pays:
            return
        saved = appraisal.operations * (1 - 1 / appraisal.counts)
        self.saved[name] = float_totals(pieces.unit, saved[pieces.signature], units.count)
        if (appraisal.taken != pieces.inner).any():
            eliminable = np.zeros(len(problem.factors.sizes), bool)
            eliminable[pieces.variables.variable[appraisal.taken]] = True
            members = Scopes(units.count, pieces.unit[pieces.members.owner], pieces.members.variable)
            pieces = Pieces(problem.factors, problem.digests, members, eliminable)
        self.stages[name] = Shared(problem, pieces, settings.budget, settings.cache, settings.maximise)
        self.rest = self.stages[name].rest


def _fixed_cost(settings: Settings) -> float:
    return costs.SQL_PLAN / (4 if settings.engine == "numpy" or len(settings.cache.keys) else 1)
