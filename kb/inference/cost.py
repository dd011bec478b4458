"""The one cost model. Every choice between plans, and every refusal, compares these estimates.

Times are in seconds on one core of a recent server. No choice reads the clock, so a run repeats. A *term* is
one joint state of a bucket's variables, and a *visit* reads or writes one table at one term.
"""

from dataclasses import astuple, field, replace

from prmkb.base.arrays import NO_INTS, Ints
from prmkb.base.frozen import frozen

# The engine in memory. The reverse pass takes REVERSE times as long as the forward pass.
VISIT, BUCKET, REVERSE = 0.35e-9, 60e-9, 2.0
MATRIX_TERM, MATRIX_CELL, MATRIX = 0.05e-9, 1.5e-9, 40e-6
"""A matrix product: for each term, for each cell of the three tables, and to set it up."""
RUN, FRESH_CELL = 40e-6, 1.5e-9
"""Starting a run, and touching a cell of its buffers for the first time."""
CASE_IN_TURN = 200e-6
"""Python's share of a run for a single case."""
# The SQL engine, for either pass.
SQL_VISIT, SQL_ROUND, SQL_PLAN = 120e-9, 6e-3, 15e-3
SQL_BYTES_PER_TERM, SQL_DISK_PER_VISIT = 8, 40
# Decision diagrams.
DIAGRAM, DIAGRAM_CELL, NODE, NODE_PASS = 0.01, 2e-6, 0.4e-6, 0.1e-6
"""Starting to build one; each cell of a table; making a node; and the two passes over a node."""
BYTES_PER_NODE = 60
MAX_DIAGRAM = 20.0
"""Unless the user gives more time, the tries at a diagram end after so many seconds."""
# Sparse tables.
SPARSE_STEP, SPARSE_PASS, SPARSE_NODE = 4e-9, 100e-9, 8e-6
"""A step of a sweep; the two passes over a term; and laying out a node."""
MAX_SPARSE, SPARSE_SHARE = 20.0, 0.7
"""The most seconds for finding their rows, unless the user gives more; and their share of an
approximation's."""
# The search over causes.
CAUSE_STEP, LEAST_CAUSES, MAX_CAUSES, CAUSES_SHARE = 1.1e-9, 1.0, 30.0, 0.75
"""A step; the seconds of another plan past which it is tried; the most that it takes, unless the user gives
more; and its share of an approximation's."""
SIMULATE = 2.5e-9
"""Simulating one world, for each variable of each factor."""
# Planning.
VARIABLE, PLAN = 0.8e-6, 0.6e-3
"""Building, ordering and laying out one variable, and the same for the smallest network."""
BRANCH_VARIABLE = 10 * VARIABLE
"""What a plan must save for each variable of the branches, before those are tried."""
SEARCH_STEP, SEARCH_SHARE, MAX_SEARCH = 6e-9, 0.15, 4.0
"""The search for an order goes on while it has taken under that share of the running time."""
QUICK_SEARCH, QUICK_DIAGRAM = 0.005, 4.0
"""In a hurry: the seconds for an order, and for diagrams."""
NARROW_TABLE, WORTH_AVOIDING = 4096, 0.02
"""If a plan has a larger table, and its width costs it more seconds, another kind of plan may be cheaper."""
FIRST_SEARCH = 0.2
"""If the outputs may go on branches, an order for them all is sought only so long before those are tried."""
SECOND_SEARCH = 0.05
"""A quick plan that does not fit is worth so many seconds more, to find a narrower one."""
LINE_UP = 0.01
"""The search for an order that only shapes the trees of aggregates."""
BYTES_PER_VARIABLE = 1000
"""At the peak of planning."""
READ_BYTES = 400
"""At the peak of reading a variable, with its arcs."""
READ = 1.2e-6
"""Reading one variable from the store, and presenting its marginal."""
PATIENCE_PER_VARIABLE = 50e-6
"""Work up to this is due to the size of a network, and not to its width."""
# Shared work.
SIGNATURE, SHARING = 0.7e-6, 5e-3
"""Finding the signature of one factor, and what a stage costs however little it shares."""
INNER_VARIABLE = 1.5 * VARIABLE
"""What is saved on a variable that needs no bucket of its own, in planning and in both passes."""
SMALL_TABLE = 16
"""That holds while the mean table has at most so many cells. Beyond, the boundaries cost as much."""
OPERATION = 2 * VISIT
TABLE_CELL = 12 * OPERATION
"""What a query for all marginals spends on each cell of a factor, at least."""
EMBEDDING, MINING = 3e-6, 60e-3
"""Finding and appraising one embedding of a pattern, and mining the smallest graph."""
# Instances as rows.
GROUND, ROW = 2e-6, 2.5e-6
"""All that a query spends on a ground variable, and on a row, if their tables are small."""
SQL_GROUND = 8.0
"""Either takes so many times as long under the SQL engine."""
ROW_READ, ROW_ANSWER = 0.1e-6, 0.15e-6
"""For each variable of a row: reading the row, and forming the answer."""
MIXTURE = 2e-9
"""One term of the sum that gives the marginal of an inner variable."""
SHAPE, ROW_CELL, BYTES_PER_ROW_CELL = 4e-3, 40e-9, 100
"""The least that the product of a shape costs, and each cell of its result."""
SQL_OPERATOR, SQL_LITERAL = 0.7e-3, 20e-6
"""In the statement of a product: a join or a grouping, and a cell that is written out."""
ROWS_SHARE = 0.5
"""Rows must save this share of what grounding costs."""
# Counting.
CONVOLVE, LOG_CELL, LIST_PAIR = 6e-9, 30e-9, 60e-9
"""A term of a convolution, forward and back; a cell of a table of logs; and listing the outcome of a pair."""
REWEIGH = 60e-9
"""Drawing and weighing one world, for each variable of each factor."""
# Time.
PLATE, PLATE_STEP, WINDOW = 4e-3, 150e-6, 1.5e-3
CHAINS, CHAIN_BLOCK, CHAIN_STEP, CHAIN_TERM = 6e-3, 1e-3, 60e-9, 0.7e-9
"""A plate as chains: planning it; each block of steps; a step of a member; and a cell of its matrix, in a
pass."""
PLATE_CELL = 40e-9
"""A plate step by step: each cell of a member's message."""
COUNTED_STEP, STAGE, PUSH, SPREAD = 1e-3, 100e-6, 1.5e-9, 4e-9
"""With histograms: a step, each of its stages, a term of a stage, and a term of a group's transition."""
# Approximation.
CLONE, LOOPY_CLONE, LOOPY_CELL = 150e-9, 50e-9, 6e-9
"""An iteration: for each clone and each operand of a join graph; for each clone and each cell of factors."""
DRAW, READ_CELL, COPY = 3.5e-9, 0.4e-9, 0.02e-9
"""For each particle: a state of a variable; an index into a table; and resampling, by pairs of variables."""
MOVE, PLACE, POWER = 22e-9, 5e-9, 150e-6
"""Annealing with followers: a step of a move; finding a world's cells, for each axis; and each power."""
IDLE_PARTICLES, SWEEP = 12, 30e-6
"""The loops around the particles cost as much as so many more of them, and each sweep so many seconds."""
APPROXIMATE_VARIABLE = 10e-6
"""Unless the user sets a limit, a large network gets at least this much time for each variable."""

