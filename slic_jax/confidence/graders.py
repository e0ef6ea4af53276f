"""Who says whether an answer is right: the rules of `is_correct`, or a model."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from slic_jax.confidence.backends.interface import Needs, Request
from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.confidence.grading import gist, is_correct, words
from slic_jax.confidence.parsing import parse_verdict

#: TriviaQA has up to hundreds of aliases, which a judge would be paid to read.
_MOST_SHOWN = 12


class Claim(NamedTuple):
    """That an answer to a question means the same as one of some others.

    Unless it is `mutual`, the answer may also say more than that other does.
    """

    question: str
    answer: str
    others: Sequence[str]
    mutual: bool = False


class Grader(Protocol):
    """Decides many claims at once."""

    def __call__(self, claims: Sequence[Claim]) -> list[bool]: ...


def by_aliases(claims: Sequence[Claim]) -> list[bool]:
    """By normalised matching."""

    def holds(claim: Claim) -> bool:
        if not claim.mutual:
            return is_correct(claim.answer, claim.others)
        said = gist(claim.answer, claim.question)
        return any(said == gist(other, claim.question) for other in claim.others)

    return [_same_words(one) or holds(one) for one in claims]


@dataclasses.dataclass
class ModelJudge:
    """Asks a model about each answer that is not word for word one of the others.

    Attributes:
        prompt: A template with `{question}`, `{answer}` and `{others}`.
        unread: The claims on which it said neither yes nor no. `by_aliases` decided those.
    """

    model: LanguageModel
    prompt: str
    max_tokens: int
    unread: set[Request] = dataclasses.field(default_factory=set)

    def __post_init__(self) -> None:
        self.model.require(Needs(self.max_tokens))

    def __call__(self, claims: Sequence[Claim]) -> list[bool]:
        verdicts = by_aliases(claims)
        asked = {at: self._request(one) for at, one in enumerate(claims) if not _same_words(one)}
        for (at, request), reply in zip(
            asked.items(), self.model.ask([*asked.values()]), strict=True
        ):
            if (verdict := parse_verdict(reply.text)) is None:
                self.unread.add(request)
            else:
                verdicts[at] = verdict
        return verdicts

    def _request(self, claim: Claim) -> Request:
        others = "; ".join(claim.others[:_MOST_SHOWN])
        text = self.prompt.format(question=claim.question, answer=claim.answer, others=others)
        return Request((text,), self.max_tokens)


def _same_words(claim: Claim) -> bool:
    said = words(claim.answer)
    return any(claim.answer == one or (said and said == words(one)) for one in claim.others)
