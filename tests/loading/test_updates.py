"""After any run of writes, a knowledge base equals one built afresh from the data as it then stands."""

import copy
import csv
import random
from collections import Counter
from dataclasses import dataclass, field

import duckdb
import pytest

import prmkb

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

MODEL = """
class Site {{
  Site grid;  Unit[] units inverse site;
  boolean dark dependson grid.dark {{ false: 0.9, 0.1; true: 0.2, 0.8; }} otherwise {{ [{prior}] }};
  boolean busy = exists(units.broken, true);
}}
class Unit {{
  Site site;  Unit feed;  Unit[] upstream;  Site[] watched;
  param real wear default 0.1;
  {extra}
  boolean broken dependson site.dark {{ false: "1 - wear", "wear"; true: 0.3, 0.7; }};
  boolean far dependson feed.site.grid.dark {{ false: 0.6, 0.4; true: 0.1, 0.9; }}
    otherwise dependson feed.broken {{ false: 0.75, 0.25; true: 0.5, 0.5; }}
    otherwise {{ [0.55, 0.45] }};
  boolean starved = exists(upstream.broken, true);
  boolean warned = exists(watched.grid.dark, true);
  boolean alarm dependson broken, starved{more} {{ {table} }};
}}
class Pump extends Unit {{
  Site spare;
  boolean hot dependson spare.dark {{ false: 0.8, 0.2; true: 0.35, 0.65; }} otherwise {{ [0.7, 0.3] }};
}}
"""
STATIC = {"more": "", "table": "*, *: 0.2, 0.8; false, false: 0.95, 0.05;"}
TEMPORAL = {
    "more": ", prev.alarm",
    "table": "*, *, *: 0.2, 0.8; false, false, false: 0.95, 0.05; } initially { [0.9, 0.1]",
}
RULE = """
WITH RECURSIVE above(id, upstream) AS (
    SELECT id, target_id FROM links WHERE slot = 'feed'
    UNION SELECT above.id, target_id FROM above JOIN links ON links.id = upstream AND slot = 'feed'
)
FROM above
"""
RULES = [RULE, "SELECT id, target_id AS upstream FROM links WHERE slot = 'feed'"]
VIEWS = ["instances", "links", "properties", "evidence", "slots", "cpt_entries", "boundary_edges"]
COLUMNS = {"Site": ["grid"], "Unit": ["class", "site", "feed", "spare", "wear", "note"]}


def write_table(path, rows, columns):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["id", *columns], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def views(path, names=VIEWS):
    with duckdb.connect(path, read_only=True) as stock:
        return {name: Counter(map(repr, stock.sql(f"FROM {name}").fetchall())) for name in names}


@dataclass
class Data:
    """Links point to earlier ids, so there is no cycle."""

    model: dict
    rule: str | None = RULE
    rows: dict = field(default_factory=lambda: {"Site": {}, "Unit": {}})
    watched: dict = field(default_factory=dict)
    findings: dict = field(default_factory=dict)

    def files(self, folder):
        folder.mkdir()
        (folder / "model.o3prm").write_text(MODEL.format(**self.model))
        for cls, rows in self.rows.items():
            write_table(folder / f"{cls}.csv", rows.values(), COLUMNS[cls])
        self.watched_table(folder, self.watched)
        if self.rule:
            (folder / "Unit.upstream.sql").write_text(self.rule)
        return folder

    def watched_table(self, folder, ids):
        rows = [{"id": unit, "watched": site} for unit in ids for site in self.watched[unit] or [""]]
        return write_table(folder / "Unit.watched.csv", rows, ["watched"])

    def drop(self, cls, gone):
        del self.rows[cls][gone]
        self.watched = {unit: set(sites) - {gone} for unit, sites in self.watched.items() if unit != gone}
        self.findings = {name: value for name, value in self.findings.items() if f"[{gone}]" not in name}
        for row in [*self.rows["Site"].values(), *self.rows["Unit"].values()]:
            row.update({slot: "" for slot, target in row.items() if target == gone})


