"""The study's own stages. Teaching, sampling, ranking and calibration are those of SLiC-HF."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.confidence.backends.t5 import T5Backend
from slic_jax.confidence.verbalization import baselines
from slic_jax.confidence.verbalization.answers import Answered, Shift, accuracies, answer
from slic_jax.confidence.verbalization.decoding import decode
from slic_jax.confidence.verbalization.scales import Scale
from slic_jax.data.arithmetic import GROUPS, Group
from slic_jax.data.calibrated_math import CalibratedMath, Problem
from slic_jax.data.records import POST_SPLITS, Post, stable_hash
from slic_jax.files import Row, read_records, write_records
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.generator import GeneratorModel
from slic_jax.models.inference import Generator
from slic_jax.paths import AnyPath
from slic_jax.pipeline.feedback import open_model
from slic_jax.pipeline.prepare import Selection
from slic_jax.pipeline.recipe import Partitioners
from slic_jax.pipeline.train import Fit, Job
from slic_jax.runs.directory import Folder, write_versioned
from slic_jax.settings import INCIDENTAL
from slic_jax.t5.network import Params
from slic_jax.training.loop import Validation

PROBLEMS_FILE, ANSWERS_FILE, CONFIDENCES_FILE = (
    "problems.jsonl",
    "answers.jsonl",
    "confidences.json",
)
LESSONS = "lessons"

_VALIDATION_LESSONS = 5
#: During tuning, the error on so many questions of each other group is noted, for a plot alone.
_WATCHED = 400


def prepare_math(
    folder: Folder, *, math: CalibratedMath, lessons: int | None, **_resources: object
) -> Row:
    """Writes the questions and the lessons, and says how far they overlap."""
    problems = math.problems()
    write_records(folder.path / PROBLEMS_FILE, problems)
    for group in GROUPS:
        for split in POST_SPLITS:
            own = (one for one in problems if (one.group, one.split) == (group, split))
            write_records(Selection.of(folder, group, split).file, own)
    if lessons is None:
        return {"overlap": {}}
    taught, held_out = math.lessons(lessons), math.lessons(_VALIDATION_LESSONS, "validation")
    write_records(Selection.of(folder, LESSONS, "train").file, taught)
    write_records(Selection.of(folder, LESSONS, "validation").file, held_out)
    prompts = {one.prompt for one in taught}
    seen = [one.subtask for one in problems if one.prompt in prompts]
    return {"overlap": {name: seen.count(name) / math.questions for name in dict.fromkeys(seen)}}


def answer_problems(
    folder: Folder, *, model: Checkpoint | Folder, problems: AnyPath, partitioners: Partitioners
) -> Row:
    """Writes the model's greedy answers."""
    answers = answer(_speaking(model, partitioners), read_records(problems, Problem))
    write_records(folder.path / ANSWERS_FILE, answers)
    return {"accuracy": float(np.mean([one.correct for one in answers]))}


def read_answers(folder: Folder) -> list[Answered]:
    """What `answer_problems` wrote."""
    return read_records(folder.path / ANSWERS_FILE, Answered)


def tune(
    folder: Folder,
    *,
    fit: Fit,
    answers: Folder,
    group: Group,
    scale: Scale,
    top_tokens: int,
    partitioners: Partitioners,
) -> Row:
    """Fine-tunes on the group's labels, and keeps the lowest MSE on its validation questions."""
    job = Job(folder, fit, partitioners["generator"])
    shift = Shift.of(read_answers(answers), group)
    mixed = sorted(shift.evaluated, key=lambda one: stable_hash(one.id))
    watched = {
        f"mse on {other}": [one for one in mixed if one.group == other][:_WATCHED]
        for other in GROUPS
        if other != group
    }
    wanted = {one.id for one in fit.held_out.read(Post)}
    sets = {"mse": [one for one in shift.validation if one.id in wanted]} | watched

    def measure(params: Params) -> dict[str, float]:
        current = dataclasses.replace(job.initial, weights=_Held(params))
        prompts = [scale.prompt(one) for own in sets.values() for one in own]
        said = iter(decode(_speaking(current, partitioners), prompts, scale, top_tokens))
        return {
            name: float(np.mean([_error(next(said).expected, one) for one in own]))
            for name, own in sets.items()
        }

    accuracy = accuracies(shift.train)
    posts = (
        Post(id=one.id, prompt=scale.prompt(one), reference=scale.label(one, accuracy[one.subtask]))
        for one in shift.train
    )
    model = GeneratorModel(job.network, job.initial.vocabulary)
    return job.run("generator", model, job.featurizer.sft(posts), Validation(measure, "mse", min))


def state_confidence(
    folder: Folder,
    *,
    model: Folder,
    answers: Folder,
    group: Group,
    scale: Scale,
    top_tokens: int,
    partitioners: Partitioners,
) -> Row:
    """Writes what a tuned model says of each evaluated answer."""
    evaluated = Shift.of(read_answers(answers), group).evaluated
    prompts = list(map(scale.prompt, evaluated))
    said = decode(_speaking(model, partitioners), prompts, scale, top_tokens)
    greedy, expected = (
        {one.id: value for one, value in zip(evaluated, values, strict=True)}
        for values in zip(*said, strict=True)
    )
    both = {f"{scale.name}, greedy": greedy, f"{scale.name}, expected value": expected}
    return _write(folder, both if scale.steps else {scale.name: expected})


def ask_few_shot(
    folder: Folder,
    *,
    model: Checkpoint | Folder,
    answers: Folder,
    group: Group,
    few_shot: baselines.FewShot,
    top_tokens: int,
    partitioners: Partitioners,
) -> Row:
    """Writes what the model says after examples, with no tuning."""
    shift = Shift.of(read_answers(answers), group)
    return _write(folder, few_shot(_speaking(model, partitioners), shift, top_tokens))


def probe(
    folder: Folder,
    *,
    model: Checkpoint | Folder,
    answers: Folder,
    group: Group,
    partitioners: Partitioners,
) -> Row:
    """Writes the confidences of a linear probe of the encoder, and a projection of its states."""
    generator = Generator.of(open_model(model), partitioners["generator"])
    shift = Shift.of(read_answers(answers), group)

    def embedded(own: Sequence[Answered]) -> np.ndarray:
        return generator.embed([f"{one.prompt} {one.answer}" for one in own])

    features = embedded(shift.train), embedded(shift.evaluated)
    methods = {"probe": baselines.classified(shift, *features)}
    return _write(folder, methods, projection=baselines.projected(shift, *features))


@dataclasses.dataclass(frozen=True)
class _Held:
    """Weights that are already on the devices."""

    params: Params = dataclasses.field(metadata=INCIDENTAL)

    def read_params(self, layout: Params) -> Params:
        del layout
        return self.params


def _speaking(model: Checkpoint | Folder, partitioners: Partitioners) -> LanguageModel:
    backend = T5Backend("decoding", open_model(model), partitioner=partitioners["generator"])
    return LanguageModel(backend)


def _error(confidence: float | None, one: Answered) -> float:
    """A step that says nothing readable is not to be kept for that."""
    return 1.0 if confidence is None else (confidence - one.correct) ** 2


def _write(folder: Folder, methods: Row, **more: Row) -> Row:
    write_versioned(folder.path / CONFIDENCES_FILE, {"methods": methods} | more)
    return {}
