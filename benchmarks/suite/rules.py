"""Datalog and logic: meshed networks beside ProbLog, fault trees beside SCRAM, and rules beside SQL."""

import csv
import json
import signal
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import numpy as np
import pandas as pd
from lxml import etree

import prmkb
from benchmarks.harness import (
    BenchmarkError,
    Cost,
    OutOfTime,
    best,
    best_command,
    check_same,
    in_fresh_process,
    repeats,
    run_prmkb,
    timed,
)
from benchmarks.report import Rows, at_least, at_most, peak, ratio, spent
from benchmarks.setting import Setting

T = TypeVar("T")

MESH = """class Site { boolean served; }
class Link { Site a; Site b; param real q default 0.01; boolean up { ["q", "1 - q"] }; }
"""
SUPPLY = """joins(L, A, B) :- Link.a(L, A), Link.b(L, B).
joins(L, A, B) :- Link.a(L, B), Link.b(L, A).
Site.served(S) :- Site.source(S, yes).
Site.served(B) :- Site.served(A), joins(L, A, B), Link.up(L).
"""
PROBLOG_SECONDS = 30
SIX_DIGITS = 1e-5
CLOSURE = """above(A, B) :- Unit.feed(A, B).
above(A, C) :- above(A, B), Unit.feed(B, C).
"""
CLOSURE_BY_HAND = """WITH RECURSIVE above(a, b) AS (
    SELECT id, feed FROM feed UNION SELECT a, feed FROM above JOIN feed ON id = b
) SELECT count(*) FROM above"""
CUSTOMER = """type upto3 int(0, 3);
class Customer {
  Server[] servers;
  upto3 n = count(servers.state, down);
  boolean hit dependson n { *: 1, 0; 3: 0, 1; };
}
"""
HIT = "?- Customer(C), count(S : Customer.servers(C, S), Server.state(S, down)) >= 3."
NEIGHBOURS = "?- Server.rack(7, _R), count(S : Server.rack(S, _R), Server.state(S, down)) >= 3."


def first_call(source: Path, call: Callable[[prmkb.KnowledgeBase], T]) -> tuple[Cost, T]:
    """Time a call on a knowledge base that has compiled nothing."""
    runs = []
    for _ in repeats():
        with prmkb.open(source) as kb:
            kb.info()
            runs.append(timed(partial(call, kb)))
    return best(cost for cost, _ in runs), runs[0][1]


