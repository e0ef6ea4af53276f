"""How many more prompts a GPU can take at a time, which it needs to be kept busy."""

import dataclasses
from collections.abc import Callable

import jax

from slic_jax.data.batching import Examples, Portion
from slic_jax.decoding.interface import Decoding
from slic_jax.partitioning import MeshShape, Partitioner
from slic_jax.t5 import costs
from slic_jax.t5.network import T5

_MOST_TRAINING_ROWS = 32
_MOST_PORTIONS = 4


def training_rows(network: T5, partitioner: Partitioner, examples: Examples) -> int:
    """The longest examples that a GPU has room to train on at once. Elsewhere, 1."""
    longest = costs.Load(1, *examples.extent)
    return _most_that_fit(costs.training_bytes, network, partitioner, longest, _MOST_TRAINING_ROWS)


def decoding_portion(
    network: T5, partitioner: Partitioner, examples: Examples, decoding: Decoding
) -> Portion:
    """The usual portion, or a multiple of it that a GPU has room for."""
    usual, length = Portion(), examples.extent[0]
    prompts = usual.rows(length, decoding.width)
    load = costs.Load(prompts, length, decoding.width, decoding.max_new_tokens)
    times = _most_that_fit(costs.decoding_bytes, network, partitioner, load, _MOST_PORTIONS)
    return Portion(times * usual.tokens, times * usual.sequences)


def _most_that_fit(
    working_bytes: Callable[[T5, MeshShape, costs.Load], int],
    network: T5,
    partitioner: Partitioner,
    load: costs.Load,
    most: int,
) -> int:
    mesh, room = partitioner.shape(partitioner.devices, {}), working_memory()
    while most > 1:
        larger = dataclasses.replace(load, prompts=most * load.prompts)
        if working_bytes(network, mesh, larger) <= room:
            break
        most //= 2
    return most


def working_memory() -> int:
    """A quarter of what JAX may use of a GPU: the rest is for weights, and for estimates that err.

    Several processes get none, since they must agree on their batches whatever cards they have.
    """
    if jax.default_backend() != "gpu" or jax.process_count() > 1:
        return 0
    # An allocator that the user has chosen may keep no statistics.
    statistics = [one.memory_stats() or {} for one in jax.local_devices()]
    return min(int(one.get("bytes_limit", 0)) for one in statistics) // 4
