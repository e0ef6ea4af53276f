"""A model's greedy answers, which are made once and are the same for every method."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from slic_jax.confidence.backends.interface import Reply, Request
from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.data.arithmetic import Group, is_right
from slic_jax.data.calibrated_math import Problem
from slic_jax.data.records import Entry
from slic_jax.errors import require
from slic_jax.ranking.judges import PointwiseJudge

ANSWER_TOKENS = 16

#: By the ids of the questions that a method was given. None is a reply that could not be read.
Confidences = dict[str, float | None]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Answered(Problem):
    """`likelihood` is the geometric mean of the probabilities of its tokens and its end."""

    answer: str
    correct: bool
    likelihood: float | None


@dataclasses.dataclass(frozen=True)
class Checker(PointwiseJudge):
    """Scores a right answer 1, and a wrong one 0."""

    def score(self, entries: Sequence[Entry]) -> list[bool]:
        """By arithmetic, and not by the reference."""
        return [is_right(one.prompt, one.summary) for one in entries]


class Shift(NamedTuple):
    """The answers, divided for training on one group.

    Attributes:
        evaluated: That group's test split, and all of the other two groups.
    """

    train: list[Answered]
    validation: list[Answered]
    evaluated: list[Answered]

    @classmethod
    def of(cls, answers: Sequence[Answered], group: Group) -> "Shift":
        """With `group` as the one that is trained on."""
        parts: dict[str, list[Answered]] = {"train": [], "validation": [], "test": []}
        for one in answers:
            parts[one.split if one.group == group else "test"].append(one)
        require(all(parts.values()), f"{group} has too few questions to be split.")
        return cls(*parts.values())


def answer(model: LanguageModel, problems: Sequence[Problem]) -> list[Answered]:
    """Each problem with the first line of the model's reply."""
    replies = model.ask([Request((one.prompt,), ANSWER_TOKENS, top_tokens=1) for one in problems])
    names = [field.name for field in dataclasses.fields(Problem)]
    return [
        Answered(
            **{name: getattr(one, name) for name in names},
            answer=reply.text.strip().partition("\n")[0].strip(),
            correct=is_right(one.prompt, reply.text),
            likelihood=_likelihood(reply),
        )
        for one, reply in zip(problems, replies, strict=True)
    ]


def accuracies(answers: Iterable[Answered]) -> dict[str, Fraction]:
    """That of each sub-task. It is exact, since in floats 100 * 0.29 is under 29."""
    verdicts = collections.defaultdict(list)
    for one in answers:
        verdicts[one.subtask].append(one.correct)
    return {name: Fraction(sum(own), len(own)) for name, own in verdicts.items()}


def _likelihood(reply: Reply) -> float | None:
    written, chances = "", []
    for (text, chance), *_ in filter(None, reply.top):
        written += text
        chances.append(chance)
        if "\n" in written.lstrip():
            break
    return min(1.0, math.prod(chances) ** (1 / len(chances))) if chances else None
