"""T5's vocabulary: a SentencePiece model, followed by 100 sentinels."""

import dataclasses
import functools
import io
import re
from collections.abc import Iterable

import sentencepiece

from slic_jax.errors import InputError, require
from slic_jax.paths import AnyPath

PAD_ID, EOS_ID, UNKNOWN_ID = 0, 1, 2
SENTINELS = 100
_SENTINEL = re.compile(r"<extra_id_([1-9]?[0-9])>")


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Turns text into tokens and back. `proto` is the content of a `spiece.model` file."""

    proto: bytes = dataclasses.field(repr=False)

    @classmethod
    def read(cls, path: AnyPath) -> "Vocabulary":
        """Reads a SentencePiece model that numbers its special tokens as T5's does."""
        try:
            vocabulary = cls(path.read_bytes())
            pieces = vocabulary._pieces
        except (OSError, RuntimeError) as error:
            raise InputError(f"Cannot read the vocabulary {path}: {error}") from None
        require(
            (pieces.pad_id(), pieces.eos_id(), pieces.unk_id()) == (PAD_ID, EOS_ID, UNKNOWN_ID),
            f"{path} is not a T5 vocabulary: padding, EOS and unknown must be ids 0, 1 and 2.",
        )
        return vocabulary

    @classmethod
    def learn(
        cls,
        texts: Iterable[str],
        *,
        size: int,
        words: Iterable[str] = (),
        split_digits: bool = False,
    ) -> "Vocabulary":
        """A vocabulary of at most `size` ids that can spell anything, with `words` kept whole."""
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            model_type="bpe",
            vocab_size=size - SENTINELS,
            hard_vocab_limit=False,
            byte_fallback=True,
            split_digits=split_digits,
            user_defined_symbols=[f"▁{word}" for word in words],
            pad_id=PAD_ID,
            eos_id=EOS_ID,
            unk_id=UNKNOWN_ID,
            bos_id=-1,
            minloglevel=2,
        )
        return cls(model.getvalue())

    @property
    def size(self) -> int:
        """The number of ids. A network may have more rows, which stand for nothing."""
        return int(self._pieces.get_piece_size()) + SENTINELS

    def encode(self, text: str) -> list[int]:
        """The tokens of the text, without EOS."""
        plain, *rest = _SENTINEL.split(text)
        tokens: list[int] = self._pieces.encode(plain)
        for number, plain in zip(rest[::2], rest[1::2], strict=True):
            tokens += [self.size - 1 - int(number), *self._pieces.encode(plain)]
        return tokens

    def decode(self, tokens: Iterable[int]) -> str:
        """The text of the tokens, without padding, EOS, unknowns and sentinels."""
        first_sentinel = self.size - SENTINELS
        ordinary = [int(token) for token in tokens if UNKNOWN_ID < token < first_sentinel]
        return str(self._pieces.decode(ordinary)).strip()

    def spelling(self, token: int) -> str:
        """One token's text, with any space before it. Those that `decode` leaves out have none."""
        return self._spellings.get(token, "")

    @functools.cached_property
    def _spellings(self) -> dict[int, str]:
        ordinary = range(UNKNOWN_ID + 1, self.size - SENTINELS)
        return {token: self._pieces.id_to_piece(token).replace("▁", " ") for token in ordinary}

    @functools.cached_property
    def _pieces(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_proto=self.proto)
