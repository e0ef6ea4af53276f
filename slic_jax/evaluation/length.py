"""Takes length out of a comparison, since judges and people tend to prefer longer summaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from slic_jax import metrics
from slic_jax.data.lengths import BUCKETS, bucket_of

#: With fewer summaries on either side of equal length, the regression would be a guess.
MIN_ON_EACH_SIDE = 5

_RIDGE = 0.01  # Keeps the fit finite where length decides every match.
_NEWTON_STEPS = 15


def by_bucket(
    values: npt.ArrayLike, ratios: Sequence[float], posts: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """The `mean` of the values in each bucket that has any, as in SLiC-HF's Figure 2."""
    places = np.array([bucket_of(ratio) for ratio in ratios])
    found = {}
    for name in BUCKETS:
        if rows := np.flatnonzero(places == name).tolist():
            mean = metrics.estimate("mean", np.asarray(values)[rows], [posts[row] for row in rows])
            found[name] = {"n": len(rows)} | mean
    return found


def length_controlled(name: str, wins: npt.ArrayLike, ratios: Sequence[float]) -> dict[str, Any]:
    """The win rate at equal length, by a logistic regression of wins on log relative length.

    Wins and the result run from 0 to 100. Nothing is given if it would be an extrapolation.
    """
    gaps, shares = np.log(ratios), np.asarray(wins, float) / 100
    if min(np.sum(gaps <= 0), np.sum(gaps >= 0)) < MIN_ON_EACH_SIDE:
        return {}
    return {
        name: float(_rate_at_no_gap(gaps, shares)),
        f"{name}_ci": list(metrics.bootstrap(_rate_at_no_gap, gaps, shares)),
    }


def _rate_at_no_gap(gaps: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Newton's method, for a hundred resamples at once, which scikit-learn would fit one by one."""
    features = np.stack([np.ones_like(gaps), gaps], axis=-2)
    weights = np.zeros((*features.shape[:-1], 1))
    for _ in range(_NEWTON_STEPS):
        fitted = metrics.sigmoid(weights.mT @ features)
        slope = features @ (fitted - shares[..., None, :]).mT + _RIDGE * weights
        curvature = (features * fitted * (1 - fitted)) @ features.mT + _RIDGE * np.eye(2)
        weights -= np.linalg.solve(curvature, slope)
    return np.asarray(100 * metrics.sigmoid(weights[..., 0, 0]))
