"""The training loop: steps, validation, logs and checkpoints, for any model."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from slic_jax import preemption
from slic_jax.data.batching import Examples
from slic_jax.errors import Preempted
from slic_jax.models.base import Batch, Model
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.room import training_rows
from slic_jax.partitioning import Partitioner
from slic_jax.paths import AnyPath
from slic_jax.progress import logger, track
from slic_jax.t5.network import Params
from slic_jax.training.checkpointer import Checkpointer, History
from slic_jax.training.log import Log
from slic_jax.training.settings import Training
from slic_jax.training.step import TrainState, TrainStep

CHECKPOINTS_FOLDER = "checkpoints"
LOGS_FOLDER = "tensorboard"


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
        return dataclasses.replace(history, validations=validations, best_step=int(best["step"]))


def train(
    folder: AnyPath,
    *,
    model: Model,
    initial: Checkpoint,
    examples: Examples,
    validation: Validation,
    training: Training,
    seed: int,
    partitioner: Partitioner,
    constants: Batch | None = None,
    relatives: Sequence[AnyPath] = (),
) -> tuple[Params, History]:
    """Trains, from the folder's latest checkpoint if it has one, and returns the best parameters.

    `relatives` are folders of the same training with other durations. With no checkpoint of its
    own, this one starts from the last step of the longest that is not too long.
    """
    optimizer, layout = training.make_optimizer(), initial.layout(partitioner)
    train_step = TrainStep(model, optimizer, layout, partitioner, seed, constants)
    total = training.total_steps(len(examples))
    room = training_rows(model.network, partitioner, examples)
    rows = training.micro_batch_rows(partitioner.batch_shards, examples, room)

    checkpointer = Checkpointer(folder / CHECKPOINTS_FOLDER, train_step.layout)
    with contextlib.closing(checkpointer):
        if not checkpointer.steps:
            _adopt(checkpointer, relatives, train_step.layout, total)
        if done := max(checkpointer.steps, default=0):
            logger.info("  resuming from step %d of %d", done, total)
            now = _Position(done, *checkpointer.restore(done))
        else:
            logger.info("  %d steps on %d examples", total, len(examples))
            now = _Position(
                0, train_step.initial_state(initial.read_params(partitioner)), History()
            )

        log = Log(folder / LOGS_FOLDER, done + 1, now.history.steps)
        with contextlib.closing(log), preemption.unsaved_work():
            try:
                if _is_multiple(done, training.validate_every):
                    now.validate(validation, log)  # It may have been stopped in the middle of that.
                for step in track(range(done + 1, total + 1), "training", done=done):
                    preemption.stop_if_asked()
                    batch = examples.indices_at(step - 1, batch_size=training.batch_size, seed=seed)
                    micro_batches = examples.micro_batches(batch, rows, partitioner.batch_shards)
                    now.state, metrics = train_step(now.state, micro_batches, step)
                    now.step = step
                    log.add_step(step, metrics)
                    checkpointer.raise_errors()
                    if validates := _is_multiple(step, training.validate_every):
                        now.validate(validation, log)
                    if validates or step == total or _is_multiple(step, training.checkpoint_every):
                        now.save(checkpointer, log)
                # If this one is new, it stays out of the checkpoint: a longer training lacks it.
                now.validate(validation, log)
            except Preempted:
                now.save(checkpointer, log)
                logger.info("  stopping at step %d of %d", now.step, total)
                raise
            finally:
                checkpointer.wait()

        history = now.history
        logger.info("  keeping step %d, the best by %s", history.best_step, validation.metric)
        if history.best_step is None or history.best_step == total:
            return now.state.params, history
        del now  # Its memory is needed for the one restored.
        return checkpointer.restore(history.best_step)[0].params, history


@dataclasses.dataclass
class _Position:
    """Where a training stands. No step is validated or saved twice, or unless it is finite."""

    step: int
    state: TrainState
    history: History

    def validate(self, validation: Validation, log: Log) -> None:
        if self.step not in (0, *(one["step"] for one in self.history.validations)):
            log.catch_up()
            self.history = validation.extend(self.history, self.step, self.state.params)
            log.add_validation(self.history.validations[-1])

    def save(self, checkpointer: Checkpointer, log: Log) -> None:
        if self.step not in (0, *checkpointer.steps):
            log.catch_up()
            checkpointer.save(self.step, self.state, self.history)
            log.flush()


def _is_multiple(step: int, period: int | None) -> bool:
    return period is not None and step % period == 0


def _adopt(own: Checkpointer, relatives: Sequence[AnyPath], layout: TrainState, total: int) -> None:
    """Copies the best and last checkpoints of the longest relative within `total` steps."""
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
            last = longest.steps[-1]
            for step in sorted({longest.history(last).best_step or last, last}):
                own.save(step, *longest.restore(step))
