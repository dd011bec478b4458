"""From independent runs, and from propagation, to one estimate with a margin.

estimate = propagated + t · (sampled - propagated), and margin = spread + (1 - t) · |sampled - propagated|.
"""

import numpy as np

from prmkb.base.arrays import Bools, Floats, Ints, float_totals
from prmkb.graph.factors import Factors, Views, finite, log_sum
from prmkb.inference.problem import widest_margin

MIN_RUNS = 4.0
"""The weights of the runs are evened out until so many count, for else their spread would say nothing."""
STEADY, AGREED = 6.0, 0.1
"""Within the first of these in ln Z, runs correct propagation; within the second, its estimate of Z too."""
MISSED_PER_NAT, UNCONFIRMED = 0.15, 0.04
"""See `missed`. Both were set on models with known answers."""
CONTRADICTED = 0.25
MAX_RARE = 8
"""With at most so many outputs, as many rare states get an estimate of their own."""
UNSEEN = 3.0
"""What n independent draws never met has, 95 times in 100, a probability under this over n."""


def believed(log_z: Floats, annealed: Bools, draws: Floats) -> Floats:
    """Return log_z[run, component], with -inf where all runs of one kind found clearly less Z than the
    others.

    The kinds are guided and `annealed`. Runs of a kind tend to miss the same mode, and so to lack its weight.
    Where the guided runs agree, annealed ones with few `draws` would only add noise. They are dropped too,
    unless they found clearly more.
    """
    kept, guided = log_z.copy(), log_z[~annealed].clip(min=-1e12)
    if len(guided) >= MIN_RUNS and annealed.any():
        agree = (np.ptp(guided, axis=0) < 2 * AGREED) & (guided.min(axis=0) > -1e12)
        found_more = log_sum(log_z[annealed]) - np.log(annealed.sum()) > guided.max(axis=0) + 1
        are_few = draws[annealed].sum(axis=0) < np.minimum(
            UNSEEN / UNCONFIRMED, draws[~annealed].mean(axis=0)
        )
        kept[np.ix_(annealed, agree & are_few & ~found_more)] = -np.inf
    for kind in (annealed, ~annealed):
        others = kept[~kind].clip(min=-1e12)
        if len(others) >= MIN_RUNS and kind.any():
            least = others.mean(axis=0) - 2.5 * others.std(axis=0, ddof=1) / np.sqrt(len(others))
            least = np.maximum(least, others.min(axis=0) - 1)
            kept[np.ix_(kind, log_z[kind].max(axis=0) < least)] = -np.inf
    return kept


def missed(log_z: Floats, annealed: Bools) -> Floats:
    """Return for each component the share of Z that all the `believed` runs may have missed, if it has zeros.

    Zeros keep a run within the explanations that it met first. So runs that disagree on Z have each met only
    some, and there may be others still. Runs of one kind can also agree on what they miss.
    """
    is_believed = log_z > -np.inf
    is_confirmed = is_believed[annealed].any(axis=0) & is_believed[~annealed].any(axis=0)
    return (MISSED_PER_NAT * mean_log_z(log_z)[1] + np.where(is_confirmed, 0.0, UNCONFIRMED)).clip(max=1)


def by_witnesses(estimate: Floats, sampled: Floats, draws: Floats, component: Ints) -> Floats:
    """Return the least margins that some runs allow which took no part in the estimate.

    In a network of gates, guided runs often all follow one explanation, and agree. Only annealed runs can
    show that there is another, however noisy they are. So a margin must reach their mean, and cover what so
    few `draws` may not have met. If that passes CONTRADICTED anywhere in a `component`, nothing is known
    there.
    """
    unseen = (UNSEEN / np.maximum(draws.sum(axis=0), UNSEEN)) * widest_margin(estimate)
    least = np.maximum(np.abs(sampled.mean(axis=0) - estimate), unseen)
    return np.where(np.isin(component, component[least > CONTRADICTED]), widest_margin(estimate), least)


def shares(log_z: Floats) -> Floats:
    """Return weights[run, component] in proportion to each run's estimate of Z, which sum to one over runs.

    Where fewer than about MIN_RUNS runs would count, the estimates are raised to a power below one.
    """
    below, living = log_z - finite(log_z.max(axis=0)), log_z > -np.inf
    for _ in range(40):
        weights = np.exp(below)
        weights /= np.maximum(weights.sum(axis=0), 1.0)
        uneven = np.square(weights).sum(axis=0) * np.minimum(MIN_RUNS, 0.9 * living.sum(axis=0)) > 1
        if not uneven.any():
            break
        below = below * np.where(uneven, 0.7, 1.0)
    return weights


