"""Lets the layers that treat each token alone skip the padding between sequences."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int


class Packing(NamedTuple):
    """Moves tokens between padded sequences and one dense row for each shard of the batch.

    Both fields count from 1, and have 0 where there is no token. Without them nothing moves.

    Attributes:
        sources: For each place in a dense row, the place among its shard's padded tokens.
        places: For each padded token, its place in the dense row.
    """

    sources: Int[Array, "shard capacity"] | None = None
    places: Int[Array, "prompt *sequence token"] | None = None

    @classmethod
    def of(cls, real: Bool[Array, "prompt *sequence token"], sources: Array | None) -> "Packing":
        """`sources` lists the real tokens in order, as `data.batching.PACKED` does."""
        if sources is None:
            return cls()
        counted = real.reshape(len(sources), -1).cumsum(axis=1).reshape(real.shape)
        return cls(sources, counted * real)

    @classmethod
    def within(cls, real: Bool[Array, "prompt ..."], capacity: int | None) -> "Packing":
        """One dense row for the whole batch, in which no more than `capacity` tokens are real."""
        if capacity is None:
            return cls()
        return cls.of(real, jnp.flatnonzero(real, size=capacity, fill_value=-1)[None] + 1)

    @property
    def moves(self) -> bool:
        """Whether padding is left out."""
        return self.sources is not None

    def pack(self, x: Array) -> Array:
        """From [prompt, ..., token, ...] to [shard, capacity, ...]."""
        if self.sources is None or self.places is None:
            return x
        places = self.places.reshape(len(self.sources), -1)
        return _move(x.reshape(*places.shape, *x.shape[self.places.ndim :]), self.sources, places)

    def unpack(self, x: Array) -> Array:
        """The reverse, with zeros for padding."""
        if self.sources is None or self.places is None:
            return x
        places = self.places.reshape(len(self.sources), -1)
        return _move(x, places, self.sources).reshape(*self.places.shape, *x.shape[2:])


# No token is taken twice, so the gradient is the opposite gather. JAX's rule would scatter.
@jax.custom_vjp
def _move(x: Array, there: Array, back: Array) -> Array:
    taken = jax.vmap(lambda row, at: row.at[at].get(mode="clip"))(x, jnp.maximum(there - 1, 0))
    return jnp.where(there.reshape(*there.shape, *[1] * (x.ndim - 2)) > 0, taken, 0)


_move.defvjp(
    lambda x, there, back: (_move(x, there, back), (there, back)),
    lambda kept, cotangent: (_move(cotangent, *kept[::-1]), None, None),
)
