import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from slic_jax.decoding import selection

top_k = jax.jit(selection.top_k, static_argnums=1)


@given(
    seed=st.integers(0, 1000),
    levels=st.sampled_from([2, 30, 10**6]),
    forbidden=st.sampled_from([0, 0.5, 0.999]),
    k=st.sampled_from([1, 8, 40]),
)
def test_the_top_k_are_those_of_a_stable_sort(seed, levels, forbidden, k):
    rng = np.random.default_rng(seed)
    logits = rng.integers(levels, size=1001).astype(np.float32)
    logits[rng.random(1001) < forbidden] = -np.inf
    values, ids = top_k(logits, k)
    wanted = np.argsort(-logits, kind="stable")[:k]
    np.testing.assert_array_equal(values, logits[wanted])
    np.testing.assert_array_equal(ids, wanted)


def test_draws_fit_the_softmax_and_skip_what_is_forbidden():
    logits = 80 + np.random.default_rng(0).normal(size=150)
    logits[20:70] = -np.inf  # With a whole block.
    keys = jax.random.split(jax.random.key(0), 30000)
    draws = jax.jit(jax.vmap(selection.categorical, (0, None)))(keys, logits)
    counts, expected = np.bincount(draws, minlength=150), 30000 * special.softmax(logits)
    assert counts[expected == 0].sum() == 0
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 0.01
