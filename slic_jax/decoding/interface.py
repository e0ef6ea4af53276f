"""What the decoding algorithms take and give."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from slic_jax.errors import require
from slic_jax.settings import Count, Finite, Natural, NonNegative, Settings

MAX_NEW_TOKENS = 4096
MAX_CANDIDATES = 1024

Logits = Float[Array, "prompt candidate vocab"]
#: What differs between candidates.
type State = Any
#: Maps the state, each candidate's last token (0 at first) and the step's number to the next
#: token's logits and the new state. What candidates share stays in the function's closure, out of
#: reach of the beams' reordering.
StepFunction = Callable[[State, Int[Array, "prompt candidate"], Array], tuple[Logits, State]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoding(Settings):
    """How to decode: greedily by default, by sampling at a temperature, or with beams.

    Attributes:
        num_samples: Outputs for each prompt: independent samples, or the best beams.
        top_k: Sample among this many likeliest tokens; 0 is all of them.
        max_new_tokens: The length limit, which counts EOS.
        length_penalty: A finished beam scores its log-probability over n**length_penalty, where n
            counts its tokens with EOS. This is transformers' penalty, not t5x's ((5 + n) / 6)**a.
        early_stopping: Once `num_beams` beams have finished, a prompt's search stops at once
            (True), or when no live beam beats the worst of them at its present length (False), or
            when none could at any length ("never"). These too are transformers' rules.
    """

    num_samples: Count = 1
    temperature: NonNegative = 0.0
    top_k: Natural = 0
    num_beams: Count = 1
    min_new_tokens: Natural = 0
    max_new_tokens: Count = 64
    length_penalty: Finite = 1.0
    early_stopping: bool | Literal["never"] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.min_new_tokens <= self.max_new_tokens <= MAX_NEW_TOKENS,
            f"max_new_tokens is {self.max_new_tokens}: it should be between min_new_tokens "
            f"({self.min_new_tokens}) and {MAX_NEW_TOKENS}.",
        )
        require(
            self.width <= MAX_CANDIDATES,
            f"{self.width} samples or beams for each prompt is past the limit of {MAX_CANDIDATES}.",
        )
        require(
            self.num_beams == 1 or self.temperature == 0,
            "Beam search does not sample: set either num_beams or a temperature.",
        )
        require(
            self.temperature > 0 or self.num_samples <= self.num_beams,
            f"num_samples is {self.num_samples}, which needs a temperature above 0 or as many "
            "beams: greedy decoding has only one output.",
        )

    @property
    def width(self) -> int:
        """The number of candidates that are extended at each step."""
        return max(self.num_samples, self.num_beams)


class Alphabet(NamedTuple):
    """The tokens that may be emitted: ids from 1 up to `size`. Id 0 is padding."""

    size: int
    eos_id: int


class Decodes(NamedTuple):
    """Tokens padded with 0, and whether each candidate emitted EOS before the length limit.

    Sampling also gives the state after its last step.
    """

    tokens: Int[Array, "prompt candidate token"]
    ended: Bool[Array, "prompt candidate"]
    state: State = None


def forbid(logits: Logits, alphabet: Alphabet, *, may_end: Array) -> Logits:
    """Rules out padding, rows of the output layer that have no token, and a premature EOS."""
    ids = jnp.arange(logits.shape[-1])
    allowed = (ids > 0) & (ids < alphabet.size) & (may_end | (ids != alphabet.eos_id))
    return jnp.where(allowed, logits, -jnp.inf)
