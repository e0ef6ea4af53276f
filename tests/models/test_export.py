import dataclasses
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import slic_jax
from slic_jax.cli.main import main
from slic_jax.data.records import Match
from slic_jax.data.vocabulary import Vocabulary
from slic_jax.errors import InputError
from slic_jax.models import export as export_module
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.export import export
from slic_jax.partitioning import Partitioner
from slic_jax.t5.hugging_face import HuggingFaceCheckpoint

RECORDED = Path(__file__).parent.parent / "peers" / "recorded"
TEXTS = ["Tom has a dog.", "Anna plays golf."], ["A dog.", "Anna likes tea."]


@pytest.mark.parametrize("kind", ["huggingface", "t5x"])
def test_a_runs_models_come_back_the_same(finished, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(export_module, "GROUP_BYTES", 30_000)
    run, generator, ranker = finished[0], tmp_path / "generator", tmp_path / "ranker"
    command = ["export", f"--model={run}", f"--format={kind}"]
    assert main([*command, f"--output={generator}"]) == 0
    assert main([*command, f"--output={ranker}", "--ranker"]) == 0

    sharded = slic_jax.load(generator, partitioner=Partitioner(model=2))
    np.testing.assert_allclose(sharded.score(*TEXTS), slic_jax.load(run).score(*TEXTS), rtol=1e-5)
    matches = [Match("Tom has a dog.", "A dog.", "A cat.")]
    assert slic_jax.load_ranker(ranker)(matches) == slic_jax.load_ranker(run)(matches)


@pytest.mark.parametrize("name", ["tiny_1_0", "tiny_1_1"])
def test_the_tensors_are_those_that_transformers_wrote(name, tmp_path, monkeypatch):
    def tensors(folder):
        shards = map(safetensors.numpy.load_file, folder.glob("model*.safetensors"))
        return {name: tensor.tolist() for shard in shards for name, tensor in shard.items()}

    monkeypatch.setattr(export_module, "GROUP_BYTES", 4000)
    monkeypatch.setattr(Vocabulary, "size", 48)
    weights = HuggingFaceCheckpoint.open(RECORDED / name)
    export(Checkpoint(weights.config, Vocabulary(b""), weights), tmp_path, "huggingface")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert tensors(tmp_path) == tensors(RECORDED / name)
    assert HuggingFaceCheckpoint.open(tmp_path).config == weights.config


@pytest.mark.parametrize("kind", ["huggingface", "t5x"])
def test_an_architecture_that_would_be_misread_is_refused(tiny, tmp_path, kind):
    config = dataclasses.replace(tiny.config, scale_decoder_output=True)
    with pytest.raises(InputError, match="cannot say that scale_decoder_output is True"):
        export(dataclasses.replace(tiny, config=config), tmp_path, kind)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(tiny, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for output in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(InputError, match="is in the way"):
            export(tiny, output, "t5x")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_what_a_killed_export_left_is_replaced_but_nothing_else(tiny, tmp_path):
    for name in (".unfinished_export", "model-00009.safetensors", "notes.txt"):
        (tmp_path / name).write_text("half")
    with pytest.raises(InputError, match="is in the way"):
        export(tiny, tmp_path, "huggingface")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.skipif("SLIC_PEER_PYTHON" not in os.environ, reason="run by `make test-peers`")
@pytest.mark.parametrize("initial", ["google-t5/t5-small", "google/flan-t5-small"])
def test_transformers_gives_a_calibrated_models_scores(initial, tmp_path):
    run, folder = tmp_path / "run", tmp_path / "exported"
    flags = [f"--gin.INITIAL_CHECKPOINT_PATH={initial}", "--gin.RANKER_CHECKPOINT_PATH=None"]
    flags += [f"--gin.{stage}/Training.steps=1" for stage in ("sft", "calibrate")]
    # At the tiny model's rate, one step leaves a pretrained model repeating one word.
    flags += ["--gin.sft/Training.learning_rate=1e-3"]
    flags += ["--gin.Partitioner.model=2", "--until=calibrate", f"--gin.MODEL_DIR={run}"]
    assert main(["run", "--gin_file=smoke.gin", *flags]) == 0
    assert main(["export", f"--model={run}", f"--output={folder}"]) == 0

    script = RECORDED.with_name("score_folder.py")
    command = [os.environ["SLIC_PEER_PYTHON"], script, folder, json.dumps(TEXTS)]
    theirs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    ours = slic_jax.load(run).score(*TEXTS)
    print(f"{initial}: transformers {theirs}, slic_jax {ours.tolist()}")
    np.testing.assert_allclose(ours, theirs, atol=1e-3, rtol=0)
    assert np.abs(ours - slic_jax.load(initial).score(*TEXTS)).min() > 0.01
