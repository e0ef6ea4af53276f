"""Measures a system's summaries against the references, and a judge against human preferences."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slic_jax.data.records import Comparison, Match, Post
from slic_jax.evaluation.rouge import rouge
from slic_jax.metrics import bootstrap_interval
from slic_jax.ranking.judges import Judge, longer_wins, wins

#: Two summaries are of similar length if the shorter has at least this share of the other's words.
SIMILAR_LENGTH = 0.8


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoredSummary(Post):
    """A system's summary of a post, with its words, and ROUGE and wins from 0 to 100."""

    summary: str
    scores: dict[str, float]


def wins_over_references(
    judge: Judge, posts: Sequence[Post], summaries: Sequence[str]
) -> np.ndarray:
    """Each summary's share of wins against its post's reference, from 0 to 100."""
    pairs = zip(posts, summaries, strict=True)
    return _percent_won(judge, [Match(post.prompt, text, post.reference) for post, text in pairs])


def score_summaries(
    posts: Sequence[Post], summaries: Sequence[str], judges: Mapping[str, Judge]
) -> list[ScoredSummary]:
    """Every measure of each summary. A judge named `x` adds `x_win_rate`."""
    won = {name: wins_over_references(judge, posts, summaries) for name, judge in judges.items()}
    return [
        ScoredSummary(
            **dataclasses.asdict(post),
            summary=summary,
            scores=_text_scores(post.reference, summary)
            | {f"{name}_win_rate": float(shares[index]) for name, shares in won.items()},
        )
        for index, (post, summary) in enumerate(zip(posts, summaries, strict=True))
    ]


def reference_scores(scored: ScoredSummary) -> ScoredSummary:
    """The same measures of the post's reference, which ties with itself before any judge."""
    scores = dict.fromkeys(scored.scores, 50.0) | _text_scores(scored.reference, scored.reference)
    return dataclasses.replace(scored, summary=scored.reference, scores=scores)


def system_results(scored: Sequence[ScoredSummary]) -> dict[str, Any]:
    """Each measure's mean and interval, and the ranker's win rate where length is no cue."""
    results: dict[str, Any] = {"n": len(scored)}
    for name in scored[0].scores:
        results |= _estimate(name, [one.scores[name] for one in scored], scored)
    similar = [one for one in scored if _similar_length(one.summary, one.reference)]
    results["similar_length_n"] = len(similar)
    if similar:
        won = [one.scores["ranker_win_rate"] for one in similar]
        results |= _estimate("similar_length_win_rate", won, similar)
    return results


def agreement(judge: Judge, comparisons: Sequence[Comparison]) -> np.ndarray:
    """How far the judge agrees with each comparison's label, over both orders, from 0 to 100."""
    return _percent_won(judge, [Match(one.prompt, one.chosen, one.rejected) for one in comparisons])


def ranker_results(ranker: Judge, comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """The ranker's accuracy, beside that of "the longer summary wins"."""
    return (
        {"n": len(comparisons)}
        | _estimate("accuracy", agreement(ranker, comparisons), comparisons)
        | _estimate("longer_wins_accuracy", agreement(longer_wins, comparisons), comparisons)
    )


def _text_scores(reference: str, summary: str) -> dict[str, float]:
    overlap = {kind: 100 * value for kind, value in rouge(reference, summary).items()}
    return {"words": float(len(summary.split()))} | overlap


def _percent_won(judge: Judge, matches: Sequence[Match]) -> np.ndarray:
    return np.asarray(100 * wins(judge, matches))


def _estimate(name: str, values: Any, records: Sequence[Post | Comparison]) -> dict[str, Any]:
    """A mean with its interval, for which posts are resampled."""
    places: dict[str, int] = {}
    posts = [places.setdefault(record.prompt, len(places)) for record in records]
    return {name: float(np.mean(values)), f"{name}_ci": list(bootstrap_interval(values, posts))}


def _similar_length(one: str, other: str) -> bool:
    shorter, longer = sorted((len(one.split()), len(other.split())))
    return shorter >= SIMILAR_LENGTH * longer
