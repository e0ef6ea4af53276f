"""The plots of the study of verbalized probability."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from slic_jax.reporting.figures import image, styled


@styled
def strips(panels: Mapping[str, Mapping[str, Sequence[float]]], measure: str) -> str:
    """A panel for each name, with a line of points from 0 to 1 for each of its rows."""
    figure = Figure(figsize=(3.8 * len(panels), 2.8))
    for index, (title, rows) in enumerate(panels.items()):
        axes = figure.add_subplot(1, len(panels), index + 1, title=title, xlabel=measure)
        for place, values in enumerate(rows.values()):
            axes.plot(values, [place] * len(values), "o", color=f"C{index}", alpha=0.5)
        axes.set_yticks(range(len(rows)), list(rows))
        axes.set(xlim=(-0.04, 1.04), ylim=(len(rows) - 0.5, -0.5))
    return image(figure)


@styled
def lines(
    panels: Mapping[str, Mapping[str, Mapping[int, float]]], across: str, measure: str
) -> str:
    """A panel for each name. All have lines of the same names."""
    figure = Figure(figsize=(3.2 * len(panels) + 1.8, 2.8))
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, named) in zip(all_axes, panels.items(), strict=True):
        for name, points in named.items():
            axes.plot(list(points), list(points.values()), "o-", markersize=3, label=name)
        axes.set(title=title, xlabel=across)
    all_axes[0].set(ylabel=measure, ylim=(0, None))
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside right upper")
    return image(figure)


@styled
def scatters(panels: Mapping[str, Mapping[str, Sequence[tuple[float, float]]]]) -> str:
    """A panel for each name, all on one scale, with a colour for each kind of point."""
    figure = Figure(figsize=(3.2 * len(panels) + 1, 3))
    all_axes = figure.subplots(1, len(panels), sharex=True, sharey=True)
    for axes, (title, kinds) in zip(all_axes, panels.items(), strict=True):
        for kind, points in kinds.items():
            axes.plot(*np.reshape(points, (-1, 2)).T, ".", markersize=4, alpha=0.6, label=kind)
        axes.set(title=title, xticks=[], yticks=[])
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside right upper")
    return image(figure)


@styled
def matrix(names: Sequence[str], correlations: Sequence[Sequence[float | None]]) -> str:
    """Each pair's correlation, as a colour and as a number."""
    values = np.array(correlations, float)
    figure = Figure(figsize=(2.2 + 0.5 * len(names), 1.4 + 0.36 * len(names)))
    axes = figure.subplots()
    axes.pcolormesh(values, vmin=-1, vmax=1, cmap="RdBu")
    for (row, column), value in np.ndenumerate(values):
        text, colour = "" if np.isnan(value) else f"{value:z.2f}", "w" if abs(value) > 0.6 else "k"
        axes.text(column + 0.5, row + 0.5, text, color=colour, ha="center", va="center", size=8)
    middles = np.arange(len(names)) + 0.5
    axes.set_xticks(middles, names, rotation=35, ha="right")
    axes.set_yticks(middles, names)
    axes.invert_yaxis()
    axes.grid(visible=False)
    return image(figure)
