"""The two stages that make calibration's pairs: sampling from the SFT model, and ranking."""

import functools

from slic_jax.data.records import Candidates, Post, RankedCandidates
from slic_jax.decoding.interface import Decoding
from slic_jax.files import Row
from slic_jax.models.inference import Generator, Ranker
from slic_jax.pipeline.prepare import Selection
from slic_jax.pipeline.recipe import Partitioners
from slic_jax.pipeline.train import open_model
from slic_jax.progress import describe, logger
from slic_jax.ranking.tournament import tournament
from slic_jax.runs.directory import Folder
from slic_jax.runs.shards import read_shards, write_shards


def sample_candidates(
    folder: Folder,
    *,
    generator: Folder,
    posts: Selection,
    sampling: Decoding,
    seed: int,
    partitioners: Partitioners,
) -> Row:
    """Draws m candidates for each of the training prompts."""
    model = Generator.of(open_model(generator), partitioners["generator"])
    decode = functools.partial(model.decode, decoding=sampling, seed=seed)
    write_shards(folder.path, "candidates", posts.read(Post), decode)

    records = read_shards(folder.path, "candidates", Candidates)
    summary: Row = {
        "prompts": len(records),
        "candidates": sum(len(one.candidates) for one in records),
        "repeated": sum(len(one.candidates) - len(set(one.candidates)) for one in records),
        "stopped by the length limit": sum(one.ended.count(False) for one in records),
    }
    logger.info("  %s", describe(summary))
    return summary


def rank_candidates(
    folder: Folder, *, candidates: Folder, ranker: Folder, seed: int, partitioners: Partitioners
) -> Row:
    """Plays each prompt's tournament before the ranker."""
    judge = Ranker.of(open_model(ranker), partitioners["ranker"])
    records = read_shards(candidates.path, "candidates", Candidates)
    write_shards(folder.path, "pairs", records, lambda shard: tournament(shard, judge, seed))

    ranked = read_shards(folder.path, "pairs", RankedCandidates)
    summary: Row = {"pairs": sum(len(one.pairs) for one in ranked)}
    logger.info("  %s", describe(summary))
    return summary
