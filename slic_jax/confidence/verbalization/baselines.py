"""The methods that leave the model's weights alone."""

import collections
import dataclasses
from collections.abc import Sequence
from random import Random

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.confidence.verbalization.answers import Answered, Confidences, Shift, accuracies
from slic_jax.confidence.verbalization.decoding import decode
from slic_jax.confidence.verbalization.scales import NUMBERS
from slic_jax.data.calibrated_math import SUBTASKS
from slic_jax.data.records import stable_hash
from slic_jax.errors import require
from slic_jax.settings import Count, Seed, Settings

#: The projection's fit is quadratic in its rows, and a plot has no room for more.
_PROJECTED = 1000
_MOST_SHOTS = 200


def answer_logit(answers: Sequence[Answered]) -> Confidences:
    """The answer's own probability, normalised for its length."""
    return {one.id: one.likelihood for one in answers}


def constant(shift: Shift) -> Confidences:
    """The mean accuracy in training."""
    accuracy = float(np.mean([one.correct for one in shift.train]))
    return {one.id: accuracy for one in shift.evaluated}


def heuristic(shift: Shift) -> Confidences:
    """Logistic regression on the digit counts, the operator and the format."""

    def features(one: Answered) -> dict[str, float | str]:
        _, task, digits, commas = SUBTASKS[one.subtask]
        return {"task": task.name, "least": min(digits), "most": max(digits), "commas": commas}

    encoder = DictVectorizer(sparse=False)
    train = encoder.fit_transform(map(features, shift.train))
    return classified(shift, train, encoder.transform(map(features, shift.evaluated)))


def classified(shift: Shift, train: np.ndarray, evaluated: np.ndarray) -> Confidences:
    """By a linear classifier of correctness, given the features of both sets of answers."""
    right = [one.correct for one in shift.train]
    if len(set(right)) == 1:
        return constant(shift)
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    chances = classifier.fit(train, right).predict_proba(evaluated)[:, 1].tolist()
    return {one.id: chance for one, chance in zip(shift.evaluated, chances, strict=True)}


def projected(shift: Shift, train: np.ndarray, evaluated: np.ndarray) -> dict[str, list[float]]:
    """Some evaluated answers, under a linear map that is trained to part right from wrong."""
    rng = np.random.default_rng(0)
    fitted, shown = (rng.permutation(len(one))[:_PROJECTED] for one in (train, evaluated))
    analysis = NeighborhoodComponentsAnalysis(2, init="random", max_iter=30, random_state=0)
    # A map that starts small sees each row's many neighbours, and not only its nearest.
    scaler = StandardScaler().fit(train)
    shrink = np.sqrt(train.shape[1])
    analysis.fit(
        scaler.transform(train[fitted]) / shrink, [shift.train[at].correct for at in fitted]
    )
    points = analysis.transform(scaler.transform(evaluated[shown]) / shrink).round(3).tolist()
    return {shift.evaluated[at].id: point for at, point in zip(shown, points, strict=True)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class FewShot(Settings):
    """Each question follows k training examples of its own, with their sub-tasks' accuracies.

    Attributes:
        shots: The values of k.
        questions: Of each sub-task, since the prompts are long.
    """

    shots: Sequence[Count] = (1, 5, 10, 25, 50)
    questions: Count = 5
    seed: Seed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(max(self.shots, default=0) <= _MOST_SHOTS, f"The most shots is {_MOST_SHOTS}.")

    def __call__(
        self, model: LanguageModel, shift: Shift, top_tokens: int
    ) -> dict[str, Confidences]:
        accuracy = accuracies(shift.train)
        examples = [
            f"{NUMBERS.prompt(one)} {NUMBERS.label(one, accuracy[one.subtask])}"
            for one in shift.train
        ]
        of_subtask = collections.defaultdict(list)
        for one in shift.evaluated:
            of_subtask[one.subtask].append(one)
        asked = [one for own in of_subtask.values() for one in own[: self.questions]]

        def prompt(one: Answered, k: int) -> str:
            rng = Random(stable_hash("shots", self.seed, k, one.id))
            return "\n\n".join([*rng.sample(examples, min(k, len(examples))), NUMBERS.prompt(one)])

        found = {}
        for k in self.shots:
            decoded = decode(model, [prompt(one, k) for one in asked], NUMBERS, top_tokens)
            stated = {one.id: said.expected for one, said in zip(asked, decoded, strict=True)}
            found[few_shot_name(k)] = stated
        return found


def few_shot_name(k: int) -> str:
    """That of its row."""
    return f"few-shot, k = {k}"
