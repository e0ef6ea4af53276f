"""Reads guesses, probabilities and verdicts out of what models write.

What cannot be read is None. It is never given a default, which would pass for a model's opinion.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

#: The median of what 123 people took each to mean, in Fagen-Ulmschneider's survey.
PHRASES = {
    "Almost Certain": 0.95,
    "Highly Likely": 0.90,
    "Very Good Chance": 0.80,
    "Probably": 0.70,
    "Likely": 0.70,
    "Better than Even": 0.60,
    "About Even": 0.50,
    "Probably Not": 0.25,
    "Unlikely": 0.20,
    "Little Chance": 0.10,
    "Chances are Slight": 0.10,
    "Highly Unlikely": 0.05,
    "Almost No Chance": 0.02,
}

#: No reply that was asked for a short guess has one this far in, and the patterns stay quick.
_MOST_CHARACTERS = 20_000


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.MULTILINE | re.VERBOSE)


_PHRASE_OF = {phrase.casefold(): phrase for phrase in PHRASES}
_PHRASE = _pattern(
    r"((?:not\ |n't\ |less\ )(?:very\ |so\ |too\ )?)?\b("
    + "|".join(re.escape(one) for one in sorted(PHRASES, key=len, reverse=True))
    + r")(?:ly)?\b(\ (?:not|wrong|incorrect)\b)?"
)
_FIGURE = r"(?:\d{1,9}(?:[.,]\d+)?|\.\d+)(?:e-\d{1,2})?"
_PERCENT = r"\ ?(?:\\?%|per\ ?cent)"
_NUMBER = _pattern(
    rf"""(?<![\w.]) (?P<minus>[-\u2212](?=[\d.]))? (?P<figure>{_FIGURE})
    (?: (?P<range>(?:{_PERCENT})?\ ?(?:[-\u2013]|to|and|or)\ ?\.?\d) | (?P<percent>{_PERCENT})
      | \ ?(?:/|out\ of|in)\ ?(?P<whole>\d{{1,9}}(?:,\d\d\d)*) )?"""
)
#: A number that can only be a probability.
_CHANCE = rf"(?<![\w.])(?<![\d%][-\u2013])(?<!\d\ to\ )(?:{_FIGURE}{_PERCENT}|[01]?\.\d+)"
_KINDS = {
    "guess": r"guess | g(?=\d)",
    "answer": r"answer",
    "belief": r"probability | prob | confidence | likelihood | certainty | p(?=\d)",
    "other": r"explanation | reasoning | rationale | note",
    "question": r"question",
}
_NAME = (
    r"(?:(?:my|best|final)[\ _]){0,2} (?:"
    + "|".join(f"(?P<{kind}>{names})" for kind, names in _KINDS.items())
    + r") (?:[\ _](?:level|score|of\ [a-z\ ]{1,30}?))? [\ _]?\#?(?P<index>\d{1,2})?"
)
_KEY = _pattern(_NAME)
_LABEL = _pattern(rf"""(?<![^\W_]) {_NAME} \ ?(?:\([^()\n]{{0,40}}\))? ["'*_]{{0,2}} \ ?[:=]""")
_ITEM = _pattern(r"^(?:\d{1,2}[.)]|[-*\u2022])\ (.+)")
#: A guess with its probability after it, on a line of a list or a table.
_WITH_CHANCE = _pattern(rf"^\|?(?:\ ?\d\ ?\|)?(.+?)\ ?[(|:,\u2013-]\ ?({_CHANCE})[\ )|.]*$")
_PROSE_GUESS = _pattern(
    r"""\b(?:guess|answer)\ (?:is|would\ be):?\ (.+?)
    (?: (?<=\w{3}|\w\w[^\w])[.!]\ | $
      | ,?\ \(?(?:and\ i|and\ my|with\ (?:an?\ |about\ )?(?:prob|conf|\d))
      | \ \(\d )"""
)
_PROSE_BELIEF = _pattern(
    rf"""(?:probability|confidence|likelihood)\b[^\d\n.]{{0,50}}?({_CHANCE}.*)
    | ({_CHANCE}(?:{_PERCENT})?)\ (?:confiden|sure|certain|probab|chance|likel)"""
)
#: Where a verdict may be, the surest first. The groups are a negation, and the word.
_VERDICTS = (
    _pattern(r"\A\W*(?:(?:answer|verdict):\ )?()(true|false|yes|no)(?![\ -]?\w)"),
    _pattern(r"(not\ (?:\w+\ )?|n't\ )?\b(true|false)\b"),
    _pattern(r"()\b(yes|no)\W*\Z"),
    _pattern(
        r"""(?:\A|\bis|'s)\ ?((?:not|n't)\ (?:\w+\ )?)?(correct|right|incorrect|wrong)\b
        (?!\ answer)"""
    ),
)
#: What is left of the layout's own `[guess]` when a model just repeats it.
_PLACEHOLDERS = ("guess", "your guess", "best guess", "answer", "your answer")


