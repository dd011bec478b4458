"""Rules with probabilities: programs and learning beside ProbLog, a large table beside SQL, and repeated
goals."""

import random
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd

import prmkb
from benchmarks.harness import BenchmarkError, Cost, OutOfTime, check_same, in_fresh_process, timed
from benchmarks.report import Rows, at_least, at_most, peak, ratio, spent
from benchmarks.setting import Setting

PROBLOG_SECONDS = 30
WEATHER = """0.5::weather(sun,0); 0.5::weather(rain,0).
0.6::weather(sun,T); 0.4::weather(rain,T) :- T > 0, U is T - 1, weather(sun,U).
0.2::weather(sun,T); 0.8::weather(rain,T) :- T > 0, U is T - 1, weather(rain,U).
"""
SMOKERS = """0.3::stress(X) :- person(X).
0.2::influences(X,Y) :- friend(Y,X).
smokes(X) :- stress(X).
smokes(X) :- friend(X,Y), influences(Y,X), smokes(Y).
0.4::asthma(X) :- smokes(X).
evidence(asthma(0)).
query(smokes(_)).
"""
PATHS = "path(X,Y) :- edge(X,Y).\npath(X,Y) :- edge(X,Z), path(Z,Y).\n"
ALARM = """{}::burglary. {}::earthquake.
{}::alarm :- burglary. {}::alarm :- earthquake.
{}::calls(X) :- person(X), alarm.
"""
ALARM_CHANCES, NEIGHBOURS = (0.3, 0.2, 0.9, 0.5, 0.7), 5
ORDERS = """P::customer(C) :- customers(C, P).
P::placed(C, O) :- orders(C, O, P).
P::late(C, O, I) :- items(C, O, I, P).
?- customer(C), placed(C, _O), late(C, _O, _I).
"""
ORDERS_BY_HAND = """
WITH late AS (SELECT c, o, 1 - product(1 - p) AS p FROM '{items}' GROUP BY ALL),
placed AS (SELECT c, 1 - product(1 - o.p * late.p) AS p
    FROM '{orders}' AS o JOIN late USING (c, o) GROUP BY c)
SELECT c AS "C", c.p * placed.p AS probability FROM '{customers}' AS c JOIN placed USING (c)"""
RACK_MATES = "?- Server.rack({}, _R), count(S : Server.rack(S, _R), Server.state(S, down)) >= 3."


def weather(days: int) -> str:
    return f"{WEATHER}query(weather(sun,{days})).\n"


def smokers(friendships: int) -> str:
    """Each person in turn becomes a friend of two earlier ones, who are among the last four."""
    rng = random.Random(0)
    pairs = [
        (a, b) for a in range(1, friendships + 1) for b in rng.sample(range(max(a - 4, 0), a), min(a, 2))
    ]
    pairs = pairs[:friendships]
    facts = [f"person({k})." for k in range(pairs[-1][0] + 1)]
    facts += [f"friend({a},{b}). friend({b},{a})." for a, b in pairs]
    return SMOKERS + "\n".join(facts)


def paths(edges: int) -> str:
    """From corner to corner of a grid of seven by seven. Its first 84 edges lead right or down, and the
    others diagonally."""
    rng, side = random.Random(0), 7
    right = [(node, node + 1) for node in range(side * side) if node % side < side - 1]
    down = [(node, node + side) for node in range(side * (side - 1))]
    diagonal = [(start, end + 1) for start, end in down if start % side < side - 1]
    facts = [f"0.{rng.randint(3, 9)}::edge({start},{end})." for start, end in right + down + diagonal]
    return PATHS + "\n".join(facts[:edges]) + f"\nquery(path(0,{side * side - 1})).\n"


def small_rules(rules: int) -> str:
    """Each rule has a fact of its own, and reads or negates one or two of the last six predicates."""
    rng, lines, head = random.Random(0), ["0.5::p0."], 0
    for k in range(rules):
        if k % 4 != 3:  # so every third predicate has two rules
            head += 1
        earlier = [rng.randrange(max(head - 6, 0), head) for _ in range(rng.randint(1, 2))]
        body = [f"\\+p{each}" if rng.random() < 0.3 else f"p{each}" for each in earlier]
        lines += [f"0.{rng.randint(1, 9)}::f{k}.", f"p{head} :- f{k}, {', '.join(body)}."]
    return "\n".join([*lines, *(f"query(p{head - k})." for k in range(5))]) + "\n"


