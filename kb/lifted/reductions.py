"""Reductions, which replace repeated parts of a problem by tables that are computed once.

Each builds a smaller problem. `reduce` turns the values of the larger one into those of the smaller, and
`expand` turns a solution of the smaller into one of the larger.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from prmkb.base.arrays import NO_BOOLS, Bools, Floats, Ints, distinct, factorize_rows, offsets, ranges
from prmkb.graph.factors import NO_SCOPES, Scopes, Views, log, logs_of, rescaled, values_of
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.elimination import Elimination, plan_elimination
from prmkb.inference.problem import Problem, Solution
from prmkb.inference.settings import Settings
from prmkb.lifted.subnetworks import Examples, Labelled, Subnetworks

STEP_CELLS = 1 << 18


class Structured:
    """Structured elimination: the inner variables of subnetworks go once for each signature.

    Going up, each signature leaves one table on its boundary. Coming back, the posterior of an inner variable
    is P(boundary) times the table P(inner | boundary), which is computed once too.
    """

    def __init__(self, name: str, parts: Subnetworks, saved: Floats, settings: Settings) -> None:
        """`saved` has each unit's share of the forward operations that are saved."""
        self.name, self.parts, self.saved, self._settings = name, parts, saved, settings
        labelled, problem, boundaries = parts.labelled, parts.labelled.problem, parts.boundaries
        sizes, self._maximise = problem.factors.sizes, bool(problem.maximised.any())
        self.keys = [parts.digest(k) + bytes([self._maximise]) for k in range(len(parts.example))]
        """Of the tables on the boundaries, by signature."""
        self._cells = boundaries.take(parts.example).cells(sizes)

        inside, part, local = self._locate(problem.outputs.scopes)
        self._inner_outputs, self._output_cells = problem.outputs.select(inside), problem.output_cells
        self._question, first = factorize_rows(parts.signature[part], local.kinds()[0])
        self.question_part, self._local = part[first], local.take(first)
        asked_cells = self._inner_outputs.scopes.cells(sizes)[first]
        self.question_keys = [
            sha256(self.keys[signature] + scope.tobytes()).digest()
            for signature, scope in zip(
                parts.signature[self.question_part].tolist(),
                np.split(self._local.variable, self._local.bounds[1:-1]),
                strict=False,
            )
        ]
        """Of the conditional tables, one for each distinct output of a signature."""

        # Subnetworks of one signature on one boundary are a population, whose members share their posteriors.
        self._population, leaders = factorize_rows(parts.signature[part], boundaries.kinds()[0][part])
        self._asked_cells = self._cells[parts.signature[part[leaders]]]
        asked = Views.dense(sizes, boundaries.take(part[leaders]))
        self._closed = asked.starts[asked.scopes.lengths == 0]
        outputs = problem.outputs.select(~inside).beside(
            asked.select(asked.scopes.lengths > 0), problem.output_cells
        )

        self._stays = np.ones(len(problem.factors), bool)
        self._stays[parts.members.variable] = False
        self._heads = parts.members.variable[parts.members.bounds[:-1]]
        left = Views.dense(sizes, boundaries, offsets(self._cells)[parts.signature])
        known = len(labelled.sort_key)
        self.rest = Labelled(
            replace(
                problem,
                factors=problem.factors.select(self._stays) + left.holding(np.ones(self._cells.sum())),
                outputs=outputs,
                output_cells=problem.output_cells + int(self._asked_cells.sum()),
                varying=_extended(problem.varying, self._stays, len(parts)),
                wanted=_extended(problem.wanted, self._stays, len(parts)),
            ),
            np.append(labelled.instance[self._stays], labelled.instance[self._heads]),
            labelled.pinned,
            np.append(labelled.kind[self._stays], known + parts.signature),
            np.append(labelled.sort_key, np.frombuffer(b"".join(key[:8] for key in self.keys), np.int64)),
            lambda kind: labelled.digest(kind) if kind < known else self.keys[kind - known],
        )
        self._tables = cache = settings.shared_tables
        self._new = _lacking(cache, self.keys, self._cells + 1)
        self._unknown = _lacking(
            cache, self.question_keys, self._cells[parts.signature[self.question_part]] * asked_cells
        )
        self._examples = parts.examples(self._new)
        # By default the products of classes and patterns are SQL's.
        in_sql = replace(settings, engine="numpy" if settings.engine == "numpy" else "sql")
        self._messages = self._plan(self._examples, NO_SCOPES, in_sql) if len(self._new) else None
        self._conditionals = self._plan_conditionals() if len(self._unknown) else None

    @property
    def plans(self) -> list[Elimination | TooWide]:
        return [plan for plan in (self._messages, self._conditionals) if plan]

    @property
    def cost(self) -> Cost:
        return sum((plan.cost for plan in self.plans), Cost())

    def stage(self) -> Stage:
        forward, backward = (
            plan.plan.forward_operations + plan.plan.backward_operations
            if isinstance(plan, Elimination)
            else 0
            for plan in (self._messages, self._conditionals)
        )
        _, first = factorize_rows(self._population, self._question)
        outputs = self._inner_outputs
        backward += int(
            self._asked_cells[self._population[first]] @ outputs.scopes.cells(outputs.sizes)[first]
        )
        engine = "numpy" if self._settings.engine == "numpy" else "sql"
        sizes = len(self.parts), len(self.keys), len(self.keys) - len(self._new), int(self.parts.inner.sum())
        return Stage(self.name, engine, *sizes, forward, backward, round(self.saved.sum()))

    def reduce(self, values: Floats) -> Floats:
        """Return the values followed by each signature's table, t(boundary) = Σ_inner Π factors.

        Tables that are not in the cache yet are computed. The cache holds each in logs, followed by ln of the
        constant that was divided out of it.
        """
        if isinstance(self._messages, Elimination):
            solution, cells = self._messages.solve(values), self._cells[self._new]
            tables, peaks = rescaled(solution.log_remainder, cells)
            scales = peaks + solution.log_z_by(self._examples.group, len(cells))
            joined = np.insert(tables, offsets(cells)[1:], scales)
            self._tables.update(
                zip(
                    (self.keys[k] for k in self._new), np.split(joined, offsets(cells + 1)[1:-1]), strict=True
                )
            )
        if isinstance(self._conditionals, Elimination):
            each = np.split(log(self._conditionals.solve(values).beliefs), self._conditional_starts[1:])
            self._tables.update(zip((self.question_keys[k] for k in self._unknown), each, strict=True))
        self._messages = self._conditionals = None
        return np.concatenate([values, *(values_of(self._tables[key][:-1]) for key in self.keys)])

    def expand(self, solution: Solution) -> Solution:
        """Add the posteriors of the inner variables, P(x) = Σ_b P(boundary = b) P(x | b), and the constants
        that were divided out of the tables."""
        boundary, beliefs = solution.beliefs[self._output_cells :], solution.beliefs[: self._output_cells]
        boundary[self._closed] = 1.0
        if len(self._question):
            tables = [self._tables[key] for key in self.question_keys]
            product, first = factorize_rows(self._population, self._question)
            population = self._population[first]
            cells = self._inner_outputs.scopes.cells(self._inner_outputs.sizes)
            inner = _weigh(
                boundary,
                offsets(self._asked_cells)[population],
                self._asked_cells[population],
                np.exp(np.concatenate(tables)),
                offsets(np.array(list(map(len, tables))))[self._question[first]],
                cells[first],
            )
            beliefs[self._inner_outputs.cells()] = inner[ranges(offsets(cells[first])[product], cells)]
        scales = np.array([self._tables[key][-1] for key in self.keys])[self.parts.signature]
        return _expanded(replace(solution, beliefs=beliefs), self._stays, self._heads, scales)

    def _locate(self, outputs: Scopes) -> tuple[Bools, Ints, Scopes]:
        """Mark the outputs that have an inner variable. Also return the subnetwork of each of those, and its
        scope in that subnetwork's own numbering."""
        variables, inner = self.parts.variables, self.parts.inner
        row_of = np.full(len(self.parts.factors.sizes), -1)
        row_of[variables.variable[inner]] = np.flatnonzero(inner)
        part = np.full(len(outputs), -1)
        np.maximum.at(part, outputs.owner, np.append(variables.owner, -1)[row_of[outputs.variable]])
        inside = part >= 0
        outputs, part = outputs.select(inside), part[inside]
        row = row_of[outputs.variable]
        if (outer := row < 0).any():
            keys = variables.owner << 32 | variables.variable
            order = np.argsort(keys, kind="stable")
            row[outer] = order[
                keys[order].searchsorted(part[outputs.owner[outer]] << 32 | outputs.variable[outer])
            ]
        return inside, part, outputs.renamed(row - variables.bounds[part[outputs.owner]])

    def _plan_conditionals(self) -> Elimination | TooWide:
        """Plan the tables P(output | boundary) that are not in the cache."""
        signature = self.parts.signature[self.question_part[self._unknown]]
        local = self._local.take(self._unknown)
        signatures = distinct(signature)
        examples, example = self.parts.examples(signatures), signatures.searchsorted(signature)
        outputs = local.renamed(examples.variables.bounds[example[local.owner]] + local.variable)
        outputs = examples.boundaries.take(example).followed_by(outputs)
        self._conditional_starts = offsets(outputs.cells(examples.factors.sizes))[:-1]
        return self._plan(examples, outputs, self._settings)

    def _plan(self, examples: Examples, outputs: Scopes, settings: Settings) -> Elimination | TooWide:
        """Plan the examples with their boundaries kept."""
        sizes = examples.factors.sizes
        views = Views.dense(sizes, outputs).given(np.full(len(sizes), -1))
        maximised = np.full(len(sizes), self._maximise)
        problem = Problem(
            examples.factors, views, int(outputs.cells(sizes).sum()), examples.boundaries, maximised=maximised
        )
        return plan_elimination(problem, settings)


