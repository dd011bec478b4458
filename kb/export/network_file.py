"""The ground network as one file of a flat format."""

import gzip
from contextlib import ExitStack
from json.encoder import encode_basestring_ascii
from pathlib import Path

import numpy as np

from prmkb.base.arrays import distinct
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.errors import PrmkbError, listing, warn
from prmkb.export.flattening import flatten
from prmkb.formats.models import extension_of
from prmkb.formats.networks.flat_arrays import FlatNetwork
from prmkb.formats.networks.writers import write_network
from prmkb.graph.findings import NO_FINDINGS
from prmkb.graph.network import GroundNetwork
from prmkb.inference.settings import Settings
from prmkb.results import overwriting, seals
from prmkb.results.whole_files import replacing
from prmkb.store.catalog.stored_effects import stored_additives
from prmkb.store.catalog.undecided import warn_of_lost_marks
from prmkb.store.snapshot import Snapshot
from prmkb.temporal.periods import Period


def whole_ground(snapshot: Snapshot, settings: Settings, period: Period) -> GroundNetwork:
    """Return the whole ground network with its findings, unrolled to the end of `period` if it has time."""
    if not snapshot.database.execute("FROM variable LIMIT 1"):
        hint = "load a table of instances, or name a system or a class with --system."
        raise PrmkbError("the knowledge base has no variables", hint=hint)
    last = period.resolve(snapshot, NO_FINDINGS)[0][-1] if snapshot.catalog.temporal else 0
    timeframe = Pipeline(snapshot, Query(settings, outputs="none")).timeframe
    return timeframe.network(snapshot.components[0], last, keep=False)


def _name_comments(network: FlatNetwork) -> str:
    """Return the comments that say which variable each number of a UAI file stands for."""
    names = np.array(network.names, object)
    numbered = np.flatnonzero(names == np.arange(len(names)).astype(str))
    names[numbered] = list(map(network.display_names.get, names[numbered]))
    named = np.flatnonzero(names)
    return "".join(map("# {} is {}\n".format, named.tolist(), map(encode_basestring_ascii, names[named])))


def write_network_file(
    snapshot: Snapshot, settings: Settings, period: Period, path: Path, overwrite: bool
) -> list[Path]:
    """Return the files written: the network, and for UAI with evidence a `.evid` file."""
    extension = extension_of(path.name)
    evid = seals.evidence_file(path)
    earlier = extension == ".uai" and evid.exists()
    overwriting.check(path, overwrite=overwrite)
    if earlier:
        overwriting.check(evid, overwrite=overwrite or path.exists())

    ground = whole_ground(snapshot, settings, period)
    network = flatten(snapshot, ground)
    data, findings = write_network(network, extension).encode(), ground.findings
    held = NO_FINDINGS
    if extension == ".uai":
        held = findings[findings.hard & (findings.weight == 1) & ~findings.measured]
        data += _name_comments(network).encode()

    with ExitStack() as stack:
        draft, beside = stack.enter_context(replacing(path)), []
        if len(held):
            number = np.cumsum(~snapshot.catalog.attribute_auxiliary[ground.variables.attribute]) - 1
            pairs = np.column_stack([number[held.variable], held.state]).ravel().tolist()
            beside.append(stack.enter_context(replacing(evid)))
            beside[0].write_text(" ".join(map(str, [len(held), *pairs])) + "\n", encoding="ascii")
        parts = [data, seals.seal_line(data, extension, beside).encode()]
        if path.suffix.lower() == ".gz":
            parts = [gzip.compress(b"".join(parts), 6, mtime=0)]
        with draft.open("wb") as file:
            file.writelines(parts)
        if earlier and not beside:
            evid.unlink()

    _warn_of_losses(snapshot, extension, findings=len(distinct(findings.variable)) - len(held))
    return [path, evid] if beside else [path]


def _warn_of_losses(snapshot: Snapshot, extension: str, findings: int) -> None:
    """Say what the format could not hold, which includes so many `findings`."""
    warn_of_lost_marks(snapshot)
    if additives := stored_additives(snapshot.database, snapshot.catalog):
        names = listing([f"{each.cls}.{each.name}" for each in additives])
        message = f"this format has no effects, so {names} had to be tabulated at the stored numbers"
        warn(message, hint="export to a folder to keep the effects.")
    if findings:
        cause = "this format holds no evidence"
        if extension == ".uai":
            cause = "a .evid file holds only single states"
        counted = "1 finding is" if findings == 1 else f"{findings:,} findings are"
        warn(f"{cause}, so {counted} left out", hint="export to a folder to keep everything.")
