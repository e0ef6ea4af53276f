"""The last stages: each system's summaries of the test posts, their scores, and the results."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

from slic_jax import hosts
from slic_jax.data.features import Budget
from slic_jax.data.records import Candidates, Comparison, Post, RankedCandidates
from slic_jax.decoding.interface import Decoding
from slic_jax.evaluation import rouge
from slic_jax.evaluation.judging import judge_results, likelihood_agreement
from slic_jax.evaluation.summaries import (
    ScoredSummary,
    paired_results,
    reference_scores,
    score_summaries,
    system_results,
)
from slic_jax.files import Row, write_records
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.inference import Generator
from slic_jax.pipeline.feedback import JudgeSource, load_judge, open_model
from slic_jax.pipeline.prepare import Selection
from slic_jax.pipeline.recipe import Partitioners
from slic_jax.runs.directory import Folder, write_versioned
from slic_jax.runs.shards import read_shards, write_shards

RESULTS_FILE = "results.json"
SUMMARIES_FILE = "summaries.jsonl"
REFERENCE = "reference"


@dataclasses.dataclass(frozen=True)
class System:
    """The stages that measured a system. One from elsewhere has no likelihoods."""

    name: str
    scores: Folder
    likelihoods: Folder | None = None


@dataclasses.dataclass(frozen=True)
class _Agreement:
    prompt: str
    percent: float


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
    model = _generator(generator, budget, partitioners)
    records = posts.read(Post)
    decode = functools.partial(model.decode, decoding=decoding, seed=seed)
    write_shards(folder.path, "decodes", records, decode)
    return {"posts": len(records)}


def score_decodes(
    folder: Folder, *, decodes: Folder, judges: dict[str, JudgeSource], partitioners: Partitioners
) -> Row:
    """Measures each summary against its reference."""
    loaded = {name: load_judge(judge, partitioners["ranker"]) for name, judge in judges.items()}

    def score(shard: Sequence[Candidates]) -> list[ScoredSummary]:
        posts = [Post(id=one.id, prompt=one.prompt, reference=one.reference) for one in shard]
        return score_summaries(posts, [one.candidates[0] for one in shard], loaded)

    write_shards(folder.path, "scores", read_shards(decodes.path, "decodes", Candidates), score)
    return {"rouge": rouge.SETTINGS}


def score_likelihoods(
    folder: Folder,
    *,
    generator: Checkpoint | Folder,
    pairs: Folder,
    budget: Budget,
    partitioners: Partitioners,
) -> Row:
    """Measures how often the model finds a held-out pair's winner the likelier."""
    model = _generator(generator, budget, partitioners)

    def score(shard: Sequence[RankedCandidates]) -> list[_Agreement]:
        shares = likelihood_agreement(model, shard)
        return [_Agreement(one.prompt, share) for one, share in zip(shard, shares, strict=True)]

    records = [one for one in read_shards(pairs.path, "pairs", RankedCandidates) if one.pairs]
    write_shards(folder.path, "agreement", records, score)
    return {"posts": len(records)}


def score_judge(
    folder: Folder, *, judge: Folder, comparisons: Selection, partitioners: Partitioners
) -> Row:
    """Measures the ranker or the reward model on validation comparisons."""
    del folder
    return judge_results(load_judge(judge, partitioners["ranker"]), comparisons.read(Comparison))


def write_results(
    folder: Folder,
    *,
    systems: Sequence[System],
    accuracies: dict[str, Folder],
    facts: Row,
    **_resources: object,
) -> Row:
    """Gathers the scores, with the references as the first system, and pairs each two others."""
    scored = {system.name: _read_scores(system) for system in systems}
    references = [reference_scores(one) for one in scored[systems[0].name]]

    def write() -> None:
        paired: Row = {}
        for baseline, name in itertools.combinations(scored, 2):
            paired.setdefault(baseline, {})[name] = paired_results(scored[name], scored[baseline])
        everyone = {REFERENCE: references} | scored
        results = (
            {"systems": {name: system_results(rows) for name, rows in everyone.items()}}
            | {"gains_over": paired, "rouge": rouge.SETTINGS}
            | {name: accuracy.manifest["summary"] for name, accuracy in accuracies.items()}
            | facts
        )
        write_records(folder.path / SUMMARIES_FILE, _side_by_side(everyone))
        write_versioned(folder.path / RESULTS_FILE, results)

    hosts.on_leader(write)
    return {}


def _generator(
    source: Checkpoint | Folder, budget: Budget, partitioners: Partitioners
) -> Generator:
    checkpoint = dataclasses.replace(open_model(source), budget=budget)
    return Generator.of(checkpoint, partitioners["generator"])


def _read_scores(system: System) -> list[ScoredSummary]:
    scored = read_shards(system.scores.path, "scores", ScoredSummary)
    if system.likelihoods is not None:
        found = read_shards(system.likelihoods.path, "agreement", _Agreement)
        percent_of = {one.prompt: one.percent for one in found}
        for one in scored:
            if one.prompt in percent_of:
                one.scores["likelihood_agreement"] = percent_of[one.prompt]
    return scored


def _side_by_side(systems: dict[str, list[ScoredSummary]]) -> list[Row]:
    rows: dict[tuple[str, str], Row] = {}
    for name, scored in systems.items():
        for one in scored:
            empty = {"id": one.id, "prompt": one.prompt, "summaries": {}}
            rows.setdefault((one.id, one.prompt), empty)["summaries"][name] = one.summary
    return list(rows.values())
