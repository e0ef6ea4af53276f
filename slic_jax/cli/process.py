"""Settings of the whole process, which a command may make and a library may not."""

import logging
import os
import signal
import sys
import warnings

import jax

from slic_jax import hosts, preemption, runtime
from slic_jax.cli import exits
from slic_jax.progress import console, log_to_console, logger


def configure() -> None:
    """Sets up logging, the compilation cache, the allocator and SIGTERM."""
    log_to_console()
    # orbax logs a traceback, several times over, for each error that it then raises.
    for name in ("absl", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # A save that fails also leaves its other writes behind, started or not.
    sys.unraisablehook = _report_unraisable
    warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)

    runtime.configure()
    signal.signal(signal.SIGTERM, _on_sigterm)


def leave_accelerators_alone() -> None:
    """A run may be holding them, and one host of a TPU slice cannot start its own alone."""
    jax.config.update("jax_platforms", "cpu")


def join_hosts(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Joins the other processes, of which only the first reports. JAX then takes over SIGTERM."""
    hosts.join(coordinator, count, index)
    if not hosts.is_leader():
        logger.setLevel(logging.WARNING)


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """When a save fails, orbax closes its event loop under TensorStore's other writes.

    Each would then print a traceback from its thread, over the message that gives the cause.
    """
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def _on_sigterm(*_: object) -> None:
    """Outside training, all that is worth keeping is on disk, and a clean exit could take long."""
    if not preemption.ask_to_stop():
        cursor = "\x1b[?25h\n" if console.is_terminal else ""  # A progress bar hides it.
        os.write(2, f"{cursor}{exits.PREEMPTED_MESSAGE}\n".encode())
        os._exit(exits.PREEMPTED)
