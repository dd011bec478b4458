"""The report in a real browser, and results that draw themselves."""

from html import unescape

import pytest
from lxml import html as pages
from pytest import approx

import prmkb
from benchmarks.browser import resize
from prmkb import PrmkbError
from tests.bases import from_files, from_network
from tests.conftest import ROOT

HOSTILE = "<img/src=x/onerror=alert(1)></svg></style><script>alert(2)</script>&amp;"
MEASURE = """
const inside = (inner, outer) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1;
const box = element => element.getBoundingClientRect();
const cards = [...document.querySelectorAll('svg g')].map(card => [box(card.querySelector('rect')), card]);
const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
return {
  fetched: performance.getEntriesByType('resource').length,
  active: document.querySelectorAll('script, img, iframe, link, a').length,
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  spilled: cards.flatMap(([frame, card]) =>
    [...card.querySelectorAll('text')].filter(text => !inside(box(text), frame))).length,
  overlaps: cards.filter(([a]) => cards.some(([b]) => a !== b && meet(a, b))).length,
};
"""


def shown(browser, path):
    """Return the text of a page, once it is seen to fit a desk and a phone, and to fetch nothing."""
    browser.get(path.as_uri())
    for width in (1100, 400):
        resize(browser, width)
        assert not any((found := browser.execute_script(MEASURE)).values()), found
    return browser.execute_script("return document.body.innerText")


@pytest.fixture(scope="module")
def waterworks():
    return prmkb.open(ROOT / "fixtures" / "waterworks")


@pytest.mark.slow
def test_a_report_has_every_section(browser, waterworks, tmp_path):
    page = waterworks.report("District[hill].supplied=false", path := tmp_path / "hill.html")
    text = shown(browser, path)
    assert page.goal.value == approx(waterworks.query("District[hill].supplied").probs[0])
    assert page.prior == approx(waterworks.query("District[hill].supplied", ignore="District.alarm").probs[0])
    for words in (
        f"{page.goal.value:.1%}",
        f"{page.prior:.2%}",
        "District[hill].alarm=true",
        "District.alarm=true if supplied=true (0.005)",
        "What to check next",
        "Pump[B].worn=false",
        "Pump[B].replace",
        "What is worth knowing first",
    ):
        assert words in text
    assert "left out" not in text


def test_names_stay_text_and_a_tiny_probability_keeps_its_digits(browser, tmp_path):
    model = f"""class Part {{ boolean fails {{ [0.9999999, 0.0000001] }};
      labels("{HOSTILE}", quiet) sign dependson fails {{ [0.5, 0.5, 0.5, 0.5] }}; }}
    class Plant {{ Part a; Part b; boolean lost = and([a.fails, b.fails]); }}"""
    kb = from_files(tmp_path, model, Part=f"id,sign {HOSTILE},{HOSTILE} 2,", Plant=f"id,a,b 1,{HOSTILE},2")
    kb.report("Plant[1].lost=true", path := tmp_path / "plant.html")
    text = shown(browser, path)
    assert "1.00e-14 → 1.00e-7" in text and f"Part[{HOSTILE}].fails=true" in text


def test_a_report_among_many_instances_stays_short(browser, tmp_path):
    model = """class Hub { boolean down { [0.99, 0.01] }; }
    class Leaf { Hub hub; boolean up dependson hub.down { [0.2, 0.21, 0.8, 0.79] }; }"""
    leaves = " ".join(f"{k},h,{['true', 'false', ''][k % 3]}" for k in range(3000))
    kb = from_files(tmp_path, model, Hub="id h", Leaf=f"id,hub,up {leaves}")
    for goal in ("Hub[h].down=true", "Leaf.up=true"):
        kb.report(goal, path := tmp_path / "hub.html")
        assert "first 12 of 2,000 findings" in shown(browser, path) and path.stat().st_size < 60_000


def test_the_graph_passes_over_the_gates_of_rules(tmp_path):
    (tmp_path / "supply.dl").write_text(
        "Site.served(a). Site.served(B) :- Site.served(A), Link.a(L, A), Link.b(L, B), Link.up(L)."
    )
    model = "class Site { boolean served; } class Link { Site a; Site b; boolean up { [0.1, 0.9] }; }"
    kb = from_files(tmp_path, model, Site="id a b c", Link="id,a,b 1,a,b 2,b,c 3,c,b")
    page = pages.fromstring(kb.report("Site[c].served=true", given="Link[1].up=true").html)
    cards = {title.text for title in page.iterfind(".//g/title")}
    assert cards == {"Site[b].served", "Site[c].served", "Link[1].up", "Link[2].up"}
    assert len(page.xpath(".//path[@marker-start]")) == 1 and "rule)" not in page.text_content()


