"""The records that flow between stages."""

import dataclasses
import hashlib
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


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison(Prompt):
    """Two summaries of a prompt, one preferred. `reference` is empty where none is known."""

    chosen: str
    rejected: str
    reference: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Candidates(Prompt):
    """Decodes of a prompt. One that met the length limit has not `ended`."""

    candidates: tuple[str, ...]
    ended: tuple[bool, ...]
    reference: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RankedCandidates(Candidates):
    """Candidates with the indices of each match's (winner, loser), and of the overall winner."""

    pairs: tuple[tuple[int, int], ...]
    best_decode: int


class Match(NamedTuple):
    """A question for a judge: is the first summary of the prompt better than the second?"""

    prompt: str
    first: str
    second: str


def stable_hash(*parts: object) -> int:
    """A 64-bit number that depends on the parts' text alone, the same in every process."""
    text = "\0".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
