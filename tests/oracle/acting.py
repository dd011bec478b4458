"""Small influence diagrams, written out twice (before and after an action) and enumerated world by world.

A model maps each name to a `Node`, parents first. States are positions, and findings are likelihoods.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product

import numpy as np


@dataclass(frozen=True)
class Node:
    """`table` has an axis for each parent, and but for a utility a last one for the node's own state. That of
    a noisy-MAX is a list: rows for each parent, and then one row for the leak."""

    states: int
    parents: tuple = ()
    table: object = None
    kind: str = "table"


def coupled(old, new):
    """Return P(before, after) for a variable whose row goes from `old` to `new`."""
    surplus = [max(q - p, 0) for p, q in zip(old, new, strict=True)]
    pairs = {(y, y): min(p, q) for y, (p, q) in enumerate(zip(old, new, strict=True))}
    for y, z in product(range(len(old)), repeat=2):
        if old[y] > new[y] and surplus[z] > 0:
            pairs[y, z] = (old[y] - new[y]) * surplus[z] / sum(surplus)
    return pairs


def _pairs(node, old, new):
    if node.kind == "exists":
        return {(int(1 in old), int(1 in new)): 1.0}
    if node.kind == "table":
        return coupled(node.table[old].tolist(), node.table[new].tolist())
    pairs = {(0, 0): 1.0}
    for rows, y, z in zip(node.table, (*old, 0), (*new, 0), strict=True):
        draws, merged = coupled(rows[y], rows[z]), defaultdict(float)
        for ((a, b), p), ((c, d), q) in product(pairs.items(), draws.items()):
            merged[max(a, c), max(b, d)] += p * q
        pairs = merged
    return pairs


def worlds(model, given=None, do=None, then=None):
    """Return (state before, state after, weight) for each pair of worlds that is possible."""
    given, do, then, found = given or {}, do or {}, then or {}, [({}, {}, 1.0)]
    for name, node in model.items():
        if node.kind == "utility":
            continue
        grown, known = [], {}
        for before, after, weight in found:
            rows = tuple(before[p] for p in node.parents), tuple(after[p] for p in node.parents)
            if rows not in known:
                known[rows] = defaultdict(float)
                for (y, z), p in _pairs(node, *rows).items():
                    z = do.get(name, z)
                    p *= (given[name][y] if name in given else 1) * (then[name][z] if name in then else 1)
                    known[rows][y, z] += p
            grown += [
                (before | {name: y}, after | {name: z}, weight * p) for (y, z), p in known[rows].items() if p
            ]
        found = grown
    return found


def total(found):
    return math.fsum(weight for *_, weight in found)


def joint(found, names):
    """Return the weight of each joint state of some variables after the action."""
    weights = defaultdict(float)
    for _, after, weight in found:
        weights[tuple(after[name] for name in names)] += weight
    return weights


def value(found, goals):
    """Return the expected number of the (name, state) pairs that hold after the action."""
    return math.fsum(w * sum(after[n] == s for n, s in goals) for _, after, w in found) / total(found)


def expected_utility(model, found):
    utilities = [node for node in model.values() if node.kind == "utility"]
    each = (w * u.table[tuple(after[p] for p in u.parents)] for _, after, w in found for u in utilities)
    return math.fsum(each) / total(found)


def following(model, policies):
    """Replace decisions by tables. A policy is an array of states, with an axis for each parent."""
    return model | {
        name: replace(model[name], table=np.eye(model[name].states)[policy], kind="table")
        for name, policy in policies.items()
    }


def best_utility(model, given=None):
    """Try every joint policy. The worlds are listed once, with each decision free to take any state."""
    decisions = {name: node for name, node in model.items() if node.kind == "decision"}
    shapes = {name: tuple(model[p].states for p in node.parents) for name, node in decisions.items()}
    free = {
        name: replace(node, table=np.full((*shapes[name], node.states), 1.0), kind="table")
        for name, node in decisions.items()
    }
    found = worlds(model | free, given)
    weight = np.array([w for *_, w in found])
    utility = np.array([expected_utility(model, [world]) for world in found])
    agrees = []
    for name, node in decisions.items():
        row = [
            np.ravel_multi_index([after[p] for p in node.parents], shapes[name]) if node.parents else 0
            for _, after, _ in found
        ]
        policies = np.array(list(product(range(node.states), repeat=math.prod(shapes[name]))))
        agrees.append(policies[:, row] == [after[name] for _, after, _ in found])
    kept = (weight * np.prod(each, axis=0) for each in product(*agrees))
    return max(w @ utility / w.sum() for w in kept)


def random_model(rng, count=6, zeros=False):
    model = {}
    for k in range(count):
        parents = tuple(rng.permutation(list(model))[: rng.integers(k > 1, 3)].tolist())
        states, kind = int(rng.choice([2, 2, 3])), rng.choice(["table", "table", "table", "noisy", "exists"])
        sizes = [model[parent].states for parent in parents]

        def rows(*shape, states=states):
            weights = rng.random((*shape, states)) + 0.1
            weights[..., 1:] *= rng.random((*shape, states - 1)) > 0.25 * zeros
            return weights / weights.sum(axis=-1, keepdims=True)

        if kind == "exists" and set(sizes) == {2}:
            model[f"v{k}"] = Node(2, parents, kind="exists")
        elif kind == "noisy" and parents:
            model[f"v{k}"] = Node(states, parents, [rows(size) for size in (*sizes, 1)], "noisy")
        else:
            model[f"v{k}"] = Node(states, parents, rows(*sizes))
    return model


def random_diagram(rng, remembers):
    """Return two-state nodes, of which some are decisions that know little, or that remember everything."""
    model, known = {}, ()
    for k, kind in enumerate(
        ["table", "table", "decision", "table", "decision", "table", "decision"][: 7 - 2 * remembers]
    ):
        parents = tuple(
            rng.permutation(list(model))[: rng.integers(k > 0, 3 - (kind == "decision"))].tolist()
        )
        if kind == "decision":
            parents = tuple(dict.fromkeys(known + parents))
            model[f"v{k}"], known = Node(2, parents, kind=kind), (*parents, f"v{k}") * remembers
        else:
            model[f"v{k}"] = Node(2, parents, rng.dirichlet([1, 1], (2,) * len(parents)))
    names = list(model)
    for k in range(3):
        parents = tuple(rng.permutation(names)[:3].tolist())
        model[f"u{k}"] = Node(1, parents, rng.normal(0, 100, (2, 2, 2)).round(1), "utility")
    return model


def class_text(name, model):
    """Write a model as a class, whose states are `s0`, `s1` and so on, of the types `of2` and `of3`."""

    def raw(table):
        return f"{{ [{', '.join(map(repr, np.moveaxis(table, -1, 0).ravel().tolist()))}] }}"

    lines = []
    for own, node in model.items():
        head, reads = f"of{node.states} {own}", f" dependson {', '.join(node.parents)}" * bool(node.parents)
        if node.kind == "noisy":
            effects = ", ".join(f"{p} {raw(rows)}" for p, rows in zip(node.parents, node.table, strict=False))
            lines.append(f"{head} = noisy_max([{effects}], {node.table[-1][0].tolist()})")
        elif node.kind == "exists":
            lines.append(f"{head} = exists([{', '.join(node.parents)}], s1)")
        elif node.kind == "utility":
            lines.append(f"utility {own}{reads} {raw(node.table[..., None])}")
        else:
            lines.append(
                f"decision {head}{reads}" if node.kind == "decision" else f"{head}{reads} {raw(node.table)}"
            )
    return f"class {name} {{\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


TYPES = "type of2 labels(s0, s1);\ntype of3 labels(s0, s1, s2);\n"
