"""Independent runs of sampling, and how much work each gets.

Each run estimates Z = E_q[Π f(x) / q(x)] and P(x_i) = E[P(x_i | the other variables)], from particles x drawn
by q.

A *guided* run draws its particles from the relaxed problem's messages, which copes with zeros. An *annealed*
run starts from nearly flat tables and sharpens them step by step (Del Moral, Doucet and Jasra, 2006), which
finds modes that the messages hide. Where gates would hold it fast, `annealing.py` does that. Both kinds end
with sweeps of Gibbs sampling, whose conditionals are averaged.
"""

import numpy as np

from prmkb.base import progress
from prmkb.base.arrays import NO_FLOATS, Bools, Floats, Ints, marks, offsets, ranges
from prmkb.base.frozen import frozen
from prmkb.graph.factors import NO_SCOPES, Factors, Scopes, Views, logs_of, values_of
from prmkb.inference import cost
from prmkb.inference.approximate.annealing import Annealing
from prmkb.inference.approximate.particle_kernels import Particles
from prmkb.inference.approximate.propagation import Propagation

MIN_PARTICLES, MAX_PARTICLES, MAX_STATES = 4, 8192, 1 << 22
MIN_SWEEPS, MAX_SWEEPS, TEMPERATURES = 3, 2000, 80
MIN_POWERS, USUAL_POWERS, MAX_POWERS, POWERS_PER_ROOT = 12, 120, 2000, 6
"""Of an `Annealing`. Up to the usual number they grow as the root of the variables, and time that is left
goes to particles."""
MAX_RESAMPLED = 20_000
"""Resampling copies all that is drawn so far, and so a component with more variables goes without."""
CLIMBS = 5
FEW_JOINTS = 8
"""So many joint tables are counted after every sweep. More would take longer than the sweeps."""
FROZEN = 0.125
"""What a draw counts for if sweeps cannot move its variable. It may come from too narrow a guide."""
AS_ZERO = 27.0
"""A cell whose logarithm is further than this from zero holds a variable fast, as a zero does."""


@frozen
class Workload:
    particles: int
    sweeps: int
    temperatures: int
    """Zero for a guided run."""
    seconds: float


@frozen
class Run:
    """What one run of sampling estimates."""

    log_z: Floats
    """For each component; -inf if no particle was possible."""
    beliefs: Floats
    draws: Floats
    """For each variable, about how many independent draws those rest on."""
    worlds: Ints
    """The state of each variable, with a column for each particle that is kept."""
    annealed: bool = False


@frozen
class Guide:
    """The factors and the relaxed problem's messages, from which a run draws its first particles."""

    tables: Factors
    log_values: Floats
    meeting: Scopes
    sent: Scopes


