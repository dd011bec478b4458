"""Explaining and deciding, each beside the queries that it saves or beside pyAgrum."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import prmkb
from benchmarks import peer
from benchmarks.harness import BenchmarkError, Cost, best, check_same, repeats, timed
from benchmarks.report import Rows, ratio, spent, verdict
from benchmarks.setting import Setting
from benchmarks.suite.rules import first_call, links_of, mesh_folder, trees_of

INSTANCES = 100_000
FAULT_TREES = ("baobab1", "das9207", "edf9201", "edfpa15b", "isp9604", "jbd9601")
VOI_TARGETS = {"hepar2": "Cirrhosis", "munin2": "R_LNL_DIFFN_APB_MUSIZE"}
PEER_CANDIDATES, QUERIED_REPAIRS = 25, 8
"""A loop runs over so many, evenly spread, and its time is scaled up to all."""
DIAGRAMS = ((20, 2, 3), (60, 3, 5), (200, 3, 6), (400, 4, 6))
"""The chance nodes, the decisions, and how far back a node's parents may be."""


def beside_a_query(source: Path, goal: str, targets: list[str], action: str, **options: Any) -> Rows:
    """`targets` are all the variables of the goal's components, or none for all that there are."""
    plain = first_call(source, lambda kb: kb.query(*targets, **options))[0]
    forced = first_call(source, lambda kb: kb.query(*targets, do=action, **options))[0]
    for verb, baseline in (("why", plain), ("sensitivity", plain), ("importance", forced)):
        cost, rows = first_call(source, lambda kb, verb=verb: getattr(kb, verb)(goal, **options))  # type: ignore[misc]
        yield {
            "Goal": f"{source.stem.partition('-')[0]}: {goal}",
            "Verb": verb,
            "Rows": f"{len(rows):,}",
            "Time": spent(cost),
            "All marginals": spent(baseline),
            "Ratio": ratio(cost, baseline),
            "Target": verdict("5x", cost.seconds <= 5 * baseline.seconds),
        }


def explaining(setting: Setting, instances: int = INSTANCES) -> Rows:
    """`why`, `sensitivity` and `importance` on a datacenter, beside one query of the same components"""
    kb = setting.base("datacenter", instances)
    members = {
        "Site": (1, "outage heatwave"),
        "Rack": (20, "breaker dark hot"),
        "Server": (240, "disk throttled state ping smart"),
        "Service": (80, "available alert"),
    }
    site = [
        f"{cls}[{k}].{name}"
        for cls, (count, names) in members.items()
        for k in range(count)
        for name in names.split()
    ]
    yield from beside_a_query(kb, "Service[0].available=true", site, "Site[0].outage=false")
    yield from beside_a_query(kb, "Service.available=true", [], "Site.outage=false")


def explaining_faults(setting: Setting) -> Rows:
    """The same for the top event of fault trees, with a tenth of the events seen to be sound, or it seen"""
    for path, top, _ in (tree for tree in trees_of(setting) if tree[0].stem in FAULT_TREES):
        kb = setting.scratch / f"{path.stem}-explained.duckdb"
        with prmkb.open(kb) as base:
            base.load(path)
            events = [
                event for (event,) in base.sql("SELECT attribute FROM attributes WHERE aggregate IS NULL")
            ]
        for seen, given in {"events": dict.fromkeys(events[::10], "false"), "top": {top: "true"}}.items():
            for row in beside_a_query(kb, f"{top}=true", [], f"{events[1]}=true", given=given):
                assert isinstance(row, dict)
                yield {"Seen": seen, **row}


