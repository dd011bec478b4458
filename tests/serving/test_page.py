"""The live page in a real browser, on flat, relational, rule-defined and temporal models."""

import time
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from pytest import approx

import prmkb
from benchmarks.browser import UNTIL_IDLE, resize
from tests.bases import from_files, from_network, grid
from tests.causal.test_report import HOSTILE
from tests.conftest import ROOT
from tests.serving.client import serving
from tests.serving.test_api import ENDLESS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*kept as properties")]

ENTER, RIGHT, SHIFT = "\ue007", "\ue014", "\ue008"
FAULTS = """
const boxes = [...document.querySelectorAll('.card')].map(card => card.getBoundingClientRect());
const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
return {
  foreign: performance.getEntriesByType('resource').some(({name}) => !name.startsWith(location.origin)),
  injected: document.querySelectorAll('body script, img, iframe').length,
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  overlaps: boxes.filter(a => boxes.some(b => a !== b && meet(a, b))).length,
  refused: document.querySelector('.refusal, #trouble:not([hidden])')?.innerText,
};
"""


class Visit:
    def __init__(self, browser, client, **parameters):
        self.browser = browser
        resize(browser, 1400)
        browser.get(f"{client.address}?{urlencode(parameters, doseq=True)}")
        self.settle()

    def settle(self):
        self.browser.execute_async_script(UNTIL_IDLE)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def click(self, selector):
        self.browser.execute_script(
            "arguments[0].scrollIntoView({block: 'center'})", found := self.find(selector)
        )
        found.click()
        self.settle()

    def type(self, selector, keys):
        self.find(selector).send_keys(keys)
        self.settle()

    def until(self, condition):
        for _ in range(400):
            if condition():
                return
            time.sleep(0.05)
        raise AssertionError(self.find("body").text)

    @property
    def parameters(self):
        return parse_qs(urlsplit(self.browser.current_url).query)

    def shows(self, marginals):
        """Check that every state on the page has its probability in some marginals."""
        script = (
            "return [...document.querySelectorAll('.state')].map(({dataset}) => [dataset.key, +dataset.p])"
        )
        shown = dict(self.browser.execute_script(script))
        expected = {f"{name}={label}": p for name in marginals for label, p in marginals[name].items()}
        assert shown and shown == approx({key: expected[key] for key in shown})
        return shown.keys() == expected.keys()

    def fits(self):
        """Check that the page fits a desk and a phone, has refused nothing, and has fetched nothing
        foreign."""
        for width in (380, 1400):
            resize(self.browser, width)
            assert not any((found := self.browser.execute_script(FAULTS)).values()), (width, found)


def state(key):
    return f'.state[data-key="{key}"]'


@pytest.fixture
def tab(browser):
    yield browser
    browser.get("about:blank")


def test_a_relational_model_by_mouse(tab):
    kb, seen = prmkb.open(ROOT / "fixtures" / "waterworks"), "Pump[A].rattles=true"
    with serving(kb) as client:
        page = Visit(tab, client)
        assert page.shows(kb.query()) and "Pump[B].worn true" in page.find("#suspects").text
        page.fits()
        page.click(state(seen))
        assert page.parameters == {"given": [seen]} and page.shows(kb.query(given=seen))
        assert page.find(f"{state('Pump[A].worn=true')} .move").text == "▲33"
        page.click("#mode label:last-child")
        page.click(state("Pump[B].worn=false"))
        page.shows(kb.query(given=seen, do="Pump[B].worn=false"))
        page.click("#undo")
        page.click("#mode label:first-child")
        page.click(state("District[hill].alarm=true"))
        page.shows(kb.query(given=seen, ignore="District[hill].alarm"))
        page.click("#clear")

        page.click('#suspects a[href*="Pump%5BA%5D.runs"]')
        page.fits()
        for section, words in {
            "causes": "Station[north].powered",
            "why": "District[hill].alarm=true",
            "checks": "Pump[B].rattles",
            "action": "Pump[B].replace",
            "neighbours": "District[hill]",
        }.items():
            assert words in page.find(f"#{section}").text

        page.type("#typed input", f"District[hill].supplied=true{ENTER}")
        page.type("#typed input", f"Station[north].powered=false{ENTER}")
        conflict = {each.text for each in tab.find_elements("css selector", "#trouble code")}
        assert conflict == {"Station[north].powered=false", "District[hill].supplied=true"}
        page.click('[data-retract="District[hill].supplied"]')
        page.shows(kb.query(given="Station[north].powered=false"))
        assert not page.find("#trouble").is_displayed()
        assert client.answer("info")["findings"] == 3


def test_a_flat_network_by_keyboard(tab, tmp_path):
    kb = from_network(tmp_path, grid(3))
    with serving(kb) as client:
        page = Visit(tab, client, given="g8=on")
        page.fits()
        page.type(state("g4=off"), ENTER)
        assert page.shows(kb.query(given=["g8=on", "g4=off"]))
        assert tab.switch_to.active_element.get_attribute("data-key") == "g4=off"
        page.type("#view h3 a[href*=g4]", ENTER)
        assert all(name in page.find("#neighbours").text for name in ("g1", "g3", "g5", "g7"))
        page.type("#undo", ENTER)
        page.type("#undo", ENTER)
        assert "given" not in page.parameters and page.find("#instance .badge").text == "exact"


