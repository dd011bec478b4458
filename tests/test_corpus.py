"""Public models with known answers, and models that must be refused."""

import json
import re

import pytest

import prmkb
from tests.conftest import SHARED, needs_shared
from tests.oracle.comparison import cells, close, each_solver

O3PRM, NETWORKS = SHARED / "corpus/o3prm", SHARED / "corpus/bn"

# Networks whose tables are too large for the SQL engine to finish in a test's time.
COSTLY = {"barley.bif.gz", "diabetes.bif.gz", "link.bif.gz", "mildew.bif.gz", "munin1.bif.gz", "water.bif.gz"}

pytestmark = [needs_shared, pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")]


def each_case(path, key, endings=""):
    """Parametrize over the cases in a JSON file whose `key` has one of the endings."""
    cases = json.loads(path.read_text(encoding="utf-8")) if path.exists() else []
    chosen = [case for case in cases if case[key].endswith(endings)]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case[key])


def assert_answers(result, case):
    assert cells({name: result[name] for name in case["marginals"]}) == close(cells(case["marginals"]))
    assert result.log_evidence == close(case["log_evidence"])


def test_the_corpora_are_whole():
    """Without this, a missing file would only skip the tests that it feeds."""
    files = [O3PRM / "cases.json", O3PRM / "invalid.json", NETWORKS / "cases.json"]
    assert [len(json.loads(path.read_bytes())) for path in files] == [123, 33, 60]


@each_solver
@each_case(O3PRM / "cases.json", "file")
def test_o3prm_models(case, solver):
    classpath = [O3PRM / case["classpath"]] if "classpath" in case else []
    with prmkb.open(None) as kb:
        kb.load(O3PRM / case["file"], system=case["system"], classpath=classpath)
        result = kb.query(given=case["evidence"], **solver)

    assert_answers(result, case)
    assert all(list(result[name]) == list(probs) for name, probs in case["marginals"].items())


@each_solver
@each_case(NETWORKS / "cases.json", "file", (".bif", ".bif.gz"))
def test_bif_networks(case, solver):
    if solver["engine"] == "sql" and case["file"] in COSTLY:
        pytest.skip("too costly for the SQL engine")
    with prmkb.open(None) as kb:
        kb.load(NETWORKS / case["file"])
        result = kb.query(*case["marginals"], given=case["evidence"], log_evidence=True, **solver)

    assert_answers(result, case)


@each_case(O3PRM / "invalid.json", "name")
def test_an_invalid_model_is_refused_with_its_line_and_leaves_no_file(case, tmp_path):
    model = tmp_path / "model.o3prm"
    model.write_text(case["text"])

    with pytest.raises(prmkb.PrmkbError) as refusal, prmkb.open(tmp_path / "kb.duckdb") as kb:
        kb.load(model, system="S")

    place = re.search(r"model\.o3prm:(\d+): error: \S", str(refusal.value))
    assert place and 1 <= int(place[1]) <= len(case["text"].splitlines()), refusal.value
    assert list(tmp_path.iterdir()) == [model]
