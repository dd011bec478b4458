"""Noisy attributes against their full tables."""

import math
from itertools import product

import numpy as np
import pytest

from tests.bases import from_files
from tests.oracle.comparison import close, close_in_logs

APIARY = """
type harm labels(none, light, heavy);
type load extends boolean (clean: false, few: true, many: true);
class Hive { load mites { [0.5, 0.3, 0.2] }; }
class Apiary {
  Hive[] hives;  Hive first;
  param real spread default 0.3;
  labels(mild, cold, harsh) winter { [0.45, 0.35, 0.2] };
  boolean alert = noisy_or([hives.(boolean)mites: "spread", first.(boolean)mites: 0.5], 0.01);
  harm loss = FUNCTION([
    hives.mites { clean: 0.7, 0, 0.3; few: 0.5, 0.4, 0.1; many: 0, 0.4, 0.6; },
    winter { mild: 0.9, 0.05, 0.05; cold: 0.8, 0.2, 0; harsh: 0.3, 0.4, 0.3; }
  ], [0.6, 0.1, 0.3]);
}
"""
LABELS = {
    "Hive[a].mites": ("clean", "few", "many"),
    "Hive[b].mites": ("clean", "few", "many"),
    "Apiary[x].winter": ("mild", "cold", "harsh"),
    "Apiary[x].alert": ("false", "true"),
    "Apiary[x].loss": ("none", "light", "heavy"),
}


def apiary_joint(strongest):
    """Hive a causes an alert through both of its slots."""
    mites, winters = [0.5, 0.3, 0.2], [0.45, 0.35, 0.2]
    by_mites = [[0.7, 0, 0.3], [0.5, 0.4, 0.1], [0, 0.4, 0.6]]
    by_winter = [[0.9, 0.05, 0.05], [0.8, 0.2, 0], [0.3, 0.4, 0.3]]
    joint = np.zeros((3, 3, 3, 2, 3))
    for a, b, winter, *draws in product(range(3), repeat=7):
        quiet = 0.99 * (0.4 * 0.5 if a else 1) * (0.4 if b else 1)
        rows = by_mites[a], by_mites[b], by_winter[winter], [0.6, 0.1, 0.3]
        prob = mites[a] * mites[b] * winters[winter] * math.prod(map(list.__getitem__, rows, draws))
        joint[a, b, winter, :, strongest(draws)] += prob * np.array([quiet, 1 - quiet])
    return joint


def causes(folder, count, prior, strength):
    model = f"""class Cause {{ boolean on {{ [{1 - prior}, {prior}] }}; Effect effect; }}
    class Effect {{ Cause[] causes inverse effect; boolean seen = noisy_or([causes.on: {strength}]); }}"""
    return from_files(
        folder, model, Effect="id e", Cause="id,effect " + " ".join(f"{k},e" for k in range(count))
    )


@pytest.mark.parametrize(("function", "strongest"), [("noisy_max", max), ("noisy_min", min)])
def test_marginals_and_mpe_equal_those_of_the_full_tables(function, strongest, tmp_path):
    tables = {"Hive": "id a b", "Apiary": "id,first,spread x,a,0.6", "Apiary_hives": "id,hives x,a x,b"}
    with from_files(tmp_path, APIARY.replace("FUNCTION", function), **tables) as kb:
        for seen in [{}, {3: 0, 4: 0}, {3: 1, 4: 2}, {4: 1}, {0: 2, 3: 1}]:
            joint, names = apiary_joint(strongest), list(LABELS)
            for axis, state in seen.items():
                joint *= np.indices(joint.shape)[axis] == state
            given = {names[axis]: LABELS[names[axis]][state] for axis, state in seen.items()}
            result, best = kb.query(given=given), kb.mpe(given=given)

            assert result.log_evidence == close_in_logs(math.log(joint.sum()))
            for axis, name in enumerate(names):
                assert list(result[name].values()) == close(np.einsum(joint, range(5), [axis]) / joint.sum())
            assert best.log_probability == close_in_logs(math.log(joint.max()))
            assert joint[tuple(LABELS[name].index(best.states[name]) for name in names)] == close(joint.max())


def test_two_weak_causes_make_the_effect_most_probable(tmp_path):
    with causes(tmp_path, 2, 0.1, 0.4) as kb:
        assert kb.mpe(given="Cause.on=true").states["Effect[e].seen"] == "true"


def test_a_tiny_strength_is_not_zero(tmp_path):
    with causes(tmp_path, 2, 0.5, 1e-20) as kb:
        assert kb.mpe(given="Effect.seen=true").log_probability == close_in_logs(math.log(0.25 * 2e-20))


@pytest.mark.parametrize(("count", "prior"), [(100, 0.1), (30_000, 1e-5)])
def test_many_causes_cost_a_few_cells_each(count, prior, tmp_path):
    with causes(tmp_path, count, prior, 0.5) as kb:
        assert kb.query("Effect.seen")["Effect[e].seen"]["false"] == close((1 - prior / 2) ** count)
        assert kb.explain("Effect.seen").forward_operations < 100 * count
