import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slic_jax.data.batching import INPUTS, PACKED_INPUTS, Examples, Portion, bucket, packed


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


@given(
    lengths=LENGTHS,
    shards=st.integers(1, 5),
    width=st.sampled_from([1, 8, 500]),
    fine=st.booleans(),
)
def test_inference_batches_hold_every_row_once(lengths, shards, width, fine):
    seen = []
    for indices, batch in examples_of(lengths).inference_batches(shards, width, Portion(fine=fine)):
        tokens = batch[INPUTS]
        assert len(tokens) % shards == 0
        assert tokens[: len(indices), 0].tolist() == [index + 1 for index in indices]
        assert np.count_nonzero(tokens) == sum(lengths[index] for index in indices)
        seen += indices
    assert sorted(seen) == list(range(len(lengths)))


def test_the_last_inference_batch_is_no_larger_than_it_needs():
    batches = examples_of([500] * 19).inference_batches(1, 1, Portion())
    assert [len(batch[INPUTS]) for _, batch in batches] == [16, 4]


@given(lengths=st.lists(st.integers(0, 300), min_size=6, max_size=6), shards=st.integers(1, 3))
def test_packing_lists_each_shards_tokens_in_little_more_room_than_they_need(lengths, shards):
    tokens = np.arange(1, 1801).reshape(6, 300) * (np.arange(300) < np.c_[lengths])
    places, parts = packed(tokens, shards), tokens.reshape(shards, -1)
    for own, part in zip(places, parts, strict=True):
        assert part[own[own > 0] - 1].tolist() == part[part > 0].tolist()
    most = np.count_nonzero(parts, axis=1).max()
    assert places.shape[1] <= max(most + 64, 1.25 * most)


@pytest.mark.parametrize(
    ("lengths", "shards", "shape"),
    [
        ([500] + [300] * 15, 1, (1, 5120)),
        ([500] + [300] * 15, 2, (2, 2816)),
        ([500] + [300] * 15, 4, None),
        ([500] * 16, 1, None),
    ],
)
def test_prompts_are_packed_in_a_large_micro_batch_with_much_padding(lengths, shards, shape):
    (batch,) = examples_of(lengths).micro_batches(range(16), 16, shards)
    assert getattr(batch.get(PACKED_INPUTS), "shape", None) == shape


def test_micro_batches_put_like_lengths_together():
    batches = examples_of([500, 10, 490, 12, 30]).micro_batches(range(5), rows=2, shards=1)
    assert [batch[INPUTS].shape for batch in batches] == [(2, 512), (2, 32), (2, 16)]
