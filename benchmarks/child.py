"""The far side of `harness.in_fresh_process`: run a pickled function, and pickle what it returns."""

import pickle
import sys
from pathlib import Path

if __name__ == "__main__":
    job, out = map(Path, sys.argv[1:])
    out.write_bytes(pickle.dumps(pickle.loads(job.read_bytes())()))
