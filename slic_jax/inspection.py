"""`slic data`: what the other commands would make of a file."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from slic_jax.confidence import questions
from slic_jax.confidence.predictions import read_predictions
from slic_jax.data import inputs, layouts, splits
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Comparison, Post, Prompt
from slic_jax.data.sheets import column_key
from slic_jax.data.vocabulary import Vocabulary
from slic_jax.errors import InputError, require
from slic_jax.files import Row
from slic_jax.paths import AnyPath
from slic_jax.reporting.tables import Cell, Table, fixed, show

_KEYS = (*inputs.PROMPT_COLUMNS, *questions.QUESTION_COLUMNS, "confidence")
_SUMMARIES = ("reference", "chosen", "rejected", "candidates")
_EXCERPT = 160


@dataclasses.dataclass(frozen=True)
class Reading:
    """A file's records in canonical form, and facts about it. Only summaries have `records`."""

    rows: Sequence[Row]
    facts: dict[str, Cell]
    records: Sequence[Prompt] = ()


def read(name: str, columns: str = "") -> Reading:
    """Posts, comparisons, candidates, prompts, questions or confidences, as its columns say."""
    path = inputs.locate(name)
    first = next(inputs.read(path, dict, columns, _KEYS), None)
    require(first, f"{path} has no rows.")
    keys = set(map(column_key, first or ()))
    has_prompts = not keys.isdisjoint(inputs.PROMPT_COLUMNS)
    has_answers = not keys.isdisjoint(questions.ANSWER_COLUMNS)
    if "confidence" in keys and ("correct" in keys or not (has_prompts or has_answers)):
        both = zip(*(column.tolist() for column in read_predictions(path)[:2]), strict=True)
        rows = [{"confidence": stated, "correct": right} for stated, right in both]
        return Reading(rows, {"Holds": "confidences", "Rows": len(rows)})
    if has_answers and not (has_prompts and keys & {*_SUMMARIES}):
        items = questions.load_questions(str(path)).items
        rows = [{"question": one.text, "answers": list(one.answers)} for one in items]
        return Reading(rows, {"Holds": "questions, shuffled", "Different questions": len(rows)})
    return _summaries(path, columns)


def describe(reading: Reading, model: str | None, budget: Budget) -> list[Table]:
    """The facts, any token lengths, and the first record."""
    facts, lengths = dict(reading.facts), []
    if reading.records:
        featurizer = Featurizer(_vocabulary(model), budget)
        lengths.append(_lengths(reading.records, featurizer))
        if isinstance(reading.records[0], Comparison):
            same = sum(_is_tied(one, featurizer) for one in reading.records)
            facts["Dropped: the two summaries have the same tokens"] = same
        facts["Unknown tokens %"] = featurizer.report()["% unknown tokens"]
    first: list[list[Cell]] = [[key, _excerpt(str(cell))] for key, cell in reading.rows[0].items()]
    return [
        Table("What was understood", ["", ""], [[key, show(one)] for key, one in facts.items()]),
        *lengths,
        Table("The first record", ["Column", "Value"], first),
    ]


def _summaries(path: AnyPath, columns: str) -> Reading:
    seen: collections.Counter[str] = collections.Counter()
    kinds: set[type] = set()

    def parse(row: Row) -> tuple[Prompt, Row] | None:
        if layouts.is_news(row):
            seen["news"] += 1
            return None
        seen[layouts.layout_of(row)] += 1
        record, split = layouts.parse_any(row), layouts.parse_split(row)
        kinds.add(type(record))
        require(len(kinds) == 1, "it lacks a column that earlier rows have, or has one more")
        row = {key: cell for key, cell in vars(record).items() if cell or key != "reference"}
        return record, row | ({"split": split} if split else {})

    found = list(filter(None, inputs.read(path, parse, columns)))
    news = seen.pop("news", 0)
    require(found, f"{path}: all {news} rows are news articles, which are left out.")
    records, rows = zip(*found, strict=True)
    facts: dict[str, Cell] = {
        "Holds": f"{type(records[0]).__name__.lower().removesuffix('s')}s",
        "Layout": ", ".join(seen) + f", with {columns}" * bool(columns),
        "Rows": len(rows),
        "Different prompts": len({one.prompt for one in records}),
    }
    facts |= {"Dropped: news articles, not Reddit": news} if news else {}
    return Reading(rows, facts | dict(_splits(path, columns, records[0])), records)


def _splits(path: AnyPath, columns: str, first: Prompt) -> Iterator[tuple[str, Cell]]:
    """As a run would split this file alone."""
    found: splits.Splits[Any]
    try:
        if isinstance(first, Post):
            kept = splits.remove_overlap(found := splits.read_posts(path, columns), {})[0]
        elif isinstance(first, Comparison):
            found = splits.read_comparisons(path, {}, columns)
            kept = splits.remove_overlap({}, found)[1]  # type: ignore[assignment]
        else:
            return
    except InputError as error:
        yield "A run would stop", str(error)
        return
    yield "Splits", ", ".join(f"{split} {len(own)}" for split, own in kept.items())
    leaked = sum(len(found.get(split, ())) - len(own) for split, own in kept.items())
    yield "Dropped: the post is also held out", leaked


def _vocabulary(model: str | None) -> Vocabulary:
    # These load JAX, which the records alone do not need.
    from slic_jax.models.checkpoint import Checkpoint  # noqa: PLC0415
    from slic_jax.t5.hub import ENGLISH_VOCABULARY, read_vocabulary  # noqa: PLC0415

    return Checkpoint.open(model).vocabulary if model else read_vocabulary(ENGLISH_VOCABULARY)


def _lengths(records: Sequence[Prompt], featurizer: Featurizer) -> Table:
    rows: list[list[Cell]] = []
    for name in ("prompt", *_SUMMARIES):
        cells = (getattr(one, name, "") for one in records)
        texts = [text for cell in cells for text in ([cell] if isinstance(cell, str) else cell)]
        if any(texts):
            counts = np.array([len(featurizer.encode(text)) + 1 for text in texts if text])
            room = featurizer.budget.prompt if name == "prompt" else featurizer.budget.summary
            ends = (fixed(float(one), 0) for one in np.percentile(counts, [50, 95, 100]))
            rows.append([name, fixed(counts.mean(), 1), *ends, room, int((counts > room).sum())])
    note = "With EOS. A prompt past its budget loses the end of its body, and a summary its end."
    return Table(
        "Tokens", ["Column", "Mean", "Median", "95%", "Most", "Budget", "Cut"], rows, [note]
    )


def _is_tied(one: Any, featurizer: Featurizer) -> bool:
    tokens = (featurizer.vocabulary.encode(text) for text in (one.chosen, one.rejected))
    return len({tuple(own[: featurizer.budget.summary]) for own in tokens}) == 1


def _excerpt(text: str) -> str:
    half = _EXCERPT // 2
    return text if len(text) <= _EXCERPT else f"{text[:half]} … {text[-half:]}"
