"""`report`: one web page about a goal. It has no script, and its policy forbids it to fetch anything."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from html import escape, unescape
from pathlib import Path

import numpy as np

from prmkb.base.arrays import Ints, among, distinct, ranges
from prmkb.base.lazy import cached_property
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.query import Query
from prmkb.engine.refusals import in_the_users_words
from prmkb.errors import Location, PrmkbError
from prmkb.graph.findings import NO_FINDINGS
from prmkb.graph.network import GroundNetwork
from prmkb.plotting.choice_texts import choices_in
from prmkb.plotting.markup import joined, tag
from prmkb.plotting.parts import decision_table, style_of_parts
from prmkb.plotting.surroundings import MAX_FINDINGS, surroundings
from prmkb.plotting.suspect_table import suspect_table
from prmkb.plotting.time_line import time_line
from prmkb.results import overwriting, seals
from prmkb.results.charts import APPROXIMATE, MAX_BARS
from prmkb.results.rankings import Goal, Reasons
from prmkb.results.style import (
    BLUE,
    FAINT,
    INK,
    MUTED,
    PALE_BLUE,
    RED,
    clipped,
    counted,
)
from prmkb.results.whole_files import replacing
from prmkb.store.catalog.names import find_instances, locate
from prmkb.store.catalog.steps import STATIC, step_of
from prmkb.store.snapshot import Snapshot
from prmkb.tasks.beliefs import Beliefs, beliefs_in, ranks_of
from prmkb.tasks.decide import decide
from prmkb.tasks.goals import Question, Stated, named, split_state, states_of
from prmkb.tasks.importance import importance
from prmkb.tasks.sensitivity import sensitivity
from prmkb.tasks.suspects import Listed, Suspects, listed
from prmkb.tasks.voi import information, worth
from prmkb.tasks.why import why

SECTIONS = 10
"""An approximation divides its time among so many sections."""
MAX_TIME_LINES = 3
MAX_WEIGHED = 2_000
"""Decisions and the value of checks are shown for at most so many variables around the goal."""

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = f"""
body {{ font: 15px/1.45 system-ui, sans-serif; color: {INK}; background: white; max-width: 940px;
  margin: 0 auto; padding: 24px 16px 48px; overflow-wrap: anywhere; }}
h1 {{ font-size: 26px; margin: 0 0 12px; }}
h2 {{ font-size: 18px; margin: 0; }}
section {{ border-top: 1px solid {FAINT}; margin-top: 24px; padding-top: 18px; break-inside: avoid; }}
section p {{ margin: 4px 0 12px; color: {MUTED}; }}
.figures {{ display: flex; flex-wrap: wrap; gap: 12px; }}
.figures div {{ flex: 1 1 180px; padding: 12px 16px; border-radius: 6px; background: {FAINT}; }}
.figures b {{ display: block; font-size: 32px; }}
.figures .now {{ background: {PALE_BLUE}; color: {BLUE}; }}
"""


class Page:
    """A report. `html` is the whole page, and it shows itself in a notebook."""

    def __init__(self, goal: Goal, prior: float, html: str) -> None:
        self.goal, self.prior, self.html = goal, prior, html

    def __repr__(self) -> str:
        return f"<Page about {self.goal.text}>"

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox srcdoc="{escape(self.html)}" style="width:100%;height:900px;border:0"></iframe>'
        )

    @staticmethod
    def check(path: Path, overwrite: bool) -> None:
        if path.suffix.lower() not in (".html", ".htm"):
            raise PrmkbError("a report is written as .html", Location(str(path)), "use that ending.")
        if not path.parent.is_dir():
            raise PrmkbError(f"there is no folder {path.parent}", Location(str(path)), "create it first.")
        overwriting.check(path, overwrite=overwrite)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the page. A file that is not an earlier report is replaced only with `overwrite`."""
        path = Path(path)
        self.check(path, overwrite)
        with replacing(path) as draft:
            draft.write_bytes(seals.sealed(self.html, ".html").encode())


