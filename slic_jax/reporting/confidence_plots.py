"""The plots of the confidence studies."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slic_jax.metrics import Bin
from slic_jax.reporting.figures import image, styled
from slic_jax.reporting.tables import Estimate, show

_UNIT = (-0.04, 1.04)
_PANELS_IN_A_ROW = 5


class Curves(NamedTuple):
    """Reliability bins; and as the threshold falls, the rows answered and how many are right."""

    bins: Sequence[Bin]
    answered: np.ndarray
    right: np.ndarray


@styled
def curves(named: Mapping[str, Curves]) -> str:
    """Reliability, ROC and risk-coverage, side by side."""
    figure = Figure(figsize=(11.5, 3.6))
    reliability, roc, risk = figure.subplots(1, 3)
    lines = []
    for index, (bins, answered, right) in enumerate(named.values()):
        colour, wrong = f"C{index}", answered - right
        lines.append(draw_reliability(reliability, bins, colour))
        if right[-1] and wrong[-1]:
            roc.plot([0, *wrong / wrong[-1]], [0, *right / right[-1]], color=colour)
        risk.plot(
            [0, *answered / answered[-1]], (wrong / answered)[[0, *range(len(wrong))]], colour
        )
    _diagonal(reliability)
    _diagonal(roc)
    reliability.set(xlabel="Confidence", ylabel="Accuracy")
    roc.set(xlabel="False positive rate", ylabel="True positive rate")
    risk.set(xlabel="Coverage", ylabel="Risk", xlim=_UNIT, ylim=(0, None))
    if len(named) > 1:
        figure.legend(lines, list(map(_label, named)), loc="outside right upper")
    return image(figure)


@styled
def reliabilities(named: Mapping[str, Mapping[str, Sequence[Bin]]]) -> str:
    """A reliability diagram for each name, with a line for each of the same sets of rows."""
    columns = min(len(named), _PANELS_IN_A_ROW)
    rows = math.ceil(len(named) / columns)
    figure = Figure(figsize=(2.2 * columns + 0.3, 2.3 * rows + 0.3))
    lines = {}
    for place, (name, sets) in enumerate(named.items(), start=1):
        axes = figure.add_subplot(rows, columns, place, title=_label(name))
        for index, (label, bins) in enumerate(sets.items()):
            if bins:
                lines[label] = draw_reliability(axes, bins, f"C{index}")
        _diagonal(axes)
    if len(lines) > 1:
        figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines))
    figure.supxlabel("Confidence", fontsize="medium")
    figure.supylabel("Accuracy", fontsize="medium")
    return image(figure)


@styled
def ranked(rows: Sequence[tuple[str, str, Estimate]], measure: str) -> str:
    """Each row's name, kind and figure, from the top down, with a colour for each kind."""
    figure = Figure(figsize=(9, 1 + 0.17 * len(rows)))
    axes = figure.subplots()
    kinds = sorted({kind for _, kind, _ in rows})
    marks = {}
    for place, (_, kind, one) in enumerate(rows):
        colour = f"C{kinds.index(kind)}"
        axes.hlines(place, one.low, one.high, color=colour, linewidth=1)
        (marks[kind],) = axes.plot(one.value, place, "o", color=colour, markersize=4)
    axes.axvline(0, color="grey", linestyle="--", linewidth=1)
    axes.set_yticks(range(len(rows)), [_label(name, 55) for name, _, _ in rows], fontsize="small")
    axes.set(xlabel=measure, ylim=(len(rows), -1))
    figure.legend([marks[kind] for kind in kinds], kinds, loc="outside right upper")
    return image(figure)


@styled
def sweep(points: Mapping[float, Estimate], across: str, measure: str) -> str:
    """A figure with its interval at each value of a setting."""
    figure = Figure(figsize=(5.5, 3))
    axes = figure.subplots()
    values, lows, highs, _ = zip(*points.values(), strict=True)
    axes.fill_between(list(points), lows, highs, alpha=0.2, linewidth=0)
    axes.plot(list(points), values, "o-")
    axes.set(xlabel=across, ylabel=measure, xticks=list(points), ylim=(0, None))
    return image(figure)


def draw_reliability(axes: Axes, bins: Sequence[Bin], colour: str) -> Artist:
    """Accuracy against confidence. A point's area is its share of the rows."""
    counts, confidence, accuracy = np.array(bins).T
    axes.scatter(confidence, accuracy, 8 + 300 * counts / counts.sum(), colour, zorder=3)
    return axes.plot(confidence, accuracy, color=colour, linewidth=1)[0]


def _diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    axes.set(xlim=_UNIT, ylim=_UNIT)


def _label(name: str, most: int = 30) -> str:
    text = show(name)
    return text if len(text) <= most else f"{text[: most - 1]}…"