class Family(NamedTuple):
    """Programs of any size, with the size at which a search starts, and its step."""

    program: Callable[[int], str]
    unit: str
    start: int
    step: int
    """With 0, the size is fixed."""


FAMILIES = {
    "smokers": Family(smokers, "friendships", start=21, step=1),
    "paths": Family(paths, "edges", start=94, step=1),
    "weather": Family(weather, "days", start=750, step=50),
    "small rules": Family(small_rules, "rules", start=300, step=0),
}


class Finished(NamedTuple):
    size: int
    path: Path
    cost: Cost
    answers: dict[str, float]


def by_problog(path: Path) -> tuple[Cost, dict[str, float]]:
    from problog import get_evaluatable
    from problog.program import PrologFile

    signal.alarm(PROBLOG_SECONDS)
    cost, found = timed(lambda: get_evaluatable("sdd").create_from(PrologFile(str(path))).evaluate())
    return cost, {str(atom): chance for atom, chance in found.items()}


def by_us(path: Path) -> tuple[Cost, dict[str, float]]:
    def answer() -> dict[str, float]:
        result = prmkb.open(path).query()
        return {name: result[name]["true"] for name in result}

    return timed(answer)


def largest_finished(family: Family, folder: Path) -> Finished:
    """Step up or down to the largest size that ProbLog finishes. One that takes most of its time will do."""

    def attempt(size: int) -> Finished | None:
        (path := folder / f"{family.program.__name__}-{size}.pl").write_text(family.program(size))
        try:
            return Finished(size, path, *in_fresh_process(partial(by_problog, path)))
        except OutOfTime:
            return None

    size = family.start
    while not (finished := attempt(size)):
        if not family.step:
            raise BenchmarkError(f"ProbLog did not finish {size} {family.unit}")
        size -= family.step
    if size == family.start and family.step:
        while finished.cost.seconds < 0.7 * PROBLOG_SECONDS and (
            larger := attempt(finished.size + family.step)
        ):
            finished = larger
    return finished


def problog_programs(setting: Setting) -> Rows:
    """Programs from file to answers, most at the largest size that ProbLog finishes in 30 seconds"""
    gains = {}
    for name, family in FAMILIES.items():
        size, path, peer, theirs = largest_finished(family, setting.scratch)
        cost, ours = in_fresh_process(partial(by_us, path))
        check_same(np.array([ours[atom] for atom in theirs]), np.array(list(theirs.values())))
        if family.step:
            gains[name] = peer.seconds / cost.seconds
        yield {
            "program": name,
            "size": f"{size:,} {family.unit}",
            "prmkb": spent(cost),
            "ProbLog": spent(peer),
        }
    yield "Targets"
    for name, gain in gains.items():
        yield at_least(f"{name}: ProbLog's time over ours", gain, 20)


