"""Plans that are kept between calls, under a fingerprint of all that the planner reads.

So a plan is found again whatever made its network: stored components, an action, a task's own variables,
or a window of time steps.
"""

from collections.abc import Hashable
from dataclasses import fields
from hashlib import sha256
from threading import Lock
from typing import Any

import numpy as np

from prmkb.base.arrays import distinct
from prmkb.graph.factors import Scopes
from prmkb.inference.subproblem import Compiled, Subproblem
from prmkb.planning.planner import compile_query
from prmkb.store.snapshot import Snapshot


class PlanCache:
    def __init__(self, snapshot: Snapshot) -> None:
        self._cache, self._catalog = snapshot.cache, snapshot.catalog
        self._lock = Lock()

    def compile(self, subproblem: Subproblem) -> Compiled:
        """Plan a subproblem, unless an earlier call has.

        An approximation is not kept, since its runs use up its random numbers.
        """
        network = subproblem.network
        if len(network) > subproblem.settings.budget.chunk_variables // 2:
            return compile_query(subproblem)
        key = ("plan", self._catalog.digest, *_fingerprint(subproblem))
        with self._lock:
            compiled = self._cache.get(key)
        if compiled is None:
            compiled = compile_query(subproblem)
            if not compiled.refusal and all(part.program.exact for part in compiled.parts):
                with self._lock:
                    self._cache.put(key, compiled, compiled.nbytes, distinct(network.variables.component))
        return compiled


def _fingerprint(subproblem: Subproblem) -> list[Hashable]:
    """Return values that are equal for two subproblems of one model only if their plans are."""
    network, definitions = subproblem.network, subproblem.network.definitions
    parts: list[Any] = [network.sizes, network.undirected, network.table]
    for columns in (network.variables, network.arcs, network.tables, network.findings):
        parts += [getattr(columns, column.name) for column in fields(columns)]
    for option in fields(subproblem):
        value = getattr(subproblem, option.name)
        if isinstance(value, Scopes):
            parts += [value.bounds, value.variable]
        elif value is not network:
            parts.append(value)
    # Gates and functions that a call adds are not in the model.
    added = network.tables.definition[network.tables.definition >= definitions.first_gate]
    parts += [definitions.functions.get(number) for number in added.tolist()]

    digest, values = sha256(), list[Hashable]()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
            values.append(part.nbytes)
        else:
            values.append(part)
    return [digest.digest(), *values]
