"""`slic plan`. Its estimates of memory are held against XLA's in tests/scale."""

import dataclasses
import json
import re

import jax
import numpy as np
import pytest

from slic_jax.cli.main import main
from slic_jax.t5.config import T5Config
from slic_jax.t5.costs import Load, forward_flops
from slic_jax.t5.network import T5

# The recipe's own T5Configs, in place of what the hub would say.
PAPER = [
    "--gin_file=runs/large_xxl.gin",
    "--gin.INITIAL_CHECKPOINT_PATH=None",
    "--gin.RANKER_CHECKPOINT_PATH=None",
]


def plan(capsys, *flags):
    assert main(["plan", *flags, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_papers_sizes_are_planned_without_weights(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = sum(array.nbytes for array in jax.live_arrays())
    planned = plan(capsys, *PAPER, "--device=v5p", "--devices=64")
    assert sum(array.nbytes for array in jax.live_arrays()) < before + 2**20
    assert not list(tmp_path.iterdir())

    # The counts that transformers gives for Flan-T5 Large and XXL.
    assert planned["parameters"] == {"generator": 783_150_080, "ranker": 11_135_332_352}
    stages = planned["stages"]
    assert list(stages) == ["sft", "ranker", "candidates", "pairs", "calibrate", "evaluate"]
    assert all(stage["fits"] for stage in stages.values())
    assert stages["sft"]["mesh"] == {"data": 8, "fsdp": 4, "model": 2}
    assert stages["pairs"]["state_bytes"] == pytest.approx(11_135_332_352 * 4 / 64, rel=0.001)


def test_a_hub_model_is_planned_from_its_configuration(capsys):
    planned = plan(capsys, "--gin_file=demo.gin", "--device=16 GiB", "--devices=1")
    assert planned["parameters"]["generator"] == 76_961_152
    assert planned["device_bytes"] == 2**34


def test_the_advice_for_a_model_that_does_not_fit_works(capsys):
    flags = *PAPER, "--device=v6e", "--devices=64", "--gin.ranker/Partitioner.fsdp=1"
    planned = plan(capsys, *flags)
    assert not planned["stages"]["ranker"]["fits"]
    advised = re.findall(r"--gin\.\S+", planned["notes"][-1])
    assert all(stage["fits"] for stage in plan(capsys, *flags, *advised)["stages"].values())


def test_the_table_says_when_no_mesh_would_do(capsys):
    assert main(["plan", *PAPER, "--device=2GiB", "--devices=64"]) == 0
    table = capsys.readouterr().out
    assert re.search(r"ranker +1, 16, 4 .* NO", table)
    assert "Use more devices" in table


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--devices=12"], "does not divide the 12 device"),
        (["--devices=128"], "does not divide the batch (32 by 64)"),
        (["--gin.generator/Partitioner.model=32", "--gin.generator/Partitioner.fsdp=1"], "heads"),
        (["--device=v5q"], "Did you mean v5"),
        (["--devices=0"], "--devices should be"),
    ],
)
def test_what_cannot_be_planned_is_refused(capsys, flags, message):
    assert main(["plan", *PAPER, "--device=v5p", "--devices=64", *flags]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("gated", [False, True])
def test_flops_are_those_that_xla_counts(gated):
    network = T5(dataclasses.replace(T5Config(), gated_mlp=gated))
    inputs, targets = np.ones((2, 256), np.int32), np.ones((2, 3, 32), np.int32)
    lowered = jax.jit(network.apply).lower({"params": network.param_shapes()}, inputs, targets)
    ours = forward_flops(network.config, Load(2, 256, 3, 32))
    assert ours == pytest.approx(lowered.cost_analysis()["flops"], rel=0.02)


def test_a_shared_context_trades_arithmetic_for_memory(capsys):
    flags = "--gin_file=smoke.gin", "--device=v5e", "--devices=1", "--gin.NUM_CANDIDATES=8"
    papers, shared = (
        plan(capsys, *flags, f"--gin.Recipe.shared_context_ranker={value}")["stages"]["pairs"]
        for value in (False, True)
    )
    assert papers["flops"] / 7 < shared["flops"] < papers["flops"]
    assert shared["peak_bytes"] > papers["peak_bytes"]
