"""Keeps the latest and the best checkpoint of a training."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import orbax.checkpoint as ocp

from slic_jax.paths import AnyPath
from slic_jax.training.step import TrainState


@dataclasses.dataclass(frozen=True)
class History:
    """What a training has found so far.

    Attributes:
        validations: The metrics of each validation, with its `step`.
        best_step: The step to keep, once there has been a validation.
        steps: The metrics of each training step, with its `step`.
    """

    validations: list[dict[str, float]] = dataclasses.field(default_factory=list)
    best_step: int | None = None
    steps: list[dict[str, float]] = dataclasses.field(default_factory=list)


class _Manager(ocp.CheckpointManager):
    def reached_preemption(self, step: int) -> bool:
        """JAX has one count of stopping points, which orbax would set to the step at each save."""
        del step
        return False


class Checkpointer:
    """Saves, on one host in the background, and restores onto the mesh of `layout` from any other.

    A checkpoint that was never finished is ignored, and removed by the next writer.
    """

    def __init__(self, folder: AnyPath, layout: TrainState, *, read_only: bool = False) -> None:
        self._layout = layout
        self._best_step: int | None = None
        self._manager = _Manager(
            folder,
            options=ocp.CheckpointManagerOptions(
                read_only=read_only,
                create=not read_only,
                cleanup_tmp_directories=not read_only,
                preservation_policy=None if read_only else self,
                # A background save that fails on one of many hosts is raised only after 20 minutes.
                enable_async_checkpointing=jax.process_count() == 1,
            ),
            # Weights barely compress, and trying takes cores from the training.
            item_handlers={
                "state": ocp.PyTreeCheckpointHandler(use_compression=False),
                "history": ocp.JsonCheckpointHandler(),
            },
        )

    @property
    def steps(self) -> list[int]:
        """The steps that can be restored, in order."""
        return sorted(self._manager.all_steps())

    def save(self, step: int, state: TrainState, history: History) -> None:
        """Starts a save. The state may be donated as soon as this returns."""
        self.wait()
        self._best_step = history.best_step
        items = ocp.args.Composite(
            state=ocp.args.PyTreeSave(state), history=ocp.args.JsonSave(dataclasses.asdict(history))
        )
        self._manager.save(step, args=items, force=True)

    def restore(self, step: int) -> tuple[TrainState, History]:
        """The state after so many steps, and the history until then."""
        self.wait()
        placement = ocp.checkpoint_utils.construct_restore_args(self._layout)
        items = ocp.args.Composite(
            state=ocp.args.PyTreeRestore(self._layout, restore_args=placement),
            history=ocp.args.JsonRestore(),
        )
        restored = self._manager.restore(step, args=items)
        return restored["state"], History(**restored["history"])

    def history(self, step: int) -> History:
        """The history alone."""
        items = ocp.args.Composite(history=ocp.args.JsonRestore())
        return History(**self._manager.restore(step, args=items)["history"])

    def wait(self) -> None:
        """Waits for any save, and raises what went wrong in it."""
        self._manager.wait_until_finished()

    def raise_errors(self) -> None:
        """Raises what went wrong in a background save, without waiting for one that is running."""
        # orbax's `check_for_errors` misses it: another of its threads has taken the error by then.
        if not self._manager.is_saving_in_progress():
            self.wait()

    def close(self) -> None:
        """Like `wait`, for the last time."""
        self._manager.close()

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        """The policy that orbax applies after each save has finished."""
        del context
        kept = (checkpoints[-1].step, self._best_step)
        return [checkpoint.step in kept for checkpoint in checkpoints]
