"""Between records and `tf.data`, and the text of any registered task."""

import dataclasses
import json
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import seqio
import tensorflow as tf

from slic_jax.data.records import Split
from slic_jax.errors import InputError, require, suggestion
from slic_jax.files import Row, explain

#: Where a task that was written for t5x keeps its text.
_SEQIO_NAMES = {"inputs_pretokenized": "prompt", "targets_pretokenized": "reference"}
_ROWS_AT_ONCE = 512


def to_dataset(records: Sequence[Any], kind: type[Any]) -> tf.data.Dataset:
    """Records as a data set of text. A field that is not text becomes JSON."""

    def column(field: dataclasses.Field[Any]) -> tf.Tensor:
        values = [getattr(one, field.name) for one in records]
        return tf.constant(values if field.type is str else [*map(json.dumps, values)], tf.string)

    fields = dataclasses.fields(kind)
    return tf.data.Dataset.from_tensor_slices({field.name: column(field) for field in fields})


def to_records[R](dataset: tf.data.Dataset, kind: type[R]) -> Iterator[R]:
    """The inverse of `to_dataset`, but that sequences come back as lists."""
    as_json = [name for name, hint in typing.get_type_hints(kind).items() if hint is not str]
    for row in _text_rows(dataset):
        yield kind(**row | {name: json.loads(row[name]) for name in as_json})


def read_task[R](name: str, split: Split, parse: Callable[[Row], R]) -> list[R]:
    """One split of a task, or of each task in a mixture, read once and in order.

    A source with a `prompt` column is read as it is, and any other through its preprocessors.
    """
    known = [*seqio.TaskRegistry.names(), *seqio.MixtureRegistry.names()]
    require(name in known, f"No seqio task is named {name!r}.{suggestion(name, known)}")
    records = []
    for task in seqio.get_subtasks(seqio.get_mixture_or_task(name)):
        if split not in task.splits:
            continue
        dataset = task.source.get_dataset(split, shuffle=False)
        if not (isinstance(dataset.element_spec, dict) and "prompt" in dataset.element_spec):
            dataset = task.get_dataset(None, split, shuffle=False, try_in_mem_cache=False)
        for number, row in enumerate(_text_rows(dataset), start=1):
            try:
                records.append(parse({_SEQIO_NAMES.get(key, key): row[key] for key in row}))
            except ValueError as error:
                where = f"The seqio task {task.name}, {split} row {number}"
                raise InputError(f"{where}: {explain(error)}.") from None
    return records


def _text_rows(dataset: tf.data.Dataset) -> Iterator[dict[str, str]]:
    text = tf.TensorSpec([], tf.string)
    names = [name for name, spec in dataset.element_spec.items() if text.is_compatible_with(spec)]
    require(names, "The seqio task keeps none of its text.")
    columns = dataset.map(lambda row: tuple(row[name] for name in names))
    for batch in columns.batch(_ROWS_AT_ONCE).as_numpy_iterator():
        for values in zip(*batch, strict=True):
            yield {name: value.decode() for name, value in zip(names, values, strict=True)}
