"""Model files of any format, told apart by their extensions."""

from collections.abc import Sequence
from pathlib import Path

from prmkb.errors import Place, PrmkbError, suggest
from prmkb.model.records import Model

EXTENSIONS = (".o3prm", ".bif", ".bif.gz")


def is_model(path: Path) -> bool:
    return path.name.lower().endswith(EXTENSIONS)


def read_model(paths: Sequence[Path], system: str | None = None, classpath: Sequence[Path] = ()) -> Model:
    """Read one BIF file, or any number of O3PRM files, as one model.

    `system` names the system to load, or else the class that answers as a plain network.
    Imports are looked for under the folders of `classpath`, then under those of `paths`.
    """
    for path in paths:
        if not is_model(path):
            hint = f"a model's name ends in one of {', '.join(EXTENSIONS)}."
            raise PrmkbError("this is not a model file", Place(str(path)), hint)

    # Readers are imported late, so that a BIF query does not wait for the parser library.
    networks = [path for path in paths if not path.name.lower().endswith(".o3prm")]
    if not networks:
        from prmkb.formats.o3prm.reader import read_o3prm

        return read_o3prm(paths, system, classpath)

    place = Place(str(networks[0]))
    if others := [path for path in paths if path != networks[0]]:
        message = f"a BIF network cannot be combined with another model, {others[0]}"
        raise PrmkbError(message, place, "load each into a knowledge base of its own.")

    from prmkb.formats.bif import read_bif

    model = read_bif(networks[0])
    if system is not None and system not in model.classes:
        raise PrmkbError(f"there is no network {system!r}", place, suggest(system, model.classes, "networks"))
    return model
