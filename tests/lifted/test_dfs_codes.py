"""Minimum DFS codes, against networkx's isomorphism test."""

import itertools
import random

import networkx as nx
import pytest

from prmkb.lifted.mining.dfs_codes import Edge, is_minimal, least_edges, rightmost_path, vertex_labels


def minimum_code(labels, edges):
    return tuple(least_edges(labels, edges))


def random_graph(rng, vertices, kinds, extra):
    """A random tree and `extra` further edges, some of them parallel."""
    pairs = [(rng.randrange(vertex), vertex) for vertex in range(1, vertices)]
    pairs += [rng.sample(range(vertices), 2) for _ in range(extra)]
    labels = [rng.randrange(kinds) for _ in range(vertices)]
    return labels, [(a, b, rng.randrange(2 * kinds)) for a, b in pairs]


def shuffled(rng, labels, edges):
    order = rng.sample(range(len(labels)), len(labels))
    turned = [(b, a, label ^ 1) if rng.random() < 0.5 else (a, b, label) for a, b, label in edges]
    rng.shuffle(turned)
    return [labels[v] for v in order], [(order.index(a), order.index(b), label) for a, b, label in turned]


def graph_of(code):
    return vertex_labels(code), [(edge.source, edge.target, edge.label) for edge in code]


def digraph(labels, edges):
    graph = nx.MultiDiGraph()
    graph.add_nodes_from((vertex, {"label": label}) for vertex, label in enumerate(labels))
    for a, b, label in edges:
        graph.add_edge(*((b, a) if label % 2 else (a, b)), kind=label // 2)
    return graph


def isomorphic(first, second):
    def kinds(parallel):
        return sorted(edge["kind"] for edge in parallel.values())

    return nx.is_isomorphic(first, second, dict.__eq__, lambda a, b: kinds(a) == kinds(b))


def extensions(code, kinds):
    labels, path = vertex_labels(code), rightmost_path(code)
    for label in range(2 * kinds):
        for target in path[:-1]:
            yield Edge(path[-1], target, labels[-1], label, labels[target])
        for source, new in itertools.product(path, range(kinds)):
            yield Edge(source, len(labels), labels[source], label, new)


@pytest.mark.parametrize(
    ("vertices", "kinds", "extra"), [(2, 2, 1), (3, 2, 0), (3, 1, 2), (4, 1, 1), (5, 1, 1)]
)
def test_codes_are_equal_exactly_for_isomorphic_graphs(vertices, kinds, extra):
    rng = random.Random(0)
    graphs = [random_graph(rng, vertices, kinds, extra) for _ in range(40)]
    coded = [(minimum_code(*graph), digraph(*graph)) for graph in graphs]
    verdicts = {(a == b, isomorphic(g, h)) for (a, g), (b, h) in itertools.combinations(coded, 2)}
    assert verdicts == {(True, True), (False, False)}


def test_a_code_describes_its_graph_however_that_is_numbered():
    rng = random.Random(1)
    for _ in range(300):
        graph = random_graph(rng, rng.randint(2, 8), rng.randint(1, 2), rng.randrange(6))
        code = minimum_code(*graph)
        assert code == minimum_code(*shuffled(rng, *graph))
        assert isomorphic(digraph(*graph), digraph(*graph_of(code)))
        for length in range(1, len(code)):
            assert is_minimal(code[:length])
            assert code[length] in extensions(code[:length], 2)


def test_rightmost_extension_meets_each_graph_once():
    level, found = [(Edge(0, 1, 0, 0, 0),)], []
    for _ in range(3):
        candidates = [(*code, edge) for code in level for edge in extensions(code, 1)]
        level = list(filter(is_minimal, candidates))
        assert level == [code for code in candidates if code == minimum_code(*graph_of(code))]
        graphs = [digraph(*graph_of(code)) for code in level]
        assert not any(itertools.starmap(isomorphic, itertools.combinations(graphs, 2)))
        found.append(len(level))

    assert found == [connected_multidigraphs(arcs) for arcs in (2, 3, 4)]


def connected_multidigraphs(arcs):
    """Count them up to isomorphism, by adding an arc in every way and trying every numbering."""
    graphs = {((0, 1),)}
    for _ in range(arcs - 1):
        grown = [
            (*graph, arc)
            for graph in graphs
            for arc in itertools.permutations(range(max(map(max, graph)) + 2), 2)
        ]
        graphs = {
            min(
                tuple(sorted((order[a], order[b]) for a, b in graph))
                for order in itertools.permutations(range(max(map(max, graph)) + 1))
            )
            for graph in grown
        }
    return len(graphs)


def test_the_rightmost_path_runs_from_the_root_to_the_last_vertex():
    code = (Edge(0, 1, 5, 0, 6), Edge(1, 2, 6, 0, 7), Edge(2, 0, 7, 0, 5), Edge(1, 3, 6, 2, 8))
    assert rightmost_path(code) == [0, 1, 3]
    assert vertex_labels(code) == [5, 6, 7, 8]


def test_a_star_does_not_try_every_order_of_its_leaves():
    code = minimum_code([0] * 21, [(0, leaf, 0) for leaf in range(1, 21)])
    assert code == tuple(Edge(0, leaf, 0, 0, 0) for leaf in range(1, 21))


def test_a_lone_vertex_has_the_empty_code():
    assert minimum_code([3], []) == ()
    assert is_minimal(())
