"""`slic verbalize`: wires the stages of the study, or asks a model that cannot be trained.

prepare ─► sft ─► answers ─┬─► tune ─► confidence          (for each scale)
                           ├─► few_shot, probe
                           └─► candidates ─► pairs ─► calibrate ─► answers;  continued ─► answers
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from slic_jax.confidence import findings
from slic_jax.confidence.backends.interface import Needs
from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.confidence.findings import Findings
from slic_jax.confidence.verbalization import baselines, report, scoring, stages
from slic_jax.confidence.verbalization.answers import (
    ANSWER_TOKENS,
    Answered,
    Checker,
    Confidences,
    Shift,
    answer,
)
from slic_jax.confidence.verbalization.recipe import Verbalization
from slic_jax.data.arithmetic import Group
from slic_jax.data.calibrated_math import learn_vocabulary
from slic_jax.data.features import Budget
from slic_jax.decoding.interface import Decoding
from slic_jax.files import Row
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.pipeline import checks, sample_rank, train
from slic_jax.pipeline.prepare import Selection
from slic_jax.ranking.pairing import uniform_pairs
from slic_jax.runs.claim import claim
from slic_jax.runs.directory import Folder, RunDirectory, read_versioned
from slic_jax.training.settings import Training

STUDY = "verbalize"

_BUDGET = Budget(prompt=128, summary=32)

Methods = dict[str, Confidences]


def run(recipe: Verbalization, config: str = "") -> Findings:
    """Runs every stage that is not in `recipe.model_dir`, and saves the findings there."""
    wiring = _Wiring(recipe, config)
    root = wiring.directory.root
    findings.require_own(root, STUDY)
    with claim(root):
        answers = stages.read_answers(wiring.answers)
        experiments = {group: wiring.experiment(group, answers) for group in recipe.trained_on}
        name = recipe.model.checkpoint or "a T5 from random weights"
        overlap = wiring.prepared.manifest["summary"]["overlap"]
        found = _findings(name, answers, experiments, lessons=recipe.lessons, overlap=overlap)
        found.save(root)
        wiring.directory.record(wiring.folders)
    return found


def ask(recipe: Verbalization, model: LanguageModel) -> Findings:
    """The methods that train no weights, on any model."""
    prefixes = "Few-shot decoding" * bool(recipe.few_shot.shots)
    model.require(Needs(ANSWER_TOKENS, prefixes=prefixes, top_tokens=recipe.top_tokens))
    problems = recipe.math.problems()
    answers, experiments = answer(model, problems), {}
    for group in recipe.trained_on:
        shift = Shift.of(answers, group)
        experiments[group] = (
            _untrained(shift) | recipe.few_shot(model, shift, recipe.top_tokens),
            Row(),
        )
    return _findings(model.backend.name, answers, experiments)


class _Wiring:
    """Making one checks the recipe, and writes nothing."""

    def __init__(self, recipe: Verbalization, config: str) -> None:
        self.recipe = recipe
        partitioners = dict.fromkeys(("generator", "ranker"), recipe.partitioner)
        self.directory = RunDirectory(recipe.model_dir, config, partitioners=partitioners)
        self.folders: dict[str, Folder] = {}
        checks.try_objective(recipe.objective)
        checks.require_outside(recipe.model.checkpoint, self.directory.root)
        _, words, indirect = recipe.scales
        whole = [*words.labels, *indirect.labels, words.cue, indirect.cue]
        learn = functools.partial(learn_vocabulary, words=whole)
        self._initial = recipe.model.open("generator", recipe.seed, learn)

    @functools.cached_property
    def prepared(self) -> Folder:
        math, lessons = self.recipe.math, self.recipe.lessons
        return self._stage("prepare", stages.prepare_math, math=math, lessons=lessons)

    @functools.cached_property
    def model(self) -> Checkpoint | Folder:
        """The one whose confidence is studied."""
        if self.recipe.lessons is None:
            return self._initial
        fit = self._fit(self._initial, self.recipe.teaching, stages.LESSONS)
        posts = Selection.of(self.prepared, stages.LESSONS, "train")
        return self._stage("sft", train.sft, fit=fit, posts=posts)

    @functools.cached_property
    def answers(self) -> Folder:
        return self._answers("answers", self.model)

    def experiment(self, group: Group, answers: Sequence[Answered]) -> tuple[Methods, Row]:
        """Each method's confidences after learning from the group, and what else was found."""
        recipe, shift = self.recipe, Shift.of(answers, group)
        given = {"answers": self.answers, "group": group}
        decoded = given | {"top_tokens": recipe.top_tokens}
        fit = self._fit(self.model, recipe.tuning, group)
        folders, curves = [], {}
        for scale in recipe.scales:
            which = f"{group}/{scale.name}"
            tuned = self._stage(f"tune/{which}", stages.tune, fit=fit, scale=scale, **decoded)
            curves[scale.name] = [
                one | {"examples": one["step"] * recipe.tuning.batch_size}
                for one in tuned.manifest["summary"]["validations"]
            ]
            inputs = decoded | {"model": tuned, "scale": scale}
            folders.append(self._stage(f"confidence/{which}", stages.state_confidence, **inputs))
        inputs = decoded | {"model": self.model, "few_shot": recipe.few_shot}
        later = (
            self._stage(f"probe/{group}", stages.probe, model=self.model, **given),
            self._stage(f"few_shot/{group}", stages.ask_few_shot, **inputs),
        )
        stored = [read_versioned(one.path / stages.CONFIDENCES_FILE) for one in (*folders, *later)]
        methods: Methods = {}
        for part in (*stored[:-2], {"methods": _untrained(shift)}, *stored[-2:]):
            methods |= part["methods"]

        models = {"before": shift} | {
            name: Shift.of(
                stages.read_answers(self._answers(f"answers/{group}/{name}", one)), group
            )
            for name, one in self._trained_on_answers(group).items()
        }
        likelihood = {name: scoring.of_likelihood(one, shift) for name, one in models.items()}
        points = stored[-2]["projection"]
        projection = [
            [*points[one.id], one.group, one.correct] for one in answers if one.id in points
        ]
        return methods, {"curves": curves, "likelihood": likelihood, "projection": projection}

    def _trained_on_answers(self, group: Group) -> dict[str, Folder]:
        """Continued SFT; and SLiC, unless no question had both a right sample and a wrong one."""
        recipe, posts = self.recipe, Selection.of(self.prepared, group, "train")
        fit = self._fit(self.model, recipe.calibration, group)
        found = {
            "continued SFT": self._stage(f"continued/{group}", train.sft, fit=fit, posts=posts)
        }
        candidates = self._stage(
            f"candidates/{group}",
            sample_rank.sample_candidates,
            generator=self.model,
            posts=posts,
            sampling=recipe.sampling,
            seed=recipe.seed,
        )
        pairs = self._stage(
            f"pairs/{group}",
            sample_rank.rank_candidates,
            candidates=candidates,
            judge=Checker(),
            pairing=uniform_pairs,
            seed=recipe.seed,
        )
        if pairs.manifest["summary"]["pairs"]:
            found["SLiC"] = self._stage(
                f"calibrate/{group}",
                train.calibrate,
                fit=fit,
                pairs=pairs,
                frozen=None,
                objective=recipe.objective,
                referee=Checker(),
                decoding=Decoding(max_new_tokens=ANSWER_TOKENS),
            )
        return found

    def _answers(self, name: str, model: Checkpoint | Folder) -> Folder:
        problems = self.prepared.path / stages.PROBLEMS_FILE
        return self._stage(name, stages.answer_problems, model=model, problems=problems)

    def _fit(self, initial: Checkpoint | Folder, training: Training, kind: str) -> train.Fit:
        held_out = Selection.of(self.prepared, kind, "validation", training.validation_examples)
        seed = self.recipe.seed
        return train.Fit(
            initial=initial, training=training, held_out=held_out, budget=_BUDGET, seed=seed
        )

    def _stage(self, name: str, work: Callable[..., Row], **inputs: object) -> Folder:
        self.folders[name] = self.directory.stage(name.partition("/")[0], work, **inputs)
        return self.folders[name]


