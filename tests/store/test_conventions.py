"""--key and --dangling, which a knowledge base remembers."""

import duckdb
import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError, PrmkbWarning

MODEL = """
class Port { boolean busy { [0.5, 0.5] }; }
class Call { Port port; boolean late dependson port.busy { [0.9, 0.2, 0.1, 0.8] } otherwise { [0.7, 0.3] }; }
"""
PORTS = pd.DataFrame({"code": ["OSL", "RIX"], "busy": [True, False]})
CALLS = pd.DataFrame({"port": ["OSL", "OSL", "TLL"], "day": ["1.0", "2|3", "1"], "id": ["x", "x", "y"]})
KEYS = ["Port=code", "Call=port,day"]


@pytest.fixture
def kb(tmp_path):
    (tmp_path / "m.o3prm").write_text(MODEL)
    return prmkb.open(tmp_path / "m.o3prm")


def links(kb):
    return sorted(kb.sql("SELECT id, target_id FROM links"))


@pytest.mark.slow
def test_keys_and_unset_references_hold_for_later_loads_and_for_an_export(kb, tmp_path):
    with pytest.raises(PrmkbError, match="there is no Port with that id"):
        kb.load(Port=PORTS, Call=CALLS, key=KEYS)
    with pytest.warns(PrmkbWarning, match="names no Port in this row"):
        kb.load(Port=PORTS, Call=CALLS, key=KEYS, dangling="unset")
    assert links(kb) == [("OSL|1", "OSL"), (r"OSL|2\|3", "OSL")]
    assert kb.query("Call[TLL|1].late")["Call[TLL|1].late"]["true"] == pytest.approx(0.3)

    kb.export(tmp_path / "out")
    for base in (kb, prmkb.open(tmp_path / "out")):
        with pytest.warns(PrmkbWarning, match="left unset"):
            report = base.load(Call=pd.DataFrame({"DAY": [1, 5], "port": ["OSL", "HEL"], "late": True}))
        assert (report.instances.added, report.findings.added) == (1, 2)
        assert base.observe(Port=PORTS.assign(busy=False)).findings.changed == 1
        assert base.remove(Port=PORTS[1:]).instances.removed == 1


def test_a_dangling_reference_can_create_its_target_which_a_later_row_fills_in(kb):
    report = kb.load(Port=PORTS, Call=CALLS, key={"Port": "code", "Call": ["port", "day"]}, dangling="create")
    assert (report.instances.added, links(kb)[-1]) == (6, ("TLL|1", "TLL"))
    assert kb.query("Call[TLL|1].late")["Call[TLL|1].late"]["true"] == pytest.approx(0.45)
    assert not kb.load(Port=pd.DataFrame({"code": ["TLL"], "busy": [True]})).instances
    assert kb.query("Call[TLL|1].late")["Call[TLL|1].late"]["true"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"key": "Port=cod"}, "no column 'cod'"),
        ({"key": "Prot=code"}, "no class 'Prot'"),
        ({"key": "Port"}, "does not name the columns"),
        ({"key": "Port=id"}, "duplicate id"),
        ({"dangling": "drop"}, "cannot be 'drop'"),
    ],
)
def test_wrong_options_are_refused(kb, options, cause):
    with pytest.raises(PrmkbError, match=cause):
        kb.load(Port=PORTS.assign(id=1), **options)


def test_a_model_carries_conventions_and_a_database_holds_tables(kb, tmp_path):
    with duckdb.connect(tmp_path / "own.duckdb") as own:
        own.execute("CREATE TABLE harbours AS SELECT 'OSL' AS code, true AS busy")
    notes = '// prmkb load: Port table "harbours"\n// prmkb load: Port key ["code"]\n'
    (model := tmp_path / "m.o3prm").write_text(MODEL + notes)
    kb.load(model, tmp_path / "own.duckdb")
    assert list(kb.sql("SELECT instance, state FROM evidence")) == [("OSL", "true")]
    model.write_text(MODEL + notes.replace('["code"]', "code"))
    with pytest.raises(PrmkbError, match=r"m.o3prm:5: error: the key cannot be 'code'"):
        kb.load(model)
