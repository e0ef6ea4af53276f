"""A stage's records, in shards that appear whole, so that it can resume at any of them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from slic_jax.files import read_records, write_records
from slic_jax.progress import track

T = TypeVar("T")

#: Enough to sort into batches of like length, and little enough to lose to a pre-emption.
SHARD_SIZE = 256


def write_shards(
    folder: Path, name: str, items: Sequence[T], work: Callable[[Sequence[T]], Iterable[Any]]
) -> None:
    """Writes the records that `work` makes of each shard of the items."""
    starts = range(0, len(items), SHARD_SIZE)
    paths = [
        folder / f"{name}-{index:05}-of-{len(starts):05}.jsonl" for index in range(len(starts))
    ]
    missing = [
        (start, path) for start, path in zip(starts, paths, strict=True) if not path.exists()
    ]
    for start, path in track(missing, name, done=len(paths) - len(missing)):
        write_records(path, work(items[start : start + SHARD_SIZE]))


def read_shards(folder: Path, name: str, kind: type[T]) -> list[T]:
    """All the records, in order."""
    paths = sorted(folder.glob(f"{name}-*-of-*.jsonl"))
    return [record for path in paths for record in read_records(path, kind)]