def mean_and_spread(estimates: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the weighted mean of each column, its standard error, and its 95% half-width."""
    mean = (weights * estimates).sum(axis=0)
    concentration = np.square(weights).sum(axis=0)
    enough = (concentration > 0) & (concentration < 0.7)
    freedom = np.where(enough, 1 / np.maximum(concentration, 1e-9) - 1, 1.0)
    error = np.sqrt((weights * np.square(estimates - mean)).sum(axis=0) / freedom)
    quantile = 1.96 + 2.4 / freedom + 4 / freedom**2 + 4.4 / freedom**4  # of Student's t, within a twentieth
    return mean, np.where(enough, error, 1e9), np.where(enough, error * quantile, 1e9)


def blended(
    propagated: Floats,
    sampled: Floats,
    weights: Floats,
    annealed: Bools,
    steady: Bools,
    draws: Floats,
    output: Ints,
    component: Ints,
) -> tuple[Floats, Floats]:
    """Return the estimate and the margin of each cell, given its `output` and its `component`.

    Propagation has a bias, and sampling has noise. The estimate is propagated + t · (sampled - propagated),
    with t = bias² / (bias² + noise²). A component's bias² is the mean squared gap between the two, less twice
    the noise². Unless its runs are `steady`, they have not mixed: then t = 0, and they only widen the margin.
    """
    mean, error, spread = mean_and_spread(sampled, weights)
    floor = UNSEEN / np.maximum(draws, 1e-9)
    error = np.maximum(error, np.minimum(floor, 1.0) / UNSEEN)
    gap, cells = mean - propagated, np.bincount(component)
    bias = (float_totals(component, gap**2 - 2 * error**2, len(cells)) / np.maximum(cells, 1)).clip(min=0)
    noise = float_totals(output, error**2, 0) / np.maximum(np.bincount(output), 1)
    bias *= steady[: len(bias)]
    trust = bias[component] / (bias[component] + noise[output] + 1e-300)
    estimate = propagated + trust * gap
    margin = np.maximum(
        spread + (1 - trust) * np.abs(gap), np.where(mean < floor, floor + np.abs(gap), floor)
    )
    for kind in (annealed, ~annealed):  # where the kinds disagree, either may be right
        share = weights[kind].sum(axis=0)
        own, own_error, _ = mean_and_spread(sampled[kind], weights[kind] / np.maximum(share, 1e-300))
        reach = np.abs(own - estimate) + np.where(own_error < 1, 3 * own_error, 0)
        margin = np.maximum(margin, np.where(share > 0.15, reach, 0))
    return estimate, np.minimum(margin, widest_margin(estimate))


def ratio(log_above: Floats, log_below: Floats) -> tuple[float, float]:
    """Return a probability as the ratio of two sums, each estimated by some runs, and its margin."""
    logs, relative = [], []
    for log_z in (log_above, log_below):
        log_z = np.sort(log_z)[-max(int((log_z > log_z.max() - 5).sum()), int(MIN_RUNS)) :]
        logs.append(float(log_sum(log_z[:, None])[0]) - np.log(len(log_z)))
        even = np.full((len(log_z), 1), 1 / len(log_z))
        relative.append(
            float(mean_and_spread(np.exp(log_z - finite(np.array(logs[-1])))[:, None], even)[2][0])
        )
    estimate = float(np.exp(min(logs[0] - logs[1], 0.0)))
    width = float(np.linalg.norm(relative))
    # Where one run outweighs the others, the mean of such runs tends to be too low.
    return estimate, estimate * float(np.expm1(2 * width)) if estimate else 1.0


def finding(outputs: Views, output: Ints, cell: int) -> Factors:
    """Return a factor that is 1 at the joint state of one cell of the outputs, and 0 elsewhere.

    `output` gives the output of each cell.
    """
    table = Views.dense(outputs.sizes, outputs.scopes.take(output[cell : cell + 1]))
    return table.holding((table.cells() == cell - output.searchsorted(output[cell])).astype(float))


def refine(estimate: Floats, margin: Floats, output: Ints, cell: int, prob: float, width: float) -> None:
    """Take a second estimate of a rare cell, `prob` ± `width`, if it is narrower and agrees with the first.

    The likeliest state of the output takes the difference, so that the sum stays one. If the two disagree,
    either may be wrong, and the margins of the whole output grow to cover both.
    """
    ours, gap = output == output[cell], abs(prob - estimate[cell])
    likeliest = np.where(ours, estimate, -1).argmax()
    if gap > margin[cell] + width:
        margin[ours] = np.maximum(margin[ours], min(gap + width, 1.0))
    elif width < margin[cell] and 0 < prob < estimate[cell] + estimate[likeliest] and likeliest != cell:
        estimate[likeliest] += estimate[cell] - prob
        margin[likeliest] += gap
        estimate[cell], margin[cell] = prob, width


def mean_log_z(log_z: Floats) -> tuple[Floats, Floats]:
    """Return for each component ln of the mean Z of the better runs, and how far apart those are."""
    better = np.sort(log_z, axis=0)[-int(MIN_RUNS) - 1 :]
    apart = better[-1].clip(min=-1e12) - better[1].clip(min=-1e15)
    kept = np.where(log_z > finite(better[0]) - 1, log_z, -np.inf)
    return log_sum(kept) - np.log(np.maximum((kept > -np.inf).sum(axis=0), 1)), apart


def consistent(margin: Floats, output: Ints) -> Floats:
    """Cap each margin at the sum of the others of its output, since the cells sum to one."""
    others = float_totals(output, margin, 0)[output] - margin
    return np.minimum(margin, np.maximum(others, margin * 1e-15))
