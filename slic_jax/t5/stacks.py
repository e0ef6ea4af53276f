"""The encoder and the decoder: stacks of layers, which may be scanned and rematerialised."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from slic_jax.t5.attention import (
    Attention,
    Bias,
    KeyValues,
    Memory,
    RelativePositionBias,
    mask_to_bias,
)
from slic_jax.t5.cache import Cache, written
from slic_jax.t5.layers import Dense, Hidden, Layer, LayerNorm, Mlp
from slic_jax.t5.packing import Packing

Candidates = Float[Array, "prompt candidate token embed"]


class Context(NamedTuple):
    """All that the decoder needs of a batch of prompts.

    Attributes:
        memories: Each decoder layer's keys and values of `encoded`, for decoding step by step.
        packing: Lets the decoder skip the padding when it projects `encoded`.
    """

    encoded: Float[Array, "prompt length embed"]
    real: Bool[Array, "prompt length"]
    memories: tuple[Memory, ...] = ()
    packing: Packing = Packing()

    @property
    def bias(self) -> Float[Array, "prompt 1 1 length"]:
        """Hides the padding."""
        return mask_to_bias(self.real)[:, None, None, :]


class Prefix(NamedTuple):
    """The start of each input, encoded alone, with each encoder layer's keys and values of it."""

    context: Context
    layers: tuple[KeyValues, ...]


class EncoderLayer(Layer):
    """Self-attention, which may also read an earlier part of the text, and a feed-forward block."""

    @nn.compact
    def __call__(
        self, x: Hidden, earlier: KeyValues | None, bias: Bias, packing: Packing
    ) -> tuple[Hidden, KeyValues]:
        config = self.config
        attention = Attention(config, name="attention")
        normed = LayerNorm(config, name="pre_attention_layer_norm")(x)
        source = attention.project(normed, packing)
        if earlier is not None:
            source = jax.tree.map(lambda *both: jnp.concatenate(both, axis=-2), earlier, source)
        x += self.dropout(attention(normed, source, bias, packing))
        normed = LayerNorm(config, name="pre_mlp_layer_norm")(x)
        return x + self.dropout(Mlp(config, name="mlp")(normed)), source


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
        self, x: Hidden, _: None, bias: Bias, context: Context, packing: Packing
    ) -> tuple[Hidden, None]:
        """All the tokens of each candidate at once."""
        normed = self.pre_self_attention_layer_norm(x)
        own = self.self_attention.project(normed, packing)
        x += self.dropout(self.self_attention(normed, own, bias, packing))
        prompt: Hidden | KeyValues = context.encoded
        if context.packing.moves:
            prompt = self.encoder_decoder_attention.project(context.encoded, context.packing)
        return self._read_prompt_and_transform(x, prompt, context.bias, packing), None

    def extend(
        self,
        x: Hidden,
        bias: Bias,
        prompt: Memory,
        prompt_bias: Bias,
        past: Memory,
        step: Array,
        packing: Packing,
    ) -> tuple[Hidden, Memory]:
        """One token of each candidate, whose keys and values join the past ones."""
        normed = self.pre_self_attention_layer_norm(x)
        own = written(past, self.self_attention.project(normed, packing), step)
        x += self.self_attention(normed, own, bias, packing)
        return self._read_prompt_and_transform(x, prompt, prompt_bias, packing), own

    @nn.nowrap
    def _read_prompt_and_transform(
        self, x: Hidden, prompt: Hidden | KeyValues | Memory, bias: Bias, packing: Packing
    ) -> Hidden:
        normed = self.pre_cross_attention_layer_norm(x)
        x += self.dropout(self.encoder_decoder_attention(normed, prompt, bias, packing))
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
    def _through(
        self, layers: Sequence[Layer], x: Array, *shared: Any, each: Sequence[Any] | None = None
    ) -> tuple[Array, tuple[Any, ...]]:
        """Calls `x, output = layer(x, its own of each, *shared)`, and gives all the outputs too."""
        if self.is_initializing():
            for layer in layers:
                x, _ = layer(x, None, *shared)
            return x, ()

        template = type(layers[0])(self.config, parent=None)

        def apply(x: Array, own: tuple[Any, dict[str, Array], Any]) -> Any:
            params, rngs, given = own
            return template.apply({"params": params}, x, given, *shared, rngs=rngs)

        if self.remat:
            apply = jax.checkpoint(apply, prevent_cse=not self.scan_layers)
        streams = ["dropout"] if self.config.dropout_rate and self.has_rng("dropout") else []
        owned = [
            (layer.variables["params"], {name: self.make_rng(name) for name in streams}, given)
            for layer, given in zip(layers, each or [None] * len(layers), strict=True)
        ]
        if self.scan_layers:
            stacked = jax.tree.map(lambda *parts: jnp.stack(parts), *owned)
            x, outputs = jax.lax.scan(apply, x, stacked)
            return x, tuple(jax.tree.map(itemgetter(at), outputs) for at in range(len(layers)))
        outputs, apply = [], jax.jit(apply)  # Traced once for all the layers.
        for own in owned:
            x, output = apply(x, own)
            outputs.append(output)
        return x, tuple(outputs)


