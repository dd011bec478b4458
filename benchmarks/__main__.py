"""Run benchmarks and print their tables as Markdown. Fails if a command does, or if answers disagree."""

import argparse
import os
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import BenchmarkError
from benchmarks.report import print_table
from benchmarks.suite import BENCHMARKS, Setting


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--networks", type=Path, metavar="DIR", help="has .bif.gz files and a cases.json")
    parser.add_argument("--peer-limit", type=float, default=300, metavar="SECONDS", help="default: 300")
    given = parser.parse_args()
    given.names = given.names or [name for name in BENCHMARKS if name != "networks" or given.networks]
    if unknown := [name for name in given.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is named {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    if "networks" in given.names and not given.networks:
        parser.error("the benchmark 'networks' needs --networks DIR")
    return given


def main() -> None:
    given = parse_arguments()
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}.")
    print("Each figure is the wall time and peak memory of the best of a few runs.")
    with TemporaryDirectory() as scratch:
        setting = Setting(Path(scratch), given.peer_limit, given.networks)
        for name in given.names:
            print_table(f"{name}: {BENCHMARKS[name].__doc__}", BENCHMARKS[name](setting))


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