def order_tables(folder: Path, customers: int) -> dict[str, Path]:
    """Write ten facts for each customer: one of its own, three orders, and two items for each of those."""
    rng, tables = np.random.default_rng(0), {}
    for name, each, keys in (("customers", 1, "c"), ("orders", 3, "co"), ("items", 6, "coi")):
        row = np.arange(customers * each)
        columns = {"c": row // each, "o": row * 3 // each, "i": row}
        tables[name] = folder / f"{name}-{customers}.parquet"
        frame = pd.DataFrame(
            {key: columns[key] for key in keys} | {"p": rng.integers(1, 1000, len(row)) / 1000}
        )
        duckdb.from_df(frame).write_parquet(str(tables[name]))
    return tables


def _by_customer(answer: Callable[[], dict[str, np.ndarray]]) -> tuple[Cost, np.ndarray]:
    cost, columns = timed(answer)
    return cost, columns["probability"][np.argsort(columns["C"].astype(int))]


def orders_by_rules(tables: dict[str, Path]) -> tuple[Cost, np.ndarray]:
    kb = prmkb.open()
    kb.ask("0.5::ready. ?- ready.")
    return _by_customer(lambda: kb.ask(ORDERS, tables=tables).to_numpy())


def orders_by_hand(tables: dict[str, Path]) -> tuple[Cost, np.ndarray]:
    return _by_customer(lambda: duckdb.execute(ORDERS_BY_HAND.format(**tables)).fetchnumpy())


def uncertain_table(setting: Setting) -> Rows:
    """A hierarchical goal with two joins over uncertain facts in Parquet, beside the same by hand in SQL"""
    costs = []
    for customers in (25_000, 100_000):
        tables = order_tables(setting.scratch, customers)
        cost, ours = in_fresh_process(partial(orders_by_rules, tables))
        by_hand, theirs = in_fresh_process(partial(orders_by_hand, tables))
        check_same(ours, theirs)
        costs.append(cost)
        yield {
            "facts": f"{10 * customers:,}",
            "rules": spent(cost),
            "SQL": spent(by_hand),
            "ratio": ratio(cost, by_hand),
        }
    yield "Targets"
    yield at_most("Rules over SQL, at a million facts", cost.seconds / by_hand.seconds, 5)
    yield at_most("Time for four times the facts", costs[1].seconds / costs[0].seconds, 4.5)
    yield at_most("Peak memory", peak(cost) / 1e6, 2000, " MB")


def interpretations(count: int) -> pd.DataFrame:
    """Draw worlds of the alarm, and hide four cells in ten."""
    rng, (burgled, shaken, by_burglary, by_quake, hears) = np.random.default_rng(0), ALARM_CHANCES

    def draw(chance: float) -> np.ndarray:
        return rng.random(count) < chance

    world = {"burglary": draw(burgled), "earthquake": draw(shaken)}
    world["alarm"] = (world["burglary"] & draw(by_burglary)) | (world["earthquake"] & draw(by_quake))
    world |= {f"calls({k})": world["alarm"] & draw(hears) for k in range(NEIGHBOURS)}
    return pd.DataFrame(
        {name: pd.Series(cells, dtype="boolean").mask(draw(0.4)) for name, cells in world.items()}
    )


def alarm(chances: list[object]) -> str:
    return ALARM.format(*chances) + " ".join(f"person({k})." for k in range(NEIGHBOURS))


def learned_by_problog(cases: pd.DataFrame) -> tuple[Cost, list[float]]:
    from problog.learning import lfi
    from problog.logic import Term
    from problog.program import PrologString

    atoms = [Term.from_string(name) for name in cases.columns]
    rows = cases.astype(object).itertuples(index=False)
    examples = [
        [(atom, bool(cell)) for atom, cell in zip(atoms, row, strict=True) if cell is not pd.NA]
        for row in rows
    ]
    program = PrologString(alarm(["t(0.5)"] * len(ALARM_CHANCES)))
    cost, (_, weights, *_) = timed(lambda: lfi.run_lfi(program, [*filter(None, examples)], min_improv=1e-3))
    return cost, list(map(float, weights))


def learned_by_us(path: Path, cases: pd.DataFrame) -> tuple[Cost, float]:
    cost, fitted = timed(lambda: prmkb.open(path).fit(cases, prior=0))
    assert fitted.log_likelihood is not None
    return cost, fitted.log_likelihood


def learning_rules(setting: Setting) -> Rows:
    """Learning the probabilities of rules from 10,000 partial interpretations, beside ProbLog"""
    cases, path = interpretations(10_000), setting.scratch / "alarm.pl"
    path.write_text(alarm(["t(_)"] * len(ALARM_CHANCES)))
    cost, ours = in_fresh_process(partial(learned_by_us, path, cases))
    peer, weights = in_fresh_process(partial(learned_by_problog, cases))
    path.write_text(alarm([*weights]))
    theirs = prmkb.open(path).batch(cases, "alarm", impute=True).to_numpy()["log_evidence"].sum()
    if ours < theirs - 1e-5 * abs(theirs):
        raise BenchmarkError(f"our log-likelihood is {ours}, and ProbLog's is {theirs}")
    yield {"tool": "prmkb", "time": spent(cost), "log-likelihood": f"{ours:.2f}"}
    yield {"tool": "ProbLog", "time": spent(peer), "log-likelihood": f"{theirs:.2f}"}
    yield "Targets"
    yield at_least("ProbLog's time over ours", peer.seconds / cost.seconds, 50)


def repeated_goals(setting: Setting) -> Rows:
    """One goal on 1,000 servers, asked again with other findings, or with other constants"""
    kb, calls = prmkb.open(setting.workload("datacenter", 1000)), 500
    turns: dict[str, Callable[[int], object]] = {
        "findings": lambda k: list(
            kb.ask(RACK_MATES.format(7), given={f"Server[{k % 20}].ping": k % 3 == 0})
        ),
        "constants": lambda k: list(kb.ask(RACK_MATES.format(k))),
    }
    for name, turn in turns.items():
        list(map(turn, range(calls, calls + 10)))  # these import, and ground the goal
        cost, _ = timed(partial(list, map(turn, range(calls))))
        yield {"With other": name, "Calls a second": f"{calls / cost.seconds:,.0f}"}
