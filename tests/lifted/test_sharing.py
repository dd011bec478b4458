"""Shared work: each method against an elimination that shares nothing, and what it is that gets shared."""

import itertools
import random

import networkx as nx
import numpy as np
import pytest
from networkx.algorithms.isomorphism import DiGraphMatcher

import prmkb
from benchmarks import workloads
from prmkb.inference.settings import Strategy
from prmkb.lifted import sharing
from prmkb.lifted.mining.boundary_graph import BoundaryGraph
from prmkb.lifted.mining.gspan import SearchTree
from prmkb.store.file.database import Database
from tests.conftest import ROOT, SHARED, needs_shared
from tests.oracle.comparison import cells, close

MODEL = """
type level labels(low, mid, high);
class Source {{
  param real bias default 0.3;
  boolean hidden {{ ["1 - bias", "bias"] }};
  level out dependson hidden {0};
}}
class Joint {{
  Source left; Source right;
  level mixed dependson left.out, right.out {1};
  boolean out dependson mixed {2};
}}
class Sink {{
  Joint[] feeds; Sink upper;
  boolean any = exists(feeds.out, true);
  boolean out dependson any, upper.out {3} otherwise dependson any {4};
  boolean seen dependson out {5};
}}
"""
SHAPES = [(2, 3), (3, 3, 3), (3, 2), (2, 2, 2), (2, 2), (2, 2)]


