"""The batches that a GPU is given, for sizes of its memory."""

import numpy as np

from benchmarks.models import RANDOM
from slic_jax.data.batching import INPUTS, TARGETS, Examples, Portion
from slic_jax.decoding.interface import Decoding
from slic_jax.models import room
from slic_jax.partitioning import Partitioner
from slic_jax.t5.network import T5

GIB = 2**30
LARGE = T5.compiled_for(RANDOM["random-t5-large"], Partitioner())


def prompts(length):
    return Examples(
        [{INPUTS: np.ones(n, int), TARGETS: np.ones((3, 40), int)} for n in (9, length)]
    )


def sizes(length):
    examples, decoding = prompts(length), Decoding(num_samples=8, temperature=0.7)
    portion = room.decoding_portion(LARGE, Partitioner(), examples, decoding)
    return room.training_rows(LARGE, Partitioner(), examples), portion.sequences


def test_without_a_gpu_batches_keep_their_usual_size():
    assert sizes(500) == (1, Portion().sequences)


def test_batches_grow_with_memory_and_shrink_with_length(monkeypatch):
    monkeypatch.setattr(room, "working_memory", lambda: 15 * GIB)
    assert sizes(500) == (32, 512)
    rows, sequences = sizes(4000)
    assert 1 < rows < 32
    assert sequences < 512

    monkeypatch.setattr(room, "working_memory", lambda: 3 * GIB)
    assert sizes(500) == (1, Portion().sequences)
