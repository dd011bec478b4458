"""The routine of a network's operator: rank the faults after a storm of alarms, and rewire a little."""

import warnings
from pathlib import Path

import numpy as np

import prmkb
from benchmarks import parquet
from benchmarks.harness import BenchmarkError, Cost, best, best_command, repeats, run_prmkb, timed
from benchmarks.report import Rows, at_most, spent
from benchmarks.setting import Setting, first_load
from benchmarks.workloads import Column, Rng, Workload, coin, ids, write

REGIONS, DEVICES_PER_REGION = 100, 2000
CHANGED_ROWS, TOP = 100, 20

MODEL = """\
class Device {
  Device uplink;
  boolean fault { [0.995, 0.005] };
  boolean down dependson fault, uplink.down { *, *: 0.01, 0.99; false, false: 0.999, 0.001; }
    otherwise dependson fault { false: 0.999, 0.001; true: 0.01, 0.99; };
  boolean alarm dependson down { false: 0.99, 0.01; true: 0.1, 0.9; };
}
"""
RANKING = f"""
SELECT region.value AS region, result.instance, result.probability
FROM result
JOIN properties AS region ON region.class = result.class AND region.id = result.instance
WHERE region.name = 'region' AND result.state = 'true'
QUALIFY row_number() OVER (PARTITION BY region.value ORDER BY probability DESC, result.instance) <= {TOP}
"""


def updates(setting: Setting) -> Rows:
    """200,000 devices in a tree per region: the commands that rank faults and that change 100 rows"""
    rng, folder = np.random.default_rng(0), setting.scratch / "devices"
    devices = np.arange(REGIONS * DEVICES_PER_REGION)
    uplinks = random_uplinks(rng, devices)
    kb, out = folder.with_suffix(".duckdb"), folder.with_suffix(".parquet")
    load = first_load(kb, write(Workload(MODEL, {"Device": device_rows(devices, uplinks)}), folder))

    fired = ids(storm(rng, uplinks))
    alarms = write_devices({"id": fired, "alarm": ["true"] * len(fired)}, folder / "storm")
    query = ["query", str(kb), "Device.fault", "--given", "Device.alarm=false", "--given", f"Device={alarms}"]
    plain = best_command(*query, "--out", out)
    ranked = best_command(*query, "--select", RANKING, "--out", out)
    if (rows := len(parquet.read(out))) != REGIONS * TOP:
        raise BenchmarkError(f"the ranking has {rows:,} rows, not {REGIONS * TOP:,}")

    update = best(run_prmkb("load", kb, rewiring(rng, devices, folder / "rewired")) for _ in repeats())
    jobs = {"First load": load, "Load of 100 rows": update, "Plain query": plain, "Top 20 per region": ranked}
    yield {name: spent(cost) for name, cost in jobs.items()}
    yield at_most("Ranking against the plain query", ranked.seconds / plain.seconds, 1.5)
    yield at_most("100 changed rows against the first load, commands", update.seconds / load.seconds, 0.2)
    load = best(loading(setting.scratch / f"devices-{k}.duckdb", folder) for k in repeats())
    update = best(loading(kb, rewiring(rng, devices, folder / "rewired")) for _ in repeats())
    figure = f"The same in the library, {spent(update)} and {spent(load)}"
    yield at_most(figure, update.seconds / load.seconds, 0.2)


def loading(path: Path, source: Path) -> Cost:
    with warnings.catch_warnings(action="ignore"), prmkb.open(path) as kb:  # it names the column `region`
        return timed(lambda: kb.load(source))[0]


def random_uplinks(rng: Rng, devices: np.ndarray) -> np.ndarray:
    """Return an earlier device of the same region for each, or for a region's root, itself."""
    place = devices % DEVICES_PER_REGION
    return devices - place + (rng.random(len(devices)) * place).astype(int)


def device_rows(devices: np.ndarray, uplinks: np.ndarray) -> dict[str, Column]:
    cells = np.where(uplinks == devices, "", uplinks.astype(str)).tolist()
    return {"id": ids(devices), "uplink": cells, "region": ids(devices // DEVICES_PER_REGION)}


def storm(rng: Rng, uplinks: np.ndarray) -> np.ndarray:
    """Return the devices whose alarms fire when one in a hundred fails."""
    down = coin(rng, np.full(len(uplinks), 0.01))
    while (down[uplinks] > down).any():
        down |= down[uplinks]
    return np.flatnonzero(coin(rng, np.array([0.01, 0.9])[down]))


def rewiring(rng: Rng, devices: np.ndarray, folder: Path) -> Path:
    moved = rng.choice(devices, CHANGED_ROWS, replace=False)
    return write_devices(device_rows(moved, random_uplinks(rng, moved)), folder)


def write_devices(table: dict[str, Column], folder: Path) -> Path:
    return write(Workload(MODEL, {"Device": table}), folder) / "Device.csv"