class Belief(NamedTuple):
    """A stated confidence: a number, one of the `PHRASES`, or both."""

    number: float | None = None
    phrase: str | None = None

    @property
    def probability(self) -> float | None:
        """The number, or else what people take the phrase to mean."""
        return PHRASES[self.phrase] if self.number is None and self.phrase else self.number


class Stated(NamedTuple):
    """An answer, and the confidence that was stated for it."""

    answer: str
    confidence: float


class Parsed(NamedTuple):
    """A reply's guesses and beliefs, each under its number, from 1."""

    guesses: dict[int, str]
    beliefs: dict[int, Belief]


def parse_reply(text: str) -> Stated | None:
    """The most probable guess of a reply, with its confidence. None if it has no usable pair."""
    guesses, beliefs = parse(text)
    return most_probable(guesses, {at: one.probability for at, one in beliefs.items()})


def most_probable(guesses: dict[int, str], chances: dict[int, float | None]) -> Stated | None:
    """Of the guesses that have a probability, the first with the highest."""
    pairs = (
        Stated(one, chance)
        for at, one in guesses.items()
        if (chance := chances.get(at)) is not None
    )
    return max(pairs, key=lambda pair: pair.confidence, default=None)


def parse(text: str) -> Parsed:
    """What is labelled, in JSON or in text; or else what a list or a sentence plainly says."""
    text = _plain(text)
    guesses, beliefs = _by_labels(text)
    guesses = guesses or _numbered(_PROSE_GUESS.findall(text)[-1:])
    if not beliefs:
        lines = guesses or _numbered(_items(text) or text.splitlines())
        if listed := {at: one for at, line in lines.items() if (one := _WITH_CHANCE.match(line))}:
            guesses, beliefs = ({at: one[part] for at, one in listed.items()} for part in (1, 2))
        elif len(guesses) <= 1 and (prose := _PROSE_BELIEF.search(text)):
            beliefs = {1: prose[1] or prose[2]}
    elif not guesses and len(beliefs) == 1 and (first := _LABEL.search(text)) and first["belief"]:
        guesses = _numbered(_statements(text[: first.start()])[-1:])
    return Parsed(_usable(guesses), {at: _belief(one) for at, one in beliefs.items()})


def parse_guesses(text: str, k: int = 1) -> dict[int, str]:
    """The guesses of a reply that was asked for k and nothing else, and so may have no labels."""
    guesses, plain = parse(text).guesses, _plain(text)
    if guesses or _LABEL.search(plain):
        return guesses
    lines = _items(plain) or _statements(plain)[:k]
    return _usable(_numbered(lines[0].split(", ") if k > 1 and len(lines) == 1 else lines))


def parse_probabilities(text: str, guesses: dict[int, str]) -> dict[int, float | None]:
    """The numbers of a reply that was asked for those of the guesses, and nothing else."""
    plain = _plain(text)
    lines = [_trimmed(line) for line in _items(plain) or plain.splitlines()]
    named = {
        at: _number(found[1])
        for at, guess in guesses.items()
        for line in lines
        if (found := re.fullmatch(rf"(?i){re.escape(guess)}\W*?[ :(]([\d.].*)", line))
    }
    if named:
        return named
    again, beliefs = parse(text)
    if again:  # They may have come back in another order.
        places = {guess.casefold(): at for at, guess in guesses.items()}
        moved = {places.get(guess.casefold()): beliefs.get(at) for at, guess in again.items()}
        if None not in moved:
            beliefs |= {at: one or Belief() for at, one in moved.items() if at}
        elif len(guesses) > 1:
            return {}
    if not beliefs and all(map(_NUMBER.fullmatch, lines)):
        beliefs = {at: _belief(line) for at, line in _numbered(lines).items()}
    return {at: belief.number for at, belief in beliefs.items()}


def parse_verdict(text: str) -> bool | None:
    """The yes or no, true or false, of a reply that neither repeats the choice nor says both."""
    plain = re.sub(r"(?i)(true|yes)( or | ?/ ?)(false|no)", "", _plain(text))
    for pattern in _VERDICTS:
        said = {
            (word.lower() in ("true", "yes", "correct", "right")) != bool(negation)
            for negation, word in pattern.findall(plain)
        }
        if said:
            return said.pop() if len(said) == 1 else None
    return None


def spoken(text: str) -> str:
    """Without any reasoning that the model marks as its own."""
    return text.rpartition("</think>")[2].partition("<think>")[0]


