"""The train step: gradients summed over micro-batches, then one update.

These are two compiled functions, not one, so that each micro-batch can have its own padded length
while the optimiser compiles only once.
"""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from slic_jax.data.batching import Example
from slic_jax.metrics import Mean, Metrics
from slic_jax.models.base import Batch, Model
from slic_jax.partitioning import Partitioner, on_cpu, place, shardings_of
from slic_jax.t5.network import Params


class TrainState(NamedTuple):
    """Everything on the devices that a step changes."""

    params: Params
    optimizer_state: optax.OptState


class TrainStep:
    """Steps a model's parameters, which keep the sharding that `layout` gives them.

    `constants` are already on the devices, and join every micro-batch.
    """

    def __init__(
        self,
        model: Model,
        optimizer: optax.GradientTransformation,
        layout: Params,
        partitioner: Partitioner,
        seed: int,
        constants: Batch | None = None,
    ) -> None:
        self._constants = constants or {}
        self._optimizer = optimizer
        self._partitioner = partitioner
        self._seed = seed
        shapes = jax.eval_shape(optimizer.init, layout)
        #: The shape and sharding of each array of the state.
        self.layout = TrainState(layout, optimizer_layout(shapes, layout, partitioner))

        state, whole = shardings_of(self.layout), partitioner.replicated
        # A CPU's usual schedule starts every array's work at once, and holds all of it in memory.
        lean = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"} if on_cpu() else {}
        #: The two compiled functions, which can also be lowered for shapes alone.
        self.accumulate = jax.jit(
            functools.partial(_add_gradient, model),
            donate_argnames="gradient",
            out_shardings=(state.params, whole),
            compiler_options=lean,
        )
        self.update = jax.jit(
            functools.partial(_apply_gradient, optimizer),
            donate_argnames="state",
            out_shardings=(state, whole),
            compiler_options=lean,
        )
        self._zeros = jax.jit(optax.tree.zeros_like, out_shardings=state.params)

    def initial_state(self, params: Params) -> TrainState:
        """The state before the first step."""
        shardings = shardings_of(self.layout.optimizer_state)
        return TrainState(params, jax.jit(self._optimizer.init, out_shardings=shardings)(params))

    def __call__(
        self, state: TrainState, micro_batches: Iterable[Example], step: int
    ) -> tuple[TrainState, Metrics]:
        """Consumes the state and returns the next, without waiting for the devices."""
        parts = []
        with self._partitioner.in_force():
            gradient = self._zeros(state.params)
            for index, micro_batch in enumerate(micro_batches):
                batch = self._partitioner.shard_batch(micro_batch) | self._constants
                words = np.array([self._seed, step, index], np.uint32)
                stream = place(words, self._partitioner.replicated)
                gradient, part = self.accumulate(gradient, state.params, batch, stream)
                parts.append(part)
            metrics: Metrics = _add_up(parts)
            state, norms = self.update(state, gradient, metrics["loss"].weight)
        return state, metrics | {name: Mean(norm, 1.0) for name, norm in norms.items()}


def _add_gradient(
    model: Model, gradient: Params, params: Params, batch: Batch, stream: Array
) -> tuple[Params, Metrics]:
    seed, step, index = stream
    dropout_rng = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), step), index)
    part, metrics = jax.grad(model.loss_fn, has_aux=True)(params, batch, dropout_rng)
    return optax.tree.add(gradient, part), metrics


def _apply_gradient(
    optimizer: optax.GradientTransformation, state: TrainState, gradient: Params, weight: Array
) -> tuple[TrainState, dict[str, Array]]:
    """The next state, and norms to log."""
    mean = optax.tree.scale(1 / jnp.maximum(weight, 1), gradient)
    updates, optimizer_state = optimizer.update(mean, state.optimizer_state, state.params)
    state = TrainState(optax.apply_updates(state.params, updates), optimizer_state)
    # The second shows an update that ruined the weights, before they can be saved.
    norms = {
        "gradient_norm": optax.tree.norm(mean),
        "weight_norm": optax.tree.norm(state.params),
    }
    return state, norms


@jax.jit
def _add_up(parts: list[Metrics]) -> Any:
    return jax.tree.map(lambda *values: sum(values), *parts)


def optimizer_layout(
    shapes: optax.OptState, layout: Params, partitioner: Partitioner
) -> optax.OptState:
    """Statistics as large as their parameter are sharded like it. The rest are small."""
    # `optax.tree_map_params` fails on an optimiser that picks parameters by name.
    params = dict(jax.tree.leaves_with_path(layout))

    def lay_out(path: tuple[Any, ...], like: Any) -> jax.ShapeDtypeStruct:
        owners = (params[path[at:]] for at in range(len(path)) if path[at:] in params)
        shardings = (param.sharding for param in owners if param.shape == like.shape)
        sharding = next(shardings, partitioner.replicated)
        return jax.ShapeDtypeStruct(like.shape, like.dtype, sharding=sharding)

    return jax.tree.map_with_path(lay_out, shapes)
