"""Time as users bring it: small models with known answers, dates, faulty input and coupled populations."""

import math
from itertools import product

import numpy as np
import pytest

import prmkb
from benchmarks.workloads import FLU, MACHINES
from tests.bases import from_files
from tests.oracle.comparison import cells, close, each_solver
from tests.oracle.elimination import Distribution

UMBRELLA = """
class Day {
  boolean rain dependson prev.rain { false: 0.7, 0.3; true: 0.3, 0.7; } initially { [0.5, 0.5] };
  boolean umbrella dependson rain { false: 0.8, 0.2; true: 0.1, 0.9; };
}
"""
LOPSIDED = """
class Pair {
  boolean a dependson prev.a { false: 0.9, 0.1; true: 0.35, 0.65; } initially { [0.2, 0.8] };
  boolean b dependson a, prev.b {
    false, false: 0.95, 0.05; false, true: 0.4, 0.6; true, false: 0.7, 0.3; true, true: 0.15, 0.85;
  } initially dependson a { false: 0.75, 0.25; true: 0.1, 0.9; };
}
"""
SWAP = """
class Pair {
  boolean a dependson prev.b { false: 1, 0; true: 0, 1; } initially { [0.5, 0.5] };
  boolean b dependson prev.a { false: 1, 0; true: 0, 1; } initially { [0.5, 0.5] };
}
"""
STICKY = "{ false: 0.9, 0.1; true: 0.2, 0.8; }"
COIN = "{ [0.5, 0.5] }"
FLEET = "id,first_step,last_step\npress,,\nlathe,2,5\n"


@pytest.fixture
def kb():
    with prmkb.open(None) as kb:
        yield kb


@pytest.fixture
def files(tmp_path_factory):
    """Return a function that writes a model, if any, and a CSV for each class, and returns their paths."""

    def files(model=None, **tables):
        folder = tmp_path_factory.mktemp("input")
        texts = {f"{name}.csv": text for name, text in tables.items()}
        for name, text in (texts | ({"model.o3prm": model} if model else {})).items():
            (folder / name).write_text(text)
        return sorted(folder.iterdir())

    return files


@pytest.fixture
def fleet(kb, files):
    kb.load(*files(MACHINES, Machine=FLEET))
    return kb


@pytest.fixture(scope="module")
def refusing(tmp_path_factory):
    """The same fleet, for the tests in which nothing is stored."""
    with from_files(tmp_path_factory.mktemp("fleet"), MACHINES, Machine=FLEET) as kb:
        yield kb


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def vibrations(*times):
    return table("id,time,vibration", [("press", time, "true") for time in times])


def chances(result):
    return {name: probs["true"] for name, probs in result.items()}


def stored_findings(kb):
    return len(kb.sql("SELECT * FROM evidence"))


@each_solver
def test_the_message_between_slices_keeps_the_joint_of_the_interface(kb, files, solver):
    kb.load(*files(LOPSIDED, Pair="id\nx\n"))
    unrolled = [
        (["a@0"], [0.2, 0.8]),
        (["a@0", "b@0"], [[0.75, 0.25], [0.1, 0.9]]),
        (["a@0", "a@1"], [[0.9, 0.1], [0.35, 0.65]]),
        (["a@1", "b@0", "b@1"], [[[0.95, 0.05], [0.4, 0.6]], [[0.7, 0.3], [0.15, 0.85]]]),
    ]
    for seen in [[], ["a@0"], ["a@0", "b@0"], ["b@0"]]:
        result = kb.query(at=1, given=[f"Pair[x].{name}=false" for name in seen], **solver)

        factors = unrolled + [([name], [1, 0]) for name in seen]
        expected = Distribution([(scope, np.array(weights)) for scope, weights in factors]).marginals
        assert chances(result) == close({f"Pair[x].{name}": expected[name][1] for name in ("a@1", "b@1")})


def test_a_slice_needs_no_arcs_of_its_own(kb, files):
    kb.load(*files(SWAP, Pair="id\nx\n"))
    result = kb.query(at=1, given=["Pair[x].a@0=true", "Pair[x].b@0=false"])

    assert chances(result) == close({"Pair[x].a@1": 0, "Pair[x].b@1": 1})


