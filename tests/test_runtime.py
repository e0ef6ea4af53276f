import json
import os
import platform
import subprocess
import sys

import pytest

PROGRAM = """
import json, pathlib, resource
import jax, numpy as np
from slic_jax import runtime

def resident():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

runtime.configure()
jax.jit(lambda x: x + 1)(1)
start = resident()
np.ones(2**28, np.uint8)
freed = resident()
jax.jit(lambda x: x * 2)(1)
print(json.dumps([(freed - start) / 2**28, (resident() - start) / 2**28]))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")
def test_freed_memory_is_kept_until_the_next_compilation():
    environment = {name: value for name, value in os.environ.items() if "MALLOC" not in name}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)
    assert json.loads(printed) == pytest.approx([1, 0], abs=0.2)