def report(
    snapshot: Snapshot, query: Query, stated: Stated, actions: Sequence[Stated], checks: Sequence[str]
) -> Page:
    """Return the page. If its answer or reasons are refused, so is it. Any other section says why instead."""
    if query.settings.approximate:
        budget = query.settings.budget.for_share(1 / SECTIONS)
        query = replace(query, settings=replace(query.settings, budget=budget))

    def fresh() -> Question:
        return Question(snapshot, query, stated)

    def section(title: str, content: Callable[[], str]) -> str:
        try:
            with in_the_users_words(snapshot, query):
                return f"<section>{content()}</section>\n"
        except PrmkbError as error:
            reason = escape(error.problems[0].message)
            return f"<section><h2>{title}</h2><p>This is left out: {reason}.</p></section>\n"

    question = fresh()
    acted_on = [split_state(snapshot, action, needs_state=False)[0] for action in actions]
    for names in (acted_on, list(checks)):
        if names:
            named(question.pipeline, names)  # a wrong name is a fault, and no section to leave out
    reasons = why(question)
    goal = reasons.goal
    prior, unforced = _before(fresh())
    outlook = _Outlook(fresh(), query)
    sections = [section("Where it is likeliest", outlook.worst)] if len(question.keys) > 1 else []
    sections.append(section("Suspects", outlook.suspects))
    if (step_of(question.keys) != STATIC).any():
        sections.append(section("Over time", outlook.time_lines))
    sections += [
        section("Around it", lambda: _graph(fresh(), reasons)),
        section("Why", lambda: reasons.chart().html("h2")),
        section("What it rests on", lambda: _rests_on(fresh())),
        section("What to check next", lambda: _checks(fresh(), reasons, checks)),
        section("What would change it", lambda: importance(fresh(), actions).chart().html("h2")),
    ]
    if question.pipeline.interventions.has_decisions:
        sections.append(section("What to do", lambda: _decisions(fresh(), checks)))
    sections.append(_glossary(snapshot, "".join(sections)))
    title = escape(clipped(goal.text, 200))
    html = (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">\n<title>{title}</title>\n'
        f"<style>{style_of_parts()}{_STYLE}</style></head><body>\n<h1>{title}</h1>\n"
        f"{_answer(question, reasons, prior, unforced)}\n{''.join(sections)}</body></html>\n"
    )
    return Page(goal, prior, html)


class _Outlook:
    """The sections about all the variables of the goal's components, at the goal's last step."""

    def __init__(self, question: Question, query: Query) -> None:
        self._question, self._query, self._snapshot = question, query, question.pipeline.snapshot
        last = int(step_of(question.keys).max())
        self._step = question.pipeline.timeframe.steps[-1] if last == STATIC else last

    @cached_property
    def _beliefs(self) -> Beliefs:
        return beliefs_in(self._snapshot, self._query, self._question.components, self._step)

    @cached_property
    def _worst(self) -> Listed:
        """The goal's variables that are likeliest to be in its state."""
        beliefs, question = self._beliefs, self._question
        is_goal = among(beliefs.rank, ranks_of(question.variables.instance, question.variables.attribute))
        rows = np.flatnonzero(is_goal)
        marks = states_of(self._snapshot, beliefs.attribute[rows], question.name, question.state)
        cells = ranges(beliefs.bounds[rows], np.diff(beliefs.bounds)[rows])[marks > 0]
        return listed(self._snapshot, Suspects.at(beliefs, cells, beliefs.now.probs[cells]), MAX_BARS)

    def worst(self) -> str:
        return self._table(
            "Where it is likeliest", "The instances that are likeliest in this state.", self._worst
        )

    def suspects(self) -> str:
        found = Suspects.among(self._beliefs, self._snapshot.catalog)
        # So that many effects of one kind do not crowd out their causes
        each = MAX_BARS // 2 if len(distinct(found.attribute)) > 1 else None
        remark = "What the evidence has made much likelier than it was before."
        if not len(found):
            remark = "The evidence has made nothing much likelier than it was before."
        return self._table("Suspects", remark, listed(self._snapshot, found, MAX_BARS, each=each))

    def time_lines(self) -> str:
        names = list(dict.fromkeys(self._worst.names))[:MAX_TIME_LINES]
        pictures = [time_line(self._snapshot, self._query, name, self._step)[0] for name in names]
        return joined(tag("h2", "Over time"), pictures)

    def _table(self, title: str, remark: str, shown: Listed) -> str:
        if shown.total > len(shown.names):
            remark += f" These are {len(shown.names)} of {shown.total:,}."
        table = suspect_table(self._snapshot.catalog, shown) if shown.names else None
        return joined(tag("h2", title), tag("p", remark), table)


def _rests_on(question: Question) -> str:
    """Chart the sensitivity. A table that only some instances use is shown with their names."""

    def users(cpts: Ints) -> dict[int, str]:
        rows = question.pipeline.snapshot.database.run(
            "page/table_users", wanted={"cpt": distinct(cpts)}, scope={"component": question.components}
        )
        return {
            cpt: " and ".join(names) if count <= 2 else f"{names[0]} and {count - 1:,} more"
            for cpt, count, names in rows
        }

    return sensitivity(question).chart(users).html("h2")


def _glossary(snapshot: Snapshot, html: str) -> str:
    """Return a section with what people call the variables and instances that some HTML shows, if
    anything."""
    text = unescape(re.sub("<p>.*?</p>|<[^>]*>", " ", html))  # paragraphs are prose, and name no variable
    words = set(re.split(r"[\s=@,()]+|\]\.", text))
    display_names, database = dict(snapshot.catalog.display_names), snapshot.database
    instances, _ = find_instances(database, snapshot.catalog, sorted(set(re.findall(r"[\w.]+\[.*?\]", text))))
    if len(instances):
        database.define("page/labels")
        named = sorted(database.run("page/instances", wanted={"instance": instances}))
        labels = {name: label for _, name, label, *_ in named if label}
        display_names, words = display_names | labels, words | set(labels)
    choices = {name: f"the choice of {rule}" for name, rule in choices_in(snapshot, text).items()}
    display_names, words = display_names | choices, words | set(choices)
    rows = "".join(
        f"<tr><td>{escape(clipped(name, 100))}</td><td>{escape(clipped(shown, 300))}</td></tr>"
        for name, shown in display_names.items()
        if name in words and shown.replace(" ", "_") != name
    )
    return f"<section><h2>What the names mean</h2><table>{rows}</table></section>\n" if rows else ""