def voi(setting: Setting) -> Rows:
    """`voi` over every variable, beside a pyAgrum loop that asks for the joint of the target with each"""
    for name, target in VOI_TARGETS.items():
        network = setting.network(name)
        given = {key: state for key, state in network.evidence.items() if key != target}
        cost, rows = first_call(network.path, lambda kb: kb.voi(target, given=given))  # noqa: B023
        bits = dict(sorted(rows))
        some = list(bits)[:: -(-len(bits) // PEER_CANDIDATES)]
        their_cost, theirs = timed(partial(peer_bits, peer.load(network.path), given, target, some))
        check_same(np.array([bits[each] for each in some]), theirs, 10 * peer.TOLERANCE)
        whole = Cost(their_cost.seconds * len(bits) / len(some))
        yield {
            "Network": name,
            "Candidates": f"{len(bits):,}",
            "prmkb": spent(cost),
            "pyAgrum": spent(whole),
            "Speed-up": ratio(whole, cost),
            "Target": verdict("20x", whole.seconds >= 20 * cost.seconds),
        }


def peer_bits(network: Any, given: dict[str, str], target: str, candidates: list[str]) -> np.ndarray:
    found = []
    for candidate in candidates:
        engine = peer.import_pyagrum().LazyPropagation(network)
        engine.setEvidence(given)
        engine.addJointTarget({target, candidate})
        joint = engine.jointPosterior({target, candidate}).toarray()
        apart = joint.sum(axis=0) * joint.sum(axis=1, keepdims=True)
        found.append((joint[joint > 0] * np.log2(joint[joint > 0] / apart[joint > 0])).sum())
    return np.array(found)


def repairs(setting: Setting, name: str = "case118") -> Rows:
    """Every repair of a power grid, ranked by the sites that it restores, beside a `--do` query for each"""
    assert setting.meshes
    links, kb = links_of(path := setting.meshes / f"{name}.csv"), setting.scratch / f"{name}-repairs.duckdb"
    with prmkb.open(kb) as base:
        base.load(mesh_folder(path, setting.scratch))
    outages = {
        "every tenth link is down": [f"Link[{link['id']}].up=false" for link in links[::10]],
        "a site is cut off": [f"Site[{links[len(links) // 2]['b']}].served=false"],
    }
    for outage, given in outages.items():
        yield {"Outage": outage, **ranked_repairs(kb, given)}


def ranked_repairs(kb: Path, given: list[str]) -> dict[str, str]:
    with prmkb.open(kb) as base:
        cost, rows = timed(lambda: base.importance("Site.served=true", "Link.up=true", given=given))
    some = list(rows)[:: -(-len(rows) // QUERIED_REPAIRS)]
    with prmkb.open(kb) as base:
        loop, served = timed(
            lambda: [
                base.query("Site.served", given=given, do=f"{row[0]}=true").probs[1::2].sum() for row in some
            ]
        )
    check_same(np.array([row[2] for row in some]), np.array(served), 1e-8)
    whole = Cost(loop.seconds * len(rows) / len(some))
    return {
        "Repairs": f"{len(rows):,}",
        "importance": spent(cost),
        "A query for each": spent(whole),
        "Speed-up": ratio(whole, cost),
        "Target": verdict("5x", whole.seconds >= 5 * cost.seconds),
    }


def decide(setting: Setting) -> Rows:
    """`decide` on random influence diagrams that are loaded already, beside pyAgrum's"""
    gum = peer.import_pyagrum()
    for size, decisions, reach in DIAGRAMS:
        path = setting.scratch / f"diagram{size}.bifxml"
        path.write_text(random_diagram(size, decisions, reach))
        (diagram := gum.InfluenceDiagram()).loadBIFXML(str(path))

        def solve(diagram: Any = diagram, count: int = decisions) -> float:
            engine = gum.ShaferShenoyLIMIDInference(diagram)
            engine.addNoForgettingAssumption([f"d{k}" for k in range(count)])
            engine.makeInference()
            return engine.MEU()["mean"]

        theirs = [timed(solve) for _ in repeats()]
        with prmkb.open(path) as kb:  # no plan and no policy is kept between these calls
            ours = [timed(kb.decide) for _ in repeats()]
        if not np.isclose(ours[0][1].expected_utility, theirs[0][1], rtol=10 * peer.TOLERANCE):
            raise BenchmarkError(f"the expected utility differs: {ours[0][1]} against {theirs[0][1]}")
        cost, their_cost = (best(cost for cost, _ in runs) for runs in (ours, theirs))
        yield {
            "Chance nodes": f"{size:,}",
            "Decisions": str(decisions),
            "prmkb": spent(cost),
            "pyAgrum": spent(their_cost),
            "Speed-up": ratio(their_cost, cost),
            "Target": verdict("2x", their_cost.seconds >= 2 * cost.seconds),
        }


def random_diagram(size: int, decisions: int, reach: int) -> str:
    """Return XMLBIF for a band of three-state nodes. Each decision remembers, and sees one more node."""
    rng, variables, definitions, names = np.random.default_rng(size), [], [], list[str]()

    def add(name: str, kind: str, parents: list[str], table: np.ndarray | None) -> None:
        states = "".join(f"<OUTCOME>s{k}</OUTCOME>" for k in range(1 if kind == "utility" else 3))
        variables.append(
            f'<VARIABLE TYPE="{kind}"><NAME>{name}</NAME><PROPERTY>{name}</PROPERTY>{states}</VARIABLE>'
        )
        cells = "" if table is None else f"<TABLE>{' '.join(map(repr, table.ravel().tolist()))}</TABLE>"
        given = "".join(f"<GIVEN>{parent}</GIVEN>" for parent in parents)
        definitions.append(f"<DEFINITION><FOR>{name}</FOR>{given}{cells}</DEFINITION>")

    every, known = size // (decisions + 1), list[str]()
    for k in range(size):
        parents = rng.permutation(names[-reach:])[:2].tolist()
        if k % every == 0 and 0 < k // every <= decisions:
            turn = k // every - 1
            add(f"d{turn}", "decision", [*known, names[-1]], None)
            known += [names[-1], f"d{turn}"]
            parents.append(f"d{turn}")
        add(f"c{k}", "nature", parents, rng.dirichlet([0.5] * 3, 3 ** len(parents)))
        names.append(f"c{k}")
        if k % 5 == 4:
            add(f"u{k}", "utility", names[-2:], rng.uniform(0, 100, 9).round(1))
    body = "\n".join(variables + definitions)
    return f'<?xml version="1.0" ?>\n<BIF VERSION="0.3"><NETWORK>\n{body}\n</NETWORK></BIF>\n'
