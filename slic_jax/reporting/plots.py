"""The plots of a run's report and of a human study's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from slic_jax.metrics import Bin
from slic_jax.reporting.confidence_plots import draw_reliability
from slic_jax.reporting.figures import image, styled

Points = Sequence[Mapping[str, float]]

#: The metrics that share each panel of a training's curves.
_PANELS = {
    "Training loss": ("loss",),
    "Training accuracy": ("accuracy", "pair_accuracy"),
    "Log-likelihood": ("chosen_log_prob", "rejected_log_prob"),
}
_MOST_POINTS = 200
#: A mean of fewer is drawn hollow, and without an interval that would mean little.
FEW = 5


@styled
def by_length(
    systems: Mapping[str, Mapping[str, Any]],
    buckets: Sequence[str],
    measure: str,
    scale: tuple[int, int],
) -> str:
    """Each system's mean in each bucket of relative length, above how its summaries are spread."""
    figure = Figure(figsize=(10, 4.6))
    means, shares = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    width, bars = 0.7 / len(systems), []
    for index, found in enumerate(systems.values()):
        colour, shift = f"C{index}", (index - (len(systems) - 1) / 2) * width
        places = [buckets.index(name) + shift for name in found]
        counts = np.array([one["n"] for one in found.values()])
        bars.append(shares.bar(places, 100 * counts / counts.sum(), 0.9 * width, color=colour))
        for place, one in zip(places, found.values(), strict=True):
            if one["n"] >= FEW:
                means.vlines(place, *one["mean_ci"], color=colour)
            face = colour if one["n"] >= FEW else "white"
            means.plot(place, one["mean"], "o", color=colour, markerfacecolor=face)
    margin = (scale[1] - scale[0]) / 25
    means.set(ylabel=measure, ylim=(scale[0] - margin, scale[1] + margin))
    shares.set(ylabel="Summaries %", xlabel="Words, relative to the reference")
    shares.set_xticks(range(len(buckets)), buckets)
    shares.set_xlim(-0.5, len(buckets) - 0.5)
    for axes in (means, shares):
        axes.grid(axis="x", visible=False)
        axes.set_axisbelow(True)
    figure.legend(bars, list(systems), loc="outside right upper")
    return image(figure)


@styled
def reliability(bins: Sequence[Mapping[str, Any]], lowest: float = 0.0) -> str:
    """Accuracy against confidence. A point's area is its share of the rows."""
    figure = Figure(figsize=(4.2, 3.6))
    axes = figure.subplots()
    axes.plot([lowest, 1], [lowest, 1], "--", color="grey", linewidth=1, label="calibrated")
    draw_reliability(axes, [Bin(**one) for one in bins], "C0")
    axes.set(xlabel="Confidence", ylabel="Accuracy", xlim=(lowest, 1.03), ylim=(0, 1.06))
    axes.legend(loc="lower right")
    return image(figure)


@styled
def curves(train: Points, validation: Points) -> str:
    """A panel for each group of training metrics, and one for each measure of validation."""
    panels = {
        title: (train, shown)
        for title, names in _PANELS.items()
        if (shown := [name for name in names if name in train[0]])
    }
    for name in list(validation[0])[1:]:
        panels[f"Validation {name.replace('_', ' ')}"] = validation, [name]
    figure = Figure(figsize=(2.3 * len(panels), 2))
    all_axes = figure.subplots(1, len(panels), sharex=True)
    for axes, (title, (points, names)) in zip(all_axes, panels.items(), strict=True):
        _draw_curves(axes, points, names, marker="o" if points is validation else "")
        axes.set(title=title, xlabel="Step")
    return image(figure)


def _draw_curves(axes: Axes, points: Points, names: Sequence[str], marker: str) -> None:
    """A long curve is drawn by the means of its stretches."""

    def smoothed(key: str) -> list[float]:
        parts = np.array_split(_column(points, key), min(len(points), _MOST_POINTS))
        return [part.mean() for part in parts]

    for name in names:
        label = name.partition("_")[0]
        axes.plot(smoothed("step"), smoothed(name), marker=marker, linewidth=1.2, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    if len(names) > 1:
        axes.legend()


def _column(points: Points, key: str) -> np.ndarray:
    return np.array([point.get(key, np.nan) for point in points])
