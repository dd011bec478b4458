"""The parts of the page, without a browser: what they show is what the verbs answer."""

import json
from itertools import compress, product

import numpy as np
import pytest
from lxml import html as pages
from pytest import approx
from scipy.spatial.distance import pdist

import prmkb
from prmkb.serving.page import baseline, instance_page, parts, stress_layout
from prmkb.serving.page.scene import Asked
from tests.bases import from_files
from tests.conftest import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*kept as properties")

FLEET = """class Yard { boolean dusty { [0.9, 0.1] }; }
class Pump {
  Yard yard;
  boolean worn dependson yard.dusty { false: 0.95, 0.05; true: 0.6, 0.4; };
  boolean loud dependson worn { false: 0.99, 0.01; true: 0.1, 0.9; };
}"""


class Page:
    def __init__(self, kb):
        self.kb, self._baseline = kb, baseline.Baseline()

    def reply(self, part, **parameters):
        lists = {name: value if isinstance(value, list) else [value] for name, value in parameters.items()}
        return json.loads(parts.rendered(self.kb, part, Asked.read(lists), self._baseline, None))

    def html(self, part, **parameters):
        return pages.fragment_fromstring(self.reply(part, **parameters)["html"], create_parent=True)

    def shown(self, part, **parameters):
        """Return the probability of each state that a part shows, in order."""
        cells = self.html(part, **parameters).xpath(".//*[@data-p]")
        return {cell.get("data-key"): float(cell.get("data-p")) for cell in cells}

    def lines(self, **parameters):
        """Return the ends of each line of the map, with whether it is sure."""
        shape, now = self.reply("geometry")["data"], self.reply("view", view="map", **parameters)["data"]
        names = [shape["names"][site] for site in shape["sites"]]
        lines = shape["lines"] + now["lines"]
        return {" ".join(sorted([names[one], names[other]])): is_sure for one, other, _, is_sure in lines}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Pump k is in yard k mod 30. Those of yard 7 are loud, and so is pump 3."""
    pumps = " ".join(f"{k},y{k % 30},{'true' if k % 30 == 7 or k == 3 else ''},no.{k}" for k in range(240))
    yards = " ".join(f"y{k}" for k in range(30))
    return from_files(
        tmp_path_factory.mktemp("fleet"), FLEET, Yard=f"id {yards}", Pump=f"id,yard,loud,name {pumps}"
    )


def test_suspects_are_ranked_paged_and_found(fleet):
    page, given = Page(fleet), "Pump[5].loud=true"
    shown = page.shown("suspects", given=given) | page.shown("suspects", given=given, rank="1")
    marginals = fleet.query(given=given)
    assert next(iter(shown)) == "Yard[y7].dusty=true" and len(shown) == 2 * parts.SUSPECTS
    assert shown == approx({key: marginals[key.partition("=")[0]]["true"] for key in shown})
    assert "Pump[5].worn=true" in shown and "Pump[5].loud=true" not in shown
    assert "Pump[5].worn=true" not in page.shown("suspects")
    assert list(page.shown("suspects", search="NO.67")) == ["Pump[67].worn=true"]
    assert page.html("suspects", search="pump[100").xpath(".//nav[@aria-label='Found']/a/text()") == [
        "Pump[100] no.100"
    ]
    assert page.html("suspects").xpath(".//tbody/tr[1]/td[2]/text()") == ["10.0%"]


def test_groups_open_into_their_members(fleet):
    page = Page(fleet)
    assert list(page.shown("view", view="groups"))[:2] == ["Pump.yard=y7", "Pump.yard=y3"]
    members = page.shown("view", view="groups", of="Pump", by="yard", group="=y3")
    assert next(iter(members)) == "Pump[3].worn=false" and len(members) == 8 * 4
    assert members["Pump[33].worn=true"] == approx(fleet.query("Pump[33].worn").probs[1])


def test_groups_do_not_open_on_a_class_whose_groups_have_one_member_each(tmp_path):
    tables = {"Yard": "id a b c", "Pump": "id,yard 1,a 2,a 3,b 4,c", "Gauge": "id,yard g,a h,b"}
    page = Page(from_files(tmp_path, FLEET + "class Gauge { Yard yard; }", **tables))
    assert page.html("view", view="groups").xpath(".//@data-of") == ["Pump"]


def test_the_search_for_suspects_goes_on_and_follows_a_write(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(baseline, "CHUNK_VARIABLES", 200)
    monkeypatch.setattr(baseline, "PATIENCE_SECONDS", 0)
    fleet.export(path := tmp_path / "fleet.duckdb")
    page = Page(prmkb.open(path))
    assert [page.reply("suspects")["done"] for _ in range(3)] == approx([1 / 3, 2 / 3, 1])
    prmkb.open(path).observe("Pump[8].loud=true", retract="Pump[3].loud")
    assert page.reply("suspects")["done"] == 1
    shown = page.shown("suspects")
    assert "Pump[8].worn=true" in shown and "Pump[3].worn=true" not in shown


def test_a_stored_conflict_is_named_and_can_be_left_out(tmp_path):
    model = (
        "class Lamp { boolean on { [0.5, 0.5] }; boolean lit dependson on { false: 1, 0; true: 0.1, 0.9; }; }"
    )
    with pytest.warns(prmkb.PrmkbWarning, match="impossible"):
        page = Page(from_files(tmp_path, model, Lamp="id,on,lit a,false,true b,,true"))
    assert page.html("conflict").xpath(".//@data-retract") == ["Lamp[a].on", "Lamp[a].lit"]
    with pytest.warns(prmkb.PrmkbWarning, match="left out"):
        assert page.shown("suspects") == {"Lamp[b].on=true": 1}
    assert "See Lamp[a]." in page.html("suspects").text_content()
    assert page.shown("suspects", ignore="Lamp[a].on") == {"Lamp[a].on=true": 1, "Lamp[b].on=true": 1}


@pytest.mark.slow
def test_a_scenario_may_name_an_atom_that_is_not_stored(tmp_path):
    (program := tmp_path / "lawn.pl").write_text("0.1::rain. 0.5::sun. wet :- rain. query(rain). query(sun).")
    page = Page(prmkb.open(program))
    assert page.shown("suspects", given="wet=true") == {"rain=true": 1}
    assert page.reply("view", view="map", given="wet=true")["data"]["known"]


@pytest.mark.slow
def test_a_number_shows_its_measurement_or_what_to_expect(tmp_path):
    model = """class Engine {
      boolean worn dependson prev.worn { false: 0.9, 0.1; true: 0, 1; } initially { [1, 0] };
      real(0, 20, 40) load { [0.5, 0.5] };
      real heat = normal(worn) { false: 20, 2; true: 26, 3; };
      real fuel = normal(worn, load) { false: 20, 0.5, 1; true: 24, 0.6, 1; };
    }"""
    page = Page(from_files(tmp_path, model, Engine="id,time,heat,load e,0,19.5, e,1,27,12.5"))

    def fields(**parameters):
        found = page.html("instance", about="Engine[e]", **parameters).iter("input")
        return [field.get("value") or field.get("placeholder") for field in found]

    assert fields(at="0") == ["Type a value", "19.5", "an input is blank"]
    assert fields(at="0", given="Engine[e].load@0=10")[::2] == ["10", "90%: 23.36 to 26.64"]
    assert list(page.shown("suspects")) == ["Engine[e].worn=true"]
    assert not page.shown("suspects", at="30", given="Engine[e].heat@30=12", ignore="Engine[e].heat@1")
    assert "19.5 to 30" in page.html("time", about="Engine[e]", given="Engine[e].heat@1=30").text_content()
    assert "Engine[e].fuel@1" in page.html("checks", about="Engine[e]").text_content()


def test_a_failure_is_suspect_even_at_an_age_when_most_have_failed(tmp_path):
    model = """class Lamp {
      boolean dead dependson prev.dead { false: 0.5, 0.5; true: 0, 1; } initially { [1, 0] };
      boolean dark dependson dead { false: 0.99, 0.01; true: 0.01, 0.99; };
    }"""
    page = Page(from_files(tmp_path, model, Lamp="id,time,dark a,3,true b,3,false c,3,"))
    assert page.shown("suspects") == {"Lamp[a].dead=true": approx(7 * 0.99 / (7 * 0.99 + 0.01))}
    assert page.html("instance", about="Lamp[c]").xpath(".//option[@selected]/@value") == ["true"]


@pytest.mark.slow
def test_a_stored_repair_clears_its_suspect_and_is_on_the_time_line():
    page = Page(kb := prmkb.open(ROOT / "fixtures" / "pumps"))
    assert list(page.shown("suspects")) == ["Pump[a].health=broken"]
    kb.observe(do="Pump[a].health@19=good")
    assert not page.shown("suspects")
    assert page.html("instance", about="Pump[a]").xpath(".//*[@class='state forced']/@data-key") == [
        "Pump[a].health@19=good"
    ]
    assert "health set good" in page.html("time", about="Pump[a]").text_content()


@pytest.mark.slow
def test_an_uncertain_link_is_shown_and_may_be_suspect(tmp_path):
    model = """class Feeder { boolean out { [0.5, 0.5] }; } class Meter { Feeder feeder;
      boolean dark dependson feeder.out { false: 0.99, 0.01; true: 0.01, 0.99; }; }"""
    tables = {"Feeder": "id,out f,false g,true", "Meter": "id,dark m,true"}
    page = Page(from_files(tmp_path, model, **tables, Meter_feeder="id,feeder,probability m,f,0.9 m,g,0.1"))
    assert page.shown("suspects") == {"Meter[m].feeder=g": approx(0.099 / (0.099 + 0.009))}
    assert page.shown("view", given="Meter[m].feeder=f")["Meter[m].feeder=f"] == 1
    assert page.html("neighbours", about="Meter[m].feeder").xpath(".//h3/@title") == [
        "Feeder[f]",
        "Feeder[g]",
    ]
    assert all(page.reply(part, about="Meter[m]")["done"] == 1 for part in parts.PARTS)
    assert page.lines() == {"Feeder[f] Meter[m]": False, "Feeder[g] Meter[m]": False}
    assert page.lines(given="Meter[m].feeder=g") == {"Feeder[g] Meter[m]": True}


@pytest.mark.slow
def test_every_view_has_the_links_of_its_step(tmp_path):
    model = (ROOT / "fixtures" / "stations" / "model.o3prm").read_text()
    tables = {"Station": "id,time,grit n,0,0.01 n,2,0.3", "Pump": "id,station a,n b,n"}
    page = Page(from_files(tmp_path, model, **tables, Sensor="id,time,pump,loud s,0,a,true s,2,b,false"))
    for at, pump, grit in (("1", "a", "0.01"), ("2", "b", "0.3")):
        assert {line for line in page.lines(at=at) if "Sensor" in line} == {f"Pump[{pump}] Sensor[s]"}
        assert page.html("neighbours", about="Sensor[s]", at=at).xpath(".//h3/@title") == [f"Pump[{pump}]"]
        assert list(page.shown("view", view="groups", of="Sensor", by="pump", at=at)) == [
            f"Sensor.pump={pump}"
        ]
        assert page.html("instance", about="Station[n]", at=at).xpath(".//dd/text()") == [grit]
    arrows = [page.html("view", view="nodes", at=at).xpath(".//path[@marker-end]/@d") for at in "12"]
    assert len(arrows[0]) == len(arrows[1]) == 1 and arrows[0] != arrows[1]
    assert all(page.reply(part, about="Station[n]")["done"] == 1 for part in parts.PARTS)
    typed = ["Pump.health@0=worn", "Pump[a].health@01=good"]
    assert page.html("conflict", given=typed).xpath(".//@data-entry") == typed
    course = page.html("time", about="Pump[a]").text_content()
    assert "s loud true" in course and "false" not in course


def test_the_choices_of_rules_are_no_nodes(tmp_path):
    (program := tmp_path / "lawn.pl").write_text("0.1::rain. 0.5::wet :- rain. evidence(wet).")
    page = Page(prmkb.open(program))
    assert page.html("view").xpath(".//h3/@title") == ["rain", "wet"] and page.lines() == {"rain wet": True}
    assert page.shown("suspects") == {"rain=true": 1}
    for part, about in (("levers", "wet"), ("instance", "wet#1")):
        assert "wet#1 is the choice of wet :- rain" in page.html(part, about=about).text_content()


@pytest.mark.slow
def test_a_dead_end_is_no_cause_and_a_symptom_follows_what_it_shows(tmp_path, monkeypatch):
    """A source feeds a ring, from which three branches lead. The oracle tries every set of blocked pipes."""
    model = """class Site { boolean fed; boolean calls dependson fed { false: 0.4, 0.6; true: 1, 0; }; }
    class Pipe { Site a; Site b; boolean blocked { [0.99, 0.01] };
      boolean hums dependson blocked { false: 0.99, 0.01; true: 0.5, 0.5; }; }"""
    pipes = ["sa", "ab", "bc", "ca", "cd", "de", "bf", "sg"]
    rules = """Site.fed("s").
    Site.fed(B) :- Site.fed(A), not Pipe.blocked(P),
      (Pipe.a(P, A), Pipe.b(P, B); Pipe.a(P, B), Pipe.b(P, A))."""
    (tmp_path / "fed.dl").write_text(rules)
    rows = " ".join(f"{pipe},{pipe[0]},{pipe[1]}" for pipe in pipes)
    kb = from_files(tmp_path, model, Site="id s a b c d e f g", Pipe=f"id,a,b {rows}")
    kb.load(tmp_path / "fed.dl")

    def fed(working):
        sites = {"s"}
        for pipe in list(working) * len(working):
            sites |= set(pipe) if sites & set(pipe) else set()
        return sites

    worlds = [set(compress(pipes, flags)) for flags in product((0, 1), repeat=len(pipes))]
    page, given = Page(kb), "Pipe.hums=true"
    monkeypatch.setattr(instance_page, "CAUSES", 100)
    for site in "adfg":
        shown = page.shown("causes", about=f"Site[{site}].calls", given=given)
        matter = {pipe for pipe in pipes for on in worlds if site in fed(on) - fed(on - {pipe})}
        assert {key[5:7] for key in shown if key.startswith("Pipe")} == matter
        assert {key[5] for key in shown if key.startswith("Site")} == set("".join(matter)) - {"s"}
    order = list(page.shown("suspects", given="Site[e].calls=true"))
    assert order.index("Site[d].fed=false") < order.index("Site[d].calls=true")


@pytest.mark.slow
def test_a_sensor_has_its_readings_and_a_part_that_wears_is_mended_now(tmp_path):
    model = """class Main { boolean leaks dependson prev.leaks { false: 0.9, 0.1; true: 0, 1; }
      initially { [1, 0] }; }
    class Logger { Main main; real ppm = normal(main.leaks) { false: 5, 3; true: 12, 5; }; }"""
    page = Page(from_files(tmp_path, model, Main="id m", Logger="id,time,main,ppm g,0,m,4 g,3,,15"))
    assert "4 to 15" in page.html("time", about="Logger[g]").text_content()
    levers = page.html("levers", about="Main[m]").text_content()
    assert "Main[m].leaks@3=false" in levers and "@2" not in levers


def test_a_link_in_doubt_colours_the_map_only_if_it_is_suspect(tmp_path):
    model = """class Feeder { boolean out { [0.99, 0.01] }; } class Meter { Feeder feeder;
      boolean dark dependson feeder.out { false: 1, 0; true: 0, 1; }; }"""
    links = "id,feeder,probability m,f,0.6 m,g,0.4"
    page = Page(from_files(tmp_path, model, Feeder="id f g", Meter="id m", Meter_feeder=links))
    meter = page.reply("geometry")["data"]["names"].index("Meter[m]")
    assert page.reply("view", view="map")["data"]["values"][meter] == approx(0.01)
    seen = ["Feeder[f].out=true", "Meter[m].dark=false"]
    assert page.reply("view", view="map", given=seen)["data"]["values"][meter] == approx(1)


def test_a_failure_that_was_seen_has_its_repairs_and_long_labels_their_names(tmp_path):
    events = "".join(
        f'<define-basic-event name="{name}"><label>The contacts of the relay {name} stick</label>'
        f'<float value="{prob}"/></define-basic-event>'
        for name, prob in (("K1", 0.1), ("K2", 0.2))
    )
    (tree := tmp_path / "tree.xml").write_text(
        '<opsa-mef><define-fault-tree name="t"><define-gate name="top"><or><basic-event name="K1"/>'
        f'<basic-event name="K2"/></or></define-gate>{events}</define-fault-tree></opsa-mef>'
    )
    page = Page(prmkb.open(tree))
    assert sorted(page.html("view").xpath(".//h3/a/text()")) == ["K1", "K2", "top"]
    levers = page.html("levers", about="top", given="top=true").text_content()
    assert "K2=false" in levers and f"100% → {0.1 / 0.28:.1%}" in levers
    assert page.html("instance", about="top", given="top=false").xpath(".//option[@selected]/@value") == [
        "false"
    ]
    assert not page.reply("levers", about="top", do="top=true")["html"]


def test_large_measurements_keep_their_digits(tmp_path):
    model = """class Tank {
      boolean full dependson prev.full { false: 0.9, 0.1; true: 0, 1; } initially { [1, 0] };
      real pressure = normal(full) { false: 101325, 10; true: 101400, 10; };
    }"""
    page = Page(from_files(tmp_path, model, Tank="id,time,pressure t,0,101320 t,1,101330.25"))
    assert page.html("instance", about="Tank[t]").xpath(".//input/@value") == ["101330.25"]
    assert "101320 to 101330" in page.html("time", about="Tank[t]").text_content()
    unread = page.html("instance", about="Tank[t]", at="0", ignore="Tank[t].pressure@0")
    assert unread.xpath(".//input/@placeholder") == ["90%: 101309 to 101341"]


def test_a_map_uses_coordinates_and_draws_pipes_as_lines(tmp_path):
    model = (
        "class Site { boolean dry { [0.9, 0.1] }; } class Pipe { Site a; Site b; boolean up { [0.2, 0.8] }; }"
    )
    page = Page(from_files(tmp_path, model, Site="id,x,y s,10,0 t,30,0 u,30,10", Pipe="id,a,b p,s,t q,t,u"))
    shape = page.reply("geometry")["data"]
    names = shape["names"]
    places = {names[site]: place for site, *place in zip(shape["sites"], shape["x"], shape["y"], strict=True)}
    assert places == {"Site[s]": [0, 0.5], "Site[t]": [1, 0.5], "Site[u]": [1, 0]}
    assert [names[carrier] for _, _, carrier, _ in shape["lines"]] == ["Pipe[p]", "Pipe[q]"]
    colours = page.reply("view", view="map", given="Pipe[q].up=false")["data"]
    expected = dict.fromkeys(places, 0.1) | {"Pipe[p]": 0.2, "Pipe[q]": 1}
    assert dict(zip(names, colours["values"], strict=True)) == approx(expected)


def test_a_map_keeps_the_sites_that_have_no_coordinates(tmp_path):
    model = "class Site { boolean dry { [0.9, 0.1] }; } class Pipe { Site a; Site b; }"
    sites = "id,x,y s,0,0 t,10,0 u,10,10 v,0,10 between,, beyond,, apart,,"
    page = Page(
        from_files(tmp_path, model, Site=sites, Pipe="id,a,b p,s,between q,between,t r,between,beyond")
    )
    shape = page.reply("geometry")["data"]
    names = [shape["names"][site] for site in shape["sites"]]
    places = dict(zip(names, np.column_stack([shape["x"], shape["y"]]), strict=True))
    assert len(places) == 7 and len(shape["lines"]) == 3
    assert pdist(list(places.values())).min() > 0.01
    for name in ("Site[between]", "Site[beyond]"):
        assert places[name] == approx((places["Site[s]"] + places["Site[t]"]) / 2, abs=0.05)


def test_a_map_marks_a_site_that_is_sure_to_be_unlike_its_class(tmp_path):
    model = """class Site { param real p default 0.1; boolean dry { ["1 - p", "p"] }; }
    class Pipe { Site a; Site b; }"""
    sites = "id,x,y,p s,0,0, t,1,0, u,2,0, v,3,0, w,4,0, z,5,0, dead,,,1"
    page = Page(from_files(tmp_path, model, Site=sites, Pipe="id,a,b p,s,t"))
    names, view = page.reply("geometry")["data"]["names"], page.reply("view", view="map")
    colours = dict(zip(names, view["data"]["values"], strict=True))
    assert (colours["Site[dead]"], colours["Site[s]"]) == approx((1, 0.1))
    assert "Places guessed: 1" in view["html"]


def test_a_grid_is_laid_out_as_a_grid_beside_other_components():
    cells = np.arange(144).reshape(12, 12)
    one, other = np.append(cells[:-1], cells[:, :-1]), np.append(cells[1:], cells[:, 1:])
    positions = stress_layout.lay_out(147, np.append(one, 144), np.append(other, 145))
    truth = np.column_stack(np.divmod(cells.ravel(), 12))
    assert np.corrcoef(pdist(positions[:144]), pdist(truth))[0, 1] > 0.99
    assert pdist(positions).min() > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["backbone", "datacenter", "outbreak", "pumps", "waterworks"])
def test_every_part_shows_an_example(name):
    page = Page(prmkb.open(ROOT / "fixtures" / name))
    cards = page.html("view", view="nodes")
    about = json.loads(cards.xpath(".//h3/a/@data-go")[-1])["about"]
    for part in parts.PARTS:
        assert page.reply(part, about=about)["done"] == 1
    assert page.shown("instance", about=about).items() <= page.shown("view", view="nodes").items()
