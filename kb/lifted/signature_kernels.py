"""The compiled loop that cuts units into subnetworks, and writes down the signature of each."""

import numpy as np
from cython import nogil
from cython.cimports.buffers import BoolView, Int, IntView
from cython.cimports.prmkb.base.graph_kernels import find_root

from prmkb.base.array_types import Bools, Ints
from prmkb.graph.factors import Scopes


def cut(
    factors: Scopes, kinds: IntView, units: Scopes, degree: IntView
) -> tuple[Scopes, Ints, Scopes, Bools, Scopes]:
    """A variable is inner if a unit's factors mention it `degree` times, which are all there are.

    Return the factors of each subnetwork, its unit, its variables, which of those are inner, and its
    signature: for each factor -1 - its kind, and then 2 · local number + is inner, for each of its variables.
    """
    bounds: IntView = factors.bounds
    variable: IntView = factors.variable
    unit_bounds: IntView = units.bounds
    factor: IntView = units.variable
    rows, mentions = len(factor), int(factors.lengths[units.variable].sum())
    members: IntView = np.empty(rows, np.int64)
    member_bounds: IntView = np.zeros(rows + 1, np.int64)
    unit_of: IntView = np.empty(rows, np.int64)
    variables: IntView = np.empty(mentions, np.int64)
    variable_bounds: IntView = np.zeros(rows + 1, np.int64)
    inner: BoolView = np.empty(mentions, bool)
    signature: IntView = np.empty(rows + mentions, np.int64)
    signature_bounds: IntView = np.zeros(rows + 1, np.int64)
    seen: IntView = np.zeros(len(degree), np.int64)
    first_row: IntView = np.full(len(degree), -1)
    local: IntView = np.full(len(degree), -1)
    leader: IntView = np.arange(rows)  # a union-find over the rows, towards the first of a subnetwork
    following: IntView = np.full(rows, -1)
    has_inner: BoolView = np.zeros(rows, bool)
    count: Int = 0
    with nogil:
        for unit in range(len(unit_bounds) - 1):
            first, end = unit_bounds[unit], unit_bounds[unit + 1]
            for row in range(first, end):
                for i in range(bounds[factor[row]], bounds[factor[row] + 1]):
                    v = variable[i]
                    if first_row[v] < first:
                        first_row[v], seen[v] = row, 0
                    seen[v] += 1
            for row in range(first, end):
                for i in range(bounds[factor[row]], bounds[factor[row] + 1]):
                    if seen[variable[i]] == degree[variable[i]]:
                        has_inner[row] = True
                        one, other = find_root(leader, row), find_root(leader, first_row[variable[i]])
                        leader[max(one, other)] = min(one, other)
            for row in range(first, end):
                leader[row] = leader[leader[row]]
            for row in range(end - 1, first - 1, -1):
                if leader[row] != row:
                    following[row], following[leader[row]] = following[leader[row]], row
            for start in range(first, end):
                if leader[start] != start or not has_inner[start]:
                    continue
                row, m, n, s = start, member_bounds[count], variable_bounds[count], signature_bounds[count]
                while row >= 0:
                    members[m], signature[s] = factor[row], -1 - kinds[factor[row]]
                    m, s = m + 1, s + 1
                    for i in range(bounds[factor[row]], bounds[factor[row] + 1]):
                        v = variable[i]
                        if local[v] < variable_bounds[count]:
                            local[v], variables[n], inner[n] = n, v, seen[v] == degree[v]
                            n += 1
                        signature[s] = 2 * (local[v] - variable_bounds[count]) + inner[local[v]]
                        s += 1
                    row = following[row]
                unit_of[count] = unit
                count += 1
                member_bounds[count], variable_bounds[count], signature_bounds[count] = m, n, s
    return (
        _ragged(member_bounds[: count + 1], members),
        np.asarray(unit_of)[:count],
        _ragged(variable_bounds[: count + 1], variables),
        np.asarray(inner)[: variable_bounds[count]],
        _ragged(signature_bounds[: count + 1], signature),
    )


def _ragged(bounds: IntView, items: IntView) -> Scopes:
    return Scopes(np.asarray(bounds), np.asarray(items)[: bounds[len(bounds) - 1]])
