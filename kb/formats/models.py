"""Model files of any format, told apart by their extensions.

Readers and writers are imported late, so that a query waits only for the libraries of its own format.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from prmkb.base.garbage import uncollected
from prmkb.errors import Location, PrmkbError, suggest
from prmkb.formats.text import read_text
from prmkb.model.records import Model

if TYPE_CHECKING:
    from prmkb.formats.networks.xmltree import Document

FAULT_TREE_ROOT = "opsa-mef"
NETWORK_EXTENSIONS = (".bif", ".xml", ".bifxml", ".xmlbif", ".net", ".xdsl", ".uai")
"""The formats that are written as well as read."""
EXTENSIONS = (".o3prm", *NETWORK_EXTENSIONS, ".dne", ".dnet")
"""Each but the first may be followed by `.gz`."""
UNREAD = {
    ".bgum": "aGrUM's binary format",
    ".cmpx": "AgenaRisk's format",
    ".dsc": "Microsoft's DSC",
    ".dsl": "GeNIe's old DSL",
    ".erg": "Ergo's format",
    ".hkb": "Hugin's binary format",
    ".jgum": "aGrUM's JSON",
    ".neta": "Netica's binary format",
    ".oobn": "Hugin's object-oriented format",
    ".pgmx": "OpenMarkov's ProbModelXML",
    ".pomdpx": "POMDPX",
    ".xbl": "BayesiaLab's format",
    ".xbn": "Microsoft's XBN",
}
_UNREAD_ROOTS = {"probmodelxml": ".pgmx", "pomdpx": ".pomdpx", "analysisnotebook": ".xbn"}
_CONVERT = f"save the model in a format that is read: {', '.join(EXTENSIONS)}."


def is_model(path: Path) -> bool:
    return path.name.lower().endswith(".o3prm") or extension_of(path.name) in EXTENSIONS[1:]


def is_unread_model(path: Path) -> bool:
    return extension_of(path.name) in UNREAD


def unread_format(path: Path, extension: str | None = None) -> PrmkbError:
    """Return the error for a model in one of the `UNREAD` formats: by default, that of its extension."""
    message = f"this is {UNREAD[extension or extension_of(path.name)]}, a model format that is not read"
    return PrmkbError(message, Location(str(path)), _CONVERT)


@uncollected()
def read_model(
    paths: Sequence[Path],
    system: str | None = None,
    classpath: Sequence[Path] = (),
    mission_time: float | None = None,
) -> Model:
    """Read one network file, or any number of O3PRM files or of Open-PSA files, as one model.

    `system` names the system to load, or else the class that answers as a plain network.
    Imports are looked for under the folders of `classpath`, then under those of `paths`.
    """
    for path in paths:
        if not is_model(path):
            hint = f"a model's name ends in one of {', '.join(EXTENSIONS)}."
            raise PrmkbError("this is not a model file", Location(str(path)), hint)

    networks = [path for path in paths if extension_of(path.name) != ".o3prm"]
    documents = _documents(paths)
    is_tree = bool(documents) and all(each.root.tag == FAULT_TREE_ROOT for each in documents)
    if mission_time is not None and not is_tree:
        raise PrmkbError(
            "--mission-time applies to an Open-PSA fault tree", Location(str(paths[0])), "leave it out."
        )
    if not networks:
        from prmkb.formats.o3prm.model_reader import read_o3prm

        return read_o3prm(paths, system, classpath)

    place = Location(str(networks[0]))
    if is_tree:
        from prmkb.formats.open_psa.reader import read_open_psa

        model = read_open_psa(documents, mission_time)
    elif others := [path for path in paths if path != networks[0]]:
        message = f"a flat network cannot be combined with another model, {others[0]}"
        raise PrmkbError(message, place, "load each into a knowledge base of its own.")
    else:
        model = _read_xml(documents[0]) if documents else _read_network(networks[0])
    if system is not None and system not in model.classes:
        raise PrmkbError(f"there is no network {system!r}", place, suggest(system, model.classes, "networks"))
    return model


def _read_network(path: Path) -> Model:
    match extension_of(path.name):
        case ".bif" if not (text := read_text(path)).lstrip().startswith("<"):
            from prmkb.formats.networks.bif import read_bif

            return read_bif(path, text)
        case ".net":
            from prmkb.formats.networks.hugin import read_hugin as read
        case ".dne" | ".dnet":
            from prmkb.formats.networks.netica import read_netica as read
        case ".uai":
            from prmkb.formats.networks.uai import read_uai as read
        case _:
            from prmkb.formats.networks.xmltree import Document

            return _read_xml(Document(path))
    return read(path)


def _documents(paths: Sequence[Path]) -> "list[Document]":
    """Parse the files if all end in `.xml`, as those of a fault tree do."""
    if any(extension_of(path.name) != ".xml" for path in paths):
        return []
    from prmkb.formats.networks.xmltree import Document

    return list(map(Document, paths))


def _read_xml(document: "Document") -> Model:
    """Read an XML network in the format that its root tells, whatever the extension."""
    from prmkb.formats.networks.xdsl import read_xdsl
    from prmkb.formats.networks.xmlbif import read_xmlbif

    root = str(document.root.tag)
    if root in _UNREAD_ROOTS:
        raise unread_format(document.path, _UNREAD_ROOTS[root])
    if root not in ("bif", "network", "smile"):
        message = (
            f"this is not XMLBIF, XDSL or Open-PSA: its root is <{root}>, not <bif>, <smile> or <opsa-mef>"
        )
        raise PrmkbError(message, document.place(document.root), _CONVERT)
    return read_xdsl(document) if root == "smile" else read_xmlbif(document)


def extension_of(name: str) -> str:
    """Return the extension in lower case, without any `.gz`."""
    _, dot, extension = name.lower().removesuffix(".gz").rpartition(".")
    return dot + extension
