"""Each kind of result has the columns and the JSON that it declares, and so is known as an earlier result."""

import json

import pytest

import prmkb
from prmkb.results import output
from prmkb.results.earlier_results import is_answer, is_earlier, layouts
from tests.commands import DATACENTER, UMBRELLA, succeed

pytestmark = pytest.mark.filterwarnings("ignore:.*name no variable")
FIXTURES = DATACENTER.parent
GOAL = "Rack[1].dark=true"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Results of every kind that has a layout, with and without their optional columns."""
    (model := tmp_path_factory.mktemp("layouts") / "day.o3prm").write_text(UMBRELLA)
    kb, days, waterworks = prmkb.open(DATACENTER), prmkb.open(model), prmkb.open(FIXTURES / "waterworks")
    found = [
        days.query("rain", at="0..2"),
        days.mpe(given="umbrella@1=true"),
        kb.mpe(),
        kb.mpe("Rack.dark", top=2),
        kb.check(["Service[web].available=true", "Server.state=down"]),
        waterworks.decide(),
        waterworks.voi(),
        prmkb.run_requests(FIXTURES / "requests" / "garden.o3prmr"),
    ]
    for approximate in (False, True):
        found += [
            kb.query("Rack.dark", approximate=approximate),
            kb.joint("Rack.dark", approximate=approximate),
            kb.batch(FIXTURES / "whatif.csv", "Site.outage", approximate=approximate),
            kb.why(approximate=approximate),
            kb.why(GOAL, approximate=approximate),
            kb.sensitivity(GOAL, approximate=approximate),
            kb.importance(GOAL, approximate=approximate),
            kb.cuts("Service[billing].available=false"),
            kb.cuts("Service[billing].available=false", count=True),
            kb.voi("Rack[1].dark", approximate=approximate),
        ]
    return found


def test_every_layout_is_that_of_a_result(results):
    headers = [output.rows_of(result).columns for result in results]
    assert all(any(layout.others_in(header) is not None for header in headers) for layout in layouts())
    assert all(result.layout in layouts() for result in results)


@pytest.mark.parametrize("ending", ["csv", "json", "parquet"])
def test_every_result_is_known_again(ending, results, tmp_path):
    for number, result in enumerate(results):
        prmkb.write(result, path := tmp_path / f"{number}.{ending}")
        assert is_earlier(path, output.rows_of(result).columns), result
        assert ending == "json" or is_answer(path), result


def test_to_json_gives_what_is_written(results, tmp_path):
    kb = prmkb.open(DATACENTER)
    for number, result in enumerate([*results, kb.info(), kb.sample(seed=1), kb.sql("FROM instances")]):
        prmkb.write(result, path := tmp_path / f"{number}.json")
        assert result.to_json() == path.read_text(encoding="utf-8") and json.loads(result.to_json())
    assert kb.query("Rack.dark").to_json() == succeed("query", DATACENTER, "Rack.dark", "--format", "json")
