"""Writes a model for transformers or for t5x, a few arrays at a time."""

from collections.abc import Iterator
from typing import Literal

import jax
import numpy as np
from flax import traverse_util

from slic_jax.errors import require
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.paths import AnyPath, children, remove_tree
from slic_jax.t5 import hugging_face, t5x

Format = Literal["huggingface", "t5x"]

#: The most that is read into memory at once, and so the size of a safetensors shard.
GROUP_BYTES = 2 * 2**30
_UNFINISHED_FILE = ".unfinished_export"


def export(checkpoint: Checkpoint, folder: AnyPath, kind: Format) -> None:
    """Fills a new or empty folder, and leaves it empty if that fails."""
    require(
        checkpoint.role != "shared_context_ranker",
        "A shared-context ranker cannot be exported: without its mask it would judge differently.",
    )
    marker = folder / _UNFINISHED_FILE
    if folder.is_dir() and marker.exists():
        _clear(folder)  # What an export that was killed left.
    require(
        not folder.is_file() and not children(folder), f"{folder} is in the way: name a new folder."
    )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        marker.write_bytes(b"")
        (folder / hugging_face.VOCABULARY_FILE).write_bytes(checkpoint.vocabulary.proto)
        groups = _read_groups(checkpoint)
        if kind == "t5x":
            params = (entry for group in groups for entry in group.items())
            t5x.write_checkpoint(folder, checkpoint.config, params)
        else:
            hugging_face.write_checkpoint(folder, checkpoint.config, groups)
    except BaseException:
        _clear(folder)
        raise
    marker.unlink()


def _clear(folder: AnyPath) -> None:
    """Removes what an export writes, and nothing that has been put beside it."""
    for pattern in (*hugging_face.WRITTEN, t5x.WRITTEN, _UNFINISHED_FILE):
        for child in children(folder, pattern):
            remove_tree(child)


def _read_groups(checkpoint: Checkpoint) -> Iterator[dict[str, np.ndarray]]:
    mesh = jax.sharding.Mesh(np.array(jax.local_devices(backend="cpu")[:1]), "host")
    host = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    groups: list[dict[str, jax.ShapeDtypeStruct]] = [{}]
    for path, like in checkpoint.network.flat_shapes().items():
        sizes = [one.size * one.dtype.itemsize for one in (like, *groups[-1].values())]
        if groups[-1] and sum(sizes) > GROUP_BYTES:
            groups.append({})
        groups[-1][path] = like.update(sharding=host)
    for group in groups:
        params = checkpoint.weights.read_params(traverse_util.unflatten_dict(group, "/"))
        yield traverse_util.flatten_dict(jax.device_get(params), sep="/")
