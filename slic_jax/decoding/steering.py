"""Wrappers of a step function, for sampling: forcing a start and an end, and noting the rivals."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from slic_jax.decoding import selection
from slic_jax.decoding.interface import Logits, State, StepFunction


def steered(
    function: StepFunction,
    prefixes: Int[Array, "prompt candidate token"],
    limits: Int[Array, "prompt candidate"],
    eos_id: int,
) -> StepFunction:
    """Each candidate starts with its prefix, and has EOS after its limit of tokens."""

    def step(state: State, last: Array, number: Array) -> tuple[Logits, State]:
        logits, state = function(state, last, number)
        forced = jnp.where(number >= limits, eos_id, prefixes[..., number])[..., None]
        only = jnp.where(jnp.arange(logits.shape[-1]) == forced, 0, -jnp.inf)
        return jnp.where(forced > 0, only, logits), state

    return step


class Noted(NamedTuple):
    """A state, with the likeliest tokens of each step so far and their probabilities."""

    state: State
    ids: Int[Array, "prompt candidate token rank"]
    probabilities: Float[Array, "prompt candidate token rank"]

    @classmethod
    def empty(cls, state: State, shape: tuple[int, ...]) -> "Noted":
        """Before the first step."""
        return cls(state, jnp.zeros(shape, int), jnp.zeros(shape))


def noting(function: StepFunction) -> StepFunction:
    """The same steps, on a `Noted` state."""

    def step(noted: Noted, last: Array, number: Array) -> tuple[Logits, Noted]:
        logits, state = function(noted.state, last, number)
        ranks = noted.ids.shape[-1]
        top, ids = jax.vmap(jax.vmap(lambda row: selection.top_k(row, ranks)))(logits)
        probabilities = jnp.exp(top - jax.nn.logsumexp(logits, axis=-1, keepdims=True))
        return logits, Noted(
            state,
            noted.ids.at[:, :, number].set(ids),
            noted.probabilities.at[:, :, number].set(probabilities),
        )

    return step
