"""Run a plan in DuckDB, one statement a round each way. The work spills to disk when memory runs out.

All cells have one numbering here: the factors' values, a cell that holds one, the messages, and the outputs.
"""

from typing import Self

import numpy as np

from prmkb.base.arrays import NO_FLOATS, NO_INTS, Floats, Ints, distinct, factorize_rows, offsets, ranges
from prmkb.base.progress import track
from prmkb.graph.factors import Scopes, Views, logs_of
from prmkb.inference.elimination.buckets import MAX, TIE, BucketTree
from prmkb.inference.elimination.shape_fields import AXES, OPERATOR, SIZES
from prmkb.store.file.database import Database

LAST = -1
"""The round under which the roots' messages, and the factors' adjoints, are filed."""


class SqlRun:
    """One run of a plan in SQL, with the same methods as `memory_engine.Run`."""

    def __init__(self, plan: BucketTree, factors: Views) -> None:
        self._plan, self._factors, self._database = plan, factors, Database()
        self._rounds = range(int(plan.rounds.max(initial=-1)) + 1)
        self._zeros = int(plan.gradient_cells > 0)
        self.log_scales, self.beliefs = NO_FLOATS, NO_FLOATS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.__exit__()

    def load(self, values: Floats) -> None:
        plan, database = self._plan, self._database
        self._message_starts = len(values) + 1 + offsets(plan.cells)
        database.run("infer/engine")
        database.insert(
            "bucket",
            round=plan.rounds,
            bucket=np.arange(len(plan)),
            next_round=np.append(plan.rounds, LAST)[plan.parent],
            maximise=plan.shapes[plan.shape_starts + OPERATOR][plan.kind] == MAX,
            needed=plan.needed,
        )
        self._insert_operands(len(values))
        self._insert_values(np.append(logs_of(values), 0.0))

    def forward(self) -> None:
        for number in track(self._rounds, "Collecting"):
            self._database.run("infer/forward", round=number, zeros=self._zeros)
        bucket, log_scale = self._database.columns("infer/scales").values()
        self.log_scales = np.full(len(self._plan), -np.inf)
        self.log_scales[bucket] = log_scale

    def log_messages(self, buckets: Ints) -> Floats:
        cells = ranges(self._message_starts[buckets], self._plan.cells[buckets])
        wanted = {"cell": cells, "position": np.arange(len(cells))}
        position, log_p = self._database.columns("infer/messages", wanted=wanted).values()
        logs = np.full(len(cells), -np.inf)
        logs[position] = log_p
        return logs

    def backward(self, seed_starts: Ints = NO_INTS, log_seeds: Floats = NO_FLOATS) -> None:
        plan, database = self._plan, self._database
        roots = np.flatnonzero((plan.parent < 0) & plan.needed)
        cells = plan.cells[roots]
        seeds = log_seeds[ranges(seed_starts[roots], cells)] if len(seed_starts) else np.zeros(len(roots))
        live = seeds > -np.inf
        cell = ranges(self._message_starts[roots], cells)
        database.insert(
            "adjoint", round=plan.rounds[roots].repeat(cells)[live], cell=cell[live], log_g=seeds[live]
        )
        for number in track(distinct(plan.rounds[plan.needed])[::-1].tolist(), "Distributing"):
            database.run("infer/backward", round=number, tie=TIE, zeros=self._zeros)
        cell, p = database.columns("infer/beliefs").values()
        self.beliefs = np.zeros(plan.output_cells)
        self.beliefs[cell - self._message_starts[-1]] = p

    def log_gradients(self) -> Floats:
        cell, log_g = self._database.columns("infer/gradients").values()
        gradients = np.full(self._plan.gradient_cells, -np.inf)
        np.logaddexp.at(gradients, cell, log_g)
        return gradients

    def _insert_operands(self, one: int) -> None:
        """A bucket without inputs reads the cell `one`."""
        plan, factors = self._plan, len(self._factors)
        bucket, source = plan.operand_bucket, plan.source
        position = np.arange(len(source)) - plan.operand_bounds[bucket]
        child = np.maximum(~source, 0)
        is_output, view = source >= factors, source.clip(min=0)
        views = np.append(plan.view_starts, 0)[view] + np.where(is_output, self._message_starts[-1], 0)
        start = np.where(source < 0, self._message_starts[child], views)
        wanted = np.append(plan.wanted, False)[np.minimum(view, len(plan.wanted))]
        owed = np.where(
            source < 0,
            np.where(plan.needed[child], plan.rounds[child], np.nan),
            np.where(wanted, LAST, np.nan),
        )
        empty = np.flatnonzero(plan.inputs == 0)
        bucket = np.append(bucket, empty)
        position = np.append(position, np.full(len(empty), -1))
        strides, examples = factorize_rows(plan.rounds[bucket], plan.kind[bucket], position)
        self._database.insert(
            "operand",
            round=plan.rounds[bucket],
            is_input=np.append(~is_output, np.ones(len(empty), bool)),
            owed_round=np.append(owed, np.full(len(empty), np.nan)),  # NaN arrives as NULL
            start=np.append(start, np.full(len(empty), one)),
            strides=strides,
            bucket=bucket,
            inputs=plan.inputs.clip(min=1)[bucket],
            first_term=offsets(plan.terms)[bucket],
            message=self._message_starts[bucket],
            message_cells=plan.cells[bucket],
        )
        self._insert_projections(bucket[examples], position[examples])

    def _insert_projections(self, bucket: Ints, position: Ints) -> None:
        """Store, for some operands, which of their cells each term of the bucket reads.

        The axes are split in two halves whose offsets add up, so n terms need about 2 √n rows.
        """
        plan, at = self._plan, self._plan.shape_starts[self._plan.kind[bucket]]
        width, terms = plan.shapes[at + AXES], plan.terms[bucket]
        sizes = plan.shapes[ranges(at + SIZES, width)]
        strides = plan.shapes[ranges(at + SIZES + width * (1 + position), width)] * (position >= 0).repeat(
            width
        )
        axes = Scopes(offsets(width), np.arange(len(sizes)))
        term_strides = Views.dense(sizes, axes).strides
        outer = (term_strides**2.0 >= terms[axes.owner]) & (terms[axes.owner] > 64)
        for is_outer, chosen in ((True, outer), (False, ~outer)):
            half, zeros = axes.where(chosen), np.zeros(len(bucket), np.int64)
            counts = half.cells(sizes)
            self._database.insert(
                "projection",
                round=plan.rounds[bucket].repeat(counts),
                strides=np.arange(len(bucket)).repeat(counts),
                is_outer=np.full(counts.sum(), is_outer),
                term=Views(sizes, half, zeros, term_strides[chosen]).cells(),
                shift=Views(sizes, half, zeros, strides[chosen]).cells(),
            )

    def _insert_values(self, log_values: Floats) -> None:
        """Write the nonzero cells of the factors, once for each round that reads them."""
        plan, factors = self._plan, self._factors
        rows = np.flatnonzero((plan.source >= 0) & (plan.source < len(factors)))
        factor, rounds = plan.source[rows], plan.rounds[plan.operand_bucket[rows]]
        starts = rounds << 40 | factors.starts[factor]
        lengths = (factors.ends() - factors.starts)[factor]
        _, first = factorize_rows(starts, lengths)
        ones = plan.rounds[plan.inputs == 0] << 40 | len(log_values) - 1
        keys = distinct(np.append(ranges(starts[first], lengths[first]), ones))
        keys = keys[log_values[keys & (1 << 40) - 1] > -np.inf]
        cells = keys & (1 << 40) - 1
        self._database.insert("log_value", round=keys >> 40, cell=cells, log_p=log_values[cells])
