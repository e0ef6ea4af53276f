"""The real t5x.train, t5x.infer and t5x.eval, each in a process. `make test-t5x` runs these."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import optax
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import slic_jax
from slic_jax.cli.config import SHIPPED
from slic_jax.cli.main import main
from slic_jax.data import layouts
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Comparison, Post, RankedCandidates
from slic_jax.evaluation.rouge import rouge
from slic_jax.files import read_jsonl, read_records
from slic_jax.metrics import mean_values
from slic_jax.models.calibration import CalibrationModel, SlicObjective
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.ranker import RankingModel
from slic_jax.partitioning import Partitioner
from slic_jax.training.step import TrainStep
from tests.processes import stage
from tests.samples import read_rows, write_jsonl

pytestmark = pytest.mark.skipif("SLIC_TEST_T5X" not in os.environ, reason="run by `make test-t5x`")

LENGTHS = {"inputs": 96, "targets": 16}
RANKER_LENGTHS = {"inputs": 256, "targets": 2}


def t5x(script, *files, **bindings):
    root = Path(importlib.util.find_spec("t5x").origin).parent.parent
    command = [sys.executable, "-m", f"t5x.{script}", f"--gin_search_paths={SHIPPED},{root}"]
    command += [f"--gin_file=t5x/{name}.gin" for name in files]
    for name, value in bindings.items():
        command.append(f"--gin.{name}={str(value) if isinstance(value, Path) else value!r}")
    # TFDS and TensorFlow would otherwise look for a public bucket and a metadata service.
    env = os.environ | {"NO_GCE_CHECK": "true"}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=env)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.fixture(scope="module")
def files(finished, tmp_path_factory):
    """The smoke run's models, exported, and 8 training and 8 validation rows of each kind."""
    folder, run = tmp_path_factory.mktemp("t5x"), finished[0]
    for name in ("sft", "ranker"):
        flags = f"--model={stage(run, name)}", f"--output={folder / name}", "--format=t5x"
        assert main(["export", *flags]) == 0
    for kind in ("posts", "comparisons"):
        rows = [
            row | {"split": split}
            for split in ("train", "validation")
            for row in read_rows(stage(run, "prepare") / f"{kind}-{split}.jsonl")[:8]
        ]
        write_jsonl(folder / f"{kind}.jsonl", rows)
    return folder


def common(files, model, lengths):
    return {
        "INITIAL_CHECKPOINT_PATH": files / model / "checkpoint_0",
        "POSTS": files / "posts.jsonl",
        "COMPARISONS": files / "comparisons.jsonl",
        "TASK_FEATURE_LENGTHS": lengths,
    }


@pytest.fixture(scope="module")
def candidates(files):
    decoding = {"NUM_CANDIDATES": 4, "candidates/interface.Decoding.max_new_tokens": 16}
    output = files / "inferred"
    t5x(
        "infer",
        "infer_candidates",
        **common(files, "sft", LENGTHS),
        **decoding,
        INFER_OUTPUT_DIR=output,
    )
    return output / "tldr_sft-predict_with_aux.jsonl-00000-of-00001"


@pytest.fixture(scope="module")
def pairs(finished, files, candidates):
    output = files / "pairs.jsonl"
    assert (
        main(["rank", f"--model={finished[0]}", f"--input={candidates}", f"--output={output}"]) == 0
    )
    return output


