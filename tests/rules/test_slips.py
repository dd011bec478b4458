"""Slips of the pen in rules are refused or named, and programs that only look like them are answered."""

import duckdb
import pytest
from pytest import approx

import prmkb
from prmkb import PrmkbError, PrmkbWarning
from tests.plant import write

pytestmark = pytest.mark.filterwarnings(
    "error::prmkb.PrmkbWarning", "ignore:.*kept as properties:prmkb.PrmkbWarning"
)

FILES = {
    "model.o3prm": """class Hut { Hut next;  boolean open { [0.2, 0.8] };  boolean safe;
      labels(Dry, Wet) roof { [0.7, 0.3] };  labels(n, s) faces { [0.5, 0.5] }; }
    class Path { boolean icy { [0.9, 0.1] }; }""",
    "Hut.csv": "id,next,kind\nalm,col,Staffed\ncol,,bivouac\n7,,bivouac",
    "Path.csv": "id\nridge",
}


@pytest.fixture
def kb(tmp_path):
    (kb := prmkb.open(tmp_path / "kb.duckdb")).load(*write(tmp_path, FILES))
    return kb


@pytest.fixture(scope="module")
def huts(tmp_path_factory):
    write(folder := tmp_path_factory.mktemp("huts"), FILES)
    return prmkb.open(folder)


def rows(answer):
    return [(*row[:-2], approx(row[-2])) for row in answer]


NO_HUT = "there is no Hut with id 'alp'.*did you mean 'alm'"
REFUSED = [
    ("p :- Hut.roof(alm, Wet).", 'Wet occurs only once.*write "Wet"'),
    ("p :- Hut.roof(alm, R), R = Wet.", 'Wet occurs only once.*write "Wet"'),
    ("p :- Hut.kind(alm, Bivouac).", "Bivouac occurs only once.*write bivouac"),
    ("p :- Hut.next(alm, Next), Hut.open(Nxt).", "Next occurs only once.*did you mean Nxt"),
    ("p :- Hut.open(Alm).", 'Alm occurs only once.*write "Alm".*write _Alm'),
    ("p :- count(H : Hut.open(H, True)) > 1.", "True occurs only once.*write true"),
    ("p :- count(H : Hut.open(H)) = N.", "N occurs only once"),
    ("p :- Hut.open(alm, True), Hut.open(col, True).", "True is a variable.*write true"),
    ("p :- Hut.roof(alm, Wet), not Hut.roof(col, Wet).", 'Wet is a variable.*write "Wet"'),
    ("p :- Hut.roof(alm, A), Hut.roof(col, B), A = Wet, B = Wet.", "Wet is a variable"),
    ("p :- Hut.kind(alm, Staffed), Hut.kind(col, Staffed).", 'Staffed is a variable.*write "Staffed"'),
    ("p :- Hut.open(alp).", NO_HUT),
    ("w(alp). p :- w(H), Hut.open(H).", NO_HUT),
    ("w(alp). p :- w(H), Hut(H).", NO_HUT),
    ("w(alp). p :- w(H), not Hut.open(H).", NO_HUT),
    ("w(alp). p :- w(H), count(N : Hut.next(N, H)) < 1.", NO_HUT),
    ("w(alp). v(H) :- w(H). u(x, H) :- v(H). p :- u(x, H), not Hut.open(H).", NO_HUT),
    ("w(H) :- H = alp. p :- w(H), Hut.open(H).", NO_HUT),
    ("skip(alp). p :- Hut(H), not skip(H).", NO_HUT),
    ("w(alp). p :- w(W), Hut(H), H != W.", NO_HUT),
    ("w(alp). Hut.safe(H) :- w(H). p :- Hut.safe(col).", NO_HUT),
    ("w(alp). up(H) :- Hut.open(H). p :- w(H), not up(H).", NO_HUT),
    ("w(ridge). p :- w(H), not Hut.open(H).", "there is no Hut with id 'ridge'"),
]


@pytest.mark.parametrize(("rules", "cause"), REFUSED)
def test_a_slip_is_refused_when_asked_and_when_loaded(huts, tmp_path, rules, cause):
    with pytest.raises(PrmkbError, match=f"(?s)<goal>:2: error: .*{cause}"):
        huts.ask(f"?- p.\n{rules}")
    with pytest.raises(PrmkbError, match=f"(?s)slip.dl:2: error: .*{cause}"):
        huts.load(*write(tmp_path, {"slip.dl": f"% a remark\n{rules}"}))
    assert huts.info().rules == 0


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ('p :- Hut.roof(alm, "Wet"), Hut.roof(col, wet). ?- p.', [(0.09,)]),
        ("p :- Hut.next(_Any, H), Hut.open(H). ?- p.", [(0.8,)]),
        ("p :- Hut.roof(alm, Roof), Hut.roof(col, Roof). ?- p.", [(0.58,)]),
        ("p :- Hut.faces(alm, S), Hut.faces(col, S). ?- p.", [(0.5,)]),
        ("?- Hut.roof(alm, R), R != wet.", [("Dry", 0.7)]),
        ("?- Hut.kind(H, bivouac), H != col.", [("7", 1)]),
        ('w("Hut[alm]"). w(7.0). ?- w(_H), Hut.open(_H).', [(0.96,)]),
        ("w(alm). w(alp). ?- w(H), not Hut(H).", [("alp", 1)]),
        ("w(alm). w(none). v(H) :- w(H), H != none. ?- v(H), Hut.open(H).", [("alm", 0.8)]),
        ("w(alm). w(ridge). p :- w(X), Hut.open(X). p :- w(X), Path.icy(X). ?- p.", [(0.82,)]),
        (
            "has(alm, backup, col). has(alm, owner, club). ?- has(alm, backup, H), Hut.open(H).",
            [("col", 0.8)],
        ),
        ("w(alm). w(tent). hut(alm). ?- w(H), hut(H), not Hut.open(H).", [("alm", 0.2)]),
        ("w(red). ?- count(X : w(X)) = 1, count(X : Hut.open(X)) = 3.", [(0.512,)]),
        ("Hut.safe(H) :- dry(H). dry(H) :- Hut.roof(H, dry). ?- Hut.safe(col).", [(0.7,)]),
    ],
)
def test_what_only_looks_like_one_is_answered_without_a_warning(huts, goal, expected):
    assert rows(huts.ask(goal)) == expected


