"""Finds a model by name, and stores a trained one."""

import dataclasses
import shutil
from pathlib import Path
from typing import Literal, Protocol

import jax
import orbax.checkpoint as ocp

from slic_jax.data import synthetic
from slic_jax.data.features import RANKER_LABELS, Budget
from slic_jax.data.vocabulary import Vocabulary
from slic_jax.errors import InputError, require
from slic_jax.partitioning import Partitioner, shardings_of
from slic_jax.runs.directory import INDEX_FILE, read_versioned, recorded_stages, write_versioned
from slic_jax.settings import Rate, Settings, Text
from slic_jax.t5.config import DType, T5Config
from slic_jax.t5.hugging_face import VOCABULARY_FILE, HuggingFaceCheckpoint, locate
from slic_jax.t5.network import T5, Params

Role = Literal["generator", "ranker"]

_MODEL_FOLDER = "model"
_MODEL_FILE = "model.json"
_PARAMS_FOLDER = "params"
#: The stages whose model stands for a whole run, the preferred one first.
_STAGES_OF: dict[Role, tuple[str, ...]] = {"generator": ("calibrate", "sft"), "ranker": ("ranker",)}


class Weights(Protocol):
    """Somewhere that parameters can be read from."""

    def read_params(self, layout: Params) -> Params:
        """The parameters, with the shapes and shardings of the layout."""


@dataclasses.dataclass(frozen=True)
class _StoredWeights:
    folder: Path

    def read_params(self, layout: Params) -> Params:
        with ocp.StandardCheckpointer() as checkpointer:
            return checkpointer.restore(self.folder.resolve(), layout)


@dataclasses.dataclass(frozen=True)
class _RandomWeights:
    config: T5Config
    seed: int

    def read_params(self, layout: Params) -> Params:
        initialize = jax.jit(T5(self.config).random_params, out_shardings=shardings_of(layout))
        return initialize(jax.random.key(self.seed))


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A model that has been found and checked, but whose weights have not been read.

    A model that this package trained knows its role, and the budget that it was trained within.
    """

    config: T5Config
    vocabulary: Vocabulary
    weights: Weights
    role: Role | None = None
    budget: Budget | None = None

    def __post_init__(self) -> None:
        require(
            self.vocabulary.size <= self.config.vocab_size,
            f"The vocabulary has {self.vocabulary.size} tokens, "
            f"but the network only {self.config.vocab_size}.",
        )

    @classmethod
    def open(cls, name: str | Path, role: Role = "generator") -> "Checkpoint":
        """A hub model, a Hugging Face folder, a stage's folder, or a run's model in that role."""
        folder = locate(str(name))
        if (folder / INDEX_FILE).exists():
            folder = _final_stage(folder, role)
        if (folder / _MODEL_FOLDER / _MODEL_FILE).exists():
            folder /= _MODEL_FOLDER
        if not (folder / _MODEL_FILE).exists():
            require(
                (folder / "config.json").exists(),
                f"Unknown model {str(name)!r}: it is neither a Hugging Face model, which has a "
                "config.json, nor a finished run or stage.",
            )
            found = HuggingFaceCheckpoint.open(folder)
            return cls(found.config, Vocabulary.read(folder / VOCABULARY_FILE), found)
        stored = read_versioned(folder / _MODEL_FILE)
        return cls(
            T5Config(**stored["config"]),
            Vocabulary.read(folder / VOCABULARY_FILE),
            _StoredWeights(folder / _PARAMS_FOLDER),
            stored["role"],
            Budget(**stored["budget"]),
        )

    @property
    def network(self) -> T5:
        """The network that the weights are for."""
        return T5(self.config)

    def computed_in(self, dtype: DType, dropout_rate: float = 0.0) -> "Checkpoint":
        """The same weights in a network that computes differently."""
        config = dataclasses.replace(self.config, dtype=dtype, dropout_rate=dropout_rate)
        return dataclasses.replace(self, config=config)

    def layout(self, partitioner: Partitioner) -> Params:
        """The parameters' shapes and shardings."""
        return partitioner.lay_out(self.network.param_shapes(), self.network.param_axes())

    def read_params(self, partitioner: Partitioner) -> Params:
        """The parameters, on the mesh."""
        return self.weights.read_params(self.layout(partitioner))

    def save(self, stage: Path, params: Params, role: Role, budget: Budget) -> None:
        """Stores this model with new parameters in a stage's folder, for `open` to find."""
        folder = stage / _MODEL_FOLDER
        shutil.rmtree(folder, ignore_errors=True)  # What an interrupted stage left.
        folder.mkdir()
        with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_compression=False)) as checkpointer:
            checkpointer.save(folder / _PARAMS_FOLDER, params)
        (folder / VOCABULARY_FILE).write_bytes(self.vocabulary.proto)
        settings = {"config": dataclasses.asdict(self.config), "budget": dataclasses.asdict(budget)}
        write_versioned(folder / _MODEL_FILE, {"role": role} | settings)


@dataclasses.dataclass(frozen=True, kw_only=True)
class InitialModel(Settings):
    """What a training starts from.

    Attributes:
        checkpoint: Anything that `Checkpoint.open` takes. It brings its own architecture and
            vocabulary. With None, the weights are random, and the next two apply.
        architecture: The network to initialise.
        vocabulary: A hub model or folder with a `spiece.model`. With None, a small vocabulary is
            learned from the demo's text, so that nothing is downloaded.
    """

    checkpoint: Text | None = None
    architecture: T5Config | None = None
    vocabulary: Text | None = None
    dtype: DType = "float32"
    dropout_rate: Rate = 0.0

    def open(self, role: Role, seed: int) -> Checkpoint:
        """Finds the checkpoint, or describes the random model."""
        if self.checkpoint is not None:
            found = Checkpoint.open(self.checkpoint, role)
        elif (config := self.architecture) is not None:
            found = Checkpoint(config, self._vocabulary(config), _RandomWeights(config, seed))
        else:
            raise InputError(f"The {role} needs INITIAL_CHECKPOINT_PATH, or an architecture.")
        return found.computed_in(self.dtype, self.dropout_rate)

    def _vocabulary(self, config: T5Config) -> Vocabulary:
        if self.vocabulary is not None:
            return Vocabulary.read(locate(self.vocabulary, weights=False) / VOCABULARY_FILE)
        require(config.vocab_size >= 512, "A learned vocabulary needs a vocab_size of 512 or more.")
        posts = synthetic.Synthetic(train_posts=200).posts()["train"]
        texts = [text for post in posts for text in (post.prompt, post.reference)]
        return Vocabulary.learn(texts, size=config.vocab_size, words=RANKER_LABELS)


def _final_stage(run: Path, role: Role) -> Path:
    stages = recorded_stages(run)
    trained = [stages[name].path for name in _STAGES_OF[role] if name in stages]
    require(trained, f"The run {run} has not trained a {role} yet.")
    return trained[0]
