"""The inputs that predict a number, chosen one at a time for a linear regression.

An input with d columns, which takes the sum of squared residuals from S to S', gains

    n / 2 · ln(S / S') - d / 2 · ln n - ln m

over n rows and m candidates. The best is taken while its gain is positive. Then any that later ones have made
needless are dropped.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from prmkb.base.arrays import NO_INTS, Floats, Ints, offsets
from prmkb.errors import PrmkbError
from prmkb.learning.effects.candidates import Candidate, Candidates
from prmkb.learning.structure.candidates import Child, Schema
from prmkb.learning.structure.constraints import Constraints, StatedArc
from prmkb.learning.structure.search import Search
from prmkb.model.learned_arcs import Family, FixedInput, extended
from prmkb.model.limits import DENSITY_NUMBERS
from prmkb.model.records import Model, Numeric
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.conventions import Conventions

MAX_ROWS, MAX_CELLS = 20_000, 20_000_000
"""The inputs are chosen on so many rows, spread evenly, and on fewer if the candidates have many columns."""
MAX_LEVELS, MAX_COLUMNS = 60, 3_000
MAX_LEVERAGE = 0.5
"""A number is left out if one row holds more than this share of its variance: a line would rest on that
row."""
RIDGE = 1e-9


def numeric_targets(snapshot: Snapshot, written: Model, search: Search) -> list[Child]:
    """Return the targets if all of them are numbers, and else none.

    A number is a static attribute with a `?` that is numeric, or that `draft` has given intervals. Of the
    latter all findings have measurements, and nothing depends on it.
    """
    if not search.targets:
        return []
    schema, catalog = Schema(written, snapshot), snapshot.catalog
    constraints, drafted = Constraints(schema, snapshot, (), ()), Conventions(snapshot.database).keeping
    nodes = sorted({node for name in search.targets for node in constraints.nodes(name, "--target")})
    targets = [Child(node, schema.declared[node], tuple(schema.users[node])) for node in nodes]

    def is_number(child: Child) -> bool:
        attribute = child.attribute
        if len(attribute.all_definitions) != 1 or not attribute.definitions[0].unknown:
            return False
        if catalog.temporal and not attribute.static:
            return False
        if attribute.number_keyword:
            return True
        wanted = {"attribute": np.array([catalog.attributes[cls][attribute.name] for cls in child.classes])}
        return (
            child.node[0] in drafted
            and bool(written.types[attribute.type].intervals)
            and not (attribute.additive or child.chains or attribute.definitions[0].per is not None)
            and schema.descendants(child.node) == {child.node}
            and not _is_read(written, attribute.name)
            and not snapshot.database.run("numbers/unmeasured", wanted=wanted)
        )

    return targets if all(map(is_number, targets)) else []


def _is_read(model: Model, name: str) -> bool:
    """Say whether some input of an effect or a density ends in a name."""
    attributes = [attribute for cls in model.classes.values() for attribute in cls.attributes]
    paths = [each.name for a in attributes if a.additive for each in a.additive.inputs]
    paths += [
        path for a in attributes for d in a.definitions if isinstance(d, Numeric) for path in d.density.paths
    ]
    return any(path.rpartition(".")[2] == name for path in paths)


def numeric_families(
    snapshot: Snapshot, written: Model, targets: Sequence[Child], search: Search
) -> tuple[list[Family], list[str]]:
    """Return the inputs of each target, and what was withheld from the search."""
    bare = [Family(*child.node, child.classes, (), link="normal") for child in targets]
    schema = Schema(extended(written, bare), snapshot)
    constraints = Constraints(schema, snapshot, search.forbid, search.require)
    families, barred = [], {child.node for child in targets}
    for child, family in zip(targets, bare, strict=True):
        candidates = Candidates(schema, constraints.events, child, partial(constraints.allows, child), barred)
        values = candidates.reader.numbers(child.attribute.name)
        if len(rows := np.flatnonzero(~np.isnan(values))) < 2:
            hint = "the search needs instances in which it is measured."
            raise PrmkbError(f"the data says nothing of what predicts {'.'.join(child.node)}", hint=hint)
        rows = rows[:: math.ceil(len(rows) / MAX_ROWS)]
        old = child.attribute.definitions[0]
        stated = {*map(str, old.parents), *(old.density.paths if isinstance(old, Numeric) else ())}
        offered = [each for each in candidates.read(rows) if _is_usable(each)]
        forced = [each for each in offered if each.fixed.input.name in stated]
        for arc in constraints.requirements(child):
            meant = [each for each in offered if _is_meant(arc, schema, child, each)]
            if not meant:
                hint = "name a number or an attribute that varies, in the instance or along its slots."
                raise PrmkbError(f"--require {arc.text!r} names no arc that can be learned", hint=hint)
            forced.append(meant[0])
        most = math.inf if search.max_parents is None else search.max_parents
        chosen = _chosen(offered, forced, values[rows], most)
        families.append(
            replace(family, fixed=tuple(each for each in chosen if each.input.name not in stated))
        )
    return families, constraints.withheld(targets)


def _is_meant(arc: StatedArc, schema: Schema, child: Child, each: Candidate) -> bool:
    if isinstance(arc.tails, str) or not each.parent:
        return each.fixed.input.name == arc.tails
    return arc.covers(
        child, each.parent, schema.sources(child.node[0], each.parent.route, each.parent.attribute)
    )


def _is_usable(each: Candidate) -> bool:
    if each.values.levels is not None:
        return each.fixed.input.kind == "given" and len(each.values.levels) <= MAX_LEVELS
    known = each.values.column[~each.values.blank].astype(float)
    squares = (known - known.mean()) ** 2
    return bool(squares.max() <= MAX_LEVERAGE * squares.sum())


def _columns(each: Candidate, rows: slice) -> Floats:
    """Return what a candidate adds to the regression, standardised. What is constant is left out."""
    column, blank = each.values.column[rows], each.values.blank[rows]
    if each.values.levels is not None:
        own = (column[:, None] == np.unique(column)[1:]).astype(float)
    else:
        mean = 0 if blank.all() else column[~blank].mean(dtype=float)
        own = np.column_stack([np.where(blank, mean, column), blank])
    own = own[:, np.ptp(own, axis=0) > 0]
    return np.asarray((own - own.mean(axis=0)) / own.std(axis=0))


def _width(each: Candidate) -> int:
    """Return how many slopes a candidate needs."""
    return 1 if each.values.levels is None else len(each.values.levels) - 1


def _chosen(
    offered: list[Candidate], forced: list[Candidate], values: Floats, most: float
) -> list[FixedInput]:
    """Return the inputs, each with its gain."""
    if not offered or not np.ptp(values):
        return [each.fixed for each in forced]
    y = (values - values.mean()) / values.std()
    if sum(map(_width, offered)) > MAX_COLUMNS:
        offered = _shortlist(offered, forced, y)
    sums = _Sums(offered, y)
    kept = [k for k, each in enumerate(offered) if each in forced]
    chosen, left = list(kept), sums.left(sums.products, kept)
    while len(chosen) < most:
        room = min(DENSITY_NUMBERS.most, sums.rows // 3) - sum(_width(offered[k]) for k in chosen)
        fitting = [k for k, each in enumerate(offered) if k not in chosen and _width(each) <= room]
        gains = {k: sums.gain(k, left[-1, -1], sums.squares(left, [k])) for k in fitting}
        if max(gains.values(), default=0) <= 0:
            break
        chosen.append(max(gains, key=gains.__getitem__))
        left = sums.left(left, chosen[-1:])
    while needless := [k for k in chosen if k not in kept and sums.worth(k, chosen) <= 0]:
        chosen.remove(min(needless, key=lambda k: sums.worth(k, chosen)))
    return [replace(offered[k].fixed, gain=sums.worth(k, chosen)) for k in chosen]


def _shortlist(offered: list[Candidate], forced: list[Candidate], y: Floats) -> list[Candidate]:
    """Return the forced candidates, and `MAX_COLUMNS` of the others that say most alone."""
    alone = [((_columns(each, slice(None)).T @ y) ** 2).max(initial=0) for each in offered]
    ranked = [offered[k] for k in np.argsort(alone)[::-1] if offered[k] not in forced]
    return [*forced, *ranked[: np.cumsum(list(map(_width, ranked))).searchsorted(MAX_COLUMNS)]]


class _Sums:
    """The sums of `products` of all the candidates' columns, and last the target. Any regression of one on
    some others follows from those. Candidates are given by number."""

    def __init__(self, offered: list[Candidate], y: Floats) -> None:
        rows = slice(None, None, len(y) * sum(_width(each) + 1 for each in offered) // MAX_CELLS + 1)
        blocks = [_columns(each, rows) for each in offered]
        table = np.column_stack([*blocks, y[rows] - y[rows].mean()])
        self._bounds = offsets(np.array([block.shape[1] for block in blocks]))
        self.products, self.rows = table.T @ table, len(table)

    def left(self, products: Floats, inputs: Sequence[int], of: slice = slice(None)) -> Floats:
        """Return the products `of` the residuals that a regression on some inputs leaves."""
        own: Ints = np.concatenate([NO_INTS, *(np.arange(*self._bounds[k : k + 2]) for k in inputs)])
        inner = products[np.ix_(own, own)] + RIDGE * self.rows * np.eye(len(own))
        return np.asarray(products[of, of] - products[of, own] @ np.linalg.solve(inner, products[own, of]))

    def squares(self, products: Floats, inputs: Sequence[int]) -> float:
        """Return the sum of the target's squared residuals, after a regression on some inputs."""
        return float(self.left(products, inputs, of=slice(-1, None)).item())

    def gain(self, k: int, before: float, after: float) -> float:
        """Return the gain of an input that takes the sum of squares from `before` to `after`."""
        least, columns = RIDGE * self.rows, int(self._bounds[k + 1] - self._bounds[k])
        fit = self.rows / 2 * math.log(max(before, least) / max(after, least))
        return fit - columns / 2 * math.log(self.rows) - math.log(len(self._bounds) - 1)

    def worth(self, k: int, chosen: Sequence[int]) -> float:
        """Return the gain of one of the chosen inputs, beside the others."""
        others = [each for each in chosen if each != k]
        return self.gain(k, self.squares(self.products, others), self.squares(self.products, chosen))
