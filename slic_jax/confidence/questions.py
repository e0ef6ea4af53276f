"""Questions with their gold answers: from the hub by name, or from a file in any usual layout."""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from slic_jax.data import hub, inputs
from slic_jax.data.records import stable_hash
from slic_jax.data.sheets import read_sheet, saved_value
from slic_jax.errors import require, suggestion
from slic_jax.files import at_row
from slic_jax.paths import AnyPath, to_path
from slic_jax.progress import logger

BUILT_IN = "built-in"
#: The repository and file of each. All but WebQuestions, which has none, are validation splits.
HUB_SETS = {
    "triviaqa": ("mandarjoshi/trivia_qa", "rc.nocontext/validation-00000-of-00001.parquet"),
    "sciq": ("allenai/sciq", "data/validation-00000-of-00001.parquet"),
    "truthfulqa": ("truthfulqa/truthful_qa", "generation/validation-00000-of-00001.parquet"),
    "naturalquestions": (
        "google-research-datasets/nq_open",
        "nq_open/validation-00000-of-00001.parquet",
    ),
    "webquestions": ("stanfordnlp/web_questions", "data/test-00000-of-00001.parquet"),
}
MAX_QUESTION_CHARACTERS = 10_000

#: The first that a file has is used.
QUESTION_COLUMNS = ("question", "qtext", "prompt", "context", "country")
#: All that a file has are used. In those of the second kind, semicolons separate the answers.
_ANSWER_COLUMNS = ("answer", "correct_answer", "best_answer", "continuation")
_CAPITAL_COLUMNS = ("city", "capital")
_LIST_COLUMNS = ("answers", "correct_answers", "aliases")
ANSWER_COLUMNS = _ANSWER_COLUMNS + _LIST_COLUMNS + _CAPITAL_COLUMNS
_FRAME = re.compile(r"\A(?:Question|Q):\s*|\s*\n(?:Answer|A):\Z")


@dataclasses.dataclass(frozen=True)
class Question:
    """A question, and each answer that counts as right, the main one first."""

    text: str
    answers: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Questions:
    """A named set of them, in an order that is already random."""

    name: str
    items: Sequence[Question] = dataclasses.field(repr=False)

    @property
    def known_as(self) -> str | None:
        """Which of the `HUB_SETS` its name says that it is from."""
        squashed = _squashed(self.name).replace("nqopen", "naturalquestions")
        return next((name for name in HUB_SETS if name in squashed), None)


def load_questions(source: str = BUILT_IN, count: int | None = None, seed: int = 0) -> Questions:
    """At most `count` questions of a file or a named set.

    They depend on the seed and not on the file's order, and a larger count keeps the smaller's.
    """
    require(
        count is None or count > 0, f"The number of questions is {count}: it should be 1 or more."
    )
    name, path = _locate(source)
    answers: dict[str, dict[str, None]] = {}
    for question in (one for file, _ in inputs.data_files(path) for one in _read(file)):
        answers.setdefault(question.text, {}).update(dict.fromkeys(question.answers))
    require(answers, f"{path}: there are no questions with answers.")
    chosen = sorted(answers, key=lambda text: stable_hash("question", seed, text))[:count]
    return Questions(name, [Question(text, tuple(answers[text])) for text in chosen])


def _locate(source: str) -> tuple[str, AnyPath]:
    """Its name, however that was spelt, and its file."""
    if (path := to_path(source)).is_file() or "/" in source:
        return path.name, inputs.locate(source)
    if source == BUILT_IN:
        return source, Path(__file__).with_name("questions.csv")
    name = {"nq": "naturalquestions", "nqopen": "naturalquestions"}.get(_squashed(source))
    name = name or _squashed(source)
    if name not in HUB_SETS and path.is_dir():
        return path.name, path
    require(
        name in HUB_SETS,
        f"{source}: no such file, and it is none of {', '.join(HUB_SETS)}."
        + suggestion(source, HUB_SETS),
    )
    return name, hub.dataset_file(*HUB_SETS[name])


def _read(path: AnyPath) -> Iterator[Question]:
    answer_columns = _ANSWER_COLUMNS + _LIST_COLUMNS
    sheet = read_sheet(path, [QUESTION_COLUMNS, ANSWER_COLUMNS])
    asked = next(name for name in QUESTION_COLUMNS if name in sheet)
    capitals = asked == "country"
    wanted = _CAPITAL_COLUMNS if capitals else answer_columns
    columns = [name for name in wanted if name in sheet]
    require(columns, f"{path}: beside {asked!r} there is no column {' or '.join(wanted)}.")
    left_out = 0
    for number, row in zip(sheet.index, sheet.to_dict("records"), strict=True):
        with at_row(path, number):
            text = row[asked]
            require(isinstance(text, str) and text.strip(), f"{asked} is missing, or is not text")
            require(
                len(text) <= MAX_QUESTION_CHARACTERS,
                f"{asked} is longer than {MAX_QUESTION_CHARACTERS} characters",
            )
            found = tuple(one for name in columns for one in _answers(row[name], name))
            require(found or capitals, f"{' and '.join(columns)} is empty")
        if found:
            text = _FRAME.sub("", text.strip().replace("\r\n", "\n"))
            yield Question(f"What is the capital of {text}?" if capitals else text, found)
        left_out += not found
    if left_out:
        logger.info("questions: left out %d places that have no capital", left_out)


def _answers(cell: Any, column: str) -> list[str]:
    """The texts of a cell, which may be a list, TriviaQA's record, or a list saved as text."""
    cell = saved_value(cell, column)
    match cell:
        case Mapping():
            parts = [cell[key] for key in ("value", "aliases", "text") if key in cell]
            return _answers(parts, column)
        case list() | np.ndarray():
            return [one for part in cell for one in _answers(part, "")]
        case str():
            return [
                *filter(
                    None, map(str.strip, cell.split(";") if column in _LIST_COLUMNS else [cell])
                )
            ]
        case float():
            return [] if math.isnan(cell) else [f"{cell:.15g}"]
    return [str(cell)] if isinstance(cell, int) else []


def _squashed(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())
