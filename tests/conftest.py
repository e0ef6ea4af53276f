import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

# Before JAX starts: the sharding tests need several devices, and so every test gets a real mesh.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
# Tiny models spend their time in the compiler, and much of that in polishing machine code.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")

import huggingface_hub
import hypothesis
import jax
import pytest

from slic_jax.models.checkpoint import InitialModel
from slic_jax.t5.config import T5Config
from tests.processes import slic, smoke

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None
)
hypothesis.settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory):
    """Keeps the tests out of the user's caches, except that of downloaded models."""
    cache = str(tmp_path_factory.mktemp("cache"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", cache)
        jax.config.update("jax_compilation_cache_dir", f"{cache}/slic_jax/jax")
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        yield


@pytest.fixture(scope="session")
def tiny():
    """A small random generator or ranker, with more output rows than tokens."""
    config = T5Config(
        vocab_size=768,
        emb_dim=16,
        num_heads=2,
        head_dim=4,
        mlp_dim=24,
        num_encoder_layers=1,
        num_decoder_layers=2,
    )
    smaller = InitialModel(architecture=dataclasses.replace(config, vocab_size=740))
    initial = InitialModel(architecture=config).open("generator", seed=0)
    return dataclasses.replace(initial, vocabulary=smaller.open("generator", 0).vocabulary)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder into which a wheel of the project has been installed, without its dependencies."""
    work = tmp_path_factory.mktemp("wheel")
    for name in ("slic_jax", "gin_configs"):  # A build would leave its files in the checkout.
        shutil.copytree(ROOT / name, work / name)
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, work)
    pip, alone = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *alone, "--no-build-isolation", "."], cwd=work, check=True)
    (wheel,) = work.glob("*.whl")
    subprocess.run([*pip, "install", *alone, "--target", work / "site", wheel], check=True)
    return work / "site"


@pytest.fixture(scope="session")
def finished(tmp_path_factory, installed):
    """A run of `smoke.gin` from the wheel, which no test may change, and what it printed."""
    folder = tmp_path_factory.mktemp("smoke") / "run"
    return folder, slic(*smoke(folder), cwd=folder.parent, env={"PYTHONPATH": str(installed)})


@pytest.fixture
def run(finished, tmp_path):
    """A copy of the finished run, in another place."""
    return shutil.copytree(finished[0], tmp_path / "run")


@pytest.fixture(scope="session")
def real_data():
    """A folder of samples of the real TL;DR release, which are not part of the project."""
    folder = Path(os.environ.get("SLIC_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "tldr").is_dir():
        pytest.skip("no sample of the TL;DR release: set SLIC_TEST_DATA to a folder with tldr/")
    return folder


@pytest.fixture
def compilations():
    """The names of the functions that are lowered for compilation while the test runs."""
    names = []

    def note(event, _duration, fun_name="", **_):
        if event == "/jax/core/compile/jaxpr_to_mlir_module_duration":
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(note)
    yield names
    jax.monitoring.unregister_event_duration_listener(note)