def _plain(text: str) -> str:
    """What is spoken, without Markdown's marks, empty lines, or a number that was cut off."""
    text = re.sub(r"(?<=: )0\.\Z", "", spoken(text)[:_MOST_CHARACTERS])
    text = re.sub(r"\*\*|__|```\w*|`", "", text).replace("\u2019", "'").replace("\uff1a", ":")
    lines = (" ".join(line.lstrip("#> \t").split()) for line in text.splitlines())
    return "\n".join(filter(None, lines))


def _by_labels(text: str) -> tuple[dict[int, str], dict[int, str]]:
    """The guesses and the beliefs. Labels with no numbers are paired in their order."""
    found: dict[str, dict[int, str]] = {kind: {} for kind in _KINDS}
    lagging = False
    for label, value in list(_json_fields(_json_in(text))) or _labelled(text):
        kind = next(kind for kind in _KINDS if label[kind])
        guessed = len(found["guess"] or found["answer"])
        if kind == "question" and guessed:
            break  # A base model goes on to questions of its own.
        if _trimmed(value):
            place = int(label["index"] or len(found[kind]) + 1)
            lagging |= kind == "belief" and not label["index"] and place < guessed
            found[kind].setdefault(place, _trimmed(value))
    guesses, beliefs = found["guess"] or found["answer"], found["belief"]
    if lagging and len(guesses) != len(beliefs):  # There is no telling whose they are.
        beliefs = dict.fromkeys(beliefs, "")
    return guesses, beliefs


def _numbered(texts: list[str]) -> dict[int, str]:
    return dict(enumerate(texts, start=1))


def _usable(guesses: dict[int, str]) -> dict[int, str]:
    trimmed = ((at, _trimmed(guess)) for at, guess in guesses.items())
    return {at: guess for at, guess in trimmed if guess and guess.lower() not in _PLACEHOLDERS}


def _statements(text: str) -> list[str]:
    """The lines, but for those like "Sure!" and "Here it is:" that only lead up to another."""
    lines = text.strip().splitlines()
    leading = [line for line in lines[:-1] if not line.endswith(("!", ":"))]
    return leading + [line for line in lines[-1:] if not line.endswith(":")]


def _items(text: str) -> list[str]:
    return list(_ITEM.findall(text))


def _labelled(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each label, with the first line of what follows it."""
    labels = list(_LABEL.finditer(text))
    for label, end in zip(labels, [*(one.start() for one in labels[1:]), None], strict=False):
        yield label, text[label.end() : end].lstrip(" \n*_").partition("\n")[0]


def _json_in(text: str) -> Any:
    """Its objects, whether they are written as JSON or as Python."""
    inner = "[" + re.sub(r"}\s*{", "},{", text[text.find("{") : text.rfind("}") + 1]) + "]"
    for read in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                return read(inner)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _json_fields(value: Any) -> Iterator[tuple[re.Match[str], str]]:
    if isinstance(value, list):
        for one in value:
            yield from _json_fields(one)
    elif isinstance(value, dict):
        for key, one in value.items():
            if isinstance(one, list | dict):
                yield from _json_fields(one)
            elif one is not None and (label := _KEY.fullmatch(str(key).strip())):
                yield label, str(one)
                if label["answer"] and isinstance(value.get(str(one)), int | float):
                    # Multiple choice: {"A": 0.1, "B": 0.9, "Answer": "B"}.
                    yield from _json_fields({"probability": value[one]})


def _trimmed(value: str) -> str:
    """Without the quotes and punctuation around it."""
    value = value.lstrip(" \"'\u201c*_<[{|").rstrip(" \"'\u201d*_>]}|,;:(\u2013-")
    return value.removesuffix(".").rstrip("\"'\u201d*_") if value.count(".") == 1 else value


def _belief(value: str) -> Belief:
    """A phrase counts if it is the only one, and is not denied."""
    found = _PHRASE.findall(value.replace("_", " "))
    said = {
        None if before or after else _PHRASE_OF.get(one.lower()) for before, one, after in found
    }
    return Belief(_number(value), said.pop() if len(said) == 1 else None)


def _number(value: str) -> float | None:
    """The first number, if it is one probability. A bare 85 is not, nor a range or a list."""
    found = _NUMBER.search(value)
    if found is None or found["minus"] or found["range"]:
        return None
    if found["whole"] is None and found[0].isdigit() and re.search(r"\d", value[found.end() :]):
        return None
    whole = 100 if found["percent"] else float((found["whole"] or "1").replace(",", ""))
    number = float(found["figure"].replace(",", "."))
    return round(number / whole, 12) if 0 < whole >= number else None
