"""The commonest use: change one finding, and read a few posteriors."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import prmkb
from benchmarks import cases, peer
from benchmarks.harness import Cost, best, check_same, repeats, timed
from benchmarks.report import Rows, at_least, ratio
from benchmarks.setting import Setting

TURNS, TARGETS, MAX_FINDINGS = 200, 3, 8
Turn = tuple[str, str | None]
"""A variable, and its new state or None to drop its finding."""
Speaker = Callable[[str, str | None], list[float]]
"""Takes a turn, and returns the posteriors."""


def turns(setting: Setting) -> Rows:
    """From a file: add, change or drop one finding and read three posteriors, beside a kept engine"""
    ratios = []
    for network in setting.networks():
        model, path = peer.load(network.path), setting.scratch / f"turns-{network.name}.duckdb"
        with prmkb.open(path) as kb:
            kb.load(network.path)
            targets, changes = _conversation(model, kb)
        cost, own = _quickest(partial(_ours, path, targets), changes)
        their_cost, theirs = _quickest(partial(_theirs, model, targets), changes)
        check_same(own, theirs, 10 * peer.TOLERANCE)
        ratios.append(their_cost.seconds / cost.seconds)
        row = {"Network": network.name, "prmkb": _each(cost), "pyAgrum": _each(their_cost)}
        yield row | {"Speed-up": ratio(their_cost, cost)}
    yield at_least("Geometric mean", math.exp(np.log(ratios).mean()), 6)
    yield at_least("Least", min(ratios), 1)


def turns_at_scale(setting: Setting) -> Rows:
    """The same in a datacenter of 100,000 instances, from opening the file, about one server or several"""
    for count in (1, 10, TURNS):
        servers = np.random.default_rng(0).integers(60_000, size=count).repeat(TURNS // count).tolist()
        row = {"Servers": str(count)}
        for name, store in (("With `given`", False), ("With `observe`", True)):
            path = setting.copy(setting.base("datacenter", 100_000))
            row[name] = _each(timed(partial(_ask_about, path, servers, store))[0])
        yield row


def _ask_about(path: Path, servers: list[int], store: bool) -> None:
    with prmkb.open(path) as kb:
        for turn, server in enumerate(servers):
            finding = {f"Server[{server}].ping": turn % 2 == 0}
            if store:
                kb.observe(finding)
            targets = (f"Server[{server}].{name}" for name in ("state", "disk", "ping"))
            list(kb.query(*targets, given=None if store else finding).values())


def _conversation(model: Any, kb: prmkb.KnowledgeBase) -> tuple[list[str], list[Turn]]:
    """Each turn shows or hides a part of one of two worlds, and leaves the evidence possible."""
    rng = np.random.default_rng(0)
    names, worlds = rng.permutation(sorted(model.names())).tolist(), cases.draw_worlds(rng, model, 2)
    findings, changes = dict[str, str](), list[Turn]()
    while len(changes) < TURNS:
        name = str(rng.choice(list(findings) if len(findings) >= MAX_FINDINGS else names[TARGETS:]))
        state = model.variable(name).label(int(worlds[name][rng.integers(2)]))
        after = findings | {name: state}
        if after == findings:
            del after[name]
        if not len(kb.check(given=after)):
            findings = after
            changes.append((name, after.get(name)))
    return names[:TARGETS], changes


def _ours(path: Path, targets: list[str]) -> Speaker:
    kb, findings = prmkb.open(path), dict[str, str]()
    kb.query(*targets)

    def answer(name: str, state: str | None) -> list[float]:
        if state is None:
            del findings[name]
        else:
            findings[name] = state
        result = kb.query(*targets, given=findings)
        return [prob for target in targets for prob in result[target].values()]

    return answer


def _theirs(model: Any, targets: list[str]) -> Speaker:
    engine = peer.import_pyagrum().LazyPropagation(model)
    for target in targets:
        engine.addTarget(target)
    engine.makeInference()

    def answer(name: str, state: str | None) -> list[float]:
        if state is None:
            engine.eraseEvidence(name)
        elif engine.hasEvidence(name):
            engine.chgEvidence(name, state)
        else:
            engine.addEvidence(name, state)
        return [prob for target in targets for prob in engine.posterior(target).tolist()]

    return answer


def _quickest(start: Callable[[], Speaker], changes: list[Turn]) -> tuple[Cost, np.ndarray]:
    """Each repeat starts afresh, and its first answer, without findings, is not timed."""

    def talk(answer: Speaker) -> list[list[float]]:
        return [answer(*turn) for turn in changes]

    runs = [timed(partial(talk, start())) for _ in repeats()]
    return best(cost for cost, _ in runs), np.array(runs[0][1])


def _each(cost: Cost) -> str:
    return f"{1000 * cost.seconds / TURNS:.3g} ms"
