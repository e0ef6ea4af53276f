"""`slic calibration`: every metric, recalibration and threshold of some predictions, by group."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from slic_jax.confidence import metrics, recalibration
from slic_jax.confidence.findings import Findings
from slic_jax.confidence.recalibration import FOLDS, Isotonic, Platt, Temperature
from slic_jax.errors import require
from slic_jax.metrics import reliability
from slic_jax.reporting import confidence_plots
from slic_jax.reporting.figures import Plot
from slic_jax.reporting.tables import Cell, Estimate, Table, fixed

MAX_GROUPS = 1000
#: With fewer rows, a fold would hold one.
LEAST_TO_FIT = 2 * FOLDS

_METRICS = {
    "accuracy": "Accuracy",
    "ece": "ECE",
    "mad": "MAD",
    "brier": "Brier",
    "auroc": "AUROC",
    "selective_auc": "Selective AUC",
    "tpr": "TPR",
    "fpr": "FPR",
}
_RECALIBRATIONS: dict[str, Any] = {"temperature": Temperature, "platt": Platt, "isotonic": Isotonic}
_MOST_PLOTTED, _CURVE_POINTS = 10, 400
_ALL = "all rows"

Measures = dict[str, Any]


def assess(
    confidence: ArrayLike,
    correct: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    bins: int = 10,
    threshold: float = 0.5,
    target_accuracy: float = 0.9,
    title: str = "Calibration",
) -> Findings:
    """Measures all the rows, and those of each group.

    Args:
        confidence: From 0 to 1.
        correct: Whether each answer was right.
        groups: Each row's group.
        bins: Those of the ECE.
        threshold: The confidence at which the TPR and FPR are taken.
        target_accuracy: What selective answering aims at.
        title: That of the report.
    """
    for name, value in (("threshold", threshold), ("target_accuracy", target_accuracy)):
        require(0 < value <= 1, f"{name} is {value}: it should be above 0, up to 1.")
    stated, right = metrics.checked(confidence, correct)
    parts = {name: (stated[at], right[at]) for name, at in _members(groups, len(stated)).items()}

    def measure(stated: np.ndarray, right: np.ndarray) -> Measures:
        return measured(stated, right, bins, threshold) | _fitted(
            stated, right, bins, target_accuracy
        )

    whole = measure(stated, right)
    by_group = {name: measure(*part) for name, part in parts.items()}
    settings = {"bins": bins, "threshold": threshold, "target_accuracy": target_accuracy}
    rows = [*by_group.items(), (_ALL, whole)]
    tables = {
        "metrics": _metrics_table(rows, bins, threshold),
        "recalibration": _recalibration_table(rows),
        "selective": _selective_table(rows, target_accuracy),
    }

    def draw() -> list[Plot]:
        largest = sorted(parts, key=lambda name: -len(parts[name][0]))[:_MOST_PLOTTED]
        shown = {name: parts[name] for name in parts if name in largest} or {_ALL: (stated, right)}
        note = "A point's area is its bin's share of the rows. Risk is the share of wrong answers."
        if len(largest) < len(parts):
            note += f" These are the {len(largest)} largest groups."
        curves = {name: _curves(*part, bins) for name, part in shown.items()}
        return [Plot("Reliability, ROC and risk", confidence_plots.curves(curves), note)]

    results = whole | {"settings": settings} | ({"groups": by_group} if parts else {})
    return Findings("calibration", title, results, tables, draw)


def measured(
    stated: np.ndarray, right: np.ndarray, bins: int = 10, threshold: float = 0.5
) -> Measures:
    """Each metric with its interval under `<name>_ci`. An undefined one is None, with a note."""
    found: Measures = {"n": len(stated), "mean_confidence": float(stated.mean(dtype=float))}
    notes = []
    for name, (value, *ends) in metrics.intervals(stated, right, bins, threshold).items():
        if math.isnan(value):
            found |= {name: None, f"{name}_ci": None}
            notes.append(f"{_METRICS[name]} is undefined: {metrics.ONE_CLASS}.")
        else:
            found |= {name: value, f"{name}_ci": ends}
    bins_found = [one._asdict() for one in reliability(stated, right, bins)]
    return found | {"reliability": bins_found, "notes": notes}


def _members(groups: ArrayLike | None, rows: int) -> dict[str, np.ndarray]:
    if groups is None:
        return {}
    codes, names = pd.Series(groups).factorize(sort=True, use_na_sentinel=False)
    require(len(codes) == rows, f"There are {rows} rows, but {len(codes)} names of groups.")
    require(len(names) <= MAX_GROUPS, f"{len(names)} groups are past the limit of {MAX_GROUPS}.")
    places = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(map(str, names), places, strict=True))


def _fitted(stated: np.ndarray, right: np.ndarray, bins: int, target: float) -> Measures:
    """What is fitted to all the rows, with how such a fit does on rows that it has not seen."""
    if len(stated) < LEAST_TO_FIT:
        return {"recalibrated": None, "selective": None}
    folds = recalibration.draw_folds(stated, right)
    recalibrated = {}
    for name, kind in _RECALIBRATIONS.items():
        cells = metrics.tally(recalibration.held_out(kind.fit, stated, right, folds), right)
        recalibrated[name] = {
            "ece": float(cells.ece(bins)),
            "brier": float(cells.brier()),
            "parameters": dataclasses.asdict(kind.fit(stated, right)),
        }

    def abstention(stated: np.ndarray, right: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        least = recalibration.threshold_for(stated, right, target)
        return lambda others: others >= least

    answered = recalibration.held_out(abstention, stated, right, folds) > 0
    least = recalibration.threshold_for(stated, right, target)
    selective = {
        "threshold": least if math.isfinite(least) else None,
        "coverage": float(answered.mean()),
        "accuracy": float(right[answered].mean()) if answered.any() else None,
    }
    return {"recalibrated": recalibrated, "selective": selective}


def _curves(stated: np.ndarray, right: np.ndarray, bins: int) -> confidence_plots.Curves:
    _, answered, hits = metrics.tally(stated, right).coarse(_CURVE_POINTS).answered()
    return confidence_plots.Curves(reliability(stated, right, bins), answered, hits)


def _metrics_table(rows: list[tuple[str, Measures]], bins: int, threshold: float) -> Table:
    notes = [
        f"The ECE has {bins} equal bins, and the MAD 20 quantile bins. The TPR and FPR are at a "
        f"confidence of {threshold:g} or more. Intervals are 95%, by bootstrap.",
        *dict.fromkeys(note for _, one in rows for note in one["notes"]),
    ]
    cells: list[list[Cell]] = [
        [name, one["n"], fixed(one["mean_confidence"])]
        + [Estimate.of(one, key, digits=3) for key in _METRICS]
        for name, one in rows
    ]
    return Table("Metrics", ["Rows", "n", "Confidence", *_METRICS.values()], cells, notes)


def _recalibration_table(rows: list[tuple[str, Measures]]) -> Table:
    def scores(one: Mapping[str, Any]) -> list[Cell]:
        after = (one["recalibrated"] or {}).values()
        found = [fixed(each[key]) for each in (one, *after) for key in ("ece", "brier")]
        return [*found, *[None] * (8 - len(found))]

    methods = ("As stated", *map(str.capitalize, _RECALIBRATIONS))
    return Table(
        "Recalibration, on held-out rows",
        ["Rows", *(f"{method}: {score}" for method in methods for score in ("ECE", "Brier"))],
        [[name, *scores(one)] for name, one in rows],
        [f"Each of {FOLDS} folds is scored by a fit to the rest, given {LEAST_TO_FIT} rows."],
    )


def _selective_table(rows: list[tuple[str, Measures]], target: float) -> Table:
    keys = ("threshold", "coverage", "accuracy")
    return Table(
        f"Answering only when confident, for an accuracy of {target:g}",
        ["Rows", "Threshold", "Held-out coverage", "Held-out accuracy"],
        [[name, *(fixed((one["selective"] or {}).get(key)) for key in keys)] for name, one in rows],
        [
            "The threshold is the lowest that reaches the target on all the rows, if any does. "
            "Coverage and accuracy are those of each fold under the threshold of the rest."
        ],
    )
