"""Random PRMs: their shape, read back from the files, and that they can be answered."""

import csv
import re
from collections import Counter

import networkx as nx
import pytest

import prmkb
from prmkb import generate
from prmkb.formats.models import read_model


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def skeleton(folder):
    graph = nx.DiGraph()
    for path in folder.glob("*.csv"):
        for name, *cells in list(csv.reader(path.read_text().splitlines()))[1:]:
            graph.add_node(int(name))
            graph.add_edges_from((int(name), int(re.fullmatch(r"C\d+\[(\d+)\]", cell)[1])) for cell in cells)
    return graph


def test_classes_follow_the_parameters(tmp_path):
    generate(tmp_path, instances=30, domain=3, shared_attributes=2, attributes=6, classes=9, slots=3)
    model = read_model([tmp_path / "model.o3prm"])
    part, *classes = sorted(model.classes.values(), key=lambda cls: (not cls.interface, cls.name))

    assert [attribute.name for attribute in part.attributes] == ["a0", "a1"]
    assert len(classes) == 9
    assert {len(cls.slots) for cls in classes} == {0, 1, 2, 3}
    for cls in classes:
        tables = [attribute.definitions[0] for attribute in cls.attributes]
        assert [table.probs.shape[1] for table in tables] == [3] * 6
        followed = [slot for table in tables for chain in table.parents for slot in chain.slots]
        assert sorted(followed) == [slot.name for slot in cls.slots]


@pytest.mark.parametrize("slots", [1, 2, 4])
def test_the_skeleton_has_bounded_width_and_moderate_hubs(tmp_path, slots):
    generate(tmp_path, instances=1000, slots=slots, seed=slots)
    graph = skeleton(tmp_path)
    assert sorted(graph) == list(range(1000))
    assert all(target < source for source, target in graph.edges)
    used = Counter(degree for _, degree in graph.out_degree)
    assert used[1] + used[2] > 700
    assert max(degree for _, degree in graph.in_degree) < 80

    graph = graph.to_undirected()
    for instance in reversed(range(1000)):
        neighbours = list(graph[instance])
        assert len(neighbours) <= slots
        graph.add_edges_from(nx.complete_graph(neighbours).edges)
        graph.remove_node(instance)


def test_the_seed_decides_the_files_and_size_leaves_the_model_alone(tmp_path):
    for name, instances, seed in [("first", 50, 1), ("again", 50, 1), ("other", 50, 2), ("larger", 90, 1)]:
        generate(tmp_path / name, instances=instances, seed=seed)
    first = contents(tmp_path / "first")
    assert first == contents(tmp_path / "again") != contents(tmp_path / "other")
    assert first["model.o3prm"] == contents(tmp_path / "larger")["model.o3prm"]


@pytest.mark.parametrize(
    "options",
    [
        {"instances": 1000},
        {"instances": 60, "classes": 40},
        {"instances": 1},
        {"instances": 9, "slots": 0, "classes": 1, "attributes": 1, "shared_attributes": 1},
    ],
)
def test_it_loads_and_has_a_narrow_plan(tmp_path, options):
    generate(tmp_path, **options)
    with prmkb.open(tmp_path) as kb:
        plan = kb.explain()
    assert plan.variables == options["instances"] * options.get("attributes", 15)
    assert plan.largest_table <= 2**18


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"instances": 0}, "instances cannot be 0"),
        ({"instances": 2.5}, "instances cannot be 2.5"),
        ({"domain": 1}, "domain cannot be 1"),
        ({"slots": -1}, "slots cannot be -1"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"classes": 0}, "classes cannot be 0"),
        ({"shared_attributes": 16}, "cannot be shared"),
        ({"domain": 1000}, "table cells"),
        ({"classes": 10**12}, "table cells"),
        ({"instances": 10**12}, "instances; the limit"),
    ],
)
def test_bad_parameters_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(prmkb.PrmkbError, match=f"(?s){message}.*hint"):
        generate(tmp_path / "new", **{"instances": 10} | options)
    assert not (tmp_path / "new").exists()


def test_files_are_never_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(prmkb.PrmkbError, match="already holds files"):
        generate(tmp_path, instances=10)
    with pytest.raises(prmkb.PrmkbError, match="cannot write"):
        generate(tmp_path / "notes.txt", instances=10)
    assert contents(tmp_path) == {"notes.txt": "mine"}
