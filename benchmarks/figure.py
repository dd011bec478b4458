"""The plots of Figure 12 in Torti, Gonzales and Wuillemin's paper on pattern mining, redrawn."""

from pathlib import Path

from benchmarks.harness import Cost

Curves = dict[int, dict[str, Cost]]  # instances or classes -> method -> cost
MARKERS = {"ve": "s", "sve": "^", "pd": "o", "pd after mine": "x"}


def draw_figure(panels: dict[tuple[str, str], Curves], path: Path) -> None:
    """Each panel has a title, and the name of what varies."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3 * len(panels), 3.2), layout="constrained")
    for axes, ((title, varied), curves) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for method, marker in MARKERS.items():
            milliseconds = [1000 * costs[method].seconds for costs in curves.values()]
            axes.plot(list(curves), milliseconds, marker=marker, label=method)
        axes.set(title=title, xlabel=varied, ylabel="all marginals (ms)", xscale="log", yscale="log")
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=150)
