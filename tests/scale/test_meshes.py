"""Eight simulated devices, in processes of their own, against one."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.processes import AT_SCALE

MIXED = {"fsdp": 2, "model": 2, "scan_layers": True, "remat": True}
#: Rounds of [name, steps, Partitioner settings] by device count. A name that recurs is resumed.
ROUNDS = [
    {1: [["one", 4, {}], ["1 then 8", 2, {}]], 8: [["mixed", 4, MIXED]]},
    {8: [["1 then 8", 4, MIXED]]},
]
if AT_SCALE:
    ROUNDS[0][8] += [["8 then 1", 2, MIXED]]
    ROUNDS[1][1] = [["8 then 1", 4, {}], ["scanned", 4, {"scan_layers": True}]]
    ROUNDS[1][8] += [["data", 4, {}], ["fsdp", 4, {"fsdp": 8}], ["tensor", 4, {"model": 8}]]
NAMES = sorted({job[0] for jobs in ROUNDS for each in jobs.values() for job in each} - {"one"})


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meshes")
    env = {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }

    def start(devices, jobs):
        command = [sys.executable, Path(__file__).with_name("train_on_meshes.py"), json.dumps(jobs)]
        count = {"JAX_NUM_CPU_DEVICES": str(devices)}
        return subprocess.Popen(command, cwd=folder, env=os.environ | env | count)

    for jobs in ROUNDS:
        processes = [start(*job) for job in jobs.items()]
        assert {process.wait() for process in processes} == {0}
    return folder


def outcome(folder):
    return pickle.loads((folder / "outcome.pickle").read_bytes())


def losses(folder):
    logs = (
        EventAccumulator(str(folder / name / "tensorboard")) for name in ("calibrate", "ranker")
    )
    return [[event.value for event in log.Reload().Scalars("train/loss")] for log in logs]


@pytest.mark.parametrize("name", NAMES)
def test_losses_weights_decodes_and_verdicts_are_one_devices(runs, name):
    ours, wanted = outcome(runs / name), outcome(runs / "one")
    assert np.shape(losses(runs / name)) == (2, 4)
    np.testing.assert_allclose(losses(runs / name), losses(runs / "one"), atol=1e-4, rtol=0)
    assert len(wanted["decodes"]) == 11
    assert len({text for (text,) in wanted["decodes"]}) > 1
    assert ours["decodes"] == wanted["decodes"]
    for key in ("verdicts", "weights"):
        jax.tree.map(lambda *x: np.testing.assert_allclose(*x, atol=1e-4), ours[key], wanted[key])


def test_the_weights_really_are_shared_out(runs):
    parts = {"data": 1, "fsdp": 8, "tensor": 8, "mixed": 4}
    for name in parts.keys() & NAMES:
        assert outcome(runs / name)["parts"] == parts[name]
