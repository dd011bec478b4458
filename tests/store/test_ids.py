"""One instance under every spelling of its id, and a --sync that never removes one on a guess."""

import gzip
import unicodedata

import pytest

import prmkb
from prmkb.store.write_report import Changes
from tests.bases import write_table
from tests.conftest import ROOT
from tests.plant import rows, write

SITES = """
type mood labels(calm, tense);
class Site { Site next; boolean down { [0.9, 0.1] }; }
class Hub extends Site { }
"""
NFC = "Zürich"
NFD = unicodedata.normalize("NFD", NFC)
IDS = "SELECT id FROM instances"
SEEN = "SELECT instance, state FROM evidence"


@pytest.fixture
def load(tmp_path):
    """Load tables, given as lines with spaces between them, into the knowledge base `load.kb`."""

    def load(sync=False, **tables):
        files = {f"{name.replace('_', '.')}.csv": text.replace(" ", "\n") for name, text in tables.items()}
        return load.kb.load(*write(tmp_path, files), sync=sync)

    load.kb = prmkb.open()
    load.kb.load(*write(tmp_path, {"model.o3prm": SITES}))
    return load


@pytest.mark.parametrize(
    ("first", "stored", "later"), [(NFC, NFC, NFD), (NFD, NFC, NFD), ("1.0", "1.0", "1"), ("1", "1", "1.0")]
)
def test_another_spelling_is_the_same_instance_everywhere(first, stored, later, load, tmp_path):
    kb = load.kb
    load(Site=f"id,down {first},true b,")
    assert load(Site=f"id,next {later}, b,{later} 7.5,Site[{later}]", sync=True).instances == Changes(added=1)
    assert rows(kb, "SELECT DISTINCT target_id FROM links") == [(stored,)]
    assert kb.query(f"Site[{later}].down")[f"Site[{stored}].down"]["true"] == 1
    assert kb.observe(f"Site[{later}].down=false").findings == Changes(changed=1)
    assert kb.observe(*write(tmp_path, {"Site.csv": f"id,down\n{later},true"})).findings == Changes(changed=1)
    assert kb.observe(retract=f"Site[{later}].down").findings == Changes(removed=1)
    assert kb.remove(f"Site[{later}]").instances == Changes(removed=1)
    assert rows(kb, IDS) == [("7.5",), ("b",)]


def test_two_compositions_in_one_table_are_a_duplicate(load):
    with pytest.raises(prmkb.PrmkbError, match=r"Site.csv:3: .*duplicate id .*Site.csv:2"):
        load(Site=f"id {NFC} {NFD}")


def test_two_tables_of_one_load_declare_one_instance(load, tmp_path):
    a, b = write(tmp_path, {"a.csv": f"id\n7.0\n{NFD}", "b.csv": f"id,down\n7,true\n{NFC},false"})
    load.kb.load(f"Site={a}", f"Site={b}")
    assert rows(load.kb, IDS) == [("7",), (NFC,)]


def test_an_exact_id_wins_and_a_doubtful_one_is_refused(load):
    with pytest.warns(prmkb.PrmkbWarning, match="both 7 and 7.0"):
        load(Site="id,down 7,true 7.0,false")
    result = load.kb.query("Site[7].down", "Site[7.0].down")
    assert (result["Site[7].down"]["true"], result["Site[7.0].down"]["true"]) == (1, 0)
    with pytest.raises(prmkb.PrmkbError, match=r"Site.csv:2: .*several instances"):
        load(Site="id 7.00")
    with pytest.raises(prmkb.PrmkbError, match=r"no Site with id '7.00'"):
        load.kb.query("Site[7.00].down")