def plant(folder, seed, units):
    """Write units of two sources, a joint and a sink, alike but for a few of each kind of difference."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    tables = [np.moveaxis(numbers.dirichlet(np.ones(shape[-1]), shape[:-1]), -1, 0) for shape in SHAPES]
    (folder / "model.o3prm").write_text(
        MODEL.format(*(f"{{ {table.ravel().tolist()} }}" for table in tables))
    )

    def rarely(value, usual=""):
        return value if rng.random() < 0.2 else usual

    sources = [
        f"{k},{rarely(0.6)},{rarely('true')},{rarely('mid') if k % 3 else ''}" for k in range(2 * units)
    ]
    joints = [
        f"{k},{2 * k},{rarely(rng.choice([2 * k, 2 * k - 2 * (k > 0)]), 2 * k + 1)},{rarely('low')}"
        for k in range(units)
    ]
    sinks = [f"{k},{rng.randrange(k) if k else ''},{rng.choice(['', 'true', 'false'])}" for k in range(units)]
    feeds = [f"{k},{feed}" for k in range(units) for feed in sorted({k, rarely(max(k - 1, 0), k)})]
    for name, header, rows in [
        ("Source", "id,bias,hidden,out", sources),
        ("Joint", "id,left,right,mixed", joints),
        ("Sink", "id,upper,seen", sinks),
        ("Sink.feeds", "id,feeds", feeds),
    ]:
        (folder / f"{name}.csv").write_text("\n".join([header, *rng.sample(rows, len(rows))]))
    return folder


def stages(kb, *targets, **options):
    return {stage.stage: stage for stage in kb.explain(*targets, **options).stages}


def assert_same(result, expected):
    assert list(result) == list(expected)
    assert result.probs == close(expected.probs)
    assert result.log_evidence == close(expected.log_evidence)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_all_methods_agree_with_evidence_and_targets_inside_patterns(seed, tmp_path):
    engine = "numpy" if seed else "auto"
    targets, given = ["Joint.mixed", "Source[3].hidden", "Sink[5].out"], {"Source[4].out": [0.2, 0.5, 0.1]}
    with prmkb.open(plant(tmp_path, seed, units=40)) as kb:
        everything, some = kb.query(method="ve"), kb.query(*targets, given=given, method="ve")
        best = kb.mpe(method="ve")
        assert {"classes", "patterns"} <= set(stages(kb, method="pd"))
        for method, mined in [("sve", False), ("pd", False), ("pd", True), ("auto", True)]:
            if mined:
                assert kb.mine().matches
            assert_same(kb.query(method=method, engine=engine), everything)
            assert cells(kb.query(*targets, given=given, method=method, engine=engine)) == close(cells(some))
            mpe = kb.mpe(method=method, engine=engine)
            assert mpe.log_probability == close(best.log_probability)
        assert kb.query("Sink[0].out", given=mpe.states, log_evidence=True).log_evidence == close(
            best.log_probability
        )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_fewer_cells_by_pattern_than_by_class_than_without(seed, tmp_path):
    prmkb.generate(tmp_path, instances=100 + 150 * seed, seed=seed)
    with prmkb.open(tmp_path) as kb:
        pd, sve, ve = (kb.explain(method=method).forward_operations for method in ("pd", "sve", "ve"))
        assert pd < sve < ve
        assert_same(kb.query(method="pd", engine="numpy"), kb.query(method="ve"))


@pytest.mark.slow
def test_a_population_is_counted_whatever_its_size(tmp_path):
    (tmp_path / "model.o3prm").write_text("""
        class Town { boolean wet { [0.5, 0.5] }; }
        class Person {
          Town town;
          boolean sick dependson town.wet { false: 0.9, 0.1; true: 0.8, 0.2; };
          boolean fever dependson sick { false: 1, 0; true: 0.5, 0.5; };
        }""")
    (tmp_path / "Town.csv").write_text("id\n0\n")
    work = []
    for people in (200, 20_000):
        rows = (f"{k},0,{'true' if k % 14 == 0 else 'false'}" for k in range(people))
        (tmp_path / "Person.csv").write_text("\n".join(["id,town,fever", *rows]))
        with prmkb.open(tmp_path) as kb:
            result, plan = kb.query(method="sve"), kb.explain(method="sve")
        ill = -(-people // 14)
        odds = np.exp(ill * np.log(0.1 / 0.05) + (people - ill) * np.log(0.9 / 0.95))
        assert result["Town[0].wet"]["true"] == close(odds / (1 + odds))
        assert result["Person[0].sick"]["true"] == 1
        work.append((plan.forward_operations, plan.backward_operations))
    assert work[0] == work[1]


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    workload = workloads.generate("pipeline", 2400, workloads.Options(domain=32))
    return workloads.write(workload, tmp_path_factory.mktemp("pipeline") / "files")


@pytest.mark.slow
def test_auto_mines_where_wide_variables_hide_between_classes(pipeline):
    with prmkb.open(pipeline) as kb:
        auto, plain = kb.explain(sql=True), kb.explain(method="ve")
        assert_same(kb.query(), kb.query(method="ve"))

    assert auto.method == "pd" and "patterns" in auto.reason
    assert {stage.stage: stage.engine for stage in auto.stages}["patterns"] == "sql"
    assert "GROUP BY" in auto.statements["infer/forward.sql"]
    assert 10 * auto.forward_operations < plain.forward_operations
    assert 10 * auto.backward_operations < plain.backward_operations


@pytest.mark.slow
def test_mined_patterns_are_described_stored_and_reused(pipeline, tmp_path):
    with prmkb.open(tmp_path / "kb.duckdb") as kb:
        kb.load(pipeline)
        assert kb.mine(dry_run=True).patterns and not kb.info().patterns
        mined = kb.mine()
        kb.observe("Valve[3].alarm=true", retract="Valve[4].alarm")
        patterns = stages(kb)["patterns"]

        assert all(sorted(pattern.classes) == ["Filter", "Pump", "Valve"] for pattern in mined.described)
        assert {len(pattern.boundary) for pattern in mined.described} == {0, 1}
        assert (mined.matches, list(kb.sql("SELECT sum(matches) FROM patterns"))) == (800, [(800,)])
        assert list(kb.sql("SELECT count(*), count(DISTINCT (class, id)) FROM pattern_matches")) == [
            (2400, 2400)
        ]
        assert patterns.cached == patterns.distinct and patterns.forward_operations == 0
        assert_same(kb.query(), kb.query(method="ve"))


def test_auto_stays_plain_on_a_small_query():
    with prmkb.open(ROOT / "fixtures/datacenter") as kb:
        assert kb.explain().method == "ve"
        assert list(stages(kb)) == ["rounds"]


def test_the_boundary_graph_tells_slots_apart(tmp_path):
    with prmkb.open(plant(tmp_path, 0, units=3)) as kb:
        edges = kb.sql(
            "SELECT target_id, label FROM boundary_edges WHERE class = 'Joint' AND id = '0' ORDER BY 1"
        )
        links = kb.sql(
            "SELECT target_id, list(slot || '.out' ORDER BY slot) FROM links "
            "WHERE (class, id) = ('Joint', '0') GROUP BY 1 ORDER BY 1"
        )
        assert list(edges) == list(links)


@pytest.mark.parametrize("seed", range(6))
def test_the_search_finds_every_embedding_and_each_repeated_graph_once(seed):
    rng = np.random.default_rng(seed)
    graph, cls = nx.DiGraph(), rng.integers(2, size=9)
    graph.add_nodes_from((vertex, {"label": cls[vertex]}) for vertex in range(9))
    pairs = rng.permutation(list(itertools.permutations(range(9), 2)))[:14]
    graph.add_edges_from((tail, head, {"label": rng.integers(2)}) for tail, head in pairs.tolist())
    reader, read, chain = np.array([(tail, head, label) for tail, head, label in graph.edges(data="label")]).T

    def same(first, second):
        return first["label"] == second["label"]

    def embeddings(pattern):
        found = DiGraphMatcher(graph, pattern, same, same).subgraph_monomorphisms_iter()
        return {tuple(sorted(mapping, key=mapping.get)) for mapping in found}

    patterns = []
    with Database() as database:
        tree = SearchTree(database, BoundaryGraph(reader, cls[reader], read, cls[read], chain))
        nodes = tree.seeds()
        for _ in range(3):
            node, instances = tree.add(nodes)
            for k in np.unique(node).tolist():
                ours = {
                    tuple(instances.variable[instances.owner == row].tolist())
                    for row in np.flatnonzero(node == k)
                }
                example, pattern = min(ours), nx.DiGraph()
                pattern.add_nodes_from(
                    (position, graph.nodes[vertex]) for position, vertex in enumerate(example)
                )
                for edge in tree.nodes[k].code:
                    tail, head = (edge.target, edge.source) if edge.label % 2 else (edge.source, edge.target)
                    pattern.add_edge(tail, head, **graph.edges[example[tail], example[head]])
                assert embeddings(pattern) == ours
                patterns.append(pattern)
            if not (nodes := tree.children(np.unique(node).tolist())):
                break

    for size in (1, 2, 3):
        for edges in itertools.combinations(graph.edges, size):
            part = nx.convert_node_labels_to_integers(graph.edge_subgraph(edges))
            if nx.is_weakly_connected(part) and all(
                len(embeddings(nx.convert_node_labels_to_integers(graph.edge_subgraph(sub)))) > 1
                for n in range(1, size + 1)
                for sub in itertools.combinations(edges, n)
            ):
                assert sum(nx.is_isomorphic(part, pattern, same, same) for pattern in patterns) == 1


HUB = """
class Node {
  Node up;
  boolean hidden dependson up.state { [0.8, 0.3, 0.2, 0.7] } otherwise { [0.6, 0.4] };
  boolean state dependson hidden { [0.9, 0.2, 0.1, 0.8] };
}"""


@pytest.mark.slow
def test_a_hub_stays_on_the_boundary(tmp_path):
    (tmp_path / "model.o3prm").write_text(HUB)
    rows = [f"{k},{0 if k <= 5000 else k - 5000}" for k in range(1, 10_001)]
    (tmp_path / "Node.csv").write_text("\n".join(["id,up", "0,", *rows]))
    with prmkb.open(tmp_path) as kb:
        assert kb.mine().matches == 5000
        assert not list(kb.sql("FROM pattern_matches WHERE id = '0'"))
        assert_same(
            kb.query(given="Node[9000].state=true", method="pd"),
            kb.query(given="Node[9000].state=true", method="ve"),
        )


def test_pd_does_not_search_where_mine_found_nothing_until_the_model_changes(tmp_path, monkeypatch):
    model = "class Node { Node up; boolean on { [0.3, 0.7] }; }"
    (tmp_path / "model.o3prm").write_text(model)
    (table := tmp_path / "Node.csv").write_text("id,up\n0,\n1,0\n2,1\n")
    with prmkb.open(tmp_path) as kb:
        assert kb.mine().patterns == 0
        assert not list(kb.sql("FROM patterns"))
        searches, discover = [], sharing.discover
        monkeypatch.setattr(sharing, "discover", lambda *given: searches.append(given) or discover(*given))
        assert_same(kb.query(method="pd"), kb.query(method="ve"))
        assert not searches
        table.write_text("id,up\n3,2\n")
        kb.load(table)
        assert_same(kb.query(method="pd"), kb.query(method="ve"))
        assert searches


def test_a_model_too_wide_to_answer_can_still_be_mined(tmp_path):
    folder = workloads.write(workloads.generate("school", 1000, workloads.Options()), tmp_path / "school")
    with prmkb.open(folder) as kb:
        assert kb.mine().cached_factors
        with pytest.raises(prmkb.TooWideError):
            kb.query(method="pd")


@pytest.mark.slow
def test_an_interrupted_mine_leaves_the_earlier_patterns(pipeline, tmp_path, monkeypatch):
    with prmkb.open(tmp_path / "kb.duckdb") as kb:
        kb.load(pipeline)
        kb.mine()
        before, run = list(kb.sql("FROM pattern_matches")), Database.run

        def interrupt(self, name, **inputs):
            if name == "mine/store":
                raise KeyboardInterrupt
            return run(self, name, **inputs)

        monkeypatch.setattr(Database, "run", interrupt)
        with pytest.raises(KeyboardInterrupt):
            kb.mine()
        assert list(kb.sql("FROM pattern_matches")) == before


@needs_shared
@pytest.mark.slow
def test_pigs_lifts_to_two_classes_with_patterns():
    path, given = SHARED / "corpus/bn/pigs.bif.gz", {"p48124091": "1"}
    with prmkb.open(path, lift=True) as lifted, prmkb.open(path) as flat:
        assert lifted.info().classes == 2
        assert lifted.mine().coverage > 0.6
        assert_same(lifted.query(given=given, method="pd"), flat.query(given=given))


@pytest.mark.slow
def test_a_query_in_branches_does_not_mine_again(tmp_path, monkeypatch):
    prmkb.generate(tmp_path / "random", instances=250, seed=1)
    with prmkb.open(tmp_path / "random.duckdb") as kb:
        kb.load(tmp_path / "random")
        assert kb.mine().described
        expected = kb.query(method="ve").probs
        monkeypatch.setattr("prmkb.lifted.sharing.discover", lambda *_: pytest.fail("it has mined again"))
        found = kb.query(method="pd", strategy=Strategy(branches=True)).probs
    np.testing.assert_allclose(found, expected, rtol=1e-9)
