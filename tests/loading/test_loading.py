"""Tables into a knowledge base: what is stored, what is reported and what is refused."""

from unittest.mock import create_autospec

import pytest

import prmkb
from prmkb.loading import stored_order
from prmkb.store.file.database import Database
from prmkb.store.write_report import Changes, Report
from tests.conftest import ROOT
from tests.plant import FILES, PLANT, plant, rows, write

FEEDS = "SELECT id, target_id FROM links WHERE slot = 'feed'"


@pytest.fixture
def kb(tmp_path):
    return plant(tmp_path)


@pytest.fixture(scope="module")
def refusing(tmp_path_factory):
    kb = plant(tmp_path_factory.mktemp("plant"))
    kb.observe("Unit[7].load=mid", "Unit[9].hot=true")
    return kb


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Unit.csv", "id,hall\n7,1\n8,5", r"Unit.csv:3: .*'5', but there is no Hall"),
        ("Unit.csv", "id,hall\n7,Unit[8]", r"Unit.csv:2: .*needs a Hall, and Unit\[8\] is a Unit"),
        ("Unit.csv", "id,hall\n7,1\n8,1\n7,2", r"Unit.csv:4: .*duplicate id '7'.*Unit.csv:2"),
        ("Pump.csv", "id,hall\n7,1", r"Pump.csv:2: .*duplicate id '7'"),
        ("Unit.csv", "id,hall\n,1", r"Unit.csv:2: .*no id"),
        ("Unit.csv", "id,load\n7,low\n8,hihg", r"Unit.csv:3: .*no state 'hihg'\n.*did you mean 'high'"),
        ("Unit.csv", "id,feed\n7,9", r"Unit.csv:2: .*cycle: Unit\[7\].idle .*Pump\[9\].idle"),
        ("Unit.csv", "id,feed\n7,7", r"Unit.csv:2: .*cycle"),
        ("Unit.csv", "id,feed\n10,7", r"Unit.csv:2: .*Unit\[10\].hall is not set"),
        ("Unit.csv", "id,hall\n8,", r"Unit.csv:2: .*Unit\[8\].hall is not set"),
        ("Unit.csv", "id,wear\n7,much", r"Unit.csv:2: .*needs a number"),
        ("Unit.csv", "id,wear\n7,1.5", r"Unit.csv:2: .*wear = 1.5"),
        ("Unit.csv", "id,hot\n7,true", r"Unit.csv:2: .*a Unit has no member hot"),
        ("Unit.csv", "id,class\n7,Hall", r"Unit.csv:2: .*'Hall' is not a class"),
        ("Unit.csv", "id,class\n9,Unit", r"Unit.csv:2: .*Pump\[9\].hot=true no longer fits"),
        ("Unit.csv", "tag,hall\n7,1", r"no column named id"),
        ("Unit.feed.csv", "id,feed\n9,7\n9,8", r"Unit.feed.csv:3: .*two values.*Unit.feed.csv:2"),
        ("Unit.above.csv", "id,above\n6,7", r"Unit.above.csv:2: .*no Unit with id '6'"),
        ("Unti.csv", "id\n7", r"no class 'Unti'\n.*did you mean 'Unit'"),
        ("model.o3prm", PLANT.replace("mid", "medium"), r"Unit\[7\].load=mid no longer fits"),
        ("model.o3prm", PLANT.replace("Pump", "Fan"), r"no class Pump, of which 1"),
        ("model.o3prm", PLANT.replace("feed", "source"), r"Unit has no slot feed"),
    ],
    ids=lambda value: value[:24],
)
def test_a_fault_is_refused_with_its_row(refusing, name, text, message, tmp_path):
    before = refusing.info()
    with pytest.raises(prmkb.PrmkbError, match=message):
        refusing.load(*write(tmp_path, {name: text}))
    assert refusing.info() == before


