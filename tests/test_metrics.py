import numpy as np
import pytest
from scipy import stats

from slic_jax.metrics import Mean, bootstrap_interval, mean_values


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
