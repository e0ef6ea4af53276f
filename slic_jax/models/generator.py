"""The generator: it scores and decodes summaries, and learns by maximum likelihood."""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from slic_jax.data.batching import INPUTS, PACKED, TARGETS
from slic_jax.data.records import stable_hash
from slic_jax.data.vocabulary import EOS_ID
from slic_jax.decoding.beam_search import beam_search
from slic_jax.decoding.interface import Alphabet, Decoding, StepFunction
from slic_jax.decoding.sampling import sample
from slic_jax.decoding.steering import Noted, noting, steered
from slic_jax.metrics import Mean, Metrics
from slic_jax.models.base import Batch, Model, prompts_of
from slic_jax.partitioning import on_cpu
from slic_jax.t5.cache import Cache
from slic_jax.t5.network import MAX_LOGITS, Params
from slic_jax.t5.packing import Packing
from slic_jax.t5.stacks import Context

#: The feature that names a row's random stream: two 32-bit words.
STREAM = "stream"
#: The feature that holds the prompts' states, if they have been encoded ahead of decoding.
ENCODED = "encoded"
#: Features for sampling, both or neither: the tokens that each candidate is made to start with, and
#: the most that it may have in all.
PREFIXES, LIMITS = "prefixes", "limits"

_LEAST_WIDTH_TO_NARROW = 512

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
        packing = Packing.of(targets > 0, batch.get(PACKED))
        hidden = self.hidden_states(params, batch, targets, packing, dropout_rng)
        log_likelihoods = self.log_likelihoods(params, hidden, targets, packing)
        return log_likelihoods.reshape(batch[TARGETS].shape[:-1])

    def encode_batch(self, params: Params, batch: Batch) -> Float[Array, "prompt length embed"]:
        """What `ENCODED` holds."""
        encoded: Array = self._bind(params).encode(batch[INPUTS]).encoded
        return encoded

    def embed_batch(self, params: Params, batch: Batch) -> Float[Array, "prompt embed"]:
        """The mean of the encoder's states of each prompt's tokens."""
        real = (batch[INPUTS] > 0)[..., None]
        return (self.encode_batch(params, batch) * real).sum(1) / jnp.maximum(real.sum(1), 1)

    def hidden_states(
        self,
        params: Params,
        batch: Batch,
        targets: Targets,
        packing: Packing = Packing(),
        dropout_rng: Array | None = None,
    ) -> Hidden:
        """The states from which the targets' tokens are predicted, after the batch's prompts."""
        network = self._bind(params, dropout_rng)
        hidden: Array = network.decode(network.encode(*prompts_of(batch)), targets, packing)
        return hidden

    def logits(self, params: Params, hidden: Float[Array, "*token embed"]) -> Array:
        """The whole vocabulary's, for states that `map_positions` has cut to size."""
        logits: Array = self._bind(params).logits(hidden)
        return logits

    def log_likelihoods(
        self, params: Params, hidden: Hidden, targets: Targets, packing: Packing
    ) -> Float[Array, "prompt candidate"]:
        """`score_batch`, from the states."""
        vocab_size = self.network.config.vocab_size

        def log_probs(states: Array, wanted: Array) -> Array:
            logits = self.logits(params, states)
            # A masked sum fuses with the softmax's gradient, where a gather would need a scatter.
            is_wanted = jnp.arange(vocab_size) == wanted[..., None]
            return jnp.sum(logits, axis=-1, where=is_wanted) - jax.nn.logsumexp(logits, axis=-1)

        each = map_positions(log_probs, (packing.pack(hidden), packing.pack(targets)), vocab_size)
        return jnp.sum(packing.unpack(each), axis=-1, where=targets > 0)

    def predict_batch_with_aux(
        self, params: Params, batch: Batch, decoding: Decoding, top_tokens: int = 0
    ) -> tuple[Int[Array, "prompt candidate token"], dict[str, Array]]:
        """The decodes, and under `ended` whether each did so within the length limit.

        In sampling, `top_ids` and `top_probs` have each step's `top_tokens` likeliest, if any.
        """
        inputs = batch[INPUTS]
        encoded = batch[ENCODED] if ENCODED in batch else self.encode_batch(params, batch)
        context = self._bind(params).stepwise(Context(encoded, inputs > 0))
        step = functools.partial(self.network.apply, {"params": params}, context, method="extend")
        beams = decoding.num_beams > 1
        cache = Cache.empty(
            self.network.config, len(inputs), decoding.width, decoding.max_new_tokens, beams=beams
        )
        live = inputs[:, 0] > 0
        alphabet = Alphabet(self.vocabulary.size, EOS_ID)
        if beams:
            decodes = beam_search(step, cache, live, alphabet, decoding, Cache.reordered)
            return decodes.tokens, {"ended": decodes.ended}

        def step_of(most_live: int | None) -> StepFunction:
            function: StepFunction = functools.partial(step, most_live=most_live)
            function = noting(function) if top_tokens else function
            if PREFIXES in batch:
                function = steered(function, batch[PREFIXES], batch[LIMITS], EOS_ID)
            return function

        shape = (len(inputs), decoding.width, decoding.max_new_tokens, top_tokens)
        state = Noted.empty(cache, shape) if top_tokens else cache
        keys = jax.random.wrap_key_data(batch[STREAM], impl="threefry2x32")
        uneven = PREFIXES in batch and self.network.config.emb_dim >= _LEAST_WIDTH_TO_NARROW
        counts = _narrower_counts(len(inputs) * decoding.width, decoding, uneven)
        narrower = [(count, step_of(count)) for count in counts]
        tokens, ended, last = sample(step_of(None), state, live, keys, alphabet, decoding, narrower)
        noted = {"top_ids": last.ids, "top_probs": last.probabilities} if top_tokens else {}
        return tokens, {"ended": ended} | noted