def test_a_refused_or_dry_first_load_leaves_no_file(tmp_path):
    (folder := tmp_path / "out").mkdir()
    kb = prmkb.open(folder / "kb.duckdb")
    assert kb.load(*write(tmp_path, FILES), dry_run=True).instances == Changes(added=5)
    with pytest.raises(prmkb.PrmkbError, match="no Hall"):
        kb.load(*write(tmp_path, FILES | {"Hall.csv": "id\n1"}))
    assert list(folder.iterdir()) == []


@pytest.mark.slow
def test_reports_count_what_differs(kb, tmp_path):
    assert not kb.load(*write(tmp_path, FILES))
    table = "id,class,hall,feed,wear,load\n7,Pump,2,,0.2,low\n8,Unit,1,,,\n10,Unit,1,7,,"
    assert kb.load(*write(tmp_path, {"Unit.csv": table}), sync=True) == Report(
        instances=Changes(1, 1, 1), links=Changes(2, 1, 3), properties=Changes(1), findings=Changes(1)
    )
    assert kb.remove("Unit[7]") == Report(
        instances=Changes(removed=1),
        links=Changes(removed=2),
        properties=Changes(removed=1),
        findings=Changes(removed=1),
    )


def test_removals_that_would_harm_are_refused(refusing, tmp_path):
    with pytest.raises(prmkb.PrmkbError, match=r"(?s)Unit\[7\].hall is not set.*Unit\[8\].hall"):
        refusing.remove("Hall[1]")
    with pytest.raises(prmkb.PrmkbError, match="would remove everything"):
        refusing.load(*write(tmp_path, {"Unit.csv": "id"}), sync=True)
    with pytest.raises(prmkb.PrmkbError, match=r"no instance or rule 'Unit\[6\]'"):
        refusing.remove("Unit[6]")


def test_empty_cells_clear_settings_but_keep_evidence(kb, tmp_path):
    with pytest.warns(prmkb.PrmkbWarning, match="kept as properties: owner"):
        kb.load(*write(tmp_path, {"Unit.csv": "id,wear,owner,load\n7,0.5,ops,mid\n8,0.2,lab,"}))
    assert kb.query("Unit[7].broken")["Unit[7].broken"]["true"] == pytest.approx(0.52)
    kb.load(*write(tmp_path, {"Unit.csv": "id,wear,load\n7,,"}))
    assert rows(kb, "SELECT id, name, value FROM properties") == [
        ("7", "owner", "ops"),
        ("8", "owner", "lab"),
        ("8", "wear", "0.2"),
    ]
    result = kb.query("Unit[7].broken", "Unit[7].load")
    assert result["Unit[7].broken"]["true"] == pytest.approx(0.16)
    assert result["Unit[7].load"]["mid"] == 1


def test_any_file_is_reshaped_by_a_select(kb, tmp_path):
    (path,) = write(tmp_path, {"assets.csv": "tag,parent,live\n9,7,y\n8,,n"})
    kb.load(f"Unit={path}", select="SELECT tag AS id, parent AS feed FROM input WHERE live = 'y'")
    kb.observe(f"Unit={path}", select="SELECT tag AS id, live = 'n' AS broken FROM input")
    assert rows(kb, FEEDS) == [("8", "7"), ("9", "7")]
    assert rows(kb, "SELECT instance, state FROM evidence") == [("8", "true"), ("9", "false")]


