"""Random Datalog programs over a small uncertain graph, and their least model in every world.

A relation maps each tuple to a vector of truth values, one for each world. An atom is (name, terms), where a
term in capitals is a variable. Other conditions are ("not", atom), ("count", variable, body, operator,
number) and (operator, term, term).
"""

import operator
import random
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import numpy as np

MODEL = """
type condition labels(good, worn, dead);
class Sky { boolean storm { [0.7, 0.3] }; }
class Node {
  condition state { [0.5, 0.3, 0.2] };
  boolean lit;
  boolean odd;
  boolean alarm dependson lit { [0.1, 0.9, 0.9, 0.1] };
}
class Edge { Sky sky; Node a; Node b; boolean up dependson sky.storm { [0.1, 0.6, 0.9, 0.4] }; }
"""
STATES = {"good": 0.5, "worn": 0.3, "dead": 0.2}
NODES, EDGES = ("n0", "n1", "n2"), ("e0", "e1", "e2", "e3")
OPERATORS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
OPERATORS |= {">": operator.gt, ">=": operator.ge}
LEVELS = ({"p": 2, "q": 1, "Node.lit": 1}, {"r": 2, "s": 1, "Node.odd": 1})
"""The heads of each stratum, with their arities."""


@dataclass
class Graph:
    ends: dict
    size: dict

    @staticmethod
    def random(rng):
        return Graph(
            {e: (rng.choice(NODES), rng.choice(NODES)) for e in EDGES}, {n: rng.randint(1, 3) for n in NODES}
        )

    def tables(self):
        edges = " ".join(f"{e},sky,{a},{b}" for e, (a, b) in self.ends.items())
        nodes = " ".join(f"{n},{size}" for n, size in self.size.items())
        return {"Sky": "id sky", "Node": f"id,size {nodes}", "Edge": f"id,sky,a,b {edges}"}


class Worlds:
    def __init__(self, graph, strata, forced=()):
        """`forced` maps (attribute, node) to the truth value that replaces its rules."""
        rows = np.array(
            list(product(range(2), *[range(2)] * len(graph.ends), *[range(3)] * len(graph.size)))
        ).T
        storm, up, state = rows[0], rows[1 : 1 + len(graph.ends)], rows[1 + len(graph.ends) :]
        works = np.where(storm, 0.4, 0.9)
        self.weights = np.where(storm, 0.3, 0.7) * np.where(up, works, 1 - works).prod(axis=0)
        self.weights = self.weights * np.array(list(STATES.values()))[state].prod(axis=0)
        self.always = always = np.ones(len(storm), bool)
        self.relations = relations = defaultdict(dict)
        for (edge, (a, b)), holds in zip(graph.ends.items(), up, strict=True):
            relations["Edge.a"][edge, a] = relations["Edge.b"][edge, b] = always
            relations["Edge.up"][edge,] = holds == 1
        for (node, size), states in zip(graph.size.items(), state, strict=True):
            relations["Node"][node,] = relations["Node.size"][node, str(size)] = always
            relations["Node.state"] |= {(node, label): states == k for k, label in enumerate(STATES)}
        forced = dict(forced)
        for (name, node), value in forced.items():
            relations[name][node,] = always & value
        for rules in strata:
            while self._apply(rules, forced):
                pass

    def _apply(self, rules, forced):
        changed = False
        for (name, terms), body in rules:
            for binding, holds in list(self.matches(body)):
                row = tuple(binding.get(term, term) for term in terms)
                before = self.relations[name].get(row, ~self.always)
                if (name, *row) not in forced and (holds & ~before).any():
                    self.relations[name][row], changed = before | holds, True
        return changed

    def matches(self, body, binding=(), holds=True):
        """Conditions are taken in order, so atoms come first."""
        binding, holds = dict(binding), self.always & holds
        if not body:
            yield binding, holds
            return
        (kind, *parts), rest = body[0], body[1:]
        if kind == "not":
            found = [each for _, each in self.matches(parts, binding)]
            yield from self.matches(rest, binding, holds & ~np.any([~self.always, *found], axis=0))
        elif kind == "count":
            counted, inner, sign, number = parts
            rows = self.answers([counted], inner, {k: v for k, v in binding.items() if k != counted})
            total = sum(rows.values(), 0 * self.always)
            yield from self.matches(
                rest, binding, holds & OPERATORS[sign](total, int(binding.get(number, number)))
            )
        elif kind in OPERATORS:
            if OPERATORS[kind](*(binding.get(term, term) for term in parts)):
                yield from self.matches(rest, binding, holds)
        else:
            for row, also in list(self.relations[kind].items()):
                more = dict(binding)
                pairs = [(term, cell) for term, cell in zip(parts[0], row, strict=True) if term != "_"]
                if all(
                    (more.setdefault(term, cell) if term.isupper() else term) == cell for term, cell in pairs
                ):
                    yield from self.matches(rest, more, holds & also)

    def answers(self, variables, body, binding=()):
        rows = defaultdict(lambda: ~self.always)
        for found, holds in self.matches(body, binding):
            rows[tuple(found[name] for name in variables)] |= holds
        return rows

    def holds(self, name, *row):
        return self.relations[name].get(row, ~self.always)

    def chance(self, holds, likelihood=1.0):
        weights = self.weights * likelihood
        return float(weights[holds].sum() / weights.sum())


