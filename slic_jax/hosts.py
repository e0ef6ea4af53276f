"""Many processes that run one program.

Every host takes every step, on its own devices. Only the leader changes files, and whatever it
decides from looking at them it tells the others, so that no two hosts can take different turns.
All hosts must call the functions here in the same order. In one process they cost nothing.
"""

import itertools
import json
from collections.abc import Callable
from typing import Any

import jax
import jax._src.distributed

from slic_jax.errors import InputError, SlicError, require

# The leader may be downloading data. A host that has died is found by its heartbeat, not by this.
_WAIT_MILLISECONDS = 24 * 3600 * 1000
# How long a host that fails alone waits for the others before it brings them down.
_SHUTDOWN_SECONDS = 30

_messages = itertools.count()


def join(
    coordinator: str | None = None, count: int | None = None, index: int | None = None
) -> None:
    """Joins the other processes: those of the TPU slice or cluster job, unless these are given."""
    given = [value is not None for value in (coordinator, count, index)]
    require(
        all(given) or not any(given),
        "Give all of --coordinator_address, --process_count and --process_index, or none.",
    )
    require(coordinator is None or ":" in coordinator, "--coordinator_address needs HOST:PORT.")
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            # Detection may ask a cloud's metadata service, which nobody who gave an address wants.
            cluster_detection_method="deactivate" if coordinator else None,
            shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
        )
    except ValueError as error:
        hint = "" if coordinator else " No TPU slice, Slurm job or Open MPI job was found."
        raise InputError(f"Cannot join the other processes: {error}{hint}") from None


def is_leader() -> bool:
    """Whether this is the process that writes."""
    return jax.process_index() == 0


def on_leader[T](work: Callable[[], T]) -> T:
    """Has the leader alone do the work. Every host gets its result, as JSON keeps it, or fails."""
    if jax.process_count() == 1:
        return work()
    key = f"slic/{next(_messages)}"
    if not is_leader():
        answer = _receive(key)
        if "error" in answer:
            raise SlicError(f"On the first host: {answer['error']}")
        received: T = answer["result"]
        return received
    try:
        result = work()
    except Exception as error:
        _send(key, {"error": str(error)})
        raise
    _send(key, {"result": result})
    return result


def gather[T](value: T) -> list[T]:
    """Every host's value, as JSON keeps it. No host goes on until all have come this far."""
    if jax.process_count() == 1:
        return [value]
    key = f"slic/{next(_messages)}"
    _send(f"{key}/{jax.process_index()}", value)
    return [_receive(f"{key}/{index}") for index in range(jax.process_count())]


def _send(key: str, value: object) -> None:
    _store().key_value_set(key, json.dumps(value))


def _receive(key: str) -> Any:
    return json.loads(_store().blocking_key_value_get(key, _WAIT_MILLISECONDS))


def _store() -> Any:
    """The coordinator's key-value store. Unlike a collective, it can wait for hours."""
    client = jax._src.distributed.global_state.client
    require(client, f"These devices belong to {jax.process_count()} hosts: add --distributed.")
    return client
