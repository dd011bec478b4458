import gc
import os
from pathlib import Path

import pytest

# The tests run a process on each core, so threads of BLAS would only spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir() and not os.environ.get("CI"), reason="the corpora in ../shared are absent"
)


def pytest_collection_finish():
    """Spare the collector of garbage a search of all the imported modules, again and again."""
    gc.freeze()
