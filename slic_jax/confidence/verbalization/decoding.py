"""Greedy and expected-value decoding of a stated confidence, from any back end.

A label may be several tokens, and tokenizers differ, so the likeliest labels are searched for. Each
call gives the likeliest tokens along one greedy path, and the best branches get calls of their own.
"""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from slic_jax.confidence.backends.interface import Reply, Request
from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.confidence.verbalization.scales import Scale

#: The expected value is over so many labels.
LIKELIEST = 5
LABEL_TOKENS = 5

_ROUNDS = 3


class Decoded(NamedTuple):
    """The value of the greedy label, and the mean of the likeliest, or None for no label."""

    greedy: float | None
    expected: float | None


def decode(
    model: LanguageModel, prompts: Sequence[str], scale: Scale, top_tokens: int
) -> list[Decoded]:
    """The confidence that the model states after each prompt."""
    starts = {label[:end] for label in scale.labels for end in range(len(label) + 1)}
    unfinished = {label[:end] for label in scale.labels for end in range(len(label))}
    searches = [_Search(scale, starts, unfinished) for _ in prompts]
    for _ in range(_ROUNDS):
        asked = [
            (search, chance, Request((prompt,), LABEL_TOKENS, text, top_tokens=top_tokens))
            for prompt, search in zip(prompts, searches, strict=True)
            for text, chance in search.take_branches()
        ]
        replies = model.ask([request for _, _, request in asked])
        for (search, chance, request), reply in zip(asked, replies, strict=True):
            search.follow(request.prefix, chance, reply)
    return [search.result() for search in searches]


class _Search:
    """The probabilities of the labels found so far, and of the starts of others."""

    def __init__(self, scale: Scale, starts: set[str], unfinished: set[str]) -> None:
        self._labels, self._starts, self._unfinished = scale.labels, starts, unfinished
        self._found: dict[str, float] = collections.defaultdict(float)
        self._branches: dict[str, float] = collections.defaultdict(float, {"": 1.0})
        self._greedy: float | None = None

    def take_branches(self) -> list[tuple[str, float]]:
        """The best of those that could still hold one of the likeliest labels."""
        best = _best(self._found)
        bar = best[-1][1] if len(best) == LIKELIEST < len(self._labels) else 0.0
        taken = [(text, chance) for text, chance in _best(self._branches) if chance > bar]
        for text, _ in taken:
            del self._branches[text]
        return taken

    def follow(self, prefix: str, chance: float, reply: Reply) -> None:
        text = prefix
        for (token, probability), *others in filter(None, reply.top):
            for other, its in others:
                branch, is_label = self._extended(text, other)
                if branch:
                    (self._found if is_label else self._branches)[branch] += chance * its
            extended, is_label = self._extended(text, token)
            if extended is None:
                return
            text, chance = extended, chance * probability
            if is_label:
                self._found[text] += chance
                self._greedy = self._greedy if prefix else self._labels[text]
                return
        if text != prefix:
            self._branches[text] += chance

    def result(self) -> Decoded:
        best = _best(self._found)
        total = sum(chance for _, chance in best)
        weighted = sum(self._labels[label] * chance for label, chance in best)
        return Decoded(self._greedy, weighted / total if total else None)

    def _extended(self, text: str, token: str) -> tuple[str | None, bool]:
        """The start of a label, or None; and whether it is a whole one. "low" may be either."""
        if text in self._labels and not token[:1].isalnum():
            return text, True
        if not token:  # The reply has ended.
            return None, False
        longer = (text + token).lstrip()
        if longer not in self._starts:  # One token may hold the end of a label and a full stop.
            bare = longer.rstrip(" .,\n")
            return (bare, True) if bare in self._labels else (None, False)
        return longer, longer not in self._unfinished


def _best(chances: dict[str, float]) -> list[tuple[str, float]]:
    return sorted(chances.items(), key=lambda item: -item[1])[:LIKELIEST]
