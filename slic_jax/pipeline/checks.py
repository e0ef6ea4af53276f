"""Whatever is wrong with a recipe's models or plug-ins should show now, not in an hour."""

from collections.abc import Callable

import jax
import numpy as np

from slic_jax import losses
from slic_jax.data.features import RANKER_LABELS, REWARD_LABELS, label_tokens
from slic_jax.data.records import Candidates, RankedCandidates, Target
from slic_jax.errors import InputError, require
from slic_jax.models.calibration import AlongReference, SlicObjective
from slic_jax.models.checkpoint import Checkpoint, Role
from slic_jax.paths import AnyPath, resolved, to_path
from slic_jax.pipeline.feedback import SampleRank, StoredJudge
from slic_jax.pipeline.recipe import Recipe
from slic_jax.progress import logger
from slic_jax.ranking.judges import ask, longer_wins
from slic_jax.runs.fingerprint import fingerprint
from slic_jax.t5.config import T5Config
from slic_jax.t5.network import T5

_CANDIDATES = Candidates(
    id="0",
    prompt="A post.",
    reference="A summary.",
    candidates=("One summary.", "Another."),
    ended=(True, True),
)


def check(recipe: Recipe, root: AnyPath) -> dict[Role, Checkpoint]:
    """Tries all that can be tried without training, and gives the initial models."""
    fingerprint(recipe)
    if isinstance(recipe.objective, SlicObjective):
        try_objective(recipe.objective)
    if isinstance(recipe.feedback, SampleRank):
        _try_pairing(recipe.feedback)
    for training in (recipe.sft_training, recipe.ranker_training, recipe.calibration_training):
        training.make_optimizer()
    for judge in filter(None, (recipe.judge, recipe.own_judge)):
        if isinstance(judge, StoredJudge):
            require_outside(judge.checkpoint, root)
            sizes = judge.open().network.axis_sizes()
            recipe.ranker_partitioner.shape(jax.device_count(), sizes, scope="ranker/")
        else:
            ask(judge, [_CANDIDATES.match(0, 1)])

    initial = {}
    for role, model in recipe.models.items():
        require_outside(model.checkpoint, root)
        initial[role] = model.open(role, recipe.seed)
        _check_mesh(recipe, role, initial[role].config)
    for stage, labels in (("ranker", RANKER_LABELS), ("reward", REWARD_LABELS)):
        if stage in recipe.stages:
            label_tokens(initial["ranker"].vocabulary, labels)
    return initial


def try_objective(objective: SlicObjective) -> None:
    """Calls each of its parts on shapes alone."""

    def loss(values: jax.Array, pairs: jax.Array) -> jax.Array:
        frozen = values if objective.needs_frozen_scores else None
        return objective.loss(losses.Ranking(values, pairs, values, values > 0, frozen))

    result = jax.eval_shape(loss, np.zeros((2, 3)), np.zeros((2, 4, 2), int))
    require(result.shape == (2,), "A calibration loss should give one value for each prompt.")

    def regularizer(logits: jax.Array) -> jax.Array:
        def against_frozen(function: Callable[[jax.Array, jax.Array], jax.Array]) -> jax.Array:
            message = "A regulariser that calls against_frozen needs `uses_frozen_model = True`."
            require(objective.needs_frozen_weights, message)
            return function(logits, logits).sum(axis=(1, 2))

        return objective.regularizer(AlongReference(logits[:, 0, 0, 0], against_frozen))

    result = jax.eval_shape(regularizer, np.zeros((2, 1, 3, 4)))
    require(result.shape == (2,), "A regulariser should give one value for each prompt.")
    y_ref = objective.y_ref(_CANDIDATES.ranked([(0, 1)], 0, [1, 0]))
    require(isinstance(y_ref, Target), "SlicObjective.y_ref should give a `Target`.")


def _try_pairing(feedback: SampleRank) -> None:
    ranked = feedback.pairing([_CANDIDATES], longer_wins, 0)
    require(
        [type(one) for one in ranked] == [RankedCandidates],
        "A pairing should give `record.ranked(...)` for each record.",
    )


def require_outside(model: str | None, root: AnyPath) -> None:
    """Refuses an initial model that the run itself would replace."""
    require(
        model is None or resolved(to_path(model)) != root,
        f"A run cannot start from {model}, its own directory. Name a stage's folder in it.",
    )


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
