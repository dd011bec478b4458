"""What `check` and `batch` return: plain rows with a declared layout."""

from prmkb.errors import TooWideError
from prmkb.results.layout import Layout
from prmkb.results.rows import Rows


class Conflicts(Rows):
    """A row for each finding of each minimal conflict."""

    layout = Layout(["conflict", "target", "finding"])
    unchecked: TooWideError | None = None
    """What was too wide to check, if anything: there may be more conflicts there."""


class CaseAnswers(Rows):
    """A row for each case: its own cells, a probability for each state of each target, and these columns."""

    layout = Layout(["log_evidence", "exact", "error", "margin"], optional=["margin"], follows_others=True)
