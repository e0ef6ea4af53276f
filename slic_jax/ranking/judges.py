"""What a judge is, and how two summaries are compared fairly with one."""

from collections.abc import Callable, Sequence

import numpy as np
import numpy.typing as npt

from slic_jax.data.records import Match
from slic_jax.errors import require

#: Gives, for each match, the probability that its first summary is the better one.
Judge = Callable[[Sequence[Match]], npt.ArrayLike]


def ask(judge: Judge, matches: Sequence[Match]) -> np.ndarray:
    """The judge's probabilities. It sees no match twice, and none between identical summaries."""
    distinct = list(dict.fromkeys(match for match in matches if match.first != match.second))
    answers = np.asarray(judge(distinct) if distinct else [], dtype=float)
    require(
        answers.shape == (len(distinct),) and np.all((answers >= 0) & (answers <= 1)),
        "A judge should give one probability between 0 and 1 for each match.",
    )
    answer_to = dict(zip(distinct, answers, strict=True))
    return np.array([answer_to.get(match, 0.5) for match in matches])


def wins(judge: Judge, matches: Sequence[Match]) -> np.ndarray:
    """The share of the two orders in which each match's first summary wins. A tie is half a win."""
    swapped = [Match(match.prompt, match.second, match.first) for match in matches]
    as_first, as_second = np.sign(ask(judge, [*matches, *swapped]) - 0.5).reshape(2, -1)
    return np.asarray(0.5 + (as_first - as_second) / 4)


def longer_wins(matches: Sequence[Match]) -> list[float]:
    """The baseline that a ranker has to beat: it prefers the summary with more words."""
    gaps = (len(match.first.split()) - len(match.second.split()) for match in matches)
    return [0.5 + float(np.sign(gap)) / 2 for gap in gaps]