def test_a_deep_fault_tree_opens_on_its_top_event(tab, tmp_path):
    gates = [f"boolean g{k} = or([g{k - 1}, e{k}]); boolean e{k} {{ [0.9, 0.1] }};" for k in range(1, 12)]
    (tree := tmp_path / "tree.o3prm").write_text(
        f"class Tree {{ boolean g0 {{ [0.9, 0.1] }}; {' '.join(gates)} }}"
    )
    with serving(prmkb.open(tree)) as client:
        page = Visit(tab, client)
        for _ in range(2):
            top = page.find(state("g11=true")).rect
            assert 0 < top["x"] < 1300 and 0 < top["y"] < 800
            page.click(state("g11=true"))


def test_a_rule_defined_network_on_its_map_and_in_the_box(tab):
    kb, seen = prmkb.open(ROOT / "fixtures" / "backbone"), "Site[lake].answers=false"
    with serving(kb) as client:
        page = Visit(tab, client, view="map", given=seen)
        page.fits()

        def picture():
            return tab.execute_script("return document.querySelector('canvas').toDataURL()")

        whole = picture()
        page.type("canvas", f"+{RIGHT}")
        assert picture() != whole
        name = page.find("#map output").text.partition(":")[0]
        page.type("canvas", ENTER)
        assert page.find("#instance h2").text == name
        page.shows(kb.query(given=seen))

        page.type("#ask", f"Site.served(lake){ENTER}")
        served = kb.query("Site[lake].served", given=seen).probs[1]
        assert [cell.text[:6] for cell in tab.find_elements("css selector", "#box td")] == [
            str(served)[:6],
            "true",
        ]
        page.find("#ask").clear()
        page.find("#ask").send_keys(f"{ENDLESS}{ENTER}")
        page.until(page.find("#progress").is_displayed)
        page.click("#cancel")
        client.until_working(0)
        assert "Cancelled" in page.find("#trouble").text


def test_a_temporal_model_has_a_time_line_and_follows_a_writer(tab, tmp_path):
    kb = prmkb.open(tmp_path / "pumps.duckdb")
    kb.load(ROOT / "fixtures" / "pumps")
    with serving(kb) as client:
        page = Visit(tab, client, about="Pump[a]")
        page.fits()
        assert all(words in page.find("#time").text for words in ("forecast", "noise loud", "broken 90.4%"))
        assert "Pump[a].health@19=good" in page.find("#levers").text
        page.type("#step", RIGHT)
        page.type(state("Pump[a].health@20=good"), SHIFT + ENTER)
        assert page.parameters["do"] == ["Pump[a].health@20=good"] and "set good" in page.find("#time").text
        page.shows(kb.query(at=20, do="Pump[a].health@20=good"))
        page.click("#clear")
        kb.observe("Pump[a].noise@20=quiet")
        page.until(lambda: tab.find_elements("css selector", ".state.stored"))
        page.settle()
        page.shows(kb.query())


def test_names_stay_text_and_a_measurement_is_typed_behind_a_token(tab, tmp_path):
    model = f"""type heat real(0, 50, 100);
    class Part {{
      labels(fine, "{HOSTILE}") sign {{ [0.9, 0.1] }};
      heat warmth dependson sign {{ [0.9, 0.1, 0.1, 0.9] }};
    }}"""
    kb = from_files(tmp_path, model, Part=f"id,name {HOSTILE},{HOSTILE}")
    with serving(kb, token="secret") as client:
        page = Visit(tab, client, about=f"Part[{HOSTILE}]", search="<img", ask=f"SELECT '{HOSTILE}'")
        page.type("#trouble input", f"secret{ENTER}")
        page.type(".measurement", f"71.5{ENTER}")
        page.shows(kb.query(given={f"Part[{HOSTILE}].warmth": 71.5}))
        page.fits()
        assert all(HOSTILE in page.find(part).text for part in ("#scenario", "#instance", "#box"))


def test_a_typed_finding_replaces_the_last_and_a_phone_shows_the_present(tab, tmp_path):
    model = """class Room { labels("<5", ">=5") air dependson prev.air { [0.9, 0.2, 0.1, 0.8] }
      initially { [0.5, 0.5] }; }"""
    with serving(from_files(tmp_path, model, Room="id,time,air a=b,60,<5")) as client:
        page = Visit(tab, client, about="Room[a=b]", given="Room[a=b].air@59=<5")
        resize(tab, 380)
        page.type("#typed input", f"Room[a=b].air@59=>=5{ENTER}")
        assert page.parameters["given"] == ["Room[a=b].air@59=>=5"]
        assert 0 < page.find(".time-line .cursor").rect["x"] < 380
        page.type("#typed input", f"Room[a=b].air=>=5{ENTER}")
        assert page.parameters["given"] == ["Room[a=b].air@59=>=5", "Room[a=b].air@60=>=5"]
