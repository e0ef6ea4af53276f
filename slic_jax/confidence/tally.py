"""Predictions counted by their confidence, and the metrics of such counts.

Tied rows are one cell, so their order cannot matter. And a bootstrap redraws only the counts, for
all its resamples at once, where scikit-learn's functions would check and sort the rows each time.
"""

import dataclasses
import functools

import numpy as np

from slic_jax.metrics import bin_of


@dataclasses.dataclass(frozen=True)
class Tally:
    """The distinct confidences, rising, with the rows that have each, and how many are right.

    The counts may have a leading axis of resamples, which each metric keeps.
    """

    confidence: np.ndarray
    rows: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, confidence: np.ndarray, correct: np.ndarray) -> "Tally":
        """The tally of checked columns."""
        keys = np.sort(cls.keys(confidence, correct))
        values = (keys >> np.uint64(1)).view(float)
        starts = _starts(values)
        right = np.add.reduceat((keys & np.uint64(1)).view(np.int64), starts)
        rows = np.diff(starts, append=len(keys))
        return cls(values[starts].astype(confidence.dtype, copy=False), rows, right)

    @staticmethod
    def keys(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
        """Numbers that sort the rows by confidence, and then wrong before right."""
        # Floats from 0 to 1 sort as their bits do, and have a sign bit to spare for the label.
        return np.asarray(confidence.astype(float).view(np.uint64) << np.uint64(1) | correct)

    def coarse(self, cells: int, bins: int = 1) -> "Tally":
        """With neighbours merged into about so many cells, none across an equal bin's edge."""
        if len(self.confidence) <= cells:
            return self
        starts = _starts(self._below * cells // self.n + bin_of(self.confidence, bins))
        rows, right, stated = (
            np.add.reduceat(column, starts) for column in (self.rows, self.right, self._stated)
        )
        return Tally((stated / rows).astype(self.confidence.dtype), rows, right)

    def resampled(self, count: int, rng: np.random.Generator) -> "Tally":
        """So many draws, with replacement, of as many rows."""
        rows = rng.multinomial(self.n, self.rows / self.n, count)
        return Tally(self.confidence, rows, rng.binomial(rows, self.right / self.rows))

    @functools.cached_property
    def n(self) -> int:
        """The number of rows, which is the same in each resample."""
        return int(self.rows.sum(-1).flat[0])

    def accuracy(self) -> np.ndarray:
        """The share of rows that are right."""
        return np.asarray(self.right.sum(-1) / self.n)

    def brier(self) -> np.ndarray:
        """The mean squared gap between confidence and correctness."""
        stated = self.confidence.astype(float)
        return np.asarray((self.right @ (1 - stated) ** 2 + self._wrong @ stated**2) / self.n)

    def ece(self, bins: int = 10) -> np.ndarray:
        """The mean over rows of their equal-width bin's gap between accuracy and confidence."""
        starts = _starts(bin_of(self.confidence, bins))
        gaps = np.add.reduceat(self.right - self._stated, starts, axis=-1)
        return np.asarray(np.abs(gaps).sum(-1) / self.n)

    def mad(self, bins: int = 20) -> np.ndarray:
        """The mean of that gap over the quantile bins that hold any row."""
        # A cell is above each quantile that lies among, or just after, the rows below it.
        places = np.clip((self._below * bins - 1) // max(self.n - 1, 1), 0, bins - 1)
        shape = (*places.shape[:-1], bins)
        places += np.arange(0, np.prod(shape), bins).reshape(*shape[:-1], 1)
        rows, gaps = (
            np.bincount(places.ravel(), column.ravel(), np.prod(shape)).reshape(shape)
            for column in (self.rows, self.right - self._stated)
        )
        return np.asarray((np.abs(gaps) / np.maximum(rows, 1)).sum(-1) / (rows > 0).sum(-1))

    def auroc(self) -> np.ndarray:
        """How often a right row is more confident than a wrong one. A tie counts half."""
        beaten = np.cumsum(self._wrong, -1) - self._wrong / 2
        pairs = self.right.sum(-1) * self._wrong.sum(-1)
        return _ratio((self.right * beaten).sum(-1), pairs)

    def selective_auc(self) -> np.ndarray:
        """The accuracy of the k most confident rows, averaged over k.

        Within a cell of accuracy a, after N rows of which R are right, the accuracy at k is
        a + (R - N a) / k, and a sum of 1 / k is a difference of digammas.
        """
        from scipy.special import digamma  # noqa: PLC0415 (slow to import)

        through = self.n - self._below
        above = through - self.rows
        right_above = self.right.sum(-1, keepdims=True) - np.cumsum(self.right, -1)
        surplus = right_above - above * self.right / np.maximum(self.rows, 1)
        areas = self.right + surplus * (digamma(through + 1) - digamma(above + 1))
        return np.asarray(np.clip(areas.sum(-1) / self.n, 0, 1))

    def true_positive_rate(self, threshold: float = 0.5) -> np.ndarray:
        """The share of the right rows whose confidence reaches the threshold."""
        return _ratio(self.right @ (self.confidence >= threshold), self.right.sum(-1))

    def false_positive_rate(self, threshold: float = 0.5) -> np.ndarray:
        """The share of the wrong rows whose confidence reaches the threshold."""
        return _ratio(self._wrong @ (self.confidence >= threshold), self._wrong.sum(-1))

    def answered(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each confidence, falling, with the rows that reach it, and how many of them are right."""
        return self.confidence[::-1], np.cumsum(self.rows[::-1]), np.cumsum(self.right[::-1])

    @functools.cached_property
    def _wrong(self) -> np.ndarray:
        return np.asarray(self.rows - self.right)

    @functools.cached_property
    def _below(self) -> np.ndarray:
        return np.asarray(np.cumsum(self.rows, -1) - self.rows)

    @functools.cached_property
    def _stated(self) -> np.ndarray:
        return np.asarray(self.rows * self.confidence.astype(float, copy=False))


def _starts(rising: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.concatenate([[True], rising[1:] != rising[:-1]]))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))
