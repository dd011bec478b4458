"""The sequences of a long table as components: each id gets a copy of its stored instance's component, or of
a new instance. The copies go through time together, as the components of a knowledge base would."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Ints, distinct, offsets, owners, pack_pairs, places, ranges
from prmkb.base.frozen import frozen
from prmkb.engine.horizon import Horizon
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.plan import Plan
from prmkb.errors import PrmkbError
from prmkb.graph.findings import Findings
from prmkb.graph.network import Variables
from prmkb.inference.subproblem import Refused
from prmkb.store.cases.long_tables import Sequences
from prmkb.store.catalog.steps import FOREVER, STATIC, at_step, step_of, variable_of
from prmkb.temporal.choice import TemporalSubproblem
from prmkb.temporal.driver import Request
from prmkb.temporal.dynamic_network import DynamicNetwork
from prmkb.temporal.history import History
from prmkb.temporal.messages import NO_MESSAGE
from prmkb.temporal.template import Template

OUTSIDE = "a row of this id is outside the life of its instance"


@frozen(eq=False)
class Copies:
    """A component for each of some sequences. Variables and components are numbered from zero."""

    template: Template
    stored: Findings
    actions: Findings
    """The stored findings and actions of the components that were copied."""
    asked: Ints
    """The variables of the targets, with a row for each sequence."""
    cells: Ints
    keys: Ints
    """The cells of the table that are about these sequences, and the variable and step of each."""
    is_new: Bools
    """Marks the sequences whose ids are not stored."""

    def latest(self, findings: Findings) -> Ints:
        """Return the last step at which each component has one of some findings or an action, or else 0."""
        latest, component = np.zeros(len(self.asked), np.int64), self.template.network.variables.component
        np.maximum.at(latest, component[variable_of(findings.variable)], step_of(findings.variable))
        np.maximum.at(latest, component[variable_of(self.actions.variable)], step_of(self.actions.variable))
        return latest

    def subproblem(
        self, pipeline: Pipeline, findings: Findings, request: Request, ends: Ints
    ) -> TemporalSubproblem:
        """Return a request about the copies, each of which needs no step after its own entry in `ends`."""
        template = self.template
        if template.network.undirected.any() or not template.static.any():
            own = np.minimum(template.last_step, ends[template.network.variables.component])
            template = replace(template, last_step=np.where(template.static, template.last_step, own))
        dynamic = DynamicNetwork(template, STATIC, NO_MESSAGE, History.of(template, findings, self.actions))
        return TemporalSubproblem([dynamic], request, pipeline.settings, runs=pipeline.query.runs)


def prepare_copies(pipeline: Pipeline, subproblem: TemporalSubproblem) -> Plan:
    try:
        return pipeline.prepare(subproblem)
    except Refused as refused:  # the copies' variables have no names
        raise Refused(replace(refused.refusal, variables=NO_INTS)) from None


class Copier:
    """Makes the copies for the sequences of one table."""

    def __init__(self, pipeline: Pipeline, sequences: Sequences, targets: Ints) -> None:
        """`targets` are attributes."""
        assert isinstance(pipeline.timeframe, Horizon)
        self._snapshot, self.horizon, example = pipeline.snapshot, pipeline.timeframe, sequences.example
        self._sequences = sequences
        self._attributes = np.append(sequences.attributes, targets)
        self.names = np.unique(self._snapshot.catalog.attribute_name, return_inverse=True)[1]
        """A number for each attribute, which those of the same name share."""
        self._is_new = (sequences.instance < 0) & (not example.is_plain)
        if self._is_new.any() and not example.stands_alone:
            first = int(self._is_new.argmax())
            message = f"there is no instance {sequences.ids[first]!r}, nor one that a new one would be like"
            raise PrmkbError(
                message,
                sequences.place(sequences.first_row[first]),
                "load it first, with its links and parameters.",
            )
        self._instance = np.where(sequences.instance < 0, example.instance, sequences.instance)

    def of(self, chosen: Ints) -> Copies:
        """Return the copies for a run of sequences. One with a row outside its life gets an error."""
        sequences = self._sequences
        template, stored, actions, variable_of_name = self._components(chosen)
        first, end = sequences.sequence.searchsorted([chosen[0], chosen[-1] + 1])
        case, step = sequences.sequence[first:end] - chosen[0], sequences.step[first:end]
        place = variable_of_name.take(case * variable_of_name.shape[1] + sequences.column[first:end])
        is_seen, is_inside = step <= self.horizon.until, (step == STATIC) | template.alive(place, step)
        sequences.errors[chosen[case[is_seen & ~is_inside]]] = OUTSIDE
        kept, asked = np.flatnonzero(is_seen & is_inside), variable_of_name[:, len(sequences.attributes) :]
        keys = at_step(place, step).take(kept)
        return Copies(template, stored, actions, asked, first + kept, keys, self._is_new[chosen])

    def _components(self, chosen: Ints) -> tuple[Template, Findings, Findings, Ints]:
        """Return a component for each sequence, the stored findings and actions there, and its variables for
        the columns and the targets. Variables are numbered by their places."""
        instance, is_new, snapshot = self._instance[chosen], self._is_new[chosen], self._snapshot
        known, homes = snapshot.database.columns(
            "time/homes", wanted={"instance": distinct(instance)}
        ).values()
        (dynamic,) = self.horizon.reader.of(distinct(homes), STATIC, None)
        whole, home = dynamic.template, homes[places(known, instance)]
        variables = whole.network.variables
        order = np.argsort(variables.component, kind="stable")
        first, end = (variables.component[order].searchsorted(home, side) for side in ("left", "right"))
        copy, place = owners(end - first), order[ranges(first, end - first)]
        network = whole.network.copies(copy, place)
        own = np.flatnonzero(variables.instance[place] == instance[copy])
        network.variables = Variables(
            np.arange(len(place)),
            variables.attribute[place],
            pack_pairs(copy, variables.instance[place]),
            copy,
        )
        life = (
            np.where(is_new[copy], 0, whole.first_step[place]),
            np.where(is_new[copy], FOREVER, whole.last_step[place]),
        )
        template = Template(
            whole.catalog,
            network,
            whole.first_table[place],
            *life,
            whole.stands_in[place],
            whole.lasting[place],
            whole.past and whole.past.of(whole.network, place),
        )

        keys = pack_pairs(copy[own], self.names[network.variables.attribute[own]])
        names = self.names[self._attributes]
        wanted = pack_pairs(np.arange(len(chosen))[:, None], names)
        found = own[np.argsort(keys)][places(np.sort(keys), wanted.ravel())].reshape(wanted.shape)
        if (network.sizes[found] != whole.catalog.attribute_states[self._attributes]).any():
            raise PrmkbError(
                "the instances of this table differ in their types",
                hint="give each subclass a table of its own.",
            )

        def copied(stored: Findings) -> Findings:
            source = whole.network.places(variable_of(stored.variable))
            counts = np.bincount(source, minlength=len(whole))
            by_place = np.argsort(source, kind="stable")
            taken = counts[place] * ~is_new[copy]
            stored = stored[by_place[ranges(offsets(counts)[place], taken)]]
            return stored.moved(at_step(owners(taken), step_of(stored.variable)))

        history, last = dynamic.history, self.horizon.last_evidence
        return template, copied(history.findings(0, last)), copied(history.actions(0, last)), found
