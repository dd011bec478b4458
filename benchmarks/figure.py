"""The two plots of Figure 12 in Torti, Gonzales and Wuillemin's paper on pattern mining, redrawn."""

from pathlib import Path

from benchmarks.harness import Cost

Curves = dict[int, dict[str, Cost]]  # instances or classes -> method -> cost
MARKERS = {"ve": "s", "sve": "^", "pd": "o", "auto": "x"}


def draw_figure(by_instances: Curves, by_classes: Curves, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = [("(a) 5 classes", "instances", by_instances), ("(b) 500 instances", "classes", by_classes)]
    for axes, (title, varied, curves) in zip(figure.subplots(1, 2), panels, strict=True):
        for method, marker in MARKERS.items():
            milliseconds = [1000 * costs[method].seconds for costs in curves.values()]
            axes.plot(list(curves), milliseconds, marker=marker, label=method)
        axes.set(title=title, xlabel=varied, ylabel="all marginals (ms)", ylim=(0, None))
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=150)
