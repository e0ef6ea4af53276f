"""The pairwise ranking model: it reads a post and two summaries, and answers `A` or `B`."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from slic_jax.data.batching import INPUTS, TARGETS
from slic_jax.data.features import ranker_labels
from slic_jax.metrics import Mean, Metrics
from slic_jax.models.base import Batch, Model
from slic_jax.t5.network import Params


@dataclasses.dataclass(frozen=True)
class RankingModel(Model):
    """Trains and judges with one decoder step and the two labels' logits."""

    def log_odds(
        self, params: Params, batch: Batch, dropout_rng: Array | None = None
    ) -> Float[Array, " match"]:
        """The log-odds that summary A is the better one."""
        network = self._bind(params, dropout_rng)
        inputs = batch[INPUTS]
        hidden = network.decode(network.encode(inputs), jnp.zeros((len(inputs), 1, 1), int))
        logits: Array = network.logits(hidden[:, 0, 0], only=ranker_labels(self.vocabulary))
        return logits[:, 0] - logits[:, 1]

    def score_batch(
        self, params: Params, batch: Batch, dropout_rng: Array | None = None
    ) -> Float[Array, " match"]:
        """The log-probability of the right label, normalised over the two."""
        log_odds = self.log_odds(params, batch, dropout_rng)
        is_a = batch[TARGETS][:, 0] == ranker_labels(self.vocabulary)[0]
        return jax.nn.log_sigmoid(jnp.where(is_a, log_odds, -log_odds))

    def loss_fn(
        self, params: Params, batch: Batch, dropout_rng: Array | None
    ) -> tuple[Float[Array, ""], Metrics]:
        """Cross-entropy per match."""
        log_probs = self.score_batch(params, batch, dropout_rng)
        real = batch[TARGETS][:, 0] > 0
        loss = Mean.of(-log_probs, real)
        return loss.total, {"loss": loss, "accuracy": Mean.of(log_probs > jnp.log(0.5), real)}
