"""The encoder and the decoder: stacks of layers, which may be scanned and rematerialised."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from slic_jax.t5.layers import (
    Attention,
    Bias,
    Dense,
    Hidden,
    KeyValues,
    Layer,
    LayerNorm,
    Mlp,
    RelativePositionBias,
    constrain,
)

Candidates = Float[Array, "prompt candidate token embed"]
#: Each decoder layer's self-attention keys and values, shaped [prompt, candidate, ...].
Cache = tuple[KeyValues, ...]


class Context(NamedTuple):
    """All that the decoder needs of a batch of prompts.

    Attributes:
        memories: Each decoder layer's keys and values of `encoded`, for decoding step by step.
    """

    encoded: Float[Array, "prompt length embed"]
    bias: Float[Array, "prompt 1 1 length"]
    memories: tuple[KeyValues, ...] = ()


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


class DecoderLayer(Layer):
    """Self-attention within each candidate, attention to its prompt, and a feed-forward block."""

    def setup(self) -> None:
        self.pre_self_attention_layer_norm = LayerNorm(self.config)
        self.self_attention = Attention(self.config)
        self.pre_cross_attention_layer_norm = LayerNorm(self.config)
        self.encoder_decoder_attention = Attention(self.config)
        self.pre_mlp_layer_norm = LayerNorm(self.config)
        self.mlp = Mlp(self.config)

    def __call__(self, x: Candidates, bias: Bias, encoded: Hidden, prompt_bias: Bias) -> Candidates:
        """All the tokens of each candidate at once."""
        normed = self.pre_self_attention_layer_norm(x)
        x += self.dropout(self.self_attention(normed, self.self_attention.project(normed), bias))
        return self._read_prompt_and_transform(x, encoded, prompt_bias)

    def extend(
        self,
        x: Candidates,
        bias: Bias,
        memory: KeyValues,
        prompt_bias: Bias,
        past: KeyValues,
        position: Array,
    ) -> tuple[Candidates, KeyValues]:
        """One token of each candidate, whose keys and values join the past ones."""
        normed = self.pre_self_attention_layer_norm(x)
        write = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=position, axis=3)
        own = jax.tree.map(write, past, self.self_attention.project(normed))
        own = jax.tree.map(lambda array: constrain(array, "heads", "length", "kv"), own)
        x += self.self_attention(normed, own, bias)
        return self._read_prompt_and_transform(x, memory, prompt_bias), own

    @nn.nowrap
    def _read_prompt_and_transform(
        self, x: Candidates, prompt: Hidden | KeyValues, bias: Bias
    ) -> Candidates:
        # To the prompt, all its candidates' tokens are one long row of queries.
        queries = self.pre_cross_attention_layer_norm(x).reshape(x.shape[0], -1, x.shape[-1])
        x += self.dropout(self.encoder_decoder_attention(queries, prompt, bias).reshape(x.shape))
        return x + self.dropout(self.mlp(self.pre_mlp_layer_norm(x)))


class _Stack(Layer):
    """Layers of one kind, applied in turn.

    Their parameters are stacked for a scan only within the computation. Outside it each layer has
    arrays of its own, so checkpoints have one layout, and an optimiser that scales each array,
    as Adafactor does, takes the same step either way.
    """

    scan_layers: bool = False
    remat: bool = False

    @nn.nowrap
    def _through(self, layers: tuple[Layer, ...], x: Array, *shared: Array) -> Array:
        if self.is_initializing():
            return functools.reduce(lambda x, layer: layer(x, *shared), layers, x)

        template = type(layers[0])(self.config, parent=None)

        def apply(x: Array, own: tuple[Any, dict[str, Array]]) -> tuple[Any, None]:
            params, rngs = own
            return template.apply({"params": params}, x, *shared, rngs=rngs), None

        if self.remat:
            apply = jax.checkpoint(apply, prevent_cse=not self.scan_layers)
        streams = ["dropout"] if self.config.dropout_rate and self.has_rng("dropout") else []
        each = [
            (layer.variables["params"], {name: self.make_rng(name) for name in streams})
            for layer in layers
        ]
        if self.scan_layers:
            x, _ = jax.lax.scan(apply, x, jax.tree.map(lambda *parts: jnp.stack(parts), *each))
            return x
        for own in each:
            x, _ = apply(x, own)
        return x


class Encoder(_Stack):
    """The stack of encoder layers."""

    def setup(self) -> None:
        config = self.config
        self.relpos_bias = RelativePositionBias(config, causal=False)
        self.layers = tuple(EncoderLayer(config) for _ in range(config.num_encoder_layers))
        self.encoder_norm = LayerNorm(config)

    def __call__(self, x: Hidden, padding_bias: Bias) -> Hidden:
        bias = self.relpos_bias(x.shape[-2]) + padding_bias
        return self.dropout(self.encoder_norm(self._through(self.layers, x, bias)))


class Decoder(_Stack):
    """The stack of decoder layers, over whole candidates or over one new token of each."""

    def setup(self) -> None:
        config = self.config
        self.relpos_bias = RelativePositionBias(config, causal=True)
        self.layers = tuple(DecoderLayer(config) for _ in range(config.num_decoder_layers))
        self.decoder_norm = LayerNorm(config)
        if not config.logits_via_embedding:
            self.logits_dense = Dense(config, ("embed", "vocab"))

    def __call__(self, x: Candidates, context: Context) -> Candidates:
        bias = self.relpos_bias(x.shape[2])
        return self._finish(self._through(self.layers, x, bias, context.encoded, context.bias))

    def extend(
        self, x: Candidates, context: Context, cache: Cache, position: Array
    ) -> tuple[Candidates, Cache]:
        """Never scanned, since a scan would copy the whole cache for each token."""
        biases = self.relpos_bias(cache[0].keys.shape[3])
        bias = jax.lax.dynamic_slice_in_dim(biases, position, 1, axis=1)
        updated = []
        for layer, memory, past in zip(self.layers, context.memories, cache, strict=True):
            x, own = layer.extend(x, bias, memory, context.bias, past, position)
            updated.append(own)
        return self._finish(x), tuple(updated)

    @nn.nowrap
    def _finish(self, x: Candidates) -> Candidates:
        x = self.dropout(self.decoder_norm(x))
        return x * self.config.emb_dim**-0.5 if self.config.scale_decoder_output else x
