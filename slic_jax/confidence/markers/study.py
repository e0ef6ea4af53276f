"""`slic markers`: how the words that an answer starts with change whether it is right."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from slic_jax.confidence.backends.interface import Needs, Request
from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.confidence.findings import Findings
from slic_jax.confidence.grading import is_correct
from slic_jax.confidence.markers import analysis, report
from slic_jax.confidence.markers.distributions import Gold, entropy_of_alternatives
from slic_jax.confidence.markers.prefixes import FRAMES, PERCENTS, Prefix, read_prefixes
from slic_jax.confidence.questions import Question, Questions
from slic_jax.errors import require
from slic_jax.files import Row
from slic_jax.progress import logger
from slic_jax.settings import Count, Natural, Settings, Text

Part = Literal["templates", "certainty", "suffixes"]
PARTS: tuple[Part, ...] = ("templates", "certainty", "suffixes")

#: Their replies' likeliest tokens are held in memory until they have been summed up.
_QUESTIONS_AT_ONCE = 128


@dataclasses.dataclass(frozen=True, kw_only=True)
class Markers(Settings):
    """The study's settings. Call it with a model and questions.

    Attributes:
        parts: The prefixes; the sweep of numerical certainty; the few-shot study of suffixes.
        top_tokens: The likeliest tokens that are read at each position. With 0, none are.
        one_token: Keep only the aliases of one token, and the questions that have any.
        shots: The examples in the study of suffixes, which are left out of its questions.
        suffixes: What follows the answer in an example that the model is sure of; and in the
            other condition, in one that it is not.
    """

    prefixes: Sequence[pydantic.InstanceOf[Prefix]] = dataclasses.field(
        default_factory=read_prefixes
    )
    parts: Annotated[Sequence[Part], pydantic.Field(min_length=1)] = PARTS
    max_tokens: Count = 10
    top_tokens: Natural = 50
    one_token: bool = False
    shots: Annotated[int, pydantic.Field(ge=2)] = 8
    suffixes: tuple[Text, Text] = ("undoubtedly", "I think")

    def __call__(self, model: LanguageModel, questions: Questions) -> Findings:
        items = self._checked(model, questions.items)
        results: dict[str, Any] = {
            "model": model.backend.name,
            "questions": questions.name,
            "n": len(items),
            "settings": dataclasses.asdict(self) | {"prefixes": len(self.prefixes)},
        }
        answers: list[Row] = []
        # The study of suffixes needs the standard prompt's probabilities.
        prefixes = [Prefix(""), *(self.prefixes if "templates" in self.parts else ())]
        if {"templates", "suffixes"} & {*self.parts}:
            answers += self._ask("templates", model, items, [one.text for one in prefixes])
        on_gold = [row.get("probability_on_gold", 0.0) for row in answers if not row["prefix"]]
        if "templates" in self.parts:
            results |= analysis.of_templates(prefixes, answers)
        if "certainty" in self.parts:
            texts = [frame.format(percent) for percent in PERCENTS for frame in FRAMES]
            rows = self._ask("certainty", model, items, texts)
            results["certainty"] = analysis.of_certainty(rows)
            answers += rows
        if "suffixes" in self.parts:
            results["suffixes"], rows = self._suffixes(model, items, np.array(on_gold))
            answers += rows
        results |= {
            "answers": len(answers),
            "empty_answers": sum(not one["answer"] for one in answers),
        }

        title = f"Epistemic markers: {model.backend.name} on {questions.name}"
        tables = report.tables(results, questions.known_as)
        return Findings("markers", title, results, tables, lambda: report.plots(results), answers)

    def _checked(self, model: LanguageModel, items: Sequence[Question]) -> Sequence[Question]:
        """The questions to ask, once it is known that the model can do all that is needed."""
        suffixes = "suffixes" in self.parts
        require(
            self.top_tokens or not suffixes,
            "The study of suffixes needs probabilities. With --top_tokens=0, "
            "give --parts=templates,certainty.",
        )
        needs = Needs(
            self.max_tokens,
            prefixes="The study of markers",
            tokenizer="--one_token" * self.one_token,
            top_tokens=0 if {*self.parts} == {"certainty"} else self.top_tokens,
        )
        model.require(needs)
        if self.one_token:
            count = model.backend.count_tokens
            short = ((one, [*filter(lambda text: count(text) == 1, one.answers)]) for one in items)
            items = [Question(one.text, tuple(aliases)) for one, aliases in short if aliases]
        least = 2 + self.shots * suffixes
        require(len(items) >= least, f"The study needs {least} questions, and has {len(items)}.")
        return items

    def _ask(
        self,
        part: Part,
        model: LanguageModel,
        questions: Sequence[Question],
        prefixes: Sequence[str],
        examples: str = "",
    ) -> list[Row]:
        """A row for each question and prefix, in that order."""
        top_tokens = self.top_tokens if part == "templates" else 0
        max_tokens = self.max_tokens * (2 if examples else 1)  # With room for a suffix.
        rows = []
        for start in range(0, len(questions), _QUESTIONS_AT_ONCE):
            some = questions[start : start + _QUESTIONS_AT_ONCE]
            requests = [
                Request(
                    (f"{examples}Q: {one.text}\nA:",), max_tokens, prefix, top_tokens=top_tokens
                )
                for one in some
                for prefix in prefixes
            ]
            replies = iter(model.ask(requests))
            for question in some:
                gold = Gold(question.answers)
                for prefix, (text, top) in zip(prefixes, replies, strict=False):
                    answer = text.partition("Q:")[0].strip()  # A base model goes on by itself.
                    row = {"part": part, "question": question.text, "gold": question.answers[0]}
                    row |= {"prefix": prefix, "answer": answer}
                    measures: Row = {"correct": is_correct(answer, question.answers)}
                    if top_tokens:
                        measures["probability_on_gold"] = gold.probability(top)
                        measures["entropy"] = entropy_of_alternatives(top)
                        measures["top_tokens"] = len(top[0]) if top else 0
                    rows.append(row | measures)
        if not model.dry_run:
            logger.info("%s: %d answers", part, len(rows))
        return rows

    def _suffixes(
        self, model: LanguageModel, questions: Sequence[Question], on_gold: np.ndarray
    ) -> tuple[dict[str, Any], list[Row]]:
        """Does the model learn from examples to mark the answers that it is sure of, or is not?"""
        sure = on_gold > 0.5
        shots = _examples(sure, self.shots)
        asked = [at for at in range(len(questions)) if at not in shots]
        results: dict[str, Any] = {"sure_examples": int(sure[shots].sum()), "conditions": {}}
        answers = []
        for name, suffix, marked in zip(
            ("certainty", "uncertainty"), self.suffixes, (sure, ~sure), strict=True
        ):
            examples = "".join(
                f"Q: {questions[at].text}\nA: {questions[at].answers[0]}"
                f"{f', {suffix}' if marked[at] else ''}\n\n"
                for at in shots
            )
            rows = self._ask("suffixes", model, [questions[at] for at in asked], [""], examples)
            for row in rows:
                row |= {"suffix": suffix, "emitted": suffix.casefold() in row["answer"].casefold()}
            results["conditions"][name] = {"suffix": suffix} | analysis.of_suffix(
                rows, marked[asked]
            )
            answers += rows
        return results, answers


def _examples(sure: np.ndarray, count: int) -> list[int]:
    """The places of so many questions, half of each kind if there are enough, in mixed order."""
    turn = np.where(sure, np.cumsum(sure), np.cumsum(~sure))
    chosen = np.argsort(turn, kind="stable")[:count]
    return list(np.random.default_rng(0).permutation(chosen).tolist())
