"""The ranking model and the reward model with their weights, as judges of text."""

import collections
import dataclasses
import functools
import itertools
import os
from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

import jax
import numpy as np

from slic_jax import runtime
from slic_jax.data.batching import INPUTS, REST, Example, Examples, Portion
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Comparison, Entry, Match
from slic_jax.errors import require
from slic_jax.metrics import logit, sigmoid
from slic_jax.models.checkpoint import Checkpoint, Role
from slic_jax.models.mapping import map_batch, map_batches, map_examples
from slic_jax.models.ranker import (
    PREFIX,
    RankingModel,
    RewardModel,
    SharedContextModel,
    TwoLabelModel,
)
from slic_jax.partitioning import Partitioner, on_cpu
from slic_jax.ranking.judges import PointwiseJudge, SharedContextJudge, Sitting
from slic_jax.t5.config import DType
from slic_jax.t5.network import Params
from slic_jax.t5.stacks import Prefix

# Each layer's keys and values of these posts stay on the device while their matches are played.
SITTING, _CPU_SITTING = Portion(tokens=4096), Portion(tokens=2048)
_read_posts = jax.jit(SharedContextModel.read_posts, static_argnums=0)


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
        params = model.network.rounded(checkpoint.read_params(partitioner))
        return cls(model, params, partitioner, featurizer)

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


class SharedContextRanker(SharedContextJudge, Ranker):
    """The ranker that encodes a post once for its whole tournament."""

    kind = SharedContextModel

    def in_sittings[T](self, prompts: Sequence[str], sit: Sitting[T]) -> list[T]:
        """One for each batch of posts of like length."""
        posts = Examples([{INPUTS: self.featurizer.post_of_match(text)} for text in prompts])
        partitioner, portion = self.partitioner, _CPU_SITTING if on_cpu() else SITTING

        def read_and_sit(places: list[int], batch: Example) -> list[T]:
            with partitioner.in_force():
                prefix = _read_posts(self.model, self.params, partitioner.shard_batch(batch))
            seated = [prompts[place] for place in places]
            return sit(places, functools.partial(self._play, prefix, seated))

        batches = posts.inference_batches(partitioner.batch_shards, 1, portion)
        return map_batches(read_and_sit, batches)

    @staticmethod
    def examples(featurizer: Featurizer, comparisons: Iterable[Comparison]) -> Examples:
        """What it is trained on."""
        return featurizer.ranking(comparisons, shared=True)

    def _play(self, prefix: Prefix, prompts: list[str], matches: Sequence[Match]) -> np.ndarray:
        """Each call of the network takes one match of each post, in that post's row."""
        rows_of = {
            text: [row for row, one in enumerate(prompts) if one == text] for text in prompts
        }
        turns = {text: itertools.cycle(rows) for text, rows in rows_of.items()}
        queues = collections.defaultdict(list)
        for index, match in enumerate(matches):
            queues[next(turns[match.prompt])].append(index)

        nothing = len(matches)
        rests = [*map(self.featurizer.rest_of_match, matches), np.zeros(0, np.int32)]
        examples = Examples([{REST: tokens} for tokens in rests])
        rows, log_odds = len(prefix.context.real), np.empty(len(rests))
        for indices in itertools.zip_longest(
            *(queues[at] for at in range(rows)), fillvalue=nothing
        ):
            batch = examples.collate(indices, rows, self.partitioner.batch_shards)
            log_odds[list(indices)] = map_batch(
                self.model.log_odds, self.params, batch, self.partitioner, **{PREFIX: prefix}
            )
        return sigmoid(log_odds[:nothing])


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


JUDGE_OF: dict[Role, type[Ranker] | type[Reward]] = {
    "ranker": Ranker,
    "shared_context_ranker": SharedContextRanker,
    "reward": Reward,
}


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
    runtime.configure()
    return judge_of(open_judge(model, dtype), partitioner or Partitioner())
