from .bundled import example, example_names
from .errors import BusyError, ImpossibleEvidenceError, PrmkbError, PrmkbWarning, TooWideError
from .exporting.exported import Exported
from .generation import generate
from .knowledge_base import KnowledgeBase, open
from .output import write
from .plotting.picture import Picture
from .records import Advanced, Explanation, Fitted, Info, Mined
from .requesting import RequestAnswers, run_requests
from .results import Joint, Marginals, MostProbable
from .rows import Rows
from .samples import Samples
from .store.report import Changes, Report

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
