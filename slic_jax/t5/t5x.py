"""Reads and writes t5x's checkpoints, without t5x. The parameters have the same names in both.

t5x has two formats. The original one is a msgpack index, which holds small arrays itself and
points to a TensorStore array for each of the others. The later one is orbax's.
"""

import dataclasses
import functools
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore
from flax import serialization, traverse_util

from slic_jax.errors import InputError, require
from slic_jax.paths import AnyPath, children, resolved
from slic_jax.t5.config import T5Config
from slic_jax.t5.network import T5, Params
from slic_jax.t5.stored import read_orbax

#: The folder that `write_checkpoint` makes.
WRITTEN = "checkpoint_0"

_INDEX_FILE = "checkpoint"
_ORBAX_FOLDER = "state"
_STEP_FOLDER = re.compile(r"checkpoint_(\d+)")
_CHUNK_SIDE = 2048

Shapes = Mapping[str, tuple[int, ...]]


def find_checkpoint(folder: AnyPath) -> AnyPath | None:
    """The folder if it is a checkpoint, or else the latest one in it, or else None."""
    steps = {
        int(match[1]): child
        for child in children(folder)
        if (match := _STEP_FOLDER.fullmatch(child.name))
    }
    folders = [folder, *(steps[step] for step in sorted(steps, reverse=True))]
    return next((one for one in folders if _is_orbax(one) or (one / _INDEX_FILE).is_file()), None)


@dataclasses.dataclass(frozen=True)
class T5xCheckpoint:
    """A checkpoint whose arrays have all been matched with the network's, in both directions."""

    config: T5Config
    folder: AnyPath

    @classmethod
    def open(cls, folder: AnyPath) -> "T5xCheckpoint":
        """Reads the arrays' shapes, from which the architecture follows, but no weights."""
        try:
            shapes = _orbax_shapes(folder) if _is_orbax(folder) else _index_shapes(folder)
        except (KeyError, TypeError, ValueError, OSError) as error:
            raise InputError(f"Cannot read {folder} as a t5x checkpoint: {error!r}") from None
        try:
            config = _infer_config(shapes, _stated_activation(folder))
        except KeyError as error:
            raise InputError(f"{folder} is not a checkpoint of T5: it lacks {error}.") from None
        if re.search(r"^\S+\.logits_via_embedding\s*=\s*False", _gin_config(folder), re.MULTILINE):
            config = dataclasses.replace(config, logits_via_embedding=False)  # So it must have one.
        wanted = {path: like.shape for path, like in T5(config).flat_shapes().items()}
        for path in sorted(wanted.keys() | shapes.keys()):
            require(path in shapes, f"{folder} lacks the parameter {path}.")
            require(path in wanted, f"{folder} has a parameter that T5 has no place for: {path}.")
            require(
                shapes[path] == wanted[path],
                f"{folder}: {path} has shape {shapes[path]}, but the rest imply {wanted[path]}.",
            )
        return cls(config, folder)

    def read_params(self, layout: Params) -> Params:
        """The weights in float32. Each host reads only its own devices' parts."""
        if _is_orbax(self.folder):
            return read_orbax(self.folder / _ORBAX_FOLDER, {"target": layout})["target"]
        entries = _read_index(self.folder)

        def read(keys: tuple[Any, ...], like: jax.ShapeDtypeStruct) -> jax.Array:
            path = "/".join(keys)
            part = functools.partial(self._read_part, path, entries[path])
            return jax.make_array_from_callback(like.shape, like.sharding, part, like.dtype)

        return traverse_util.path_aware_map(read, layout)

    def _read_part(self, path: str, entry: Any, index: Any) -> np.ndarray:
        if isinstance(entry, np.ndarray):
            return np.asarray(entry[index], np.float32)
        # A checkpoint that was written to a bucket has the path in another place.
        name = entry.get("path") or entry["kvstore"]["path"]
        spec = {"driver": "zarr", "kvstore": _store(self.folder / name)}
        try:
            # Otherwise a chunk that a copy left out would be read as zeros.
            array = tensorstore.open(spec | {"fill_missing_data_reads": False}).result()
            return np.asarray(array[index].read().result(), np.float32)
        except ValueError as error:
            cause = str(error).partition(" [")[0]
            raise InputError(f"Cannot read {path} in {self.folder}: {cause}") from None


