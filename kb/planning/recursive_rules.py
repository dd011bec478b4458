"""The choice between the two forms of recursive rules: gates, which any solver takes, and a mesh.

With w sites in a bucket, gates have about w² / 2 axes there. So they are tried first only where w is small,
and not at all where it is large. An answer from the mesh that is exact only by the absolute standard is taken
if gates do not fit in about the time that it took.
"""

import math
from collections.abc import Callable

import numpy as np

from prmkb.base.arrays import marks
from prmkb.inference import cost
from prmkb.inference.cost import TooWide, is_narrow
from prmkb.inference.elimination.ordering import best_order
from prmkb.inference.factorising.meshes import Mesh
from prmkb.inference.settings import Settings
from prmkb.inference.sparse.sparse_solver import SparseSolver
from prmkb.planning.compiled import Part

FEW_SITES, MANY_SITES = 4, 12
"""The sites in a bucket up to which gates come first, and past which they are not tried."""
FEW_LINKS, MANY_LINKS = 100, 1500
"""A mesh with so few links in each connected part is tried as gates, whatever its width. One with so many
in all fits no diagram."""
LEAST_SECONDS = 0.3

Planned = Part | TooWide


def cheapest_form(
    mesh: Mesh,
    settings: Settings,
    as_mesh: Callable[[], Planned | None],
    as_gates: Callable[[Settings, float], Planned],
) -> Planned:
    """Return the better plan. `as_gates` is given settings, and the most seconds that it may search."""
    is_forced = settings.strategy.forced == SparseSolver.name
    width, links = _width(mesh), len(mesh.head)
    is_small = width <= FEW_SITES or _most_connected_links(mesh) <= FEW_LINKS
    if is_small and not is_forced:
        quick = as_gates(settings.without("diagram"), math.inf if width <= FEW_SITES else cost.QUICK_SEARCH)
        if isinstance(quick, Part) and is_narrow(quick.program.cost):
            return quick
    found = as_mesh()
    if isinstance(found, Part):
        program = found.program
        has_rival = is_small or (width <= MANY_SITES and links <= MANY_LINKS)
        if (is_forced and not program.exact) or program.has_nine_digits or not has_rival:
            return found
        seconds = max(program.cost.seconds, LEAST_SECONDS) if program.exact else math.inf
        gates = as_gates(settings, seconds)
        return gates if isinstance(gates, Part) else found
    if found and width > MANY_SITES and links > MANY_LINKS:
        return found
    gates = as_gates(settings, math.inf)
    # The size of a dense table says nothing about what a large mesh would take.
    return found if found and isinstance(gates, TooWide) and not is_small else gates


def _sites(mesh: Mesh) -> int:
    return int(mesh.sites.max(initial=0)) + 1


def _most_connected_links(mesh: Mesh) -> int:
    part = mesh.ends.components(_sites(mesh))
    return int(np.bincount(part[mesh.head]).max(initial=0))


def _width(mesh: Mesh) -> float:
    """Return the most sites in a bucket, in an order that is quickly found."""
    count = _sites(mesh)
    order = best_order(np.full(count, 2), mesh.ends, marks(count), max_search=cost.QUICK_SEARCH)
    return math.log2(max(order.largest, 1))
