"""`fit --structure`, against scores that pandas works out, and worlds whose arcs are known."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError, PrmkbWarning


def base(tmp_path, model, **tables):
    (tmp_path / "m.o3prm").write_text(model)
    (kb := prmkb.open()).load(tmp_path / "m.o3prm", **tables)
    return kb


def unknown(names):
    return " ".join(f"boolean {name} {{ ? }};" for name in names)


def table(**columns):
    return pd.DataFrame(columns).rename_axis("id")


def arcs(fitted):
    return {f"{arc.parent} > {arc.child}" for arc in fitted.arcs}


def parents(kb):
    return {name: set(chains) for name, chains in kb.sql("SELECT attribute, parents FROM attributes")}


def bic(frame, child, chosen):
    def entropy(columns):
        counts = frame.groupby(columns).size() if columns else pd.Series([len(frame)])
        return (counts * np.log(counts)).sum()

    free = (frame[child].nunique() - 1) * math.prod(frame[name].nunique() for name in chosen)
    return entropy([*chosen, child]) - entropy([*chosen]) - math.log(len(frame)) / 2 * free


def random_cases(rng, rows=1500):
    frame = pd.DataFrame(index=range(rows))
    for name in "abcd":
        row = sum(
            (frame[other] * 3**k for k, other in enumerate(frame) if rng.random() < 0.6), np.zeros(rows, int)
        )
        frame[name] = (rng.random((rows, 1)) > rng.dirichlet([0.7] * 3, 27).cumsum(axis=1)[row]).sum(axis=1)
    return frame


FLAT = "class N { " + " ".join(f"int(0, 2) {name} {{ ? }};" for name in "dbca") + " }"


@pytest.mark.parametrize("seed", range(3))
def test_it_reaches_the_best_score_of_all_graphs_and_reports_true_gains(tmp_path, seed):
    cases, kb = random_cases(np.random.default_rng(seed)), base(tmp_path, FLAT)
    fitted = kb.fit(cases.value_counts().reset_index(), weight="count", structure=True)
    families = {
        (child, some): bic(cases, child, some)
        for child in "abcd"
        for size in range(4)
        for some in itertools.combinations("abcd".replace(child, ""), size)
    }
    best = max(
        sum(
            max(
                score
                for (child, some), score in families.items()
                if child == name and set(some) <= set(order[:k])
            )
            for k, name in enumerate(order)
        )
        for order in itertools.permutations("abcd")
    )
    found = {name: tuple(sorted(some)) for name, some in parents(kb).items()}
    assert sum(map(families.get, found.items())) == pytest.approx(best)
    for arc in fitted.arcs:
        without = tuple(name for name in found[arc.child] if name != arc.parent)
        assert arc.gain == pytest.approx(
            families[arc.child, found[arc.child]] - families[arc.child, without], abs=1e-3
        )


def test_a_gain_with_blanks_is_that_of_the_rows_which_have_the_whole_family(tmp_path):
    rng = np.random.default_rng(0)
    cases = random_cases(rng)[["a", "d"]].assign(d=lambda f: np.where(rng.random(1500) < 0.5, f.a, f.d))
    cases = cases.where(rng.random(cases.shape) > 0.3)
    (arc,) = base(tmp_path, FLAT).fit(cases, structure=True).arcs
    assert arc.gain == pytest.approx(bic(cases.dropna(), "d", "a") - bic(cases.dropna(), "d", ""), abs=1e-3)


@pytest.mark.slow
def test_written_arcs_stay_options_bind_and_learned_arcs_are_kept_apart(tmp_path):
    cases = random_cases(np.random.default_rng(1))
    kb = base(tmp_path, model := FLAT.replace("a { ?", "a dependson d { ?"))
    kb.fit(cases, structure=True, forbid=["*->b", "N.b -> c"], max_parents=1)
    found = parents(kb)
    assert found["a"] == {"d"} and not found["b"] and len(found["c"]) == 1 and found["c"] != {"b"}

    before = kb.query("a", given="c=1")["a"]
    kb.load(tmp_path / "m.o3prm")
    kb.export(tmp_path / "out")
    for each in (kb, prmkb.open(tmp_path / "out")):
        assert (parents(each), each.query("a", given="c=1")["a"]) == (found, pytest.approx(before))
    kb.fit(cases, structure=True, max_parents=0)
    assert parents(kb) == {"a": {"d"}, "b": set(), "c": set(), "d": set()}

    kb.fit(cases, structure=True)
    (tmp_path / "m.o3prm").write_text(model.replace(") d { ?", ") d dependson c { ?"))
    with pytest.warns(PrmkbWarning) as caught:
        kb.load(tmp_path / "m.o3prm")
    assert "learned arcs are dropped" in str(caught[0].message)
    for options, cause in (({"forbid": "a-b"}, "takes an arc"), ({"target": "e"}, "names no attribute")):
        with pytest.raises(PrmkbError, match=cause):
            kb.fit(cases, structure=True, **options)


@pytest.mark.slow
def test_it_finds_chains_aggregates_and_inverses_and_covers_unset_slots(tmp_path):
    rng = np.random.default_rng(0)
    wet, farm = rng.random(60) < 0.5, rng.integers(0, 60, 300)
    field, lost = rng.integers(0, 300, 900), rng.random(900) < 0.1
    sick = rng.random(900) < np.where(wet[farm][field] & ~lost, 0.5, 0.05)
    sprayed = (np.bincount(field[~lost], sick[~lost], 300) > 0) ^ (rng.random(300) < 0.03)
    kb = base(
        tmp_path,
        f"""class Farm {{ {unknown(["wet", "old"])} }}
        class Field {{ Farm farm; {unknown(["sprayed", "flat"])} }}
        class Tree {{ Field field; {unknown(["sick"])} }} class Pear extends Tree {{ }}""",
        Farm=table(wet=wet, old=rng.random(60) < 0.5),
        Field=table(farm=farm, sprayed=sprayed, flat=rng.random(300) < 0.5),
        Tree=table(
            field=np.where(lost, np.nan, field), sick=sick, **{"class": rng.choice(["Tree", "Pear"], 900)}
        ),
    )
    expected = {"field.farm.wet > Tree.sick", "exists(Tree_field.sick, true) > Field.sprayed"}
    assert arcs(kb.fit(structure=True)) == arcs(kb.fit(structure=True, seed=1)) == expected
    kb.load(Pear=pd.DataFrame({"id": ["new"]}))
    share = (sick[lost].sum() + 1) / (lost.sum() + 2)
    kb.export(tmp_path / "out")
    for each in (kb, prmkb.open(tmp_path / "out")):
        assert each.query("Pear[new].sick")["Pear[new].sick"]["true"] == pytest.approx(share)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_shared_parent_needs_more_than_repetition(tmp_path, seed):
    rng = np.random.default_rng(seed)
    noise, school = {f"n{k}": rng.random(20) < 0.5 for k in range(5)}, rng.integers(0, 20, 3000)
    passed = rng.random(3000) < rng.beta(2, 2, 20)[school]
    joined = table(**noise).iloc[school].assign(passed=passed)
    assert max(bic(joined, "passed", [name]) for name in noise) > bic(joined, "passed", []) + 10
    model = f"class School {{ {unknown(noise)} }} class Pupil {{ School school; {unknown(['passed'])} }}"
    kb = base(tmp_path, model, School=table(**noise), Pupil=table(school=school, passed=passed))
    fitted = kb.fit(structure=True, target="Pupil.passed")
    assert not fitted.arcs and [arc.parent for arc in fitted.per] == ["per school"]


@pytest.mark.parametrize("circular", [False, True])
def test_an_attribute_reads_itself_only_along_links_without_a_cycle(tmp_path, circular):
    rng, tall = np.random.default_rng(0), [True]
    for flips in rng.random(399) < 0.1:
        tall.append(tall[-1] ^ flips)
    mother = [399 if circular else None, *range(399)]
    kb = base(tmp_path, f"class P {{ P mother; {unknown(['tall'])} }}", P=table(mother=mother, tall=tall))
    assert arcs(kb.fit(structure=True)) == (set() if circular else {"mother.tall > tall"})


def test_over_time_it_reads_the_step_before_and_adds_a_table_for_the_first(tmp_path):
    rng = np.random.default_rng(0)
    rain = rng.random((30, 20)) < 0.4
    wet = np.roll(rain, 1, axis=1) ^ (rng.random((30, 20)) < 0.1)
    plot, time = np.indices(rain.shape).reshape(2, -1)
    readings = pd.DataFrame({"id": plot, "time": time, "rain": rain.ravel(), "wet": wet.ravel()})
    model = f"class Plot {{ boolean rain dependson prev.rain {{ ? }} initially {{ ? }}; {unknown(['wet'])} }}"
    kb = base(tmp_path, model, Plot=readings)
    assert arcs(kb.fit(structure=True)) == {"prev.rain > wet"}
    first = "SELECT probability FROM cpt_entries WHERE attribute = 'wet' AND state = 'true' AND \"initially\""
    assert list(kb.sql(first)) == [(pytest.approx((wet[:, 0].sum() + 1) / 32),)]


@pytest.mark.slow
def test_a_target_gains_children_where_its_table_cannot_grow_and_arcs_yield_to_width(tmp_path):
    rng = np.random.default_rng(0)
    ill = rng.random(600) < 0.5
    cases = pd.DataFrame(
        {"ill": ill, "noise": rng.random(600) < 0.5}
        | {f"s{k}": ill ^ (rng.random(600) < 0.25) for k in range(6)}
    )
    kb = base(tmp_path, f"class N {{ {unknown(cases)} }}")
    fitted = kb.fit(cases, structure=True, target="ill", max_parents=2)
    assert {arc.parent if arc.child == "ill" else arc.child for arc in fitted.arcs} == {
        f"s{k}" for k in range(6)
    }
    assert len(parents(kb)["ill"]) == 2
    assert kb.fit(cases, structure=True, target="ill", max_table=4).left_out
    assert max(map(len, parents(kb).values())) == 1


@pytest.mark.slow
def test_a_target_gets_two_parents_that_tell_nothing_alone(tmp_path):
    columns = dict(zip("abcde", np.random.default_rng(0).random((5, 400)) < 0.5, strict=True))
    kb = base(
        tmp_path, f"class T {{ {unknown('abcdey')} }}", T=table(**columns, y=columns["b"] ^ columns["d"])
    )
    assert arcs(kb.fit(structure=True, target="y")) == {"b > y", "d > y"}
    assert arcs(kb.fit(structure=True, target="y", max_parents=1)) == set()
    assert arcs(kb.fit(structure=True, target="y", forbid="d->y")) == set()


def test_numbers_too_long_for_a_median_do_not_stop_the_search():
    rng, kb = np.random.default_rng(0), prmkb.open()
    millis = 7_700_000_000_000 + rng.integers(0, 10**7, 200)
    trips = pd.DataFrame({"van": rng.choice([*"abc"], 200), "at": millis, "late": millis > np.median(millis)})
    kb.draft(trips=trips, vans=pd.DataFrame({"van": [*"abc"], "old": [True, False, True]}))
    assert arcs(kb.fit(structure=True)) == {"at > trips.late"}