def test_a_lone_markov_chain(kb, files):
    kb.load(*files(f"class C {{ boolean on dependson prev.on {STICKY} initially {COIN}; }}", C="id\nx\n"))

    expected = {f"C[x].on@{step}": 1 / 3 + 0.7**step / 6 for step in range(30)}
    assert chances(kb.query(at="0..29")) == close(expected)


@pytest.mark.parametrize(
    ("member", "shown"),
    [
        (f"boolean on dependson prev.on {STICKY};", "initially"),
        (f"boolean on dependson prev.prev.on {STICKY} initially {COIN};", "prev"),
        (f"boolean on dependson prev.on {STICKY} initially dependson prev.on {STICKY};", "prev"),
        (
            f"boolean on dependson prev.on {STICKY} initially {COIN};"
            f"static boolean kind dependson on {STICKY};",
            "static",
        ),
    ],
    ids=["no-first-table", "two-steps-back", "first-table-looks-back", "static-reads-temporal"],
)
def test_a_model_that_misuses_time_is_refused_with_its_place(kb, files, member, shown):
    with pytest.raises(prmkb.PrmkbError, match=r"model\.o3prm:\d") as error:
        kb.load(*files(f"class C {{ {member} }}", C="id\nx\n"))

    assert any(shown in f"{problem.message} {problem.hint}" for problem in error.value.problems)
    kb.load(*files(UMBRELLA, Day="id\ny\n"))
    assert list(kb.sql("SELECT class, id FROM instances")) == [("Day", "y")]


@pytest.mark.parametrize(
    ("days", "rain", "log_evidence"), [(2, 0.883357, -1.045546), (10_000, 0.896746, -4138.896384)]
)
def test_a_long_sequence_neither_underflows_nor_drifts(kb, files, days, rain, log_evidence):
    kb.load(*files(UMBRELLA, Day="id\nx\n"))
    kb.observe(*files(Day=table("id,time,umbrella", [("x", day, "true") for day in range(days)])))
    result = kb.query("Day.rain", log_evidence=True)

    assert chances(result) == pytest.approx({f"Day[x].rain@{days - 1}": rain}, abs=5e-7)
    assert result.log_evidence == pytest.approx(log_evidence, abs=5e-7)


@pytest.mark.parametrize(
    ("options", "times", "steps"),
    [
        ({"step": "1d"}, ["2024-02-28", "2024-03-01"], [0, 2]),
        ({"step": "1w", "start": "2024-01-01"}, ["2024-01-14", "2024-01-15"], [1, 2]),
        ({"step": "15min"}, ["2024-03-01 00:14:59", "2024-03-01 00:45:00"], [0, 3]),
        ({"step": "1h"}, ["2024-03-01T03:30:00+02:00", "2024-03-01T03:30:00Z"], [1, 3]),
    ],
    ids=["days", "weeks-from-a-start", "quarter-hours", "offsets"],
)
def test_a_date_falls_into_its_step(fleet, files, options, times, steps):
    given = [f"Machine[press].vibration@{step}=true" for step in steps]
    by_number = fleet.query(at="0..4", given=given)
    fleet.observe(*files(Machine=vibrations(*times)), **options)
    by_date = fleet.query(at="0..4")

    assert cells({name: by_date[name] for name in by_number}) == close(cells(by_number))
    assert len(by_date) == len(by_number)
    assert by_date.log_evidence == close(by_number.log_evidence)


def test_the_calendar_is_kept_for_later_readings_and_questions(kb, files):
    kb.load(*files(MACHINES, Machine=FLEET), step="1d", start="2024-03-01")
    kb.observe(*files(Machine=vibrations("2024-03-02")))
    kb.observe(*files(Machine=vibrations("2024-03-05 18:00:00")))
    result = kb.query("Machine[press].vibration", at="2024-03-02..2024-03-05", until="2024-03-04")

    assert list(result) == [f"Machine[press].vibration@2024-03-0{day}" for day in range(2, 6)]
    assert [chance == close(1) for chance in chances(result).values()] == [True, False, False, False]
    assert chances(kb.query("Machine[press].vibration")) == close({"Machine[press].vibration@2024-03-05": 1})


