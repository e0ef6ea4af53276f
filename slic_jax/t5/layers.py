"""T5's building blocks. Parameters and logical axes have the names that t5x gives them."""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from slic_jax.t5.config import Activation, T5Config
from slic_jax.t5.products import product

Hidden = Float[Array, "*batch length embed"]
Bias = Float[Array, "*#batch #heads #query key"]

# Finite, so that a row of padding, which can attend to nothing, still gives finite numbers.
_MASKED = -1e10

_ACTIVATIONS: dict[Activation, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "gelu": functools.partial(jax.nn.gelu, approximate=True),
    "gelu_exact": functools.partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
}


def mask_to_bias(mask: Bool[Array, "*shape"]) -> Float[Array, "*shape"]:
    """An attention bias that hides the places where the mask is false."""
    return jnp.where(mask, 0.0, _MASKED)


def constrain(x: Array, *last_axes: str) -> Array:
    """Names the axes of an activation, whose first is the batch, for whatever mesh is in force."""
    between = (None,) * (x.ndim - 1 - len(last_axes))
    return cast("Array", nn.with_logical_constraint(x, ("batch", *between, *last_axes)))


class Layer(nn.Module):
    """A part of the network, with the means to make its weights and to apply dropout."""

    config: T5Config

    @nn.nowrap
    def weight(self, name: str, init: Callable[..., Array], **axes: int) -> Array:
        """Declares a parameter, given the size of each of its logical axes."""
        labelled = nn.with_logical_partitioning(init, tuple(axes))
        return cast("Array", self.param(name, labelled, tuple(axes.values())))

    @nn.nowrap
    def dropout(self, x: Array) -> Array:
        """Dropout, which acts only where the caller of `apply` gave a key for it."""
        rate = self.config.dropout_rate
        if rate == 0 or not self.has_rng("dropout"):
            return x
        keep = jax.random.bernoulli(self.make_rng("dropout"), 1 - rate, x.shape)
        return jnp.where(keep, x / (1 - rate), 0)


class Dense(Layer):
    """A linear map without bias, from one logical axis to another."""

    axes: tuple[str, str]
    init_variance: float = 1.0

    def setup(self) -> None:
        config = self.config
        sizes = {
            "embed": config.emb_dim,
            "mlp": config.mlp_dim,
            "joined_kv": config.num_heads * config.head_dim,
            "vocab": config.vocab_size,
        }
        init = nn.initializers.variance_scaling(self.init_variance, "fan_in", "normal")
        self.kernel = self.weight("kernel", init, **{axis: sizes[axis] for axis in self.axes})

    def __call__(self, x: Float[Array, "*batch input"]) -> Float[Array, "*batch output"]:
        rows = product("ni,io->no", x.reshape(-1, x.shape[-1]), self.kernel, self.config.dtype)
        return constrain(rows.reshape(*x.shape[:-1], -1), self.axes[1])


class Embed(Layer):
    """The token embeddings, which the encoder and the decoder share."""

    def setup(self) -> None:
        axes = {"vocab": self.config.vocab_size, "embed": self.config.emb_dim}
        self.embedding = self.weight("embedding", nn.initializers.normal(1.0), **axes)

    def __call__(self, tokens: Array) -> Hidden:
        # With `embed` still cut up, XLA would have every device look up the whole batch.
        table = cast("Array", nn.with_logical_constraint(self.embedding, ("vocab", None)))
        return self.dropout(constrain(table[tokens], "embed"))


class LayerNorm(Layer):
    """T5's norm: division by the root mean square, with no centring and no bias."""

    @nn.compact
    def __call__(self, x: Hidden) -> Hidden:
        scale = self.weight("scale", nn.initializers.ones, embed=self.config.emb_dim)
        mean_square = jnp.mean(jnp.square(x), axis=-1, keepdims=True)
        return x * jax.lax.rsqrt(mean_square + self.config.norm_epsilon) * scale


class Mlp(Layer):
    """The feed-forward block: plain in T5 1.0, gated in 1.1."""

    @nn.compact
    def __call__(self, x: Hidden) -> Hidden:
        config = self.config
        widen = functools.partial(Dense, config, ("embed", "mlp"))
        activation = _ACTIVATIONS[config.activation]
        if config.gated_mlp:
            wide = activation(widen(name="wi_0")(x)) * widen(name="wi_1")(x)
        else:
            wide = activation(widen(name="wi")(x))
        return Dense(config, ("mlp", "embed"), name="wo")(self.dropout(wide))


class KeyValues(NamedTuple):
    """What an attention layer reads from, projected once."""

    keys: Float[Array, "*batch heads length kv"]
    values: Float[Array, "*batch heads length kv"]


class Attention(Layer):
    """Multi-head attention. Keys and values are projected apart, so that callers can share them."""

    def setup(self) -> None:
        config = self.config
        # T5 does not divide scores by sqrt(head_dim): the query's initial scale stands in for it.
        self.query = Dense(config, ("embed", "joined_kv"), init_variance=1 / config.head_dim)
        self.key = Dense(config, ("embed", "joined_kv"))
        self.value = Dense(config, ("embed", "joined_kv"))
        self.out = Dense(config, ("joined_kv", "embed"))

    def project(self, x: Hidden) -> KeyValues:
        """The keys and values of `x`."""
        keys, values = self._split_heads(self.key(x)), self._split_heads(self.value(x))
        return KeyValues(keys.astype(self.config.dtype), values.astype(self.config.dtype))

    def __call__(self, x: Hidden, source: Hidden | KeyValues, bias: Bias) -> Hidden:
        """What `x` reads from the source, which may have been projected already."""
        queries = self._split_heads(self.query(x))
        if isinstance(source, KeyValues):
            mixed = self._mix(queries, source, bias)
        elif 2 * x.shape[-2] <= self.config.head_dim:
            mixed = self._mix_unprojected(queries, source, bias)
        else:
            mixed = self._mix(queries, self.project(source), bias)
        return self.out(mixed.swapaxes(-2, -3).reshape(*x.shape[:-1], -1))

    @nn.nowrap
    def _mix(self, queries: Array, memory: KeyValues, bias: Bias) -> Array:
        scores = product("...qd,...kd->...qk", queries, memory.keys, self.config.dtype) + bias
        weights = self.dropout(jax.nn.softmax(scores))
        return product("...qk,...kd->...qd", weights, memory.values, self.config.dtype)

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
