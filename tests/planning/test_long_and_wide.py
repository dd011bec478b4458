"""Long chains and wide aggregates, against recursions and closed forms."""

import math
import random

import numpy as np
import pytest

import prmkb
from tests.generator.writing import shuffled, write_csv
from tests.oracle.comparison import close, each_solver

STEPS = 1000
LEVELS = ("low", "mid", "high")


def raw_table(cpt):
    """Return O3PRM for an array whose last axis is the attribute's own."""
    return f"{{ {np.moveaxis(cpt, -1, 0).ravel().tolist()} }}"


def write_chains(folder, coupled):
    """Write a hidden chain x, or coupled chains x and y, with a noisy reading of x at some steps.

    Return the same as one Markov chain: its first distribution, its transitions, and likelihoods by step.
    """
    rng = np.random.default_rng(0)
    start, sensor = rng.dirichlet([2] * 3), rng.dirichlet([2] * 3, 3)
    moves = {name: rng.dirichlet([2] * 3, (3, 3) if coupled else 3) for name in ("xy" if coupled else "x")}
    parents = ", ".join(f"before.{name}" for name in moves)
    hidden = [
        f"level {name} dependson {parents} {raw_table(move)} otherwise {raw_table(start)};"
        for name, move in moves.items()
    ]
    (folder / "model.o3prm").write_text(f"""
        type level labels({", ".join(LEVELS)});
        class Step {{ Step before; {" ".join(hidden)} level reading dependson x {raw_table(sensor)}; }}
    """)
    readings = rng.integers(4, size=STEPS)  # 3 stands for no reading
    rows = [
        {"id": step, "before": step - 1 if step else "", "reading": (*LEVELS, "")[reading]}
        for step, reading in enumerate(readings)
    ]
    write_csv(folder / "Step.csv", shuffled(rows))

    likelihoods = np.vstack([sensor.T, np.ones(3)])[readings]
    if not coupled:
        return start, moves["x"], likelihoods
    transitions = np.einsum("abx,aby->abxy", moves["x"], moves["y"]).reshape(9, 9)
    return np.kron(start, start), transitions, np.repeat(likelihoods, 3, axis=1)


def forward(predicted, transitions, likelihoods):
    """Return P(last state | evidence) and ln P(evidence)."""
    log_evidence = 0.0
    for likelihood in likelihoods:
        total = predicted @ likelihood
        belief = predicted * likelihood / total
        predicted = belief @ transitions
        log_evidence += math.log(total)
    return belief, log_evidence


@each_solver
@pytest.mark.parametrize("coupled", [False, True], ids=["one", "two-coupled"])
def test_long_chains_take_few_rounds(coupled, solver, tmp_path):
    belief, log_evidence = forward(*write_chains(tmp_path, coupled))
    with prmkb.open(None) as kb:
        kb.load(tmp_path)
        assert kb.explain(engine="sql").rounds < 90
        result = kb.query(**solver)

    assert list(result[f"Step[{STEPS - 1}].x"].values()) == close(belief.reshape(3, -1).sum(axis=1).tolist())
    assert result.log_evidence == close(log_evidence)


def write_fleet(folder, racks, servers_per_rack, dark, down_if_lit, down_if_dark):
    """Write one `exists` over all servers, where neither ids nor row order betray a server's rack."""
    (folder / "model.o3prm").write_text(f"""
        class Rack {{ boolean dark {{ [{1 - dark}, {dark}] }}; }}
        class Server {{
          Rack rack;
          boolean down dependson rack.dark {{
            false: {1 - down_if_lit}, {down_if_lit:.20f};
            true: {1 - down_if_dark}, {down_if_dark:.20f};
          }};
        }}
        class Fleet {{ Server[] servers; boolean degraded = exists(servers.down, true); }}
    """)
    ids = random.Random(1).sample(range(10**9), racks * servers_per_rack)
    servers = [{"id": id_, "rack": number // servers_per_rack} for number, id_ in enumerate(ids)]
    write_csv(folder / "Rack.csv", shuffled([{"id": rack} for rack in range(racks)]))
    write_csv(folder / "Server.csv", shuffled(servers))
    write_csv(folder / "Fleet.csv", [{"id": "all"}])
    write_csv(folder / "Fleet.servers.csv", [{"id": "all", "servers": id_} for id_ in sorted(ids)])


@each_solver
@pytest.mark.parametrize(("racks", "size"), [(50, 12), (1, 10_000)])
def test_one_exists_over_all_servers(racks, size, solver, tmp_path):
    dark, down_if_lit, down_if_dark = 0.05, 0.5 / (racks * size), 2 / size
    write_fleet(tmp_path, racks, size, dark, down_if_lit, down_if_dark)
    with prmkb.open(None) as kb:
        kb.load(tmp_path)
        result = kb.query(given={"Fleet[all].degraded": "true"}, memory="2GB", **solver)

    dark_rack_whole = (1 - down_if_dark) ** size
    rack_whole = (1 - dark) * (1 - down_if_lit) ** size + dark * dark_rack_whole
    degraded = 1 - rack_whole**racks
    degraded_if_dark = 1 - dark_rack_whole * rack_whole ** (racks - 1)
    down = ((1 - dark) * down_if_lit + dark * down_if_dark) / degraded
    downs = [probs["true"] for name, probs in result.items() if name.endswith(".down")]
    assert result.log_evidence == close(math.log(degraded))
    assert result["Rack[0].dark"]["true"] == close(dark * degraded_if_dark / degraded)
    assert (len(downs), min(downs), max(downs)) == close((racks * size, down, down))
