"""Means that carry their denominators, bootstrap intervals, and reliability bins."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

RESAMPLES = 2000
CONFIDENCE_LEVEL = 0.95

#: So many rows stay in a core's cache over several passes.
_CACHED_ROWS = 2**14


class Mean(NamedTuple):
    """A sum and its weight, so that means over micro-batches and devices add up exactly."""

    total: Any
    weight: Any

    @classmethod
    def of(cls, values: Any, mask: Any) -> "Mean":
        """The mean of NumPy or JAX `values` where `mask` holds."""
        return cls((values * mask).sum(dtype=np.float32), mask.sum(dtype=np.float32))


Metrics = dict[str, Mean]


def mean_values(metrics: Mapping[str, Mean]) -> dict[str, float]:
    """Each mean as a number, leaving out those over nothing."""
    return {
        name: float(mean.total) / float(mean.weight)
        for name, mean in metrics.items()
        if mean.weight > 0
    }


def bootstrap_interval(
    values: npt.ArrayLike, groups: npt.ArrayLike | None = None
) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the mean.

    Rows of one group, such as several comparisons of one post, are not independent, so they are
    resampled together.
    """
    values = np.asarray(values, dtype=float)
    members = np.arange(len(values)) if groups is None else np.unique_inverse(groups)[1]
    totals, sizes = np.bincount(members, values), np.bincount(members)
    if len(totals) == 1:
        return float(values.mean()), float(values.mean())
    return bootstrap(lambda totals, sizes: totals.sum(-1) / sizes.sum(-1), totals, sizes)


def bootstrap(statistic: Callable[..., np.ndarray], *columns: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval of a statistic of the columns, which reduces their last axis."""
    from scipy import stats  # noqa: PLC0415 (takes a second, and training does not need it)

    low, high = stats.bootstrap(
        columns,
        lambda *resampled, **_axis: statistic(*resampled),
        vectorized=True,
        axis=-1,
        paired=True,
        method="percentile",
        n_resamples=RESAMPLES,
        confidence_level=CONFIDENCE_LEVEL,
        batch=100,
        rng=np.random.default_rng(0),
    ).confidence_interval
    return float(low), float(high)


def estimate(name: str, values: npt.ArrayLike, groups: Sequence[str]) -> dict[str, Any]:
    """A mean under `name`, and under `name_ci` its interval, for which groups are resampled."""
    places: dict[str, int] = {}
    members = [places.setdefault(group, len(places)) for group in groups]
    return {
        name: float(np.mean(np.asarray(values))),
        f"{name}_ci": list(bootstrap_interval(values, members)),
    }


def sigmoid(log_odds: npt.ArrayLike) -> np.ndarray:
    """Probabilities in double precision, with no overflow."""
    return np.asarray(0.5 + np.tanh(np.asarray(log_odds, float) / 2) / 2)


def logit(probabilities: npt.ArrayLike, margin: float = 1e-12) -> np.ndarray:
    """The inverse of `sigmoid`, of probabilities that are kept a margin away from 0 and 1."""
    clipped = np.clip(np.asarray(probabilities, float), margin, 1 - margin)
    return np.asarray(np.log(clipped / (1 - clipped)))


class Bin(NamedTuple):
    """The rows of a reliability diagram's bin, with their means."""

    n: int
    confidence: float
    accuracy: float


def bin_of(confidence: np.ndarray, bins: int) -> np.ndarray:
    """Which of so many equal bins each is in. A bin is (lower, upper], and the first holds 0."""
    # A typed 0.3 or 0.7 stays on its edge, whichever way its type has rounded it.
    slack = 1e-10 + float(np.finfo(confidence.dtype).eps) / 2
    return np.asarray(np.multiply(confidence, bins * (1 - slack), dtype=float), np.intp)


def reliability(confidence: npt.ArrayLike, correct: npt.ArrayLike, bins: int = 10) -> list[Bin]:
    """Those of so many equal bins that hold any row."""
    confidence, correct = floats(confidence).ravel(), np.ravel(correct)
    sums = np.zeros((3, bins))
    for start in range(0, len(confidence), _CACHED_ROWS):
        stated, right = (column[start : start + _CACHED_ROWS] for column in (confidence, correct))
        places = bin_of(stated, bins)
        sums += [np.bincount(places, weights, bins) for weights in (None, stated, right)]
    return [Bin(int(n), stated / n, right / n) for n, stated, right in sums.T.tolist() if n]


def floats(values: npt.ArrayLike) -> np.ndarray:
    """An array of floats, in the precision that they came in."""
    array = np.asarray(values)
    return array if array.dtype.kind == "f" else array.astype(float)


def expected_calibration_error(bins: Sequence[Bin]) -> float:
    """The gap between confidence and accuracy, averaged over the bins' rows."""
    gaps = [abs(one.accuracy - one.confidence) for one in bins]
    return float(np.average(gaps, weights=[one.n for one in bins]))
