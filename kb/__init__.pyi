from .errors import BusyError, ImpossibleEvidenceError, PrmkbError, PrmkbWarning, TooWideError
from .export.examples import example_names
from .export.exported import Exported
from .knowledge_base import KnowledgeBase, open
from .plotting.page import Page
from .request_files import run_requests
from .results.decisions import Decisions, Explanations
from .results.output import write
from .results.picture import Picture
from .results.posteriors import Joint, Marginals, MostProbable
from .results.rankings import Ranking
from .results.request_answers import RequestAnswers
from .results.rows import Rows
from .results.samples import Samples
from .results.summaries import Advanced, Explanation, Fitted, Info, Mined
from .store.write_report import Changes, Report
from .verbs.making import example, generate

__all__ = [
    "Advanced",
    "BusyError",
    "Changes",
    "Decisions",
    "Explanation",
    "Explanations",
    "Exported",
    "Fitted",
    "ImpossibleEvidenceError",
    "Info",
    "Joint",
    "KnowledgeBase",
    "Marginals",
    "Mined",
    "MostProbable",
    "Page",
    "Picture",
    "PrmkbError",
    "PrmkbWarning",
    "Ranking",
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