@pytest.mark.parametrize(
    ("goal", "warning"),
    [
        (
            "up(alm). go(H) :- Hut(H).\nupp(H) :- go(H). ?- up(_).",
            ":2: warning: the goal does not read upp, go",
        ),
        ("?- Hut.kind(_, staffed).", "'staffed' does not match 'Staffed'"),
        ("?- Hut(H), not Hut.kind(H, staffed).", "'staffed' does not match 'Staffed'"),
        ('?- Hut.kind(_, K), K != "Bivouac".', "'Bivouac' does not match 'bivouac'"),
        ("good(staffed). ?- good(K), Hut.kind(_, K).", "'staffed' does not match 'Staffed'"),
        ("sort(K) :- Hut.kind(_, K). ?- sort(staffed).", "'staffed' does not match 'Staffed'"),
        ("top(R) :- Hut.roof(alm, R). ?- top(wet).", "'wet' does not match 'Wet'"),
        ('colour(red). ?- colour("Red").', "'red' does not match 'Red'"),
        ("?- Hut.open(H, True).", "True is a variable"),
    ],
)
def test_what_may_be_meant_gives_one_warning(huts, goal, warning):
    with pytest.warns(PrmkbWarning, match=warning) as caught:
        huts.ask(goal)
    assert len(caught) == 1


def test_the_ids_and_the_letter_case_of_a_table(huts, tmp_path):
    (path,) = write(tmp_path, {"beds.csv": "hut,size\nalm,Big\nalp,small"})
    tables = {"beds": path}
    with pytest.raises(PrmkbError, match=r"(?s)no Hut with id 'alp', which the table beds has.*Hut\(Id\)"):
        huts.ask("?- beds(H, _), not Hut.open(H).", tables=tables)
    with pytest.warns(PrmkbWarning, match="no Hut with id 'alp'"):
        assert rows(huts.ask("?- beds(H, _), Hut(H), not Hut.open(H).", tables=tables)) == [("alm", 0.2)]
    with pytest.warns(PrmkbWarning, match="'big' does not match 'Big'"):
        huts.ask("?- beds(H, big).", tables=tables)
    assert rows(huts.ask("?- beds(H, _), not Hut(H).", tables=tables)) == [("alp", 1)]


def test_a_stored_fact_is_checked_by_the_rule_that_takes_it_for_an_instance(kb, tmp_path):
    kb.load(*write(tmp_path, {"watch.dl": "w(alp)."}))
    with pytest.raises(PrmkbError, match=f"(?s)watch.dl:1: error: {NO_HUT}"):
        kb.ask("?- w(H), not Hut.open(H).")
    with pytest.raises(PrmkbError, match=f"(?s){NO_HUT}"):
        kb.load(*write(tmp_path, {"safe.dl": "Hut.safe(H) :- w(H)."}))


@pytest.mark.parametrize("rules", ["w(col). Hut.safe(H) :- w(H).", "Hut.safe(col)."])
def test_rules_may_come_before_their_instances_and_outlast_them(tmp_path, rules):
    model, huts, paths, safe = write(tmp_path, FILES | {"safe.dl": rules})
    (kb := prmkb.open()).load(model, safe)
    kb.load(huts, paths)
    assert rows(kb.ask("?- Hut.safe(H).")) == [("col", 1)]
    with pytest.warns(PrmkbWarning, match="no Hut with id 'col'"):
        kb.remove("Hut[col]")
    assert kb.query("Hut[alm].safe")["Hut[alm].safe"]["true"] == 0


def test_a_file_that_was_stored_with_a_slip_stays_in_force_until_it_is_mended(kb, tmp_path):
    mended = 'Hut.safe(H) :- Hut.roof(H, "Dry").'
    kb.load(*write(tmp_path, {"safe.dl": mended}))
    with duckdb.connect(tmp_path / "kb.duckdb") as connection:
        connection.execute("UPDATE rule_file SET text = 'Hut.safe(H) :- Hut.roof(H, Dry).'")

    kb, told = (
        prmkb.open(tmp_path / "kb.duckdb"),
        r"(?s)safe.dl:1: warning: the variable Dry.*load the file again",
    )
    with pytest.warns(PrmkbWarning, match=told):
        assert kb.load(*write(tmp_path, {"Hut.csv": "id\nnew"})).instances.added == 1
    with pytest.warns(PrmkbWarning, match=told):
        assert rows(kb.ask("?- Hut.safe(new).")) == [(1,)]
    kb.load(*write(tmp_path, {"safe.dl": mended}))
    assert rows(kb.ask("?- Hut.safe(new).")) == [(0.7,)]
