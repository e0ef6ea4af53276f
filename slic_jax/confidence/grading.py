"""Whether a free-text answer gives one of the gold answers, by rules that need no model."""

import difflib
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_NUMBERS = {
    word: step * place
    for names, first, step in ((_UNITS, 0, 1), (_TENS, 2, 10), (_ORDINALS, 1, 1))
    for place, word in enumerate(names.split(), start=first)
}
_ARTICLES = ("a", "an", "the")
_LINKS = frozenset((*_ARTICLES, "and", "of", "in", "on", "at", "to", "for", "or", "by"))
#: A number with its sign and decimals; one character of Chinese or Japanese; or a run of letters.
_WORD = re.compile(
    r"(?:(?<![^\s(])-)?\d+(?:\.\d+)?|[\u3040-\u30ff\u4e00-\u9fff]"
    r"|[^\W\d_\u3040-\u30ff\u4e00-\u9fff]+[+#]*"
)
#: An apostrophe, a comma between thousands, and the ending of an ordinal.
_SILENT = re.compile(r"(?<=\w)['\u2019`](?=\w)|(?<=\d),(?=\d{3}\b)|(?<=\d)(?:st|nd|rd|th)\b")
_REMARK = re.compile(r"(?<!\S)\([^()]*\)(?!\w)")
#: The share of their letters that two spellings of a word have in common.
_ALIKE = 0.9

Words = tuple[str, ...]


def is_correct(answer: str, gold_answers: str | Iterable[str]) -> bool:
    """Whether the answer has all the words of any gold answer, in any order or close spelling."""
    said = words(answer)
    golds = [gold_answers] if isinstance(gold_answers, str) else gold_answers
    return any(_holds(said, form) for gold in golds for form in _forms(gold))


def gist(answer: str, question: str) -> frozenset[str]:
    """The words that an answer adds to its question. Two with the same gist say the same."""
    said = frozenset(words(answer))
    added = said - _LINKS - {*words(question), "is", "was", "are", "were", "it", "its"}
    return added or said or frozenset([answer])


def folded(text: str) -> str:
    """In small letters, without accents."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())


@functools.lru_cache(maxsize=2**16)
def words(text: str) -> Words:
    """Folded, without punctuation, a first article or plurals, and with numbers in digits."""
    text = folded(text).replace("&", " and ").replace("\u2212", "-")
    found: list[str] = []
    tens = False
    for word in _WORD.findall(_SILENT.sub("", text)):
        value = _NUMBERS.get(word)
        if tens and value and value < 10:
            found[-1] = str(int(found[-1]) + value)
        else:
            found.append(_singular(word) if value is None else str(value))
        tens = value is not None and value >= 20
    return tuple(found[1:] if len(found) > 1 and found[0] in _ARTICLES else found)


def _singular(word: str) -> str:
    if len(word) <= 3 or word.endswith("ss"):
        return word
    return re.sub(r"(?:(?<=[sxo])|(?<=[cs]h))es$|s$", "", re.sub(r"(?<=[^aeiou])ies$", "y", word))


@functools.lru_cache(maxsize=2**16)
def _forms(gold: str) -> tuple[Words, ...]:
    """The gold answer; and it without the remarks that set it in context."""
    bare = _REMARK.sub(" ", gold)
    head, *rest = bare.split(", ")
    # After one comma comes a place or a description. More of them, or an "and", make a list.
    is_described = len(rest) == 1 and "and" not in words(bare) and not head[-1:].isdigit()
    forms = map(words, [gold, bare, *[head] * is_described])
    return tuple(filter(None, dict.fromkeys(forms)))


def _holds(said: Words, gold: Words) -> bool:
    if _spelt_out(said, gold):
        return True
    needed = [*(word for word in gold[:-1] if word not in _LINKS), gold[-1]]
    # Numbers and single letters mean little away from their places: 2-3 is not 3-2.
    if any(len(word) == 1 or not word.isalpha() for word in needed):
        return False
    return all(any(_alike(word, other) for other in said) for word in needed)


def _spelt_out(said: Words, gold: Words) -> bool:
    """Whether some words in a row have the gold's letters, wherever they are broken."""
    wanted = _joined(gold)
    if wanted not in _joined(said):
        return False
    breaks = list(itertools.accumulate((len(_joined([word])) for word in said), initial=0))
    text, ends = _joined(said), set(breaks)
    return any(text.startswith(wanted, at) and at + len(wanted) in ends for at in breaks)


def _joined(parts: Iterable[str]) -> str:
    """Numbers stay apart, or 1 and 2 would make 12."""
    return "".join(word if word.isalpha() else f"({word})" for word in parts)


def _alike(word: str, other: str) -> bool:
    """Opposites differ at the start, as do hypo- and hyper-, and spellings later on."""
    return word == other or (
        word[:4] == other[:4] and difflib.SequenceMatcher(None, word, other).ratio() >= _ALIKE
    )
