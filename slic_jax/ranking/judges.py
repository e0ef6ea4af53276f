"""What a judge is, and how summaries are compared and scored fairly with one."""

import abc
import collections
from collections.abc import Callable, Sequence

import numpy as np
import numpy.typing as npt

from slic_jax.data.records import Candidates, Entry, Match
from slic_jax.errors import require
from slic_jax.metrics import logit, sigmoid

#: Gives, for each match, the probability that its first summary is the better one.
Judge = Callable[[Sequence[Match]], npt.ArrayLike]

#: Given the places of some prompts, and a judge of their matches, gives a result for each.
type Sitting[T] = Callable[[list[int], Judge], list[T]]


class PointwiseJudge(abc.ABC):
    """A judge that scores each summary alone. In a match, the higher score wins."""

    @abc.abstractmethod
    def score(self, entries: Sequence[Entry]) -> npt.ArrayLike:
        """A number for each summary, higher for a better one."""

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        """The scores on a scale whose differences are the log-odds of a match."""
        return scores

    def __call__(self, matches: Sequence[Match]) -> np.ndarray:
        entries = [entry for match in matches for entry in match.entries()]
        first, second = self.log_odds(ask_scores(self, entries)).reshape(-1, 2).T
        return sigmoid(first - second)


class SharedContextJudge(abc.ABC):
    """A judge that reads a prompt once for many matches, and can hold only a few in mind."""

    @abc.abstractmethod
    def in_sittings[T](self, prompts: Sequence[str], sit: Sitting[T]) -> list[T]:
        """Calls `sit` for a few of the prompts at a time, and gives its result for each prompt."""

    def __call__(self, matches: Sequence[Match]) -> np.ndarray:
        of_prompt = collections.defaultdict(list)
        for match in matches:
            of_prompt[match.prompt].append(match)
        groups = list(of_prompt.values())

        def sit(places: list[int], judge: Judge) -> list[np.ndarray]:
            answers = np.asarray(judge([match for place in places for match in groups[place]]))
            return np.split(answers, np.cumsum([len(groups[place]) for place in places]))[:-1]

        answered = map(iter, self.in_sittings(list(of_prompt), sit))
        answers = dict(zip(of_prompt, answered, strict=True))
        return np.array([next(answers[match.prompt]) for match in matches])


def in_sittings[T](judge: Judge, prompts: Sequence[str], sit: Sitting[T]) -> list[T]:
    """`SharedContextJudge.in_sittings`. Any other judge takes all the prompts in one."""
    if isinstance(judge, SharedContextJudge):
        return judge.in_sittings(prompts, sit)
    return sit(list(range(len(prompts))), judge)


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


def ask_scores(judge: PointwiseJudge, entries: Sequence[Entry]) -> np.ndarray:
    """The judge's scores. It sees no entry twice."""
    distinct = list(dict.fromkeys(entries))
    answers = np.asarray(judge.score(distinct) if distinct else [], dtype=float)
    require(
        answers.shape == (len(distinct),) and np.all(np.isfinite(answers)),
        "A pointwise judge should give one finite number for each summary.",
    )
    answer_to = dict(zip(distinct, answers, strict=True))
    return np.array([answer_to[entry] for entry in entries])


def in_both_orders(judge: Judge, matches: Sequence[Match]) -> np.ndarray:
    """The probability given to whichever summary is shown first: as they are, and swapped."""
    swapped = [match._replace(first=match.second, second=match.first) for match in matches]
    return ask(judge, [*matches, *swapped]).reshape(2, -1)


def share_won(both_orders: np.ndarray) -> np.ndarray:
    """The share of the two orders in which each match's first summary wins. A tie is half a win."""
    as_first, as_second = np.sign(both_orders - 0.5)
    return np.asarray(0.5 + (as_first - as_second) / 4)


def wins(judge: Judge, matches: Sequence[Match]) -> np.ndarray:
    """`share_won` before this judge."""
    return share_won(in_both_orders(judge, matches))


def rewards(judge: Judge, records: Sequence[Candidates]) -> list[np.ndarray]:
    """A score for each candidate of each record, from one call of the judge.

    From a pairwise judge it is, as in RSO, the logit of beating the record's first candidate.
    """
    places = [(one, index) for one in records for index in range(len(one.candidates))]
    if isinstance(judge, PointwiseJudge):
        scores = ask_scores(judge, [one.entry(index) for one, index in places])
    else:
        scores = logit(ask(judge, [one.match(index, 0) for one, index in places]))
    return np.split(scores, np.cumsum([len(one.candidates) for one in records]))[:-1]


def longer_wins(matches: Sequence[Match]) -> list[float]:
    """The baseline that a ranker has to beat: it prefers the summary with more words."""
    gaps = (len(match.first.split()) - len(match.second.split()) for match in matches)
    return [0.5 + float(np.sign(gap)) / 2 for gap in gaps]
