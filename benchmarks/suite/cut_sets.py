"""Minimal cut sets of industrial fault trees, beside SCRAM."""

import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lxml import etree

import prmkb
from benchmarks.harness import BenchmarkError, Cost, timed
from benchmarks.report import Rows, at_least, spent
from benchmarks.setting import Setting
from benchmarks.suite.rules import trees_of

TOP = 1000
SCRAM_SECONDS, SCRAM_TIMES = 4, 2
"""SCRAM goes through the sets one by one, and some trees have billions. It is stopped after so many seconds,
or so many times ours if that is more."""
MOST_COMPARED = 100_000


class Analysis(NamedTuple):
    seconds: float
    """What SCRAM reports, which leaves out reading and writing."""
    counts: dict[int, int]
    sets: set[frozenset[str]]
    """Those up to the order that was asked for, or none if they are too many."""


def by_scram(path: Path, order: int, patience: float) -> Analysis | None:
    """Read SCRAM's report only as far as is needed. Return None if its analysis does not end in time."""
    command = ["scram", "--bdd", "--probability", "true", "--limit-order", str(order), str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        (timer := threading.Timer(patience, process.kill)).start()
        try:
            assert process.stdout
            parts = etree.iterparse(process.stdout, events=("start", "end"), tag="sum-of-products")
            _, result = next(parts)
            timer.cancel()
            seconds = sum(float(each.text) for each in result.xpath("//calculation-time/*"))
            counts = dict(enumerate(map(int, result.get("distribution", "").split()), 1))
            sets = set()
            if sum(counts.values()) <= MOST_COMPARED:
                sets = {frozenset(event.get("name", "") for event in each) for each in next(parts)[1]}
            return Analysis(seconds, {size: count for size, count in counts.items() if count}, sets)
        except etree.XMLSyntaxError:
            return None
        finally:
            timer.cancel()
            process.kill()


def likeliest_and_counts(
    kb: prmkb.KnowledgeBase, top: str
) -> tuple[list[dict[str, str]], dict[int, int | float]]:
    found = kb.cuts({top: True}, top=TOP)
    return found.sets, found.counts or dict(kb.cuts({top: True}, count=True))


class Ours(NamedTuple):
    path: Path
    cost: Cost
    sets: list[dict[str, str]]
    counts: dict[int, int | float]


def compared(ours: Ours) -> tuple[Cost, list[str]]:
    """Return SCRAM's time for a tree, and in what it is known to agree with us. Raise if it does not."""
    path, sets, counts = ours.path, ours.sets, ours.counts
    patience = max(SCRAM_SECONDS, SCRAM_TIMES * ours.cost.seconds)
    whole = by_scram(path, max(counts) + 1, patience)
    # All events of these trees are equally likely, so the likeliest sets are the smallest.
    order = len(sets[-1])
    small = whole if whole and whole.sets else None
    if not small and sum(count for size, count in counts.items() if size <= order) <= MOST_COMPARED:
        small = by_scram(path, order, SCRAM_SECONDS)
    if whole and whole.counts != counts:
        raise BenchmarkError(f"{path.stem} has {whole.counts} sets by order, and not {counts}")
    if small:
        found = set(map(frozenset, sets))
        if not {each for each in small.sets if len(each) < order} <= found <= small.sets:
            raise BenchmarkError(f"the likeliest sets of {path.stem} differ from SCRAM's")
    cost = Cost(whole.seconds if whole else patience, is_bound=not whole)
    return cost, [name for name, known in (("counts", whole), ("sets", small)) if known]


def cut_sets(setting: Setting) -> Rows:
    """The 1,000 likeliest cut sets of industrial fault trees, and the number of each order, beside SCRAM"""
    trees = []
    for path, top, _ in trees_of(setting):
        with prmkb.open(path) as kb:
            cost, (sets, counts) = timed(partial(likeliest_and_counts, kb, top))
        trees.append(Ours(path, cost, sets, counts))
    # SCRAM uses one core, so it takes two trees at a time, and the slowest first.
    trees.sort(key=lambda tree: -tree.cost.seconds)
    ours, theirs = sum(tree.cost.seconds for tree in trees), 0.0
    with ThreadPoolExecutor(min(2, os.cpu_count() or 1)) as pool:
        for tree, (cost, agreed) in zip(trees, pool.map(compared, trees), strict=True):
            theirs += cost.seconds
            yield {
                "Tree": tree.path.stem,
                "Sets": f"{sum(tree.counts.values()):,}",
                "prmkb": spent(tree.cost),
                "SCRAM": spent(cost),
                "Agree": ", ".join(agreed),
            }
    yield at_least(f"SCRAM's {theirs:.3g} s against {ours:.3g} s", theirs / ours, 2)
