"""What the benchmarks of one run share: options, and inputs that are made once."""

import gzip
import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import workloads
from benchmarks.harness import Cost, best, repeats, run_prmkb
from benchmarks.peer import with_plain_labels


@dataclass(frozen=True)
class Network:
    name: str
    path: Path  # a BIF file that both tools can read
    evidence: dict[str, str]


@dataclass(frozen=True)
class Setting:
    scratch: Path
    peer_limit: float  # seconds
    corpus: Path | None
    problems: Path | None
    figure: Path | None
    meshes: Path | None = None
    trees: Path | None = None
    earlier: Path | None = None  # an interpreter that has an earlier release
    utilities: Path | None = None  # real water, power and telephone networks
    faults: Path | None = None  # inputs on which sampling went wrong
    data: Path | None = None  # real databases to learn from
    soak_seconds: float = 300
    _loads: dict[Path, Cost] = field(default_factory=dict)

    def workload(self, kind: str, size: int, for_peer: bool = False, **options: Any) -> Path:
        """Return the folder of a workload. pyAgrum's form of it goes in the subfolder `peer`."""
        chosen = workloads.Options(**options)
        folder = self.scratch / "-".join(map(str, [kind, size, *vars(chosen).values()])).replace(".", "_")
        if not (folder / "peer" if for_peer else folder).exists():
            workload = workloads.generate(kind, size, chosen)
            workloads.write(workload, folder)
            if for_peer:
                workloads.write_for_peer(workload, folder / "peer")
        return folder

    def base(self, kind: str, size: int, **options: Any) -> Path:
        """Return a knowledge base with a workload and its readings. Only a copy of it may be changed."""
        folder = self.workload(kind, size, **options)
        kb = folder.with_suffix(".duckdb")
        if kb not in self._loads:
            self._loads[kb] = first_load(kb, folder)
            for readings in folder.glob("later/*"):
                run_prmkb("observe", kb, readings)
        return kb

    def load_cost(self, kb: Path) -> Cost:
        return self._loads[kb]

    def copy(self, kb: Path, name: str = "copy") -> Path:
        return shutil.copyfile(kb, self.scratch / f"{name}.duckdb")

    def networks(self) -> Iterator[Network]:
        """Yield each network of the corpus with its evidence; none, if there is no corpus."""
        if self.corpus is None:
            return
        for case in json.loads((self.corpus / "cases.json").read_text()):
            if case["file"].endswith(".bif.gz") and case["evidence"]:
                bif = gzip.decompress((self.corpus / case["file"]).read_bytes()).decode()
                text, evidence = with_plain_labels(bif, case["evidence"])
                path = self.scratch / case["file"].removesuffix(".gz")
                path.write_text(text)
                yield Network(path.stem, path, evidence)

    def network(self, name: str) -> Network:
        return next(network for network in self.networks() if network.name == name)


def first_load(kb: Path, folder: Path) -> Cost:
    """Measure the command that loads `folder` into a new file."""

    def load_afresh() -> Cost:
        kb.unlink(missing_ok=True)
        return run_prmkb("load", kb, folder)

    return best(load_afresh() for _ in repeats())
