"""The models in the form that t5x asks for. All that they compute is in `slic_jax.models`."""

import functools
from typing import Any

import clu.metrics
import jax.numpy as jnp
from flax import traverse_util
from flax.linen.partitioning import AxisMetadata
from jaxtyping import Array
from t5x.models import BaseModel

from slic_jax.data.batching import PAIRS
from slic_jax.data.records import sft_target
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import require
from slic_jax.models.base import Batch, Model
from slic_jax.models.calibration import CalibrationModel, SlicObjective
from slic_jax.models.checkpoint import InitialModel
from slic_jax.models.generator import GeneratorModel
from slic_jax.models.ranker import RankingModel
from slic_jax.partitioning import Partitioner
from slic_jax.t5.network import Params
from slic_jax.t5x_bridge.data import FeatureConverter

Prediction = tuple[Array, dict[str, Array]]


class _Bridge(BaseModel):
    """`initial` gives the architecture and the vocabulary. It is t5x that restores the weights."""

    def __init__(self, kind: Any, initial: InitialModel, optimizer_def: Any, seed: int = 0) -> None:
        super().__init__(optimizer_def)
        found = initial.open("generator", seed)
        self.model: Model = kind(found.network_on(Partitioner()), found.vocabulary)
        self.FEATURE_CONVERTER_CLS = functools.partial(FeatureConverter, seed=seed)

    def get_initial_variables(self, rng: Array, input_shapes: Any, input_types: Any = None) -> Any:
        del input_shapes, input_types
        axes = {
            (*path[:-1], f"{path[-1]}_axes"): AxisMetadata(tuple(names))
            for path, names in traverse_util.flatten_dict(self.model.network.param_axes()).items()
        }
        variables = self.model.get_initial_variables(rng)
        return variables | {"params_axes": traverse_util.unflatten_dict(axes)}

    def loss_fn(self, params: Params, batch: Batch, dropout_rng: Array | None) -> tuple[Array, Any]:
        total, means = self.model.loss_fn(params, batch, dropout_rng)
        return total, {name: clu.metrics.Average(*mean) for name, mean in means.items()}

    def score_batch(self, params: Params, batch: Batch) -> Array:
        return self.model.score_batch(params, batch)


class Generator(_Bridge):
    """Fine-tunes on references, scores them, and decodes candidates."""

    model: GeneratorModel

    def __init__(
        self, initial: InitialModel, decoding: Decoding, optimizer_def: Any = None, seed: int = 0
    ) -> None:
        super().__init__(GeneratorModel, initial, optimizer_def, seed)
        self._decoding = decoding

    def predict_batch_with_aux(self, params: Params, batch: Batch) -> Prediction:
        """Each prompt's candidates. Their randomness is in the batch, not in t5x's key."""
        return self.model.predict_batch_with_aux(params, batch, self._decoding)

    def predict_batch(self, params: Params, batch: Batch) -> Array:
        """Each prompt's first candidate, which under beam search is the best."""
        return self.predict_batch_with_aux(params, batch)[0][:, 0]


class Calibration(Generator):
    """The generator under the SLiC loss."""

    def __init__(
        self,
        initial: InitialModel,
        decoding: Decoding,
        objective: SlicObjective,
        optimizer_def: Any = None,
    ) -> None:
        require(
            not (objective.needs_frozen_scores or objective.needs_frozen_weights)
            and objective.y_ref is sft_target,
            "Under t5x there is no frozen model, and y_ref is the reference. Use `slic run`.",
        )
        super().__init__(initial, decoding, optimizer_def)
        self.model = CalibrationModel(self.model.network, self.model.vocabulary, objective)

    def loss_fn(self, params: Params, batch: Batch, dropout_rng: Array | None) -> tuple[Array, Any]:
        """The SLiC loss, summed over prompts."""
        require(PAIRS in batch, "Calibration needs the task tldr_sample_rank or tldr_calibration.")
        return super().loss_fn(params, batch, dropout_rng)


class Ranker(_Bridge):
    """The pairwise ranking model."""

    model: RankingModel

    def __init__(self, initial: InitialModel, optimizer_def: Any = None) -> None:
        super().__init__(RankingModel, initial, optimizer_def)

    def predict_batch_with_aux(self, params: Params, batch: Batch) -> Prediction:
        """The token `A` or `B`, and the log-odds of `A`."""
        log_odds = self.model.log_odds(params, batch)
        first, second = self.model.label_tokens
        return jnp.where(log_odds > 0, first, second)[:, None], {"log_odds": log_odds}

    def predict_batch(self, params: Params, batch: Batch) -> Array:
        """The token `A` or `B`."""
        return self.predict_batch_with_aux(params, batch)[0]
