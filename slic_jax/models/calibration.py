"""What the SFT model is trained on next: the SLiC objective, or more SFT on the best decodes."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from slic_jax import losses
from slic_jax.data.batching import (
    FROZEN,
    IS_CANDIDATE,
    PACKED,
    PAIRS,
    SCORES,
    TARGETS,
    Examples,
)
from slic_jax.data.features import Featurizer
from slic_jax.data.records import RankedCandidates, Target, best_decode, sft_target
from slic_jax.data.vocabulary import Vocabulary
from slic_jax.losses import PerPrompt
from slic_jax.metrics import Mean, Metrics
from slic_jax.models.base import Batch
from slic_jax.models.generator import GeneratorModel, map_positions
from slic_jax.settings import NonNegative, Settings
from slic_jax.t5.network import T5, Params
from slic_jax.t5.packing import Packing

#: Where a batch carries the SFT model's weights, for a regulariser that has `uses_frozen_model`.
FROZEN_PARAMS = "frozen_params"


class AlongReference(NamedTuple):
    """What a regulariser sees.

    Attributes:
        log_likelihood: l(y_ref).
        against_frozen: Sums `function(logits, frozen_logits)` over y_ref's tokens.
    """

    log_likelihood: PerPrompt
    against_frozen: Callable[[Callable[[Array, Array], Array]], PerPrompt]


@dataclasses.dataclass(frozen=True, kw_only=True)
class CrossEntropy(Settings):
    """SLiC-HF's regulariser, -l(y_ref)."""

    def __call__(self, y_ref: AlongReference) -> PerPrompt:
        return -y_ref.log_likelihood


@dataclasses.dataclass(frozen=True, kw_only=True)
class KlDivergence(Settings):
    """The KL divergence from the model to the SFT model along y_ref. It holds both in memory."""

    uses_frozen_model: ClassVar[bool] = True

    def __call__(self, y_ref: AlongReference) -> PerPrompt:
        return y_ref.against_frozen(losses.kl_divergence)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SlicObjective(Settings):
    """L = loss(candidates) + regularizer_weight * regularizer(y_ref), averaged over prompts.

    Attributes:
        y_ref: `sft_target` or `best_decode`.
    """

    system: ClassVar[str] = "slic_hf"

    loss: losses.CalibrationLoss = losses.RankLoss()
    regularizer: Callable[[AlongReference], PerPrompt] = CrossEntropy()
    regularizer_weight: NonNegative = 0.1
    y_ref: Callable[[RankedCandidates], Target] = sft_target

    @property
    def needs_frozen_scores(self) -> bool:
        """Whether each example needs the SFT model's log-likelihoods, under `FROZEN`."""
        return losses.uses_frozen_model(self.loss)

    @property
    def needs_frozen_weights(self) -> bool:
        """Whether each batch needs the SFT model's weights, under `FROZEN_PARAMS`."""
        return losses.uses_frozen_model(self.regularizer)

    def examples(self, featurizer: Featurizer, records: Iterable[RankedCandidates]) -> Examples:
        """One for each prompt that has a usable pair."""
        return featurizer.calibration(records, self.y_ref)

    def model(self, network: T5, vocabulary: Vocabulary) -> GeneratorModel:
        """The generator with this as its loss."""
        return CalibrationModel(network, vocabulary, self)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ContinuedSft(Settings):
    """The baseline: cross-entropy on each prompt's best decode, or preferred summary."""

    system: ClassVar[str] = "continued_sft"
    needs_frozen_scores: ClassVar[bool] = False
    needs_frozen_weights: ClassVar[bool] = False

    def examples(self, featurizer: Featurizer, records: Iterable[RankedCandidates]) -> Examples:
        """One for each record."""
        return Examples([featurizer.example(one.prompt, best_decode(one)) for one in records])

    def model(self, network: T5, vocabulary: Vocabulary) -> GeneratorModel:
        """The generator as it is."""
        return GeneratorModel(network, vocabulary)


Objective = SlicObjective | ContinuedSft


@dataclasses.dataclass(frozen=True)
class CalibrationModel(GeneratorModel):
    """Scores y_ref (target 0) and all of a prompt's candidates with one pass of the encoder."""

    objective: SlicObjective

    def loss_fn(
        self, params: Params, batch: Batch, dropout_rng: Array | None
    ) -> tuple[Float[Array, ""], Metrics]:
        """The SLiC loss per prompt, with the metrics that show a collapse while the loss falls."""
        targets = batch[TARGETS]
        packing = Packing.of(targets > 0, batch.get(PACKED))
        hidden = self.hidden_states(params, batch, targets, packing, dropout_rng)
        log_likelihoods = self.log_likelihoods(params, hidden, targets, packing)
        ranking = losses.Ranking(
            log_likelihoods, batch[PAIRS], batch[SCORES], batch[IS_CANDIDATE] > 0, batch.get(FROZEN)
        )

        def against_frozen(function: Callable[[Array, Array], Array]) -> PerPrompt:
            frozen = batch[FROZEN_PARAMS]
            values = map_positions(
                lambda now, then: function(self.logits(params, now), self.logits(frozen, then)),
                (hidden[:, :1], self.hidden_states(frozen, batch, targets[:, :1])),
                2 * self.network.config.vocab_size,
            )
            return jnp.sum(values, axis=(1, 2), where=targets[:, :1] > 0)

        objective = self.objective
        calibration = objective.loss(ranking)
        regularizer = objective.regularizer(AlongReference(log_likelihoods[:, 0], against_frozen))

        real_pairs = ranking.pair_mask
        real = real_pairs.any(axis=1)
        loss = Mean.of(calibration + objective.regularizer_weight * regularizer, real)
        chosen, rejected = ranking.of_pairs(log_likelihoods)
        chosen_tokens, rejected_tokens = ranking.of_pairs((targets > 0).sum(-1))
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
