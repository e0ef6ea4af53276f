"""CTranslate2, with one single-threaded worker for each core, which is its fastest on a CPU."""

import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import transformers

from benchmarks import protocol
from benchmarks.protocol import Item, Setup, Side, Work, match_text

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

_FIXED: dict[str, Any] = dict.fromkeys(
    ("min_decoding_length", "max_decoding_length"), protocol.FIXED_TOKENS
)
_FREE: dict[str, Any] = {"min_decoding_length": 0, "max_decoding_length": protocol.MOST_TOKENS}
_SAMPLING: dict[str, Any] = {
    "beam_size": 1,
    "num_hypotheses": protocol.CANDIDATES,
    "sampling_topk": protocol.TOP_K,
    "sampling_temperature": protocol.TEMPERATURE,
}
_MATCHES_AT_A_TIME = 1


class _Loaded:
    def __init__(self, setup: Setup) -> None:
        converted = Path(setup.scratch, f"ctranslate2-{Path(setup.model).name}")
        if not converted.exists():
            ctranslate2.converters.TransformersConverter(setup.model).convert(str(converted))
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(setup.model)
        self._translator = ctranslate2.Translator(
            str(converted),
            setup.device,
            compute_type=setup.precision,
            inter_threads=os.cpu_count() if setup.device == "cpu" else 1,
            intra_threads=1,
        )

    def translate(self, texts: Iterable[str], batch: int, **settings: Any) -> list[list[str]]:
        """It sorts the texts by length itself."""
        ids = self._tokenizer(list(texts)).input_ids
        results = self._translator.translate_batch(
            [self._tokenizer.convert_ids_to_tokens(row) for row in ids],
            max_batch_size=batch,
            max_input_length=0,
            **settings,
        )
        return [[self._text(tokens) for tokens in result.hypotheses] for result in results]

    def first_wins(self, matches: Iterable[str], batch: int) -> list[bool]:
        """One greedy step, which a trained ranker answers with `A` or `B`."""
        answers = self.translate(matches, batch, beam_size=1, max_decoding_length=1)
        return [answer == "A" for (answer,) in answers]

    def _text(self, tokens: list[str]) -> str:
        ids = self._tokenizer.convert_tokens_to_ids(tokens)
        settings = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return str(self._tokenizer.decode(ids, **settings)).strip()


def _decoding(setup: Setup, **settings: Any) -> Work:
    loaded = _Loaded(setup)

    def decode(items: Sequence[Item]) -> list[str]:
        decodes = loaded.translate((item.prompt for item in items), setup.batch, **settings)
        return [texts[0] for texts in decodes]

    return decode


def _matches(setup: Setup) -> Work:
    loaded = _Loaded(setup)
    return lambda items: loaded.first_wins(
        (match_text(item.prompt, *item.candidates[:2]) for item in items), setup.batch
    )


def _sample_and_rank(setup: Setup) -> Work:
    loaded = _Loaded(setup)

    def work(items: Sequence[Item]) -> list[str]:
        prompts = [item.prompt for item in items]
        samples = loaded.translate(prompts, setup.batch, **_SAMPLING, **_FIXED)
        standing = [list(dict.fromkeys(texts)) for texts in samples]
        while games := [
            (place, first, second)
            for place, texts in enumerate(standing)
            for first, second in zip(texts[::2], texts[1::2], strict=False)
        ]:
            matches = (match_text(prompts[place], *both) for place, *both in games)
            verdicts = loaded.first_wins(matches, _MATCHES_AT_A_TIME)
            for (place, first, second), first_wins in zip(games, verdicts, strict=True):
                standing[place].remove(second if first_wins else first)
        return [best for (best,) in standing]

    return work


CTRANSLATE2: Side = {
    "samples": functools.partial(_decoding, **_SAMPLING, **_FIXED),
    "free_samples": functools.partial(_decoding, **_SAMPLING, **_FREE),
    "beams": functools.partial(_decoding, beam_size=protocol.BEAMS, **_FIXED),
    "match": _matches,
    "sample_and_rank": _sample_and_rank,
}