class Counted:
    """Replaces n equal factors f on the same variables by the one factor f^n."""

    def __init__(self, labelled: Labelled) -> None:
        problem, factors = labelled.problem, labelled.problem.factors
        kind = (
            np.where(problem.varying, -1 - np.arange(len(factors)), labelled.kind)
            if len(problem.varying)
            else labelled.kind
        )
        alike, first = factorize_rows(kind, factors.scopes.kinds()[0])
        counts, self.distinct = np.bincount(alike), first
        """One of each set of equal factors."""
        many = (counts > 1) & (factors.scopes.lengths[first] > 0)
        self._stays, self._heads, self._members = ~many[alike], first[many], int(counts[many].sum())
        self._power, examples = factorize_rows(kind[self._heads], counts[many])
        self._examples = factors.take(self._heads[examples])
        self._cells = self._examples.scopes.cells(factors.sizes)
        self._counts, self._scales = counts[many][examples].repeat(self._cells), np.zeros(0)
        raised = Views.dense(
            factors.sizes, factors.scopes.take(self._heads), offsets(self._cells)[self._power]
        )
        self.problem = replace(
            problem,
            factors=factors.select(self._stays) + raised.holding(np.ones(len(self._counts))),
            varying=_extended(problem.varying, self._stays, len(raised)),
            wanted=_extended(problem.wanted, self._stays, len(raised)),
        )

    def __len__(self) -> int:
        return len(self._heads)

    def stage(self) -> Stage:
        return Stage("populations", "numpy", self._members, len(self), 0, 0, len(self._counts))

    def reduce(self, values: Floats) -> Floats:
        tables, self._scales = rescaled(logs_of(values[self._examples.cells()]) * self._counts, self._cells)
        return np.append(values, values_of(tables))

    def expand(self, solution: Solution) -> Solution:
        return _expanded(solution, self._stays, self._heads, self._scales[self._power])


