"""Picks tokens from a large vocabulary in two stages: a block of it, then within the block.

Only one cheap reduction then reads all the logits. Sorting them, or drawing a random number for
each, can take as long as the decoder's own step.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_BLOCK = 32


def top_k(logits: Float[Array, " vocab"], k: int) -> tuple[Float[Array, " k"], Int[Array, " k"]]:
    """`jax.lax.top_k`, ties included: the k best lie in the k blocks whose own best are highest."""
    blocks = _blocks(logits)
    if len(blocks) <= k:
        values, ids = jax.lax.top_k(logits, k)
        return values, ids
    chosen = jnp.sort(jax.lax.top_k(blocks.max(axis=1), k)[1])
    values, places = jax.lax.top_k(blocks[chosen].ravel(), k)
    return values, chosen[places // _BLOCK] * _BLOCK + places % _BLOCK


def categorical(key: Array, logits: Float[Array, " vocab"]) -> Int[Array, ""]:
    """A draw from the softmax of the logits."""
    blocks = _blocks(logits)
    among, within = jax.random.split(key)
    block = jax.random.categorical(among, jnp.log(jnp.exp(blocks - logits.max()).sum(axis=1)))
    return block * _BLOCK + jax.random.categorical(within, blocks[block])


def _blocks(logits: Float[Array, " vocab"]) -> Float[Array, "block within"]:
    padded = jnp.pad(logits, (0, -len(logits) % _BLOCK), constant_values=-jnp.inf)
    return padded.reshape(-1, _BLOCK)
