"""The demo's data: short made-up posts, and preferences that follow from a known rule.

A post states four facts about a character. A summary earns a point for each that it covers, and
loses two for each that it invents. Invented facts come from the same lists as true ones, and make
a summary longer just as true ones do, so only a judge that reads the post can tell them apart.
"""

import dataclasses
import random
import re
from collections.abc import Sequence
from typing import NamedTuple

from slic_jax.data.records import Comparison, Match, Post, Split
from slic_jax.errors import require
from slic_jax.settings import Count, Seed, Settings

INVENTION_PENALTY = 2
MAX_ROWS = 1_000_000

_FACTS_PER_POST = 4
_NAMES = ("Anna", "David", "Emma", "Jack", "Maria", "Paul", "Sarah", "Tom")
_VALUES_OF = {
    "lives in": ("Berlin", "Boston", "London", "Paris", "Rome", "Tokyo"),
    "is a": ("chef", "farmer", "lawyer", "nurse", "pilot", "teacher"),
    "has a": ("cat", "dog", "horse", "rabbit"),
    "plays": ("golf", "guitar", "piano", "soccer", "tennis"),
    "likes": ("cheese", "coffee", "pizza", "rice", "tea"),
    "speaks": ("French", "German", "Italian", "Spanish"),
}
_CHATTER = ("Hello everyone.", "Long story.", "First post here.", "Sorry for this.", "Hi again.")
_FACTS = [f"{verb} {value}" for verb, values in _VALUES_OF.items() for value in values]
_CLAIMS = {*_NAMES, *(value for values in _VALUES_OF.values() for value in values)}


class _Habits(NamedTuple):
    """The chances that a summary covers 1, 2, 3 or 4 facts, and that it invents one."""

    coverage: tuple[float, ...]
    invention: float
    takes_the_first_facts: bool


#: Like real TL;DRs, the references are terse, favour the post's opening and are sometimes wrong,
#: so imitating them leaves room to improve.
_REFERENCE_HABITS = _Habits((0.1, 0.7, 0.15, 0.05), 0.2, takes_the_first_facts=True)
_COMPARED_HABITS = _Habits((0.25, 0.25, 0.25, 0.25), 0.45, takes_the_first_facts=False)


def rule_score(prompt: str, summary: str) -> int:
    """Facts of the post that the summary covers, less the penalty for those it invents."""
    covered = sum(fact in prompt and fact in summary for fact in _FACTS)
    invented = _claims(summary) - _claims(prompt)
    return covered - INVENTION_PENALTY * len(invented)


def rule_judge(matches: Sequence[Match]) -> list[float]:
    """The rule as a judge."""
    gaps = (
        rule_score(one.prompt, one.first) - rule_score(one.prompt, one.second) for one in matches
    )
    return [0.5 if gap == 0 else float(gap > 0) for gap in gaps]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Synthetic(Settings):
    """How much data to make.

    Attributes:
        flip_labels: Prefer the summary that the rule scores lower. As a control, this shows
            whether a gain comes from the comparisons.
    """

    train_posts: Count = 512
    validation_posts: Count = 32
    test_posts: Count = 128
    train_comparisons: Count = 640
    validation_comparisons: Count = 128
    flip_labels: bool = False
    seed: Seed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        largest = max(*self._post_counts.values(), *self._comparison_counts.values())
        require(largest <= MAX_ROWS, f"A synthetic split has at most {MAX_ROWS:,} rows.")

    def posts(self) -> dict[Split, list[Post]]:
        """Posts with reference summaries."""
        return {
            split: [self._post(f"post-{split}-{number}") for number in range(count)]
            for split, count in self._post_counts.items()
        }

    def comparisons(self) -> dict[Split, list[Comparison]]:
        """Comparisons, each of a post of its own, with no ties."""
        return {
            split: [self._comparison(f"comparison-{split}-{number}") for number in range(count)]
            for split, count in self._comparison_counts.items()
        }

    @property
    def _post_counts(self) -> dict[Split, int]:
        return {
            "train": self.train_posts,
            "validation": self.validation_posts,
            "test": self.test_posts,
        }

    @property
    def _comparison_counts(self) -> dict[Split, int]:
        return {"train": self.train_comparisons, "validation": self.validation_comparisons}

    def _post(self, name: str) -> Post:
        story = _Story(f"{self.seed}/{name}")
        return Post(id=name, prompt=story.prompt, reference=story.summary(_REFERENCE_HABITS))

    def _comparison(self, name: str) -> Comparison:
        story = _Story(f"{self.seed}/{name}")
        by_score: dict[int, str] = {}
        while len(by_score) < 2:
            summary = story.summary(_COMPARED_HABITS)
            by_score[rule_score(story.prompt, summary)] = summary
        rejected, chosen = (by_score[key] for key in sorted(by_score, reverse=self.flip_labels))
        return Comparison(id=name, prompt=story.prompt, chosen=chosen, rejected=rejected)


class _Story:
    """A character's facts, and the texts about them."""

    def __init__(self, seed: str) -> None:
        self._rng = rng = random.Random(seed)
        self._name = rng.choice(_NAMES)
        facts = [f"{verb} {rng.choice(values)}" for verb, values in _VALUES_OF.items()]
        rng.shuffle(facts)
        self._true, self._false = facts[:_FACTS_PER_POST], facts[_FACTS_PER_POST:]
        sentences = [self._sentence(self._true[:2]), self._sentence(self._true[2:])]
        self.prompt = " ".join([rng.choice(_CHATTER), *sentences]) + "\n\nTL;DR:"

    def summary(self, habits: _Habits) -> str:
        rng = self._rng
        (count,) = rng.choices(range(1, _FACTS_PER_POST + 1), habits.coverage)
        among = self._true[:count] if habits.takes_the_first_facts else self._true
        facts = sorted(rng.sample(among, count), key=self._true.index)
        if rng.random() < habits.invention:
            facts.insert(rng.randint(0, count), rng.choice(self._false))
        return self._sentence(facts)

    def _sentence(self, facts: Sequence[str]) -> str:
        return f"{self._name} {' and '.join(facts)}."


def _claims(text: str) -> set[str]:
    return _CLAIMS.intersection(re.findall(r"\w+", text))
