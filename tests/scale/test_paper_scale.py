"""Each step at the paper's sizes, compiled for 64 simulated devices and lowered for TPUs.

The memory is what XLA's CPU compiler would use, which is only a proxy for a TPU's.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from slic_jax.pipeline.plan import DEVICE_GIB
from tests.processes import AT_SCALE

#: Those that docs/scaling.md recommends.
CHIPS = ("v4", "v5p", "v6e")
ROLE_OF = dict.fromkeys(("sft", "calibrate", "sample", "beams"), "generator")
ROLE_OF |= dict.fromkeys(("ranker", "judge"), "ranker")


def recipe(role, size):
    """The shipped recipe has two of the four. The others take its mesh for a model of that size."""
    if (role, size) in (("generator", "large"), ("ranker", "xxl")):
        return ["runs/large_xxl.gin"]
    fsdp, model = {"large": (4, 2), "xxl": (16, 4)}[size]
    mesh = f"Partitioner.fsdp={fsdp}", f"Partitioner.model={model}"
    return ["runs/slic_hf.gin", f"models/flan_t5_{size}.gin", "DTYPE=bfloat16", *mesh]


@pytest.mark.parametrize("size", ["large", "xxl"])
@pytest.mark.parametrize("step", ROLE_OF)
def test_a_step_fits_and_the_plan_is_near(step, size):
    if not AT_SCALE and (step, size) != ("judge", "xxl"):
        pytest.skip("run by `make test-scale`")
    script = Path(__file__).with_name("compile_steps.py")
    command = [sys.executable, script, step, *recipe(ROLE_OF[step], size)]
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "64"}
    memory = json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)

    xla, plan = memory["xla"] / 2**30, memory["plan"] / 2**30
    print(f"{step}, {size}: XLA {xla:.2f} GiB, plan {plan:.2f} GiB ({plan / xla - 1:+.0%})")
    assert xla <= min(DEVICE_GIB[chip] for chip in CHIPS)
    assert plan == pytest.approx(xla, rel=0.25)
