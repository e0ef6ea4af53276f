"""Batches that pay for little padding and come in few shapes."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

# The first two are seqio's names. Only their last axes count tokens.
INPUTS = "encoder_input_tokens"
TARGETS = "decoder_target_tokens"
PAIRS = "pairs"
# For each of a prompt's targets: the judge's score, 1 for a candidate, and the SFT model's l(y).
SCORES, IS_CANDIDATE, FROZEN = "scores", "is_candidate", "frozen_log_likelihoods"

#: Named arrays, of one example or of a batch. Zero is padding in every one of them.
Example = dict[str, np.ndarray]

#: Each padded length costs a compilation, and each gap between two of them costs padding.
BUCKETS = (2, 16, 32, 48, 64, 80, 96, 128, 192, 256, 320, 384, 448, 512, 640, 768, 1024)

#: What one device takes at a time when there is no gradient to hold.
INFERENCE_TOKENS = 8192
INFERENCE_SEQUENCES = 128


def bucket(length: int) -> int:
    """The length to which so many tokens are padded."""
    return next((size for size in BUCKETS if size >= length), 512 * math.ceil(length / 512))


def inference_rows(length: int, width: int) -> int:
    """The prompts of that length that one device takes, with so many sequences for each."""
    return max(1, min(INFERENCE_TOKENS // length, INFERENCE_SEQUENCES // width))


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

    def micro_batches(self, indices: Sequence[int], rows: int) -> Iterator[Example]:
        """The examples in batches of `rows`, with those of like length together."""
        ordered = self._longest_first(indices)
        for start in range(0, len(ordered), rows):
            yield self.collate(ordered[start : start + rows], rows)

    def inference_batches(self, shards: int, width: int) -> Iterator[tuple[list[int], Example]]:
        """Every example once, with its index, in batches as large as their length allows.

        Args:
            shards: The number of devices that share out a batch.
            width: The number of sequences that each example makes the decoder hold.
        """
        ordered = self._longest_first(range(len(self)))
        start = 0
        while start < len(ordered):
            length = bucket(len(self.rows[ordered[start]][INPUTS]))
            needed = 1 << (math.ceil(len(self) / shards) - 1).bit_length()
            rows = shards * min(inference_rows(length, width), needed)
            indices = ordered[start : start + rows]
            yield indices, self.collate(indices, rows)
            start += rows

    def collate(self, indices: Sequence[int], rows: int) -> Example:
        """Stacks examples, and fills up to `rows` with rows of padding."""
        batch = {}
        for name, widest in self._widest.items():
            arrays = [self.rows[index][name] for index in indices]
            shape = [rows, *widest]
            if name in (INPUTS, TARGETS):
                shape[-1] = bucket(max(array.shape[-1] for array in arrays))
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


@functools.lru_cache(maxsize=2)
def _shuffle(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
