"""What goes into t5x and what comes out: tasks, batches of fixed shape, and files of candidates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from slic_jax import tasks
from slic_jax.data.batching import INPUTS, IS_CANDIDATE, PAIRS, SCORES, TARGETS
from slic_jax.data.records import Candidates
from slic_jax.data.sources import Sources
from slic_jax.errors import require
from slic_jax.files import write_records
from slic_jax.models.checkpoint import InitialModel
from slic_jax.models.generator import STREAM, random_stream
from slic_jax.paths import to_path

_Spec = seqio.FeatureConverter.FeatureSpec


def task(name: str, sources: Sources, initial: InitialModel, pairs: str | None = None) -> str:
    """Registers the tasks over these data, in the model's vocabulary, and gives back the name."""
    tasks.register(sources, initial.open("generator", seed=0).vocabulary, pairs)
    return name


class FeatureConverter(seqio.FeatureConverter):
    """Pads a task's features to their lengths, under the names that the models read.

    Args:
        seed: With a row's id, it fixes the row's samples, as in `slic decode`.
    """

    TASK_FEATURES = {"inputs": _Spec(tf.int32), "targets": _Spec(tf.int32)}  # noqa: RUF012
    MODEL_FEATURES = {INPUTS: _Spec(tf.int32)}  # noqa: RUF012
    PACKING_FEATURE_DTYPES: Mapping[str, tf.DType] = {}

    def __init__(self, pack: bool = False, seed: int = 0, **options: Any) -> None:
        require(not pack, "These models take one example in a row: set DatasetConfig.pack = False.")
        super().__init__(pack=False, **options)
        self._seed = seed

    def __call__(
        self, ds: tf.data.Dataset, task_feature_lengths: Mapping[str, int]
    ) -> tf.data.Dataset:
        """Without seqio's check against `MODEL_FEATURES`: the other features depend on the task."""
        return self._convert_features(ds, task_feature_lengths)

    def get_model_feature_lengths(self, task_feature_lengths: Mapping[str, int]) -> dict[str, int]:
        """The length of the prompts."""
        return {INPUTS: task_feature_lengths["inputs"]}

    def _convert_features(
        self, ds: tf.data.Dataset, task_feature_lengths: Mapping[str, int]
    ) -> tf.data.Dataset:
        def stream(name: Any) -> np.ndarray:
            return random_stream(self._seed, np.asarray(name).item().decode())

        def convert(row: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            # Somebody else's task may have no ids, and then a prompt's tokens stand in.
            name = row["id"] if "id" in row else tf.strings.reduce_join(tf.as_string(row["inputs"]))
            converted = {
                INPUTS: row["inputs"],
                TARGETS: row.get("candidates", row["targets"]),
                STREAM: tf.ensure_shape(tf.numpy_function(stream, [name], tf.uint32, False), [2]),
            }
            verdicts = (PAIRS, SCORES, IS_CANDIDATE) if PAIRS in row else ()
            return converted | {name: row[name] for name in verdicts}

        lengths = {name: task_feature_lengths[name] for name in self.TASK_FEATURES}
        return seqio.utils.trim_and_pad_dataset(ds, lengths).map(convert)


def write_candidates(
    path: str, inferences: Any, task_ds: tf.data.Dataset, mode: str, vocabulary: seqio.Vocabulary
) -> None:
    """A `write_fn` for `t5x.infer`, whose rows are those of `slic decode`."""
    require(mode == "predict_with_aux", "Candidates need infer.mode = 'predict_with_aux'.")
    tokens, aux = inferences
    records = (
        Candidates(
            id=row.get("id", b"").decode(),
            prompt=row["inputs_pretokenized"].decode(),
            reference=row["targets_pretokenized"].decode(),
            candidates=tuple(map(vocabulary.decode, decodes)),
            ended=tuple(ended),
        )
        for row, decodes, ended in zip(
            task_ds.as_numpy_iterator(), tokens, aux["ended"], strict=True
        )
    )
    write_records(to_path(path), records)
