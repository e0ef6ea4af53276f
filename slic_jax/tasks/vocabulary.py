"""The package's vocabulary in seqio's interface."""

import functools
from collections.abc import Callable, Iterable

import numpy as np
import seqio
import tensorflow as tf

from slic_jax.data.vocabulary import EOS_ID, UNKNOWN_ID, Vocabulary


class SeqioVocabulary(seqio.Vocabulary):
    """Finds the vocabulary at its first use, so that registering a task downloads nothing."""

    def __init__(self, find: Callable[[], Vocabulary]) -> None:
        super().__init__()
        self.wrapped = functools.cache(find)

    @property
    def eos_id(self) -> int:
        """The id that ends a sequence."""
        return EOS_ID

    @property
    def unk_id(self) -> int:
        """The id of whatever the vocabulary cannot spell."""
        return UNKNOWN_ID

    @property
    def _base_vocab_size(self) -> int:
        return self.wrapped().size

    def _encode(self, s: str) -> list[int]:
        return self.wrapped().encode(s)

    def _decode(self, ids: Iterable[int]) -> str:
        return self.wrapped().decode(ids)

    def _encode_tf(self, s: tf.Tensor) -> tf.Tensor:
        tokens = tf.numpy_function(
            lambda text: np.array(self._encode(np.asarray(text).item().decode()), np.int32),
            [s],
            tf.int32,
        )
        return tf.ensure_shape(tokens, [None])

    def _decode_tf(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.numpy_function(self._decode, [ids], tf.string), [])
