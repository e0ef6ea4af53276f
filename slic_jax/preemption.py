"""Stopping on SIGTERM, at a point from which the same command goes on."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator

from jax.experimental import multihost_utils

from slic_jax.errors import Preempted


@dataclasses.dataclass
class _State:
    unsaved_work: bool = False
    asked: bool = False


_state = _State()
_points = itertools.count()


def ask_to_stop() -> bool:
    """For a signal handler. Returns whether there is work to save; if not, it may exit at once."""
    _state.asked = True
    return _state.unsaved_work


@contextlib.contextmanager
def unsaved_work() -> Iterator[None]:
    """Marks code that has something to save when it catches `Preempted`."""
    _state.unsaved_work = True
    try:
        yield
    finally:
        _state.unsaved_work = False


def stop_if_asked() -> None:
    """Raises `Preempted` if a stop is due. All hosts must pass the same points, in one order.

    With many hosts it is JAX that catches the signal, on any one of them, and has all agree on
    the point.
    """
    if _state.asked or multihost_utils.reached_preemption_sync_point(next(_points)):
        _state.asked = False
        raise Preempted
