"""The display names and bins of a flat network, as comments in the O3PRM that it is written to."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from prmkb.errors import Location
from prmkb.formats.networks.format_notes import DISPLAY_NAME, NOTE, Notes, noted, restored
from prmkb.formats.text import read_text
from prmkb.model.records import Model

LINE = re.compile(rf"^// (\w+): {NOTE.pattern}", re.MULTILINE)


def note_lines(subject: str, notes: Notes) -> str:
    """`subject` is a type or an attribute."""
    return "".join(f'// {subject}: {key} = "{text}"\n' for key, text in notes.items())


def with_notes(model: Model, path: Path) -> Model:
    notes: dict[str, dict[str, str]] = defaultdict(dict)
    for subject, key, text in LINE.findall(read_text(path)):
        notes[subject][key] = text
    types = {
        name: restored(kind, notes[name], Location(str(path))) if name in notes else kind
        for name, kind in model.types.items()
    }
    shown = {name: noted(each, DISPLAY_NAME, "") for name, each in notes.items() if DISPLAY_NAME in each}
    return replace(model, types=types, display_names={**model.display_names, **shown})
