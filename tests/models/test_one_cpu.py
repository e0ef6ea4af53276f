"""A lone CPU has paths of its own. The other tests' two devices take the accelerators' paths."""

import os
import pickle
import subprocess
import sys

import jax
import numpy as np

from tests.conftest import ROOT
from tests.models import on_these_devices


def test_one_cpu_gives_what_several_devices_do(tiny):
    command = [sys.executable, "-m", on_these_devices.__name__]
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    options = {"input": pickle.dumps(tiny), "stdout": subprocess.PIPE, "env": env, "cwd": ROOT}
    alone = pickle.loads(subprocess.run(command, check=True, **options).stdout)
    several = on_these_devices.outcomes(tiny)

    lengths = np.array([len(text) for texts in several["samples"] for text in texts])
    assert np.median(lengths) < np.quantile(lengths, 0.8) < 0.6 * lengths.max()
    assert (alone["samples"], alone["beams"]) == (several["samples"], several["beams"])
    np.testing.assert_allclose(alone["verdicts"], several["verdicts"], atol=1e-5)
    for ours, wanted in zip(
        *map(jax.tree.leaves, (alone["gradient"], several["gradient"])), strict=True
    ):
        assert np.linalg.norm(ours - wanted) < 0.02 * np.linalg.norm(wanted)
