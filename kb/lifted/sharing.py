"""Choosing what to share: inner attributes by class (SVE), then those of mined patterns (PD)."""

from prmkb.base.arrays import dot, factorize, float_totals, marks, places
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.inference import cost
from prmkb.inference.cost import TooWide
from prmkb.inference.problem import Problem
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Context
from prmkb.lifted.mining.boundary_graph import BoundaryGraph, Patterns
from prmkb.lifted.mining.discovery import discover, savable
from prmkb.lifted.powers import Powers
from prmkb.lifted.reducers import sharing_overhead
from prmkb.lifted.savings import estimate_savings
from prmkb.lifted.structured import Structured
from prmkb.lifted.subnetworks import Labelled, Subnetworks


class Sharing:
    """The stages of shared work for one problem. Under the method `auto`, a stage is left out unless it saves
    more than it costs."""

    def __init__(self, labelled: Labelled, settings: Settings, patterns: Patterns, queries: int = 1) -> None:
        """Patterns that are mined are to serve so many `queries`."""
        self._settings, self.rest = settings, labelled
        self.stages: dict[str, Structured] = {}
        self.matches = NO_SCOPES
        self._powers: Powers | None = None
        # The stored tables of patterns were computed from what this stage leaves.
        self._add("classes", labelled.units(), always=isinstance(patterns, Scopes))
        if settings.method == "sve" or patterns is None:
            return
        if isinstance(patterns, BoundaryGraph):
            mining = cost.MINING + sharing_overhead(settings) + 2 * cost.EMBEDDING * len(patterns.chain)
            # After a stage, equal factors on the same variables are counted, and need no pattern.
            left = self.powers.distinct if self.stages else slice(None)
            if settings.method == "auto" and savable(self.rest, left) < mining:
                return
            patterns = discover(self.rest, patterns, queries).instances
        self.matches = patterns
        self._add("patterns", self.rest.units(patterns))

    @staticmethod
    def of(problem: Problem, context: Context) -> "Sharing":
        """Use the stored matches of patterns if there are any. Otherwise they are mined, unless the method is
        sve."""
        network = context.network
        instance, first = factorize(network.variables.instance)
        patterns: Patterns = None
        if (matches := context.matches) is not None:
            present = places(network.variables.instance[first], matches.variable)
            patterns = matches.renamed(present).where(present >= 0)
        elif context.settings.method != "sve":
            patterns = BoundaryGraph.of(network, instance)
        return Sharing(Labelled.of(problem, instance[context.owner]), context.settings, patterns)

    @property
    def powers(self) -> Powers:
        """The last reduction, which merges the equal factors that the stages leave on the same variables."""
        if self._powers is None:
            self._powers = Powers(self.rest)
        return self._powers

    def _add(self, name: str, units: Scopes, always: bool = False) -> None:
        """Add a stage for the inner variables of some units, if it pays or is wanted `always`."""
        labelled, settings = self.rest, self._settings
        parts = Subnetworks(labelled, units)
        savings = estimate_savings(parts, labelled.asked)
        products = 0.0 if settings.engine == "numpy" else cost.SQL_VISIT * savings.operations.sum()
        pays = (
            always
            or settings.method != "auto"
            or dot(savings.gain, savings.counts) >= sharing_overhead(settings) + products
        )
        if not savings.taken.any() or not pays:
            return
        saved = float_totals(
            parts.unit, (savings.operations * (1 - 1 / savings.counts))[parts.signature], len(units)
        )
        if (savings.taken != parts.inner).any():
            eliminable = marks(len(labelled.pinned), parts.variables.variable[savings.taken])
            members = Scopes.of(len(units), parts.unit[parts.members.owner], parts.members.variable)
            parts = Subnetworks(labelled, members, eliminable)
        stage = Structured(name, parts, saved, settings)
        if not any(isinstance(plan, TooWide) for plan in stage.plans):
            self.stages[name], self.rest, self._powers = stage, stage.labelled, None
