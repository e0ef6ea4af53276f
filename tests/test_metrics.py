import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.calibration import calibration_curve

from slic_jax.metrics import Mean, bootstrap_interval, mean_values, reliability


def test_means_leave_out_masked_rows_and_empty_metrics():
    values = np.array([1.0, 3.0, 100.0])
    metrics = {"some": Mean.of(values, values < 10), "none": Mean.of(values, values < 0)}
    assert mean_values(metrics) == {"some": 2.0}


def test_interval_is_close_to_the_t_interval():
    values = np.random.default_rng(0).normal(5, 2, 400)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert bootstrap_interval(values) == pytest.approx(tuple(expected), abs=0.02)


def test_repeating_rows_within_groups_does_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=50)
    repeated = bootstrap_interval(np.repeat(values, 9), groups=np.repeat(np.arange(50), 9))
    assert repeated == pytest.approx(bootstrap_interval(values))


def test_one_row_and_constant_rows():
    assert bootstrap_interval([3.0]) == (3.0, 3.0)
    assert bootstrap_interval([50.0] * 5) == (50.0, 50.0)


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1, max_size=50))
def test_reliability_bins_hold_every_row(rows):
    bins = reliability(*zip(*rows, strict=True))
    assert sum(one.n for one in bins) == len(rows)
    assert len(bins) <= 10


def test_reliability_is_scikit_learns_curve():
    rng = np.random.default_rng(0)
    confidence = rng.random(500)
    correct = rng.random(500) < confidence**2
    accuracy, mean = calibration_curve(correct, confidence, n_bins=10, strategy="uniform")
    ours = np.array(reliability(confidence, correct))
    np.testing.assert_allclose(ours[:, 1:], np.stack([mean, accuracy], axis=1))


def test_a_typed_confidence_is_on_its_edge():
    assert [one.n for one in reliability([0, 0.1, 0.25, 0.3, 0.65, 0.7, 1], [1] * 7)] == [
        2,
        2,
        2,
        1,
    ]
