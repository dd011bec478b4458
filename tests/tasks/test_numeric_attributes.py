"""Numeric attributes in small models whose answers are known in closed form."""

import io
import json
import math

import numpy as np
import pytest
from scipy import integrate, stats

import prmkb
from tests.bases import from_files, records, write_table
from tests.commands import run

ENGINE = """
type state labels(ok, worn);
class Engine {
  param real age;
  state wear { [0.8, 0.2] };
  real(0, 50, 100) load { [0.5, 0.5] };
  real heat = normal(wear) { ok: 20, 2; worn: 26, 3; };
  int stops = poisson(wear) { ok: 0.5; worn: 4; };
  real fuel = normal(wear, load, age) { ok: 5, 0.1, 1, 4, 2, 0.5; worn: 7, 0.2, 1, 8, 2, 0.5; };
  int knocks = poisson(age) { [2, 0.1] };
  %s
}
"""
HEAT = stats.norm([20, 26], [2, 3])
OVER_TIME = "boolean on dependson prev.on { *: 0.5, 0.5; } initially { [0.5, 0.5] };"


def posterior(likelihoods):
    joint = np.multiply([0.8, 0.2], likelihoods)
    return pytest.approx(joint[1] / joint.sum(), rel=1e-9)


def fuel(value, load, age):
    means = np.array([5 + 0.1 * load, 7 + 0.2 * load] if load is not None else [9, 15])
    return stats.norm(means + (2 if age is None else age), 0.5).pdf(value)


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    table = "id,age,load,heat,fuel a,3,10,25,9.9 b,,,, c,1,,,12.5"
    with from_files(tmp_path_factory.mktemp("engines"), ENGINE % "", Engine=table) as kb:
        yield kb


def worn(kb, name, **options):
    return kb.query(f"Engine[{name}].wear", **options)[f"Engine[{name}].wear"]["worn"]


def test_stored_and_given_numbers_count_exactly(kb):
    assert worn(kb, "a") == posterior(HEAT.pdf(25) * fuel(9.9, 10, 3))
    assert worn(kb, "c") == posterior(fuel(12.5, None, 1))
    assert worn(kb, "b", given={"Engine[b].stops": 3}) == posterior(stats.poisson([0.5, 4]).pmf(3))
    assert worn(kb, "a", ignore="Engine[a].fuel") == posterior(HEAT.pdf(25))


def test_a_given_input_moves_the_stored_measurement_that_reads_it(kb):
    for _ in range(3):
        assert worn(kb, "a", given="Engine[a].load=2") == posterior(HEAT.pdf(25) * fuel(9.9, 2, 3))
    assert worn(kb, "a", ignore="Engine[a].load") == posterior(HEAT.pdf(25) * fuel(9.9, None, 3))


@pytest.mark.parametrize("value", [-300, 1e6])
def test_a_number_far_from_every_mean_still_counts_exactly(kb, value, tmp_path):
    logs = np.log([0.8, 0.2]) + HEAT.logpdf(value)
    before = kb.query("Engine[b].wear", log_evidence=True).log_evidence
    result = kb.query("Engine[b].wear", given={"Engine[b].heat": value}, log_evidence=True)
    assert result["Engine[b].wear"]["worn"] == pytest.approx(1)
    assert result.log_evidence - before == pytest.approx(np.logaddexp(*logs), rel=1e-12)
    table = write_table(tmp_path / "cases.csv", ["Engine[b].heat"], [[value]])
    assert records(kb.batch(table, "Engine[b].wear"))[0]["log_evidence"] == pytest.approx(result.log_evidence)


def test_a_target_has_rows_and_json(kb):
    result, file = kb.query("Engine[b].heat", "Engine[b].wear"), io.BytesIO()
    result.write_json(file)
    summary = json.loads(file.getvalue())["numbers"]["Engine[b].heat"]
    assert [summary["mean"], summary["sd"]] == pytest.approx([21.2, math.sqrt(10.76)])
    first, *others = records(result.rows())
    assert {name: first[name] for name in summary} == summary
    assert (first["state"], [row["state"] for row in others]) == (None, ["ok", "worn"])


def test_a_batch_reads_inputs_and_names_bad_cells(kb, tmp_path):
    header = ["Engine[b].load", "Engine[b].heat", "Engine[b].stops"]
    table = write_table(tmp_path / "cases.csv", header, [[30, 24, ""], ["", "warm", 1], [30, 24, 1.5]])
    with pytest.warns(prmkb.PrmkbWarning, match="2 rows have no answer"):
        good, text, fraction = records(kb.batch(table, "Engine[b].fuel", "Engine[b].wear"))
    assert good["Engine[b].wear=worn"] == posterior(HEAT.pdf(24))
    assert good["mean_Engine[b].fuel"] == pytest.approx(10 + 5 * good["Engine[b].wear=worn"])
    assert ("needs a number" in text["error"], "needs a count" in fraction["error"]) == (True, True)


