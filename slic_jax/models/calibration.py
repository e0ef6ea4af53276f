"""The generator under the SLiC objective."""

import dataclasses

from jaxtyping import Array, Float

from slic_jax import losses
from slic_jax.data.batching import PAIRS, TARGETS
from slic_jax.metrics import Mean, Metrics
from slic_jax.models.base import Batch
from slic_jax.models.generator import GeneratorModel
from slic_jax.settings import NonNegative, Settings
from slic_jax.t5.network import Params


@dataclasses.dataclass(frozen=True, kw_only=True)
class RankLoss(Settings):
    """`losses.rank_loss` with its margin."""

    margin: NonNegative = 1.0

    def __call__(self, log_likelihoods: losses.LogLikelihoods, pairs: losses.Pairs) -> Array:
        return losses.rank_loss(log_likelihoods, pairs, margin=self.margin)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SlicObjective(Settings):
    """L = loss(candidates) - regularizer_weight * l(y_ref), averaged over prompts."""

    loss: losses.CalibrationLoss = dataclasses.field(default_factory=RankLoss)
    regularizer_weight: NonNegative = 0.1


@dataclasses.dataclass(frozen=True)
class CalibrationModel(GeneratorModel):
    """Scores y_ref (target 0) and all of a prompt's candidates with one pass of the encoder."""

    objective: SlicObjective

    def loss_fn(
        self, params: Params, batch: Batch, dropout_rng: Array | None
    ) -> tuple[Float[Array, ""], Metrics]:
        """The SLiC loss per prompt, with the metrics that show a collapse while the loss falls."""
        log_likelihoods = self.score_batch(params, batch, dropout_rng)
        pairs = batch[PAIRS]
        calibration = self.objective.loss(log_likelihoods, pairs)
        regularizer = -log_likelihoods[:, 0]

        real_pairs = losses.pair_mask(pairs)
        real = real_pairs.any(axis=1)
        loss = Mean.of(calibration + self.objective.regularizer_weight * regularizer, real)
        chosen, rejected = losses.gather_pairs(log_likelihoods, pairs)
        chosen_tokens, rejected_tokens = losses.gather_pairs((batch[TARGETS] > 0).sum(-1), pairs)
        return loss.total, {
            "loss": loss,
            "calibration_loss": Mean.of(calibration, real),
            "regularizer": Mean.of(regularizer, real),
            "chosen_log_prob": Mean.of(chosen, real_pairs),
            "rejected_log_prob": Mean.of(rejected, real_pairs),
            "pair_accuracy": Mean.of(chosen > rejected, real_pairs),
            "chosen_tokens": Mean.of(chosen_tokens, real_pairs),
            "rejected_tokens": Mean.of(rejected_tokens, real_pairs),
        }
