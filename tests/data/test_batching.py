import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from slic_jax.data.batching import INPUTS, Examples, bucket


def examples_of(lengths, group_size=1):
    rows = [{INPUTS: np.full(length, number + 1)} for number, length in enumerate(lengths)]
    return Examples(rows, group_size)


LENGTHS = st.lists(st.integers(1, 1500), min_size=1, max_size=60)


@given(st.integers(1, 8192))
def test_a_bucket_fits_and_wastes_little(length):
    assert length <= bucket(length) <= max(1.5 * length, 32)


@given(count=st.integers(1, 20), batch_size=st.integers(1, 9), group_size=st.integers(1, 2))
def test_each_epoch_has_each_example_once(count, batch_size, group_size):
    examples = examples_of([1] * count * group_size, group_size)
    size = len(examples)
    batches = (examples.indices_at(step, batch_size=batch_size, seed=3) for step in range(2 * size))
    stream = [index for batch in batches for index in batch]
    assert sorted(stream[:size]) == sorted(stream[size : 2 * size]) == list(range(size))
    if group_size == 2:
        assert [index + 1 for index in stream[::2]] == stream[1::2]


def test_the_order_changes_with_the_seed_and_the_epoch_alone():
    def batch(step, seed):
        return examples_of([1] * 30).indices_at(step, batch_size=30, seed=seed)

    assert batch(0, 0) == batch(0, 0)
    assert batch(1, 0) != batch(0, 0) != batch(0, 1)


@given(lengths=LENGTHS, shards=st.integers(1, 5), width=st.sampled_from([1, 8, 500]))
def test_inference_batches_hold_every_row_once(lengths, shards, width):
    seen = []
    for indices, batch in examples_of(lengths).inference_batches(shards, width):
        tokens = batch[INPUTS]
        assert len(tokens) % shards == 0
        assert tokens[: len(indices), 0].tolist() == [index + 1 for index in indices]
        assert np.count_nonzero(tokens) == sum(lengths[index] for index in indices)
        seen += indices
    assert sorted(seen) == list(range(len(lengths)))


def test_micro_batches_put_like_lengths_together():
    batches = examples_of([500, 10, 490, 12, 30]).micro_batches(range(5), rows=2)
    assert [batch[INPUTS].shape for batch in batches] == [(2, 512), (2, 32), (2, 16)]