def _extended(marked: Bools, stays: Bools, added: int) -> Bools:
    """Return the marks of the factors that stay, and then so many unmarked ones. Empty marks stay empty."""
    return np.append(marked[stays], np.zeros(added, bool)) if len(marked) else NO_BOOLS


def _expanded(solution: Solution, stays: Bools, heads: Ints, log_scales: Floats) -> Solution:
    """Turn the scales of a reduced problem's solution into those of the larger problem.

    The reduced one has the factors that stay, and then a new one in the name of each of the `heads`.
    `log_scales` has ln of the constants that were divided out of those.
    """
    owner = np.concatenate([np.flatnonzero(stays), heads, [-1]])[solution.scale_owner]
    return replace(
        solution,
        log_z=solution.log_z + float(log_scales.sum()),
        log_scales=np.append(solution.log_scales, log_scales),
        scale_owner=np.append(owner, heads),
    )


def _weigh(
    weights: Floats, weight_starts: Ints, rows: Ints, tables: Floats, table_starts: Ints, columns: Ints
) -> Floats:
    """Return the products v_k M_k, joined. The vector v_k starts at weight_starts[k] in `weights`. The matrix
    M_k starts at table_starts[k] in `tables`, and has rows[k] by columns[k] cells."""
    starts = offsets(columns)
    products = np.empty(starts[-1])
    shapes = rows << 32 | columns
    for shape in distinct(shapes).tolist():
        height, width = shape >> 32, shape & 0xFFFFFFFF
        ours = np.flatnonzero(shapes == shape)
        for some in np.array_split(ours, len(ours) * height * width // STEP_CELLS + 1):
            vectors = sliding_window_view(weights, height)[weight_starts[some]]
            matrices = sliding_window_view(tables, height * width)[table_starts[some]].reshape(
                -1, height, width
            )
            products[starts[some, None] + np.arange(width)] = np.einsum("nr,nrc->nc", vectors, matrices)
    return products


def _lacking(cache: Mapping[bytes, Floats], keys: Sequence[bytes], cells: Ints) -> Ints:
    """Return which tables must be computed. A stored one that has not so many `cells` is damaged."""
    return np.flatnonzero(
        [len(cache.get(key, ())) != size for key, size in zip(keys, cells.tolist(), strict=True)]
    )
