"""Ways to get (winner, loser) pairs from each prompt's candidates.

In each, candidates with the same text enter once, what is drawn at random depends on the seed and
the prompt's id alone, and the judge is called for as many prompts at once as it takes.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from slic_jax.data.records import Candidates, RankedCandidates, stable_hash
from slic_jax.ranking.judges import Judge, PointwiseJudge, ask, in_sittings, rewards

Pairing = Callable[[Sequence[Candidates], Judge, int], list[RankedCandidates]]


def papers_pairing(
    records: Sequence[Candidates], judge: Judge, seed: int
) -> list[RankedCandidates]:
    """SLiC-HF's choice: uniform pairs for a pointwise judge, and a tournament for any other."""
    pairing = uniform_pairs if isinstance(judge, PointwiseJudge) else tournament
    return pairing(records, judge, seed)


def tournament(records: Sequence[Candidates], judge: Judge, seed: int) -> list[RankedCandidates]:
    """Single elimination, which gives m - 1 pairs.

    Opponents, their order and any bye are drawn anew in each round. After a tie the first goes on,
    and there is no pair. A candidate's score is the share of the rounds that it survived.
    """

    def play(places: list[int], sitting: Judge) -> list[RankedCandidates]:
        brackets = [_Bracket(records[place], seed) for place in places]
        while _play_round(brackets, sitting):
            pass
        return [bracket.result() for bracket in brackets]

    return in_sittings(judge, [record.prompt for record in records], play)


def first_round(records: Sequence[Candidates], judge: Judge, seed: int) -> list[RankedCandidates]:
    """The tournament's first round alone, as in RSO, which gives m / 2 pairs that share nothing.

    With no final, the best decode is the winner of the first pair.
    """
    brackets = [_Bracket(record, seed) for record in records]
    _play_round(brackets, judge)
    return [bracket.result() for bracket in brackets]


def uniform_pairs(records: Sequence[Candidates], judge: Judge, seed: int) -> list[RankedCandidates]:
    """Scores each candidate, and draws m different pairs. Those that tie are dropped."""
    ranked = []
    for record, scores in zip(records, rewards(judge, records), strict=True):
        rng = np.random.default_rng(stable_hash("pairs", seed, record.id))
        possible = list(itertools.combinations(record.distinct, 2))
        count = min(len(record.candidates), len(possible))
        drawn = [possible[place] for place in rng.choice(len(possible), count, replace=False)]
        pairs = [
            (one, other) if scores[one] > scores[other] else (other, one)
            for one, other in drawn
            if scores[one] != scores[other]
        ]
        ranked.append(record.ranked(pairs, int(scores.argmax()), scores.tolist()))
    return ranked


def _play_round(brackets: Sequence["_Bracket"], judge: Judge) -> bool:
    """False if no bracket had a game left."""
    games = [(bracket, game) for bracket in brackets for game in bracket.draw()]
    verdicts = ask(judge, [bracket.record.match(*game) for bracket, game in games])
    for (bracket, (first, second)), first_is_better in zip(games, verdicts, strict=True):
        winner, loser = (first, second) if first_is_better >= 0.5 else (second, first)
        bracket.settle(winner, loser, tied=first_is_better == 0.5)
    return bool(games)


class _Bracket:
    """One prompt's progress through the rounds."""

    def __init__(self, record: Candidates, seed: int) -> None:
        self.record = record
        self._rng = np.random.default_rng(stable_hash("tournament", seed, record.id))
        self._standing = record.distinct
        self._pairs: list[tuple[int, int]] = []
        self._rounds = 0
        self._survived: dict[int, int] = {}

    def draw(self) -> list[tuple[int, int]]:
        order = self._rng.permutation(self._standing).tolist()
        self._rounds += len(order) > 1
        return list(zip(order[::2], order[1::2], strict=False))

    def settle(self, winner: int, loser: int, *, tied: bool) -> None:
        if not tied:
            self._pairs.append((winner, loser))
        self._standing.remove(loser)
        self._survived[loser] = self._rounds - 1

    def result(self) -> RankedCandidates:
        texts = self.record.candidates
        shares = {texts[loser]: rounds / self._rounds for loser, rounds in self._survived.items()}
        winners = [winner for winner, _ in self._pairs if winner in self._standing]
        best = (winners or self._standing)[0]
        return self.record.ranked(self._pairs, best, [shares.get(text, 1.0) for text in texts])
