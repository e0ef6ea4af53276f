"""Finds a model by name, and stores a trained one."""

import dataclasses
import os
from collections.abc import Callable
from typing import Literal, Protocol

import jax

from slic_jax import hosts
from slic_jax.data import synthetic
from slic_jax.data.features import RANKER_LABELS, REWARD_LABELS, Budget
from slic_jax.data.vocabulary import Vocabulary
from slic_jax.errors import InputError, require
from slic_jax.partitioning import Partitioner, shardings_of
from slic_jax.paths import AnyPath, remove_tree, replacing, resolved
from slic_jax.runs.directory import INDEX_FILE, read_versioned, recorded_stages, write_versioned
from slic_jax.settings import Rate, Settings, Text
from slic_jax.t5 import hugging_face, t5x
from slic_jax.t5.config import DType, T5Config
from slic_jax.t5.hub import ENGLISH_VOCABULARY, locate, locate_file, read_vocabulary
from slic_jax.t5.hugging_face import CONFIG_FILE, VOCABULARY_FILE, HuggingFaceCheckpoint
from slic_jax.t5.network import T5, Params
from slic_jax.t5.stored import StoredWeights

Role = Literal["generator", "ranker", "shared_context_ranker", "reward"]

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
    def open(
        cls, name: str | os.PathLike[str], role: Role = "generator", vocabulary: str | None = None
    ) -> "Checkpoint":
        """A hub model, a Hugging Face folder, a t5x checkpoint, a stage, or a run's model.

        Args:
            name: Its name or path.
            role: Which of a run's models is meant.
            vocabulary: A hub model or folder with the `spiece.model` of a t5x checkpoint.
        """
        folder = locate(os.fspath(name))
        if (folder / INDEX_FILE).exists():
            folder = _final_stage(folder, role)
        if (folder / _MODEL_FOLDER / _MODEL_FILE).exists():
            folder /= _MODEL_FOLDER
        if (folder / _MODEL_FILE).exists():
            stored = read_versioned(folder / _MODEL_FILE)
            return cls(
                T5Config(**stored["config"]),
                Vocabulary.read(folder / VOCABULARY_FILE),
                StoredWeights(folder / _PARAMS_FOLDER),
                stored["role"],
                Budget(**stored["budget"]),
            )
        if (folder / CONFIG_FILE).exists():
            found = HuggingFaceCheckpoint.open(folder)
            return cls(found.config, Vocabulary.read(folder / VOCABULARY_FILE), found)
        if (step := t5x.find_checkpoint(folder)) is not None:
            weights = t5x.T5xCheckpoint.open(step)
            return cls(weights.config, _t5x_vocabulary(weights, vocabulary), weights)
        raise InputError(
            f"Unknown model {os.fspath(name)!r}: it is not a Hugging Face model, which has a "
            "config.json, a t5x checkpoint, or a finished run or stage."
        )

    @property
    def is_judge(self) -> bool:
        """Whether it is known to have been trained as a ranker or a reward model."""
        return self.role not in (None, "generator")

    @property
    def network(self) -> T5:
        """The network that the weights are for."""
        return T5(self.config)

    def network_on(self, partitioner: Partitioner) -> T5:
        """The same network, compiled as the partitioner says."""
        return T5.compiled_for(self.config, partitioner)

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

    def save(self, stage: AnyPath, params: Params, role: Role, budget: Budget) -> None:
        """Stores this model with new parameters in a stage's folder, for `open` to find."""
        folder = stage / _MODEL_FOLDER
        settings = {"config": dataclasses.asdict(self.config), "budget": dataclasses.asdict(budget)}

        def start() -> None:
            (folder / _MODEL_FILE).unlink(missing_ok=True)  # What an interrupted stage left.
            remove_tree(folder)
            with replacing(folder / VOCABULARY_FILE) as draft:
                draft.write_bytes(self.vocabulary.proto)

        hosts.on_leader(start)
        StoredWeights(folder / _PARAMS_FOLDER).write_params(params)
        hosts.on_leader(lambda: write_versioned(folder / _MODEL_FILE, {"role": role} | settings))


