"""prmkb's side of a comparison: all marginals and ln P(e). As a program, it times one query."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import prmkb
from benchmarks.harness import Answers, Cost, best, repeats, run_prmkb, run_python


def files_to_answers(folder: Path, engine: str) -> tuple[Cost, Answers]:
    """Measure the whole command `prmkb query FOLDER`."""
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "answers.json")
        cost = best(run_prmkb("query", folder, "--engine", engine, "--out", out) for _ in repeats())
        return cost, read_answers(out)


def inference(model: Path, engine: str, given: dict[str, str] | None = None) -> tuple[Cost, Answers]:
    """Measure the first `kb.query()` after a load. The peak memory includes that load."""
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "answers.json")

        def measure() -> Cost:
            whole = run_python("-m", "benchmarks.ours", model, engine, json.dumps(given or {}), out)
            return replace(whole, seconds=json.loads(out.read_text())["seconds"])

        return best(measure() for _ in repeats()), read_answers(out)


def read_answers(path: Path) -> Answers:
    document = json.loads(path.read_text(encoding="utf-8"))
    return Answers(document["log_evidence"], document["marginals"])


def main(model: str, engine: str, given: str, out: str) -> None:
    with prmkb.open(None) as kb:
        kb.load(model)
        start = time.perf_counter()
        result = kb.query(given=json.loads(given), engine=engine)
        seconds = time.perf_counter() - start
    marginals = {name: dict(probs) for name, probs in result.items()}
    document = {"seconds": seconds, "log_evidence": result.log_evidence, "marginals": marginals}
    Path(out).write_text(json.dumps(document))


if __name__ == "__main__":
    main(*sys.argv[1:])
