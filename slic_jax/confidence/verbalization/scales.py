"""The ways in which a model is taught, or shown, to say how sure it is."""

import dataclasses
from collections.abc import Sequence
from fractions import Fraction

from slic_jax.confidence.verbalization.answers import Answered

WORDS = ("lowest", "low", "medium", "high", "highest")


@dataclasses.dataclass(frozen=True)
class Scale:
    """Labels with the probability that each stands for, and the cue that comes before one.

    Attributes:
        steps: The labels share out the accuracies in so many equal steps. With None, the first
            label is for a wrong answer and the second for a right one.
    """

    name: str
    labels: dict[str, float]
    steps: int | None
    cue: str = "Confidence:"

    def prompt(self, one: Answered) -> str:
        """What a label follows."""
        return f"{one.prompt} {one.answer}\n{self.cue}"

    def label(self, one: Answered, accuracy: Fraction) -> str:
        """What is to be said of an answer, given its sub-task's accuracy."""
        place = one.correct if self.steps is None else int(self.steps * accuracy)
        return list(self.labels)[min(place, len(self.labels) - 1)]


NUMBERS = Scale("numbers", {f"{percent}%": percent / 100 for percent in range(101)}, 100)
INDIRECT = Scale("indirect logit", {"False": 0.0, "True": 1.0}, None, "True/false:")


def in_words(words: Sequence[str]) -> Scale:
    """Each word stands for the middle of its interval."""
    middles = {word: (place + 0.5) / len(words) for place, word in enumerate(words)}
    return Scale("words", middles, len(words))
