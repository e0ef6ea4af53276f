"""A summary's length relative to its reference's, and the buckets of that."""

import itertools

#: Two summaries are of similar length if the shorter has at least this share of the other's words.
SIMILAR_LENGTH = 0.8
#: The relative lengths between buckets. Those of similar length are the third.
EDGES = (0.5, SIMILAR_LENGTH, 1 / SIMILAR_LENGTH, 2.0)
BUCKETS = (
    f"under {EDGES[0]:g}",
    *(f"{low:g} to {high:g}" for low, high in itertools.pairwise(EDGES)),
    f"over {EDGES[-1]:g}",
)


def relative_length(summary: str, reference: str) -> float:
    """In words. An empty text counts as one."""
    return max(len(summary.split()), 1) / max(len(reference.split()), 1)


def bucket_of(ratio: float) -> str:
    """One of `BUCKETS`. A length on an edge goes towards the middle."""
    return BUCKETS[sum(ratio >= edge if edge < 1 else ratio > edge for edge in EDGES)]


def is_similar(ratio: float) -> bool:
    """Whether length is next to no cue."""
    return bucket_of(ratio) == bucket_of(1)
