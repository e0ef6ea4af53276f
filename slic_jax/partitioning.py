"""The device mesh, and the one table from the network's logical axes to it."""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from slic_jax.errors import require
from slic_jax.settings import Count, Settings

#: Logical axes have t5x's names. Those that are not listed are replicated.
MESH_AXIS_OF = {
    "embed": "fsdp",
    "vocab": "model",
    "mlp": "model",
    "heads": "model",
    "joined_kv": "model",
}
BATCH_AXES = ("data", "fsdp")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Partitioner(Settings):
    """Lays arrays out over a `(data, fsdp, model)` mesh of all devices.

    Attributes:
        fsdp: Devices that share out both the batch and the weights.
        model: Devices that share out heads, feed-forward units and the vocabulary.
            Whatever devices these two leave over share out the batch alone.
    """

    fsdp: Count = 1
    model: Count = 1

    @functools.cached_property
    def mesh(self) -> Mesh:
        """The mesh. The first use starts JAX's back end."""
        devices = jax.device_count()
        data, remainder = divmod(devices, self.fsdp * self.model)
        require(
            remainder == 0,
            f"A mesh with fsdp={self.fsdp} and model={self.model} does not divide "
            f"the {devices} device(s) here.",
        )
        return jax.make_mesh(
            (data, self.fsdp, self.model),
            (*BATCH_AXES, "model"),
            axis_types=(jax.sharding.AxisType.Auto,) * 3,
        )

    @property
    def batch_shards(self) -> int:
        """The number of parts that a batch is cut into."""
        return math.prod(self.mesh.shape[axis] for axis in BATCH_AXES)

    @property
    def replicated(self) -> NamedSharding:
        """The sharding of an array that every device holds whole."""
        return NamedSharding(self.mesh, PartitionSpec())

    def lay_out(self, params: PyTree[Any], logical_axes: PyTree[PartitionSpec]) -> PyTree[Any]:
        """The parameters' shapes and types, each with its sharding on this mesh."""

        def lay_out_one(path: Any, param: Any, axes: PartitionSpec) -> jax.ShapeDtypeStruct:
            mesh_axes = [MESH_AXIS_OF.get(axis) for axis in axes]
            for size, axis in zip(param.shape, mesh_axes, strict=True):
                require(
                    axis is None or size % self.mesh.shape[axis] == 0,
                    f"The mesh's {axis} axis does not divide the shape {param.shape} of "
                    f"{jax.tree_util.keystr(path, simple=True, separator='/')}.",
                )
            sharding = NamedSharding(self.mesh, PartitionSpec(*mesh_axes))
            return jax.ShapeDtypeStruct(param.shape, param.dtype, sharding=sharding)

        return jax.tree.map_with_path(lay_out_one, params, logical_axes)

    def shard_batch(self, batch: dict[str, np.ndarray]) -> dict[str, jax.Array]:
        """Puts a batch on the devices, cut along its first axis."""
        sharding = NamedSharding(self.mesh, PartitionSpec(BATCH_AXES))
        placed: dict[str, jax.Array] = jax.device_put(batch, sharding)
        return placed


def shardings_of(tree: PyTree[Any]) -> PyTree[NamedSharding]:
    """The sharding of each array, or laid-out shape, in the tree."""
    return jax.tree.map(lambda leaf: leaf.sharding, tree)
