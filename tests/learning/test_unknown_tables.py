"""Tables written `{ ? }`: what works before `fit`, what is refused, and what exports make of them."""

import pytest

import prmkb
from tests.bases import from_files
from tests.oracle.comparison import close

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

SHOP = """
class Shop {
  Shop near;
  boolean open { [0.25, 0.75] };
  boolean busy dependson open, near.open { ? } otherwise dependson open { ? };
  boolean lit dependson open { false: 1, 0; true: 0.5, 0.5; };
}
"""
STEPS = """
class Day {
  boolean rain dependson prev.rain { ? } initially { ? };
  boolean wet dependson rain { false: 1, 0; true: 0.5, 0.5; };
}
"""
NAMED = r"table of busy, which is still to be learned\n.*`fit`"


def test_only_what_needs_the_table_is_refused_until_it_is_learned(tmp_path):
    (cases := tmp_path / "cases.csv").write_text("Shop[1].lit\ntrue\n")
    with from_files(tmp_path / "model", SHOP, Shop="id,near 1, 2,1") as kb:
        for ask in (
            kb.query,
            kb.mpe,
            kb.sample,
            kb.mine,
            lambda: kb.joint("Shop[1].busy", "Shop[1].open"),
            lambda: kb.explain("Shop[1].busy"),
            lambda: kb.batch(cases, "Shop[1].busy"),
            lambda: kb.export(tmp_path / "out.bif"),
        ):
            with pytest.raises(prmkb.PrmkbError, match=NAMED):
                ask()
        for _ in range(3):  # a question that is asked again must not open a way round the refusal
            assert kb.query("Shop[1].lit")["Shop[1].lit"]["true"] == close(0.375)
            with pytest.raises(prmkb.PrmkbError, match=NAMED):
                kb.query("Shop[1].lit", given="Shop[2].busy=true")
        assert list(kb.sql("SELECT count(probability) FROM cpt_entries WHERE attribute = 'busy'")) == [(0,)]

        kb.observe({"Shop[1].open": "true", "Shop[1].busy": "true"})
        assert len(kb.check(given="Shop[2].open=false")) == 0
        assert "busy" in kb.fit(prior=1).kept
        kb.observe(retract="Shop[1].busy")
        assert kb.query("Shop[1].busy")["Shop[1].busy"]["true"] == close(2 / 3)
        assert kb.query("Shop[1].busy", given="Shop[1].open=false")["Shop[1].busy"]["true"] == close(0.5)
        with pytest.raises(prmkb.PrmkbError, match=NAMED):
            kb.query("Shop[2].busy")


def test_over_time_the_evidence_is_checked_but_nothing_is_answered(tmp_path):
    with from_files(tmp_path, STEPS, Day="id d") as kb:
        kb.observe({"Day[d].wet@0": "true", "Day[d].wet@1": "true"})
        assert len(kb.check(given="Day[d].rain@1=false")) == 2
        for ask in (kb.query, kb.advance):
            with pytest.raises(prmkb.PrmkbError, match=r"of rain, which is still"):
                ask()
        kb.fit(prior=1)

        assert kb.query("Day[d].rain@2")["Day[d].rain@2"]["true"] == close(2 / 3)


def test_em_does_not_hold_a_placeholder_fixed(tmp_path):
    model = "class A { boolean x { ? }; boolean y dependson x { ? }; }"
    with (
        from_files(tmp_path, model, A="id,y 1,true") as kb,
        pytest.raises(prmkb.PrmkbError, match="of x, which is still"),
    ):
        kb.fit(only="A.y")


def test_a_folder_keeps_the_question_marks_of_tables_and_factors(tmp_path):
    model = SHOP + "class Mall extends Shop { factor alike on open, near.open { ? }; }"
    with from_files(tmp_path / "model", model, Mall="id,near 1, 2,1") as kb:
        kb.export(tmp_path / "out")
        entries = list(kb.sql("FROM cpt_entries"))
    with prmkb.open(tmp_path / "out") as kb:
        assert list(kb.sql("FROM cpt_entries")) == entries
        with pytest.raises(prmkb.PrmkbError, match=r"Mall\.alike, which"):
            kb.query("Mall[2].open")


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("boolean y = noisy_max(x { ? });", "noisy input x cannot"),
        ("boolean y per many { ? };", "many is a multiple slot"),
        ("boolean y per on { ? };", "on"),
        ('param real p default 0.5; boolean y per one { ["p", "1-p"] };', "also reads parameters"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(member, message, tmp_path):
    with pytest.raises(prmkb.PrmkbError, match=f"model.o3prm:2: error: .*{message}"):
        from_files(tmp_path, f"class A {{ A one; A[] many; boolean x {{ ? }};\n{member} }}")
