"""Populations whose members influence each other: factors on pairs, and contagion over time."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.special import logsumexp
from scipy.stats import binom

import prmkb
from benchmarks import ours, peer, workloads
from benchmarks.harness import Answers, check_same
from benchmarks.report import Rows, at_least, at_most, peak, spent
from benchmarks.setting import Setting
from benchmarks.workloads import Workload, ids

PERSON = """class Person {{ {town} param real rate default 0.3; boolean smokes {{ ["1 - rate", "rate"] }};
  boolean coughs dependson smokes {{ false: 0.875, 0.125; true: 0.375, 0.625; }}; }}
"""
PEERS = """class Town {{ Person[] people inverse town;
  factor peers on people.smokes, people.smokes {{ [{w}, {w}, {w}, 1] }}; }}
"""
LINKS = """class Link {{ Person a; Person b;
  boolean holds dependson a.smokes, b.smokes {{ *, *: {fails}, {holds}; true, true: 0, 1; }}; }}
"""
PEER_SIZES = (20, 22, 24, 26)
"""pyAgrum's tables grow fourfold from each size to the next, and take over a gigabyte at the last."""


def pairs(setting: Setting) -> Rows:
    """A factor on all pairs of people, each with their own rate and finding: all marginals"""
    costs = []
    for people in (2500, 5000, 10_000):
        costs.append(ours.inference(smokers(setting, people), len)[0])
        yield {"People": f"{people:,}", "Inference alone": spent(costs[-1])}
    yield at_most("Memory for 10,000 people", peak(costs[-1]) / 1e9, 2, " GB")
    yield at_most("Time for four times the people", costs[-1].seconds / costs[0].seconds, 16)

    yield "Beside pyAgrum, which has an observed link for each pair. Inference alone."
    speed_up = 0.0
    for people in PEER_SIZES:
        cost, answers = ours.inference(smokers(setting, people), ours.answers)
        theirs = peer.solve(*_linked_smokers(setting, people), setting.peer_limit)
        yield {"People": str(people)} | peer.comparison(
            cost, answers, theirs.inference, theirs.answers and _of_people(theirs.answers)
        )
        if theirs.answers and theirs.inference:
            speed_up = theirs.inference.seconds / cost.seconds
    yield at_least("Speed-up at the largest size that pyAgrum finished", speed_up, 100)


def _people(count: int) -> tuple[list[float], list[str], float]:
    """Return the rates, the findings, and the weight of a pair that are not both smokers. All numbers are
    exact as 32-bit floats."""
    rng = np.random.default_rng(0)
    rates = (rng.choice(1 << 16, count, replace=False) + (1 << 14)) / (1 << 17)
    return rates.tolist(), rng.choice(workloads.BOOLEAN, count).tolist(), 1 - 0.5 ** count.bit_length()


def smokers(setting: Setting, count: int) -> Path:
    rates, coughs, weight = _people(count)
    people = {
        "id": ids(np.arange(count)),
        "town": ["0"] * count,
        "rate": [*map(str, rates)],
        "coughs": coughs,
    }
    model = PERSON.format(town="Town town;") + PEERS.format(w=weight)
    tables = {"Town": {"id": ["0"]}, "Person": people}
    return workloads.write(Workload(model, tables), setting.scratch / f"smokers-{count}")


def _linked_smokers(setting: Setting, count: int) -> tuple[Path, Path]:
    """Write the same distribution for pyAgrum. A link stands for both orders of its pair."""
    rates, coughs, weight = _people(count)
    links = {f"Link{a}x{b}": (a, b) for a, b in combinations(range(count), 2)}
    lines = [f"Person Person_{k}(rate={rate});" for k, rate in enumerate(rates)]
    lines += [f"Link {name}; {name}.a = Person_{a}; {name}.b = Person_{b};" for name, (a, b) in links.items()]
    classes = PERSON.format(town="") + LINKS.format(holds=weight**2, fails=1 - weight**2)
    findings = {f"Person_{k}.coughs": state for k, state in enumerate(coughs)}
    model, evidence = setting.scratch / "linked.o3prm", setting.scratch / "linked.json"
    model.write_text("\n".join([classes, "system linked {", *lines, "}"]))
    evidence.write_text(json.dumps(findings | {f"{name}.holds": "true" for name in links}))
    return model, evidence


def _of_people(answers: Answers) -> Answers:
    marginals = {name: probs for name, probs in answers.marginals.items() if name.startswith("Person")}
    return Answers(answers.log_evidence, marginals)


WORKSHOPS = """class Person {{ Town town; param real rate default 0.3;
  boolean attends {{ ["1 - rate", "rate"] }}; }}
class Workshop {{ Town town; boolean hot {{ [0.8, 0.2] }}; }}
class Town {{ Person[] people inverse town; Workshop[] workshops inverse town; {factor} }}
"""
PEOPLE, KINDS, ROOMS, DRAW = 1_000_000, 100, 1000, 1.000002


