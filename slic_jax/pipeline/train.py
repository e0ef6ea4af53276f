"""The stages that train: one loop, each with its own objective and its rule for what to keep."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np

from slic_jax import hosts
from slic_jax.data import token_cache
from slic_jax.data.batching import FROZEN, TARGETS, Examples
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Comparison, Post, RankedCandidates
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import require
from slic_jax.evaluation.judging import agreement
from slic_jax.evaluation.summaries import wins_over_references
from slic_jax.files import Row
from slic_jax.models.base import Batch, Model
from slic_jax.models.calibration import FROZEN_PARAMS, Objective
from slic_jax.models.checkpoint import Checkpoint, Role
from slic_jax.models.generator import GeneratorModel
from slic_jax.models.inference import Generator
from slic_jax.models.judges import JUDGE_OF
from slic_jax.models.mapping import map_examples
from slic_jax.partitioning import Partitioner
from slic_jax.paths import children
from slic_jax.pipeline.feedback import JudgeSource, load_judge, open_model
from slic_jax.pipeline.prepare import Selection
from slic_jax.pipeline.recipe import Partitioners
from slic_jax.pipeline.sample_rank import FrozenScores
from slic_jax.progress import describe, logger
from slic_jax.ranking.judges import PointwiseJudge, ask_scores
from slic_jax.runs.directory import Folder, write_versioned
from slic_jax.runs.fingerprint import fingerprint
from slic_jax.runs.shards import read_shards
from slic_jax.t5.network import Params
from slic_jax.training.loop import Validation, train
from slic_jax.training.settings import Training

CURVES_FILE = "curves.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fit:
    """What these stages have in common.

    Attributes:
        initial: The model to start from, or the stage that made it.
        held_out: The records by which the checkpoint is picked.
    """

    initial: Checkpoint | Folder
    training: Training
    held_out: Selection
    budget: Budget
    seed: int


def sft(folder: Folder, *, fit: Fit, posts: Selection, partitioners: Partitioners) -> Row:
    """Fine-tunes on the references, and keeps the lowest validation perplexity."""
    partitioner = partitioners["generator"]
    job = Job(folder, fit, partitioner)
    model = GeneratorModel(job.network, job.initial.vocabulary)
    held_out = job.new_featurizer().sft(fit.held_out.read(Post))
    tokens = sum(len(row[TARGETS]) for row in held_out.rows)

    def measure(params: Params) -> dict[str, float]:
        log_likelihoods = map_examples(model.score_batch, params, held_out, partitioner)
        return {"perplexity": float(np.exp(-np.sum(log_likelihoods, dtype=float) / tokens))}

    examples = job.tokenized(["sft", posts], lambda: job.featurizer.sft(posts.read(Post)))
    return job.run("generator", model, examples, Validation(measure, "perplexity", min))


def train_ranker(
    folder: Folder, *, fit: Fit, comparisons: Selection, partitioners: Partitioners
) -> Row:
    """Trains on the comparisons in both orders, and keeps the best validation accuracy."""
    return _train_judge("ranker", Job(folder, fit, partitioners["ranker"]), comparisons)


def train_shared_context_ranker(
    folder: Folder, *, fit: Fit, comparisons: Selection, partitioners: Partitioners
) -> Row:
    """`train_ranker`, with the post's tokens kept from attending to the summaries."""
    job = Job(folder, fit, partitioners["ranker"])
    return _train_judge("shared_context_ranker", job, comparisons)


def train_reward(
    folder: Folder, *, fit: Fit, comparisons: Selection, partitioners: Partitioners
) -> Row:
    """Trains on each compared summary alone, and keeps the best validation accuracy on pairs."""
    return _train_judge("reward", Job(folder, fit, partitioners["ranker"]), comparisons)


def _train_judge(role: Role, job: "Job", comparisons: Selection) -> Row:
    judge = JUDGE_OF[role]
    model = judge.kind(job.network, job.initial.vocabulary)
    held_out = job.fit.held_out.read(Comparison)

    def measure(params: Params) -> dict[str, float]:
        current = judge(model, params, job.partitioner, job.new_featurizer())
        return {"accuracy": float(agreement(current, held_out).mean())}

    examples = job.tokenized(
        [role, comparisons], lambda: judge.examples(job.featurizer, comparisons.read(Comparison))
    )
    return job.run(role, model, examples, Validation(measure, "accuracy", max))


