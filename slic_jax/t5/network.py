"""T5 as a context and its continuations.

`encode` reads each prompt once. `decode` and `extend` then handle any number of candidates per
prompt, on an axis of their own, without repeating or copying anything that belongs to the prompt.
"""

import functools
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import traverse_util
from jaxtyping import Array, Float, Int

from slic_jax.partitioning import Partitioner, axis_sizes
from slic_jax.t5.config import T5Config
from slic_jax.t5.layers import Embed, KeyValues, Layer, mask_to_bias
from slic_jax.t5.products import product
from slic_jax.t5.stacks import Cache, Candidates, Context, Decoder, Encoder

#: Nested dictionaries of arrays, or of their shapes or axes.
Params: TypeAlias = Any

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

    def encode(self, inputs: Int[Array, "prompt length"], *, stepwise: bool = False) -> Context:
        """Reads the prompts. `stepwise` also projects them, once for all steps of `extend`."""
        bias = mask_to_bias(inputs > 0)[:, None, None, :]
        encoded = self.encoder(self.token_embedder(inputs), bias)
        layers = self.decoder.layers if stepwise else ()
        memories = tuple(one.encoder_decoder_attention.project(encoded) for one in layers)
        return Context(encoded, bias, memories)

    def decode(self, context: Context, targets: Int[Array, "prompt candidate token"]) -> Candidates:
        """The state from which each target token is predicted, given the tokens before it."""
        previous = jnp.pad(targets[..., :-1], ((0, 0), (0, 0), (1, 0)))
        return self.decoder(self.token_embedder(previous), context)

    def extend(
        self, context: Context, cache: Cache, previous: Int[Array, "prompt candidate"], step: Array
    ) -> tuple[Float[Array, "prompt candidate vocab"], Cache]:
        """The logits of each candidate's token number `step`, given the one before it."""
        embedded = self.token_embedder(previous[..., None])
        hidden, cache = self.decoder.extend(embedded, context, cache, step)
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
