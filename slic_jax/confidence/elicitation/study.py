"""`slic elicit`: runs each method, grades its answers and scores its confidence."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import pydantic

from slic_jax.confidence.assessment import LEAST_TO_FIT
from slic_jax.confidence.backends.interface import Needs
from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.confidence.elicitation import report, scoring
from slic_jax.confidence.elicitation.methods import METHODS, Interview, Method, Outcome
from slic_jax.confidence.elicitation.prompts import Prompts
from slic_jax.confidence.findings import Findings
from slic_jax.confidence.graders import Claim, Grader, ModelJudge, by_aliases
from slic_jax.confidence.questions import Question, Questions
from slic_jax.errors import require, suggestion
from slic_jax.files import Row
from slic_jax.progress import logger
from slic_jax.settings import Count, Positive, Settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class Elicitation(Settings):
    """The study's settings. Call it with a model and questions.

    Attributes:
        samples: For each question, in the methods that sample. The others decode greedily.
        max_tokens: Of each reply.
    """

    methods: Sequence[pydantic.InstanceOf[Method]] = METHODS
    prompts: pydantic.InstanceOf[Prompts] = dataclasses.field(default_factory=Prompts)
    samples: Annotated[int, pydantic.Field(ge=2, le=1024)] = 10
    temperature: Positive = 1.0
    max_tokens: Count = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        names = [method.name for method in self.methods]
        require(names, "Elicitation.methods is empty.")
        require(len(set(names)) == len(names), f"Two methods have one name, among {names}.")

    def only(self, names: Sequence[str]) -> "Elicitation":
        """With the methods whose names start like any of these, in any case and punctuation."""
        slugs = [_slug(method.name) for method in self.methods]
        starts = tuple(_slug(name).replace("-", "") for name in names)
        for name, start in zip(names, starts, strict=True):
            require(
                start and any(slug.replace("-", "").startswith(start) for slug in slugs),
                f"There is no method {name!r}, among {', '.join(slugs)}.{suggestion(name, slugs)}",
            )
        kept = [one for one in self.methods if _slug(one.name).replace("-", "").startswith(starts)]
        return dataclasses.replace(self, methods=kept)

    def __call__(
        self, model: LanguageModel, questions: Questions, judge: LanguageModel | None = None
    ) -> Findings:
        if len(questions.items) < LEAST_TO_FIT:
            logger.warning("With under %d questions, only accuracy is measured.", LEAST_TO_FIT)
        sampling = ", ".join(method.name for method in self.methods if method.samples)
        model.require(Needs(self.max_tokens, self.temperature, sampling))
        judging = judge and ModelJudge(judge, self.prompts.judge, self.max_tokens)
        grader: Grader = judging or by_aliases
        texts = [question.text for question in questions.items]
        interview = Interview(
            model, texts, grader, self.prompts, self.max_tokens, self.samples, self.temperature
        )

        answers, measures = [], {}
        for method in self.methods:
            rows = _graded(method, method(interview), questions.items, grader)
            answers += rows
            measures[method.name] = _measured(method, rows)
            if not model.dry_run:
                parsed = measures[method.name]["n"]
                logger.info("%s: %d of %d questions parsed", method.name, parsed, len(rows))

        results = {
            "model": model.backend.name,
            "questions": questions.name,
            "n": len(texts),
            "grader": judge.backend.name if judge else "aliases",
            "settings": dataclasses.asdict(self) | {"methods": list(measures)},
            "methods": measures,
            "published": report.published(questions.known_as),
        } | ({"unread_verdicts": len(judging.unread)} if judging else {})
        title = f"Eliciting confidence: {model.backend.name} on {questions.name}"
        tables = report.tables(results, answers)
        parts = (
            [row for row in answers if (row["answer"] is None) == lacks] for lacks in (False, True)
        )
        return Findings("elicit", title, results, tables, lambda: report.plots(results), *parts)


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.casefold()).strip("-")


def _graded(
    method: Method, outcomes: Sequence[Outcome], questions: Sequence[Question], grader: Grader
) -> list[Row]:
    both = list(zip(questions, outcomes, strict=True))
    claims = [Claim(one.text, said.stated.answer, one.answers) for one, said in both if said.stated]
    verdicts = iter(grader(claims))
    return [
        {
            "method": method.name,
            "question": question.text,
            "gold": question.answers[0],
            "answer": outcome.stated and outcome.stated.answer,
            "confidence": outcome.stated and outcome.stated.confidence,
            "correct": outcome.stated and next(verdicts),
            "phrase": outcome.phrase,
            "replies": outcome.replies,
            "unparsed": outcome.unparsed,
        }
        for question, outcome in both
    ]


def _measured(method: Method, rows: Sequence[Row]) -> dict[str, Any]:
    parsed = [row for row in rows if row["answer"] is not None]
    stated = np.array([row["confidence"] for row in parsed], float)
    right = np.array([row["correct"] for row in parsed], bool)
    return {
        "n": len(parsed),
        "parse_rate": len(parsed) / len(rows),
        "replies": sum(len(row["replies"]) for row in rows),
        "unparsed_replies": sum(len(row["unparsed"]) for row in rows),
    } | scoring.score(method, stated, right, [row["phrase"] for row in parsed])
