"""What each stage of a recipe would take on given devices, worked out without any weights."""

import dataclasses
import functools
import math
import re
from typing import Any, NamedTuple

import jax

from slic_jax.data.batching import Portion, bucket
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import InputError, require, suggestion
from slic_jax.files import Row
from slic_jax.models.calibration import SlicObjective
from slic_jax.models.checkpoint import Role
from slic_jax.models.judges import SITTING
from slic_jax.partitioning import MeshShape, Partitioner, mesh_shapes
from slic_jax.pipeline.recipe import Recipe
from slic_jax.t5 import costs
from slic_jax.t5.config import T5Config
from slic_jax.t5.costs import Load
from slic_jax.t5.hub import HubError
from slic_jax.t5.network import T5
from slic_jax.training.settings import Training
from slic_jax.training.step import optimizer_layout

#: The memory of one device as JAX counts them, in GiB. JAX leaves a quarter of a GPU's unused,
#: unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise.
DEVICE_GIB = {
    "v4": 32,
    "v5e": 16,
    "v5p": 95,
    "v6e": 32,
    "a100-40gb": 0.75 * 40,
    "a100-80gb": 0.75 * 80,
    "h100": 0.75 * 80,
    "h200": 0.75 * 140,
}
#: A stage fits if its estimate could be this much too low.
HEADROOM = 1.25
MAX_DEVICES = 2**16


class Memory(NamedTuple):
    """Bytes on one device: those that stay from call to call, and the most that a call adds."""

    state: int
    working: int

    @property
    def peak(self) -> int:
        """Both."""
        return self.state + self.working


def plan(recipe: Recipe, device: str, devices: int) -> Row:
    """Each stage's mesh, memory and arithmetic, with advice for a model that does not fit."""
    require(0 < devices <= MAX_DEVICES, f"--devices should be between 1 and {MAX_DEVICES}.")
    capacity = _capacity(device)
    notes: list[str] = []
    models = {}
    for role in recipe.models:
        config = _architecture(recipe, role, notes)
        mesh = recipe.mesh_shape(role, config, devices)
        models[role] = PlannedModel(recipe, role, config, mesh)

    stages = {
        name: {
            "mesh": model.mesh._asdict(),
            "state_bytes": memory.state,
            "peak_bytes": memory.peak,
            "fits": memory.peak * HEADROOM <= capacity,
            "flops": flops,
            "per": unit,
        }
        for name, (model, memory, flops, unit) in _stages(recipe, models).items()
    }
    if not all(stage["fits"] for stage in stages.values()):
        notes.append(_advice(recipe, models, capacity))
    return {
        "device": device,
        "devices": devices,
        "device_bytes": capacity,
        "parameters": {role: model.parameters for role, model in models.items()},
        "stages": stages,
        "notes": notes,
    }