def write_checkpoint(
    folder: AnyPath, config: T5Config, params: Iterable[tuple[str, np.ndarray]]
) -> None:
    """Writes step 0 in the original format, which every version of t5x restores."""
    shapes = {path: like.shape for path, like in T5(config).flat_shapes().items()}
    config.require_same_shape(_infer_config(shapes), "A t5x checkpoint")
    folder /= WRITTEN
    entries = {}
    for path, array in params:
        name = f"target.{path.replace('/', '.')}"
        metadata = {
            "shape": list(array.shape),
            "chunks": [min(side, _CHUNK_SIDE) for side in array.shape],
            "compressor": None,
        }
        spec = {"driver": "zarr", "dtype": array.dtype.name, "metadata": metadata}
        options = {"kvstore": _store(folder / name), "store_data_equal_to_fill_value": True}
        tensorstore.open(spec | options, create=True).result().write(array).result()
        entries[path] = spec | {"kvstore": {"driver": "file", "path": name}}
    state = {"target": traverse_util.unflatten_dict(entries, "/"), "state": {"step": np.int32(0)}}
    index = serialization.msgpack_serialize({"version": 3, "optimizer": state})
    (folder / _INDEX_FILE).write_bytes(index)


def _store(folder: AnyPath) -> str | dict[str, str]:
    place = f"{os.fspath(resolved(folder))}/"
    return place if "://" in place else {"driver": "file", "path": place}


def _is_orbax(folder: AnyPath) -> bool:
    return (folder / _ORBAX_FOLDER / "_METADATA").is_file()


def _orbax_shapes(folder: AnyPath) -> Shapes:
    tree = ocp.PyTreeCheckpointer().metadata(resolved(folder / _ORBAX_FOLDER)).item_metadata.tree
    flat = traverse_util.flatten_dict(tree["target"], sep="/")
    return {path: tuple(array.shape) for path, array in flat.items()}


def _index_shapes(folder: AnyPath) -> Shapes:
    return {
        path: entry.shape if isinstance(entry, np.ndarray) else tuple(entry["metadata"]["shape"])
        for path, entry in _read_index(folder).items()
    }


def _read_index(folder: AnyPath) -> dict[str, Any]:
    """Each parameter's array, or the TensorStore specification of it."""
    index = serialization.msgpack_restore((folder / _INDEX_FILE).read_bytes())
    target = index["optimizer"]["target"]
    return dict(
        traverse_util.flatten_dict(target, is_leaf=lambda _, node: "driver" in node, sep="/")
    )


def _gin_config(folder: AnyPath) -> str:
    path = resolved(folder).parent / "config.gin"
    return path.read_text() if path.is_file() else ""


def _stated_activation(folder: AnyPath) -> Any:
    """The one part of the architecture that shapes do not show. t5x keeps it in `config.gin`."""
    text = _gin_config(folder)
    found = re.search(r"^\S+\.mlp_activations\s*=[\s\\]*[(\[]\s*'(\w+)'", text, re.MULTILINE)
    return found and found[1].replace("swish", "silu")


def _infer_config(shapes: Shapes, activation: Any = None) -> T5Config:
    def layers(stack: str) -> int:
        return len({path.split("/")[1] for path in shapes if path.startswith(f"{stack}/layers_")})

    vocab_size, emb_dim = shapes["token_embedder/embedding"]
    heads, buckets = shapes["encoder/relpos_bias/rel_embedding"]
    gated = "encoder/layers_0/mlp/wi_0/kernel" in shapes
    tied = "decoder/logits_dense/kernel" not in shapes
    return T5Config(
        vocab_size=vocab_size,
        emb_dim=emb_dim,
        num_heads=heads,
        head_dim=shapes["encoder/layers_0/attention/query/kernel"][1] // heads,
        mlp_dim=shapes["encoder/layers_0/mlp/wo/kernel"][0],
        num_encoder_layers=layers("encoder"),
        num_decoder_layers=layers("decoder"),
        activation=activation or ("gelu" if gated else "relu"),
        gated_mlp=gated,
        logits_via_embedding=tied,
        scale_decoder_output=tied,
        relative_buckets=buckets,
    )
