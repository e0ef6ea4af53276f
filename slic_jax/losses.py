"""Calibration losses: pure functions of sequence log-likelihoods, with one value per prompt.

Throughout, l(y) = log P(y | x) is summed over tokens, and a pair's gap is d = l(y+) - l(y-).
The sources are SLiC (Zhao et al. 2022, arXiv 2210.00045), SLiC-HF (Zhao et al. 2023,
arXiv 2305.10425) and RSO (Liu et al. 2023, arXiv 2309.06657).
"""

import dataclasses
import inspect
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from slic_jax.errors import InputError
from slic_jax.settings import NonNegative, Positive, Settings

PerCandidate = Float[Array, "prompt candidate"]
PerPair = Float[Array, "prompt pair"]
PerPrompt = Float[Array, " prompt"]


@dataclasses.dataclass(frozen=True)
class Ranking:
    """What a loss sees: the model's likelihoods of some candidates, and the judge's view of them.

    Attributes:
        pairs: The indices of each pair's (winner, loser). One that names a candidate twice is
            padding.
        scores: The judge's score of each candidate, higher for a better one.
        mask: Which places hold candidates. The others hold padding, or y_ref alone.
        frozen_log_likelihoods: Those of the SFT model, for a loss that has `uses_frozen_model`.
    """

    log_likelihoods: PerCandidate
    pairs: Int[Array, "prompt pair 2"]
    scores: PerCandidate
    mask: Bool[Array, "prompt candidate"]
    frozen_log_likelihoods: PerCandidate | None = None

    @property
    def pair_mask(self) -> Bool[Array, "prompt pair"]:
        """Which pairs are real."""
        return self.pairs[..., 0] != self.pairs[..., 1]

    @property
    def log_ratios(self) -> PerCandidate:
        """How much likelier each candidate is now than under the frozen model."""
        if self.frozen_log_likelihoods is None:
            raise InputError("A loss that reads log_ratios needs `uses_frozen_model = True`.")
        return self.log_likelihoods - self.frozen_log_likelihoods

    def of_pairs(self, values: PerCandidate) -> tuple[PerPair, PerPair]:
        """The values of each pair's winner, and those of its loser."""
        winners = jnp.take_along_axis(values, self.pairs[..., 0], axis=1)
        losers = jnp.take_along_axis(values, self.pairs[..., 1], axis=1)
        return winners, losers

    def gaps(self, values: PerCandidate) -> PerPair:
        """The value of each pair's winner, less that of its loser."""
        return jnp.subtract(*self.of_pairs(values))

    def mean_over_pairs(self, values: PerPair) -> PerPrompt:
        """Each prompt's mean over its real pairs, and 0 where it has none."""
        mask = self.pair_mask
        return jnp.sum(values, axis=1, where=mask) / jnp.maximum(mask.sum(axis=1), 1)


CalibrationLoss = Callable[[Ranking], PerPrompt]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RankLoss(Settings):
    """SLiC-HF's loss: max(0, margin - d), averaged over a prompt's pairs."""

    margin: NonNegative = 1.0

    def __call__(self, ranking: Ranking) -> PerPrompt:
        gaps = ranking.gaps(ranking.log_likelihoods)
        return ranking.mean_over_pairs(jax.nn.relu(self.margin - gaps))


@dataclasses.dataclass(frozen=True, kw_only=True)
class MarginLoss(Settings):
    """SLiC's margin loss: max(0, beta * (s+ - s-) - d), averaged over a prompt's pairs."""

    beta: NonNegative = 1.0

    def __call__(self, ranking: Ranking) -> PerPrompt:
        margins = self.beta * ranking.gaps(ranking.scores)
        return ranking.mean_over_pairs(jax.nn.relu(margins - ranking.gaps(ranking.log_likelihoods)))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListRankLoss(Settings):
    """SLiC's list-rank loss: the sum over places i < j of max(0, beta * (j - i) - l_i + l_j).

    Candidates are placed by their scores, best first. Equal ones share the first of their places,
    and are not compared with each other.
    """

    beta: NonNegative = 1.0

    def __call__(self, ranking: Ranking) -> PerPrompt:
        scores, mask, likelihoods = ranking.scores, ranking.mask, ranking.log_likelihoods
        beats = (scores[:, :, None] > scores[:, None, :]) & mask[:, :, None] & mask[:, None, :]
        places = beats.sum(axis=1)
        margins = self.beta * (places[:, None, :] - places[:, :, None])
        gaps = likelihoods[:, :, None] - likelihoods[:, None, :]
        return jnp.sum(jax.nn.relu(margins - gaps), axis=(1, 2), where=beats)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExpectedRewardLoss(Settings):
    """SLiC's expected reward, negated: -sum_i s_i * softmax(l)_i over a prompt's candidates."""

    def __call__(self, ranking: Ranking) -> PerPrompt:
        # With -inf in its place, a row of padding would make the gradient NaN.
        lowest = jnp.finfo(ranking.log_likelihoods.dtype).min
        shares = jax.nn.softmax(jnp.where(ranking.mask, ranking.log_likelihoods, lowest))
        return -jnp.sum(ranking.scores * shares, axis=1, where=ranking.mask)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HingeNormLoss(Settings):
    """RSO's hinge-norm: max(0, 1 - gamma * h), where h is d less the frozen model's d."""

    uses_frozen_model: ClassVar[bool] = True
    gamma: Positive = 0.05

    def __call__(self, ranking: Ranking) -> PerPrompt:
        gaps = self.gamma * ranking.gaps(ranking.log_ratios)
        return ranking.mean_over_pairs(jax.nn.relu(1 - gaps))


@dataclasses.dataclass(frozen=True, kw_only=True)
class DpoLoss(Settings):
    """DPO, which RSO calls sigmoid-norm: -log sigmoid(gamma * h). DPO's name for gamma is beta."""

    uses_frozen_model: ClassVar[bool] = True
    gamma: Positive = 0.05

    def __call__(self, ranking: Ranking) -> PerPrompt:
        gaps = self.gamma * ranking.gaps(ranking.log_ratios)
        return ranking.mean_over_pairs(-jax.nn.log_sigmoid(gaps))


def uses_frozen_model(part: Callable[..., Array]) -> bool:
    """Whether a loss or regulariser says that it needs the SFT model."""
    return bool(getattr(inspect.unwrap(part), "uses_frozen_model", False))


def kl_divergence(
    logits: Float[Array, "*token vocab"], frozen_logits: Float[Array, "*token vocab"]
) -> Float[Array, " *token"]:
    """KL(P || P_frozen) of each next-token distribution, summed over the vocabulary."""
    log_probs = jax.nn.log_softmax(logits)
    return jnp.sum(jnp.exp(log_probs) * (log_probs - jax.nn.log_softmax(frozen_logits)), axis=-1)
