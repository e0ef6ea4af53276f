"""Calibration losses: pure functions of sequence log-likelihoods, with one value per prompt."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

LogLikelihoods = Float[Array, "prompt candidate"]
#: The indices of each pair's (winner, loser). A pair that names one candidate twice is padding.
Pairs = Int[Array, "prompt pair 2"]
CalibrationLoss = Callable[[LogLikelihoods, Pairs], Float[Array, " prompt"]]


def pair_mask(pairs: Pairs) -> Bool[Array, "prompt pair"]:
    """Which pairs are real."""
    return pairs[..., 0] != pairs[..., 1]


def gather_pairs(
    values: Float[Array, "prompt candidate"], pairs: Pairs
) -> tuple[Float[Array, "prompt pair"], Float[Array, "prompt pair"]]:
    """The values of each pair's winner, and those of its loser."""
    winners = jnp.take_along_axis(values, pairs[..., 0], axis=1)
    losers = jnp.take_along_axis(values, pairs[..., 1], axis=1)
    return winners, losers


def mean_over_pairs(values: Float[Array, "prompt pair"], pairs: Pairs) -> Float[Array, " prompt"]:
    """Each prompt's mean over its real pairs, and 0 where it has none."""
    mask = pair_mask(pairs)
    return jnp.sum(values, axis=1, where=mask) / jnp.maximum(mask.sum(axis=1), 1)


def rank_loss(
    log_likelihoods: LogLikelihoods, pairs: Pairs, *, margin: float = 1.0
) -> Float[Array, " prompt"]:
    """The rank calibration loss of SLiC-HF (Zhao et al. 2023, arXiv 2305.10425).

        max(0, margin - l(y+) + l(y-)), averaged over each prompt's pairs,

    where l(y) = log P(y | x) is summed over tokens, with no length normalisation and no frozen
    reference model.
    """
    winners, losers = gather_pairs(log_likelihoods, pairs)
    return mean_over_pairs(jax.nn.relu(margin - winners + losers), pairs)