class Encoder(_Stack):
    """The stack of encoder layers."""

    def setup(self) -> None:
        config = self.config
        self.relpos_bias = RelativePositionBias(config, causal=False)
        self.layers = tuple(EncoderLayer(config) for _ in range(config.num_encoder_layers))
        self.encoder_norm = LayerNorm(config)

    def __call__(self, x: Hidden, real: Bool[Array, "prompt length"], packing: Packing) -> Prefix:
        bias = self.relpos_bias(real.shape[1]) + mask_to_bias(real)[:, None, None, :]
        x, layers = self._through(self.layers, x, bias, packing)
        encoded = packing.unpack(self.dropout(self.encoder_norm(x)))
        return Prefix(Context(encoded, real, packing=packing), layers)

    def resume(
        self, prefix: Prefix, x: Hidden, real: Bool[Array, "prompt token"], packing: Packing
    ) -> Context:
        """The whole input, whose rest attends to the prefix and to itself."""
        before = prefix.context
        room, tokens = before.real.shape[1], real.shape[1]
        to_prefix, to_rest = jnp.split(self.relpos_bias(room + tokens)[:, room:], [room], axis=-1)
        # The rest follows each prefix's last token, not its padding.
        wide = jnp.concatenate([to_prefix, to_prefix], axis=-1)
        shifted = jax.vmap(lambda gap: jax.lax.dynamic_slice_in_dim(wide, gap, room, axis=-1))
        biases = shifted(room - before.real.sum(axis=1)), jnp.tile(to_rest, (len(real), 1, 1, 1))
        whole = jnp.concatenate([before.real, real], axis=1)
        bias = jnp.concatenate(biases, axis=-1) + mask_to_bias(whole)[:, None, None, :]

        x, _ = self._through(self.layers, x, bias, packing, each=prefix.layers)
        rest = packing.unpack(self.dropout(self.encoder_norm(x)))
        return Context(jnp.concatenate([before.encoded, rest], axis=1), whole)


class Decoder(_Stack):
    """The stack of decoder layers, over whole candidates or over one new token of each."""

    def setup(self) -> None:
        config = self.config
        self.relpos_bias = RelativePositionBias(config, causal=True)
        self.layers = tuple(DecoderLayer(config) for _ in range(config.num_decoder_layers))
        self.decoder_norm = LayerNorm(config)
        if not config.logits_via_embedding:
            self.logits_dense = Dense(config, ("embed", "vocab"))

    def __call__(self, x: Candidates, context: Context, packing: Packing) -> Candidates:
        bias = self.relpos_bias(x.shape[2])
        # A ranker's one query is projected instead of the prompt.
        reading = context.packing if x.shape[2] > 1 else Packing()
        context = context._replace(encoded=reading.pack(context.encoded), packing=reading)
        x, _ = self._through(self.layers, packing.pack(x), bias, context, packing)
        return packing.unpack(self._finish(x))

    def extend(
        self, x: Hidden, context: Context, cache: Cache, step: Array, packing: Packing
    ) -> tuple[Hidden, Cache]:
        """Never scanned, since a scan would copy the whole cache for each token."""
        cache, bias = cache.begin(step, self.relpos_bias(cache.lineage.shape[-1])[:, step])
        updated = []
        for layer, prompt, past in zip(self.layers, context.memories, cache.layers, strict=True):
            x, own = layer.extend(x, bias, prompt, context.bias, past, step, packing)
            updated.append(own)
        return self._finish(x), cache._replace(layers=tuple(updated))

    @nn.nowrap
    def _finish(self, x: Hidden) -> Hidden:
        x = self.dropout(self.decoder_norm(x))
        return x * self.config.emb_dim**-0.5 if self.config.scale_decoder_output else x
