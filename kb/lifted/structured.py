"""Structured variable elimination: the inner variables of like subnetworks are eliminated once for all of
them.

Each signature leaves one table on its boundary, t(b) = Σ_x Π f(x, b). On the way back, the posterior of an
inner variable is Σ_b P(b) P(x | b), and the table P(x | b) is computed once too. So is the reverse pass for
derivatives, since that by t adds up over all who share it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from prmkb.base.arrays import (
    NO_INTS,
    Bools,
    Floats,
    Ints,
    distinct,
    factorize,
    factorize_rows,
    float_totals,
    marks,
    offsets,
    owners,
    pack_pairs,
    ranges,
)
from prmkb.graph.factors import NO_SCOPES, Scopes, Views, finite, log, logs_of, rescaled, values_of
from prmkb.inference.cost import Cost, Stage, TooWide
from prmkb.inference.elimination.sampling import Conditionals
from prmkb.inference.elimination.variable_elimination import Elimination, plan_elimination
from prmkb.inference.problem import Problem, Solution, Weights
from prmkb.inference.reduction import Inner, Reduction
from prmkb.inference.settings import Engine, Settings
from prmkb.lifted.subnetworks import Examples, Labelled, Subnetworks

STEP_CELLS = 1 << 18
"""So many cells of matrices are gathered at a time."""


class Structured(Reduction):
    """The reduction that replaces each of some subnetworks by the table of its signature."""

    def __init__(self, name: str, parts: Subnetworks, saved: Floats, settings: Settings) -> None:
        """`saved` has each unit's share of the forward operations that are saved."""
        self.name, self.parts, self.saved, self._settings = name, parts, saved, settings
        labelled, problem, boundaries = parts.labelled, parts.labelled.problem, parts.boundaries
        sizes, self._maximise = problem.factors.sizes, bool(problem.maximised.any()) and not problem.is_mixed
        self.keys = [parts.digest(k) + bytes([self._maximise]) for k in range(len(parts.example))]
        """The key in the cache of each signature's table on the boundary."""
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
        """The key in the cache of each conditional table. A signature has one for each distinct output."""

        # Subnetworks of one signature on one boundary are a population, whose members share their posteriors.
        self._population, examples = factorize_rows(parts.signature[part], boundaries.kinds()[0][part])
        self._asked_cells = self._cells[parts.signature[part[examples]]]
        asked = boundaries.take(part[examples])
        self._closed = offsets(self._asked_cells)[:-1][asked.lengths == 0]

        members = parts.members
        stays = ~marks(len(problem.factors), members.variable)
        self._heads = members.variable[members.bounds[:-1]]
        """The first factor of each subnetwork."""
        varying, wanted = (
            marks(len(parts), members.owner[each[members.variable]])
            for each in (problem.is_varying, problem.is_wanted)
        )
        tables = Views.dense(sizes, boundaries, offsets(self._cells)[parts.signature])
        rest = problem.only(stays, ~inside).extended(
            tables.holding(np.ones(self._cells.sum())), varying=varying, wanted=wanted
        )
        # The new tables hide any gates among their factors, so a decision diagram is not tried on the rest.
        self.rest = replace(rest, child=NO_INTS).asking(asked)
        self.origin, known = np.append(np.flatnonzero(stays), self._heads), len(labelled.sort_key)
        self.labelled = Labelled(
            self.rest,
            instance=labelled.instance[self.origin],
            pinned=labelled.pinned,
            kind=np.append(labelled.kind[stays], known + parts.signature),
            sort_key=np.append(
                labelled.sort_key, np.frombuffer(b"".join(key[:8] for key in self.keys), np.int64)
            ),
            digest=lambda kind: labelled.digest(kind) if kind < known else self.keys[kind - known],
        )
        """The smaller problem, ready for a further stage."""

        self._is_wanted = bool(wanted.any())
        self._is_reused = not (varying.any() or wanted.any() or problem.worlds)
        self._tables = cache = settings.shared_tables if self._is_reused else {}
        self._new = _lacking(cache, self.keys, self._cells + 1)
        self._unknown = _lacking(
            cache, self.question_keys, self._cells[parts.signature[self.question_part]] * asked_cells
        )
        self._examples = parts.examples(self._new)
        # By default the products of classes and patterns are SQL's, unless they are made again in each run.
        self._engine: Engine = "sql" if self._is_reused and settings.engine != "numpy" else "numpy"
        self._messages = self._plan_messages() if len(self._new) else None
        self._conditionals = self._plan_conditionals() if len(self._unknown) else None
        self.cost = sum((plan.cost for plan in self.plans), Cost())
        self._stage = self._describe()

    @property
    def plans(self) -> list[Elimination | TooWide]:
        return [plan for plan in (self._messages, self._conditionals) if plan]

    def stages(self) -> list[Stage]:
        return [self._stage]

    def _describe(self) -> Stage:
        def operations(found: Elimination | TooWide | None) -> int:
            if not isinstance(found, Elimination):
                return 0
            return found.plan.forward_operations + found.plan.backward_operations

        _, first = factorize_rows(self._population, self._question)
        outputs = self._inner_outputs
        weighing = self._asked_cells[self._population[first]] @ outputs.scopes.cells(outputs.sizes)[first]
        return Stage(
            self.name,
            self._engine,
            units=len(self.parts),
            distinct=len(self.keys),
            cached=len(self.keys) - len(self._new),
            variables=int(self.parts.inner.sum()),
            forward_operations=operations(self._messages),
            backward_operations=operations(self._conditionals) + int(weighing),
            saved_operations=round(self.saved.sum()),
        )

    def solve(self, values: Floats, weights: Weights | None, rng: Generator | None, inner: Inner) -> Solution:
        reduced = self.reduce(values)
        solution = inner(reduced)
        solution.add_scales(
            np.array([self._tables[key][-1] for key in self.keys])[self.parts.signature], self._heads
        )
        solution.beliefs = self._with_inner_posteriors(solution.beliefs)
        by_table, solution.gradients = solution.gradients[len(values) :], solution.gradients[: len(values)]
        if self._is_wanted:
            more = self._gradients(values, logs_of(reduced[len(values) :]), by_table)
            solution.gradients = np.logaddexp(solution.gradients, more)
        if rng and not solution.impossible:
            self._inner_conditionals(values).draw(solution.draws, rng)
        return solution

    def reduce(self, values: Floats) -> Floats:
        """Return the values followed by each signature's table, t(boundary) = Σ_inner Π factors.

        Tables that are not in the cache yet are computed. The cache holds each in logs, followed by ln of the
        constant that was divided out of it.
        """
        if isinstance(self._messages, Elimination):
            solution, cells = self._messages.collect(values), self._cells[self._new]
            tables, peaks = rescaled(solution.log_remainder, cells)
            scales = peaks + solution.log_z_by(self._examples.group, len(cells))
            joined = np.insert(tables, offsets(cells)[1:], scales)
            keys = [self.keys[k] for k in self._new]
            self._tables.update(zip(keys, np.split(joined, offsets(cells + 1)[1:-1]), strict=True))
        if isinstance(self._conditionals, Elimination):
            each = np.split(log(self._conditionals.solve(values).beliefs), self._conditional_starts[1:])
            self._tables.update(zip((self.question_keys[k] for k in self._unknown), each, strict=True))
        if self._is_reused:
            self._messages = self._conditionals = None
        return np.concatenate([values, *(values_of(self._tables[key][:-1]) for key in self.keys)])

    def _gradients(self, values: Floats, log_tables: Floats, by_table: Floats) -> Floats:
        """Reverse pass: from ln dZ/dt for the signatures' tables, return ln dZ/df for their factors'
        cells."""
        assert isinstance(self._messages, Elimination)
        _, peaks = rescaled(self._messages.collect(values).log_remainder, self._cells)
        uses = float_totals(owners(self._cells), np.exp(by_table + log_tables), len(self._cells))
        adjoints = by_table - finite(peaks).repeat(self._cells)
        return self._messages.solve(
            values, Weights(others=uses[self._examples.group], log_adjoints=adjoints)
        ).gradients

    def _inner_conditionals(self, values: Floats) -> Conditionals:
        """Return P(inner variables | boundary) for every subnetwork, as views of its example's tables."""
        assert isinstance(self._messages, Elimination)
        chain, variables = self._messages.conditionals(values)[1], self._examples.variables
        example = variables.owner[chain.groups.variable[chain.groups.bounds[:-1]]]
        by_example = np.argsort(example, kind="stable")
        groups = Scopes.of(len(variables), example[by_example], by_example).take(self.parts.signature)
        copies, own = chain.take(groups.variable), self.parts.variables
        shift = own.bounds[groups.owner] - variables.bounds[self.parts.signature[groups.owner]]

        def renamed(scopes: Scopes, shift: Ints) -> Scopes:
            return scopes.renamed(own.variable[scopes.variable + shift[scopes.owner]])

        scopes = renamed(copies.factors.scopes, shift.repeat(np.diff(copies.first_factor)))
        factors = replace(copies.factors, sizes=self.parts.factors.sizes, scopes=scopes)
        return Conditionals(renamed(copies.groups, shift), factors, copies.first_factor)

    def _with_inner_posteriors(self, found: Floats) -> Floats:
        """Turn the smaller problem's beliefs into the larger one's: P(x) = Σ_b P(boundary = b) P(x | b)."""
        boundary, beliefs = found[self._output_cells :], found[: self._output_cells]
        boundary[self._closed] = 1.0
        if len(self._question):
            tables = [self._tables[key] for key in self.question_keys]
            product, first = factorize_rows(self._population, self._question)
            population = self._population[first]
            cells = self._inner_outputs.scopes.cells(self._inner_outputs.sizes)
            inner = _weigh(
                weights=boundary,
                weight_starts=offsets(self._asked_cells)[population],
                rows=self._asked_cells[population],
                tables=np.exp(np.concatenate(tables)),
                table_starts=offsets(np.array(list(map(len, tables))))[self._question[first]],
                columns=cells[first],
            )
            beliefs[self._inner_outputs.cells()] = inner[ranges(offsets(cells[first])[product], cells)]
        return beliefs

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
            keys = pack_pairs(variables.owner, variables.variable)
            order = np.argsort(keys, kind="stable")
            row[outer] = order[
                keys[order].searchsorted(pack_pairs(part[outputs.owner[outer]], outputs.variable[outer]))
            ]
        return inside, part, outputs.renamed(row - variables.bounds[part[outputs.owner]])

    def _plan_messages(self) -> Elimination | TooWide:
        """Plan the tables on the boundaries that are not in the cache."""
        problem = replace(self._problem_of(self._examples, NO_SCOPES), worlds=self.rest.worlds)
        if self._is_wanted:
            members = self.parts.members.take(self.parts.example[self._new])
            problem.wanted = self.parts.labelled.problem.is_wanted[members.variable]
        return plan_elimination(problem, replace(self._settings, engine=self._engine))

    def _plan_conditionals(self) -> Elimination | TooWide:
        """Plan the tables P(output | boundary) that are not in the cache."""
        signature = self.parts.signature[self.question_part[self._unknown]]
        local = self._local.take(self._unknown)
        signatures = distinct(signature)
        examples, example = self.parts.examples(signatures), signatures.searchsorted(signature)
        outputs = local.renamed(examples.variables.bounds[example[local.owner]] + local.variable)
        outputs = examples.boundaries.take(example).followed_by(outputs)
        self._conditional_starts = offsets(outputs.cells(examples.factors.sizes))[:-1]
        return plan_elimination(self._problem_of(examples, outputs), self._settings)

    def _problem_of(self, examples: Examples, outputs: Scopes) -> Problem:
        """Return the problem of some examples with their boundaries kept."""
        sizes = examples.factors.sizes
        views = Views.dense(sizes, outputs).given(np.full(len(sizes), -1))
        maximised = np.full(len(sizes), self._maximise)
        return Problem(
            examples.factors, views, int(outputs.cells(sizes).sum()), examples.boundaries, maximised=maximised
        )


def _weigh(
    weights: Floats, weight_starts: Ints, rows: Ints, tables: Floats, table_starts: Ints, columns: Ints
) -> Floats:
    """Return the products v_k M_k, joined. The vector v_k starts at weight_starts[k] in `weights`. The matrix
    M_k starts at table_starts[k] in `tables`, and has rows[k] by columns[k] cells."""
    starts = offsets(columns)
    products = np.empty(starts[-1])
    shape, first = factorize(pack_pairs(rows, columns))
    for number, (height, width) in enumerate(zip(rows[first].tolist(), columns[first].tolist(), strict=True)):
        ours = np.flatnonzero(shape == number)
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
