"""Runs a recipe from its data to its report."""

from slic_jax import hosts
from slic_jax.errors import require, suggestion
from slic_jax.files import Row
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.pipeline import assessment
from slic_jax.pipeline.evaluate import RESULTS_FILE
from slic_jax.pipeline.publish import publish
from slic_jax.pipeline.recipe import STAGES, Recipe
from slic_jax.pipeline.stages import Stages
from slic_jax.runs.claim import claim
from slic_jax.runs.directory import Folder, recorded_stages

_TRAININGS = ("sft", "ranker", "reward", "calibrate")


def run(recipe: Recipe, *, until: str = STAGES[-1], config: str = "") -> Row | None:
    """Runs the recipe's stages up to `until`, reusing or resuming any that are there.

    `config` is the text that the recipe was made from, which is kept with the run. Returns the
    content of `results.json`, or None if the run stopped before it.
    """
    names = recipe.stages
    require(until in names, f"This run has no stage {until!r}.{suggestion(until, names)}")
    stages = Stages(recipe, config)
    with claim(stages.directory.root):
        outputs = assessment.outputs(stages, taken=("untuned", "sft", recipe.system))
        for name in names[:-1]:
            getattr(stages, name)
            if name == until:
                hosts.on_leader(lambda: _note_progress(stages))
                return None

        models: dict[str, Checkpoint | Folder] = {"sft": stages.sft, recipe.system: stages.final}
        if recipe.evaluate_untuned:
            models["untuned"] = stages.initial["generator"]
        pairs = assessment.held_out_pairs(stages)
        systems = [assessment.assess_model(stages, *model, pairs) for model in models.items()]
        systems += [assessment.assess_summaries(stages, *output) for output in outputs.items()]
        evaluated = assessment.results(stages, systems, assessment.accuracies(stages))
        return hosts.on_leader(lambda: _conclude(stages, evaluated))


def _note_progress(stages: Stages) -> None:
    """The index must go on naming the models behind any results, and any that follow from these."""
    root = stages.directory.root
    is_news = not stages.folders.items() <= recorded_stages(root).items()
    if is_news and not (root / RESULTS_FILE).exists():
        stages.directory.record(stages.folders)


def _conclude(stages: Stages, evaluated: Folder) -> Row:
    trainings = {name: one for name, one in stages.folders.items() if name in _TRAININGS}
    root = stages.directory.root
    results = publish(root, evaluated, title=f"Run {root.name}", trainings=trainings)
    stages.directory.record(stages.folders)
    return results
