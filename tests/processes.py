"""Runs `slic` in processes of its own, to be watched, signalled and compared."""

import json
import os
import subprocess
import sys

import jax
import numpy as np

from slic_jax.models.checkpoint import Checkpoint
from slic_jax.partitioning import Partitioner

TIMEOUT = 400
#: Whether `make test-scale` is running, which has time for every case.
AT_SCALE = "SLIC_TEST_SCALE" in os.environ
#: A command to run under, with which writing a file of some size fails as it would on a full disk.
FULL_DISK = ("sh", "-c", 'ulimit -f 32 && exec "$@"', "sh")


def start(*arguments, under=(), python_flags=(), env=None, **options):
    command = [*under, sys.executable, *python_flags, "-m", "slic_jax", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | (env or {}), **pipes, **options)


def finish(process, status=0):
    """Waits for the process, which should end with that status unless it is None."""
    try:
        out, err = process.communicate(timeout=TIMEOUT)
    finally:
        process.kill()
    assert status in (None, process.returncode), err
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def slic(*arguments, status=0, **options):
    return finish(start(*arguments, **options), status)


def smoke(folder, *flags):
    return "run", "--gin_file=smoke.gin", f"--gin.MODEL_DIR={folder}", *flags


def read_until(process, *starts):
    """Reads the process's messages up to a line that starts so. False if there is none."""
    return any(line.startswith(starts) for line in iter(process.stderr.readline, ""))


def stage(run, name):
    return run / json.loads((run / "run.json").read_text())["stages"][name]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_run(one, other, *, tolerance=0.0):
    """The same results, and the same weights from each of the three trainings."""
    results = [json.loads((run / "results.json").read_text()) for run in (one, other)]
    # Only the ranker's confidences, and the error that they make, can show rounding.
    measured = [[one["ranker"].pop(key) for key in ("ece", "reliability")] for one in results]
    assert results[0] == results[1], results
    jax.tree.map(lambda *x: np.testing.assert_allclose(*x, rtol=0, atol=tolerance), *measured)
    for name in ("sft", "ranker", "calibrate"):
        both = [
            Checkpoint.open(stage(run, name)).read_params(Partitioner()) for run in (one, other)
        ]
        jax.tree.map(lambda *x: np.testing.assert_allclose(*x, rtol=0, atol=tolerance), *both)