class Sampler:
    """Draws worlds from a product of factors.

    The variables are numbered by rank, and those of component k go from opens[k] to opens[k + 1].
    """

    def __init__(self, factors: Factors, child: Ints, opens: Ints, outputs: Views, output_cells: int) -> None:
        """`child` is as in `FactorGraph`."""
        self._factors, self._opens = factors.select(factors.scopes.lengths > 0), opens
        self._outputs, self._output_cells, scopes = outputs, output_cells, self._factors.scopes
        # Each variable has its own copy of the views around it, so that a sweep reads memory in order.
        around = _by_variable(scopes.variable, scopes.owner, len(factors.sizes))
        self._tables = self._factors.beside(self._factors.take(around.variable))
        self._around = around.renamed(len(self._factors) + np.arange(len(around.variable)))
        self.component = np.arange(len(opens) - 1).repeat(np.diff(opens))
        self._home = self.component[scopes.variable[scopes.bounds[:-1]]]
        self.annealing = Annealing.of(factors, child, self.component)

    def effort(self, seconds: float, room: float, annealed: bool, least: int = 0) -> Workload:
        """Share the time of a run between particles and sweeps, within so many bytes."""
        scopes = self._factors.scopes
        sizes = self._factors.sizes
        longest = int(np.diff(self._opens).max())
        reads = int((sizes[scopes.variable] + scopes.lengths[scopes.owner]).sum())
        sweep = cost.DRAW * int(sizes.sum()) + cost.READ_CELL * reads
        draw = 2 * sweep
        if longest <= MAX_RESAMPLED:
            draw += cost.COPY * len(sizes) * longest
        # A large component forgets where it started only by sweeps, and so gets more of them.
        wanted = max(2 * TEMPERATURES if annealed else MIN_SWEEPS, longest / 50)
        most = min(MAX_PARTICLES, min(MAX_STATES, room / 8) / len(sizes))
        if annealed and self.annealing:
            each = self.annealing.seconds
            usual = min(max(POWERS_PER_ROOT * longest**0.5, 2 * MIN_POWERS), USUAL_POWERS)
            particles = int(max(min(seconds / each / usual, most), 1, least))
            powers = int(min(max(seconds / (particles * each + cost.POWER), MIN_POWERS), MAX_POWERS))
            return Workload(particles, MIN_SWEEPS, powers, powers * (particles * each + cost.POWER))
        particles = int(max(min(seconds / (draw + sweep * wanted), most), MIN_PARTICLES, least))
        charged = particles + cost.IDLE_PARTICLES + cost.SWEEP / sweep
        sweeps = int(min(max((seconds / charged - draw) / sweep, MIN_SWEEPS), MAX_SWEEPS))
        temperatures = sweeps // 2 if annealed else 0
        return Workload(
            particles, sweeps - 3 * temperatures // 2, temperatures, charged * (draw + sweep * sweeps)
        )

    def held(self, values: Floats) -> Bools:
        """Mark the variables that a single table may hold fast. Any other is free even if it never moves,
        since it takes many tables that agree to make it so certain."""
        factors = self._factors.select(self._factors.scopes.lengths > 1)
        is_rigid = factors.holding((np.abs(logs_of(values)) < AS_ZERO).astype(float)).has_zero()
        return marks(len(factors.sizes), factors.scopes.select(is_rigid).variable)

    def run(self, guide: Guide, effort: Workload, seed: int, held: Bools, kept: int = 0) -> Run:
        """Estimate the outputs, and keep so many particles."""
        particles, log_z, lineages = self._start(guide, effort, seed)
        sizes, outputs = self._factors.sizes, self._outputs
        single, beliefs = outputs.scopes.lengths == 1, np.zeros(self._output_cells)
        joints = outputs.select(~single)
        marginals = np.zeros(sizes.sum())
        freedom = np.zeros(len(sizes))
        counted = max(effort.sweeps - (warming := effort.sweeps // 4), 1)
        self._move(particles, warming)
        stretch = 1 if 0 < len(joints) <= FEW_JOINTS else max(counted // 10, 1)
        for done in range(0, counted, stretch):
            progress.report("Sampling", done, counted)
            particles.sweep(self._around, min(stretch, counted - done), marginals, freedom, False)
            if len(joints):
                steps = particles.worlds()[joints.scopes.variable] * joints.strides[:, None]
                np.add.at(
                    beliefs, joints.starts[:, None] + np.add.reduceat(steps, joints.scopes.bounds[:-1]), 1
                )
        asked = (singles := outputs.select(single)).scopes.variable
        beliefs /= -(-counted // stretch)
        beliefs[singles.cells()] = marginals[ranges(offsets(sizes)[asked], sizes[asked])] / counted
        draws = lineages[self.component].astype(float) * np.where(held, freedom.clip(min=FROZEN), counted)
        if effort.temperatures and self.annealing:  # its moves do not freeze
            draws = np.maximum(draws, effort.particles / 2)
        some = np.random.default_rng(seed).permutation(effort.particles)[:kept]
        return Run(
            log_z,
            beliefs / effort.particles,
            draws,
            particles.worlds()[:, some],
            effort.temperatures > 0,
        )

    def climb(self, guide: Guide, effort: Workload, seed: int) -> Run:
        """Draw, move, and then go uphill. Return each component's best particle, and its weight as Z."""
        particles, _, _ = self._start(guide, effort, seed)
        self._move(particles, effort.sweeps)
        self._move(particles, CLIMBS, greedy=True)
        logs = particles.log_products(self._home, len(self._opens) - 1) / self._first_power(effort)
        best = particles.worlds()[np.arange(len(self.component)), logs.argmax(axis=1)[self.component]]
        return Run(logs.max(axis=1), NO_FLOATS, NO_FLOATS, best[:, None])

    def _move(self, particles: Particles, sweeps: int, greedy: bool = False) -> None:
        progress.report("Sampling")
        sizes = self._factors.sizes
        particles.sweep(self._around, sweeps, np.zeros(sizes.sum()), np.zeros(len(sizes)), greedy)

    def unguided(self, values: Floats) -> Guide:
        """Return just the tables, which is all that a run through the `annealing` needs."""
        return Guide(self._tables.holding(values), logs_of(values), NO_SCOPES, NO_SCOPES)

    def guide(self, propagation: Propagation, values: Floats, effort: Workload) -> Guide:
        """Return the tables from which a run draws. For an annealed run they are flattened first."""
        if effort.temperatures and self.annealing:
            return self.unguided(values)
        values = values_of(logs_of(values) * self._first_power(effort)) if effort.temperatures else values
        messages, sender = propagation.messages(values, compensated=not effort.temperatures)
        tables, count = self._tables.holding(values) + messages, len(self.component)
        first = np.minimum.reduceat(tables.scopes.variable, tables.scopes.bounds[:-1])
        sent = np.arange(len(self._tables), len(tables))
        met = np.append(np.arange(len(self._factors)), sent)
        meeting = _by_variable(first[met], met, count)
        return Guide(tables, logs_of(tables.values), meeting, _by_variable(sender, sent, count))

    def _start(self, guide: Guide, effort: Workload, seed: int) -> tuple[Particles, Floats, Ints]:
        """Return particles from the posterior, and for each component ln Z and about how many of the
        particles are independent."""
        particles = Particles(guide.tables, guide.log_values, effort.particles, seed)
        if effort.temperatures and self.annealing:
            worlds, log_z = self.annealing.run(
                guide.tables.values, effort.particles, effort.temperatures, seed + 1
            )
            particles.worlds()[:] = worlds.T
            return particles, log_z, np.full(len(log_z), -(-effort.particles // 4))
        log_z, lineages = particles.draw(self._opens, guide.meeting, guide.sent, MAX_RESAMPLED)
        for step in range(2, effort.temperatures + 1):
            logs = particles.log_products(self._home, len(log_z)).ravel()
            log_z += particles.sharpen(step**2, self._opens, logs, MAX_RESAMPLED)
            self._move(particles, 1)
        return particles, log_z, -(-lineages // 4) if effort.temperatures else lineages

    def _first_power(self, effort: Workload) -> float:
        """Return the power of the tables in a run's guide. In an annealed run it grows as squares to one."""
        return 1 if self.annealing else 1 / max(effort.temperatures, 1) ** 2


def _by_variable(variable: Ints, table: Ints, variables: int) -> Scopes:
    return Scopes(
        offsets(np.bincount(variable, minlength=variables)), table[np.argsort(variable, kind="stable")]
    )
