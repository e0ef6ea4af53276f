"""Where the pairs come from, and who judges them."""

import dataclasses

from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.judges import judge_of, open_judge
from slic_jax.partitioning import Partitioner
from slic_jax.ranking.judges import Judge
from slic_jax.ranking.pairing import Pairing, papers_pairing
from slic_jax.ranking.rejection import RejectionSampling
from slic_jax.runs.directory import Folder
from slic_jax.settings import Settings, Text
from slic_jax.t5.config import DType


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainedRanker(Settings):
    """The pairwise ranking model that the run trains."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainedReward(Settings):
    """A pointwise reward model, which the run then trains just as it does the ranker."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoredJudge(Settings):
    """Another run's ranker, or the folder of a ranker or reward model."""

    checkpoint: Text
    dtype: DType = "float32"

    def open(self) -> Checkpoint:
        """Finds it."""
        return open_judge(self.checkpoint, self.dtype)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SampleRank(Settings):
    """Pairs of the SFT model's own samples, as a judge orders them.

    Attributes:
        judge: One that the run does not train also picks the checkpoint, in the ranker's place.
        pairing: `tournament`, `first_round`, `uniform_pairs`, or the paper's one for the judge.
        selection: Draws more samples than there are to be candidates, and keeps some.
    """

    judge: TrainedRanker | TrainedReward | StoredJudge | Judge = TrainedRanker()
    pairing: Pairing = papers_pairing
    selection: RejectionSampling | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Direct(Settings):
    """The human comparisons themselves, with no sampling."""


#: A judge as a stage takes it: a function, a model from elsewhere, or the stage that trained one.
JudgeSource = Judge | Checkpoint | Folder


def open_model(source: Checkpoint | Folder) -> Checkpoint:
    """The checkpoint itself, or the one that a stage kept."""
    return Checkpoint.open(source.path) if isinstance(source, Folder) else source


def load_judge(source: JudgeSource, partitioner: Partitioner) -> Judge:
    """The judge, with any weights read."""
    if isinstance(source, Checkpoint | Folder):
        return judge_of(open_model(source), partitioner)
    return source
