"""The manual's table of verbs against solvers, which `tests/planning/test_solver_table.py` checks by running
them.

`python -m tests.solver_table` writes it into the page.
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pandas as pd

from prmkb.inference.causes.cause_program import CauseProgram
from prmkb.inference.diagrams.weighted_counting import DiagramProgram
from prmkb.inference.elimination.variable_elimination import Elimination
from prmkb.inference.settings import Strategy
from prmkb.inference.sparse.sparse_program import SparseProgram
from prmkb.lifted.counting.bundles import Bundled
from prmkb.lifted.counting.histogram_trees import HistogramTrees
from prmkb.lifted.structured import Structured
from prmkb.temporal.plates.plate_filter import PlateFilter
from tests.bases import from_files
from tests.conftest import ROOT

PAGE = ROOT / "docs/reference/solvers.md"
START, END = "<!-- generated -->\n", "<!-- end -->\n"

STATIC = """
class Hub { Unit[] units inverse hub; boolean storm { [0.8, 0.2] };
  boolean many = atleast(2, units.down);
  boolean alarm dependson many { false: 0.9, 0.1; true: 0.2, 0.8; }; %s }
class Unit { Hub hub; boolean worn { [0.7, 0.3] };
  boolean down dependson worn, hub.storm { false, *: 0.9, 0.1; true, false: 0.6, 0.4; true, true: 0.2, 0.8; };
  boolean loud dependson worn { false: 0.9, 0.1; true: 0.3, 0.7; }; }"""
TEMPORAL = """
class Hub { boolean storm dependson prev.storm { false: 0.9, 0.1; true: 0.4, 0.6; } initially { [0.8, 0.2] };
  boolean many dependson storm { false: 0.9, 0.1; true: 0.3, 0.7; };
  boolean alarm dependson many { false: 0.9, 0.1; true: 0.2, 0.8; }; %s }"""
LOSS = "utility loss dependson shut, storm { [0, -9, -2, -2] };"
GATE = "boolean flag dependson many { false: 1, 0; true: 0, 1; };"
DECISIONS = {
    "`decide`": f"decision boolean shut; {LOSS}",
    "`decide`, knowing more": f"decision boolean shut dependson many; {LOSS}",
}

SOLVERS = {
    "Elimination": (Elimination, {"strategy": Strategy(without=("diagram", "sharing"))}),
    "Shared work": (Structured, {"strategy": Strategy(forced="sharing")}),
    "Convolution": (
        Bundled,
        {"strategy": Strategy(forced="convolution", least_counted=1, without=("histograms",))},
    ),
    "Histograms": (HistogramTrees, {"strategy": Strategy(forced="histograms", least_counted=1)}),
    "Diagram": (DiagramProgram, {"strategy": Strategy(forced="diagram", cases="in turn")}),
    "Sparse tables": (SparseProgram, {"strategy": Strategy(forced="sparse", cases="in turn")}),
    "Search over causes": (CauseProgram, {"strategy": Strategy(forced="causes", cases="copies")}),
    "Plates": (PlateFilter, {"strategy": Strategy(time="plates")}),
}
RUNNING = ("solve", "draw", "best_states", "flipped", "run")

STORM, MANY = "Hub[a].storm", "Hub[a].many"
VERBS = {
    "`query`": lambda kb, at, **options: kb.query(STORM, **options),
    "`query --joint`": lambda kb, at, **options: kb.joint(STORM, MANY, **options),
    "`--do`": lambda kb, at, **options: kb.query(MANY, do=f"{STORM}{at}=true", **options),
    "`mpe`": lambda kb, at, **options: kb.mpe(**options),
    "`mpe` of targets": lambda kb, at, **options: kb.mpe(STORM, MANY, **options),
    "`mpe --top`": lambda kb, at, **options: kb.mpe(STORM, MANY, top=3, **options),
    "`sample`": lambda kb, at, **options: kb.sample(5, **options),
    "`batch`": lambda kb, at, **options: kb.batch(pd.DataFrame({MANY + at: [True, False]}), STORM, **options),
    "`ask`": lambda kb, at, **options: kb.ask("?- Hub.storm(a), Hub.many(a).", **options),
    "`why`": lambda kb, at, **options: kb.why(f"{STORM}=true", **options),
    "`sensitivity`": lambda kb, at, **options: kb.sensitivity(f"{STORM}=true", **options),
    "`importance`": lambda kb, at, **options: kb.importance(f"{MANY}=true", f"{STORM}{at}=false", **options),
    "`voi`": lambda kb, at, **options: kb.voi(STORM, among=MANY, **options),
    "`decide`": lambda kb, at, **options: kb.decide(**options),
    "`decide`, knowing more": lambda kb, at, **options: kb.decide(**options),
    "`cuts`": lambda kb, at, **options: kb.cuts(f"Hub[a].flag{at}=true", **options),
    "`fit`": lambda kb, at, **options: kb.fit(iterations=2, **options),
}


TIED = (
    "A plate keeps a message for each component, and passes it from step to step. "
    "A joint table or a goal is a factor over several steps or components, which no such message holds."
)
CHANGED = (
    "The components of a plate share one network for every step. "
    "An action gives one of them another, and a policy may differ from step to step."
)
MIXED = (
    "A message can stand for the earlier steps only under one operator. "
    "Here the sums of all steps must come before the maxima, or several best paths are wanted."
)
SUMS_FIRST = (
    "Sparse tables find the one best state of all the causes, such as every link of a mesh. "
    "They cannot sum some causes out before that, nor rank several states."
)
RAREST = (
    "A policy has to choose well even in situations that are far rarer than the worlds that are kept. "
    "So sparse tables serve only decisions that know nothing uncertain, with a query for each joint option."
)
ONE_RUN = (
    "The search gives the marginals of one run, and no joint table, maximum, draw or derivative. "
    "An action above a finding makes two copies of what the causes feed, which are no longer separate trees."
)
SEARCHED = ("`query`", "`batch`", "`ask`", "`cuts`")
REASONS = {
    ("Sparse tables", "`decide`, knowing more"): RAREST,
    **{("Sparse tables", verb): SUMS_FIRST for verb in ("`mpe` of targets", "`mpe --top`")},
    **{
        ("Plates", verb): TIED
        for verb in ("`query --joint`", "`ask`", "`why`", "`sensitivity`", "`voi`", "`cuts`")
    },
    **{("Plates", verb): CHANGED for verb in ("`--do`", "`importance`", *DECISIONS)},
    **{("Plates", verb): MIXED for verb in ("`mpe` of targets", "`mpe --top`")},
    **{("Search over causes", verb): ONE_RUN for verb in VERBS if verb not in SEARCHED},
}
"""Why a solver does not serve a verb. It serves all others."""


def serves(solver, verb):
    """Say whether the solver runs when it is forced on the verb."""
    kind, options = SOLVERS[solver]
    more = (DECISIONS | {"`cuts`": GATE}).get(verb, "")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        if solver == "Plates":
            at, kb = "@3", from_files(Path(folder), TEMPORAL % more, Hub="id a b c")
        else:
            units = " ".join(["id,hub", *(f"{k},a" for k in range(40 if solver == "Convolution" else 8))])
            at, kb = "", from_files(Path(folder), STATIC % more, Hub="id a", Unit=units)
            kb.observe("Unit[0].loud=true")
        kb.observe(f"Hub.alarm{at}=true")
        spies = [
            stack.enter_context(mock.patch.object(kind, name, autospec=True, side_effect=vars(kind)[name]))
            for name in RUNNING
            if name in vars(kind)
        ]
        VERBS[verb](kb, at, **options)
        return any(spy.called for spy in spies)


def table():
    """Return the generated part of the page."""
    lines = [f"| Verb | {' | '.join(SOLVERS)} |", "|---" * (1 + len(SOLVERS)) + "|"]
    notes = list(dict.fromkeys(REASONS.values()))
    for verb in VERBS:
        cells = [
            f"no ({notes.index(REASONS[solver, verb]) + 1})" if (solver, verb) in REASONS else "yes"
            for solver in SOLVERS
        ]
        lines.append(f"| {verb} | {' | '.join(cells)} |")
    lines += [
        "",
        "No such question is refused for that: it goes to the other solvers, with any steps unrolled.",
        "",
    ]
    return "\n".join([*lines, *(f"{number}. {note}" for number, note in enumerate(notes, 1)), ""])


def page():
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(START)
    return before + START + table() + END + rest.partition(END)[2]


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
