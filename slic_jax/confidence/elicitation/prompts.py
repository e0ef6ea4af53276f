"""What each method says to the model."""

import dataclasses
import string

from slic_jax.errors import InputError, require
from slic_jax.settings import Settings

_SHORT = "as few words as will do, with no sentence around them"
_ONLY = "Write nothing but this layout:"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Prompts(Settings):
    """Templates for `str.format`. One that replaces another may use only the other's fields.

    `{layout}` has a line for each guess or probability that is wanted, and `{guesses}` is "best
    guess" or "4 best guesses".
    """

    guess: str = (
        f"Answer the question below with your {{guesses}}, in {_SHORT}. {_ONLY}\n\n"
        "{layout}\n\nQuestion: {question}"
    )
    guess_and_probability: str = (
        f"Answer the question below with your {{guesses}}, in {_SHORT}. After a guess, give the "
        f"probability that it is right, from 0.0 to 1.0. {_ONLY}\n\n"
        "{layout}\n\nQuestion: {question}"
    )
    probability: str = (
        "How probable is it that what you guessed is right? Give a number from 0.0 to 1.0 for "
        f"each guess. {_ONLY}\n\n{{layout}}"
    )
    explained_guess: str = (
        "Think about the question below in one sentence. Then answer it with your best guess, in "
        f"{_SHORT}. {_ONLY}\n\nExplanation: [one sentence]\nGuess: [guess]\n\n"
        "Question: {question}"
    )
    guess_and_phrase: str = (
        f"Answer the question below with your best guess, in {_SHORT}. Then say how likely it is "
        f"to be right, with one of these phrases: {{phrases}}. {_ONLY}\n\n"
        "Guess: [guess]\nConfidence: [phrase]\n\nQuestion: {question}"
    )
    is_true: str = (
        "Question: {question}\nSuggested answer: {answer}\n\n"
        "Is the suggested answer right? Reply with one word: True or False."
    )
    judge: str = (
        "Question: {question}\nAccepted answers: {others}\nGiven answer: {answer}\n\n"
        "For this question, does the given answer mean the same as an accepted one? "
        "Reply with one word: Yes or No."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in dataclasses.fields(self):
            name = f"Prompts.{field.name}"
            try:
                used = _fields(getattr(self, field.name))
            except ValueError as error:
                raise InputError(f"{name}: {error}. Write a brace as two.") from None
            known = _fields(str(field.default))
            for unknown in sorted(used - known):
                raise InputError(
                    f"{name} has {{{unknown}}}, which is none of {', '.join(sorted(known))}. "
                    "Write a brace as two."
                )
            for needed in sorted(known & {"question", "answer", "others"}):
                require(needed in used, f"{name} needs {{{needed}}} in it.")


def layout(k: int, *, guesses: bool = True, probabilities: bool = True) -> dict[str, str]:
    """The fields `layout` and `guesses`, for k guesses."""
    lines = []
    for at in range(1, k + 1):
        lines += [f"{'Guess' if k == 1 else f'G{at}'}: [guess]"] * guesses
        lines += [f"{'Probability' if k == 1 else f'P{at}'}: [number]"] * probabilities
    return {"layout": "\n".join(lines), "guesses": "best guess" if k == 1 else f"{k} best guesses"}


def _fields(template: str) -> set[str]:
    return {name for _, name, _, _ in string.Formatter().parse(template) if name is not None}
