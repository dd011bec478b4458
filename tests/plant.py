"""A small model, and knowledge bases of it that tests change by writing files."""

from pathlib import Path

import prmkb

PLANT = """
type level labels(low, mid, high);
class Hall { boolean dark { [0.9, 0.1] }; }
class Unit {
  Hall hall;  Unit feed;  Unit[] above;  Unit[] below;
  param real wear default 0.1;
  level load { [0.5, 0.3, 0.2] };
  boolean broken dependson hall.dark { false: "1 - wear", "wear"; true: 0.3, 0.7; };
  boolean idle dependson feed.idle { false: 0.9, 0.1; true: 0.0, 1.0; } otherwise { [0.8, 0.2] };
}
class Pump extends Unit { boolean hot { [0.7, 0.3] }; }
"""
FILES = {
    "model.o3prm": PLANT,
    "Hall.csv": "id\n1\n2",
    "Unit.csv": "id,class,hall,feed\n7,Unit,1,\n8,Unit,1,7\n9,Pump,2,8",
}


def write(folder: Path, files: dict[str, str]) -> list[Path]:
    for name, text in files.items():
        (folder / name).write_text(text + "\n")
    return [folder / name for name in files]


def plant(folder: Path, path: Path | None = None) -> prmkb.KnowledgeBase:
    kb = prmkb.open(path)
    kb.load(*write(folder, FILES))
    return kb


def rows(kb: prmkb.KnowledgeBase, select: str) -> list[tuple]:
    return list(kb.sql(f"FROM ({select}) ORDER BY ALL"))