def _demo_vocabulary(size: int) -> Vocabulary:
    posts = synthetic.Synthetic(train_posts=200).posts()["train"]
    texts = [text for post in posts for text in (post.prompt, post.reference)]
    return Vocabulary.learn(texts, size=size, words=RANKER_LABELS + REWARD_LABELS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class InitialModel(Settings):
    """What a training starts from.

    Attributes:
        checkpoint: Anything that `Checkpoint.open` takes. It brings its own architecture.
            With None, the weights are random.
        architecture: The network to initialise at random.
        vocabulary: A hub model or folder with a `spiece.model`, for random weights or for a t5x
            checkpoint that has none beside it. With None, random weights get a small vocabulary
            that is learned from generated text, so that nothing is downloaded.
    """

    checkpoint: Text | None = None
    architecture: T5Config | None = None
    vocabulary: Text | None = None
    dtype: DType = "float32"
    dropout_rate: Rate = 0.0

    def open(
        self, role: Role, seed: int, learn: Callable[[int], Vocabulary] = _demo_vocabulary
    ) -> Checkpoint:
        """Finds the checkpoint, or describes the random model, whose vocabulary it may `learn`."""
        if self.checkpoint is not None:
            found = Checkpoint.open(self.checkpoint, role, self.vocabulary)
            require(
                not (role == "generator" and found.is_judge),
                f"{self.checkpoint} is a judge, which writes no summaries.",
            )
        elif (config := self.architecture) is not None:
            found = Checkpoint(
                config, self._vocabulary(config, learn), _RandomWeights(config, seed)
            )
        else:
            raise InputError(f"The {role} needs INITIAL_CHECKPOINT_PATH, or an architecture.")
        return found.computed_in(self.dtype, self.dropout_rate)

    def read_architecture(self, role: Role) -> T5Config:
        """The architecture, without a download of any weights."""
        if self.checkpoint is None and self.architecture is not None:
            return self.architecture
        if self.checkpoint is not None:
            folder = locate_file(self.checkpoint, CONFIG_FILE)
            if (folder / CONFIG_FILE).exists():
                return hugging_face.read_architecture(folder)
            if (step := t5x.find_checkpoint(folder)) is not None:
                return t5x.T5xCheckpoint.open(step).config
        return self.open(role, seed=0).config

    def _vocabulary(self, config: T5Config, learn: Callable[[int], Vocabulary]) -> Vocabulary:
        if self.vocabulary is not None:
            return read_vocabulary(self.vocabulary)
        require(config.vocab_size >= 512, "A learned vocabulary needs a vocab_size of 512 or more.")
        return learn(config.vocab_size)


def _t5x_vocabulary(checkpoint: t5x.T5xCheckpoint, name: str | None) -> Vocabulary:
    """A t5x checkpoint holds none, but one may lie beside it."""
    for folder in (checkpoint.folder, resolved(checkpoint.folder).parent):
        if (folder / VOCABULARY_FILE).exists():
            return Vocabulary.read(folder / VOCABULARY_FILE)
    rows = checkpoint.config.vocab_size
    require(
        name not in (None, ENGLISH_VOCABULARY) or rows == T5Config.vocab_size,
        f"{checkpoint.folder} has {rows} embeddings, so its vocabulary is not the English T5's. "
        f"Put its {VOCABULARY_FILE} beside it, or set InitialModel.vocabulary.",
    )
    return read_vocabulary(name or ENGLISH_VOCABULARY)


def _final_stage(run: AnyPath, role: Role) -> AnyPath:
    stages = recorded_stages(run)
    trained = [stages[name].path for name in _STAGES_OF[role] if name in stages]
    require(trained, f"The run {run} has not trained a {role} yet.")
    return trained[0]
