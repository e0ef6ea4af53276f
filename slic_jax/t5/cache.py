"""The decoder's self-attention keys and values, for decoding step by step."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from slic_jax.partitioning import on_cpu
from slic_jax.t5.attention import Bias, KeyValues, Memory, mask_to_bias
from slic_jax.t5.config import T5Config
from slic_jax.t5.layers import constrain

# Each member of a group scores every member's keys, so the work grows with the square of its size.
_SAMPLES_IN_A_GROUP = 8
_MOST_BEAMS_IN_A_GROUP = 32


class Cache(NamedTuple):
    """A group of a prompt's candidates writes to one memory, and each is shown only its own past.

    A group's queries then make one matrix product. And a beam takes over another's past by taking
    its lineage, with no copy of any keys or values.

    Attributes:
        layers: Shaped [prompt, group, ...], with a place for each step and member, in that order.
        lineage: The member of its group that wrote each of a candidate's past steps.
    """

    layers: tuple[Memory, ...]
    lineage: Int[Array, "prompt group member step"]

    @classmethod
    def empty(
        cls, config: T5Config, prompts: int, candidates: int, steps: int, *, beams: bool = False
    ) -> "Cache":
        """Room for so many steps. Only a cache for `beams` can be `reordered`."""
        if beams:
            members = candidates if candidates <= _MOST_BEAMS_IN_A_GROUP else 1
        else:
            members = math.gcd(candidates, _SAMPLES_IN_A_GROUP)
        batch = (prompts, candidates // members)
        # To write one step into bfloat16, a CPU would convert the whole array there and back.
        dtype = "float32" if on_cpu() else config.dtype
        zeros = jnp.zeros((*batch, config.num_heads, steps * members, config.head_dim), dtype)
        layers = (Memory.of(KeyValues(zeros, zeros)),) * config.num_decoder_layers
        return cls(layers, jnp.zeros((*batch, members, steps), int))

    def reordered(self, parents: Int[Array, "prompt candidate"]) -> "Cache":
        """The cache in which each candidate has its parent's past."""
        take = functools.partial(jax.vmap(lambda at, array: array[at]), parents)
        if self.lineage.shape[1] == 1:
            return self._replace(lineage=take(self.lineage[:, 0])[:, None])
        return self._replace(layers=jax.tree.map(take, self.layers))

    def begin(self, step: Array, by_step: Float[Array, "heads step"]) -> tuple["Cache", Bias]:
        """Notes that each candidate writes this step, and spreads its bias over the places."""
        members = jnp.arange(self.lineage.shape[2])
        lineage = self.lineage.at[..., step].set(members)
        own = mask_to_bias(lineage[..., None] == members)[:, :, None]
        bias = own + by_step[:, None, :, None]
        return self._replace(lineage=lineage), jax.lax.collapse(bias, -2)


def written(past: Memory, new: KeyValues, step: Array) -> Memory:
    """The memory with each member's keys and values of this step."""
    start = step * new.keys.shape[-2]
    keys, values = (array.astype(past.keys.dtype) for array in Memory.of(new))
    keys = jax.lax.dynamic_update_slice_in_dim(past.keys, keys, start, axis=-1)
    values = jax.lax.dynamic_update_slice_in_dim(past.values, values, start, axis=-2)
    return Memory(
        constrain(keys, "heads", "kv", "length"), constrain(values, "heads", "length", "kv")
    )