CELL = 3 * VISIT * (1 + REVERSE)
"""One cell of a typical bucket, forward and back: for what is known of a plan before it is laid out."""


@frozen
class Cost:
    """The estimated time, memory and disk space of a plan."""

    seconds: float = 0.0
    bytes: float = 0.0
    """Of tables, at the peak."""
    largest: float = 0.0
    """The terms of the largest bucket."""
    variables: float = 0.0
    disk: float = 0.0
    searched: float = 0.0
    """Those of the seconds that went into finding the plan, and so are spent whether it runs or not."""

    @property
    def to_run(self) -> float:
        return self.seconds - self.searched

    def __add__(self, other: "Cost") -> "Cost":
        """Return the cost of doing one after the other."""
        return Cost(
            self.seconds + other.seconds,
            max(self.bytes, other.bytes),
            max(self.largest, other.largest),
            self.variables + other.variables,
            max(self.disk, other.disk),
            self.searched + other.searched,
        )

    def times(self, runs: float) -> "Cost":
        return replace(self, seconds=self.seconds * runs, variables=self.variables * runs)


def is_narrow(estimate: Cost) -> bool:
    """Say whether a plan's width costs so little that no other kind of plan could be much cheaper."""
    due_to_width = estimate.to_run - PLAN - 4 * VARIABLE * estimate.variables
    return estimate.largest <= NARROW_TABLE or due_to_width < WORTH_AVOIDING


@frozen(eq=False)
class TooWide:
    """In place of a plan: what the best one that was found would cost."""

    cost: Cost
    variables: Ints = field(default_factory=lambda: NO_INTS)
    """Those of its largest table."""
    at_least: bool = False
    """Whether the search gave up, so that the true cost is higher."""
    is_sparse: bool = False
    """Whether it is about sparse tables, whose size does not follow from their variables."""

    def renamed(self, names: Ints) -> "TooWide":
        return replace(self, variables=names[self.variables[self.variables < len(names)]])


@frozen
class Stage:
    """One stage of a plan. Operations are table cells visited."""

    stage: str
    engine: str
    units: int
    """The subnetworks of instances or matches, the members of populations, or the buckets."""
    distinct: int
    """How many of them are computed or read from the cache."""
    cached: int = 0
    variables: int = 0
    forward_operations: int = 0
    backward_operations: int = 0
    saved_operations: int = 0
    """The forward operations that repeating the work for each unit would add."""

    def times(self, runs: float) -> "Stage":
        return (
            self
            if runs == 1
            else Stage(self.stage, self.engine, *(round(n * runs) for n in astuple(self)[2:]))
        )

    def __add__(self, other: "Stage | None") -> "Stage":
        if other is None:
            return self
        counts = map(sum, zip(astuple(self)[2:], astuple(other)[2:], strict=True))
        return Stage(self.stage, max(self.engine, other.engine), *counts)
