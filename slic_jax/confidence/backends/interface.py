"""What the studies ask of a language model, and what a back end has to do for that."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol


@dataclasses.dataclass(frozen=True)
class Request:
    """One reply to be written.

    Attributes:
        turns: The user's, then the model's, and so on, ending with the user's.
        prefix: The start of the reply, which the model is made to continue.
        max_tokens: The most that it may add.
        sample: Tells apart the draws at a temperature, which are otherwise the same request.
        top_tokens: How many of the likeliest tokens to report at each position.
    """

    turns: tuple[str, ...]
    max_tokens: int
    prefix: str = ""
    temperature: float = 0.0
    sample: int = 0
    top_tokens: int = 0


class Reply(NamedTuple):
    """What follows the prefix; and at each token, the likeliest with their probabilities."""

    text: str
    top: Sequence[Sequence[tuple[str, float]]] = ()


class Needs(NamedTuple):
    """What a study will ask for. Each text names the part of it that needs the thing, if any."""

    max_tokens: int
    temperature: float = 1.0
    sampling: str = ""
    prefixes: str = ""
    tokenizer: str = ""
    top_tokens: int = 0


class Probe(NamedTuple):
    """Requests whose replies show what a back end really does. `fault` says what is amiss."""

    requests: Sequence[Request]
    fault: Callable[[Sequence[Reply]], str | None]


#: Takes finished replies. It may be called from any thread.
Keep = Callable[[Mapping[Request, Reply]], None]


class Backend(Protocol):
    """Something that writes replies."""

    @property
    def name(self) -> str:
        """For reports."""

    @property
    def identity(self) -> Mapping[str, Any]:
        """All that its replies depend on, besides the requests."""

    def probes(self, needs: Needs) -> Sequence[Probe]:
        """Refuses what it is known to lack, and says how to find out the rest."""

    def answer(self, requests: Sequence[Request], keep: Keep) -> None:
        """Hands over each reply as soon as it is finished, so that a failure loses none."""

    def count_tokens(self, text: str) -> int:
        """Only for a study that has declared its need of a tokenizer."""
