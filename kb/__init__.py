"""A knowledge base for probabilistic relational models.

with prmkb.open("dc.duckdb") as kb:
    kb.load("fixtures/datacenter")
    kb.query("Rack.dark", given={"Server[7].ping": "false"})["Rack[1].dark"]["true"]
"""

from prmkb.errors import BusyError, ImpossibleEvidenceError, PrmkbError, PrmkbWarning, TooWideError
from prmkb.knowledge_base import KnowledgeBase, open
from prmkb.output import write
from prmkb.results import Explanation, Info, Marginals, MostProbable
from prmkb.rows import Rows
from prmkb.store.report import Changes, Report

__all__ = [
    "BusyError",
    "Changes",
    "Explanation",
    "ImpossibleEvidenceError",
    "Info",
    "KnowledgeBase",
    "Marginals",
    "MostProbable",
    "PrmkbError",
    "PrmkbWarning",
    "Report",
    "Rows",
    "TooWideError",
    "open",
    "write",
]
