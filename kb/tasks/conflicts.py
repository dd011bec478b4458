"""`check`: minimal sets of findings that cannot hold together."""

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints, distinct
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import TooWideError, listing
from prmkb.graph.findings import Findings
from prmkb.results.row_answers import Conflicts
from prmkb.store.catalog.names import variable_names
from prmkb.store.damage import audit
from prmkb.store.evidence import stored_findings

MAX_LOCAL_ROUNDS = 50


def conflicts(pipeline: Pipeline) -> Conflicts:
    """List minimal conflicts, setting each aside, until the rest is possible."""
    snapshot, checker = pipeline.snapshot, pipeline.checker
    audit(snapshot.database)
    suspects = distinct(np.append(checker.stored()[0], pipeline.given_components))
    found, findings, unchecked = list[Ints](), list[Findings](), NO_INTS
    for verdict in checker.verdicts(np.union1d(checker.impossible(suspects), checker.unchecked)):
        network, local = verdict.network, 0
        findings.append(network.findings.moved(network.variables.variable[network.findings.variable]))
        while verdict.impossible.any():
            if verdict.unchecked.any() and (local := local + 1) > MAX_LOCAL_ROUNDS:
                break
            batch = list(verdict.minimal_conflicts())
            if not all(map(len, batch)):
                raise checker.error(distinct(network.variables.component[verdict.impossible]))
            found += batch
            verdict = verdict.without(np.concatenate(batch))
        observed = verdict.network.findings.variable
        unchecked = np.append(unchecked, network.variables.variable[observed[verdict.unchecked[observed]]])

    members = np.concatenate([NO_INTS, *found])
    stated = Findings.joined(findings).sorted().on(members)
    texts = np.array(stored_findings.describe(snapshot.database, snapshot.catalog, stated), object).reshape(
        -1, 2
    )
    name, value = texts[distinct(members).searchsorted(members)].T
    number = np.arange(1, len(found) + 1).repeat(list(map(len, found))) if found else NO_INTS
    result = Conflicts.of(
        Conflicts.layout.arranged({"conflict": number, "target": name, "finding": name + value})
    )
    if len(unchecked) or (len(checker.unchecked) and not findings):
        names = variable_names(snapshot.database, distinct(unchecked)[:3])
        where = (
            f"{len(distinct(unchecked)):,} findings, such as those on {listing(names)},"
            if names
            else "some findings"
        )
        hint = "conflicts among a few neighbours were looked for. For the rest, raise --memory."
        result.unchecked = TooWideError(
            f"{where} are too tangled to check in full, so there may be more conflicts", hint=hint
        )
        if not found:
            raise result.unchecked
    return result
