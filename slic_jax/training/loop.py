"""The training loop: steps, validation, logs and checkpoints, for any model."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import tensorboardX

from slic_jax.data.batching import Examples
from slic_jax.errors import DivergedError
from slic_jax.metrics import Metrics, mean_values
from slic_jax.models.base import Model
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.partitioning import Partitioner
from slic_jax.progress import describe, logger, track
from slic_jax.t5.network import Params
from slic_jax.training.checkpointer import Checkpointer, History
from slic_jax.training.settings import Training
from slic_jax.training.step import TrainState, TrainStep

CHECKPOINTS_FOLDER = "checkpoints"
LOGS_FOLDER = "tensorboard"
_SECONDS_BETWEEN_LINES = 60


@dataclasses.dataclass(frozen=True)
class Validation:
    """How to measure parameters, and which of the measures picks the checkpoint to keep."""

    measure: Callable[[Params], dict[str, float]]
    metric: str
    best: Callable[..., Any]  # `min` or `max`, both of which prefer the earlier of equals.

    def extend(self, history: History, step: int, params: Params) -> History:
        """The history with this step's validation."""
        validations = [*history.validations, {"step": step} | self.measure(params)]
        best = self.best(validations, key=lambda metrics: metrics[self.metric])
        return History(validations, int(best["step"]))


def train(
    folder: Path,
    *,
    model: Model,
    initial: Checkpoint,
    examples: Examples,
    validation: Validation,
    training: Training,
    seed: int,
    partitioner: Partitioner,
    relatives: Sequence[Path] = (),
) -> tuple[Params, History]:
    """Trains, from the folder's latest checkpoint if it has one, and returns the best parameters.

    `relatives` are folders of the same training with other durations. With no checkpoint of its
    own, this one starts from the last step of the longest that is not too long.
    """
    optimizer, layout = training.make_optimizer(), initial.layout(partitioner)
    train_step = TrainStep(model, optimizer, layout, partitioner, seed)
    total = training.total_steps(len(examples))
    rows = training.micro_batch_rows(partitioner.batch_shards)

    checkpointer = Checkpointer(folder / CHECKPOINTS_FOLDER, train_step.layout)
    with contextlib.closing(checkpointer):
        if not checkpointer.steps:
            _adopt(checkpointer, relatives, train_step.layout, total)
        done = max(checkpointer.steps, default=0)
        if done:
            logger.info("  resuming from step %d of %d", done, total)
            state, history = checkpointer.restore(done)
        else:
            logger.info("  %d steps on %d examples", total, len(examples))
            state, history = train_step.initial_state(initial.read_params(partitioner)), History()

        with contextlib.closing(_Log(folder / LOGS_FOLDER, first_step=done + 1)) as log:
            for step in track(range(done + 1, total + 1), "training", done=done):
                indices = examples.indices_at(step - 1, batch_size=training.batch_size, seed=seed)
                state, metrics = train_step(state, examples.micro_batches(indices, rows), step)
                log.add_step(step, metrics)
                checkpointer.raise_errors()
                validates = _is_multiple(step, training.validate_every)
                if validates or step == total or _is_multiple(step, training.checkpoint_every):
                    log.catch_up()  # Nothing is saved until it is known to be finite.
                    if validates:
                        history = validation.extend(history, step, state.params)
                        log.add_validation(history.validations[-1])
                    checkpointer.save(step, state, history)

            # This one stays out of the checkpoint: a longer training would not have made it.
            if not _is_multiple(total, training.validate_every):
                history = validation.extend(history, total, state.params)
                log.add_validation(history.validations[-1])

        logger.info("  keeping step %d, the best by %s", history.best_step, validation.metric)
        if history.best_step is not None and history.best_step != total:
            del state  # Its memory is needed for the one restored.
            state, _ = checkpointer.restore(history.best_step)
    return state.params, history


def _is_multiple(step: int, period: int | None) -> bool:
    return period is not None and step % period == 0


def _adopt(own: Checkpointer, relatives: Sequence[Path], layout: TrainState, total: int) -> None:
    """Copies the checkpoints of the longest relative that stopped within `total` steps."""
    with contextlib.ExitStack() as stack:
        others = [
            stack.enter_context(
                contextlib.closing(Checkpointer(path / CHECKPOINTS_FOLDER, layout, read_only=True))
            )
            for path in relatives
            if (path / CHECKPOINTS_FOLDER).exists()
        ]
        if shorter := [other for other in others if other.steps and other.steps[-1] <= total]:
            longest = max(shorter, key=lambda other: other.steps[-1])
            for step in longest.steps:
                own.save(step, *longest.restore(step))


class _Log:
    """Checks and writes each step's metrics one step late, so that the devices never wait."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self._writer = tensorboardX.SummaryWriter(str(folder), purge_step=first_step)
        self._pending: tuple[int, Metrics] | None = None
        self._last_line = time.monotonic()

    def add_step(self, step: int, metrics: Metrics) -> None:
        self.catch_up()
        self._pending = step, metrics

    def catch_up(self) -> None:
        if self._pending is None:
            return
        (step, metrics), self._pending = self._pending, None
        values = mean_values(jax.device_get(metrics))
        self._write("train", step, values)
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            logger.info("  step %d: loss %.4g", step, values["loss"])
            self._last_line = time.monotonic()

    def add_validation(self, validation: dict[str, float]) -> None:
        values = dict(validation)
        step = int(values.pop("step"))
        self._write("validation", step, values)
        logger.info("  step %d, validation: %s", step, describe(values))

    def close(self) -> None:
        self._writer.close()

    def _write(self, group: str, step: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                raise DivergedError(
                    f"Training stopped: {group}/{name} is {value} at step {step}. The checkpoints "
                    "from before that step are kept. Try a lower learning rate."
                )
            self._writer.add_scalar(f"{group}/{name}", value, step)
