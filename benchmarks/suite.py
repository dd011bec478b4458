"""The benchmarks. Each yields the rows of one table, which its docstring titles."""

import gzip
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks import ours, workloads
from benchmarks import peer as pyagrum
from benchmarks.harness import Answers, Cost, best, check_agreement, repeats, run_prmkb, run_python
from benchmarks.report import Row, ratio, spent, verdict

ASIA = Path(__file__).with_name("asia.bif")
WHOLE_JOB, INFERENCE = "files to answers", "inference alone"


@dataclass(frozen=True)
class Setting:
    scratch: Path
    peer_limit: float  # seconds
    networks: Path | None

    def workload(self, kind: str, size: int, domain: int = 2) -> Path:
        """Write a workload, with pyAgrum's form of it in the subfolder `peer`, and return its folder."""
        workload = workloads.generate(kind, size, workloads.Options(domain=domain))
        folder = workloads.write(workload, self.scratch / f"{kind}-{size}-{domain}")
        workloads.write_for_peer(workload, folder / "peer")
        return folder


def peer(setting: Setting) -> Iterator[Row]:
    """All marginals with evidence, beside pyAgrum"""
    targets = {(WHOLE_JOB, "auto"): 30, (INFERENCE, "auto"): 30, (INFERENCE, "sql"): 5}
    yield from beside_peer(setting, "datacenter", 3000, targets)
    yield from beside_peer(setting, "random", 200, {})


def beside_peer(setting: Setting, kind: str, size: int, targets: dict[tuple[str, str], int]) -> Iterator[Row]:
    """Yield a row for each job and engine. `targets` holds the speed-ups that some should reach."""
    folder = setting.workload(kind, size)
    theirs = pyagrum.solve(folder / "peer/ground.o3prm", folder / "peer/evidence.json", setting.peer_limit)
    for engine in ("auto", "sql"):
        for job, (cost, answers), their_cost in [
            (WHOLE_JOB, ours.files_to_answers(folder, engine), theirs.files_to_answers),
            (INFERENCE, ours.inference(folder, engine), theirs.inference),
        ]:
            row = {"Workload": f"{kind} {size}", "Job": job, "Engine": engine}
            row |= comparison(cost, answers, their_cost, theirs.answers) | {"Target": ""}
            if their_cost and (target := targets.get((job, engine))):
                row["Target"] = verdict(f"{target}x", their_cost.seconds >= target * cost.seconds)
            yield row


def comparison(cost: Cost, answers: Answers, their_cost: Cost | None, their_answers: Answers | None) -> Row:
    if their_answers:
        check_agreement(answers, their_answers, pyagrum.TOLERANCE)
    return {"prmkb": spent(cost), "pyAgrum": spent(their_cost), "Speed-up": ratio(their_cost, cost)}


def scale(setting: Setting) -> Iterator[Row]:
    """Large models: the commands load, then query to Parquet"""
    small, row = load_and_query(setting, "datacenter", 10_000)
    yield row | {"Target": ""}

    large, row = load_and_query(setting, "datacenter", 100_000)
    growth = verdict(f"{ratio(large, small)} the time, at most 12x", large.seconds <= 12 * small.seconds)
    yield row | {"Target": f"{growth}; {verdict('under 1.5 GB', (large.peak_bytes or 0) < 1.5e9)}"}

    _, row = load_and_query(setting, "random", 10_000)
    yield row | {"Target": ""}

    refusal, row = load_and_query(setting, "school", 1000, query_status=1)
    yield row | {"Target": verdict("refused within 10 s", refusal.seconds < 10)}


def load_and_query(setting: Setting, kind: str, size: int, query_status: int = 0) -> tuple[Cost, Row]:
    """Return the cost of both commands together, and a row that also shows each."""
    folder = setting.workload(kind, size)
    kb, out = folder.with_suffix(".duckdb"), folder.with_suffix(".parquet")

    def load_afresh() -> Cost:
        kb.unlink(missing_ok=True)
        return run_prmkb("load", kb, folder)

    load = best(load_afresh() for _ in repeats())
    query = best(run_prmkb("query", kb, "--out", out, expected_status=query_status) for _ in repeats())
    both = Cost(load.seconds + query.seconds, max(load.peak_bytes or 0, query.peak_bytes or 0))
    row = {"Workload": f"{kind} {size}", "load": spent(load), "query": spent(query), "Both": spent(both)}
    return both, row


def startup(_: Setting) -> Iterator[Row]:
    """A whole prmkb query on asia, against importing DuckDB, NumPy and Typer"""
    # Interleaved, so that a busy moment slows both alike.
    pairs = [(run_prmkb("query", ASIA), run_python("-c", "import duckdb, numpy, typer")) for _ in range(10)]
    query, imports = map(best, zip(*pairs, strict=True))
    target = verdict("at most 2x", query.seconds <= 2 * imports.seconds)
    yield {"query": spent(query), "Imports": spent(imports), "Ratio": ratio(query, imports), "Target": target}


def engines(setting: Setting) -> Iterator[Row]:
    """The two engines, inference alone"""
    for kind, size, domain in [
        ("datacenter", 3000, 2),
        ("datacenter", 30_000, 2),
        ("random", 1000, 2),
        ("pipeline", 300, 16),
        ("school", 100, 2),
    ]:
        folder = setting.workload(kind, size, domain)
        numpy, numpy_answers = ours.inference(folder, "numpy")
        sql, sql_answers = ours.inference(folder, "sql")
        check_agreement(numpy_answers, sql_answers, tolerance=1e-9)
        name = f"{kind} {size}" + (f", domain {domain}" if domain != 2 else "")
        yield {"Workload": name, "NumPy": spent(numpy), "SQL": spent(sql), "SQL / NumPy": ratio(sql, numpy)}


def networks(setting: Setting) -> Iterator[Row]:
    """Bayesian networks, all marginals with evidence, inference alone"""
    assert setting.networks
    for case in json.loads((setting.networks / "cases.json").read_text()):
        if case["file"].endswith(".bif.gz") and case["evidence"]:
            yield network_beside_peer(setting, setting.networks / case["file"], case["evidence"])


def network_beside_peer(setting: Setting, path: Path, given: dict[str, str]) -> Row:
    text, given = pyagrum.with_plain_labels(gzip.decompress(path.read_bytes()).decode(), given)
    model, evidence = setting.scratch / "network.bif", setting.scratch / "evidence.json"
    model.write_text(text)
    evidence.write_text(json.dumps(given))
    theirs = pyagrum.solve(model, evidence, setting.peer_limit)
    cost, answers = ours.inference(model, "auto", given)
    row = {"Network": path.name.removesuffix(".bif.gz"), "Variables": f"{len(answers.marginals):,}"}
    return row | comparison(cost, answers, theirs.inference, theirs.answers)


BENCHMARKS: dict[str, Callable[[Setting], Iterator[Row]]] = {
    benchmark.__name__: benchmark for benchmark in (peer, scale, startup, engines, networks)
}
