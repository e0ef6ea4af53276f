"""T5 as a context and its continuations.

`encode` reads each prompt once. `decode` and `extend` then handle any number of candidates per
prompt, on an axis of their own, without repeating or copying anything that belongs to the prompt.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import traverse_util
from jaxtyping import Array, Float, Int

from slic_jax.partitioning import Partitioner, axis_sizes
from slic_jax.t5.attention import Memory
from slic_jax.t5.cache import Cache
from slic_jax.t5.config import T5Config
from slic_jax.t5.layers import Embed, Layer
from slic_jax.t5.packing import Packing
from slic_jax.t5.products import product
from slic_jax.t5.stacks import Candidates, Context, Decoder, Encoder, Prefix

#: Nested dictionaries of arrays, or of their shapes or axes.
type Params = Any

#: The most logits that a device holds at once: 256 MiB, or about 2,000 of T5's positions.
MAX_LOGITS = 2**26

_SHALLOW_LAYERS = 12


class T5(Layer):
    """T5 1.0 and 1.1. Token 0 is padding, and also starts every candidate.

    Attributes:
        scan_layers: Whether one layer is compiled and looped over, instead of each in turn.
        remat: Whether the gradient recomputes each layer from its input, to save memory.
    """

    scan_layers: bool = False
    remat: bool = False

    @classmethod
    def compiled_for(cls, config: T5Config, partitioner: Partitioner) -> "T5":
        """The network, scanned and rematerialised as the partitioner says, or else if deep."""
        deep = max(config.num_encoder_layers, config.num_decoder_layers) > _SHALLOW_LAYERS
        choices = (partitioner.scan_layers, partitioner.remat)
        scan_layers, remat = (deep if choice is None else choice for choice in choices)
        return cls(config, scan_layers, remat)

    def setup(self) -> None:
        self.token_embedder = Embed(self.config)
        self.encoder = Encoder(self.config, self.scan_layers, self.remat)
        self.decoder = Decoder(self.config, self.scan_layers, self.remat)

    def __call__(
        self, inputs: Int[Array, "prompt length"], targets: Int[Array, "prompt candidate token"]
    ) -> Float[Array, "prompt candidate token vocab"]:
        """The logits of every target position."""
        return self.logits(self.decode(self.encode(inputs), targets))

    def encode(self, inputs: Int[Array, "prompt length"], packing: Packing = Packing()) -> Context:
        """Reads the prompts."""
        return self.encode_prefix(inputs, packing).context

    def encode_prefix(
        self, inputs: Int[Array, "prompt length"], packing: Packing = Packing()
    ) -> Prefix:
        """Reads the start of each input, once for any number of `encode_rest`."""
        return self.encoder(self.token_embedder(packing.pack(inputs)), inputs > 0, packing)

    def encode_rest(
        self, prefix: Prefix, rest: Int[Array, "prompt token"], packing: Packing = Packing()
    ) -> Context:
        """`encode` of the whole input, if the prefix's tokens could not attend to the rest."""
        embedded = self.token_embedder(packing.pack(rest))
        return self.encoder.resume(prefix, embedded, rest > 0, packing)

    def stepwise(self, context: Context) -> Context:
        """Projects the prompts, once for all steps of `extend`."""
        attentions = (layer.encoder_decoder_attention for layer in self.decoder.layers)
        memories = tuple(Memory.of(one.project(context.encoded)) for one in attentions)
        return context._replace(memories=memories)

    def decode(
        self,
        context: Context,
        targets: Int[Array, "prompt candidate token"],
        packing: Packing = Packing(),
    ) -> Candidates:
        """The state from which each target token is predicted, given the tokens before it."""
        previous = jnp.pad(targets[..., :-1], ((0, 0), (0, 0), (1, 0)))
        return self.decoder(self.token_embedder(previous), context, packing)

    def extend(
        self,
        context: Context,
        cache: Cache,
        previous: Int[Array, "prompt candidate"],
        step: Array,
        most_live: int | None = None,
    ) -> tuple[Float[Array, "prompt candidate vocab"], Cache]:
        """The logits of each candidate's token number `step`, given the one before it.

        With `most_live`, all but so many candidates have ended, and are skipped: their token is 0.
        """
        grouped = previous.reshape(cache.lineage.shape[:-1])
        packing = Packing.within(grouped > 0, most_live)
        embedded = self.token_embedder(packing.pack(grouped))
        hidden, cache = self.decoder.extend(embedded, context, cache, step, packing)
        return packing.unpack(self.logits(hidden)).reshape(*previous.shape, -1), cache

    def logits(
        self, hidden: Float[Array, "*batch embed"], only: tuple[int, ...] | None = None
    ) -> Float[Array, "*batch vocab"]:
        """The logits of the whole vocabulary, or of `only` some tokens."""
        if self.config.logits_via_embedding:
            kernel, axes = self.token_embedder.embedding, "ve"
        else:
            kernel, axes = self.decoder.logits_dense.kernel, "ev"
        if only is not None:
            axis = axes.index("v")
            kernel = jnp.concatenate([jax.lax.index_in_dim(kernel, at, axis) for at in only], axis)
        rows = jax.lax.collapse(hidden, 0, -1)
        logits = product(f"ne,{axes}->nv", rows, kernel, self.config.dtype)
        return logits.reshape(*hidden.shape[:-1], -1)

    @nn.nowrap
    def rounded(self, params: Params) -> Params:
        """The parameters for inference, with each kernel in the type that it is multiplied in."""

        def round_kernel(path: tuple[Any, ...], array: Array) -> Array:
            return array.astype(self.config.dtype) if path[-1] == "kernel" else array

        return traverse_util.path_aware_map(round_kernel, params)

    @nn.nowrap
    def random_params(self, key: Array) -> Params:
        """Freshly initialised parameters."""
        return nn.unbox(_labelled_params(self, key))

    @nn.nowrap
    def param_shapes(self) -> Params:
        """The parameters' shapes, at no cost in memory."""
        # `nn.unbox` would try to shard them, if a mesh is in force.
        boxed = _labelled_shapes(self)
        return jax.tree.map(lambda box: box.value, boxed, is_leaf=nn.meta.is_axis_metadata)

    @nn.nowrap
    def flat_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        """The parameters' shapes, by their `/`-joined paths."""
        return dict(traverse_util.flatten_dict(self.param_shapes(), sep="/"))

    @nn.nowrap
    def param_axes(self) -> Params:
        """The parameters' logical axes."""
        return nn.get_partition_spec(_labelled_shapes(self))

    @nn.nowrap
    def axis_sizes(self) -> dict[str, int]:
        """The size of each logical axis of the parameters."""
        return axis_sizes(self.param_shapes(), self.param_axes())


def _labelled_params(network: T5, key: Array) -> Params:
    return network.init(key, jnp.ones((1, 1), int), jnp.ones((1, 1, 1), int))["params"]


@functools.cache
def _labelled_shapes(network: T5) -> Params:
    return jax.eval_shape(lambda: _labelled_params(network, jax.random.key(0)))
