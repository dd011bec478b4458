"""Utilities and probabilities of very different sizes, which must cost each other no digits."""

import math

import pytest
from pytest import approx

from prmkb import PrmkbError
from tests.bases import from_files, from_network, records, write_table
from tests.commands import succeed
from tests.oracle.comparison import DIAGRAMS, close

IDS = " ".join(["id,plant", *(f"{k},p" for k in range(3000))])


def choices(decisions):
    return {(rule["decision"], *rule["given"].values()): rule["state"] for rule in decisions.policies}


@pytest.mark.parametrize("penalty", [-1e9, -1e16, -1e99])
def test_a_huge_penalty_on_another_option_makes_no_tie(penalty, tmp_path):
    model = f"""class Plant {{ decision labels(idle, run, boil) mode;
          utility gain dependson mode {{ [0, 0.01, 7] }}; }}
        class Pipe {{ Plant plant; utility harm dependson plant.mode {{ [0, 0, {penalty}] }}; }}"""
    decisions = from_files(tmp_path, model, Plant="id p", Pipe=IDS).decide()
    assert decisions.exact and decisions.expected_utility == close(0.01)
    assert decisions.alternatives == [close({"idle": 0, "run": 0.01, "boil": 3000 * penalty + 7})]


def test_nor_does_a_huge_reward_that_the_best_options_share(tmp_path):
    model = """class Plant { decision labels(idle, run, boil) mode;
          utility gain dependson mode { [0, 0.01, 7] }; }
        class Pipe { Plant plant; utility worth dependson plant.mode { [1e15, 1e15, 0] }; }"""
    assert choices(from_files(tmp_path, model, Plant="id p", Pipe=IDS).decide()) == {
        ("Plant[p].mode",): "run"
    }


def test_nor_do_the_penalties_of_other_decisions(tmp_path):
    """Each pair must agree to earn anything, and all are tied to the plant's decision."""
    model = """class Plant { decision boolean open; utility fee dependson open { [-1e20, 0] }; }
        class Pair { Plant plant; decision labels(a, b, bad) left dependson plant.open;
          decision labels(a, b, bad) right dependson plant.open;
          utility pay dependson left, right { *, *: 0; a, a: 1; b, b: 2; bad, *: -1e30; *, bad: -1e15; }; }"""
    decisions = from_files(tmp_path, model, Plant="id p", Pair="id,plant 1,p 2,p 3,p").decide()
    assert decisions.exact and decisions.expected_utility == close(6)


def test_a_utility_past_the_limit_is_refused(tmp_path):
    with pytest.raises(PrmkbError, match="past the limit of 1e\\+100"):
        from_files(
            tmp_path, "class A { decision boolean d; utility u dependson d { [1, -1e300] }; }"
        ).decide()


def test_only_what_can_occur_is_advised_on_and_every_alternative_is_priced(tmp_path):
    model = """class Field { boolean wet { [0.7, 0.3] }; decision boolean probe;
        labels(none, dry, damp) seen dependson probe, wet {
          false, *: 1, 0, 0; true, false: 0, 1, 0; true, true: 0, 0.5, 0.5; };
        decision boolean drain dependson probe, seen; utility fee dependson probe { [0, -1] };
        utility loss dependson drain, wet { false, false: 0; false, true: -50; true, *: -12; }; }"""
    rows = records(from_files(tmp_path, model).decide().rows())
    assert [(row["given"], row["state"]) for row in rows] == [
        ("", "true"),
        ("probe=false, seen=none", "true"),
        ("probe=true, seen=dry", "false"),
        ("probe=true, seen=damp", "true"),
    ]
    assert [row["utility"] for row in rows] == close([-1 - 0.15 * 62, -12, -1 - 50 * 0.15 / 0.85, -13])
    assert [row["alternatives"] for row in rows] == ["false: -12", "false: -15", "true: -13", "false: -51"]


@pytest.mark.parametrize("child", ["= noisy_or([a: 1e-19])", "dependson a { false: 1, 0; true: 1, 1e-19; }"])
def test_an_action_keeps_a_tiny_effect(child, tmp_path):
    kb = from_files(tmp_path, f"class C {{ boolean a {{ [1, 1e-30] }}; boolean b {child}; }}")
    assert kb.query("b", given="b=false", do="a=true")["b"]["true"] == close(1e-19)


def test_a_goal_that_is_all_but_certain_keeps_its_differences(tmp_path):
    model = """class C { boolean a { [1, 1e-20] }; boolean b { [1, 3e-20] }; boolean fails = and([a, b]);
        boolean sign dependson a { false: 0.9, 0.1; true: 0.2, 0.8; }; decision boolean idle;
        boolean out dependson fails, idle { *, *: 1, 0; true, *: 0, 1; };
        utility u dependson idle { [1, 0] }; }"""
    kb = from_files(tmp_path, model)
    for goal in ("fails=false", "out=false"):
        (reason,) = records(kb.why(goal, given="sign=true"))
        assert reason["weight"] == close(-math.log(8))
        (action,) = records(kb.importance(goal, "a=true"))
        assert (action["change"], action["birnbaum"]) == close((-3e-20, -3e-20))


