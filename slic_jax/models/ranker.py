"""The two trained judges, which read a post with summaries and answer with one of two labels."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from slic_jax.data.batching import INPUTS, TARGETS
from slic_jax.data.features import RANKER_LABELS, REWARD_LABELS, label_tokens
from slic_jax.metrics import Mean, Metrics
from slic_jax.models.base import Batch, Model
from slic_jax.t5.network import Params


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
        inputs = batch[INPUTS]
        hidden = network.decode(network.encode(inputs), jnp.zeros((len(inputs), 1, 1), int))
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


@dataclasses.dataclass(frozen=True)
class RankingModel(TwoLabelModel):
    """The pairwise ranking model: which of two summaries is better, `A` or `B`?"""

    labels: ClassVar[tuple[str, str]] = RANKER_LABELS


@dataclasses.dataclass(frozen=True)
class RewardModel(TwoLabelModel):
    """The pointwise reward model: is one summary `Good` or `Bad`?"""

    labels: ClassVar[tuple[str, str]] = REWARD_LABELS