def _before(question: Question) -> tuple[float, float | None]:
    """Return the goal's value with no finding and no action, and if there is an action, with the findings."""
    pipeline, interventions = question.pipeline, question.pipeline.interventions
    idle = replace(interventions, forced=NO_FINDINGS, then=NO_FINDINGS)
    acts = len(interventions.forced) > 0

    def value(network: GroundNetwork) -> float:
        try:
            with in_the_users_words(pipeline.snapshot, pipeline.query):
                return question.by_query(network, idle).value.item()
        except PrmkbError:  # findings can make a network narrow, or close a decision
            return np.nan

    prior = unforced = 0.0
    for ground in pipeline.networks(question.components):
        prior += value(ground.observing(NO_FINDINGS))
        if acts:
            unforced += value(ground)
    return prior, unforced if acts else None


def _answer(question: Question, reasons: Reasons, prior: float, unforced: float | None) -> str:
    """Return the top of the page: the goal's value before and after the evidence and any action."""
    goal, interventions = reasons.goal, question.pipeline.interventions
    figures = [("", "before any evidence", goal.shown(prior))]
    if unforced is not None:
        figures.append(("", "with the evidence, before the action", goal.shown(unforced)))
    now = goal.shown(goal.value)
    if goal.margin:
        now += f" ±{goal.margin:.2g}"
    figures.append(("now", "with the evidence" if unforced is None else "after the action", now))
    kind = f"the expected number among {len(question.keys):,}" if goal.counts else "its probability"
    bearing = counted(len(reasons), "finding bears", "findings bear") if len(reasons) else "No finding bears"
    lines = [f"This is {kind}. {bearing} on it."]
    if not goal.counts and prior > 0 and goal.value > 0:
        lines[0] += _change(goal.value / prior)
    if supposed := interventions.described(MAX_BARS):
        lines.append(f"For this report: {'; '.join(clipped(text, 90) for text in supposed)}.")
    cards = "".join(
        f'<div class="{style}">{label}<b>{escape(value)}</b></div>' for style, label, value in figures
    )
    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
    caveat = "" if goal.exact else f'<p style="color:{RED}">{APPROXIMATE}</p>'
    return f'<div class="figures">{cards}</div>{paragraphs}{caveat}'


def _change(ratio: float) -> str:
    """Return a sentence on the ratio of the goal's probability to its prior, unless that is near to one."""
    if 0.8 < ratio < 1.25:
        return ""
    times = float(f"{max(ratio, 1 / ratio):.3g}")
    return f" It is {times:,.9g} times {'more' if ratio > 1 else 'less'} likely than without evidence."


def _nearest(question: Question, reasons: Reasons) -> Ints:
    """Return the components of the heaviest findings, or else the goal's first."""
    heaviest = locate(question.pipeline.snapshot.database, reasons.keys[:MAX_FINDINGS]).component
    return distinct(heaviest) if len(heaviest) else question.components[:1]


def _graph(question: Question, reasons: Reasons) -> str:
    svg = surroundings(question, question.pipeline.network(_nearest(question, reasons)), reasons.keys)
    acts = len(question.pipeline.interventions.forced)
    forced = " Green is forced, and all are shown after the action." if acts else ""
    key = f"Blue is the goal, and amber is observed.{forced} Arrows run from causes; dashes skip variables."
    return f'<h2>Around it</h2><p>{key}</p><div class="wide">{svg}</div>'


def _checks(question: Question, reasons: Reasons, checks: Sequence[str]) -> str:
    """For a whole class, take the instance that is most in doubt among those near the heaviest findings."""
    pipeline = question.pipeline
    if len(question.keys) > 1:
        name = question.most_doubtful(pipeline.network(_nearest(question, reasons)))
        pipeline = Pipeline(pipeline.snapshot, replace(pipeline.query, targets=[name]))
    return information(pipeline, checks).chart().html("h2")


def _decisions(question: Question, checks: Sequence[str]) -> str:
    """Only the decisions in the goal's components are shown."""
    decisions = decide(question.pipeline, question.components)
    html = f"<h2>What to do</h2>{decision_table(decisions)}"
    component, sizes = question.pipeline.snapshot.components
    if len(decisions.rows()) and sizes[among(component, question.components)].sum() <= MAX_WEIGHED:
        chart = worth(question.pipeline, checks, question.components).chart()
        html += f"</section><section>{replace(chart, title='What is worth knowing first').html('h2')}"
    return html
