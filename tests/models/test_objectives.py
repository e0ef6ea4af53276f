import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from slic_jax.data.batching import INPUTS, IS_CANDIDATE, PAIRS, SCORES, TARGETS
from slic_jax.losses import RankLoss
from slic_jax.metrics import mean_values
from slic_jax.models import generator
from slic_jax.models.calibration import FROZEN_PARAMS, CalibrationModel, KlDivergence, SlicObjective
from slic_jax.models.generator import GeneratorModel
from slic_jax.models.ranker import RankingModel, RewardModel
from slic_jax.partitioning import Partitioner

RNG = np.random.default_rng(0)


def ragged(*shape):
    lengths = RNG.integers(1, shape[-1] + 1, shape[:-1])
    return RNG.integers(3, 300, shape) * (np.arange(shape[-1]) < lengths[..., None])


BATCH = {
    INPUTS: ragged(2, 12),
    TARGETS: ragged(2, 5, 6),
    PAIRS: np.array([[[1, 2], [3, 4], [3, 1]], [[2, 1], [0, 0], [0, 0]]]),
    SCORES: np.zeros((2, 5)),
    IS_CANDIDATE: np.array([[0, 1, 1, 1, 1], [0, 1, 1, 0, 0]]),
}


@pytest.fixture(scope="module")
def params(tiny):
    return tiny.read_params(Partitioner())


def assert_same_trees(ours, theirs):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5, rtol=1e-4), ours, theirs)


def test_the_shared_encoder_gives_the_pair_by_pair_loss_and_gradient(tiny, params):
    def log_likelihood(params, prompt, candidate):
        """One sequence alone, with its own pass of the encoder, and no padding."""
        inputs = np.trim_zeros(BATCH[INPUTS][prompt])
        target = np.trim_zeros(BATCH[TARGETS][prompt, candidate])
        logits = tiny.network.apply({"params": params}, inputs[None], target[None, None])[0, 0]
        return jax.nn.log_softmax(logits)[np.arange(len(target)), target].sum()

    def naive(params):
        total = 0
        for prompt, padded in enumerate(BATCH[PAIRS]):
            hinges = [
                jnp.maximum(
                    0,
                    2 - log_likelihood(params, prompt, won) + log_likelihood(params, prompt, lost),
                )
                for won, lost in padded
                if won != lost
            ]
            total += sum(hinges) / len(hinges) - 0.3 * log_likelihood(params, prompt, 0)
        return total

    objective = SlicObjective(loss=RankLoss(margin=2), regularizer_weight=0.3)
    model = CalibrationModel(tiny.network, tiny.vocabulary, objective)
    shared = jax.jit(jax.value_and_grad(model.eval_fn, has_aux=True))
    (loss, metrics), gradient = shared(params, BATCH)

    assert mean_values(metrics)["calibration_loss"] > 0
    assert_same_trees((loss, gradient), jax.jit(jax.value_and_grad(naive))(params))


def test_calibration_logs_what_would_show_a_collapse(tiny, params):
    model = CalibrationModel(tiny.network, tiny.vocabulary, SlicObjective())
    metrics = mean_values(jax.jit(model.eval_fn)(params, BATCH)[1])
    scores = np.asarray(jax.jit(model.score_batch)(params, BATCH))
    winners, losers = ([0, 0, 0, 1], [1, 3, 3, 2]), ([0, 0, 0, 1], [2, 4, 1, 1])

    assert metrics["chosen_log_prob"] == pytest.approx(scores[winners].mean())
    assert metrics["rejected_log_prob"] == pytest.approx(scores[losers].mean())
    assert metrics["pair_accuracy"] == (scores[winners] > scores[losers]).mean()
    assert metrics["regularizer"] == pytest.approx(-scores[:, 0].mean())
    assert metrics["chosen_tokens"] == np.count_nonzero(BATCH[TARGETS][winners]) / 4


