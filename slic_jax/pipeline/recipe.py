"""All the settings of a SLiC-HF run."""

import dataclasses
import math

from slic_jax.data.features import Budget
from slic_jax.data.sources import KINDS, Sources
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import require
from slic_jax.models.calibration import Objective, SlicObjective
from slic_jax.models.checkpoint import InitialModel, Role
from slic_jax.partitioning import MeshShape, Partitioner
from slic_jax.pipeline.feedback import Direct, SampleRank, StoredJudge, TrainedRanker, TrainedReward
from slic_jax.ranking.judges import Judge
from slic_jax.settings import Count, Seed, Settings, Text
from slic_jax.t5.config import T5Config
from slic_jax.t5.network import T5
from slic_jax.training.settings import Training

#: The stages that a run may have, in the order in which they run.
STAGES = ("prepare", "sft", "ranker", "reward", "candidates", "pairs", "calibrate", "evaluate")

Partitioners = dict[Role, Partitioner]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    """A run. The defaults are the paper's, where it gives them.

    Attributes:
        ranker: What the ranker and any reward model start from. With None there is neither, no
            comparisons are read, and the feedback needs a judge of its own.
        shared_context_ranker: Whether the ranker is trained with the post's tokens kept from
            attending to the summaries, so that a post is encoded once for all its matches.
        sft_posts: Fine-tune on a sample of so many training posts; None is all.
        ranker_comparisons: Train the ranker on a sample of so many comparisons; None is all.
        feedback: Where the pairs come from.
        objective: What the SFT model learns from them. With None, the run ends at SFT.
        sampling: How the m candidates of each prompt are drawn from the SFT model.
        calibration_prompts: Calibrate on a sample of so many training prompts, or with `Direct`
            feedback comparisons; None is all.
        decoding: How summaries are made to validate calibration, and to evaluate.
        test_posts: Evaluate on a sample of so many test posts; None is all.
        accuracy_comparisons: Likewise for the validation comparisons that measure the ranker.
        agreement_posts: Likewise for the test posts on whose samples likelihood is compared with
            the judge's order.
        judge: A second judge for `judge_win_rate`, which takes no part in training. Synthetic
            posts have their rule by default.
        evaluate_untuned: Whether the initial generator gets a place in the results.
        outputs: Systems from elsewhere, as {name: a JSON Lines file of their test summaries}.
    """

    model_dir: Text
    generator: InitialModel
    ranker: InitialModel | None
    sources: Sources = Sources()
    budget: Budget = Budget()
    sft_posts: Count | None = None
    sft_training: Training = Training()
    shared_context_ranker: bool = False
    ranker_comparisons: Count | None = None
    ranker_training: Training = Training(batch_size=128)
    feedback: SampleRank | Direct = SampleRank()
    sampling: Decoding = Decoding(num_samples=8, temperature=0.7, top_k=40)
    calibration_prompts: Count | None = None
    objective: Objective | None = SlicObjective()
    calibration_training: Training = Training(learning_rate=1e-5)
    decoding: Decoding = Decoding(num_beams=4)
    test_posts: Count | None = None
    accuracy_comparisons: Count | None = None
    agreement_posts: Count | None = 512
    judge: StoredJudge | Judge | None = None
    evaluate_untuned: bool = False
    outputs: dict[Text, Text] = dataclasses.field(default_factory=dict)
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
        require(
            self.drawing.num_samples >= self.sampling.num_samples,
            "RejectionSampling.drawn should be at least NUM_CANDIDATES, the number that it keeps.",
        )
        require(
            self.ranker or self.own_judge,
            "With no ranker, the run needs a judge, such as SampleRank.judge = @RougeJudge().",
        )

    @property
    def stages(self) -> list[str]:
        """Those of `STAGES` that this run has."""
        sampled = self.feedback if isinstance(self.feedback, SampleRank) else None
        wanted = {
            "ranker": self.ranker,
            "reward": self.objective and sampled and isinstance(sampled.judge, TrainedReward),
            "candidates": self.objective and sampled,
            "pairs": self.objective,
            "calibrate": self.objective,
        }
        return [name for name in STAGES if wanted.get(name, True)]

    @property
    def system(self) -> str:
        """The name of its final model among the results."""
        return self.objective.system if self.objective else "sft"

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of data that it reads."""
        return KINDS if self.ranker else ("posts",)

    @property
    def models(self) -> dict[Role, InitialModel]:
        """What its trainings start from."""
        models: dict[Role, InitialModel] = {"generator": self.generator}
        return models | ({"ranker": self.ranker} if self.ranker else {})

    @property
    def own_judge(self) -> StoredJudge | Judge | None:
        """The feedback's judge, if it is not one that the run trains."""
        judge = self.feedback.judge if isinstance(self.feedback, SampleRank) else None
        return None if isinstance(judge, TrainedRanker | TrainedReward) else judge

    @property
    def drawing(self) -> Decoding:
        """`sampling`, with as many samples as any selection among them needs."""
        if isinstance(self.feedback, SampleRank) and self.feedback.selection:
            return dataclasses.replace(self.sampling, num_samples=self.feedback.selection.drawn)
        return self.sampling

    @property
    def partitioners(self) -> Partitioners:
        """How the generator and the judges are laid out."""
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
