"""All the settings of a SLiC-HF run."""

import dataclasses
import math

from slic_jax.data.features import Budget
from slic_jax.data.sources import Sources
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import require
from slic_jax.models.calibration import SlicObjective
from slic_jax.models.checkpoint import InitialModel, Role
from slic_jax.partitioning import MeshShape, Partitioner
from slic_jax.ranking.judges import Judge
from slic_jax.settings import Count, Seed, Settings, Text
from slic_jax.t5.config import T5Config
from slic_jax.t5.network import T5
from slic_jax.training.settings import Training

#: A run's stages, in the order in which they run.
STAGES = ("prepare", "sft", "ranker", "candidates", "pairs", "calibrate", "evaluate")

Partitioners = dict[Role, Partitioner]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    """A run. The defaults are the paper's, where it gives them.

    Attributes:
        sft_posts: Fine-tune on a sample of so many training posts; None is all.
        ranker_comparisons: Train the ranker on a sample of so many comparisons; None is all.
        sampling: How the m candidates of each prompt are drawn from the SFT model.
        calibration_prompts: Calibrate on a sample of so many training prompts; None is all.
        decoding: How summaries are made to validate calibration, and to evaluate.
        test_posts: Evaluate on a sample of so many test posts; None is all.
        accuracy_comparisons: Likewise for the validation comparisons that measure the ranker.
        judge: A second judge for `judge_win_rate`, which takes no part in training. Synthetic
            posts have their rule by default.
        evaluate_untuned: Whether the initial generator gets a place in the results.
    """

    model_dir: Text
    generator: InitialModel
    ranker: InitialModel
    sources: Sources = Sources()
    budget: Budget = Budget()
    sft_posts: Count | None = None
    sft_training: Training = Training()
    ranker_comparisons: Count | None = None
    ranker_training: Training = Training(batch_size=128)
    sampling: Decoding = Decoding(num_samples=8, temperature=0.7, top_k=40)
    calibration_prompts: Count | None = None
    objective: SlicObjective = SlicObjective()
    calibration_training: Training = Training(learning_rate=1e-5)
    decoding: Decoding = Decoding(num_beams=4)
    test_posts: Count | None = None
    accuracy_comparisons: Count | None = None
    judge: Judge | None = None
    evaluate_untuned: bool = False
    generator_partitioner: Partitioner = Partitioner()
    ranker_partitioner: Partitioner = Partitioner()
    seed: Seed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.sampling.num_samples >= 2,
            f"NUM_CANDIDATES is {self.sampling.num_samples}: a pair needs at least 2.",
        )
        require(
            self.sampling.top_k != 1,
            "With top_k = 1 all of a prompt's candidates are the same, and make no pair.",
        )
        require(
            self.sampling.max_new_tokens <= self.budget.summary,
            f"Candidates of up to {self.sampling.max_new_tokens} tokens (max_new_tokens) do not "
            f"fit the {self.budget.summary} of Budget.summary.",
        )
        require(self.decoding.num_samples == 1, "Evaluation takes one summary of each post.")

    @property
    def partitioners(self) -> Partitioners:
        """How each of the two models is laid out."""
        return {"generator": self.generator_partitioner, "ranker": self.ranker_partitioner}

    def batch_size(self, role: Role) -> int:
        """The largest number that divides each batch on which a model trains."""
        if role == "ranker":
            return self.ranker_training.batch_size
        return math.gcd(self.sft_training.batch_size, self.calibration_training.batch_size)

    def mesh_shape(self, role: Role, config: T5Config, devices: int) -> MeshShape:
        """A model's mesh on so many devices, if it divides the model and each of its batches."""
        sizes = T5(config).axis_sizes() | {"batch": self.batch_size(role)}
        return self.partitioners[role].shape(devices, sizes, scope=f"{role}/")
