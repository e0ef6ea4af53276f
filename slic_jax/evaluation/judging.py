"""Measures a judge against human preferences, and a model's likelihoods against a judge."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slic_jax import metrics
from slic_jax.data.records import Comparison, RankedCandidates
from slic_jax.models.inference import Generator
from slic_jax.ranking.judges import (
    Judge,
    PointwiseJudge,
    in_both_orders,
    longer_wins,
    share_won,
    wins,
)

#: A judge's confidence in its verdict runs from 0.5 to 1, so half of these bins can be filled.
RELIABILITY_BINS = 20


def agreement(judge: Judge, comparisons: Sequence[Comparison]) -> np.ndarray:
    """How far the judge agrees with each comparison's label, over both orders, from 0 to 100."""
    return np.asarray(100 * wins(judge, [one.match() for one in comparisons]))


def judge_results(judge: Judge, comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """The judge's accuracy, beside that of "the longer summary wins".

    For a pairwise judge there is also how much the order sways it, and how far its probabilities
    can be trusted, with each order as a verdict of its own.
    """
    posts = [one.prompt for one in comparisons]
    both = in_both_orders(judge, [one.match() for one in comparisons])
    results = (
        {"n": len(comparisons)}
        | metrics.estimate("accuracy", 100 * share_won(both), posts)
        | metrics.estimate("longer_wins_accuracy", agreement(longer_wins, comparisons), posts)
    )
    if isinstance(judge, PointwiseJudge):
        return results
    picks_first = 0.5 + np.sign(both - 0.5) / 2
    correct = np.stack([picks_first[0], 1 - picks_first[1]])
    bins = metrics.reliability(np.maximum(both, 1 - both), correct, RELIABILITY_BINS)
    return (
        results
        | metrics.estimate("first_position_rate", 100 * picks_first.mean(axis=0), posts)
        | metrics.estimate("order_consistency", 100 * (correct[0] == correct[1]), posts)
        | {
            "ece": 100 * metrics.expected_calibration_error(bins),
            "reliability": [one._asdict() for one in bins],
        }
    )


def likelihood_agreement(generator: Generator, records: Sequence[RankedCandidates]) -> list[float]:
    """The share of each record's pairs whose winner is the likelier, from 0 to 100."""
    scores = generator.score(
        [one.prompt for one in records for _ in one.candidates],
        [text for one in records for text in one.candidates],
        ended=[ended for one in records for ended in one.ended],
    )
    starts = np.cumsum([0, *(len(one.candidates) for one in records)])
    shares = []
    for start, record in zip(starts, records, strict=False):
        winners, losers = scores[start + np.array(record.pairs).T]
        shares.append(float(50 + 50 * np.sign(winners - losers).mean()))
    return shares
