"""Reading O3PRM files as one model, stage by stage. Each stage relies on the checks of those before it."""

import functools
from collections.abc import Sequence
from pathlib import Path

from prmkb.errors import Location, PrmkbError, listing, suggest
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.classes import read_classes
from prmkb.formats.o3prm.expansion import expand
from prmkb.formats.o3prm.modules import load_modules
from prmkb.formats.o3prm.namespaces import Namespace
from prmkb.formats.o3prm.notes import with_notes
from prmkb.formats.o3prm.problems import gather
from prmkb.formats.o3prm.signatures import Signatures
from prmkb.formats.o3prm.systems import CheckedSystem
from prmkb.formats.o3prm.type_declarations import Types
from prmkb.model.records import Model


def read_o3prm(paths: Sequence[Path], wanted: str | None, classpath: Sequence[Path]) -> Model:
    """Read `paths` and their imports. Every system is checked, but only the chosen one is expanded."""
    modules = load_modules(paths, classpath)
    if not any(module.file.declarations for module in modules):
        raise PrmkbError(
            "the file declares nothing", Location(str(paths[0])), "a model has at least one class."
        )
    types = Types(modules)
    signatures = Signatures(modules, types)
    classes = read_classes(signatures)
    systems = Namespace(modules, syntax.System, "systems")
    checked = gather(
        lambda written: CheckedSystem(written, signatures, classes), systems.declarations.values()
    )

    chosen = _choose_system(systems, wanted, paths)
    if chosen is None:
        plain_class = _choose_class(signatures.names, systems, wanted, paths)
        model = Model(types.records, classes, plain_class=plain_class)
    else:
        system = dict(zip(systems.declarations, checked, strict=True))[chosen]
        model = Model(types.records, classes, expand(chosen, system))
    return functools.reduce(with_notes, paths, model)


def _choose_system(
    systems: Namespace[syntax.System], wanted: str | None, paths: Sequence[Path]
) -> str | None:
    place = Location(str(paths[0]))
    if wanted is not None:
        return systems.resolve(wanted, place) if systems.matches(wanted) else None
    named_like_a_file = {name for path in paths for name in systems.matches(path.stem)}
    candidates = list(named_like_a_file if len(named_like_a_file) == 1 else systems.declarations)
    if len(candidates) > 1:
        message = f"the model has several systems: {listing(candidates)}"
        raise PrmkbError(message, place, f"choose one, as in --system {candidates[0]}.")
    return candidates[0] if candidates else None


def _choose_class(
    classes: Namespace[syntax.Class],
    systems: Namespace[syntax.System],
    wanted: str | None,
    paths: Sequence[Path],
) -> str | None:
    place = Location(str(paths[0]))
    concrete = [name for name, declaration in classes.declarations.items() if not declaration.interface]
    if wanted is None:
        named_like_a_file = {name for path in paths for name in classes.matches(path.stem)}
        candidates = list(named_like_a_file.intersection(concrete) or concrete)
        return candidates[0] if len(candidates) == 1 else None
    if classes.matches(wanted) and (name := classes.resolve(wanted, place)) in concrete:
        return name
    hint = suggest(wanted, [*systems.declarations, *concrete], "systems and classes")
    raise PrmkbError(f"there is no system or class {wanted!r}", place, hint)
