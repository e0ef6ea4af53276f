"""ROUGE by Google's rouge-score, made to see scripts other than Latin."""

import dataclasses
import functools
import statistics
from collections.abc import Sequence
from typing import Any

import regex

from slic_jax.data.records import Entry
from slic_jax.ranking.judges import PointwiseJudge

KINDS = ("rouge1", "rouge2", "rougeL")

#: Stored beside the scores. `rougeL` takes each text whole, unlike `rougeLsum`.
SETTINGS = {"measure": "F1", "stemmer": "Porter", "longest_common_subsequence": "rougeL"}

# rouge-score keeps only a-z and 0-9. Scripts that do not space their words count by the character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = r"[\p{L}--\p{Latin}--\p{Common}]"
_OTHER_SCRIPT = regex.compile(rf"([{_UNSPACED}]|(?:[{_LETTER}--[{_UNSPACED}]]\p{{M}}*)+)", regex.V1)


def rouge(reference: str, summary: str) -> dict[str, float]:
    """The F-measures, from 0 to 1. Text in the Latin script scores as in rouge-score."""
    scores = _scorer().score(reference, summary)
    return {kind: float(scores[kind].fmeasure) for kind in KINDS}


@dataclasses.dataclass(frozen=True)
class RougeJudge(PointwiseJudge):
    """Ranks by likeness to the reference, as SLiC does, and so needs no preferences."""

    def score(self, entries: Sequence[Entry]) -> list[float]:
        """The mean of the three F-measures."""
        return [statistics.fmean(rouge(one.reference, one.summary).values()) for one in entries]


class _Tokenizer:
    def __init__(self, latin: Any) -> None:
        self._latin = latin

    def tokenize(self, text: str) -> list[str]:
        tokens: list[str] = []
        for index, part in enumerate(_OTHER_SCRIPT.split(text)):
            tokens += [part.casefold()] if index % 2 else self._latin.tokenize(part)
        return tokens


@functools.cache
def _scorer() -> Any:
    from rouge_score import rouge_scorer, tokenizers  # noqa: PLC0415 (nltk takes a second)

    tokenizer = _Tokenizer(tokenizers.DefaultTokenizer(use_stemmer=True))
    return rouge_scorer.RougeScorer(KINDS, tokenizer=tokenizer)
