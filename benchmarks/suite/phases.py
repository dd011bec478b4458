"""Where the time of a large job goes."""

import cProfile
import pstats
from functools import partial
from pathlib import PurePath

import prmkb
from benchmarks.harness import timed
from benchmarks.report import Rows
from benchmarks.setting import Setting

PHASES = {
    "Reading and pruning": ("question.py", "tasks"),
    "Building factors": ("network.py", "build_network"),
    "Sharing and planning": ("work.py", "__init__"),
    "Running": ("work.py", "solve"),
}
"""Each with the function, by file and name, whose time it is."""


def phases(setting: Setting) -> Rows:
    """Shares of the time of all marginals to Parquet, under the profiler"""
    for kind, size, domain in [("datacenter", 100_000, 2), ("random", 10_000, 2), ("pipeline", 30_000, 16)]:
        with prmkb.open(setting.base(kind, size, domain=domain)) as kb:
            profile = cProfile.Profile()
            query, result = timed(partial(profile.runcall, kb.query))
            writing, _ = timed(partial(prmkb.write, result, setting.scratch / "phases.parquet"))
        spent = _cumulative(profile)
        seconds = {phase: spent[function] for phase, function in PHASES.items()}
        seconds |= {"Writing": writing.seconds, "Other": query.seconds - sum(seconds.values())}
        total = sum(seconds.values())
        yield {"Workload": f"{kind} {size}"} | {phase: f"{own / total:.0%}" for phase, own in seconds.items()}


def _cumulative(profile: cProfile.Profile) -> dict[tuple[str, str], float]:
    entries = pstats.Stats(profile).stats  # type: ignore[attr-defined]
    return {(PurePath(file).name, name): row[3] for (file, _, name), row in entries.items()}
