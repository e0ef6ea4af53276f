import jax
import jax.numpy as jnp
import jax.test_util
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slic_jax.losses import rank_loss

LOG_LIKELIHOODS = jnp.array([[-3.0, -5.0, -2.5], [-1.0, -9.0, -4.0]])
PAIRS = jnp.array([[[0, 1], [0, 2]], [[1, 0], [0, 0]]])


def test_values_worked_by_hand():
    # (max(0, 1 + 3 - 5) + max(0, 1 + 3 - 2.5)) / 2, and max(0, 1 + 9 - 1) / 1.
    np.testing.assert_allclose(rank_loss(LOG_LIKELIHOODS, PAIRS), [0.75, 9.0])
    np.testing.assert_allclose(rank_loss(LOG_LIKELIHOODS, PAIRS, margin=3.0), [2.25, 11.0])


def test_gradient_matches_finite_differences():
    jax.test_util.check_grads(lambda x: rank_loss(jnp.asarray(x), PAIRS), (LOG_LIKELIHOODS,), 1)


def test_a_prompt_with_no_pairs_has_zero_loss_and_gradient():
    loss, gradient = jax.value_and_grad(lambda x: rank_loss(x, 0 * PAIRS).sum())(LOG_LIKELIHOODS)
    assert loss == 0
    np.testing.assert_array_equal(gradient, 0)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=4, max_size=4))
def test_masking_equals_deleting(pairs):
    row = LOG_LIKELIHOODS[0].tolist()
    real = [max(0, 1 - row[winner] + row[loser]) for winner, loser in pairs if winner != loser]
    loss = rank_loss(LOG_LIKELIHOODS[:1], jnp.array([pairs]))[0]
    assert loss == pytest.approx(np.mean(real or [0]))
