"""Attention, what it reads from, and its biases."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from slic_jax.t5.layers import Dense, Hidden, Layer, constrain
from slic_jax.t5.packing import Packing
from slic_jax.t5.products import product

Bias = Float[Array, "*#batch #heads #query key"]

# Finite, so that a row of padding, which can attend to nothing, still gives finite numbers.
_MASKED = -1e10


def mask_to_bias(mask: Bool[Array, "*shape"]) -> Float[Array, "*shape"]:
    """An attention bias that hides the places where the mask is false."""
    return jnp.where(mask, 0.0, _MASKED)


class KeyValues(NamedTuple):
    """What an attention layer reads from, projected once."""

    keys: Float[Array, "*batch heads length kv"]
    values: Float[Array, "*batch heads length kv"]


class Memory(NamedTuple):
    """The same for many steps of a few queries each, for which keys are best read transposed."""

    keys: Float[Array, "*batch heads kv length"]
    values: Float[Array, "*batch heads length kv"]

    @classmethod
    def of(cls, projected: KeyValues) -> "Memory":
        """Transposes the keys."""
        return cls(projected.keys.mT, projected.values)


class Attention(Layer):
    """Multi-head attention. Keys and values are projected apart, so that callers can share them."""

    def setup(self) -> None:
        config = self.config
        # T5 does not divide scores by sqrt(head_dim): the query's initial scale stands in for it.
        self.query = Dense(config, ("embed", "joined_kv"), init_variance=1 / config.head_dim)
        self.key = Dense(config, ("embed", "joined_kv"))
        self.value = Dense(config, ("embed", "joined_kv"))
        self.out = Dense(config, ("joined_kv", "embed"))

    def project(self, x: Hidden, packing: Packing = Packing()) -> KeyValues:
        """The keys and values of `x`."""
        projected = (packing.unpack(dense(x)) for dense in (self.key, self.value))
        return KeyValues(*(self._split_heads(one).astype(self.config.dtype) for one in projected))

    def __call__(
        self,
        x: Hidden,
        source: Hidden | KeyValues | Memory,
        bias: Bias,
        packing: Packing = Packing(),
    ) -> Hidden:
        """What `x` reads from the source, which may have been projected already.

        To a source, the tokens of all the sequences that share it are one long row of queries.
        """
        padded = packing.unpack(self.query(x))
        batch = source.values.shape[:-3] if isinstance(source, tuple) else source.shape[:-2]
        queries = self._split_heads(padded.reshape(*batch, -1, padded.shape[-1]))
        if isinstance(source, tuple):
            mixed = self._mix(queries, source, bias)
        elif 2 * queries.shape[-2] <= self.config.head_dim:
            mixed = self._mix_unprojected(queries, source, bias)
        else:
            mixed = self._mix(queries, self.project(source), bias)
        return self.out(packing.pack(mixed.swapaxes(-2, -3).reshape(padded.shape)))

    @nn.nowrap
    def _mix(self, queries: Array, source: KeyValues | Memory, bias: Bias) -> Array:
        times = functools.partial(product, dtype=source.keys.dtype)
        keys = "dk" if isinstance(source, Memory) else "kd"
        scores = times(f"...qd,...{keys}->...qk", queries, source.keys) + bias
        return times("...qk,...kd->...qd", self.dropout(jax.nn.softmax(scores)), source.values)

    @nn.nowrap
    def _mix_unprojected(self, queries: Array, source: Hidden, bias: Bias) -> Array:
        """The same sums in another order: a few queries are cheaper to project than many keys."""
        times = functools.partial(product, dtype=self.config.dtype)
        shape = (self.config.emb_dim, self.config.num_heads, self.config.head_dim)
        *batch, heads, length, width = queries.shape
        rows = queries.reshape(-1, heads, length, width)
        source = source.reshape(len(rows), -1, self.config.emb_dim)

        probes = times("nhqd,ehd->nhqe", rows, self.key.kernel.reshape(shape))
        scores = times("nhqe,nke->nhqk", probes, source).reshape(*batch, heads, length, -1) + bias
        weights = self.dropout(jax.nn.softmax(scores)).reshape(len(rows), heads, length, -1)
        pooled = times("nhqk,nke->nhqe", weights, source)
        return times("nhqe,ehd->nhqd", pooled, self.value.kernel.reshape(shape)).reshape(
            queries.shape
        )

    @nn.nowrap
    def _split_heads(self, x: Array) -> Float[Array, "*batch heads length kv"]:
        heads = x.reshape(*x.shape[:-1], self.config.num_heads, -1).swapaxes(-2, -3)
        return constrain(heads, "heads", "length", "kv")


class RelativePositionBias(Layer):
    """A learned bias for each head and bucket of distance. A causal one also hides the future."""

    causal: bool

    @nn.compact
    def __call__(self, length: int) -> Float[Array, "heads length length"]:
        config = self.config
        axes = {"heads": config.num_heads, "relpos_buckets": config.relative_buckets}
        table = self.weight("rel_embedding", nn.initializers.normal(config.emb_dim**-0.5), **axes)
        by_offset = table[:, self._buckets(np.arange(1 - length, length))]
        offsets = jnp.arange(length) - jnp.arange(length)[:, None]
        bias = by_offset[:, offsets + length - 1]
        return bias + mask_to_bias(offsets <= 0) if self.causal else bias

    @nn.nowrap
    def _buckets(self, offsets: np.ndarray) -> np.ndarray:
        """Near keys get a bucket each; far ones share buckets that widen logarithmically."""
        count = self.config.relative_buckets // (1 if self.causal else 2)
        exact = count // 2
        distance = np.abs(offsets)
        reach = np.log2(np.maximum(distance, exact) / exact)
        far = exact + reach * (count - exact) / np.log2(self.config.relative_max_distance / exact)
        bucket = np.where(distance < exact, distance, np.minimum(far.astype(int), count - 1))
        return np.asarray(bucket if self.causal else bucket + count * (offsets > 0))
