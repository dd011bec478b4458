"""A finished picture, and the settings under which every one is drawn."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from prmkb.errors import Location, PrmkbError, missing_extra
from prmkb.results import overwriting, seals
from prmkb.results.whole_files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_FORMATS = ("svg", "png")
DOTS_PER_INCH = 144
_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "prmkb", "font.size": 9}
_ONE_AT_A_TIME = threading.RLock()
"""The style of matplotlib is the same for all threads."""


@contextmanager
def drawing() -> Iterator[None]:
    """Set the user's own style aside, so that text stays text and a picture is the same on every run."""
    try:
        from matplotlib import style
    except ImportError:
        raise missing_extra("plot", "plot") from None
    with _ONE_AT_A_TIME, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def picture_format(path: Path) -> str:
    form = path.suffix.lower().removeprefix(".")
    if form not in PICTURE_FORMATS:
        raise PrmkbError("pictures are written as .svg or .png", Location(str(path)), "use one of these.")
    return form


class Picture:
    """A drawing, which shows itself in a notebook. `figure` is matplotlib's, and may be changed before
    saving."""

    def __init__(self, figure: "Figure", exact: bool = True, converged: bool = True) -> None:
        self.figure, self.exact, self.converged = figure, exact, converged

    def __repr__(self) -> str:
        return f"<Picture{'' if self.exact else ', approximate'}>"

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write an .svg or a .png file. One that prmkb did not draw is replaced only with `overwrite`."""
        path = Path(path)
        form = picture_format(path)
        overwriting.check(path, overwrite=overwrite)
        data = self._rendered(form)
        if form == "svg":
            data = seals.sealed(data.decode(), ".svg").encode()
        with replacing(path) as new:
            new.write_bytes(data)
            if form == "png":
                seals.seal_file(new)

    def _repr_svg_(self) -> str:
        return self._rendered("svg").decode()

    def _rendered(self, form: str) -> bytes:
        file = io.BytesIO()
        metadata = {"Software": "prmkb", "Comment": seals.BLANK_SEAL} if form == "png" else {"Date": None}
        with drawing():
            self.figure.savefig(file, format=form, dpi=DOTS_PER_INCH, metadata=metadata)
        return file.getvalue()
