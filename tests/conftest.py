import gc
import os
from collections import defaultdict
from pathlib import Path

import pytest

# The tests run a process on each core, so threads of BLAS would only spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
THOROUGH = bool(os.environ.get("CI") or os.environ.get("PRMKB_SEEDS"))
FEW_CASES = 2

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir() and not os.environ.get("CI"), reason="the corpora in ../shared are absent"
)


@pytest.fixture(scope="session")
def browser():
    from benchmarks.browser import chromium, is_installed

    if not is_installed() and not os.environ.get("CI"):
        pytest.skip("chromedriver or selenium is not installed")
    with chromium() as chrome:
        yield chrome


def pytest_collection_finish():
    """Spare the collector of garbage a search of all the imported modules, again and again."""
    gc.freeze()


def pytest_addoption(parser):
    text = "run every case of every test, and the tests that are marked slow"
    parser.addoption("--thorough", action="store_true", default=THOROUGH, help=text)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A quick run leaves out the slow tests. Of a test with many cases, it tries every eighth."""
    cases = defaultdict(list)
    for item in items:
        cases[item.function].append(item)
        if item.path.parent.name == "crossed":  # so that only one worker loads each model
            item.add_marker(pytest.mark.xdist_group(str(item.callspec.params["case"])))
    if not config.getoption("thorough"):
        tried = {item for own in cases.values() for item in (own[::8] if len(own) > FEW_CASES else own)}
        quick = {item for item in tried if not item.get_closest_marker("slow")}
        config.hook.pytest_deselected(items=[item for item in items if item not in quick])
        items[:] = [item for item in items if item in quick]
