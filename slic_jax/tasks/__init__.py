"""The seqio tasks and the TFDS builder. No other package imports TensorFlow.

Importing this registers `tldr_sft`, `tldr_ranking` and `tldr_calibration` over the official
release, and the `calibrated_math_*` tasks. It downloads nothing. Call `register` to put other data
behind the first three names.
"""

import os

# TensorFlow reads these as it loads. Importing JAX sets the first to 1, so a default would not do.
if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0":
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import contextlib

import tensorflow as tf

from slic_jax.tasks.registry import register

# TensorFlow would take a GPU's memory from JAX. It refuses the change once it is at work in the
# process, and then the caller has made their own choice.
with contextlib.suppress(RuntimeError):
    tf.config.set_visible_devices(tf.config.list_physical_devices("CPU"))

register()

__all__ = ["register"]
