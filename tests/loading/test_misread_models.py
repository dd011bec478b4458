"""A migration from format 1 speaks of the model files that were misread then, if its own can be one."""

import warnings

import duckdb
import pytest

import prmkb
from prmkb.store.file.migration import FORMAT_VERSION
from tests.store.test_stored_formats import unpacked

LINKED = 'class W { param real acc default 0.7; } class A { W w; boolean ok { ["1-w.acc", "w.acc"] }; }'
NODE = "node {0} {{ states = ({1}); }} potential ({0} | {2}) {{ }}".format


def with_model(model, folder):
    """Return a knowledge base of format 1 that holds the structure of `model`."""
    prmkb.open(folder / "new.duckdb").load(model)
    kb = unpacked(1, "static", folder)
    with duckdb.connect(folder / "kb.duckdb") as client:
        client.execute(f"ATTACH '{folder / 'new.duckdb'}' AS new")
        for table in ("slot", "parameter", "attribute", "label", "definition", "chain"):
            client.execute(f"DELETE FROM {table}; INSERT INTO {table} FROM new.{table}")
    return kb


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("m.o3prm", LINKED, 'through a slot, such as "w.acc"'),
        ("m.uai", "BAYES 1 2 1 1 0 2 0.5 0.5", "a UAI file"),
        ("m.net", NODE("Kids", '"" ""', ""), "a Hugin"),
        ("m.net", "".join(NODE(n, '"x" "y"', "a b" * (n == "c")) for n in "abc"), "an XDSL file"),
        ("m.net", NODE("a", '"x" "y"', ""), None),
        ("m.o3prm", 'class A { param real p default 0.7; boolean ok { ["1-p", "p"] }; }', None),
    ],
)
def test_the_migration_warns_once(name, text, kind, tmp_path):
    (tmp_path / name).write_text(text)
    kb = with_model(tmp_path / name, tmp_path)
    with warnings.catch_warnings(record=True, action="always") as said:
        for _ in range(2):
            assert list(kb.sql("SELECT format_version FROM prmkb")) == [(FORMAT_VERSION,)]
    texts = [str(each.message) for each in said if each.category is prmkb.PrmkbWarning]
    assert [kind in text and "load the model file again" in text for text in texts] == [True] * bool(kind)