@dataclasses.dataclass(frozen=True)
class PlannedModel:
    """One of a recipe's two models, on a mesh that need not exist."""

    recipe: Recipe
    role: Role
    config: T5Config
    mesh: MeshShape

    @property
    def network(self) -> T5:
        """The network, compiled as a run would."""
        return T5.compiled_for(self.config, self.recipe.partitioners[self.role])

    @property
    def parameters(self) -> int:
        """Their number."""
        return sum(like.size for like in jax.tree.leaves(self.network.param_shapes()))

    @property
    def calibration_width(self) -> int:
        """The targets of one prompt under the recipe's objective."""
        recipe = self.recipe
        if not isinstance(recipe.objective, SlicObjective):
            return 1
        return 1 + (recipe.sampling.num_samples if "candidates" in recipe.stages else 2)

    def flops(self, sequences: int = 1) -> int:
        """The arithmetic of one example's forward pass."""
        return costs.forward_flops(self.config, self.example(sequences))

    def example(self, sequences: int = 1) -> Load:
        """One example that fills its budget."""
        budget = self.recipe.budget
        if self.role == "ranker":
            return Load(1, bucket(budget.prompt + 2 * budget.summary))
        return Load(1, bucket(budget.prompt), sequences, bucket(budget.summary))

    def training_load(self, training: Training, sequences: int = 1) -> Load:
        """What one shard of the batch takes at a time."""
        shards = self.mesh.parts("batch")
        rows = training.micro_batch_rows(shards) // shards
        return dataclasses.replace(self.example(sequences), prompts=rows)

    def inference_load(self, decoding: Decoding | None = None) -> Load:
        """Likewise in decoding, or else in scoring or judging."""
        one = self.example(decoding.width if decoding else 1)
        tokens = decoding.max_new_tokens if decoding else one.tokens
        return Load(Portion().rows(one.length, one.sequences), one.length, one.sequences, tokens)

    def training(self, training: Training, sequences: int = 1) -> Memory:
        """The state is the weights, their summed gradient and the optimiser's statistics."""
        shapes = _statistics(training, self.network)
        statistics = optimizer_layout(shapes, self._layout, self._partitioner)
        load = self.training_load(training, sequences)
        updating = 3 * _bytes(self._layout)  # The optimiser works on all the arrays at once.
        working = max(costs.training_bytes(self.network, self.mesh, load), updating)
        return Memory(_bytes([self._layout, self._layout, statistics]), working)

    def calibration(self) -> Memory:
        """`training`, with the frozen model's weights if the objective holds them."""
        objective = self.recipe.objective
        memory = self.training(self.recipe.calibration_training, self.calibration_width)
        frozen = _bytes(self._layout) if objective and objective.needs_frozen_weights else 0
        return memory._replace(state=memory.state + frozen)

    def inference(self, decoding: Decoding | None = None) -> Memory:
        """The state is the weights."""
        load = self.inference_load(decoding)
        working = costs.decoding_bytes if decoding else costs.scoring_bytes
        held = 0
        if self.role == "ranker" and self.recipe.shared_context_ranker:
            length = bucket(self.recipe.budget.prompt)
            held = costs.prefix_bytes(
                self.network, self.mesh, Load(SITTING.rows(length, 1), length)
            )
        return Memory(_bytes(self._layout), working(self.network, self.mesh, load) + held)

    @functools.cached_property
    def _partitioner(self) -> Partitioner:
        return _Imagined(fsdp=self.mesh.fsdp, model=self.mesh.model, data=self.mesh.data)

    @functools.cached_property
    def _layout(self) -> Any:
        return self._partitioner.lay_out(self.network.param_shapes(), self.network.param_axes())


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Imagined(Partitioner):
    data: int

    @property
    def devices(self) -> int:
        return self.data * self.fsdp * self.model

    @functools.cached_property
    def mesh(self) -> Any:
        return jax.sharding.AbstractMesh((self.data, self.fsdp, self.model), MeshShape._fields)


class _Stage(NamedTuple):
    model: PlannedModel
    memory: Memory
    flops: int
    per: str


