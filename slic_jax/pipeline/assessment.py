"""Wires the stages that measure systems, for a run's own or for the rows of a table."""

from collections.abc import Collection, Sequence

from slic_jax.data.synthetic import rule_judge
from slic_jax.errors import require
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.paths import to_path
from slic_jax.pipeline import evaluate, sample_rank
from slic_jax.pipeline.evaluate import System
from slic_jax.pipeline.feedback import JudgeSource, open_model
from slic_jax.pipeline.outputs import import_outputs
from slic_jax.pipeline.stages import Stages
from slic_jax.progress import logger
from slic_jax.ranking.pairing import papers_pairing
from slic_jax.runs.directory import Folder
from slic_jax.runs.fingerprint import fingerprint


def outputs(stages: Stages, taken: Collection[str]) -> dict[str, Folder]:
    """The summaries from elsewhere. Ask before any training, so that a bad file fails early."""
    posts = stages.select("posts", "test", stages.recipe.test_posts)
    folders = {}
    for name, text in stages.recipe.outputs.items():
        require(name not in {*taken, evaluate.REFERENCE}, f"Recipe.outputs: {name!r} is taken.")
        require(to_path(text).is_file(), f"{text}: no such file of {name}'s summaries.")
        inputs = {"file": to_path(text), "posts": posts}
        folders[name] = stages.stage(f"outputs/{name}", import_outputs, **inputs)
    return folders


def held_out_pairs(stages: Stages) -> Folder:
    """The SFT model's samples of some test posts, as the referee orders them."""
    recipe = stages.recipe
    count = min(filter(None, (recipe.agreement_posts, recipe.test_posts)), default=None)
    posts = stages.select("posts", "test", count)
    return stages.stage(
        "test_pairs",
        sample_rank.rank_candidates,
        candidates=stages.sample("test_candidates", posts, recipe.sampling),
        judge=stages.referee,
        pairing=papers_pairing,
        seed=recipe.seed,
    )


def assess_model(
    stages: Stages, name: str, generator: Checkpoint | Folder, pairs: Folder
) -> System:
    """Decodes and scores the test posts, and compares its likelihoods with `held_out_pairs`."""
    recipe = stages.recipe
    logger.info("system: %s", name)
    decodes = stages.stage(
        f"decodes/{name}",
        evaluate.decode_posts,
        generator=generator,
        posts=stages.select("posts", "test", recipe.test_posts),
        budget=recipe.budget,
        decoding=recipe.decoding,
        seed=recipe.seed,
    )
    scores = assess_summaries(stages, name, decodes).scores
    likelihoods = stages.stage(
        f"likelihoods/{name}",
        evaluate.score_likelihoods,
        generator=generator,
        pairs=pairs,
        budget=recipe.budget,
    )
    return System(name, scores, likelihoods)


def assess_summaries(stages: Stages, name: str, decodes: Folder) -> System:
    """Scores summaries of the test posts."""
    inputs = {"decodes": decodes, "judges": _judges(stages)}
    return System(name, stages.stage(f"scores/{name}", evaluate.score_decodes, **inputs))


def accuracies(stages: Stages) -> dict[str, Folder]:
    """Measures each judge that the recipe trains."""
    recipe = stages.recipe
    return {
        name: stages.stage(
            f"accuracy/{name}",
            evaluate.score_judge,
            judge=getattr(stages, name),
            comparisons=stages.select("comparisons", "validation", recipe.accuracy_comparisons),
        )
        for name in ("ranker", "reward")
        if name in recipe.stages
    }


def results(stages: Stages, systems: Sequence[System], judges: dict[str, Folder]) -> Folder:
    """The last stage."""
    recipe = stages.recipe
    facts = {
        "synthetic": any(map(recipe.sources.is_synthetic, recipe.kinds)),
        "ranker_took_part": recipe.own_judge is None,
        "judge_took_part": _took_part(stages, _judges(stages).get("judge")),
    }
    return stages.stage(
        "evaluate", evaluate.write_results, systems=systems, accuracies=judges, facts=facts
    )


def _judges(stages: Stages) -> dict[str, JudgeSource]:
    recipe = stages.recipe
    judges: dict[str, JudgeSource] = {"ranker": stages.ranker} if recipe.ranker else {}
    if second := recipe.judge or (rule_judge if recipe.sources.is_synthetic("posts") else None):
        judges["judge"] = stages.judge(second)
    return judges


def _took_part(stages: Stages, judge: JudgeSource | None) -> bool:
    """A stored judge may be a copy of one that the run trained, and so is known by its weights."""

    def identity(source: JudgeSource | None) -> str:
        if isinstance(judge, Checkpoint) and isinstance(source, Checkpoint | Folder):
            return fingerprint(open_model(source).weights)
        return fingerprint(source)

    used = [stages.referee, *([stages.reward] if "reward" in stages.recipe.stages else [])]
    return identity(judge) in map(identity, used)
