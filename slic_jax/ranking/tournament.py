"""SLiC-HF's single-elimination tournament, which gets m - 1 pairs from m candidates."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from slic_jax.data.records import Candidates, Match, RankedCandidates, stable_hash
from slic_jax.ranking.judges import Judge, ask


def tournament(records: Sequence[Candidates], judge: Judge, seed: int) -> list[RankedCandidates]:
    """Ranks each prompt's candidates, with one call of the judge per round for all prompts.

    Candidates with the same text enter once. Opponents, their order and any bye are drawn at
    random in each round, from the seed and the prompt's id alone.
    """
    brackets = [_Bracket(record, seed) for record in records]
    while games := [(bracket, game) for bracket in brackets for game in bracket.draw()]:
        verdicts = ask(judge, [bracket.match(*game) for bracket, game in games])
        for (bracket, (first, second)), first_is_better in zip(games, verdicts, strict=True):
            bracket.settle(*((first, second) if first_is_better >= 0.5 else (second, first)))
    return [bracket.result() for bracket in brackets]


class _Bracket:
    """One prompt's progress through the rounds."""

    def __init__(self, record: Candidates, seed: int) -> None:
        self._record = record
        self._rng = np.random.default_rng(stable_hash("tournament", seed, record.id))
        self._standing = sorted({record.candidates.index(text) for text in record.candidates})
        self._pairs: list[tuple[int, int]] = []

    def draw(self) -> list[tuple[int, int]]:
        order = self._rng.permutation(self._standing).tolist()
        return list(zip(order[::2], order[1::2], strict=False))

    def match(self, first: int, second: int) -> Match:
        texts = self._record.candidates
        return Match(self._record.prompt, texts[first], texts[second])

    def settle(self, winner: int, loser: int) -> None:
        self._pairs.append((winner, loser))
        self._standing.remove(loser)

    def result(self) -> RankedCandidates:
        (winner,) = self._standing
        ranking: dict[str, Any] = {"pairs": tuple(self._pairs), "best_decode": winner}
        return RankedCandidates(**dataclasses.asdict(self._record) | ranking)