def calibrate(
    folder: Folder,
    *,
    fit: Fit,
    pairs: Folder,
    frozen: Folder | None,
    objective: Objective,
    referee: JudgeSource,
    decoding: Decoding,
    partitioners: Partitioners,
) -> Row:
    """Trains on the pairs, and keeps the checkpoint whose summaries the referee likes best."""
    partitioner = partitioners["generator"]
    job = Job(folder, fit, partitioner)
    decoder = GeneratorModel(job.network, job.initial.vocabulary)
    held_out = fit.held_out.read(Post)
    # By ROUGE nothing wins against the reference, so a judge's scores are used where it has them.
    win_rate = "ranker_win_rate" if isinstance(referee, Folder) else "judge_win_rate"
    is_stored_reward = isinstance(referee, Checkpoint) and referee.role == "reward"
    metric = "judge_score" if isinstance(referee, PointwiseJudge) or is_stored_reward else win_rate

    def measure(params: Params) -> dict[str, float]:
        generator = Generator(decoder, params, partitioner, fit.budget.prompt)
        decodes = generator.decode(held_out, decoding, fit.seed)
        summaries = [one.candidates[0] for one in decodes]
        # Read anew each time, so that a large ranker holds no memory during the steps.
        judge = load_judge(referee, partitioners["ranker"])
        if isinstance(judge, PointwiseJudge):
            verdicts = ask_scores(judge, [one.entry(0) for one in decodes])
        else:
            verdicts = wins_over_references(judge, held_out, summaries)
        words = np.mean([len(summary.split()) for summary in summaries])
        return {metric: float(verdicts.mean()), "words": float(words)}

    def featurize() -> Examples:
        return objective.examples(
            job.featurizer, read_shards(pairs.path, "pairs", RankedCandidates)
        )

    examples = job.tokenized([objective, children(pairs.path, "pairs-*.jsonl")], featurize)
    if frozen is not None:
        stored = read_shards(frozen.path, "frozen", FrozenScores)
        for row, scores in zip(examples.rows, stored, strict=True):
            row[FROZEN] = np.array(scores.log_likelihoods, np.float32)
    constants = {}
    if objective.needs_frozen_weights:
        constants[FROZEN_PARAMS] = job.initial.read_params(partitioner)
    model = objective.model(job.network, job.initial.vocabulary)
    return job.run("generator", model, examples, Validation(measure, metric, max), constants)


class Job:
    """A `Fit` under way in a folder."""

    def __init__(self, folder: Folder, fit: Fit, partitioner: Partitioner) -> None:
        self._folder, self.fit, self.partitioner = folder, fit, partitioner
        self.initial = open_model(fit.initial)
        self.network = self.initial.network_on(partitioner)
        #: For the training examples, whose counts are reported.
        self.featurizer = self.new_featurizer()

    def new_featurizer(self) -> Featurizer:
        """One with counts of its own."""
        return Featurizer(self.initial.vocabulary, self.fit.budget)

    def tokenized(self, inputs: object, make: Callable[[], Examples]) -> Examples:
        """The training examples, which follow from the `inputs`, the vocabulary and the budget."""
        key = fingerprint([inputs, self.initial.vocabulary, self.fit.budget])
        return token_cache.cached(key, self.featurizer, make)

    def run(
        self,
        role: Role,
        model: Model,
        examples: Examples,
        validation: Validation,
        constants: Batch | None = None,
    ) -> Row:
        """Trains, stores the model that is kept, and gives the stage's summary."""
        counts = self.featurizer.report()
        require(examples.rows, f"Nothing is left to train on: {describe(counts)}.")
        logger.info("  %s", describe(counts))
        params, history = train(
            self._folder.path,
            model=model,
            initial=self.initial,
            examples=examples,
            validation=validation,
            training=self.fit.training,
            seed=self.fit.seed,
            partitioner=self.partitioner,
            constants=constants,
            relatives=[relative.path for relative in self._folder.relatives],
        )
        self.initial.save(self._folder.path, params, role, self.fit.budget)
        curves = {"train": history.steps, "validation": history.validations}
        hosts.on_leader(lambda: write_versioned(self._folder.path / CURVES_FILE, curves))
        return {
            "parameters": sum(array.size for array in jax.tree.leaves(params)),
            "examples": len(examples),
            "examples_seen": self.fit.training.batch_size * int(history.validations[-1]["step"]),
            "data": counts,
            "validations": history.validations,
            "best_step": history.best_step,
        }
