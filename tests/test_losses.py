import dataclasses
import math

import jax
import jax.numpy as jnp
import jax.test_util
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slic_jax import losses
from slic_jax.errors import InputError

# The first prompt has two pairs, with gaps d of 2 and -0.5, and h of 1 and -2.5. The second has
# one, with d = -8 and h = -6, and its last place is no candidate.
RANKING = losses.Ranking(
    log_likelihoods=jnp.array([[-3.0, -5.0, -2.5], [-1.0, -9.0, -4.0]]),
    pairs=jnp.array([[[0, 1], [0, 2]], [[1, 0], [0, 0]]]),
    scores=jnp.array([[0.9, 0.1, 0.5], [0.2, 0.6, 7.0]]),
    mask=jnp.array([[True, True, True], [True, True, False]]),
    frozen_log_likelihoods=jnp.array([[-4.0, -5.0, -6.0], [-2.0, -4.0, 0.0]]),
)


def softplus(x):
    return math.log1p(math.exp(x))


def weighted(scores, log_likelihoods):
    return np.average(scores, weights=np.exp(log_likelihoods))


BY_HAND = [
    (losses.RankLoss(), [(0 + 1.5) / 2, 9]),
    (losses.RankLoss(margin=3), [(1 + 3.5) / 2, 11]),
    (losses.MarginLoss(beta=5), [((5 * 0.8 - 2) + (5 * 0.4 + 0.5)) / 2, 5 * 0.4 + 8]),
    # In order, the first prompt's likelihoods are -3, -2.5 and -5.
    (losses.ListRankLoss(beta=2), [(2 + 0.5) + (4 - 2) + 0, 2 + 8]),
    (
        losses.ExpectedRewardLoss(),
        [-weighted([0.9, 0.1, 0.5], [-3, -5, -2.5]), -weighted([0.2, 0.6], [-1, -9])],
    ),
    (losses.HingeNormLoss(), [(0.95 + 1.125) / 2, 1.3]),
    (losses.HingeNormLoss(gamma=2), [(0 + 6) / 2, 13]),
    (losses.DpoLoss(gamma=0.5), [(softplus(-0.5) + softplus(1.25)) / 2, softplus(3)]),
]
EACH_LOSS = pytest.mark.parametrize("loss", [loss for loss, _ in BY_HAND], ids=repr)


def as_function(loss, **changes):
    return jax.jit(lambda x: loss(dataclasses.replace(RANKING, log_likelihoods=x, **changes)))


@pytest.mark.parametrize(("loss", "expected"), BY_HAND, ids=repr)
def test_values_worked_by_hand(loss, expected):
    np.testing.assert_allclose(as_function(loss)(RANKING.log_likelihoods), expected, rtol=1e-6)


@EACH_LOSS
def test_gradient_matches_finite_differences(loss):
    jax.test_util.check_grads(
        as_function(loss), (RANKING.log_likelihoods,), order=1, modes=["rev"], eps=1e-2
    )


@EACH_LOSS
def test_a_row_of_padding_has_zero_loss_and_gradient(loss):
    padded = as_function(loss, pairs=np.zeros((2, 2, 2), int), mask=np.zeros((2, 3), bool))
    value, gradient = jax.jit(jax.value_and_grad(lambda x: padded(x).sum()))(np.zeros((2, 3)))
    assert value == 0
    np.testing.assert_array_equal(gradient, 0)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=4, max_size=4))
def test_masking_equals_deleting(pairs):
    row = RANKING.log_likelihoods[0].tolist()
    real = [max(0, 1 - row[winner] + row[loser]) for winner, loser in pairs if winner != loser]
    loss = losses.RankLoss()(dataclasses.replace(RANKING, pairs=jnp.array([pairs, pairs])))[0]
    assert loss == pytest.approx(np.mean(real or [0]))


def test_the_list_rank_loss_does_not_order_equals():
    tied = as_function(losses.ListRankLoss(), scores=np.array([[1.0, 1, 0], [3, 3, 3]]))
    # The two best share the first place, and the last is two places behind them.
    np.testing.assert_allclose(tied(RANKING.log_likelihoods), [(2 + 0.5) + (2 + 2.5), 0])


def test_a_loss_has_to_ask_for_the_frozen_model():
    with pytest.raises(InputError, match="uses_frozen_model"):
        losses.DpoLoss()(dataclasses.replace(RANKING, frozen_log_likelihoods=None))


def test_kl_divergence_worked_by_hand_and_its_gradient():
    now, then = np.log([0.5, 0.5]), np.log([0.25, 0.75]) + 3
    assert losses.kl_divergence(now, then) == pytest.approx(0.5 * math.log(2 * 2 / 3), rel=1e-5)
    jax.test_util.check_grads(jax.jit(lambda x: losses.kl_divergence(x, then)), (now,), 1, eps=1e-2)
