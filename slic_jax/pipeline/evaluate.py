"""The last stages: each system's summaries of the test posts, their scores, and the results."""

import dataclasses
import functools
from collections.abc import Sequence

from slic_jax import hosts
from slic_jax.data.features import Budget
from slic_jax.data.records import Candidates, Comparison, Post
from slic_jax.decoding.interface import Decoding
from slic_jax.evaluation import rouge
from slic_jax.evaluation.summaries import (
    ScoredSummary,
    ranker_results,
    reference_scores,
    score_summaries,
    system_results,
)
from slic_jax.files import Row
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.inference import Generator, Ranker
from slic_jax.pipeline.prepare import Selection
from slic_jax.pipeline.recipe import Partitioners
from slic_jax.pipeline.train import open_model
from slic_jax.ranking.judges import Judge
from slic_jax.runs.directory import Folder, write_versioned
from slic_jax.runs.shards import read_shards, write_shards

RESULTS_FILE = "results.json"
_EXAMPLES = 3


def decode_posts(
    folder: Folder,
    *,
    generator: Checkpoint | Folder,
    posts: Selection,
    budget: Budget,
    decoding: Decoding,
    seed: int,
    partitioners: Partitioners,
) -> Row:
    """Summarises each post."""
    model = Generator.of(
        dataclasses.replace(open_model(generator), budget=budget), partitioners["generator"]
    )
    records = posts.read(Post)
    decode = functools.partial(model.decode, decoding=decoding, seed=seed)
    write_shards(folder.path, "decodes", records, decode)
    return {"posts": len(records)}


def score_decodes(
    folder: Folder,
    *,
    decodes: Folder,
    ranker: Folder,
    judge: Judge | None,
    partitioners: Partitioners,
) -> Row:
    """Measures each summary against its reference."""
    judges: dict[str, Judge] = {"ranker": Ranker.of(open_model(ranker), partitioners["ranker"])}
    if judge is not None:
        judges["judge"] = judge

    def score(shard: Sequence[Candidates]) -> list[ScoredSummary]:
        posts = [Post(id=one.id, prompt=one.prompt, reference=one.reference) for one in shard]
        return score_summaries(posts, [one.candidates[0] for one in shard], judges)

    write_shards(folder.path, "scores", read_shards(decodes.path, "decodes", Candidates), score)
    return {"rouge": rouge.SETTINGS}


def score_ranker(
    folder: Folder, *, ranker: Folder, comparisons: Selection, partitioners: Partitioners
) -> Row:
    """Measures the ranker on validation comparisons."""
    del folder
    judge = Ranker.of(open_model(ranker), partitioners["ranker"])
    return ranker_results(judge, comparisons.read(Comparison))


def write_results(
    folder: Folder,
    *,
    systems: Sequence[tuple[str, Folder]],
    ranker: Folder,
    synthetic: bool,
    **_resources: object,
) -> Row:
    """Gathers the scores, with the references as the first system."""
    scored = {name: read_shards(one.path, "scores", ScoredSummary) for name, one in systems}
    first = next(iter(scored.values()))
    scored = {"reference": [reference_scores(one) for one in first]} | scored
    results = {
        "systems": {name: system_results(rows) for name, rows in scored.items()},
        "ranker": ranker.manifest["summary"],
        "rouge": rouge.SETTINGS,
        "synthetic": synthetic,
        "examples": [
            {"post": one.prompt} | {name: rows[index].summary for name, rows in scored.items()}
            for index, one in enumerate(first[:_EXAMPLES])
        ],
    }
    hosts.on_leader(lambda: write_versioned(folder.path / RESULTS_FILE, results))
    return {}
