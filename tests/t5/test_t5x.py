"""t5x's checkpoints: real ones that t5x wrote, and those that are exported for it."""

import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest

import slic_jax
from slic_jax.cli.main import main
from slic_jax.errors import InputError
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.export import export
from slic_jax.partitioning import Partitioner
from tests.processes import smoke, stage


@pytest.fixture
def written_by_t5x(real_data):
    return real_data / "t5x_checkpoints"


@pytest.fixture
def exported(tiny, tmp_path):
    export(tiny, tmp_path / "model", "t5x")
    return tmp_path / "model"


@pytest.mark.parametrize("name", ["legacy", "orbax"])
@pytest.mark.parametrize(("step", "mesh"), [("", {}), ("checkpoint_20", {"model": 2})])
def test_scores_are_t5xs_own(written_by_t5x, name, step, mesh):
    rows = json.loads((written_by_t5x / "expected.json").read_text())[name]
    model = slic_jax.load(written_by_t5x / name / step, partitioner=Partitioner(**mesh))
    scores = model.score([row["input"] for row in rows], [row["target"] for row in rows])
    np.testing.assert_allclose(scores, [row["log_prob"] for row in rows], atol=1e-3, rtol=0)


def test_a_run_starts_from_one(exported, tiny, tmp_path):
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={exported}", "--gin.sft/Training.steps=1", "--until=sft"
    assert main(smoke(tmp_path / "run", *flags)) == 0
    assert Checkpoint.open(stage(tmp_path / "run", "sft")).config == tiny.config


def test_the_latest_finished_step_is_taken(exported):
    for name in ("checkpoint_9", "checkpoint_10", "checkpoint_11.tmp-1"):
        shutil.copytree(exported / "checkpoint_0", exported / name)
    (exported / "checkpoint_12").mkdir()
    assert Checkpoint.open(exported).weights.folder.name == "checkpoint_10"


def test_a_missing_chunk_is_not_read_as_zeros(exported):
    (exported / "checkpoint_0/target.decoder.decoder_norm.scale/0").unlink()
    with pytest.raises(InputError, match="Cannot read decoder/decoder_norm/scale"):
        slic_jax.load(exported)


def test_a_damaged_index_is_named(exported):
    (exported / "checkpoint_0/checkpoint").write_text("model_checkpoint_path: 'model.ckpt'")
    with pytest.raises(InputError, match="as a t5x checkpoint"):
        Checkpoint.open(exported)


def test_another_vocabulary_is_not_guessed(exported, tiny, tmp_path):
    (exported / "spiece.model").rename(tmp_path / "spiece.model")
    with pytest.raises(InputError, match="768 embeddings, so its vocabulary is not"):
        Checkpoint.open(exported)
    assert Checkpoint.open(exported, vocabulary=str(tmp_path)).vocabulary == tiny.vocabulary


def test_the_activation_is_read_from_t5xs_config(exported, tiny):
    (exported / "config.gin").write_text("network.T5Config.mlp_activations = ('swish', 'linear')\n")
    assert Checkpoint.open(exported).config == dataclasses.replace(tiny.config, activation="silu")


def test_each_device_gets_only_its_part(exported, tiny):
    params = Checkpoint.open(exported).read_params(Partitioner(fsdp=2))
    assert params["token_embedder"]["embedding"].addressable_shards[0].data.shape == (768, 8)
    jax.tree.map(np.testing.assert_array_equal, params, tiny.read_params(Partitioner()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda shapes: shapes.pop("decoder/logits_dense/kernel"), "lacks the parameter decoder/l"),
        (lambda shapes: shapes.update(adapter=(2,)), "no place for: adapter"),
    ],
)
def test_every_tensor_is_accounted_for(exported, tiny, monkeypatch, change, message):
    (exported / "config.gin").write_text("network.T5Config.logits_via_embedding = False\n")
    shapes = {path: like.shape for path, like in tiny.network.flat_shapes().items()}
    change(shapes)
    monkeypatch.setattr("slic_jax.t5.t5x._index_shapes", lambda _: shapes)
    with pytest.raises(InputError, match=message):
        Checkpoint.open(exported)
