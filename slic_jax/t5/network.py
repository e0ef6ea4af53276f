"""T5 as a context and its continuations.

`encode` reads each prompt once and projects its cross-attention keys and values once. `decode`
and `extend` then handle any number of candidates per prompt, on an axis of their own, without
repeating or copying anything that belongs to the prompt.
"""

import functools
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from slic_jax.t5.layers import (
    Attention,
    Bias,
    Dense,
    Embed,
    Hidden,
    KeyValues,
    Layer,
    LayerNorm,
    Mlp,
    RelativePositionBias,
    mask_to_bias,
)
from slic_jax.t5.products import product

#: Nested dictionaries of arrays, or of their shapes or axes.
Params: TypeAlias = Any
Candidates = Float[Array, "prompt candidate token embed"]
#: Each decoder layer's self-attention keys and values, shaped [prompt, candidate, ...].
Cache = tuple[KeyValues, ...]


class Context(NamedTuple):
    """All that the decoder needs of a batch of prompts."""

    memories: tuple[KeyValues, ...]
    bias: Float[Array, "prompt 1 1 length"]


class EncoderLayer(Layer):
    """Self-attention and a feed-forward block."""

    @nn.compact
    def __call__(self, x: Hidden, bias: Bias) -> Hidden:
        config = self.config
        attention = Attention(config, name="attention")
        normed = LayerNorm(config, name="pre_attention_layer_norm")(x)
        x += self.dropout(attention(normed, attention.project(normed), bias))
        normed = LayerNorm(config, name="pre_mlp_layer_norm")(x)
        return x + self.dropout(Mlp(config, name="mlp")(normed))


class Encoder(Layer):
    """The stack of encoder layers."""

    @nn.compact
    def __call__(self, x: Hidden, padding_bias: Bias) -> Hidden:
        config = self.config
        positions = RelativePositionBias(config, causal=False, name="relpos_bias")(x.shape[-2])
        bias = positions + padding_bias
        for index in range(config.num_encoder_layers):
            x = EncoderLayer(config, name=f"layers_{index}")(x, bias)
        return self.dropout(LayerNorm(config, name="encoder_norm")(x))


class DecoderLayer(Layer):
    """Self-attention within each candidate, attention to its prompt, and a feed-forward block."""

    def setup(self) -> None:
        self.pre_self_attention_layer_norm = LayerNorm(self.config)
        self.self_attention = Attention(self.config)
        self.pre_cross_attention_layer_norm = LayerNorm(self.config)
        self.encoder_decoder_attention = Attention(self.config)
        self.pre_mlp_layer_norm = LayerNorm(self.config)
        self.mlp = Mlp(self.config)

    def __call__(
        self,
        x: Candidates,
        bias: Bias,
        memory: KeyValues,
        memory_bias: Bias,
        past: KeyValues | None,
        position: Array | int,
    ) -> tuple[Candidates, KeyValues]:
        normed = self.pre_self_attention_layer_norm(x)
        own = self.self_attention.project(normed)
        if past is not None:
            write = functools.partial(
                jax.lax.dynamic_update_slice_in_dim, start_index=position, axis=3
            )
            own = jax.tree.map(write, past, own)
        x += self.dropout(self.self_attention(normed, own, bias))

        # To the prompt, all its candidates' tokens are one long row of queries.
        queries = self.pre_cross_attention_layer_norm(x).reshape(x.shape[0], -1, x.shape[-1])
        read = self.encoder_decoder_attention(queries, memory, memory_bias)
        x += self.dropout(read.reshape(x.shape))

        return x + self.dropout(self.mlp(self.pre_mlp_layer_norm(x))), own


