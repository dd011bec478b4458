"""How often the margins of each verb hold, on models whose evidence is very unlikely."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import prmkb
from benchmarks.report import Rows, verdict
from benchmarks.setting import Setting
from benchmarks.unlikely import FAMILIES, Family
from prmkb.inference.settings import Strategy

SEEDS = 12
ROUGH: dict[str, Any] = {"approximate": True, "max_table": 128, "strategy": Strategy(without=("diagram",))}

Numbers = dict[Any, tuple[float, float]]
"""Some figures of an answer, each with its margin."""


class Tally(NamedTuple):
    held: list[bool]
    margins: list[float]


def coverage(setting: Setting) -> Rows:
    """Each verb under --approximate --max-table 128, against its exact answer"""
    for name, family in FAMILIES.items():
        yield name
        for verb, (held, margins) in measure(family, range(SEEDS), setting.scratch / name).items():
            yield {
                "Verb": verb,
                "Figures": f"{len(held):,}",
                "Within margin": f"{np.mean(held):.1%}",
                "Median margin": f"{np.median(margins):.2g}",
                "Target": verdict("95%", bool(np.mean(held) >= 0.95)),
            }


def measure(family: Family, seeds: range, scratch: Path, verbs: str = "") -> dict[str, Tally]:
    """Compare all the verbs, or those named in `verbs`, with their exact answers on some seeded models."""
    tallies: dict[str, Tally] = defaultdict(lambda: Tally([], []))
    for seed in seeds:
        (folder := scratch / str(seed)).mkdir(parents=True)
        family.write(folder, np.random.default_rng(seed))
        with warnings.catch_warnings(action="ignore"), prmkb.open(folder) as kb:
            for verb, seconds, ask in _questions(kb, family, folder):
                if verbs and verb not in verbs.split():
                    continue
                exact, rough = ask(), ask(**ROUGH, seconds=seconds, seed=seed)
                for key, (figure, margin) in rough.items():
                    truth = exact.get(key, (0.0, 0.0))[0]
                    if margin and np.isfinite(truth):
                        tallies[verb].held.append(abs(figure - truth) <= margin)
                        tallies[verb].margins.append(margin)
    return tallies


def _numbers(rows: prmkb.Rows, figure: str, *keys: str) -> Numbers:
    records = [dict(zip(rows.columns, row, strict=True)) for row in rows]
    return {
        repr([row[key] for key in keys]): (
            np.nan if row[figure] is None else row[figure],
            row.get("margin") or 0.0,
        )
        for row in records
    }


def _questions(
    kb: prmkb.KnowledgeBase, family: Family, folder: Path
) -> Iterator[tuple[str, float, Callable[..., Numbers]]]:
    """Yield each verb with its seconds, and a question about the causes that are most in doubt."""
    posterior = kb.query(family.causes)
    causes = sorted(posterior, key=lambda name: -min(posterior[name].values()))[:3]
    goal, (cls, attribute) = f"{causes[0]}={family.state}", family.sign.split(".")
    seen = [
        f"{cls}[{id_}].{attribute}" for (id_,) in kb.sql("SELECT instance FROM evidence ORDER BY ALL LIMIT 2")
    ]
    (cases := folder.with_suffix(".csv")).write_text(f"{','.join(seen)}\ntrue,true\ntrue,false\nfalse,true\n")
    rule, marginal = f"?- {family.causes}(X, {family.state}).", ("probability", "instance", "state")
    priors = [f"{name.partition('.')[0]}.served" for name in seen] if cls == "Site" else seen

    yield "query", 1, lambda **options: _numbers(kb.query(family.causes, **options).rows(), *marginal)
    yield "few", 1, lambda **options: _numbers(kb.query(*causes, **options).rows(), *marginal)
    yield (
        "prior",
        1,
        lambda **options: _numbers(kb.query(*priors, ignore=family.sign, **options).rows(), *marginal),
    )
    yield "joint", 1, lambda **options: _numbers(kb.joint(*causes, **options).rows(), "probability", *causes)
    yield "batch", 2, lambda **options: _numbers(kb.batch(cases, causes[0], **options), goal, *seen)
    yield "ask", 1, lambda **options: _numbers(kb.ask(rule, **options), "probability", "X")
    yield "why", 8, lambda **options: _numbers(kb.why(goal, **options), "weight", "finding")
    yield (
        "voi",
        2,
        lambda **options: _numbers(kb.voi(causes[0], family.causes, **options), "bits", "variable"),
    )

    def importance(**options: Any) -> Numbers:
        return _numbers(
            kb.importance(f"{seen[0]}=true", causes, ignore=seen[0], **options), "if_so", "variable"
        )

    def sensitivity(**options: Any) -> Numbers:
        keys = "attribute", "parent_states", "state", "parameter", "parameters"
        return _numbers(kb.sensitivity(goal, **options), "derivative", *keys)

    yield "importance", 4, importance
    yield "sensitivity", 3, sensitivity
