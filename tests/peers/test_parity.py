"""Against transformers and TRL: their recorded values, or fresh ones under `make test-peers`."""

import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import traverse_util

import slic_jax
from slic_jax import confidence
from slic_jax.data.batching import INPUTS, IS_CANDIDATE, PAIRS, SCORES, TARGETS
from slic_jax.losses import DpoLoss, HingeNormLoss, Ranking
from slic_jax.models.calibration import CalibrationModel, SlicObjective
from slic_jax.partitioning import Partitioner
from slic_jax.t5.hugging_face import HuggingFaceCheckpoint, is_transposed, tensor_name
from slic_jax.t5.network import T5

RECORDED = Path(os.environ.get("SLIC_PEER_RECORD", Path(__file__).with_name("recorded")))
PRETRAINED = json.loads((RECORDED / "pretrained.json").read_bytes())
PROMPTS, ANSWERS = map(list, zip(*PRETRAINED["texts"], strict=True))


@pytest.fixture(scope="module", params=PRETRAINED["models"])
def pretrained(request):
    return request.param, slic_jax.load(request.param), PRETRAINED["models"][request.param]


def test_scores_match_transformers(pretrained):
    _, model, expected = pretrained
    np.testing.assert_allclose(model.score(PROMPTS, ANSWERS), expected["scores"], atol=1e-3, rtol=0)


def test_bfloat16_scores_are_close(pretrained):
    name, _, expected = pretrained
    scores = slic_jax.load(name, "bfloat16").score(PROMPTS, ANSWERS)
    np.testing.assert_allclose(scores, expected["scores"], rtol=0.02, atol=0.1)
    assert np.abs(scores - expected["scores"]).max() > 1e-3


@pytest.mark.parametrize("index", range(len(PRETRAINED["decodings"])))
def test_greedy_and_beam_outputs_match_transformers(pretrained, index):
    _, model, expected = pretrained
    assert model.generate(PROMPTS, **PRETRAINED["decodings"][index]) == expected["decodes"][index]


@pytest.fixture(scope="module", params=["tiny_1_0", "tiny_1_1"])
def sharded(request):
    folder = RECORDED / request.param
    checkpoint = HuggingFaceCheckpoint.open(folder)
    assert len(set(checkpoint.file_of.values())) > 1
    network = T5(checkpoint.config)
    layout = Partitioner().lay_out(network.param_shapes(), network.param_axes())
    expected = safetensors.numpy.load_file(folder / "expected.safetensors")
    return network, checkpoint.read_params(layout), expected


def test_logits_match_transformers(sharded):
    network, params, expected = sharded
    chosen = expected["chosen"]
    logits = jax.jit(network.apply)({"params": params}, expected["prompts"], chosen[:, None])
    np.testing.assert_allclose(logits[:, 0][chosen > 0], expected["logits"][chosen > 0], atol=1e-4)


def test_hinge_and_its_gradient_match_trl(sharded, tiny):
    network, params, expected = sharded
    model = CalibrationModel(network, tiny.vocabulary, SlicObjective(regularizer_weight=0))
    batch = {
        INPUTS: expected["prompts"],
        TARGETS: np.stack([expected["chosen"], expected["rejected"]], axis=1),
        PAIRS: np.tile([0, 1], (4, 1, 1)),
        SCORES: np.tile([1.0, 0.0], (4, 1)),
        IS_CANDIDATE: np.ones((4, 2), int),
    }
    loss, gradient = jax.jit(jax.value_and_grad(lambda p: model.eval_fn(p, batch)[0] / 4))(params)

    assert loss == pytest.approx(float(expected["hinge"]), rel=1e-5)
    flat = traverse_util.flatten_dict(gradient, sep="/")
    assert len(flat) == sum(name.startswith("gradient/") for name in expected)
    for path, ours in flat.items():
        theirs = expected[f"gradient/{tensor_name(path)}"]
        assert np.abs(theirs).max() > 0
        theirs = theirs.T if is_transposed(path) else theirs
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max(), err_msg=path)


@pytest.mark.parametrize(("name", "kind"), [("sigmoid", DpoLoss), ("hinge", HingeNormLoss)])
def test_dpo_and_hinge_norm_match_trl(name, kind):
    theirs = PRETRAINED["dpo"]
    now, frozen = np.array(theirs["log_probs"]), np.array(theirs["frozen_log_probs"])
    ranking = Ranking(now, np.tile([0, 1], (len(now), 1, 1)), 0 * now, now < 0, frozen)
    assert min(theirs[name]) < 0.5 < max(theirs[name])
    np.testing.assert_allclose(kind(gamma=theirs["beta"])(ranking), theirs[name], atol=1e-5)


def test_calibration_metrics_match_netcal():
    theirs = json.loads((RECORDED / "netcal.json").read_bytes())
    rows = theirs["confidence"], theirs["correct"]
    for name in ("ece", "mad"):
        ours = {bins: getattr(confidence, name)(*rows, int(bins)) for bins in theirs[name]}
        assert ours == pytest.approx(theirs[name], abs=1e-9)
    assert confidence.Temperature.fit(*rows).beta == pytest.approx(theirs["temperature"], abs=1e-3)
