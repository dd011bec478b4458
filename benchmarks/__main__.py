"""Run benchmarks and print their tables as Markdown. Fails if a command does, or if answers disagree."""

import argparse
import os
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import BenchmarkError
from benchmarks.report import print_tables
from benchmarks.setting import Setting
from benchmarks.suite import (
    BENCHMARKS,
    HUGE,
    ON_DATA,
    ON_FAULTS,
    ON_MESHES,
    ON_NETWORKS,
    ON_PROBLEMS,
    ON_TREES,
    ON_UTILITIES,
)

NEEDS = dict.fromkeys(ON_NETWORKS, "networks") | dict.fromkeys(ON_PROBLEMS, "problems")
NEEDS |= dict.fromkeys(ON_MESHES, "meshes") | dict.fromkeys(ON_TREES, "trees")
NEEDS |= dict.fromkeys(ON_UTILITIES, "utilities") | dict.fromkeys(ON_FAULTS, "faults")
NEEDS |= dict.fromkeys(ON_DATA, "data")
NEEDS["releases"] = "earlier"


def listing() -> str:
    notes = dict.fromkeys(HUGE, " (only when named)") | {
        name: f" (needs --{need})" for name, need in NEEDS.items()
    }
    return "\n".join(f"  {name:19}{run.__doc__}{notes.get(name, '')}" for name, run in BENCHMARKS.items())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"benchmarks:\n{listing()}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all but the huge ones")
    parser.add_argument("--networks", type=Path, metavar="DIR", help="has .bif.gz files and a cases.json")
    parser.add_argument("--problems", type=Path, metavar="DIR", help="has .uai.gz, .evid and .MAR files")
    parser.add_argument("--meshes", type=Path, metavar="DIR", help="has .csv files of links: id, a, b, q")
    parser.add_argument(
        "--utilities", type=Path, metavar="DIR", help="has model.o3prm, supply.dl and networks"
    )
    parser.add_argument(
        "--faults", type=Path, metavar="DIR", help="has the folders approx-*, with their truth"
    )
    parser.add_argument("--trees", type=Path, metavar="DIR", help="has Open-PSA files and an answers.json")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="has f1, lahman, football, cmapss and occupancy"
    )
    parser.add_argument("--earlier", type=Path, metavar="PYTHON", help="has an earlier release installed")
    parser.add_argument("--figure", type=Path, metavar="FILE", help="a .png or .svg for 'paper' to draw")
    parser.add_argument("--peer-limit", type=float, default=300, metavar="SECONDS", help="default: 300")
    parser.add_argument("--soak", type=float, default=300, metavar="SECONDS", help="for 'soak'; default: 300")
    given = parser.parse_args()
    unavailable = [name for name, need in NEEDS.items() if not getattr(given, need)]
    given.names = given.names or [name for name in BENCHMARKS if name not in [*HUGE, *unavailable]]
    for name in given.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is named {name}; choose from {', '.join(BENCHMARKS)}")
        if name in unavailable:
            parser.error(f"the benchmark '{name}' needs --{NEEDS[name]}")
    return given


def main() -> None:
    given = parse_arguments()
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}.")
    print("Times are wall times, and memory is the peak. Short runs are repeated, and the best is shown.")
    with TemporaryDirectory() as scratch:
        setting = Setting(
            Path(scratch),
            given.peer_limit,
            given.networks,
            given.problems,
            given.figure,
            given.meshes,
            given.trees,
            earlier=given.earlier,
            utilities=given.utilities,
            faults=given.faults,
            data=given.data,
            soak_seconds=given.soak,
        )
        for name in given.names:
            print_tables(f"{name}: {BENCHMARKS[name].__doc__}", BENCHMARKS[name](setting))


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
