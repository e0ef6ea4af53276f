"""The ranking model and the reward model with their weights, as judges of text."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

import numpy as np

from slic_jax.data.batching import INPUTS, Examples
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Comparison, Entry, Match
from slic_jax.errors import require
from slic_jax.metrics import logit, sigmoid
from slic_jax.models.checkpoint import Checkpoint, Role
from slic_jax.models.inference import map_examples
from slic_jax.models.ranker import RankingModel, RewardModel, TwoLabelModel
from slic_jax.partitioning import Partitioner
from slic_jax.ranking.judges import PointwiseJudge
from slic_jax.t5.config import DType
from slic_jax.t5.network import Params


@dataclasses.dataclass(frozen=True)
class _Trained:
    kind: ClassVar[type[TwoLabelModel]]

    model: TwoLabelModel
    params: Params = dataclasses.field(repr=False)
    partitioner: Partitioner
    featurizer: Featurizer

    @classmethod
    def of(cls, checkpoint: Checkpoint, partitioner: Partitioner) -> Self:
        """Reads the checkpoint's weights."""
        model = cls.kind(checkpoint.network_on(partitioner), checkpoint.vocabulary)
        featurizer = Featurizer(checkpoint.vocabulary, checkpoint.budget or Budget())
        return cls(model, checkpoint.read_params(partitioner), partitioner, featurizer)

    def _chances_of_first_label(self, inputs: Iterable[np.ndarray]) -> np.ndarray:
        examples = Examples([{INPUTS: tokens} for tokens in inputs])
        return sigmoid(map_examples(self.model.log_odds, self.params, examples, self.partitioner))


class Ranker(_Trained):
    """The ranking model as a judge."""

    kind = RankingModel

    def __call__(self, matches: Sequence[Match]) -> np.ndarray:
        """The probability that each match's first summary is the better one."""
        return self._chances_of_first_label(map(self.featurizer.match, matches))

    @staticmethod
    def examples(featurizer: Featurizer, comparisons: Iterable[Comparison]) -> Examples:
        """What it is trained on."""
        return featurizer.ranking(comparisons)


class Reward(_Trained, PointwiseJudge):
    """The reward model as a judge."""

    kind = RewardModel

    def score(self, entries: Sequence[Entry]) -> np.ndarray:
        """P(Good) of each summary, normalised over the two labels."""
        return self._chances_of_first_label(map(self.featurizer.entry, entries))

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Those of `Good`."""
        return logit(scores)

    @staticmethod
    def examples(featurizer: Featurizer, comparisons: Iterable[Comparison]) -> Examples:
        """What it is trained on."""
        return featurizer.reward(comparisons)


JUDGE_OF: dict[Role, type[Ranker] | type[Reward]] = {"ranker": Ranker, "reward": Reward}


def judge_of(checkpoint: Checkpoint, partitioner: Partitioner) -> Ranker | Reward:
    """A model that was trained elsewhere, and so has no role, is taken for a ranker."""
    return JUDGE_OF[checkpoint.role or "ranker"].of(checkpoint, partitioner)


def open_judge(model: str | os.PathLike[str], dtype: DType = "float32") -> Checkpoint:
    """Finds a run's ranker, or a judge's own folder."""
    checkpoint = Checkpoint.open(model, "ranker").computed_in(dtype)
    require(checkpoint.role != "generator", f"{model} is a generator, not a ranker.")
    return checkpoint


def load_ranker(
    model: str | os.PathLike[str],
    dtype: DType = "float32",
    *,
    partitioner: Partitioner | None = None,
) -> Ranker | Reward:
    """Loads a run's ranker, a judge's stage, or another model trained on the ranker's template."""
    return judge_of(open_judge(model, dtype), partitioner or Partitioner())
