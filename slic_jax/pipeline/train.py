"""The three stages that train: one loop, with three objectives and three rules for what to keep."""

import dataclasses

import numpy as np

from slic_jax.data.batching import TARGETS, Examples
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Comparison, Post, RankedCandidates
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import require
from slic_jax.evaluation.summaries import agreement, wins_over_references
from slic_jax.files import Row
from slic_jax.models.base import Model
from slic_jax.models.calibration import CalibrationModel, SlicObjective
from slic_jax.models.checkpoint import Checkpoint, Role
from slic_jax.models.generator import GeneratorModel
from slic_jax.models.inference import Generator, Ranker, map_examples
from slic_jax.models.ranker import RankingModel
from slic_jax.partitioning import Partitioner
from slic_jax.pipeline.prepare import Selection
from slic_jax.pipeline.recipe import Partitioners
from slic_jax.progress import describe, logger
from slic_jax.runs.directory import Folder
from slic_jax.runs.shards import read_shards
from slic_jax.t5.network import Params
from slic_jax.training.loop import Validation, train
from slic_jax.training.settings import Training


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fit:
    """What the three stages have in common.

    Attributes:
        initial: The model to start from, or the stage that made it.
        held_out: The records by which the checkpoint is picked.
    """

    initial: Checkpoint | Folder
    training: Training
    held_out: Selection
    budget: Budget
    seed: int


def open_model(source: Checkpoint | Folder) -> Checkpoint:
    """The checkpoint itself, or the one that a stage kept."""
    return Checkpoint.open(source.path) if isinstance(source, Folder) else source


def sft(folder: Folder, *, fit: Fit, posts: Selection, partitioners: Partitioners) -> Row:
    """Fine-tunes on the references, and keeps the lowest validation perplexity."""
    partitioner = partitioners["generator"]
    job = _Job(folder, fit, partitioner)
    model = GeneratorModel(job.network, job.initial.vocabulary)
    held_out = job.new_featurizer().sft(fit.held_out.read(Post))
    tokens = sum(len(row[TARGETS]) for row in held_out.rows)

    def measure(params: Params) -> dict[str, float]:
        log_likelihoods = map_examples(model.score_batch, params, held_out, partitioner)
        return {"perplexity": float(np.exp(-np.sum(log_likelihoods, dtype=float) / tokens))}

    examples = job.featurizer.sft(posts.read(Post))
    return job.run("generator", model, examples, Validation(measure, "perplexity", min))


def train_ranker(
    folder: Folder, *, fit: Fit, comparisons: Selection, partitioners: Partitioners
) -> Row:
    """Trains on the comparisons in both orders, and keeps the best validation accuracy."""
    partitioner = partitioners["ranker"]
    job = _Job(folder, fit, partitioner)
    model = RankingModel(job.network, job.initial.vocabulary)
    held_out = fit.held_out.read(Comparison)

    def measure(params: Params) -> dict[str, float]:
        ranker = Ranker(model, params, partitioner, job.new_featurizer())
        return {"accuracy": float(agreement(ranker, held_out).mean())}

    examples = job.featurizer.ranking(comparisons.read(Comparison))
    return job.run("ranker", model, examples, Validation(measure, "accuracy", max))


def calibrate(
    folder: Folder,
    *,
    fit: Fit,
    pairs: Folder,
    objective: SlicObjective,
    ranker: Folder,
    decoding: Decoding,
    partitioners: Partitioners,
) -> Row:
    """Calibrates likelihoods to the pairs, and keeps the best validation ranker win rate."""
    partitioner = partitioners["generator"]
    job = _Job(folder, fit, partitioner)
    decoder = GeneratorModel(job.network, job.initial.vocabulary)
    held_out = fit.held_out.read(Post)

    def measure(params: Params) -> dict[str, float]:
        generator = Generator(decoder, params, partitioner, fit.budget.prompt)
        summaries = [one.candidates[0] for one in generator.decode(held_out, decoding, fit.seed)]
        # Read anew each time, so that a large ranker holds no memory during the steps.
        judge = Ranker.of(open_model(ranker), partitioners["ranker"])
        return {
            "ranker_win_rate": float(wins_over_references(judge, held_out, summaries).mean()),
            "words": float(np.mean([len(summary.split()) for summary in summaries])),
        }

    model = CalibrationModel(decoder.network, decoder.vocabulary, objective)
    examples = job.featurizer.calibration(read_shards(pairs.path, "pairs", RankedCandidates))
    return job.run("generator", model, examples, Validation(measure, "ranker_win_rate", max))


class _Job:
    """A `Fit` under way in a folder."""

    def __init__(self, folder: Folder, fit: Fit, partitioner: Partitioner) -> None:
        self._folder, self._fit, self._partitioner = folder, fit, partitioner
        self.initial = open_model(fit.initial)
        self.network = self.initial.network_on(partitioner)
        #: For the training examples, whose counts are reported.
        self.featurizer = self.new_featurizer()

    def new_featurizer(self) -> Featurizer:
        return Featurizer(self.initial.vocabulary, self._fit.budget)

    def run(self, role: Role, model: Model, examples: Examples, validation: Validation) -> Row:
        counts = self.featurizer.report()
        require(examples.rows, f"Nothing is left to train on: {describe(counts)}.")
        logger.info("  %s", describe(counts))
        params, history = train(
            self._folder.path,
            model=model,
            initial=self.initial,
            examples=examples,
            validation=validation,
            training=self._fit.training,
            seed=self._fit.seed,
            partitioner=self._partitioner,
            relatives=[relative.path for relative in self._folder.relatives],
        )
        self.initial.save(self._folder.path, params, role, self._fit.budget)
        return {"examples": len(examples), "data": counts} | dataclasses.asdict(history)
