"""A knowledge base for probabilistic relational models.

with prmkb.open("dc.duckdb") as kb:
    kb.load("fixtures/datacenter")
    kb.query("Rack.dark", given={"Server[7].ping": "false"})["Rack[1].dark"]["true"]
"""

from prmkb.bundled import example, example_names
from prmkb.errors import BusyError, ImpossibleEvidenceError, PrmkbError, PrmkbWarning, TooWideError
from prmkb.exporting.exported import Exported
from prmkb.generation import generate
from prmkb.knowledge_base import KnowledgeBase, open
from prmkb.output import write
from prmkb.plotting.picture import Picture
from prmkb.records import Advanced, Explanation, Fitted, Info, Mined
from prmkb.requesting import RequestAnswers, run_requests
from prmkb.results import Joint, Marginals, MostProbable
from prmkb.rows import Rows
from prmkb.samples import Samples
from prmkb.store.report import Changes, Report

__all__ = [
    "Advanced",
    "BusyError",
    "Changes",
    "Explanation",
    "Exported",
    "Fitted",
    "ImpossibleEvidenceError",
    "Info",
    "Joint",
    "KnowledgeBase",
    "Marginals",
    "Mined",
    "MostProbable",
    "Picture",
    "PrmkbError",
    "PrmkbWarning",
    "Report",
    "RequestAnswers",
    "Rows",
    "Samples",
    "TooWideError",
    "example",
    "example_names",
    "generate",
    "open",
    "run_requests",
    "write",
]
