"""How well a target is predicted: calibration, and the ROC curve."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from prmkb.learning.scoring import Predictions
from prmkb.results.learned import Evaluated
from prmkb.results.picture import Picture
from prmkb.results.style import LINE, STATE_COLOURS, clipped, counted


def draw(target: str, labels: Sequence[str], predictions: Predictions, scores: Evaluated) -> Picture:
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
