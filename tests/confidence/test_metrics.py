import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import calibration, isotonic
from sklearn import metrics as theirs

from slic_jax import confidence
from slic_jax.confidence import metrics
from slic_jax.confidence.recalibration import MARGIN
from slic_jax.errors import InputError
from slic_jax.metrics import logit, sigmoid

METRICS = confidence.ece, confidence.mad, confidence.brier, confidence.selective_auc
chances = st.sampled_from([0, 0.1, 0.3, 0.7, 0.95, 1]) | st.floats(0, 1)
tables = st.lists(st.tuples(chances, st.booleans()), min_size=1, max_size=60).map(
    lambda rows: tuple(map(np.array, zip(*rows, strict=True)))
)


def simulated(rows, sharpness=1.0, seed=0):
    """A predictor whose log-odds are `sharpness` times the true ones."""
    rng = np.random.default_rng(seed)
    truth = rng.random(rows)
    return sigmoid(sharpness * logit(truth)), rng.random(rows) < truth


@pytest.mark.parametrize("decimals", [1, 2, 15])
@pytest.mark.parametrize("rows", [37, 201, 40_000])
def test_they_are_scikit_learns(rows, decimals):
    stated, right = simulated(rows, 2)
    stated = stated.round(decimals)
    assert confidence.brier(stated, right) == pytest.approx(theirs.brier_score_loss(right, stated))
    assert confidence.auroc(stated, right) == pytest.approx(theirs.roc_auc_score(right, stated))
    assert confidence.auroc(stated, right) == pytest.approx(
        theirs.auc(*confidence.roc_curve(stated, right)[:2])
    )
    for bins in (7, 20):
        means = calibration.calibration_curve(right, stated, n_bins=bins, strategy="quantile")
        assert confidence.mad(stated, right, bins) == pytest.approx(
            np.abs(np.subtract(*means)).mean()
        )
    (_, false), (_, true) = theirs.confusion_matrix(right, stated >= 0.7, normalize="true")
    assert confidence.true_positive_rate(stated, right, 0.7) == pytest.approx(true)
    assert confidence.false_positive_rate(stated, right, 0.7) == pytest.approx(false)


@given(tables, st.randoms())
def test_order_never_matters_and_each_is_a_fraction(table, random):
    stated, right = table
    order = random.sample(range(len(stated)), len(stated))
    for metric in METRICS:
        assert 0 <= metric(stated, right) <= 1 + 1e-12
        assert metric(stated[order], right[order]) == pytest.approx(
            metric(stated, right), abs=1e-12
        )


@given(tables)
def test_ece_is_between_the_mean_gap_and_the_root_of_brier(table):
    stated, right = table
    assert confidence.ece(*table, bins=1) == pytest.approx(
        abs(stated.mean() - right.mean()), abs=1e-12
    )
    assert (
        confidence.ece(*table, 1) - 1e-12
        <= confidence.ece(*table)
        <= confidence.brier(*table) ** 0.5 + 1e-12
    )
    assert metrics.tally(*table).ece() == pytest.approx(confidence.ece(*table), abs=1e-12)


@given(tables)
def test_selective_auc_is_its_definition(table):
    stated, right = table
    shared = [right[stated == value].mean() for value in sorted(stated, reverse=True)]
    expected = np.mean(np.cumsum(shared) / np.arange(1, len(shared) + 1))
    assert confidence.selective_auc(*table) == pytest.approx(expected, abs=1e-12)


@given(tables)
def test_a_resample_is_measured_as_its_rows_would_be(table):
    drawn = metrics.tally(*table).resampled(3, np.random.default_rng(0))
    for at, (rows, hits) in enumerate(zip(drawn.rows, drawn.right, strict=True)):
        right = np.concatenate([np.arange(n) < k for n, k in zip(rows, hits, strict=True)])
        for metric in METRICS:
            expected = metric(np.repeat(drawn.confidence, rows), right)
            assert getattr(drawn, metric.__name__)()[at] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("edge", [0.1, 0.3, 0.6, 0.7, 0.1 + 0.2, 1.0])
def test_an_edge_belongs_to_the_bin_below(edge, dtype):
    together = confidence.ece(np.array([edge - 0.05, edge], dtype), [1, 0])
    assert together == pytest.approx(abs(0.5 - (edge - 0.025)), abs=1e-6)


def test_the_known_values_of_a_calibrated_and_an_overconfident_predictor():
    stated, right = simulated(400_000)
    known = {
        "ece": 0,
        "mad": 0,
        "brier": 1 / 6,
        "auroc": 5 / 6,
        "selective_auc": 3 / 4,
        "tpr": 3 / 4,
    }
    found = confidence.intervals(stated, right)
    assert {name: found[name][0] for name in known} == pytest.approx(known, abs=0.004)
    # It says (1 + p) / 2, which is too high by 1 / 4 on average.
    over = (1 + stated) / 2, right
    assert [metric(*over) for metric in METRICS] == pytest.approx(
        [1 / 4, 1 / 4, 1 / 4, 3 / 4], abs=0.004
    )


