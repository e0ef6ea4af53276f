import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from slic_jax.data.lengths import BUCKETS, bucket_of, is_similar, relative_length
from slic_jax.evaluation.length import by_bucket, length_controlled


def wordy_system(merit, count=1500):
    """Wins before a judge that likes length, for summaries that are mostly the longer."""
    rng = np.random.default_rng(0)
    gaps = rng.normal(0.4, 0.4, count)
    return 100.0 * (rng.random(count) < expit(merit + 4 * gaps)), np.exp(gaps)


@pytest.mark.parametrize("merit", [-1, 0, 1])
def test_length_control_recovers_the_win_rate_at_equal_length(merit):
    wins, ratios = wordy_system(merit)
    low, high = length_controlled("rate", wins, ratios)["rate_ci"]
    assert low < 100 * expit(merit) < high < wins.mean()


def test_the_regression_is_scikit_learns():
    wins, ratios = wordy_system(0.5, count=200)
    theirs = LogisticRegression(alpha=0, tol=1e-9).fit(np.log(ratios)[:, None], wins)
    expected = 100 * theirs.predict_proba([[0]])[0, 1]
    assert length_controlled("rate", wins, ratios)["rate"] == pytest.approx(expected, abs=0.1)


def test_where_length_decides_every_match_the_rate_is_a_half():
    ratios = np.exp(np.linspace(-1, 1, 40))
    assert length_controlled("rate", 100 * (ratios > 1), ratios)["rate"] == pytest.approx(50)


def test_no_rate_is_extrapolated():
    assert length_controlled("rate", [100, 0] * 20, [0.9] * 4 + [1.5] * 36) == {}


def test_buckets_are_symmetric_about_equal_length():
    for words in range(1, 30):
        ratios = relative_length("a " * words, "a " * 10), relative_length("a " * 10, "a " * words)
        assert sum(BUCKETS.index(bucket_of(ratio)) for ratio in ratios) == len(BUCKETS) - 1
        assert is_similar(ratios[0]) == (8 <= words <= 12)


def test_means_by_bucket():
    found = by_bucket([10, 20, 60], [1, 1.1, 3], "abc")
    assert {name: (one["n"], one["mean"]) for name, one in found.items()} == {
        "0.8 to 1.25": (2, 15),
        "over 2": (1, 60),
    }
