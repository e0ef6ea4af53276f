"""Batches that pay for little padding and come in few shapes."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

# The first two are seqio's names. Only their last axes count tokens.
INPUTS = "encoder_input_tokens"
TARGETS = "decoder_target_tokens"
#: For a shared-context ranker, what follows the post in `INPUTS`. Its last axis counts tokens too.
REST = "rest_tokens"
PAIRS = "pairs"
#: Of a batch alone: for each shard, the places of the real tokens of `REST`, or else of
#: `TARGETS`, counted from 1.
PACKED = "packed"
#: The same for `INPUTS`, in a micro-batch that has much padding.
PACKED_INPUTS = "packed_inputs"
# For each of a prompt's targets: the judge's score, 1 for a candidate, and the SFT model's l(y).
SCORES, IS_CANDIDATE, FROZEN = "scores", "is_candidate", "frozen_log_likelihoods"

#: Named arrays, of one example or of a batch. Zero is padding in every one of them.
Example = dict[str, np.ndarray]

#: Each padded length costs a compilation, and each gap between two of them costs padding.
BUCKETS = (2, 8, 16, 32, 48, 64, 80, 96, 128, 192, 256, 320, 384, 448, 512, 640, 768, 1024)

_TOKENS = (INPUTS, TARGETS, REST)
_LONGEST_UNPACKED = 16
_LEAST_PACKED = 64
# In fewer positions, prompts of like length leave too little padding to repay more compilations.
_LEAST_INPUTS_TO_PACK = 4096


class Portion(NamedTuple):
    """The most that one device takes at a time when there is no gradient to hold.

    Attributes:
        fine: Whether prompts are padded to finer steps than the buckets.
        even: Whether the last batch has as many rows as the others, and so needs no compilation.
    """

    tokens: int = 8192
    sequences: int = 128
    fine: bool = False
    even: bool = False

    def rows(self, length: int, width: int) -> int:
        """Prompts of that length, with so many of the decoder's sequences for each."""
        return max(1, min(self.tokens // length, self.sequences // width))

    def padded(self, length: int) -> int:
        """The length to which such a prompt is padded."""
        if not self.fine or length <= 128:
            return bucket(length)
        step = max(32, _power_of_two(length) // 16)
        return step * math.ceil(length / step)


def bucket(length: int) -> int:
    """The length to which so many tokens are padded."""
    return next((size for size in BUCKETS if size >= length), 512 * math.ceil(length / 512))


def packed(tokens: np.ndarray, shards: int, sizes: int = 4) -> np.ndarray:
    """`PACKED` for padded tokens. Its capacity has so many `sizes` in each doubling."""
    places = [np.flatnonzero(part).astype(np.int32) + 1 for part in np.split(tokens, shards)]
    most = max(1, *map(len, places))
    step = max(_LEAST_PACKED, _power_of_two(most) // (2 * sizes))
    return stack_padded(places, (shards, min(step * math.ceil(most / step), tokens.size // shards)))


def stack_padded(arrays: Sequence[np.ndarray], shape: Sequence[int] | None = None) -> np.ndarray:
    """Stacks arrays of unequal shapes, padded with zeros to `shape` or to the least that fits."""
    if shape is None:
        shape = (len(arrays), *np.max([array.shape for array in arrays], axis=0))
    stacked = np.zeros(shape, arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=False):
        row[tuple(map(slice, array.shape))] = array
    return stacked


@dataclasses.dataclass(frozen=True)
class Examples:
    """Examples that can be batched in any order. Training keeps `group_size` in a row together."""

    rows: Sequence[Example]
    group_size: int = 1

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def mean_tokens(self) -> float:
        """The real tokens of an example, input and output."""
        arrays = (row[name] for row in self.rows for name in _TOKENS if name in row)
        return sum(map(np.count_nonzero, arrays)) / len(self)

    @property
    def extent(self) -> tuple[int, int, int]:
        """The most that a padded example has: input tokens, targets, and tokens in each target."""
        widest = self._widest
        *targets, tokens = widest.get(TARGETS, (1,))
        length = sum(bucket(widest[name][-1]) for name in (INPUTS, REST) if name in widest)
        return length, int(math.prod(targets)), bucket(tokens)

    def indices_at(self, step: int, *, batch_size: int, seed: int) -> list[int]:
        """The batch of a training step, which depends on nothing but these arguments.

        Steps read through one shuffle of all the examples after another.
        """
        indices = []
        for position in range(step * batch_size, (step + 1) * batch_size):
            epoch, offset = divmod(position, len(self))
            group, member = divmod(offset, self.group_size)
            order = _shuffle(len(self) // self.group_size, seed, epoch)
            indices.append(int(order[group]) * self.group_size + member)
        return indices

    def micro_batches(self, indices: Sequence[int], rows: int, shards: int) -> Iterator[Example]:
        """The examples in batches of `rows`, with those of like length together."""
        ordered = self._longest_first(indices)
        for start in range(0, len(ordered), rows):
            batch = self.collate(ordered[start : start + rows], rows, shards)
            if (positions := batch[INPUTS].size // shards) >= _LEAST_INPUTS_TO_PACK:
                places = packed(batch[INPUTS], shards, sizes=8)
                if places.shape[1] < 7 / 8 * positions:
                    batch[PACKED_INPUTS] = places
            yield batch

    def inference_batches(
        self, shards: int, width: int, portion: Portion
    ) -> Iterator[tuple[list[int], Example]]:
        """Every example once, with its index, in batches as large as their length allows.

        Args:
            shards: The number of devices that share out a batch.
            width: The number of sequences that each example makes the decoder hold.
            portion: What each device takes.
        """
        ordered = self._longest_first(range(len(self)))
        start = 0
        while start < len(ordered):
            length = portion.padded(len(self.rows[ordered[start]][INPUTS]))
            left = len(ordered) - (0 if portion.even else start)
            needed = _power_of_two(math.ceil(left / shards))
            rows = shards * min(portion.rows(length, width), needed)
            indices = ordered[start : start + rows]
            batch = self.collate(indices, rows, shards)
            yield indices, batch | {INPUTS: batch[INPUTS][:, :length]}
            start += rows

    def collate(self, indices: Sequence[int], rows: int, shards: int) -> Example:
        """Stacks examples, and fills up to `rows` with rows of padding."""
        batch = {}
        to_pack = REST if REST in self._widest else TARGETS
        for name, widest in self._widest.items():
            arrays = [self.rows[index][name] for index in indices]
            shape = [rows, *widest]
            if name in _TOKENS:
                shape[-1] = bucket(max(array.shape[-1] for array in arrays))
            if name == to_pack and shape[-1] > _LONGEST_UNPACKED:
                # Packed, its padding costs too little to be worth more compilations.
                shape[-1] = min(_power_of_two(shape[-1]), bucket(widest[-1]))
                batch[PACKED] = packed(stack_padded(arrays, shape), shards)
            batch[name] = stack_padded(arrays, shape)
        return batch

    @functools.cached_property
    def _widest(self) -> dict[str, np.ndarray]:
        """Each feature's largest shape, which fixes the axes that do not count tokens."""
        return {
            name: np.max([row[name].shape for row in self.rows], axis=0) for name in self.rows[0]
        }

    def _longest_first(self, indices: Sequence[int]) -> list[int]:
        return sorted(indices, key=lambda index: -len(self.rows[index][INPUTS]))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@functools.lru_cache(maxsize=2)
def _shuffle(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
