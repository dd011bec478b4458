"""Random Datalog programs over the nodes and edges of a mesh, in the form of `oracle/datalog.py`."""

import random
import re
from collections import Counter

from tests.oracle.datalog import OPERATORS

STATES = ("good", "worn", "dead")
NODES, EDGES = ("n0", "n1", "n2"), ("e0", "e1", "e2", "e3")
LEVELS = ({"p": 2, "q": 1, "Node.lit": 1}, {"r": 2, "s": 1, "Node.odd": 1})
"""The heads of each stratum, with their arities."""
SPREADS = [
    (("Node.lit", ["X"]), [("Node.state", ["X", "dead"])]),
    *(
        (
            ("Node.lit", ["Y"]),
            [("Node.lit", ["X"]), (near, ["E", "X"]), (far, ["E", "Y"]), ("Edge.up", ["E"])],
        )
        for near, far in [("Edge.a", "Edge.b"), ("Edge.b", "Edge.a")]
    ),
]
"""Rules that put `lit` on a cycle."""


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
    if rng.random() < 0.5:
        strata[0] = [rule for rule in strata[0] if rule[0][0] != "Node.lit" or rng.random() < 0.3] + SPREADS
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


def random_goal(rng):
    """Return the variables and the conditions of a goal."""
    if rng.random() < 0.4:
        return ["X"], [(rng.choice(["p", "r"]), rng.sample(["X", rng.choice(NODES)], 2))]
    body, bound = random_body(rng, LEVELS[0] | LEVELS[1], LEVELS[0])
    return bound, [*body, ("=", bound[0], rng.choice(NODES))] if rng.random() < 0.5 else body


def rule_text(head, body):
    """A variable that occurs once is written with `_`."""
    text = f"{text_of(head)} :- {', '.join(map(text_of, body))}.\n"
    uses = Counter(re.findall(r"\b[A-Z]\b", text))
    return re.sub(r"\b[A-Z]\b", lambda found: found[0] if uses[found[0]] > 1 else f"_{found[0]}", text)


def goal_text(variables, body):
    return f"{rule_text(('shown', variables), body)}?- {text_of(('shown', variables))}."


def program_text(strata):
    rules = [rule_text(head, body) for rules in strata for head, body in rules]
    random.Random(0).shuffle(rules)
    return "".join(rules)