def test_the_length_of_a_step_cannot_change(fleet, files):
    fleet.observe(*files(Machine=vibrations("2024-03-01")), step="1d")
    with pytest.raises(prmkb.PrmkbError, match="step"):
        fleet.observe(*files(Machine=vibrations("2024-03-02")), step="1h")

    assert stored_findings(fleet) == 1


# A table with one good row and one fault, the options of the write, and what the error must quote.
FAULTY_READINGS = {
    "two-readings-at-one-step": (vibrations(0, 3) + "press,3,false\n", {}, "vibration"),
    "two-readings-at-one-instant": (
        vibrations("2024-03-01 08:00:00") + "press,2024-03-01 08:00:00,false\n",
        {"step": "1d"},
        "vibration",
    ),
    "negative-time": (vibrations(0, -7), {}, "-7"),
    "fractional-time": (vibrations(0, 2.5), {}, "2.5"),
    "unreadable-time": (vibrations(0, "yesterday"), {}, "yesterday"),
    "impossible-date": (vibrations("2024-02-01", "2024-02-31"), {"step": "1d"}, "2024-02-31"),
    "day-or-month-first": (vibrations("2024-01-01", "03/04/2024"), {"step": "1d"}, "03/04/2024"),
    "date-without-a-step": (vibrations(0, "2024-03-01"), {}, "--step"),
    "date-before-the-start": (
        vibrations("2024-03-02", "2024-02-20"),
        {"step": "1d", "start": "2024-03-01"},
        "2024-02-20",
    ),
    "unix-timestamp": (vibrations(0, 1709251200), {}, "1709251200"),
    "empty-time": (vibrations(0, ""), {}, "time"),
    "no-time-column": ("id,vibration\npress,true\n", {}, "time"),
    "before-a-life": (vibrations(0) + "lathe,1,true\n", {}, "lathe"),
    "after-a-life": (vibrations(0) + "lathe,6,true\n", {}, "lathe"),
}


@pytest.mark.parametrize("fault", FAULTY_READINGS)
def test_faulty_readings_are_refused_and_nothing_is_stored(refusing, files, fault):
    text, options, quoted = FAULTY_READINGS[fault]
    with pytest.raises(prmkb.PrmkbError, match=r"Machine\.csv") as error:
        refusing.observe(*files(Machine=text), **options)

    assert any(quoted in f"{problem.message} {problem.hint}" for problem in error.value.problems)
    assert stored_findings(refusing) == 0


@pytest.mark.parametrize("step", ["", "@-1", "@soon", "@1709251200"])
def test_a_finding_needs_a_valid_step(refusing, step):
    with pytest.raises(prmkb.PrmkbError):
        refusing.observe("Machine[press].scrap@0=true", f"Machine[press].vibration{step}=true")

    assert stored_findings(refusing) == 0


def test_a_reading_may_be_repeated(fleet, files):
    fleet.observe(*files(Machine=vibrations(3, 3)))

    assert stored_findings(fleet) == 1


@pytest.mark.parametrize("at", ["-1", "3..1", "soon", "2024-03-01", 1709251200])
def test_a_question_needs_a_valid_step(fleet, at):
    with pytest.raises(prmkb.PrmkbError):
        fleet.query(at=at)


def test_a_table_may_not_read_beyond_the_life_of_its_parent(kb, files):
    kb.load(*files(FLU, Town="id,last_step\nleeds,5\n"))
    with pytest.raises(prmkb.PrmkbError, match=r"ann|leeds"):
        kb.load(*files(Person="id,town,last_step\nann,leeds,6\n"))

    assert list(kb.sql("SELECT id FROM instances")) == [("leeds",)]


@pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")
@pytest.mark.parametrize("target", ["Machine[lathe].health", "Machine.scrap"])
def test_impossible_evidence_names_its_step_and_instance(fleet, target):
    fleet.observe("Machine[lathe].health@3=broken", "Machine[lathe].health@4=worn")
    with pytest.raises(prmkb.ImpossibleEvidenceError) as error:
        fleet.query(target)

    assert "Machine[lathe].health@4" in str(error.value)
    assert fleet.query(target, at=3, until=3).exact