class Decoder(Layer):
    """The stack of decoder layers, over whole candidates or over one new token of each."""

    def setup(self) -> None:
        config = self.config
        self.relpos_bias = RelativePositionBias(config, causal=True)
        self.layers = [DecoderLayer(config) for _ in range(config.num_decoder_layers)]
        self.decoder_norm = LayerNorm(config)
        if not config.logits_via_embedding:
            self.logits_dense = Dense(config, ("embed", "vocab"))

    def __call__(
        self, x: Candidates, context: Context, cache: Cache | None = None, position: Array | int = 0
    ) -> tuple[Candidates, Cache]:
        tokens = x.shape[2]
        span = tokens if cache is None else cache[0].keys.shape[3]
        bias = jax.lax.dynamic_slice_in_dim(self.relpos_bias(span), position, tokens, axis=1)
        pasts = cache or (None,) * len(self.layers)
        updated = []
        for layer, memory, past in zip(self.layers, context.memories, pasts, strict=True):
            x, own = layer(x, bias, memory, context.bias, past, position)
            updated.append(own)
        x = self.dropout(self.decoder_norm(x))
        if self.config.scale_decoder_output:
            x *= self.config.emb_dim**-0.5
        return x, tuple(updated)


class T5(Layer):
    """T5 1.0 and 1.1. Token 0 is padding, and also starts every candidate."""

    def setup(self) -> None:
        self.token_embedder = Embed(self.config)
        self.encoder = Encoder(self.config)
        self.decoder = Decoder(self.config)

    def __call__(
        self, inputs: Int[Array, "prompt length"], targets: Int[Array, "prompt candidate token"]
    ) -> Float[Array, "prompt candidate token vocab"]:
        """The logits of every target position."""
        return self.logits(self.decode(self.encode(inputs), targets))

    def encode(self, inputs: Int[Array, "prompt length"]) -> Context:
        """Reads the prompts."""
        bias = mask_to_bias(inputs > 0)[:, None, None, :]
        encoded = self.encoder(self.token_embedder(inputs), bias)
        layers = self.decoder.layers
        return Context(
            tuple(one.encoder_decoder_attention.project(encoded) for one in layers), bias
        )

    def decode(self, context: Context, targets: Int[Array, "prompt candidate token"]) -> Candidates:
        """The state from which each target token is predicted, given the tokens before it."""
        previous = jnp.pad(targets[..., :-1], ((0, 0), (0, 0), (1, 0)))
        hidden, _ = self.decoder(self.token_embedder(previous), context)
        return hidden

    def extend(
        self, context: Context, cache: Cache, previous: Int[Array, "prompt candidate"], step: Array
    ) -> tuple[Float[Array, "prompt candidate vocab"], Cache]:
        """The logits of each candidate's token number `step`, given the one before it."""
        hidden, cache = self.decoder(self.token_embedder(previous[..., None]), context, cache, step)
        return self.logits(hidden[:, :, 0]), cache

    def logits(
        self, hidden: Float[Array, "*batch embed"], only: tuple[int, ...] | None = None
    ) -> Float[Array, "*batch vocab"]:
        """The logits of the whole vocabulary, or of `only` some tokens."""
        if self.config.logits_via_embedding:
            kernel = self.token_embedder.embedding.T
        else:
            kernel = self.decoder.logits_dense.kernel
        if only is not None:
            kernel = jnp.stack([kernel[:, token] for token in only], axis=1)
        rows = product("ne,ev->nv", hidden.reshape(-1, len(kernel)), kernel, self.config.dtype)
        return rows.reshape(*hidden.shape[:-1], -1)

    @nn.nowrap
    def empty_cache(self, prompts: int, candidates: int, steps: int) -> Cache:
        """A cache with room for so many steps of `extend`."""
        config = self.config
        shape = (prompts, candidates, config.num_heads, steps, config.head_dim)
        zeros = jnp.zeros(shape, config.dtype)
        return (KeyValues(zeros, zeros),) * config.num_decoder_layers

    @nn.nowrap
    def random_params(self, key: Array) -> Params:
        """Freshly initialised parameters."""
        return nn.unbox(_labelled_params(self, key))

    @nn.nowrap
    def param_shapes(self) -> Params:
        """The parameters' shapes, at no cost in memory."""
        return nn.unbox(_labelled_shapes(self))

    @nn.nowrap
    def param_axes(self) -> Params:
        """The parameters' logical axes."""
        return nn.get_partition_spec(_labelled_shapes(self))


def _labelled_params(network: T5, key: Array) -> Params:
    return network.init(key, jnp.ones((1, 1), int), jnp.ones((1, 1, 1), int))["params"]


@functools.cache
def _labelled_shapes(network: T5) -> Params:
    return jax.eval_shape(lambda: _labelled_params(network, jax.random.key(0)))
