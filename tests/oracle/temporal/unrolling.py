"""A temporal model as ground factors, and the answers that they define."""

import numpy as np

from tests.oracle.description import Aggregate
from tests.oracle.elimination import Distribution
from tests.oracle.enumeration import aggregate, tabulate
from tests.oracle.temporal.description import NoisyOr, last_step, looks_back, step_of, up_to


class Ungroundable(Exception):
    """No table of an attribute applies, or a single chain reads outside its target's life."""


class Unrolled:
    """Steps 0 to `horizon` of a model. A finding is a likelihood for each state of a variable."""

    def __init__(self, model, horizon):
        self.model, self.horizon = model, horizon
        self.labels = {}
        self._factors = []  # (the step that brings it, the factor); None is before all steps
        self._arrays, self._solved = {}, {}
        for instance in model.instances:
            self._add_slice(instance, None)
            for step in range(horizon + 1):
                if step in instance.life:
                    self._add_slice(instance, step)

    def factors(self, findings, horizon):
        """Return the model up to a horizon, times the findings."""
        assert last_step(findings) <= horizon <= self.horizon
        kept = [factor for step, factor in self._factors if (step or 0) <= horizon]
        return kept + [([name], np.array(likelihoods, float)) for name, likelihoods in findings.items()]

    def distribution(self, findings, horizon):
        key = frozenset(findings.items()), horizon
        if key not in self._solved:
            self._solved[key] = Distribution(self.factors(findings, horizon))
        return self._solved[key]

    def marginals(self, findings, steps, filter=False):
        """Return {name: {label: probability}} for `steps`, and for static variables as of the last one."""
        marginals = {}
        for step in steps:
            used = up_to(findings, step) if filter else findings
            for name, probs in self.distribution(used, max(step, last_step(used))).marginals.items():
                if step_of(name) in (step, None):
                    marginals[name] = dict(zip(self.labels[name], probs.tolist(), strict=True))
        return marginals

    def log_evidence(self, findings):
        return self.distribution(findings, last_step(findings)).log_total

    def _add_slice(self, instance, step):
        class_ = instance.of
        for attribute, type_ in class_.types.items():
            if (attribute in class_.static) == (step is None):
                name = self._name(instance, attribute, step)
                self.labels[name] = type_.labels
                parents, table = self._conditional(instance, attribute, step)
                self._factors.append((step, ([*parents, name], table)))
        for factor in class_.factors:
            if applies(factor, instance, step):
                scope = [self._single(instance, parent, step) for parent in factor.scope]
                self._factors.append((step, (scope, factor.weights)))

    def _conditional(self, instance, attribute, step):
        definition, type_ = instance.of.definitions[attribute], instance.of.types[attribute]
        if isinstance(definition, Aggregate):
            inputs = self._present(instance, definition.inputs, step)
            return list(inputs), aggregate_table(definition, len(inputs), type_)
        if isinstance(definition, NoisyOr):
            inputs = self._present(instance, definition.strengths, step)
            strengths = [definition.strengths[parent] for parent in inputs.values()]
            return list(inputs), noisy_or_table(strengths, definition.leak)
        if not definition:
            return [], np.ones(len(type_.labels))
        table = applicable_table(instance, attribute, step)
        return [self._single(instance, one, step) for one in table.parents], self._array(table, instance)

    def _array(self, table, instance):
        parameters = instance.of.defaults | instance.parameters
        key = id(table), *parameters.values()
        if key not in self._arrays:
            self._arrays[key] = tabulate(table, parameters)
        return self._arrays[key]

    def _present(self, instance, parents, step):
        """Return {variable: the parent that leads to it}. A static attribute sees dead instances too."""
        return {
            self._name(owner, parent.attribute, step_read(parent, step)): parent
            for parent in parents
            for owner in instance.follow(parent.chain)
            if step is None or step_read(parent, step) in owner.life
        }

    def _single(self, instance, parent, step):
        (owner,) = instance.follow(parent.chain)
        if parent.attribute not in owner.of.static and step_read(parent, step) not in owner.life:
            raise Ungroundable
        return self._name(owner, parent.attribute, step_read(parent, step))

    def _name(self, instance, attribute, step):
        return self.model.name(instance, attribute) + ("" if attribute in instance.of.static else f"@{step}")


def step_read(parent, step):
    return step - 1 if looks_back(parent) else step


def applies(factor, instance, step):
    owners = [instance.follow(parent.chain) for parent in factor.scope]
    if not all(owners):
        return False
    pairs = zip(factor.scope, owners, strict=True)
    if all(parent.attribute in owner.of.static for parent, (owner,) in pairs):
        return step is None
    return step is not None and not (step == instance.life.first and any(map(looks_back, factor.scope)))


def applicable_table(instance, attribute, step):
    class_ = instance.of
    is_initial = step == instance.life.first and attribute in class_.initially
    for table in [class_.initially[attribute]] if is_initial else class_.definitions[attribute]:
        if all(instance.follow(parent.chain) for parent in table.parents):
            return table
    raise Ungroundable


def aggregate_table(definition, count, result):
    inputs = np.indices([len(definition.inputs[0].type.labels)] * count)
    return np.eye(len(result.labels))[aggregate(definition, list(inputs), result)]


def noisy_or_table(strengths, leak):
    quiet = np.array(1 - leak)
    for strength in strengths:
        quiet = np.multiply.outer(quiet, [1, 1 - strength])
    return np.stack([quiet, 1 - quiet], axis=-1)
