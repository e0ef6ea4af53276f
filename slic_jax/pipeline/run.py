"""Wires the stages into a run.

prepare ─┬─► sft ──► candidates ──► pairs ──► calibrate ──► evaluate
         └─► ranker ──────────────────┴───────────┴────────────┘
"""

from collections.abc import Iterator
from dataclasses import replace

from slic_jax.data.features import ranker_labels
from slic_jax.data.synthetic import rule_judge
from slic_jax.errors import require, suggestion
from slic_jax.files import Row, write_text
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.pipeline import evaluate, sample_rank, train
from slic_jax.pipeline.prepare import comparisons_file, posts_file, run_prepare
from slic_jax.pipeline.recipe import STAGES, Recipe
from slic_jax.runs.directory import Folder, RunDirectory, read_versioned
from slic_jax.runs.fingerprint import fingerprint


def run(recipe: Recipe, *, until: str = STAGES[-1], config: str = "") -> Row | None:
    """Runs the recipe's stages up to `until`, reusing or resuming any that are there.

    Args:
        config: The text that the recipe was made from, to keep with the run.

    Returns:
        The content of `results.json`, or None if the run stopped before it.
    """
    require(until in STAGES, f"There is no stage {until!r}.{suggestion(until, STAGES)}")
    fingerprint(recipe)  # A plug-in that cannot be fingerprinted should fail now, not in an hour.
    directory = RunDirectory(recipe.model_dir, config, partitioner=recipe.partitioner)
    folders = {}
    for name, folder in _stages(recipe, directory):
        folders[name] = folder
        if name == until:
            break

    results = directory.root / evaluate.RESULTS_FILE
    if until != "evaluate":
        if not results.exists():  # The index must go on naming the models behind those results.
            directory.record(folders)
        return None
    write_text(results, [(folders["evaluate"].path / results.name).read_text()])
    directory.record(folders)
    return read_versioned(results)


def _stages(recipe: Recipe, directory: RunDirectory) -> Iterator[tuple[str, Folder]]:
    """Runs one stage each time that it is advanced."""
    initial_generator, initial_ranker = _initial_models(recipe)
    budget, seed = recipe.budget, recipe.seed

    data = run_prepare(directory, recipe.sources)
    yield "prepare", data

    fit = train.Fit(
        initial=initial_generator,
        training=recipe.sft_training,
        validation_file=posts_file(data, "validation"),
        budget=budget,
        seed=seed,
    )
    sft = directory.stage("sft", train.sft, fit=fit, posts=posts_file(data, "train"))
    yield "sft", sft

    ranker = directory.stage(
        "ranker",
        train.train_ranker,
        fit=replace(
            fit,
            initial=initial_ranker,
            training=recipe.ranker_training,
            validation_file=comparisons_file(data, "validation"),
        ),
        comparisons=comparisons_file(data, "train"),
    )
    yield "ranker", ranker

    candidates = directory.stage(
        "candidates",
        sample_rank.sample_candidates,
        generator=sft,
        posts=posts_file(data, "train"),
        prompts=recipe.calibration_prompts,
        sampling=recipe.sampling,
        seed=seed,
    )
    yield "candidates", candidates

    pairs = directory.stage(
        "pairs", sample_rank.rank_candidates, candidates=candidates, ranker=ranker, seed=seed
    )
    yield "pairs", pairs

    calibrated = directory.stage(
        "calibrate",
        train.calibrate,
        fit=replace(fit, initial=sft, training=recipe.calibration_training),
        pairs=pairs,
        objective=recipe.objective,
        ranker=ranker,
        decoding=recipe.decoding,
    )
    yield "calibrate", calibrated

    systems: dict[str, Checkpoint | Folder] = {"sft": sft, "slic_hf": calibrated}
    if recipe.evaluate_untuned:
        systems = {"untuned": initial_generator} | systems
    yield from _evaluation(recipe, directory, data, ranker, systems)


def _evaluation(
    recipe: Recipe,
    directory: RunDirectory,
    data: Folder,
    ranker: Folder,
    systems: dict[str, Checkpoint | Folder],
) -> Iterator[tuple[str, Folder]]:
    synthetic = recipe.sources.posts_are_synthetic
    judge = recipe.judge or (rule_judge if synthetic else None)
    scores = []
    for name, generator in systems.items():
        decodes = directory.stage(
            "decodes",
            evaluate.decode_posts,
            generator=generator,
            posts=posts_file(data, "test"),
            count=recipe.test_posts,
            budget=recipe.budget,
            decoding=recipe.decoding,
            seed=recipe.seed,
        )
        yield f"decodes/{name}", decodes
        scored = directory.stage(
            "scores", evaluate.score_decodes, decodes=decodes, ranker=ranker, judge=judge
        )
        yield f"scores/{name}", scored
        scores.append((name, scored))

    comparisons = comparisons_file(data, "validation")
    accuracy = directory.stage(
        "accuracy", evaluate.score_ranker, ranker=ranker, comparisons=comparisons
    )
    yield "accuracy", accuracy
    results = directory.stage(
        "evaluate", evaluate.write_results, systems=scores, ranker=accuracy, synthetic=synthetic
    )
    yield "evaluate", results


def _initial_models(recipe: Recipe) -> tuple[Checkpoint, Checkpoint]:
    """Both models, checked before any training, so that the second cannot fail an hour in."""
    generator = recipe.generator.open("generator", recipe.seed)
    ranker = recipe.ranker.open("ranker", recipe.seed)
    ranker_labels(ranker.vocabulary)
    for checkpoint in (generator, ranker):
        checkpoint.layout(recipe.partitioner)
    return generator, ranker
