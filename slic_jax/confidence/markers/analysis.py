"""Accuracy by template and by feature.

All prefixes answer the same questions, so intervals resample questions, and differences are paired.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from slic_jax.confidence.markers.prefixes import FRAMES, PERCENTS, Prefix
from slic_jax.files import Row
from slic_jax.metrics import bootstrap_interval

_MEASURES = {
    "accuracy": "correct",
    "probability_on_gold": "probability_on_gold",
    "entropy": "entropy",
}
_POLES = ("strengthener", "weakener")

Measures = dict[str, Any]


def of_templates(prefixes: Sequence[Prefix], rows: Sequence[Row]) -> Measures:
    """From a row for each question and prefix, of which the first is the standard prompt's."""
    grids = {
        name: np.array([row[key] for row in rows], float).reshape(-1, len(prefixes))
        for name, key in _MEASURES.items()
        if key in rows[0]
    }
    right = grids["accuracy"]
    templates = [
        {"prefix": prefix.text, "features": sorted(prefix.features)}
        | _estimate("accuracy", right[:, at])
        | _estimate("gain", right[:, at] - right[:, 0])
        | {name: _mean(grid[:, at]) for name, grid in grids.items() if name != "accuracy"}
        for at, prefix in enumerate(prefixes)
    ]
    contrasts = [
        {"these": these, "those": those, "prefixes": [int(side.sum()) for side in sides]}
        | {name: _contrast(grid, *sides) for name, grid in grids.items()}
        for (these, those), sides in _sides(prefixes).items()
        if all(side.any() for side in sides)
    ]
    given = max(row.get("top_tokens", 0) for row in rows)
    return {"templates": templates, "contrasts": contrasts, "top_tokens": given}


def of_certainty(rows: Sequence[Row]) -> list[Measures]:
    """From a row for each question, percent and frame."""
    right = np.reshape([row["correct"] for row in rows], (-1, len(PERCENTS), len(FRAMES))).mean(-1)
    return [
        {"percent": percent}
        | _estimate("accuracy", right[:, at])
        | _estimate("gain", right[:, at] - right[:, -1])
        for at, percent in enumerate(PERCENTS)
    ]


def of_suffix(rows: Sequence[Row], due: np.ndarray) -> Measures:
    """Whether the suffix came where the rule behind the examples made it `due`."""
    emitted, right = (np.array([row[key] for row in rows]) for key in ("emitted", "correct"))
    f1 = float(f1_score(due, emitted, average="macro")) if 0 < due.mean() < 1 else None
    return (
        {"n": len(rows), "due": float(due.mean()), "emitted": float(emitted.mean())}
        | {"macro_f1": f1}
        | _estimate("accuracy_with", right[emitted])
        | _estimate("accuracy_without", right[~emitted])
    )


def _sides(prefixes: Sequence[Prefix]) -> dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]:
    """For each contrast, which prefixes are on each side. The standard prompt is on neither."""
    names = sorted({*_POLES, "factive"}.union(*(one.features for one in prefixes)))
    has = {name: np.array([name in one.features for one in prefixes]) for name in names}
    is_prefix = np.array([bool(one.text) for one in prefixes])
    strong, weak = (has.pop(name) for name in _POLES)
    sides = {_POLES: (strong, weak)}
    if has["factive"].any():  # The paper's factives are all strengtheners.
        sides["strengthener, not factive", "weakener"] = strong & ~has["factive"], weak
    return sides | {(name, f"not {name}"): (own, is_prefix & ~own) for name, own in has.items()}


def _contrast(grid: np.ndarray, these: np.ndarray, those: np.ndarray) -> Measures:
    one, other = (
        np.ma.masked_invalid(grid[:, side]).mean(axis=1).filled(np.nan) for side in (these, those)
    )
    return {"these": _mean(one), "those": _mean(other)} | _estimate("difference", one - other)


def _estimate(name: str, values: np.ndarray) -> Measures:
    known = values[~np.isnan(values)]
    return {
        name: _mean(known),
        f"{name}_ci": list(bootstrap_interval(known)) if len(known) else None,
    }


def _mean(values: np.ndarray) -> float | None:
    """Over those that are known: a reply that ends at once has no entropy."""
    return None if np.isnan(values).all() else float(np.nanmean(values))
