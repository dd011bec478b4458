"""Random programs with probabilities, which need no model. `oracle/choices.py` says what they mean."""

import random
from itertools import product

from tests.generator.programs import text_of
from tests.oracle.choices import Clause

PEOPLE = ("a", "b", "c")
LEVELS = ({"p": 2, "q": 1, "u": 1}, {"r": 1, "s": 0})
"""The heads of each stratum, with their arities."""
MAX_WORLDS = 20_000
FACTS = {"who": [(each,) for each in PEOPLE], "knows": [("a", "b"), ("b", "c"), ("c", "a"), ("b", "a")]}


def random_program(seed, counts=False):
    """Return strata of clauses. With `counts`, some have a count that may be recursive."""
    rng = random.Random(seed)
    while True:
        links = rng.choices(FACTS["knows"], k=3)
        strata = [[Clause([(_chance(rng), ("link", list(each)))], [[]]) for each in links]]
        readable = {"link": 2}
        for heads in LEVELS:
            lower = dict(readable)
            readable |= heads
            strata.append(
                [
                    _random_clause(rng, name, heads, readable if k else lower, lower, counts)
                    for name in heads
                    for k in range(rng.randint(1, 2))
                ]
            )
        worlds = 1
        for clause in (each for clauses in strata for each in clauses if each.is_random):
            worlds *= (len(clause.heads) + 1) ** len(clause.bindings(PEOPLE, FACTS))
        if worlds <= MAX_WORLDS:
            return strata


def _chance(rng, most=0.9):
    return round(rng.uniform(0.05, most), 2)


def _random_clause(rng, name, heads, readable, lower, counts):
    start = rng.choice([("who", ["X"]), ("knows", ["X", "Y"]), ("knows", ["X", "a"]), ("knows", ["b", "X"])])
    variables = [term for term in start[1] if term.isupper()]

    def atom(names):
        chosen = rng.choice(list(names))
        return chosen, [rng.choice(variables if rng.random() < 0.8 else PEOPLE) for _ in range(names[chosen])]

    def conditions():
        kind, body = rng.random(), [atom(readable) for _ in range(rng.randint(1, 2))]
        if kind < 0.25:
            body[-1] = ("not", atom(lower))
        elif kind < 0.35:
            body.append(("!=", "X", rng.choice([*variables[1:], *PEOPLE])))
        elif kind < 0.7 and counts:
            counted = rng.choice([each for each, arity in readable.items() if arity])
            body[-1] = ("count", "C", [(counted, ["X", "C"][-readable[counted] :])], ">=", rng.choice("122"))
        return body

    bodies = [[start, *conditions()] for _ in range(rng.choice([1, 1, 2]))]
    kind, head = rng.random(), atom({name: heads[name]})
    if kind < 0.6:
        return Clause([(None, head)], bodies)
    if kind < 0.85:
        return Clause([(_chance(rng), head)], bodies)
    return Clause([(_chance(rng, 0.5), head), (_chance(rng, 0.5), atom(heads))], bodies)


def all_atoms():
    arities = {"link": 2} | LEVELS[0] | LEVELS[1]
    return [(name, *row) for name, arity in arities.items() for row in product(PEOPLE, repeat=arity)]


def atom_name(atom):
    name, *row = atom
    return f"{name}({','.join(row)})" if row else name


def program_text(strata):
    """ProbLog reads it too, if it has no counts. Every variable starts with `_`, since it may occur once."""
    lines = [f"{atom_name((name, *row))}." for name, rows in FACTS.items() for row in rows]
    for clause in (each for clauses in strata for each in clauses):
        heads = "; ".join(
            f"{f'{chance}::' if chance else ''}{text_of(atom)}" for chance, atom in clause.heads
        )
        start, rests = clause.bodies[0][:1], [", ".join(map(text_of, body[1:])) for body in clause.bodies]
        lines.append(f"{heads} :- {text_of(start[0])}, ({' ; '.join(rests)})." if start else f"{heads}.")
    text = "\n".join(lines).replace("()", "").replace("not ", "\\+ ").replace("!=", "\\=")
    return text.replace("X", "_X").replace("Y", "_Y") + "\n"
