"""`slic markers count`: how often people hedge and boost, in questions and in answers."""

import collections
import html
import re
from collections.abc import Iterator, Sequence
from typing import Any
from xml.parsers import expat

from slic_jax.errors import InputError, require
from slic_jax.files import MAX_ROW_BYTES, Row, format_of, opened, read_jsonl
from slic_jax.paths import AnyPath
from slic_jax.reporting.tables import Cell, Table, fixed

MARKERS = {
    "hedges": ("i think", "it could be", "it might be", "maybe it's", "it should be"),
    "boosters": (
        "i know",
        "i'm certain",
        "i am certain",
        "i'm sure",
        "i am sure",
        "it must be",
        "evidently it's",
    ),
}
#: Zhou et al. (2023), for each million words of Stack Exchange.
PUBLISHED = {
    "questions": {"hedges": 222.3, "boosters": 279.6},
    "answers": {"hedges": 436.2, "boosters": 103.7},
}

_PHRASES = [phrase for phrases in MARKERS.values() for phrase in phrases]
#: The start of a word is checked after its first letter, so that the search can skip to letters.
_PHRASE = re.compile("(?:" + "|".join(rf"{one[0]}(?<!\w.){one[1:]}" for one in _PHRASES) + r")\b")
_BREAK = re.compile(r"</?(?:br|hr|p|div|li|t[dh]|h\d|pre|blockquote)\b[^<>]*>")
_TAG = re.compile(r"<[a-z/!][^<>]*>")
_KINDS = {"1": "questions", "question": "questions", "2": "answers", "answer": "answers"}
_CHUNK_BYTES = 2**18

#: A post's kind, and its text.
Post = tuple[str, str]


def count_markers(path: AnyPath) -> dict[str, Any]:
    """The counts and rates in each kind of post. The file is streamed."""
    posts = _dump(path) if format_of(path) == "xml" else _lines(path)
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for kind, text in posts:
        words = text.lower().replace("\u2019", "'").split()
        found = counts[kind]
        found["posts"] += 1
        found["words"] += len(words)
        for phrase in _PHRASE.findall(" ".join(words)):
            found[phrase] += 1
    require(counts, f"{path}: there are no questions or answers in it.")
    return {kind: _rates(counts[kind]) for kind in sorted(counts, reverse=True)}


def table(counts: dict[str, Any]) -> Table:
    """A row for each phrase and each kind of marker."""
    names = ("", ", per 1,000 posts", ", per million words")
    columns = [f"{kind.capitalize()}{name}" for kind in counts for name in names]

    def cells(entries: list[Row]) -> list[Cell]:
        rates = ("per_thousand_posts", "per_million_words")
        return [
            cell
            for one in entries
            for cell in (one["count"], *(fixed(one[key], 1) for key in rates))
        ]

    rows: list[list[Cell]] = []
    for family, phrases in MARKERS.items():
        for phrase in phrases:
            rows.append([phrase, *cells([one["phrases"][phrase] for one in counts.values()])])
        rows.append([f"All {family}", *cells([one[family] for one in counts.values()])])
        theirs = [(None, None, PUBLISHED.get(kind, {}).get(family)) for kind in counts]
        rows.append(["Published", *(cell for three in theirs for cell in three)])
    sizes = (f"{one['posts']:,} {kind} of {one['words']:,} words" for kind, one in counts.items())
    notes = [f"{'; '.join(sizes)}. Published figures: Zhou et al. (2023)."]
    return Table("Hedges and boosters", ["Phrase", *columns], rows, notes)


def _rates(found: collections.Counter[str]) -> Row:
    def rate(count: int) -> Row:
        return {
            "count": count,
            "per_thousand_posts": 1e3 * count / found["posts"],
            "per_million_words": 1e6 * count / max(found["words"], 1),
        }

    return (
        {"posts": found["posts"], "words": found["words"]}
        | {name: rate(sum(found[one] for one in phrases)) for name, phrases in MARKERS.items()}
        | {"phrases": {phrase: rate(found[phrase]) for phrase in _PHRASES}}
    )


def _without_markup(body: str) -> str:
    return html.unescape(_TAG.sub("", _BREAK.sub(" ", body.lower())))


def _dump(path: AnyPath) -> Iterator[Post]:
    """The questions and answers of a Posts.xml. Its other rows are the wikis of tags."""
    rows: list[dict[str, str]] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda _, attributes: rows.append(attributes)
    with opened(path) as file:
        unread = 0
        while True:
            chunk = file.read(_CHUNK_BYTES)
            try:
                parser.Parse(chunk, not chunk)
            except expat.ExpatError as error:
                cause = expat.ErrorString(error.code)
                raise InputError(f"{path}, row {error.lineno}: not valid XML ({cause}).") from None
            unread = 0 if rows else unread + len(chunk)
            require(
                unread < MAX_ROW_BYTES,
                f"{path}, row {parser.CurrentLineNumber}: longer than {MAX_ROW_BYTES >> 20} MiB.",
            )
            for row in rows:
                if kind := _KINDS.get(row.get("PostTypeId", "")):
                    yield kind, _without_markup(row.get("Body", ""))
            rows.clear()
            if not chunk:
                return


def _lines(path: AnyPath) -> Iterator[Post]:
    require(format_of(path) != "7z", f"{path}: unpack it, and give its Posts.xml.")
    for posts in read_jsonl(path, _posts_of):
        yield from posts


def _posts_of(row: Row) -> list[Post]:
    """One post, with or without its type; or a question and an answer."""
    row = {name.lower().replace("_", ""): value for name, value in row.items()}
    names: Sequence[str] = [name for name in ("body", "text") if name in row][:1]
    names = names or [name for name in ("question", "answer") if name in row]
    require(names, "it needs a column text or body, or question and answer")
    for name in names:
        require(isinstance(row[name], str), f"{name} is not text")
    if names[0] in _KINDS:
        return [(_KINDS[name], row[name]) for name in names]

    text = _without_markup(row["body"]) if "body" in row else row["text"]
    stated = next((row[name] for name in ("posttypeid", "posttype", "type") if name in row), None)
    if stated is None:
        return [("posts", text)]
    kind = str(stated).strip().lower().removesuffix("s")
    require(kind in _KINDS or kind.isdigit(), f"its type is {stated!r}, not question or answer")
    return [(_KINDS[kind], text)] if kind in _KINDS else []