def random_strata(rng):
    """Every head gets a rule without recursion, and some with any."""
    strata = []
    for level, heads in enumerate(LEVELS):
        lower = LEVELS[0] if level else {}
        strata.append(
            [
                random_rule(rng, name, arity, lower | heads if k else lower, lower)
                for name, arity in heads.items()
                for k in range(rng.randint(2, 3))
            ]
        )
    return strata


def random_rule(rng, name, arity, readable, lower):
    body, bound = random_body(rng, readable, lower)
    terms = [rng.choice(bound) if rng.random() < 0.95 else rng.choice(NODES) for _ in range(arity)]
    return (name, terms), [*body]


def random_body(rng, readable, lower):
    """Return conditions, and the variables over nodes that they bind."""
    body, bound = [], []
    for k in range(rng.randint(1, 3)):
        if readable and rng.random() < 0.6:
            body.append(random_atom(rng, readable, "XYZ"))
        elif rng.random() < 0.7:
            edge = "EFG"[k]
            body += [("Edge.a", [edge, rng.choice("XY")]), ("Edge.b", [edge, rng.choice("YZ")])]
            body += [("Edge.up", [edge])] * (rng.random() < 0.8)
        else:
            body.append(("Node.state", [rng.choice("XY"), rng.choice([*STATES, "V"])]))
    bound = sorted({term for _, terms in body for term in terms if term in "XYZ"})
    if not bound:
        body, bound = [*body, ("Node", ["X"])], ["X"]
    one, kind = rng.choice(bound), rng.random()
    if kind < 0.15:
        body.append((rng.choice(["=", "!="]), one, rng.choice([*bound, "n1"])))
    elif kind < 0.25:
        body += [("Node.size", [one, "N"]), (rng.choice(list(OPERATORS)), "N", "2")]
    elif kind < 0.35:
        body.append(("not", rng.choice([("Node.state", [one, "dead"]), ("Edge.a", ["_", one])])))
    elif kind < 0.55 and lower:
        body.append(("not", random_atom(rng, lower, [*bound, "_"])))
    elif 0.55 < kind < 0.75:
        inner = [("Edge.b", ["C", one]), ("Edge.up", ["C"])]
        if lower and rng.random() < 0.6:
            inner = rng.choice(
                [[("p", [one, "C"])], [("Node", ["C"]), ("not", ("q", ["C"])), ("!=", "C", one)]]
            )
        body += [
            ("Node.size", [one, "N"]),
            ("count", "C", inner, rng.choice(list(OPERATORS)), rng.choice("012N")),
        ]
    return body, bound


def random_atom(rng, readable, variables):
    name = rng.choice(list(readable))
    return name, [
        rng.choice(variables) if rng.random() < 0.93 else rng.choice(NODES) for _ in range(readable[name])
    ]


def text_of(condition):
    kind, *parts = condition
    if kind == "not":
        return f"not {text_of(parts[0])}"
    if kind == "count":
        return f"count({parts[0]} : {', '.join(map(text_of, parts[1]))}) {parts[2]} {parts[3]}"
    return f" {kind} ".join(parts) if kind in OPERATORS else f"{kind}({', '.join(parts[0])})"


def program_text(strata):
    rules = [
        f"{text_of(head)} :- {', '.join(map(text_of, body))}.\n" for rules in strata for head, body in rules
    ]
    random.Random(0).shuffle(rules)
    return re.sub(r"\b([A-Z])\b", r"_\1", "".join(rules))  # a variable may occur once only if it starts so
