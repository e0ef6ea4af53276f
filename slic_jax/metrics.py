"""Means that carry their denominators, and bootstrap intervals."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

RESAMPLES = 2000
CONFIDENCE_LEVEL = 0.95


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
    from scipy import stats  # noqa: PLC0415 (takes a second, and training does not need it)

    values = np.asarray(values, dtype=float)
    members = np.arange(len(values)) if groups is None else np.unique_inverse(groups)[1]
    totals, sizes = np.bincount(members, values), np.bincount(members)
    if len(totals) == 1:
        return float(values.mean()), float(values.mean())
    low, high = stats.bootstrap(
        (totals, sizes),
        lambda totals, sizes, axis: totals.sum(axis) / sizes.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=RESAMPLES,
        confidence_level=CONFIDENCE_LEVEL,
        batch=100,
        rng=np.random.default_rng(0),
    ).confidence_interval
    return float(low), float(high)
