import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from slic_jax.errors import InputError
from slic_jax.partitioning import Partitioner
from slic_jax.t5.hub import locate
from slic_jax.t5.hugging_face import HuggingFaceCheckpoint
from slic_jax.t5.network import T5

RECORDED = Path(__file__).parent.parent / "peers" / "recorded"


@pytest.fixture
def altered(tmp_path):
    """Opens a recorded model, in one file, after a change to its tensors or its configuration."""

    def open_altered(name, change=lambda tensors, config: None):
        tensors = {}
        for shard in (RECORDED / name).glob("model-*.safetensors"):
            tensors |= safetensors.numpy.load_file(shard)
        config = json.loads((RECORDED / name / "config.json").read_text())
        change(tensors, config)
        safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
        (tmp_path / "config.json").write_text(json.dumps(config))
        return HuggingFaceCheckpoint.open(tmp_path)

    return open_altered


def as_version_4(config, *, tied):
    del config["scale_decoder_outputs"]
    config["tie_word_embeddings"] = tied


def test_tying_and_scaling_are_separate_settings(altered):
    def flags(checkpoint):
        return checkpoint.config.logits_via_embedding, checkpoint.config.scale_decoder_output

    assert flags(altered("tiny_1_0")) == (True, True)
    assert flags(altered("tiny_1_1")) == (False, False)
    assert flags(altered("tiny_1_0", lambda _, c: c.update(scale_decoder_outputs=False))) == (
        True,
        False,
    )
    assert flags(altered("tiny_1_1", lambda _, c: as_version_4(c, tied=False))) == (False, False)


def test_an_output_layer_is_never_filled_from_the_embeddings(altered):
    def change(tensors, config):
        as_version_4(config, tied=False)
        del tensors["lm_head.weight"]

    with pytest.raises(InputError, match=r"lacks the tensor lm_head\.weight"):
        altered("tiny_1_1", change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, _: t.pop("encoder.final_layer_norm.weight"), "lacks the tensor encoder.final"),
        (lambda t, _: t.update(adapter=np.ones(2)), "no place for: adapter"),
        (lambda _, c: c.update(num_layers=1), "no place for: encoder.block.1"),
        (lambda _, c: c.update(d_ff=13), r"has shape \(12, 8\), but config.json implies"),
        (lambda _, c: c.update(model_type="bart"), "'bart', not a T5"),
        (lambda _, c: c.pop("d_kv"), "lacks 'd_kv'"),
        (lambda _, c: as_version_4(c, tied=True), "no place for: lm_head.weight"),
    ],
)
def test_every_tensor_is_accounted_for(altered, change, message):
    with pytest.raises(InputError, match=message):
        altered("tiny_1_1", change)


def test_bfloat16_files_and_copies_of_the_embeddings_load(altered):
    def change(tensors, _):
        tensors.update({name: one.astype(jnp.bfloat16) for name, one in tensors.items()})
        tensors["encoder.embed_tokens.weight"] = tensors["shared.weight"].copy()

    checkpoint = altered("tiny_1_0", change)
    network = T5(checkpoint.config)
    layout = Partitioner().lay_out(network.param_shapes(), network.param_axes())
    rounded = checkpoint.read_params(layout)["token_embedder"]["embedding"]
    exact = altered("tiny_1_0").read_params(layout)["token_embedder"]["embedding"]
    assert rounded.dtype == np.float32
    np.testing.assert_array_equal(rounded, exact.astype(jnp.bfloat16).astype(np.float32))


def test_damaged_and_absent_weights_are_named(altered, tmp_path):
    altered("tiny_1_0")
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-10])
    with pytest.raises(InputError, match=r"Cannot read .*model\.safetensors"):
        HuggingFaceCheckpoint.open(tmp_path)
    weights.unlink()
    with pytest.raises(InputError, match="no safetensors weights"):
        HuggingFaceCheckpoint.open(tmp_path)


def test_a_missing_folder_is_an_unknown_model(tmp_path):
    with pytest.raises(InputError, match=r"Unknown model .* no such folder"):
        locate(str(tmp_path / "absent"))
