"""Turns records into token arrays: the templates, what is cut to fit, and a count of the losses."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from slic_jax.data.batching import (
    INPUTS,
    IS_CANDIDATE,
    PAIRS,
    REST,
    SCORES,
    TARGETS,
    Example,
    Examples,
    stack_padded,
)
from slic_jax.data.records import (
    Comparison,
    Entry,
    Match,
    Post,
    RankedCandidates,
    Target,
    sft_target,
)
from slic_jax.data.vocabulary import EOS_ID, UNKNOWN_ID, Vocabulary
from slic_jax.errors import require
from slic_jax.settings import Count, Settings

#: The ranker reads `[CONTEXT] post [SUMMARY A] one [SUMMARY B] other`, and answers `A` or `B`.
RANKER_FRAME = ("[CONTEXT]", "[SUMMARY A]", "[SUMMARY B]")
RANKER_LABELS = ("A", "B")
#: The reward model reads `[CONTEXT] post [SUMMARY] one`, and answers `Good` or `Bad`.
REWARD_FRAME = ("[CONTEXT]", "[SUMMARY]")
REWARD_LABELS = ("Good", "Bad")

#: A long prompt is cut just before its last tokens, which hold the end of any template
#: ("TL;DR:"), so that only the post's body is shortened.
KEPT_TAIL = 16
MIN_PROMPT_TOKENS = 64
MAX_TOKENS = 8192


@dataclasses.dataclass(frozen=True, kw_only=True)
class Budget(Settings):
    """The most tokens, with EOS, in a prompt and in a summary. Neither takes from the other.

    A judge's whole input is at most `prompt`, and `summary` for each summary that it reads.
    """

    prompt: Count = 512
    summary: Count = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in (("prompt", MIN_PROMPT_TOKENS), ("summary", 2)):
            value = getattr(self, name)
            require(
                least <= value <= MAX_TOKENS,
                f"Budget.{name} is {value}: it should be between {least} and {MAX_TOKENS}.",
            )


class Featurizer:
    """Makes examples within a budget, and counts what it cuts, drops and cannot spell."""

    def __init__(self, vocabulary: Vocabulary, budget: Budget) -> None:
        self.vocabulary = vocabulary
        self.budget = budget
        self.counts: collections.Counter[str] = collections.Counter()

    def encode(self, text: str) -> list[int]:
        """All its tokens, which are counted."""
        tokens = self.vocabulary.encode(text)
        self.counts["tokens"] += len(tokens)
        self.counts["unknown"] += tokens.count(UNKNOWN_ID)
        return tokens

    def prompt(self, text: str) -> np.ndarray:
        """The generator's input."""
        return _array(self._fit_prompt(self.encode(text), self.budget.prompt - 1), [EOS_ID])

    def target(self, text: str, *, ended: bool = True) -> np.ndarray:
        """A summary as a target. A sample that never ended gets no EOS to be trained on."""
        ending = [EOS_ID] if ended else []
        return _array(self._fit_summary(text, self.budget.summary - len(ending)), ending)

    def example(self, prompt: str, target: Target) -> Example:
        """A prompt with one summary to learn."""
        return {INPUTS: self.prompt(prompt), TARGETS: self.target(target.text, ended=target.ended)}

    def post_of_match(self, prompt: str) -> np.ndarray:
        """The start of a shared-context ranker's input, which is cut alike in every match."""
        context = self.vocabulary.encode(RANKER_FRAME[0])
        room = self.budget.prompt - len(context)
        return _array(context, self._fit_prompt(self.encode(prompt), room))

    def rest_of_match(self, match: Match) -> np.ndarray:
        """The rest of its input."""
        return _array(self._marked(RANKER_FRAME[1:], (match.first, match.second)), [EOS_ID])

    def match(self, match: Match) -> np.ndarray:
        """The ranker's input."""
        return self._framed(RANKER_FRAME, match.prompt, match.first, match.second)

    def entry(self, entry: Entry) -> np.ndarray:
        """The reward model's input."""
        return self._framed(REWARD_FRAME, entry.prompt, entry.summary)

    def sft(self, posts: Iterable[Post]) -> Examples:
        """One example for each post."""
        return Examples([self.example(one.prompt, Target(one.reference)) for one in posts])

    def ranking(self, comparisons: Iterable[Comparison], *, shared: bool = False) -> Examples:
        """Each comparison in both orders, which stay together so that position bias cancels."""

        def features(match: Match) -> Example:
            if shared:
                return {INPUTS: self.post_of_match(match.prompt), REST: self.rest_of_match(match)}
            return {INPUTS: self.match(match)}

        inputs = (
            [features(one.match()), features(Match(one.prompt, one.rejected, one.chosen))]
            for one in comparisons
        )
        return self._labelled(inputs, RANKER_LABELS)

    def reward(self, comparisons: Iterable[Comparison]) -> Examples:
        """Each comparison's two summaries, which stay together so that the post is no cue."""
        inputs = (
            [{INPUTS: self.entry(entry)} for entry in one.match().entries()] for one in comparisons
        )
        return self._labelled(inputs, REWARD_LABELS)

    def calibration(
        self,
        records: Iterable[RankedCandidates],
        y_ref: Callable[[RankedCandidates], Target] = sft_target,
    ) -> Examples:
        """One example for each prompt that has a usable pair."""
        rows = (self._calibration_example(record, y_ref(record)) for record in records)
        return Examples([row for row in rows if row is not None])

    def report(self) -> dict[str, float]:
        """The counts, with unknown tokens as a percentage of all."""
        report: dict[str, float] = dict(self.counts)
        tokens, unknown = report.pop("tokens", 0), report.pop("unknown", 0)
        return report | {"% unknown tokens": round(100 * unknown / max(tokens, 1), 3)}

    def _framed(self, frame: Sequence[str], prompt: str, *summaries: str) -> np.ndarray:
        """A judge's input. The post may use any room that the summaries leave."""
        context, rest = self.vocabulary.encode(frame[0]), self._marked(frame[1:], summaries)
        whole = self.budget.prompt + len(summaries) * self.budget.summary
        post = self._fit_prompt(self.encode(prompt), whole - len(context) - len(rest) - 1)
        return _array(context, post, rest, [EOS_ID])

    def _marked(self, markers: Sequence[str], summaries: Sequence[str]) -> list[int]:
        tokens = []
        for marker, summary in zip(markers, summaries, strict=True):
            tokens += self.vocabulary.encode(marker)
            tokens += self._fit_summary(summary, self.budget.summary)
        return tokens

    def _labelled(self, inputs: Iterable[Sequence[Example]], labels: Sequence[str]) -> Examples:
        """Each two inputs with the two labels, unless nothing tells them apart."""
        targets = [_array([token, EOS_ID]) for token in label_tokens(self.vocabulary, labels)]
        rows = []
        for both in inputs:
            if all(map(np.array_equal, both[0].values(), both[1].values())):
                self.counts["identical pairs dropped"] += 1
                continue
            rows += [one | {TARGETS: label} for one, label in zip(both, targets, strict=True)]
        return Examples(rows, group_size=2)

    def _calibration_example(self, record: RankedCandidates, y_ref: Target) -> Example | None:
        """Target 0 is y_ref. Each distinct sequence appears once, however many pairs it is in."""
        sequences = [
            tuple(self.target(text, ended=ended))
            for text, ended in zip(record.candidates, record.ended, strict=True)
        ]
        place = {tuple(self.target(y_ref.text, ended=y_ref.ended)): 0}
        score_at: dict[int, float] = {}
        for tokens, score in zip(sequences, record.scores, strict=True):
            if tokens:
                score_at.setdefault(place.setdefault(tokens, len(place)), score)
        pairs = []
        for winner, loser in record.pairs:
            pair = sequences[winner], sequences[loser]
            if pair[0] == pair[1]:
                self.counts["identical pairs dropped"] += 1
            elif not all(pair):
                self.counts["pairs with no tokens dropped"] += 1
            else:
                pairs.append([place[tokens] for tokens in pair])
        if not pairs:
            self.counts["prompts with no pair dropped"] += 1
            return None
        return {
            INPUTS: self.prompt(record.prompt),
            TARGETS: stack_padded([_array(tokens) for tokens in place]),
            PAIRS: np.array(pairs, np.int32),
            SCORES: np.array([score_at.get(at, 0) for at in place.values()], np.float32),
            IS_CANDIDATE: np.array([at in score_at for at in place.values()], np.int32),
        }

    def _fit_prompt(self, tokens: list[int], room: int) -> list[int]:
        if len(tokens) <= room:
            return tokens
        self.counts["prompts cut"] += 1
        return tokens[: room - KEPT_TAIL] + tokens[-KEPT_TAIL:]

    def _fit_summary(self, text: str, room: int) -> list[int]:
        tokens = self.encode(text)
        if len(tokens) > room:
            self.counts["summaries cut"] += 1
        return tokens[:room]


def label_tokens(vocabulary: Vocabulary, labels: Sequence[str]) -> tuple[int, ...]:
    """The tokens by which a judge answers."""
    encoded = [vocabulary.encode(label) for label in labels]
    require(
        all(len(tokens) == 1 for tokens in encoded),
        f"The judge needs a vocabulary in which each of {labels} is one token.",
    )
    return tuple(tokens[0] for tokens in encoded)


def _array(*parts: Sequence[int]) -> np.ndarray:
    return np.concatenate([np.asarray(part, np.int32) for part in parts])
