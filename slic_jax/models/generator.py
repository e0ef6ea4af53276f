"""The generator: it scores and decodes summaries, and learns by maximum likelihood."""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from slic_jax.data.batching import INPUTS, TARGETS
from slic_jax.data.records import stable_hash
from slic_jax.data.vocabulary import EOS_ID
from slic_jax.decoding.beam_search import beam_search
from slic_jax.decoding.interface import Alphabet, Decoding
from slic_jax.decoding.sampling import sample
from slic_jax.metrics import Mean, Metrics
from slic_jax.models.base import Batch, Model
from slic_jax.t5.network import MAX_LOGITS, Params

#: The feature that names a row's random stream: two 32-bit words.
STREAM = "stream"

Targets = Int[Array, "prompt candidate token"]
Hidden = Float[Array, "prompt candidate token embed"]


def random_stream(seed: int, name: str) -> np.ndarray:
    """The `STREAM` of the row with that id."""
    return np.array(divmod(stable_hash("sample", seed, name), 2**32), np.uint32)


@dataclasses.dataclass(frozen=True)
class GeneratorModel(Model):
    """Targets are shaped [prompt, token], or [prompt, candidate, token] to share the encoder."""

    def loss_fn(
        self, params: Params, batch: Batch, dropout_rng: Array | None
    ) -> tuple[Float[Array, ""], Metrics]:
        """Cross-entropy per target token."""
        total = -self.score_batch(params, batch, dropout_rng).sum()
        return total, {"loss": Mean(total, (batch[TARGETS] > 0).sum(dtype=float))}

    def score_batch(
        self, params: Params, batch: Batch, dropout_rng: Array | None = None
    ) -> Float[Array, " prompt *candidate"]:
        """Log P(target | prompt), summed over the target's tokens."""
        prompts, *_, tokens = batch[TARGETS].shape
        targets = batch[TARGETS].reshape(prompts, -1, tokens)
        hidden = self.hidden_states(params, batch[INPUTS], targets, dropout_rng)
        return self.log_likelihoods(params, hidden, targets).reshape(batch[TARGETS].shape[:-1])

    def hidden_states(
        self, params: Params, inputs: Array, targets: Targets, dropout_rng: Array | None = None
    ) -> Hidden:
        """The states from which the targets' tokens are predicted."""
        network = self._bind(params, dropout_rng)
        hidden: Array = network.decode(network.encode(inputs), targets)
        return hidden

    def logits(self, params: Params, hidden: Float[Array, "*token embed"]) -> Array:
        """The whole vocabulary's, for states that `map_positions` has cut to size."""
        logits: Array = self._bind(params).logits(hidden)
        return logits

    def log_likelihoods(
        self, params: Params, hidden: Hidden, targets: Targets
    ) -> Float[Array, "prompt candidate"]:
        """`score_batch`, from the states."""
        vocab_size = self.network.config.vocab_size

        def log_probs(states: Array, wanted: Array) -> Array:
            logits = self.logits(params, states)
            # A masked sum fuses with the softmax's gradient, where a gather would need a scatter.
            is_wanted = jnp.arange(vocab_size) == wanted[..., None]
            return jnp.sum(logits, axis=-1, where=is_wanted) - jax.nn.logsumexp(logits, axis=-1)

        each = map_positions(log_probs, (hidden, targets), vocab_size)
        return jnp.sum(each, axis=-1, where=targets > 0)

    def predict_batch_with_aux(
        self, params: Params, batch: Batch, decoding: Decoding
    ) -> tuple[Int[Array, "prompt candidate token"], dict[str, Array]]:
        """The decodes, and under `ended` whether each did so within the length limit."""
        inputs = batch[INPUTS]
        context = self._bind(params).encode(inputs, stepwise=True)
        step = functools.partial(self.network.apply, {"params": params}, context, method="extend")
        cache = self.network.empty_cache(len(inputs), decoding.width, decoding.max_new_tokens)
        live = inputs[:, 0] > 0
        alphabet = Alphabet(self.vocabulary.size, EOS_ID)
        if decoding.num_beams > 1:
            decodes = beam_search(step, cache, live, alphabet, decoding)
        else:
            keys = jax.random.wrap_key_data(batch[STREAM], impl="threefry2x32")
            decodes = sample(step, cache, live, keys, alphabet, decoding)
        return decodes.tokens, {"ended": decodes.ended}


def map_positions(
    function: Callable[..., Array], arrays: tuple[Array, ...], logits_each: int
) -> Float[Array, "prompt candidate token"]:
    """The function's value at each target position, with no more than `MAX_LOGITS` logits alive."""
    shape = arrays[0].shape[:3]
    prompts, positions = shape[0], shape[1] * shape[2]
    devices = max(jax.sharding.get_abstract_mesh().size, 1)
    pieces = math.ceil(positions / max(1, MAX_LOGITS * devices // (prompts * logits_each)))
    if pieces == 1:
        return function(*arrays)

    def cut(array: Array) -> Array:
        """Across prompts, whose axis is sharded."""
        rows = array.reshape(prompts, positions, *array.shape[3:])
        padding = [(0, 0), (0, -positions % pieces), *[(0, 0)] * (rows.ndim - 2)]
        return jnp.pad(rows, padding).reshape(prompts, pieces, -1, *rows.shape[2:]).swapaxes(0, 1)

    # Under the map's own `batch_size`, bfloat16 would take a gradient of the output layer for
    # each position.
    parts: Array = jax.lax.map(jax.checkpoint(lambda part: function(*part)), [*map(cut, arrays)])
    return parts.swapaxes(0, 1).reshape(prompts, -1)[:, :positions].reshape(shape)