def test_a_report_replaces_only_an_earlier_one(waterworks, tmp_path):
    (path := tmp_path / "notes.html").write_text("mine")
    with pytest.raises(PrmkbError, match="overwrite"):
        waterworks.report("Pump[A].worn=true", path)
    with pytest.raises(PrmkbError, match=r"written as \.html"):
        waterworks.report("Pump[A].worn=true", tmp_path / "page.pdf")
    assert path.read_text() == "mine"
    page = waterworks.report("Pump[A].worn=true", path, overwrite=True)
    page.save(path)
    assert page.html in unescape(page._repr_html_())


@pytest.mark.parametrize(
    ("verb", "arguments", "options"),
    [
        ("why", ["wet=$yes$"], {"given": "rain=<b>"}),
        ("why", [], {"given": "rain=<b>"}),
        ("sensitivity", ["wet=$yes$"], {}),
        ("importance", ["wet=$yes$"], {}),
        ("voi", ["wet"], {}),
        ("mpe", [], {"top": 3}),
    ],
)
def test_a_result_draws_itself(tmp_path, verb, arguments, options):
    network = {"rain": (["no", "<b>"], [], [(0.8, 0.2)])}
    network["wet"] = (["no", "$yes$"], ["rain"], [(0.9, 0.1), (0.2, 0.8)])
    result = getattr(from_network(tmp_path, network), verb)(*arguments, **options)
    label, notebook = result.chart().bars[-1].label, pages.fromstring(result._repr_html_())
    assert label in notebook.text_content() and notebook.find(".//b") is None
    result.plot().save(tmp_path / "chart.svg")
    assert label in unescape((tmp_path / "chart.svg").read_text())


def test_display_names_are_explained_and_a_small_change_is_given_by_its_size(tmp_path):
    (tmp_path / "tree.xml").write_text(
        """<opsa-mef><define-fault-tree name="t">
        <define-gate name="top"><or><basic-event name="e1"/><basic-event name="e2"/></or></define-gate>
        <define-basic-event name="e1"><label>&lt;i&gt;Leak</label><float value="0.5"/></define-basic-event>
        <define-basic-event name="e2"><float value="1e-6"/></define-basic-event>
        </define-fault-tree></opsa-mef>"""
    )
    page = pages.fromstring(prmkb.open(tmp_path / "tree.xml").report("top=true").html)
    assert [cell.text for cell in page.iter("td")] == ["e1", "<i>Leak"]
    assert "by -5e-07" in page.text_content()


@pytest.mark.filterwarnings("ignore:.*kept as properties")
def test_a_report_names_the_broken_pipe_before_the_sites_that_it_cuts_off(tmp_path):
    (tmp_path / "supply.dl").write_text(
        "Site.served(s0). Site.served(B) :- Site.served(A), Link.a(L, A), Link.b(L, B), Link.up(L)."
    )
    model = """class Site { boolean served; }
    class Link { Site a; Site b; param real q default 0.0001; boolean up { ["q", "1 - q"] }; }"""
    links = " ".join(f"{k},s{k},s{k + 1},," for k in range(20)).replace("3,s3,s4,,", "3,s3,s4,0.02,Culvert")
    sites = " ".join(f"s{k}" for k in range(21))
    kb = from_files(tmp_path, model, Site=f"id {sites}", Link=f"id,a,b,q,name {links}")
    page = pages.fromstring(kb.report("Site[s9].served=false", given="Site[s15].served=false").html)
    first = page.find(".//table[@class='suspects']/tbody/tr")
    broken = 0.02 / (1 - 0.98 * 0.9999**14)
    assert first[0].text_content() == "Link[3].up falseCulvert · root cause"
    assert (float(first[1].get("data-p")), first[2].text) == (approx(broken), "2.00%")
    assert "q=0.02) in Link[3]" in page.text_content()


def test_the_report_of_a_fleet_has_its_worst_pumps_over_time():
    kb = prmkb.open(ROOT / "fixtures" / "pumps")
    page, now = pages.fromstring(kb.report("Pump.health=broken").html), kb.query("Pump.health")
    worst = [float(prob) for prob in page.xpath("(.//table[@class='suspects'])[1]//@data-p")]
    assert worst == approx(sorted((probs["broken"] for probs in now.values()), reverse=True))
    lines = page.xpath(".//svg[@class='time-line']/@aria-label")
    assert lines[0] == "Pump[a].health over time" and "left out" not in page.text_content()