def _narrower_counts(candidates: int, decoding: Decoding, uneven: bool) -> tuple[int, ...]:
    """A CPU's step takes time for each row, and most samples end long before the last one does.

    Each count costs another compilation of the loop, which a small or short batch would not repay.
    Rows that start with prefixes are `uneven`, and repay it sooner.
    """
    free_steps = decoding.max_new_tokens - decoding.min_new_tokens
    worthwhile = on_cpu() and candidates >= 64 and free_steps > (8 if uneven else 32)
    return (candidates // 2, candidates // 5) if worthwhile else ()


def map_positions(
    function: Callable[..., Array], arrays: tuple[Array, ...], logits_each: int
) -> Float[Array, "prompt ..."]:
    """The function's value at each target position, with no more than `MAX_LOGITS` logits alive.

    The first of the arrays holds states.
    """
    shape = arrays[0].shape[:-1]
    prompts, positions = shape[0], math.prod(shape[1:])
    devices = max(jax.sharding.get_abstract_mesh().size, 1)
    pieces = math.ceil(positions / max(1, MAX_LOGITS * devices // (prompts * logits_each)))
    if pieces == 1:
        return function(*arrays)

    def cut(array: Array) -> Array:
        """Across prompts, whose axis is sharded."""
        rows = array.reshape(prompts, positions, *array.shape[len(shape) :])
        padding = [(0, 0), (0, -positions % pieces), *[(0, 0)] * (rows.ndim - 2)]
        return jnp.pad(rows, padding).reshape(prompts, pieces, -1, *rows.shape[2:]).swapaxes(0, 1)

    # Under the map's own `batch_size`, bfloat16 would take a gradient of the output layer for
    # each position.
    parts: Array = jax.lax.map(jax.checkpoint(lambda part: function(*part)), [*map(cut, arrays)])
    return parts.swapaxes(0, 1).reshape(prompts, -1)[:, :positions].reshape(shape)
