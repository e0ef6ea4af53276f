"""Registers the three seqio tasks.

Each task's source serves canonical records as text, and its features are made by the code that
the package's own trainer uses. seqio would trim them from the right, which loses summary B and
EOS, so they are fitted to `sequence_length` before it sees them.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import seqio
import tensorflow as tf

from slic_jax.data import splits
from slic_jax.data.batching import INPUTS, TARGETS
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import COMPARISON_SPLITS, POST_SPLITS, Comparison, Post, Split
from slic_jax.data.sources import CALIBRATION_TASK, RANKING_TASK, SFT_TASK, Sources
from slic_jax.data.synthetic import Synthetic
from slic_jax.data.vocabulary import Vocabulary
from slic_jax.files import Row
from slic_jax.t5.hugging_face import VOCABULARY_FILE, locate
from slic_jax.tasks import tldr
from slic_jax.tasks.reading import to_dataset, to_records
from slic_jax.tasks.vocabulary import SeqioVocabulary

Lengths = Mapping[str, int]

_TEXT_FEATURES = ("id", "inputs_pretokenized", "targets_pretokenized")


def register(sources: Sources | None = None, vocabulary: str = "google-t5/t5-small") -> None:
    """Registers the tasks, in place of any earlier ones of the same names.

    Args:
        sources: The data behind them; the official release by default.
        vocabulary: A hub model or folder with a `spiece.model`. All English T5s have the same.
    """
    data = _Data(sources or Sources())
    tokens = SeqioVocabulary(
        lambda: Vocabulary.read(locate(vocabulary, weights=False) / VOCABULARY_FILE)
    )
    for task in (
        _Task(SFT_TASK, Post, data.posts, _sft_features),
        _Task(RANKING_TASK, Comparison, data.comparisons, _ranking_features),
        _Task(CALIBRATION_TASK, Comparison, data.with_references, _calibration_features),
    ):
        task.register(tokens)


@dataclasses.dataclass(frozen=True)
class _Data:
    """Reads each source once, when a task first needs it."""

    sources: Sources

    def posts(self, split: Split) -> Sequence[Post]:
        return self._posts.get(split, [])

    def comparisons(self, split: Split) -> Sequence[Comparison]:
        return self._comparisons.get(split, [])

    def with_references(self, split: Split) -> Sequence[Comparison]:
        """Comparisons with a y_ref: their own, their post's, or else the preferred summary."""
        known = {post.prompt: post.reference for part in self._posts.values() for post in part}
        return [
            dataclasses.replace(one, reference=one.reference or known.get(one.prompt, one.chosen))
            for one in self.comparisons(split)
        ]

    @functools.cached_property
    def _posts(self) -> splits.Splits[Post]:
        if self.sources.posts:
            return splits.read_posts(Path(self.sources.posts).expanduser())
        origin = self.sources.origin("posts")
        return origin.posts() if isinstance(origin, Synthetic) else self._release("posts")

    @functools.cached_property
    def _comparisons(self) -> splits.Splits[Comparison]:
        if self.sources.comparisons:
            path = Path(self.sources.comparisons).expanduser()
            # Held-out posts guide the split, but are not worth a download that nobody asked for.
            posts = {} if self.sources.origin("posts") is None else self._posts
            return splits.read_comparisons(path, posts)
        origin = self.sources.origin("comparisons")
        if isinstance(origin, Synthetic):
            return origin.comparisons()
        return self._release("comparisons")

    def _release(self, kind: str) -> splits.Splits[Any]:
        builder = tldr.prepared_builder(kind, self.sources.data_dir)
        return {
            split: list(to_records(builder.as_dataset(split=split), tldr.RECORD_OF[kind]))
            for split in POST_SPLITS
            if split in builder.info.splits
        }


@dataclasses.dataclass(frozen=True)
class _Task:
    name: str
    kind: type[Any]
    records: Callable[[Split], Sequence[Any]]
    featurize: Callable[[Any, Vocabulary, Lengths], list[Row]]

    def register(self, vocabulary: SeqioVocabulary) -> None:
        names = ["inputs", "targets"]
        if self.name == CALIBRATION_TASK:
            names += ["chosen", "rejected"]
        signature = {name: tf.TensorSpec([None], tf.int32) for name in names}
        signature |= {name: tf.TensorSpec([], tf.string) for name in _TEXT_FEATURES}

        def source(split: Split, shuffle_files: bool, seed: int | None = None) -> tf.data.Dataset:
            records = self.records(split)
            dataset = to_dataset(records, self.kind)
            return dataset.shuffle(max(len(records), 1), seed) if shuffle_files else dataset

        def tokenize(dataset: tf.data.Dataset, sequence_length: Lengths | None) -> tf.data.Dataset:
            def rows() -> Iterator[Row]:
                for record in to_records(dataset, self.kind):
                    for row in self.featurize(record, vocabulary.wrapped(), sequence_length or {}):
                        texts = record.id, record.prompt, record.reference
                        yield dict(zip(_TEXT_FEATURES, texts, strict=True)) | row

            return tf.data.Dataset.from_generator(rows, output_signature=signature)

        seqio.TaskRegistry.remove(self.name)
        seqio.TaskRegistry.add(
            self.name,
            source=seqio.FunctionDataSource(
                source, POST_SPLITS if self.kind is Post else COMPARISON_SPLITS
            ),
            preprocessors=[tokenize],
            output_features={name: seqio.Feature(vocabulary) for name in names},
        )


def _featurizer(vocabulary: Vocabulary, lengths: Lengths) -> Featurizer:
    summaries = [lengths[name] for name in ("targets", "chosen", "rejected") if name in lengths]
    prompt, summary = lengths.get("inputs", Budget.prompt), min(summaries, default=Budget.summary)
    return Featurizer(vocabulary, Budget(prompt=prompt, summary=summary))


def _sft_features(post: Post, vocabulary: Vocabulary, lengths: Lengths) -> list[Row]:
    featurizer = _featurizer(vocabulary, lengths)
    return [
        {"inputs": featurizer.prompt(post.prompt), "targets": featurizer.target(post.reference)}
    ]


def _ranking_features(one: Comparison, vocabulary: Vocabulary, lengths: Lengths) -> list[Row]:
    """Both orders. Of the inputs' length, each summary may take its usual budget or a quarter."""
    total = lengths.get("inputs", Budget.prompt + 2 * Budget.summary)
    summary = min(Budget.summary, total // 4)
    featurizer = Featurizer(vocabulary, Budget(prompt=total - 2 * summary, summary=summary))
    rows = featurizer.ranking([one]).rows
    labels = [vocabulary.decode(row[TARGETS]) for row in rows]
    return [
        {"inputs": row[INPUTS], "targets": row[TARGETS], "targets_pretokenized": label}
        for row, label in zip(rows, labels, strict=True)
    ]


def _calibration_features(one: Comparison, vocabulary: Vocabulary, lengths: Lengths) -> list[Row]:
    """A human pair, with y_ref as `targets`."""
    featurizer = _featurizer(vocabulary, lengths)
    chosen, rejected = featurizer.target(one.chosen), featurizer.target(one.rejected)
    if chosen.tolist() == rejected.tolist():
        return []
    inputs, targets = featurizer.prompt(one.prompt), featurizer.target(one.reference)
    return [{"inputs": inputs, "targets": targets, "chosen": chosen, "rejected": rejected}]