def test_the_kl_regulariser_is_scipys_along_y_ref(tiny, params, monkeypatch):
    monkeypatch.setattr(generator, "MAX_LOGITS", 2 * 4 * 768)
    frozen = jax.tree.map(lambda array: 0.9 * array, params)
    objective = SlicObjective(regularizer=KlDivergence())
    model = CalibrationModel(tiny.network, tiny.vocabulary, objective)
    step = jax.jit(lambda then: model.eval_fn(params, BATCH | {FROZEN_PARAMS: then})[1])

    y_ref, apply = BATCH[TARGETS][:, :1], jax.jit(tiny.network.apply)
    now, then = (
        jax.nn.softmax(apply({"params": one}, BATCH[INPUTS], y_ref)) for one in (params, frozen)
    )
    expected = scipy.stats.entropy(now, then, axis=-1)[y_ref > 0].sum() / 2
    assert expected > 0.01
    assert mean_values(step(frozen))["regularizer"] == pytest.approx(expected, rel=1e-3)
    assert mean_values(step(params))["regularizer"] == pytest.approx(0, abs=1e-6)


def test_logits_in_pieces_give_the_same_gradient_in_less_memory(tiny, params, monkeypatch):
    model = GeneratorModel(tiny.network, tiny.vocabulary)
    batch = {INPUTS: ragged(2, 12), TARGETS: ragged(2, 25, 8)}

    def run():
        step = jax.jit(jax.value_and_grad(lambda p: model.eval_fn(p, batch)[0] / 100))
        compiled = step.lower(params).compile()
        return compiled(params), compiled.memory_analysis().temp_size_in_bytes

    whole, whole_bytes = run()
    monkeypatch.setattr(generator, "MAX_LOGITS", 14 * 768)
    pieces, piece_bytes = run()
    assert_same_trees(pieces, whole)
    assert piece_bytes < whole_bytes - 2 * 25 * 8 * 768 * 4 / 2


def test_pieces_of_bfloat16_logits_share_one_gradient_of_the_output_layer(tiny, monkeypatch):
    monkeypatch.setattr(generator, "MAX_LOGITS", 2 * 100 * 768)
    network = tiny.computed_in("bfloat16").network
    model = GeneratorModel(network, tiny.vocabulary)
    batch = {INPUTS: ragged(2, 12), TARGETS: ragged(2, 25, 8)}
    step = jax.jit(jax.grad(lambda params: model.eval_fn(params, batch)[0]))
    assert "100x16x768x" not in step.lower(network.param_shapes()).as_text()
    assert "200x768xf32" in step.lower(network.param_shapes()).as_text()


@pytest.mark.parametrize(("kind", "labels"), [(RankingModel, "A B"), (RewardModel, "Good Bad")])
def test_a_judge_reads_two_logits_of_one_step(tiny, params, kind, labels):
    label_a, label_b = tiny.vocabulary.encode(labels)
    batch = {INPUTS: BATCH[INPUTS], TARGETS: np.array([[label_a, 1], [label_b, 1]])}
    logits = jax.jit(tiny.network.apply)({"params": params}, batch[INPUTS], batch[TARGETS][:, None])
    expected = jax.nn.log_softmax(logits[:, 0, 0, [label_a, label_b]]).diagonal()
    model = kind(tiny.network, tiny.vocabulary)
    np.testing.assert_allclose(jax.jit(model.score_batch)(params, batch), expected, atol=1e-5)


@pytest.mark.parametrize("kind", [GeneratorModel, RankingModel, CalibrationModel])
def test_a_batch_of_padding_has_zero_loss_and_gradient(tiny, params, kind):
    extra = [SlicObjective()] if kind is CalibrationModel else []
    model = kind(tiny.network, tiny.vocabulary, *extra)
    empty = {name: np.zeros_like(array) for name, array in BATCH.items()}
    if kind is RankingModel:
        empty[TARGETS] = empty[TARGETS][:, 0]
    (loss, metrics), gradient = jax.jit(jax.value_and_grad(model.eval_fn, has_aux=True))(
        params, empty
    )
    assert loss == metrics["loss"].weight == 0
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(gradient))