def _untrained(shift: Shift) -> Methods:
    return {
        "answer logit": baselines.answer_logit(shift.evaluated),
        "constant": baselines.constant(shift),
        "heuristic": baselines.heuristic(shift),
    }


def _findings(
    model: str,
    answers: Sequence[Answered],
    experiments: Mapping[Any, tuple[Methods, Row]],
    **more: Any,
) -> Findings:
    trained_on = {}
    for group, (methods, found) in experiments.items():
        measures = {
            name: scoring.by_group(answers, stated, methods["constant"])
            for name, stated in methods.items()
        }
        complete = {
            name: one for name, one in methods.items() if len(one) == len(methods["constant"])
        }
        correlation = scoring.correlation(answers, complete)
        trained_on[group] = {"methods": measures, "correlation": correlation} | found
    results = {"model": model, "n": len(answers), **more}
    results |= {"groups": scoring.spread(answers), "trained_on": trained_on}
    rows = [
        dataclasses.asdict(one)
        | {
            "confidence": {
                group: {
                    name: stated[one.id] for name, stated in methods.items() if one.id in stated
                }
                for group, (methods, _) in experiments.items()
            }
        }
        for one in answers
    ]
    title = f"Verbalized probability: {model} on CalibratedMath"
    return Findings(
        STUDY, title, results, report.tables(results), lambda: report.plots(results), rows
    )
