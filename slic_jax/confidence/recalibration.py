"""What is learnt from some rows to be used on others: recalibrations, and where to abstain."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from slic_jax.confidence.metrics import checked, tally
from slic_jax.confidence.tally import Tally
from slic_jax.errors import require
from slic_jax.metrics import logit, sigmoid

FOLDS = 5
#: A stated 0 or 1 is taken to be this far from certain.
MARGIN = 1e-6

_MOST_BETA = 100.0
#: With more distinct confidences, a fit sees neighbours merged.
_MOST_CELLS = 2**16

#: Learns from `(confidence, correct)` a function of other confidences.
type Fit = Callable[[np.ndarray, np.ndarray], Callable[[np.ndarray], np.ndarray]]


@dataclasses.dataclass(frozen=True)
class Temperature:
    """sigmoid(beta * logit p). Beta is from 0 to 100, so the rows' order is never reversed."""

    beta: float

    @classmethod
    def fit(cls, confidence: ArrayLike, correct: ArrayLike) -> "Temperature":
        """The one of greatest likelihood."""
        cells = _cells(confidence, correct)
        log_odds = logit(cells.confidence, MARGIN)

        def slope(beta: float) -> float:
            return float(log_odds @ (cells.right - cells.rows * sigmoid(beta * log_odds)))

        if slope(0) <= 0:
            return cls(0.0)
        return cls(_MOST_BETA if slope(_MOST_BETA) >= 0 else optimize.brentq(slope, 0, _MOST_BETA))

    def __call__(self, confidence: ArrayLike) -> np.ndarray:
        return sigmoid(self.beta * logit(confidence, MARGIN))


@dataclasses.dataclass(frozen=True)
class Platt:
    """sigmoid(slope * logit p + bias)."""

    slope: float
    bias: float

    @classmethod
    def fit(cls, confidence: ArrayLike, correct: ArrayLike) -> "Platt":
        """Logistic regression on Platt's smoothed labels, which keep it finite on any rows."""
        cells = _cells(confidence, correct)
        wrong = cells.rows - cells.right
        ones = cells.right * (1 - 1 / (cells.right.sum() + 2)) + wrong / (wrong.sum() + 2)
        regression = LogisticRegression(alpha=0, tol=1e-9, max_iter=1000).fit(
            np.tile(logit(cells.confidence, MARGIN), 2)[:, None],
            np.repeat([1, 0], len(ones)),
            sample_weight=np.concatenate([ones, cells.rows - ones]),
        )
        return cls(regression.coef_.item(), regression.intercept_.item())

    def __call__(self, confidence: ArrayLike) -> np.ndarray:
        return sigmoid(self.slope * logit(confidence, MARGIN) + self.bias)


@dataclasses.dataclass(frozen=True)
class Isotonic:
    """A line that never falls, through these points."""

    confidence: list[float]
    recalibrated: list[float]

    @classmethod
    def fit(cls, confidence: ArrayLike, correct: ArrayLike) -> "Isotonic":
        """The one of least squared error."""
        cells = _cells(confidence, correct)
        line = IsotonicRegression().fit(cells.confidence, cells.right / cells.rows, cells.rows)
        return cls(line.X_thresholds_.tolist(), line.y_thresholds_.tolist())

    def __call__(self, confidence: ArrayLike) -> np.ndarray:
        return np.asarray(np.interp(np.asarray(confidence), self.confidence, self.recalibrated))


def threshold_for(confidence: ArrayLike, correct: ArrayLike, target: float) -> float:
    """The least confidence at which to answer for the target accuracy, or infinity if none will do.

    It is the best on these rows. On others, expect an accuracy a little to either side.
    """
    require(0 < target <= 1, f"The target accuracy is {target}: it should be above 0, up to 1.")
    thresholds, answered, right = tally(confidence, correct).answered()
    reaching = thresholds[right / answered >= target]
    return float(reaching[-1]) if len(reaching) else math.inf


def cross_validated(
    fit: Fit, confidence: ArrayLike, correct: ArrayLike, folds: int = FOLDS
) -> np.ndarray:
    """Each row's value under a fit to the other folds, as in `cross_validated(Platt.fit, c, y)`."""
    stated, right = checked(confidence, correct)
    return held_out(fit, stated, right, draw_folds(stated, right, folds))


def held_out(fit: Fit, stated: np.ndarray, right: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """`cross_validated`, with each row's fold given."""
    values = np.empty(len(stated))
    for fold in range(int(folds.max()) + 1):
        own = folds == fold
        values[own] = fit(stated[~own], right[~own])(stated[own])
    return values


def draw_folds(stated: np.ndarray, right: np.ndarray, count: int = FOLDS) -> np.ndarray:
    """Each row's fold. They are drawn for the sorted rows, so that the rows' order has no say."""
    require(2 <= count <= len(stated), f"{len(stated)} rows cannot make {count} folds.")
    folds = np.empty(len(stated), np.int32)
    order = np.argsort(Tally.keys(stated, right))
    folds[order] = np.random.default_rng(0).permutation(len(stated)) % count
    return folds


def _cells(confidence: ArrayLike, correct: ArrayLike) -> Tally:
    return tally(confidence, correct).coarse(_MOST_CELLS)
