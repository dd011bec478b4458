"""Published networks in every format, against answers that were computed elsewhere."""

import json
import re

import numpy as np
import pytest

import prmkb
from tests.conftest import SHARED, needs_shared
from tests.oracle.comparison import cells, close

pytestmark = [needs_shared, pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")]

CORPUS = SHARED / "corpus" / "bn"
CASES = json.loads((CORPUS / "cases.json").read_text(encoding="utf-8")) if CORPUS.is_dir() else []
SLOW_IN_SQL = {f"{name}.bif.gz" for name in ("barley", "diabetes", "link", "mildew", "munin1", "munin2")}
MINED = {"alarm.bif.gz", "pigs.bif.gz", "tutorial6.xdsl"}


def ours(values):
    """The corpus writes step 2 of `Rain` as `Rain[2]`."""
    return {re.sub(r"\[(\d+)\]$", r"@\1", name): value for name, value in values.items()}


def published(name):
    """Return the numbers of a file of UAI answers that follow the number of variables."""
    return (CORPUS / name).read_text().split()[2:]


@pytest.mark.parametrize("file", sorted({case["file"] for case in CASES}))
@pytest.mark.slow
def test_marginals_and_evidence_of_each_network(file):
    prior, posterior = (case for case in CASES if case["file"] == file)
    runs = [(prior, {}), (posterior, {"engine": "numpy"})]
    runs += [(posterior, {"engine": "sql"})] * (file not in SLOW_IN_SQL)
    runs += [(posterior, {"method": "pd"})] * (file in MINED)
    with prmkb.open(CORPUS / file) as kb:
        for case, solver in runs:
            marginals = ours(case["marginals"])
            result = kb.query(*marginals, given=ours(case["evidence"]), log_evidence=True, **solver)

            assert cells(result) == close(cells(marginals))
            assert result.log_evidence == pytest.approx(case["log_evidence"], rel=0, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "evidence", "log_total"),
    [
        ("ChestClinic", "ChestClinic.evid", -2.204641656),
        ("pedigree1", "pedigree1.evid", -41.290076947),
        ("pedigree1", None, -32.482957615),
        ("Promedus_24", "Promedus_24.uai.evid", -13.497318928),
        ("Promedus_24", None, 0),
        ("Grids_12", "Grids_12.uai.evid", 697.881205530),
    ],
)
def test_total_weight_of_uai_models(name, evidence, log_total):
    with prmkb.open(CORPUS / f"{name}.uai") as kb:
        result = kb.query("0", given=evidence and CORPUS / evidence, log_evidence=True)

    assert result.log_evidence == pytest.approx(log_total, rel=0, abs=1e-9)


@pytest.mark.parametrize(("name", "log_best"), [("Promedus_24", -14.051126446), ("Grids_12", 695.824870439)])
def test_marginals_and_best_weight_of_the_uai_competition(name, log_best):
    with prmkb.open(CORPUS / f"{name}.uai") as kb:
        kb.observe(CORPUS / f"{name}.uai.evid")
        marginals, best = kb.query(), kb.mpe()
        weight = kb.query("0", given=best.states, log_evidence=True).log_evidence

    listed = [[len(probs), *probs.values()] for probs in (marginals[str(k)] for k in range(len(marginals)))]
    assert np.concatenate(listed) == pytest.approx(np.array(published(f"{name}.uai.MAR"), float), abs=1e-6)
    assert [best.log_probability, weight] == pytest.approx([log_best] * 2, rel=0, abs=1e-9)
