"""Knowledge bases of each stored format open, whole, and give the answers that they gave when written."""

import gzip
import sys

import duckdb
import pytest

import prmkb
from prmkb.store.file.migration import FORMAT_VERSION
from tests.commands import names_in, run_forked
from tests.conftest import ROOT
from tests.store.test_faults import obeying_permissions

pytestmark = pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
VIEWS = "SELECT DISTINCT table_name FROM duckdb_columns WHERE comment IS NOT NULL"


def unpacked(version, kind, folder):
    path = folder / "kb.duckdb"
    path.write_bytes(gzip.decompress((ROOT / f"fixtures/format-{version}-{kind}.duckdb.gz").read_bytes()))
    return prmkb.open(path)


def test_a_static_base_keeps_its_rule_learned_table_and_saved_answer(version, tmp_path):
    kb = unpacked(version, "static", tmp_path)
    info = kb.info()
    assert (info.instances, info.links, info.findings, info.learned) == (19, 28, 12, ["Site.outage"])
    for method in ("ve", "sve"):
        result = kb.query("Rack.dark", log_evidence=True, method=method)
        assert result["Rack[1].dark"]["true"] == pytest.approx(0.9983245637083455, abs=1e-12)
        assert result.log_evidence == pytest.approx(-7.986551959955145, abs=1e-12)
    assert (info.format_version, len(kb.sql("FROM cached_factors"))) == (FORMAT_VERSION, 0)
    assert list(kb.sql("SELECT count(*), bool_or(stale) FROM posteriors")) == [(6, True)]

    (tmp_path / "Rack.csv").write_text("id,site\n3,paris\n")
    assert kb.load(tmp_path / "Rack.csv").links.added == 7  # six of them by the rule


def test_a_temporal_base_keeps_its_dates_and_drops_its_messages(version, tmp_path):
    kb = unpacked(version, "temporal", tmp_path)
    forecast = kb.query("Machine[press].health", at="+1")["Machine[press].health@2026-03-07"]
    assert forecast["worn"] == pytest.approx(0.7886415368993238, abs=1e-12)
    assert len(kb.sql("FROM messages")) == 0
    kb.observe(Machine=ROOT / "fixtures/fleet/readings/monday.csv")
    assert kb.advance().steps == 8


def test_a_new_base_has_the_views_of_each_format(version, tmp_path):
    old, new = unpacked(version, "temporal", tmp_path), prmkb.open(ROOT / "fixtures/datacenter")
    views = [view for (view,) in old.sql(VIEWS)]
    assert len(views) == 21
    for view in views:
        assert set(old.sql(f"FROM {view}").columns) <= set(new.sql(f"FROM {view}").columns)


@pytest.mark.parametrize("kind", ["static", "temporal"])
def test_a_migrated_base_has_the_tables_and_views_of_a_new_one(version, kind, tmp_path):
    old, new = unpacked(version, kind, tmp_path), prmkb.open(tmp_path / "new.duckdb")
    new.load(ROOT / "fixtures/datacenter")
    columns = r"""SELECT table_name, column_name, data_type, comment FROM duckdb_columns
        WHERE NOT internal AND database_name <> 'temp' AND NOT regexp_matches(table_name, '_\d+$')
        ORDER BY table_name, column_index"""
    assert list(old.sql(columns)) == list(new.sql(columns))


@pytest.mark.skipif(sys.platform != "linux", reason="gives up the capabilities of Linux")
@pytest.mark.parametrize("unwritable", ["file", "folder"])
def test_a_base_that_cannot_be_written_is_read_as_it_is(version, unwritable, tmp_path):
    (folder := tmp_path / "home").mkdir()
    unpacked(version, "static", folder)
    before = (path := folder / "kb.duckdb").read_bytes()
    (path if unwritable == "file" else folder).chmod(0o555)
    select = "SELECT round(max(probability), 6), (SELECT bool_and(stale) FROM posteriors) FROM result"
    outcome = run_forked(tmp_path, obeying_permissions, "query", path, "Rack[1].dark", "--select", select)
    assert outcome.out.split()[-2:] == ["0.998325", "true"], outcome.err
    assert (path.read_bytes() == before, names_in(folder)) == (True, ["kb.duckdb"])


def test_a_migration_keeps_what_users_added(version, tmp_path):
    kb = unpacked(version, "static", tmp_path)
    with duckdb.connect(tmp_path / "kb.duckdb") as client:
        client.execute("CREATE TABLE notes AS SELECT '7' AS id; CREATE VIEW mine AS FROM notes")
    assert list(kb.sql("FROM mine")) == [("7",)]


def test_a_users_table_or_view_keeps_its_rows_where_a_later_format_needs_its_name(version, tmp_path):
    kb, new = unpacked(version, "static", tmp_path), prmkb.open(tmp_path / "new.duckdb")
    new.load(ROOT / "fixtures/datacenter")
    names = "SELECT table_name FROM information_schema.tables WHERE table_catalog = current_database()"
    with duckdb.connect(tmp_path / "kb.duckdb") as client:
        needed = sorted(set(new.sql(names)) - set(client.execute(names).fetchall()))
        for number, (name,) in enumerate(needed):
            client.execute(f"CREATE {'VIEW' if number % 2 else 'TABLE'} {name} AS SELECT {number} AS number")
    with pytest.warns(prmkb.PrmkbWarning, match="is now called"):
        assert kb.info().instances == 19
    kept = " UNION ALL ".join(f"FROM {name}_of_user" for (name,) in needed)
    assert list(kb.sql(kept)) == [(number,) for number in range(len(needed))]
