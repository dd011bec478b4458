"""`logistic` and `ordinal` attributes. The oracles are their formulas, scikit-learn, and SciPy's
optimiser."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import prmkb
from tests.bases import from_files, records, write_table

LOANS = """
class Branch { labels(north, south) region { [0.4, 0.6] }; }
class Loan {
  Branch branch;
  param real amount;
  real(0, 30, 99) age { [0.5, 0.5] };
  labels(car, home) use { [0.5, 0.5] };
  boolean bad = logistic(amount, age, branch.region, given use, per branch, per branch by use) {
    *: -1;  amount: 0.01;  amount = ?: 0.7;  age = 20: 1;  age = 60: -1;
    branch.region = south: 0.5;  branch.region = ?: -0.25;  use = home: -0.3;  branch = b: 0.2;
    branch by use = "a & car": 2;
  };
}"""


@pytest.fixture
def loans(tmp_path):
    rows = "id,branch,amount,age,use 1,a,100,30,home 2,b,,70, 3,,50,,car"
    return from_files(tmp_path, LOANS, Branch="id,region a,north b,", Loan=rows)


def bad(kb, loan, **options):
    return kb.query(name := f"Loan[{loan}].bad", **options)[name]["true"]


def test_written_effects_add_up_and_survive_an_export(loans, tmp_path):
    expected = [expit(-1 + 1 + 0.5 - 0.3), 0.4 * expit(-1.1) + 0.6 * expit(-0.6), expit(-1 + 0.5 - 0.25)]
    loans.export(tmp_path / "out")
    with pytest.warns(prmkb.PrmkbWarning) as said:
        loans.export(tmp_path / "flat.bif")
    assert any("Loan.bad had to be tabulated" in str(each.message) for each in said)
    for kb in (loans, prmkb.open(tmp_path / "out")):
        assert [bad(kb, k) for k in (1, 2, 3)] == pytest.approx(expected, rel=1e-12)
    shown = loans.sql("SELECT term, number, state, effect FROM effect_entries WHERE input = 'age'")
    assert list(map(tuple, shown)) == [("point", 20, "true", 1), ("point", 60, "true", -1)]
    assert len(loans.plot("Loan.bad", effects=True).figure.axes) == 6


def test_a_number_may_be_supposed_or_observed(loans, tmp_path):
    before = bad(loans, 1)
    assert bad(loans, 1, given="Loan[1].age=50") == pytest.approx(expit(-0.8))
    assert bad(loans, 1, ignore="Loan[1].use") == pytest.approx(expit(0.5))
    assert bad(loans, 1, given="Loan[1].use=car") == pytest.approx(expit(2.5))
    assert bad(loans, 1) == before
    loans.observe("Loan[1].age=40")
    assert bad(loans, 1) == pytest.approx(expit(-0.3))
    with pytest.raises(prmkb.PrmkbError, match="age as given"):
        bad(loans, 1, do="Loan[1].age=50")
    with pytest.raises(prmkb.PrmkbError, match="cannot differ from case to case"):
        loans.batch(write_table(tmp_path / "cases.csv", ["Loan[1].age"], [[50]]), "Loan[1].bad")


def test_why_and_sensitivity_cover_effects(loans):
    weights = {row["finding"]: row["weight"] for row in records(loans.why("Loan[1].bad=true"))}
    expected = {"Loan[1].amount=100": 0.3, "Loan[1].age=30": 0.5, "Loan[1].use=home": -0.3}
    assert {name: weights[name] for name in expected} == pytest.approx(expected)
    slopes = {row["parameter"]: row["derivative"] for row in records(loans.sensitivity("Loan[1].bad=true"))}
    expected = {
        "bad: *": 1,
        "bad: amount": 100,
        "bad: age = 20.0": 0.75,
        "bad: age = 60.0": 0.25,
        "bad: use = home": 1,
    }
    assert {name: slopes[name] / (expit(0.2) * expit(-0.2)) for name in expected} == pytest.approx(expected)


def drawn(rng, probs):
    return (rng.random((len(probs), 1)) > probs.cumsum(axis=1)).sum(axis=1)


def predicted(kb, states):
    answer = kb.query("Row.y", ignore="Row.y")
    return np.array([list(answer[name].values()) for name in answer]).reshape(-1, states)


@pytest.mark.parametrize(("link", "states"), [("logistic", 2), ("logistic", 3), ("ordinal", 4)])
def test_without_a_penalty_it_is_the_maximum_likelihood(tmp_path, link, states):
    rng = np.random.default_rng(states)
    x, kind = rng.normal(50, 10, 300).round(2), rng.integers(3, size=300)
    y = np.digitize((x - 50) / 10 + kind / 2 + rng.logistic(size=300), np.arange(states - 1) - 0.5)
    write_table(tmp_path / "Row.csv", ["id", "x", "kind", "y"], zip(range(300), x, kind, y, strict=True))
    model = f"""class Row {{ param real x;  int(0, 2) kind {{ ? }};
      int(0, {states - 1}) y = {link}(x, kind) {{ ? }}; }}"""
    kb = from_files(tmp_path, model)
    kb.fit(prior=0)
    design = np.column_stack([(x - 50) / 10, kind == 1, kind == 2])
    if link == "logistic":
        regression = pytest.importorskip("sklearn.linear_model").LogisticRegression(C=np.inf, tol=1e-10)
        expected = regression.fit(design, y).predict_proba(design)
    else:

        def probs(theta):
            above = expit((design @ theta[:3])[:, None] + np.sort(theta[3:])[::-1])
            return -np.diff(np.column_stack([np.ones(300), above, np.zeros(300)]))

        best = minimize(
            lambda theta: -np.log(probs(theta)[np.arange(300), y]).sum(), [0, 0, 0, 1, 0, -1], tol=1e-9
        )
        expected = probs(best.x)
    assert predicted(kb, states) == pytest.approx(expected, abs=1e-5)


def test_curves_blanks_and_instances_are_learned(tmp_path):
    rng = np.random.default_rng(0)
    x, noise, shop = rng.uniform(-3, 3, 3000).round(3), rng.normal(size=3000), rng.integers(150, size=3000)
    blank = rng.random(3000) < 0.1
    truth = expit(np.where(blank, 1.5, 2 * np.cos(1.5 * x)) + rng.normal(0, 0.3, 150)[shop])
    rows = zip(
        range(3000), np.where(blank, "", x.astype(str)), noise, shop, rng.random(3000) < truth, strict=True
    )
    write_table(tmp_path / "Row.csv", ["id", "x", "noise", "shop", "y"], rows)
    write_table(tmp_path / "Shop.csv", ["id"], zip(range(150)))
    model = """class Shop { }
    class Row { Shop shop;  param real x;  param real noise;
      boolean y = logistic(x, noise, per shop) { ? }; }"""
    kb = from_files(tmp_path, model)
    kb.fit()
    assert np.abs((found := predicted(kb, 2))[:, 1] - truth).mean() < 0.045
    assert next(iter(kb.sql("SELECT stddev(effect) FROM effect_entries WHERE input = 'shop'")))[0] < 0.3
    kb.export(tmp_path / "out")
    assert predicted(prmkb.open(tmp_path / "out"), 2) == pytest.approx(found, rel=1e-12)


def test_em_finds_the_effect_of_a_hidden_parent(tmp_path):
    rng = np.random.default_rng(0)
    worn, x = rng.random(2000) < 0.4, rng.normal(size=2000).round(2)
    loud, y = rng.random(2000) < np.where(worn, 0.8, 0.1), rng.random(2000) < expit(-1 + 2 * worn + x)
    write_table(tmp_path / "Row.csv", ["id", "x", "loud", "y"], zip(range(2000), x, loud, y, strict=True))
    model = """class Row {
      param real x;  boolean worn { [0.6, 0.4] };
      boolean loud dependson worn { false: 0.9, 0.1;  true: 0.2, 0.8; };
      boolean y = logistic(worn, x) { ? };
    }"""
    kb = from_files(tmp_path, model)
    fitted = kb.fit(only="Row.y", prior=0)

    def loss(theta):
        chance = expit(theta[0] + theta[1] * x[:, None] + theta[2] * np.array([0, 1]))
        prior = np.where(loud[:, None], [0.6 * 0.1, 0.4 * 0.8], [0.6 * 0.9, 0.4 * 0.2])
        return -np.log((prior * np.where(y[:, None], chance, 1 - chance)).sum(axis=1)).sum()

    assert fitted.method == "em"
    assert fitted.log_likelihood == pytest.approx(-minimize(loss, np.zeros(3)).fun, abs=0.01)


def test_it_is_learned_over_time_as_the_plain_table_is(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for pump in range(30):
        on = False
        for step in range(20):
            on = rng.random() < (0.8 if on else 0.3 + 0.2 * (pump % 2))
            rows.append([pump, step, pump % 2, on if rng.random() < 0.8 else ""])
    likelihoods = []
    for name, definition in {"a": "= logistic(prev.on, size)", "b": "= logistic(prev.on, big)"}.items():
        (folder := tmp_path / name).mkdir()
        write_table(folder / "Pump.csv", ["id", "time", "size", "on"], rows)
        model = f"""class Pump {{ param real size; static boolean big {{ [0.5, 0.5] }};
          boolean on {definition} {{ ? }} initially {{ [0.6, 0.4] }}; }}"""
        kb = from_files(folder, model)
        kb.observe({f"Pump[{pump}].big": bool(pump % 2) for pump in range(30)})
        likelihoods.append(kb.fit(only="Pump.on", prior=0).log_likelihood)
    assert likelihoods[0] == pytest.approx(likelihoods[1], abs=1e-3)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("logistic(x, x) { ? }", "same input twice"),
        ("logistic(y) { ? }", "input of itself"),
        ("logistic(x) { z: 1, 1; }", "z is no input"),
        ("logistic(x) { x: 1; }", "has 1 numbers, and needs 2"),
        ("ordinal(x) { *: 0, 1; }", "do not fall"),
        ("ordinal(b) { *: 1, 0; b: 1; }", "has no slope"),
        ("ordinal(b) { *: 1, 0; b = maybe: 1; }", "no label 'maybe'"),
        ("ordinal(x) { *: 1, 0; x = 1: 1; x = 1.0: 2; }", "given twice"),
        ("ordinal(per x) { ? }", "has no slot 'x'"),
    ],
)
def test_faults_are_named(tmp_path, definition, message):
    with pytest.raises(prmkb.PrmkbError, match=message):
        from_files(tmp_path, f"class A {{ param real x; boolean b {{ ? }}; int(1, 3) y = {definition}; }}")
