"""Greedy decoding, and temperature and top-k sampling, in one compiled loop."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from slic_jax.decoding import selection
from slic_jax.decoding.interface import Alphabet, Decodes, Decoding, State, StepFunction, forbid


class _Loop(NamedTuple):
    step: Array
    state: State
    last: Int[Array, "prompt candidate"]
    tokens: Int[Array, "prompt candidate token"]
    ended: Bool[Array, "prompt candidate"]


def sample(
    step_function: StepFunction,
    state: State,
    live: Bool[Array, " prompt"],
    keys: Key[Array, " prompt"],
    alphabet: Alphabet,
    decoding: Decoding,
    narrower: Sequence[tuple[int, StepFunction]] = (),
) -> Decodes:
    """Draws `num_samples` candidates for each live prompt, and stops when all have ended.

    A sample depends on its prompt's key and its own index alone, not on the rest of the batch.

    Each of the `narrower` functions takes over, after the first step, once no more than its number
    of candidates are unfinished. The last token of the others is then 0.
    """
    shape = (len(live), decoding.num_samples)

    def draw(logits: Float[Array, " vocab"], key: Array, index: Array, step: Array) -> Array:
        if decoding.temperature == 0:
            return selection.top_k(logits, 1)[1][0]
        key = jax.random.fold_in(jax.random.fold_in(key, index), step)
        if 0 < decoding.top_k < len(logits):
            top_logits, top_ids = selection.top_k(logits, decoding.top_k)
            return top_ids[jax.random.categorical(key, top_logits / decoding.temperature)]
        return selection.categorical(key, logits / decoding.temperature)

    draw_all = jax.vmap(jax.vmap(draw, (0, None, 0, None)), (0, 0, None, None))

    def more_than(count: int, loop: _Loop) -> Array:
        unfinished = (~loop.ended).sum() > count
        return (loop.step < decoding.max_new_tokens) & (unfinished | (loop.step == 0))

    def advance(function: StepFunction, loop: _Loop) -> _Loop:
        logits, state = function(loop.state, loop.last, loop.step)
        logits = forbid(logits, alphabet, may_end=loop.step >= decoding.min_new_tokens)
        drawn = draw_all(logits, keys, jnp.arange(decoding.num_samples), loop.step)
        drawn = jnp.where(loop.ended, 0, drawn)
        tokens = loop.tokens.at[:, :, loop.step].set(drawn)
        ended = loop.ended | (drawn == alphabet.eos_id)
        return _Loop(loop.step + 1, state, jnp.where(ended, 0, drawn), tokens, ended)

    loop = _Loop(
        step=jnp.zeros((), int),
        state=state,
        last=jnp.zeros(shape, int),
        tokens=jnp.zeros((*shape, decoding.max_new_tokens), int),
        ended=jnp.broadcast_to(~live[:, None], shape),
    )
    for count, successor in (*narrower, (0, step_function)):
        goes_on = functools.partial(more_than, count)
        loop = jax.lax.while_loop(goes_on, functools.partial(advance, step_function), loop)
        step_function = successor
    return Decodes(loop.tokens, loop.ended, loop.state)
