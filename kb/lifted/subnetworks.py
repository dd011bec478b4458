"""Subnetworks: the parts of units whose inner variables can be eliminated apart from everything else.

A *unit* is an instance, or a match of a pattern. A variable is *inner* if only the unit's factors mention it,
and a *subnetwork* is a connected set of inner variables with those factors. Its other variables are its
*boundary*. Subnetworks of one *signature* have the same tables, as pruning and evidence left them, over the
same scopes in their own numbering.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from hashlib import sha256

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Floats,
    Ints,
    factorize_records,
    factorize_rows,
    float_totals,
    inverse,
    marks,
    offsets,
    pack_pairs,
)
from prmkb.base.frozen import frozen
from prmkb.base.hash_kernels import hash_lists
from prmkb.graph.factors import Factors, Scopes
from prmkb.inference.problem import Problem
from prmkb.lifted.signature_kernels import cut


@frozen(eq=False)
class Labelled:
    """A problem, with what it takes to see that parts of it are alike."""

    problem: Problem
    instance: Ints
    """The instance on whose behalf each factor is there, numbered from zero."""
    pinned: Bools
    """Marks the variables that no shared work may eliminate."""
    kind: Ints
    """Factors of one kind have equal tables."""
    sort_key: Ints
    """A number to sort each kind by, which depends on its table alone."""
    digest: Callable[[int], bytes]
    """Returns a SHA-256 digest of a kind's table."""

    @staticmethod
    def of(problem: Problem, instance: Ints) -> "Labelled":
        factors, outputs = problem.factors, problem.outputs.scopes
        pinned = marks(
            len(factors.sizes), problem.kept.variable, outputs.select(outputs.lengths > 1).variable
        )
        if problem.is_mixed:  # a maximum must wait for all the sums
            pinned |= problem.maximised
        if not (may_change := problem.is_varying | problem.is_wanted).any():
            kind, first = factors.kinds()
        else:
            # Whatever their values, such factors are alike just if they read the very same cells.
            scopes, is_fixed = factors.scopes, ~may_change[factors.scopes.owner]
            axes, _ = factorize_records(scopes.bounds, factors.strides, factors.sizes[scopes.variable])
            factors = replace(factors, scopes=scopes.where(is_fixed), strides=factors.strides[is_fixed])
            views = np.where(may_change, [factors.starts, axes], -1)
            kind, first = factorize_rows(factors.kinds()[0], *views)
            pinned[scopes.select(may_change & (np.bincount(kind)[kind] == 1)).variable] = True
        examples = factors.take(first)
        bounds, values = offsets(examples.scopes.cells(factors.sizes)), factors.values[examples.cells()]

        def digest(number: int) -> bytes:
            shape = factors.sizes[
                examples.scopes.variable[slice(*examples.scopes.bounds[number : number + 2])]
            ]
            own = [number] if may_change[first[number]] else []
            table = values[bounds[number] : bounds[number + 1]]
            return sha256(repr([*shape.tolist(), *map(str, own)]).encode() + table.tobytes()).digest()

        return Labelled(
            problem,
            instance,
            pinned,
            kind,
            sort_key=hash_lists(bounds, values.view(np.int64)),
            digest=cache(digest),
        )

    @property
    def asked(self) -> Floats:
        """For each variable, the cells of the outputs that have it."""
        scopes, sizes = self.problem.outputs.scopes, self.problem.factors.sizes
        return float_totals(scopes.variable, scopes.cells(sizes)[scopes.owner].astype(float), len(sizes))

    def units(self, instances: Scopes | None = None) -> Scopes:
        """Return the factors of each instance, or of each of some sets of instances."""
        order = np.argsort(self.instance, kind="stable")
        count = max(self.instance.max(initial=0), instances.variable.max(initial=0) if instances else 0) + 1
        each = Scopes.of(count, self.instance[order], order)
        if instances is None:
            return each
        factors = each.take(instances.variable)
        return Scopes(factors.bounds[instances.bounds], factors.variable)


@frozen
class Examples:
    """One subnetwork for each of some signatures, with variables of its own."""

    factors: Factors
    group: Ints
    """The example of each factor."""
    variables: Scopes
    """For each example, the variables of the subnetwork that it copies. Their rows are its variables."""
    inner: Bools

    @property
    def boundaries(self) -> Scopes:
        return self.variables.renamed(np.arange(len(self.inner))).where(~self.inner)


class Subnetworks:
    """The subnetworks of some units, each with its factors (`members`), its variables and its signature."""

    def __init__(self, labelled: Labelled, units: Scopes, eliminable: Bools | None = None) -> None:
        """`units` lists the factors of each unit. If given, only `eliminable` variables can be inner."""
        self.labelled, self.factors = labelled, labelled.problem.factors
        degree = np.bincount(self.factors.scopes.variable, minlength=len(self.factors.sizes))
        degree[labelled.pinned if eliminable is None else labelled.pinned | ~eliminable] = -1
        # Sorted by table, the factors of like subnetworks line up however their instances are numbered.
        rank = inverse(np.argsort(labelled.sort_key, kind="stable"))[labelled.kind[units.variable]]
        units = units.renamed(units.variable[np.argsort(pack_pairs(units.owner, rank), kind="stable")])
        self.members, self.unit, self.variables, self.inner, self._signatures = cut(
            self.factors.scopes, labelled.kind, units, degree
        )
        self.signature, self.example = self._signatures.kinds()

    def __len__(self) -> int:
        return len(self.members)

    @property
    def boundaries(self) -> Scopes:
        return self.variables.where(~self.inner)

    def digest(self, signature: int) -> bytes:
        """Return a digest of a signature's tables and scopes, which is the same in every query."""
        items = self._signatures.take(self.example[[signature]]).variable.tolist()
        return sha256(repr([self.labelled.digest(-1 - k) if k < 0 else k for k in items]).encode()).digest()

    def examples(self, signatures: Ints) -> Examples:
        """Return a copy of one subnetwork for each of some signatures."""
        chosen = self.example[signatures]
        members = self.members.take(chosen)
        variables = self.variables.take(chosen)
        written = self._signatures.take(chosen)
        local = written.where(written.variable >= 0)
        factors = self.factors.take(members.variable)
        scopes = factors.scopes.renamed(variables.bounds[local.owner] + local.variable // 2)
        factors = replace(factors, sizes=self.factors.sizes[variables.variable], scopes=scopes)
        return Examples(factors, members.owner, variables, self.inner[self.variables.rows(chosen)])