def frames(tables: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def links_of(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def mesh_folder(path: Path, scratch: Path) -> Path:
    """Write the model, the rules and the tables of a mesh. Its source is the first site of its first link."""
    (folder := scratch / path.stem).mkdir(exist_ok=True)
    sites = list(dict.fromkeys(link[end] for link in links_of(path) for end in "ab"))
    (folder / "model.o3prm").write_text(MESH)
    (folder / "supply.dl").write_text(SUPPLY)
    (folder / "Link.csv").write_text(path.read_text())
    with (folder / "Site.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("id", "source"), (sites[0], "yes"), *((site, "no") for site in sites[1:])]
        )
    return folder


def cut_off(kb: prmkb.KnowledgeBase) -> dict[str, float]:
    result = kb.query("Site.served")
    return {name[len("Site[") : -len("].served")]: result[name]["false"] for name in result}


def cut_off_by_problog(path: Path) -> tuple[Cost, dict[str, float]]:
    from problog import get_evaluatable
    from problog.program import PrologString

    links = links_of(path)
    number = {site: k for k, site in enumerate(dict.fromkeys(link[end] for link in links for end in "ab"))}
    facts = [
        f"{1 - float(link['q'])}::link({k}, {number[link['a']]}, {number[link['b']]})."
        for k, link in enumerate(links)
    ]
    rules = "served(0). served(B) :- (link(_, A, B); link(_, B, A)), served(A). query(served(_))."
    signal.alarm(PROBLOG_SECONDS)
    cost, found = timed(
        lambda: get_evaluatable().create_from(PrologString("\n".join([*facts, rules]))).evaluate()
    )
    served = {int(atom.args[0]): chance for atom, chance in found.items()}
    return cost, {site: 1 - served[k] for site, k in number.items()}


def meshes(setting: Setting) -> Rows:
    """The chance that each site of a meshed network is cut off, beside ProbLog"""
    assert setting.meshes
    gains, peer_ends = [], True
    for path in sorted(setting.meshes.glob("*.csv"), key=lambda each: len(links_of(each))):
        folder, peer = mesh_folder(path, setting.scratch), None
        command, (cost, ours) = run_prmkb("query", folder, "Site.served"), first_call(folder, cut_off)
        known = [json.loads(each.read_text()) for each in [path.with_suffix(".json")] if each.exists()]
        if peer_ends:
            try:
                peer, theirs = in_fresh_process(partial(cut_off_by_problog, path))
                known.append(theirs)
                gains.append(peer.seconds / cost.seconds)
            except OutOfTime:
                peer, peer_ends = Cost(PROBLOG_SECONDS, is_bound=True), False
        for theirs in known:
            check_same(np.array(list(ours.values())), np.array([theirs[site] for site in ours]))
        yield {
            "Network": path.stem,
            "Sites, links": f"{len(ours)}, {len(links_of(path))}",
            "The command, from files": spent(command),
            "Inference": spent(cost),
            "ProbLog": spent(peer),
            "Ratio": ratio(peer, cost),
        }
    yield at_least("The least gain where ProbLog ends", min(gains), 20)


def scram_seconds(path: Path, out: Path) -> float:
    """Return the time that SCRAM reports for its diagram and its probability, without reading or writing."""
    subprocess.run(["scram", "--bdd", "--probability", "true", "-l", "1", "-o", out, path], check=True)
    return sum(float(each.text or 0) for each in etree.parse(out).iterfind(".//calculation-time/*"))


def trees_of(setting: Setting) -> list[tuple[Path, str, float]]:
    """Return each tree whose answer is known, with its top gate and that answer."""
    assert setting.trees
    answers = json.loads((setting.trees / "answers.json").read_text())
    known = {name: each for name, each in answers.items() if each["probability"] is not None}
    return [(setting.trees / f"{name}.xml", each["top"], each["probability"]) for name, each in known.items()]


def fault_trees(setting: Setting) -> Rows:
    """The probability of the top event of industrial fault trees, beside SCRAM"""
    commands, ours, theirs = [], [], []
    for path, top, truth in trees_of(setting):
        commands.append(run_prmkb("query", path, top))
        cost, result = first_call(path, partial(_query, top))
        check_same(np.array([result[top]["true"] / truth]), np.ones(1), SIX_DIGITS)
        ours.append(cost.seconds)
        theirs.append(scram_seconds(path, setting.scratch / "report.xml"))
        yield {
            "Tree": path.stem,
            "The command": spent(commands[-1]),
            "Inference": spent(cost),
            "SCRAM": spent(Cost(theirs[-1])),
        }
    yield at_most("Longest command", max(each.seconds for each in commands), 20, " s")
    yield at_most("Most memory", max(map(peak, commands)) / 1e9, 4, " GB")
    yield at_least(f"SCRAM's {sum(theirs):.3g} s against {sum(ours):.3g} s", sum(theirs) / sum(ours), 1)


def _query(target: str, kb: prmkb.KnowledgeBase, **options: Any) -> prmkb.Marginals:
    return kb.query(target, **options)


def rare_events(setting: Setting) -> Rows:
    """The same trees under --approximate --max-table 8 --seconds 1"""
    errors, margins = [], []
    for path, top, truth in trees_of(setting):
        with prmkb.open(path) as kb:
            cost, result = timed(partial(_query, top, kb, approximate=True, max_table=8, seconds=1))
        estimate, margin = result[top]["true"], result.margins[top]
        errors.append(abs(estimate - truth) > margin + SIX_DIGITS * truth)
        margins += [margin / max(estimate, 1e-300)] * (truth >= 1e-6)
        yield {
            "Tree": path.stem,
            "Truth": f"{truth:.3g}",
            "Estimate": f"{estimate:.3g} ± {margin:.2g}",
            "Time": spent(cost),
        }
    yield at_most("Truths outside the margin", sum(errors), 0, "")
    yield at_most("The largest margin against its estimate, down to 1e-6", max(margins), 1)


def closure(setting: Setting) -> Rows:
    """All pairs of a unit and one above it, in a forest of a million links, beside the same SQL by hand"""
    (folder := setting.scratch / "forest").mkdir()
    (folder / "model.o3prm").write_text("class Unit { Unit[] feed; boolean ok { [0.1, 0.9] }; }")
    unit = np.arange(1_001_000)
    place = unit % 1001  # in its tree, where each unit is fed by a random earlier one
    feed = {"id": unit, "feed": unit - place + np.random.default_rng(0).integers(0, place.clip(min=1))}
    feed = {name: column[place > 0] for name, column in feed.items()}
    with prmkb.open(kb := folder.with_suffix(".duckdb")) as base:
        base.load(folder / "model.o3prm", **frames({"Unit": {"id": unit}, "Unit.feed": feed}))
    with duckdb.connect() as connection:
        connection.register("given", feed)
        connection.execute("CREATE TABLE feed AS FROM given")
        runs = [timed(lambda: connection.execute(CLOSURE_BY_HAND).fetchall()[0][0]) for _ in repeats()]
    by_hand, pairs = best(cost for cost, _ in runs), runs[0][1]
    counted = f"{CLOSURE}?- count(A, B : above(A, B)) = N."
    cost, rows = first_call(kb, lambda base: list(base.ask(counted)))
    listed, length = first_call(kb, lambda base: len(base.ask(f"{CLOSURE}?- above(A, B).")))
    if not int(rows[0][0]) == length == pairs:
        raise BenchmarkError(f"there are {pairs} pairs, and not {rows} or {length}")
    yield {
        "Pairs": f"{pairs:,}",
        "By hand": spent(by_hand),
        "ask": spent(cost),
        "With ids, sorted": spent(listed),
    }
    yield at_most("Rules against SQL by hand", cost.seconds / by_hand.seconds, 1.5)


def goals(setting: Setting) -> Rows:
    """A count for each of 290 customers with 24 scattered servers each, and a goal on one instance"""
    folder, kb = setting.workload("datacenter", 10_000), setting.scratch / "customers.duckdb"
    (model := setting.scratch / "customers.o3prm").write_text((folder / "model.o3prm").read_text() + CUSTOMER)
    servers = np.random.default_rng(0).permutation(6960)
    owned = {"id": np.arange(len(servers)) // 24, "servers": servers}
    with prmkb.open(kb) as base:
        base.load(
            model,
            *folder.glob("*.csv"),
            **frames({"Customer": {"id": np.arange(290)}, "Customer.servers": owned}),
        )
    cost, rows = first_call(kb, lambda base: base.ask(HIT).to_numpy())
    names = [f"Customer[{k}].hit" for k in rows["C"]]
    loop, each = first_call(kb, lambda base: [base.query(name)[name]["true"] for name in names])
    check_same(rows["probability"], np.array(each))
    yield {"ask": spent(cost), "A query for each": spent(loop)}
    yield at_least("One goal against the loop", loop.seconds / cost.seconds, 10)
    commands, calls = [], []
    for size in (10_000, 1_000_000):
        commands.append(best_command("ask", kb := setting.base("datacenter", size), NEIGHBOURS))
        calls.append(first_call(kb, lambda base: list(base.ask(NEIGHBOURS)))[0])
        yield {
            "Workload": f"datacenter {size}",
            "The command": spent(commands[-1]),
            "The call": spent(calls[-1]),
        }
    yield at_most("The command, large against small", commands[1].seconds / commands[0].seconds, 3)
    yield at_most("The call, large against small", calls[1].seconds / calls[0].seconds, 3)
