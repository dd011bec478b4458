"""The benchmark workloads and the bundled example, against answers computed elsewhere."""

import math

import numpy as np
import pytest

import prmkb
from benchmarks.workloads import Options, generate, write
from prmkb.formats.models import read_model
from tests.conftest import ROOT
from tests.oracle.comparison import close, each_solver
from tests.oracle.elimination import Distribution
from tests.samples import attributes, labels

# (kind, size, domain, ln P(evidence)) at seed 0, from a separate implementation.
SMALL = [
    ("datacenter", 341, 2, -79.46677924731367),
    ("random", 200, 2, -33.1552073454899),
    ("pipeline", 300, 16, -34.01283763249658),
    ("school", 60, 2, -218.8210657246755),
]
LARGE = [
    ("datacenter", 100_000, 2, -19396.315993555898),
    ("random", 10_000, 2, -1770.6171231561646),
    ("pipeline", 9000, 16, -986.8530503377132),
]


def opened(folder, kind, size, domain=2):
    return prmkb.open(write(generate(kind, size, Options(domain=domain)), folder))


def query_workload(folder, kind, size):
    with opened(folder, kind, size) as kb:
        return kb.query()


def by_the_oracle(kb, path):
    """Return the distribution of the ground network, as it is exported, under the stored findings."""
    with pytest.warns(prmkb.PrmkbWarning, match="holds no evidence"):
        kb.export(path)
    states, factors = labels(model := read_model([path])), []
    for name, attribute in attributes(model).items():
        (table,) = attribute.definitions
        scope = [*(parent.attribute for parent in table.parents), name]
        factors.append((scope, table.probs.reshape([len(states[each]) for each in scope])))
    for name, state in kb.sql("SELECT format('{}[{}].{}', class, instance, attribute), state FROM evidence"):
        factors.append(([name], np.equal(states[name], state) * 1.0))
    return Distribution(factors)


@pytest.fixture(scope="module", params=SMALL, ids=lambda workload: workload[0])
def small(request, tmp_path_factory):
    *workload, expected = request.param
    with opened(tmp_path_factory.mktemp("small"), *workload) as kb:
        yield kb, by_the_oracle(kb, tmp_path_factory.mktemp("flat") / "flat.xmlbif"), expected


@each_solver
def test_small_workloads(small, solver):
    kb, truth, expected = small
    result = kb.query(**solver)

    assert [result.log_evidence, truth.log_total] == close([expected] * 2)
    assert np.abs(result.probs - np.concatenate([truth.marginals[name] for name in result])).max() < 1e-9


@pytest.mark.parametrize(("kind", "size", "domain", "expected"), LARGE, ids=[kind for kind, *_ in LARGE])
@pytest.mark.slow
def test_large_workloads(kind, size, domain, expected, tmp_path):
    """The marginals come from the reverse pass. Each must be P(state, evidence) / P(evidence), which
    forward passes give, and all must be those of a plan that shares no table."""
    with opened(tmp_path, kind, size, domain) as kb:
        result = kb.query()
        assert result.log_evidence == close(expected)
        assert np.abs(result.probs - kb.query(method="ve").probs).max() < 1e-9

        rows = result.rows().to_numpy()
        k = np.random.default_rng(0).choice(np.flatnonzero(np.abs(result.probs - 0.5) < 0.49))
        name = f"{rows['class'][k]}[{rows['instance'][k]}].{rows['attribute'][k]}"
        both = kb.query(name, given={name: rows["state"][k]}, log_evidence=True).log_evidence
        assert math.exp(both - result.log_evidence) == pytest.approx(result.probs[k], rel=1e-8)


def test_a_school_of_150_is_answered(tmp_path):
    result = query_workload(tmp_path, "school", 150)

    assert result.exact
    assert len(result) == 150 + 15 + 600
    assert -math.inf < result.log_evidence < 0
    assert [sum(probs.values()) for probs in result.values()] == close([1] * len(result))


def test_a_school_of_1000_is_refused_with_the_variables_responsible(tmp_path):
    with pytest.raises(prmkb.TooWideError, match="difficulty"):
        query_workload(tmp_path, "school", 1000)


def test_the_bundled_example_finds_the_dark_rack():
    with prmkb.open(None) as kb:
        kb.load(ROOT / "fixtures/datacenter")
        result = kb.query("Rack.dark")

    dark = {name: probs["true"] for name, probs in result.items()}
    from_pyagrum = {"Rack[0].dark": 0.0, "Rack[1].dark": 0.9938884, "Rack[2].dark": 0.0000078}
    assert dark == pytest.approx(from_pyagrum, abs=1e-6)
