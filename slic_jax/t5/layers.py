"""T5's building blocks. Parameters and logical axes have the names that t5x gives them."""

import functools
from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from slic_jax.t5.config import Activation, T5Config
from slic_jax.t5.products import product

Hidden = Float[Array, "*batch length embed"]

_ACTIVATIONS: dict[Activation, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "gelu": functools.partial(jax.nn.gelu, approximate=True),
    "gelu_exact": functools.partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
}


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
