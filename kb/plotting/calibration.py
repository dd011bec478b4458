"""How well a target is predicted: calibration and the ROC curve, or for a number truth against prediction."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from prmkb.learning.scoring import Predictions
from prmkb.results.learned import Evaluated, EvaluatedNumber
from prmkb.results.picture import Picture
from prmkb.results.style import LINE, STATE_COLOURS, clipped, counted
from prmkb.tasks.evaluate import Evaluation

MAX_DOTS = 5000


def draw(target: str, found: Evaluation) -> Picture:
    if isinstance(found.predictions, Predictions):
        assert isinstance(found.scores, Evaluated)
        return _draw_states(target, found.labels, found.predictions, found.scores)
    assert isinstance(found.scores, EvaluatedNumber)
    figure, misses = Figure((5.2, 4.6), layout="constrained"), found.predictions
    axes, step = figure.subplots(), len(misses.truth) // MAX_DOTS + 1
    axes.axline((misses.truth[0], misses.truth[0]), slope=1, color=LINE, zorder=0)
    axes.scatter(misses.means[::step], misses.truth[::step], s=8, color=STATE_COLOURS[0], alpha=0.4, lw=0)
    title = f"{clipped(target, 30)}: RMSE {found.scores.rmse:.4g}, {counted(found.scores.cases, 'case')}"
    axes.set(title=title, xlabel="predicted mean", ylabel="true number")
    return Picture(figure, found.scores.exact, found.scores.converged)


def _draw_states(target: str, labels: Sequence[str], predictions: Predictions, scores: Evaluated) -> Picture:
    """Return both charts, with a curve for each state, or for the commonest of many states."""
    figure = Figure((8.4, 4.3), layout="constrained")
    calibration, roc = figure.subplots(1, 2)
    judged = predictions.judged or [int(predictions.truth[0])]
    commonest = sorted(judged, key=lambda state: -predictions.weights[predictions.truth == state].sum())
    for state, colour in zip(sorted(commonest[: len(STATE_COLOURS)]), STATE_COLOURS, strict=False):
        calibration.plot(
            *predictions.calibration(state),
            "o-",
            color=colour,
            markersize=4,
            label=clipped(labels[state], 24),
        )
        if predictions.judged:
            roc.plot(*predictions.roc(state), color=colour)
    area = "" if scores.auc is None else f", AUC {scores.auc:.3f}"
    calibration.set(title="Calibration", xlabel="predicted probability", ylabel="share that was true")
    roc.set(title=f"ROC{area}", xlabel="false positive rate", ylabel="true positive rate")
    for axes in (calibration, roc):
        axes.plot([0, 1], [0, 1], "--", color=LINE, linewidth=1, zorder=0)
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.spines[["top", "right"]].set_visible(False)
    curves = calibration.lines[:-1]  # the last line is the diagonal
    calibration.legend(curves, [curve.get_label() for curve in curves], frameon=False)
    caveat = "" if scores.exact else "; approximate, not exact"
    lines = [
        f"{clipped(target)}: {counted(scores.cases, 'hidden finding')}{caveat}",
        f"Learned from {clipped(scores.learned_from, 70)}",
    ]
    unseen = scores.unseen_groups
    if unseen and unseen.auc is not None:
        lines.append(
            f"On values of {clipped(unseen.group)} that it has not seen, the AUC is {unseen.auc:.3f}"
        )
    figure.suptitle("\n".join(lines), fontsize="medium")
    return Picture(figure, scores.exact)
