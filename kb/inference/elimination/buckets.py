"""A plan as plain arrays, which either engine runs without choosing anything.

A *bucket* multiplies some tables, sums or maximises over some of their variables, and sends the result, its
*message*, to its parent. A plan is a forest of buckets, numbered so that each follows its subtree.

A bucket's *terms* are the joint states of its variables, numbered row-major with the eliminated ones first.
It reads *inputs*, which are factors and its children's messages, and in the reverse pass it adds to
*outputs*, the posteriors. Both are its *operands*: a start in some buffer, and a stride along each axis of
the bucket. The *adjoint* of a message is the derivative of ln Z by it.
"""

from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import Bools, Ints, dot, factorize_lists, offsets, ranges, size_of
from prmkb.base.frozen import frozen
from prmkb.base.graph_kernels import heights
from prmkb.base.lazy import cached_property
from prmkb.graph.factors import Scopes
from prmkb.inference.elimination.layout_kernels import Layout
from prmkb.inference.elimination.shape_fields import INPUTS, SIZES
from prmkb.inference.problem import Problem

TIE = 1e-12
"""Weights this close count as tied, so that rounding does not decide which best state is given."""
SUM, MAX = 0, 1


@frozen
class Shape:
    """What buckets of one kind have in common."""

    sizes: tuple[int, ...]
    eliminated: int
    operator: int
    inputs: int
    strides: Ints
    """A row for each input and then each output. A stride is zero along an axis that the operand lacks."""


@dataclass(eq=False)
class BucketTree:
    # For each bucket.
    parent: Ints
    terms: Ints
    cells: Ints
    """Of its message."""
    eliminated: Ints
    """How many of its axes it eliminates."""
    needed: Bools
    """Whether the reverse pass visits it."""
    origin: Ints
    """A factor in its subtree, or -1."""
    kind: Ints
    message_starts: Ints
    adjoint_starts: Ints
    axes: Scopes
    # For each operand, by bucket.
    operand_bounds: Ints
    source: Ints
    """A view, or for the message of bucket b the negative number ~b."""
    # For each kind of bucket, a row with the fields of `shape_fields.py`.
    shape_starts: Ints
    shapes: Ints
    # For each view: the factors, and then the outputs.
    view_starts: Ints
    wanted: Bools
    """Marks the factors whose gradients are wanted, if any are."""
    roots: Ints
    """The buckets whose messages are left on the kept variables."""
    segments: list[int]
    """Where each run of buckets starts that the reverse pass computes again, and where the last one ends."""
    gradient_cells: int
    output_cells: int

    def __len__(self) -> int:
        return len(self.parent)

    @property
    def nbytes(self) -> int:
        return size_of(self, self.axes)

    @cached_property
    def message_cells(self) -> int:
        return int((self.message_starts + self.cells).max(initial=0))

    @cached_property
    def adjoint_cells(self) -> int:
        return int((self.adjoint_starts + self.cells)[self.needed].max(initial=0))

    @cached_property
    def inputs(self) -> Ints:
        """How many each bucket has."""
        return self.shapes[self.shape_starts + INPUTS][self.kind]

    @cached_property
    def rounds(self) -> Ints:
        """Each bucket's round: the first in which its children are done. A round is one SQL statement."""
        return heights(self.parent)

    @cached_property
    def operand_bucket(self) -> Ints:
        return np.arange(len(self)).repeat(np.diff(self.operand_bounds))

    @property
    def forward_operations(self) -> int:
        """The table cells visited: each term once for every input, and once for its message."""
        return int(dot(self.terms, self.inputs + 1))

    @property
    def backward_operations(self) -> int:
        """The same again where the reverse pass goes, and each term once for every output."""
        return int(dot(self.terms * self.needed, np.diff(self.operand_bounds) + 1))

    def shape(self, kind: int) -> Shape:
        at = int(self.shape_starts[kind])
        width, eliminated, operator, inputs, outputs = self.shapes[at : at + SIZES].tolist()
        rows = self.shapes[at + SIZES : at + SIZES + width * (1 + inputs + outputs)].reshape(
            1 + inputs + outputs, width
        )
        return Shape(tuple(rows[0].tolist()), eliminated, operator, inputs, rows[1:])

    def separators(self, buckets: Ints) -> Scopes:
        """Return the scopes of some buckets' messages."""
        lengths = self.axes.lengths[buckets] - self.eliminated[buckets]
        first = self.axes.bounds[buckets] + self.eliminated[buckets]
        return Scopes(offsets(lengths), self.axes.variable[ranges(first, lengths)])

    def eliminations(self) -> Scopes:
        """Return the variables that each bucket eliminates."""
        return Scopes(
            offsets(self.eliminated), self.axes.variable[ranges(self.axes.bounds[:-1], self.eliminated)]
        )

    def recomputing(self, segment_cells: float) -> "BucketTree":
        """Return the plan that keeps only the messages between segments of about so many cells.

        The others share one stretch of the buffer, so the reverse pass computes each segment again.
        """
        before = offsets(self.cells)
        segment = (before[:-1] // segment_cells).astype(np.int64)
        passes = (self.parent < 0) | (segment[self.parent] != segment)
        kept, inner = offsets(self.cells * passes), offsets(self.cells * ~passes)
        opens = np.flatnonzero(np.diff(segment, prepend=-1))
        within = inner[:-1] - inner[opens].repeat(np.diff(opens, append=len(self)))
        starts = np.where(passes, kept[:-1], kept[-1] + within)
        return replace(self, message_starts=starts, segments=[*opens.tolist(), len(self)])


def lay_out(problem: Problem, order: Ints) -> BucketTree:
    """Return the plan that eliminates the variables in this order."""
    factors, views = problem.factors, problem.factors.beside(problem.outputs)
    operator = problem.maximised[order].astype(np.int64) if len(problem.maximised) else np.zeros_like(order)
    wanted = problem.wanted
    scopes, kept = views.scopes, problem.kept
    layout = Layout(
        factors.sizes,
        scopes.bounds,
        scopes.variable,
        views.strides,
        len(factors),
        order,
        operator,
        kept.variable,
    )
    arrays = layout.run(kept.bounds, problem.factored, wanted)
    bounds = arrays.pop("shape_bounds")
    kind, first = factorize_lists(bounds, arrays["shapes"])
    lengths = bounds[first + 1] - bounds[first]
    arrays["shapes"] = arrays["shapes"][ranges(bounds[first], lengths)]
    return BucketTree(
        axes=Scopes(arrays.pop("axis_bounds"), arrays.pop("axis_variable")),
        kind=kind,
        shape_starts=offsets(lengths)[:-1],
        message_starts=offsets(arrays["cells"])[:-1],
        view_starts=views.starts,
        wanted=wanted,
        segments=[0, len(kind)],
        gradient_cells=len(factors.values) if len(wanted) else 0,
        output_cells=problem.output_cells,
        **arrays,
    )