def load_flu(kb, files, people, steps):
    """Return which of the people have a fever at each step. Hardly two have the same history."""
    fevers = np.random.default_rng(0).random((people, steps)) < 0.25
    kb.load(*files(FLU, Town="id\n0\n", Person=table("id,town", [(one, 0) for one in range(people)])))
    rows = [(one, step, str(fever).lower()) for (one, step), fever in np.ndenumerate(fevers)]
    kb.observe(*files(Person=table("id,time,fever", rows)))
    return fevers.astype(int)


def flu_log_weight(epidemic, fevers):
    """Return ln P(a course of the epidemic, the fevers). Given that course, people are independent."""
    spread, shows = np.array([[0.95, 0.05], [0.2, 0.8]]), np.array([[0.95, 0.05], [0.2, 0.8]])
    catch = np.array([[[0.99, 0.01], [0.3, 0.7]], [[0.9, 0.1], [0.3, 0.7]]])
    prior = (0.9, 0.1)[epidemic[0]] * spread[epidemic[:-1], epidemic[1:]].prod()
    sick = np.array([[0.98, 0.02], [0.8, 0.2]])[epidemic[0]] * shows.T[fevers[:, 0]]
    for step in range(1, len(epidemic)):
        sick = sick @ catch[epidemic[step]] * shows.T[fevers[:, step]]
    return math.log(prior) + np.log(sick.sum(axis=1)).sum()


def test_a_coupled_population_is_exact_over_few_steps(kb, files):
    fevers = load_flu(kb, files, people=200, steps=4)
    result = kb.query("Town.epidemic", at="0..3", log_evidence=True)

    courses = np.array(list(product([0, 1], repeat=4)))
    logs = np.array([flu_log_weight(course, fevers) for course in courses])
    total = np.logaddexp.reduce(logs)
    expected = np.exp(logs - total) @ courses
    assert chances(result) == close({f"Town[0].epidemic@{step}": expected[step] for step in range(4)})
    assert result.log_evidence == close(total)
    assert result.exact


def test_a_coupled_population_over_many_steps_is_refused_unless_it_may_be_inexact(kb, files):
    load_flu(kb, files, people=60, steps=60)
    with pytest.raises(prmkb.TooWideError, match=r"\d ?(cells|[kKMGTPE]i?B)"):
        kb.query("Town.epidemic")

    for options in [{"approximate": True, "seconds": 0.5}, {"tame": 1e-6}]:
        result = kb.query("Town.epidemic", "Person.sick", filter=True, **options)

        assert not result.exact
        assert [sum(probs.values()) for probs in result.values()] == close([1] * 61)


@pytest.mark.parametrize("verb", ["load", "observe"])
def test_a_bad_time_does_not_hide_the_other_bad_rows(kb, files, verb):
    kb.load(*files(UMBRELLA, Day="id\na\n"), step="1d", start="2020-01-01")
    rows = "a,2020-01-02,maybe\na,2020-02-30,true\na,2999-01-01,true\na,2020-01-04,true\nb,2020-01-03,true\n"
    with pytest.raises(prmkb.PrmkbError) as raised:
        getattr(kb, verb)(*files(Day="id,time,umbrella\n" + rows))
    found = {problem.place.line: problem.message for problem in raised.value.problems}
    assert "maybe" in found[2] and "is not a time" in found[3] and "in the future" in found[4]
    assert list(found) == ([2, 3, 4] if verb == "load" else [2, 3, 4, 6])  # a load may add the instance b
    assert not len(kb.sql("FROM evidence"))


def test_a_bad_time_does_not_hide_the_other_bad_dated_rows(kb, files):
    model = UMBRELLA.replace("class Day {", "class Town {}\nclass Day { Town town;")
    dated = "id,time,town\na,0,x\na,soon,x\na,2,nowhere\n"
    with pytest.raises(prmkb.PrmkbError) as raised:
        kb.load(*files(model, Town="id\nx\n", Day=dated))
    assert [problem.place.line for problem in raised.value.problems] == [3, 4]