class Run:
    """Each change edits `data`, and returns the write that makes the same edit."""

    def __init__(self, rng, folder, temporal):
        self.rng, self.folder, self.temporal, self.count = rng, folder, temporal, 10
        self.data = Data({"prior": "0.9, 0.1", "extra": "", **(TEMPORAL if temporal else STATIC)})
        self.lives = ["first_step"] if temporal else []
        self.path = folder / "kb.duckdb"
        self.kb = prmkb.open(self.path)
        for cls in ["Site"] * 5 + ["Unit"] * (4 if temporal else 9):
            self.new_row(cls)
        self.kb.load(self.data.files(folder / "first"))

    def earlier(self, cls, than):
        return self.rng.choice(["", *[k for k in self.data.rows[cls] if k < than][-2:]])

    def new_row(self, cls):
        self.count += 1
        return self.redraw(cls, f"{cls[0].lower()}{self.count}", self.rng.choice(["Unit", "Pump"]))

    def redraw(self, cls, key, subclass):
        rng, sites = self.rng, list(self.data.rows["Site"])
        row = {"id": key, "grid": self.earlier("Site", key)}
        if cls == "Unit":
            row = {"id": key, "class": subclass, "site": rng.choice(sites), "feed": self.earlier("Unit", key)}
            row |= {"wear": rng.choice(["", "0.2", "0.3"]), "note": rng.choice(["", "a", "b"])}
            row["spare"] = rng.choice(["", *sites]) if subclass == "Pump" else ""
        self.data.rows[cls][key] = row
        return row

    def pick(self, cls):
        return self.rng.choice(list(self.data.rows[cls]))

    def loading(self, cls, rows, columns=None, **options):
        path = write_table(self.folder / f"{cls}.csv", rows, columns or [*COLUMNS[cls], *self.lives])
        return lambda **more: self.kb.load(path, rewrite_past=self.temporal, **options, **more)

    def add(self):
        cls = self.rng.choice(["Site", "Unit", "Unit"])
        return self.loading(cls, [self.new_row(cls)])

    def regrid(self):
        return self.loading("Site", [self.redraw("Site", self.pick("Site"), None)])

    def set_column(self):
        old, column = self.data.rows["Unit"][self.pick("Unit")], self.rng.choice(["site", "feed", "wear"])
        old[column] = self.redraw("Unit", old["id"], old["class"])[column]
        self.data.rows["Unit"][old["id"]] = old
        return self.loading("Unit", [old], [column])

    def move(self):
        key = self.pick("Unit")
        subclass = {"Unit": "Pump", "Pump": "Unit"}[self.data.rows["Unit"][key]["class"]]
        return self.loading("Unit", [self.redraw("Unit", key, subclass)])

    def watch(self):
        unit, sync = self.pick("Unit"), self.rng.random() < 0.4
        self.data.watched = ({} if sync else self.data.watched) | {unit: {self.pick("Site") for _ in "ab"}}
        path = self.data.watched_table(self.folder, [unit])
        return lambda **more: self.kb.load(path, sync=sync, rewrite_past=self.temporal, **more)

    def sync(self):
        self.data.drop("Unit", self.rng.choice([self.pick("Unit"), max(self.data.rows["Unit"])]))
        self.new_row("Unit")
        return self.loading("Unit", self.data.rows["Unit"].values(), sync=True)

    def remove(self):
        used = {row["site"] for row in self.data.rows["Unit"].values()}
        free = [("Site", site) for site in self.data.rows["Site"] if site not in used]
        cls, key = self.rng.choice([*free, ("Unit", self.pick("Unit"))])
        self.data.drop(cls, key)
        return lambda **more: self.kb.remove(f"{cls}[{key}]", **more)

    def change_model(self):
        self.data.model["prior"] = self.rng.choice(["0.9, 0.1", "0.6, 0.4"])
        self.data.model["extra"] = "" if self.data.model["extra"] else "boolean aged { [0.5, 0.5] };"
        path = self.folder / "model.o3prm"
        path.write_text(MODEL.format(**self.data.model))
        return lambda **more: self.kb.load(path, **more)

    def change_rule(self):
        self.data.rule = self.rng.choice([rule for rule in [*RULES, None] if rule != self.data.rule])
        if not self.data.rule:
            return lambda **more: self.kb.remove("Unit.upstream", **more)
        path = self.folder / "Unit.upstream.sql"
        path.write_text(self.data.rule)
        return lambda **more: self.kb.load(path, **more)

    def observe(self):
        rng, stored = self.rng, self.data.findings
        retracted = rng.sample(sorted(stored), len(stored) // 3)
        names = [f"Unit[{self.pick('Unit')}].{rng.choice(['alarm', 'far'])}" for _ in range(4)]
        new = {
            name + f"@{rng.randrange(3)}" * self.temporal: rng.choice(["true", "false", [0.2, 0.7]])
            for name in [*names, f"Site[{self.pick('Site')}].dark"]
        }
        self.data.findings = {name: stored[name] for name in stored if name not in retracted} | new
        return lambda **more: self.kb.observe(new, retract=retracted, **more)

    def precompute(self):
        return self.kb.advance if self.temporal else self.kb.mine

    def check(self, name):
        path = self.folder / f"{name}.duckdb"
        fresh = prmkb.open(path)
        fresh.load(self.data.files(self.folder / name))
        fresh.observe(self.data.findings)
        assert views(self.path) == views(path)
        assert self.kb.info().components == fresh.info().components
        ours, theirs = self.kb.query(), fresh.query()
        assert ours.log_evidence == pytest.approx(theirs.log_evidence, abs=1e-9)
        assert set(ours) == set(theirs)
        for variable in theirs:
            assert ours[variable] == pytest.approx(theirs[variable], abs=1e-9), variable


CHANGES = [
    *(Run.add, Run.regrid, Run.set_column, Run.move, Run.watch, Run.sync, Run.remove),
    *(Run.change_rule, Run.observe, Run.precompute),
]


def run_changes(seed, temporal, folder, every):
    run = Run(random.Random(seed), folder, temporal)
    changes = run.rng.sample(CHANGES, len(CHANGES))
    # A new model grounds everything again, so it comes too early to hide a fault of the other changes.
    for count, change in enumerate([Run.observe, Run.change_model, Run.precompute, *changes], 1):
        change(run)()
        if (len(changes) + 3 - count) % every == 0:
            run.check(f"fresh{count}")


@pytest.mark.parametrize(("seed", "temporal"), [(0, False), (2, True)])
@pytest.mark.slow
def test_any_run_of_writes_equals_a_fresh_build(seed, temporal, tmp_path):
    run_changes(seed, temporal, tmp_path, every=7)


@pytest.mark.slow
def test_dry_runs_and_refused_writes_change_nothing(tmp_path):
    run = Run(random.Random(3), tmp_path, temporal=False)
    run.observe()()
    run.kb.query(save=True)
    data, names = run.data, [*VIEWS, "posteriors", "patterns", "cached_factors"]
    before = views(run.path, names)
    for change in [Run.sync, Run.move, Run.change_model, Run.remove, Run.observe]:
        run.data = copy.deepcopy(data)
        assert change(run)(dry_run=True)
    run.data = data
    run.kb.mine(dry_run=True)
    with pytest.raises(prmkb.PrmkbError, match="site is not set"):
        run.kb.remove(f"Site[{data.rows['Unit'][run.pick('Unit')]['site']}]")
    with pytest.raises(prmkb.PrmkbError, match="no state"):
        run.loading("Unit", [run.new_row("Unit") | {"alarm": "maybe"}], ["site", "alarm"], sync=True)()
    assert views(run.path, names) == before
