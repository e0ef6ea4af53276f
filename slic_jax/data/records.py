"""The records that flow between stages."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

Split = Literal["train", "validation", "test"]
POST_SPLITS: tuple[Split, ...] = ("train", "validation", "test")
COMPARISON_SPLITS: tuple[Split, ...] = ("train", "validation")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Prompt:
    """The whole input of the generator, and the name under which it is sampled and reported."""

    id: str
    prompt: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Post(Prompt):
    """A prompt with the summary that its author wrote."""

    reference: str


class Target(NamedTuple):
    """A summary to train on. One that met the length limit has not `ended`."""

    text: str
    ended: bool = True


class Entry(NamedTuple):
    """A question for a pointwise judge: how good is this summary of the prompt?"""

    prompt: str
    summary: str
    reference: str = ""


class Match(NamedTuple):
    """A question for a judge: is the first summary of the prompt better than the second?"""

    prompt: str
    first: str
    second: str
    reference: str = ""

    def entries(self) -> tuple[Entry, ...]:
        """Each of the two summaries alone."""
        return tuple(Entry(self.prompt, text, self.reference) for text in (self.first, self.second))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Candidates(Prompt):
    """Decodes of a prompt. One that met the length limit has not `ended`."""

    candidates: tuple[str, ...]
    ended: tuple[bool, ...]
    reference: str = ""

    @property
    def distinct(self) -> list[int]:
        """The index at which each text first appears."""
        return sorted({self.candidates.index(text) for text in self.candidates})

    def entry(self, index: int) -> Entry:
        """One candidate, for a judge."""
        return Entry(self.prompt, self.candidates[index], self.reference)

    def match(self, first: int, second: int) -> Match:
        """Two candidates, for a judge."""
        return Match(self.prompt, self.candidates[first], self.candidates[second], self.reference)

    def only(self, indices: Sequence[int]) -> "Candidates":
        """The record with just these candidates."""
        texts = tuple(self.candidates[index] for index in indices)
        ended = tuple(self.ended[index] for index in indices)
        return dataclasses.replace(self, candidates=texts, ended=ended)

    def ranked(
        self, pairs: Sequence[tuple[int, int]], best: int, scores: Sequence[float]
    ) -> "RankedCandidates":
        """The record with a judge's verdicts."""
        own = {field.name: getattr(self, field.name) for field in dataclasses.fields(Candidates)}
        return RankedCandidates(
            **own,
            pairs=tuple((int(winner), int(loser)) for winner, loser in pairs),
            best_decode=int(best),
            scores=tuple(map(float, scores)),
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RankedCandidates(Candidates):
    """Candidates with the indices of each pair's (winner, loser) and of the best, and scores."""

    pairs: tuple[tuple[int, int], ...]
    best_decode: int
    scores: tuple[float, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison(Prompt):
    """Two summaries of a prompt, one preferred. `reference` is empty where none is known."""

    chosen: str
    rejected: str
    reference: str = ""

    def match(self) -> Match:
        """The preferred summary against the other."""
        return Match(self.prompt, self.chosen, self.rejected, self.reference)

    def as_ranked(self) -> RankedCandidates:
        """A tournament of two."""
        texts = self.chosen, self.rejected
        both = Candidates(
            id=self.id,
            prompt=self.prompt,
            reference=self.reference,
            candidates=texts,
            ended=(True, True),
        )
        return both.ranked([(0, 1)], best=0, scores=[1.0, 0.0])


def sft_target(record: RankedCandidates) -> Target:
    """The reference, as y_ref."""
    return Target(record.reference)


def best_decode(record: RankedCandidates) -> Target:
    """The tournament's winner or the top score, as y_ref or as a target of continued SFT."""
    return Target(record.candidates[record.best_decode], record.ended[record.best_decode])


def stable_hash(*parts: object) -> int:
    """A 64-bit number that depends on the parts' text alone, the same in every process."""
    text = "\0".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
