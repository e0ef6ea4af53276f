"""The stages that make calibration's pairs, from samples or from human comparisons."""

import dataclasses
import functools
from collections.abc import Sequence

from slic_jax.data.batching import TARGETS
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Candidates, Comparison, Post, RankedCandidates
from slic_jax.data.splits import with_references
from slic_jax.decoding.interface import Decoding
from slic_jax.files import Row
from slic_jax.models.calibration import Objective
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.inference import Generator
from slic_jax.models.mapping import map_examples
from slic_jax.pipeline.feedback import JudgeSource, load_judge, open_model
from slic_jax.pipeline.prepare import Selection
from slic_jax.pipeline.recipe import Partitioners
from slic_jax.progress import describe, logger
from slic_jax.ranking.pairing import Pairing
from slic_jax.ranking.rejection import RejectionSampling
from slic_jax.runs.directory import Folder
from slic_jax.runs.shards import read_shards, write_shards


@dataclasses.dataclass(frozen=True)
class FrozenScores:
    """The SFT model's log-likelihood of each target of one training example."""

    log_likelihoods: tuple[float, ...]


def sample_candidates(
    folder: Folder,
    *,
    generator: Checkpoint | Folder,
    posts: Selection,
    sampling: Decoding,
    seed: int,
    partitioners: Partitioners,
) -> Row:
    """Draws m candidates for each of the prompts."""
    model = Generator.of(open_model(generator), partitioners["generator"])
    decode = functools.partial(model.decode, decoding=sampling, seed=seed)
    write_shards(folder.path, "candidates", posts.read(Post), decode)
    return _count_candidates(folder)


def select_candidates(
    folder: Folder,
    *,
    candidates: Folder,
    judge: JudgeSource,
    selection: RejectionSampling,
    keep: int,
    seed: int,
    partitioners: Partitioners,
) -> Row:
    """Keeps m of each prompt's samples."""
    loaded = load_judge(judge, partitioners["ranker"])
    select = functools.partial(selection, judge=loaded, seed=seed, keep=keep)
    records = read_shards(candidates.path, "candidates", Candidates)
    write_shards(folder.path, "candidates", records, select)
    return _count_candidates(folder)


def rank_candidates(
    folder: Folder,
    *,
    candidates: Folder,
    judge: JudgeSource,
    pairing: Pairing,
    seed: int,
    partitioners: Partitioners,
) -> Row:
    """Puts each prompt's candidates before the judge."""
    loaded = load_judge(judge, partitioners["ranker"])
    records = read_shards(candidates.path, "candidates", Candidates)
    write_shards(folder.path, "pairs", records, lambda shard: pairing(shard, loaded, seed))
    ranked = read_shards(folder.path, "pairs", RankedCandidates)
    return _logged({"pairs": sum(len(one.pairs) for one in ranked)})


def human_pairs(
    folder: Folder, *, comparisons: Selection, posts: Selection, **_resources: object
) -> Row:
    """Takes the comparisons for pairs, with their posts' references where those are known."""
    found, sft_posts = comparisons.read(Comparison), posts.read(Post)
    known = {post.prompt for post in sft_posts}
    lacking = sum(not one.reference and one.prompt not in known for one in found)
    joined = with_references(found, sft_posts)
    write_shards(folder.path, "pairs", joined, lambda shard: map(Comparison.as_ranked, shard))
    return _logged({"pairs": len(found), "with the preferred summary for an SFT target": lacking})


def score_with_frozen_model(
    folder: Folder,
    *,
    generator: Folder,
    pairs: Folder,
    objective: Objective,
    budget: Budget,
    partitioners: Partitioners,
) -> Row:
    """Scores the objective's examples once, so that its training needs no second set of weights."""
    frozen = Generator.of(open_model(generator), partitioners["generator"])
    featurizer = Featurizer(frozen.model.vocabulary, budget)

    def score(shard: Sequence[RankedCandidates]) -> list[FrozenScores]:
        examples = objective.examples(featurizer, shard)
        widths = [len(row[TARGETS]) for row in examples.rows]
        outputs = map_examples(
            frozen.model.score_batch,
            frozen.params,
            examples,
            frozen.partitioner,
            width=max(widths, default=1),
        )
        return [
            FrozenScores(tuple(output[:width].tolist()))
            for output, width in zip(outputs, widths, strict=True)
        ]

    write_shards(folder.path, "frozen", read_shards(pairs.path, "pairs", RankedCandidates), score)
    return {}


def _count_candidates(folder: Folder) -> Row:
    records = read_shards(folder.path, "candidates", Candidates)
    counts = {
        "prompts": len(records),
        "candidates": sum(len(one.candidates) for one in records),
        "repeated": sum(len(one.candidates) - len(one.distinct) for one in records),
        "stopped by the length limit": sum(one.ended.count(False) for one in records),
    }
    return _logged(counts)


def _logged(summary: Row) -> Row:
    logger.info("  %s", describe(summary))
    return summary