@pytest.mark.parametrize(("model", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_names_and_labels_match_in_either_composition(model, typed, tmp_path):
    def spelt(form, text):
        return unicodedata.normalize(form, text)

    network = """<BIF VERSION="0.3"><NETWORK><NAME>Café</NAME>
        <VARIABLE><NAME>Größe_ü</NAME><OUTCOME>é</OUTCOME><OUTCOME>É</OUTCOME></VARIABLE>
        <DEFINITION><FOR>Größe_ü</FOR><TABLE>0.5 0.5</TABLE></DEFINITION></NETWORK></BIF>"""
    kb = prmkb.open(*write(tmp_path, {"m.xmlbif": spelt(model, network)}))
    kb.observe(spelt(typed, "Größe_ü=É"))
    assert rows(kb, SEEN) == [("", spelt(model, "É"))]
    kb.observe(*write(tmp_path, {spelt(typed, "Café.csv"): spelt(typed, "Größe_ü\né")}))
    assert rows(kb, SEEN) == [("", spelt(model, "é"))]


def test_a_rule_may_return_an_id_in_another_spelling(load, tmp_path):
    load(Site="id 7 8.0")
    load.kb.load(*write(tmp_path, {"Site.next.sql": "SELECT 7.0 AS id, 8 AS next"}))
    assert rows(load.kb, "SELECT id, target_id FROM links") == [("7", "8.0")]


def test_a_rule_matches_a_property_to_an_id_in_either_composition(load, tmp_path):
    with pytest.warns(prmkb.PrmkbWarning, match="properties"):
        load(Site=f"id,near {NFD}, b,{NFD}")
    rule = "SELECT p.id, i.id AS next FROM properties AS p JOIN instances AS i ON i.id = p.value"
    load.kb.load(*write(tmp_path, {"Site.next.sql": rule}))
    assert rows(load.kb, "SELECT id, target_id FROM links") == [("b", NFC)]


def test_without_a_class_column_only_the_class_of_the_table_loses_instances(load):
    load(Site="id a b", Hub="id,down h1,true h2,true")
    with pytest.warns(prmkb.PrmkbWarning, match="keeps the instances of Hub"):
        load(Site="id a h1", sync=True)
    assert rows(load.kb, IDS) == [("a",), ("h1",), ("h2",)]
    load(Site="id,class a, h1,", sync=True)
    assert rows(load.kb, IDS) == [("a",), ("h1",)]


def test_a_subclass_that_is_kept_keeps_what_a_new_model_adopts(load, tmp_path):
    with pytest.warns(prmkb.PrmkbWarning, match="properties"):
        load(Site="id,lit 1,true 2,true", Hub="id,lit h,false")
    model = SITES.replace("Site next;", "boolean lit { [0.5, 0.5] };")
    with pytest.warns(prmkb.PrmkbWarning, match="keeps the instances of Hub"):
        load.kb.load(*write(tmp_path, {"model.o3prm": model, "Site.csv": "id\n1.0"}), sync=True)
    assert rows(load.kb, SEEN) == [("1", "true"), ("h", "false")]


@pytest.mark.slow
def test_sync_refuses_to_replace_an_id_by_a_damaged_copy(load):
    damaged = [
        *(
            (NFC, other)
            for other in ("ZÃ¼rich", "ZŸrich", "Z?rich", "Z\ufffdrich", "Zrich", "Zurich", "ZÜRICH")
        ),
        *[("Москва", "Ìîñêâà"), ("ab", "a\u200bb"), ("007", "7"), ("1.10", "1.1"), ("2.5", '"2,5"')],
        *[("4006381333931", "4.00638E+12"), ("1234567890123456789", "1234567890123450000")],
    ]
    load(Site=" ".join(["id", *dict(damaged)]))
    for stored, written in damaged:
        table = " ".join(["id", written, *(other for other in dict(damaged) if other != stored)])
        with pytest.raises(prmkb.PrmkbError, match=rf"Site.csv:2: .*would remove Site\[{stored}\]"):
            load(Site=table, sync=True)


RESPELT = [
    *[("Łódź", "Lodz"), ("Straße", "Strasse"), ("München", "Muenchen"), ("Москва", "Moskva")],
    *[("O'Neil", "O\u2019Neil"), ("a-b", "a\u2013b"), ("c_d", "c d"), ("r-01", "r-1")],
    *[("1000", "1,000"), ("2000000", "2.000.000"), ("12E3", "12000"), ("1225E5", "1.23E+08"), ("0.5", "50%")],
    *[("2026-03-01", "3/1/2026"), ("MARCH1", "1-Mar"), ("1-2", "02-Jan"), ("SEPT2", "2027-09-02 00:00:00")],
    *[("2024-07", "Jul-24"), ("2025-12-31", "46022"), ("4/5/2021", "5/4/2021"), ("DEC8", "08. Dez")],
]


@pytest.mark.parametrize("start", range(3))
@pytest.mark.parametrize("forwards", [True, False])
def test_sync_refuses_to_replace_an_id_by_another_way_to_write_it(start, forwards, load, tmp_path):
    pairs = [pair if forwards else pair[::-1] for pair in RESPELT[start::3]]
    stored, written = ([[name] for name in names] for names in zip(*pairs, strict=True))
    load.kb.load(write_table(tmp_path / "Site.csv", ["id"], stored))
    with pytest.raises(prmkb.PrmkbError) as refusal:
        load.kb.load(write_table(tmp_path / "Site.csv", ["id"], written), sync=True)
    assert {problem.message for problem in refusal.value.problems} == {
        f"--sync would remove Site[{old}], of which '{new}' may be another spelling" for old, new in pairs
    }


def test_sync_replaces_ids_that_are_merely_alike(load):
    load(Site="id 北京 Genève 10 1.5 4006381333931 a-1 张伟 Baer 2026-01-02 7-8 s-1-12 1234567890123456789")
    report = load(
        Site=f"id 上海 {NFC} 100 15 4006381333932 a-2 章伟 Bar 2026-02-01 8-7 s-11-2 1234567890123456788",
        sync=True,
    )
    assert report.instances == Changes(added=12, removed=12)


@pytest.mark.filterwarnings("ignore:.*two instances")
def test_an_export_restores_the_same_ids(load, tmp_path):
    load(Site="id,class,next 1.0,Site,7 7,Site,7.0 7.0,Hub,1.0 007,Site,")
    load.kb.observe("Site[1.0].down~0.2,0.8", "Site[7.0].down=true")
    load.kb.export(tmp_path / "backup")
    copy = prmkb.open(tmp_path / "backup")
    for view in ("instances", "links", "evidence", "properties"):
        assert rows(copy, f"FROM {view}") == rows(load.kb, f"FROM {view}")


def test_the_ids_of_format_1_stay_as_they_are(tmp_path):
    """The base has Zürich in both compositions, Genève decomposed, and 7 beside 7.0."""
    geneva = unicodedata.normalize("NFD", "Genève")
    path = tmp_path / "kb.duckdb"
    path.write_bytes(gzip.decompress((ROOT / "fixtures/format-1-ids.duckdb.gz").read_bytes()))
    kb, seen = prmkb.open(path), {"7": "true", "7.0": "false", geneva: "true", NFC: "true", NFD: "false"}
    for name, state in seen.items():
        assert kb.query(f"Site[{name}].down")[f"Site[{name}].down"][state] == 1
    assert list(kb.query("Site[Genève].down")) == [f"Site[{geneva}].down"]
    assert not kb.load(*write(tmp_path, {"Site.csv": f"id\n7\n7.0\nGenève\n{NFC}\n{NFD}"}), sync=True)
    with pytest.raises(prmkb.PrmkbError, match="may be another spelling"):
        kb.load(*write(tmp_path, {"Site.csv": f"id\n7\n7.0\nGenève\n{NFC}"}), sync=True)
    kb.export(tmp_path / "backup")
    assert dict(rows(prmkb.open(tmp_path / "backup"), SEEN)) == seen
    kb.remove(f"Site[{NFD}]")
    assert kb.query(f"Site[{NFD}].down")[f"Site[{NFC}].down"]["true"] == 1


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (
            {"Site": "id,next a,x b,x c,y d,x"},
            r"(?s)csv:2: .*'x'.*in 3 rows\).*csv:4: .*that id\n",
        ),
        ({"Site_next": "id,next x, x, y,"}, r"next.csv:2: .*'x' \(in 2 rows\)\n.*\n.*next.csv:4: .*'y'\n"),
        (
            {"Site": "id,class a,Hob b,Hob c,Hib"},
            r"(?s)csv:2: .*'Hob'.*in 2 rows\).*csv:4: .*'Hib'",
        ),
    ],
)
def test_a_wrong_key_is_reported_once_with_its_count(tables, message, load):
    with pytest.raises(prmkb.PrmkbError, match=message) as refusal:
        load(**tables)
    assert len(refusal.value.problems) == 2