@pytest.mark.parametrize("rows", [300, 3000])
def test_intervals_are_those_of_resampled_rows(rows):
    table = simulated(rows, 3)
    found = confidence.intervals(*table)
    for metric in (*METRICS, confidence.auroc):
        options = {"paired": True, "vectorized": False, "method": "percentile", "n_resamples": 400}
        low, high = stats.bootstrap(table, metric, rng=0, **options).confidence_interval
        if metric in (confidence.ece, confidence.mad):
            low = min(low, 2 * metric(*table) - high)
        assert found[metric.__name__] == pytest.approx(
            (metric(*table), low, high), abs=(high - low) / 7
        )


def test_auroc_of_one_class_is_nan_with_the_reason():
    with pytest.warns(RuntimeWarning, match="both right and wrong"):
        assert math.isnan(confidence.auroc([0.2, 0.9], [1, 1]))
    results = confidence.assess([0.2, 0.9], [1, 1]).results
    assert (results["auroc"], results["brier"]) == (None, pytest.approx(0.325))
    assert "AUROC is undefined: it needs both right and wrong answers." in results["notes"]


@pytest.mark.parametrize(
    ("stated", "right", "words"),
    [
        ([0.5, 85], [1, 0], r"confidence\[1\] is 85"),
        ([math.nan, 0.5], [1, 0], r"confidence\[0\] is nan"),
        ([0.5, None], [1, 0], r"confidence\[1\] is nan"),
        ([0.5, 0.5], [1, -1], r"correct\[1\] is -1"),
        ([0.5, 0.5], [math.nan, 1], r"correct\[0\] is nan"),
        ([0.5], ["no"], "should hold numbers"),
        ([0.5], [1, 0], "one length"),
        ([], [], "no rows"),
    ],
)
def test_bad_columns_are_refused(stated, right, words):
    for metric in METRICS:
        with pytest.raises(InputError, match=words):
            metric(stated, right)


def test_recalibrations_are_the_peers():
    stated, right = simulated(2000, 2.5)
    stated, grid = stated.round(2), np.linspace(0, 1, 21)
    log_odds = logit(stated, MARGIN)
    best = optimize.minimize_scalar(
        lambda beta: theirs.log_loss(right, sigmoid(beta * log_odds)), (0.1, 1)
    )
    assert confidence.Temperature.fit(stated, right).beta == pytest.approx(best.x, rel=1e-4)
    platt = confidence.Platt.fit(stated, right)
    expected = calibration._sigmoid_calibration(log_odds, right)
    assert (-platt.slope, -platt.bias) == pytest.approx(expected, abs=1e-4)
    line = isotonic.IsotonicRegression(out_of_bounds="clip").fit(stated, right)
    assert confidence.Isotonic.fit(stated, right)(grid) == pytest.approx(line.predict(grid))


def test_recalibration_undoes_overconfidence_on_held_out_rows():
    results = confidence.assess(*simulated(100_000, 2)).results
    assert results["ece"] > 0.08
    assert all(one["ece"] < 0.01 for one in results["recalibrated"].values())
    assert results["recalibrated"]["temperature"]["parameters"]["beta"] == pytest.approx(
        0.5, abs=0.02
    )
    # The truth is uniform, so the most confident fifth is right 90% of the time.
    expected = {"threshold": 16 / 17, "coverage": 0.2, "accuracy": 0.9}
    assert results["selective"] == pytest.approx(expected, abs=0.012)


def test_no_row_is_scored_by_a_fit_that_saw_it():
    stated, right = simulated(50)
    seen = confidence.cross_validated(lambda fitted, _: lambda x: np.isin(x, fitted), stated, right)
    assert not seen.any()


@given(tables.filter(lambda table: len(table[0]) >= 2))
def test_any_rows_can_be_recalibrated(table):
    for kind in (confidence.Temperature, confidence.Platt, confidence.Isotonic):
        values = kind.fit(*table)([0, 0.5, 1])
        assert ((values >= 0) & (values <= 1)).all()
    least = confidence.threshold_for(*table, 0.7)
    assert math.isinf(least) or table[1][table[0] >= least].mean() >= 0.7


def test_the_whole_assessment_is_the_same_in_any_order():
    stated, right = simulated(200, 2)
    stated, order = stated.round(1), np.random.default_rng(0).permutation(200)
    one, other = (confidence.assess(stated[at], right[at]).tables for at in (order, order[::-1]))
    assert [table.markdown() for table in one.values()] == [
        table.markdown() for table in other.values()
    ]


def test_neither_jax_nor_tensorflow_is_loaded(tmp_path):
    (tmp_path / "a.csv").write_text("confidence,correct\n0.9,1\n0.2,0\n")
    program = (
        "import sys; from slic_jax import confidence; from slic_jax.cli.main import main;"
        "confidence.ece([0.5], [1]); confidence.Elicitation, confidence.Markers, confidence.Source;"
        "assert main(['calibration', 'a.csv']) == 0;"
        "assert not {'jax', 'tensorflow'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True)