@pytest.mark.parametrize(
    ("formula", "value"),
    [("1 - exp(-q * 3)", 3e-18), ("1 - (1 - q)^4", 4e-18), ("1 - (1 - q) * (1 - 2 * q)", 3e-18)],
)
def test_a_formula_that_subtracts_from_one_keeps_its_digits(formula, value, tmp_path):
    model = f'class C {{ param real q default 1e-18; boolean a {{ ["1 - ({formula})", "{formula}"] }}; }}'
    assert from_files(tmp_path, model).query("a")["a"]["true"] == close(value)


def test_a_small_probability_is_printed_with_three_digits(tmp_path):
    from_network(
        tmp_path,
        {name: (["no", "yes"], [], [(1 - p, p)]) for name, p in {"a": 2.34e-6, "b": 5.67e-5}.items()},
    )
    assert {"2.34e-06", "5.67e-05"} < set(succeed("query", tmp_path / "network.bif").split())


PLANT = """class P { boolean hot { [0.6, 0.4] }; boolean sound { [0.02, 0.98] }; boolean idle { [0.5, 0.5] };
    boolean leak dependson hot { false: 0.99, 0.01; true: 0.9, 0.1; }; boolean broken = not(sound);
    boolean lost = or([leak, broken]); }"""


def test_by_default_each_random_ancestor_is_forced_towards_the_goal(tmp_path):
    kb = from_files(tmp_path, PLANT)
    for goal, states in [
        ("lost=true", ("true", "false", "true")),
        ("lost=false", ("false", "true", "false")),
    ]:
        rows = records(kb.importance(goal))
        assert {row["variable"]: row["state"] for row in rows} == dict(
            zip(("leak", "sound", "hot"), states, strict=True)
        )
        assert all(0 < row["criticality"] <= 1 for row in rows)


def test_a_variable_with_one_state_and_a_goal_that_is_constant(tmp_path):
    network = {"one": (["only"], [], [(1,)]), "b": (["x", "y"], ["one"], [(0.4, 0.6)])}
    kb = from_network(tmp_path, network | {"c": (["x", "y"], ["b"], [(1, 0), (1, 0)])})
    (row,) = records(kb.importance("b=x", "one=only", given="b=x"))
    assert (row["if_so"], row["change"], row["if_not"]) == (1, 0, None)
    for goal in ("one=only", "c=x", "c=y", "b=x|y"):
        rows = records(kb.sensitivity(goal, **DIAGRAMS))
        assert [row["derivative"] for row in rows if row["attribute"] == "b"] == approx([0, 0])


def test_a_cell_of_a_batch_does_not_replace_a_finding_after_the_action(tmp_path):
    kb, options = from_files(tmp_path, PLANT), {"do": "idle=true", "then": "leak=false"}
    cases = write_table(tmp_path / "cases.csv", ["id", "leak"], [[1, "true"], [2, "false"], [3, ""]])
    with pytest.warns(match="1 row has no answer"):
        first, *others = records(kb.batch(cases, "hot", **options))
    assert "impossible" in first["error"]
    assert [row["hot=true"] for row in others] == close([kb.query("hot", **options)["hot"]["true"]] * 2)


def test_a_table_of_sequences_does_not_pass_over_an_action(tmp_path):
    model = "class M { boolean on dependson prev.on { [0.9, 0.2, 0.1, 0.8] } initially { [0.5, 0.5] }; }"
    kb = from_files(tmp_path / "model", model, M="id a")
    with pytest.raises(PrmkbError, match="answered without do="):
        kb.batch(
            write_table(tmp_path / "t.csv", ["id", "time", "on"], [["a", 0, "true"]]),
            "M.on",
            do="M[a].on@0=false",
        )


@pytest.mark.parametrize("penalty", [-1e13, -1e18, -1e60])
def test_a_penalty_that_no_choice_avoids_makes_no_tie(penalty, tmp_path):
    model = f"""class Farm {{ boolean quake {{ [0.999, 0.001] }}; decision labels(skip, insure, sell) plan;
          boolean paid dependson plan {{ skip: 0.5, 0.5; insure: 0.4, 0.6; sell: 0.5, 0.5; }};
          utility income dependson paid, quake {{
            false, false: 0; true, false: 5; *, true: {penalty}; }}; }}"""
    decisions = from_files(tmp_path, model, Farm="id f").decide()
    assert choices(decisions) == {("Farm[f].plan",): "insure"}
    assert decisions.expected_utility == close(0.001 * penalty + 0.999 * 3)
