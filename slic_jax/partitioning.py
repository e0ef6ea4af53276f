"""The device mesh, and the one table from the network's logical axes to it."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import linen as nn
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from slic_jax.errors import InputError
from slic_jax.settings import Count, Settings

BATCH_AXES = ("data", "fsdp")
#: Logical axes have t5x's names. Those that are not listed are replicated. An array uses a mesh
#: axis once, for the first of these that it has, so an activation keeps `embed` whole.
MESH_AXES_OF: dict[str, str | tuple[str, ...]] = {
    "batch": BATCH_AXES,
    "embed": "fsdp",
    "vocab": "model",
    "mlp": "model",
    "heads": "model",
    "joined_kv": "model",
}

#: The size of each logical axis that a mesh has to divide.
Sizes = Mapping[str, int]


class MeshShape(NamedTuple):
    """The number of devices along each axis of a mesh."""

    data: int
    fsdp: int
    model: int

    def __str__(self) -> str:
        return f"data={self.data}, fsdp={self.fsdp}, model={self.model}"

    def parts(self, logical_axis: str) -> int:
        """The number of parts that the axis is cut into."""
        axes = MESH_AXES_OF.get(logical_axis, ())
        return math.prod(getattr(self, axis) for axis in np.atleast_1d(axes))

    def undivided(self, sizes: Sizes) -> list[str]:
        """The axes that would be cut into unequal parts."""
        return [axis for axis, size in sizes.items() if size % self.parts(axis)]


def mesh_shapes(devices: int, sizes: Sizes) -> list[MeshShape]:
    """Every mesh of so many devices that divides the sizes, those that shard least first."""
    divisors = [number for number in range(1, devices + 1) if devices % number == 0]
    shapes = (
        MeshShape(devices // (fsdp * model), fsdp, model)
        for model in divisors
        for fsdp in divisors
        if devices % (fsdp * model) == 0
    )
    return [shape for shape in shapes if not shape.undivided(sizes)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Partitioner(Settings):
    """How a model is laid out over a `(data, fsdp, model)` mesh of all devices, and compiled.

    None of this changes a result, beyond rounding.

    Attributes:
        fsdp: Devices that share out both the batch and the weights.
        model: Devices that share out heads, feed-forward units and the vocabulary.
            Whatever devices these two leave over share out the batch alone.
        scan_layers: Compile one layer and loop over it, at the cost of a copy of the weights.
        remat: Keep only each layer's input for the gradient, at the cost of a second forward pass.
            With None, these two are on for models of more than 12 layers: T5-Large and up.
    """

    fsdp: Count = 1
    model: Count = 1
    scan_layers: bool | None = None
    remat: bool | None = None

    def shape(self, devices: int, sizes: Sizes, scope: str = "") -> MeshShape:
        """The mesh on so many devices. One that does not divide is refused with one that would.

        `scope` is the gin scope under which the message names these settings.
        """
        shape = MeshShape(devices // (self.fsdp * self.model), self.fsdp, self.model)
        if math.prod(shape) != devices:
            fault = f"fsdp={self.fsdp}, model={self.model} does not divide the {devices} device(s)"
        elif undivided := shape.undivided(sizes):
            axis = undivided[0]
            what = "the batch" if axis == "batch" else f"the model's {axis} axis"
            fault = f"{shape} does not divide {what} ({sizes[axis]} by {shape.parts(axis)})"
        else:
            return shape

        def distance(other: MeshShape) -> float:
            return abs(math.log2(other.fsdp / self.fsdp)) + abs(math.log2(other.model / self.model))

        any_batch = {**sizes, "batch": devices}
        better = min(mesh_shapes(devices, sizes) or mesh_shapes(devices, any_batch), key=distance)
        advice = (
            f"{scope}Partitioner.fsdp={better.fsdp} and {scope}Partitioner.model={better.model}"
        )
        if better.undivided(sizes):
            parts = better.parts("batch")
            advice += f", with a batch size of {parts * math.ceil(sizes['batch'] / parts)},"
        raise InputError(f"The mesh {fault}. {advice} would.")

    @property
    def devices(self) -> int:
        """The number of devices on all hosts."""
        return jax.device_count()

    @functools.cached_property
    def mesh(self) -> Mesh:
        """The mesh. The first use starts JAX's back end."""
        shape = self.shape(self.devices, {})
        # `jax.make_mesh` refuses GPUs on several nodes, and axes that cut across a TPU's own.
        devices = mesh_utils.create_device_mesh(shape, allow_split_physical_axes=True)
        return Mesh(devices, shape._fields, axis_types=(jax.sharding.AxisType.Auto,) * len(shape))

    @contextlib.contextmanager
    def in_force(self) -> Iterator[None]:
        """Within this, the logical axes that the network gives its activations mean this mesh."""
        with jax.set_mesh(self.mesh), nn.logical_axis_rules(tuple(MESH_AXES_OF.items())):
            yield

    @property
    def batch_shards(self) -> int:
        """The number of parts that a batch is cut into."""
        return math.prod(self.mesh.shape[axis] for axis in BATCH_AXES)

    @property
    def replicated(self) -> NamedSharding:
        """The sharding of an array that every device holds whole."""
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def batched(self) -> NamedSharding:
        """The sharding of an array whose first axis is the batch."""
        return NamedSharding(self.mesh, PartitionSpec(BATCH_AXES))

    def lay_out(self, params: PyTree[Any], logical_axes: PyTree[PartitionSpec]) -> PyTree[Any]:
        """The parameters' shapes and types, each with its sharding on this mesh."""
        self.shape(self.devices, axis_sizes(params, logical_axes))

        def lay_out_one(param: Any, axes: PartitionSpec) -> jax.ShapeDtypeStruct:
            sharding = NamedSharding(self.mesh, PartitionSpec(*map(MESH_AXES_OF.get, axes)))
            return jax.ShapeDtypeStruct(param.shape, param.dtype, sharding=sharding)

        return jax.tree.map(lay_out_one, params, logical_axes)

    def shard_batch(self, batch: dict[str, np.ndarray]) -> dict[str, jax.Array]:
        """Puts a batch on the devices. Every host has it whole, and feeds only its own rows."""
        return {name: place(array, self.batched) for name, array in batch.items()}


def on_cpu() -> bool:
    """Whether the only device is the CPU, which does best on other sizes and forms.

    Several CPU devices stand in for accelerators, and run what those would.
    """
    return jax.default_backend() == "cpu" and jax.device_count() == 1


def place(array: np.ndarray, sharding: NamedSharding) -> jax.Array:
    """Puts on this host's devices their parts of an array that is the same on every host."""
    # `jax.device_put` would first have the hosts compare their arrays.
    with jax.transfer_guard_host_to_device("allow"):
        placed: jax.Array = jax.make_array_from_callback(array.shape, sharding, array.__getitem__)
    return placed


def axis_sizes(params: PyTree[Any], logical_axes: PyTree[PartitionSpec]) -> dict[str, int]:
    """The size of each logical axis of the parameters."""
    pairs = zip(jax.tree.leaves(params), jax.tree.leaves(logical_axes), strict=True)
    return {axis: size for one, axes in pairs for axis, size in zip(axes, one.shape, strict=True)}


def shardings_of(tree: PyTree[Any]) -> PyTree[NamedSharding]:
    """The sharding of each array, or laid-out shape, in the tree."""
    return jax.tree.map(lambda leaf: leaf.sharding, tree)
