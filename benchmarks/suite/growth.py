"""Large static models: how time and memory grow."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks import parquet
from benchmarks.harness import Cost, best, best_command, check_same, repeats, run_prmkb
from benchmarks.report import Row, Rows, at_most, peak, spent
from benchmarks.setting import Setting

GB = 1e9


@dataclass(frozen=True)
class Job:
    """Loading a workload, then writing all its marginals to `out`."""

    name: str
    load: Cost
    query: Cost
    out: Path

    @property
    def both(self) -> Cost:
        return Cost(self.load.seconds + self.query.seconds, max(peak(self.load), peak(self.query)))

    @property
    def row(self) -> Row:
        return {"Workload": self.name, "load": spent(self.load), "query": spent(self.query)}


def run_job(setting: Setting, kind: str, size: int, *options: str, status: int = 0) -> Job:
    kb = setting.base(kind, size)
    out = setting.scratch / f"{kb.stem}{''.join(options)}.parquet"
    query = best_command("query", kb, "--out", out, *options, expected_status=status)
    return Job(" ".join([kind, str(size), *options]), setting.load_cost(kb), query, out)


def scale(setting: Setting) -> Rows:
    """Large models: the commands load, then query to Parquet"""
    yield (small := run_job(setting, "datacenter", 10_000)).row
    yield (large := run_job(setting, "datacenter", 100_000)).row
    yield run_job(setting, "random", 10_000).row
    yield (refusal := run_job(setting, "school", 1000, status=1)).row
    yield at_most("Time for ten times the datacenter", large.both.seconds / small.both.seconds, 12)
    yield at_most("Memory for the larger", peak(large.both) / GB, 1.5, " GB")
    yield at_most("Time to refuse the school", refusal.both.seconds, 10, " s")


def million(setting: Setting) -> Rows:
    """A million instances: the commands load, then query to Parquet"""
    yield (small := run_job(setting, "datacenter", 100_000)).row
    yield (large := run_job(setting, "datacenter", 1_000_000)).row
    yield (frugal := run_job(setting, "datacenter", 1_000_000, "--memory", "1GB")).row
    check_same(parquet.column(large.out, "probability"), parquet.column(frugal.out, "probability"))
    yield at_most("Time to load ten times the instances", large.load.seconds / small.load.seconds, 12)
    yield at_most("Time to query them", large.query.seconds / small.query.seconds, 12)
    yield at_most("Memory of the query by default", peak(large.query) / GB, 4, " GB")
    yield at_most("Under --memory 1GB, with the same answers", peak(frugal.query) / GB, 1.25, " GB")


def ten_million(setting: Setting) -> Rows:
    """Ten million instances: the commands load, then query to Parquet"""
    yield run_job(setting, "datacenter", 10_000_000).row


def thirty_million(setting: Setting) -> Rows:
    """Thirty million instances: the commands load, then query to Parquet"""
    yield (small := run_job(setting, "datacenter", 3_000_000)).row
    yield (large := run_job(setting, "datacenter", 30_000_000)).row
    yield at_most("Time for ten times the instances", large.both.seconds / small.both.seconds, 12)
    yield at_most("Memory for the larger", peak(large.both) / GB, 4, " GB")


def lookup(setting: Setting) -> Rows:
    """The commands for one target and for one finding, in a small base and a large one"""
    queries, writes = [], []
    for size in (10_000, 1_000_000):
        kb = setting.copy(setting.base("datacenter", size))
        queries.append(best_command("query", kb, "Server[7].state"))
        writes.append(best(run_prmkb("observe", kb, f"Server[{number}].disk=worn") for number in repeats()))
        yield {"Workload": f"datacenter {size}", "query": spent(queries[-1]), "observe": spent(writes[-1])}
    yield at_most("One target, large against small", queries[1].seconds / queries[0].seconds, 3)
    yield at_most("One finding, large against small", writes[1].seconds / writes[0].seconds, 3)
