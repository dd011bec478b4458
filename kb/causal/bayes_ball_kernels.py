"""What each decision needs, by Shachter's Bayes-ball (1998), as a compiled loop.

The ball starts at the utilities below a decision, with the decision and its parents taken as observed. A
parent that it never visits makes no difference to the best choice (Lauritzen and Nilsson, 2001). The best
choice *relies on* the policy of each other decision whose table the ball finds to matter (Koller and Milch,
2003).
"""

import numpy as np
from cython.cimports.buffers import BoolView, Int, IntView

from prmkb.base.array_types import Bools, Ints


def needless_arcs(
    decisions: IntView,
    parent_bounds: IntView,
    parents: IntView,
    child_bounds: IntView,
    children: IntView,
    is_decision: BoolView,
    is_utility: BoolView,
    is_observed: BoolView,
    has_finding: BoolView,
    above_finding: BoolView,
) -> tuple[Bools, Ints]:
    """Mark the arcs into `decisions` that are not needed. Also return pairs: a decision, one it relies on.

    The parents of variable v are `parents[parent_bounds[v] : parent_bounds[v + 1]]`, and so for its children.
    `has_finding` includes soft findings and factors, and `above_finding` also their ancestors. For each
    decision, the first loop marks its ancestors, the second finds the utilities below it, and the third
    passes the ball.
    """
    count: Int = len(is_decision)
    needless: BoolView = np.zeros(len(parents), bool)
    # Each of these holds the decision for which a variable was last marked.
    below: IntView = np.full(count, -1)
    above: IntView = np.full(count, -1)
    known: IntView = np.full(count, -1)
    visited: IntView = np.full(count, -1)
    sent_up: IntView = np.full(count, -1)
    sent_down: IntView = np.full(count, -1)
    stack: IntView = np.empty(count + 1, np.int64)
    balls: IntView = np.empty(2 * len(parents) + count + 1, np.int64)
    pairs = []
    for k in range(len(decisions)):
        decision: Int = decisions[k]
        top: Int = 1
        stack[0], known[decision] = decision, decision
        for arc in range(parent_bounds[decision], parent_bounds[decision + 1]):
            known[parents[arc]] = decision
        while top:
            top -= 1
            node: Int = stack[top]
            for arc in range(parent_bounds[node], parent_bounds[node + 1]):
                if above[parents[arc]] != decision and not above_finding[parents[arc]]:
                    above[parents[arc]], stack[top], top = decision, parents[arc], top + 1
        pending: Int = 0
        stack[0], top = decision, 1
        while top:
            top -= 1
            node = stack[top]
            if is_utility[node]:
                balls[pending], pending = 2 * node, pending + 1
            for arc in range(child_bounds[node], child_bounds[node + 1]):
                if below[children[arc]] != decision:
                    below[children[arc]], stack[top], top = decision, children[arc], top + 1
        while pending:  # a ball is twice its variable, plus one if it comes from a parent
            pending -= 1
            node, falls = balls[pending] >> 1, balls[pending] & 1
            visited[node] = decision
            blocks: Int = is_observed[node] or known[node] == decision
            rises: Int = (blocks or has_finding[node]) if falls else not blocks
            if rises and sent_up[node] != decision:
                sent_up[node] = decision
                if is_decision[node] and node != decision:
                    pairs += [decision, node]
                for arc in range(parent_bounds[node], parent_bounds[node + 1]):
                    balls[pending], pending = 2 * parents[arc], pending + 1
            if not blocks and sent_down[node] != decision:
                sent_down[node] = decision
                for arc in range(child_bounds[node], child_bounds[node + 1]):
                    if above_finding[children[arc]] or above[children[arc]] == decision:
                        balls[pending], pending = 2 * children[arc] + 1, pending + 1
        for arc in range(parent_bounds[decision], parent_bounds[decision + 1]):
            needless[arc] = visited[parents[arc]] != decision
    return np.asarray(needless), np.array(pairs, np.int64).reshape(-1, 2)