def train_as_both(recipe, kind, examples, folder, **bindings):
    """t5x trains on one batch of all the examples. Its first loss should be our trainer's."""
    steps = {
        "TRAIN_STEPS": 4,
        "EVAL_PERIOD": 4,
        "EVAL_STEPS": 1,
        "train.stats_period": 1,
        "train/DatasetConfig.shuffle": False,  # seqio would shuffle across epochs.
    }
    steps |= {"BATCH_SIZE": len(examples), "LEARNING_RATE": 1e-3}
    t5x("train", recipe, MODEL_DIR=folder, **steps, **bindings)
    events = EventAccumulator(str(folder / "train")).Reload().Tensors("loss")
    theirs = [float(make_ndarray(event.tensor_proto)) for event in events]

    initial, partitioner = Checkpoint.open(bindings["INITIAL_CHECKPOINT_PATH"]), Partitioner()
    model = kind(initial.network, initial.vocabulary)
    step = TrainStep(model, optax.sgd(0.0), initial.layout(partitioner), partitioner, seed=0)
    state = step.initial_state(initial.read_params(partitioner))
    ours = mean_values(
        step(state, examples.micro_batches(range(len(examples)), 4, Partitioner().batch_shards), 1)[
            1
        ]
    )["loss"]
    print(f"{recipe}: our trainer's loss {ours:.6f}; t5x's at each step {np.round(theirs, 6)}")
    assert theirs[0] == pytest.approx(ours, abs=1e-4)
    assert theirs[-1] < theirs[0]


def featurizer(files, **budget):
    return Featurizer(Checkpoint.open(files / "sft").vocabulary, Budget(**budget))


def calibration_model(*parts):
    return CalibrationModel(*parts, SlicObjective())


def test_infer_restores_an_export_and_writes_slic_decodes_candidates(files, candidates, pairs):
    flags = "--num_samples=4", "--temperature=0.7", "--top_k=40", "--max_new_tokens=16"
    paths = f"--input={files / 'posts.jsonl'}", f"--output={files / 'ours.jsonl'}"
    assert (
        main(["decode", f"--model={files / 'sft'}", *paths, *flags, "--max_prompt_tokens=96"]) == 0
    )
    assert read_rows(candidates) == read_rows(files / "ours.jsonl")[:8]
    assert [len(row["pairs"]) for row in read_rows(pairs)] == [3] * 8
    print(f"t5x.infer and slic decode agree on 8 x 4 samples, such as {read_rows(pairs)[0]}")


def test_the_ranker_trains_with_our_loss_and_is_evaluated(files, tmp_path):
    comparisons = read_records(files / "comparisons.jsonl", Comparison)[:8]
    examples = featurizer(files, prompt=128, summary=64).ranking(comparisons)
    bindings = common(files, "ranker", RANKER_LENGTHS)
    train_as_both("train_ranker", RankingModel, examples, tmp_path, **bindings)
    (metrics,) = read_rows(tmp_path / "inference_eval/tldr_ranking-metrics.jsonl")
    assert 0 <= metrics["accuracy"] <= 100


def test_calibration_trains_with_our_loss_and_its_checkpoint_comes_back(files, pairs, tmp_path):
    records = read_records(pairs, RankedCandidates)
    examples = featurizer(files, prompt=96, summary=16).calibration(records)
    bindings = common(files, "sft", LENGTHS) | {"PAIRS": pairs}
    train_as_both("train_calibration", calibration_model, examples, tmp_path, **bindings)

    calibrated = Checkpoint.open(tmp_path, vocabulary=str(files / "sft"))
    assert calibrated.weights.folder.name == "checkpoint_4"
    assert calibrated.config == Checkpoint.open(files / "sft").config


def test_eval_gives_our_rouge(files, tmp_path):
    limit = {"evaluate/interface.Decoding.max_new_tokens": 16}
    t5x("eval", "eval", **common(files, "sft", LENGTHS), **limit, EVAL_OUTPUT_DIR=tmp_path)
    theirs = json.loads((tmp_path / "inference_eval/tldr_sft-metrics.jsonl").read_text())

    posts: list[Post] = list(read_jsonl(files / "posts.jsonl", layouts.parse_post))[8:]
    model = slic_jax.load(files / "sft", max_prompt_tokens=96)
    summaries = model.generate([post.prompt for post in posts], num_beams=4, max_new_tokens=16)
    scores = [rouge(post.reference, text) for post, (text,) in zip(posts, summaries, strict=True)]
    ours = 100 * np.mean([one["rouge1"] for one in scores])
    print(f"ROUGE-1: t5x.eval {theirs['rouge1']:.4f}, ours {ours:.4f}")
    assert theirs["rouge1"] == pytest.approx(ours)
