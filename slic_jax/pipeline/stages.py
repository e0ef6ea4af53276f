"""Wires a recipe's stages. Each runs, or is found finished, when it is first asked for.

prepare ─┬─► sft ──► candidates ──► pairs ──► calibrate ──► evaluate
         ├─► reward ──────────────────┤           │            │
         └─► ranker ──────────────────┴───────────┴────────────┘
"""

import functools
from collections.abc import Callable

from slic_jax.data.records import Split
from slic_jax.decoding.interface import Decoding
from slic_jax.files import Row
from slic_jax.models.calibration import SlicObjective
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.pipeline import sample_rank, train
from slic_jax.pipeline.checks import check
from slic_jax.pipeline.feedback import (
    JudgeSource,
    SampleRank,
    StoredJudge,
    TrainedRanker,
    TrainedReward,
)
from slic_jax.pipeline.prepare import Selection, run_prepare
from slic_jax.pipeline.recipe import Recipe
from slic_jax.ranking.judges import Judge
from slic_jax.runs.directory import Folder, RunDirectory
from slic_jax.training.settings import Training


class Stages:
    """The stages up to calibration, by their names. Ask for those in `recipe.stages` alone.

    Making one checks the recipe, and writes nothing.
    """

    def __init__(self, recipe: Recipe, config: str = "") -> None:
        self.recipe = recipe
        self.directory = RunDirectory(recipe.model_dir, config, partitioners=recipe.partitioners)
        self.initial = check(recipe, self.directory.root)
        #: Every folder that has been asked for.
        self.folders: dict[str, Folder] = {}

    def stage(self, name: str, work: Callable[..., Row], **inputs: object) -> Folder:
        """Runs a stage, once. Any part of its name after a slash is for the index alone."""
        if name not in self.folders:
            self.folders[name] = self.directory.stage(name.partition("/")[0], work, **inputs)
        return self.folders[name]

    def select(self, kind: str, split: Split, count: int | None = None) -> Selection:
        """Some of the prepared `posts` or `comparisons`."""
        return Selection.of(self.prepare, kind, split, count)

    @functools.cached_property
    def prepare(self) -> Folder:
        """The data as text."""
        self.folders["prepare"] = run_prepare(
            self.directory, self.recipe.sources, self.recipe.kinds
        )
        return self.folders["prepare"]

    @functools.cached_property
    def sft(self) -> Folder:
        """The fine-tuned generator."""
        fit = self._fit(self.initial["generator"], self.recipe.sft_training, "posts")
        posts = self.select("posts", "train", self.recipe.sft_posts)
        return self.stage("sft", train.sft, fit=fit, posts=posts)

    @functools.cached_property
    def ranker(self) -> Folder:
        """The pairwise ranking model."""
        if self.recipe.shared_context_ranker:
            return self._train_judge("ranker", train.train_shared_context_ranker)
        return self._train_judge("ranker", train.train_ranker)

    @functools.cached_property
    def reward(self) -> Folder:
        """The pointwise reward model."""
        return self._train_judge("reward", train.train_reward)

    @functools.cached_property
    def candidates(self) -> Folder:
        """The SFT model's m candidates for each training prompt."""
        recipe = self.recipe
        posts = self.select("posts", "train", recipe.calibration_prompts)
        drawn = self.sample("candidates", posts, recipe.drawing)
        if not isinstance(recipe.feedback, SampleRank) or recipe.feedback.selection is None:
            return drawn
        return self.stage(
            "selected",
            sample_rank.select_candidates,
            candidates=drawn,
            judge=self.judge(recipe.feedback.judge),
            selection=recipe.feedback.selection,
            keep=recipe.sampling.num_samples,
            seed=recipe.seed,
        )

    @functools.cached_property
    def pairs(self) -> Folder:
        """What calibration learns from."""
        recipe = self.recipe
        if not isinstance(recipe.feedback, SampleRank):
            return self.stage(
                "pairs",
                sample_rank.human_pairs,
                comparisons=self.select("comparisons", "train", recipe.calibration_prompts),
                posts=self.select("posts", "train"),
            )
        return self.stage(
            "pairs",
            sample_rank.rank_candidates,
            candidates=self.candidates,
            judge=self.judge(recipe.feedback.judge),
            pairing=recipe.feedback.pairing,
            seed=recipe.seed,
        )

    @functools.cached_property
    def calibrate(self) -> Folder:
        """The SFT model, trained on under the recipe's objective."""
        recipe, objective, frozen = self.recipe, self.recipe.objective, None
        if isinstance(objective, SlicObjective) and objective.needs_frozen_scores:
            frozen = self.stage(
                "frozen",
                sample_rank.score_with_frozen_model,
                generator=self.sft,
                pairs=self.pairs,
                objective=SlicObjective(y_ref=objective.y_ref),  # All losses share the scores.
                budget=recipe.budget,
            )
        return self.stage(
            "calibrate",
            train.calibrate,
            fit=self._fit(self.sft, recipe.calibration_training, "posts"),
            pairs=self.pairs,
            frozen=frozen,
            objective=objective,
            referee=self.referee,
            decoding=recipe.decoding,
        )

    @property
    def final(self) -> Folder:
        """The last model that the recipe trains."""
        return self.calibrate if self.recipe.objective else self.sft

    @property
    def referee(self) -> JudgeSource:
        """The judge that picks the calibrated checkpoint."""
        return self.judge(self.recipe.own_judge or TrainedRanker())

    def judge(self, setting: TrainedRanker | TrainedReward | StoredJudge | Judge) -> JudgeSource:
        """The judge that a setting stands for, trained if it has to be."""
        match setting:
            case TrainedRanker():
                return self.ranker
            case TrainedReward():
                return self.reward
            case StoredJudge():
                return setting.open()
        return setting

    def sample(self, name: str, posts: Selection, sampling: Decoding) -> Folder:
        """A stage that samples from the SFT model."""
        inputs = {"generator": self.sft, "posts": posts, "sampling": sampling}
        return self.stage(name, sample_rank.sample_candidates, **inputs, seed=self.recipe.seed)

    def _train_judge(self, name: str, work: Callable[..., Row]) -> Folder:
        fit = self._fit(self.initial["ranker"], self.recipe.ranker_training, "comparisons")
        comparisons = self.select("comparisons", "train", self.recipe.ranker_comparisons)
        return self.stage(name, work, fit=fit, comparisons=comparisons)

    def _fit(self, initial: Checkpoint | Folder, training: Training, held_out: str) -> train.Fit:
        return train.Fit(
            initial=initial,
            training=training,
            held_out=self.select(held_out, "validation", training.validation_examples),
            budget=self.recipe.budget,
            seed=self.recipe.seed,
        )
