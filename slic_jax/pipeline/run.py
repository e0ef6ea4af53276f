"""Wires the stages into a run.

prepare ─┬─► sft ──► candidates ──► pairs ──► calibrate ──► evaluate
         └─► ranker ──────────────────┴───────────┴────────────┘
"""

from collections.abc import Iterator

import jax
import numpy as np

from slic_jax import hosts
from slic_jax.data.features import ranker_labels
from slic_jax.data.records import Match
from slic_jax.data.sources import KINDS
from slic_jax.data.synthetic import rule_judge
from slic_jax.errors import InputError, require, suggestion
from slic_jax.files import Row, write_text
from slic_jax.models.checkpoint import Checkpoint, Role
from slic_jax.paths import AnyPath, resolved, to_path
from slic_jax.pipeline import evaluate, sample_rank, train
from slic_jax.pipeline.prepare import Selection, run_prepare
from slic_jax.pipeline.recipe import STAGES, Recipe
from slic_jax.progress import logger
from slic_jax.ranking.judges import ask
from slic_jax.runs.claim import claim
from slic_jax.runs.directory import Folder, RunDirectory, read_versioned, recorded_stages
from slic_jax.runs.fingerprint import fingerprint
from slic_jax.t5.config import T5Config
from slic_jax.t5.network import T5
from slic_jax.training.settings import Training


def run(recipe: Recipe, *, until: str = STAGES[-1], config: str = "") -> Row | None:
    """Runs the recipe's stages up to `until`, reusing or resuming any that are there.

    `config` is the text that the recipe was made from, which is kept with the run. Returns the
    content of `results.json`, or None if the run stopped before it.
    """
    require(until in STAGES, f"There is no stage {until!r}.{suggestion(until, STAGES)}")
    _try_plug_ins(recipe)
    directory = RunDirectory(recipe.model_dir, config, partitioners=recipe.partitioners)
    with claim(directory.root):
        folders = {}
        for name, folder in _stages(recipe, directory):
            folders[name] = folder
            if name == until:
                break
        return hosts.on_leader(lambda: _conclude(directory, folders))


def _conclude(directory: RunDirectory, folders: dict[str, Folder]) -> Row | None:
    results = directory.root / evaluate.RESULTS_FILE
    if "evaluate" not in folders:
        # The index must go on naming the models behind any results, and any that follow from these.
        if not results.exists() and not folders.items() <= recorded_stages(directory.root).items():
            directory.record(folders)
        return None
    write_text(results, [(folders["evaluate"].path / results.name).read_text()])
    directory.record(folders)
    return read_versioned(results)


def _stages(recipe: Recipe, directory: RunDirectory) -> Iterator[tuple[str, Folder]]:
    """Runs one stage each time that it is advanced."""
    initial_generator, initial_ranker = _initial_models(recipe, directory.root)
    seed = recipe.seed
    data = run_prepare(directory, recipe.sources)
    yield "prepare", data

    def fit(initial: Checkpoint | Folder, training: Training, validated_on: str) -> train.Fit:
        held_out = Selection.of(data, validated_on, "validation", training.validation_examples)
        return train.Fit(
            initial=initial, training=training, held_out=held_out, budget=recipe.budget, seed=seed
        )

    sft = directory.stage(
        "sft",
        train.sft,
        fit=fit(initial_generator, recipe.sft_training, validated_on="posts"),
        posts=Selection.of(data, "posts", "train", recipe.sft_posts),
    )
    yield "sft", sft

    ranker = directory.stage(
        "ranker",
        train.train_ranker,
        fit=fit(initial_ranker, recipe.ranker_training, validated_on="comparisons"),
        comparisons=Selection.of(data, "comparisons", "train", recipe.ranker_comparisons),
    )
    yield "ranker", ranker

    candidates = directory.stage(
        "candidates",
        sample_rank.sample_candidates,
        generator=sft,
        posts=Selection.of(data, "posts", "train", recipe.calibration_prompts),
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
        fit=fit(sft, recipe.calibration_training, validated_on="posts"),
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
    synthetic = any(map(recipe.sources.is_synthetic, KINDS))
    judge = recipe.judge or (rule_judge if recipe.sources.is_synthetic("posts") else None)
    scores = []
    for name, generator in systems.items():
        logger.info("system: %s", name)
        decodes = directory.stage(
            "decodes",
            evaluate.decode_posts,
            generator=generator,
            posts=Selection.of(data, "posts", "test", recipe.test_posts),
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

    comparisons = Selection.of(data, "comparisons", "validation", recipe.accuracy_comparisons)
    accuracy = directory.stage(
        "accuracy", evaluate.score_ranker, ranker=ranker, comparisons=comparisons
    )
    yield "accuracy", accuracy
    results = directory.stage(
        "evaluate", evaluate.write_results, systems=scores, ranker=accuracy, synthetic=synthetic
    )
    yield "evaluate", results


def _try_plug_ins(recipe: Recipe) -> None:
    """Whatever is wrong with a user's loss, optimiser or judge should show now, not in an hour."""
    fingerprint(recipe)
    losses = jax.eval_shape(recipe.objective.loss, np.zeros((2, 3)), np.zeros((2, 4, 2), int))
    require(losses.shape == (2,), "A calibration loss should give one value for each prompt.")
    for training in (recipe.sft_training, recipe.ranker_training, recipe.calibration_training):
        training.make_optimizer()
    if recipe.judge is not None:
        ask(recipe.judge, [Match("A post.", "One summary.", "Another.")])


def _initial_models(recipe: Recipe, root: AnyPath) -> tuple[Checkpoint, Checkpoint]:
    """Both models, checked before any training, so that the second cannot fail an hour in."""
    for name in (recipe.generator.checkpoint, recipe.ranker.checkpoint):
        require(
            name is None or resolved(to_path(name)) != root,
            f"A run cannot start from {name}, its own directory. Name a stage's folder in it.",
        )
    generator = recipe.generator.open("generator", recipe.seed)
    ranker = recipe.ranker.open("ranker", recipe.seed)
    ranker_labels(ranker.vocabulary)
    for role, checkpoint in zip(recipe.partitioners, (generator, ranker), strict=True):
        _check_mesh(recipe, role, checkpoint.config)
    return generator, ranker


def _check_mesh(recipe: Recipe, role: Role, config: T5Config) -> None:
    """A mesh must divide the model. If it does not divide the batch, that only wastes work."""
    try:
        recipe.mesh_shape(role, config, jax.device_count())
    except InputError as error:
        try:
            recipe.partitioners[role].shape(jax.device_count(), T5(config).axis_sizes())
        except InputError:
            raise error from None
        logger.info("padding: %s", error)
