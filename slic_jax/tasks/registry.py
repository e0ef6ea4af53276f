"""Registers the seqio tasks. Each one's source serves canonical records as text."""

import dataclasses
import functools
import operator
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import seqio
import tensorflow as tf

from slic_jax.data import inputs, layouts
from slic_jax.data.arithmetic import GROUPS, Group, is_right
from slic_jax.data.batching import SCORES
from slic_jax.data.calibrated_math import CalibratedMath, Problem
from slic_jax.data.corpus import Corpus
from slic_jax.data.records import (
    COMPARISON_SPLITS,
    POST_SPLITS,
    Comparison,
    Post,
    RankedCandidates,
    Split,
)
from slic_jax.data.sources import CALIBRATION_TASK, RANKING_TASK, SFT_TASK, Sources
from slic_jax.data.vocabulary import Vocabulary
from slic_jax.errors import require
from slic_jax.evaluation import rouge
from slic_jax.files import Row
from slic_jax.paths import AnyPath
from slic_jax.t5.hub import ENGLISH_VOCABULARY, read_vocabulary
from slic_jax.tasks import features, tldr
from slic_jax.tasks.features import Lengths
from slic_jax.tasks.reading import to_dataset, to_records
from slic_jax.tasks.vocabulary import SeqioVocabulary

SAMPLE_RANK_TASK = "tldr_sample_rank"
MATH_TASKS = {group: f"calibrated_math_{group.replace('-', '_')}" for group in GROUPS}

_TEXT_FEATURES = ("id", "inputs_pretokenized", "targets_pretokenized")


def register(
    sources: Sources | None = None,
    vocabulary: str | Vocabulary = ENGLISH_VOCABULARY,
    pairs: str | None = None,
) -> None:
    """Registers the tasks, in place of any earlier ones of the same names.

    Args:
        sources: The data behind them; the official release by default.
        vocabulary: A vocabulary, or a hub model or folder with a `spiece.model`.
        pairs: A file that `slic rank` wrote, to be served as `tldr_sample_rank`.
    """
    data = Corpus(sources or Sources(), tldr.download)
    tokens = SeqioVocabulary(
        lambda: read_vocabulary(vocabulary) if isinstance(vocabulary, str) else vocabulary
    )
    tasks = [
        _Task(SFT_TASK, Post, data.posts, features.sft, POST_SPLITS, metrics=(_rouge,)),
        _Task(RANKING_TASK, Comparison, data.comparisons, features.ranking, metrics=(_accuracy,)),
        _Task(
            CALIBRATION_TASK,
            Comparison,
            data.with_references,
            features.human_pair,
            sequences=("chosen", "rejected"),
            width=2,
        ),
    ]
    tasks += [
        _Task(
            name,
            Post,
            functools.partial(_problems, group),
            features.sft,
            POST_SPLITS,
            metrics=(_checked,),
            postprocess=_question_for_target,
        )
        for group, name in MATH_TASKS.items()
    ]
    seqio.TaskRegistry.remove(SAMPLE_RANK_TASK)
    if pairs is not None:
        tasks.append(_sample_rank_task(inputs.locate(pairs)))
    for task in tasks:
        task.register(tokens)


@dataclasses.dataclass(frozen=True)
class _Task:
    """`sequences` are token features beside the usual two. A task with pairs has a `width`."""

    name: str
    kind: type[Any]
    records: Callable[[Split], Sequence[Any]]
    featurize: Callable[[Any, Vocabulary, Lengths], list[Row]]
    splits: tuple[Split, ...] = COMPARISON_SPLITS
    sequences: tuple[str, ...] = ()
    width: int | None = None
    metrics: tuple[Callable[..., dict[str, float]], ...] = ()
    postprocess: Callable[..., str] | None = None

    def register(self, vocabulary: SeqioVocabulary) -> None:
        names = ["inputs", "targets", *self.sequences]

        def source(split: Split, shuffle_files: bool, seed: int | None = None) -> tf.data.Dataset:
            records = self.records(split)
            dataset = to_dataset(records, self.kind)
            return dataset.shuffle(max(len(records), 1), seed) if shuffle_files else dataset

        def tokenize(dataset: tf.data.Dataset, sequence_length: Lengths | None) -> tf.data.Dataset:
            lengths = sequence_length or {}
            shapes: dict[str, Sequence[int | None]] = dict.fromkeys(names, (None,))
            if self.width is not None:
                shapes |= features.tournament_shapes(lengths, self.width)
            signature = {
                name: tf.TensorSpec(shape, tf.float32 if name == SCORES else tf.int32)
                for name, shape in shapes.items()
            }
            signature |= {name: tf.TensorSpec([], tf.string) for name in _TEXT_FEATURES}

            def rows() -> Iterator[Row]:
                for record in to_records(dataset, self.kind):
                    for row in self.featurize(record, vocabulary.wrapped(), lengths):
                        texts = record.id, record.prompt, record.reference
                        yield dict(zip(_TEXT_FEATURES, texts, strict=True)) | row

            return tf.data.Dataset.from_generator(rows, output_signature=signature)

        seqio.TaskRegistry.remove(self.name)
        seqio.TaskRegistry.add(
            self.name,
            source=seqio.FunctionDataSource(source, self.splits),
            preprocessors=[tokenize],
            output_features={name: seqio.Feature(vocabulary) for name in names},
            postprocess_fn=self.postprocess,
            metric_fns=self.metrics,
        )


def _sample_rank_task(path: AnyPath) -> _Task:
    records = list(inputs.read(path, layouts.parse_ranked))
    require(records, f"{path} has no rows.")
    width = max(max(len(one.candidates), len(one.pairs) + 1, 2) for one in records)
    featurize = functools.partial(features.tournament, width=width)
    return _Task(
        SAMPLE_RANK_TASK, RankedCandidates, lambda _: records, featurize, ("train",), width=width
    )


def _problems(group: Group, split: Split) -> list[Problem]:
    return [one for one in CalibratedMath().problems() if (one.group, one.split) == (group, split)]


def _question_for_target(text: str, example: Row, is_target: bool = False) -> str:
    """Some questions have many right answers, so the metric is given the question instead."""
    return str(tf.compat.as_text(example["inputs_pretokenized"])) if is_target else text


def _checked(targets: Sequence[str], predictions: Sequence[str]) -> dict[str, float]:
    return {"accuracy": 100 * statistics.fmean(map(is_right, targets, predictions))}


def _rouge(targets: Sequence[str], predictions: Sequence[str]) -> dict[str, float]:
    scores = list(map(rouge.rouge, targets, predictions))
    return {kind: 100 * statistics.fmean(one[kind] for one in scores) for kind in rouge.KINDS}


def _accuracy(targets: Sequence[str], predictions: Sequence[str]) -> dict[str, float]:
    return {"accuracy": 100 * statistics.fmean(map(operator.eq, targets, predictions))}
