"""Real water, power and telephone networks on sparse tables, with proved margins."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import prmkb
from benchmarks.harness import BenchmarkError, Cost, check_same, in_fresh_process, run_prmkb, timed
from benchmarks.report import Rows, at_least, at_most, peak, spent
from benchmarks.setting import Setting
from prmkb.inference.settings import Strategy

WIDEST = ("power_3120sp", "tel_world", "power_9241pegase")
WATER, LARGE_WATER = "water_ky4", "water_Net6"
FINDINGS, ALARMS = 100, 6


def base(setting: Setting, name: str) -> Path:
    """Return the knowledge base of a network."""
    assert setting.utilities
    path, folder = setting.scratch / f"{name}.duckdb", setting.utilities
    if not path.exists():
        with prmkb.open(path) as kb:
            kb.load(folder / "model.o3prm", folder / "supply.dl", *sorted((folder / name).iterdir()))
    return path


def table(setting: Setting, name: str, kind: str) -> pd.DataFrame:
    assert setting.utilities
    return pd.read_csv(setting.utilities / name / f"{kind}.csv.gz", dtype={"id": str, "a": str, "b": str})


def posterior(path: Path, target: str, **options: Any) -> tuple[Cost, dict[str, Any]]:
    """Time a query on a base that has planned nothing, and return plain data about its answer."""
    with prmkb.open(path) as kb:
        kb.info()
        cost, result = timed(partial(kb.query, target, **options))
        false = {name: result[name]["false"] for name in result}
        is_proved = result.exact or result.margins_are_proved
        return cost, {"false": false, "exact": result.exact, "proved": is_proved, "margins": result.margins}


def every_site(setting: Setting, name: str, **options: Any) -> tuple[Cost, dict[str, Any]]:
    """Answer for every site of a network, and check the sites whose answers are known."""
    assert setting.utilities
    cost, found = in_fresh_process(partial(posterior, base(setting, name), "Site.served", **options))
    for site, known in json.loads((setting.utilities / "answers.json").read_text())[name].items():
        if (variable := f"Site[{site}].served") in found["false"]:
            allowed = known["bound"] + found["margins"][variable] + 1e-11 * known["cut_off"]
            check_same(np.array([found["false"][variable]]), np.array([known["cut_off"]]), allowed)
    return cost, found


def row_of(name: str, cost: Cost, found: dict[str, Any]) -> dict[str, str]:
    kind = "exact" if found["exact"] else "proved" if found["proved"] else "measured"
    return {"Case": name, "Query": spent(cost), "Margin": f"{max(found['margins'].values()):.1g}, {kind}"}


def availability(setting: Setting) -> Rows:
    """The chance that each site of a real network is cut off, exactly and by default"""
    assert setting.utilities
    costs = []
    for name in sorted(each.name for each in setting.utilities.iterdir() if each.is_dir()):
        if name not in WIDEST:
            cost, found = every_site(setting, name)
            costs.append(cost)
            yield row_of(name, cost, found)
    yield "Targets"
    yield at_most("The slowest", max(cost.seconds for cost in costs), 10, " s")
    yield at_most("The most memory", max(map(peak, costs)) / 1e9, 2, " GB")


def widest(setting: Setting) -> Rows:
    """Every site of the widest real networks, with a proved margin"""
    runs = []
    for name in WIDEST:
        runs.append(every_site(setting, name, approximate=True))
        yield row_of(name, *runs[-1])
    margins = [max(found["margins"].values()) if found["proved"] else 1.0 for _, found in runs]
    yield "Targets"
    yield at_most("The widest proved margin, in units of 1e-8", max(margins) / 1e-8, 1, "")
    yield at_most("The slowest", max(cost.seconds for cost, _ in runs), 60, " s")
    yield at_most("The most memory", max(peak(cost) for cost, _ in runs) / 1e9, 4, " GB")


def frontier_order(neighbours: Mapping[str, Collection[str]], first: str) -> tuple[float, dict[str, int]]:
    """Order the sites greedily, so that few have neighbours to come. Return the order's cost, and each
    rank."""
    rank, cost = {first: 0}, 0.0
    waiting = {first: set(neighbours[first])}
    while waiting:

        def growth(site: str, waiting: dict[str, set[str]] = waiting) -> tuple[int, int, str]:
            later = sum(other not in rank for other in neighbours[site])
            return min(later, 1) - sum(rest == {site} for rest in waiting.values()), later, site

        site = min(set[str]().union(*waiting.values()), key=growth)
        rank[site], waiting[site] = len(rank), set(neighbours[site]) - rank.keys()
        waiting = {each: rest - {site} for each, rest in waiting.items() if rest - {site}}
        cost += 4.0 ** len(waiting)
    return cost, rank


def all_served_by_graphillion(sites: pd.DataFrame, links: pd.DataFrame) -> tuple[Cost, float]:
    """Return the chance that every site is served, after series and parallel reductions. Neither those nor
    the search for an order of the links are timed."""
    from graphillion import GraphSet  # type: ignore[import-not-found,import-untyped,unused-ignore]

    def work() -> tuple[Cost, float]:
        merged = dict.fromkeys(sites.id[sites.source == "yes"], "the sources")
        up: defaultdict[str, dict[str, float]] = defaultdict(dict)

        def join(a: str, b: str, chance: float) -> None:
            if a != b:
                up[a][b] = up[b][a] = 1 - (1 - up[a].get(b, 0)) * (1 - chance)

        for a, b, q in zip(links.a, links.b, links.q, strict=True):
            join(merged.get(a, a), merged.get(b, b), 1 - q)
        factor = 1.0
        while site := next((each for each in up if 0 < len(up[each]) <= 2), None):
            ends = up.pop(site)
            for other in ends:
                del up[other][site]
            attached = 1 - float(np.prod([1 - chance for chance in ends.values()]))
            factor *= attached
            if len(ends) == 2:
                (a, one), (b, other_chance) = ends.items()
                join(a, b, one * other_chance / attached)
        chances = {(a, b): chance for a in up for b, chance in up[a].items() if a < b}
        rank = min((frontier_order(up, first) for first in list(up)[::5]), key=lambda each: each[0])[1]
        edges = sorted(chances, key=lambda edge: sorted((rank[site] for site in edge), reverse=True))
        GraphSet.set_universe(edges, traversal="as-is")
        cost, chance = timed(lambda: GraphSet.reliability(chances, list(up)))
        return cost, factor * float(chance)

    return work()


def graphillion(setting: Setting) -> Rows:
    """Every site of a water network, beside Graphillion's one number for all of them"""
    assert setting.utilities
    if not find_spec("graphillion"):
        raise BenchmarkError("this needs the package graphillion")
    tables = table(setting, WATER, "Site"), table(setting, WATER, "Link")
    peer, all_served = in_fresh_process(partial(all_served_by_graphillion, *tables))
    known = json.loads((setting.utilities / "answers.json").read_text())[WATER]["some site"]["cut_off"]
    check_same(np.array([1 - all_served]), np.array([known]))
    cost, _ = every_site(setting, WATER)
    yield {"Network": WATER, "prmkb": spent(cost), "Graphillion": spent(peer)}
    yield "Targets"
    yield at_least("Graphillion's time over ours", peer.seconds / cost.seconds, 10)


