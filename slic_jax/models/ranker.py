"""The trained judges, which read a post with summaries and answer with one of two labels."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from slic_jax.data.batching import INPUTS, PACKED, REST, TARGETS
from slic_jax.data.features import RANKER_LABELS, REWARD_LABELS, label_tokens
from slic_jax.metrics import Mean, Metrics
from slic_jax.models.base import Batch, Model, prompts_of
from slic_jax.t5.network import T5, Params
from slic_jax.t5.packing import Packing
from slic_jax.t5.stacks import Context, Prefix

#: Where a batch carries its posts' `Prefix`, in place of their tokens, once they have been read.
PREFIX = "prefix"


@dataclasses.dataclass(frozen=True)
class TwoLabelModel(Model):
    """Trains and judges with one decoder step and the two labels' logits."""

    labels: ClassVar[tuple[str, str]]

    @property
    def label_tokens(self) -> tuple[int, ...]:
        """The token of each label."""
        return label_tokens(self.vocabulary, self.labels)

    def log_odds(
        self, params: Params, batch: Batch, dropout_rng: Array | None = None
    ) -> Float[Array, " row"]:
        """The log-odds of the first label."""
        network = self._bind(params, dropout_rng)
        context = self._encode(network, batch)
        hidden = network.decode(context, jnp.zeros((len(context.real), 1, 1), int))
        logits: Array = network.logits(hidden[:, 0, 0], only=self.label_tokens)
        return logits[:, 0] - logits[:, 1]

    def score_batch(
        self, params: Params, batch: Batch, dropout_rng: Array | None = None
    ) -> Float[Array, " row"]:
        """The log-probability of the right label, normalised over the two."""
        log_odds = self.log_odds(params, batch, dropout_rng)
        is_first = batch[TARGETS][:, 0] == self.label_tokens[0]
        return jax.nn.log_sigmoid(jnp.where(is_first, log_odds, -log_odds))

    def loss_fn(
        self, params: Params, batch: Batch, dropout_rng: Array | None
    ) -> tuple[Float[Array, ""], Metrics]:
        """Cross-entropy per row."""
        log_probs = self.score_batch(params, batch, dropout_rng)
        real = batch[TARGETS][:, 0] > 0
        loss = Mean.of(-log_probs, real)
        return loss.total, {"loss": loss, "accuracy": Mean.of(log_probs > jnp.log(0.5), real)}

    def _encode(self, network: T5, batch: Batch) -> Context:
        return network.encode(*prompts_of(batch))


@dataclasses.dataclass(frozen=True)
class RankingModel(TwoLabelModel):
    """The pairwise ranking model: which of two summaries is better, `A` or `B`?"""

    labels: ClassVar[tuple[str, str]] = RANKER_LABELS


@dataclasses.dataclass(frozen=True)
class SharedContextModel(RankingModel):
    """The ranking model with one more mask: the post's tokens do not attend to the summaries."""

    def read_posts(self, params: Params, batch: Batch) -> Prefix:
        """What `PREFIX` holds. It is the same in all of a post's matches."""
        prefix: Prefix = self._bind(params).encode_prefix(batch[INPUTS])
        return prefix

    def _encode(self, network: T5, batch: dict[str, Any]) -> Context:
        prefix = batch[PREFIX] if PREFIX in batch else network.encode_prefix(*prompts_of(batch))
        packing = Packing.of(batch[REST] > 0, batch.get(PACKED))
        return network.encode_rest(prefix, batch[REST], packing)


@dataclasses.dataclass(frozen=True)
class RewardModel(TwoLabelModel):
    """The pointwise reward model: is one summary `Good` or `Bad`?"""

    labels: ClassVar[tuple[str, str]] = REWARD_LABELS
