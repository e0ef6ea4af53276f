"""How far raters agree."""

from collections.abc import Callable, Sequence

import numpy as np

from slic_jax import metrics

Distance = Callable[[np.ndarray, np.ndarray], np.ndarray]


def squared_difference(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The distance between ratings on a scale."""
    return np.asarray((one - other) ** 2)


def krippendorff_alpha(
    posts: Sequence[Sequence[Sequence[int]]], distance: Distance = np.not_equal
) -> tuple[float, float, float] | None:
    """Krippendorff's alpha, with its interval: 1 is full agreement, and 0 is that of chance.

    Each post holds units, and each unit the ratings of any number of raters. It is posts that are
    resampled. There is no alpha without two posts that were rated twice, and two different ratings.
    """
    pairable = [units for post in posts if (units := [unit for unit in post if len(unit) > 1])]
    values = np.unique([value for post in pairable for unit in post for value in unit])
    if len(pairable) < 2 or len(values) < 2:
        return None
    distances = distance(values[:, None], values[None, :]).astype(float)
    counts = [np.array([np.equal.outer(values, unit).sum(1) for unit in post]) for post in pairable]
    within = np.array([sum(n @ distances @ n / (n.sum() - 1) for n in post) for post in counts])
    totals = np.array([post.sum(axis=0) for post in counts])

    def alpha(chosen: np.ndarray) -> np.ndarray:
        pooled = totals[chosen.astype(int)].sum(axis=-2)
        by_chance = np.sum(pooled @ distances * pooled, axis=-1) / (pooled.sum(axis=-1) - 1)
        # A resample in which all ratings are the same has no disagreement of either kind.
        return np.asarray(1 - within[chosen.astype(int)].sum(axis=-1) / np.maximum(by_chance, 1e-9))

    everything = np.arange(len(pairable))
    return float(alpha(everything)), *metrics.bootstrap(alpha, everything)