def _stages(recipe: Recipe, models: dict[Role, PlannedModel]) -> dict[str, _Stage]:
    """A reward model is planned as a ranker, which reads one more summary."""
    generator, judge = models["generator"], models.get("ranker")
    sft, calibration = recipe.sft_training, recipe.calibration_training
    decoding = generator.inference(recipe.decoding)
    judging = judge.inference() if judge else Memory(0, 0)
    match = judge.flops() if judge else 0

    def validated(training: Memory, *working: int) -> Memory:
        return training._replace(working=max(training.working, *working))

    stages = {
        "sft": _Stage(
            generator,
            validated(generator.training(sft), generator.inference().working),
            3 * sft.batch_size * generator.flops(),
            "step",
        ),
        "candidates": _Stage(
            generator,
            generator.inference(recipe.drawing),
            generator.flops(recipe.drawing.num_samples),
            "post",
        ),
        "calibrate": _Stage(
            generator,
            # Its validation loads the ranker beside all that the training holds.
            validated(generator.calibration(), decoding.working, judging.peak),
            3 * calibration.batch_size * generator.flops(generator.calibration_width),
            "step",
        ),
        "evaluate": _Stage(
            judge if judge and judging.peak >= decoding.peak else generator,
            max(decoding, judging, key=lambda memory: memory.peak),
            generator.flops(recipe.decoding.width) + 2 * match,
            "summary",
        ),
    }
    if judge:
        training = validated(judge.training(recipe.ranker_training), judging.working)
        step = 3 * recipe.ranker_training.batch_size * match
        stages |= dict.fromkeys(("ranker", "reward"), _Stage(judge, training, step, "step"))
    if judge and "candidates" in recipe.stages and not recipe.own_judge:
        matches = recipe.drawing.num_samples - 1
        post = costs.encoder_flops(judge.config, Load(1, bucket(recipe.budget.prompt)))
        shared = (matches - 1) * post if recipe.shared_context_ranker else 0
        stages["pairs"] = _Stage(judge, judging, matches * match - shared, "post")
    return {name: stages[name] for name in recipe.stages if name in stages}


def _advice(recipe: Recipe, models: dict[Role, PlannedModel], capacity: int) -> str:
    """Gives each model the mesh on which it needs least, and says whether that is enough."""
    best = {role: _leanest(model) for role, model in models.items()}
    peak = max(stage.memory.peak for stage in _stages(recipe, best).values())
    flags = " ".join(
        f"--gin.{role}/Partitioner.{axis}={getattr(model.mesh, axis)}"
        for role, model in best.items()
        for axis in ("fsdp", "model")
    )
    if peak * HEADROOM <= capacity:
        return f"Every stage would fit with {flags}"
    return (
        f"The leanest meshes still need {peak / 2**30:.1f} GiB. "
        "Use more devices, or lower Training.micro_batch_size."
    )


def _leanest(model: PlannedModel) -> PlannedModel:
    recipe = model.recipe
    sizes = model.network.axis_sizes() | {"batch": recipe.batch_size(model.role)}
    meshes = mesh_shapes(math.prod(model.mesh), sizes)

    def peak(one: PlannedModel) -> int:
        if one.role == "ranker":
            return max(one.training(recipe.ranker_training).peak, one.inference().peak)
        return max(one.calibration().peak, one.inference(recipe.drawing).peak)

    # More than 8 devices on the model axis would reach across hosts at every layer.
    near = [mesh for mesh in meshes if mesh.model <= 8] or meshes
    return min((dataclasses.replace(model, mesh=mesh) for mesh in near), key=peak)


def _architecture(recipe: Recipe, role: Role, notes: list[str]) -> T5Config:
    initial = recipe.models[role]
    try:
        config = initial.read_architecture(role)
    except HubError:
        if initial.architecture is None:
            raise
        notes.append(
            f"The hub did not give {initial.checkpoint}: the {role} is the recipe's T5Config."
        )
        config = initial.architecture
    return dataclasses.replace(config, dtype=initial.dtype)


def _capacity(device: str) -> int:
    name = device.casefold()
    if stated := re.fullmatch(r"(\d+(?:\.\d+)?) ?gi?b", name):
        return int(float(stated[1]) * 2**30)
    if name not in DEVICE_GIB:
        hint = suggestion(name, DEVICE_GIB)
        known = ", ".join(DEVICE_GIB)
        raise InputError(
            f"Unknown device {device!r}: give one of {known}, or a size, as 24GiB.{hint}"
        )
    return int(DEVICE_GIB[name] * 2**30)


@functools.cache
def _statistics(training: Training, network: T5) -> Any:
    """The shapes of the optimiser's state, which take a second to trace and suit every mesh."""
    return jax.eval_shape(training.make_optimizer().init, network.param_shapes())


def _bytes(layout: Any) -> int:
    return sum(
        math.prod(like.sharding.shard_shape(like.shape)) * like.dtype.itemsize
        for like in jax.tree.leaves(layout)
    )
