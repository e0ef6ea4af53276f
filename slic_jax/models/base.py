"""What every model offers the trainer. The methods have the names that t5x gives them."""

import abc
import dataclasses
from typing import Any

from jaxtyping import Array, Float

from slic_jax.data.batching import INPUTS, PACKED_INPUTS
from slic_jax.data.vocabulary import Vocabulary
from slic_jax.metrics import Metrics
from slic_jax.t5.network import T5, Params
from slic_jax.t5.packing import Packing

Batch = dict[str, Array]


def prompts_of(batch: Batch) -> tuple[Array, Packing]:
    """What the encoder takes of a batch."""
    return batch[INPUTS], Packing.of(batch[INPUTS] > 0, batch.get(PACKED_INPUTS))


@dataclasses.dataclass(frozen=True)
class Model(abc.ABC):
    """Pure functions of parameters and a batch. Equal models share their compiled code."""

    network: T5
    vocabulary: Vocabulary

    def get_initial_variables(self, rng: Array) -> dict[str, Params]:
        """Random parameters."""
        return {"params": self.network.random_params(rng)}

    @abc.abstractmethod
    def loss_fn(
        self, params: Params, batch: Batch, dropout_rng: Array | None
    ) -> tuple[Float[Array, ""], Metrics]:
        """The loss summed over the batch, and metrics.

        The metric `loss` holds the same sum and what it is to be divided by. The trainer divides
        once, after the last micro-batch, so that cutting up a batch does not change its gradient.
        """

    def eval_fn(self, params: Params, batch: Batch) -> tuple[Float[Array, ""], Metrics]:
        """`loss_fn` without dropout."""
        return self.loss_fn(params, batch, None)

    @abc.abstractmethod
    def score_batch(self, params: Params, batch: Batch) -> Array:
        """The log-probability of each target."""

    def _bind(self, params: Params, dropout_rng: Array | None = None) -> Any:
        rngs = {} if dropout_rng is None else {"dropout": dropout_rng}
        return self.network.bind({"params": params}, rngs=rngs)
