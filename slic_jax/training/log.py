"""A training's metrics: checked for divergence, and written for TensorBoard and the terminal."""

import math
import tempfile
import time
from pathlib import Path

import jax
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from slic_jax import hosts
from slic_jax.errors import DivergedError
from slic_jax.metrics import Metrics, mean_values
from slic_jax.paths import AnyPath
from slic_jax.progress import describe, logger

_SECONDS_BETWEEN_LINES = 60


class Log:
    """Checks and writes each step's metrics one step late, so that the devices never wait.

    It also appends them to `steps`, which holds those of the steps before `first_step`.
    """

    def __init__(self, folder: AnyPath, first_step: int, steps: list[dict[str, float]]) -> None:
        self._steps = steps
        self._pending: tuple[int, Metrics] | None = None
        self._last_line = time.monotonic()
        # SummaryWriter writes from a thread, and hangs its caller once a full disk has ended that.
        self._writer: EventsWriter | None = None
        # An object in a bucket cannot grow, so its file is written here and copied at each flush.
        self._folder, self._staging = folder, tempfile.TemporaryDirectory()
        if hosts.is_leader():
            local = folder if isinstance(folder, Path) else Path(self._staging.name)
            local.mkdir(parents=True, exist_ok=True)
            self._writer = EventsWriter(str(local / "events"))
        # This has TensorBoard drop what an interrupted training wrote after its last checkpoint.
        self._write(Event(step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def add_step(self, step: int, metrics: Metrics) -> None:
        """Takes metrics that the devices may still be working on."""
        self.catch_up()
        self._pending = step, metrics

    def catch_up(self) -> None:
        """Waits for the last step's metrics, and raises if they are not finite."""
        if self._pending is None:
            return
        (step, metrics), self._pending = self._pending, None
        values = mean_values(jax.device_get(metrics))
        self._add("train", step, values)
        self._steps.append({"step": step} | {name: float(f"{x:.5g}") for name, x in values.items()})
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            logger.info("  step %d: loss %.4g", step, values["loss"])
            self._last_line = time.monotonic()
            self.flush()

    def add_validation(self, validation: dict[str, float]) -> None:
        """Takes measures with their `step`."""
        values = dict(validation)
        step = int(values.pop("step"))
        self._add("validation", step, values)
        logger.info("  step %d, validation: %s", step, describe(values))

    def flush(self) -> None:
        """Stores all that has been written."""
        if self._writer is not None:
            self._writer.flush()
        for file in Path(self._staging.name).iterdir():
            (self._folder / file.name).write_bytes(file.read_bytes())

    def close(self) -> None:
        """Stores all that has been written, and ends the file."""
        with self._staging:
            self.flush()
            if self._writer is not None:
                self._writer.close()

    def _add(self, group: str, step: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                raise DivergedError(
                    f"Training stopped: {group}/{name} is {value} at step {step}. The checkpoints "
                    "from before that step are kept. Try a lower learning rate."
                )
        scalars = [
            Summary.Value(tag=f"{group}/{name}", simple_value=value)
            for name, value in values.items()
        ]
        self._write(Event(step=step, summary=Summary(value=scalars)))

    def _write(self, event: Event) -> None:
        if self._writer is not None:
            event.wall_time = time.time()
            self._writer.write_event(event)