def workshops(setting: Setting) -> Rows:
    """A million people of 100 kinds by 1,000 workshops: all marginals, with and without the factor"""
    rates = np.linspace(0.05, 0.6, KINDS)
    people = {"id": ids(np.arange(PEOPLE)), "town": ["0"] * PEOPLE}
    people["rate"] = ids(np.resize(rates, PEOPLE))
    rooms = {"id": ids(np.arange(ROOMS)), "town": ["0"] * ROOMS}
    tables, costs = {"Town": {"id": ["0"]}, "Person": people, "Workshop": rooms}, []
    factor = f"factor draw on people.attends, workshops.hot {{ [1, 1, 1, {DRAW}] }};"
    for name, text in (("without", ""), ("with", factor)):
        folder = workloads.write(Workload(WORKSHOPS.format(factor=text), tables), setting.scratch / name)
        with prmkb.open(base := folder.with_suffix(".duckdb")) as kb:
            kb.load(folder)
        cost, hot = ours.inference(base, _chance_of_hot)
        costs.append(cost)
        yield {"Model": f"{name} the factor", "Inference alone": spent(cost)}
    # Given that k workshops are hot, the people are independent.
    k = np.arange(ROOMS + 1)
    logs = binom.logpmf(k, ROOMS, 0.2) + PEOPLE // KINDS * np.log1p(rates * (DRAW ** k[:, None] - 1)).sum(1)
    check_same(np.array(hot), np.exp(logs - logsumexp(logs)) @ k / ROOMS)
    yield at_most("Time with the factor, against without", costs[1].seconds / costs[0].seconds, 3)


def _chance_of_hot(result: prmkb.Marginals) -> float:
    return result["Workshop[0].hot"]["true"]


CONTAGION = """type tally int(0, {people});
class Town {{ Person[] people inverse town; tally cases = count(people.ill, true);
  labels(low, some, high) sewage dependson cases {{ {sewage} }}; }}
class Person {{ Town town;
  boolean ill dependson prev.ill, prev.town.cases {{ {catching} true, *: 0.2, 0.8; }}
    initially {{ [0.99, 0.01] }};
  boolean test dependson ill {{ false: 0.97, 0.03; true: 0.15, 0.85; }}; }}
"""
RESIDENTS, TESTED = 1000, 3


def contagion(setting: Setting) -> Rows:
    """1,000 people who fall ill by last step's count, with daily readings and three who are tested"""
    targets = ["Town.cases", *(f"Person[{k}].ill" for k in range(TESTED + 1))]
    filtered, smoothed = [], []
    for steps in (100, 200):
        folder = outbreak(setting, steps)
        filtered.append(ours.inference(folder, len, *targets)[0])
        smoothed.append(ours.inference(folder, len, *targets, at=f"0..{steps - 1}")[0])
        yield {"Steps": str(steps), "The last step": spent(filtered[-1]), "All steps": spent(smoothed[-1])}
    for name, (few, many) in (("the last step", filtered), ("all steps", smoothed)):
        yield at_most(f"Time for twice the steps: {name}", many.seconds / few.seconds, 2.2)


def outbreak(setting: Setting, steps: int, residents: int = RESIDENTS) -> Path:
    """Draw an outbreak. The sewage is read at every step, and each of a few people is tested at a fifth."""
    rng, share = np.random.default_rng(0), np.arange(residents + 1) / residents
    catches, sewage = 0.001 + 0.3 * share, np.array([binom.pmf([0, 1, 2], 2, 0.05 + 0.9 * x) for x in share])
    model = CONTAGION.format(
        people=residents,
        sewage=" ".join(f"{k}: {str(row)[1:-1]};" for k, row in enumerate(sewage.tolist())),
        catching=" ".join(f"false, {k}: {1 - p}, {p};" for k, p in enumerate(catches.tolist())),
    )
    ill, readings, tests = rng.random(residents) < 0.01, [], []
    for _ in range(steps):
        readings.append(rng.choice(["low", "some", "high"], p=sewage[ill.sum()]))
        positive = workloads.coin(rng, np.where(ill[:TESTED], 0.85, 0.03))
        tests += workloads.seen(rng, positive, workloads.BOOLEAN, 0.2)
        ill = rng.random(residents) < np.where(ill, 0.8, catches[ill.sum()])
    time, who = np.divmod(np.arange(steps * TESTED), TESTED)
    others = np.arange(TESTED, residents)
    people = {"id": ids(np.append(who, others)), "time": ids(np.append(time, 0 * others))}
    people |= {"town": ["0"] * len(people["id"]), "test": tests + [""] * len(others)}
    town = {"id": ["0"] * steps, "time": ids(np.arange(steps)), "sewage": readings}
    tables = {"Town": town, "Person": people}
    return workloads.write(Workload(model, tables), setting.scratch / f"outbreak-{residents}-{steps}")
