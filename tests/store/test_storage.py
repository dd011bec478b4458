"""What prmkb will not touch: other people's files, and anything that SQL could reach."""

import shutil

import duckdb
import pytest

import prmkb
from prmkb import PrmkbError
from tests.commands import DATACENTER, names_in, run, succeed


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    succeed("load", path := tmp_path_factory.mktemp("base") / "kb.duckdb", DATACENTER)
    return path


@pytest.fixture
def base(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copy(original, tmp_path / "kb.duckdb")


def alter(path, statement):
    with duckdb.connect(path) as client:
        client.execute(statement)


@pytest.mark.parametrize("name", ["notes.txt", "empty.duckdb", "Server.csv", "other.duckdb"])
def test_load_never_replaces_another_file(name, tmp_path):
    path = tmp_path / name
    if name == "other.duckdb":
        alter(path, "CREATE TABLE mine AS SELECT 1")
    else:
        path.write_text("" if "empty" in name else "id\n1\n")
    before, outcome = path.read_bytes(), run("load", path, DATACENTER, "--replace")
    assert outcome.status == 1 and "not a prmkb knowledge base" in outcome.err
    assert path.read_bytes() == before


def test_a_newer_format_is_refused(base):
    alter(base, "UPDATE prmkb SET format_version = 99")
    for call in (["query", base], ["load", base, DATACENTER, "--replace"]):
        assert "has format 99" in run(*call).err


@pytest.mark.parametrize("damage", ["cut", "scrambled", "dropped"])
def test_a_damaged_file_is_named(damage, base):
    data = base.read_bytes()
    if damage == "dropped":
        alter(base, "DROP TABLE instance")
    else:
        base.write_bytes(data[:20_000] + b"x" * (len(data) - 20_000) * (damage == "scrambled"))
    outcome = run("query", base)
    assert outcome.status == 1 and "kb.duckdb: error: cannot use the knowledge base" in outcome.err
    assert damage == "dropped" or "damaged" in outcome.err


@pytest.mark.parametrize("name", ["it's [1]*.duckdb", "main.duckdb", "memory", "a=b; DROP--é.db", "md:x"])
def test_odd_paths_hold_a_base(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    succeed("load", name, DATACENTER)
    succeed("remove", name, "Server[7]")
    assert (prmkb.open(name).info().instances, names_in(tmp_path)) == (18, [name])


def test_a_path_that_duckdb_cannot_write_is_refused_at_once(tmp_path):
    assert "path with '?'" in run("load", tmp_path / "what?.duckdb", DATACENTER).err


@pytest.mark.parametrize("where", ["file", "memory"])
@pytest.mark.slow
def test_sql_changes_nothing_and_reaches_no_file(where, base, tmp_path):
    (tmp_path / "own.csv").write_text("id\nprivate\n")
    kb = prmkb.open(base if where == "file" else DATACENTER)
    before = kb.info()
    for statement in [
        "DELETE FROM instance",
        "SELECT 1; DELETE FROM instance",
        "WITH d AS (DELETE FROM instance RETURNING *) SELECT count(*) FROM d",
        "SET enable_external_access = true",
        "COPY (SELECT 1) TO 'new.csv'",
        "ATTACH 'new.duckdb'",
        "FROM 'own.csv'",
        f"FROM read_text('{tmp_path}/own.csv')",
        f"FROM glob('{tmp_path}/*')",
        "FROM enable_logging(storage = 'file', storage_path = 'log')",
        "FROM query('FROM enable_' || 'logging(storage = ''file'', storage_path = ''log'')')",
        "FROM query('FROM enable_' || 'profiling(save_location = ''profile.json'')')",
    ]:
        with pytest.raises(PrmkbError, match="the statement"):
            kb.sql(statement)
        with pytest.raises(PrmkbError, match="the statement"):
            kb.query("Site.outage", select=statement, save=True)
        with pytest.raises(PrmkbError, match="the statement"):
            kb.observe(Server=tmp_path / "own.csv", select=statement)
    assert (kb.info(), len(kb.sql("FROM posteriors"))) == (before, 0)
    assert names_in(tmp_path) == ["kb.duckdb", "own.csv"]


@pytest.mark.parametrize(
    ("planted", "statement"),
    [
        ("CREATE OR REPLACE VIEW instances AS FROM read_csv('{}')", "FROM instances"),
        ("CREATE MACRO peek() AS (SELECT content FROM read_text('{}'))", "SELECT peek()"),
        ("DROP TABLE prmkb; CREATE VIEW prmkb AS SELECT 1 AS format_version FROM read_csv('{}')", "SELECT 1"),
    ],
)
def test_a_view_or_macro_in_the_file_reads_no_other(planted, statement, base, tmp_path):
    (own := tmp_path / "own.csv").write_text("id\nprivate\n")
    alter(base, planted.format(own))
    outcome = run("sql", base, statement)
    assert (outcome.status, outcome.out) == (1, "") and "Permission Error" in outcome.err


def test_a_mistake_in_sql_is_explained_by_the_documented_names(base):
    assert 'write "initially"' in run("sql", base, "SELECT initially FROM cpt_entries").err
    assert succeed("sql", base, 'SELECT DISTINCT "initially" FROM cpt_entries').split()[1:] == ["false"]
    error = run("sql", base, "FROM findings").err
    assert "findings does not exist" in error and "mean" not in error
    assert "did you mean the view instances?" in run("sql", base, "FROM instanc").err


def test_every_view_works_in_a_stock_client(base):
    succeed("query", base, "--save")
    with duckdb.connect(base, read_only=True, config={"autoload_known_extensions": False}) as client:
        names = client.execute("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall()
        sizes = {name: len(client.execute(f"FROM {name}").fetchall()) for (name,) in names}
    assert len(sizes) >= 15 and (sizes["instances"], sizes["posteriors"]) == (19, 62)


@pytest.mark.parametrize("ending", ["csv", "json", "parquet"])
def test_out_replaces_earlier_results_only(ending, base, tmp_path):
    out, joint = tmp_path / f"out.{ending}", ["query", base, "Site.outage", "--joint"]
    out.touch()
    for call in (["query", base], ["mpe", base], joint, joint):
        succeed(*call, "--out", out)
    with duckdb.connect() as client:
        client.execute(f"COPY (SELECT 1 AS mine) TO '{out}'")
    before = out.read_bytes()
    for call in (["query", base, "no_such_target"], ["sql", base, "SELECT 2 AS mine"], ["info", base]):
        assert "not an earlier result" in run(*call, "--out", out).err
    with pytest.raises(PrmkbError, match="not an earlier result"):
        prmkb.write(prmkb.open(base).query(), out)
    assert out.read_bytes() == before
    succeed("query", base, "--out", out, "--overwrite")
    assert out.read_bytes() != before


def test_out_never_replaces_an_input_or_a_base(base, tmp_path):
    folder, cases = shutil.copytree(DATACENTER, tmp_path / "dc"), tmp_path / "cases.csv"
    cases.write_text("Server[7].ping\nfalse\n")
    (tmp_path / "link.csv").symlink_to(cases)
    shutil.copy(base, "base.csv")
    for *call, out, what in [
        ("sql", folder, "SELECT 'x' AS id", folder / "Site.csv", "an input"),
        ("batch", base, cases, "Site.outage", "link.csv", "an input"),
        ("query", base, "--given", "Server=dc/Server.csv", folder / "Server.csv", "an input"),
        ("query", base, "base.csv", "a database"),
        ("query", base, base, "a database"),
    ]:
        assert f"this is {what}" in run(*call, "--out", out, "--overwrite").err
    with pytest.raises(PrmkbError, match="an input"):
        prmkb.write(prmkb.open(base).batch(cases, "Site.outage"), cases, overwrite=True)
    assert cases.read_text() == "Server[7].ping\nfalse\n"


@pytest.mark.parametrize(
    "call",
    [
        "query . Site.outage --out answer.csv",
        "mpe . --out answer.parquet",
        "explain . --out plan.json",
        "sample . --count 2 --out worlds",
        "export . net.uai",
        "export . backup",
    ],
)
def test_a_command_runs_again_even_with_its_output_among_the_inputs(call, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DATACENTER, tmp_path / "dc"))
    assert succeed(*call.split()) == succeed(*call.split())


@pytest.mark.parametrize("call", ["export mine.bif", "plot --out mine.svg", "plot --out mine.png"])
def test_exports_and_pictures_obey_the_same_rules(call, base, tmp_path):
    verb, *rest = call.split()
    shutil.copy(base, mine := tmp_path / rest[-1])
    assert "this is a database" in run(verb, base, *rest, "--overwrite").err
    mine.write_text("my own")
    assert "not an earlier result" in run(verb, base, *rest).err
    assert mine.read_text() == "my own"
    succeed(verb, base, *rest, "--overwrite")
    succeed(verb, base, *rest)


def test_an_export_replaces_neither_its_source_nor_a_foreign_folder(base, tmp_path):
    for name in ("net.bif", "backup"):
        succeed("export", base, name)
        assert "this is an input" in run("export", name, name, "--overwrite").err
    (tmp_path / "backup" / "notes.txt").write_text("my own")
    assert "changed since" in run("export", base, "backup", "--overwrite").err


def test_a_table_of_ids_is_never_taken_for_an_earlier_result(base, tmp_path):
    (tmp_path / "mine.csv").write_text("id\nprecious\n")
    assert run("sql", base, "SELECT id FROM instances", "--out", "mine.csv").status == 1
    assert (tmp_path / "mine.csv").read_text() == "id\nprecious\n"


@pytest.mark.parametrize("name", ["kb.duckdb", None])
def test_the_select_of_a_first_load_may_read_the_views(name, tmp_path):
    (model := tmp_path / "m.o3prm").write_text("class Lamp { boolean lit { [0.5, 0.5] }; }")
    (table := tmp_path / "Lamp.csv").write_text("id\na\n")
    with prmkb.open(name and tmp_path / name) as kb:
        kb.load(model, table, select="FROM input ANTI JOIN instances USING (id)")
        assert kb.sql("SELECT id FROM instances").to_numpy()["id"].tolist() == ["a"]
