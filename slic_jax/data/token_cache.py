"""Keeps a large set of examples on disk, since tokenising it takes a minute at every start."""

import json
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from slic_jax.data.batching import Examples
from slic_jax.data.features import Featurizer
from slic_jax.paths import cache_directory, digest, replacing

#: Fewer take a few seconds.
LEAST_ROWS = 10_000


def cached(key: str, featurizer: Featurizer, make: Callable[[], Examples]) -> Examples:
    """What `make` gives, with what it adds to the featurizer's counts. `key` names its inputs."""
    path = cache_directory() / "tokens" / f"{key}-{_code()}.npz"
    if path.exists():
        return _read(path, featurizer)
    examples = make()
    if len(examples) >= LEAST_ROWS:
        _write(path, examples, featurizer)
    return examples


def _code() -> str:
    """Another release may tokenise otherwise."""
    return "".join(
        digest(Path(__file__).with_name(name))[:6]
        for name in ("features.py", "vocabulary.py", "token_cache.py")
    )


def _write(path: Path, examples: Examples, featurizer: Featurizer) -> None:
    names = list(examples.rows[0])
    arrays = {"about": np.array(json.dumps([names, examples.group_size, featurizer.counts]))}
    for name in names:
        arrays[name] = np.concatenate([row[name].ravel() for row in examples.rows])
        arrays[f"{name} shapes"] = np.array([row[name].shape for row in examples.rows])
    # Several processes of one run may share this cache.
    with replacing(path, tag=os.urandom(4).hex()) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _read(path: Path, featurizer: Featurizer) -> Examples:
    with np.load(path) as arrays:
        names, group_size, counts = json.loads(arrays["about"].item())
        columns = []
        for name in names:
            shapes = arrays[f"{name} shapes"]
            parts = np.split(arrays[name], np.cumsum(shapes.prod(axis=1))[:-1])
            columns.append(map(np.reshape, parts, shapes.tolist()))
    featurizer.counts.update(counts)
    return Examples(
        [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)], group_size
    )
