"""Many small components that are built alike: one plan for the 1.5-slice, and one message for each group.

The slice is summed once for each kind of reading to psi(static, before, now), over the component's interface.
A step is then alpha'(s, j) = sum_i alpha(s, i) psi(s, i, j) for each group, and a reading splits its group.
Arrays have their long axis, of groups or components, last.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from prmkb import progress
from prmkb.arrays import Floats, Ints, classify, distinct, mix, offsets, places, ranges
from prmkb.inference.factors import Factors, Scopes, finite, log
from prmkb.inference.network import build_network
from prmkb.inference.plan import TIE
from prmkb.inference.summaries import Conditionals, Messages
from prmkb.store.evidence import NO_FINDINGS, Findings
from prmkb.store.steps import STATIC, step_of, variable_of
from prmkb.structure.settings import Settings
from prmkb.temporal.history import History
from prmkb.temporal.jobs import Job, Outcome
from prmkb.temporal.messages import Message
from prmkb.temporal.taming import Taming, tame
from prmkb.temporal.template import FOREVER, Template

BLOCK_CELLS = 1 << 24
"""The most cells of psi that a block of steps may need, if every reading in it is different."""
IDLE, FIRST, LATER = range(3)


@dataclass(frozen=True)
class _Block:
    first: int
    kind: Ints
    """The kind of reading of each component at each step."""
    log_psi: Floats
    """By (static, before, now, kind), with a maximum of zero."""
    log_scales: Floats
    conditionals: Floats
    """P(state of a probed variable | static, before, now), by (kind, those three as one axis, state)."""


class Fleet:
    def __init__(
        self, template: Template, members: Ints, history: History, settings: Settings, eps: float | None
    ) -> None:
        """`members` has the places of each component's variables, a row for each."""
        self.template, self.members, self.history, self.settings, self.eps = (
            template,
            members,
            history,
            settings,
            eps,
        )
        self.taming: Taming | None = None
        example = template.subset(template.ground.mark(members[0]))
        self.example = replace(
            example, first_step=np.zeros_like(members[0]), last_step=np.full_like(members[0], FOREVER)
        )
        self._static = np.flatnonzero(example.interface & example.static)
        self._carried = np.flatnonzero(example.interface & ~example.static)
        self.shape = (
            math.prod(example.sizes[self._static].tolist()),
            *[math.prod(example.sizes[self._carried].tolist())] * 2,
        )
        self._living = members[:, np.argmin(example.static)]
        self._member, self._local = np.empty((2, len(template)), np.int64)
        self._member[members], self._local[members] = np.indices(members.shape)
        self._probed = np.zeros(0, np.int64)
        self._span = max(BLOCK_CELLS // (len(members) * math.prod(self.shape)), 1)
        self._cached: _Block | None = None

    def run(self, job: Job, start: int, message: Message) -> Outcome:
        place = self.template.ground.places(job.variable)
        asked, steps, self._probed = (
            distinct(self._member[place]),
            distinct(job.step),
            distinct(self._local[place]),
        )
        columns = offsets(self.example.sizes[self._probed])
        found = np.empty((len(steps), len(asked), columns[-1]))
        outcome, row_of, earlier = Outcome(), dict(zip(steps.tolist(), range(len(steps)), strict=True)), {}
        alpha, group, log_scales = self._from_message(message, start)
        for step in progress.track(range(start + 1, job.end + 1), "Stepping forward"):
            block = self._block(step, start, job.end)
            kind = block.kind[step - block.first]
            before = group
            group, examples = _split(before, kind, alpha.shape[-1], len(block.log_scales))
            joint = alpha.take(before[examples], -1)[:, :, None] + block.log_psi.take(kind[examples], -1)
            if step in row_of and step <= job.horizon:
                earlier[step] = alpha.take(before[asked], -1)
            elif step in row_of:
                found[row_of[step]] = _probe(_weights(joint), block.conditionals, kind[examples])[
                    group[asked]
                ]
            alpha = self._total(joint, 1)
            log_sums = self._total(alpha.reshape(-1, alpha.shape[-1]), 0)
            alpha -= finite(log_sums)
            log_scales += (log_sums + block.log_scales[kind[examples]])[group]
            if self.eps and alpha.shape[-1] > 1 and log_sums.min() > -np.inf:
                self.taming = tame(np.exp(alpha).reshape(-1, alpha.shape[-1]).T, np.bincount(group), self.eps)
                alpha, group = (
                    log(self.taming.means).T.reshape(*self.shape[:2], -1),
                    self.taming.cluster[group],
                )
            if step == job.total_at:
                outcome.log_total = float(log_scales.sum())
            if step in job.checkpoints:
                job.keep(step, self._to_message(alpha, group, log_scales, step))
        if len(zero := np.flatnonzero(log_scales == -np.inf)):
            return Outcome(
                np.zeros(self.template.sizes[place].sum()),
                -np.inf,
                self.template.ground.variables.component[self._living[zero]],
            )

        beta = np.zeros((*self.shape[:2], len(asked)))
        for step in progress.track(
            range(job.horizon, min(earlier) - 1, -1) if earlier else (), "Looking back"
        ):
            block = self._block(step, start, job.end)
            kind = block.kind[step - block.first, asked]
            ahead = block.log_psi.take(kind, -1) + beta[:, None]
            if step in earlier:
                joint = earlier.pop(step)[:, :, None] + ahead
                weights = _first_best(joint) if self.settings.maximise else _weights(joint)
                found[row_of[step]] = _probe(weights, block.conditionals, kind)
                ahead = log(weights).reshape(joint.shape) if self.settings.maximise else ahead
            beta = self._total(ahead, 2)
            beta -= beta.max(axis=(0, 1))
        cell = (places(steps, job.step) * len(asked) + places(asked, self._member[place])) * columns[-1]
        cell += columns[places(self._probed, self._local[place])]
        outcome.beliefs = found.ravel()[ranges(cell, self.template.sizes[place])]
        return outcome

    def groups(self, start: int, message: Message, end: int) -> int:
        """Count the groups that the readings up to a step split the components into."""
        digests = mix(self._from_message(message, start)[1])
        for first in range(start + 1, end + 1, self._span):
            readings, _, _ = self._readings(first, min(first + self._span - 1, end))
            for row in readings:
                digests = mix(digests, row)
        return len(classify(digests)[1])

    def plan(self, step: int, findings: Findings, copies: int) -> tuple[Messages, Conditionals, Ints]:
        """Plan copies of the first step (0) or a later one (1). Also return the probed variables that it has."""
        example, budget = self.example, self.settings.budget
        one = example.unroll(step, step, NO_FINDINGS)
        keys = [example.keys(self._static, step), *(example.keys(self._carried, k) for k in range(step + 1))]
        boundary, probed = one.places(np.concatenate(keys)), one.places(example.keys(self._probed, step))
        copy, local = np.divmod(findings.variable, len(example))
        ground = replace(
            one.repeated(copies),
            findings=findings.moved(copy * len(one) + one.places(example.keys(local, step))),
        )

        def repeated(place: Ints) -> tuple[Ints, Ints]:
            return np.arange(copies).repeat(len(place)), np.add.outer(
                np.arange(copies) * len(one), place
            ).ravel()

        boundaries, (of_probe, probes) = Scopes(copies, *repeated(boundary)), repeated(probed[probed >= 0])
        # A probe with a finding must not be sliced out either.
        network = build_network(
            ground, example.catalog, budget, self.settings.maximise, ground.mark(boundaries.variable, probes)
        )
        factors, group = network.factors, network.factor_owner // len(one)
        with network.blaming(ground):
            conditionals = Conditionals(
                factors, group, boundaries, Scopes.singletons(probes), of_probe, budget
            )
            return Messages(factors, group, boundaries, budget), conditionals, np.flatnonzero(probed >= 0)

    def _total(self, log_values: Floats, axis: int) -> Floats:
        peak = log_values.max(axis=axis, keepdims=True)
        if self.settings.maximise:
            return peak.squeeze(axis)
        peak = finite(peak)
        return log(np.exp(log_values - peak).sum(axis=axis)) + peak.squeeze(axis)

    def _readings(self, first: int, last: int) -> tuple[np.ndarray, Findings, Ints]:
        """Hash what is read of each component at each step, with its phase in the lowest two bits.

        Also return the findings, on the component's own numbering, and the cell of each among the hashes.
        """
        findings = self.history.findings(first, last)
        findings = findings[(step_of(findings.variable) != STATIC) | (first == 0)]
        place = self.template.ground.places(variable_of(findings.variable))
        cell = (step_of(findings.variable).clip(min=0) - first) * len(self.members) + self._member[place]
        findings = replace(findings, variable=self._local[place])
        steps = np.arange(first, last + 1)[:, None]
        later = steps > self.template.first_step[self._living]
        readings = (self.template.alive(self._living, steps) * (FIRST + later)).astype(np.uint64)  # type: ignore[arg-type]
        np.add.at(
            readings.ravel(),
            cell,
            mix(findings.variable, findings.state, findings.weight.view(np.int64)) << np.uint64(2),
        )
        return readings, findings, cell

    def _block(self, step: int, start: int, end: int) -> _Block:
        first = step - (step - start - 1) % self._span
        if self._cached and self._cached.first == first:
            return self._cached
        readings, findings, cell = self._readings(first, min(first + self._span - 1, end))
        kind, examples = classify(readings.ravel())
        phase, sizes = readings.ravel()[examples] & np.uint64(3), self.example.sizes[self._probed]
        log_psi, log_scales = np.empty((len(examples), *self.shape)), np.zeros(len(examples))
        log_psi[phase == IDLE] = log(np.eye(self.shape[1]))
        conditionals = np.zeros((len(examples), *self.shape, sizes.sum()))
        engine, maximise = self.settings.engine, self.settings.maximise
        for later in (0, 1):
            if len(ours := np.flatnonzero(phase == FIRST + later)):
                copy = places(np.sort(examples[ours]), cell)
                ours = ours[np.argsort(examples[ours])]
                stated = findings.moved(np.where(copy >= 0, copy * len(self.example) + findings.variable, -1))
                messages, inner, probed = self.plan(later, stated, len(ours))
                shape = (len(ours), self.shape[0], self.shape[1] if later else 1, self.shape[2])
                tables, log_scales[ours] = messages.tables(engine, maximise)
                log_psi[ours] = tables.reshape(shape)
                tables = inner.tables(engine, maximise).reshape(len(ours), -1)
                ends = offsets(sizes[probed] * math.prod(shape[1:]))
                for column, begin, stop in zip(probed, ends, ends[1:], strict=False):
                    conditionals[ours, ..., slice(*offsets(sizes)[column : column + 2])] = tables[
                        :, begin:stop
                    ].reshape(*shape, -1)
        conditionals = conditionals.reshape(len(examples), math.prod(self.shape), sizes.sum())
        self._cached = _Block(
            first, kind.reshape(readings.shape), np.moveaxis(log_psi, 0, -1).copy(), log_scales, conditionals
        )
        return self._cached

    def _from_message(self, message: Message, step: int) -> tuple[Floats, Ints, Floats]:
        """Return the distinct messages, and each component's group and scale."""
        template, count = self.template, len(self.members)
        component = template.ground.variables.component[self._living]
        order = np.argsort(component)
        home = order[np.searchsorted(component[order], message.component)]
        scopes = message.scopes.renamed(template.ground.places(variable_of(message.scopes.variable)))
        factors, scale = (
            Factors.dense(template.sizes, message.log_values, scopes, message.starts),
            scopes.lengths == 0,
        )
        interface = self.members[:, np.append(self._static, self._carried)]
        whole = Scopes(count, np.arange(count).repeat(interface.shape[1]), interface.ravel())
        alpha = factors.select(~scale).products(home[~scale], whole).reshape(count, *self.shape[:2])
        alpha[
            ~template.alive(self._living, step), :, 1:
        ] = -np.inf  # as nothing reads it, any one state will do
        group, first = classify(mix(*alpha.reshape(count, -1).view(np.int64).T))
        return (
            np.moveaxis(alpha[first], 0, -1).copy(),
            group,
            np.bincount(home, factors.log_constants(), count).astype(float),
        )

    def _to_message(self, alpha: Floats, group: Ints, log_scales: Floats, step: int) -> Message:
        template, component = self.template, self.template.ground.variables.component[self._living]
        living = np.flatnonzero(template.alive(self._living, step) & self.example.interface.any())
        interface, cells = (
            self.members[living][:, np.append(self._static, self._carried)],
            self.shape[0] * self.shape[1],
        )
        scopes = Scopes(
            len(living),
            np.arange(len(living)).repeat(interface.shape[1]),
            template.keys(interface.ravel(), step),
        )
        tables = Message(
            scopes,
            component[living],
            group[living] * cells,
            np.full(len(living), cells),
            np.moveaxis(alpha, -1, 0).ravel(),
        )
        return tables + Message.scales(component, log_scales.copy())


def _split(group: Ints, kind: Ints, groups: int, kinds: int) -> tuple[Ints, Ints]:
    """Number the distinct pairs of a group and a kind of reading. Also return a member of each."""
    keys = group * kinds + kind
    if groups * kinds > 16 * len(keys):
        return classify(keys)
    member = np.full(groups * kinds, -1)
    member[keys] = np.arange(len(keys))
    used = member >= 0
    return (np.cumsum(used) - 1)[keys], member[used]


def _weights(log_joint: Floats) -> Floats:
    terms = log_joint.reshape(-1, log_joint.shape[-1])
    return np.exp(terms - finite(terms.max(axis=0)))


def _first_best(log_joint: Floats) -> Floats:
    terms = log_joint.reshape(-1, log_joint.shape[-1])
    return (np.arange(len(terms))[:, None] == (terms >= terms.max(axis=0) - TIE).argmax(axis=0)).astype(float)


def _probe(weights: Floats, conditionals: Floats, kind: Ints) -> Floats:
    return np.einsum("kn,nkc->nc", weights, conditionals.take(kind, 0))