def test_voi_weighs_the_number_and_not_its_parents(kb):
    def term(value):
        joint = np.array([0.8, 0.2]) * HEAT.pdf(value)
        return joint @ np.log2(HEAT.pdf(value) / joint.sum())

    (row,) = records(kb.voi("Engine[b].wear", among="Engine[b].heat"))
    assert row["bits"] == pytest.approx(integrate.quad(term, 0, 60)[0], rel=1e-4)


@pytest.mark.slow
def test_the_worth_of_a_number_for_a_decision(tmp_path):
    more = """decision boolean repair;
      utility cost dependson repair, wear { false, ok: 0; false, worn: -100; true, *: -30; };"""
    kb = from_files(tmp_path, ENGINE % more, Engine="id,age a,1")

    def best(value):
        ok, worn = np.array([0.8, 0.2]) * HEAT.pdf(value)
        return max(-100 * worn, -30 * (ok + worn))

    (row,) = records(kb.voi(among="Engine[a].heat"))
    assert row["value"] == pytest.approx(integrate.quad(best, 0, 60, limit=200)[0] + 20, rel=2e-3)


def test_why_weighs_a_measurement(kb):
    rows = {row["finding"]: row for row in records(kb.why("Engine[a].wear=worn"))}
    assert rows["Engine[a].heat=25"]["without"] == posterior(fuel(9.9, 10, 3))
    share = np.array([0.8, 0.2]) * fuel(9.9, 10, 3)
    assert rows["Engine[a].heat=25"]["expected"] == pytest.approx(
        share @ HEAT.pdf(25) / share.sum() / HEAT.pdf(20)[0]
    )


def test_sensitivity_covers_slopes_and_blanks(kb):
    """The count of worn engines is a sum of posteriors p, and each moves by p (1 - p) · d ln density."""
    found = kb.sensitivity("Engine.wear=worn")
    rows = {
        (row["attribute"], *(row["parent_states"] or ()), row["parameter"]): row for row in records(found)
    }
    a, c = (p * (1 - p) for p in (worn(kb, "a"), worn(kb, "c")))
    by_a, by_c = a * (9.9 - 12) / 0.25, c * (12.5 - 16) / 0.25
    expected = {"mean": by_a + by_c, "slope load": 10 * by_a, "blank load": by_c, "blank age": 0}
    for term, slope in expected.items():
        assert rows["fuel", "worn", term]["derivative"] == pytest.approx(slope, rel=1e-9)
    assert any(bar.label.startswith("mean of fuel if wear=") for bar in found.chart().bars)


def test_a_plot_draws_each_row_of_a_density(kb):
    heat, _, by_load, _ = kb.plot("Engine.heat", "Engine.fuel", effects=True).figure.axes
    assert [text.get_text() for text in heat.get_legend().get_texts()] == ["ok", "worn"]
    at, curve = heat.lines[1].get_data()
    assert curve == pytest.approx(stats.norm(26, 3).pdf(at))
    at, curve = by_load.lines[1].get_data()
    assert curve == pytest.approx(7 + 0.2 * at + 2)  # the median age is 2


@pytest.mark.slow
def test_a_flat_export_says_what_it_tabulates(tmp_path):
    kb = from_files(tmp_path / "model", ENGINE % "", Engine="id,age a,1 b,2")
    with pytest.warns(prmkb.PrmkbWarning, match="is a number, so it is written as a table") as caught:
        kb.export(tmp_path / "flat.bif")
    assert len(caught) == 4
    for label, prob in prmkb.open(tmp_path / "flat.bif").query("Engine[a].heat")["Engine[a].heat"].items():
        low, high = map(float, label[1:-1].split(";"))
        assert prob == pytest.approx(np.array([0.8, 0.2]) @ (HEAT.cdf(high) - HEAT.cdf(low)))


@pytest.mark.slow
def test_a_long_table_has_inputs_at_each_step(tmp_path):
    kb = from_files(tmp_path / "model", ENGINE % OVER_TIME, Engine="id,age a,3 b,1")
    rows = [["a", 0, 10, 9.9, ""], ["b", 0, "", 12.5, ""], ["b", 1, 20, 9, 1e4]]
    table = write_table(tmp_path / "long.csv", ["id", "time", "load", "fuel", "heat"], rows)
    a, b = records(kb.batch(table, "Engine.wear", "Engine.stops", at=0))
    assert (a["wear=worn"], b["wear=worn"]) == (posterior(fuel(9.9, 10, 3)), posterior(fuel(12.5, None, 1)))
    assert a["mean_stops"] == pytest.approx(0.5 + 3.5 * a["wear=worn"])
    kb.observe(Engine=table)
    assert kb.query("Engine[a].wear@0", log_evidence=True).log_evidence == pytest.approx(
        a["log_evidence"] + b["log_evidence"]
    )