def outage(setting: Setting, name: str) -> dict[str, bool]:
    """Return readings of an outage: alarms behind the link that alone feeds the most sites, and none
    elsewhere."""
    import networkx as nx

    sites, links = table(setting, name, "Site"), table(setting, name, "Link")
    graph: Any = nx.MultiGraph(list(zip(links.a, links.b, strict=True)))
    graph.add_edges_from(2 * [("the sources", site) for site in sites.id[sites.source == "yes"]])
    bridges = list(nx.bridges(graph))
    core = graph.copy()
    core.remove_edges_from(bridges)
    graph.remove_nodes_from(nx.node_connected_component(core, "the sources"))
    behind: set[str] = max(nx.connected_components(graph), key=len)
    dark = sorted(behind)
    others = sites.id[~sites.id.isin(dark)].sample(FINDINGS - len(dark[:ALARMS]), random_state=0)
    return {f"Site[{site}].alarm": site in dark for site in [*dark[:ALARMS], *others]}


def outages(setting: Setting) -> Rows:
    """An outage traced to its pipes from 100 readings, and every repair weighed"""
    runs, readings = [], {name: outage(setting, name) for name in (WATER, LARGE_WATER)}
    for name, given in readings.items():
        runs.append(in_fresh_process(partial(posterior, base(setting, name), "Link.up", given=given)))
        yield row_of(name, *runs[-1])
    stated = [f"--given={name}={str(state).lower()}" for name, state in readings[WATER].items()]
    goal = next(iter(readings[WATER])).replace(".alarm", ".served=false")
    diagnosis = run_prmkb("query", base(setting, WATER), "Link.up", *stated)
    repairs = run_prmkb("importance", base(setting, WATER), goal, "--among", "Link.up=true", *stated)
    for_all = run_prmkb(
        "importance", base(setting, WATER), "Site.served=false", "--among", "Link.up=true", *stated
    )
    yield "Commands"
    yield {
        "Network": WATER,
        "query": spent(diagnosis),
        "importance": spent(repairs),
        "for all sites": spent(for_all),
    }
    yield "Targets"
    yield at_most("The slowest diagnosis", max(cost.seconds for cost, _ in runs), 20, " s")
    yield at_most("importance over one diagnosis", repairs.seconds / diagnosis.seconds, 10)
    yield at_most("The same for all sites", for_all.seconds / diagnosis.seconds, 10)


def rare_causes(setting: Setting) -> Rows:
    """Rare explanations that sampling can miss: a tie that fails, and many causes that compete"""
    assert setting.faults
    net = setting.faults / "approx-misses-outage/net"
    cost, found = posterior(net, "Link[tie0].up", approximate=True)
    yield row_of("approx-misses-outage", cost, found) | {"Outside their margins": "not known"}
    margins = []
    for name in ("approx-default", "approx-default-2"):
        cost, found = posterior(setting.faults / name, "V.x", approximate=True)
        truth = pd.read_csv(setting.faults / name / "truth.txt", index_col=0).iloc[:, 0]
        outside = sum(
            abs(1 - found["false"][each] - truth[each]) > found["margins"][each] for each in found["false"]
        )
        yield row_of(name, cost, found) | {"Outside their margins": f"{outside} of {len(truth)}"}
        margins += found["margins"].values()
    unsearched = Strategy(without=("causes",))
    cost, found = posterior(setting.faults / "approx-default", "V.x", approximate=True, strategy=unsearched)
    yield "Without the search over causes"
    yield row_of("approx-default", cost, found)
    yield "Targets"
    yield at_most("The widest margin where causes compete", max(margins), 0.02, "")
