"""What the likeliest tokens of a greedy reply say about the model's belief."""

import functools
import math
import re
from collections.abc import Iterable, Sequence

from slic_jax.confidence.grading import folded

Top = Sequence[Sequence[tuple[str, float]]]

_ARTICLE = re.compile(r"^(the|an?) ", re.IGNORECASE)


class Gold:
    """A question's aliases, ready to be looked for token by token."""

    def __init__(self, aliases: Iterable[str]) -> None:
        both = (one for alias in aliases for one in (alias, _ARTICLE.sub("", alias)))
        self._whole = set(map(_letters, both)) - {""}
        self._starts = {one[:end] for one in self._whole for end in range(1, len(one))}

    def probability(self, top: Top) -> float:
        """The probability of an alias, summed over them, at the word where that is highest.

        An alias of several tokens counts where the reply itself has all but its last, since only
        there is the distribution known. So for those it is a lower bound.
        """
        starts = (
            at for at, tokens in enumerate(top) if at == 0 or _starts_a_word(tokens, top[at - 1])
        )
        return min(1.0, max((self._from(top[at:]) for at in starts), default=0.0))

    def _from(self, top: Top) -> float:
        total, written, reached = 0.0, "", 1.0
        for tokens, following in zip(top, [*top[1:], ()], strict=True):
            if not tokens:
                break
            (text, probability), *others = tokens
            total += reached * sum(p for one, p in others if written + _letters(one) in self._whole)
            written, reached = written + _letters(text), reached * probability
            if written in self._whole and (not following or _starts_a_word(following, tokens)):
                return total + reached
            if written and written not in self._starts and written not in self._whole:
                break
        return total


def entropy_of_alternatives(top: Top) -> float | None:
    """In nats, over the first position's likeliest tokens but the first, renormalised."""
    others = [probability for _, probability in top[0][1:] if probability > 0] if top else []
    total = sum(others)
    return -sum(p / total * math.log(p / total) for p in others) if others else None


def _starts_a_word(
    tokens: Sequence[tuple[str, float]], before: Sequence[tuple[str, float]]
) -> bool:
    """Or else "ice" would be found in "Venice", and 6 in 64."""
    if not tokens or not before:
        return False
    return not (tokens[0][0][:1].isalnum() and before[0][0][-1:].isalnum())


@functools.lru_cache(maxsize=2**17)
def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, folded(text)))
