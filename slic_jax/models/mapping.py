"""Runs a model's method over examples: n rows in give n rows out, in order."""

import collections
import functools
import operator
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from slic_jax import preemption
from slic_jax.data.batching import Example, Examples, Portion
from slic_jax.models.base import Model
from slic_jax.partitioning import Partitioner, on_cpu
from slic_jax.t5.network import Params

_AT_ONCE = 2
#: More tokens would pad more, and fall out of a CPU's cache.
_CPU_PORTION = Portion(tokens=1024, fine=True)


def map_examples(
    method: Callable[..., Any],
    params: Params,
    examples: Examples,
    partitioner: Partitioner,
    *,
    width: int = 1,
) -> list[Any]:
    """Each example's row of `method(params, batch)`, for a method of a `Model`."""
    portion = _CPU_PORTION if on_cpu() else Portion()
    return map_batches(
        lambda _, batch: map_batch(method, params, batch, partitioner),
        examples.inference_batches(partitioner.batch_shards, width, portion),
    )


def map_batches[T](
    function: Callable[[list[int], Example], Iterable[T]],
    batches: Iterable[tuple[list[int], Example]],
) -> list[T]:
    """The function's rows for each of `Examples.inference_batches`, in the examples' order.

    A CPU takes two batches at once, so that one's small operations leave no core idle.
    """
    results: dict[int, T] = {}

    def run(indices: list[int], batch: Example) -> None:
        results.update(zip(indices, function(indices, batch), strict=False))

    if on_cpu():
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            queued: collections.deque[Future[None]] = collections.deque()
            for one in batches:
                queued.append(pool.submit(run, *one))
                if len(queued) > _AT_ONCE:
                    queued.popleft().result()
            for future in queued:
                future.result()
    else:
        for one in batches:
            run(*one)
    return [results[index] for index in range(len(results))]


def map_batch(
    method: Callable[..., Any],
    params: Params,
    batch: Example,
    partitioner: Partitioner,
    *settings: object,
    **on_devices: Any,
) -> list[Any]:
    """The rows of `method(params, batch | on_devices, *settings)`, with those of any padding."""
    model, name = method.__self__, method.__name__  # type: ignore[attr-defined]
    preemption.stop_if_asked()
    with partitioner.in_force():
        placed = partitioner.shard_batch(batch) | on_devices
        outputs = jax.device_get(call_method(model, name, settings, params, placed))
    rows = len(jax.tree.leaves(outputs)[0])
    return [jax.tree.map(operator.itemgetter(row), outputs) for row in range(rows)]


# Models are compared by value, so all weights of one architecture share each compilation.
@functools.partial(jax.jit, static_argnames=("model", "name", "settings"))
def call_method(
    model: Model, name: str, settings: tuple[object, ...], params: Params, batch: Any
) -> Any:
    """A model's method, compiled, with its outputs whole on every host."""
    outputs = getattr(model, name)(params, batch, *settings)
    return jax.lax.with_sharding_constraint(outputs, jax.sharding.PartitionSpec())
