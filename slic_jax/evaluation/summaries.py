"""Measures a system's summaries against the references, and against another system's."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slic_jax.data.lengths import is_similar, relative_length
from slic_jax.data.records import Match, Post
from slic_jax.evaluation import length
from slic_jax.evaluation.rouge import rouge
from slic_jax.metrics import estimate
from slic_jax.ranking.judges import Judge, wins

_WIN_RATE = "_win_rate"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoredSummary(Post):
    """A system's summary of a post, with its words, and ROUGE and wins from 0 to 100.

    A measure may be there for only some of the posts.
    """

    summary: str
    scores: dict[str, float]


def wins_over_references(
    judge: Judge, posts: Sequence[Post], summaries: Sequence[str]
) -> np.ndarray:
    """Each summary's share of wins against its post's reference, from 0 to 100."""
    pairs = zip(posts, summaries, strict=True)
    matches = [Match(post.prompt, text, post.reference, post.reference) for post, text in pairs]
    return np.asarray(100 * wins(judge, matches))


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
            | {name + _WIN_RATE: float(shares[index]) for name, shares in won.items()},
        )
        for index, (post, summary) in enumerate(zip(posts, summaries, strict=True))
    ]


def reference_scores(scored: ScoredSummary) -> ScoredSummary:
    """The same measures of the post's reference, which ties with itself before any judge."""
    ties = {name: 50.0 for name in scored.scores if name.endswith(_WIN_RATE)}
    scores = _text_scores(scored.reference, scored.reference) | ties
    return dataclasses.replace(scored, summary=scored.reference, scores=scores)


def system_results(scored: Sequence[ScoredSummary]) -> dict[str, Any]:
    """Each measure's mean and interval, and each win rate with length taken into account."""
    results: dict[str, Any] = {"n": len(scored)} | _estimates(scored)
    ratios = [relative_length(one.summary, one.reference) for one in scored]
    posts = [one.prompt for one in scored]
    results["length_buckets"] = {}
    for name in scored[0].scores:
        if name.endswith(_WIN_RATE):
            won = [one.scores[name] for one in scored]
            results |= length.length_controlled(f"length_controlled_{name}", won, ratios)
            results["length_buckets"][name] = length.by_bucket(won, ratios, posts)

    similar = [one for one, ratio in zip(scored, ratios, strict=True) if is_similar(ratio)]
    results["similar_length_n"] = len(similar)
    if similar and "ranker_win_rate" in results:
        won = [one.scores["ranker_win_rate"] for one in similar]
        results |= estimate("similar_length_win_rate", won, [one.prompt for one in similar])
    return results


def paired_results(
    scored: Sequence[ScoredSummary], baseline: Sequence[ScoredSummary]
) -> dict[str, Any]:
    """Each measure's mean gain over the baseline, post by post, on the posts that both have."""
    others = {(one.id, one.prompt, one.reference): one.scores for one in baseline}
    gains = []
    for one in scored:
        if other := others.get((one.id, one.prompt, one.reference)):
            gain = {
                name: score - other[name] for name, score in one.scores.items() if name in other
            }
            gains.append(dataclasses.replace(one, scores=gain))
    return {"n": len(gains)} | _estimates(gains)


def _estimates(scored: Sequence[ScoredSummary]) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for name in dict.fromkeys(name for one in scored for name in one.scores):
        rows = [one for one in scored if name in one.scores]
        results |= estimate(name, [one.scores[name] for one in rows], [one.prompt for one in rows])
    return results


def _text_scores(reference: str, summary: str) -> dict[str, float]:
    overlap = {kind: 100 * value for kind, value in rouge(reference, summary).items()}
    return {"words": float(len(summary.split()))} | overlap
