"""What the driver and the workers agree on. Both environments import this."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

CANDIDATES = 8
BEAMS = 4
TEMPERATURE, TOP_K = 0.7, 40
#: Where every side has to decode the same number of tokens, and where samples may end.
FIXED_TOKENS, MOST_TOKENS = 40, 64
MARGIN, REGULARIZER_WEIGHT = 1.0, 0.1
#: Too small to move the weights, so that each repeat is the same work, with the same loss.
LEARNING_RATE = 1e-12


class Item(NamedTuple):
    """A prompt with its reference and other summaries."""

    prompt: str
    reference: str
    candidates: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Setup:
    """What a side needs to get ready for a work.

    Attributes:
        model: A Hugging Face folder.
        scratch: A folder for converted weights and caches.
        batch: For a peer, the items that it takes at a time.
    """

    model: str
    precision: Any
    device: str
    scratch: str
    batch: int = 0


#: Does a work on texts, and returns numbers or texts that other sides should agree with.
Work = Callable[[Sequence[Item]], list[Any]]
#: A library: for each work that it can do, a function that loads the model.
Side = dict[str, Callable[[Setup], Work]]


def bracket(candidates: int) -> list[tuple[int, int]]:
    """The (winner, loser) pairs of a tournament in which the earlier candidate always wins."""
    return [(loser & (loser - 1), loser) for loser in range(1, candidates)]


def match_text(prompt: str, first: str, second: str) -> str:
    """The ranker's input."""
    return f"[CONTEXT] {prompt} [SUMMARY A] {first} [SUMMARY B] {second}"


def by_length(tokens: Sequence[Sequence[Any]], size: int) -> Iterator[list[int]]:
    """The places of the sequences, in batches of like length."""
    order = sorted(range(len(tokens)), key=lambda place: -len(tokens[place]))
    return (order[start : start + size] for start in range(0, len(order), size))