@pytest.mark.slow
def test_a_changed_parameter_drops_stored_messages(tmp_path):
    model = (ENGINE % "").replace(
        "state wear {", "state wear dependson prev.wear { ok: 1, 0; worn: 0, 1; } initially {"
    )
    kb = from_files(tmp_path, model, Engine="id,age a,3")
    kb.observe("Engine[a].fuel@0=13", "Engine[a].load@0=20", "Engine[a].load@2=1")
    kb.advance()
    kb.load(write_table(tmp_path / "Engine.csv", ["id", "age"], [["a", 4]]), rewrite_past=True)
    assert kb.query("Engine[a].wear@2")["Engine[a].wear@2"]["worn"] == posterior(fuel(13, 20, 4))


@pytest.mark.slow
def test_a_density_reads_the_parameters_and_the_links_of_its_step(tmp_path):
    model = f"""class Site {{ param real height default 1; }}
      class Probe {{ Site site; {OVER_TIME} real cold = normal(site.height) {{ [0, 1, 1] }}; }}"""
    kb = from_files(
        tmp_path, model, Site="id,time,height s,0,5 s,1,7 t,0,9", Probe="id,time,site p,0,s p,2,t"
    )
    assert [each["mean"] for each in kb.query("Probe.cold", at="0..3").numbers.values()] == [5, 7, 9, 9]


@pytest.mark.slow
def test_the_commands_show_numbers(tmp_path):
    for name, more in (("static", ""), ("temporal", OVER_TIME)):
        from_files(tmp_path / name, ENGINE % more, Engine="id,age a,3")
        at = "@0" if more else ""
        given = ("--given", f"Engine[a].heat{at}=25")
        assert "q95" in run("query", tmp_path / name, *given).out
        for arguments in [
            ("Engine[a].wear",),
            ("Engine[a].stops", "--at", "0..3") if more else (),
        ]:
            assert (
                run(
                    "plot", tmp_path / name, *arguments, *given * bool(arguments), "--out", tmp_path / "p.png"
                ).status
                == 0
            )
        assert (
            run(
                "report", tmp_path / name, f"Engine[a].wear{at}=worn", *given, "--out", tmp_path / "r.html"
            ).status
            == 0
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda kb: kb.query(given="Engine[b].heat=hot"), "needs a number, not 'hot'"),
        (lambda kb: kb.query(given="Engine[b].stops=-1"), "needs a count"),
        (lambda kb: kb.query(given="Engine[b].heat~0.2,0.8"), "not likelihoods"),
        (lambda kb: kb.query(given=["Engine[b].heat=1", "Engine[b].heat=2"]), "two different findings"),
        (lambda kb: kb.query("Engine[b].knocks"), r"Engine\[b\].knocks reads age, which is blank"),
        (lambda kb: kb.query("Engine[b].wear", do="Engine[b].heat=1"), "cannot force"),
        (
            lambda kb: kb.query("Engine[a].heat", do="Engine[a].wear=ok"),
            "what a measured number would have been",
        ),
        (lambda kb: kb.mpe("Engine[b].heat"), "has no states"),
        (lambda kb: kb.joint("Engine[b].heat", "Engine[b].wear"), "has no states"),
        (lambda kb: kb.why("Engine[b].heat=3"), "has no states"),
        (lambda kb: kb.ask("?- Engine.heat(b, X)."), "has no states"),
    ],
)
def test_what_a_number_cannot_be_is_refused(kb, call, message):
    with pytest.raises(prmkb.PrmkbError, match=message):
        call(kb)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("real x = poisson(wear) { ? };", "cannot be defined by poisson"),
        ("real x = normal(wear) { *: 1; };", "needs 2 values"),
        ("real x = normal(wear) { *: 1, 0; };", "must be above zero"),
        ("real x = normal(prev.wear) { ? };", "at the step before"),
        ("real x = normal(heat) { ? };", "nothing can depend"),
        ("boolean x dependson heat { ? };", "nothing can depend"),
        ("real x = normal(age, age) { ? };", "same input twice"),
    ],
)
def test_a_wrong_declaration_is_refused(line, message, tmp_path):
    with pytest.raises(prmkb.PrmkbError, match=message):
        from_files(tmp_path, ENGINE % line)
