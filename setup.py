"""Installs slic_jax. The versions that are tested together are pinned in requirements/."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="slic-jax",
    version="0.1.0",
    description="Sequence likelihood calibration with human feedback (SLiC-HF), in JAX.",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.14",  # TensorFlow, which seqio needs, has no build for 3.15 yet.
    packages=[*find_packages(include=["slic_jax*"]), "slic_jax.gin_configs"],
    package_dir={"slic_jax": "slic_jax", "slic_jax.gin_configs": "gin_configs"},
    package_data={
        "slic_jax": ["py.typed", "reporting/templates/*", "confidence/*.csv", "confidence/*/*.csv"],
        "slic_jax.gin_configs": ["*.gin", "*/*.gin"],
    },
    entry_points={"console_scripts": ["slic = slic_jax.cli.main:main"]},
    install_requires=[
        "etils[epath]>=1.13",
        "flax>=0.12.8",
        "gcsfs>=2026.9",
        "gin-config>=0.5,<0.6",
        "google-crc32c>=1.7",
        "httpcore2!=2.19.0",  # It overflows on the long time-outs that mirrors of the hub ask for.
        "huggingface-hub>=1.0",
        "importlib-resources>=6",  # TFDS imports it without declaring it.
        "jax>=0.11.2,<0.13",
        "jaxtyping>=0.3",
        "jinja2>=3.1",
        "matplotlib>=3.9",
        "numpy>=2.1,<2.6",  # TensorFlow 2.22 fails to import under NumPy 2.6.
        "openai>=3",
        "optax>=0.2.9",
        "orbax-checkpoint>=0.12.13",
        "pandas>=2.2",
        "platformdirs>=4",
        "pyarrow>=19",
        "pydantic>=2.10",
        "regex>=2024.11",
        "rich>=14",
        "rouge-score>=0.1.2",
        "safetensors>=0.8",
        "scikit-learn>=1.10",
        "scipy>=1.15",
        "sentencepiece>=0.2",
        "seqio>=0.0.20",
        "tensorboardX>=2.6.5",
        "tensorflow>=2.22",
        "tensorflow-datasets>=4.9.10",
        "tensorstore>=0.1.80",
    ],
    extras_require={
        "cuda": ["jax[cuda13]"],
        "cuda12": ["jax[cuda12]"],
        "tpu": ["jax[tpu]"],
        "test": [
            "gcp-storage-emulator",
            "hypothesis",
            "import-linter",
            "ipykernel",
            "mypy",
            "nbclient",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "setuptools",
            "tensorboard",
        ],
    },
)
