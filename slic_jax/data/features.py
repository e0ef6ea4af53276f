"""Turns records into token arrays: the templates, what is cut to fit, and a count of the losses."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np

from slic_jax.data.batching import INPUTS, PAIRS, TARGETS, Example, Examples, stack_padded
from slic_jax.data.records import Comparison, Match, Post, RankedCandidates
from slic_jax.data.vocabulary import EOS_ID, UNKNOWN_ID, Vocabulary
from slic_jax.errors import require
from slic_jax.settings import Count, Settings

#: The ranker reads `[CONTEXT] post [SUMMARY A] one [SUMMARY B] other`, and answers `A` or `B`.
RANKER_FRAME = ("[CONTEXT]", "[SUMMARY A]", "[SUMMARY B]")
RANKER_LABELS = ("A", "B")

#: A long prompt is cut just before its last tokens, which hold the end of any template
#: ("TL;DR:"), so that only the post's body is shortened.
KEPT_TAIL = 16
MIN_PROMPT_TOKENS = 64
MAX_TOKENS = 8192


@dataclasses.dataclass(frozen=True, kw_only=True)
class Budget(Settings):
    """The most tokens, with EOS, in a prompt and in a summary. Neither takes from the other.

    The ranker's whole input is at most `prompt + 2 * summary`.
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

    def prompt(self, text: str) -> np.ndarray:
        """The generator's input."""
        return _array(self._fit_prompt(self._encode(text), self.budget.prompt - 1), [EOS_ID])

    def target(self, text: str, *, ended: bool = True) -> np.ndarray:
        """A summary as a target. A sample that never ended gets no EOS to be trained on."""
        ending = [EOS_ID] if ended else []
        return _array(self._fit_summary(text, self.budget.summary - len(ending)), ending)

    def match(self, match: Match) -> np.ndarray:
        """The ranker's input. The post may use any room that the summaries leave."""
        context, summary_a, summary_b = self._frame
        first = self._fit_summary(match.first, self.budget.summary)
        second = self._fit_summary(match.second, self.budget.summary)
        rest = [*summary_a, *first, *summary_b, *second, EOS_ID]
        room = self.budget.prompt + 2 * self.budget.summary - len(context) - len(rest)
        post = self._fit_prompt(self._encode(match.prompt), room)
        return _array(context, post, rest)

    def sft(self, posts: Iterable[Post]) -> Examples:
        """One example for each post."""
        return Examples(
            [
                {INPUTS: self.prompt(one.prompt), TARGETS: self.target(one.reference)}
                for one in posts
            ]
        )

    def ranking(self, comparisons: Iterable[Comparison]) -> Examples:
        """Each comparison in both orders, which stay together so that position bias cancels."""
        label_a, label_b = (_array([token, EOS_ID]) for token in ranker_labels(self.vocabulary))
        rows = []
        for one in comparisons:
            chosen_first = self.match(Match(one.prompt, one.chosen, one.rejected))
            chosen_second = self.match(Match(one.prompt, one.rejected, one.chosen))
            if np.array_equal(chosen_first, chosen_second):
                self.counts["identical pairs dropped"] += 1
                continue
            rows.append({INPUTS: chosen_first, TARGETS: label_a})
            rows.append({INPUTS: chosen_second, TARGETS: label_b})
        return Examples(rows, group_size=2)

    def calibration(self, records: Iterable[RankedCandidates]) -> Examples:
        """One example for each prompt that has a usable pair."""
        rows = (self._calibration_example(record) for record in records)
        return Examples([row for row in rows if row is not None])

    def report(self) -> dict[str, float]:
        """The counts, with unknown tokens as a percentage of all."""
        report: dict[str, float] = dict(self.counts)
        tokens, unknown = report.pop("tokens", 0), report.pop("unknown", 0)
        return report | {"% unknown tokens": round(100 * unknown / max(tokens, 1), 3)}

    def _calibration_example(self, record: RankedCandidates) -> Example | None:
        """Target 0 is y_ref. Each distinct sequence appears once, however many pairs it is in."""
        sequences = [
            tuple(self.target(text, ended=ended))
            for text, ended in zip(record.candidates, record.ended, strict=True)
        ]
        place = {tuple(self.target(record.reference)): 0}
        pairs = []
        for winner, loser in record.pairs:
            pair = sequences[winner], sequences[loser]
            if pair[0] == pair[1]:
                self.counts["identical pairs dropped"] += 1
            elif not all(pair):
                self.counts["pairs with no tokens dropped"] += 1
            else:
                pairs.append([place.setdefault(tokens, len(place)) for tokens in pair])
        if not pairs:
            self.counts["prompts with no pair dropped"] += 1
            return None
        return {
            INPUTS: self.prompt(record.prompt),
            TARGETS: stack_padded([_array(tokens) for tokens in place]),
            PAIRS: np.array(pairs, np.int32),
        }

    @functools.cached_property
    def _frame(self) -> list[list[int]]:
        return [self.vocabulary.encode(marker) for marker in RANKER_FRAME]

    def _encode(self, text: str) -> list[int]:
        tokens = self.vocabulary.encode(text)
        self.counts["tokens"] += len(tokens)
        self.counts["unknown"] += tokens.count(UNKNOWN_ID)
        return tokens

    def _fit_prompt(self, tokens: list[int], room: int) -> list[int]:
        if len(tokens) <= room:
            return tokens
        self.counts["prompts cut"] += 1
        return tokens[: room - KEPT_TAIL] + tokens[-KEPT_TAIL:]

    def _fit_summary(self, text: str, room: int) -> list[int]:
        tokens = self._encode(text)
        if len(tokens) > room:
            self.counts["summaries cut"] += 1
        return tokens[:room]


def ranker_labels(vocabulary: Vocabulary) -> tuple[int, ...]:
    """The tokens by which the ranker prefers the first summary, and the second."""
    labels = [vocabulary.encode(label) for label in RANKER_LABELS]
    require(
        all(len(tokens) == 1 for tokens in labels),
        f"The ranker needs a vocabulary in which each of {RANKER_LABELS} is one token.",
    )
    return tuple(tokens[0] for tokens in labels)


def _array(*parts: Sequence[int]) -> np.ndarray:
    return np.concatenate([np.asarray(part, np.int32) for part in parts])
