"""A stage's records, in shards that appear whole, so that it can resume at any of them."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from slic_jax import hosts
from slic_jax.files import read_records, write_records
from slic_jax.paths import AnyPath, children
from slic_jax.progress import track

#: Enough to sort into batches of like length, and little enough to lose to a pre-emption.
SHARD_SIZE = 256


def write_shards[T](
    folder: AnyPath, name: str, items: Sequence[T], work: Callable[[Sequence[T]], Iterable[Any]]
) -> None:
    """Writes the records that `work` makes of each shard of the items."""
    starts = range(0, len(items), SHARD_SIZE)
    names = [f"{name}-{index:05}-of-{len(starts):05}.jsonl" for index in range(len(starts))]
    written = set(hosts.on_leader(lambda: [path.name for path in children(folder)]))
    missing = [(start, one) for start, one in zip(starts, names, strict=True) if one not in written]
    for start, shard in track(missing, name, done=len(names) - len(missing)):
        records = list(work(items[start : start + SHARD_SIZE]))
        hosts.on_leader(functools.partial(write_records, folder / shard, records))


def read_shards[T](folder: AnyPath, name: str, kind: type[T]) -> list[T]:
    """All the records, in order."""
    paths = children(folder, f"{name}-*-of-*.jsonl")
    return [record for path in paths for record in read_records(path, kind)]
