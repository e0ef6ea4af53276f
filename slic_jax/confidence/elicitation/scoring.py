"""The paper's columns, under its protocols of five folds."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from slic_jax.confidence import metrics
from slic_jax.confidence.assessment import LEAST_TO_FIT, measured
from slic_jax.confidence.elicitation.methods import Method
from slic_jax.confidence.recalibration import FOLDS, Temperature
from slic_jax.metrics import reliability

COLUMNS = {"ece": "ECE", "ece_t": "ECE-t", "brier_t": "BS-t", "selective_auc": "AUC"}


def score(
    method: Method, stated: np.ndarray, right: np.ndarray, phrases: Sequence[str | None]
) -> dict[str, Any]:
    """Those of the `COLUMNS` that the method has, if there are rows enough, and its accuracy.

    The questions come in random order, so the folds take them in turn.
    """
    if len(stated) < LEAST_TO_FIT:
        return {"accuracy": float(right.mean())} if len(right) else {}
    plain = measured(stated, right)
    kept = ["accuracy", "accuracy_ci"]
    if method.fits_phrases:
        fitted = _with_fitted_phrases(stated, right, np.array(phrases))
        return {key: plain[key] for key in kept} | fitted
    kept += ["selective_auc", "selective_auc_ci"]
    if not method.gives_probabilities:
        return {key: plain[key] for key in kept}
    kept += ["ece", "ece_ci", "mean_confidence", "reliability"]
    scaled = [_scaled(stated, right, own, ~own) for own in _folds(len(stated))]
    return {key: plain[key] for key in kept} | _means(scaled)


def _with_fitted_phrases(
    stated: np.ndarray, right: np.ndarray, phrases: np.ndarray
) -> dict[str, Any]:
    def fitted_on(rows: np.ndarray) -> np.ndarray:
        """Every row's confidence. A phrase that the rows never use keeps the survey's value."""
        values = stated.copy()
        for phrase in set(phrases[rows]):
            values[phrases == phrase] = right[rows & (phrases == phrase)].mean()
        return values

    folds = _folds(len(stated))
    held_out, plain = np.empty(len(stated)), []
    for own in folds:
        held_out[own] = fitted_on(~own)[own]
        columns = held_out[own], right[own]
        plain.append(
            {"ece": metrics.ece(*columns), "selective_auc": metrics.selective_auc(*columns)}
        )
    scaled = [
        _scaled(fitted_on(~(tuning | scored)), right, tuning, scored)
        for tuning, scored in itertools.permutations(folds, 2)
    ]
    bins = [one._asdict() for one in reliability(held_out, right)]
    whole = {"mean_confidence": float(held_out.mean()), "reliability": bins}
    return _means(plain) | _means(scaled) | whole


def _folds(rows: int) -> list[np.ndarray]:
    return [np.arange(rows) % FOLDS == fold for fold in range(FOLDS)]


def _scaled(
    stated: np.ndarray, right: np.ndarray, tuning: np.ndarray, scored: np.ndarray
) -> dict[str, float]:
    columns = Temperature.fit(stated[tuning], right[tuning])(stated[scored]), right[scored]
    return {"ece_t": metrics.ece(*columns), "brier_t": metrics.brier(*columns)}


def _means(scores: Sequence[dict[str, float]]) -> dict[str, float]:
    return {key: float(np.mean([one[key] for one in scores])) for key in scores[0]}