@pytest.mark.parametrize(
    ("library", "maker"), [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")]
)
def test_frames_are_keywords(kb, library, maker):
    frame = getattr(pytest.importorskip(library), maker)
    kb.load(Unit=frame({"id": [8, 9], "feed": [None, 7.0]}))
    kb.observe(Unit=frame({"id": [7, 8], "broken": [True, False]}))
    kb.remove(Unit=frame({"id": [8.0]}))
    assert rows(kb, FEEDS) == [("9", "7")]
    assert rows(kb, "SELECT instance, state FROM evidence") == [("7", "true")]


@pytest.mark.parametrize(("declared", "used"), [(".0", ""), ("", ".0"), (",0", ".00")])
def test_a_whole_id_is_found_with_or_without_a_decimal_part(declared, used, tmp_path):
    def spelt(name, text):
        return write(tmp_path, {name: text.format(d=declared, u=used)})

    kb = prmkb.open()
    kb.load(
        *write(tmp_path, {"model.o3prm": PLANT}),
        *spelt("Hall.csv", "id;dark\n1{d};"),
        *spelt("Unit.csv", "id;hall;feed\n7{d};1{u};\n10{d};Hall[1{u}];7{u}\n9{d};1;"),
    )
    assert kb.load(*spelt("Unit.csv", "id;wear\n7{u};0.2")).instances == Changes()
    kb.load(*spelt("Unit.above.csv", "id;above\n10{u};7{u}"))
    kb.observe(*spelt("Unit.csv", "id;load\n7{u};low"))
    kb.remove(*spelt("Unit.csv", "id;load\n9{u};"))
    assert rows(kb, "SELECT id, slot, target_id FROM links") == [
        (f"10{declared}", "above", f"7{declared}"),
        (f"10{declared}", "feed", f"7{declared}"),
        (f"10{declared}", "hall", f"1{declared}"),
        (f"7{declared}", "hall", f"1{declared}"),
    ]
    assert rows(kb, "SELECT instance FROM evidence") == [(f"7{declared}",)]


@pytest.mark.filterwarnings("ignore:.*two instances")
def test_a_decimal_part_that_is_meant_stays(kb, tmp_path):
    kb.load(*write(tmp_path, {"Hall.csv": "id\n3.0\n3.5\n4\n4.0\n05.0"}))
    assert not kb.load(*write(tmp_path, {"Hall.csv": "id\n3.0"}))
    kb.load(*write(tmp_path, {"Unit.csv": "id,hall\n7,3\n8,4.0\n9,4"}))
    assert rows(kb, "SELECT id, target_id FROM links WHERE slot = 'hall'") == [
        ("7", "3.0"),
        ("8", "4.0"),
        ("9", "4"),
    ]
    assert rows(kb, "SELECT id FROM instances WHERE id LIKE '%5.0'") == [("05.0",)]
    with pytest.raises(prmkb.PrmkbError, match=r"Unit.csv:2: .*several instances"):
        kb.load(*write(tmp_path, {"Unit.csv": "id,hall\n7,4.00"}))
    with pytest.raises(prmkb.PrmkbError, match=r"Hall.csv:2: .*several instances"):
        kb.observe(*write(tmp_path, {"Hall.csv": "id,dark\n4.00,true"}))


def test_a_class_column_ignores_letter_case(kb, tmp_path):
    kb.load(*write(tmp_path, {"Unit.csv": "id,class\n7,PUMP\n9,unit"}))
    assert rows(kb, "SELECT id FROM instances WHERE class = 'Pump'") == [("7",)]


def test_a_lifted_network_keeps_its_names(tmp_path):
    kb = prmkb.open(tmp_path / "asia.duckdb")
    kb.load(ROOT / "benchmarks/asia.bif", lift=True)
    assert kb.query("dysp")["dysp"]["yes"] == pytest.approx(0.435971, abs=1e-6)
    kb.observe("xray=yes")
    assert kb.query("lung")["lung"]["yes"] == pytest.approx(0.488711, abs=1e-6)


def test_more_classes_and_rows_take_no_more_statements(tmp_path, monkeypatch):
    def statements(size):
        model = "\n".join(
            f"""class C{k} {{
                C{k} up;
                boolean on dependson up.on {{ [0.1, 0.2, 0.9, 0.8] }} otherwise {{ [0.5, 0.5] }};
            }}"""
            for k in range(size)
        )
        table = "\n".join(["id,up,on", *(f"{k},{k - 1 if k else ''},true" for k in range(size))])
        fetch.reset_mock()
        prmkb.open().load(*write(tmp_path, {"model.o3prm": model, "C0.csv": table}))
        return fetch.call_count

    monkeypatch.setattr(
        Database, "fetch", fetch := create_autospec(Database.fetch, side_effect=Database.fetch)
    )
    assert statements(100) == statements(2)


def test_properties_become_slots_and_findings_when_the_model_learns_their_names(tmp_path):
    kb = prmkb.open()
    table = {"D.csv": "id,boss,led,room\na,b,true,1\nb,,true,1\nc,a,true,2"}
    with pytest.warns(prmkb.PrmkbWarning, match="kept as properties"):
        kb.load(*write(tmp_path, table | {"m.o3prm": "class D { boolean f { [0.9, 0.1] }; }"}))
    model = "class D { D boss; boolean f { [0.9, 0.1] }; boolean led { [0.5, 0.5] }; }"
    kb.load(*write(tmp_path, {"m.o3prm": model, "D.csv": "id,boss,led\nc,b,false"}))
    assert rows(kb, "SELECT id, target_id FROM links") == [("a", "b"), ("c", "b")]
    assert rows(kb, "SELECT instance, state FROM evidence") == [("a", "true"), ("b", "true"), ("c", "false")]
    assert rows(kb, "SELECT DISTINCT name FROM properties") == [("room",)]


def test_sync_names_the_subclasses_that_it_leaves_alone(tmp_path):
    kb = plant(tmp_path)
    with pytest.warns(prmkb.PrmkbWarning, match="keeps the instances of Pump"):
        assert not kb.load(*write(tmp_path, {"Unit.csv": "id\n7\n8"}), sync=True)


@pytest.mark.parametrize("form", [lambda conflicts: conflicts, lambda conflicts: conflicts.to_pandas()])
def test_conflicts_are_retracted_without_a_file(form, tmp_path):
    kb = plant(tmp_path)
    with pytest.warns(prmkb.PrmkbWarning, match="impossible"):
        kb.observe("Unit[7].idle=true", "Unit[8].idle=false")
    assert kb.observe(retract=form(kb.check())).findings.removed == 2
    assert not kb.observe(retract=form(kb.check()))


def test_a_frame_without_its_class_is_refused(tmp_path):
    kb = plant(tmp_path)
    frame = kb.sql("SELECT id FROM instances").to_pandas()
    for verb in (kb.load, kb.observe, kb.remove, lambda frame: kb.query(given=frame)):
        with pytest.raises(prmkb.PrmkbError, match="Server=frame"):
            verb(frame)


def test_a_life_may_begin_before_the_first_step(tmp_path):
    kb = prmkb.open()
    kb.load(ROOT / "fixtures/fleet", step="1d", start="2026-03-02")
    kb.load(*write(tmp_path, {"Machine.csv": "id,first_step\nold,2020-01-01"}))
    assert kb.query("Machine[old].health", at=0)["Machine[old].health@0"]["good"] == pytest.approx(0.9)


def test_a_wide_table_loads_in_little_memory(tmp_path):
    words = [f"w{k}" for k in range(300)]
    model = f"class Paper {{ {' '.join(f'boolean {word} {{ [0.5, 0.5] }};' for word in words)} }}"
    lines = [",".join([str(row), *(str(row == k) for k in range(300))]) for row in range(300)]
    kb = prmkb.open(tmp_path / "kb.duckdb")
    kb.load(
        *write(tmp_path, {"m.o3prm": model, "Paper.csv": "\n".join([",".join(["id", *words]), *lines])}),
        memory="200MB",
    )
    assert rows(
        kb,
        "SELECT count(*), count(*) FILTER ((attribute = 'w' || instance) = (state = 'true')) FROM evidence",
    ) == [(90_000, 90_000)]


def test_variables_and_arcs_are_stored_by_component_across_chunks(tmp_path, monkeypatch):
    def stored():
        kb = plant(tmp_path)
        return [list(kb.sql(f"FROM {table}")) for table in ("variable", "arc")]

    whole = variables, arcs = stored()
    assert arcs == sorted(arcs)
    assert variables == sorted(variables, key=lambda row: (row[1], row[0]))
    monkeypatch.setattr(stored_order, "CHUNK_VARIABLES", 2)
    assert stored() == whole
