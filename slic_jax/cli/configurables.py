"""Everything that a gin file can name without an import."""

import gin

from slic_jax import losses
from slic_jax.data.features import Budget
from slic_jax.data.records import best_decode, sft_target
from slic_jax.data.sources import Sources
from slic_jax.data.synthetic import Synthetic
from slic_jax.decoding.interface import Decoding
from slic_jax.evaluation.rouge import RougeJudge
from slic_jax.models import calibration
from slic_jax.models.checkpoint import InitialModel
from slic_jax.partitioning import Partitioner
from slic_jax.pipeline import feedback
from slic_jax.pipeline.recipe import Recipe
from slic_jax.ranking import pairing
from slic_jax.ranking.rejection import RejectionSampling
from slic_jax.t5.config import T5Config
from slic_jax.training.settings import Adafactor, AdamW, Lamb, Training

#: Dataclasses, bound as `@Name()`.
CONFIGURABLES = (
    Adafactor,
    AdamW,
    Lamb,
    Budget,
    Decoding,
    InitialModel,
    Partitioner,
    Recipe,
    RejectionSampling,
    RougeJudge,
    Sources,
    Synthetic,
    T5Config,
    Training,
    calibration.ContinuedSft,
    calibration.CrossEntropy,
    calibration.KlDivergence,
    calibration.SlicObjective,
    feedback.Direct,
    feedback.SampleRank,
    feedback.StoredJudge,
    feedback.TrainedRanker,
    feedback.TrainedReward,
    losses.DpoLoss,
    losses.ExpectedRewardLoss,
    losses.HingeNormLoss,
    losses.ListRankLoss,
    losses.MarginLoss,
    losses.RankLoss,
)
#: Functions, bound as `@name`.
_FUNCTIONS = (
    best_decode,
    sft_target,
    pairing.first_round,
    pairing.papers_pairing,
    pairing.tournament,
    pairing.uniform_pairs,
)

for _configurable in (*CONFIGURABLES, *_FUNCTIONS):
    # `InitialModel` sets these two, for checkpoints and architectures alike.
    gin.register(denylist=["dtype", "dropout_rate"] if _configurable is T5Config else None)(
        _configurable
    )
