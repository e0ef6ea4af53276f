"""Calibration metrics of `(confidence, correct)`. Each is a fraction, in any order of the rows."""

import math
import warnings
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from slic_jax import metrics
from slic_jax.confidence.tally import Tally
from slic_jax.errors import InputError, require

MAX_BINS = 10_000
ONE_CLASS = "it needs both right and wrong answers"

#: A bootstrap redraws about so many cells, however many rows there are, and so many times at once.
_CELLS, _AT_ONCE = 1000, 100


def checked(confidence: ArrayLike, correct: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The columns as floats and booleans. An error names the first index that is neither."""
    try:
        stated, right = metrics.floats(confidence), np.asarray(correct)
        right = right if right.dtype.kind in "biuf" else right.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"confidence and correct should hold numbers: {error}.") from None
    require(
        stated.ndim == 1 and stated.shape == right.shape,
        f"confidence and correct should be two lists of one length, not of shapes {stated.shape} "
        f"and {right.shape}.",
    )
    require(len(stated), "There are no rows.")
    if not 0 <= stated.min() <= stated.max() <= 1:
        at = np.argmin((stated >= 0) & (stated <= 1))
        raise InputError(f"confidence[{at}] is {stated[at]}: it should be from 0 to 1.")
    is_right = right.astype(bool, copy=False)
    if is_right is not right and np.count_nonzero(right == 1) != np.count_nonzero(is_right):
        at = np.argmax(right != is_right)
        raise InputError(f"correct[{at}] is {right[at]}: it should be 0 or 1.")
    return stated, is_right


def tally(confidence: ArrayLike, correct: ArrayLike) -> Tally:
    """The checked rows, counted by confidence."""
    return Tally.of(*checked(confidence, correct))


def accuracy(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The share of rows that are right."""
    return float(checked(confidence, correct)[1].mean())


def ece(confidence: ArrayLike, correct: ArrayLike, bins: int = 10) -> float:
    """Expected calibration error: the sum over bins of share * |accuracy - mean confidence|.

    The bins have equal widths. Each is (lower, upper], and the first also holds 0.
    """
    found = metrics.reliability(*checked(confidence, correct), checked_bins(bins))
    return metrics.expected_calibration_error(found)


def mad(confidence: ArrayLike, correct: ArrayLike, bins: int = 20) -> float:
    """The unweighted mean of |accuracy - mean confidence| over quantile bins. Ties share a bin."""
    return float(tally(confidence, correct).mad(checked_bins(bins)))


def brier(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The mean squared error of the confidence, against 1 for right and 0 for wrong."""
    return float(tally(confidence, correct).brier())


def auroc(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The area under the ROC curve. With one class it is NaN, and a warning says so."""
    return _explained("AUROC", tally(confidence, correct).auroc())


def selective_auc(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The accuracy of the k most confident rows, averaged over k. Ties count at their mean."""
    return float(tally(confidence, correct).selective_auc())


def true_positive_rate(confidence: ArrayLike, correct: ArrayLike, threshold: float = 0.5) -> float:
    """The share of the right answers whose confidence reaches the threshold."""
    return _explained("The TPR", tally(confidence, correct).true_positive_rate(threshold))


def false_positive_rate(confidence: ArrayLike, correct: ArrayLike, threshold: float = 0.5) -> float:
    """The share of the wrong answers whose confidence reaches the threshold."""
    return _explained("The FPR", tally(confidence, correct).false_positive_rate(threshold))


def roc_curve(confidence: ArrayLike, correct: ArrayLike) -> tuple[np.ndarray, ...]:
    """The false and the true positive rate at each threshold, and the thresholds, falling."""
    from sklearn import metrics  # noqa: PLC0415 (takes a second)

    stated, right = checked(confidence, correct)
    return tuple(metrics.roc_curve(right, stated))


def intervals(
    confidence: ArrayLike,
    correct: ArrayLike,
    bins: int = 10,
    threshold: float = 0.5,
    only: Collection[str] | None = None,
) -> dict[str, tuple[float, float, float]]:
    """Each metric, or `only` some, with the ends of its 95% percentile bootstrap interval.

    Noise only adds to the ECE and MAD, so their lower end is the basic bootstrap's, if lower.
    Past a thousand distinct confidences, neighbours are merged for the resampling alone.
    """
    exact = tally(confidence, correct)
    merged = exact.coarse(_CELLS, checked_bins(bins))
    measures: dict[str, Callable[[Tally], np.ndarray]] = {
        "accuracy": Tally.accuracy,
        "ece": partial(Tally.ece, bins=bins),
        "mad": Tally.mad,
        "brier": Tally.brier,
        "auroc": Tally.auroc,
        "selective_auc": Tally.selective_auc,
        "tpr": partial(Tally.true_positive_rate, threshold=threshold),
        "fpr": partial(Tally.false_positive_rate, threshold=threshold),
    }
    measures = {name: measures[name] for name in only or measures}
    rng = np.random.default_rng(0)
    draws = (merged.resampled(_AT_ONCE, rng) for _ in range(metrics.RESAMPLES // _AT_ONCE))
    drawn = np.hstack([[measure(draw) for measure in measures.values()] for draw in draws])

    found = {}
    tail = (1 - metrics.CONFIDENCE_LEVEL) / 2
    for (name, measure), values in zip(measures.items(), drawn, strict=True):
        value = low = high = float(measure(exact))
        if not math.isnan(value):
            ends = np.nanquantile(values, [tail, 1 - tail]) + (value - measure(merged))
            if name in ("ece", "mad"):
                ends[0] = min(ends[0], 2 * value - ends[1])
            low, high = np.clip(ends, 0, 1).tolist()
        found[name] = value, low, high
    return found


def checked_bins(bins: int) -> int:
    """A number of bins that can be used."""
    usable = isinstance(bins, int | np.integer) and 1 <= bins <= MAX_BINS
    require(usable, f"bins is {bins!r}: it should be a whole number from 1 to {MAX_BINS}.")
    return bins


def _explained(name: str, value: np.ndarray) -> float:
    if np.isnan(value):
        warnings.warn(f"{name} is NaN: {ONE_CLASS}.", RuntimeWarning, stacklevel=3)
    return float(value)
